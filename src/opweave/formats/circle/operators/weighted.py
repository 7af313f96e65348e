"""Convolutions and matrix products: the layers that have weights."""

from typing import Any

from opweave import ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.circle.operators.windows import channels_first, channels_last, sliding
from opweave.formats.circle.registry import Layer, converter
from opweave.formats.circle.schema import enumeration
from opweave.formats.importing import converted, element_of, size_of, vector_of
from opweave.ir import Value, dims, dtypes

_WEIGHT_FORMATS = enumeration("FullyConnectedOptionsWeightsFormat")


def _widened(weights: Value, x: Value) -> Value:
    """Half-precision weights may feed a layer without a DEQUANTIZE."""
    floats = dtypes.is_float(weights.dtype) and dtypes.is_float(x.dtype)
    return converted(weights, x.dtype) if floats else weights


def biased(y: Value, bias: Value) -> Any:
    if y.shape.rank and not dims.compatible(bias.shape.size, y.shape[-1]):
        raise ValidationError(f"the bias must have {y.shape[-1]} elements, but is {bias.type}")
    return y + _widened(bias if bias.shape.rank == 1 else ops.reshape(bias, [-1]), y)


def _finish(layer: Layer, y: Value, bias: Value | None) -> Any:
    return layer.activate(biased(y, bias) if bias else y)


def _filters(weights: Value, x: Value, stored: str, wanted: str) -> Any:
    """The weights, from the `stored` order of axes to the `wanted` one."""
    weights.type.expect(f"the filter [{','.join(stored)}]", rank=len(stored))
    return ops.transpose(_widened(weights, x), [stored.index(axis) for axis in wanted])


def _convolve_groups(layer: Layer, x: Value, filters: Value, groups: Any) -> Any:
    """`filters` are `[outputs, inputs of one group, height, width]`."""
    outputs, *rest = (size_of(filters, axis) for axis in range(4))
    if isinstance(groups, int) and isinstance(outputs, int) and (groups < 1 or outputs % groups):
        raise ValidationError(f"cannot share {outputs} filters among {groups} groups of {x.type}")
    grouped = ops.reshape(filters, vector_of(groups, -1, *rest))
    return ops.group_convolution(channels_first(x, 4), grouped, **sliding(layer.options, "HW"))


def groups_of(layer: Layer, x: Value, weights: Value) -> int | None:
    """How many groups a CONV_2D splits its channels into, if its filters do not take them all."""
    channels, taken = size_of(x, 3), size_of(weights, 3)
    if not isinstance(channels, int) and (declared := layer.operator.inputs[0]):
        channels = declared.shape[3] if declared.shape.rank == 4 else taken
    is_split = isinstance(channels, int) and isinstance(taken, int) and 0 < taken < channels
    return channels // taken if is_split else None


@converter("CONV_2D", "Conv2DOptions")
def conv_2d(layer: Layer, x: Value, weights: Value, bias: Value | None = None) -> Any:
    filters = _filters(weights, x, "OHWI", "OIHW")
    if groups := groups_of(layer, x, weights):
        y = _convolve_groups(layer, x, filters, groups)
    else:
        y = ops.convolution(channels_first(x, 4), filters, **sliding(layer.options, "HW"))
    return _finish(layer, channels_last(y), bias)


@converter("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions")
def depthwise_conv_2d(layer: Layer, x: Value, weights: Value, bias: Value | None = None) -> Any:
    # The shapes decide the depth multiplier. Converters have been known to store a wrong one.
    y = _convolve_groups(layer, x, _filters(weights, x, "1HWO", "O1HW"), size_of(x, 3))
    return _finish(layer, channels_last(y), bias)


@converter("CONV_3D", "Conv3DOptions")
def conv_3d(layer: Layer, x: Value, weights: Value, bias: Value | None = None) -> Any:
    filters = _filters(weights, x, "DHWIO", "OIDHW")
    y = ops.convolution(channels_first(x, 5), filters, **sliding(layer.options, "DHW"))
    return _finish(layer, channels_last(y), bias)


