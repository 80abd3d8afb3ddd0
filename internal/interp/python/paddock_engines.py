"""The SQL engines: DuckDB's module, DuckDB's program, and SQLite."""

from __future__ import annotations

import csv
import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any, Iterator, NamedTuple

from paddock_csv import CSVFile, note
from paddock_kernel import Kernel
from paddock_statements import DUCKDB_TOKEN, SQLITE_TOKEN, SQLError, Statement, quote, split


class Rows(NamedTuple):
    names: list[str]
    first: list[Any]
    total: int


def first_rows(kernel: Kernel, names: list[str], rows: Iterator[Any]) -> Rows:
    first = list(islice(rows, kernel.row_limit))
    return Rows(names, first, len(first) + sum(1 for _ in rows))


class SQLite:
    def __init__(self, kernel: Kernel) -> None:
        import sqlite3

        self._kernel = kernel
        self._complete = sqlite3.complete_statement
        self._db = sqlite3.connect(":memory:", isolation_level=None)
        self._db.text_factory = lambda data: data.decode("utf-8", "replace")
        # Python handles signals only while its own code runs.
        self._db.set_progress_handler(lambda: kernel.interrupted, 10000)

    def split(self, code: str) -> Iterator[Statement]:
        return split(code, SQLITE_TOKEN, self._complete)

    def query(self, sql: str) -> Rows | None:
        cursor = self._db.execute(sql)
        try:
            return first_rows(self._kernel, [column[0] for column in cursor.description], cursor) if cursor.description else None
        finally:
            cursor.close()

    def attach(self, path: str) -> None:
        """Copies a file into a table of its name, which SQLite lets a string stand for."""
        file, name = CSVFile(path), quote(path)
        columns = ", ".join(f"{quote(column.name)} {column.type}" for column in file.columns)
        self._db.execute(f"CREATE TABLE {name} ({columns})")
        self._db.execute("SAVEPOINT paddock_csv")  # one transaction is far faster
        try:
            self._db.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(file.columns))})", file.rows())
        finally:
            if self._db.in_transaction:
                self._db.execute("RELEASE paddock_csv")
        refusal = quote(f"{path} is a file, which SQL cannot change: copy it with CREATE TABLE ... AS SELECT", "'")
        for verb in ("INSERT", "UPDATE", "DELETE"):
            self._db.execute(f"CREATE TRIGGER {quote(verb + path)} BEFORE {verb} ON {name} BEGIN SELECT RAISE(ABORT, {refusal}); END")
        for text in file.notes:
            note(text)

    def detach(self, path: str) -> None:
        self._db.execute(f"DROP TABLE IF EXISTS {quote(path)}")


