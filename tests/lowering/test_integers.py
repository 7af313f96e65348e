"""Products of small integers are taken in bytes, and are still exact."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opweave as ow
from opweave import ops
from opweave_jax import lower

PRODUCTS = {
    "matmul": ((2, 3, 20), (2, 20, 4), ops.matmul),
    "convolution": (
        (1, 5, 6, 5),
        (4, 5, 3, 2),
        lambda x, w: ops.convolution(x, w, [2, 1], [1, 0], [1, 2]),
    ),
    "large window": (
        (1, 2, 15, 9),
        (3, 2, 6, 5),
        lambda x, w: ops.convolution(x, w, [2, 1], [1, 0], [1, 2], [1, 2]),
    ),
    "slight": (
        (1, 3, 5, 5),
        (8, 3, 3, 3),
        lambda x, w: ops.convolution(x, w, [2, 2], [0, 0], [1, 1]),
    ),
    "depthwise": (
        (1, 16, 5),
        (16, 1, 1, 3),
        lambda x, w: ops.group_convolution(x, w, [1], [2], [1]),
    ),
    "transposed": ((1, 5, 4), (5, 2, 3), lambda x, w: ops.convolution_backprop_data(x, w, [2])),
}


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize(
    ("data", "weights", "wide"),
    [
        (("int8", 0), ("int8", 0), np.int32),
        (("uint8", 200), ("uint8", 3), np.int32),
        (("int8", 300), ("int8", -5), np.int32),
        (("int16", 0), ("int8", 0), np.int64),
    ],
)
def test_each_kind_of_operand(data, weights, wide, product, frozen):
    *shapes, multiply = PRODUCTS[product]
    rng, arrays, sources, operands = np.random.default_rng(0), [], [], []
    for (dtype, zero), shape in zip((data, weights), shapes, strict=True):
        ends = np.iinfo(dtype)
        arrays.append(rng.choice([ends.min, ends.max, 1, 77], shape).astype(dtype))
        sources.append(
            ops.constant(arrays[-1]) if frozen and sources else ops.parameter(shape, dtype)
        )
        operands.append(ops.convert(sources[-1], wide) - zero)
    count = 1 if frozen else 2
    graph = ow.Graph(sources[:count], [multiply(*operands)])
    assert_array_equal(lower(graph)(*arrays[:count])[0], ow.evaluate(graph, *arrays[:count])[0])
    program = jax.jit(lower(graph)).lower(*arrays[:count]).as_text()
    dots = [line for line in program.splitlines() if "dot_general" in line]
    assert dots or product in ("slight", "depthwise")
    assert all("xi8>, tensor" in dot for dot in dots)
