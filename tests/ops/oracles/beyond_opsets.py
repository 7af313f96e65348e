"""Oracles for the ops that ONNX needs and OpenVINO lacks."""

import math

import numpy as np
import scipy.linalg
import scipy.special
from onnx import helper
from onnx.reference import ReferenceEvaluator

from opweave.ops import accumulation, arithmetic, functions, matrices, resampling, reshaping
from tests.ops.oracles import instead_of_openvino

WHY = "it has no such op"


def by_onnx(operator, inputs, **attributes):
    """ONNX's own reference, on the inputs that are not None."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    node = helper.make_node(operator, names, ["y"], **attributes)
    return ReferenceEvaluator(node).run(None, dict(zip(names, inputs, strict=True)))[0]


@instead_of_openvino(functions.Expm1, functions.Log1p, why=WHY)
def near_zero_function(op, data):
    return getattr(scipy.special, op.name.lower())(data.astype(np.float64))


@instead_of_openvino(accumulation.CumProd, why=WHY)
def cumulative_product(op, data, axis):
    rows = np.moveaxis(data if data.dtype.kind in "iu" else data.astype(np.float64), axis.item(), 0)
    products = np.ones_like(rows)
    for i in range(len(rows)):
        factors = rows[i + op.exclusive :] if op.reverse else rows[: i + 1 - op.exclusive]
        products[i] = factors.prod(axis=0, dtype=rows.dtype)
    return np.moveaxis(products, 0, axis.item())


@instead_of_openvino(matrices.Determinant, why=WHY)
def determinant(op, data):
    return np.array([scipy.linalg.eigvals(each.astype(np.float64)).prod().real for each in data])


@instead_of_openvino(reshaping.CheckedSqueeze, why=WHY)
def checked_squeeze(op, data, axes):
    return np.squeeze(data, tuple(axes))


@instead_of_openvino(resampling.Resize, why=WHY)
def resize(op, data, targets, axes, region=None):
    placement = "half_pixel_symmetric" if op.symmetric else op.coordinate_transformation_mode
    by_size = op.shape_calculation_mode == "sizes"
    return by_onnx(
        "Resize",
        [data.astype(np.float64), region, *([None, targets] if by_size else [targets])],
        axes=(axes.astype(int) % data.ndim).tolist(),
        mode=op.mode.removesuffix("_onnx"),
        coordinate_transformation_mode=placement if region is None else "tf_crop_and_resize",
        nearest_mode=op.nearest_mode,
        antialias=int(op.antialias),
        exclude_outside=int(op.exclude_outside),
        keep_aspect_ratio_policy=op.aspect,
        extrapolation_value=op.outside,
    )


@instead_of_openvino(arithmetic.Atan2, why=WHY)
def atan2(op, a, b):
    return np.vectorize(math.atan2, otypes=[float])(a.astype(float), b.astype(float))
