"""Quantization that is simulated in floats."""

from typing import Any

from opweave.ir import Interval, TensorType, common_dtype, register
from opweave.kernels import Array, Kernels
from opweave.ops.expectations import expect_at_least
from opweave.ops.intervals import hull, magnitude, widened
from opweave.ops.traits import Broadcasting


@register("FakeQuantize", 0)
class FakeQuantize(Broadcasting):
    """Round to one of `levels` even steps of the input range, and map those to the output range.

    A tie goes to the even level. The gradient passes straight through the rounding, and is zero
    where `data` saturates.

    >>> print(ops.fake_quantize([-1.0, 0.3, 0.8, 9.0], 0, 1, 0, 10, levels=3).constant)
    [ 0.  5. 10. 10.]
    """

    levels: int

    signature = "data, input_low, input_high, output_low, output_high, levels"
    settings = ("input_low", "input_high", "output_low", "output_high")

    def infer(self, data: TensorType, *ends: TensorType) -> TensorType:
        common_dtype("float", data=data, **dict(zip(self.settings, ends, strict=True)))
        expect_at_least(2, self, "levels")
        return data.with_shape(self.broadcast(data, *ends))

    def compute(
        self,
        k: Kernels,
        data: Array,
        input_low: Array,
        input_high: Array,
        output_low: Array,
        output_high: Array,
    ) -> Array:
        xp, steps = k.xp, float(self.levels - 1)
        below = data <= xp.minimum(input_low, input_high)
        above = data > xp.maximum(input_low, input_high)
        # An empty range is a threshold. Nothing lies in it, but a NaN would reach the gradient.
        width = xp.where(input_high == input_low, 1.0, input_high - input_low)
        position = (data - input_low) / width * steps
        level = k.straight_through(xp.round(position), position)
        inside = level / steps * (output_high - output_low) + output_low
        return xp.where(below, output_low, xp.where(above, output_high, inside))

    def bounds(self, k: Kernels, data: Interval, *ends: Interval) -> Any:
        xp, (input_low, input_high, output_low, output_high) = k.xp, ends
        whole = hull(k, *output_low, *output_high)
        # A compiler may reorder the arithmetic, and so tip a rounding the other way.
        reach = widened(k, data, 4, magnitude(k, data) + magnitude(k, input_low))
        close = hull(k, *(self.compute(k, x, *(end.lower for end in ends)) for x in reach))
        monotone = (input_low.lower <= input_high.lower) & ~xp.isnan(close.lower)
        for end in ends:
            monotone = monotone & (end.lower == end.upper)
        result = Interval(*(xp.where(monotone, a, b) for a, b in zip(close, whole, strict=True)))
        return widened(k, result, 4, magnitude(k, whole))
