"""A graph's fallback runs when the inputs give one named dimension two sizes."""

import pickle

import jax
import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave_jax import lower


@pytest.fixture
def graph():
    """Both outputs are certain only if the two sizes are one."""
    a, b = ops.parameter(["n"], name="a"), ops.parameter(["m"], name="b")
    weighted = ops.concat([a, b], 0) * ops.constant(2.0, name="w", trainable=True)
    general = ow.Graph([a, b], [ops.shape_of(b) - ops.shape_of(a), weighted])
    return general.with_input_shapes({"b": ["n"]}).with_fallback(general)


@pytest.mark.parametrize(
    "change", [lambda g: g, ow.optimize, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_inputs_that_disagree_get_the_right_result(graph, change):
    graph = change(graph)
    assert graph.outputs[0].constant == [0]
    for run in lambda *inputs: ow.evaluate(graph, *inputs), lower(graph):
        assert run([1], [2])[0].tolist() == [0]
        assert run([1], [2, 3, 4])[0].tolist() == [2]


def test_the_fallback_takes_the_same_params(graph):
    model = lower(graph)
    assert jax.grad(lambda p: model.apply(p, [1], [2, 3])[1].sum())(model.params)["w"] == 6


def test_without_a_fallback_the_disagreement_is_an_error(graph):
    with pytest.raises(ow.EvaluationError, match="'n' is 1 in input 'a', but 2 in input 'b'"):
        ow.evaluate(graph.with_fallback(None), [1], [2, 3])


def test_a_fallback_that_fails_too_reports_both_faults():
    a, b = ops.parameter(["n"], name="a"), ops.parameter(["m"], name="b")
    general = ow.Graph([a, b], [ops.add(a, b, name="sum")])
    graph = general.with_input_shapes({"b": ["n"]}).with_fallback(general)
    with pytest.raises(ow.EvaluationError, match=r"'n' is 2 in input 'a'.*Add-1 'sum'"):
        ow.evaluate(graph, np.ones(2), np.ones(3))


def test_a_value_without_a_name_of_its_own_is_found_in_the_fallback():
    a, b = ops.parameter(["n"], name="a"), ops.parameter(["m"], name="b")
    once = ops.negative(b, name="shared")
    general = ow.Graph([a, b], [a, ops.negative(once, name="shared") + 1])
    graph = general.with_input_shapes({"b": ["n"]}).with_fallback(general)
    for place in graph.value("%shared"), "%shared":
        assert ow.evaluate(graph.with_outputs(place), [1], [2, 3])[-1].tolist() == [-2, -3]
        assert ow.evaluate(graph.cut(outputs=place), [1], [2, 3])[0].tolist() == [-2, -3]


def test_a_value_that_optimize_made_is_not_mistaken_for_one_of_the_fallback():
    a, b = ops.parameter(["n"], name="a"), ops.parameter(["m"], name="b")
    general = ow.Graph([a, b], {"x": a, "y": ops.relu(-(b * 1), name="hidden") * 2})
    graph = ow.optimize(general.with_input_shapes({"b": ["n"]}).with_fallback(general))
    assert ow.evaluate(graph.with_outputs("hidden"), [1], [-2, 3])["hidden"].tolist() == [2, 0]
    assert ow.evaluate(graph.with_outputs("%0"), [1], [2])["%0"].tolist() == [-2]
    with pytest.raises(ow.EvaluationError, match="'n' is 1 in input 'a', but 2"):
        ow.evaluate(graph.with_outputs("%0"), [1], [2, 3])
