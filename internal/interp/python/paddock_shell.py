"""Lines of a cell that are for the shell, as in a notebook: !command, and %pip."""

from __future__ import annotations

import ast
import os
import re
import shlex
import sys
from typing import Any

from paddock_kernel import flush

FUNCTION = "__paddock_shell__"
ESCAPE = re.compile(r"([ \t]*)(!(?!=)|%pip\b|%matplotlib\b)(.*)")
VARIABLE = re.compile(r"(?<!\$)\{(\w+)\}")


def parse(lines: list[str], name: str, flags: int) -> Any:
    """Parses a cell, and replaces its shell lines in the list. Only a line that Python
    refuses is one, so strings and valid code stay as they are."""
    while True:
        try:
            return compile("".join(lines), name, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
        except SyntaxError as error:
            at = (error.lineno or 0) - 1
            found = ESCAPE.match(lines[at]) if 0 <= at < len(lines) else None
            if not found:
                raise
        indent, escape, command = found.groups()
        for following in range(at + 1, len(lines)):
            if not command.endswith("\\"):
                break
            command, lines[following] = command[:-1] + lines[following].rstrip("\n"), "\n"
        if escape == "%pip":
            command = shlex.quote(sys.executable) + " -m pip" + command
        # Figures are always inline.
        lines[at] = indent + ("pass" if escape == "%matplotlib" else f"{FUNCTION}({command!r})") + "\n"


def run(command: str) -> None:
    """Runs a command, in which {name} stands for a variable of its caller."""
    import subprocess

    caller = sys._getframe(1)
    scope = {**caller.f_globals, **caller.f_locals}
    command = VARIABLE.sub(lambda found: str(scope.get(found[1], found[0])), command)
    flush()
    subprocess.run(["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", command], check=False)
