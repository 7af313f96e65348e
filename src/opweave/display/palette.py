"""The font, the colours and the canvas that all pictures share."""

import colorsys
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from opweave.markup import tag

MONOSPACE = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
CHARACTER = 0.61
"""The width of a character of that font, in units of its size."""

# Pictures do not know the theme. Dark ink goes on pale fills, and the rest reads on either ground.
INK = "#1f2328"
FAINT_INK = "#4d5560"
GREY = "#7d8590"
NEUTRAL = "#e4e7eb"
ACCENT = "#e8590c"
BLUE = "#2f81f7"


def canvas(width: float, height: float, children: Iterable[Element]) -> Element:
    """A picture whose loose text has the colour of the page's own."""
    width, height = round(width), round(height)
    return tag(
        "svg",
        *children,
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        font_family=MONOSPACE,
        font_size=12,
        fill="currentColor",
    )


def pastel(hue: float, depth: float = 0.0) -> str:
    """A fill on which `INK` can be read. Both arguments run from 0 to 1."""
    channels = colorsys.hls_to_rgb(hue % 1, 0.87 - 0.15 * depth, 0.78)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
