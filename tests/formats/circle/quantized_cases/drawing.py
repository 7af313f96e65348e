"""Drawing a quantized model at random, and the register of the functions that do."""

import functools
import itertools
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from tests.formats.circle.maker import Maker, member, table

CASES = {}
"""Functions of a `Draw` that add an operator, by name, each with the type of its activations."""

BYTES, SIGNED, ALL = ("int8", "uint8"), ("int8", "int16"), ("int8", "uint8", "int16")
PACKED = {np.dtype(ml_dtypes.int4): 17, np.dtype(ml_dtypes.int2): 19}
"""TFLite's numbers for the types below a byte."""


def case(codes, types):
    def decorate(build):
        for code, dtype in itertools.product(codes.split(), types):
            CASES[f"{code}-{dtype}"] = functools.partial(build, code=code.partition("/")[0]), dtype
        return build

    return decorate


def drawn(name, seed):
    build, dtype = CASES[name]
    draw = Draw(seed, dtype)
    build(draw)
    return draw


@dataclass
class Coding:
    scale: object
    zero: object = 0
    axis: int = 0

    @property
    def table(self):
        scale = np.ravel(self.scale).astype(np.float32)
        zero = np.broadcast_to(self.zero, scale.shape).astype(np.int64)
        return table(
            "QuantizationParameters", scale=scale, zeroPoint=zero, quantizedDimension=self.axis
        )


class Draw(Maker):
    """A model in the making. Activations have the type `dtype`, and span about `reach`."""

    def __init__(self, seed, dtype):
        super().__init__()
        self.rng, self.dtype, self.samplers = np.random.default_rng(seed), np.dtype(dtype), []
        self.is_float, self.optimized = self.dtype.kind == "f", False
        self.is_round = seed % 2

    def scale(self, about, count=None):
        """Round ones give many ties, which show how a kernel works out its factors."""
        scale = about * self.rng.uniform(1, 3, count)
        unit = 10 ** np.floor(np.log10(scale))
        return np.float32(np.round(scale / unit) * unit if self.is_round else scale)

    def arrays(self):
        return [sample() for sample in self.samplers]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sizes(self, count, low=1, high=6):
        return self.rng.integers(low, high, count, endpoint=True).tolist()

    def coding(self, reach=4.0, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            return None
        info = np.iinfo(dtype)
        zero = 0 if info.bits > 8 else info.min + self.rng.integers(30, 226)
        return Coding(self.scale(reach / 2**info.bits), zero)

    def levels(self, shape, dtype, low=None, high=None):
        if np.dtype(dtype).kind == "f":
            return self.rng.normal(0.3, 1, shape).astype(dtype)
        info = np.iinfo(dtype)
        low, high = info.min if low is None else low, info.max if high is None else high
        return self.rng.integers(low, high, shape, dtype, endpoint=True)

    def fed(self, shape, coding, low=None, spread=None):
        """An input. With a `spread`, it stays that near to zero."""
        low, high = (coding.zero - spread, coding.zero + spread) if spread else (low, None)
        self.samplers.append(lambda: self.levels(shape, self.dtype, low, high))
        return self.input(shape, self.dtype, quantization=coding and coding.table)

    def stored(self, array, coding, name=None):
        if array.dtype not in PACKED:
            return self.constant(array, name, quantization=coding and coding.table)
        bits = ml_dtypes.iinfo(array.dtype).bits
        codes = array.astype(np.int8).reshape(-1, 1) >> np.arange(bits) & 1
        index = self.constant(np.packbits(codes, bitorder="little"), name, array.shape)
        self.subgraph.tensors[index].type = PACKED[array.dtype]
        self.subgraph.tensors[index].quantization = coding.table
        return index

    def weights(self, shape, axis=None, reach=0.5, nibbles=False, name=None):
        """Returns the tensor and its scales, of which there may be one for each along `axis`."""
        if self.dtype == np.uint8:
            coding = self.coding(reach)
            return self.stored(self.levels(shape, np.uint8), coding, name), coding.scale
        most, dtype = (7, ml_dtypes.int4) if nibbles else (127, np.int8)
        count = 1 if axis is None else self.pick(1, shape[axis], shape[axis])
        scale = self.scale(reach / most / 2, count)
        array = self.rng.integers(-most, most, shape, endpoint=True).astype(dtype)
        return self.stored(array, Coding(scale, 0, axis or 0), name), scale

    def bias(self, count, coding, scales, dtype=np.int32, name=None):
        reals = self.rng.normal(0, 0.5, count)
        if coding is None:
            return self.constant(np.float32(reals), name)
        scale = coding.scale * scales
        return self.stored((reals / scale).astype(dtype), Coding(scale), name)

    def result(self, coding, dtype=None, shape=(), **fields):
        return self.tensor(
            shape, dtype or self.dtype, quantization=coding and coding.table, **fields
        )

    def apply(self, code, inputs, coding, options=None, dtype=None, shape=(), **fields):
        output = self.result(coding, dtype, shape)
        self.returns(self.operator(code, inputs, [output], options, **fields))

    def activation(self):
        name = self.pick("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")
        return {"fusedActivationFunction": member("ActivationFunctionType", name)}

    def window(self):
        height, width = self.sizes(2, 1, 3)
        return {"padding": self.pick(0, 1), "strideH": height, "strideW": width}

    def broadcast_shapes(self):
        shape = self.sizes(self.pick(2, 3, 4), 3, 9)
        other = [self.pick(1, size, size) for size in shape][self.pick(0, 0, 1) :]
        return self.pick((shape, other), (other, shape))
