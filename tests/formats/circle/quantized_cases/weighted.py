"""Convolutions and matrix products."""

import ml_dtypes
import numpy as np

from tests.formats.circle.maker import const, member, table
from tests.formats.circle.quantized_cases.drawing import ALL, SIGNED, Coding, case


def wide_bias(d):
    """The type of a bias, and the option that declares it."""
    name = d.pick("INT32", "INT64") if d.dtype == np.int16 else "INT32"
    declared = member("TensorType", name) if d.dtype == np.int16 else 0
    return name.lower(), {"quantizedBiasType": declared}


@case("CONV_2D DEPTHWISE_CONV_2D", (*ALL, "float32"))
def convolution(d, code):
    (batch, channels, more), (height, width), x = d.sizes(3, 1, 3), d.sizes(2, 1, 3), d.coding()
    dilations = dict(zip(("dilationHFactor", "dilationWFactor"), d.sizes(2, 1, 2), strict=True))
    fields, (bias_type, declared) = d.window() | dilations | d.activation(), wide_bias(d)
    nibbles, outputs = d.dtype == np.int8 and d.pick(False, False, True), channels * more
    if code == "CONV_2D":
        weights, scales = d.weights([outputs, height, width, channels], 0, nibbles=nibbles)
        options = table("Conv2DOptions", **fields, **declared)
    else:
        weights, scales = d.weights([1, height, width, outputs], 3, nibbles=nibbles)
        options = table("DepthwiseConv2DOptions", depthMultiplier=more, **fields)
        bias_type = np.int64 if d.dtype == np.int16 else np.int32
        if d.is_float:  # LiteRT reads a scale for each channel, whether or not there is one
            d.subgraph.tensors[weights].quantization = Coding(
                np.resize(scales, outputs), 0, 3
            ).table
    image = d.fed([batch, *d.sizes(2, 5, 14), channels], x)
    d.apply(code, [image, weights, d.bias(outputs, x, scales, bias_type)], d.coding(8), options)


@case("CONV_2D/many DEPTHWISE_CONV_2D/many TRANSPOSE_CONV/many BATCH_MATMUL/many", ["int8"])
@case("CONV_2D/many DEPTHWISE_CONV_2D/many TRANSPOSE_CONV/many FULLY_CONNECTED/many", ["uint8"])
def many_sums(d, code):
    """Enough of them to show the last bits of the factor."""
    x, shape, strides = d.coding(), [1, 60, 60, 32], {"strideH": 1, "strideW": 1}
    filters, options = {
        "CONV_2D": ([32, 1, 1, 32], table("Conv2DOptions", **strides)),
        "TRANSPOSE_CONV": ([32, 1, 1, 32], table("TransposeConvOptions", **strides)),
        "DEPTHWISE_CONV_2D": ([1, 3, 3, 32], table("DepthwiseConv2DOptions", **strides)),
        "FULLY_CONNECTED": ([32, 32], table("FullyConnectedOptions")),
        "BATCH_MATMUL": ([32, 32], table("BatchMatMulOptions")),
    }[code]
    weights, scale = d.weights(filters)
    inputs = [d.fed(shape, x), weights]
    inputs = [const(shape), *inputs[::-1]] if code == "TRANSPOSE_CONV" else inputs
    inputs += [] if code == "BATCH_MATMUL" else [d.bias(32, x, scale)]
    d.apply(code, inputs, d.coding(12), options)


@case("CONV_2D/grouped", (*ALL, "float32"))
def grouped(d, code):
    x, (bias_type, declared) = d.coding(), wide_bias(d)
    weights, scales = d.weights([4, 2, 2, 3], 0)
    if d.is_float:  # equal scales, with which a layer of one group would take another kernel
        d.subgraph.tensors[weights].quantization = Coding(np.full(4, scales[0])).table
    inputs = [d.fed([2, 5, 5, 6], x), weights, d.bias(4, x, scales, bias_type)]
    d.apply(code, inputs, d.coding(8), table("Conv2DOptions", **d.window(), **declared))


