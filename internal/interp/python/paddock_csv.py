"""Reads CSV files as spreadsheets save them."""

from __future__ import annotations

import codecs
import csv
import encodings.cp1252
import encodings.utf_8_sig
import encodings.utf_16  # noqa: F401
import re
import sys
from collections import Counter
from itertools import islice
from typing import Any, Iterator

from paddock_statements import SQLError

csv.field_size_limit(64 << 20)

DELIMITERS = ",;\t|"
MISSING = {"na", "n/a", "#n/a", "null", "none", "nan", "-"}
# The ways to write a number. Leading zeros mark a code, which stays text.
SIGN, WHOLE, EXPONENT = r"[-+\u2212]?", r"0|[1-9][0-9]*", r"(?:[eE][-+]?[0-9]+)?"
GROUPED = r"[1-9][0-9]{0,2}(?:[%s \xa0\u202f'\u2019][0-9]{3})+"
STYLES = {
    "plain": re.compile(rf"[-+]?(?:(?:{WHOLE})(?:\.[0-9]*)?|\.[0-9]+){EXPONENT}"),
    "point": re.compile(rf"{SIGN}(?:(?:{WHOLE}|{GROUPED % ','})(?:\.[0-9]*)?|\.[0-9]+){EXPONENT}"),
    "comma": re.compile(rf"{SIGN}(?:{WHOLE}|{GROUPED % '.'})(?:,[0-9]+)?{EXPONENT}"),
}
TO_PLAIN = {
    "plain": {},
    "point": str.maketrans("\u2212", "-", ", \xa0\u202f'\u2019"),
    "comma": str.maketrans("\u2212,", "-.", ". \xa0\u202f'\u2019"),
}


def note(text: str) -> None:
    print("note: " + text, file=sys.stderr)


