"""The protocol, and the loop that the Python and SQL kernels share."""

from __future__ import annotations

import json
import os
import select
import signal
import sys
import threading
from contextlib import suppress
from typing import Any, BinaryIO, Callable, Dict

Message = Dict[str, Any]

FRAME_BYTES = 4000
ERROR_CHARS = 30000


def shorten(text: str) -> str:
    """Drops the middle of a long part of an error, whose two ends say the most."""
    if len(text) <= ERROR_CHARS:
        return text
    return text[: ERROR_CHARS // 2] + "\n[cut]\n" + text[-ERROR_CHARS // 2 :]


def failure(name: str, message: str, traceback: str, line: int) -> Message:
    return {"name": shorten(name), "message": shorten(message), "traceback": shorten(traceback), "line": line}


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):  # a cell may have closed or replaced it
            stream.flush()  # type: ignore[union-attr]


class Kernel:
    def __init__(self, requests: BinaryIO, settings: Message) -> None:
        self.text_limit: int = settings["text"]
        self.row_limit: int = settings["rows"]
        self.column_limit: int = settings["columns"]
        self.charts: bool = settings["charts"]
        self.cell = 0
        # Whether SIGINT raises KeyboardInterrupt, and whether one has come during this cell.
        self.armed = False
        self.interrupted = False
        self._requests = requests
        self._mark: bytes = b"\xff" + settings["token"].encode()
        self._pid = os.getpid()
        self._sending = threading.RLock()
        self._streams = os.dup(1), os.dup(2)
        null = os.open(os.devnull, os.O_RDONLY)
        os.dup2(null, 0)
        os.close(null)

    def show(self, output: Message) -> None:
        self._send({"type": "output", "output": output})

    def serve(self, run: Callable[[str], None], describe: Callable[[BaseException], Message], tidy: Callable[[], None]) -> None:
        """Runs cells until the input ends. Tidy follows each cell, whatever its outcome."""
        signal.signal(signal.SIGINT, self._on_interrupt)
        self._send({"type": "ready"})
        for line in self._requests:
            request = json.loads(line)
            self.cell, self.interrupted = request["cell"], False
            env = request["env"] or {}
            saved = {name: os.environ.get(name) for name in env}
            os.environ.update(env)
            raised = self._guarded(lambda: self._start(run, request["code"]))
            raised_later = self._guarded(tidy)
            if raised is None:
                raised = raised_later
            error = None if raised is None else describe(raised)
            raised = raised_later = None  # their frames hold the cell's memory
            for name, value in saved.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
            flush()
            self._send({"type": "done", "error": error})
            self._send({"type": "done"}, stream=1)
        os._exit(0)  # without waiting for the cells' threads

    def _start(self, run: Callable[[str], None], code: str) -> None:
        self._send({"type": "started"})
        run(code)

    def _guarded(self, work: Callable[[], None]) -> BaseException | None:
        raised = None
        try:
            try:
                self.armed = True
                work()
            finally:
                self.armed = False
        except BaseException as error:
            raised = error
        signal.signal(signal.SIGINT, self._on_interrupt)  # a cell may have set its own
        if os.getpid() != self._pid:  # a forked child has reached the end of the cell
            flush()
            code = raised.code if isinstance(raised, SystemExit) else raised
            os._exit(code if isinstance(code, int) else int(code is not None))
        return raised

    def _on_interrupt(self, *_: object) -> None:
        self.interrupted = True
        if self.armed:
            raise KeyboardInterrupt

    def _send(self, message: Message, stream: int = 0) -> None:
        if os.getpid() != self._pid:
            return
        message["cell"] = self.cell
        data = json.dumps(message, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode("utf-8", "replace")
        fd = self._streams[stream]
        with self._sending:
            for at in range(0, len(data), FRAME_BYTES):
                part = data[at : at + FRAME_BYTES]
                flags = (at == 0) + 2 * (at + FRAME_BYTES >= len(data))
                frame = b"%s%d%04x%s" % (self._mark, flags, len(part), part)
                while frame:
                    try:
                        frame = frame[os.write(fd, frame) :]
                    except BlockingIOError:  # a child made the shared pipe non-blocking
                        select.select([], [fd], [])
