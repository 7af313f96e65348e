"""Cases for the ops that search a tensor, or decode a sequence from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.conformance.case import OpCase
from opweave.conformance.generators import OpDraw, generates
from opweave.ir import DType, dtypes
from opweave.ops import decoding, finding


def _repetitive(draw: OpDraw) -> NDArray[Any]:
    """A tensor with few distinct elements, of which zero is one."""
    dtype, shape = draw.dtype(), draw.shape(0, 3)
    palette = np.append(draw.array(dtype, [draw.integer(1, 3)]), np.zeros(1, dtype))
    return np.asarray(palette[draw.rng().integers(0, len(palette), shape)])


@generates(finding.NonZero)
def non_zero(draw: OpDraw) -> OpCase:
    return draw.case(_repetitive(draw), output_type=draw.index_type())


@generates(finding.Unique)
def unique(draw: OpDraw) -> OpCase:
    data = _repetitive(draw)
    axis = [draw.axis(data.ndim)] if data.ndim and draw.one_in(2) else []
    types = {name: draw.index_type() for name in ("index_element_type", "count_element_type")}
    return draw.case(data, *axis, **types)


def _sorted(draw: OpDraw, dtype: DType, rows: list[int]) -> NDArray[Any]:
    numbers = draw.array(dtype, [*rows, draw.size(6)])
    numbers = np.where(numbers == numbers, numbers, np.zeros((), dtype))
    return np.sort(numbers.astype(dtypes.working_type(dtype))).astype(dtype)


@generates(finding.SearchSorted)
def search_sorted(draw: OpDraw) -> OpCase:
    values = draw.tensor("numeric", min_rank=1, max_rank=3)
    rows = [] if draw.one_in(2) else list(values.shape[:-1])
    return draw.case(_sorted(draw, values.dtype, rows), values, output_type=draw.index_type())


@generates(finding.Bucketize)
def bucketize(draw: OpDraw) -> OpCase:
    data = draw.tensor("numeric", max_rank=3)
    buckets = _sorted(draw, draw.dtype("numeric") if draw.one_in(3) else data.dtype, [])
    return draw.case(data, buckets, output_type=draw.index_type())


def _scores(draw: OpDraw) -> tuple[NDArray[Any], NDArray[Any]]:
    """Scores of `[batch, time, classes]`, and the length of each sequence."""
    shape = [draw.size(3), draw.size(6), draw.integer(1, 3)]
    lengths = draw.indices(shape[:1], shape[1] + 1, negative=False)
    return draw.array(draw.dtype("float"), shape), lengths


@generates(decoding.CTCGreedyDecoder)
def ctc_greedy_decoder(draw: OpDraw) -> OpCase:
    scores, lengths = _scores(draw)
    mask = np.arange(scores.shape[1])[:, None] < lengths
    return draw.case(scores.swapaxes(0, 1).copy(), mask.astype(scores.dtype))


@generates(decoding.CTCGreedyDecoderSeqLen)
def ctc_greedy_decoder_seq_len(draw: OpDraw) -> OpCase:
    scores, lengths = _scores(draw)
    blank = [np.array(draw.integer(0, scores.shape[2] - 1), lengths.dtype)] * draw.one_in(2)
    types = {name: draw.index_type() for name in ("classes_index_type", "sequence_length_type")}
    return draw.case(scores, lengths, *blank, **types)
