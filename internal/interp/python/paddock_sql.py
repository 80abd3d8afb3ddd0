"""The SQL kernel."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import BinaryIO

from paddock_engines import choose
from paddock_kernel import Kernel, Message, failure
from paddock_statements import SQLError, Statement
from paddock_values import table

# File times are coarse: a change this soon after the last may leave them as they are.
SETTLE_NS = 50_000_000


class Cells:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._engine = choose(kernel)
        self._statement: Statement | None = None
        # The files that were queried, by their names as tables, which ignore case.
        self._paths: dict[str, str] = {}
        self._stamps: dict[str, object] = {}
        self._transacted = False

    def run(self, code: str) -> None:
        self._statement = None
        statements = list(self._engine.split(code))
        for statement in statements:
            self._statement = statement
            if statement.unclosed():
                raise SQLError(f"{statement.unclosed()} is never closed")
        for statement in statements:
            self._statement = statement
            self._transacted |= statement.verb() in ("BEGIN", "START", "SAVEPOINT")
            if statement.verb() in ("ROLLBACK", "ABORT", "COMMIT", "END"):
                self._stamps.clear()  # what was loaded in the transaction may go with it
            else:
                self._refresh(list(statement.files()))
            rows = self._engine.query(statement.text)
            if rows is not None:
                output = table(self._kernel, rows.names, rows.first, rows.total, len(rows.names))
                self._kernel.show({"main": statement is statements[-1], **output})

    def describe(self, error: BaseException) -> Message:
        if self._transacted:
            self._stamps.clear()
        name, message = ("Interrupted", "the cell was interrupted") if self._kernel.interrupted else ("SQLError", str(error) or repr(error))
        if self._statement is None:
            return failure(name, message, f"{name}: {message}", 0)
        text, line, _ = self._statement
        return failure(name, message, f"<cell {self._kernel.cell}>, line {line}\n{text.strip()}\n{name}: {message}", line)

    def _refresh(self, named: list[str]) -> None:
        """Reads the named files, and the others that have changed, which a view may use."""
        for path in named:
            key = path.lower()
            if any(other != path and other.lower() == key for other in named):
                raise SQLError(f"one statement cannot query both {path} and a file whose name differs only in case")
            if os.path.isfile(path) or key in self._paths:
                self._paths[key] = path
        for key, path in self._paths.items():
            stamp = stamp_of(path)
            if stamp is not None and self._stamps.get(key) == stamp:
                continue
            self._stamps.pop(key, None)
            self._engine.detach(path)
            try:
                if os.path.isfile(path):
                    self._engine.attach(path)
            except (SQLError, OSError):
                if path in named:
                    raise
                self._engine.detach(path)
            else:
                self._stamps[key] = stamp


def stamp_of(path: str) -> object:
    """Returns what changes when the file does, or None if nothing is sure to."""
    with suppress(OSError):
        stat = os.stat(path)
        if abs(time.time_ns() - stat.st_ctime_ns) < SETTLE_NS:
            return None
        return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return "missing"


def main(requests: BinaryIO, settings: Message) -> None:
    kernel = Kernel(requests, settings)
    cells = Cells(kernel)
    kernel.serve(cells.run, cells.describe, lambda: None)
