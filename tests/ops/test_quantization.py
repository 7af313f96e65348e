"""Quantize and Dequantize round alike on every library, whatever a compiler would prefer."""

import array_api_strict
import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave.kernels import HOST
from opweave.ops.fixed_point import high_product
from opweave_jax import lower


def everywhere(graph, *arrays):
    strict = ow.evaluate(graph, *arrays, xp=array_api_strict)
    return [ow.evaluate(graph, *arrays), lower(graph)(*arrays), list(map(np.from_dlpack, strict))]


def test_quantize_divides_where_a_reciprocal_would_tip_the_rounding():
    scale = np.float32(0.0371)
    ties = ((np.arange(-30000, 30000) + 0.5) * scale).astype(np.float32)
    expected = np.round(ties / scale)
    assert (expected != np.round(ties * (1 / scale))).any()
    x = ops.parameter(ties.shape)
    for (found,) in everywhere(ow.Graph([x], [ops.quantize(x, scale, np.int16(0))]), ties):
        np.testing.assert_array_equal(found, expected)


def test_dequantize_is_not_fused_with_a_sum():
    rng, scale = np.random.default_rng(0), np.float32(0.0371)
    levels, offsets = rng.integers(-128, 128, 999, np.int8), rng.normal(size=999).astype("f4")
    q, b = ops.parameter([999], np.int8), ops.parameter([999])
    graph = ow.Graph([q, b], [ops.dequantize(q, scale, np.int8(0)) + b])
    for (found,) in everywhere(graph, levels, offsets):
        np.testing.assert_array_equal(found, levels * scale + offsets)


def test_the_last_block_may_be_short():
    x, settings = ops.parameter([1, 5]), (np.float32([[1, 2, 4]]), np.uint8([[0, 10, 20]]))
    q = ops.quantize(x, *settings, block_size=2)
    graph = ow.Graph([x], [q, ops.dequantize(q, *settings, block_size=2)])
    for levels, reals in everywhere(graph, np.float32([[8] * 5])):
        assert (levels.tolist(), reals.tolist()) == ([[8, 8, 14, 14, 22]], [[8] * 5])


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [("int4", [-8, 2, 7]), ("uint4", [0, 2, 15]), ("float8_e4m3fn", [-448, 2.5, 448])],
)
def test_narrow_types_saturate(dtype, expected):
    x = ops.parameter([3])
    graph = ow.Graph([x], [ops.convert(ops.quantize(x, 1.0, np.zeros((), dtype)), np.float32)])
    for run in lower(graph), lambda x: ow.evaluate(graph, x):
        assert run([-np.inf, 2.5, 1e3])[0].tolist() == expected


def test_a_scale_that_does_not_suit_the_axis_is_refused():
    with pytest.raises(ow.ValidationError, match=r"scale must have shape \[3\].* has \[2\]"):
        ops.quantize(ops.parameter([2, 3]), [1.0, 2.0], np.int8(0))


@pytest.mark.parametrize("rounding", ["twice", "once", "float64"])
def test_rescale_is_within_a_rounding_of_the_product_and_alike_everywhere(rounding):
    rng = np.random.default_rng(0)
    data = rng.integers(-(2**20), 2**20, 500, np.int32)
    multipliers, shifts = rng.integers(2**30, 2**31, 500, np.int32), rng.integers(25, 70, 500)
    x = ops.parameter([500], np.int32)
    first, *others = everywhere(
        ow.Graph([x], [ops.rescale(x, multipliers, shifts, rounding)]), data
    )
    error = abs(first[0] - data * (multipliers * 0.5**shifts))
    assert error.max() <= (0.75 if rounding == "twice" else 0.5)
    for (found,) in others:
        np.testing.assert_array_equal(found, first[0])


@pytest.mark.parametrize(("factor", "power"), [(ops.reciprocal_factor, 1), (ops.rsqrt_factor, 0.5)])
def test_factors_approximate_their_functions_and_are_alike_everywhere(factor, power):
    data, x = (
        np.unique(np.geomspace(1, 2**31 - 1, 300).astype(np.int32)),
        ops.parameter([-1], "i32"),
    )
    first, *others = everywhere(ow.Graph([x], factor(x)), data)
    np.testing.assert_allclose(first[0] * 0.5 ** first[1], 1 / data**power, rtol=1e-5)
    for found in others:
        np.testing.assert_array_equal(found, first)


@pytest.mark.parametrize("shift", [31, 32, 33, 40, 47, 61, 62])
def test_rescaling_twice_is_exact_whether_or_not_the_factor_is_a_constant(shift):
    rng, half = np.random.default_rng(shift), 1 << (shift - 31) >> 1
    edges = np.add.outer([0, 2**15, 2**16, 2**30, 2**31 - 2**16, 2**31 - 2**15], [-1, 0, 1]).ravel()
    data = np.r_[edges, -edges, 2**31 - 1, -(2**31), half, rng.integers(-(2**31), 2**31, 200)]
    factors = np.r_[edges[1:], 2**31 - 1 - half, rng.integers(2**30, 2**31, 50)]
    for multipliers in factors[factors < 2**31 - half], np.array([2**31 - 1]):
        high = (data[:, None] * multipliers + 2**30) >> 31
        expected = np.sign(high) * ((abs(high) + half) >> (shift - 31))
        x, m = ops.parameter([None, 1], "i32"), ops.parameter([None], "i32")
        graph = ow.Graph([x, m], [ops.rescale(x, each, shift) for each in (m, multipliers)])
        inputs = data[:, None].astype(np.int32), multipliers.astype(np.int32)
        for found in everywhere(graph, *inputs):
            np.testing.assert_array_equal(found, [expected, expected])


def test_the_high_product_of_any_two_integers_is_exact():
    edges = [-(2**31) + 1, 2**31 - 1, -(2**30), 2**30, -(2**16), 2**16 - 1, 2**15, -1, 0, 1]
    a = np.append(edges, np.random.default_rng(0).integers(-(2**31), 2**31, 300))
    found = high_product(HOST, a[:, None].astype(np.int32), a.astype(np.int32))
    assert (found == (a[:, None] * a + 2**30) >> 31).all()
