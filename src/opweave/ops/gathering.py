"""Reading elements at indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import (
    Dim,
    Indices,
    Interval,
    Limit,
    Shape,
    Static,
    TensorType,
    normalize_axis,
    product,
    register,
)
from opweave.kernels import Array, Kernels
from opweave.ops.indexing import (
    expect_to_fit,
    flat_rows,
    index_limit,
    row_limit,
    tuple_length,
    wrapped,
)
from opweave.ops.intervals import span
from opweave.ops.traits import MovesData, along


@register("Gather", 1)
class Gather1(MovesData):
    """Pick slices of `data` along `axis`. The axes of `indices` take the place of that axis.

    A negative index counts from the end. An index that is out of range picks zeros.

    >>> print(ops.gather([10, 20, 30, 40], [[0, -1], [2, 4]], 0).constant)
    [[10 40]
     [30  0]]
    """

    def infer(self, data: TensorType, indices: TensorType, axis: TensorType) -> TensorType:
        indices.expect("indices", "integer")
        axis.expect_single("axis", "integer")
        if axis.exact is None:
            return data.with_shape([None] * (data.ndim + indices.ndim - 1 - self._batch(indices)))
        at, batch = self._axes(data, indices, axis.numbers)
        shared = batch_shape(data, indices, batch)
        picked = indices.shape[batch:]
        return data.with_shape([*shared, *data.shape[batch:at], *picked, *data.shape[at + 1 :]])

    def compute(self, k: Kernels, data: Array, indices: Indices, axis: Static) -> Array:
        at, batch = self._axes(data, indices, axis)
        size, index = data.shape[at], k.as_index(indices)
        if size == 0:
            data = k.pad(data, [(0, int(i == at)) for i in range(data.ndim)])
        valid = (index >= -size) & (index < size)
        picked = _take(k, data, k.xp.where(valid, wrapped(k, index, size), 0), at, batch)
        return k.xp.where(_spread(k, valid, data, at, batch), picked, k.like(0, data))

    def bounds(self, k: Kernels, data: Interval, indices: Interval, axis: Static) -> Any:
        if indices.is_point:
            return super().bounds(k, data, indices, axis)
        xp = k.xp
        at, batch = self._axes(data.lower, indices.lower, axis)
        size = data.lower.shape[at]
        # Laid out as zero, data, data, zero, the picks for a range of indices lie side by side.
        first, last = (k.clip(k.as_index(end), *self._reach(size)) + size + 1 for end in indices)
        widths = [(int(i == at),) * 2 for i in range(data.lower.ndim)]

        def extreme(end: Array, better: Any) -> Array:
            table, run = k.pad(xp.concat([end, end], axis=at), widths), 1
            result = _take(k, table, first, at, batch)
            while 2 * run <= 2 * size + 2:
                # table[i] becomes the best of `2 * run` entries from i; two cover any range.
                table = better(table[along(at, slice(-run))], table[along(at, slice(run, None))])
                run *= 2
                fits = last - first + 1 >= run
                starts = (xp.where(fits, start, 0) for start in (first, last + 1 - run))
                best = better(*(_take(k, table, start, at, batch) for start in starts))
                result = xp.where(_spread(k, fits, end, at, batch), best, result)
            return result

        if data.lower.dtype == xp.bool:
            return Interval(extreme(data.lower, xp.logical_and), extreme(data.upper, xp.logical_or))
        return Interval(extreme(data.lower, xp.minimum), extreme(data.upper, xp.maximum))

    def _reach(self, size: int) -> tuple[int, int]:
        """The indices that have distinct results."""
        return -size - 1, size

    def _batch(self, indices: Any) -> int:
        return 0

    def _axes(self, data: Any, indices: Any, axis: Static) -> tuple[int, int]:
        at, batch = normalize_axis(axis[0], data.ndim), self._batch(indices)
        if batch > at:
            raise ValidationError(f"batch_dims ({batch}) must not exceed the axis ({at})")
        return at, batch


@register("Gather", 7)
class Gather7(Gather1):
    """Pick slices of `data` along `axis`, apart for each of the first `batch_dims` axes.

    A negative index counts from the end. An index that is out of range picks zeros. A negative
    `batch_dims` counts back from the rank of `indices`.

    >>> print(ops.gather([[1, 2, 3], [4, 5, 6]], [[0], [2]], 1, batch_dims=1).constant)
    [[1]
     [6]]
    """

    batch_dims: int = 0

    def _batch(self, indices: Any) -> int:
        if not -indices.ndim <= self.batch_dims <= indices.ndim:
            raise ValidationError(
                f"batch_dims {self.batch_dims} is out of range for indices of rank {indices.ndim}"
            )
        return int(self.batch_dims + indices.ndim * (self.batch_dims < 0))


@register("Gather", 8)
class Gather8(Gather7):
    # The specification only now defines negative and out-of-range indices. OpenVINO runs the
    # earlier versions by these same rules.
    pass


@register("CheckedGather")
class CheckedGather(Gather8):
    """Gather, except that an index out of range is an error, as in ONNX and TFLite.

    >>> ow.evaluate(ow.Graph([], [ops.checked_gather([10, 20], 2, 0, name="g")]))
    Traceback (most recent call last):
    opweave.errors.EvaluationError: CheckedGather 'g': indices must lie in -2..1, but found 2
    """

    def limits(self, data: TensorType, indices: TensorType, axis: TensorType) -> list[Limit]:
        return [index_limit(1, data.shape[axis.numbers[0]])]

    def compute(self, k: Kernels, data: Array, indices: Indices, axis: Static) -> Array:
        at, batch = self._axes(data, indices, axis)
        if data.shape[at] == 0:
            return super().compute(k, data, indices, axis)
        return _take(k, data, wrapped(k, k.as_index(indices), data.shape[at]), at, batch)

    def _reach(self, size: int) -> tuple[int, int]:
        return -size, size - 1


def _take(k: Kernels, data: Array, index: Array, axis: int, batch: int) -> Array:
    """Gather at indices that are known to lie in `0..size-1`."""
    xp, shape = k.xp, data.shape
    result_shape = (*shape[:axis], *index.shape[batch:], *shape[axis + 1 :])
    if batch == 0:
        flat = xp.reshape(index, (math.prod(index.shape),))
        return xp.reshape(k.take(data, flat, axis), result_shape)
    # Number the slices through all batches and all the axes before `axis`.
    batches, between = math.prod(shape[:batch]), math.prod(shape[batch:axis])
    starts = np.arange(batches * between).reshape(batches, between, 1) * shape[axis]
    rows = xp.reshape(index, (batches, 1, math.prod(index.shape[batch:]))) + k.like(starts, index)
    slices = xp.reshape(data, (batches * between * shape[axis], *shape[axis + 1 :]))
    return xp.reshape(_take(k, slices, rows, 0, 0), result_shape)


def _spread(k: Kernels, per_index: Array, data: Array, axis: int, batch: int) -> Array:
    """One flag for each index, shaped to broadcast against the result."""
    shape = per_index.shape
    ones_between, ones_after = [1] * (axis - batch), [1] * (data.ndim - axis - 1)
    return k.xp.reshape(per_index, (*shape[:batch], *ones_between, *shape[batch:], *ones_after))


def batch_shape(data: TensorType, indices: TensorType, batch: int) -> Shape:
    shared = Shape(data.shape[:batch]).merge(indices.shape[:batch])
    if shared is None:
        raise ValidationError(
            f"data {data.shape} and indices {indices.shape} must agree on {batch} batch axes"
        )
    return shared


class Picking(MovesData):
    """A gather for which every valid index picks some element of `data`."""

    def bounds(self, k: Kernels, data: Interval, indices: Interval) -> Any:
        return super().bounds(k, data, indices) if indices.is_point else span(k, data)


@register("GatherND", 8)
class GatherND8(Picking):
    """Pick the slices of `data` that the tuples on the last axis of `indices` address.

    A negative index counts from the end of its own axis. One that is out of range is an error.

    >>> print(ops.gather_nd([[1, 2], [3, 4]], [[1, 0], [0, -1]]).constant)
    [3 2]
    """

    batch_dims: int = 0

    def infer(self, data: TensorType, indices: TensorType) -> TensorType:
        indices.expect("indices", "integer")
        batch = self.batch_dims
        if not 0 <= batch < min(data.ndim, indices.ndim):
            raise ValidationError(
                f"batch_dims must be less than the ranks of data {data.shape} and "
                f"indices {indices.shape}, but is {batch}"
            )
        depth = tuple_length(indices, data, batch)
        shared = self._leading(batch_shape(data, indices, batch))
        return data.with_shape([*shared, *indices.shape[batch:-1], *data.shape[batch + depth :]])

    def limits(self, data: TensorType, indices: TensorType) -> list[Limit]:
        return [row_limit(1, data.shape[self.batch_dims :], indices)]

    def compute(self, k: Kernels, data: Array, indices: Indices) -> Array:
        batch = self.batch_dims
        end = batch + indices.shape[-1]
        addressed = data.shape[batch:end]
        slices = k.xp.reshape(data, (*data.shape[:batch], math.prod(addressed), *data.shape[end:]))
        picked = _take(k, slices, flat_rows(k, indices, addressed), batch, batch)
        return k.xp.reshape(picked, (*self._leading(data.shape[:batch]), *picked.shape[batch:]))

    def _leading(self, batch_axes: Sequence[Dim]) -> Sequence[Dim]:
        return batch_axes


@register("GatherND", 5)
class GatherND5(GatherND8):
    """GatherND, with the batch axes merged into one.

    >>> ow.opset(5).gather_nd(np.zeros((2, 3, 4)), np.zeros((2, 3, 1), int), batch_dims=2).shape
    [6]
    """

    def _leading(self, batch_axes: Sequence[Dim]) -> Sequence[Dim]:
        return [product(batch_axes)] if batch_axes else []


@register("GatherElements", 6)
class GatherElements(Picking):
    """Pick one element of `data` for each of `indices`, which gives its place along `axis`.

    >>> print(ops.gather_elements([[1, 2], [3, 4]], [[1, 1], [0, -1]], axis=1).constant)
    [[2 2]
     [3 4]]
    """

    axis: int = 0

    def infer(self, data: TensorType, indices: TensorType) -> TensorType:
        indices.expect("indices", "integer", rank=data.ndim)
        expect_to_fit(indices, data, normalize_axis(self.axis, data.ndim))
        return data.with_shape(indices.shape)

    def limits(self, data: TensorType, indices: TensorType) -> list[Limit]:
        return [index_limit(1, data.shape[self.axis])]

    def compute(self, k: Kernels, data: Array, indices: Indices) -> Array:
        axis = self.axis % data.ndim
        used = tuple(slice(None if i == axis else n) for i, n in enumerate(indices.shape))
        index = wrapped(k, k.as_index(indices), data.shape[axis])
        return k.xp.take_along_axis(data[used], index, axis=axis)
