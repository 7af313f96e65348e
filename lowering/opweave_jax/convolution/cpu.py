"""Convolutions on a CPU, where XLA's own are only fast for some shapes."""

import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from opweave import Array
from opweave.kernels import Window
from opweave_jax.convolution.disjoint import Disjoint
from opweave_jax.convolution.form import Form, Native, transposed
from opweave_jax.convolution.shifted import are_slight, by_channels, weighted_sum
from opweave_jax.convolution.winograd import Winograd
from opweave_jax.hints import after, apart, stored
from opweave_jax.products import in_bfloat16, matmul, rearranged
from opweave_jax.symbols import nominal

# The methods here spell out each element of the window, so a large one would compile slowly.
_MAX_TAPS = 128


def method_for_cpu(form: Form, batch: Any, inputs: int, outputs: int) -> Native:
    """The fastest way, for so many channels in each group."""
    sides, strides, gaps, _ = form.window
    if form.groups == 1 and sides == strides and max(gaps) == 1 and math.prod(sides) > 4:
        return Disjoint(form)
    if math.prod(sides) > _MAX_TAPS:
        return Native(form)
    if form.groups > 1:
        is_narrow = max(inputs, outputs) <= 4 and inputs * math.prod(sides) <= 36
        return Depthwise(form) if inputs == 1 or is_narrow else Grouped(form)
    few_positions = nominal(batch) * math.prod(form.positions) <= outputs
    return FiltersAsStored(form) if few_positions and form.weights == "given" else Dense(form)


