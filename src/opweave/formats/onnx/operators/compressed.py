"""onnxruntime's layers that have integer weights and float results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.importing import converted
from opweave.formats.onnx.building import fixed, frozen, plus, widened
from opweave.formats.onnx.operators.quantized import (
    dynamic_quantize_linear,
    laid_out,
    marked,
    matmul_integer,
)
from opweave.formats.onnx.operators.recurrent import lstm
from opweave.formats.onnx.registry import Layer, converter
from opweave.ir import Value, dtypes


@converter("com.microsoft.MatMulIntegerToFloat")
def matmul_to_float(
    layer: Layer,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Any:
    total = matmul_integer(layer, a, marked(b, b_scale, b_zero, -1), a_zero, b_zero)
    gain = widened(laid_out(a_scale, 1)) * widened(laid_out(b_scale, 0))
    return plus(converted(converted(total, dtypes.f32) * gain, a_scale.dtype), bias)


@converter("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(
    layer: Layer,
    x: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Any:
    a, a_scale, a_zero = dynamic_quantize_linear(layer, x)
    return matmul_to_float(layer, a, b, a_scale, b_scale, a_zero, b_zero, bias)


@converter("com.microsoft.DynamicQuantizeLSTM")
def dynamic_lstm(
    layer: Layer,
    x: Value,
    w: Value,
    r: Value,
    b: Value | None,
    lengths: Value | None,
    hidden: Value | None,
    cell: Value | None,
    peepholes: Value | None,
    w_scale: Value,
    w_zero: Value,
    r_scale: Value,
    r_zero: Value,
    *,
    hidden_size: int,
    direction: str = "forward",
    clip: float = 0,
    input_forget: int = 0,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
) -> Any:
    """The input is quantized once, and the hidden state at each step."""

    def rounded(reals: Value) -> Any:
        return ops.dequantize(*dynamic_quantize_linear(layer, reals))

    def decoded(weights: Value, *settings: Value) -> Any:
        """The settings are for each direction, or for each direction and column."""
        spread = (frozen(ops.reshape(each, [0, 1, -1], special_zero=True)) for each in settings)
        return ops.transpose(ops.dequantize(weights, *spread), [0, 2, 1])

    weights = decoded(w, w_scale, w_zero), decoded(r, r_scale, r_zero), b
    return lstm(
        layer,
        *(rounded(x), *weights, lengths, hidden, cell, peepholes),
        fed_back=rounded,
        hidden_size=hidden_size,
        direction=direction,
        clip=clip,
        input_forget=input_forget,
        activations=activations,
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
    )


@converter("com.microsoft.MatMulNBits")
def packed_matmul(
    layer: Layer,
    x: Value,
    packed: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Any:
    """`N` rows of `K` weights, with a scale for each block. We keep full accuracy at any level."""
    if groups is not None:
        raise UnsupportedError("the input g_idx is not supported")
    if bits not in (2, 4, 8) or min(K, N, block_size) < 1:
        raise ValidationError(
            f"cannot have {N} by {K} weights of {bits} bits in blocks of {block_size}"
        )

    def rows(stored: Value, length: int) -> Any:
        """Bytes hold their first number in the lowest bits, and each row starts a byte."""
        if stored.dtype == np.uint8:
            shifts = fixed(np.arange(0, 8, bits), np.uint8)
            shifted = ops.bitwise_right_shift(ops.unsqueeze(stored, [-1]), shifts)
            stored = ops.bitwise_and(shifted, fixed(2**bits - 1, np.uint8))
        return converted(ops.slice(ops.reshape(stored, [N, -1]), [0], [length], [1], [1]), x.dtype)

    packed.type.expect("the weights", "integer")
    blocks = -(-K // block_size)
    zeros = fixed(2 ** (bits - 1), x.dtype) if zeros is None else rows(zeros, blocks)
    weights = ops.dequantize(
        rows(packed, K), ops.reshape(scales, [N, blocks]), zeros, 1, block_size
    )
    return plus(ops.matmul(x, weights, transpose_b=True), bias)
