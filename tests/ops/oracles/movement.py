"""Oracles for ops that move data."""

import numpy as np

from opweave.conformance import OpCase
from opweave.ops import blocks, gathering, padding, repetition, scattering, slicing
from tests.ops.oracles import has_nan, instead_of_openvino, is_empty


@instead_of_openvino(gathering.CheckedGather, why="it has no such op")
def checked_gather(op, *inputs):
    return OpCase(gathering.Gather8(**op.attributes), inputs)


@instead_of_openvino(
    scattering.ScatterNDUpdate15,
    why="whether NaN wins depends on the order of its operands",
    when=lambda case: case.op.reduction in ("min", "max") and has_nan(case),
)
def scatter_extremes(op, data, indices, updates):
    result, better = data.copy(), np.minimum if op.reduction == "min" else np.maximum
    for place in np.ndindex(indices.shape[:-1]):
        result[*indices[place]] = better(result[*indices[place]], updates[place])
    return result


@instead_of_openvino(
    blocks.SpaceToBatch,
    why="its reference kernel reads int32 blocks and pads as if they were int64",
    when=lambda case: case.arrays[1].dtype == np.int32,
)
def space_to_batch(op, data, *vectors):
    return OpCase(op, [data, *(vector.astype(np.int64) for vector in vectors)])


@instead_of_openvino(
    repetition.Tile,
    why="it crashes on empty data, and on an empty list of repeats",
    when=lambda case: is_empty(case) or case.arrays[1].size == 0,
)
def tile(op, data, repeats):
    return np.tile(data, np.maximum(repeats, 0))


@instead_of_openvino(padding.Pad1, why="it refuses to reflect an empty axis by 0", when=is_empty)
def pad(op, data, begin, end, value=0):
    return np.full(data.shape + begin + end, value, data.dtype)


@instead_of_openvino(
    slicing.StridedSlice, why="going backwards, it finds an element in an empty axis", when=is_empty
)
def strided_slice(op, data, begin, end, strides):
    def entry(i):
        if op.ellipsis_mask[i] or op.new_axis_mask[i]:
            return ... if op.ellipsis_mask[i] else None
        start, stop = None if op.begin_mask[i] else begin[i], None if op.end_mask[i] else end[i]
        return begin[i] if op.shrink_axis_mask[i] else slice(start, stop, strides[i])

    return data[*map(entry, range(len(begin)))]
