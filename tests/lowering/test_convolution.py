"""Each method for a convolution and for its derivatives agrees with XLA's own."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import Mesh, PartitionSpec
from numpy.testing import assert_allclose

from opweave.kernels import Window
from opweave_jax.convolution import Form, convolve
from opweave_jax.convolution.form import Native

CHANNELS = {
    "few": (3, 1, 4),
    "many": (64, 1, 24),
    "narrowing": (12, 1, 2),
    "outweighing": (3, 1, 400),
    "depthwise": (1, 5, 1),
    "multiplied": (1, 2, 3),
    "narrowly grouped": (2, 2, 3),
    "grouped": (5, 3, 2),
}
every_kind = pytest.mark.parametrize("channels", CHANNELS.values(), ids=CHANNELS)


def operands(rng, form, inputs, outputs, batch=2):
    data = (batch, *form.sizes, form.groups * inputs)
    filters = (*form.window.shape, inputs, form.groups * outputs)
    return [rng.normal(size=shape).astype(np.float32) for shape in (data, filters)]


def assert_agrees(transformed, form, *arguments):
    found, expected = (
        jax.tree.leaves(jax.jit(transformed(function))(*arguments))
        for function in (lambda x, w: convolve(x, w, form), Native(form).result)
    )
    for a, b in zip(found, expected, strict=True):
        assert_allclose(a, b, atol=1e-5 * np.abs(b).max())


def loss_of(function):
    return lambda x, w: jax.numpy.sin(function(x, w) / 16).sum()


def with_gradients(function):
    return lambda x, w: (function(x, w), jax.grad(loss_of(function), (0, 1))(x, w))


@every_kind
@settings(max_examples=4)
@given(rng=st.integers(0, 2**16).map(np.random.default_rng))
def test_results_and_gradients_on_any_window(channels, rng):
    rank = rng.choice([1, 2, 2, 3])
    sides, strides, gaps = (tuple(rng.integers(1, n, rank).tolist()) for n in (5 - rank // 3, 4, 3))
    window = Window(sides, strides, gaps, tuple(map(tuple, rng.integers(0, 3, (rank, 2)).tolist())))
    sizes = tuple(extent + int(rng.integers(5)) for extent in window.extents)
    form = Form(window, sizes, channels[1], "exact", "given")
    assert_agrees(with_gradients, form, *operands(rng, form, channels[0], channels[2]))


@every_kind
def test_second_derivatives_and_every_kind_of_vmap(channels):
    window = Window((2, 3), (2, 1), (1, 1), ((1, 0), (1, 1)))
    form = Form(window, (5, 4), channels[1], "exact", "given")
    x, w = operands(np.random.default_rng(0), form, channels[0], channels[2])
    xs, ws = np.stack([x, x**2, -x], 1), np.stack([w, w**2, 2 * w], -1)

    def transformed(function):
        both, slope = with_gradients(function), jax.grad(loss_of(function), (0, 1))
        return lambda x, w, xs, ws: (
            jax.vmap(both, (1, None))(xs, w),
            jax.vmap(both, (None, -1))(x, ws),
            jax.jvp(slope, (x, w), (x, w)),
            jax.grad(lambda x, w: (slope(x, w)[1] ** 2).sum(), (0, 1))(x, w),
        )

    assert_agrees(transformed, form, x, w, xs, ws)


@pytest.mark.parametrize(
    ("channels", "side", "stride"),
    [*((each, 3, 1) for each in CHANNELS.values()), ((3, 1, 4), 3, 3), ((3, 1, 4), 12, 1)],
)
def test_gradients_inside_shard_map(channels, side, stride):
    window = Window((side, side), (stride, stride), (1, 1), ((0, 0), (0, 0)))
    form = Form(window, (side + 3, side + 4), channels[1], "exact", "given")
    mesh, rows, whole = Mesh(jax.devices()[:1], "rows"), PartitionSpec("rows"), PartitionSpec()

    def transformed(function):
        specs = {"in_specs": (rows, whole), "out_specs": (rows, (rows, whole))}
        return jax.shard_map(with_gradients(function), mesh=mesh, **specs)

    x, w = operands(np.random.default_rng(0), form, channels[0], channels[2])
    assert_agrees(transformed, form, x, w)


@pytest.mark.parametrize(("batch", "sizes"), [(1, (7, 9)), (3, (10, 9)), (4, (21, 18))])
@pytest.mark.parametrize("padding", [((1, 1), (1, 1)), ((0, 3), (0, 0))])
@pytest.mark.parametrize("weights", ["compiled", "prepared", "given"])
def test_wide_3x3_windows_in_tiles_of_each_side(batch, sizes, padding, weights):
    form = Form(Window((3, 3), (1, 1), (1, 1), padding), sizes, 1, "exact", weights)
    assert_agrees(with_gradients, form, *operands(np.random.default_rng(0), form, 32, 36, batch))


@pytest.mark.parametrize(("stride", "gap", "channels"), [(1, 1, 32), (2, 1, 3), (3, 2, 12)])
@pytest.mark.parametrize("weights", ["compiled", "given"])
def test_a_volume_by_its_planes(stride, gap, channels, weights):
    window = Window((3, 3, 3), (stride, 1, 1), (gap, 1, 1), ((2, 1), (1, 1), (1, 0)))
    form = Form(window, (6, 8, 7), 1, "exact", weights)
    assert_agrees(with_gradients, form, *operands(np.random.default_rng(0), form, channels, 32))


@pytest.mark.parametrize(
    ("sides", "sizes", "padding"),
    [
        ((16, 16), (32, 48), ((0, 0), (0, 0))),
        ((3, 2), (9, 7), ((2, 0), (1, 1))),
        ((5,), (17,), ((0, 1),)),
        ((2, 2, 2), (4, 5, 2), ((0, 0), (0, 0), (1, 1))),
    ],
)
def test_windows_that_lie_edge_to_edge(sides, sizes, padding):
    form = Form(Window(sides, sides, (1,) * len(sides), padding), sizes, 1, "exact", "given")
    assert_agrees(with_gradients, form, *operands(np.random.default_rng(0), form, 3, 5))


@pytest.mark.parametrize("inputs", [32, 33])
def test_few_tiles_whether_or_not_their_channels_can_be_halved(inputs):
    form = Form(Window((3, 3), (1, 1), (1, 1), ((1, 1), (1, 1))), (7, 7), 1, "exact", "compiled")
    assert_agrees(with_gradients, form, *operands(np.random.default_rng(0), form, inputs, 256, 1))


@pytest.mark.parametrize("stride", [1, 2])
def test_fast_results_are_from_bfloat16_on_a_cpu_that_has_it(monkeypatch, stride):
    monkeypatch.setattr("opweave_jax.products._cpu_has_bfloat16", lambda: True)
    window = Window((3, 3), (stride, stride), (1, 1), ((1, 1), (1, 1)))
    form = Form(window, (19, 18), 1, "fast", "compiled")
    x, w = operands(np.random.default_rng(0), form, 32, 32)
    expected = Native(form).result(x, w)
    assert 1e-3 < np.linalg.norm(convolve(x, w, form) - expected) / np.linalg.norm(expected) < 2**-7


@pytest.mark.parametrize(
    ("sides", "gaps", "padding"),
    [
        ((3, 2), (1, 3), ((4, 0), (1, 5))),
        ((6, 5), (1, 1), ((2, 3), (0, 1))),
        ((4,), (2,), ((0, 0),)),
    ],
)
def test_a_narrowing_layer_without_strides(sides, gaps, padding):
    window = Window(sides, (1,) * len(sides), gaps, padding)
    form = Form(window, (9, 8)[: len(sides)], 1, "exact", "given")
    assert_agrees(with_gradients, form, *operands(np.random.default_rng(0), form, 12, 2))