@case("TRANSPOSE_CONV", (*ALL, "float32"))
def transposed(d, code):
    (batch, channels, outputs), kernel, x = d.sizes(3, 1, 3), d.sizes(2, 3, 4), d.coding()
    window, sizes, (bias_type, declared) = d.window(), d.sizes(2, 2, 7), wide_bias(d)
    full = [
        size * stride + (taps - stride) * window["padding"]
        for size, stride, taps in zip(sizes, [*window.values()][1:], kernel, strict=True)
    ]
    weights, scales = d.weights([outputs, *kernel, channels], 0)
    if d.is_float:
        d.subgraph.tensors[weights].quantization = Coding(np.resize(scales, outputs)).table
    inputs = [const([batch, *full, outputs]), weights, d.fed([batch, *sizes, channels], x)]
    inputs += d.pick([], [d.bias(outputs, x, scales, bias_type)])
    options = table("TransposeConvOptions", **window, **d.activation(), **declared)
    d.apply(code, inputs, d.coding(8), options)


@case("FULLY_CONNECTED", (*ALL, "float32"))
def dense(d, code):
    (depth, units), x, (bias_type, declared) = d.sizes(2, 1, 24), d.coding(), wide_bias(d)
    nibbles = d.dtype != np.uint8 and d.pick(False, False, True)
    weights, scales = d.weights([units, 2 * depth], 0, nibbles=nibbles)
    flags = {"keepNumDims": d.pick(True, False), "asymmetricQuantizeInputs": d.pick(True, False)}
    inputs = [d.fed([*d.sizes(d.pick(1, 2), 2, 12), 2 * depth], x), weights]
    inputs.append(d.pick(None, *[d.bias(units, x, scales, bias_type)] * 2))
    options = table("FullyConnectedOptions", **flags, **d.activation(), **declared)
    d.apply(code, inputs, d.coding(12), options)


@case("FULLY_CONNECTED/int16", ["int16"])
def dense_in_16_bits(d, code):
    x, scales = d.coding(), d.scale(1e-5, d.pick(1, 16))
    weights = d.stored(d.levels([16, 8], np.int16), Coding(scales))
    bias = d.bias(16, x, scales, d.pick(np.int32, np.int64))
    d.apply(code, [d.fed([20, 8], x), weights, bias], d.coding(12), table("FullyConnectedOptions"))


@case("FULLY_CONNECTED/int2", (*SIGNED, "float32"))
def dense_in_2_bits(d, code):
    x, (depth, units) = d.coding(), d.sizes(2, 2, 9)
    scales = d.scale(0.1, d.pick(1, units))
    levels = d.levels([units, 4 * depth], np.int8, -2, 1).astype(ml_dtypes.int2)
    inputs = [d.fed([5, 4 * depth], x), d.stored(levels, Coding(scales)), d.bias(units, x, scales)]
    d.apply(code, inputs, d.coding(12), table("FullyConnectedOptions"))


@case("FULLY_CONNECTED/blockwise", ["float32"])
def blockwise(d, code):
    (blocks, rows), units, d.optimized = d.sizes(2, 1, 3), 4 * d.pick(1, 2, 3), True
    weights, _ = d.weights([units, 32 * blocks], nibbles=True)
    scales = d.constant(np.float16(d.rng.uniform(0.01, 0.1, (units, blocks))))
    details = table("BlockwiseQuantization", scales=scales, zeroPoints=-1, blockSize=32)
    # TFLite's number for this table is not Circle's.
    quantization = table("QuantizationParameters", details=details, detailsType=2)
    d.subgraph.tensors[weights].quantization = quantization
    inputs = [d.fed([rows, 32 * blocks], None), weights, d.bias(units, None, None)]
    d.apply(code, inputs, None, table("FullyConnectedOptions"))


@case("BATCH_MATMUL", (*SIGNED, "float32"))
def batch_matmul(d, code):
    (rows, depth, columns), turns = d.sizes(3, 2, 12), d.sizes(2, 0, 1)
    a = d.fed([2, *[rows, depth][:: 1 - 2 * turns[0]]], d.coding())
    shape = [d.pick(1, 2), *[depth, columns][:: 1 - 2 * turns[1]]]
    b = d.weights(shape)[0] if d.is_float else d.fed(shape, d.coding(1))
    flags = {"adjointLhs": turns[0], "adjointRhs": turns[1]}
    options = table("BatchMatMulOptions", asymmetricQuantizeInputs=d.pick(True, False), **flags)
    d.apply(code, [a, b], d.coding(8), options)
