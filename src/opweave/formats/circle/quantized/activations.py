"""Functions of one tensor. Those that are not piecewise linear are looked up in a table."""

import ctypes
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from opweave import ops
from opweave.formats.circle.quantized import tables
from opweave.formats.circle.quantized.operands import Coding, Operand, plain, quantized
from opweave.formats.circle.quantized.requantization import (
    finished,
    fixed_point,
    looked_up,
    scaled,
    standing_for,
)
from opweave.formats.circle.registry import Layer
from opweave.formats.importing import not_negative
from opweave.ir import Graph
from opweave.runtime import evaluate

_MAX_EXPONENT = 80  # beyond it, a float32 derivative would overflow


@quantized("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
def relu(layer: Layer, x: Operand) -> Any:
    steps = scaled(x.centred(), x.scale / Coding(layer.output).scale)
    return finished(layer, steps, layer.operator.code)


@quantized("ABS")
def absolute(layer: Layer, x: Operand) -> Any:
    return finished(layer, scaled(abs(x.centred()), x.scale / Coding(layer.output).scale))


@quantized("LEAKY_RELU")
def leaky_relu(layer: Layer, x: Operand) -> Any:
    steps, unit = x.centred(), Coding(layer.output).scale
    leak = scaled(steps, x.scale * abs(layer.options.alpha) / unit)
    leak = -leak if layer.options.alpha < 0 else leak  # after the rounding, which decides ties
    return finished(layer, ops.select(steps < 0, leak, scaled(steps, x.scale / unit)))


@quantized("PRELU")
def prelu(layer: Layer, x: Operand, alpha: Operand) -> Any:
    alpha.expect_bits(8)
    steps, unit = x.centred(), Coding(layer.output).scale
    leak = scaled(steps * alpha.centred(), x.scale * alpha.scale / unit)
    return finished(layer, ops.select(steps < 0, leak, scaled(steps, x.scale / unit)))


def _by_table(
    layer: Layer, x: Operand, table: Any, domain: tuple[float, float] | None = None
) -> Any:
    """`table` has an entry for each level of `x`. Outside the `domain` the derivative is zero."""
    output = Coding(layer.output)
    entries = np.clip(table, *output.range).astype(layer.output.dtype)
    reals = ops.clamp(x.real(), *domain) if domain else x.real()
    return standing_for(layer, looked_up(entries, x.value, x.range[0]), plain(layer, reals))


def _table(layer: Layer, x: Operand, function: Callable[[Any], Any]) -> Any:
    x.expect_bits(8, 16)
    output = Coding(layer.output)
    with np.errstate(all="ignore"):
        if x.bits == 8:
            return tables.sampled(function, x, output)
        return tables.interpolated(function, x.single, x.zero, output.single)


def _in_c(name: str, x: Any) -> Any:
    """One of the C library's functions of float32.

    LiteRT fills its tables with these. Their last bits differ from NumPy's, and show in 16 bits.
    """
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    function = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)((name, library))
    return np.array([function(each) for each in x.tolist()], np.float32)


def _expect_symmetry(layer: Layer, x: Operand) -> None:
    x.expect_coding(x.scale, 0)
    Coding(layer.output).expect_coding(2**-15, 0)


@quantized("LOGISTIC")
def logistic(layer: Layer, x: Operand) -> Any:
    if x.bits == 16:
        _expect_symmetry(layer, x)
        return _by_table(layer, x, tables.short_sigmoid(x))
    return _by_table(layer, x, _table(layer, x, lambda v: 1 / (1 + _in_c("expf", -v))))


@quantized("TANH")
def tanh(layer: Layer, x: Operand) -> Any:
    if x.bits == 16:
        _expect_symmetry(layer, x)
        return _by_table(layer, x, tables.short_tanh(x))
    return _by_table(layer, x, _table(layer, x, lambda v: _in_c("tanhf", v)))


@quantized("HARD_SWISH")
def hard_swish(layer: Layer, x: Operand) -> Any:
    x.expect_bits(8)
    return _by_table(layer, x, tables.hard_swish(x, Coding(layer.output)))


@quantized("ELU")
def elu(layer: Layer, x: Operand) -> Any:
    return _by_table(layer, x, _table(layer, x, lambda v: np.where(v < 0, _in_c("expm1f", v), v)))


@quantized("GELU")
def gelu(layer: Layer, x: Operand) -> Any:
    def exact(v: Any) -> Any:
        return 0.5 * v * _in_c("erfcf", v * -math.sqrt(0.5))

    def approximate(v: Any) -> Any:
        inner = math.sqrt(2 / math.pi) * (v + 0.044715 * v * v * v)
        return 0.5 * v * (1 + _in_c("tanhf", inner))

    return _by_table(
        layer, x, _table(layer, x, approximate if layer.options.approximate else exact)
    )


@quantized("EXP")
def exp(layer: Layer, x: Operand) -> Any:
    table = _table(layer, x, lambda v: _in_c("expf", v))
    return _by_table(layer, x, table, (-np.inf, _MAX_EXPONENT))


def _positive(x: Operand) -> tuple[float, float]:
    return x.scale / 2, np.inf


@quantized("LOG")
def log(layer: Layer, x: Operand) -> Any:
    output = Coding(layer.output)
    least = (output.range[0] - output.zero) * output.single
    table = _table(layer, x, lambda v: np.where(v > 0, _in_c("logf", v), least))
    return _by_table(layer, x, table, _positive(x))


def _of_root(layer: Layer, x: Operand, table: Any) -> Any:
    """The root of a negative number is an error."""
    checked = ops.convert(not_negative(x.centred()) + x.zero, x.value.dtype)
    return _by_table(layer, Operand(x.tensor, checked), table, _positive(x))


@quantized("SQRT")
def sqrt(layer: Layer, x: Operand) -> Any:
    x.expect_bits(8, 16)
    output, steps = Coding(layer.output), np.maximum(tables.levels_of(x) - x.zero, 0)
    roots = np.sqrt(x.single * steps.astype(np.float32))
    return _of_root(layer, x, np.trunc(roots / output.single) + output.zero)


@quantized("RSQRT")
def rsqrt(layer: Layer, x: Operand) -> Any:
    output = Coding(layer.output)
    if x.bits != 8:
        most = output.range[1] * output.single
        return _of_root(layer, x, _table(layer, x, lambda v: np.where(v > 0, 1 / np.sqrt(v), most)))
    steps, fine = np.maximum(tables.levels_of(x) - x.zero, 0).astype(np.int32), 20
    multiplier, shift = ops.rsqrt_factor(steps)
    roots = ops.rescale(np.int32(1), multiplier, shift - fine)
    multiplier, shift = fixed_point(1 / np.float64(np.sqrt(x.single) * output.single))
    (table,) = evaluate(Graph([], [ops.rescale(roots, multiplier, shift + fine)]))
    return _of_root(layer, x, np.where(steps > 0, table + output.zero, output.range[1]))
