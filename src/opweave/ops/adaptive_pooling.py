"""Pooling to a given size, with windows that follow from it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.errors import ValidationError
from opweave.ir import DType, Interval, Op, Static, TensorType, dims, dtypes, register
from opweave.kernels import Array, Kernels
from opweave.ops.intervals import magnitude, widened
from opweave.ops.positions import expect_index_type, first_greatest
from opweave.ops.windows import spatial_rank


class AdaptivePooling(Op):
    """Of `n` windows on an axis, window `i` covers all that its share, `i/n..(i+1)/n`, touches."""

    def infer(self, data: TensorType, output_shape: TensorType) -> Any:
        data.expect("data", "float")
        output_shape.expect("output_shape", "integer", rank=1)
        if not output_shape.shape.admits([rank := spatial_rank(data)]):
            raise ValidationError(f"output_shape must have {rank} entries, but is {output_shape}")
        sizes = output_shape.sizes if output_shape.is_small else [dims.UNKNOWN] * rank
        if min(map(dims.upper, [*sizes, *data.shape[2:]])) < 1:
            raise ValidationError(
                f"spatial sizes must be positive, but data {data.shape} is pooled to {list(sizes)}"
            )
        return data.with_shape([*data.shape[:2], *sizes])


def _windows(k: Kernels, x: Array, axis: int, count: int) -> tuple[Array, NDArray[np.bool_]]:
    """`x` with `axis` replaced by two last ones, `[count, longest]`, and which places are real.

    A shorter window repeats its last element.
    """
    edges = np.arange(count + 1)[:, None] * x.shape[axis]
    first, end = edges[:-1] // count, -(-edges[1:] // count)
    places = first + np.arange((end - first).max())
    x = k.xp.moveaxis(x, axis, -1)
    taken = k.xp.take(x, k.as_index(k.from_host(np.minimum(places, end - 1).ravel())), axis=-1)
    return k.xp.reshape(taken, (*x.shape[:-1], *places.shape)), places < end


@register("AdaptiveAvgPool", 8)
class AdaptiveAvgPool(AdaptivePooling):
    """The mean of each window, of as many as make the spatial axes `output_shape`.

    >>> print(ops.adaptive_avg_pool([[[1.0, 2.0, 6.0]]], [2]).constant)
    [[[1.5 4. ]]]
    """

    def compute(self, k: Kernels, data: Array, output_shape: Static) -> Array:
        for axis, count in enumerate(output_shape, start=2):
            windows, real = _windows(k, data, axis, count)
            totals = k.xp.sum(k.xp.where(k.from_host(real), windows, 0.0), axis=-1)
            data = k.xp.moveaxis(totals / k.like(real.sum(axis=-1), data), -1, axis)
        return data

    def bounds(self, k: Kernels, data: Interval, output_shape: Static) -> Interval:
        scale = self.compute(k, magnitude(k, data), output_shape)
        ends = data.map(lambda end: self.compute(k, end, output_shape))
        return widened(k, ends, 2 * sum(data.lower.shape[2:]), scale)


@register("AdaptiveMaxPool", 8)
class AdaptiveMaxPool(AdaptivePooling):
    """The greatest of each window, and where it first occurs in the flattened spatial axes.

    >>> values, indices = ops.adaptive_max_pool([[[1.0, 7.0, 6.0]]], [2])
    >>> print(values.constant, indices.constant)
    [[[7. 7.]]] [[[1 1]]]
    """

    index_element_type: DType = dtypes.i64

    def infer(self, data: TensorType, output_shape: TensorType) -> list[TensorType]:
        expect_index_type("index_element_type", self.index_element_type)
        values = super().infer(data, output_shape)
        return [values, values.with_dtype(self.index_element_type)]

    def infer_unranked(self, *inputs: TensorType) -> list[TensorType]:
        return [inputs[0].with_shape(None), TensorType(self.index_element_type, None)]

    def compute(self, k: Kernels, data: Array, output_shape: Static) -> list[Array]:
        xp, extent, places = k.xp, data.shape[2:], None
        # The last axis goes first, so that a tie goes to the first in row-major order.
        for axis in reversed(range(2, data.ndim)):
            count = output_shape[axis - 2]
            best = first_greatest(k, _windows(k, data, axis, count)[0])[..., 0]
            starts = k.like(np.arange(count) * data.shape[axis] // count, best)
            chosen = xp.moveaxis(starts + best, -1, axis)
            data = xp.take_along_axis(data, chosen, axis=axis)
            within = 0 if places is None else xp.take_along_axis(places, chosen, axis=axis)
            places = chosen * math.prod(extent[axis - 1 :]) + within
        return [data, places]

    def bounds(self, k: Kernels, data: Interval, output_shape: Static) -> Any:
        return data.map(lambda end: self.compute(k, end, output_shape)[0]), None
