"""Cases for ops that reshape, join, repeat and pad, and for those that deal in shapes."""

import math

import numpy as np

from opweave.conformance.case import OpCase
from opweave.conformance.generators import OpDraw, generates
from opweave.ir import dtypes
from opweave.ops import blocks, generation, joining, padding, repetition, reshaping
from opweave.ops.traits import replaced


@generates(reshaping.Reshape)
def reshape(draw: OpDraw) -> OpCase:
    data, special_zero = draw.tensor(), draw.attribute("special_zero")
    kept = draw.integer(0, data.ndim) if special_zero else 0
    if special_zero and 0 in data.shape[kept:]:
        kept = data.ndim
    rest = draw.permutation([*data.shape[kept:], *[1] * draw.integer(0, 1)])
    cut = draw.integer(0, len(rest))
    rest[cut:] = [math.prod(rest[cut:])] if rest[cut:] else []
    if rest and 0 not in rest and draw.one_in(2):
        rest[draw.axis(len(rest))] = -1
    return draw.case(data, [*[0] * kept, *rest])


@generates(reshaping.Squeeze0)
def squeeze(draw: OpDraw) -> OpCase:
    data = draw.array(draw.dtype(), draw.shape(most=2))
    if draw.one_in(4):
        return draw.case(data)
    skips = draw.op_class is reshaping.Squeeze15 and draw.attribute("allow_axis_skip")
    return draw.case(data, [a for a in draw.axes(data.ndim) if skips or data.shape[a] == 1])


@generates(reshaping.Unsqueeze)
def unsqueeze(draw: OpDraw) -> OpCase:
    data, count = draw.tensor(max_rank=3), draw.integer(1, 2)
    return draw.case(data, draw.axes(data.ndim + count, at_least=count)[:count])


@generates(reshaping.Transpose)
def transpose(draw: OpDraw) -> OpCase:
    data = draw.tensor()
    return draw.case(data, [] if draw.one_in(6) else draw.permutation(range(data.ndim)))


@generates(joining.Concat)
def concat(draw: OpDraw) -> OpCase:
    dtype, shape = draw.dtype(), draw.shape(1)
    axis = draw.integer(0, len(shape) - 1)
    shapes = [replaced(shape, axis, draw.size()) for _ in range(draw.integer(1, 4))]
    return draw.case(
        *(draw.array(dtype, s) for s in shapes), axis=draw.either_end(axis, len(shape))
    )


@generates(joining.Splitting)
def split(draw: OpDraw) -> OpCase:
    shape, count, equal = draw.shape(1), draw.integer(1, 3), draw.has("num_splits")
    lengths = [draw.size(3)] * count if equal else [draw.size(3) for _ in range(count)]
    shape[axis := draw.axis(len(shape))] = sum(lengths)
    data = draw.array(draw.dtype(), shape)
    if equal:
        return draw.case(data, axis, num_splits=count)
    if draw.one_in(2):
        lengths[draw.axis(count)] = -1
    return draw.case(data, axis, lengths)


@generates(repetition.Tile)
def tile(draw: OpDraw) -> OpCase:
    repeats = [draw.size(3) or draw.choice([0, -1]) for _ in range(draw.integer(0, 4))]
    return draw.case(draw.tensor(max_rank=3), repeats)


@generates(repetition.Broadcast1)
def broadcast(draw: OpDraw) -> OpCase:
    dtype, target = draw.dtype(), draw.shape()
    mode = draw.choice(["numpy", "explicit", "bidirectional"][: 2 + (draw.op_class.version > 1)])
    if mode == "explicit":
        axes = sorted(axis % len(target) for axis in draw.axes(len(target)))
        return draw.case(draw.array(dtype, [target[a] for a in axes]), target, axes, mode=mode)
    data = draw.array(dtype, draw.broadcastable(target))
    return draw.case(data, target if mode == "numpy" else draw.broadcastable(target), mode=mode)


@generates(padding.Pad1)
def pad(draw: OpDraw) -> OpCase:
    data, mode = draw.tensor(min_rank=1), draw.attribute("pad_mode")
    crops = draw.op_class.version >= 12 and draw.one_in(2)
    begin, end = [], []
    for size in data.shape:
        most = {"constant": 2, "edge": 2 * (size > 0), "reflect": size - 1, "symmetric": size}[mode]
        begin.append(draw.integer(-size * crops, max(most, 0)))
        end.append(draw.integer(-(size + min(begin[-1], 0)) * crops, max(most, 0)))
    value = [draw.array(data.dtype, [])] if mode == "constant" and draw.one_in(2) else []
    return draw.case(data, *draw.index_array([begin, end]), *value)


@generates(blocks.DepthBlocks)
def depth_blocks(draw: OpDraw) -> OpCase:
    block, (batch, depth, *sizes) = draw.integer(1, 3), draw.shape(3, 4, most=2)
    if draw.op_class is blocks.DepthToSpace:
        shape = [batch, depth * block ** len(sizes), *sizes]
    else:
        shape = [batch, depth, *(size * block for size in sizes)]
    return draw.case(draw.array(draw.dtype(), shape), block_size=block)


@generates(blocks.BatchBlocks)
def batch_blocks(draw: OpDraw) -> OpCase:
    batch, *counts = draw.shape(2, 4, most=2)
    block = draw.integers(len(counts), 1, 3)
    whole = [count * side for count, side in zip(counts, block, strict=True)]
    begin = [draw.integer(0, size // 2) for size in whole]
    end = [draw.integer(0, max(size - 1, 0) // 2) for size in whole]
    if draw.op_class is blocks.SpaceToBatch:
        shape = [batch, *(size - b - e for size, b, e in zip(whole, begin, end, strict=True))]
    else:
        shape = [batch * math.prod(block), *counts]
    vectors = draw.index_array([[1, *block], [0, *begin], [0, *end]])
    return draw.case(draw.array(draw.dtype(), shape), *vectors)


@generates(generation.ShapeOf0)
def shape_of(draw: OpDraw) -> OpCase:
    return draw.case(draw.tensor(), output_type=draw.index_type())


@generates(generation.Range0)
def range_(draw: OpDraw) -> OpCase:
    dtype = draw.dtype("numeric")
    signed = dtypes.kind(dtype) != "unsigned"
    step = draw.choice([1, 2, 3, -1, -2][: 5 if signed else 3])
    ends = [*draw.integers(2, -9 * signed, 9), step]
    unit = draw.choice([1, 0.25, 0.1]) if dtypes.is_float(dtype) else 1
    return draw.case(*(np.array(end * unit, dtype) for end in ends), output_type=dtype)
