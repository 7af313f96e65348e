"""Oracles for ops that work along axes."""

import functools

import numpy as np
import scipy.ndimage

from opweave.conformance import OpCase
from opweave.ir import dtypes
from opweave.ops import accumulation, normalization, reductions, sorting
from tests.ops.oracles import has_nan, instead_of_openvino, is_empty, is_finite, on_integers


def along(op, axes):
    return {"axis": tuple(axes.ravel()), "keepdims": getattr(op, "keep_dims", True)}


@instead_of_openvino(
    reductions.Extreme,
    why="it passes over NaN, and starts from the largest finite number",
    when=lambda case: is_empty(case) or not is_finite(case),
)
def extreme(op, data, axes):
    least, greatest = dtypes.extremes(data.dtype)
    if op.name == "ReduceMax":
        return np.max(data, initial=least, **along(op, axes))
    return np.min(data, initial=greatest, **along(op, axes))


@instead_of_openvino(
    reductions.ReduceMean,
    why="it adds integers up in their own type, where they wrap",
    when=lambda case: on_integers(case) and case.arrays[0].itemsize < 8 and not is_empty(case),
)
def integer_mean(op, data, axes):
    return np.trunc(np.mean(data, dtype=np.float64, **along(op, axes))).astype(data.dtype)


@instead_of_openvino(
    reductions.ReduceL2, why="it squares integers in their own type", when=on_integers
)
def integer_length(op, data, axes):
    return np.sqrt(np.sum(data.astype(np.float64) ** 2, **along(op, axes)))


@instead_of_openvino(accumulation.CumSum, why="it can crash on empty data", when=is_empty)
def empty_sum(op, data, axis=0):
    return np.cumsum(data, axis)


@instead_of_openvino(
    accumulation.CumSum,
    why="its factory does not supply the default axis",
    when=lambda case: len(case.arrays) == 1,
)
def cumulative_sum(op, data):
    return OpCase(op, [data, np.array(0)])


@instead_of_openvino(
    sorting.TopK1,
    why="it crashes on empty data, may give any order for `none`, and does not always rank NaN "
    "lowest as its specification says",
    when=lambda case: is_empty(case) or has_nan(case) or case.op.sort == "none",
)
def top_k(op, data, count):
    rows = np.moveaxis(data, op.axis, -1)
    indices = np.empty((*rows.shape[:-1], count), np.int64)
    for place in np.ndindex(rows.shape[:-1]):
        keys = [(x == x, x if x == x else 0) for x in rows[place].tolist()]
        best = sorted(range(len(keys)), key=keys.__getitem__, reverse=op.mode == "max")[:count]
        indices[place] = sorted(best) if op.sort == "index" else best
    indices = np.moveaxis(indices, -1, op.axis)
    return np.take_along_axis(data, indices, op.axis), indices


def without_axes(case):
    return case.arrays[1].size == 0


@instead_of_openvino(
    normalization.MVN6,
    why="it crashes on empty data, and its CPU plugin ignores a node without axes",
    when=lambda case: is_empty(case) or without_axes(case),
)
def mean_variance_normalization(op, data, axes):
    return data - data  # each element is its own mean


@instead_of_openvino(
    normalization.NormalizeL2,
    why="its CPU plugin does not give the ones that the specification asks for without axes",
    when=without_axes,
)
def normalize_each_element(op, data, axes):
    return (data != 0).astype(data.dtype)


@instead_of_openvino(
    normalization.LRN,
    why="its CPU plugin truncates the bias, and takes only channels or both spatial axes",
    when=lambda case: case.op.bias % 1 or case.arrays[1].tolist() not in ([1], [2, 3]),
)
def local_response(op, data, axes):
    box = np.ones(op.size - 1 + op.size % 2)
    squares = functools.reduce(
        lambda x, axis: scipy.ndimage.correlate1d(x, box, axis, mode="constant"),
        axes,
        data.astype(np.float64) ** 2,
    )
    return data / (op.bias + op.alpha * squares / op.size ** len(axes)) ** op.beta


@instead_of_openvino(
    normalization.BatchNormInference5, why="it refuses data without channels", when=is_empty
)
def empty_batch_normalization(op, *inputs):
    return max(inputs, key=np.ndim)
