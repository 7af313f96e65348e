"""Convolutions of signs."""

import math
from typing import Any, Literal

import numpy as np

from opweave import ops
from opweave.errors import ValidationError
from opweave.ir import Composite, Indices, TensorType, dtypes, register
from opweave.ops.convolutions import Convolution


@register("BinaryConvolution", 1)
class BinaryConvolution(Composite):
    """Convolve signs: in `data` and in the integers of `filters`, 0 stands for -1 and 1 for 1.

    Padding counts as `pad_value`. The gradient of `data` passes straight through. As in OpenVINO's
    runtime, `u1` filters start at the lowest bit of each byte, unlike any other `u1` constant.

    >>> bits, filters = [[[[1.0, 0.0, 0.0]]]], [[[[1, 0]]]]
    >>> signs = ops.binary_convolution(bits, filters, [1, 1], [0, 0], [0, 0], [1, 1])
    >>> print(ow.evaluate(ow.Graph([], [signs]))[0])
    [[[[2. 0.]]]]
    """

    strides: tuple[int, ...]
    pads_begin: tuple[int, ...]
    pads_end: tuple[int, ...]
    dilations: tuple[int, ...]
    mode: Literal["xnor-popcount"] = "xnor-popcount"
    pad_value: float = 0.0
    auto_pad: Literal["explicit", "notset", "valid", "same_upper", "same_lower"] = "explicit"

    def infer(self, data: TensorType, filters: TensorType) -> TensorType:
        data.expect("data", "numeric", rank=4)
        filters.expect("filters", "integer or boolean", rank=4)
        if (
            dtypes.name(filters.dtype) == "u1"
            and filters.shape.is_static
            and math.prod(filters.shape.static) % 8
        ):
            raise ValidationError(f"packed filters must fill whole bytes, but are {filters}")
        return self._convolution.infer(data, filters.with_dtype(data.dtype))

    def expand(self, data: Any, filters: Indices) -> Any:
        real = data.dtype if dtypes.is_float(data.dtype) else dtypes.f32
        signs = ops.fake_quantize(ops.convert(data, real), -0.5, 1.5, -1.0, 1.0, levels=2)
        widths = self._convolution.window(data.shape[2:], filters.shape[2:]).widths
        before, after = np.array([widths[0], widths[-1], *widths[1:-1]]).T
        signs = ops.pad(signs, before, after, "constant", self.pad_value)
        weights = ops.convert(ops.convert(filters, np.bool_), real) * 2 - 1
        if dtypes.name(filters.dtype) == "u1":
            in_order = ops.gather(ops.reshape(weights, [-1, 8]), np.arange(8)[::-1], 1)
            weights = ops.reshape(in_order, ops.shape_of(weights))
        sums = ops.convolution(signs, weights, self.strides, dilations=self.dilations)
        return ops.convert(sums, data.dtype)

    @property
    def _convolution(self) -> Convolution:
        names = Convolution().attributes
        return Convolution(**{name: getattr(self, name) for name in names})
