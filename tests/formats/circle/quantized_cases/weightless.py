"""Arithmetic, functions, reductions and movement."""

import math

import numpy as np

from tests.formats.circle import cases, rare_cases  # noqa: F401  (it adds to the cases)
from tests.formats.circle.maker import const, member, table
from tests.formats.circle.quantized_cases.drawing import ALL, BYTES, SIGNED, Coding, case


@case("ADD SUB MUL", ALL)
@case("SQUARED_DIFFERENCE", ["int8"])
def arithmetic(d, code):
    inputs = [d.fed(shape, d.coding(d.pick(1, 4))) for shape in d.broadcast_shapes()]
    kind = f"{code.title()}Options"
    options = None if code == "SQUARED_DIFFERENCE" else table(kind, **d.activation())
    d.apply(code, inputs, d.coding(8), options)


@case("ADD/powers SUB/powers", ["int16"])
def on_powers_of_two(d, code):
    shape, codings = d.sizes(2, 9, 20), [Coding(2**-12), Coding(2.0 ** d.pick(-12, -13, -15))]
    inputs = [d.fed(shape, each) for each in codings[:: d.pick(1, -1)]]
    options = table(f"{code.title()}Options", potScaleInt16=d.pick(True, False))
    d.apply(code, inputs, codings[0], options)


@case("DIV", ALL)
def division(d, code):
    (shape, other), divisor = d.broadcast_shapes(), d.coding()
    levels = d.levels(other, d.dtype)
    levels[levels == divisor.zero] += 1
    inputs = [d.fed(shape, d.coding()), d.stored(levels, divisor)]
    d.apply(code, inputs, d.coding(8), table("DivOptions", **d.activation()))


@case("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", BYTES)
@case("EQUAL LESS GREATER_EQUAL", ["int16"])
def comparison(d, code):
    inputs = [d.fed(shape, d.coding(), spread=20) for shape in d.broadcast_shapes()]
    d.apply(code, inputs, None, dtype=bool)


@case("MAXIMUM MINIMUM", ALL)
def extreme(d, code):
    coding = d.coding()
    d.apply(code, [d.fed(shape, coding) for shape in d.broadcast_shapes()], coding)


@case("PRELU", ALL)
def prelu(d, code):
    dtype = np.int8 if d.dtype == np.int16 else d.dtype
    alpha = d.stored(d.levels([1, 5], dtype), d.coding(1, dtype))
    d.apply(code, [d.fed([4, 30, 5], d.coding()), alpha], d.coding())


@case("RELU RELU6 LEAKY_RELU", ALL)
@case("RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH GELU", BYTES)
@case("ABS EXP LOG RSQRT SQRT", SIGNED)
@case("GELU", ["int16"])
@case("ELU", ["int8"])
def function(d, code):
    options = {
        "LEAKY_RELU": table("LeakyReluOptions", alpha=d.rng.uniform(-0.5, 1.5)),
        "GELU": table("GeluOptions", approximate=d.pick(True, False)),
    }
    x = d.coding(d.pick(2, 8))
    inputs = [d.fed([2000], x, low=x.zero if "SQRT" in code else None)]
    d.apply(code, inputs, d.coding(6), options.get(code))


@case("LEAKY_RELU/ties", ALL)
def leak_with_ties(d, code):
    x, alpha = d.coding(), d.pick(0.5, 0.25) * (-1 if d.is_round else 1)
    d.apply(code, [d.fed([200], x)], x, table("LeakyReluOptions", alpha=alpha))


def fraction(d, whole, dtype=None, offset=0):
    """The coding of a range that is `whole` wide, and has its zero `offset` of the way up."""
    info = np.iinfo(dtype or d.dtype)
    return Coding(whole / 2**info.bits, min(info.min + int(offset * 2**info.bits), info.max))


@case("LOGISTIC TANH", ALL)
def squashing(d, code):
    is_short = d.dtype == np.int16
    x = d.pick(
        d.coding(16), d.coding(8), Coding(2.0 ** d.pick(-11, -12)) if is_short else d.coding()
    )
    y = fraction(d, 2, offset=0.5) if is_short or code == "TANH" else fraction(d, 1)
    d.apply(code, [d.fed([4000], x)], y)


@case("SOFTMAX", ALL)
def softmax(d, code):
    dtype = d.pick(d.dtype, d.dtype, np.int16)
    y = fraction(d, 2, offset=0.5) if d.dtype == np.int16 else fraction(d, 1, dtype)
    x = d.fed([40, *d.sizes(1, 1, 24)], d.coding(d.pick(4, 16, 60)))
    d.apply(code, [x], y, table("SoftmaxOptions", beta=d.pick(1.0, 0.7)), dtype)


@case("LOG_SOFTMAX", BYTES)
def log_softmax(d, code):
    x = d.fed([40, *d.sizes(1, 1, 40)], d.coding(d.pick(4, 16, 60)))
    d.apply(code, [x], fraction(d, 16, offset=1))


@case("L2_NORMALIZATION", BYTES)
def l2_normalization(d, code):
    x = d.fed([20, *d.sizes(1, 1, 30)], d.coding())
    d.apply(code, [x], fraction(d, 2, offset=0.5), table("L2NormOptions"))


