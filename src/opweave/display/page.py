"""`Page`: a few blocks of content that read as text in a terminal and as HTML in a notebook."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias
from xml.etree.ElementTree import Element, tostring

from opweave.display.palette import GREY, MONOSPACE
from opweave.errors import UnsupportedError
from opweave.markup import Child, document, fragment, one_line, tag

if TYPE_CHECKING:
    from rich.console import Group

_RULE = "1px solid rgba(125,133,144,.35)"
_CELL = f"text-align:left;vertical-align:top;padding:.25em .8em;border-bottom:{_RULE}"
_CODE = f"font-family:{MONOSPACE};font-size:.92em;color:inherit;background:rgba(125,133,144,.14)"


class Heading(NamedTuple):
    text: str


class Prose(NamedTuple):
    """Our own words, in which backticks mark code."""

    text: str

    def __str__(self) -> str:
        return self.text


class Code(NamedTuple):
    text: str


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]


class Picture(NamedTuple):
    svg: Element
    text: str
    """What stands in its place in a terminal."""


Block: TypeAlias = Heading | Prose | Code | Table | Picture | str
"""A bare string is a paragraph that may hold names, so nothing in it is markup."""


class Page:
    """What `explain` and `draw` return. A notebook shows it, and `print` gives its text form."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.blocks = list(blocks)

    def html(self) -> str:
        """A fragment that takes its colours from the page around it."""
        return fragment(*map(_as_html, self.blocks))

    def svg(self) -> str:
        """The first picture, as a file that reads on light and dark backgrounds."""
        for block in self.blocks:
            if isinstance(block, Picture):
                return tostring(_with(block.svg, color=GREY), "unicode") + "\n"
        raise UnsupportedError("this page has no picture")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a `.svg` file, or the whole page to a `.html` file."""
        path = Path(path)
        suffix = path.suffix.lower()
        if suffix not in (".svg", ".html"):
            raise UnsupportedError(f"a page is saved as .svg or .html, not as {path.name!r}")
        text = self.svg() if suffix == ".svg" else document("opweave", self.html())
        path.write_text(text, encoding="utf-8")

    def _repr_html_(self) -> str:
        return self.html()

    def __rich__(self) -> "Group":
        from opweave.display.terminal import rendered  # rich is slow to import

        return rendered(self.blocks)

    def __repr__(self) -> str:
        from opweave.display.terminal import as_text

        return as_text(self)


def _as_html(block: Block) -> Element:
    match block:
        case Heading(text):
            return tag("div", text, style="font-weight:600;font-size:1.1em;margin:.9em 0 .3em")
        case Prose() | str():
            return tag("p", *_inline(block), style="margin:.4em 0;max-width:52em")
        case Code(text):
            box = "margin:.4em 0;padding:.5em .8em;white-space:pre-wrap;overflow-wrap:anywhere"
            return tag("pre", text, style=f"{_CODE};{box}")
        case Table(headings, rows):
            head = tag("tr", *(tag("th", each, style=_CELL) for each in headings))
            body = (tag("tr", *map(_cell, row)) for row in rows)
            layout = "display:inline-table;vertical-align:top;table-layout:auto;width:auto"
            style = f"{layout};border-collapse:collapse;margin:.4em 2em .4em 0"
            return tag("table", tag("thead", head), tag("tbody", *body), style=style)
        case Picture(svg, _):
            # A wide picture shrinks while it can still be read, and scrolls beyond that.
            least = 0.7 * int(svg.attrib["width"])
            fitted = _with(svg, style=f"max-width:100%;min-width:{least:.0f}px;height:auto")
            return tag("div", fitted, style="overflow-x:auto;margin:.6em 0")


def _with(svg: Element, **attributes: str) -> Element:
    return tag("svg", *svg, **svg.attrib | attributes)


def _cell(content: object) -> Element:
    return tag("td", *_inline(content), style=f"{_CELL};max-width:36em;overflow-wrap:break-word")


def _inline(content: object) -> list[Child]:
    if not isinstance(content, Prose):
        return [one_line(content)]
    pieces = re.split("`([^`]*)`", content.text)
    return [tag("code", each, style=_CODE) if i % 2 else each for i, each in enumerate(pieces)]
