"""Floats that meet integer weights. They are quantized afresh for each product."""

from typing import Any

import numpy as np

from opweave import ops
from opweave.formats.circle.registry import Layer
from opweave.ir import Value


def quantized_now(x: Value, axis: int, asymmetric: bool) -> tuple[Any, Any]:
    """Floats as int32 steps from zero, and a step's size for each part that begins at `axis`."""
    levels, scale, zero = ops.dynamic_quantize(x, axis, asymmetric)
    steps = ops.convert(ops.straight_through(levels, x / scale), np.int32)
    return steps - zero if asymmetric else steps, scale


def multiplicand(layer: Layer, x: Value) -> Any:
    """`x` as the layer's products see it: with each row in 8 bits, if the weights are integers."""
    if not layer.operator.is_quantized:
        return x
    steps, step = quantized_now(x, -1, layer.options.asymmetricQuantizeInputs)
    return ops.convert(steps, np.float32) * step