class ByPhases(Native):
    """Takes the data's derivative as plain convolutions, with no zeros stuffed in between."""

    def data(self, filters: Array, result: Array) -> Array:
        form, rank = self.form, len(self.form.sizes)
        *_, inputs, channels = filters.shape
        groups, outputs, strides = form.groups, channels // form.groups, form.window.strides
        filters = filters.reshape(*form.window.shape, inputs, groups, outputs)
        filters = lax.collapse(jnp.swapaxes(filters, -1, -3), rank + 1)
        counts = [-(-size // stride) for size, stride in zip(form.sizes, strides, strict=True)]

        def phase(starts: tuple[int, ...]) -> Array:
            axes = [self._phase(axis, start, counts[axis]) for axis, start in enumerate(starts)]
            if None in axes:
                return jnp.zeros((result.shape[0], *counts, groups * inputs), result.dtype)
            taps, gaps, padding = zip(*axes, strict=True)
            chosen = filters[taps]
            window = Window(chosen.shape[:rank], (1,) * rank, gaps, padding)
            plain = form._replace(window=window, sizes=form.positions)
            return method_for_cpu(plain, result.shape[0], outputs, inputs).result(result, chosen)

        parts = list(map(phase, itertools.product(*map(range, strides))))
        for axis in reversed(range(1, rank + 1)):
            stride = strides[axis - 1]
            runs = (parts[i : i + stride] for i in range(0, len(parts), stride))
            parts = [lax.collapse(jnp.stack(run, axis + 1), axis, axis + 2) for run in runs]
        return parts[0][(slice(None), *map(slice, form.sizes))]

    def _phase(self, axis: int, start: int, count: int) -> Any:
        """The taps that reach `count` places from `start` on, with their gap and the padding."""
        side, stride, gap = (each[axis] for each in self.form.window[:3])
        before, _ = self.form.window.padding[axis]
        reach = {tap: divmod(start + before - tap * gap, stride) for tap in range(side)}
        taps = [tap for tap, (_, rest) in reach.items() if rest == 0]
        if not taps:
            return None
        common = math.gcd(stride, gap)
        padding = -reach[taps[-1]][0], count + reach[taps[0]][0] - self.form.positions[axis]
        return slice(taps[-1], None, -stride // common), gap // common, padding


class Dense(ByPhases):
    """Without groups. Most shapes are best as matrix products."""

    def result(self, data: Array, filters: Array) -> Array:
        form, (*_, inputs, outputs) = self.form, filters.shape
        if len(form.sizes) == 3 and math.prod(form.window.shape) > 1:
            return self._by_planes(data, filters)
        least_tiles = 16 if form.weights == "compiled" else 48
        if winograd := self._winograd(data, outputs, least_tiles):
            return winograd.result(data, filters)
        if are_slight(filters):
            return by_channels(form, data, _laid_out(form, filters))
        if self._narrows(inputs, outputs) and self._suits_output_taps(data, outputs):
            return self._by_output_taps(data, filters)
        if math.prod(form.window.shape) > 1 and not self._suits_patches(data, outputs):
            return super().result(data, filters)
        patches = rearranged(form.patches, data, form.precision)
        product = matmul(patches, lax.collapse(filters, 0, -1), form.precision)
        return product.reshape(form.result_shape(data, filters))

    def data(self, filters: Array, result: Array) -> Array:
        winograd = self._winograd(result, filters.shape[-2], least_tiles=48)
        if winograd and self.form.weights == "given":
            return winograd.data(after(filters, result), result)
        return super().data(filters, result)

    def filters(self, data: Array, result: Array) -> Array:
        if math.prod(self.form.window.shape) > 1:
            data = after(data, result)
        if winograd := self._winograd(data, result.shape[-1], least_tiles=96):
            return winograd.filters(data, result)
        if self._narrows(data.shape[-1], result.shape[-1]):
            return self._filters_by_output_taps(data, result)
        patches = self.form.patches(data).T
        if data.shape[-1] < 8:
            # So few channels are copied faster as planes.
            planes = apart(jnp.moveaxis(data, -1, 0))
            taps = self.form.taps(lax.collapse(planes, 0, 2)[..., None])
            patches = jnp.stack(taps).reshape(patches.shape)
        product = matmul(patches, lax.collapse(result, 0, -1), self.form.precision)
        return product.reshape(self.form.filters_shape(data, result))

    def _by_planes(self, data: Array, filters: Array) -> Array:
        """Depth's taps join the channels and its positions the batch, as XLA is slow in 3-D."""
        form = self.form
        (before, after), depth = form.window.padding[0], form.padded_sizes[0]
        padded = lax.pad(data, np.float32(0), [(0, 0, 0), (before, after, 0), *[(0, 0, 0)] * 3])
        taps = form.window.taps_along(1, depth)
        parts = [lax.slice_in_dim(padded, tap.start, tap.stop, tap.step, 1) for tap in taps]
        planes = lax.collapse(jnp.concatenate(parts, -1), 0, 2)
        merged = lax.collapse(jnp.moveaxis(filters, 0, 2), 2, 4)
        sides, strides, gaps, padding = form.window
        window = Window(sides[1:], strides[1:], gaps[1:], padding[1:])
        flat = form._replace(window=window, sizes=form.sizes[1:])
        return Dense(flat).result(planes, merged).reshape(form.result_shape(data, filters))

    def _winograd(self, data: Array, outputs: int, least_tiles: int) -> Winograd | None:
        """It needs enough tiles to pay for its filters, which grow with the side of a tile."""
        plain = self.form.window[:3] == ((3, 3), (1, 1), (1, 1))
        if not plain or min(data.shape[-1], outputs) < 32:
            return None
        choices = [(4, max(least_tiles, 32)), (2, least_tiles)]
        # The larger tile magnifies rounding errors too much for bfloat16.
        for side, least in choices[1:] if in_bfloat16(self.form.precision) else choices:
            winograd = Winograd(self.form, side)
            if nominal(data.shape[0]) * math.prod(winograd.tiles) >= least:
                return winograd
        return None

    def _suits_patches(self, data: Array, outputs: int) -> bool:
        """They must stay in the cache. XLA's convolution is as good for middling channels."""
        inputs, taps = int(data.shape[-1]), math.prod(self.form.window.shape)
        size = self._visits(data) * inputs
        if in_bfloat16(self.form.precision) and inputs >= 16:
            return size <= 2**23  # XLA has no fast convolution in that type
        return size <= 2**21 and (inputs >= 64 or (inputs * taps <= 75 and outputs <= 32))

    def _suits_output_taps(self, data: Array, outputs: int) -> bool:
        """Their products must stay in the cache, and cost more than it does to shift them."""
        return self._visits(data) * outputs <= 2**21 and (data.shape[-1] >= 64 or outputs < 8)

    def _visits(self, data: Array) -> int:
        """How many places the window covers, over all its positions."""
        return nominal(data.shape[0]) * math.prod(self.form.positions + self.form.window.shape)

    def _narrows(self, inputs: int, outputs: int) -> bool:
        """Whether it moves less to shift the outputs than the inputs."""
        sides, strides = self.form.window[:2]
        return math.prod(sides) > 1 and max(strides) == 1 and 3 * outputs <= inputs

    def _filters_by_output_taps(self, data: Array, result: Array) -> Array:
        patches = self.form.backward.patches(result)
        product = matmul(lax.collapse(data, 0, -1).T, patches, self.form.precision)
        turned = product.reshape(data.shape[-1], *self.form.window.shape, result.shape[-1])
        return jnp.flip(jnp.moveaxis(turned, 0, -2), range(len(self.form.sizes)))

    def _by_output_taps(self, data: Array, filters: Array) -> Array:
        """Multiply first and shift afterwards."""
        outputs, form = filters.shape[-1], self.form
        side_by_side = lax.collapse(jnp.moveaxis(filters, -2, 0), 1)
        products = matmul(lax.collapse(data, 0, -1), side_by_side, form.precision)
        taps = form.taps(products.reshape(*data.shape[:-1], -1))
        terms = (tap[..., i * outputs : (i + 1) * outputs] for i, tap in enumerate(taps))
        return functools.reduce(lax.add, terms)


class FiltersAsStored(Native):
    """For filters that outweigh the data. It rearranges the data to suit them, not the reverse.

    Most files store `[outputs, inputs, *window]`, and XLA cancels the transposes to and from that.
    """

    def result(self, data: Array, filters: Array) -> Array:
        product = matmul(self._stored(filters), self._columns(data), self.form.precision)
        return apart(product).T.reshape(self.form.result_shape(data, filters))

    def data(self, filters: Array, result: Array) -> Array:
        rows = matmul(lax.collapse(result, 0, -1), self._stored(filters), self.form.precision)
        taps = jnp.unstack(rows.reshape(*result.shape[:-1], filters.shape[-2], -1), axis=-1)
        return transposed(self.form.taps, self.form.data_shape(filters, result), list(taps))

    def filters(self, data: Array, result: Array) -> Array:
        slopes = apart(lax.collapse(result, 0, -1).T)
        product = apart(matmul(slopes, self._columns(after(data, result)).T, self.form.precision))
        stored = product.reshape(result.shape[-1], data.shape[-1], *self.form.window.shape)
        return jnp.moveaxis(stored, (0, 1), (-1, -2))

    def _stored(self, filters: Array) -> Array:
        return apart(lax.collapse(jnp.moveaxis(filters, (-1, -2), (0, 1)), 1))

    def _columns(self, data: Array) -> Array:
        """`[inputs * taps, positions]`."""
        taps = jnp.stack([lax.collapse(tap, 0, -1).T for tap in self.form.taps(data)], 1)
        return lax.collapse(taps, 0, 2)


class Grouped(ByPhases):
    """A matrix product for each group, which is two to four times as fast as XLA's way."""

    def result(self, data: Array, filters: Array) -> Array:
        product = matmul(self._patches(data), self._matrices(filters), self.form.precision)
        return product.swapaxes(0, 1).reshape(self.form.result_shape(data, filters))

    def filters(self, data: Array, result: Array) -> Array:
        patches = self._patches(after(data, result))
        product = matmul(patches.mT, self._matrices(result), self.form.precision)
        return product.swapaxes(0, 1).reshape(self.form.filters_shape(data, result))

    def _patches(self, data: Array) -> Array:
        """`[groups, positions, taps * inputs]`."""
        return jax.vmap(self.form.patches)(self._by_groups(data))

    def _matrices(self, x: Array) -> Array:
        return lax.collapse(self._by_groups(x), 1, -1)

    def _by_groups(self, x: Array) -> Array:
        groups = self.form.groups
        return jnp.moveaxis(x.reshape(*x.shape[:-1], groups, x.shape[-1] // groups), -2, 0)


class Depthwise(ByPhases):
    """For groups of one channel or very few. A sum of shifted slices beats XLA's way twentyfold."""

    def result(self, data: Array, filters: Array) -> Array:
        return weighted_sum(self._taps(data, filters.shape[-1]), _laid_out(self.form, filters))

    def filters(self, data: Array, result: Array) -> Array:
        # XLA stores what it reduces, so most of the sum is spelled out, to stay in registers.
        taps = self._taps(after(data, result), result.shape[-1])
        count = max(n for n in range(1, max(144 // len(taps), 1) + 1) if result.shape[1] % n == 0)
        slopes = jnp.split(result, count, axis=1)
        sums = [
            functools.reduce(lax.add, map(lax.mul, jnp.split(tap, count, axis=1), slopes))
            for tap in taps
        ]
        totals = lax.collapse(jnp.stack(sums), 1, -1).sum(1)
        return totals.reshape(self.form.filters_shape(data, result))

    def _taps(self, data: Array, channels: int) -> list[Array]:
        """What each row of the filters multiplies."""
        inputs, outputs = (count // self.form.groups for count in (data.shape[-1], channels))
        spread = (lax.slice_in_dim(data, i, None, inputs, -1) for i in range(inputs))
        spread = (x if outputs == 1 else jnp.repeat(x, outputs, -1) for x in spread)
        by_input = (self.form.taps(x if inputs == 1 else stored(x)) for x in spread)
        return [tap for taps in zip(*by_input, strict=True) for tap in taps]


def _laid_out(form: Form, filters: Array) -> Array:
    """XLA would read filters across the file's own layout, in the innermost loop."""
    return stored(filters) if form.weights == "given" else filters
