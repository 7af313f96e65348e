"""The StableHLO operators that LiteRT runs. Converters from JAX and PyTorch fall back on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.circle.operators.indexing import window_places
from opweave.formats.circle.registry import Layer, converter, direct, numbers
from opweave.formats.circle.schema import enumeration, listed
from opweave.formats.importing import Size, converted, size_of, vector_of
from opweave.ir import Value, inverse_order, normalize_axes

direct("STABLEHLO_ADD", 2, ops.add)
direct("STABLEHLO_MULTIPLY", 2, ops.multiply)
direct("STABLEHLO_MAXIMUM", 2, ops.maximum)
direct("STABLEHLO_MINIMUM", 2, ops.minimum)
direct("STABLEHLO_AND", 2, ops.bitwise_and)

_WINDOW_FUNCTIONS = enumeration("ReduceWindowFunction")
_BODIES = {
    "Add": "ADD",
    "Multiply": "MUL",
    "Minimum": "MINIMUM",
    "Maximum": "MAXIMUM",
    "LogicalAnd": "ALL",
    "LogicalOr": "ANY",
}
_REDUCTIONS = {
    "ADD": (ops.reduce_sum, ops.add),
    "MUL": (ops.reduce_prod, ops.multiply),
    "MINIMUM": (ops.reduce_min, ops.minimum),
    "MAXIMUM": (ops.reduce_max, ops.maximum),
    "ALL": (ops.reduce_logical_and, ops.logical_and),
    "ANY": (ops.reduce_logical_or, ops.logical_or),
}
_SCATTERS = {"REPLACE": "none", "ADD": "sum", "MUL": "prod", "MINIMUM": "min", "MAXIMUM": "max"}


def _function(layer: Layer, subgraph: int) -> str:
    """What a body of two inputs does with them, if that is one plain operation."""
    body = layer.subgraph(subgraph, None)
    if len(body.inputs) == 2 and len(body.outputs) == 1:
        (result,) = body.outputs
        if result == body.inputs[1]:
            return "REPLACE"
        if set(result.node.inputs) == set(body.inputs):
            return _BODIES.get(result.node.op.name, result.node.op.name)
    return f"subgraph {subgraph}"


def _per_axis(x: Value, role: str, entries: Sequence[int], least: int = 1) -> list[int]:
    if len(entries) != x.type.ndim or min(entries, default=least) < least:
        raise ValidationError(f"the {role} {list(entries)} do not suit {x.type}")
    return list(entries)


def _dilated(x: Value, steps: Sequence[int], fill: Value) -> Any:
    """`x` with its elements `steps` apart, and `fill` between them."""
    rank = x.type.ndim
    for axis, step in enumerate(_per_axis(x, "dilations", steps)):
        if step > 1:
            sizes = [size_of(x, i) * (step if i == axis else 1) for i in range(rank)]
            gaps = [(step - 1) * (i == axis + 1) for i in range(rank + 1)]
            spaced = ops.pad(ops.unsqueeze(x, [axis + 1]), [0] * len(gaps), gaps, "constant", fill)
            x = ops.slice(ops.reshape(spaced, vector_of(*sizes)), [0], [1 - step], [1], [axis])
    return x


@converter("DILATE")
def dilate(layer: Layer, x: Value, dilations: Value, fill: Value) -> Any:
    return _dilated(x, numbers(dilations, "the dilations"), fill)


@converter("STABLEHLO_PAD", "StablehloPadOptions")
def pad(layer: Layer, x: Value, fill: Value) -> Any:
    options = layer.options
    x = _dilated(x, [gap + 1 for gap in listed(options.interiorPadding)], fill)
    return ops.pad(
        x, listed(options.edgePaddingLow), listed(options.edgePaddingHigh), "constant", fill
    )


def _reduce_windows(function: str, x: Value, initial: Value, *window: Sequence[int]) -> Any:
    """`window` is the sides, the strides and the dilations. It is reduced one axis at a time."""
    if function not in _REDUCTIONS:
        raise UnsupportedError(f"reducing windows with {function} is not supported")
    reduce, combine = _REDUCTIONS[function]
    columns = (_per_axis(x, "window's entries", entries) for entries in window)
    for axis, (side, stride, gap) in enumerate(zip(*columns, strict=True)):
        if (side, stride) != (1, 1):
            starts = ops.range(0, size_of(x, axis) - (side - 1) * gap, stride, np.int64)
            places = ops.unsqueeze(starts, [1]) + ops.range(0, side * gap, gap, np.int64)
            x = reduce(ops.checked_gather(x, places, axis), [axis + 1])
    return combine(x, ops.reshape(initial, []))


@converter("REDUCE_WINDOW", "ReduceWindowOptions")
def reduce_window(
    layer: Layer, x: Value, initial: Value, sides: Value, strides: Value, dilations: Value
) -> Any:
    function = _WINDOW_FUNCTIONS.get(layer.options.reduceFunction, "an unknown function")
    window = (numbers(each, "the window") for each in (sides, strides, dilations))
    return _reduce_windows(function, x, initial, *window)


@converter("STABLEHLO_REDUCE_WINDOW", "StablehloReduceWindowOptions")
def stablehlo_reduce_window(layer: Layer, x: Value, initial: Value) -> Any:
    options, ones = layer.options, [1] * x.type.ndim
    x = _dilated(x, listed(options.baseDilations) or ones, initial)
    if any(widths := listed(options.padding)):
        x = ops.pad(x, widths[::2], widths[1::2], "constant", initial)
    steps = (listed(each) or ones for each in (options.windowStrides, options.windowDilations))
    function = _function(layer, options.bodySubgraphIndex)
    return _reduce_windows(function, x, initial, listed(options.windowDimensions), *steps)


def _corners(
    x: Value, indices: Value, vector_axis: int, addressed: Sequence[int], sides: Sequence[Size]
) -> tuple[Any, list[Size]]:
    """The corners `[*batch, depth]` of windows in `x`, and the sizes of its first `depth` axes.

    The later axes are those that no index addresses and that every window fills.
    """
    indices.type.expect("the indices", "integer")
    rank, sizes = indices.type.ndim, [size_of(x, axis) for axis in range(x.type.ndim)]
    addressed = normalize_axes(addressed, len(sizes))
    if not 0 <= vector_axis <= rank:
        raise ValidationError(f"index_vector_dim must lie in 0..{rank}, but is {vector_axis}")
    if vector_axis == rank:
        indices = ops.unsqueeze(indices, [-1])
    elif vector_axis != rank - 1:
        indices = ops.transpose(indices, [*_others(rank, [vector_axis]), vector_axis])
    if not addressed or indices.shape[-1] != len(addressed):
        raise ValidationError(f"indices {indices.type} cannot address the axes {list(addressed)}")
    depth = 1 + max(i for i, size in enumerate(sizes) if i in addressed or sides[i] != size)
    # An axis that is not addressed starts at the zero that is appended here.
    margin = [0] * (indices.type.ndim - 1)
    columns = [addressed.index(i) if i in addressed else -1 for i in range(depth)]
    extended = ops.pad(converted(indices, np.int64), [*margin, 0], [*margin, 1])
    return ops.checked_gather(extended, columns, -1), sizes[:depth]


def _others(rank: int, axes: Sequence[int]) -> list[int]:
    return sorted(set(range(rank)) - set(normalize_axes(axes, rank)))


@converter("STABLEHLO_GATHER", "StablehloGatherOptions")
def gather(layer: Layer, x: Value, indices: Value) -> Any:
    options = layer.options
    sides = _per_axis(x, "slice sizes", listed(options.sliceSizes), least=0)
    corners, sizes = _corners(
        x, indices, options.indexVectorDim, listed(options.startIndexMap), sides
    )
    leading = sides[: len(sizes)]
    corners = ops.maximum(ops.minimum(corners, vector_of(*sizes) - leading), 0)
    windows = ops.gather_nd(x, window_places(corners, leading))
    if collapsed := [axis - len(sides) for axis in listed(options.collapsedSliceDims)]:
        windows = ops.squeeze(windows, collapsed)
    offsets = listed(options.offsetDims)
    return ops.transpose(windows, inverse_order([*_others(windows.type.ndim, offsets), *offsets]))


@converter("STABLEHLO_SCATTER", "StablehloScatterOptions")
def scatter(layer: Layer, x: Value, indices: Value, updates: Value) -> Any:
    options, rank = layer.options, x.type.ndim
    if (function := _function(layer, options.updateComputationSubgraphIndex)) not in _SCATTERS:
        raise UnsupportedError(f"scattering with {function} is not supported")
    spanned = listed(options.updateWindowDims)
    updates = ops.transpose(updates, [*_others(updates.type.ndim, spanned), *spanned])
    updates = ops.unsqueeze(updates, [axis - rank for axis in listed(options.insertedWindowDims)])
    sides = [size_of(updates, axis) for axis in range(-rank, 0)]
    corners, sizes = _corners(
        x, indices, options.indexVectorDim, listed(options.scatterDimsToOperandDims), sides
    )
    places = window_places(corners, sides[: len(sizes)])
    # Updates that fall outside are dropped, by way of an extra last row.
    inside = ops.reduce_logical_and((places >= 0) & (places < vector_of(*sizes)), [-1], True)
    places = ops.select(inside, places, [-1, *[0] * (len(sizes) - 1)])
    extended = ops.pad(x, [0] * rank, [1, *[0] * (rank - 1)])
    updated = ops.scatter_nd_update(extended, places, updates, _SCATTERS[function])
    return ops.slice(updated, [0], [-1], [1])
