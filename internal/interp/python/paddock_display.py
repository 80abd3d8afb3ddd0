"""Turns Python values and matplotlib's figures into outputs."""

from __future__ import annotations

import binascii
import io
import sys
from contextlib import suppress
from typing import Any

from paddock_charts import describe
from paddock_kernel import Kernel, Message, flush
from paddock_values import NotPlain, TooLarge, frame_table, instance, plain

PNG_BYTES = 8 << 20


def offered(value: object, method: str) -> Any:
    """Calls one of IPython's display methods, if the value's class has it."""
    if not hasattr(type(value), method):
        return None
    try:
        data = getattr(value, method)()
    except Exception as error:
        print(f"{type(value).__name__}.{method} failed: {error!r}", file=sys.stderr)
        return None
    return data[0] if isinstance(data, tuple) and data else data  # the rest is metadata


class Display:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def show(self, value: Any, main: bool = False) -> None:
        limit = self._kernel.text_limit
        output: Message = {"main": main, "cut": False, **frame_table(self._kernel, value)}
        # The host cuts to the byte, and reports it.
        output["text"] = repr(value)[: limit + 1]
        html = offered(value, "_repr_html_")
        if isinstance(html, str):
            output["html"] = html[: limit + 1]
        try:
            output["json"] = plain(value, limit)
        except TooLarge:
            output["cut"] = True
        except NotPlain:
            pass

        figure = instance(value, "matplotlib.figure", "Figure")
        png = self._draw(value) if figure else offered(value, "_repr_png_")
        if figure and self._kernel.charts:
            with suppress(Exception):  # the image stands without it
                output["json"] = plain(describe(value), limit)
        if isinstance(png, str):
            with suppress(ValueError):
                png = binascii.a2b_base64(png)
        if isinstance(png, bytes) and len(png) > PNG_BYTES:
            output["cut"] = True
        elif isinstance(png, bytes):
            output["png"] = binascii.b2a_base64(png, newline=False).decode()
        flush()
        self._kernel.show(output)

    def show_figures(self) -> None:
        """Shows pyplot's open figures, and closes them."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None or not hasattr(pyplot, "get_fignums"):
            return
        try:
            for number in pyplot.get_fignums():
                figure = pyplot.figure(number)
                if len(figure.get_children()) > 1:  # more than its background
                    self.show(figure)
        finally:
            pyplot.close("all")

    def _draw(self, figure: Any) -> bytes:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is not None:
            pyplot.close(figure)  # or the end of the cell would show it again
        image = io.BytesIO()
        figure.savefig(image, format="png", bbox_inches="tight")
        return image.getvalue()
