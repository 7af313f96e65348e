"""Ops that combine the elements along axes."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from opweave.ir import (
    Interval,
    Op,
    Static,
    TensorType,
    dims,
    dtypes,
    normalize_axes,
    register,
)
from opweave.kernels import Array, Kernels
from opweave.ops.arithmetic import Divide
from opweave.ops.functions import Abs, through_reals
from opweave.ops.intervals import magnitude, widened
from opweave.ops.traits import is_integer


class Reduction(Op):
    """Combine `data` over `axes`. With no axes, nothing is combined."""

    keep_dims: bool = False

    signature = "node=data, reduction_axes=axes"
    accepts: ClassVar[str] = "numeric"

    def infer(self, data: TensorType, axes: TensorType) -> TensorType:
        data.expect("data", self.accepts)
        axes.expect("axes", "integer", rank=(0, 1))
        if axes.exact is None and self.keep_dims:
            return data.with_shape(dims.either(size, 1) for size in data.shape)
        reduced = normalize_axes(axes.numbers, data.ndim)
        kept = [i for i in range(data.ndim) if self.keep_dims or i not in reduced]
        return data.with_shape(1 if i in reduced else data.shape[i] for i in kept)

    def compute(self, k: Kernels, data: Array, axes: Static) -> Array:
        return self.reduce(k, data, normalize_axes(axes, data.ndim))

    def reduce(self, k: Kernels, data: Array, axes: tuple[int, ...]) -> Array:
        raise NotImplementedError


class Selection(Reduction):
    """A reduction that picks one of the elements, and never falls when one of them rises."""

    def bounds(self, k: Kernels, data: Interval, axes: Static) -> Interval | None:
        return data.map(lambda end: self.compute(k, end, axes))


class Summation(Reduction):
    """A reduction that rises with each element, and rounds once for each."""

    def bounds(self, k: Kernels, data: Interval, axes: Static) -> Interval | None:
        ends = data.map(lambda end: self.compute(k, end, axes))
        return widened(
            k, ends, _count(data.lower, axes) + 2, self.compute(k, magnitude(k, data), axes)
        )


def _count(data: Array, axes: tuple[int, ...]) -> int:
    return math.prod(data.shape[axis] for axis in axes)


@register("ReduceSum", 1)
class ReduceSum(Summation):
    """The sum over `axes`.

    >>> print(ops.reduce_sum([[1, 2], [3, 4]], [0]).constant)
    [4 6]
    """

    def reduce(self, k: Kernels, data: Array, axes: tuple[int, ...]) -> Array:
        return k.xp.sum(data, axis=axes, keepdims=self.keep_dims, dtype=data.dtype)


@register("ReduceMean", 1)
class ReduceMean(Summation):
    """The mean over `axes`. For integers it is truncated toward zero. That of nothing is zero.

    >>> print(ops.reduce_mean([[1.0, 2.0], [3.0, 5.0]], [1], keep_dims=True).constant)
    [[1.5]
     [4. ]]
    """

    def reduce(self, k: Kernels, data: Array, axes: tuple[int, ...]) -> Array:
        # The standard sums integers in 64 bits.
        total, count = k.xp.sum(data, axis=axes, keepdims=self.keep_dims), _count(data, axes)
        return Divide(m_pythondiv=False).compute(k, total, k.like(max(count, 1), total))

    def bounds(self, k: Kernels, data: Interval, axes: Static) -> Interval | None:
        return None if is_integer(k, data.lower) else super().bounds(k, data, axes)


class Norm(Summation):
    codomain = (0, None)

    def bounds(self, k: Kernels, data: Interval, axes: Static) -> Interval | None:
        return super().bounds(k, Abs().bounds(k, data), axes)


@register("ReduceL1", 4)
class ReduceL1(Norm):
    """The sum of absolute values over `axes`.

    >>> print(ops.reduce_l1([3, -4], [0]).constant)
    7
    """

    def reduce(self, k: Kernels, data: Array, axes: tuple[int, ...]) -> Array:
        return k.xp.sum(k.xp.abs(data), axis=axes, keepdims=self.keep_dims, dtype=data.dtype)


@register("ReduceL2", 4)
class ReduceL2(Norm):
    """The Euclidean length over `axes`. For integers it is rounded.

    Its derivative at the origin is zero.

    >>> print(ops.reduce_l2([3.0, -4.0], [0]).constant)
    5.0
    """

    def reduce(self, k: Kernels, data: Array, axes: tuple[int, ...]) -> Array:
        xp = k.xp

        def length(reals: Array) -> Array:
            squares = xp.sum(reals * reals, axis=axes, keepdims=self.keep_dims)
            return xp.where(squares == 0, 0.0, xp.sqrt(xp.where(squares == 0, 1.0, squares)))

        return through_reals(k, length, data)

    def bounds(self, k: Kernels, data: Interval, axes: Static) -> Interval | None:
        return None if is_integer(k, data.lower) else super().bounds(k, data, axes)


@register("ReduceProd", 1)
class ReduceProd(Reduction):
    """The product over `axes`.

    >>> print(ops.reduce_prod([2, 3, 4], [0]).constant)
    24
    """

    def reduce(self, k: Kernels, data: Array, axes: tuple[int, ...]) -> Array:
        return k.xp.prod(data, axis=axes, keepdims=self.keep_dims, dtype=data.dtype)

    def infer_contents(self, data: TensorType, axes: TensorType) -> NDArray[Any]:
        return np.asarray(np.prod(data.symbolic, axes.numbers, keepdims=self.keep_dims), object)


class Extreme(Selection):
    end: ClassVar[int]
    """Which end of the type's range is the result over no elements."""

    def _padded(self, k: Kernels, data: Array, axes: tuple[int, ...]) -> Array:
        widths = [(0, int(i in axes and size == 0)) for i, size in enumerate(data.shape)]
        return k.pad(data, widths, dtypes.extremes(k.element_type(data))[self.end])


@register("ReduceMax", 1)
class ReduceMax(Extreme):
    """The greatest element over `axes`.

    >>> print(ops.reduce_max([[1, 5], [3, 4]], [0]).constant)
    [3 5]
    """

    end = 0

    def reduce(self, k: Kernels, data: Array, axes: tuple[int, ...]) -> Array:
        return k.extreme("max", self._padded(k, data, axes), axes, self.keep_dims)


@register("ReduceMin", 1)
class ReduceMin(Extreme):
    """The least element over `axes`.

    >>> print(ops.reduce_min([[1, 5], [3, 4]], [0]).constant)
    [1 4]
    """

    end = 1

    def reduce(self, k: Kernels, data: Array, axes: tuple[int, ...]) -> Array:
        return k.extreme("min", self._padded(k, data, axes), axes, self.keep_dims)


@register("ReduceLogicalAnd", 1)
class ReduceLogicalAnd(Selection):
    """Whether all elements over `axes` are true.

    >>> print(ops.reduce_logical_and([[True, False], [True, True]], [1]).constant)
    [False  True]
    """

    accepts = "boolean"

    def reduce(self, k: Kernels, data: Array, axes: tuple[int, ...]) -> Array:
        return k.xp.all(data, axis=axes, keepdims=self.keep_dims)


@register("ReduceLogicalOr", 1)
class ReduceLogicalOr(Selection):
    """Whether any element over `axes` is true.

    >>> print(ops.reduce_logical_or([[True, False], [False, False]], [1]).constant)
    [ True False]
    """

    accepts = "boolean"

    def reduce(self, k: Kernels, data: Array, axes: tuple[int, ...]) -> Array:
        return k.xp.any(data, axis=axes, keepdims=self.keep_dims)
