"""What is fixed about a convolution, and XLA's own way to compute it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from opweave import Array
from opweave.kernels import Window
from opweave_jax.constants import Weights
from opweave_jax.hints import stored
from opweave_jax.products import Precision, as_lax


class Form(NamedTuple):
    """A relation between three arrays, of which any two give the third's part in a derivative.

    They are the data `[batch, *sizes, groups * inputs]`, the filters
    `[*window, inputs, groups * outputs]` and the result `[batch, *positions, groups * outputs]`.
    """

    window: Window
    sizes: tuple[int, ...]
    groups: int
    precision: Precision
    weights: Weights

    @property
    def padded_sizes(self) -> tuple[int, ...]:
        return tuple(n + sum(pads) for n, pads in zip(self.sizes, self.window.padding, strict=True))

    @property
    def positions(self) -> tuple[int, ...]:
        axes = zip(self.padded_sizes, self.window.extents, self.window.strides, strict=True)
        return tuple((size - extent) // stride + 1 for size, extent, stride in axes)

    @property
    def unpadded(self) -> "Form":
        """The same, for data that has been padded already."""
        window = self.window._replace(padding=((0, 0),) * len(self.sizes))
        return self._replace(window=window, sizes=self.padded_sizes)

    @property
    def backward(self) -> "Form":
        """From the result to the data, without strides, for filters turned by half a circle."""
        ends = zip(self.window.extents, self.window.padding, strict=True)
        padding = tuple(
            (extent - 1 - before, extent - 1 - after) for extent, (before, after) in ends
        )
        return self._replace(window=self.window._replace(padding=padding), sizes=self.positions)

    def padded(self, data: Array, fill: int = 0) -> Array:
        if not any(map(any, self.window.padding)):
            return data
        widths = [(before, after, 0) for before, after in self.window.widths]
        return lax.pad(data, np.array(fill, data.dtype), widths)

    def patches(self, data: Array) -> Array:
        """A matrix with a row for each position of the window."""
        count, data = math.prod(self.window.shape), self.padded(data)
        if count > 1:
            data = stored(data)  # or each slice would work it out again
        if count == 1 or (count <= 9 and data.shape[-1] >= 8):
            return lax.collapse(jnp.concatenate(self.unpadded.taps(data), -1), 0, -1)
        # Axis by axis, the slices are fewer to compile and the runs to copy are longer.
        for axis in range(len(self.sizes), 0, -1):
            taps = self.window.taps_along(axis, data.shape[axis])
            parts = [lax.slice_in_dim(data, tap.start, tap.stop, tap.step, axis) for tap in taps]
            data = jnp.concatenate(parts, -1)
        return lax.collapse(data, 0, -1)

    def taps(self, data: Array) -> list[Array]:
        """For each element of the window, the part of the padded data that it visits."""
        padded = self.padded(data)
        return [_sliced(padded, tap) for tap in self.window.taps(padded.shape)]

    def data_shape(self, filters: Any, result: Any) -> tuple[int, ...]:
        return result.shape[0], *self.sizes, self.groups * filters.shape[-2]

    def filters_shape(self, data: Any, result: Any) -> tuple[int, ...]:
        return *self.window.shape, data.shape[-1] // self.groups, result.shape[-1]

    def result_shape(self, data: Any, filters: Any) -> tuple[int, ...]:
        return data.shape[0], *self.positions, filters.shape[-1]


def _sliced(x: Array, slices: tuple[slice, ...]) -> Array:
    # Indexing with a step would be traced as a gather.
    ends = [
        size if each.stop is None else each.stop for each, size in zip(slices, x.shape, strict=True)
    ]
    return lax.slice(
        x, [each.start or 0 for each in slices], ends, [each.step or 1 for each in slices]
    )


class Native:
    """XLA's convolutions, which accelerators run well."""

    def __init__(self, form: Form) -> None:
        self.form = form

    def result(self, data: Array, filters: Array) -> Array:
        window, last = self.form.window, data.ndim - 1
        axes = (0, last, *range(1, last))
        return lax.conv_general_dilated(
            data,
            filters,
            window.strides,
            window.padding,
            rhs_dilation=window.dilations,
            dimension_numbers=lax.ConvDimensionNumbers(
                axes, (last, last - 1, *range(last - 1)), axes
            ),
            feature_group_count=self.form.groups,
            precision=as_lax(self.form.precision),
        )

    def data(self, filters: Array, result: Array) -> Array:
        shape = self.form.data_shape(filters, result)
        return transposed(lambda x: Native(self.form).result(x, filters), shape, result)

    def filters(self, data: Array, result: Array) -> Array:
        shape = self.form.filters_shape(data, result)
        return transposed(lambda w: Native(self.form).result(data, w), shape, result)


def transposed(linear: Callable[[Array], Any], shape: tuple[int, ...], cotangent: Any) -> Array:
    """The transpose of a function of one array of `shape`, applied to `cotangent`."""
    # Inside `shard_map`, the argument must vary over the same axes as the cotangent.
    argument = lax.full_like(jax.tree.leaves(cotangent)[0], 0, shape=shape)
    return jax.linear_transpose(linear, argument)(cotangent)[0]
