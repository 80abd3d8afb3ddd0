"""The data of a matplotlib figure, in the form that E2B's clients read."""

from __future__ import annotations

import math
import re
import sys
from typing import Any

from paddock_kernel import Message
from paddock_values import instance

UNIT = re.compile(r"\s\(([^()]+)\)|\[([^\[\]]+)\]")


def describe(figure: Any) -> Message:
    charts = [chart(axes) for axes in figure.get_axes() if axes.get_label() != "<colorbar>"]
    if len(charts) == 1:
        return charts[0]
    title = figure._suptitle.get_text() if figure._suptitle else None
    return {"type": "superchart", "title": title, "elements": charts}


def chart(axes: Any) -> Message:
    """Knows axes that hold one kind of thing. A mixture has no one type."""
    bars = [group for group in axes.containers if instance(group, "matplotlib.container", "BarContainer")]
    wedges = [patch for patch in axes.patches if instance(patch, "matplotlib.patches", "Wedge")]
    dots = [group for group in axes.collections if instance(group, "matplotlib.collections", "PathCollection")]
    lines = [line for line in axes.lines if line.get_transform() == axes.transData]  # not rules across the plot
    out: Message = {"type": "unknown", "title": axes.get_title() or None, "elements": []}
    if sum(map(bool, (bars, wedges, dots, lines))) != 1:
        return out
    if boxes := lines and box_elements(axes, lines):
        return {**out, "type": "box_and_whisker", **caption("x", axes.xaxis), **caption("y", axes.yaxis), "elements": boxes}
    if lines and axes.patches or any(line.get_label() == "_nolegend_" for line in lines):  # parts of a drawing, and not series
        return out
    if wedges:
        slices = [{"label": w.get_label(), "angle": float(abs(w.theta2 - w.theta1)), "radius": float(w.r)} for w in wedges]
        return {**out, "type": "pie", "elements": slices}
    if bars:
        flat = bars[0].orientation == "horizontal"
        names, sizes = (axes.yaxis, axes.xaxis) if flat else (axes.xaxis, axes.yaxis)
        return {**out, "type": "bar", **caption("x", names), **caption("y", sizes), "elements": bar_elements(bars, names, flat)}
    series = [(line, line.get_xydata()) for line in lines] or [(group, group.get_offsets()) for group in dots]
    across, up = reader(axes.xaxis), reader(axes.yaxis)
    for i, (artist, points) in enumerate(series):
        drawn = [[across(x), up(y)] for x, y in points.tolist() if None not in (x, y) and math.isfinite(x + y)]
        out["elements"].append({"label": label(artist, f"{'Line' if lines else 'Group'} {i}"), "points": drawn})
    return {**out, "type": "line" if lines else "scatter", **scale("x", axes.xaxis), **scale("y", axes.yaxis)}


def bar_elements(groups: list[Any], names: Any, flat: bool) -> list[Message]:
    ticks = list(zip(names.get_majorticklocs(), (text.get_text() for text in names.get_majorticklabels())))
    elements = []
    for i, group in enumerate(groups):
        for bar in group:
            middle = bar.get_y() + bar.get_height() / 2 if flat else bar.get_x() + bar.get_width() / 2
            size = float(bar.get_width() if flat else bar.get_height())
            # Bars are named by their ticks only if each has one, which those of a histogram have not.
            name = min(ticks, key=lambda tick: abs(tick[0] - middle))[1] if len(ticks) == len(group) else f"{middle:g}"
            if math.isfinite(size):
                elements.append({"label": name, "group": label(group, f"Group {i}"), "value": size})
    return elements


def box_elements(axes: Any, lines: list[Any]) -> list[Message]:
    """Reads a plain box plot, in which each box is followed by two whiskers, two caps, the median and the outliers."""
    drawn = [line.get_xydata().tolist() for line in lines]
    if len(drawn) % 7 or any([len(points) for points in drawn[i : i + 6]] != [5, 2, 2, 2, 2, 2] for i in range(0, len(drawn), 7)):
        return []
    at = int(drawn[3][0][1] == drawn[3][1][1])  # a cap lies across the axis of the values
    names = [text.get_text() for text in (axes.xaxis if at else axes.yaxis).get_majorticklabels()]
    elements = []
    for n in range(len(drawn) // 7):
        box, _, _, low, high, median, outliers = ([point[at] for point in points] for points in drawn[7 * n : 7 * n + 7])
        numbers = {"min": low[0], "first_quartile": min(box), "median": median[0], "third_quartile": max(box), "max": high[0]}
        elements.append({"label": names[n] if 7 * len(names) == len(drawn) else str(n + 1), **numbers, "outliers": outliers})
    return elements


def label(artist: Any, otherwise: str) -> str:
    text = str(artist.get_label() or "_")
    return otherwise if text.startswith("_") else text


def caption(name: str, axis: Any) -> Message:
    text = axis.get_label_text()
    unit = UNIT.search(text)
    return {f"{name}_label": text or None, f"{name}_unit": unit and (unit[1] or unit[2])}


def kind(axis: Any) -> str:
    converter = type(axis.get_converter() if hasattr(axis, "get_converter") else axis.converter).__name__
    return "datetime" if "Date" in converter else "categorical" if "Category" in converter else str(axis.get_scale())


def reader(axis: Any) -> Any:
    """Returns a function from a place on the axis to what the place stands for."""
    if kind(axis) == "datetime":
        return lambda place: sys.modules["matplotlib.dates"].num2date(place).replace(tzinfo=None).isoformat()
    if kind(axis) == "categorical":
        names = {place: name for name, place in axis.units._mapping.items()}
        return lambda place: names.get(place, float(place))
    return float


def scale(name: str, axis: Any) -> Message:
    return {
        **caption(name, axis),
        f"{name}_scale": kind(axis),
        f"{name}_ticks": list(map(reader(axis), axis.get_majorticklocs())),
        f"{name}_tick_labels": [text.get_text() for text in axis.get_majorticklabels()],
    }
