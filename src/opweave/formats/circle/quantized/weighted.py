"""Convolutions and matrix products with integer weights.

The input is integers too, or else floats that are quantized afresh on each call.
"""

from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.circle.dynamic_range import quantized_now
from opweave.formats.circle.operators.weighted import biased, groups_of
from opweave.formats.circle.quantized.operands import Coding, Operand, plain, quantized
from opweave.formats.circle.quantized.requantization import finished, scaled, scaled_in_doubles
from opweave.formats.circle.registry import Layer
from opweave.formats.circle.schema import enumeration
from opweave.formats.importing import converted, size_of, vector_of
from opweave.ir import Value, dtypes

_TYPES = enumeration("TensorType")


def _in_floats(sums: Value, step: Value, scales: Any) -> Any:
    """Sums of products, from the input's step and the weights' scales."""
    return ops.convert(sums, np.float32) * (step * ops.constant(scales, trainable=False))


def _float_result(layer: Layer, y: Value, bias: Operand | None) -> Any:
    return layer.activate(biased(y, bias.real()) if bias else y)


def _accumulator(layer: Layer, x: Operand, weights: Operand, bias: Operand | None) -> Any:
    """16-bit inputs are summed in 64 bits, unless the weights are bytes and the bias is narrow."""
    x.expect_bits(8, 16)
    declared = _TYPES.get(getattr(layer.options, "quantizedBiasType", 0))
    is_narrow = x.bits == 8 or (bias.tensor.type_name if bias else declared) == "INT32"
    return dtypes.i32 if is_narrow and weights.bits <= 8 else dtypes.i64


def _sums(layer: Layer, x: Operand, weights: Operand, bias: Operand | None, product: Any) -> Any:
    wide = _accumulator(layer, x, weights, bias)
    sums = product(x.centred(wide), weights.centred(wide))
    if bias is None:
        return sums
    bias.value.type.expect("the bias", "integer")
    return biased(sums, converted(bias.value, wide))


def _check_bias(layer: Layer, x: Operand, weights: Operand, bias: Operand | None) -> None:
    """A bias is added in the sums' steps. LiteRT lets its own scale differ only so much."""
    if bias and bias.tensor.quantization and weights.quantization.scale.size == 1:
        claimed, needed = float(bias.quantization.scale.flat[0]), x.scale * weights.scale
        if abs(claimed - needed) > 0.02 * Coding(layer.output).scale:
            raise ValidationError(
                f"the bias {bias.tensor.name!r} must have the scale {needed:g}, that of the input "
                f"times that of the weights, but has {claimed:g}"
            )


def _factor(layer: Layer, x: Operand, scales: Any, precision: Any = np.float64) -> Any:
    """From the sums' steps to the output's. One kernel multiplies the scales in float32."""
    products = np.multiply(x.scale, scales, dtype=precision)
    return products.astype(np.float64) / Coding(layer.output).scale


def _convolution(
    layer: Layer, x: Operand, weights: Operand, bias: Operand | None, axis: int, product: Any
) -> Any:
    scales = weights.scales(axis)
    if x.is_float:
        # Only the kernel for one scale and one group of channels quantizes symmetrically.
        is_plain = layer.operator.code == "CONV_2D" and not groups_of(layer, x.value, weights.value)
        is_symmetric = is_plain and not np.ptp(scales)
        steps, step = quantized_now(x.value, 1, not is_symmetric)
        return _float_result(
            layer, _in_floats(product(steps, weights.centred()), step, scales), bias
        )
    if x.tensor.type_name == "UINT8":
        _check_bias(layer, x, weights, bias)
    factor = _factor(layer, x, scales)
    return finished(layer, scaled(_sums(layer, x, weights, bias, product), factor))


@quantized("CONV_2D", "DEPTHWISE_CONV_2D")
def conv_2d(layer: Layer, x: Operand, weights: Operand, bias: Operand | None = None) -> Any:
    axis = 0 if layer.operator.code == "CONV_2D" else 3
    return _convolution(layer, x, weights, bias, axis, lambda a, b: plain(layer, a, b))


@quantized("TRANSPOSE_CONV")
def transpose_conv(
    layer: Layer, shape: Operand, weights: Operand, x: Operand, bias: Operand | None = None
) -> Any:
    return _convolution(layer, x, weights, bias, 0, lambda a, b: plain(layer, shape.value, b, a))


@quantized("FULLY_CONNECTED")
def fully_connected(layer: Layer, x: Operand, weights: Operand, bias: Operand | None = None) -> Any:
    if not x.is_float:
        _check_bias(layer, x, weights, bias)
        sums = _sums(layer, x, weights, bias, lambda a, b: plain(layer, a, b))
        rescaled = scaled if weights.bits == 16 else scaled_in_doubles
        return finished(layer, rescaled(sums, _factor(layer, x, weights.scales(0))))
    weights.value.type.expect("the weights [units,depth]", rank=2)
    rows = x.value
    if not layer.options.keepNumDims:
        rows = ops.reshape(rows, vector_of(-1, size_of(weights.value, 1)))
    if weights.quantization.block_size:
        steps, step = quantized_now(rows, -1, True)
        y = plain(layer, ops.convert(steps, np.float32), weights.real()) * step
    else:
        steps, step = quantized_now(rows, -1, layer.options.asymmetricQuantizeInputs)
        y = _in_floats(plain(layer, steps, weights.centred()), step, weights.scales(0))
    return _float_result(layer, y, bias)


@quantized("BATCH_MATMUL")
def batch_matmul(layer: Layer, a: Operand, b: Operand) -> Any:
    options = layer.options
    scales = b.scales(-2 if options.adjointRhs else -1)
    if a.is_float:
        rank = a.value.type.ndim
        turned = [*range(rank - 2), rank - 1, rank - 2]
        rows = ops.transpose(a.value, turned) if options.adjointLhs else a.value
        steps, step = quantized_now(rows, -1, options.asymmetricQuantizeInputs)
        return _in_floats(ops.matmul(steps, b.centred(), False, options.adjointRhs), step, scales)
    if layer.output.type_name == "INT32":  # the bare sums, with no regard to zero points
        return plain(layer, *(ops.convert(x.value, np.int32) for x in (a, b)))
    sums = _sums(layer, a, b, None, lambda a, b: plain(layer, a, b))
    return finished(layer, scaled(sums, _factor(layer, a, scales, np.float32)))
