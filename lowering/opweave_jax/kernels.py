"""The kernels that XLA does better, chosen by device and shape."""

import math
from collections.abc import Sequence
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import lax

from opweave import Array
from opweave.kernels import Combine, Window
from opweave_jax import derivatives
from opweave_jax.convolution import Form, convolve
from opweave_jax.convolution.form import Native
from opweave_jax.hints import stored
from opweave_jax.integers import Ranges
from opweave_jax.library import JaxLibrary
from opweave_jax.products import matmul
from opweave_jax.symbols import is_symbolic, nominal


class JaxKernels(JaxLibrary):
    """Kernels for JAX, eager or traced."""

    ranges: Ranges | None = None
    """Those of a product's two operands, if they are small integers."""

    def pad(self, x: Array, widths: Sequence[tuple[int, int]], fill: Array | float = 0) -> Array:
        if not any(before or after for before, after in widths):
            return x
        return lax.pad(x, self.like(fill, x), [(before, after, 0) for before, after in widths])

    def multiply(self, a: Array, b: Array) -> Array:
        # LLVM fuses across barriers, but not across a choice that it cannot see to be idle.
        product = a * b
        overflows = product >= jnp.finfo(product.dtype).max
        return jnp.where(overflows, self.like(math.inf, product), product)

    def divide(self, a: Array, b: Array) -> Array:
        # Whatever XLA makes of it in float64 is near enough to round to the right float32.
        return self.cast(self.cast(a, np.float64) / self.cast(b, np.float64), a.dtype)

    def matmul(self, a: Array, b: Array) -> Array:
        if self.ranges and (sums := self.ranges.matmul(a, b)) is not None:
            return sums
        if jnp.issubdtype(a.dtype, jnp.floating):
            return derivatives.product(a, b, self.precision)
        if a.dtype.itemsize == 8:
            # A caller's `vmap(jit(...))` would batch a dot outside the 64-bit scope, and narrow it.
            return jnp.sum(a[..., None] * b[..., None, :, :], axis=-2)
        return matmul(a, b, self.precision).astype(a.dtype)

    def linear(self, x: Array, weights: Array) -> Array:
        is_one_row = math.prod(map(nominal, x.shape[:-1])) == 1
        if is_one_row and x.dtype == np.float32 and weights.ndim == 2:
            # With the row on the left, XLA would transpose the weights on each call.
            product = matmul(weights, x.reshape(x.shape[-1]), self.precision)
            return product.reshape(*x.shape[:-1], weights.shape[0])
        return super().linear(x, weights)

    def convolve(self, x: Array, filters: Array, window: Window) -> Array:
        *sides, groups, outputs = filters.shape
        form = Form(window, x.shape[1:-1], groups, self.precision, self.weights)
        merged = filters.reshape(*sides, groups * outputs)
        if x.dtype == np.float32 and not is_symbolic(x.shape[1:]):
            return convolve(x, merged, form)
        if jnp.issubdtype(x.dtype, jnp.floating):
            return Native(form).result(x, merged)
        if self.ranges and (sums := self.ranges.convolve(x, merged, form)) is not None:
            return sums
        return super().convolve(x, filters, window)

    def extreme(
        self, end: Literal["min", "max"], x: Array, axis: int | tuple[int, ...], keepdims: bool
    ) -> Array:
        found = super().extreme(end, x, axis, keepdims)
        if not jnp.issubdtype(x.dtype, jnp.floating):
            return found
        # In jax 0.10, a large reduction on a CPU passes over NaN. A sum does not.
        nans = jnp.where(x != x, lax.stop_gradient(x), 0).sum(axis, keepdims=keepdims)
        return jnp.where(nans != nans, nans, found)

    def tile(self, x: Array, counts: tuple[int, ...]) -> Array:
        *outer, last = counts
        if isinstance(last, int) and last <= 16:
            # XLA copies whole rows, where it would work out each element's place by a division.
            x, last = lax.concatenate([x] * last, x.ndim - 1), 1
        return jnp.tile(x, (*outer, last))

    def take(self, x: Array, index: Array, axis: int) -> Array:
        # By default JAX would test each index again, for each element.
        picked = jnp.take(x, index, axis, mode="clip")
        # XLA gathers with the picked axis first, and may store that before it transposes.
        return stored(picked) if math.prod(map(nominal, x.shape[:axis])) > 1 else picked

    def scatter(self, data: Array, rows: Array, updates: Array, combine: Combine | None) -> Array:
        if combine == "multiply":
            # JAX has no derivative for a product at repeated indices.
            return super().scatter(data, rows, updates, combine)
        if combine is None and 8 * nominal(rows.shape[0]) > nominal(data.shape[0]):
            # So many rows are better chosen in one parallel pass than copied and overwritten.
            order = jnp.arange(rows.shape[0], dtype=np.int32)
            sources = jnp.full(data.shape[0], -1, np.int32).at[rows].set(order, mode="drop")
            return jnp.where(sources[:, None] < 0, data, self.take(updates, sources, 0))
        if combine is None:
            return data.at[rows].set(updates, mode="drop", unique_indices=True)
        method = {"add": "add", "minimum": "min", "maximum": "max"}[combine]
        return getattr(data.at[rows], method)(updates, mode="drop")

    def top_k(self, x: Array, count: int) -> Array:
        x = lax.stop_gradient(x)
        if x.dtype.itemsize == 8:
            # top_k is lowered outside the 64-bit scope under a caller's jit; a sort is safe.
            return self.as_index(super().top_k(x, count))
        if count == 1:
            return _first_largest(stored(x))
        # top_k would rank 0.0 above -0.0.
        return lax.top_k(jnp.where(x == 0, self.like(0, x), x), count)[1]

    def clip(self, x: Array, low: float | None, high: float | None) -> Array:
        return derivatives.clip(x, low, high)

    def logistic(self, x: Array) -> Array:
        return lax.logistic(x)

    def softmax(self, x: Array, axis: int) -> Array:
        return derivatives.softmax(x, axis)

    def erf(self, x: Array) -> Array:
        return lax.erf(x)

    def straight_through(self, value: Array, surrogate: Array) -> Array:
        return derivatives.straight_through(value, surrogate)


def _first_largest(x: Array) -> Array:
    """`argmax` along the last axis as two plain reductions, which XLA vectorizes."""
    last, places = np.int32(2**31 - 1), lax.broadcasted_iota(np.int32, x.shape, x.ndim - 1)
    ranks = jnp.where(x == x.max(-1, keepdims=True), places, last)
    # XLA's maximum may pass over a NaN, so the sign bit ranks those first.
    return jnp.where(x != x, places | ~last, ranks).min(-1, keepdims=True) & last
