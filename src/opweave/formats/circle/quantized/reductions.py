"""Sums, means and normalisations."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave import ops
from opweave.formats.circle.quantized import tables
from opweave.formats.circle.quantized.operands import Coding, Operand, plain, quantized
from opweave.formats.circle.quantized.requantization import (
    finished,
    fixed_point,
    looked_up,
    saturated,
    scaled,
    shifted,
    standing_for,
)
from opweave.formats.circle.recurrence import scan_steps
from opweave.formats.circle.registry import Layer, numbers
from opweave.formats.importing import size_of, vector_of
from opweave.ir import Shape, Value, normalize_axis

# Differences from a row's maximum are Q5.26, and sums of their exponentials Q12.19.
_DIFFERENCE_BITS, _SUM_BITS = 5, 12


@quantized("SUM")
def total(layer: Layer, x: Operand, axes: Operand) -> Any:
    sums = plain(layer, x.centred(), axes.value)
    return finished(layer, scaled(sums, x.scale / Coding(layer.output).scale))


@quantized("MEAN")
def mean(layer: Layer, x: Operand, axes: Operand) -> Any:
    """The multiplier is divided by the count, after being given as many more bits as that takes."""
    distinct = _distinct(x, axes)
    sums = ops.reduce_sum(x.centred(), distinct, layer.options.keepDims)
    count = ops.reduce_prod(vector_of(1, *(size_of(x.value, axis) for axis in distinct)), [0])
    multiplier, shift = map(int, fixed_point(x.scale / Coding(layer.output).scale))
    extra = ops.reduce_sum(ops.convert(count >= 2 ** np.arange(1, 33), np.int64), [0])
    extra = ops.minimum(extra, 62 - shift)
    factor = ops.bitwise_left_shift(multiplier, extra) // ops.maximum(count, 1), extra + shift
    return finished(layer, ops.rescale(sums, *(_settled(ops.convert(v, np.int32)) for v in factor)))


@quantized("REDUCE_PROD")
def product(layer: Layer, x: Operand, axes: Operand) -> Any:
    """One factor at a time, each with an equal share of the change of scale."""
    distinct, shape = _distinct(x, axes), x.value.shape
    count = math.prod(Shape([shape[axis] for axis in distinct]).static)
    factor = x.scale / Coding(layer.output).scale ** (1 / max(count, 1))
    order = [*distinct, *(axis for axis in range(len(shape)) if axis not in distinct)]
    rows = ops.reshape(ops.transpose(x.centred(np.int64), order), [count, -1])
    first, rest = ops.variadic_split(rows, 0, [1, count - 1])

    def step(row: Value, states: Sequence[Value], weights: Any) -> list[Value]:
        return [ops.convert(scaled(ops.convert(states[0], np.int64) * row, factor), np.int32)]

    states = [ops.convert(ops.squeeze(first, [0]), np.int32)]
    (steps,) = scan_steps(step, rest, states, [])[1] if count > 1 else states
    steps = ops.convert(scaled(ops.convert(steps, np.int64), factor), np.int32)
    return finished(layer, ops.reshape(steps, ops.shape_of(plain(layer, x.value, axes.value))))


def _distinct(x: Operand, axes: Operand) -> list[int]:
    rank = x.value.type.ndim
    return sorted({normalize_axis(axis, rank) for axis in numbers(axes.value, "the axes")})


def _settled(value: Value) -> Any:
    return value if value.constant is None else value.constant


@quantized("AVERAGE_POOL_2D")
def average_pool(layer: Layer, x: Operand) -> Any:
    """Means are found to enough binary places to tell the ties, which go away from zero."""
    x.expect_bits(8, 16)
    places = 31 - x.bits
    means = plain(layer, ops.convert(x.value, np.int32) * 2**places)
    return saturated(layer, shifted(means, places))


@quantized("L2_NORMALIZATION")
def l2_normalization(layer: Layer, x: Operand) -> Any:
    x.expect_bits(8)
    Coding(layer.output).expect_coding(2**-7, x.range[0] + 2**7)
    steps = x.centred()
    multiplier, shift = ops.rsqrt_factor(ops.reduce_sum(steps * steps, [-1], True))
    if x.tensor.type_name == "UINT8":
        units = ops.rescale(steps * 2**7, multiplier, shift)
    else:
        units = ops.rescale(steps, multiplier, shift - 7)
    return standing_for(layer, finished(layer, units), plain(layer, x.real()))


def _gaps(x: Operand) -> Any:
    """How far each element lies below the greatest of its row."""
    levels = ops.convert(x.value, np.int32)
    return ops.reduce_max(levels, [-1], True) - levels


def _exponents(x: Operand, beta: float) -> tuple[Any, Any]:
    """For each gap of 8 bits, its real value and that value's exponential, in fixed point."""
    gain = min(beta * x.scale * 2 ** (31 - _DIFFERENCE_BITS), 2**31 - 1)
    reach = ((2**_DIFFERENCE_BITS - 1) << int(fixed_point(gain)[1])) >> _DIFFERENCE_BITS
    gaps = np.arange(256)
    exponents = np.where(gaps <= reach, tables.times(-gaps, gain), -(2**31))
    powers = np.where(gaps <= reach, tables.exponential(exponents, _DIFFERENCE_BITS), 0)
    return exponents, powers


