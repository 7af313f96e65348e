"""Cases for the ops that ONNX needs and the standard opsets lack."""

import numpy as np

from opweave.conformance.case import OpCase
from opweave.conformance.generators import OpDraw, generates
from opweave.ops import accumulation, functions, matrices, resampling, reshaping


@generates(functions.Log1p)
def log1p(draw: OpDraw) -> OpCase:
    return draw.case(draw.uniform(draw.dtype("float"), draw.shape(), -0.9, 3))


@generates(accumulation.CumProd)
def cumulative_product(draw: OpDraw) -> OpCase:
    data = draw.tensor("numeric", min_rank=1)
    return draw.case(data, draw.axis(data.ndim))


@generates(matrices.Determinant)
def determinant(draw: OpDraw) -> OpCase:
    side = draw.integer(1, 3)
    return draw.case(draw.uniform(draw.dtype("float"), [draw.integer(0, 2), side, side], -2, 2))


@generates(reshaping.CheckedSqueeze)
def checked_squeeze(draw: OpDraw) -> OpCase:
    data = draw.tensor("any")
    return draw.case(data[None, ..., None], draw.choice([[0], [-1], [0, -1]]))


@generates(resampling.Resize)
def resize(draw: OpDraw) -> OpCase:
    shape = [draw.integer(1, 2), draw.integer(2, 6), draw.integer(2, 6)]
    data, axes = draw.uniform(draw.dtype("float"), shape, -4, 4), draw.choice([[1, 2], [-1]])
    targets = np.array([draw.choice([0.6, 1, 1.7, 2]) for _ in axes], np.float32)
    if draw.attribute("shape_calculation_mode") == "sizes":
        targets = np.array([draw.integer(3, 8) for _ in axes])
    # Runtimes only work out cubic weights in float32.
    mode = draw.choice(["nearest", "linear_onnx", "cubic"][: 2 if data.itemsize == 8 else 3])
    placement = draw.choice(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])
    crops = placement == "half_pixel" and draw.one_in(2)
    region = [np.repeat(np.array([0.13, draw.choice([0.83, 1.37])], "f4"), len(axes))] * crops
    return draw.case(
        *(data, targets, axes, *region),
        mode=mode,
        coordinate_transformation_mode=placement,
        nearest_mode=draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        antialias=mode != "nearest" and draw.one_in(2),
        symmetric=placement == "half_pixel" and not crops and draw.one_in(2),
        exclude_outside=mode != "nearest" and draw.one_in(2),
        outside=7.0,
    )
