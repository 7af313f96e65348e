"""Quantized tensors as their converters see them, and the register of those converters."""

import copy
import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.circle.model import Tensor
from opweave.formats.circle.quantization import Quantization
from opweave.formats.circle.registry import CONVERTERS, Function, Layer
from opweave.formats.importing import converted
from opweave.ir import Value, dtypes

QUANTIZED: dict[str, Callable[..., Any]] = {}
_DYNAMIC_RANGE = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "EMBEDDING_LOOKUP"),
    *("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "SVDF"),
    "BIDIRECTIONAL_SEQUENCE_LSTM",
}


def quantized(*codes: str) -> Callable[[Function], Function]:
    """Register a function of a `Layer` and `Operand`s, for builtins that have a quantized tensor.

    Their options and their number of inputs are those of the converter for floats.
    """

    def decorate(build: Function) -> Function:
        QUANTIZED.update(dict.fromkeys(codes, build))
        return build

    return decorate


def convert(layer: Layer, *inputs: Value | None) -> Any:
    pairs = zip(layer.operator.inputs, inputs, strict=True)
    operands = [Operand(tensor, value) if tensor and value else None for tensor, value in pairs]
    unsigned = [t.name for t in layer.operator.inputs if t and t.type_name == "UINT8"]
    if unsigned and layer.operator.code in _DYNAMIC_RANGE and dtypes.is_float(layer.output.dtype):
        # Early converters declared signed weights as UINT8, and LiteRT takes them so.
        raise UnsupportedError(f"UINT8 weights such as {unsigned[0]!r} cannot give floats")
    return QUANTIZED[layer.operator.label](layer, *operands)


def plain(layer: Layer, *values: Value | None) -> Any:
    """What the operator does to plain numbers, short of its fused activation."""
    options = copy.copy(layer.options)
    if hasattr(options, "fusedActivationFunction"):
        options.fusedActivationFunction = 0
    unfused = dataclasses.replace(layer, options=options)
    return CONVERTERS[layer.operator.label].build(unfused, *values)


@dataclass(frozen=True)
class Coding:
    """How a tensor's integers stand for reals."""

    tensor: Tensor

    @property
    def quantization(self) -> Quantization:
        if self.tensor.quantization is None:
            raise ValidationError(
                f"{self.tensor.type_name} tensor {self.tensor.name!r} must be quantized, "
                f"as others of this operator are"
            )
        return self.tensor.quantization

    @property
    def scale(self) -> float:
        return float(self.scales())

    @property
    def single(self) -> np.float32:
        """The scale, for kernels that work with it in single precision."""
        return np.float32(self.scales())

    @property
    def exponent(self) -> int | None:
        """That of a scale which is a power of two, or nearly."""
        power = math.log2(self.scale)
        return round(power) if abs(power - round(power)) < 1e-3 else None

    @property
    def zero(self) -> int:
        self.scales()  # insists that there is only one
        return int(self.quantization.zero_point.flat[0])

    @property
    def bits(self) -> int:
        return dtypes.bits(self.tensor.dtype)

    @property
    def range(self) -> tuple[int, int]:
        return dtypes.extremes(self.tensor.dtype)

    def scales(self, axis: int | None = None) -> Any:
        """The one scale or, if the tensor has them, those along `axis`."""
        found = self.quantization
        if found.scale.size == 1:
            return found.scale.flat[0]
        if found.block_size or axis is None or found.axis != axis % len(self.tensor.stored_shape):
            wanted = "one scale" + ("" if axis is None else f" or one for each along axis {axis}")
            raise UnsupportedError(
                f"{self.tensor.name!r} must have {wanted}, "
                f"but has {found.scale.size} along axis {found.axis}"
            )
        return found.scale

    def expect_bits(self, *widths: int) -> None:
        if self.tensor.quantization is None or self.bits not in widths:
            raise UnsupportedError(
                f"{self.tensor.name!r} must be quantized to {' or '.join(map(str, widths))} bits, "
                f"but is {self.tensor.type_name}"
            )

    def expect_coding(self, scale: float, zero: int) -> None:
        """Some kernels can give their result in one way only."""
        if self.zero != zero or abs(self.scale / scale - 1) > 1e-3:
            raise ValidationError(
                f"{self.tensor.name!r} must have the scale {scale:g} and the zero point {zero}, "
                f"but has {self.scale:g} and {self.zero}"
            )

    def applied(self, build: Callable[..., Any], value: Value, **attributes: Any) -> Any:
        """Quantize, Dequantize or Quantized, with this tensor's scales and zero points."""
        found = self.quantization
        shape = () if found.scale.size == 1 else found.scale.shape
        scale = ops.constant(found.scale.reshape(shape), trainable=False)
        zero = found.zero_point.reshape(shape) if found.zero_point.any() else 0
        layout = {"axis": found.axis, "block_size": found.block_size} if shape else {}
        return build(value, scale, ops.constant(zero, self.tensor.dtype), **layout, **attributes)


def marked(value: Value, tensor: Tensor) -> Any:
    """`value`, with the tensor's scale on it if there is one."""
    return Coding(tensor).applied(ops.quantized, value) if tensor.quantization else value


@dataclass(frozen=True)
class Operand(Coding):
    value: Value

    @property
    def is_float(self) -> bool:
        return dtypes.is_float(self.value.dtype)

    def real(self) -> Any:
        return self.value if self.is_float else self.applied(ops.dequantize, self.value)

    def centred(self, dtype: Any = np.int32) -> Any:
        """The steps from the zero point, in a type with room for arithmetic."""
        found, wide = self.quantization, converted(self.value, dtype)
        if not found.zero_point.any():
            return wide
        if found.scale.size == 1:
            return wide - self.zero
        self.scales(found.axis)  # refuses blocks
        return wide - found.zero_point.reshape(-1, *[1] * (wide.type.ndim - found.axis - 1))


def values_of(operands: Sequence[Operand | None]) -> list[Value | None]:
    return [each.value if each else None for each in operands]
