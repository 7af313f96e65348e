"""Pooling regions of interest so that each bin reads channels of its own, as in R-FCN."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import TensorType, common_dtype, dims, register
from opweave.kernels import Array, Kernels
from opweave.ops.expectations import expect_at_least, expect_shape
from opweave.ops.functions import half_away
from opweave.ops.positions import iota
from opweave.ops.regions import Listed, Side, bin_numbers, sweep, taps_within
from opweave.ops.sampling import Images, Tap

_LEAST_SIDE = 0.1


class PositionSensitive(Listed):
    output_dim: int
    group_size: int = 1
    spatial_bins_x: int = 1
    spatial_bins_y: int = 1

    def _typed(self, data: TensorType, rois: TensorType, maps: int) -> TensorType:
        """The result, if each of its channels draws on so many `maps` of the data."""
        result = self._result(data, rois, 5, [self.group_size] * 2)
        expect_at_least(1, self, "output_dim")
        if not dims.compatible(result.shape[1], maps * self.output_dim):
            raise ValidationError(
                f"data must have {maps * self.output_dim} channels, {maps} for each of "
                f"output_dim, but is {data}"
            )
        return result.with_shape([result.shape[0], *self._sizes])

    @property
    def _sizes(self) -> tuple[int, int, int]:
        return self.output_dim, self.group_size, self.group_size

    def _by_bin(self, k: Kernels, data: Array, image: Array, classes: int) -> tuple[Images, Array]:
        """An image for each class and bin, and their numbers `[classes, regions, *bins]`."""
        xp, side, (batch, _, *sizes) = k.xp, self.group_size, data.shape
        maps = xp.reshape(data, (batch * classes, self.output_dim // classes, side * side, *sizes))
        maps = xp.reshape(xp.moveaxis(maps, 2, 1), (-1, self.output_dim // classes, *sizes))
        numbers = xp.reshape(iota(k, classes * side * side), (classes, 1, side, side))
        return Images(k, maps), image * (classes * side * side) + numbers

    def _zeros(self, k: Kernels, like: Array, *shape: int) -> Array:
        return k.xp.zeros(shape, dtype=like.dtype, device=k.device)

    def _over_spatial_bins(self, k: Kernels, total: Array, visit: Any) -> Array:
        counts = self.spatial_bins_y, self.spatial_bins_x
        return sweep(k, total, [(k.like(count, total), count) for count in counts], visit)


@register("PSROIPooling", 0, builder="psroi_pooling")
class PSROIPooling(PositionSensitive):
    """Pool each region `image, x0, y0, x1, y1` to `[output_dim, group_size, group_size]`.

    `average` rounds the region to whole pixels before it is scaled, and has a map for each output
    channel and bin. `bilinear` takes coordinates from 0 to 1, cuts the region into spatial bins
    with `output_dim` maps each, and averages their resized crops. The image -1 ends the list.

    >>> maps = np.arange(4, dtype=np.float32).repeat(4).reshape(1, 4, 2, 2)
    >>> print(ops.psroi_pooling(maps, [[0, 0, 0, 1, 1]], 1, 2, 1.0).constant[0, 0])
    [[0. 1.]
     [2. 3.]]
    """

    mode: Literal["average", "bilinear"] = "average"

    signature = "input=data, coords=rois, output_dim, group_size, spatial_scale"

    def infer(self, data: TensorType, rois: TensorType) -> TensorType:
        if self.mode == "average":
            return self._typed(data, rois, self.group_size**2)
        expect_at_least(1, self, "spatial_bins_x", "spatial_bins_y")
        return self._typed(data, rois, self.spatial_bins_x * self.spatial_bins_y)

    def compute(self, k: Kernels, data: Array, rois: Array) -> Array:
        return self._pool_listed(k, data, rois, self._sizes)

    def _pool(self, k: Kernels, data: Array, image: Array, sides: Sequence[Side], *_: Any) -> Array:
        total = self._zeros(k, data, image.shape[0], *self._sizes[::-1])
        pool = self._average if self.mode == "average" else self._crops
        return pool(k, data, image, sides, total)

    def _average(
        self, k: Kernels, data: Array, image: Array, sides: Sequence[Side], total: Array
    ) -> Array:
        xp, (images, numbers) = k.xp, self._by_bin(k, data, image, classes=1)
        (top, bottom), (left, right) = (self._whole_bins(k, side) for side in sides)

        def visit(total: Array, i: Array, j: Array) -> Array:
            row = xp.where(top + i < bottom, top + i, -1.0)
            column = xp.where(left + j < right, left + j, -1.0)
            return total + images.read(numbers[0, ...], [Tap(row)], [Tap(column)])

        total = sweep(
            k, total, [(bottom - top, images.height), (right - left, images.width)], visit
        )
        area = k.clip((bottom - top) * (right - left), 1, None)
        return total / k.cast(area, k.element_type(total))[..., None]

    def _whole_bins(self, k: Kernels, side: Side) -> list[Array]:
        """The first pixel of each bin, and the one after its last.

        Edges often fall on whole numbers, so they take the float32 roundings of the runtimes.
        """
        ends = (k.cast(k.stop_gradient(end), np.float32) for end in (side.first, side.last + 1))
        first, last = (_times(k, half_away(k, end), self.spatial_scale) for end in ends)
        length = _over(k, k.clip(last - first, _LEAST_SIDE, None), self.group_size)
        number = bin_numbers(k, self.group_size, side.axis, first)
        start, stop = (k.multiply(n, length) + first for n in (number, number + 1))
        return [k.clip(edge, 0, side.size) for edge in (k.xp.floor(start), k.xp.ceil(stop))]

    def _crops(
        self, k: Kernels, data: Array, image: Array, sides: Sequence[Side], total: Array
    ) -> Array:
        down, across = self.spatial_bins_y, self.spatial_bins_x
        images = Images(k, k.xp.reshape(data, (-1, self.output_dim, *data.shape[2:])))

        def visit(total: Array, i: Array, j: Array) -> Array:
            number = image * (down * across) + k.as_index(k.cast(i * across + j, np.int32))
            rows = self._crop_taps(k, sides[0], i, down)
            return total + images.read(number, rows, self._crop_taps(k, sides[1], j, across))

        return self._over_spatial_bins(k, total, visit) / (down * across)

    def _crop_taps(self, k: Kernels, side: Side, number: Array, count: int) -> list[Tap]:
        """Rounding decides whether a sample at the very edge is read, so no step may be fused."""
        first, last = (_times(k, end, self.spatial_scale) for end in (side.first, side.last))
        length, reach = _over(k, last - first, count), side.size - 1
        low, high = (first + k.multiply(n, length) for n in (number, number + 1))
        if self.group_size == 1:
            return taps_within(k, (low + high) / 2 * reach, side.size)
        spacing = _over(k, _times(k, high - low, reach), self.group_size - 1)
        along = k.multiply(bin_numbers(k, self.group_size, side.axis, first), spacing)
        return taps_within(k, along + _times(k, low, reach), side.size)


@register("DeformablePSROIPooling", 1, builder="deformable_psroi_pooling")
class DeformablePSROIPooling(PositionSensitive):
    """Position-sensitive pooling by bilinear samples, in bins that learnt `offsets` move.

    `offsets [regions, 2 * classes, part_size, part_size]` are in units of `trans_std` times the
    region's size, and each class moves its share of the output channels. A bin is the mean of
    those of its `spatial_bins_y` by `spatial_bins_x` samples that fall on the image.

    >>> ramp, region = [[[[0.0, 1.0, 2.0, 3.0]]]], [[0, 1, 0, 2, 0]]
    >>> moved = ops.deformable_psroi_pooling(ramp, region, 1, 1.0, offsets=[[[[0.5]], [[0.5]]]])
    >>> print(moved.constant)
    [[[[1.5]]]]
    """

    mode: Literal["bilinear_deformable"] = "bilinear_deformable"
    trans_std: float = 1.0
    part_size: int = 1

    signature = (
        "feature_maps=data, coords=rois, output_dim, spatial_scale, group_size, mode, "
        "spatial_bins_x, spatial_bins_y, trans_std, part_size, offsets"
    )

    def infer(
        self, data: TensorType, rois: TensorType, offsets: TensorType | None = None
    ) -> TensorType:
        expect_at_least(1, self, "spatial_bins_x", "spatial_bins_y")
        result = self._typed(data, rois, self.group_size**2)
        if offsets is None:
            return result
        common_dtype(data=data, offsets=offsets)
        expect_at_least(1, self, "part_size")
        shape = expect_shape("offsets", offsets, [result.shape[0], None, *[self.part_size] * 2])
        if isinstance(n := shape[1], int) and (n == 0 or n % 2 or self.output_dim % (n // 2)):
            raise ValidationError(
                f"offsets must have two channels for each class, and the classes must divide "
                f"output_dim ({self.output_dim}), but is {offsets}"
            )
        return result

    def compute(self, k: Kernels, data: Array, rois: Array, offsets: Array | None = None) -> Array:
        return self._pool_listed(k, data, rois, self._sizes, offsets)

    def _pool(
        self, k: Kernels, data: Array, image: Array, sides: Sequence[Side], *others: Any
    ) -> Array:
        # Here everything broadcasts to [classes, regions, bins down, bins across].
        xp, (offsets,) = k.xp, others
        moves = [self._zeros(k, data, 1)] * 2 if offsets is None else self._moves(k, offsets)
        images, numbers = self._by_bin(k, data, image, classes=moves[0].shape[0])
        counts = self.spatial_bins_y, self.spatial_bins_x
        down, across = (
            self._positions(k, *each) for each in zip(sides, moves, counts, strict=True)
        )
        (rows, real_rows), (columns, real_columns) = down, across

        def taps(positions: Array, number: Array, size: int) -> list[Tap]:
            index = xp.reshape(k.as_index(k.cast(number, np.int32)), (1,))
            return taps_within(k, xp.take(positions, index, axis=0)[0, ...], size)

        def visit(total: Array, i: Array, j: Array) -> Array:
            at = taps(rows, i, images.height), taps(columns, j, images.width)
            return total + images.read(numbers, *at)

        total = self._zeros(k, data, *numbers.shape, images.channels)
        total = self._over_spatial_bins(k, total, visit)
        means = total / k.clip(real_rows * real_columns, 1, None)[..., None]
        return xp.reshape(xp.moveaxis(means, 0, -2), (*numbers.shape[1:], self.output_dim))

    def _moves(self, k: Kernels, offsets: Array) -> list[Array]:
        """How far each bin moves down and across."""
        parts = iota(k, self.group_size) * self.part_size // self.group_size
        moves = k.xp.take(k.xp.take(offsets, parts, axis=2), parts, axis=3) * self.trans_std
        return [k.xp.moveaxis(moves[:, i::2, ...], 1, 0) for i in (1, 0)]

    def _positions(self, k: Kernels, side: Side, move: Array, count: int) -> tuple[Array, Array]:
        """Each bin's samples along a new first axis, and how many are real. The others are -1."""
        xp, ends = k.xp, (half_away(k, side.first), half_away(k, side.last) + 1)
        first, last = (_times(k, end, self.spatial_scale) - 0.5 for end in ends)
        length = k.clip(last - first, _LEAST_SIDE, None)
        step = _over(k, length, self.group_size)
        start = k.multiply(bin_numbers(k, self.group_size, side.axis, first), step) + first
        samples = k.like(np.arange(count).reshape(-1, 1, 1, 1, 1), first)
        position = start + k.multiply(move, length) + k.multiply(samples, _over(k, step, count))
        real = (position >= -0.5) & (position <= side.size - 0.5)
        held = xp.where(real, k.clip(position, 0, side.size - 1), -1.0)
        return held, xp.sum(k.cast(real, k.element_type(held)), axis=0)


def _times(k: Kernels, x: Array, factor: float) -> Array:
    return k.multiply(x, k.like(factor, x))


def _over(k: Kernels, x: Array, divisor: float) -> Array:
    return k.divide(x, k.like(divisor, x))
