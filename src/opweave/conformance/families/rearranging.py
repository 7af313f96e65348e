"""Cases for the ops that write along an axis, or reorder what is on it."""

import numpy as np

from opweave.conformance.case import OpCase
from opweave.conformance.families.indexing import slice_
from opweave.conformance.generators import OpDraw, generates
from opweave.ops import matrices, reordering, slicing, updating


@generates(updating.ScatterUpdate)
def scatter_update(draw: OpDraw) -> OpCase:
    data = draw.tensor(min_rank=1, max_rank=3)
    axis = draw.integer(0, data.ndim - 1)
    before, size, after = data.shape[:axis], data.shape[axis], data.shape[axis + 1 :]
    indices = draw.indices(draw.shape(0, 2, 3) if size else [0], size, negative=False)
    updates = draw.array(data.dtype, [*before, *indices.shape, *after])
    return draw.case(data, indices, updates, draw.either_end(axis, data.ndim))


@generates(updating.ScatterElementsUpdate3)
def scatter_elements_update(draw: OpDraw) -> OpCase:
    mean = draw.has("reduction") and draw.attribute("reduction") == "mean"
    data = draw.tensor("numeric" if mean else "any", min_rank=1, max_rank=3)
    shape, axis = [size and draw.integer(1, size) for size in data.shape], draw.axis(data.ndim)
    shape[axis] = shape[axis] and draw.size()
    indices = draw.indices(shape, data.shape[axis], negative=draw.has("reduction"))
    return draw.case(data, indices, draw.array(data.dtype, shape), axis)


@generates(updating.SliceScatter)
def slice_scatter(draw: OpDraw) -> OpCase:
    reading = slice_(OpDraw(slicing.Slice, draw.integer, draw.element_types, "smooth"))
    data, *spans = reading.arrays
    shapes = data.shape, reading.graph.outputs[0].shape.static
    return draw.case(*(draw.array(data.dtype, shape) for shape in shapes), *spans)


@generates(reordering.Roll)
def roll(draw: OpDraw) -> OpCase:
    data = draw.tensor(min_rank=1)
    axes = [draw.axis(data.ndim) for _ in range(draw.integer(1, 3))]
    shift = draw.integer(-9, 9) if draw.one_in(3) else draw.integers(len(axes), -9, 9)
    return draw.case(data, shift, axes)


@generates(reordering.ReverseSequence)
def reverse_sequence(draw: OpDraw) -> OpCase:
    data = draw.tensor(min_rank=2)
    batch, time = draw.axes(data.ndim, at_least=2)[:2]
    lengths = draw.indices([data.shape[batch]], data.shape[time] + 1, negative=False)
    return draw.case(data, lengths, batch_axis=batch, seq_axis=time)


@generates(reordering.ShuffleChannels)
def shuffle_channels(draw: OpDraw) -> OpCase:
    shape, group = draw.shape(1, most=3), draw.choice([2, 3, 1])
    axis = draw.axis(len(shape))
    shape[axis] = group * draw.integer(1, 3)
    return draw.case(draw.array(draw.dtype(), shape), axis=axis, group=group)


@generates(reordering.ExtractImagePatches)
def extract_image_patches(draw: OpDraw) -> OpCase:
    sizes, strides, rates = (draw.integers(2, 1, most) for most in (3, 3, 2))
    extent = [(n - 1) * gap + draw.integer(1, 4) for n, gap in zip(sizes, rates, strict=True)]
    image = draw.array(draw.dtype(), [draw.size(2), draw.size(2), *extent])
    return draw.case(image, sizes=sizes, strides=strides, rates=rates)


@generates(matrices.Eye)
def eye(draw: OpDraw) -> OpCase:
    index_type = draw.index_type()
    numbers = [[draw.size()], draw.size(), draw.integer(-4, 4), draw.shape(1, 2, 2)]
    inputs = [np.array(each, index_type) for each in numbers[: draw.integer(3, 4)]]
    return draw.case(*inputs, output_type=draw.dtype())
