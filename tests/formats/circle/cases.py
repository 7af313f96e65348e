"""One-operator models, over their options. Arrays are the model's inputs; `const`s are stored."""

from collections import defaultdict
from itertools import product

import numpy as np

from tests.formats.circle.maker import const, member, single, table

CASES = defaultdict(list)
"""For each builtin, functions that make a model and its inputs."""

_rng = np.random.default_rng(0)
BOTH = (False, True)
SAME, VALID = PADDINGS = (0, 1)
CLAMPS = (0, 1, 2, 3)


def real(*shape):
    return np.asarray(_rng.normal(0, 3, shape), np.float32)


def positive(*shape):
    return abs(real(*shape)) + np.float32(0.1)


def whole(*shape, low=-9, high=10, dtype=np.int32):
    return np.asarray(_rng.integers(low, high, shape), dtype)


def truth(*shape):
    return np.asarray(_rng.random(shape) < 0.5)


def ints(value, dtype=np.int32):
    return np.asarray(value, dtype)


def weights(*shape):
    return const(real(*shape))


def case(code, *inputs, options=None, out=None, rank=0, **fields):
    made = options and table(f"{options}Options", **fields)
    CASES[code].append(lambda: single(code, inputs, made, out and list(np.ravel(out)), rank))


def _elementwise():
    divisors = ints([-4, -3, 2, 5])
    for name, activation in product(("Add", "Sub", "Mul", "Div"), CLAMPS):
        fused = {"options": name, "fusedActivationFunction": activation}
        case(name.upper(), whole(6, 4), divisors, **fused)
        case(name.upper(), real(2, 1, 4), real(3, 1), **fused)
    for code in ("FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"):
        case(code, whole(6, 4), divisors)
        case(code, real(2, 1, 4), real(3, 1))
    case("POW", whole(5), whole(5, low=0, high=4))
    case("POW", positive(2, 3), real(3))
    axes = np.array([0.0, -0.0, 1, -1], np.float32)
    case("ATAN2", np.repeat(axes, 4), np.tile(axes, 4))
    case("ATAN2", real(4, 5), real(4, 5))
    for code in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"):
        case(f"STABLEHLO_{code}", real(2, 3), real(2, 3))
    case("STABLEHLO_AND", whole(2, 3), whole(2, 3))
    case("ADD_N", real(2, 3), real(2, 3), weights(2, 3))

    halves = np.arange(-7, 7.5, 0.25, dtype=np.float32)
    for code in (
        *("ABS", "NEG", "SIGN", "CEIL", "FLOOR", "ROUND", "SQUARE", "EXP", "SIN", "COS", "ELU"),
        *("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "TANH", "LOGISTIC", "HARD_SWISH"),
    ):
        case(code, halves)
    for code in ("SQRT", "RSQRT", "LOG"):
        case(code, positive(2, 3))
    for approximate in BOTH:
        case("GELU", halves / 7 - 2, options="Gelu", approximate=approximate)
    for alpha in (0.2, -0.5, 3.0):
        case("LEAKY_RELU", real(2, 3), options="LeakyRelu", alpha=alpha)
    for shape in ([3], [1, 1, 3], [3, 1], [1], [2, 3, 3, 3]):
        case("PRELU", real(2, 3, 3, 3), weights(*shape))
    case("BUCKETIZE", halves, options="Bucketize", boundaries=[-1.0, 0.5, 3.0], out=np.int32)
    case("BUCKETIZE", whole(9), options="Bucketize", boundaries=[-1.5, 2.0], out=np.int32)

    for code in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        case(code, whole(4, 5, low=0, high=3), whole(5, low=0, high=3), out=bool)
        case(code, real(4, 5), real(5), out=bool)
    case("EQUAL", truth(8), truth(8))
    case("LOGICAL_AND", truth(3, 4), truth(4))
    case("LOGICAL_OR", truth(3, 4), truth(4))
    case("LOGICAL_NOT", truth(3, 4))
    case("RIGHT_SHIFT", whole(3, 5) * 999, ints([-1, 0, 3, 31, 40]))
    case("RIGHT_SHIFT", ints([200, 255], np.uint8), ints([3, 9], np.uint8))
    case("BITWISE_XOR", whole(3, 4), whole(4))
    for condition in (truth(), truth(3, 3), np.array([True, False, True])):
        case("SELECT", condition, real(3, 3), real(3, 3), out=np.float32)
        case("SELECT_V2", condition, real(2, 3, 1), real(3), out=np.float32)
    for source, target in product((halves, whole(9), truth(5)), (bool, np.int64, np.float32)):
        case("CAST", source, out=target)
    case("DEQUANTIZE", halves.astype(np.float16), out=np.float32)


def _windows():
    for padding, (stride, dilation) in product(PADDINGS, [(1, 1), (2, 1), (1, 2), (3, 2)]):
        window = {"padding": padding, "strideH": stride, "strideW": 2}
        fused = {"fusedActivationFunction": (stride + padding) % 4}
        dilated = window | fused | {"dilationHFactor": dilation, "dilationWFactor": 3 - dilation}
        x = real(2, 8, 7, 4)
        for depth in (4, 2, 1):
            case("CONV_2D", x, weights(8, 3, 2, depth), weights(8), options="Conv2D", **dilated)
        case("CONV_2D", x, real(3, 2, 2, 4), real(3), options="Conv2D", **dilated)
        for multiplier in (1, 3):
            inputs = x, weights(1, 3, 2, 4 * multiplier), weights(4 * multiplier)
            more = dilated | {"depthMultiplier": multiplier}
            case("DEPTHWISE_CONV_2D", *inputs, options="DepthwiseConv2D", **more)
        for code in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"):
            case(code, x, options="Pool2D", filterHeight=2 + dilation, filterWidth=2, **window)
            case(code, x, options="Pool2D", filterHeight=1, filterWidth=4, **window, **fused)

        solid = {"options": "Conv3D", "strideD": 4 - stride, "dilationDFactor": dilation, **dilated}
        case("CONV_3D", real(2, 5, 6, 4, 3), weights(2, 3, 2, 3, 4), weights(4), **solid)
        sizes, sides = (7, 8, 6), (2, 3, 2)
        strides, gaps = (4 - stride, stride, 2), (dilation, dilation, 3 - dilation)
        small = map(_positions, [padding] * 3, sizes, sides, strides, gaps)
        inputs = const([2, *sizes, 4]), weights(*sides, 4, 3), real(2, *small, 3), weights(4)
        case("CONV_3D_TRANSPOSE", *inputs, **solid)

    for padding, stride, side, size in product(PADDINGS, (1, 2, 3), (1, 2, 5), (6, 7)):
        x = real(2, _positions(padding, size, side, stride), _positions(padding, 5, 3, 2), 3)
        window = {"options": "TransposeConv", "padding": padding, "strideH": stride, "strideW": 2}
        bias = [weights(4)] * (size % 2)
        inputs = const([2, size, 5, 4]), weights(4, side, 3, 3), x, *bias
        case("TRANSPOSE_CONV", *inputs, **window, fusedActivationFunction=side % 4)

    for keep, bias in product(BOTH, (None, weights(5))):
        dense = {"options": "FullyConnected", "keepNumDims": keep}
        case("FULLY_CONNECTED", real(3, 4), real(5, 4), bias, **dense, fusedActivationFunction=3)
        case("FULLY_CONNECTED", real(2, 3, 4), weights(5, 4), bias, **dense)
    case("FULLY_CONNECTED", real(2, 6), weights(5, 4), options="FullyConnected")
    for left, right in product(BOTH, BOTH):
        adjoints = {"options": "BatchMatMul", "adjointLhs": left, "adjointRhs": right}
        case("BATCH_MATMUL", real(2, 1, 3, 3), real(4, 3, 3), **adjoints)


def _positions(padding, size, side, stride, dilation=1):
    return (size - 1 - (padding == VALID) * (side - 1) * dilation) // stride + 1


def _resizing():
    sizes = [(8, 12), (2, 3), (4, 6), (1, 1), (7, 5), (12, 18), (26, 41), (3, 74)]
    for size, corners, centres in product(sizes, BOTH, BOTH):
        placement = {"alignCorners": corners, "halfPixelCenters": centres}
        inputs = real(2, 4, 6, 2), const(size)
        case("RESIZE_NEAREST_NEIGHBOR", *inputs, options="ResizeNearestNeighbor", **placement)
        if not (corners and centres):
            case("RESIZE_BILINEAR", *inputs, options="ResizeBilinear", **placement)
    case("RESIZE_NEAREST_NEIGHBOR", real(1, 3, 4, 1), ints([5, 9]), options="ResizeNearestNeighbor")
    case("RESIZE_BILINEAR", real(1, 3, 4, 1), ints([5, 9]), options="ResizeBilinear")


def _reductions():
    for axes, keep in product((1, [], [0, -1], [2, -1, 2], [0, 1, 2]), BOTH):
        reducer = {"options": "Reducer", "keepDims": keep}
        for code in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"):
            case(code, whole(2, 3, 2, low=-3, high=4), const(axes), **reducer)
            case(code, real(2, 3, 2), const(axes), **reducer)
        for code in ("REDUCE_ANY", "REDUCE_ALL"):
            case(code, truth(2, 3, 2), const(axes), **reducer)
    case("SUM", real(2, 3), ints([1]), options="Reducer")
    case("SUM", real(), const([0]), options="Reducer")
    for axis, exclusive, reverse in product((0, -1), BOTH, BOTH):
        running = {"options": "Cumsum", "exclusive": exclusive, "reverse": reverse}
        case("CUMSUM", real(3, 4), const(axis), **running)
    for name, axis, dtype in product(("Max", "Min"), (0, [1], -1), (np.int32, np.int64)):
        kind = {"outputType": member("TensorType", dtype.__name__.upper()), "out": dtype}
        for x in (truth(3, 4, 5), whole(3, 4, 5, low=0, high=3), real(3, 4, 5)):
            case(f"ARG_{name.upper()}", x, const(axis), options=f"Arg{name}", **kind)
    case("TOPK_V2", whole(3, 9, low=0, high=4), const(5), out=[np.int32, np.int32])
    case("TOPK_V2", real(6), ints(2), out=[np.float32, np.int32])
    case("TOPK_V2", real(2, 6), const(6), out=[np.float32, np.int16])
    for beta in (1.0, 0.3):
        case("SOFTMAX", real(2, 3, 4), options="Softmax", beta=beta)
    case("LOG_SOFTMAX", real(2, 3, 4))
    for scale in (1, 1e-8):
        case("L2_NORMALIZATION", real(2, 3, 4) * scale, options="L2Norm")
    for radius in (0, 2, 9):
        local = {"radius": radius, "bias": 1.5, "alpha": 0.3, "beta": 0.75}
        options = "LocalResponseNormalization"
        case("LOCAL_RESPONSE_NORMALIZATION", real(1, 2, 2, 7), options=options, **local)


def _shapes():
    x = real(2, 3, 4)
    case("RESHAPE", x, options="Reshape", newShape=[4, -1])
    case("RESHAPE", real(1, 1), options="Reshape", newShape=[0])
    case("RESHAPE", x, const([6, 4]), options="Reshape", newShape=[24])
    case("RESHAPE", x, const([[6, 4]]), options="Reshape", newShape=[24])
    case("RESHAPE", x, ints([-1, 2]))
    for axes in ([], [0], [-2, 0]):
        case("SQUEEZE", real(1, 3, 1, 2), options="Squeeze", squeezeDims=axes)
    for axis in (0, -1, [2]):
        case("EXPAND_DIMS", x, const(axis))
    for order in (const([2, 0, 1]), const([-1, 0, -2]), ints([1, -1, 0])):
        case("TRANSPOSE", x, order)
    for multiples in (const([2, 1, 3]), const([1, 2, 1], np.int64), ints([1, 2, 2])):
        case("TILE", x, multiples)
    for axes in ([0], [-1], [1, 2]):
        case("REVERSE_V2", x, const(axes))
    for axis in (0, 1, -1):
        case("CONCATENATION", x, weights(2, 3, 4), x + 1, options="Concatenation", axis=axis)
        case("PACK", x, x + 1, options="Pack", axis=axis, valuesCount=2)
        count = x.shape[axis]
        pieces = [np.float32] * count
        case("UNPACK", x, options="Unpack", axis=axis, num=count, out=pieces)
        case("SPLIT", const(axis), x, options="Split", numSplits=count, out=pieces)
        two = {"options": "SplitV", "numSplits": 2, "out": [np.float32] * 2}
        case("SPLIT_V", x, const([-1, 1]), const(axis), **two)
    case("UNPACK", real(1, 3), options="Unpack", axis=0, num=1)
    case("PACK", whole(), const(3), options="Pack", axis=0, valuesCount=2)

    margins = [[1, 0], [0, 2], [2, 1]]
    for paddings in (const(margins), const(margins, np.int64), ints(margins)):
        case("PAD", x, paddings)
        case("PADV2", x, paddings, const([1.5]))
        for mode in (0, 1):
            case("MIRROR_PAD", x, paddings, options="MirrorPad", mode=mode)
    case("SPACE_TO_BATCH_ND", real(2, 5, 3), const([3]), const([[1, 0]]))
    case("SPACE_TO_BATCH_ND", real(2, 3, 4, 2), ints([2, 3]), ints([[0, 1], [2, 0]]))
    case("SPACE_TO_BATCH_ND", real(2, 3, 4, 2), const([2, 3]), const([[0, 1], [2, 0]]))
    case("BATCH_TO_SPACE_ND", real(6, 2, 3), const([3]), const([[1, 0]]))
    case("BATCH_TO_SPACE_ND", real(12, 2, 2, 2), const([2, 3]), const([[0, 1], [2, 0]]))
    for block in (1, 2, 3):
        case("SPACE_TO_DEPTH", real(2, 6, 12, 2), options="SpaceToDepth", blockSize=block)
        case("DEPTH_TO_SPACE", real(2, 2, 3, 36), options="DepthToSpace", blockSize=block)

    for dtype in (np.int32, np.int64):
        kind = member("TensorType", dtype.__name__.upper())
        case("SHAPE", x, options="Shape", outType=kind, out=dtype)
        case("BROADCAST_TO", real(3, 1), const([2, 3, 4], dtype))
        case("BROADCAST_ARGS", ints([3, 1], dtype), ints([2, 1, 4], dtype))
        case("FILL", const([2, 3], dtype), real())
    case("FILL", ints([2, 3]), const(7))
    case("RANK", x, out=np.int32)
    case("ZEROS_LIKE", x)
    for ends in ([2, 9, 3], [9, 2, -2], [0.0, 0.3, 0.1], [0.0, 0.6, 0.1], [2.0, -1.0, -0.7]):
        start, limit, delta = map(const, ends)
        case("RANGE", start.array, limit, delta)
    case("MATRIX_DIAG", real(2, 3))
    for rows, columns in ((3, 3), (2, 4), (4, 2)):
        case("MATRIX_SET_DIAG", real(2, rows, columns), real(2, min(rows, columns)))


def _indexing():
    x = real(3, 4, 5)
    for axis, batch in ((0, 0), (1, 0), (-1, 0), (1, 1), (2, 1), (2, -1)):
        indices = whole(3, 2, low=0, high=3, dtype=np.int64)
        case("GATHER", x, indices, options="Gather", axis=axis, batchDims=batch)
    case("GATHER", x, const(2), options="Gather", axis=1)
    for depth in (1, 2, 3):
        indices = whole(2, 4, depth, low=0, high=3)
        case("GATHER_ND", x, indices)
        case("SCATTER_ND", indices, real(2, 4, *x.shape[depth:]), const(x.shape), out=np.float32)
    case("SCATTER_ND", ints([[1], [1]]), ints([5, 7]), ints([4]))
    case("EMBEDDING_LOOKUP", ints([2, 0, 2]), const(x), out=np.float32)
    for axis in (0, 1, -1):
        inputs = ints([[0, 3], [-1, 2]]), const(3), const(2.5), const(-1.0)
        case("ONE_HOT", *inputs, options="OneHot", axis=axis, out=np.float32)
    for batch, time in ((0, 1), (0, 2), (2, 1)):
        lengths = whole(x.shape[batch], low=0, high=5)
        case("REVERSE_SEQUENCE", x, lengths, options="ReverseSequence", batchDim=batch, seqDim=time)
    for condition in (truth(5), whole(3, 2, low=-1, high=2), truth(2, 3, 4)):
        case("WHERE", condition, out=np.int64)
    case("UNIQUE", whole(20), options="Unique", idxOutType=4, out=[np.int32, np.int64])
    case("UNIQUE", real(20).round(), options="Unique", out=[np.float32, np.int32])
    dense = {"options": "SparseToDense", "out": np.float32}
    case("SPARSE_TO_DENSE", ints(2), const([4]), real(), const(0.5), **dense)
    case("SPARSE_TO_DENSE", ints([0, 3]), const([4]), real(), const(0.5), **dense)
    case("SPARSE_TO_DENSE", ints([[0, 1], [2, 0]]), const([3, 2]), real(2), const(0.5), **dense)
    case("SEGMENT_SUM", x, ints([0, 1, 1]))
    case("SEGMENT_SUM", x, const([0, 0, 1]))
    for name in ("SUM", "PROD", "MAX", "MIN"):
        case(f"UNSORTED_SEGMENT_{name}", whole(4, 2), ints([2, -1, 0, 2]), const(4))
        case(f"UNSORTED_SEGMENT_{name}", x, whole(3, 4, low=-2, high=3), const([4]))

    for begin, size in (([0, 0, 0], [3, -1, 5]), ([1, 0, 2], [2, -1, -1]), ([2, 1, 0], [1, 2, 3])):
        case("SLICE", x, ints(begin), ints(size))
        case("SLICE", x, const(begin, np.int64), const(size, np.int64))
        case("SLICE", x, ints(begin), const(size))
    for update, starts in product([(3, 4, 5), (1, 4, 5), (3, 2, 2)], ([1, 1, 2], [-2, 9, 4])):
        case("DYNAMIC_UPDATE_SLICE", x, real(*update), ints(starts))

    def subscript(begin, end, strides, **masks):
        vectors = const(begin), const(end), const(strides)
        case("STRIDED_SLICE", x, *vectors, options="StridedSlice", **masks)

    for _ in range(40):
        strides = _rng.choice([-2, -1, 1, 1, 3], 3).astype(np.int32)
        masks = {mask: int(_rng.integers(8)) for mask in ("beginMask", "endMask")}
        subscript(whole(3, low=-6, high=6), whole(3), strides, **masks)
    subscript([1, 0, 2], [2, 3, 1], [1, 2, 1], offset=True)
    subscript([-1, -3, 4], [-2, 2, -3], [-1, 1, -2], offset=True)
    subscript([1, -2], [2, 1], [1, 1], shrinkAxisMask=2)
    subscript([-9, -2], [-20, 0], [-1, -1], endMask=2)
    subscript([-2, -9], [0, 0], [1, -1], endMask=3)
    subscript([0, 1], [0, 3], [1, 1], ellipsisMask=1)
    subscript([1, 0, -4], [2, 0, 3], [1, 1, 2], ellipsisMask=2)
    subscript([0, 1, 0, 1], [0, 2, 0, 2], [1, 1, 1, 1], newAxisMask=5)
    subscript([0, 0, -1], [0, 0, 0], [1, 1, 1], ellipsisMask=1, newAxisMask=2, shrinkAxisMask=4)
    subscript([2, 1, 1], [3, 2, 2], [1, 1, 1], beginMask=1, shrinkAxisMask=7)
    inputs = x, ints([1, 0, 4]), ints([3, 9, 0]), ints([1, 2, -1])
    case("STRIDED_SLICE", *inputs, options="StridedSlice")


def _with_body(code, inputs, combine, options):
    """A case whose subgraph 1 applies the builtin `combine`, or else returns its second input."""

    def make():
        maker, arrays = single(code, inputs, options)
        maker.begin_subgraph()
        pair = [maker.input([]), maker.input([])]
        result = maker.operator(combine, pair, [maker.tensor()]) if combine else pair[1]
        return maker.returns(result), arrays

    CASES[code].append(make)


def _stablehlo():
    x = real(4, 5, 3)
    case("DILATE", x, const([2, 1, 3]), const(0.5))
    widths = {"edgePaddingLow": [1, -1, 0], "edgePaddingHigh": [-2, 2, 0]}
    for interior in ([0, 0, 0], [2, 0, 1]):
        case(
            "STABLEHLO_PAD",
            x,
            const(0.5),
            options="StablehloPad",
            **widths,
            interiorPadding=interior,
        )

    sides, strides, gaps = [2, 3, 1], [1, 2, 1], [2, 1, 1]
    window = [const(each, np.int64) for each in (sides, strides, gaps)]
    for function in (1, 2, 3, 4):
        case(
            "REDUCE_WINDOW", x, const(0.5), *window, options="ReduceWindow", reduceFunction=function
        )
    for combine, initial in ("STABLEHLO_ADD", 0.0), ("STABLEHLO_MAXIMUM", -1.0):
        options = table(
            "StablehloReduceWindowOptions",
            windowDimensions=sides,
            windowStrides=strides,
            windowDilations=gaps,
            baseDilations=[1, 2, 1],
            padding=[1, 0, 0, 2, 0, 0],
            bodySubgraphIndex=1,
        )
        _with_body("STABLEHLO_REDUCE_WINDOW", [x, const(initial)], combine, options)

    for indices, vector_axis, mapped, slices, collapsed, offsets in [
        (whole(6, 1, low=0, high=7), 1, [0], [1, 5, 3], [0], [1, 2]),
        (whole(6, 1, low=0, high=7), 1, [1], [4, 1, 2], [1], [0, 2]),
        (whole(2, 3, 2, low=0, high=6), 2, [1, 0], [1, 2, 3], [0], [2, 3]),
    ]:
        fields = {"startIndexMap": mapped, "sliceSizes": slices, "collapsedSliceDims": collapsed}
        fields |= {"offsetDims": offsets, "indexVectorDim": vector_axis}
        case(
            "STABLEHLO_GATHER",
            x,
            indices,
            options="StablehloGather",
            rank=offsets[-1] + 1,
            **fields,
        )
    for (indices, mapped, inserted, windows, updates), combine in product(
        [
            (ints([[3], [0], [9], [3]]), [0], [0], [1, 2], real(4, 5, 3)),
            (ints([[1], [4]]), [1], [1], [0, 2], real(4, 2, 3)),
            (ints([[3, 1], [0, 2]]), [1, 0], [0], [1, 2], real(2, 2, 3)),
        ],
        (None, "STABLEHLO_MULTIPLY", "STABLEHLO_MINIMUM", "STABLEHLO_ADD"),
    ):
        options = table(
            "StablehloScatterOptions",
            scatterDimsToOperandDims=mapped,
            insertedWindowDims=inserted,
            updateWindowDims=windows,
            indexVectorDim=1,
            updateComputationSubgraphIndex=1,
        )
        _with_body("STABLEHLO_SCATTER", [x, indices, updates], combine, options)


for _family in (_elementwise, _windows, _resizing, _reductions, _shapes, _indexing, _stablehlo):
    _family()
