"""A lowered model is an ordinary JAX function."""

import concurrent.futures
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.experimental import checkify
from numpy.testing import assert_allclose

import opweave as ow
from opweave import ops
from opweave_jax import lower

RNG = np.random.default_rng(0)


def weight(name, *shape):
    return ops.constant(RNG.normal(size=shape) / 2, np.float32, name=name)


def small_network():
    x = ops.parameter(["batch", 2, None, None], name="image")
    y = ops.tanh(ops.convolution(x, weight("dense", 3, 2, 3, 3), auto_pad="same_upper"))
    y = ops.group_convolution(y, weight("depthwise", 3, 1, 1, 3, 3), [2, 2], auto_pad="same_upper")
    y = ops.reduce_mean(ops.sigmoid(y + weight("bias", 3, 1, 1)), [2, 3]) @ weight("head", 3, 4)
    return ow.Graph([x], {"z": y, "a": ops.softmax(y, 1)})


GRAPH = small_network()
MODEL = lower(GRAPH)
X = RNG.normal(size=(1, 2, 4, 4)).astype(np.float32)


def score(x):
    return MODEL(x)["a"][0, 0]


def central_difference(function, x, step=1e-2):
    direction = RNG.normal(size=x.shape).astype(np.float32)
    return direction, (function(x + step * direction) - function(x - step * direction)) / (2 * step)


@pytest.mark.parametrize("shape", [(1, 2, 4, 4), (3, 2, 7, 5), (0, 2, 4, 4)])
def test_it_specializes_to_each_size(shape):
    x = RNG.normal(size=shape)
    expected = ow.evaluate(GRAPH, x)["z"]
    assert_allclose(MODEL(x)["z"], expected, atol=1e-6, strict=True)
    assert_allclose(MODEL.apply(MODEL.params, x)["z"], expected, atol=1e-6, strict=True)


def test_outputs_keep_their_names_and_order_through_jit_and_vmap():
    out = jax.jit(jax.vmap(MODEL))(np.stack([X, 2 * X]))
    assert list(out.keys()) == ["z", "a"]
    assert_allclose(out[0][1], MODEL(2 * X)["z"], atol=1e-6)


def test_it_runs_under_scan():
    _, scores = jax.lax.scan(lambda _, x: (None, score(x)), None, np.stack([X, 2 * X]))
    assert_allclose(scores, [score(X), score(2 * X)], atol=1e-6)


def test_both_modes_of_differentiation_agree_with_finite_differences():
    direction, expected = central_difference(score, X)
    assert_allclose(jnp.vdot(jax.grad(score)(X), direction), expected, rtol=2e-2)
    assert_allclose(jax.jvp(score, (X,), (direction,))[1], expected, rtol=2e-2)


def test_the_hessian_agrees_with_finite_differences():
    direction, expected = central_difference(jax.jit(jax.grad(score)), X)
    assert_allclose(
        jnp.tensordot(jax.jit(jax.hessian(score))(X), direction, 4), expected, atol=2e-5
    )


def test_params_train_with_optax():
    def loss(params):
        return -jnp.log(MODEL.apply(params, X)["a"][0, 1])

    params, optimizer = MODEL.params, optax.sgd(0.5)
    updates, _ = optimizer.update(jax.jit(jax.grad(loss))(params), optimizer.init(params))
    assert {name: array.shape for name, array in params.items()} == {
        "dense": (3, 2, 3, 3),
        "depthwise": (3, 1, 1, 3, 3),
        "bias": (3, 1, 1),
        "head": (3, 4),
    }
    assert all(update.any() for update in updates.values())
    assert loss(optax.apply_updates(params, updates)) < loss(params)


def test_params_of_the_wrong_form_are_refused():
    with pytest.raises(ow.EvaluationError, match="'bias' is missing"):
        MODEL.apply({k: v for k, v in MODEL.params.items() if k != "bias"}, X)
    with pytest.raises(ow.EvaluationError, match=r"params\['head'\] must have shape \[3,4\]"):
        MODEL.apply(MODEL.params | {"head": np.ones((4, 3))}, X)


