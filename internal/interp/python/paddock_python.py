"""The Python kernel."""

from __future__ import annotations

import ast
import builtins
import importlib
import io
import linecache
import os
import re
import sys
import traceback
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any, BinaryIO

import paddock_shell
from paddock_display import Display
from paddock_imports import AfterImport, NewPackages
from paddock_kernel import Kernel, Message, failure

CO_COROUTINE = 0x80


class Cells:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._display = Display(kernel)
        self._packages = NewPackages()
        self._loop: Any = None
        self._flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._libc = load_libc()
        self._saved_streams = os.dup(1), os.dup(2)
        self._open_streams()

        # Pickle finds a function by its module, so cells live in a real __main__.
        self._loader = sys.modules["__main__"]
        self._main = sys.modules["__main__"] = ModuleType("__main__")
        vars(self._main)["__builtins__"] = builtins
        vars(builtins)["display"] = self.display
        vars(builtins)[paddock_shell.FUNCTION] = paddock_shell.run
        os.environ["MPLBACKEND"] = "Agg"
        hooks = AfterImport(
            {
                "matplotlib.pyplot": lambda m: setattr(m, "show", lambda *_, **__: self._display.show_figures()),
                "matplotlib.figure": lambda m: setattr(m.Figure, "show", lambda figure, *_, **__: self.display(figure)),
                "PIL.Image": lambda m: setattr(m.Image, "show", lambda image, *_, **__: self.display(image)),
                # Python 3.14 starts workers afresh by default, and those lack the cells' functions.
                "multiprocessing.context": lambda m: setattr(
                    m._default_context, "_default_context", m._default_context.get_context("fork")
                ),
            }
        )
        sys.meta_path[:] = [hooks, *sys.meta_path, self._packages]
        sys.argv[:] = [""]
        sys.path.insert(0, "")

    def display(self, *values: object) -> None:
        """Adds values to the cell's outputs."""
        for value in values:
            self._display.show(value)

    def run(self, code: str) -> None:
        importlib.invalidate_caches()
        self._packages.refresh()
        name = self._name()
        lines = io.StringIO(code, newline=None).readlines()
        linecache.cache[name] = (len(code), None, [line.rstrip("\n") + "\n" for line in lines], name)
        tree = paddock_shell.parse(lines, name, self._flags)
        last = tree.body.pop() if tree.body and shown(tree.body[-1], lines) else None
        body = compile(tree, name, "exec", self._flags, dont_inherit=True)
        self._flags |= body.co_flags & annotations.compiler_flag
        expression = last and compile(ast.Expression(last.value), name, "eval", self._flags, dont_inherit=True)
        self._evaluate(body)
        value = self._evaluate(expression) if expression else None
        if value is not None:
            vars(builtins)["_"] = value
            self._display.show(value, main=True)

    def tidy(self) -> None:
        try:
            self._display.show_figures()
        finally:
            if self._libc is not None:
                self._libc.fflush(None)
            if any(getattr(stream, "closed", False) for stream in (sys.stdin, sys.stdout, sys.stderr)) or not all(map(is_open, (1, 2))):
                self._open_streams()
            for fd in self._saved_streams:
                os.set_blocking(fd, True)  # a child may have changed the shared pipe

    def describe(self, error: BaseException) -> Message:
        kind = type(error).__name__
        try:
            report = traceback.TracebackException.from_exception(error)
            hide_kernel(report)
            lines = [frame.lineno or 0 for frame in report.stack if frame.filename == self._name()]
            if isinstance(error, SyntaxError) and error.filename == self._name():
                return failure(kind, str(error.msg), "".join(report.format()), error.lineno or 0)
            return failure(kind, str(report), "".join(report.format()), lines[-1] if lines else 0)
        except BaseException:  # the exception's own methods are the cell's code
            return failure(kind, "", kind, 0)

    def _name(self) -> str:
        return f"<cell {self._kernel.cell}>"

    def _open_streams(self) -> None:
        for fd, saved in enumerate(self._saved_streams, 1):
            os.dup2(saved, fd)
        sys.stdin = open(os.devnull)
        sys.stdout = open(1, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)
        sys.stderr = open(2, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)

    def _evaluate(self, code: CodeType) -> Any:
        value = eval(code, vars(self._main))
        if not code.co_flags & CO_COROUTINE:
            return value
        # The loop runs only for cells that await, which leaves asyncio.run to the others.
        asyncio = import_standard("asyncio")
        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        cancelled_at = None

        async def watched() -> Any:
            nonlocal cancelled_at
            try:
                return await value
            except asyncio.CancelledError as cancelled:
                cancelled_at = cancelled.__traceback__
                raise

        task = self._loop.create_task(watched())
        try:
            return self._loop.run_until_complete(task)
        except BaseException as error:
            if not task.done():  # interrupted while it waited
                task.cancel()
                try:
                    self._loop.run_until_complete(task)
                except asyncio.CancelledError:
                    raise error.with_traceback(cancelled_at) from None
            raise


def shown(statement: ast.stmt, lines: list[str]) -> bool:
    """Reports whether a cell's last statement is an expression without a semicolon after it."""
    if not isinstance(statement, ast.Expr):
        return False
    rest = "".join(lines[(statement.end_lineno or 1) - 1 :]).encode()[statement.end_col_offset :]
    return not re.match(rb"[\s\\]*;", rest)


def hide_kernel(report: Any) -> None:
    """Drops the kernel's frames, and whatever led from them to the first cell."""
    frames = report.stack
    first = next((i for i, frame in enumerate(frames) if frame.filename.startswith("<cell ")), 0)
    frames[:] = [frame for frame in frames[first:] if not frame.filename.startswith("<paddock_")]
    for other in [report.__cause__, report.__context__, *(getattr(report, "exceptions", None) or [])]:
        if other is not None:
            hide_kernel(other)


def import_standard(name: str) -> Any:
    """Imports a module as if the working folder were empty."""
    path = sys.path
    sys.path = [folder for folder in path if folder]
    try:
        return importlib.import_module(name)
    finally:
        sys.path = path


def load_libc() -> Any:
    with suppress(ImportError, OSError):
        return import_standard("ctypes").CDLL(None)
    return None


def is_open(fd: int) -> bool:
    with suppress(OSError):
        return bool(os.fstat(fd))
    return False


def main(requests: BinaryIO, settings: Message) -> None:
    kernel = Kernel(requests, settings)
    cells = Cells(kernel)
    kernel.serve(cells.run, cells.describe, cells.tidy)
