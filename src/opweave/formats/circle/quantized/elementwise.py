"""Arithmetic and comparisons of two tensors, and changes of scale."""

from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.circle.quantized.operands import Coding, Operand, plain, quantized
from opweave.formats.circle.quantized.requantization import (
    finished,
    fixed_point,
    scaled,
    shifted,
    standing_for,
)
from opweave.formats.circle.registry import Layer, converter
from opweave.formats.importing import converted, not_negative
from opweave.ir import Value


@converter("QUANTIZE")
def _without_a_scale(layer: Layer, x: Value) -> Any:
    raise ValidationError(f"the output {layer.output.name!r} must have a scale")


@quantized("QUANTIZE")
def quantize(layer: Layer, x: Operand) -> Any:
    output = Coding(layer.output)
    if x.is_float:
        reals = converted(x.value, np.float32)
        return output.applied(ops.quantize, reals, rounding="half_away_from_zero")
    return finished(layer, scaled(x.centred(), x.scale / output.scale))


@quantized("DEQUANTIZE")
def dequantize(layer: Layer, x: Operand) -> Any:
    return plain(layer, x.real())


def _aligned(a: Operand, b: Operand, headroom: int) -> tuple[Any, Any, float]:
    """Both operands in steps of one size, which has `headroom` more bits; and that size."""
    common = 2 * max(a.scale, b.scale)
    left, right = (scaled(x.centred() * 2**headroom, x.scale / common) for x in (a, b))
    return left, right, common / 2**headroom


@quantized("ADD", "SUB")
def add(layer: Layer, a: Operand, b: Operand) -> Any:
    a.expect_bits(8, 16)
    output = Coding(layer.output)
    powers = [x.exponent for x in (a, b, output) if x.exponent is not None]
    shifts_suffice = len(powers) == 3 and max(powers[:2]) == powers[2]
    if a.bits == 16 and layer.options.potScaleInt16 and shifts_suffice:
        terms = (shifted(x.centred(), powers[2] - powers[i]) for i, x in enumerate((a, b)))
        return finished(layer, plain(layer, *terms))
    left, right, step = _aligned(a, b, 20 if a.bits == 8 else 15)
    return finished(layer, scaled(plain(layer, left, right), step / output.scale))


@quantized("SQUARED_DIFFERENCE")
def squared_difference(layer: Layer, a: Operand, b: Operand) -> Any:
    a.expect_bits(8, 16)
    left, right, step = _aligned(a, b, 7 if a.bits == 8 else 0)
    factor = step * step / Coding(layer.output).scale
    return finished(layer, scaled(plain(layer, left, right), factor))


@quantized("MUL")
def multiply(layer: Layer, a: Operand, b: Operand) -> Any:
    a.expect_bits(8, 16)
    factor = a.scale * b.scale / Coding(layer.output).scale
    return finished(layer, scaled(a.centred() * b.centred(), factor))


@quantized("DIV")
def divide(layer: Layer, a: Operand, b: Operand) -> Any:
    """The dividend is moved to the top of a word, and multiplied by the divisor's reciprocal."""
    a.expect_bits(8, 16)
    dividend = a.centred() * ops.sign(b.centred())
    reciprocal, shift = ops.reciprocal_factor(not_negative(abs(b.centred()) - 1) + 1)
    magnitude = ops.unsqueeze(ops.maximum(dividend, ~dividend), [-1])
    length = ops.reduce_sum(ops.convert(magnitude >= 2 ** np.arange(17), np.int32), [-1])
    quotient = ops.rescale(dividend, reciprocal, length)
    multiplier, places = fixed_point(a.scale / (b.scale * Coding(layer.output).scale))
    steps = ops.rescale(quotient, multiplier, shift - length + int(places))
    return standing_for(layer, finished(layer, steps), layer.activate(a.real() / b.real()))


@quantized("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def compare(layer: Layer, a: Operand, b: Operand) -> Any:
    a.expect_bits(8, 16)
    if a.bits == 16:
        return plain(layer, *_aligned(a, b, 15)[:2])
    return plain(layer, *(scaled(x.centred() * 2**8, x.scale) for x in (a, b)))
