"""One use of an op, drawn with its inputs and its results."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opweave.display.grids import Grid, Index, picture
from opweave.display.marking import Legend, mark_field, mark_moves, mark_window
from opweave.display.page import Picture
from opweave.display.plots import plot
from opweave.display.probing import Trial, trial_for
from opweave.errors import ValidationError
from opweave.ir import Op, Value
from opweave.ops.traits import Elementwise
from opweave.ops.windows import Windowed

_MOST_PROBED = 2048
_MOST_GRIDS = 8


def draw_case(
    value: Value, given: Mapping[str, Any], at: Sequence[int] | None = None
) -> list[Picture]:
    """The pictures of a value's node, given arrays for some of the parameters before it."""
    trial = trial_for(value.node, given)
    results = trial.run()
    inputs = list(map(Grid, _input_names(trial.op, len(trial.inputs)), trial.inputs))
    titles = ["result"] if len(results) == 1 else [f"result{i}" for i in range(len(results))]
    outputs = list(map(Grid, titles, results))
    chosen = outputs[value.index]
    focus = chosen.corner = None if at is None else _checked(at, chosen.array.shape)

    curve: Picture | None = None
    legend: Legend = {}
    if trial.origins():
        legend = mark_moves(trial, inputs, outputs)
    elif isinstance(trial.op, Elementwise):
        curve = plot(trial)
    elif chosen.array.size and trial.op.pure:
        legend = _mark_dependence(trial, inputs, chosen, value.index, focus)
    room = len(outputs) <= _MOST_GRIDS and all(grid.is_whole for grid in outputs)
    shown = outputs if room else [chosen]
    if hidden := len(inputs[_MOST_GRIDS:]) + len(outputs) - len(shown):
        legend["not shown:"] = f"{hidden} of the tensors"
    grids = picture(inputs[:_MOST_GRIDS], shown, legend)
    return [grids] if curve is None else [curve, grids]


def _mark_dependence(
    trial: Trial, inputs: Sequence[Grid], output: Grid, which: int, at: Index | None
) -> Legend:
    operands = [inputs[position] for position in trial.having("operand")]
    if isinstance(trial.op, Windowed) and not all(grid.is_whole for grid in operands):
        return mark_window(trial, inputs[0], output, which, at)
    # Each cell takes a run of its own.
    elements = sum(array.size for array in (*trial.inputs, output.array))
    cheap = elements <= _MOST_PROBED and not trial.op.bodies
    return mark_field(trial, inputs, output, which, at) if operands and cheap else {}


def _input_names(op: Op, count: int) -> list[str]:
    names = [op.input_at(i).name for i in range(count)]
    repeats = Counter(names)
    return [
        f"{name}{i - names.index(name)}" if repeats[name] > 1 else name
        for i, name in enumerate(names)
    ]


def _checked(at: Sequence[int], shape: tuple[int, ...]) -> Index:
    index = np.ravel(at).tolist()
    pairs = zip(index, shape, strict=False)
    if len(index) != len(shape) or not all(type(i) is int and -n <= i < n for i, n in pairs):
        raise ValidationError(f"at must be an element of shape {list(shape)}, but is {index}")
    return tuple(i % n for i, n in zip(index, shape, strict=True))
