"""Quantization whose scale comes from the data."""

import numpy as np

from opweave.ir import Op, TensorType, dtypes, normalize_axis, register
from opweave.kernels import Array, Kernels
from opweave.ops.functions import half_away


@register("DynamicQuantize")
class DynamicQuantize(Op):
    """`data` in int8, with a scale and a zero point for each part that begins at `axis`.

    The range is symmetric about zero or, if `asymmetric`, just that of the part and zero. This is
    how LiteRT's dynamic-range kernels take their inputs. To a gradient, the scale is a constant.

    >>> print(*(each.constant for each in ops.dynamic_quantize([[-254.0, 3.0]], -1)))
    [[-127    2]] [[2.]] [[0]]
    """

    axis: int = -1
    asymmetric: bool = False

    def infer(self, data: TensorType) -> tuple[TensorType, ...]:
        data.expect("data", "float")
        axis = normalize_axis(self.axis, data.ndim)
        scale = data.with_shape([*data.shape[:axis], *[1] * (data.ndim - axis)])
        return data.with_dtype(np.dtype(np.int8)), scale, scale.with_dtype(dtypes.i32)

    def infer_unranked(self, *inputs: TensorType) -> list[TensorType]:
        (data,) = inputs
        return [data.with_dtype(np.dtype(each)) for each in (np.int8, data.dtype, np.int32)]

    def compute(self, k: Kernels, data: Array) -> tuple[Array, Array, Array]:
        xp = k.xp
        data, axes = k.stop_gradient(data), tuple(range(self.axis % data.ndim, data.ndim))
        low = k.clip(xp.min(data, axis=axes, keepdims=True), None, 0)
        high = k.clip(xp.max(data, axis=axes, keepdims=True), 0, None)
        is_blank = low == high
        if self.asymmetric:
            low, high, span = (k.cast(each, np.float64) for each in (low, high, high - low))
            step = xp.where(is_blank, 1.0, k.divide(span, k.like(255, low)))
            below, above = -low / step, high / step
            # Counted from the end that is nearer to zero, which has the smaller error.
            zero = half_away(k, xp.where(128 + below < 127 + above, below - 128, 127 - above))
            scale = k.cast(step, k.element_type(data))
            zero = k.cast(xp.where(is_blank, 0.0, zero), k.element_type(data))
            gain = k.divide(k.like(1, scale), scale)
        else:
            reach, top = xp.where(is_blank, 127.0, xp.maximum(-low, high)), k.like(127, data)
            scale, gain, zero = k.divide(reach, top), k.divide(top, reach), xp.zeros_like(reach)
        levels = half_away(k, zero + k.multiply(data, gain))
        levels = k.clip(xp.where(xp.isnan(levels), 0.0, levels), -127 - self.asymmetric, 127)
        return k.cast(levels, np.int8), scale, k.cast(zero, np.int32)
