"""Reshaping, joining, splitting, padding, and making tensors from shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.importing import (
    converted,
    element_of,
    may_be_negative,
    not_negative,
    size_of,
    vector_of,
)
from opweave.formats.onnx.building import (
    END,
    counting,
    filled,
    fixed,
    integers,
    is_empty,
    rank_of,
    scalar,
    sizes_of,
)
from opweave.formats.onnx.registry import Layer, chosen, converter, direct
from opweave.formats.onnx.tensors import element_type
from opweave.ir import Value, dtypes, normalize_axis

_BLOCK_ORDERS = {"DCR": "blocks_first", "CRD": "depth_first"}

direct("Size", lambda x: ops.reduce_prod(ops.shape_of(x), [0]))
direct("Expand", lambda x, shape: ops.broadcast(x, shape, broadcast_spec="bidirectional"))
direct("Transpose", lambda x, perm: ops.transpose(x, perm or []), "perm")
# With optionals refused, only plain tensors get here.
direct("OptionalGetElement", lambda x: x)
direct("OptionalHasElement", lambda x=None: fixed(x is not None, dtypes.boolean))


@converter("Shape")
def shape_of(layer: Layer, x: Value, *, start: int = 0, end: int = END) -> Any:
    return ops.shape_of(x) if (start, end) == (0, END) else sizes_of(x, start, end)


@converter("Reshape")
def reshape(layer: Layer, x: Value, shape: Any = None, *, allowzero: int = 0) -> Any:
    return ops.reshape(x, shape, special_zero=not allowzero)


@converter("Flatten")
def flatten(layer: Layer, x: Value, *, axis: int) -> Any:
    if x.shape.rank not in (None, axis):
        axis = normalize_axis(axis, x.type.ndim)
    if axis == 1:
        return ops.reshape(x, [0, -1], special_zero=True)
    sides = sizes_of(x, 0, axis), sizes_of(x, axis)
    return ops.reshape(x, ops.concat([ops.reduce_prod(each, [0], True) for each in sides], 0))


@converter("Squeeze")
def squeeze(layer: Layer, x: Value, axes: Any = None) -> Any:
    if axes is None:
        return ops.squeeze(x)
    axes, rank = integers(axes), x.shape.rank
    known = rank is not None and axes.type.exact is not None
    sure = known and all(x.shape[normalize_axis(a, x.type.ndim)] == 1 for a in axes.type.numbers)
    return ops.squeeze(x, axes) if sure else ops.checked_squeeze(x, axes)


@converter("Unsqueeze")
def unsqueeze(layer: Layer, x: Value, axes: Any) -> Any:
    return ops.unsqueeze(x, axes)


@converter("Concat")
def concat(layer: Layer, *parts: Value, axis: int = 1) -> Any:
    return ops.concat(parts, axis)


@converter("Split")
def split_(
    layer: Layer, x: Value, split: Any = None, *, axis: int = 0, num_outputs: int | None = None
) -> Any:
    count = len(layer.outputs)
    if split is not None and not is_empty(lengths := integers(split)):
        lengths = lengths if lengths.shape == (count,) else ops.reshape(lengths, [count])
        return ops.variadic_split(x, axis, not_negative(lengths))
    if num_outputs is None:
        return ops.split(x, axis, count)
    if num_outputs != count or not count:
        raise ValidationError(f"makes {num_outputs} outputs, but lists {count}")
    length = (size_of(x, axis) + count - 1) // count
    return ops.variadic_split(x, axis, vector_of(*[length] * (count - 1), -1))


@converter("Tile")
def tile(layer: Layer, x: Value, repeats: Value, axis: Value | None = None) -> Any:
    rank = x.shape.rank
    if axis is not None or (rank is not None and not repeats.shape.admits([rank])):
        raise ValidationError(f"needs a repeat for each axis of {x.type}, not {repeats.type}")
    if not (repeats.shape.is_static and rank is not None):  # Tile would pad the shorter
        repeats = ops.reshape(repeats, vector_of(rank_of(x)))
    return ops.tile(x, not_negative(repeats))


@converter("DepthToSpace")
def depth_to_space(layer: Layer, x: Value, *, blocksize: int, mode: str = "DCR") -> Any:
    return ops.depth_to_space(x, chosen("mode", mode, _BLOCK_ORDERS), blocksize)


@converter("SpaceToDepth")
def space_to_depth(layer: Layer, x: Value, *, blocksize: int, mode: str = "DCR") -> Any:
    return ops.space_to_depth(x, chosen("mode", mode, _BLOCK_ORDERS), blocksize)


@converter("ConstantOfShape")
def constant_of_shape(layer: Layer, shape: Value, *, value: NDArray[Any] | None = None) -> Any:
    value = np.zeros(1, np.float32) if value is None else value
    if value.size != 1:
        raise ValidationError(f"value must be a single number, but has {value.size}")
    return filled(shape, value.reshape(()), value.dtype)


@converter("Range")
def range_(layer: Layer, start: Value, limit: Value, delta: Value) -> Any:
    return ops.range(start, limit, delta, start.dtype)


def _diagonals(x: Value) -> Any:
    """For each place in the last two axes, how far it lies above the main diagonal."""
    return counting(size_of(x, -1)) - ops.unsqueeze(counting(size_of(x, -2)), [1])


@converter("EyeLike")
def eye_like(layer: Layer, x: Value, *, k: int, dtype: int = 0) -> Any:
    x.type.expect("the input", rank=2)
    return converted(ops.equal(_diagonals(x), k), element_type(dtype) if dtype else x.dtype)


@converter("Trilu")
def trilu(layer: Layer, x: Value, k: Value | None = None, *, upper: int) -> Any:
    keeps = ops.greater_equal if upper else ops.less_equal
    return ops.select(keeps(_diagonals(x), 0 if k is None else scalar(k)), x, fixed(0, x.dtype))


@converter("Pad")
def pad(
    layer: Layer,
    x: Value,
    pads: Any = None,
    value: Any = None,
    axes: Value | None = None,
    *,
    mode: str,
    paddings: Any = None,
) -> Any:
    chosen("mode", mode, dict.fromkeys(["constant", "reflect", "edge", "wrap"]))
    pads = integers(paddings if pads is None else pads)
    sides = ops.split(pads, 0, 2)
    if axes is not None:
        nothing, places = filled(vector_of(rank_of(x)), 0, dtypes.i64), ops.unsqueeze(axes, [1])
        sides = [ops.scatter_nd_update(nothing, places, side) for side in sides]
    if mode == "constant":
        if isinstance(value, Value):
            value = None if is_empty(value) else scalar(value)
        return ops.pad(x, *sides, "constant", value)
    if may_be_negative(pads):  # what is cropped is not copied
        x = ops.pad(x, *(ops.minimum(side, 0) for side in sides))
        sides = [ops.maximum(side, 0) for side in sides]
    return _wrapped(x, *sides) if mode == "wrap" else ops.pad(x, *sides, mode)


def _wrapped(x: Value, begin: Value, end: Value) -> Any:
    if not begin.shape.admits([x.type.ndim]):
        raise ValidationError(f"needs two pads for each axis of {x.type}")
    for axis in range(x.type.ndim):
        before, after, size = element_of(begin, axis), element_of(end, axis), size_of(x, axis)
        if (before, after) != (0, 0):
            x = ops.checked_gather(x, counting(size + after, -before) % size, axis)
    return x
