"""Writing elements or slices along one axis, or into a strided window."""

import functools
import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from opweave.errors import ValidationError
from opweave.ir import (
    Indices,
    Interval,
    Limit,
    Shape,
    Static,
    TensorType,
    common_dtype,
    dtypes,
    normalize_axes,
    normalize_axis,
    register,
)
from opweave.kernels import Array, Kernels
from opweave.ops.indexing import expect_to_fit, index_limit, wrapped
from opweave.ops.positions import iota, on_axis
from opweave.ops.scattering import scatter_rows
from opweave.ops.slicing import Slice
from opweave.ops.traits import MovesData, is_integer


class Updating(MovesData):
    """An op whose result is `data` with some elements changed."""

    def infer_unranked(self, *inputs: TensorType) -> TensorType:
        return inputs[0]


class AlongAxis(Updating):
    def infer(
        self, data: TensorType, indices: TensorType, updates: TensorType, axis: TensorType
    ) -> TensorType:
        common_dtype(data=data, updates=updates)
        indices.expect("indices", "integer")
        axis.expect_single("axis", "integer")
        at = normalize_axis(axis.numbers[0], data.ndim)
        if not updates.shape.admits(expected := self._updates(data, indices, at)):
            raise ValidationError(
                f"updates must have shape {expected} (indices {indices.shape} into axis {at} of "
                f"data {data.shape}), but has {updates.shape}"
            )
        return data

    def _updates(self, data: TensorType, indices: TensorType, axis: int) -> Shape:
        raise NotImplementedError


@register("ScatterUpdate", 3)
class ScatterUpdate(AlongAxis):
    """A copy of `data` in which `updates` replace the slices at `indices` along `axis`.

    Where an index is repeated, the last update wins. A negative index is an error.

    >>> print(ops.scatter_update([[1, 2, 3], [4, 5, 6]], [2], [[8], [9]], 1).constant)
    [[1 2 8]
     [4 5 9]]
    """

    def _updates(self, data: TensorType, indices: TensorType, axis: int) -> Shape:
        return Shape([*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :]])

    def limits(self, data: TensorType, *others: TensorType) -> list[Limit]:
        last = data.shape.static[others[2].numbers[0]] - 1
        return [Limit(1, 0, last, f"indices must lie in 0..{last}")]

    def compute(
        self, k: Kernels, data: Array, indices: Indices, updates: Array, axis: Static
    ) -> Array:
        xp, at, count = k.xp, axis[0] % data.ndim, math.prod(indices.shape)
        if 0 in data.shape:
            return data
        updates = xp.reshape(updates, (*data.shape[:at], count, *data.shape[at + 1 :]))
        data, updates = xp.moveaxis(data, at, 0), xp.moveaxis(updates, at, 0)
        old, new = (xp.reshape(x, (x.shape[0], math.prod(x.shape[1:]))) for x in (data, updates))
        written = scatter_rows(k, old, xp.reshape(k.as_index(indices), (count,)), new, "none")
        return xp.moveaxis(xp.reshape(written, data.shape), 0, at)


@register("ScatterElementsUpdate", 3)
class ScatterElementsUpdate3(AlongAxis):
    """A copy of `data` with each of `updates` written where its index says along `axis`.

    Where a place is repeated, the last update wins. A negative index counts from the end.

    >>> print(ow.opset(3).scatter_elements_update([[1, 2, 3]], [[2, 0]], [[8, 9]], 1).constant)
    [[9 2 8]]
    """

    def _updates(self, data: TensorType, indices: TensorType, axis: int) -> Shape:
        indices.expect("indices", rank=data.ndim)
        expect_to_fit(indices, data, axis)
        return indices.shape

    def limits(self, data: TensorType, *others: TensorType) -> list[Limit]:
        return [index_limit(1, data.shape[others[2].numbers[0]])]

    def compute(
        self, k: Kernels, data: Array, indices: Indices, updates: Array, axis: Static
    ) -> Array:
        xp, at = k.xp, axis[0] % data.ndim
        if 0 in (*data.shape, *indices.shape):
            return data
        places = [on_axis(k, iota(k, size), i, data.ndim) for i, size in enumerate(indices.shape)]
        places[at] = wrapped(k, k.as_index(indices), data.shape[at])
        rows = sum(place * math.prod(data.shape[i + 1 :]) for i, place in enumerate(places))
        old, new = xp.reshape(data, (-1, 1)), xp.reshape(updates, (-1, 1))
        return xp.reshape(self._apply(k, old, xp.reshape(rows, (-1,)), new), data.shape)

    def _apply(self, k: Kernels, data: Array, rows: Array, updates: Array) -> Array:
        return scatter_rows(k, data, rows, updates, "none")