class Column:
    """Learns from a column's values whether they are numbers, and in which style."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.style = ""  # empty for text
        self.type = "TEXT"
        self.styles = list(STYLES)
        self.fraction: set[str] = set()  # the styles under which some value is no integer
        self.numbers = self.texts = 0
        self.marked = False  # whether a word stands for a missing value
        self.odd = (0, "")  # a line and its value, which is not a plain number

    def see(self, value: str, line: int) -> None:
        value = value.strip()
        if not value:
            return
        if value.lower() in MISSING:
            self.marked = True
            return
        if not self.styles:
            number = bool(STYLES["point"].fullmatch(value))
            self.numbers += number
            self.texts += not number
            return
        digits = value.lstrip("+-")
        if digits.isascii() and digits.isdigit():
            fits = (
                self.styles
                if (digits[0] != "0" or digits == "0") and len(digits) < 20 and int(digits) < 1 << 63 and len(value) - len(digits) < 2
                else []
            )
        else:
            fits = [style for style in self.styles if STYLES[style].fullmatch(value)]
            self.fraction.update(style for style in fits if "e" in value.lower() or ("," if style == "comma" else ".") in value)
        if len(fits) < len(self.styles) and "plain" not in fits:
            self.odd = (line, value)
        self.styles = fits
        self.numbers += bool(fits)
        self.texts += not fits

    def settle(self, file_style: str) -> str:
        """Chooses the type, and returns why a column that looks like numbers is text."""
        line, value = self.odd
        if self.numbers == 0 or not self.styles:
            looks = self.numbers > self.texts or re.fullmatch(r"[$€£(] ?-?[\d.,]+\)?|-?[\d.,]+ ?[%€$£]", value)
            return f"line {line} has {value[:40]!r}" if looks else ""
        if file_style == "comma" and "comma" in self.styles:
            self.style = "comma"
        elif "plain" in self.styles or len(self.styles) == 1 or not self.fraction:
            self.style = self.styles[0]
        elif file_style:
            self.style = file_style
        else:
            return f"the comma in {value!r} on line {line} may mark decimals or thousands"
        self.type = "DOUBLE" if self.style in self.fraction else "BIGINT"
        return ""

    def convert(self, value: str) -> Any:
        if not self.style:
            return value or None
        value = value.strip()
        if not value or value.lower() in MISSING:
            return None
        value = value.translate(TO_PLAIN[self.style])
        return float(value) if self.type == "DOUBLE" else int(value)


class CSVFile:
    """A file's layout and its columns' types, judged from its first rows or, by default, from all."""

    def __init__(self, path: str, sample: int | None = None) -> None:
        self.path = path
        self.notes: list[str] = []
        self._encoding = encoding_of(path)
        with open(path, encoding=self._encoding, errors="replace", newline="") as file:
            lines = list(islice(iter(lambda: file.readline(1 << 16), ""), 200))
        declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
        self._delimiter = declared[1] if declared else max(DELIMITERS, key=lambda d: score(lines, d))
        self._header_end = 1 if declared else 0
        # Whether a stricter reader would make the same of the rows seen.
        spaced = any(line.count(self._delimiter + " ") == line.count(self._delimiter) > 0 for line in lines[:1])
        mixed_ends = len({line[len(line.rstrip("\r\n")) :] for line in lines} - {""}) > 1
        self.plain = self._encoding == "utf-8-sig" and not (declared or spaced or mixed_ends)
        self.columns = [Column(name) for name in unique(self._find_header())]
        for line, row in islice(self._rows(), sample):
            for column, value in zip(self.columns, row):
                column.see(value, line)

        evident = {
            "comma" if c.styles == ["comma"] else "point"
            for c in self.columns
            if c.fraction and c.styles and ("comma" not in c.styles or len(c.styles) == 1)
        }
        for column in self.columns:
            reason = column.settle(next(iter(evident)) if len(evident) == 1 else "")
            if reason:
                self.notes.append(f"column {column.name!r} of {path} is text, because {reason}")
            if column.style == "comma" and self._delimiter == "," and column.fraction:
                self.notes.append(f"column {column.name!r} of {path} is read with decimal commas")
            elif column.style == "plain" and self._delimiter == ";" and "comma" in column.styles and column.fraction and not evident:
                self.notes.append(f"the points in column {column.name!r} of {path} are read as decimal points, not as thousands")
            if column.style and (column.marked or "plain" not in column.styles or column.style == "comma" and "plain" in column.fraction):
                self.plain = False

    def rows(self) -> Iterator[list[Any]]:
        for line, row in self._rows():
            try:
                yield [column.convert(value) for column, value in zip(self.columns, row)]
            except ValueError:
                raise SQLError(f"{self.path} changed at line {line} while it was read") from None

    def _find_header(self) -> list[str]:
        first = list(islice(self._records(), 50))
        filled = [(line, row) for line, row in first if any(map(str.strip, row))]
        if not filled:
            raise SQLError(f"{self.path} is empty")
        # A title fills only its first cell, above a row that fills more.
        at = next((i for i, (_, row) in enumerate(filled) if any(map(str.strip, row[1:]))), 0)
        if at > len(filled) - at:  # more likely a single column, with a stray delimiter
            at = 0
        if at > 0:
            self.notes.append(f"the header of {self.path} is taken to be line {filled[at][0]}")
        self._header_end, header = filled[at]
        self.plain &= filled[at] == first[0]
        while not header[-1].strip() and not any("".join(row[len(header) - 1 :]).strip() for _, row in filled[at:]):
            header, self.plain = header[:-1], False
        return header

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Yields the records after the header, each with its last line."""
        with open(self.path, encoding=self._encoding, newline="") as file:
            for _ in islice(file, self._header_end):
                pass
            reader = csv.reader(file, delimiter=self._delimiter, skipinitialspace=True, strict=True)
            try:
                for row in reader:
                    yield self._header_end + reader.line_num, row
            except (csv.Error, UnicodeError) as error:
                raise SQLError(f"{self.path} is not valid CSV at line {self._header_end + reader.line_num}: {error}") from None

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        width = len(self.columns)
        for line, row in self._records():
            empty = not any(map(str.strip, row))
            if empty or len(row) != width:
                self.plain = False
            if any(map(str.strip, row[width:])):
                raise SQLError(f"line {line} of {self.path} has {len(row)} fields, and the header has {width}")
            if not empty:
                yield line, row[:width] + [""] * (width - len(row))


def encoding_of(path: str) -> str:
    with open(path, "rb") as file:
        block = file.read(1 << 20)
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if b"\0" in block[:4096] or block.startswith(b"PK\3\4"):
            raise SQLError(f"{path} has NUL bytes, so it is not CSV text (UTF-16 needs a byte-order mark)")
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while block:
                decoder.decode(block)
                block = file.read(1 << 20)
            decoder.decode(b"", True)
        except UnicodeDecodeError:
            note(f"{path} is not UTF-8, and is read as Windows-1252")
            return "cp1252"
    return "utf-8-sig"


def score(lines: list[str], delimiter: str) -> tuple[int, int]:
    """Rates a delimiter by how many rows it cuts into the same number of fields."""
    try:
        rows = [row for row in csv.reader(lines, delimiter=delimiter) if row]
    except csv.Error:
        return 0, 0
    if not rows:
        return 0, 0
    width, count = Counter(map(len, rows)).most_common(1)[0]
    if width == 1 and count * 2 > len(rows):
        return 0, 0
    first = next(row for row in rows if len(row) == width)
    # Decimal commas cut rows evenly too, but not a header.
    return (0, 0) if any(re.fullmatch(r"\d+([;\t|].*)?", cell) for cell in first[1:]) and len(rows[0]) != width else (count, width)


def unique(header: list[str]) -> list[str]:
    names: list[str] = []
    taken: set[str] = set()
    for i, cell in enumerate(header):
        name = base = cell.strip() or f"column{i}"
        copies = 0
        while name.lower() in taken:
            copies += 1
            name = f"{base}_{copies}"
        names.append(name)
        taken.add(name.lower())
    return names
