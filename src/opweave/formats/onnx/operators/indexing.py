"""Slices, gathers, scatters, and ops that find elements."""

from typing import Any

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.importing import converted, may_be_negative, not_negative, size_of
from opweave.formats.onnx.building import counting, filled, fixed, integers, scalar
from opweave.formats.onnx.registry import Layer, chosen, converter, direct
from opweave.ir import Value, dtypes, normalize_axis

_REDUCTIONS = {"add": "sum", "mul": "prod"} | {n: n for n in ("none", "max", "min", "mean")}

direct("Gather", ops.checked_gather, "axis")
direct("GatherElements", ops.gather_elements, "axis")
direct("GatherND", ops.gather_nd, "batch_dims")
direct("NonZero", lambda x: ops.non_zero(x, dtypes.i64))
direct("ReverseSequence", ops.reverse_sequence, "batch_axis", "time_axis")


@converter("Slice")
def slice_(
    layer: Layer, x: Value, starts: Any, ends: Any, axes: Any = None, steps: Value | None = None
) -> Any:
    starts = integers(starts)
    if steps is None:
        count = size_of(starts, 0)
        ones = [1] * count if isinstance(count, int) and count <= 64 else None
        return ops.slice(x, starts, ends, ones or filled(ops.shape_of(starts), 1, "i64"), axes)
    if may_be_negative(steps) and may_be_negative(starts + 1):
        # Going backwards from before the first element, Python finds nothing and ONNX that one.
        sliced = counting(size_of(starts, 0)) if axes is None else axes
        starts = ops.maximum(starts, -ops.checked_gather(ops.shape_of(x), sliced, 0))
    return ops.slice(x, starts, ends, steps, axes)


@converter("ScatterND")
def scatter_nd(
    layer: Layer, data: Value, indices: Value, updates: Value, *, reduction: str = "none"
) -> Any:
    if chosen("reduction", reduction, _REDUCTIONS) != "mean":
        return ops.scatter_nd_update(data, indices, updates, _REDUCTIONS[reduction])
    roomy = dtypes.working_type(data.dtype) if dtypes.is_float(data.dtype) else dtypes.i64
    terms = [converted(each, roomy) for each in (data, updates)]
    ones = [filled(ops.shape_of(each), 1, roomy) for each in terms]
    total, count = (ops.scatter_nd_update(old, indices, new, "sum") for old, new in (terms, ones))
    return converted(total / count, data.dtype)


@converter("ScatterElements", "Scatter")
def scatter_elements(layer: Layer, *inputs: Value, axis: int, reduction: str = "none") -> Any:
    return ops.scatter_elements_update(*inputs, axis, chosen("reduction", reduction, _REDUCTIONS))


@converter("TensorScatter")
def tensor_scatter(
    layer: Layer, cache: Value, update: Value, starts: Value | None = None, *, axis: int, mode: str
) -> Any:
    rank = cache.type.ndim
    if (axis := normalize_axis(axis, rank)) == 0:
        raise ValidationError("axis must not be that of the batch")
    places = ops.unsqueeze(counting(size_of(update, axis)), list(range(1, rank - axis)))
    if starts is not None:
        places = places + ops.unsqueeze(integers(starts), list(range(1, rank)))
    circular = chosen("mode", mode, {"linear": False, "circular": True})
    places = places % size_of(cache, axis) if circular else not_negative(places)
    places = ops.broadcast(places, ops.shape_of(update))
    return ops.scatter_elements_update(cache, places, update, axis)


@converter("OneHot")
def one_hot(layer: Layer, indices: Value, depth: Value, values: Value, *, axis: int) -> Any:
    off, on = (scalar(each) for each in ops.split(values, 0, 2))
    indices, depth = converted(indices, dtypes.i64), converted(scalar(depth), dtypes.i64)
    negatives = "normalize" if layer.version >= 11 else "ignore_negative"
    return ops.one_hot(indices, depth, on, off, axis, negatives)


@converter("Compress")
def compress(layer: Layer, x: Value, condition: Value, *, axis: int | None = None) -> Any:
    condition.type.expect("the condition", "boolean", rank=1)
    places = ops.squeeze(ops.non_zero(condition, dtypes.i64), [0])
    return ops.checked_gather(ops.reshape(x, [-1]) if axis is None else x, places, axis or 0)


@converter("Unique")
def unique(layer: Layer, x: Value, *, sorted: int, axis: int | None = None) -> Any:
    return ops.unique(x, axis, sorted != 0, dtypes.i64, dtypes.i64)


@converter("TopK")
def top_k(layer: Layer, x: Value, k: Any, *, axis: int, largest: int = 1) -> Any:
    count, size = scalar(integers(k)), size_of(x, axis)
    if may_be_negative(spare := size - count):  # TopK would settle for fewer
        if spare.constant is not None:
            raise ValidationError(f"k is {count.constant}, but axis {axis} has only {size}")
        count = size - ops.non_negative(spare)
    return ops.topk(x, count, axis, "max" if largest else "min", "value", dtypes.i64)


@converter("NonMaxSuppression")
def non_max_suppression(
    layer: Layer,
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    overlap: Any = None,
    least_score: Value | None = None,
    *,
    center_point_box: int,
) -> Any:
    # An overlap that equals the threshold does not suppress, so the op gets the next float.
    overlap = fixed(0, boxes.dtype) if overlap is None else scalar(overlap)
    overlap = overlap + ops.maximum(overlap * 2**-24 * (1 + 2**-23), 2**-126)
    return ops.non_max_suppression(
        boxes,
        scores,
        0 if most is None else ops.maximum(scalar(most), 0),
        overlap,
        fixed(float("-inf"), boxes.dtype) if least_score is None else scalar(least_score),
        box_encoding=chosen("center_point_box", center_point_box, {0: "corner", 1: "center"}),
        sort_result_descending=False,
    )[0]
