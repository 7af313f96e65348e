"""Ops that move elements along an axis, or between the spatial axes and the channels."""

from typing import Literal

from opweave.errors import ValidationError
from opweave.ir import Indices, Static, TensorType, dims, normalize_axes, normalize_axis, register
from opweave.kernels import Array, Kernels
from opweave.ops.convolutions import Convolution
from opweave.ops.expectations import expect_shape
from opweave.ops.positions import iota, on_axis, whole_numbers
from opweave.ops.traits import MovesData


@register("Roll", 7)
class Roll(MovesData):
    """Move elements `shift` places along each of `axes`. Those that leave come in at the other end.

    >>> print(ops.roll([1, 2, 3, 4], 1, 0).constant)
    [4 1 2 3]
    """

    def infer(self, data: TensorType, shift: TensorType, axes: TensorType) -> TensorType:
        shift.expect("shift", "integer", rank=(0, 1))
        axes.expect("axes", "integer", rank=(0, 1))
        if not any(dims.compatible(shift.shape.size, n) for n in (1, axes.shape.size)):
            raise ValidationError(f"shift {shift.shape} must be single or match axes {axes.shape}")
        for axis in axes.numbers:
            normalize_axis(axis, data.ndim)
        return data

    def infer_unranked(self, *inputs: TensorType) -> TensorType:
        return inputs[0]

    def compute(self, k: Kernels, data: Array, shift: Static, axes: Static) -> Array:
        for places, axis in zip(shift * len(axes), axes, strict=False):
            data = k.xp.roll(data, places % max(data.shape[axis], 1), axis=axis)
        return data


@register("ReverseSequence", 0)
class ReverseSequence(MovesData):
    """Reverse the first `seq_lengths[i]` elements along `seq_axis`, for each `i` on `batch_axis`.

    >>> print(ops.reverse_sequence([[1, 2, 3], [4, 5, 6]], [2, 3], 0, 1).constant)
    [[2 1 3]
     [6 5 4]]
    """

    batch_axis: int = 0
    seq_axis: int = 1

    signature = "input=data"
    settings = ("seq_lengths",)

    def infer(self, data: TensorType, seq_lengths: TensorType) -> TensorType:
        seq_lengths.expect("seq_lengths", "numeric", rank=1)
        batch, _ = normalize_axes([self.batch_axis, self.seq_axis], data.ndim)
        expect_shape("seq_lengths", seq_lengths, [data.shape[batch]])
        return data

    def compute(self, k: Kernels, data: Array, seq_lengths: Indices) -> Array:
        xp, (batch, time) = k.xp, normalize_axes([self.batch_axis, self.seq_axis], data.ndim)
        lengths = whole_numbers(k, seq_lengths, data.shape[time], "seq_lengths")
        lengths = on_axis(k, lengths, batch, data.ndim)
        steps = on_axis(k, iota(k, data.shape[time]), time, data.ndim)
        sources = xp.where(steps < lengths, lengths - 1 - steps, steps)
        return xp.take_along_axis(data, xp.broadcast_to(sources, data.shape), axis=time)


@register("ShuffleChannels", 0, missing_from=range(2, 3))
class ShuffleChannels(MovesData):
    """Cut `axis` into `group` runs, and interleave them.

    >>> print(ops.shuffle_channels([1, 2, 3, 4, 5, 6], axis=0, group=2).constant)
    [1 4 2 5 3 6]
    """

    axis: int = 1
    group: int = 1

    def infer(self, data: TensorType) -> TensorType:
        channels = data.shape[normalize_axis(self.axis, data.ndim)]
        if self.group < 1 or (isinstance(channels, int) and channels % self.group):
            raise ValidationError(f"cannot make {self.group} groups of {channels} channels")
        return data

    def compute(self, k: Kernels, data: Array) -> Array:
        xp, at, shape = k.xp, self.axis % data.ndim, data.shape
        runs = xp.reshape(
            data, (*shape[:at], self.group, shape[at] // self.group, *shape[at + 1 :])
        )
        return xp.reshape(xp.moveaxis(runs, at, at + 1), shape)


@register("ExtractImagePatches", 3)
class ExtractImagePatches(MovesData):
    """Stack what lies under each place of a sliding window, in the order row, column, channel.

    >>> print(ops.extract_image_patches([[[[1, 2, 3]]]], [1, 2], [1, 1], [1, 1], "valid").constant)
    [[[[1 2]]
    <BLANKLINE>
      [[2 3]]]]
    """

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    rates: tuple[int, ...]
    auto_pad: Literal["valid", "same_upper", "same_lower"]

    def infer(self, image: TensorType) -> TensorType:
        image.expect("image", rank=4)
        for name in "sizes", "strides", "rates":
            if len(pair := getattr(self, name)) != 2 or min(pair) < 1:
                raise ValidationError(f"{name} must be two positive numbers, but is {list(pair)}")
        batch, channels, *extent = image.shape
        places = self._sliding.positions(extent, self._sliding.window(extent, self.sizes))
        return image.with_shape([batch, channels * self.sizes[0] * self.sizes[1], *places])

    def compute(self, k: Kernels, image: Array) -> Array:
        window = self._sliding.window(image.shape[2:], self.sizes)
        padded = k.pad(k.xp.moveaxis(image, 1, -1), window.widths)
        patches = k.xp.concat([padded[tap] for tap in window.taps(padded.shape)], axis=-1)
        return k.xp.moveaxis(patches, -1, 1)

    @property
    def _sliding(self) -> Convolution:
        return Convolution(strides=self.strides, dilations=self.rates, auto_pad=self.auto_pad)
