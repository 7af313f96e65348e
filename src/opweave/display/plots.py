"""An elementwise op as a curve, beside its derivative."""

import itertools
import math
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from opweave.display.page import Picture
from opweave.display.palette import ACCENT, BLUE, GREY, canvas
from opweave.display.probing import Trial
from opweave.errors import Error
from opweave.ir import dtypes
from opweave.markup import tag

_POINTS, _REACH = 240, 4.0
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 280, 150, 52, 26, 22

Reals = NDArray[Any]


def plot(trial: Trial) -> Picture | None:
    """The op as a function of its first input, with the others held at their first elements."""
    data = trial.inputs[0]
    if not dtypes.is_float(data.dtype) or not all(array.size for array in trial.inputs):
        return None
    real = data.astype(float)
    real = real[np.isfinite(real)]
    reach = float(np.clip(1.25 * np.abs(real).max(initial=0), _REACH, 1e6))
    # Half a step off the round numbers, where most kinks and poles are.
    x = (np.arange(_POINTS) + 0.5) * (2 * reach / _POINTS) - reach
    try:
        y, slope = _function(trial, x), derivative(trial, x)
    except Error:  # as for a BitCast, which has no meaning in a wider type
        return None
    held = [f"{float(array.flat[0]):.3g}" for array in trial.inputs[1:]]
    title = f"{trial.op.name}({', '.join(['x', *held])})"
    panels = [_panel(title, x, y, BLUE, 0), _panel("its derivative", x, slope, ACCENT, 1)]
    samples = np.linspace(-reach, reach, 9)
    rows = {"x": samples, "value": _function(trial, samples), "slope": derivative(trial, samples)}
    text = [f"{name:6}" + "".join(f"{n:9.3g}" for n in row) for name, row in rows.items()]
    size = 2 * (_LEFT + _WIDTH) + 20, _TOP + _HEIGHT + _BOTTOM
    return Picture(canvas(*size, panels), "\n".join([title, *text]))


def derivative(trial: Trial, x: Reals) -> Reals:
    """By differences, so it is that of the op's meaning and needs no JAX. NaN where it has none."""
    step = 1e-6 * np.maximum(np.abs(x), 1)
    with np.errstate(all="ignore"):
        left, right = np.diff([_function(trial, x + i * step) for i in (-1, 0, 1)], axis=0) / step
        smooth = np.isclose(left, right, rtol=1e-2, atol=1e-3)
        return np.where(smooth, np.round((left + right) / 2, 7), np.nan)


def _function(trial: Trial, x: Reals) -> Reals:
    def held(array: NDArray[Any]) -> NDArray[Any]:
        first = np.asarray(array.flat[0], float if dtypes.is_float(array.dtype) else array.dtype)
        return first if array.size == 1 else np.broadcast_to(first, x.shape)

    return Trial(trial.op, [x, *map(held, trial.inputs[1:])]).run()[0].astype(np.float64)


def _panel(title: str, x: Reals, y: Reals, colour: str, place: int) -> Element:
    low, high = _limits(y)
    across = (x - x[0]) / (x[-1] - x[0]) * _WIDTH
    down = (high - np.clip(y, 2 * low - high, 2 * high - low)) / (high - low) * _HEIGHT
    inside = (y >= low) & (y <= high)
    # The pen lifts at a jump: a step that is far larger than both of its neighbours.
    steps = np.abs(np.diff(np.where(inside, down, 0), prepend=0, append=0))
    jumps = steps[:-1] > 4 * np.maximum(np.roll(steps, 1), np.roll(steps, -1))[:-1] + 2
    drawn = inside & np.roll(inside, 1) & ~jumps & (x > x[0])
    moves = zip(np.where(drawn, "L", "M"), across, down, strict=True)
    path = "".join(f"{move}{a:.1f} {d:.1f}" for move, a, d in itertools.compress(moves, inside))

    parts = [tag("text", title, y=-10)]
    for tick in _ticks(low, high):
        level = (high - tick) / (high - low) * _HEIGHT
        parts.append(_rule(f"M0 {level:.1f}h{_WIDTH}", tick))
        parts.append(tag("text", f"{tick:g}", x=-6, y=level + 3, text_anchor="end", font_size=10))
    for tick in _ticks(2 * x[0] - x[1], 2 * x[-1] - x[-2]):
        at = float((tick - x[0]) / (x[-1] - x[0]) * _WIDTH)
        parts.append(_rule(f"M{at:.1f} 0v{_HEIGHT}", tick))
        parts.append(
            tag("text", f"{tick:g}", x=at, y=_HEIGHT + 15, text_anchor="middle", font_size=10)
        )
    parts.append(tag("path", d=path, fill="none", stroke=colour, stroke_width=2.2))
    return tag("g", *parts, transform=f"translate({_LEFT + place * (_LEFT + _WIDTH)} {_TOP})")


def _rule(outline: str, tick: float) -> Element:
    return tag("path", d=outline, stroke=GREY, stroke_opacity=0.9 if tick == 0 else 0.3)


def _limits(y: Reals) -> tuple[float, float]:
    """A range that holds the curve, but for the last of its rise to a pole."""
    finite = y[np.abs(y) < 1e30]
    if not finite.size:
        return -1, 1
    least, low, high, greatest = np.percentile(finite, [0, 5, 95, 100])
    if high > low:
        least, greatest = max(least, 2 * low - high), min(greatest, 2 * high - low)
    margin = 0.06 * (greatest - least) if greatest - least > 1e-6 * abs(least) else abs(least) + 1
    return float(least - margin), float(greatest + margin)


def _ticks(low: float, high: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * m for m in (1, 2, 5, 10) if (high - low) / (power * m) <= 5.5)
    return [step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
