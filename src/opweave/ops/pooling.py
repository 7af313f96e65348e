"""Pooling over sliding windows."""

import functools
import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from opweave.errors import ValidationError
from opweave.ir import (
    Dim,
    DType,
    Interval,
    Shape,
    TensorType,
    dims,
    dtypes,
    normalize_axis,
    register,
)
from opweave.kernels import Array, Kernels, Window
from opweave.ops.functions import through_reals
from opweave.ops.intervals import magnitude, widened
from opweave.ops.traits import is_integer
from opweave.ops.windows import Windowed, spatial_rank


class Pooling(Windowed):
    """An op that sums up each channel over a window of size `kernel`."""

    kernel: tuple[int, ...]
    rounding_type: Literal["floor", "ceil", "ceil_torch"] = "floor"

    def infer(self, data: TensorType) -> Any:
        data.expect("data", "numeric")
        if data.shape.rank is None:
            data = data.with_shape([None] * (len(self.kernel) + 2))
        if self.rounding_type == "ceil_torch" and (self.version or 14) < 14:
            raise ValidationError("rounding_type 'ceil_torch' needs version 14 or later")
        if min((*self.pads_begin, *self.pads_end), default=0) < 0:
            raise ValidationError("padding must not be negative")
        sizes = data.shape[2:]
        window = self.window(sizes, self.per_axis("kernel", spatial_rank(data), None))
        return data.with_shape([*data.shape[:2], *self.positions(sizes, window)])

    def compute(self, k: Kernels, data: Array) -> Any:
        return self._through_channels_last(k, data)

    def _count(self, room: Dim, stride: int, data_end: Dim) -> Dim:
        if self.rounding_type == "floor":
            return room // stride + 1
        count = dims.ceil_divide(room, stride) + 1
        if self.rounding_type == "ceil":
            return count
        # The last window is dropped if it starts beyond the data.
        return dims.maximum(count - 1, dims.minimum(count, dims.ceil_divide(data_end, stride)))

    def _sweep(self, data: Array) -> tuple[Window, Window, list[NDArray[np.int64]]]:
        """The declared window; the one padded to fit its positions; and on each axis, the
        coordinate in the data of each `[position, tap]`."""
        sizes = data.shape[1:-1]
        declared = self.window(sizes, self.kernel)
        padding, coordinates = [], []
        for axis, count in enumerate(Shape(self.positions(sizes, declared)).static):
            before = declared.padding[axis][0]
            starts = np.arange(count) * declared.strides[axis] - before
            coordinates.append(
                starts[:, None] + np.arange(self.kernel[axis]) * declared.dilations[axis]
            )
            last = int(coordinates[-1].max(initial=-1 - before))
            padding.append((before, last + 1 - sizes[axis]))
        return declared, declared._replace(padding=tuple(padding)), coordinates


@register("MaxPool", 1)
class MaxPool1(Pooling):
    """The greatest element under each window. Padding never wins.

    >>> print(ow.opset(1).max_pool([[[1, 3, 2, 5, 4]]], [2], [0], [0], [2], "ceil").constant)
    [[[3 5 4]]]
    """

    signature = "data, strides, pads_begin, pads_end, kernel_shape=kernel, rounding_type, auto_pad"

    def compute_channels_last(self, k: Kernels, data: Array) -> Any:
        least, _ = dtypes.extremes(k.element_type(data))
        return k.reduce_window(data, self._sweep(data)[1], "maximum", least)

    def bounds(self, k: Kernels, data: Interval) -> Any:
        return data.map(lambda end: self.compute(k, end))


