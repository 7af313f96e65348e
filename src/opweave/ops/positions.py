"""Positions and counts, in shapes that do not depend on the data."""

import math

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import DType, dtypes
from opweave.kernels import Array, Kernels


def expect_index_type(attribute: str, dtype: DType) -> None:
    if dtype not in (dtypes.i32, dtypes.i64):
        raise ValidationError(f"{attribute} must be i32 or i64, but is {dtypes.name(dtype)}")


def iota(k: Kernels, count: int) -> Array:
    """The indices from 0 up to `count`."""
    return k.as_index(k.xp.arange(count, device=k.device))


def count_true(k: Kernels, mask: Array) -> Array:
    """How many elements are true along the last axis."""
    return k.as_index(k.xp.sum(k.cast(mask, np.int32), axis=-1))


def true_first(k: Kernels, mask: Array) -> Array:
    """The positions along the last axis where `mask` is true, in order, and then the others."""
    if 0 in mask.shape:
        return k.as_index(k.cast(mask, np.int32))
    seen = k.as_index(k.xp.cumulative_sum(k.cast(mask, np.int32), axis=-1))
    later = seen[..., -1:] + iota(k, mask.shape[-1]) - seen
    return inverse_order(k, k.xp.where(mask, seen - 1, later))


def inverse_order(k: Kernels, order: Array) -> Array:
    """Where each position is in a permutation of the last axis: its `argsort`, with no sorting."""
    xp, size, total = k.xp, order.shape[-1], math.prod(order.shape)
    if total == 0:
        return order
    flat = iota(k, total)
    own = flat % size
    rows = flat - own + xp.reshape(k.as_index(order), (total,))
    return xp.reshape(k.scatter(xp.zeros_like(own)[:, None], rows, own[:, None], None), order.shape)


def before_first(k: Kernels, mask: Array) -> Array:
    """Whether each place along the last axis comes before the first where `mask` is true."""
    return k.xp.cumulative_sum(k.cast(mask, np.int32), axis=-1) == 0


def pick(k: Kernels, data: Array, positions: Array) -> Array:
    """The elements of each row of `data` at that row's `positions`."""
    rows = k.xp.broadcast_to(data, (*positions.shape[:-1], data.shape[-1]))
    return k.xp.take_along_axis(rows, positions, axis=-1)


def look_up(k: Kernels, vector: Array, positions: Array) -> Array:
    """The elements of a vector at `positions`, in their shape."""
    flat = k.xp.reshape(positions, (math.prod(positions.shape),))
    return k.xp.reshape(k.xp.take(vector, flat), positions.shape)


def best_first(k: Kernels, scores: Array, ties: Array) -> Array:
    """The order of the last axis by falling `scores`, and by rising `ties` among equal ones."""
    order = k.as_index(k.xp.argsort(ties, axis=-1, stable=True))
    return pick(k, order, k.top_k(pick(k, scores, order), scores.shape[-1]))


def first_greatest(k: Kernels, x: Array) -> Array:
    """Where the greatest of the last axis first occurs, or else NaN does. The axis is kept."""
    x = k.stop_gradient(x)
    greatest = (x == k.extreme("max", x, -1, keepdims=True)) | k.xp.isnan(x)
    return k.as_index(k.top_k(k.cast(greatest, np.int8), 1))


def whole_numbers(k: Kernels, x: Array, most: int, role: str) -> Array:
    """Numbers of any type as indices. One outside `0..most` is an error."""
    real = k.cast(x, np.float32) if k.element_type(x) != dtypes.f64 else x
    valid = (real > -1) & (real < most + 1)
    k.require(valid, x, f"{role} must lie in 0..{most}")
    return k.as_index(k.cast(k.xp.where(valid, x, k.like(0, x)), np.int32))


def on_axis(k: Kernels, vector: Array, axis: int, rank: int) -> Array:
    """A vector, shaped to lie along one axis of an array and to broadcast over the others."""
    return k.xp.reshape(vector, tuple(vector.shape[0] if i == axis else 1 for i in range(rank)))
