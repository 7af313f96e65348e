import functools
import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import opweave as ow
from opweave import ops
from opweave.conformance import Case, difference, graphs, sample_graphs
from opweave.ops.iteration import Chunks
from opweave_jax import lower
from tests.ops.harness import assert_agree, every_op, results, some_cases
from tests.passes.checks import op_names, optimized, weight
from tests.passes.test_recognition import SPELLINGS, x


@settings(max_examples=6 * settings().max_examples)
@given(graphs(max_layers=12))
def test_results_and_the_interface_are_kept(case):
    graph = ow.optimize(case.graph)
    assert graph.inputs == case.graph.inputs
    assert [(v.name, v.dtype, v.shape) for v in graph.outputs] == [
        (v.name, v.dtype, v.shape) for v in case.graph.outputs
    ]
    assert_agree(ow.evaluate(graph, *case.inputs), results(case), case)


@every_op
def test_every_op_keeps_its_results_in_every_element_type(op_class):
    for case in some_cases(op_class, 5):
        after = ow.evaluate(ow.optimize(case.graph), *case.inputs, xp=np)
        assert_agree(after, results(case), case)


def assert_same_gradients(case):
    def gradients(run):
        def loss(*inputs):
            return sum(jax.numpy.sin(y).sum() for y in run(*inputs))

        return jax.jit(jax.grad(loss, range(len(case.inputs))))(*case.inputs)

    # `lower` optimizes, so only `evaluate` can give the gradients of the graph as it was built.
    before = gradients(lambda *inputs: ow.evaluate(case.graph, *inputs))
    for found, wanted in zip(gradients(lower(ow.optimize(case.graph))), before, strict=True):
        assert difference(np.asarray(found), np.asarray(wanted), 1e-4) is None, case


def test_gradients_are_kept_on_random_graphs():
    changed = (case for case in sample_graphs(10) if ow.optimize(case.graph) is not case.graph)
    for case in itertools.islice(changed, settings().max_examples):
        assert_same_gradients(case)


def test_gradients_are_kept_by_recognition_and_absorption():
    layer = ops.convolution(ops.pad(x, [0, 0, 1], [0, 0, 1], "constant"), weight(4, 4, 3))
    normal = ops.batch_norm_inference(layer, *[weight(4)] * 4, 0.1)
    attention = ops.softmax(ops.matmul(x, x, transpose_b=True) / 30, -1) @ x
    data = np.random.default_rng(0).uniform(-4, 4, (2, 4, 6)).astype(np.float32)
    data[0, 0, :3] = -3, 0, 3  # the kinks of hswish
    for output in normal, attention, *(group[0] for group in SPELLINGS.values()):
        assert_same_gradients(Case(ow.Graph([x], [output]), [data]))


def test_bodies_are_optimized_at_any_depth():
    def branching(value, then):
        inner = ops.parameter([400])
        bodies = (ow.Graph([inner], [each]) for each in (then(inner), inner))
        return ops.if_op(ops.reduce_max(value, [0]) > 0, [value], *bodies)

    def innermost(value):
        return value * ops.sigmoid(value + 0) + ops.exp(weight(400))

    data = ops.parameter([400])
    graph = optimized([data], branching(data, lambda value: branching(value, innermost)))
    deepest = graph.outputs[0].node.op.then_body.outputs[0].node.op.then_body
    assert op_names(deepest) == ["Swish", "Add"]


def test_transposes_around_elementwise_ops_cancel():
    graph = optimized([x], ops.transpose(ops.relu(ops.transpose(x, [0, 2, 1])), [0, 2, 1]))
    assert op_names(graph) == ["Relu"]


@pytest.mark.parametrize("shape", [None, [None, None]])
def test_little_need_be_known_of_shapes(shape):
    data = ops.parameter(shape)
    value = ops.transpose(ops.transpose(ops.concat([ops.concat([data, data], 0), data], 0), []), [])
    value = ops.squeeze(ops.unsqueeze(value * ops.sigmoid(value * 1) @ weight(2, 2) * 2, [0]), [0])
    graph, array = ow.Graph([data], [ops.gather(ops.concat([value, value], 0), 0, 0)]), np.eye(2)
    np.testing.assert_allclose(
        *(ow.evaluate(g, array)[0] for g in (graph, ow.optimize(graph))), 1e-6
    )


def length(value):
    return ops.convert(ops.gather(ops.shape_of(value), 0, 0), np.float32)


def test_a_carried_value_may_outgrow_the_shape_that_its_body_declares():
    data, i, held = ops.parameter([2]), ops.parameter([], np.int64), ops.parameter([2])
    doubling = ow.Graph([i, held], [i < 9, ops.concat([held, held], 0) * length(held)])
    graph = ow.Graph([data], [ops.loop(2, True, [data], doubling, carried=1)])
    for run in functools.partial(ow.evaluate, ow.optimize(graph)), lower(graph):
        assert run([1, 1])[0].tolist() == [8] * 8


def test_a_body_follows_inputs_whose_shapes_were_freed():
    data, held, chunk = ops.parameter([2], name="data"), ops.parameter([2]), ops.parameter([1])
    branch = ow.Graph([held], [held * length(held)])
    step = ow.Graph([held, chunk], [held * length(held) + chunk])
    outputs = [
        ops.if_op(ops.reduce_max(data, [0]) > 0, [data], branch, branch),
        ops.tensor_iterator([data, [1.0, 0.0]], step, carried=1, sliced=[Chunks(axis=0)]),
    ]
    graph = ow.Graph([data], outputs).with_input_shapes({"data": [None]})
    for run in functools.partial(ow.evaluate, ow.optimize(graph)), lower(graph):
        assert [each.tolist() for each in run([1, 1, 1])] == [[3] * 3, [12] * 3]
