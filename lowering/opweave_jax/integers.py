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
from opweave_jax.convolution.form import Form
from opweave_jax.convolution.shifted import are_slight, by_channels, weighted_sum
from opweave_jax.hints import apart
from opweave_jax.products import matmul
from opweave_jax.symbols import is_symbolic

_MAX_TERMS = 2**16  # so many products of bytes can be summed in 32 bits


class Range(NamedTuple):
    """The integers that an operand lies among."""

    low: int
    high: int

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    @property
    def fits_a_byte(self) -> bool:
        return self.high - self.low < 256

    def digits(self, x: Array) -> tuple[list[Array], int]:
        """One or two signed bytes, the least first, and the number to add to what they spell."""
        if -128 <= self.low <= self.high < 128:
            return [x.astype(np.int8)], 0
        if self.fits_a_byte:
            return [(x - x.dtype.type(self.low + 128)).astype(np.int8)], self.low + 128
        above = x - x.dtype.type(self.low)
        parts = above & 255, above >> 8
        return [(part - 128).astype(np.int8) for part in parts], self.low + 128 * 257


class Ranges(NamedTuple):
    """Products of data and weights within these ranges. They give None for shapes left aside."""

    data: Range
    weights: Range

    def matmul(self, a: Array, b: Array) -> Array | None:
        if is_symbolic(a.shape[-1:]) or a.shape[-1] > _MAX_TERMS:
            return None
        return self._by_digits(lambda digit: self._of_bytes(digit, b), a, b)

    def convolve(self, x: Array, filters: Array, form: Form) -> Array | None:
        """`filters` are `[*window, inputs, groups * outputs]`."""
        weights = filters.reshape(-1, filters.shape[-1])
        if form.groups > 1:
            return self._depthwise(x, weights, form)
        is_exact_in_floats = len(weights) * self.data.magnitude * self.weights.magnitude <= 2**24
        if are_slight(filters) and is_exact_in_floats:
            sums = by_channels(form, x.astype(np.float32), filters.astype(np.float32))
            return sums.astype(x.dtype)
        if len(weights) > _MAX_TERMS:
            return None
        # Padded while zero still means zero, and spread into patches once it is narrow.
        patches = form.unpadded.patches
        sums = self._by_digits(
            lambda digit: self._of_bytes(patches(digit), weights), form.padded(x), weights
        )
        return sums.reshape(form.result_shape(x, filters))

    def _depthwise(self, x: Array, weights: Array, form: Form) -> Array | None:
        """Makes the padded copy in bytes. Loops over those are only vectorized in runs of 16."""
        suits = form.groups == x.shape[-1] == weights.shape[-1] and form.groups % 16 == 0
        if not (suits and self.data.fits_a_byte and any(map(any, form.window.padding))):
            return None
        (zero,), _ = self.data.digits(x.dtype.type(0))

        def product(digit: Array) -> Array:
            # XLA would find the middle tap free of padding, and requantize it all over again.
            taps = form.unpadded.taps(apart(form.padded(digit, zero)))
            return weighted_sum([tap.astype(x.dtype) for tap in taps], weights)

        return self._by_digits(product, x, weights)

    def _by_digits(self, product: Callable[[Array], Array], data: Array, weights: Array) -> Array:
        """`product(data)`, for a product with `weights [..., terms, outputs]` that takes bytes."""
        digits, offset = self.data.digits(data)
        result, *upper = (product(digit).astype(data.dtype) for digit in digits)
        result = sum((each << 8 for each in upper), result)
        return result + offset * weights.sum(-2, data.dtype, keepdims=True) if offset else result

    def _of_bytes(self, rows: Array, weights: Array) -> Array:
        (narrow,), shift = self.weights.digits(weights)
        if not shift:
            return matmul(rows, narrow, "exact")
        # One more output, of ones, sums the data that the shift is to multiply.
        xp = weights.__array_namespace__()
        widened = xp.concat([narrow, xp.ones_like(narrow[..., :1])], axis=-1)
        sums = matmul(rows, widened, "exact").astype(weights.dtype)
        return sums[..., :-1] + shift * sums[..., -1:]


class OfSmallIntegers(Wrapper):
    """A product that tells its kernels the ranges of its operands."""

    data_range: tuple[int, ...]
    weights_range: tuple[int, ...]

    places_inputs = True  # so that constant weights stay in NumPy, and are prepared there

    def compute(self, k: Kernels, *inputs: Any, **_: Any) -> Any:
        informed: Any = copy.copy(k)
        informed.ranges = Ranges(Range(*self.data_range), Range(*self.weights_range))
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