@case("MEAN SUM REDUCE_MAX REDUCE_MIN", ALL)
def reduction(d, code):
    x, axes = d.coding(), d.pick([1, 2], [-1], [0, 2], [1], [2, 1, 1])
    y = x if "REDUCE" in code else d.pick(x, d.coding(2 if code == "MEAN" else 16))
    options = table("ReducerOptions", keepDims=d.pick(True, False))
    d.apply(code, [d.fed(d.sizes(4, 2, 9), x), const(axes)], y, options)


@case("REDUCE_PROD", SIGNED)
def product(d, code):
    inputs = [d.fed([d.pick(1, 2), 40, d.pick(1, 2)], d.coding()), const(d.pick([0, 2], [-1]))]
    d.apply(code, inputs, d.coding(8), table("ReducerOptions", keepDims=d.pick(True, False)))


@case("ARG_MAX ARG_MIN", BYTES)
def position(d, code):
    options = table(f"{code.title().replace('_', '')}Options", outputType=2)
    d.apply(code, [d.fed([9, 99], d.coding()), const(d.pick(0, 1))], None, options, np.int32)


@case("AVERAGE_POOL_2D MAX_POOL_2D", ALL)
def pooling(d, code):
    (height, width), x = d.sizes(2, 1, 5), d.coding()
    fields = {"filterHeight": height, "filterWidth": width} | d.window() | d.activation()
    d.apply(code, [d.fed([2, *d.sizes(2, 5, 12), 3], x)], x, table("Pool2DOptions", **fields))


@case("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", ALL)
def resizing(d, code):
    x, flags = d.coding(), d.pick({}, {"alignCorners": True}, {"halfPixelCenters": True})
    options = table(f"{code.title().replace('_', '')}Options", **flags)
    d.apply(code, [d.fed([2, *d.sizes(2, 1, 9), 3], x), const(d.sizes(2, 1, 20))], x, options)


@case("QUANTIZE", (*ALL, "float32"))
def quantize(d, code):
    target = d.pick(
        *{"int16": (*SIGNED, "int32"), "uint8": BYTES, "int8": BYTES}.get(d.dtype.name, ALL)
    )
    x = d.coding()
    y = d.coding(dtype=target) if target != "int32" else Coding(x.scale / 9.7)
    d.apply(code, [d.fed([999], x)], y, dtype=np.dtype(target))


@case("DEQUANTIZE", ALL)
def dequantize(d, code):
    x = d.coding()
    if d.dtype != np.int16 and d.pick(True, False):
        x = Coding(d.rng.uniform(0.1, 1, 5), d.sizes(5, 0, 9), 1)
    d.apply(code, [d.fed([3, 5, 7], x)], None, dtype=np.float32)


@case("EMBEDDING_LOOKUP", ["float32"])
def embedding(d, code):
    d.samplers.append(lambda: np.int32(d.sizes(5, 0, 6)))
    weights, _ = d.weights([7, 4], 0, nibbles=d.pick(True, False))
    d.apply(code, [d.input([5], np.int32), weights], None)


@case("CONCATENATION", ALL)
def concatenation(d, code):
    y = d.coding()
    parts = [d.fed([n, 99], d.coding() if d.dtype == np.uint8 else y) for n in d.sizes(3)]
    d.apply(code, parts, y, table("ConcatenationOptions"))


@case("PAD PADV2 MIRROR_PAD SPACE_TO_BATCH_ND TRANSPOSE GATHER TILE", ["int8"])
@case("PAD SPACE_TO_BATCH_ND", ["uint8", "int16"])
def movement(d, code):
    x, margins = d.coding(), const(np.reshape(d.sizes(8, 0, 1), (4, 2)), np.int32)
    others = {
        "PADV2": [margins, d.stored(d.levels([], d.dtype), x)],
        "SPACE_TO_BATCH_ND": [const([2, 2]), const([[1, 1], [0, 2]])],
        "TRANSPOSE": [const(d.rng.permutation(4), np.int32)],
        "GATHER": [const([1, 0, 1])],
        "TILE": [const(d.sizes(4, 1, 2))],
    }
    options = {"MIRROR_PAD": table("MirrorPadOptions"), "GATHER": table("GatherOptions")}
    d.apply(code, [d.fed([2, 4, 6, 3], x), *others.get(code, [margins])], x, options.get(code))


@case("ONE_HOT SCATTER_ND MATRIX_DIAG HASHTABLE_LOOKUP DILATE", ["int8"])
@case("STABLEHLO_GATHER STABLEHLO_PAD STABLEHLO_MAXIMUM STABLEHLO_MINIMUM", ["int8"])
def float_movement(d, code):
    """One of the cases for floats, with one scale on all of its tensors."""
    real, made = member("TensorType", "FLOAT32"), [make() for make in cases.CASES[code]]
    made = [each for each in made if any(t.type == real for t in each[0].subgraph.tensors)]
    (maker, arrays), coding = d.pick(*made), d.coding(8)
    d.model, d.subgraph = maker.model, maker.subgraph
    for tensor in (t for t in d.subgraph.tensors if t.type == real):
        tensor.type, tensor.quantization = member("TensorType", "INT8"), coding.table
        if tensor.buffer:
            d.model.buffers[tensor.buffer].data = d.levels([math.prod(tensor.shape)], np.uint8)
    arrays = [d.levels(x.shape, np.int8) if x.dtype == np.float32 else x for x in arrays]
    d.samplers = [x.copy for x in arrays]
