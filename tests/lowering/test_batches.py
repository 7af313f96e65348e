"""A large batch is run in parts, and only where that changes nothing."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import opweave as ow
from opweave import ops
from opweave_jax import batches, lower, streams


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(batches, "_MAX_BYTES", 2 * 4 * 6 * 6 * 4)
    monkeypatch.setattr(batches, "_MIN_ROW_BYTES", 0)


def rows(x):
    return ops.gather(ops.shape_of(x), [0], 0)


def filtered(x):
    return ops.relu(ops.convolution(x, np.linspace(-1, 1, 16, dtype="f4").reshape(4, 4, 1, 1)))


BY_ROWS = {
    "layers": lambda x: ops.softmax(ops.reduce_mean(filtered(x) + x, [2, 3]), 1),
    "reshaped": lambda x: ops.reshape(filtered(x), ops.concat([rows(x), [-1]], 0)),
}
ACROSS_ROWS = {
    "softmax": lambda x: ops.softmax(x, 0),
    "centred": lambda x: x - ops.reduce_mean(x, [0], True),
    "normalized": lambda x: ops.mvn(x, [0, 1], True, 1e-3, "inside_sqrt"),
    "reversed": lambda x: ops.slice(x, [-1], [-(2**40)], [-1]),
    "shifted": lambda x: ops.pad(x, [1, 0, 0, 0], [-1, 0, 0, 0], "constant"),
    "counted": lambda x: x / ops.convert(rows(x), np.float32),
    "misaligned": lambda x: x + ops.reduce_sum(x, [1, 2, 3]),
    "by position": lambda x: x * np.arange(6, dtype="f4").reshape(6, 1, 1, 1),
    "summed up": lambda x: ops.cum_sum(x, 0),
}
X = np.random.default_rng(0).normal(size=(6, 4, 6, 6)).astype(np.float32)


def loops(function, *arguments):
    return "while" in jax.jit(function).lower(*arguments).as_text()


@pytest.mark.parametrize("name", [*BY_ROWS, *ACROSS_ROWS])
def test_a_batch_is_only_cut_if_its_rows_are_independent(name):
    x = ops.parameter(["batch", 4, 6, 6])
    graph = ow.Graph([x], [(BY_ROWS | ACROSS_ROWS)[name](x)])
    assert_allclose(lower(graph)(X)[0], ow.evaluate(graph, X)[0], atol=1e-5)
    assert loops(lower(graph), X) == (name in BY_ROWS)


@pytest.mark.parametrize(("groups", "is_cut"), [(4, False), (2, True)])
def test_the_patches_of_a_grouped_convolution_count_towards_its_size(groups, is_cut):
    x, each = ops.parameter(["batch", 4, 6, 6]), 4 // groups
    graph = ow.Graph([x], [ops.group_convolution(x, np.ones((groups, each, each, 3, 3), "f4"))])
    assert_allclose(lower(graph)(X[:2])[0], ow.evaluate(graph, X[:2])[0], atol=1e-5)
    assert loops(lower(graph), X[:2]) == is_cut


def test_a_large_vmap_is_a_loop_and_its_gradient_is_not():
    x = ops.parameter([1, 4, 6, 6])
    model = lower(ow.Graph([x], [filtered(x)]))

    def total(x):
        return (model(x)[0] ** 2).sum()

    slopes = jax.grad(lambda xs: jax.vmap(total)(xs).sum())
    assert loops(jax.vmap(total), X[:, None])
    assert not loops(slopes, X[:, None])
    assert_allclose(jax.vmap(total)(X[:, None]), [total(x[None]) for x in X], 1e-5)
    assert_allclose(slopes(X[:, None]), [jax.grad(total)(x[None]) for x in X], 1e-5, 1e-5)


@pytest.mark.parametrize(("cores", "sizes"), [(1, [6]), (2, [3, 3]), (4, [2, 2, 2])])
def test_a_direct_call_runs_equal_parts_side_by_side(monkeypatch, cores, sizes):
    monkeypatch.setattr(streams, "_cores", lambda: cores)
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    seen = []

    def function(supplies, arrays):
        seen.append(len(arrays[0]))
        return [arrays[0] * 2], jax.numpy.argmax(arrays[0] == X[-1, 0, 0, 1])

    call = streams.side_by_side(function, len(X))
    for _ in range(2):
        (doubled,), broken = call({}, [X])
        assert_allclose(doubled, X * 2)
        assert broken > 0
    jax.eval_shape(lambda: call({}, [X]))
    assert seen == [*sizes, *sizes, len(X)]
