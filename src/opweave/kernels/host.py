"""NumPy's overrides. NumPy is also the host: it computes whatever follows from constants."""

import functools
import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike, NDArray

from opweave.kernels.portable import Kernels
from opweave.kernels.types import Array, Combine, Window

# A minimax fit of `artanh(erf(x)) / x` in falling powers of `x * x`, good to 4 float32 roundings.
_ERF_SERIES = (
    *(1.41852425e-7, -5.66847893e-6, 8.76373451e-5, -6.19784696e-4),
    *(-1.91830753e-4, 0.102769054, 1.12837923),
)


class NumPyKernels(Kernels):
    """Kernels for NumPy, with SciPy's special functions."""

    def __init__(self) -> None:
        self.device = "cpu"

    @functools.cached_property
    def xp(self) -> Any:
        # This import loads all of NumPy's subpackages, so it waits until something is computed.
        import array_api_compat.numpy

        return array_api_compat.numpy

    def dtype(self, dtype: DTypeLike) -> Any:
        return np.dtype(dtype)

    def from_host(self, array: NDArray[Any]) -> Array:
        return array

    def to_host(self, x: Array) -> NDArray[Any]:
        return np.asarray(x)

    def pad(self, x: Array, widths: Sequence[tuple[int, int]], fill: Array | float = 0) -> Array:
        if not any(before or after for before, after in widths):
            return x
        spans = [(max(b, 0), n, max(a, 0)) for n, (b, a) in zip(x.shape, widths, strict=True)]
        # full_like keeps the memory order, so channels that were last stay last.
        padded = np.full_like(x, fill, shape=[sum(span) for span in spans])
        padded[tuple(slice(before, before + n) for before, n, _ in spans)] = x
        crops = zip(padded.shape, widths, strict=True)
        return padded[tuple(slice(max(-b, 0), n - max(-a, 0)) for n, (b, a) in crops)]

    def matmul(self, a: Array, b: Array) -> Array:
        if exact := _exact_float(a, b, a.shape[-1]):
            return _as_integers(self.matmul(a.astype(exact), b.astype(exact)), a.dtype)
        if b.ndim > 2:
            return a @ b
        # One large product, where NumPy would make one for each matrix of `a`.
        *rows, depth = a.shape
        return (a.reshape(math.prod(rows), depth) @ b).reshape(*rows, b.shape[1])

    def convolve(self, x: Array, filters: Array, window: Window) -> Array:
        *_, inputs, groups, outputs = filters.shape
        depthwise = inputs == outputs == 1 and groups > 1
        if groups > 1 and not depthwise:
            return super().convolve(x, filters, window)
        rank, taps = len(window.shape), math.prod(window.shape)
        if exact := _exact_float(x, filters, taps * inputs):
            sums = self.convolve(x.astype(exact), filters.astype(exact), window)
            return _as_integers(sums, x.dtype)
        padded = np.ascontiguousarray(self.pad(x, window.widths))
        patches = sliding_window_view(padded, window.extents, axis=tuple(range(1, rank + 1)))
        steps = (1, *window.strides, 1, *window.dilations)
        patches = np.moveaxis(patches[tuple(slice(None, None, n) for n in steps)], rank + 1, -1)
        positions = patches.shape[: rank + 1]
        if depthwise:
            axes, weights = (
                string.ascii_uppercase[:rank],
                np.ascontiguousarray(filters[..., 0, :, 0]),
            )
            return np.einsum(f"...{axes}c,{axes}c->...c", patches, weights)
        patches = patches.reshape(math.prod(positions), taps * inputs)
        return (patches @ filters.reshape(taps * inputs, outputs)).reshape(*positions, outputs)

    def scatter(self, data: Array, rows: Array, updates: Array, combine: Combine | None) -> Array:
        kept = rows < len(data)
        if not kept.all():
            rows, updates = rows[kept], updates[kept]
        result = data.copy()
        if combine:
            getattr(np, combine).at(result, rows, updates)
        else:
            result[rows] = updates
        return result

    def top_k(self, x: Array, count: int) -> Array:
        return np.argmax(x, axis=-1, keepdims=True) if count == 1 else super().top_k(x, count)

    def clip(self, x: Array, low: float | None, high: float | None) -> Array:
        return np.clip(x, low, high)

    def logistic(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-x))

    def erf(self, x: Array) -> Array:
        if x.dtype != np.float32:
            import scipy.special  # slow to load, and most graphs never need it

            return scipy.special.erf(x)
        # SciPy takes one element at a time, which is a quarter of a transformer's running time.
        square, series = x * x, np.full_like(x, _ERF_SERIES[0])
        for term in _ERF_SERIES[1:]:
            series *= square
            series += term
        series *= x
        return np.tanh(series, out=series)


def _exact_float(a: NDArray[Any], b: NDArray[Any], terms: int) -> type | None:
    """A float type that holds any sum of products of these integers. Only floats have BLAS."""
    if a.dtype.kind not in "iu" or not (a.size and b.size):
        return None
    bound = terms * math.prod(max(-int(each.min()), int(each.max())) for each in (a, b))
    return np.float32 if bound <= 2**24 else np.float64 if bound <= 2**53 else None


def _as_integers(sums: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Whole floats as integers, which wrap as if they had been summed as such."""
    return sums.astype(np.int32 if sums.dtype == np.float32 else np.int64).astype(dtype, copy=False)


HOST = NumPyKernels()
"""For arithmetic outside any evaluation. It can run no bodies and holds no variables."""
