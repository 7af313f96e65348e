"""Transposes sink until they cancel, and results do not change."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import opweave as ow
from opweave import ops
from opweave.conformance import graphs
from opweave.ir.printing import is_automatic
from opweave.passes.folding import fold_constants
from opweave.passes.layout import sink_transposes, to_channels_last

RNG = np.random.default_rng(0)
RESIZE = ow.op_class("Resize")(mode="linear_onnx", shape_calculation_mode="sizes")


def reals(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def transposes(graph):
    return sum(node.op.name == "Transpose" for node in fold_constants(graph).nodes)


def assert_same_results(before, after, *inputs):
    for found, expected in zip(
        ow.evaluate(after, *inputs), ow.evaluate(before, *inputs), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True)


LAYERS = {
    "unary": ops.relu,
    "bias": lambda y: y + reals(4, 1, 1),
    "residual": lambda y: y * ops.sigmoid(y),
    "prelu": lambda y: ops.prelu(y, reals(4)),
    "concat": lambda y: ops.concat([y, y], -3),
    "split": lambda y: ops.variadic_split(y, 1, [1, 3])[1],
    "softmax": lambda y: ops.softmax(y, 1),
    "mean": lambda y: y - ops.reduce_mean(y, [2, 3], keep_dims=True),
    "mvn": lambda y: ops.mvn(y, [2, 3]),
    "pad": lambda y: ops.pad(y, [0, 0, 1, 0], [0, 1, 0, 2], "edge"),
    "slice": lambda y: ops.slice(y, [0, 1], [2, 3], [1, 1]),
    "resize": lambda y: ops.interpolate(y, [7, 9], "linear_onnx", "sizes", axes=[2, 3]),
    "onnx resize": lambda y: RESIZE(y, [7, 9], [2, 3]),
    "onnx crop": lambda y: RESIZE(y, [7, 9], [2, 3], [0.1, 0.2, 0.9, 0.7]),
}


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_a_pair_of_transposes_cancels_across_a_layer(layer):
    x = ops.parameter(["n", 5, 6, 4])
    graph = ow.Graph([x], [ops.transpose(layer(ops.transpose(x, [0, 3, 1, 2])), [0, 2, 3, 1])])
    sunk = sink_transposes(graph)
    assert transposes(sunk) == 0
    assert_same_results(graph, sunk, reals(2, 5, 6, 4))


def test_a_channels_first_network_keeps_one_transpose_at_its_input():
    x = ops.parameter([1, 3, 8, 8])
    y = ops.convolution(x, reals(4, 3, 3, 3), auto_pad="same_upper")
    y = ops.relu(ops.batch_norm_inference(y, reals(4), reals(4), reals(4), np.ones(4), 1e-5))
    y = y + ops.group_convolution(y, reals(4, 1, 1, 3, 3), auto_pad="same_upper")
    y, _ = ops.max_pool(y, [2, 2], kernel_shape=[2, 2])
    graph = ow.Graph([x], [ops.reduce_mean(y, [2, 3])])
    moved = to_channels_last(graph)
    assert transposes(moved) == 1
    assert_same_results(graph, moved, reals(1, 3, 8, 8))


def test_sinking_never_adds_transposes():
    x = ops.parameter([2, 3])
    y = ops.transpose(x, [1, 0])
    assert transposes(sink_transposes(ow.Graph([x], [ops.relu(y), ops.exp(y)]))) == 1


def test_a_name_stays_with_the_contents_that_it_had():
    x = ops.parameter([2, 3], name="x")
    inner = ops.relu(ops.transpose(x, [1, 0]) + ops.constant(reals(3, 1), name="b"), name="inner")
    outer = ops.transpose(inner, [1, 0], name="outer")
    graph = ow.Graph([x], {"y": ops.exp(outer)})
    moved = ow.optimize(graph)
    values = [value for node in moved.nodes for value in node.outputs]
    assert {value.name for value in values if not is_automatic(value)} == {"x", "b", "outer"}
    assert_same_results(graph.with_outputs("outer"), moved.with_outputs("outer"), reals(2, 3))


@given(graphs())
def test_the_layout_changes_no_result(case):
    assert_same_results(case.graph, to_channels_last(case.graph), *case.inputs)
