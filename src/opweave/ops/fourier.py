"""Fourier transforms. A complex number is a last axis that holds its real and imaginary part."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from opweave.errors import ValidationError
from opweave.ir import Dim, Op, Static, TensorType, common_dtype, dims, normalize_axes, register
from opweave.kernels import Array, Kernels


def _joined(k: Kernels, pairs: Array) -> Array:
    dtype = np.result_type(k.element_type(pairs), np.complex64)
    return k.cast(pairs[..., 0], dtype) + k.cast(pairs[..., 1], dtype) * 1j


def _parted(k: Kernels, numbers: Array) -> Array:
    return k.xp.stack([k.xp.real(numbers), k.xp.imag(numbers)], axis=-1)


def _transformed(k: Kernels, function: str, x: Array, axis: int, length: int) -> Array:
    """One of the standard's transforms along an axis, of a signal cut or padded to `length`."""
    if 0 not in x.shape:
        return getattr(k.xp.fft, function)(x, n=length, axis=axis)
    # Some libraries refuse an empty array, so a stand-in is transformed and cut down.
    result = _transformed(k, function, k.pad(x, [(0, int(n == 0)) for n in x.shape]), axis, length)
    kept = (slice(0 if n == 0 and i != axis % x.ndim else None) for i, n in enumerate(x.shape))
    return result[tuple(kept)]


def _expect_pairs(data: TensorType) -> None:
    if data.ndim < 2 or not dims.compatible(data.shape[-1], 2):
        raise ValidationError(f"data must have a last axis of 2 after others, but is {data}")


class Transform(Op):
    """A transform over `axes`, each cut or padded to its `signal_size` unless that is -1."""

    inverse: ClassVar[bool] = False
    real: ClassVar[bool] = False
    """Whether the signal is real. Then the last of `axes` holds only half of the spectrum."""

    def infer(
        self, data: TensorType, axes: TensorType, signal_size: TensorType | None = None
    ) -> TensorType:
        data.expect("data", "float")
        axes.expect("axes", "integer", rank=1)
        if signal_size:
            signal_size.expect("signal_size", "integer", rank=1)
            if not signal_size.shape.admits(axes.shape):
                raise ValidationError(
                    f"signal_size {signal_size.shape} must match axes {axes.shape}"
                )
        if not self._takes_reals:
            _expect_pairs(data)
        shape = list(data.shape if self._takes_reals else data.shape[:-1])
        if axes.exact is None or (signal_size and not signal_size.is_small):
            shape = [dims.UNKNOWN] * len(shape)
        else:
            lengths = self._lengths(shape, axes.numbers, signal_size and signal_size.sizes)
            for axis, length in lengths.items():
                shape[axis] = length
            if self._takes_reals:
                shape[axis] = length // 2 + 1
        return data.with_shape(shape if self.real and self.inverse else [*shape, 2])

    def compute(
        self, k: Kernels, data: Array, axes: Static, signal_size: Static | None = None
    ) -> Array:
        x = data if self._takes_reals else _joined(k, data)
        *others, last = self._lengths(x.shape, axes, signal_size).items()
        # The real signal is where a forward transform starts and where an inverse one ends.
        if not self.inverse:
            x = _transformed(k, "rfft" if self.real else "fft", x, *last)
        for axis, length in others:
            x = _transformed(k, "ifft" if self.inverse else "fft", x, axis, length)
        if self.inverse:
            x = _transformed(k, "irfft" if self.real else "ifft", x, *last)
        return x if self.real and self.inverse else _parted(k, x)

    @property
    def _takes_reals(self) -> bool:
        return self.real and not self.inverse

    def _lengths(self, shape: Any, axes: Static, signal_size: Any) -> dict[int, Any]:
        """The length of the signal along each transformed axis."""
        if not axes:
            raise ValidationError("axes must not be empty")
        lengths = {axis: shape[axis] for axis in normalize_axes(axes, len(shape))}
        if self.real and self.inverse:
            lengths[axes[-1] % len(shape)] = 2 * (shape[axes[-1]] - 1)
        for axis, size in zip(lengths, signal_size or (), strict=False):
            if size != -1:
                lengths[axis] = dims.UNKNOWN if dims.compatible(size, -1) else size
        if min(map(dims.upper, lengths.values())) < 1:
            raise ValidationError(f"signals must not be empty, but span {list(lengths.values())}")
        return lengths


@register("DFT", 7)
class DFT(Transform):
    """The discrete Fourier transform of complex `data` over `axes`.

    >>> print(ops.dft([[1.0, 0.0], [3.0, 1.0]], [0]).constant)
    [[ 4.  1.]
     [-2. -1.]]
    """


@register("IDFT", 7)
class IDFT(Transform):
    """The inverse of DFT, which divides by the number of points.

    >>> print(ops.idft([[4.0, 1.0], [-2.0, -1.0]], [0]).constant)
    [[1. 0.]
     [3. 1.]]
    """

    inverse = True


@register("RDFT", 9)
class RDFT(Transform):
    """The transform of real `data`, of which the last of `axes` keeps `size // 2 + 1` terms.

    >>> print(ops.rdft([1.0, 2.0, 3.0, 4.0], [0]).constant)
    [[10.  0.]
     [-2.  2.]
     [-2.  0.]]
    """

    real = True


@register("IRDFT", 9)
class IRDFT(Transform):
    """The inverse of RDFT. Unless `signal_size` says otherwise, the signal's length is even.

    >>> print(ops.irdft([[10.0, 0.0], [-2.0, 2.0], [-2.0, 0.0]], [0]).constant)
    [1. 2. 3. 4.]
    """

    inverse = real = True


