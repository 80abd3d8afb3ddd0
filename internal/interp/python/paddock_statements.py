"""Splits SQL into statements, and finds the CSV files that they query."""

from __future__ import annotations

import re
from typing import Callable, Iterator, NamedTuple

COMMON = r"""--[^\n]*|/\*.*?\*/|'[^']*(?:''[^']*)*'|"[^"]*(?:""[^"]*)*"|\w[\w$]*|/\*|\S"""
SQLITE_TOKEN = re.compile(r"`[^`]*`|\[[^\]]*\]|" + COMMON, re.S)
DUCKDB_TOKEN = re.compile(r"(\$(?:[^\W\d]\w*)?\$)(?:.*?\1)?|[eE]'(?:[^'\\]|\\.|'')*'|" + COMMON, re.S)
UNCLOSED = re.compile(r"""['"]|/\*|\$\w*\$""")
CSV_NAME = re.compile(r"""(['"])(.+\.[ct]sv)\1""", re.I | re.S)
CLAUSES = {"SELECT", "FROM", "WHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "SET", "VALUES", "RETURNING", "WINDOW", "COPY"}


class SQLError(Exception):
    pass


class Statement(NamedTuple):
    text: str
    line: int
    tokens: list[str]

    def verb(self) -> str:
        return self.tokens[0].upper()

    def unclosed(self) -> str | None:
        return next((token for token in self.tokens if UNCLOSED.fullmatch(token)), None)

    def files(self) -> Iterator[str]:
        """Yields the names of CSV files that stand where a table would."""
        clauses, previous = [""], ""  # one clause for each open parenthesis
        for token in self.tokens:
            word, name = token.upper(), CSV_NAME.fullmatch(token)
            if name and clauses[-1] == "FROM" and previous in ("FROM", "JOIN", ","):
                yield name[2].replace(name[1] * 2, name[1])
            elif word in CLAUSES and clauses[-1] != "COPY" and previous != "DISTINCT":
                clauses[-1] = word
            elif word == "(":
                clauses.append("")
            elif word == ")" and len(clauses) > 1:
                clauses.pop()
            previous = word


def split(code: str, pattern: re.Pattern[str], complete: Callable[[str], bool]) -> Iterator[Statement]:
    """Complete says whether a semicolon ends the statement, as one within a trigger does not."""
    tokens: list[str] = []
    start, line = 0, 1
    for match in pattern.finditer(code):
        token = match[0]
        if token.startswith(("--", "/*")) and token != "/*" or token == ";" and not tokens:
            continue
        if not tokens:
            line += code.count("\n", start, match.start())
            start = match.start()
        if token == ";" and complete(code[start : match.end()]):
            yield Statement(code[start : match.start()], line, tokens)
            tokens = []
        else:
            tokens.append(token)
    if tokens:
        yield Statement(code[start:], line, tokens)


def quote(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, mark * 2) + mark
