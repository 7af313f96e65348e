"""What the ops of deployed models refuse, and how they treat edge cases."""

import itertools

import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave.conformance.choices import ELEMENT_TYPES
from opweave.ir import dtypes
from opweave_jax import lower


def real(*shape):
    return ops.parameter(shape)


def whole(*shape):
    return ops.parameter(shape, np.int32)


SSD = {"keep_top_k": [9], "nms_threshold": 0.5, "normalized": True}

REFUSALS = {
    "levels must be at least 2": lambda: ops.fake_quantize(real(2), 0, 1, 0, 1, 1),
    "variance must have 1 or 4": lambda: ops.prior_box([1, 1], [9, 9], {"variance": [1, 2]}),
    "aspect_ratio must be positive": lambda: ops.prior_box([1, 1], [9, 9], {"aspect_ratio": [0]}),
    "equally long": lambda: ops.prior_box_clustered([1, 1], [9, 9], {"width": [1]}),
    r"box_logits must have shape \[1,8\]": lambda: ops.detection_output(
        real(1, 12), real(1, 4), real(1, 2, 8), SSD
    ),
    "code_type must be": lambda: ops.detection_output(
        real(1, 8), real(1, 4), real(1, 2, 8), SSD | {"code_type": "polar"}
    ),
    r"boxes must have shape \[1,5,4\]": lambda: ops.non_max_suppression(
        real(1, 6, 4), real(1, 2, 5)
    ),
    "output_type must be i32 or i64": lambda: ops.non_zero(real(2), np.int8),
    r"updates must have shape \[2,4\]": lambda: ops.scatter_update(
        real(2, 3), whole(4), real(4, 2), 1
    ),
    r"shape of the slice, \[2\]": lambda: ops.slice_scatter(real(5), real(3), [0], [4], [2]),
    "axes must be distinct": lambda: ops.reverse_sequence(real(2, 2), whole(2), 0, -2),
    "cannot make 2 groups of 3": lambda: ops.shuffle_channels(real(1, 3), 1, 2),
    "equation must look like": lambda: ops.einsum([real(2)], "i->>i"),
    "takes 2 operands": lambda: ops.einsum([real(2)], "i,j"),
    "must be distinct and occur": lambda: ops.einsum([real(2)], "i->ii"),
    "'j' stands for an axis of 3 and for one of 4": lambda: ops.einsum(
        [real(2, 3), real(4)], "ij,j"
    ),
    "need 14 channels": lambda: ops.region_yolo(real(1, 9, 2, 2), 4, 2, 2, True, [], 1, 3),
    "multiple of 4": lambda: ops.reorg_yolo(real(1, 4, 3, 2), [2]),
    "must have 2 entries": lambda: ops.adaptive_avg_pool(real(1, 1, 4, 4), [2]),
    "grid must have shape": lambda: ops.grid_sample(real(1, 1, 2, 2), real(1, 2, 2, 3)),
    "rois must have shape": lambda: ops.roi_pooling(real(1, 1, 2, 2), real(3, 4), [1, 1], 1),
    "a last axis of 2": lambda: ops.dft(real(4, 3), [0]),
    "a frame of 8 does not fit": lambda: ops.stft(real(5), real(4), 8, 2, False),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_bad_node_is_refused_with_the_rule(message):
    with pytest.raises(ow.ValidationError, match=message):
        REFUSALS[message]()


OUT_OF_RANGE = {
    "ScatterUpdate": lambda i: ops.scatter_update([1.0, 2.0], i, [3.0], 0),
    "ScatterElementsUpdate": lambda i: ops.scatter_elements_update([1.0, 2.0], i, [3.0], 0),
    "ReverseSequence": lambda i: ops.reverse_sequence([[1.0, 2.0]], i, 0, 1),
    "CTCGreedyDecoderSeqLen": lambda i: ops.ctc_greedy_decoder_seq_len(np.ones((1, 2, 2)), i)[0],
    "ROIAlign": lambda i: ops.roi_align([[[[1.0]]]], [[0, 0, 1, 1]], i, 1, 1, 1, 1, "avg"),
}


@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_an_index_out_of_range_is_an_error(name):
    index = whole(1)
    graph = ow.Graph([index], [OUT_OF_RANGE[name](index)])
    for run in lambda x: ow.evaluate(graph, x), lower(graph):
        with pytest.raises(ow.EvaluationError, match=rf"{name}.*must lie in"):
            run(np.int32([3]))


def test_named_dimensions_carry_through():
    assert str(ops.einsum([real("b", "t", 4), real(4, 8)], "...i,ij").shape) == "[b,t,8]"
    found = ops.detection_output(real("b", 8), real("b", 4), real(1, 2, 8), SSD)
    assert str(found.shape) == "[1,1,9*b,7]"


def test_a_shift_that_is_too_far_moves_every_bit_out():
    counts = whole(3)
    outputs = [ops.bitwise_left_shift(-5, counts), ops.bitwise_right_shift([5, -5, -5], counts)]
    graph, far = ow.Graph([counts], outputs), np.int32([32, 33, -1])
    for results in ow.evaluate(graph, far), lower(graph)(far):
        assert [each.tolist() for each in results] == [[0, 0, 0], [0, -1, -1]]


def test_every_pair_of_types_is_promoted_as_in_openvino():
    ov = pytest.importorskip("openvino")

    def theirs(types, shapes, flags):
        kinds = (getattr(ov.Type, dtypes.name(each)) for each in types)
        inputs = [ov.op.Parameter(t, ov.Shape(s)) for t, s in zip(kinds, shapes, strict=True)]
        try:
            node = ov.opset16.convert_promote_types(*inputs, *flags)
        except RuntimeError:
            return None
        return node.get_output_element_type(0).to_string()

    def ours(types, shapes, flags):
        try:
            outputs = ops.convert_promote_types(*map(ops.parameter, shapes, types), *flags)
        except ow.ValidationError:
            return None
        return dtypes.name(outputs[0].dtype)

    pairs = itertools.product(ELEMENT_TYPES, repeat=2)
    flags = list(itertools.product([False, True], repeat=2))
    for case in itertools.product(pairs, [([2], [2]), ([2], [])], flags):
        assert ours(*case) == theirs(*case), case
