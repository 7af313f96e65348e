"""Each library's kernels agree with the portable bodies, as run on array-api-strict."""

import array_api_strict
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from opweave.kernels import Kernels, NumPyKernels, Window
from opweave.ops.positions import first_greatest
from opweave_jax.kernels import JaxKernels

LIBRARIES = {"numpy": NumPyKernels, "jax": JaxKernels}
every_library = pytest.mark.parametrize("kernels", LIBRARIES.values(), ids=LIBRARIES)
generators = st.integers(0, 2**16).map(np.random.default_rng)
few = settings(max_examples=8)


def run(k, kernel, *arguments):
    with k.scope():
        return k.to_host(getattr(k, kernel)(*map(k.place, arguments)))


def assert_agrees(kernels, kernel, *arguments):
    portable = Kernels(array_api_strict, array_api_strict.Device("device1"))
    found, expected = (run(k, kernel, *arguments) for k in (kernels(), portable))
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def reals(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def window_and_data(rng, channels):
    rank = rng.integers(1, 4)
    sides, strides, gaps = (tuple(rng.integers(1, n, rank).tolist()) for n in (4, 3, 3))
    window = Window(sides, strides, gaps, tuple(map(tuple, rng.integers(0, 3, (rank, 2)).tolist())))
    return window, reals(rng, 2, *(extent + rng.integers(4) for extent in window.extents), channels)


@every_library
@pytest.mark.parametrize(
    ("inputs", "groups", "outputs"), [(3, 1, 4), (1, 4, 1), (1, 2, 3), (2, 2, 3)]
)
@few
@given(rng=generators)
def test_convolve(kernels, inputs, groups, outputs, rng):
    window, x = window_and_data(rng, inputs * groups)
    assert_agrees(
        kernels, "convolve", x, reals(rng, *window.shape, inputs, groups, outputs), window
    )


@pytest.mark.parametrize("kernels", [NumPyKernels, JaxKernels])
class TestOnEachLibrary:
    @few
    @given(rng=generators)
    def test_pad(self, kernels, rng):
        widths = rng.integers(-1, 3, (3, 2)).tolist()
        assert_agrees(kernels, "pad", reals(rng, 2, 3, 4), widths, 1.5)

    @pytest.mark.parametrize("dtype", [np.float32, np.int64])
    @pytest.mark.parametrize("batch", [(), (2,)])
    def test_matmul(self, kernels, dtype, batch):
        rng = np.random.default_rng(0)
        a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(2, 3, 4), (*batch, 4, 5)])
        assert_agrees(kernels, "matmul", a, b)

    @pytest.mark.parametrize("combine", [None, "add", "multiply", "minimum", "maximum"])
    @few
    @given(rng=generators)
    def test_scatter(self, kernels, combine, rng):
        rows = rng.integers(0, 6, 9) if combine else np.minimum(rng.permutation(9), 5)
        assert_agrees(kernels, "scatter", reals(rng, 5, 2), rows, reals(rng, 9, 2), combine)

    def test_scatter_of_few_rows(self, kernels):
        rng = np.random.default_rng(0)
        assert_agrees(
            kernels, "scatter", reals(rng, 30, 2), np.array([7, 30]), reals(rng, 2, 2), None
        )

    @pytest.mark.parametrize(
        "call", [["tile", (2, 3)], ["tile", (1, 20)], ["take", np.array([2, 0, 2]), 1]]
    )
    def test_moving(self, kernels, call):
        assert_agrees(kernels, call[0], reals(np.random.default_rng(0), 2, 3), *call[1:])

    @pytest.mark.parametrize("count", [0, 1, 3])
    @few
    @given(rng=generators)
    def test_top_k_with_ties(self, kernels, count, rng):
        assert_agrees(kernels, "top_k", reals(rng, 3, 6).round(), count)

    @pytest.mark.parametrize("size", [9, 50_000])
    def test_the_first_nan_is_the_largest(self, kernels, size):
        x = reals(np.random.default_rng(0), 3, size)
        x[0, [5, 7]], x[1, -1], x[:, 2] = np.nan, np.nan, np.inf
        assert run(kernels(), "top_k", x, 1).ravel().tolist() == [5, size - 1, 2]
        with (k := kernels()).scope():
            assert first_greatest(k, k.place(x)).ravel().tolist() == [5, size - 1, 2]

    @pytest.mark.parametrize("end", ["min", "max"])
    def test_a_long_reduction_keeps_a_nan(self, kernels, end):
        x = reals(np.random.default_rng(0), 2, 50_000)
        x[0, 5] = np.nan
        assert_agrees(kernels, "extreme", end, x, 1, False)

    @pytest.mark.parametrize("axis", [0, -1])
    def test_softmax(self, kernels, axis):
        x = np.float32([[0, 1, -np.inf], [500, 501, 3], [-np.inf] * 3])
        assert_agrees(kernels, "softmax", x, axis)

    @pytest.mark.parametrize("call", [["clip", 0, None], ["clip", -1, 2], ["logistic"], ["erf"]])
    def test_elementwise(self, kernels, call):
        x = np.array(
            [-np.inf, -200, -3, -1, -0.0, 1e-9, 0.5, 2, 5, 200, np.inf, np.nan], np.float32
        )
        assert_agrees(kernels, call[0], x, *call[1:])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numpy_s_erf_is_accurate_to_four_roundings_at_any_magnitude(dtype):
    x = np.concatenate([np.linspace(0, 7, 100_001), np.geomspace(1e-30, 1e30, 1001)]).astype(dtype)
    found = run(NumPyKernels(), "erf", x)
    assert_allclose(found, scipy.special.erf(x.astype(np.float64)), rtol=4 * np.finfo(dtype).eps)
    assert_array_equal(run(NumPyKernels(), "erf", -x), -found)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_portable_erf_is_accurate_to_a_few_roundings(dtype):
    x = np.linspace(-7, 7, 2001, dtype=dtype)
    found = run(Kernels(array_api_strict), "erf", x)
    assert_allclose(found, scipy.special.erf(x.astype(np.float64)), rtol=16 * np.finfo(dtype).eps)
