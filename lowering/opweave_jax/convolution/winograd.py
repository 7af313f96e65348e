"""Winograd's 3x3 convolution, which takes up to four times fewer products.

Tiles of the data and the filters are treated as polynomials and evaluated at a few points. There a
convolution is one matrix product for each pair of points, and the result is interpolated back.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

from opweave import Array
from opweave_jax.convolution.form import Form
from opweave_jax.hints import apart
from opweave_jax.products import Precision, in_bfloat16, matmul
from opweave_jax.symbols import nominal

# By the side of a tile. Infinity is a point too. These round less than whole numbers do.
_POINTS: dict[int, list[float]] = {2: [0, 1, -1], 4: [0, 0.625, -0.625, 1.5, -1.5]}


class Winograd:
    """For a 3x3 window without strides, gaps or groups, in tiles of `side` by `side` results."""

    def __init__(self, form: Form, side: int) -> None:
        self.form, self.side = form, side
        self.tiles = [-(-count // side) for count in form.positions]

    def result(self, data: Array, filters: Array) -> Array:
        if self.form.weights != "given":
            points = matmul(self._on_filters(), filters.reshape(9, -1), "exact")
            return self._convolved(data, points.reshape(len(points), *filters.shape[2:]))
        return self._convolved(data, self._as_stored(self._on_filters(), filters).mT)

    def data(self, filters: Array, result: Array) -> Array:
        back = Winograd(self.form.backward, self.side)
        return back._convolved(result, self._as_stored(self._on_filters()[:, ::-1], filters))

    def filters(self, data: Array, result: Array) -> Array:
        slopes = self._tiled(result, ((0, 0), (0, 0)), self._powers(self.side))
        points = matmul(slopes.mT, self._evaluated(data), self.form.precision)
        taps = matmul(self._on_filters().T, points.reshape(len(points), -1), "exact")
        return apart(taps).reshape(3, 3, *points.shape[1:]).mT

    def _as_stored(self, matrix: Array, filters: Array) -> Array:
        """`[points, outputs, inputs]`, with no transposes for filters stored as most files do."""
        stored = apart(filters.transpose(3, 2, 0, 1).reshape(-1, 9))
        return matmul(matrix, stored.T, "exact").reshape(-1, *filters.shape[:1:-1])

    def _convolved(self, data: Array, filters: Array) -> Array:
        """`filters` are `[points, inputs, outputs]`."""
        side, (rows, columns), channels = self.side, self.tiles, filters.shape[-1]
        points = _products(self._evaluated(data), filters, self.form.precision)
        tiles = points.reshape(side + 2, side + 2, -1)
        for _ in range(2):
            tiles = _combined(self._powers(side).T, jnp.unstack(tiles, axis=1))
        tiles = tiles.reshape(side, side, data.shape[0], rows, columns, channels)
        whole = tiles.transpose(2, 3, 0, 4, 1, 5).reshape(-1, rows * side, columns * side, channels)
        return whole[:, : self.form.positions[0], : self.form.positions[1]]

    def _evaluated(self, data: Array) -> Array:
        interpolation = np.linalg.inv(self._powers(self.side + 2)).T
        return self._tiled(data, self.form.window.padding, interpolation)

    def _tiled(self, x: Array, padding: Any, matrix: NDArray[Any]) -> Array:
        """`[points, tiles, channels]`, with `matrix` applied along both sides of each tile."""
        ends = zip(padding, self.tiles, self.form.positions, strict=True)
        widths = [(before, after + n * self.side - count, 0) for (before, after), n, count in ends]
        x = lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0), *widths, (0, 0, 0)])
        for tiles in reversed(self.tiles):
            # Each round puts an axis in front, so the next spatial axis is again the third.
            reach, starts = (tiles - 1) * self.side + 1, range(matrix.shape[1])
            x = _combined(matrix, [lax.slice_in_dim(x, i, i + reach, self.side, 2) for i in starts])
        return x.reshape(len(matrix) ** 2, -1, x.shape[-1])

    def _on_filters(self) -> Array:
        return jnp.asarray(np.kron(self._powers(3), self._powers(3)), np.float32)

    def _powers(self, count: int) -> NDArray[Any]:
        """From `count` coefficients to the values at the points."""
        finite = np.vander(_POINTS[self.side], count, increasing=True)
        return np.vstack([finite, np.eye(count)[-1]])


def _products(a: Array, b: Array, precision: Precision) -> Array:
    """`a @ b` for two stacks of matrices."""
    count, rows, terms = a.shape
    is_small = nominal(rows) * b.shape[-1] <= 2**14
    if jax.__version_info__ >= (0, 11) or not is_small or terms % 2 or in_bfloat16(precision):
        return matmul(a, b, precision)
    # Older XLA leaves small products to one thread, but shares out a sum of them.
    halves = a.reshape(count, rows, 2, terms // 2).swapaxes(1, 2)
    return matmul(halves, b.reshape(count, 2, terms // 2, -1), precision).sum(1)


def _combined(matrix: NDArray[Any], parts: Sequence[Array]) -> Array:
    """`matrix` times the stacked parts, as sums that XLA fuses with what is around them."""

    def row(weights: NDArray[Any]) -> Array:
        terms = [np.float32(w) * x for w, x in zip(weights, parts, strict=True) if abs(w) > 1e-9]
        return functools.reduce(lax.add, terms)

    return jnp.stack([row(weights) for weights in matrix])
