"""Integer products in bytes, which XLA multiplies several times faster than wider integers."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opweave import Array, Graph, Kernels, Node, Value
from opweave.ir import dtypes
from opweave.ops.convolutions import Filtering
from opweave.ops.reshaping import Reshaping, Transpose
from opweave.ops.traits import Wrapper
from opweave.ops.windows import ChannelsLast

MAX_TERMS = 2**16
"""So many products of bytes can be summed in 32 bits."""


class Range(NamedTuple):
    """The integers that an operand lies among."""

    low: int
    high: int

    def digits(self, x: Array) -> tuple[list[Array], int]:
        """One or two signed bytes, the least first, and the number to add to what they spell."""
        if -128 <= self.low <= self.high < 128:
            return [x.astype(np.int8)], 0
        above = x - x.dtype.type(self.low)
        parts = [above] if self.high - self.low < 256 else [above & 255, above >> 8]
        centre = sum(128 << 8 * i for i in range(len(parts)))
        return [(part - 128).astype(np.int8) for part in parts], self.low + centre


def in_bytes(
    product: Callable[[Array, Array], Array], data: Array, weights: Array, ranges: Sequence[Range]
) -> Array:
    """`product(data, weights)`, for a product that only takes bytes.

    `weights` end in `[terms, outputs]`, and each of the terms meets an element of the data.
    """
    (digits, offset), ((narrow,), shift) = map(Range.digits, ranges, (data, weights))
    wide, xp = data.dtype, weights.__array_namespace__()
    if shift:
        # One more output, of ones, sums the data that the shift is to multiply.
        narrow = xp.concat([narrow, xp.ones_like(narrow[..., :1])], axis=-1)

    def times_weights(digit: Array) -> Array:
        sums = product(digit, narrow).astype(wide)
        return sums[..., :-1] + shift * sums[..., -1:] if shift else sums

    result = sum(times_weights(digit) << 8 * i for i, digit in enumerate(digits))
    return result + offset * weights.sum(-2, wide, keepdims=True) if offset else result


class OfSmallIntegers(Wrapper):
    """A product that tells its kernels the ranges of its operands."""

    data_range: tuple[int, ...]
    weights_range: tuple[int, ...]

    places_inputs = True  # so that constant weights stay in NumPy, and are prepared there

    def compute(self, k: Kernels, *inputs: Any, **_: Any) -> Any:
        informed: Any = copy.copy(k)
        informed.ranges = Range(*self.data_range), Range(*self.weights_range)
        return self.op.compute(informed, k.place(inputs[0]), *inputs[1:])


def with_byte_products(graph: Graph) -> Graph:
    """Mark the products of data that spans up to 16 bits and weights that span up to 8."""

    def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
        op = node.op
        filters = isinstance(op, ChannelsLast) and isinstance(op.op, Filtering)
        if not (filters or op.name == "MatMul") or inputs[0].dtype not in (dtypes.i32, dtypes.i64):
            return None
        # Padding may add zeros.
        data, weights = ((min(low, 0), max(high, 0)) for low, high in map(_range, inputs[:2]))
        if data[1] - data[0] >= 2**16 or weights[1] - weights[0] >= 2**8:
            return None
        return node.clone(
            inputs, OfSmallIntegers(op=op, data_range=data, weights_range=weights)
        ).outputs

    return graph.map_bodies(lambda body: body.rebuild(visit)).rebuild(visit)


def _range(value: Value, depth: int = 8) -> tuple[Any, Any]:
    """What the last few steps to an integer value show of its range."""
    op, (least, greatest) = value.node.op, dtypes.extremes(value.dtype)
    if (exact := value.type.exact) is not None:
        return (int(exact.min()), int(exact.max())) if exact.size else (0, 0)
    low, high, inputs = -math.inf, math.inf, value.node.inputs
    if depth and inputs and dtypes.is_integer(inputs[0].dtype):
        if isinstance(op, Reshaping | Transpose) or op.name == "Convert":
            low, high = _range(inputs[0], depth - 1)
        elif op.name == "Subtract":
            (a, b), (c, d) = (_range(each, depth - 1) for each in inputs)
            low, high = a - d, b - c
    return (low, high) if least <= low and high <= greatest else (least, greatest)
