"""The float operators into which onnxruntime's optimizer fuses layers."""

from collections.abc import Sequence
from typing import Any

from opweave import ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.importing import converted, not_negative, size_of
from opweave.formats.onnx.building import axes_from, counting, filled, fixed, in_reals, plus
from opweave.formats.onnx.operators.normalization import standardized
from opweave.formats.onnx.operators.reductions import gemm
from opweave.formats.onnx.operators.windows import conv
from opweave.formats.onnx.registry import Layer, converter
from opweave.ir import Value, dtypes

# Each activation that may follow a layer, and how many settings it takes.
_ACTIVATIONS: dict[str, tuple[Any, int]] = {
    "": (lambda x: x, 0),
    "Relu": (ops.relu, 0),
    "Sigmoid": (ops.sigmoid, 0),
    "Tanh": (ops.tanh, 0),
    "HardSwish": (ops.hswish, 0),
    "LeakyRelu": (lambda x, slope: ops.prelu(x, fixed(slope, x.dtype)), 1),
    "Clip": (ops.clamp, 2),
    "HardSigmoid": (ops.hard_sigmoid, 2),
}


def _activated(x: Value, activation: str, settings: Sequence[float]) -> Any:
    if activation not in _ACTIVATIONS:
        raise UnsupportedError(f"the activation {activation!r} is not supported")
    apply, count = _ACTIVATIONS[activation]
    if len(settings) < count:
        raise ValidationError(f"{activation} needs {count} settings, but has {list(settings)}")
    return apply(x, *settings[:count])


@converter("com.microsoft.FusedConv")
def fused_conv(
    layer: Layer,
    x: Value,
    filters: Value,
    bias: Value | None = None,
    skip: Value | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    group: int = 1,
    kernel_shape: list[int] | None = None,
    auto_pad: str = "NOTSET",
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
) -> Any:
    window = {"auto_pad": auto_pad, "pads": pads, "strides": strides, "dilations": dilations}
    y = conv(layer, x, filters, bias, group=group, kernel_shape=kernel_shape, **window)
    return _activated(plus(y, skip), activation, activation_params)


@converter("com.microsoft.FusedGemm")
def fused_gemm(
    layer: Layer,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    activation: str = "",
    activation_alpha: float = 0.01,
    activation_beta: float = 0.5,
) -> Any:
    y = gemm(layer, a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return _activated(y, activation, [activation_alpha, activation_beta])


@converter("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def gelu(layer: Layer, x: Value, bias: Value | None = None) -> Any:
    return ops.gelu(plus(x, bias), "erf")


@converter("com.microsoft.FastGelu")
def fast_gelu(layer: Layer, x: Value, bias: Value | None = None) -> Any:
    return ops.gelu(plus(x, bias), "tanh")


@converter("com.microsoft.QuickGelu")
def quick_gelu(layer: Layer, x: Value, *, alpha: float = 1.702) -> Any:
    return ops.swish(x, alpha)


@converter("com.microsoft.FusedMatMul")
def fused_matmul(
    layer: Layer,
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Any:
    def rows_from_first_axis(x: Value) -> Any:
        last = x.type.ndim - 1
        return ops.transpose(x, [*range(1, last), 0, last])

    a = rows_from_first_axis(a) if transBatchA else a
    b = rows_from_first_axis(b) if transBatchB else b
    product = ops.matmul(a, b, transA != 0, transB != 0)
    return product if alpha == 1 else product * alpha


def _refuse_statistics(layer: Layer) -> None:
    if layer.wants(1) or layer.wants(2):
        raise UnsupportedError("the statistics, which only training needs, are not supported")


@converter("SimplifiedLayerNormalization")  # which onnxruntime puts in ONNX's own domain
def rms_normalization(
    layer: Layer,
    x: Value,
    scale: Value,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    _refuse_statistics(layer)
    axes = axes_from(x, axis)
    return in_reals(lambda x: x / ops.sqrt(ops.reduce_mean(x * x, axes, True) + epsilon), x) * scale


@converter("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_normalization(
    layer: Layer,
    x: Value,
    skip: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> Any:
    total = plus(x + skip, bias)
    return rms_normalization(layer, total, scale, epsilon=epsilon), None, None, total


@converter("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    layer: Layer,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> Any:
    _refuse_statistics(layer)
    total = plus(x + skip, bias)
    return plus(standardized(total, [-1], epsilon) * scale, shift), None, None, total


@converter("com.microsoft.EmbedLayerNormalization")
def embed_layer_normalization(
    layer: Layer,
    tokens: Value,
    segments: Value | None,
    token_table: Value,
    place_table: Value,
    segment_table: Value | None,
    scale: Value,
    shift: Value,
    mask: Value | None = None,
    places: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> Any:
    """BERT's first layer. Its second output is how many tokens of each sample are no padding."""

    def rows(table: Value, indices: Value) -> Any:
        return ops.checked_gather(table, not_negative(indices), 0)

    places = counting(size_of(tokens, 1)) if places is None else places
    total = rows(token_table, tokens) + rows(place_table, places)
    if segments is not None and segment_table is not None:
        total = total + rows(segment_table, segments)
    mask = filled(ops.shape_of(tokens), 0, dtypes.i32) if mask is None else mask
    lengths = ops.reduce_sum(converted(ops.equal(mask, 1), dtypes.i32), [1])
    return standardized(total, [-1], epsilon) * scale + shift, lengths, total
