"""BinaryConvolution reads the bits of a file's filters in the order that OpenVINO does."""

import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave.ir import dtypes
from opweave_jax import lower
from tests.formats.openvino.oracle import run, saved

BIT = dtypes.as_dtype("u1")


@pytest.mark.parametrize("pad_value", [-1, 0, 1])
def test_packed_filters_match_the_cpu_plugin(pad_value, tmp_path):
    rng, x = np.random.default_rng(0), ops.parameter([1, 16, 5, 5])
    bits, filters = rng.integers(0, 2, x.shape).astype("f4"), rng.integers(0, 2, (8, 16, 3, 3))
    y = ops.binary_convolution(x, filters.astype(BIT), *[[1, 1]] * 4, pad_value=pad_value)
    path = saved(ow.Graph([x], [y]), tmp_path)
    graph, (expected,) = ow.load(path), run(path, [bits])
    np.testing.assert_array_equal(ow.evaluate(graph, bits)[0], expected)
    np.testing.assert_array_equal(lower(graph)(bits)[0], expected)


@pytest.mark.parametrize("channels", [1, 3, 12])
def test_channels_that_do_not_fill_a_byte_give_an_eighth_of_eight_copies(channels, tmp_path):
    # The plugin misreads such data, so it gets each channel eight times.
    rng = np.random.default_rng(0)
    bits, filters = rng.integers(0, 2, (1, channels, 5, 5)), rng.integers(0, 2, (8, channels, 3, 3))

    def convolved(bits, filters):
        x, packed = ops.parameter(bits.shape), np.packbits(filters, bitorder="little")
        filters = np.unpackbits(packed).reshape(filters.shape).astype(BIT)
        return ow.Graph([x], [ops.binary_convolution(x, filters, [1, 1], [0, 0], [0, 0], [1, 1])])

    found = ow.evaluate(convolved(bits, filters), bits.astype("f4"))[0]
    bits, filters = (np.tile(each, (1, 8, 1, 1)) for each in (bits, filters))
    (expected,) = run(saved(convolved(bits, filters), tmp_path), [bits.astype("f4")])
    np.testing.assert_array_equal(8 * found, expected)


def test_filters_that_end_within_a_byte_are_refused():
    with pytest.raises(ow.ValidationError, match=r"whole bytes, but are u1\[1,1,3,3\]"):
        ops.binary_convolution(np.ones((1, 1, 3, 3)), np.ones((1, 1, 3, 3), BIT), *[[1, 1]] * 4)
