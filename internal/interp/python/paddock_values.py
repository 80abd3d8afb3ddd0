"""Python values as JSON and as tables."""

from __future__ import annotations

import json
import math
import sys
from typing import Any, Iterable, Sequence

from paddock_kernel import Kernel, Message

VALUE_CHARS = 10000
TABLE_BYTES = 4 << 20


class NotPlain(Exception):
    pass


class TooLarge(Exception):
    pass


def instance(value: object, module: str, name: str) -> bool:
    """Like isinstance, for a class whose module may not be imported."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def plain(value: object, limit: int) -> Any:
    """Returns what JSON holds of a value without loss, or raises NotPlain or TooLarge."""
    left = limit

    def convert(item: Any, depth: int) -> Any:
        nonlocal left
        if instance(item, "numpy", "generic") and item.dtype.kind in "biufU":
            item = item.item()
        left -= 1 + (len(item) if isinstance(item, str) else 0)
        if left < 0:
            raise TooLarge
        if depth > 100:
            raise NotPlain
        if item is None or isinstance(item, str):
            return item
        if isinstance(item, int) and item.bit_length() < 10000 or isinstance(item, float) and math.isfinite(item):
            return item
        if isinstance(item, (list, tuple)):
            return [convert(each, depth + 1) for each in item]
        if isinstance(item, dict) and all(isinstance(key, str) for key in item):
            return {convert(key, depth): convert(each, depth + 1) for key, each in item.items()}
        raise NotPlain

    return convert(value, 0)


def scalar(value: Any) -> Any:
    """Returns a table's value as None, a bool, a finite number or a string."""
    if instance(value, "numpy", "generic") and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else json.dumps(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if instance(value, "decimal", "Decimal"):
        return float(value) if value.is_finite() and type(value)(repr(float(value))) == value else str(value)
    if isinstance(value, (bytes, bytearray, memoryview)):
        return "\\x" + value[:VALUE_CHARS].hex()
    if isinstance(value, (list, tuple, dict)):
        try:
            return json.dumps(value, ensure_ascii=False, default=str)
        except (TypeError, ValueError):
            pass
    return str(value)


def table(kernel: Kernel, names: Sequence[object], rows: Iterable[Sequence[object]], total_rows: int, total_columns: int) -> Message:
    """Returns an output with as much of a table as the limits allow."""
    cut = False

    def bounded(value: object) -> Any:
        nonlocal cut
        value = scalar(value)
        if isinstance(value, str) and len(value) > VALUE_CHARS:
            cut = True
            return value[:VALUE_CHARS]
        return value

    columns = [bounded(str(name)) for name in names[: kernel.column_limit]]
    kept: list[list[Any]] = []
    size = 0
    for row in rows:
        values = [bounded(value) for value in row[: len(columns)]]
        size += len(json.dumps(values))
        if len(kept) == kernel.row_limit or size > TABLE_BYTES:
            break
        kept.append(values)
    return {"cut": cut, "table": {"columns": columns, "rows": kept, "totalRows": total_rows, "totalColumns": total_columns}}


def frame_table(kernel: Kernel, value: Any) -> Message:
    """Returns the table for a pandas or polars frame or series, and nothing for other values."""
    if instance(value, "pandas", "Series"):
        value = value.to_frame("value" if value.name is None else value.name)
    elif instance(value, "polars", "Series"):
        value = value.to_frame(value.name or "value")

    if instance(value, "polars", "DataFrame"):
        return table(kernel, value.columns, value.head(kernel.row_limit).rows(), value.height, value.width)
    if not instance(value, "pandas", "DataFrame"):
        return {}
    part = value.iloc[: kernel.row_limit, : kernel.column_limit]
    names = [" ".join(str(level) for level in name).strip() if isinstance(name, tuple) else name for name in part.columns]
    columns = [part.iloc[:, i].tolist() for i in range(len(names))]
    index = part.index
    # An index is data, unless it only numbers the rows.
    levels = 0 if index.names == [None] and index.dtype.kind in "iu" else index.nlevels
    names[:0] = ["index" if name is None else name for name in index.names[:levels]]
    columns[:0] = [index.get_level_values(i).tolist() for i in range(levels)]
    return table(kernel, names, zip(*columns), len(value), levels + value.shape[1])
