"""The arithmetic that all integer operators share: from wide sums to the output's steps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave import ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.circle.quantized.operands import Coding
from opweave.formats.circle.registry import Layer
from opweave.formats.importing import converted
from opweave.ir import Value, dtypes

_LIMITS = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
    "RELU_0_TO_1": (0, 1),
}


def nearest(reals: Any) -> Any:
    """C's `round`, whose ties go away from zero."""
    whole = np.trunc(reals)
    with np.errstate(invalid="ignore"):
        return whole + np.sign(reals) * (abs(reals - whole) >= 0.5)


def fixed_point(factor: Any, bits: int = 31) -> tuple[NDArray[Any], NDArray[Any]]:
    """`factor` as `multiplier / 2**shift`, with a multiplier of so many `bits`.

    >>> print(*fixed_point(0.75))
    1610612736 31
    """
    if not np.isfinite(factor).all():
        raise ValidationError("the scales are too far apart: their ratio is not finite")
    fraction, exponent = np.frexp(np.asarray(factor, np.float64))
    multiplier = nearest(np.ldexp(fraction, bits)).astype(np.int64)
    carry = multiplier == 2**bits
    multiplier, exponent = multiplier >> carry, exponent + carry
    vanishes = exponent < -bits
    multiplier = np.where(vanishes, 0, multiplier).astype(np.int32 if bits < 32 else np.int64)
    return multiplier, np.where(vanishes, bits, bits - exponent).astype(np.int32)


def short_multiplier(multiplier: Any) -> Any:
    """A multiplier of 31 bits, rounded to 15."""
    return np.minimum((np.asarray(multiplier, np.int64) + 2**15) >> 16, 2**15 - 1)


def scaled(x: Value, factor: Any) -> Any:
    """`x * factor` in fixed point. A 64-bit `x` leaves room for a short multiplier only."""
    multiplier, shift = fixed_point(factor)
    if x.dtype == dtypes.i64:
        return ops.rescale(x, short_multiplier(multiplier), shift - 16, "once")
    # An unused branch may have an absurd scale, and processors count a left shift modulo 32.
    return ops.rescale(x, multiplier, np.where(shift < 0, shift % 32, shift))


def scaled_in_doubles(x: Value, factor: Any) -> Any:
    """`x * factor` in double precision, with ties rounded away from zero."""
    return ops.rescale(x, *fixed_point(factor, 53), "float64")


def shifted(x: Value, places: int) -> Any:
    """`x / 2**places`, with ties rounded away from zero."""
    return ops.rescale(x, 1, places, "float64") if places else x


def level_limits(output: Coding, activation: str) -> tuple[int, int]:
    """The integers that an activation leaves."""
    if activation not in _LIMITS:
        raise UnsupportedError(f"the fused activation {activation} is not supported on integers")
    with np.errstate(over="ignore"):
        ends = nearest(np.array(_LIMITS[activation], np.float32) / output.single)
    low, high = np.clip(ends.astype(np.float64) + output.zero, *output.range)
    return int(low), int(high)


def saturated(layer: Layer, levels: Value, activation: str | None = None) -> Any:
    """The operator's output, from integers that may lie beyond its activation's range."""
    limits = level_limits(Coding(layer.output), activation or layer.activation)
    return converted(ops.clamp(levels, *limits), layer.output.dtype)


def finished(layer: Layer, steps: Value, activation: str | None = None) -> Any:
    """The operator's output, from steps that are counted from its zero point."""
    zero = Coding(layer.output).zero
    return saturated(layer, steps + zero if zero else steps, activation)


def standing_for(layer: Layer, levels: Value, reals: Value) -> Any:
    """The output `levels`, with the derivative of the `reals` that they approximate."""
    output = Coding(layer.output)
    low, high = output.range
    # A probability of 1 lies one step beyond its type, and has not saturated.
    ideal = ops.clamp(reals / output.scale + output.zero, low - 1, high + 1)
    return ops.straight_through(converted(levels, layer.output.dtype), ideal)


def looked_up(table: NDArray[Any], x: Value, first: int = 0) -> Any:
    """Each element's entry in a table that begins with the one for `first`."""
    index = converted(x, np.int32)
    return ops.gather(table, index - first if first else index, 0)
