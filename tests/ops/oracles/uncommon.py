"""Where OpenVINO cannot vouch for random numbers, small floats and the rarer convolutions."""

import ml_dtypes
import numpy as np

import opweave as ow
from opweave import ops
from opweave.conformance import OpCase
from opweave.ops.binarized import BinaryConvolution
from opweave.ops.convolutions import Convolution
from opweave.ops.minifloats import FakeConvert
from opweave.ops.randomness import Multinomial
from tests.ops.oracles import NO_TRUE_GRADIENT, instead_of_openvino, is_empty, is_finite

NO_TRUE_GRADIENT[FakeConvert] = "it passes straight through the rounding"
NO_TRUE_GRADIENT[BinaryConvolution] = "it passes straight through the sign"


def scaled(data, scale, shift=0):
    wide = np.float64 if data.dtype == np.float64 else np.float32
    return data.astype(wide) * scale.astype(wide) - np.asarray(shift, wide)


def is_beyond_the_reference(case):
    tiny = abs(scaled(*case.arrays)) < ml_dtypes.finfo(case.op.destination_type).smallest_normal
    return tiny.any() or not is_finite(case) or is_empty(case) or case.arrays[0].itemsize == 8


@instead_of_openvino(
    FakeConvert,
    why="its reference truncates subnormals, loses NaN and dies on no data; ml_dtypes serves",
    when=is_beyond_the_reference,
)
def fake_convert(op, data, scale, shift=0):
    most, x = float(ml_dtypes.finfo(op.destination_type).max), scaled(data, scale, shift)
    rounded = np.clip(x, -most, most).astype(np.float16).astype(op.destination_type)
    return (rounded.astype(x.dtype) + np.asarray(shift, x.dtype)) / scale.astype(x.dtype)


@instead_of_openvino(Multinomial, why="its plugin draws from a generator of the C++ library")
def multinomial(op, probs, count):
    """The specification's steps, on the numbers of RandomUniform, which OpenVINO vouches for."""
    shape, ends = [len(probs), count.item()], np.array([0.0, 1.0])
    uniform = ops.random_uniform(shape, *ends, np.float64, op.global_seed, op.op_seed)
    points, drawn = ow.evaluate(ow.Graph([], [uniform]))[0], np.zeros(shape, np.int64)
    weights = np.exp(probs.astype(np.float64)) if op.log_probs else probs.astype(np.float64)
    for row, i in np.ndindex(*shape):
        drawn[row, i] = np.argmax(points[row, i] <= np.cumsum(weights[row]) / weights[row].sum())
        weights[row, drawn[row, i]] *= op.with_replacement
    return drawn


@instead_of_openvino(BinaryConvolution, why="it needs packed filters, as in test_packed_filters.py")
def binary_convolution(op, data, filters):
    plain = Convolution(**{name: op.attributes[name] for name in Convolution().attributes})
    padding = plain.window(data.shape[2:], filters.shape[2:]).padding
    signs, weights = (x.astype(np.float32) * 2 - 1 for x in (data, filters))
    padded = np.pad(signs, [(0, 0), (0, 0), *padding], constant_values=op.pad_value)
    return OpCase(Convolution(strides=op.strides, dilations=op.dilations), [padded, weights])
