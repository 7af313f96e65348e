"""Pooling, and the passage between the file's NHWC and the ops' NCHW."""

from typing import Any

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.circle.registry import Layer, converter
from opweave.ir import Opset, Value

_AUTO_PAD = {0: "same_upper", 1: "valid"}


def channels_first(x: Value, rank: int) -> Any:
    x.type.expect("the input", rank=rank)
    return ops.transpose(x, [0, rank - 1, *range(1, rank - 1)])


def channels_last(x: Value) -> Any:
    return ops.transpose(x, [0, *range(2, x.type.ndim), 1])


def sliding(options: Any, axes: str) -> dict[str, Any]:
    """The attributes of a window that slides along `axes`, such as `HW`."""
    strides = [getattr(options, f"stride{axis}") for axis in axes]
    if min(strides) < 1:
        raise ValidationError(f"strides must be positive, but are {strides}")
    if options.padding not in _AUTO_PAD:
        raise ValidationError(f"the padding must be SAME or VALID, but is {options.padding}")
    dilations = [getattr(options, f"dilation{axis}Factor", 1) for axis in axes]
    return {"strides": strides, "dilations": dilations, "auto_pad": _AUTO_PAD[options.padding]}


def _pool(layer: Layer, pool: Any, x: Value) -> Any:
    options, window = layer.options, sliding(layer.options, "HW")
    del window["dilations"]
    kernel = [options.filterHeight, options.filterWidth]
    return channels_last(pool(channels_first(x, 4), kernel_shape=kernel, **window))


@converter("MAX_POOL_2D", "Pool2DOptions")
def max_pool_2d(layer: Layer, x: Value) -> Any:
    return layer.activate(_pool(layer, Opset(1).max_pool, x))  # the version without indices


@converter("AVERAGE_POOL_2D", "Pool2DOptions")
def average_pool_2d(layer: Layer, x: Value) -> Any:
    return layer.activate(_pool(layer, ops.avg_pool, x))


def root_of_squares(squares: Value) -> Any:
    """Where all terms are zero, as after a ReLU or in silence, the derivative is zero, not NaN."""
    is_zero = ops.equal(squares, 0)
    return ops.select(is_zero, 0, ops.sqrt(ops.select(is_zero, 1, squares)))


@converter("L2_POOL_2D", "Pool2DOptions")
def l2_pool_2d(layer: Layer, x: Value) -> Any:
    return layer.activate(root_of_squares(_pool(layer, ops.avg_pool, x * x)))