@converter("TRANSPOSE_CONV", "TransposeConvOptions")
def transpose_conv(
    layer: Layer, shape: Value, weights: Value, x: Value, bias: Value | None = None
) -> Any:
    filters = _filters(weights, x, "OHWI", "IOHW")
    return _finish(layer, _spread(layer, x, filters, shape, "HW"), bias)


@converter("CONV_3D_TRANSPOSE", "Conv3DOptions")
def conv_3d_transpose(
    layer: Layer, shape: Value, weights: Value, x: Value, bias: Value | None = None
) -> Any:
    filters = _filters(weights, x, "DHWOI", "IODHW")
    return _finish(layer, _spread(layer, x, filters, shape, "DHW"), bias)


def _spread(layer: Layer, x: Value, filters: Value, shape: Value, axes: str) -> Any:
    """A transposed convolution. The batch size is the input's, whatever `shape` says."""
    rank, window = len(axes) + 2, sliding(layer.options, axes)
    shape.type.expect("the output shape", "integer", rank=1)
    if not shape.shape.admits([rank]):
        raise ValidationError(f"the output shape must hold {rank} sizes, but is {shape.type}")
    x, same = channels_first(x, rank), window.pop("auto_pad") == "same_upper"
    before, after = [], []
    for axis, stride, gap in zip(
        range(2, rank), window["strides"], window["dilations"], strict=True
    ):
        size, steps = element_of(shape, axis - 1), size_of(x, axis)
        extent = (size_of(filters, axis) - 1) * gap + 1
        expected = (size - (1 if same else extent)) // stride + 1
        if isinstance(steps, int) and isinstance(expected, int) and steps != expected:
            raise ValidationError(f"an output size of {size} needs {expected} inputs, not {steps}")
        # What the full result has too much. Of an odd surplus the end loses more.
        surplus = (steps - 1) * stride + extent - size
        before.append(max(surplus, 0) // 2 if isinstance(surplus, int) else ops.relu(surplus) // 2)
        after.append(surplus - before[-1])
    if all(isinstance(cut, int) for cut in after):
        window |= {
            "pads_begin": before,
            "pads_end": [max(cut, 0) for cut in after],
            "output_padding": [max(-cut, 0) for cut in after],
        }
        return channels_last(ops.convolution_backprop_data(x, filters, **window))
    full = channels_last(ops.convolution_backprop_data(x, filters, **window))
    return ops.pad(full, -vector_of(0, *before, 0), -vector_of(0, *after, 0))


@converter("FULLY_CONNECTED", "FullyConnectedOptions")
def fully_connected(layer: Layer, x: Value, weights: Value, bias: Value | None = None) -> Any:
    weights.type.expect("the weights [units,depth]", rank=2)
    weights, depth = _widened(weights, x), size_of(weights, 1)
    match _WEIGHT_FORMATS.get(layer.options.weightsFormat, layer.options.weightsFormat):
        case "DEFAULT":
            pass
        case "SHUFFLED16x1FLOAT32":  # each block of 16 rows is stored column by column
            blocks = ops.transpose(ops.reshape(weights, vector_of(-1, depth, 16)), [0, 2, 1])
            weights = ops.reshape(blocks, vector_of(-1, depth))
        case other:
            raise UnsupportedError(f"the weights format {other} is not supported")
    is_matrix = x.shape.rank == 2 and dims.same(x.shape[1], weights.shape[1])
    if not (layer.options.keepNumDims or is_matrix):
        x = ops.reshape(x, vector_of(-1, depth))
    return _finish(layer, ops.matmul(x, weights, transpose_b=True), bias)


@converter("BATCH_MATMUL", "BatchMatMulOptions")
def batch_matmul(layer: Layer, a: Value, b: Value) -> Any:
    if 1 in (a.shape.rank, b.shape.rank):
        raise ValidationError(f"operands must have rank 2 or more, but are {a.type} and {b.type}")
    return ops.matmul(a, _widened(b, a), layer.options.adjointLhs, layer.options.adjointRhs)
