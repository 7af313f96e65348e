"""Pooling each region of interest to a fixed size."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import Op, TensorType, common_dtype, register
from opweave.kernels import Array, Kernels
from opweave.ops.expectations import expect_shape
from opweave.ops.functions import half_away
from opweave.ops.positions import before_first, iota, on_axis, whole_numbers
from opweave.ops.sampling import Images, Tap, expect_images, linear_taps

# Everything here broadcasts to [regions, bins down, bins across]; pixels add the channels.


class Pooled(Op):
    """An op that cuts regions into bins, and gives `[regions, channels, *bins]`."""

    spatial_scale: float

    def _result(self, data: TensorType, rois: TensorType, width: int, bins: Any) -> TensorType:
        common_dtype("float", data=data, rois=rois)
        expect_images(data)
        if len(bins) != 2 or min(bins) < 1:
            raise ValidationError(f"the pooled size must be two positive numbers, but is {bins}")
        if not self.spatial_scale > 0:
            raise ValidationError(f"spatial_scale must be positive, but is {self.spatial_scale}")
        shape = expect_shape("rois", rois, [None, width])
        return data.with_shape([shape[0], data.shape[1] if data.shape.rank else None, *bins])


class Side(NamedTuple):
    """Where each region begins and ends on an axis, and the size of the image there."""

    first: Array
    last: Array
    axis: int
    size: int


def bin_numbers(k: Kernels, count: int, axis: int, like: Array) -> Array:
    """The number of each bin along an axis, which is 1 for rows and 2 for columns."""
    return on_axis(k, k.like(np.arange(count), like), axis, 3)


def sweep(
    k: Kernels, total: Array, steps: Sequence[tuple[Array, int]], visit: Callable[..., Array]
) -> Array:
    """Fold `visit(total, i, j)` over as many steps on each axis as any bin needs.

    Each of `steps` is what each bin needs, and a limit to that which holds whatever the data.
    """
    if not steps:
        return visit(total)
    (needs, limit), *inner = steps
    needed = k.xp.max(k.stop_gradient(k.xp.where(needs > 0, needs, 0.0)))
    if k.is_known(needed):
        limit = int(min(limit, float(k.to_host(needed))))

    def step(carry: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
        def go() -> list[Array]:
            return [sweep(k, carry[0], inner, lambda total, *j: visit(total, row[0], *j))]

        return k.branch(row[0] < needed, go, lambda: carry), []

    counter = k.cast(iota(k, limit), k.element_type(needs))
    return k.scan(step, [total], [counter], limit)[0][0] if limit else total


def taps_within(k: Kernels, position: Array, size: int) -> list[Tap]:
    """Linear taps that read nothing at a position beyond the centres of the outer pixels."""
    inside = (position >= 0) & (position <= size - 1)
    taps = linear_taps(k, position)
    return [Tap(k.xp.where(inside, place, -1.0), weight) for place, weight in taps]


class Listed(Pooled):
    """An op on regions `image, x0, y0, x1, y1`. The image -1 ends the list, and leaves zeros."""

    def _pool_listed(
        self, k: Kernels, data: Array, rois: Array, sizes: Sequence[int], *others: Any
    ) -> Array:
        """The result, which has `sizes` for each region."""
        xp, shape = k.xp, (rois.shape[0], *sizes)
        if 0 in shape:
            return xp.zeros(shape, dtype=data.dtype, device=k.device)
        listed = before_first(k, rois[:, 0] == -1)[:, None, None]
        image, x0, y0, x1, y1 = (xp.where(listed, rois[:, i, None, None], 0.0) for i in range(5))
        image = whole_numbers(k, image, data.shape[0] - 1, "a region's image")
        sides = Side(y0, y1, 1, data.shape[2]), Side(x0, x1, 2, data.shape[3])
        pixels = self._pool(k, data, image, sides, *others)
        return xp.where(listed[..., None], xp.moveaxis(pixels, -1, 1), 0.0)

    def _pool(self, k: Kernels, data: Array, image: Array, sides: Sequence[Side], *_: Any) -> Array:
        """The result with channels last."""
        raise NotImplementedError


@register("ROIPooling", 0, since=2)
class ROIPooling(Listed):
    """Pool each region `image, x0, y0, x1, y1` to `pooled_h` by `pooled_w`.

    `max` rounds the scaled region to whole pixels, and takes the greatest in each bin. `bilinear`
    takes coordinates from 0 to 1, and samples evenly between them. Outside the image is zero.
    The image -1 ends the list, as it does after a proposal layer, and leaves zeros.

    >>> image = [[[[1.0, 5.0, 2.0, 3.0]]]]
    >>> print(ops.roi_pooling(image, [[0, 0, 0, 3, 0]], [1, 2], 1.0).constant)
    [[[[5. 3.]]]]
    """

    output_roi: tuple[int, ...] = ()
    """`pooled_h` and `pooled_w` together, which is how the builder and newer files give them."""
    pooled_h: int = 0
    pooled_w: int = 0
    method: Literal["max", "bilinear"] = "max"

    signature = "input=data, coords=rois, output_roi, spatial_scale, method, output_size=output_roi"

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = self.output_roi or (self.pooled_h, self.pooled_w)
        for name, value in zip(
            ("output_roi", "pooled_h", "pooled_w"), (sizes, *sizes), strict=False
        ):
            object.__setattr__(self, name, value)

    def infer(self, data: TensorType, rois: TensorType) -> TensorType:
        return self._result(data, rois, 5, list(self.output_roi))

    def compute(self, k: Kernels, data: Array, rois: Array) -> Array:
        return self._pool_listed(k, data, rois, (data.shape[1], *self.output_roi))

    def _pool(self, k: Kernels, data: Array, image: Array, sides: Sequence[Side], *_: Any) -> Array:
        xp, images = k.xp, Images(k, data)
        if self.method == "bilinear":
            return images.read(image, *(self._even_taps(k, *side) for side in sides))

        (top, bottom), (left, right) = (self._whole_bins(k, *side) for side in sides)

        def visit(best: Array, i: Array, j: Array) -> Array:
            row, column = xp.minimum(top + i, bottom - 1), xp.minimum(left + j, right - 1)
            return xp.maximum(best, images.read(image, [Tap(row)], [Tap(column)]))

        shape = image.shape[0], *self.output_roi, images.channels
        nothing = xp.full(shape, -math.inf, dtype=data.dtype, device=k.device)
        steps = (bottom - top, images.height), (right - left, images.width)
        filled = ((top < bottom) & (left < right))[..., None]
        return xp.where(filled, sweep(k, nothing, steps, visit), 0.0)

    def _even_taps(self, k: Kernels, first: Array, last: Array, axis: int, size: int) -> list[Tap]:
        count = self.output_roi[axis - 1]
        spread = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
        shares = on_axis(k, k.like(spread, first), axis, 3)
        # The last sample is the region's end exactly, so that no rounding pushes it off the image.
        position = k.xp.where(shares == 1, last, first + (last - first) * shares) * (size - 1)
        return taps_within(k, position, size)

    def _whole_bins(self, k: Kernels, first: Array, last: Array, axis: int, size: int) -> Any:
        """The first pixel of each bin, and the one after its last."""
        xp, count = k.xp, self.output_roi[axis - 1]
        first, last = (half_away(k, end * self.spatial_scale) for end in (first, last))
        length, number = k.clip(last - first + 1, 1, None), bin_numbers(k, count, axis, first)
        # Whole numbers are divided with half a unit to spare, which no rounding can cross.
        edges = number * length + 0.5, (number + 1) * length + count - 0.5
        return [k.clip(first + xp.floor(edge / count), 0, size) for edge in edges]
