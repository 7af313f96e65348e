"""Ops that look at how numbers are stored: special floats, bits, and common types."""

from typing import Any, ClassVar

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import DType, Indices, Interval, Op, TensorType, dtypes, register
from opweave.kernels import Array, Kernels
from opweave.ops.conversion import Convert
from opweave.ops.traits import Binary, Elementwise, Unary


class FloatTest(Unary):
    signature = "data"

    def infer(self, data: TensorType) -> TensorType:
        return super().infer(data).with_dtype(dtypes.boolean)


@register("IsFinite", 10)
class IsFinite(FloatTest):
    """Whether `data` is neither infinite nor NaN.

    >>> print(ops.is_finite([1, np.inf, np.nan]).constant)
    [ True False False]
    """

    def compute(self, k: Kernels, data: Array) -> Array:
        return k.xp.isfinite(data)


@register("IsInf", 10)
class IsInf(FloatTest):
    """Whether `data` is an infinity of a sign that is to be detected.

    >>> print(ops.is_inf([1, np.inf, -np.inf], {"detect_negative": False}).constant)
    [False  True False]
    """

    detect_negative: bool = True
    detect_positive: bool = True

    signature = "data, attributes=attrs"

    def compute(self, k: Kernels, data: Array) -> Array:
        below, above = data == -np.inf, data == np.inf
        return (below & self.detect_negative) | (above & self.detect_positive)


@register("IsNaN", 10, builder="is_nan")
class IsNaN(FloatTest):
    """Whether `data` is NaN.

    >>> print(ops.is_nan([1, np.inf, np.nan]).constant)
    [False False  True]
    """

    def compute(self, k: Kernels, data: Array) -> Array:
        return k.xp.isnan(data)


class Shift(Binary):
    """A shift by a negative count, or by the type's width or more, moves every bit out."""

    signature = "arg0=a, arg1=b"
    accepts = "integer"
    function: ClassVar[str]

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        xp, shift, last = k.xp, getattr(k.xp, self.function), dtypes.bits(k.element_type(a)) - 1
        # Libraries and processors disagree on such counts, so they are made of two legal shifts.
        legal = (b >= 0) & (b <= last)
        shifted = shift(a, xp.where(legal, b, k.like(last, b)))
        return xp.where(legal, shifted, shift(shifted, k.like(1, b)))


@register("BitwiseLeftShift", 15)
class BitwiseLeftShift(Shift):
    """`a << b`. A count that is negative or too large gives 0.

    >>> print(ops.bitwise_left_shift(np.uint8(3), [1, 7, 8]).constant)
    [  6 128   0]
    """

    function = "bitwise_left_shift"


@register("BitwiseRightShift", 15)
class BitwiseRightShift(Shift):
    """`a >> b`, which keeps the sign. A count that is negative or too large gives 0 or -1.

    >>> print(ops.bitwise_right_shift([12, -12], 2).constant)
    [ 3 -3]
    """

    function = "bitwise_right_shift"


@register("ConvertPromoteTypes", 14)
class ConvertPromoteTypes(Op):
    """Both inputs in their common element type, by PyTorch's rules.

    A promotion that could lose values, or needs a third type, is an error unless `promote_unsafe`.
    With `pytorch_scalar_promotion`, a scalar adapts to a tensor of its own kind.

    >>> ops.convert_promote_types(np.int8(1), np.uint8(2), promote_unsafe=True)[0].type
    i16[]
    """

    promote_unsafe: bool = False
    pytorch_scalar_promotion: bool = False
    u64_integer_promotion_target: DType = dtypes.f32

    signature = "left_node=a, right_node=b"
    rounds = False

    def infer(self, a: TensorType, b: TensorType) -> tuple[TensorType, TensorType]:
        common, safe = self._promoted(a, b)
        if not (safe or self.promote_unsafe):
            raise ValidationError(f"{a} and {b} have no safe common type, so set promote_unsafe")
        return a.with_dtype(common), b.with_dtype(common)

    def compute(self, k: Kernels, a: Indices, b: Indices) -> list[Array]:
        convert = self._conversion(k, a, b)
        return [convert.compute(k, a), convert.compute(k, b)]

    def bounds(self, k: Kernels, a: Interval, b: Interval) -> Any:
        convert = self._conversion(k, a.lower, b.lower)
        return [convert.bounds(k, a), convert.bounds(k, b)]

    def _conversion(self, k: Kernels, *arrays: Array) -> Convert:
        types = (TensorType(k.element_type(each), each.shape) for each in arrays)
        return Convert(destination_type=self._promoted(*types)[0])

    def _promoted(self, a: TensorType, b: TensorType) -> tuple[DType, bool]:
        """The common type, and whether it is safe."""
        kinds = ["boolean", "unsigned", "signed", "float"]
        low, high = sorted(
            (a.dtype, b.dtype), key=lambda each: (kinds.index(dtypes.kind(each)), dtypes.bits(each))
        )
        if low in (high, dtypes.boolean):
            return high, True
        same_kind = dtypes.kind(low) == dtypes.kind(high)
        holds = dtypes.bits(high) >= dtypes.bits(low) * (1 if same_kind else 2)
        if dtypes.is_float(high) and not dtypes.is_float(low):
            return high, holds
        if self.pytorch_scalar_promotion:
            if None in (a.shape.rank, b.shape.rank):
                raise ValidationError(f"the ranks must be known, but the inputs are {a} and {b}")
            if (a.ndim == 0) != (b.ndim == 0):
                tensor, scalar = (a.dtype, b.dtype) if a.ndim else (b.dtype, a.dtype)
                # OpenVINO trusts an unsigned scalar of up to twice a signed tensor's width.
                room = 1 if same_kind else 2 * (dtypes.kind(tensor) == "signed")
                return tensor, dtypes.bits(scalar) <= room * dtypes.bits(tensor)
        if same_kind and dtypes.bits(low) == dtypes.bits(high):  # two formats of float
            return dtypes.as_dtype(f"f{2 * dtypes.bits(low)}"), False
        if holds:
            return high, True
        if dtypes.bits(low) == 64:
            return self.u64_integer_promotion_target, False
        return dtypes.as_dtype(f"i{2 * dtypes.bits(low)}"), False


@register("BitCast")
class BitCast(Elementwise):
    """The bits of `data`, read as another type of the same width. It has no derivative.

    >>> hex(ops.bit_cast(1.0, np.uint32).constant)
    '0x3f800000'
    """

    destination_type: DType

    rounds = False

    def infer(self, data: TensorType) -> TensorType:
        if dtypes.bits(data.dtype) != dtypes.bits(self.destination_type):
            target = dtypes.name(self.destination_type)
            raise ValidationError(f"data must be as wide as {target}, but is {data}")
        return data.with_dtype(self.destination_type)

    def compute(self, k: Kernels, data: Array) -> Array:
        if k.element_type(data) == dtypes.boolean:
            data = k.cast(data, "u1")
        if self.destination_type == dtypes.boolean:
            return k.reinterpret(data, "u1") != 0
        return k.reinterpret(data, self.destination_type)
