"""Reading label sequences off the scores of a network trained with the CTC loss."""

from opweave.errors import ValidationError
from opweave.ir import DType, Indices, Limit, Op, TensorType, dims, dtypes, register
from opweave.kernels import Array, Kernels
from opweave.ops.expectations import expect_shape
from opweave.ops.positions import (
    before_first,
    count_true,
    expect_index_type,
    first_greatest,
    iota,
    pick,
    true_first,
)


def _best_path(
    k: Kernels, scores: Array, live: Array, blank: Array | int, merge_repeated: bool
) -> tuple[Array, Array]:
    """The labels of `[batch, time, classes]` scores, padded with -1, and how many each row has."""
    labels = first_greatest(k, scores)[..., 0]
    kept = live & (labels != blank)
    if merge_repeated:
        kept = kept & (labels != k.pad(labels, [(0, 0), (1, -1)], -1))
    count = count_true(k, kept)
    real = iota(k, labels.shape[1]) < count[:, None]
    return k.xp.where(real, pick(k, labels, true_first(k, kept)), -1), count


def _expect_scores(data: TensorType) -> None:
    data.expect("data", "float", rank=3)
    if data.shape.rank and data.shape[2] == 0:
        raise ValidationError(f"data must score at least one class, but is {data}")


@register("CTCGreedyDecoder", 0)
class CTCGreedyDecoder(Op):
    """The best class at each step of `[time, batch, classes]` scores, without blanks and repeats.

    The last class is the blank. A sequence ends at the first zero of its mask. The result is
    `[batch, time, 1, 1]`, padded with -1.

    >>> scores = np.eye(3, dtype="f4")[[1, 1, 2, 1, 0], None]
    >>> print(ops.ctc_greedy_decoder(scores, np.ones((5, 1))).constant.ravel())
    [ 1.  1.  0. -1. -1.]
    """

    ctc_merge_repeated: bool = True

    signature = "data, sequence_mask, merge_repeated=ctc_merge_repeated"
    settings = ("sequence_mask",)
    codomain = (-1, None)

    def infer(self, data: TensorType, sequence_mask: TensorType) -> TensorType:
        _expect_scores(data)
        sequence_mask.expect("sequence_mask", rank=2)
        if (shared := sequence_mask.shape.merge(data.shape[:2])) is None:
            raise ValidationError(
                f"sequence_mask {sequence_mask.shape} must match the time and batch of {data}"
            )
        return data.with_shape([shared[1], shared[0], 1, 1])

    def infer_unranked(self, *inputs: TensorType) -> TensorType:
        return inputs[0].with_shape([None, None, 1, 1])

    def compute(self, k: Kernels, data: Array, sequence_mask: Array) -> Array:
        live = before_first(k, ~k.cast(sequence_mask.mT, dtypes.boolean))
        scores = k.xp.moveaxis(data, 0, 1)
        labels, _ = _best_path(k, scores, live, data.shape[2] - 1, self.ctc_merge_repeated)
        return labels[:, :, None, None]


@register("CTCGreedyDecoderSeqLen", 6)
class CTCGreedyDecoderSeqLen(Op):
    """The best class at each step of `[batch, time, classes]` scores, without blanks and repeats.

    The outputs are the labels, padded with -1, and their number in each sequence. Unless
    `blank_index` says otherwise, the last class is the blank.

    >>> labels, count = ops.ctc_greedy_decoder_seq_len(np.eye(3)[None, [1, 1, 2, 1, 0]], [4])
    >>> print(labels.constant, count.constant)
    [[ 1  1 -1 -1 -1]] [2]
    """

    merge_repeated: bool = True
    classes_index_type: DType = dtypes.i32
    sequence_length_type: DType = dtypes.i32

    def infer(
        self, data: TensorType, sequence_length: TensorType, blank_index: TensorType | None = None
    ) -> list[TensorType]:
        _expect_scores(data)
        sequence_length.expect("sequence_length", "integer", rank=1)
        if blank_index:
            blank_index.expect_single("blank_index", "integer")
        expect_index_type("classes_index_type", self.classes_index_type)
        expect_index_type("sequence_length_type", self.sequence_length_type)
        batch, time, _ = data.shape if data.shape.rank else [dims.UNKNOWN] * 3
        shared = expect_shape("sequence_length", sequence_length, [batch])
        labels = TensorType(self.classes_index_type, [*shared, time])
        return [labels, TensorType(self.sequence_length_type, shared)]

    def limits(self, data: TensorType, *others: TensorType) -> list[Limit]:
        time = data.shape.static[1]
        return [Limit(1, 0, time, f"sequence_length must lie in 0..{time}")]

    def compute(
        self, k: Kernels, data: Array, sequence_length: Indices, blank_index: Indices | None = None
    ) -> tuple[Array, Array]:
        live = iota(k, data.shape[1]) < k.as_index(sequence_length)[:, None]
        blank = data.shape[2] - 1 if blank_index is None else k.as_index(blank_index)
        return _best_path(k, data, live, blank, self.merge_repeated)
