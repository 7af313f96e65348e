"""The operators of the domain `com.microsoft` that onnxruntime's static quantizer emits.

`onnx.defs` has no schemas for them, so each converter's signature serves as one.
"""

from collections.abc import Callable, Sequence
from typing import Any

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.importing import converted
from opweave.formats.onnx.building import axes_from, fixed
from opweave.formats.onnx.operators.quantized import (
    laid_out,
    marked,
    marked_bias,
    or_zero,
    requantized,
    steps,
)
from opweave.formats.onnx.operators.windows import average_pool
from opweave.formats.onnx.registry import CONVERTERS, Layer, converter
from opweave.ir import Value, dtypes, inverse_order
from opweave.ops.windows import channels_last as to_last


def _real(x: Value, scale: Value, zero: Value | None) -> Any:
    return ops.dequantize(x, scale, or_zero(zero, x))


def _through_reals(function: Callable[[Value], Any], x: Value, *settings: Any) -> Any:
    """`settings` are the scale and the zero point of `x`, and then those of the result."""
    x_scale, x_zero, scale, zero = settings
    return ops.quantize(function(_real(x, x_scale, x_zero)), scale, or_zero(zero, x))


def _binary(name: str, build: Callable[[Value, Value], Any]) -> None:
    @converter(f"com.microsoft.QLinear{name}")
    def convert(
        layer: Layer,
        a: Value,
        a_scale: Value,
        a_zero: Value | None,
        b: Value,
        b_scale: Value,
        b_zero: Value | None,
        scale: Value,
        zero: Value | None = None,
    ) -> Any:
        other = _real(b, b_scale, b_zero)
        return _through_reals(lambda x: build(x, other), a, a_scale, a_zero, scale, zero)


_binary("Add", ops.add)
_binary("Mul", ops.multiply)


@converter("com.microsoft.QLinearSigmoid")
def sigmoid(
    layer: Layer,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
) -> Any:
    return _through_reals(ops.sigmoid, x, x_scale, x_zero, scale, zero)


@converter("com.microsoft.QLinearLeakyRelu")
def leaky_relu(
    layer: Layer,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
    *,
    alpha: float = 0.01,
) -> Any:
    slope = fixed(alpha, dtypes.f32)
    return _through_reals(lambda x: ops.prelu(x, slope), x, x_scale, x_zero, scale, zero)


@converter("com.microsoft.QLinearSoftmax")
def softmax(
    layer: Layer,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
    *,
    opset: int,
    axis: int = -1,
) -> Any:
    def apply(reals: Value) -> Any:
        return CONVERTERS["Softmax"].build(layer._replace(version=opset), reals, axis=axis)

    return _through_reals(apply, x, x_scale, x_zero, scale, zero)


def _in_layout(pool: Callable[[Value], Any], channels_last: int) -> Callable[[Value], Any]:
    def transposed(x: Value) -> Any:
        order = to_last(x.type.ndim)
        return ops.transpose(pool(ops.transpose(x, inverse_order(order))), order)

    return transposed if channels_last else pool


@converter("com.microsoft.QLinearGlobalAveragePool")
def global_average_pool(
    layer: Layer,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    scale: Value,
    zero: Value,
    *,
    channels_last: int = 0,
) -> Any:
    pool = _in_layout(lambda x: ops.reduce_mean(x, axes_from(x, 2), True), channels_last)
    return _through_reals(pool, x, x_scale, x_zero, scale, zero)


@converter("com.microsoft.QLinearAveragePool")
def windowed_average_pool(
    layer: Layer,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
    *,
    kernel_shape: list[int],
    strides: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    channels_last: int = 0,
) -> Any:
    window: dict[str, Any] = {"strides": strides, "pads": pads, "auto_pad": auto_pad}
    window |= {"kernel_shape": kernel_shape, "ceil_mode": ceil_mode}

    def pool(reals: Value) -> Any:
        return average_pool(layer, reals, count_include_pad=count_include_pad, **window)

    return _through_reals(_in_layout(pool, channels_last), x, x_scale, x_zero, scale, zero)


@converter("com.microsoft.QLinearConcat")
def concat(layer: Layer, scale: Value, zero: Value, *parts: Value, axis: int) -> Any:
    if len(parts) % 3:
        raise ValidationError("each part needs a scale and a zero point")
    reals = [_real(*parts[at : at + 3]) for at in range(0, len(parts), 3)]
    return ops.quantize(ops.concat(reals, axis), scale, zero)


@converter("com.microsoft.QGemm")
def gemm(
    layer: Layer,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    bias: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    a, b = marked(a, a_scale, a_zero), marked(b, b_scale, b_zero, 0 if transB else 1)
    total = ops.matmul(steps(a, a_zero), steps(b, b_zero, transB), transA != 0, transB != 0)
    if bias is not None:
        total = total + marked_bias(bias, a_scale, b_scale)
    gain = alpha * a_scale * laid_out(b_scale, 0)
    if scale is None:
        return converted(total, dtypes.f32) * gain
    return requantized(total, gain, scale, or_zero(zero, a))
