"""Cases for products, convolutions, pooling and resizing."""

from typing import Any

import numpy as np

from opweave.conformance.case import OpCase
from opweave.conformance.generators import OpDraw, generates
from opweave.ir import dtypes
from opweave.ops import convolutions, pooling, products, resizing


@generates(products.MatMul)
def matmul(draw: OpDraw) -> OpCase:
    dtype, batch, depth = draw.dtype("numeric"), draw.shape(0, 2, most=3), draw.size()

    def operand(depth_first: bool) -> Any:
        matrix = [depth, draw.size()][:: 1 if depth_first else -1]
        return draw.array(dtype, [depth] if draw.one_in(5) else draw.broadcastable(batch) + matrix)

    return draw.case(
        operand(draw.attribute("transpose_a")), operand(not draw.attribute("transpose_b"))
    )


def sliding_window(draw: OpDraw) -> tuple[list[int], list[int], dict[str, Any]]:
    """The sides of a window, spatial sizes that it fits in, and the attributes of its sweep."""
    rank = draw.choice([1, 2, 2, 3])
    sides = draw.integers(rank, 1, 3 if rank < 3 else 2)
    gaps = draw.integers(rank, 1, 2) if draw.has("dilations") and draw.one_in(2) else [1] * rank
    padded = draw.attribute("auto_pad") in ("explicit", "notset")
    begin, end = ([draw.integer(0, (side - 1) * padded) for side in sides] for _ in range(2))
    sizes = [
        max((side - 1) * gap + 1 - b - e, gap) + draw.integer(0, 4 if rank < 3 else 2)
        for side, gap, b, e in zip(sides, gaps, begin, end, strict=True)
    ]
    sweep = {"strides": draw.integers(rank, 1, 3), "dilations": gaps}
    return sides, sizes, sweep | {"pads_begin": begin, "pads_end": end}


def _filtering(draw: OpDraw, sides: list[int], sizes: list[int]) -> tuple[Any, Any]:
    dtype, names = draw.dtype("numeric"), draw.op_class.filter_axes
    counts = {"groups": 1} | {name: draw.integer(1, 3) for name in names}
    data = draw.array(dtype, [draw.size(2), counts["groups"] * counts["inputs"], *sizes])
    return data, draw.array(dtype, [*(counts[name] for name in names), *sides])


@generates(convolutions.Convolution)
def convolution(draw: OpDraw) -> OpCase:
    sides, sizes, sweep = sliding_window(draw)
    return draw.case(*_filtering(draw, sides, sizes), **sweep)


@generates(convolutions.ConvolutionBackpropData)
def transposed_convolution(draw: OpDraw) -> OpCase:
    sides, sizes, sweep = sliding_window(draw)
    sizes = [max(min(size, 4), side) for size, side in zip(sizes, sides, strict=True)]
    extra = [draw.integer(0, stride - 1) for stride in sweep["strides"]]
    case = draw.case(*_filtering(draw, sides, sizes), output_padding=extra, **sweep)
    if draw.one_in(2):
        return case
    natural = case.graph.outputs[0].shape.static[2:]
    cuts = 3 * draw.attribute("auto_pad").startswith("same")
    wanted = [max(size - draw.integer(0, cuts), 1) for size in natural]
    return OpCase(case.op, [*case.arrays, draw.index_array(wanted)])


def _averageable(data: Any) -> Any:
    """Integers are averaged in float64, where the order of a sum can tell if they are large."""
    wide = dtypes.is_integer(data.dtype) and data.itemsize > 1
    return np.fmod(data, 2**10) if wide else data


@generates(pooling.Pooling)
def pool(draw: OpDraw) -> OpCase:
    sides, sizes, sweep = sliding_window(draw)
    dtype = draw.dtype("numeric")
    data = draw.array(dtype, [draw.size(2), draw.size(3), *sizes])
    if draw.op_class.name == "AvgPool":
        data = _averageable(data)
    rounding = draw.choice(["floor", "ceil", "ceil_torch"][: 2 + (draw.op_class.version >= 14)])
    indices = {"axis": draw.axis(data.ndim), "index_element_type": draw.index_type()}
    return draw.case(data, kernel=sides, rounding_type=rounding, **indices, **sweep)


@generates(resizing.Resizing)
def interpolate(draw: OpDraw) -> OpCase:
    version, mode = draw.op_class.version, draw.attribute("mode")
    if version < 11 and mode.endswith("pillow"):
        mode = "nearest"
    dtype = draw.dtype("numeric")
    rank = 2 if mode.endswith("pillow") else draw.choice([2, 2, 1, 3])
    data = draw.array(dtype, [draw.size(2), draw.size(2), *draw.integers(rank, 1, 5)])
    if mode != "nearest":
        data = _averageable(data)
    pads = {
        side: [0, 0, *draw.integers(rank, 0, int(draw.one_in(4)))]
        for side in ("pads_begin", "pads_end")
    }
    axes = draw.permutation(range(2, data.ndim))
    if not mode.endswith("pillow") and draw.one_in(3):
        axes = axes[:1]
    sizes = draw.integers(len(axes), 1, 8)
    if version == 0:
        return draw.case(data, sizes, axes=axes, **pads)
    padded = [data.shape[a] + pads["pads_begin"][a] + pads["pads_end"][a] for a in axes]
    factors = [2, 1, 1.5, 2.3, 0.5, 0.7]
    scales = np.array([draw.choice(factors[: 6 if n > 1 else 4]) for n in padded], np.float32)
    by_size = draw.attribute("shape_calculation_mode") == "sizes"
    if by_size:
        scales = np.divide(sizes, padded, dtype=np.float32)
    targets = [sizes, scales] if version == 4 else [sizes if by_size else scales]
    return draw.case(data, *targets, axes, mode=mode, cube_coeff=draw.choice([-0.75, -0.5]), **pads)
