"""Tensors drawn as grids of cells, abridged where they are large."""

import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from opweave.display.page import Picture
from opweave.display.palette import ACCENT, CHARACTER, FAINT_INK, GREY, INK, NEUTRAL, canvas
from opweave.ir import TensorType, dtypes
from opweave.markup import shortened, tag

Index: TypeAlias = tuple[int, ...]

_MOST_CELLS, _LONGEST_SIDE, _MOST_PLANES, _CROP = 144, 16, 4, 8
_PAGE_WIDTH, _GAP, _LINE, _MARGIN = 820, 28, 18, 3


class Mark(NamedTuple):
    """How one cell is set off."""

    fill: str = NEUTRAL
    note: str = ""
    """A few characters under the number."""
    hollow: bool = False
    outlined: bool = False


@dataclass
class Grid:
    """An array, the part of it that is shown, and the marks on its cells."""

    title: str
    array: NDArray[Any]
    corner: Index | None = None
    """An element that must be in view. By default, the first."""
    marks: dict[Index, Mark] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        *_, rows, columns = 1, 1, *self.array.shape
        small = self.array.size <= _MOST_CELLS and max(rows, columns) <= _LONGEST_SIDE
        return not self.array.size or (
            small and self.array.size <= 2 * _MOST_PLANES * rows * columns
        )

    @property
    def ranges(self) -> list[range]:
        """What is shown of each axis."""
        if self.is_whole:
            return list(map(range, self.array.shape))
        counts = [min(size, _CROP) for size in self.array.shape[-2:]]
        planes = min(_CROP**2 // math.prod(counts), _MOST_PLANES)
        for size in reversed(self.array.shape[:-2]):
            counts.insert(0, min(size, planes))
            planes //= counts[0]
        corner = self.corner or (0,) * self.array.ndim
        stops = map(min, map(operator.add, corner, counts), self.array.shape)
        return [range(stop - count, stop) for stop, count in zip(stops, counts, strict=True)]

    def shown(self) -> Iterator[Index]:
        return itertools.product(*self.ranges) if self.array.size else iter(())

    @property
    def heading(self) -> str:
        text = f"{shortened(self.title, 32)}: {TensorType(self.array.dtype, self.array.shape)}"
        parts = [
            ":" if len(part) == size else f"{part.start}:{part.stop}"
            for part, size in zip(self.ranges, self.array.shape, strict=True)
        ]
        return text if self.is_whole else f"{text}, only [{','.join(parts)}]"

    def planes(self) -> Iterator[tuple[str, list[list[Index]]]]:
        """Each matrix that is shown: its caption, and its rows of cells."""
        ranges = self.ranges
        width = len(ranges[-1]) if ranges else 1
        for leading in itertools.product(*ranges[:-2]) if self.array.size else ():
            cells = [leading + rest for rest in itertools.product(*ranges[-2:])]
            several = np.prod(self.array.shape[:-2]) > 1
            caption = f"[{','.join(map(str, leading))}]" if several else ""
            yield caption, [cells[i : i + width] for i in range(0, len(cells), width)]

    def number(self, index: Index) -> str:
        element = self.array[index]
        if dtypes.is_float(self.array.dtype):
            return f"{float(element):.{4 if abs(float(element)) >= 100 else 3}g}"
        return str(element)


class _Drawn(NamedTuple):
    width: float
    height: float
    element: Element


def picture(
    inputs: Sequence[Grid], outputs: Sequence[Grid] = (), legend: Mapping[str, str] | None = None
) -> Picture:
    """`inputs`, an arrow, and `outputs`; and under them what each sign of `legend` means."""
    panels = [_panel(grid) for grid in inputs]
    panels += [_panel(grid, arrow=bool(inputs) and i == 0) for i, grid in enumerate(outputs)]
    width, height, grids = _flowed(panels, _GAP, _PAGE_WIDTH)
    notes = [f"{sign} {meaning}" for sign, meaning in (legend or {}).items()]
    key = _flowed([_label(note, 11) for note in notes], _GAP, max(width, 400), leading=0)
    parts = [_moved(grids, _MARGIN, 0), _moved(key.element, _MARGIN, height + 8)]
    size = max(width, key.width) + 2 * _MARGIN, height + key.height + (10 if notes else _MARGIN)
    text = "\n\n".join([*map(_as_text, [*inputs, *outputs]), *filter(None, ["\n".join(notes)])])
    return Picture(canvas(*size, parts), text)


def _panel(grid: Grid, arrow: bool = False) -> _Drawn:
    marks = [grid.marks.get(index, Mark()) for index in grid.shown()]
    longest = max((len(grid.number(index)) for index in grid.shown()), default=0)
    longest_note = max((len(mark.note) for mark in marks), default=0)
    size = (
        max(30, CHARACTER * max(12 * longest, 9.5 * longest_note) + 10),
        34 if longest_note else 28,
    )

    def plane(caption: str, rows: list[list[Index]]) -> _Drawn:
        top = _LINE if caption else 0
        cells = [
            _moved(_cell(grid, index, *size), x * size[0], top + y * size[1])
            for y, row in enumerate(rows)
            for x, index in enumerate(row)
        ]
        whole = tag("g", _label(caption, 10).element, *cells)
        return _Drawn(len(rows[0]) * size[0], top + len(rows) * size[1], whole)

    planes = [plane(*each) for each in grid.planes()] or [_label("empty", 12)]
    body, heading = _flowed(planes, 12, _PAGE_WIDTH - 40, leading=4), _label(grid.heading, 12)
    indent = 40 if arrow else 0
    parts = [_moved(heading.element, indent, 0), _moved(body.element, indent, _LINE + 2)]
    if arrow:
        outline = f"M0 {_LINE + 18}h22m-7 -6l7 6l-7 6"
        parts.append(tag("path", d=outline, fill="none", stroke=GREY, stroke_width=2))
    return _Drawn(
        indent + max(body.width, heading.width), _LINE + 2 + body.height, tag("g", *parts)
    )


def _cell(grid: Grid, index: Index, width: float, height: float) -> Element:
    mark = grid.marks.get(index, Mark())
    box = tag("rect", width=width - 2, height=height - 2, rx=3, fill=mark.fill)
    if mark.hollow:
        box.attrib |= {"fill": "none", "stroke": GREY, "stroke-dasharray": "3 2"}
    if mark.outlined:
        box.attrib |= {"stroke": ACCENT, "stroke-width": "2.5"}
    ink, faint = ("currentColor",) * 2 if mark.hollow else (INK, FAINT_INK)
    middle, baseline = width / 2 - 1, 14 if mark.note else height / 2 + 3
    parts = [box, tag("text", grid.number(index), x=middle, y=baseline, fill=ink)]
    if mark.note:
        parts.append(tag("text", mark.note, x=middle, y=27, font_size=9.5, fill=faint))
    return tag("g", *parts, text_anchor="middle")


def _label(text: str, size: int) -> _Drawn:
    return _Drawn(CHARACTER * size * len(text), _LINE, tag("text", text, y=13, font_size=size))


def _moved(element: Element, x: float, y: float) -> Element:
    group = element if element.tag == "g" else tag("g", element)
    group.set("transform", f"translate({x:.0f} {y:.0f})")
    return group


def _flowed(parts: Sequence[_Drawn], gap: float, room: float, leading: float = 14) -> _Drawn:
    """Parts side by side, wrapped as words are."""
    x = top = width = height = 0.0
    placed = []
    for part in parts:
        if x and x + part.width > room:
            x, top = 0, height + leading
        placed.append(_moved(part.element, x, top))
        width, height = max(width, x + part.width), max(height, top + part.height)
        x += part.width + gap
    return _Drawn(width, height, tag("g", *placed))


def _as_text(grid: Grid) -> str:
    def cell(index: Index) -> str:
        note = grid.marks.get(index, Mark()).note
        return f"{grid.number(index)} ({note})" if note else grid.number(index)

    width = max((len(cell(index)) for index in grid.shown()), default=0)
    lines = [grid.heading]
    for caption, rows in grid.planes():
        lines += [f"  {caption}"] if caption else []
        lines += ["  " + "  ".join(cell(index).ljust(width) for index in row) for row in rows]
    return "\n".join(lines)