def test_a_first_call_inside_a_trace_leaks_nothing():
    x = ops.parameter([1, 400])
    model = lower(ow.Graph([x], [x @ weight("large", 400, 400)]))
    ones = np.ones((1, 400), np.float32)
    with jax.checking_leaks():
        inside = jax.jit(lambda x: model(x)[0] + model.apply(model.params, x)[0])(ones)
    assert_allclose(inside, 2 * model(ones)[0], atol=1e-4)
    assert isinstance(np.asarray(model.params["large"]), np.ndarray)


def test_it_can_be_called_from_several_threads():
    model, inputs = lower(GRAPH), [X * i for i in range(8)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for x, out in zip(inputs, pool.map(model, inputs), strict=True):
            assert_allclose(out[0], ow.evaluate(GRAPH, x)[0], atol=1e-6)


@pytest.mark.parametrize(("precision", "highest"), [("exact", True), ("fast", False)])
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_products_are_in_full_precision_unless_told_otherwise(precision, highest, platform):
    traced = jax.jit(lower(GRAPH, precision=precision)).trace(X)
    lines = traced.lower(lowering_platforms=(platform,)).as_text().splitlines()
    products = [line for line in lines if "dot_general" in line or ".convolution" in line]
    assert ["HIGHEST" in line for line in products] == [highest] * 3


@pytest.mark.parametrize("transposed", [False, True])
def test_fast_weights_are_stored_in_bfloat16_on_a_cpu_that_has_it(monkeypatch, transposed):
    monkeypatch.setattr("opweave_jax.products._cpu_has_bfloat16", lambda: True)
    x, w = ops.parameter([3, 300]), weight("w", 300, 300)
    model = lower(ow.Graph([x], [ops.matmul(x, w, transpose_b=transposed)]), precision="fast")
    rows = RNG.normal(size=(3, 300)).astype(np.float32)
    a, b = (each.astype(jnp.bfloat16).astype(float) for each in (rows, w.constant))
    assert_allclose(model(rows)[0], a @ (b.T if transposed else b), atol=1e-4)
    assert_allclose(model.params["w"], w.constant, 0)


def test_fast_operands_round_to_the_nearest_and_keep_what_is_not_finite(monkeypatch):
    monkeypatch.setattr("opweave_jax.products._cpu_has_bfloat16", lambda: True)
    nans = np.uint32([0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001]).view(np.float32)
    column = np.float32([*nans, np.inf, -np.inf, 3.4e38, 1 + 2**-9, -1 - 3 * 2**-9])[:, None]
    x, w = ops.parameter([8, 2]), ops.parameter([2, 2])
    model = lower(ow.Graph([x, w], [x @ w]), precision="fast")
    found = model(np.pad(column, [(0, 0), (0, 1)]), np.ones((2, 2), np.float32))[0][:, 0]
    assert_allclose(found, [*[np.nan] * 3, np.inf, -np.inf, np.inf, 1, -1 - 2**-7], 0)


@pytest.mark.parametrize("rows", [1, 3])
def test_a_fast_product_has_the_derivatives_of_the_exact_one(monkeypatch, rows):
    monkeypatch.setattr("opweave_jax.products._cpu_has_bfloat16", lambda: True)
    x, w = ops.parameter([rows, 8]), ops.parameter([5, 8])
    model = lower(ow.Graph([x, w], [ops.matmul(x, w, transpose_b=True)]), precision="fast")
    a, b = np.full((rows, 8), 2, np.float32), np.full((5, 8), 3, np.float32)
    of_a, of_b = jax.grad(lambda a, b: model(a, b)[0].sum(), (0, 1))(a, b)
    assert_allclose(of_a, 5 * 3, 0)
    assert_allclose(of_b, rows * 2, 0)


def test_xla_sees_frozen_weights_as_constants():
    x = ops.parameter([8, 64])
    model = lower(ow.Graph([x], [x @ weight("w", 64, 64)]))
    text = jax.jit(model).lower(np.ones((8, 64), np.float32)).compile().as_text()
    assert re.search(r"f32\[64,64\]\S* constant\(", text)


def test_weights_that_are_not_compiled_in_keep_the_layout_they_were_given(monkeypatch):
    monkeypatch.setattr("opweave_jax.programs._MAX_FROZEN_BYTES", 0)
    x = ops.parameter([1, 96, 5, 5])
    graph = ow.Graph([x], [ops.convolution(x, weight("w", 128, 96, 3, 3))])
    model, image = lower(graph), RNG.normal(size=(1, 96, 5, 5)).astype(np.float32)
    assert_allclose(model(image)[0], ow.evaluate(graph, image)[0], atol=2e-4)
    with jax.default_device(jax.devices("cpu")[0]):
        text = jax.jit(model).lower(image).as_text()
    assert "tensor<864x128xf32>" in text
    assert "tensor<128x864xf32>" not in text


def lookup():
    table, ids = ops.parameter([3], name="table"), ops.parameter([None], np.int64, name="ids")
    return lower(ow.Graph([table, ids], [ops.checked_gather(table, ids, 0, name="{pick}")]))


def test_a_bad_index_raises_in_a_direct_call():
    with pytest.raises(ow.EvaluationError, match=r"'\{pick\}': .* -3\.\.2, but found 4294967296"):
        lookup()([1, 2, 3], [0, 2**32])


def test_inside_a_trace_a_bad_index_spoils_results_and_gradients_and_tells_checkify():
    model, table, ids = lookup(), jnp.ones(3), jnp.array([[0, 1], [0, 3]])
    assert_allclose(jax.vmap(model, (None, 0))(table, ids)[0], [[1, 1], [np.nan, np.nan]])
    assert np.isnan(jax.jit(jax.grad(lambda *xs: model(*xs)[0].sum()))(table, ids[1])).any()
    assert "'{pick}'" in checkify.checkify(jax.jit(model))(table, ids[1])[0].get()
    assert checkify.checkify(jax.jit(model))(table, ids[0])[0].get() is None


@pytest.mark.parametrize(("limit", "checked"), [(2, False), (3, True)])
def test_an_index_that_is_proven_in_range_is_not_checked(limit, checked):
    table, ids = ops.parameter([3]), ops.parameter([2], np.int32)
    model = lower(ow.Graph([table, ids], [ops.checked_gather(table, ops.clamp(ids, 0, limit), 0)]))
    assert (
        "report_broken_rule" in str(jax.make_jaxpr(model)(jnp.ones(3), jnp.ones(2, int)))
    ) == checked


def test_an_input_that_decides_a_shape_is_compiled_in():
    x, shape = ops.parameter([6]), ops.parameter([2], np.int64)
    model = lower(ow.Graph([x, shape], [ops.reshape(x, shape) * 2]))
    assert [model(np.ones(6), each)[0].shape for each in ([2, 3], [3, -1])] == [(2, 3), (3, 2)]
    assert jax.jit(lambda x: model(x, [1, 6]))(jnp.ones(6))[0].shape == (1, 6)
    with pytest.raises(ow.EvaluationError, match="as a NumPy array"):
        jax.jit(model)(jnp.ones(6), jnp.array([2, 3]))


def test_a_size_drawn_from_the_data_is_exact_in_a_direct_call():
    x = ops.parameter([6])
    count = ops.reduce_sum(ops.convert(x > 2, np.int64), [0], keep_dims=True)
    model = lower(ow.Graph([x], [ops.slice(x * x, [0], count, [1]) * 3, x + 1]))
    assert model(np.arange(6.0))[0].tolist() == [0, 3, 12]
    assert model(np.arange(6.0) - 1)[0].tolist() == [3, 0]
    assert jax.grad(lambda x: model(x)[0].sum())(jnp.arange(6.0)).tolist() == [0, 6, 12, 0, 0, 0]


def test_a_variable_that_nothing_needs_is_still_part_of_the_state():
    x = ops.parameter([1])
    unread = ops.read_value(np.float32([0]), "last")
    kept = ops.slice(ops.concat([unread, x], 0), [1], [2], [1])
    model = lower(ow.Graph([x], [kept], sinks=[ops.assign(x, "last")]))
    assert model([2.0], state=model.initial_state()).state["last"] == 2


def test_a_size_that_breaks_what_inference_took_on_trust_is_refused():
    x = ops.parameter([None, 3])
    model = lower(ow.Graph([x], [ow.opset(1).squeeze(x, [0], name="one")]))
    assert model(np.ones((1, 3)))[0].shape == (3,)
    with pytest.raises(ow.EvaluationError, match=r"'one'.*taken to have size 1"):
        model(np.ones((2, 3)))
