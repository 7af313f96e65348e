"""Slicing, gathering and scattering. A negative index is an error in all but STRIDED_SLICE."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.circle.operators.shapes import has_one_per_axis, zeros
from opweave.formats.circle.registry import Layer, converter, direct
from opweave.formats.importing import Size, converted, element_of, not_negative, size_of, vector_of
from opweave.ir import Value, dims, dtypes

_TO_THE_END = -1
_MASK_BITS = 32
_MASKS = {
    "begin_mask": "beginMask",
    "end_mask": "endMask",
    "new_axis_mask": "newAxisMask",
    "shrink_axis_mask": "shrinkAxisMask",
    "ellipsis_mask": "ellipsisMask",
}

direct("GATHER_ND", 2, lambda x, indices: ops.gather_nd(x, not_negative(indices)))


@converter("GATHER", "GatherOptions")
def gather(layer: Layer, x: Value, indices: Value) -> Any:
    return ops.checked_gather(x, not_negative(indices), layer.options.axis, layer.options.batchDims)


@converter("EMBEDDING_LOOKUP")
def embedding_lookup(layer: Layer, indices: Value, table: Value) -> Any:
    rows = ops.checked_gather(table, not_negative(indices), 0)
    return converted(rows, layer.output.dtype) if dtypes.is_float(table.dtype) else rows


@converter("ONE_HOT", "OneHotOptions")
def one_hot(layer: Layer, indices: Value, depth: Value, on: Value, off: Value) -> Any:
    on, off = (each if each.shape.rank == 0 else ops.reshape(each, []) for each in (on, off))
    return ops.one_hot(indices, depth, on, off, layer.options.axis)


@converter("REVERSE_SEQUENCE", "ReverseSequenceOptions")
def reverse_sequence(layer: Layer, x: Value, lengths: Value) -> Any:
    return ops.reverse_sequence(x, lengths, layer.options.batchDim, layer.options.seqDim)


@converter("WHERE")
def where(layer: Layer, condition: Value) -> Any:
    return ops.transpose(ops.non_zero(condition, layer.output.dtype), [1, 0])


@converter("UNIQUE")
def unique(layer: Layer, x: Value) -> Any:
    x.type.expect("the input", rank=1)
    index_type = layer.operator.outputs[-1].dtype
    distinct, _, which, _ = ops.unique(x, sorted=False, index_element_type=index_type)
    return distinct, which


@converter("SCATTER_ND")
def scatter_nd(layer: Layer, indices: Value, updates: Value, shape: Value) -> Any:
    if indices.dtype != shape.dtype or indices.dtype not in (dtypes.i32, dtypes.i64):
        raise ValidationError(
            f"indices and shape must both be i32 or both i64, "
            f"but are {indices.type} and {shape.type}"
        )
    return ops.scatter_nd_update(zeros(shape, updates.dtype), not_negative(indices), updates, "sum")


@converter("SPARSE_TO_DENSE")
def sparse_to_dense(layer: Layer, indices: Value, shape: Value, values: Value, rest: Value) -> Any:
    rows = indices if indices.type.ndim == 2 else ops.reshape(indices, [-1, 1])
    updates = ops.broadcast(values, vector_of(size_of(rows, 0)))
    return ops.scatter_nd_update(ops.broadcast(rest, shape), not_negative(rows), updates)


def _segments(reduction: str, x: Value, ids: Value, count: Size) -> Any:
    """Reduce the slices of `x` that have the same id."""
    least, greatest = dtypes.extremes(x.dtype)
    if dtypes.is_float(x.dtype):  # LiteRT leaves finite numbers in an empty segment
        greatest = float(dtypes.float_info(x.dtype).max)
        least = -greatest
    neutral = {"sum": 0, "prod": 1, "max": least, "min": greatest}[reduction]
    shape = vector_of(count, *(size_of(x, axis) for axis in range(ids.type.ndim, x.type.ndim)))
    empty = ops.broadcast(ops.constant(neutral, x.dtype, trainable=False), shape)
    return ops.scatter_nd_update(empty, ops.unsqueeze(ids, [-1]), x, reduction)


@converter("SEGMENT_SUM")
def segment_sum(layer: Layer, x: Value, ids: Value) -> Any:
    x.type.expect("the input", "numeric")
    ids.type.expect("the segment ids", "integer", rank=1)
    greatest = ops.reduce_max(ops.concat([ids, [-1]], 0), [0], True)
    return _segments("sum", x, not_negative(ids), element_of(greatest, 0) + 1)


def _unsorted_segments(reduction: str, layer: Layer, x: Value, ids: Value, count: Value) -> Any:
    x.type.expect("the input", "numeric")
    count.type.expect_single("the number of segments", "integer")
    # Slices with a negative id are dropped, by way of an extra first segment.
    total = element_of(ops.reshape(not_negative(count), [1]), 0) + 1
    reduced = _segments(reduction, x, ops.maximum(ids, -1) + 1, total)
    return ops.slice(reduced, [1], vector_of(total), [1])


for _reduction in ("sum", "prod", "max", "min"):
    converter(f"UNSORTED_SEGMENT_{_reduction.upper()}")(
        functools.partial(_unsorted_segments, _reduction)
    )


def _expect_one_per_axis(x: Value, **vectors: Value) -> int:
    """The rank of `x`, which each vector must have as its length."""
    rank = x.shape.rank
    for role, vector in vectors.items():
        vector.type.expect(role, "integer", rank=1)
        if not has_one_per_axis(vector, x):
            raise ValidationError(f"{role} needs an entry for each axis of {x.type}: {vector.type}")
        rank = vector.shape.static[0] if rank is None else rank
    return rank or 0


@converter("SLICE")
def slice_(layer: Layer, x: Value, begin: Value, size: Value) -> Any:
    spans = {}
    for axis in range(_expect_one_per_axis(x, begin=begin, size=size)):
        start, count, length = element_of(begin, axis), element_of(size, axis), size_of(x, axis)
        if (start, count) == (0, _TO_THE_END):
            continue
        if all(isinstance(each, int) for each in (start, count, length)):
            stop = length if count == _TO_THE_END else start + count
            if not 0 <= start <= stop <= length:
                raise ValidationError(
                    f"begin {start} and size {count} do not fit axis {axis} of {x.type}"
                )
            if stop - start < length:
                spans[axis] = start, stop
        elif isinstance(count, int) and count >= 0:
            # As a gather its shape is static, so the start may be data even under a trace.
            places = ops.range(0, count, 1, np.int64) + start
            x = ops.checked_gather(x, not_negative(places), axis)
        else:
            spans[axis] = _checked_span(start, count, length)
    if not spans:
        return x
    starts, stops = zip(*spans.values(), strict=True)
    return ops.slice(x, vector_of(*starts), vector_of(*stops), [1] * len(spans), list(spans))


def _checked_span(start: Size, count: Size, length: Size) -> tuple[Size, Size]:
    """A start and a stop that must lie within `length`, where Slice would clip them."""
    start = not_negative(vector_of(start))
    count = not_negative(ops.select(ops.equal(count, _TO_THE_END), length - start, count))
    return start, length - not_negative(length - start - count)


@converter("STRIDED_SLICE", "StridedSliceOptions")
def strided_slice(layer: Layer, x: Value, begin: Value, end: Value, strides: Value) -> Any:
    begin.type.expect("begin", "integer", rank=1)
    (entries,) = begin.shape.static
    if entries > _MASK_BITS:
        raise ValidationError(f"takes at most {_MASK_BITS} entries, but begin is {begin.type}")
    masks = {
        name: [getattr(layer.options, field) >> i & 1 for i in range(entries)]
        for name, field in _MASKS.items()
    }
    if layer.options.offset:
        end = end + _first_places(x, begin, strides, masks)
    entries_given = zip(begin.type.sizes, strides.type.sizes, strict=False)
    if any(dims.lower(start) < -1 and dims.lower(step) < 0 for start, step in entries_given):
        # Going back from before an axis, LiteRT finds nothing and StridedSlice the first element.
        far = ops.select(strides < 0, *np.array(dtypes.extremes(end.dtype), end.dtype))
        end = ops.select(np.array(masks["end_mask"], bool), far, end)
        end = ops.select(_first_places(x, begin, strides, masks) < 0, 0, end)
        masks["end_mask"] = [0] * entries
    return ops.strided_slice(x, begin, end, strides, **masks)


def _first_places(x: Value, begin: Value, strides: Value, masks: dict[str, list[int]]) -> Any:
    """Where each entry of a subscript starts, counted from the front of its axis."""
    kinds = list(zip(masks["ellipsis_mask"], masks["new_axis_mask"], strict=True))
    axis, sizes = 0, []
    for i, (ellipsis, new) in enumerate(kinds):
        sizes.append(1 if ellipsis or new else size_of(x, axis))
        axis = -kinds[i + 1 :].count((0, 0)) if ellipsis else axis + 1 - new
    size = converted(vector_of(*sizes), begin.dtype)
    backward = ops.convert(strides < 0, begin.dtype)
    first = ops.select(begin < 0, begin + size, begin)
    first = ops.minimum(ops.maximum(first, -backward), size - backward)
    return ops.select(np.array(masks["begin_mask"], bool), backward * (size - 1), first)


@converter("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(layer: Layer, x: Value, update: Value, starts: Value) -> Any:
    rank = _expect_one_per_axis(x, starts=starts)
    update.type.expect("the update", rank=rank)
    pairs = list(zip(update.shape, x.shape, strict=True))
    if any(dims.lower(side) > dims.upper(size) for side, size in pairs):
        raise ValidationError(f"the update {update.type} does not fit in {x.type}")
    # Trailing axes that the update fills need no indices.
    depth = max((axis + 1 for axis, pair in enumerate(pairs) if not dims.same(*pair)), default=0)
    if depth == 0:
        return update
    sides = [size_of(update, axis) for axis in range(depth)]
    room = vector_of(*(size_of(x, axis) - side for axis, side in enumerate(sides)))
    corner = vector_of(*(element_of(starts, axis) for axis in range(depth)))
    corner = ops.maximum(ops.minimum(corner, room), 0)
    return ops.scatter_nd_update(x, window_places(corner, sides), update)


def window_places(corners: Value, sides: Sequence[Size]) -> Any:
    """The coordinates `[..., *sides, depth]` in windows that start at `corners [..., depth]`."""
    steps = [ops.range(0, side, 1, np.int64) for side in sides]
    shape = vector_of(*sides, 1)
    offsets = [ops.broadcast(each, shape, [axis], "explicit") for axis, each in enumerate(steps)]
    return ops.unsqueeze(corners, list(range(-len(sides) - 1, -1))) + ops.concat(offsets, -1)
