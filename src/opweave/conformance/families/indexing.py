"""Cases for gathers, scatters and slices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave.conformance.case import OpCase
from opweave.conformance.generators import OpDraw, generates
from opweave.ir import dtypes
from opweave.ops import gathering, generation, scattering, slicing


@generates(gathering.Gather1)
def gather(draw: OpDraw) -> OpCase:
    data = draw.tensor(min_rank=1)
    axis = draw.integer(0, data.ndim - 1)
    batch = draw.integer(0, axis) if draw.has("batch_dims") else 0
    shape, size = [*data.shape[:batch], *draw.shape(0, 2)], data.shape[axis]
    if draw.op_class.version == 8:
        size += 2 * draw.one_in(3)  # only this version defines indices that are out of range
    if size == 0:
        shape.append(0)
    indices = draw.indices(shape, size, negative=draw.op_class.version not in (1, 7))
    if draw.extreme and draw.op_class.version == 8 and indices.size:
        indices.flat[0] = draw.choice(dtypes.extremes(indices.dtype))
    if batch < len(shape):
        batch = draw.either_end(batch, len(shape))
    return draw.case(data, indices, draw.either_end(axis, data.ndim), batch_dims=batch)


def _tuples(draw: OpDraw, leading: Sequence[int], sizes: Sequence[int]) -> Any:
    """Index tuples into axes of `sizes`. There are none if one of those is empty."""
    counts = [*leading, *draw.shape(0, 2), *[0] * (0 in sizes)]
    return draw.indices([*counts, len(sizes)], sizes)


@generates(gathering.GatherND8)
def gather_nd(draw: OpDraw) -> OpCase:
    data = draw.tensor(min_rank=1)
    batch = draw.integer(0, data.ndim - 1)
    sizes = data.shape[batch : draw.integer(batch + 1, data.ndim)]
    return draw.case(data, _tuples(draw, data.shape[:batch], sizes), batch_dims=batch)


@generates(gathering.GatherElements)
def gather_elements(draw: OpDraw) -> OpCase:
    data = draw.tensor(min_rank=1)
    shape, axis = list(data.shape), draw.axis(data.ndim)
    shape[axis] = shape[axis] and draw.size()
    return draw.case(data, draw.indices(shape, data.shape[axis]), axis=axis)


@generates(scattering.ScatterND)
def scatter_nd(draw: OpDraw) -> OpCase:
    data = draw.tensor(min_rank=1, max_rank=3)
    depth = draw.integer(0 if draw.empty else 1, data.ndim)
    indices = _tuples(draw, [], data.shape[:depth])
    updates = draw.array(data.dtype, [*indices.shape[:-1], *data.shape[depth:]])
    return draw.case(data, indices, updates)


@generates(generation.OneHot1)
def one_hot(draw: OpDraw) -> OpCase:
    depth, dtype = draw.integer(1, 4), draw.dtype()
    indices = draw.indices(draw.shape(0, 3), depth + 1, draw.has("negative_indices_mode"))
    on, off = (draw.array(dtype, []) for _ in range(2))
    return draw.case(indices, depth, on, off, axis=draw.axis(indices.ndim + 1))


def _spans(draw: OpDraw, count: int) -> list[Any]:
    """Starts, stops and steps, in one integer type. Most spans run the way of their step."""
    dtype = draw.index_type()
    spans = []
    for _ in range(count):
        step = draw.choice([1, -1, 2, -2, 3])
        ends = [draw.choice([0, 1, -3, -9]), draw.choice([9, -1, 2, 3])]
        if draw.extreme:
            far = draw.integer(0, 1)
            ends[far] = dtypes.extremes(dtype)[far]
        spans.append([*ends[:: 1 if (step > 0) != draw.one_in(8) else -1], step])
    return list(np.array(spans, dtype).reshape(count, 3).T.copy())


@generates(slicing.Slice)
def slice_(draw: OpDraw) -> OpCase:
    data = draw.tensor(min_rank=1)
    axes = draw.axes(data.ndim, at_least=1)
    return draw.case(data, *_spans(draw, len(axes)), *([] if draw.one_in(3) else [axes]))


@generates(slicing.StridedSlice)
def strided_slice(draw: OpDraw) -> OpCase:
    data = draw.tensor(min_rank=1)
    # Each entry of the subscript, with the size of the axis that it addresses.
    entries = [("shrink_axis" if n and draw.one_in(4) else "span", n) for n in data.shape]
    if draw.one_in(2):
        first = draw.integer(0, data.ndim)
        entries[first : draw.integer(first, data.ndim)] = [("ellipsis", 0)]
    else:
        del entries[draw.integer(1, data.ndim) :]
    while len(entries) < 5 and draw.one_in(4):
        entries.insert(draw.integer(0, len(entries)), ("new_axis", 0))

    begin, end, strides = _spans(draw, len(entries))
    for i, (kind, size) in enumerate(entries):
        if kind == "shrink_axis":
            begin[i] = draw.axis(size)
            end[i], strides[i] = begin[i] + 1, 1
    masks = {
        f"{name}_mask": [int(kind == name) for kind, _ in entries]
        for name in ("shrink_axis", "new_axis", "ellipsis")
    }
    for name in "begin_mask", "end_mask":
        masks[name] = [int(kind == "span" and draw.one_in(3)) for kind, _ in entries]
    return draw.case(data, begin, end, strides, **masks)


@generates(slicing.Reverse)
def reverse(draw: OpDraw) -> OpCase:
    data = draw.tensor(min_rank=1)
    if draw.attribute("mode") == "mask":
        return draw.case(data, draw.array(dtypes.boolean, [data.ndim]))
    return draw.case(data, [axis % data.ndim for axis in draw.axes(data.ndim)])
