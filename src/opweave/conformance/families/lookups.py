"""Cases for embeddings, segments, transcripts and colour conversions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave.conformance.case import OpCase
from opweave.conformance.generators import OpDraw, generates
from opweave.ir import dtypes
from opweave.ops import colours, embeddings, segments, transcripts


def _alike(draw: OpDraw, *indices: Any) -> list[Any]:
    """Index arrays that share a type."""
    dtype = draw.index_type()
    return [np.array(each, dtype) for each in indices]


def _rising(draw: OpDraw, count: int, most: int) -> Any:
    return np.sort(draw.rng().integers(0, most + 1, count))


def _bags(draw: OpDraw, shape: Sequence[int], *structure: Any) -> OpCase:
    table = draw.array(draw.dtype("numeric"), [draw.size(5) or 1, *draw.shape(1, 2, most=3)])
    indices = [draw.rng().integers(0, len(table), shape), *structure]
    averages = draw.has("reduction") and draw.attribute("reduction") == "mean"
    weights = [draw.array(table.dtype, shape)] if draw.one_in(2) and not averages else []
    if structure and (weights or draw.one_in(2)):
        indices.append(draw.integer(-draw.has("reduction"), len(table) - 1))
    return draw.case(table, *_alike(draw, *indices), *weights)


@generates(embeddings.EmbeddingBagOffsetsSum)
def embedding_bag_offsets(draw: OpDraw) -> OpCase:
    count = draw.size(6)
    return _bags(draw, [count], _rising(draw, draw.size(), count))


@generates(embeddings.EmbeddingBagPackedSum)
def embedding_bag_packed(draw: OpDraw) -> OpCase:
    return _bags(draw, draw.shape(2, 2))


@generates(embeddings.EmbeddingSegmentsSum)
def embedding_segments_sum(draw: OpDraw) -> OpCase:
    count, bags = draw.size(6), draw.size() or 1
    return _bags(draw, [count], _rising(draw, count, bags - 1), bags)


@generates(segments.SegmentMax)
def segment_max(draw: OpDraw) -> OpCase:
    data, count = draw.tensor("numeric", 1, 3), draw.size(5)
    # Without empty segments, since the lowest float would swamp any sum that a test takes.
    dense = draw.smooth and draw.attribute("fill_mode") == "lowest"
    ids = np.arange(len(data)) // 2 if dense else _rising(draw, len(data), count)
    return draw.case(data, *_alike(draw, ids, min(count, ids[-1] + 1) if dense else count))


@generates(segments.SparseFillEmptyRows)
def sparse_fill_empty_rows(draw: OpDraw) -> OpCase:
    rows, columns = draw.size(5) or 1, draw.size() or 1
    places = draw.rng().permutation(rows * columns)[: draw.size(5)]
    indices = np.stack([places // columns, places % columns], axis=1)
    values = draw.array(draw.dtype("numeric"), [len(places)])
    return draw.case(values, *_alike(draw, [rows, columns], indices), draw.array(values.dtype, []))


@generates(transcripts.GatherTree)
def gather_tree(draw: OpDraw) -> OpCase:
    dtype, rng, shape = draw.dtype("numeric"), draw.rng(), draw.shape(3, 3)
    ids, parents = (rng.integers(0, max(most, 1), shape) for most in (6, shape[2]))
    lengths = rng.integers(0, shape[0] + 2, shape[1])
    nudge = 0.25 * draw.smooth  # numbers that are truncated or compared must not lie on a step
    others = (x + nudge for x in (parents, lengths, draw.integer(0, 6)))
    return draw.case(*(np.array(x).astype(dtype) for x in (ids, *others)))


@generates(transcripts.CTCLoss)
def ctc_loss(draw: OpDraw) -> OpCase:
    batch, steps, classes, rng = draw.size(3), draw.size(8) or 1, draw.size(3) + 2, draw.rng()
    logits = draw.uniform(draw.dtype("float"), [batch, steps, classes], -3, 3)
    blank = [draw.integer(0, classes - 1)] if draw.one_in(2) else []
    labels = rng.choice(np.delete(np.arange(classes), blank or -1), [batch, steps])
    heard = rng.integers((steps + 1) // 2, steps + 1, batch)
    written = rng.integers(0, heard * 2 // 3 + 1)
    return draw.case(logits, *_alike(draw, heard, labels, written, *blank))


@generates(colours.FromYUV)
def from_yuv(draw: OpDraw) -> OpCase:
    dtype = draw.dtype("numeric")
    dtype = dtype if dtypes.is_float(dtype) else np.dtype(np.uint8)
    batch, down, across = draw.size(2), draw.size(3), draw.size(3)
    shapes = [[batch, 3 * down, 2 * across, 1]]
    if draw.one_in(2):
        planes = len(draw.op_class.declared_inputs()) - 1
        shapes = [[batch, 2 * down, 2 * across, 1]] + [[batch, down, across, 2 // planes]] * planes
    return draw.case(*(draw.uniform(dtype, shape, 0, 255) for shape in shapes))
