"""Small pieces of graph that many converters need. None demands a rank that it can do without."""

from collections.abc import Callable
from typing import Any

from opweave import limits, ops
from opweave.formats.importing import Size, converted, size_of
from opweave.ir import Value, dtypes

END = 2**63 - 1
"""The stop of a slice that runs to the end of its axis."""


def fixed(value: Any, dtype: Any) -> Value:
    """A constant that the importer makes up, and so no weight."""
    constant: Value = ops.constant(value, dtype, trainable=False)
    return constant


def frozen(setting: Value) -> Value:
    """A stored setting, such as a scale, that arithmetic would otherwise make a weight of."""
    return setting if setting.constant is None else fixed(setting.constant, setting.dtype)


def filled(shape: Any, value: Any, dtype: Any) -> Any:
    return ops.broadcast(fixed(value, dtype), shape)


def integers(value: Value | list[int] | int) -> Value:
    """An input, or the attribute that it once was, in i64."""
    if not isinstance(value, Value):
        return fixed(value, dtypes.i64)
    value.type.expect("indices and counts", "integer")
    return converted(value, dtypes.i64)


def scalar(value: Value) -> Any:
    """One element, which exporters also put in vectors."""
    return value if value.shape.rank == 0 else ops.reshape(value, [])


def is_empty(value: Value | None) -> bool:
    """An empty tensor is how early opsets omit an input."""
    return value is None or value.shape.size == 0


def rank_of(x: Value) -> Size:
    return size_of(ops.shape_of(x), 0) if x.shape.rank is None else x.shape.rank


def axes_from(x: Value, first: int) -> Any:
    """The axes of `x` from `first` to the last."""
    if first < 0:
        limits.check_rank(-first)
        return list(range(first, 0))
    rank = rank_of(x)
    return list(range(first, rank)) if isinstance(rank, int) else counting(rank, first)


def sizes_of(x: Value, start: int, stop: int = END) -> Any:
    """`x.shape[start:stop]`."""
    return ops.slice(ops.shape_of(x), [start], [stop], [1])


def counting(stop: Size, start: Size = 0) -> Any:
    return ops.range(start, stop, 1, dtypes.i64)


def along_channels(vector: Value, x: Value) -> Any:
    """One number for each channel, shaped to broadcast against `[batch, channels, ...]`."""
    if x.shape.rank is None:
        return ops.unsqueeze(vector, counting(rank_of(x) - 1, 1))
    return ops.unsqueeze(vector, list(range(1, x.shape.rank - 1))) if x.shape.rank > 2 else vector


def plus(x: Value, bias: Value | None) -> Any:
    return x if bias is None else x + bias


def widened(x: Value) -> Value:
    """A narrow float in float32, so that a formula of several steps rounds once."""
    return converted(x, dtypes.working_type(x.dtype))


def in_reals(function: Callable[[Value], Value], x: Value) -> Value:
    """`function(x)` in float32 or wider, and back in the type of `x`. Integers are truncated."""
    reals = widened(x) if dtypes.is_float(x.dtype) else converted(x, dtypes.f64)
    return converted(function(reals), x.dtype)
