"""Colouring a trial's grids to show where each output element comes from."""

import bisect
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.display.grids import Grid, Index, Mark
from opweave.display.palette import pastel
from opweave.display.probing import Trial
from opweave.ir import dtypes

Legend = dict[str, str]

_WRAPS, _OUTSIDE, _FEEDS = "wraps", "out", "*"
_FIRST_HUE = 0.58


def mark_moves(trial: Trial, inputs: Sequence[Grid], outputs: Sequence[Grid]) -> Legend:
    """Give each output element the colour and the index of the one that it is a copy of."""
    origins = trial.origins() or []
    operands = trial.having("operand")
    numbers, counts = np.unique(np.concatenate([o.ravel() for o in origins]), return_counts=True)
    legend = {"[i]:": "where a copy came from"}
    _bring_sources_into_view(trial, inputs, outputs, origins)

    fills = _fills([(position, inputs[position]) for position in operands])
    start = 1
    for position in operands:
        grid = inputs[position]
        for index in grid.shown():
            number = start + int(np.ravel_multi_index(index, grid.array.shape)) if index else start
            place = bisect.bisect_left(numbers, number)
            copies = counts[place] if place < len(numbers) and numbers[place] == number else 0
            note = f"x{copies}" if copies > 1 else ""
            grid.marks[index] = Mark(fills[position, index], note, hollow=not copies)
            if copies > 1:
                legend["xN:"] = "copied N times"
            elif not copies:
                legend["dashed:"] = "not in the result"
        start += grid.array.size

    for grid, origin in zip(outputs, origins, strict=True):
        for index in grid.shown():
            if origin[index] == 0:
                grid.marks[index] = Mark(note="fill", hollow=True)
                legend["fill:"] = "a zero that is filled in"
                continue
            position, source = trial.locate(int(origin[index]))
            prefix = _initial(inputs, operands, position)
            note = f"{prefix}[{','.join(map(str, source))}]"
            grid.marks[index] = Mark(fills.get((position, source), Mark().fill), note)

    for position in trial.having("independent"):
        legend |= _mark_indices(trial, position, inputs[position], origins[0])
    return legend


def _bring_sources_into_view(
    trial: Trial, inputs: Sequence[Grid], outputs: Sequence[Grid], origins: Sequence[NDArray[Any]]
) -> None:
    shown = (int(origins[0][index]) for index in outputs[0].shown())
    for position, source in [trial.locate(origin) for origin in sorted(shown) if origin][::-1]:
        inputs[position].corner = source


def _fills(grids: Sequence[tuple[int, Grid]]) -> dict[tuple[int, Index], str]:
    """A hue for each row, deepening along it. A tensor of one row has a hue for each element."""
    rows: list[list[tuple[int, Index]]] = []
    for position, grid in grids:
        own = [[(position, index) for index in row] for _, plane in grid.planes() for row in plane]
        rows += [[cell] for cell in own[0]] if len(own) == 1 else own
    return {
        cell: pastel(_FIRST_HUE + i / len(rows), j / (len(row) - 1) if len(row) > 1 else 0.5)
        for i, row in enumerate(rows)
        for j, cell in enumerate(row)
    }


def _initial(inputs: Sequence[Grid], operands: Sequence[int], position: int) -> str:
    """What tells one operand from the others: its first letter, or else its last character."""
    if len(operands) == 1:
        return ""
    initials = {inputs[each].title[0] for each in operands}
    return inputs[position].title[0 if len(initials) == len(operands) else -1]


def _mark_indices(trial: Trial, position: int, grid: Grid, origin: NDArray[Any]) -> Legend:
    """An index is out of range if the zeros in the result go away with it."""
    legend: Legend = {}
    for index in grid.shown() if dtypes.is_integer(grid.array.dtype) else ():
        mended = trial.altered(position, index, 0).origins() if not origin.all() else None
        if mended and np.count_nonzero(mended[0]) > np.count_nonzero(origin):
            grid.marks[index] = Mark(note=_OUTSIDE, hollow=True)
            legend[f"{_OUTSIDE}:"] = "an index out of range"
        elif grid.array[index] < 0:
            grid.marks[index] = Mark(note=_WRAPS, outlined=True)
            legend[f"{_WRAPS}:"] = "counts from the end"
    return legend


def mark_field(
    trial: Trial, inputs: Sequence[Grid], output: Grid, which: int, at: Index | None
) -> Legend:
    """Mark one output element and all that it depends on, by changing each cell in turn."""
    output.corner = at
    reaches = {
        (position, index): trial.reach(position, index, output.array, which)
        for position in trial.having("operand")
        for index in inputs[position].shown()
    }
    if at is None:
        sources = sum(reaches.values(), np.zeros(output.array.shape, int))
        busiest = np.argwhere(sources == sources.max())
        at = output.corner = tuple(map(int, busiest[len(busiest) // 2]))
    for (position, index), reach in reaches.items():
        if reach[at]:
            inputs[position].marks[index] = _feeding(position)
    return _mark_focus(output, at, "what it depends on")


def mark_window(trial: Trial, data: Grid, output: Grid, which: int, at: Index | None) -> Legend:
    """`mark_field` for a large windowed op, whose field can be found one axis at a time."""
    shape = output.array.shape
    focus = at or (0, 0, *(size // 2 for size in shape[2:]))

    def matters(axis: int, start: int, stop: int) -> bool:
        where = (*[slice(None)] * axis, slice(start, stop))
        return bool(trial.reach(0, where, output.array, which)[focus])

    def extent(axis: int, size: int) -> range:
        places = range(size)
        start = bisect.bisect(places, False, key=lambda i: matters(axis, 0, i + 1))
        return range(start, bisect.bisect(places, False, key=lambda i: not matters(axis, i, size)))

    box = [extent(axis, size) for axis, size in enumerate(data.array.shape)]
    data.corner = _with_margin([side.start for side in box])
    output.corner = _with_margin(focus)
    # A dilated window has gaps.
    taps = [
        {i for i in part if i in box[axis] and matters(axis, i, i + 1)}
        for axis, part in enumerate(data.ranges)
    ]
    for index in data.shown():
        if all(i in each for i, each in zip(index, taps, strict=True)):
            data.marks[index] = _feeding(0)
    sides = ",".join(f"{side.start}:{side.stop}" for side in box)
    return _mark_focus(output, focus, f"its field, within {data.title}[{sides}]")


def _with_margin(corner: Sequence[int]) -> Index:
    return (*corner[:2], *(max(i - 1, 0) for i in corner[2:]))


def _feeding(position: int) -> Mark:
    return Mark(pastel(_FIRST_HUE - 0.2 * position, 0.6), _FEEDS)


def _mark_focus(output: Grid, at: Index, sources: str) -> Legend:
    output.marks[at] = Mark(pastel(0.09, 0.6), _FEEDS, outlined=True)
    return {_FEEDS: f"marks {output.title}[{','.join(map(str, at))}] and {sources}"}
