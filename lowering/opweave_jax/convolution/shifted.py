"""Convolutions as sums of shifted slices, which XLA computes in one loop, in registers."""

import functools
import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax import lax

from opweave import Array
from opweave_jax.convolution.form import Form
from opweave_jax.hints import stored


def weighted_sum(parts: Sequence[Array], filters: Array) -> Array:
    """The sum of each part times its row of the filters."""
    weights = filters.reshape(len(parts), filters.shape[-1])
    return functools.reduce(lax.add, (part * weights[i] for i, part in enumerate(parts)))


def are_slight(filters: Array) -> bool:
    """Whether filters are too small to pay for a matrix product, as an image's first often are."""
    *_, inputs, outputs = shape = filters.shape
    return bool(inputs <= 4 and math.prod(shape[:-1]) <= 27 and outputs <= 32)


def by_channels(form: Form, data: Array, filters: Array) -> Array:
    """For slight filters without groups."""
    channels = [each for tap in form.taps(data) for each in jnp.split(tap, data.shape[-1], -1)]
    # Fused with what follows, the loop would be too long to be vectorized.
    return stored(weighted_sum(channels, filters))
