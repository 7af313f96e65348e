"""Convolutions whose taps move."""

import math
from collections.abc import Sequence

from opweave.errors import ValidationError
from opweave.ir import Shape, TensorType, common_dtype, dims, register
from opweave.kernels import Array, Kernels, Window
from opweave.ops.expectations import expect_shape
from opweave.ops.positions import iota, on_axis
from opweave.ops.sampling import Images, Tap, expect_images, linear_taps
from opweave.ops.windows import Windowed, channels_last


def _clamped_taps(k: Kernels, position: Array, size: Array | int, real: Array) -> list[Tap]:
    """Linear taps at the nearest position within the image, which read zeros unless `real`."""
    xp, last = k.xp, k.like(size - 1, position)
    taps = linear_taps(k, xp.where(position >= last, last, k.clip(position, 0, None)))
    return [Tap(xp.where(real, xp.minimum(place, last), -1.0), weight) for place, weight in taps]


@register("DeformableConvolution", 1)
class DeformableConvolution1(Windowed):
    """A convolution in which `offsets` move each tap, at each place, by a `y, x` pair.

    The channels are split into `deformable_group` parts that each have their own offsets, and
    into `group` parts for the filters. A tap reads between pixels by bilinear interpolation.

    >>> offsets = np.array([0.0, 0.5], np.float32).repeat(2).reshape(1, 2, 1, 2)
    >>> moved = ow.opset(1).deformable_convolution([[[[2.0, 4.0]]]], offsets, [[[[1.0]]]])
    >>> print(moved.constant)
    [[[[3. 4.]]]]
    """

    dilations: tuple[int, ...] = ()
    group: int = 1
    deformable_group: int = 1

    signature = "data, deformable_values=offsets, filters, strides, pads_begin, pads_end, dilations"

    def infer(
        self,
        data: TensorType,
        offsets: TensorType,
        filters: TensorType,
        mask: TensorType | None = None,
    ) -> TensorType:
        common_dtype("float", data=data, offsets=offsets, filters=filters, mask=mask)
        expect_images(data)
        filters.expect("filters", rank=4)
        (batch, channels, *sizes), (outputs, inputs, *taps) = data.shape, filters.shape
        for name, count in ("group", outputs), ("deformable_group", channels):
            if (parts := getattr(self, name)) < 1 or (isinstance(count, int) and count % parts):
                raise ValidationError(f"{name} must divide {count} channels, but is {parts}")
        if not dims.compatible(channels, inputs * self.group):
            raise ValidationError(
                f"filters {filters.shape} take {inputs * self.group} channels, "
                f"but data {data.shape} has {channels}"
            )
        places = self.positions(sizes, self.window(sizes, taps))
        for role, each, numbers in ("offsets", offsets, 2), ("mask", mask, 1):
            if each:
                depth = self.deformable_group * numbers * Shape(taps).size
                expect_shape(role, each, [batch, depth, *places])
        return data.with_shape([batch, outputs, *places])

    def infer_unranked(self, *inputs: TensorType) -> TensorType:
        return inputs[0].with_shape([None] * 4)

    def orders(self, rank: int) -> Sequence[tuple[int, ...]]:
        return [channels_last(4), channels_last(4), (2, 3, 1, 0), channels_last(4)]

    def compute(self, k: Kernels, data: Array, offsets: Array, filters: Array) -> Array:
        return self._through_channels_last(k, data, offsets, filters)

    def compute_channels_last(
        self, k: Kernels, data: Array, offsets: Array, filters: Array, mask: Array | None = None
    ) -> Array:
        xp, places, (*taps, inputs, outputs) = k.xp, offsets.shape[:3], filters.shape
        if 0 in (*data.shape, outputs):
            return xp.zeros((*places, outputs), dtype=data.dtype, device=k.device)
        (batch, *sizes, _), parts = data.shape, self.deformable_group
        window = self.window(sizes, taps)

        def by_tap(x: Array) -> Array:
            """`[batch, rows, columns, taps down, taps across, parts]`."""
            return xp.moveaxis(xp.reshape(x, (*places, parts, *taps)), 3, -1)

        rows, columns = (
            self._taps(k, by_tap(offsets[..., axis::2]), window, axis, sizes[axis])
            for axis in (0, 1)
        )
        if mask is not None:
            rows = [Tap(place, weight * by_tap(mask)) for place, weight in rows]
        images = Images(k, xp.reshape(xp.moveaxis(data, -1, 1), (batch * parts, -1, *sizes)))
        image = xp.reshape(iota(k, batch * parts), (batch, 1, 1, 1, 1, parts))
        count, depth = math.prod(places), math.prod(taps) * inputs
        patches = xp.reshape(images.read(image, rows, columns), (count, -1, self.group, inputs))
        patches = xp.reshape(xp.moveaxis(patches, 2, 0), (self.group, count, depth))
        filters = xp.moveaxis(xp.reshape(filters, (depth, self.group, -1)), 1, 0)
        return xp.reshape(xp.moveaxis(k.matmul(patches, filters), 0, 1), (*places, outputs))

    def _taps(self, k: Kernels, offset: Array, window: Window, axis: int, size: int) -> list[Tap]:
        place, tap = (on_axis(k, iota(k, offset.shape[i]), i, 6) for i in (axis + 1, axis + 3))
        still = place * window.strides[axis] + tap * window.dilations[axis]
        position = k.cast(still - window.padding[axis][0], k.element_type(offset)) + offset
        if getattr(self, "bilinear_interpolation_pad", False):
            return linear_taps(k, position)
        return _clamped_taps(k, position, size, (position >= 0) & (position < size))


@register("DeformableConvolution", 8)
class DeformableConvolution8(DeformableConvolution1):
    """A convolution in which `offsets` move each tap by a `y, x` pair, and `mask` weighs it.

    With `bilinear_interpolation_pad` the image is surrounded by zeros, as in torchvision and ONNX.
    Without it, a tap outside the image is zero and one within it reads no padding.

    >>> offsets = np.array([0.0, 0.5], np.float32).repeat(2).reshape(1, 2, 1, 2)
    >>> image, one = [[[[2.0, 4.0]]]], [[[[1.0]]]]
    >>> moved = ops.deformable_convolution(image, offsets, one, bilinear_interpolation_pad=True)
    >>> print(moved.constant)
    [[[[3. 2.]]]]
    """

    bilinear_interpolation_pad: bool = False

    signature = "data, offsets, filters, strides, pads_begin, pads_end, dilations, mask"

    def compute(
        self, k: Kernels, data: Array, offsets: Array, filters: Array, mask: Array | None = None
    ) -> Array:
        inputs = data, offsets, filters, mask
        return self._through_channels_last(k, *(each for each in inputs if each is not None))
