"""Convolutions whose windows lie edge to edge, as a vision transformer's first do."""

import itertools

from jax import lax

from opweave import Array
from opweave_jax.convolution.form import Native, transposed
from opweave_jax.products import matmul


class Disjoint(Native):
    """Without groups. The patches are the data itself, in another order."""

    def result(self, data: Array, filters: Array) -> Array:
        product = matmul(self._patches(data), lax.collapse(filters, 0, -1), self.form.precision)
        return product.reshape(self.form.result_shape(data, filters))

    def data(self, filters: Array, result: Array) -> Array:
        slopes, weights = (lax.collapse(each, 0, -1) for each in (result, filters))
        rows = matmul(slopes, weights.T, self.form.precision)
        return transposed(self._patches, self.form.data_shape(filters, result), rows)

    def filters(self, data: Array, result: Array) -> Array:
        product = matmul(self._patches(data).T, lax.collapse(result, 0, -1), self.form.precision)
        return product.reshape(self.form.filters_shape(data, result))

    def _patches(self, data: Array) -> Array:
        axes = list(zip(self.form.positions, self.form.window.shape, strict=True))
        covered = self.form.padded(data)[:, *(slice(count * side) for count, side in axes)]
        split = covered.reshape(data.shape[0], *itertools.chain(*axes), data.shape[-1])
        last = split.ndim - 1
        ordered = split.transpose(0, *range(1, last, 2), *range(2, last, 2), last)
        return lax.collapse(lax.collapse(ordered, len(axes) + 1), 0, -1)