class DuckDB:
    """What DuckDB's module and its program share."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._copies: dict[str, Any] = {}
        # By default, DuckDB spills into the working folder.
        spill = os.path.join(temporary_folder(), "paddock-duckdb-" + os.urandom(8).hex())
        self.query("SET temp_directory = " + quote(spill, "'"))
        self.query("SET enable_progress_bar = false")

    def query(self, sql: str) -> Rows | None:
        raise NotImplementedError

    def split(self, code: str) -> Iterator[Statement]:
        return split(code, DUCKDB_TOKEN, lambda _: True)

    def attach(self, path: str) -> None:
        """Leaves a plain file to DuckDB. For another, a view of its name shows a clean copy."""
        file = CSVFile(path, sample=2000)
        if not file.plain:
            file = CSVFile(path)
            # The copy has no name, so that it goes when the kernel does.
            copy = tempfile.TemporaryFile("w", encoding="utf-8", newline="", dir=temporary_folder())
            self._copies[path.lower()] = copy
            writer = csv.writer(copy)
            writer.writerow([column.name for column in file.columns])
            writer.writerows(file.rows())
            copy.flush()
            types = ", ".join(quote(c.name, "'") + f": '{c.type}'" for c in file.columns if c.style)
            options = """header = true, delim = ',', quote = '"', escape = '"', skip = 0, sample_size = -1""" + (
                f", types = {{{types}}}" if types else ""
            )
            self.query(f"CREATE TEMP VIEW {quote(path)} AS FROM read_csv('/proc/{os.getpid()}/fd/{copy.fileno()}', {options})")
        for text in file.notes:
            note(text)

    def detach(self, path: str) -> None:
        self.query(f"DROP VIEW IF EXISTS temp.main.{quote(path)}")
        self._copies.pop(path.lower(), None)


class DuckDBModule(DuckDB):
    NATIVE = re.compile(r"BOOLEAN|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d,]*\)|BLOB")

    def __init__(self, kernel: Kernel, module: Any) -> None:
        self._db = module.connect()
        with suppress(module.Error):  # or a table's name could mean one of the kernel's variables
            self._db.execute("SET python_enable_replacements = false")
        super().__init__(kernel)

    def query(self, sql: str) -> Rows | None:
        try:
            relation = self._db.sql(sql)
            if relation is None:
                return None
            # DuckDB's own text for the other types needs no further package.
            values = (f"#{i}" if self.NATIVE.fullmatch(str(kind)) else f"#{i}::VARCHAR" for i, kind in enumerate(relation.types, 1))
            limit = self._kernel.row_limit
            rows = relation.limit(limit + 1).project(", ".join(values)).fetchall()
            total = relation.aggregate("count(*)").fetchall()[0][0] if len(rows) > limit else len(rows)
            return Rows(relation.columns, rows[:limit], total)
        finally:
            if self._kernel.interrupted:
                self._db.interrupt()  # its threads would go on


class DuckDBProgram(DuckDB):
    VALUE = re.compile(r"'((?:[^']+|'')*)'|([^,\n]+)")
    WORDS = {"NULL": None, "true": True, "false": False}

    def __init__(self, kernel: Kernel, program: str) -> None:
        self._end = os.urandom(16).hex() + "\n"
        self._errors = tempfile.TemporaryFile(buffering=0, dir=temporary_folder())
        # Only in interactive mode does the program outlive an interrupt.
        self._process: Any = subprocess.Popen(
            [program, "-interactive", "-init", os.devnull],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env={**os.environ, "DUCKDB_HISTORY": os.devnull},
        )
        list(self._exchange(".bail off\n.mode quote\n.headers on"))
        super().__init__(kernel)

    def query(self, sql: str) -> Rows | None:
        if sql.startswith((".", "#")):
            raise SQLError("this is a command of DuckDB's shell, not SQL")
        self._errors.seek(0)
        self._errors.truncate()
        # The program gets the same signal, and its reply has to be read to the end.
        armed, self._kernel.armed = self._kernel.armed, False
        try:
            records = self._exchange(sql + "\n;")
            header = next(records, "")
            if header.startswith("'"):
                rows = first_rows(self._kernel, self._values(header), records)
                result = rows._replace(first=[self._values(record) for record in rows.first])
            else:
                result = None
                print(header, *records, sep="", end="")  # the plan that EXPLAIN draws
        finally:
            self._kernel.armed = armed
        if armed and self._kernel.interrupted:
            raise KeyboardInterrupt
        self._errors.seek(0)
        error = self._errors.read(1 << 20).decode("utf-8", "replace").strip()
        if re.search(r"(?m)^[\w ]*Error: ", error):
            raise SQLError(error)
        return result

    def _exchange(self, text: str) -> Iterator[str]:
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{text}\n.print {self._end}".encode())
            self._process.stdin.flush()
        lines: list[str] = []
        quotes, tabular = 0, None
        for data in self._process.stdout:
            line = data.decode("utf-8", "replace")
            if line.endswith(self._end):
                return
            tabular = line.startswith("'") if tabular is None else tabular
            lines.append(line)
            quotes += line.count("'")
            if quotes % 2 == 0 or not tabular:
                yield "".join(lines)
                lines = []
        # The tables went with the program, and the kernel's end tells the host so.
        note(f"duckdb ended with status {self._process.wait()}")
        os.kill(os.getpid(), signal.SIGKILL)

    def _values(self, record: str) -> list[Any]:
        return [self._word(match[2]) if match[2] else match[1].replace("''", "'") for match in self.VALUE.finditer(record)]

    def _word(self, word: str) -> Any:
        if word in self.WORDS:
            return self.WORDS[word]
        for kind in (int, Decimal if re.fullmatch(r"-?\d+\.\d+", word) else float):
            with suppress(ValueError):
                return kind(word)
        return word


def temporary_folder() -> str:
    """Unlike tempfile.gettempdir, never falls back on the working folder."""
    return os.environ.get("TMPDIR") or "/tmp"


def choose(kernel: Kernel) -> SQLite | DuckDB:
    with suppress(ImportError):
        return DuckDBModule(kernel, __import__("duckdb"))
    program = shutil.which("duckdb")
    return DuckDBProgram(kernel, program) if program else SQLite(kernel)