def _row_sums(powers: Any, gaps: Value) -> Any:
    terms = tables.times_power(powers, -_SUM_BITS).astype(np.int32)
    return ops.reduce_sum(looked_up(terms, gaps), [-1], True)


@quantized("SOFTMAX")
def softmax(layer: Layer, x: Operand) -> Any:
    """From 8 bits, the shares fill the output's type. Only for int8 must its scale say so."""
    x.expect_bits(8, 16)
    output, gaps = Coding(layer.output), _gaps(x)
    if x.bits == 16:
        output.expect_coding(2**-15, 0)
        levels = _short_shares(gaps, x.scale * layer.options.beta)
    else:
        if layer.output.type_name == "INT8":
            output.expect_coding(2**-8, -128)
        _, powers = _exponents(x, layer.options.beta)
        multiplier, shift = ops.reciprocal_factor(_row_sums(powers, gaps))
        shift = shift + (_SUM_BITS - output.bits)
        levels = ops.rescale(looked_up(powers.astype(np.int32), gaps), multiplier, shift)
        levels = levels + output.range[0]
    return standing_for(layer, saturated(layer, levels), plain(layer, x.real()))


def _short_shares(gaps: Value, unit: float) -> Any:
    """With one table for `exp` from -10 to 0, and one for `1 / (1 + x)` from 0 to 1."""
    top, span = 2**15 - 1, np.float64(2**16 - 1)
    exponential = tables.interpolated(np.exp, 10 / span, top, 2 / span)
    reciprocal = tables.interpolated(lambda v: 1 / (1 + v), 1 / span, -(2**15), 2 / span)
    places = tables.times(-np.arange(2**16), unit / (10 / span)) + 2**16 - 1
    powers = ops.convert(looked_up(exponential[np.clip(places, 0, 2**16 - 1)], gaps), np.int32)
    sums = ops.reduce_sum(powers, [-1], True)
    length = ops.reciprocal_factor(sums)[1] - 30
    fraction = ops.clamp(ops.rescale(sums, 1, length - 17, "once") - 2**16, 0, 2**16 - 1)
    return ops.relu(ops.rescale(powers, looked_up(reciprocal, fraction), length - 1, "once"))


@quantized("LOG_SOFTMAX")
def log_softmax(layer: Layer, x: Operand) -> Any:
    x.expect_bits(8)
    Coding(layer.output).expect_coding(2**-4, x.range[1])
    gaps, (exponents, powers) = _gaps(x), _exponents(x, 1)
    logarithm = ops.convert(ops.fixed_log(_row_sums(powers, gaps)), np.int64)
    steps = shifted(looked_up(exponents, gaps) - logarithm, 31 - _DIFFERENCE_BITS - 4)
    return standing_for(layer, finished(layer, steps), plain(layer, x.real()))