@register("ScatterElementsUpdate", 12)
class ScatterElementsUpdate12(ScatterElementsUpdate3):
    """A copy of `data` with each of `updates` applied where its index says along `axis`.

    A `reduction` combines all the updates to a place, and its old value too if `use_init_val`.
    Without one, the last update wins. A mean of integers is rounded down.

    >>> print(ops.scatter_elements_update([10, 20], [0, 0], [1, 4], 0, "mean").constant)
    [ 5 20]
    """

    reduction: Literal["none", "sum", "prod", "min", "max", "mean"] = "none"
    use_init_val: bool = True

    rounds = True

    def infer(self, data: TensorType, *others: TensorType) -> TensorType:
        data.expect("data", "numeric" if self.reduction == "mean" else "any")
        return super().infer(data, *others)

    def origins(self, *inputs: TensorType) -> list[NDArray[Any]] | None:
        return super().origins(*inputs) if self.reduction == "none" else None

    def bounds(self, k: Kernels, *inputs: Any) -> Interval | None:
        return super().bounds(k, *inputs) if self.reduction in ("none", "min", "max") else None

    def _apply(self, k: Kernels, data: Array, rows: Array, updates: Array) -> Array:
        xp, reduction = k.xp, self.reduction
        if reduction == "none" or (self.use_init_val and reduction != "mean"):
            return scatter_rows(k, data, rows, updates, reduction)
        nobody = xp.zeros(data.shape, dtype=rows.dtype, device=k.device)
        hits = k.scatter(nobody, rows, xp.ones_like(rows)[:, None], "add")
        if not self.use_init_val:
            least, greatest = dtypes.extremes(k.element_type(data))
            neutral = {"prod": 1, "min": greatest, "max": least}.get(reduction, 0)
            data = xp.where(hits > 0, k.like(neutral, data), data)
        if reduction != "mean":
            return scatter_rows(k, data, rows, updates, reduction)
        if is_integer(k, data) and dtypes.bits(k.element_type(data)) < 64:
            data, updates = (k.cast(each, dtypes.i64) for each in (data, updates))  # room to sum
        total = scatter_rows(k, data, rows, updates, "sum")
        terms = k.cast(k.clip(hits + int(self.use_init_val), 1, None), k.element_type(data))
        return total // terms if is_integer(k, data) else total / terms


@register("SliceScatter", 15)
class SliceScatter(Updating):
    """A copy of `data` in which `updates` replace `data[start:stop:step]` on each of `axes`.

    >>> print(ops.slice_scatter([0, 1, 2, 3, 4], [8, 9], [-1], [0], [-2]).constant)
    [0 1 9 3 8]
    """

    def infer(self, data: TensorType, updates: TensorType, *spans: TensorType) -> TensorType:
        common_dtype(data=data, updates=updates)
        if not updates.shape.admits(expected := Slice().infer(data, *spans).shape):
            raise ValidationError(
                f"updates must have the shape of the slice, {expected}, but has {updates.shape}"
            )
        return data

    def compute(
        self,
        k: Kernels,
        data: Array,
        updates: Array,
        start: Static,
        stop: Static,
        step: Static,
        axes: Static | None = None,
    ) -> Array:
        if 0 in updates.shape:
            return data
        # Every place reads an update, and those outside the slice then decline it.
        inside = []
        sliced = normalize_axes(range(len(start)) if axes is None else axes, data.ndim)
        for axis, *span in zip(sliced, start, stop, step, strict=True):
            sources = np.full(data.shape[axis], -1, np.int32)
            sources[slice(*span)] = np.arange(updates.shape[axis])
            updates = k.xp.take(updates, k.as_index(k.from_host(sources.clip(0))), axis=axis)
            inside.append(on_axis(k, k.from_host(sources >= 0), axis, data.ndim))
        if not inside:
            return updates
        return k.xp.where(functools.reduce(k.xp.logical_and, inside), updates, data)