@register("MaxPool", 8)
class MaxPool8(MaxPool1):
    """The greatest element under each window, and where it is. The first of equals wins.

    An index counts through the data flattened from `axis` on.

    >>> values, indices = ops.max_pool([[[1, 3, 2, 5]]], strides=[2], kernel_shape=[2])
    >>> print(values.constant, indices.constant)
    [[[3 5]]] [[[1 3]]]
    """

    dilations: tuple[int, ...] = ()
    index_element_type: DType = dtypes.i64
    axis: int = 0

    signature = (
        "data, strides, dilations, pads_begin, pads_end, kernel_shape=kernel, rounding_type, "
        "auto_pad, index_element_type, axis"
    )

    def infer(self, data: TensorType) -> tuple[TensorType, TensorType]:
        values = super().infer(data)
        normalize_axis(self.axis, values.ndim)
        indices = values.with_dtype(self.index_element_type)
        indices.expect("index_element_type", "integer")
        return values, indices

    def compute_channels_last(self, k: Kernels, data: Array) -> Any:
        values = super().compute_channels_last(k, data)
        return values, lambda: self._indices(k, data, values)

    def bounds(self, k: Kernels, data: Interval) -> Any:
        return data.map(lambda end: self.compute(k, end)[0]), None

    def _indices(self, k: Kernels, data: Array, values: Array) -> Array:
        xp, window = k.xp, self._sweep(data)[1]
        batch, *sizes, channels = data.shape
        shape = (batch, channels, *sizes)
        places = xp.arange(math.prod(shape), dtype=k.dtype(np.int64), device=k.device)
        places = xp.moveaxis(
            xp.reshape(places % max(math.prod(shape[self.axis :]), 1), shape), 1, -1
        )
        data, places = k.pad(data, window.widths), k.pad(places, window.widths, -1)
        found = xp.zeros_like(values, dtype=places.dtype)
        for tap in reversed(list(window.taps(data.shape))):
            wins = ((data[tap] == values) | (data[tap] != data[tap])) & (places[tap] >= 0)
            found = xp.where(wins, places[tap], found)
        return found


@register("MaxPool", 14)
class MaxPool14(MaxPool8):
    # Adds the rounding type `ceil_torch`, which `Pooling` admits by version.
    pass


@register("AvgPool", 1)
class AvgPool1(Pooling):
    """The mean under each window. Padding counts as zeros, or not at all if `exclude_pad`.

    What a last window overhangs is padding too if `rounding_type` is `ceil` and there is any other
    padding, as OpenVINO has it. Integers are rounded, ties to even. The mean of nothing is zero.

    >>> print(ow.opset(1).avg_pool([[[2.0, 4.0]]], [1], [1], [0], [2], exclude_pad=True).constant)
    [[[2. 3.]]]
    """

    exclude_pad: bool = True

    signature = (
        "data_batch=data, strides, pads_begin, pads_end, kernel_shape=kernel, exclude_pad, "
        "rounding_type, auto_pad"
    )

    def compute_channels_last(self, k: Kernels, data: Array) -> Array:
        return through_reals(k, lambda reals: self._mean(k, reals), data, "half_to_even")

    def _mean(self, k: Kernels, data: Array) -> Array:
        declared, window, coordinates = self._sweep(data)
        overhang_counts = self.rounding_type == "ceil" and np.any(declared.padding)
        padding, counts = (window if overhang_counts else declared).padding, []
        for size, pads, places in zip(data.shape[1:-1], padding, coordinates, strict=True):
            before, after = (0, 0) if self.exclude_pad else pads
            counts.append(((-before <= places) & (places < size + after)).sum(axis=1))
        count = np.maximum(functools.reduce(np.multiply.outer, counts), 1)
        most = count.max(initial=1)
        divisor = most if (count == most).all() else count[..., None]
        return k.reduce_window(data, window, "add", 0) / k.like(divisor, data)

    def bounds(self, k: Kernels, data: Interval) -> Interval | None:
        if is_integer(k, data.lower):
            return None
        ends = data.map(lambda end: self.compute(k, end))
        return widened(k, ends, math.prod(self.kernel) + 2, self.compute(k, magnitude(k, data)))


@register("AvgPool", 14)
class AvgPool14(AvgPool1):
    # Adds the rounding type `ceil_torch`, which `Pooling` admits by version.
    pass


@register("AvgPool", 16)
class AvgPool16(AvgPool14):
    """The mean under each window, whose taps lie `dilations` apart.

    Padding counts as zeros, or not at all if `exclude_pad`.

    >>> print(ops.avg_pool([[[1.0, 9.0, 3.0]]], kernel_shape=[2], dilations=[2]).constant)
    [[[2.]]]
    """

    dilations: tuple[int, ...] = ()
