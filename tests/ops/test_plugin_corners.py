"""Corners that generated cases seldom reach, against OpenVINO's CPU plugin."""

import itertools

import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave.conformance import OpCase
from opweave_jax import lower
from tests.ops.harness import assert_agree, results


@pytest.mark.parametrize(("end", "end_mask", "step"), [(-20, 0, -1), (0, 1, -2), (0, 0, -1)])
def test_a_strided_slice_back_from_before_its_axis_starts_at_the_first_element(
    end, end_mask, step, assert_matches_the_plugin
):
    arrays = [np.float32([1, 2, 3, 4]), [-5], [end], [step]]
    (found,) = assert_matches_the_plugin(
        "StridedSlice", arrays, begin_mask=[0], end_mask=[end_mask]
    )
    assert found.tolist() == ([] if (end, end_mask) == (0, 0) else [1])


def test_the_inferred_length_of_a_backward_slice_holds_for_every_size():
    x = ops.parameter([(0, 6)], np.int64)
    for begin, end in itertools.product(range(-7, 2), [-9, -4, 0]):
        y = ops.strided_slice(x, [begin], [end], [-1])
        for size in range(7):
            expected = np.arange(size)[max(begin, -size) : end : -1]
            assert y.shape.admits(expected.shape)
            assert ow.evaluate(ow.Graph([x], [y]), np.arange(size))[0].tolist() == expected.tolist()


@pytest.mark.parametrize("mode", ["nearest", "linear", "linear_onnx", "cubic"])
def test_an_axis_that_keeps_its_size_is_not_resampled(mode, assert_matches_the_plugin):
    image = np.arange(10, dtype=np.float32).reshape(1, 1, 2, 5) ** 2
    arrays = [image, np.float32([2, 1.15]), [2, 3]]
    assert_matches_the_plugin("Interpolate", arrays, mode=mode, shape_calculation_mode="scales")


@pytest.mark.parametrize("version", [0, 4])
def test_an_lstm_clips_its_gates_but_not_its_cell(version, openvino):
    one, weights = np.ones((1, 1), np.float32), np.ones((4, 1), np.float32)
    peepholes = [np.zeros(3, np.float32)] if version == 0 else []
    op = ow.op_class("LSTMCell", version)(hidden_size=1, clip=0.5)
    case = OpCase(op, [one, one, 5 * one, weights, weights, weights[:, 0], *peepholes])
    assert_agree(results(case), openvino.run(case.graph, case.inputs, "cpu"), case)


@pytest.mark.parametrize(
    ("name", "own"), [("MatrixNms", {}), ("MulticlassNms", {"iou_threshold": 0.5})]
)
def test_a_traced_suppression_is_right_with_few_eligible_boxes_and_with_many(name, own, openvino):
    rng = np.random.default_rng(0)
    corners = rng.random((1, 300, 2), np.float32)
    boxes = np.concatenate([corners, corners + 0.2], axis=-1)
    scores = (rng.permutation(300) / 300).astype(np.float32).reshape(1, 1, 300)
    op = ow.op_class(name)(score_threshold=0.9, sort_result_type="score", **own)
    case = OpCase(op, [boxes, scores])
    model = lower(case.graph, padded=True)
    for eligible in 29, 75, 76, 200:  # the shorter contest has 75 places
        inputs = [boxes, scores + np.float32(0.9 - (299.5 - eligible) / 300)]
        table, _, (count,) = model(*inputs)
        assert_agree([table[:count]], [openvino.run(case.graph, inputs, "cpu")[0]], op)
