"""Hints change no value, and XLA still heeds them."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import opweave as ow
from opweave import ops
from opweave_jax import lower
from opweave_jax.hints import after, apart, stored


@pytest.mark.parametrize("hint", [apart, stored, lambda x: after(x, x)])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_every_bit_of_a_value_is_kept(hint, dtype):
    x = np.array([np.nan, -np.inf, -0.0, 1 / 3, 1e-40, 3e38], jax.numpy.dtype(dtype))
    assert np.asarray(jax.jit(hint)(x)).tobytes() == x.tobytes()


@pytest.mark.parametrize("dtype", ["f32", "f64", "i64", "i8", "bf16", "boolean"])
def test_a_value_of_any_type_can_be_stored_under_a_caller_s_jit(dtype):
    x = ops.parameter([2, 3])
    picked = ops.gather(ops.convert(x, dtype), [2, 0], 1)
    model = lower(ow.Graph([x], [ops.convert(picked, "f32")]))
    assert jax.jit(model)(np.eye(2, 3, dtype="f4"))[0].tolist() == [[0, 1], [0, 0]]


def test_a_quantized_tensor_with_two_readers_is_computed_once():
    y = x = ops.parameter([64, 64], np.int8)
    outputs = []
    for limit in range(100, 104):
        y = ops.convert(ops.clamp(ops.convert(y, np.int32) * 3, -limit, limit), np.int8)
        outputs.append(ops.transpose(y, [1, 0]))
    graph, data = ow.Graph([x], outputs), np.arange(64 * 64).astype(np.int8).reshape(64, 64)
    with jax.default_device(jax.devices("cpu")[0]):
        compiled = jax.jit(lower(graph)).lower(data).compile()
        np.testing.assert_array_equal(compiled(data), ow.evaluate(graph, data))
    assert compiled.as_text().count(" multiply(") == 4


def test_a_mirrored_pad_is_reduced_whole():
    x = ops.parameter([4, 4])
    padded = ops.pad(x, [1, 1], [1, 1], "reflect")
    model = lower(ow.Graph([x], [ops.reduce_sum(padded, [0, 1])]))
    with jax.default_device(jax.devices("cpu")[0]):
        compiled = jax.jit(model).lower(data := np.eye(4, dtype="f4")).compile()
        assert compiled(data)[0] == np.pad(data, 1, "reflect").sum()
    assert compiled.as_text().count(" reduce(") == 1


def test_a_gradient_keeps_little_but_the_activations():
    rng, depth = np.random.default_rng(0), 8
    y = x = ops.parameter([1, 32, 64, 64])
    same = [1, 1], [1, 1], [1, 1], [1, 1]
    for _ in range(depth // 2):
        y = ops.relu(ops.convolution(y, rng.normal(size=(32, 32, 3, 3)).astype("f4"), *same))
        y = ops.relu(
            ops.group_convolution(y, rng.normal(size=(32, 1, 1, 3, 3)).astype("f4"), *same)
        )
    model, image = lower(ow.Graph([x], [y])), np.ones(x.shape.static, np.float32)
    gradient = jax.jit(jax.grad(lambda params, x: model.apply(params, x)[0].sum()))
    with jax.default_device(jax.devices("cpu")[0]):
        params = jax.device_get(model.params)
        memory = gradient.lower(params, image).compile().memory_analysis().temp_size_in_bytes
    assert memory < (depth + 10) * image.nbytes


def test_a_tall_product_has_both_its_derivatives():
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=shape).astype(np.float32) for shape in [(4, 128, 3), (3, 5)])
    left, right = ops.parameter(a.shape), ops.parameter(b.shape)
    model = lower(ow.Graph([left, right], [left @ right]))
    found, expected = (
        jax.grad(lambda a, b, product=product: (product(a, b) ** 2).mean(), (0, 1))(a, b)
        for product in (lambda a, b: model(a, b)[0], lambda a, b: (a[..., None] * b).sum(-2))
    )
    for pair in zip(found, expected, strict=True):
        assert_allclose(*pair, rtol=1e-4, atol=1e-6)