class ShortTime(Op):
    """An op on overlapping frames. A `window` shorter than a frame is centred in it."""

    settings = ("window",)

    def _framing(self, data: TensorType, window: TensorType, *numbers: TensorType) -> list[Dim]:
        """What is known of the frames' size and step, and of any further numbers."""
        common_dtype("float", data=data, window=window)
        window.expect("window", rank=1)
        for position, number in enumerate(numbers, start=2):
            number.expect_single(self.input_at(position).name, "integer")
        size, step, *rest = (number.sizes[0] for number in numbers)
        if min(dims.upper(size), dims.upper(step)) < 1:
            raise ValidationError(f"frame_size and frame_step must be positive: {size}, {step}")
        if dims.lower(window.shape[0]) > dims.upper(size):
            raise ValidationError(f"window {window.shape} must fit in a frame of {size}")
        return [dims.as_dim(size), dims.as_dim(step), *rest]


def _centred(k: Kernels, window: Array, size: int) -> Array:
    spare = size - window.shape[0]
    return k.pad(window, [(spare // 2, spare - spare // 2)])


def _samples(frames: int, size: int, step: int) -> NDArray[Any]:
    """The place in the signal of each element of each frame, flattened."""
    return (np.arange(frames)[:, None] * step + np.arange(size)).ravel()


@register("STFT", 15)
class STFT(ShortTime):
    """The RDFT of each windowed frame of a signal, or of a batch of them.

    The result is `[..., frames, frequencies, 2]`; `transpose_frames` puts the frequencies first.

    >>> print(ops.stft([1.0, 2.0, 4.0], [1.0, 1.0], 2, 1, False).constant[..., 0])
    [[ 3. -1.]
     [ 6. -2.]]
    """

    transpose_frames: bool = False

    def infer(self, data: TensorType, window: TensorType, *numbers: TensorType) -> TensorType:
        data.expect("data", rank=(1, 2))
        size, step = self._framing(data, window, *numbers)
        if dims.upper(room := data.shape[-1] - size) < 0:
            raise ValidationError(f"a frame of {size} does not fit in data {data.shape}")
        grid = [dims.as_dim(room) // step + 1, size // 2 + 1]
        return data.with_shape([*data.shape[:-1], *grid[:: -1 if self.transpose_frames else 1], 2])

    def compute(
        self, k: Kernels, data: Array, window: Array, frame_size: Static, frame_step: Static
    ) -> Array:
        xp, (size,), (step,) = k.xp, frame_size, frame_step
        count = (data.shape[-1] - size) // step + 1
        samples = xp.take(data, k.as_index(k.from_host(_samples(count, size, step))), axis=-1)
        frames = xp.reshape(samples, (*data.shape[:-1], count, size)) * _centred(k, window, size)
        spectra = _transformed(k, "rfft", frames, -1, size)
        return _parted(k, spectra.mT if self.transpose_frames else spectra)


@register("ISTFT", 16)
class ISTFT(ShortTime):
    """The signal whose STFT is `[..., frequencies, frames, 2]`, by weighted overlap and add.

    `center` drops the half frames that padded the signal, and `normalized` undoes a division by
    the root of the frame size. The result is cut or padded to a `signal_length` that is given.

    >>> spectra = ops.stft([1.0, 2.0, 4.0], [1.0, 1.0], 2, 1, True)
    >>> print(ops.istft(spectra, [1.0, 1.0], 2, 1, False, False).constant)
    [1. 2. 4.]
    """

    center: bool = False
    normalized: bool = False

    signature = "data, window, frame_size, frame_step, center, normalized, signal_length"

    def infer(self, data: TensorType, window: TensorType, *numbers: TensorType) -> TensorType:
        data.expect("data", rank=(3, 4))
        size, step, *given = self._framing(data, window, *numbers)
        _expect_pairs(data)
        *batch, frequencies, frames, _ = data.shape
        if frames == 0 or not dims.compatible(frequencies, size // 2 + 1):
            raise ValidationError(
                f"data must have frames of {size // 2 + 1} frequencies, but is {data}"
            )
        if given and dims.upper(given[0]) < 0:
            raise ValidationError(f"signal_length must not be negative, but is {given[0]}")
        return data.with_shape([*batch, given[0] if given else self._length(frames, size, step)])

    def compute(
        self,
        k: Kernels,
        data: Array,
        window: Array,
        frame_size: Static,
        frame_step: Static,
        signal_length: Static | None = None,
    ) -> Array:
        xp, (size,), (step,) = k.xp, frame_size, frame_step
        *batch, _, count, _ = data.shape
        rows = k.as_index(k.from_host(_samples(count, size, step)))
        whole = (count - 1) * step + size

        def overlapped(frames: Array) -> Array:
            columns = xp.reshape(frames, (math.prod(frames.shape[:-2]), count * size)).mT
            silence = xp.zeros((whole, columns.shape[1]), dtype=frames.dtype, device=k.device)
            return k.scatter(silence, rows, columns, "add").mT

        window = _centred(k, window, size)
        frames = _transformed(k, "irfft", _joined(k, data).mT, -1, size)
        envelope = overlapped(xp.broadcast_to(window * window, (count, size)))
        signal = overlapped(frames * window) / xp.where(envelope == 0, 1.0, envelope)
        if self.normalized:
            signal = signal * math.sqrt(size)
        first = size // 2 if self.center else 0
        length = signal_length[0] if signal_length else self._length(count, size, step)
        signal = k.pad(signal, [(0, 0), (-first, first + length - whole)])
        return xp.reshape(signal, (*batch, length))

    def _length(self, frames: Any, size: Any, step: Any) -> Any:
        return (frames - 1) * step + (size - 2 * (size // 2) if self.center else size)
