"""Layout: moving channels last for windowed ops, and sinking transposes until they cancel."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from opweave import ops
from opweave.ir import Graph, Node, Op, Parameter, Value, inverse_order, normalize_axes
from opweave.ir.printing import is_automatic
from opweave.ops.activations import PRelu
from opweave.ops.joining import Concat, Splitting
from opweave.ops.normalization import BatchNormInference5, Distribution, OverAxes
from opweave.ops.padding import Pad1
from opweave.ops.quantization import Affine
from opweave.ops.reductions import Reduction
from opweave.ops.reshaping import Transpose
from opweave.ops.resizing import Interpolate11
from opweave.ops.slicing import Slice
from opweave.ops.traits import Elementwise
from opweave.ops.windows import ChannelsLast, Windowed
from opweave.pattern.rewriting import layer_scope

Order = tuple[int, ...]


def to_channels_last(graph: Graph) -> Graph:
    """Bring each windowed op's own transposes out into the graph, and sink them."""

    def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
        op = node.op
        if any(value.shape.rank is None for value in inputs):
            return None
        if isinstance(op, BatchNormInference5):
            return [op.expand(*inputs)]  # it assumes the channel axis, and its parts do not
        if not isinstance(op, Windowed):
            return None
        orders = op.orders(inputs[0].type.ndim)
        moved = [_transposed(value, order) for value, order in zip(inputs, orders, strict=False)]
        results = Node(ChannelsLast(op=op), [*moved, *inputs[len(moved) :]], node.name).outputs
        return [_transposed(result, inverse_order(orders[0])) for result in results]

    return sink_transposes(graph.rebuild(visit))


def sink_transposes(graph: Graph) -> Graph:
    """Move transposes past the ops that can work in either layout, and merge those that meet.

    If that leaves more transposes than there were, the graph is returned as it was.
    """
    varying = _varying(graph)
    names: dict[Value, str] = {}

    def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
        live = [new for old, new in zip(node.inputs, inputs, strict=True) if old in varying]
        if isinstance(node.op, Transpose):
            results = _merged(node, inputs[0])
        else:
            results = _sunk_past(node, inputs, live)
        for old, new in zip(node.outputs, results or (), strict=False):
            if not is_automatic(old):
                names[new] = old.name
        return results

    if not (before := _count_transposes(graph, varying)):
        return graph
    sunk = graph.rebuild(visit)
    return _renamed(sunk, names) if _count_transposes(sunk, _varying(sunk)) <= before else graph


def _merged(transpose: Node, data: Value) -> list[Value] | None:
    """One Transpose, or none, in place of one that does nothing or follows another."""
    order = _order(transpose)
    if not order or not (_order(data.node) or _is_identity(order)):
        return None
    return [_transposed(data, order)]


def _sunk_past(node: Node, inputs: Sequence[Value], live: Sequence[Value]) -> list[Value] | None:
    """The node's results, with the transpose of its `live` inputs moved after it."""
    order = next(filter(None, (_order(value.node) for value in live)), None)
    if order is None or any(value.shape.rank is None for value in (*inputs, *node.outputs)):
        return None
    # Every operand must shed that transpose, or take its inverse for next to nothing.
    if not all(_order(value.node) == order or _is_vector(value) for value in live):
        return None
    with layer_scope(node.outputs[0]):
        if not (moved := _untransposed(node.op, order, *inputs)):
            return None
        op, arguments, order = moved
        arguments = [each if isinstance(each, Value) else ops.constant(each) for each in arguments]
        return [_transposed(result, order) for result in Node(op, arguments).outputs]


def _renamed(graph: Graph, names: Mapping[Value, str]) -> Graph:
    """A name passes to the value that equals its last owner, and never to one in another layout."""

    def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value]:
        copy = node.rewired(inputs)
        heirs = {v for v in node.outputs if v in names and node.inputs and is_automatic(v)}
        if heirs:
            copy = copy.renamed(
                node.name, [names[v] if v in heirs else v.name for v in node.outputs]
            )
        return copy.outputs

    return graph.rebuild(visit) if names else graph


def _varying(graph: Graph) -> set[Value]:
    """The values that depend on the inputs. Transposing any other is done once, or is cheap."""
    varying: set[Value] = set()
    for node in graph.nodes:
        stateful = not node.op.pure and bool(node.inputs)
        if isinstance(node.op, Parameter) or stateful or not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    return varying


def _count_transposes(graph: Graph, varying: set[Value]) -> int:
    return sum(isinstance(n.op, Transpose) and n.outputs[0] in varying for n in graph.nodes)


def _order(node: Node) -> Order | None:
    """The permutation, if `node` is a Transpose by a known one."""
    if not isinstance(node.op, Transpose):
        return None
    data, order = (value.type for value in node.inputs)
    known = order.exact is not None and data.shape.rank is not None
    return Transpose.order(data, order.numbers) if known else None


def _is_identity(order: Order) -> bool:
    return order == tuple(sorted(order))


def _transposed(value: Value, order: Order) -> Any:
    if inner := _order(value.node):
        value, order = value.node.inputs[0], tuple(inner[axis] for axis in order)
    return value if _is_identity(order) else ops.transpose(value, order)


def _is_vector(value: Value) -> bool:
    return sum(size != 1 for size in value.shape) <= 1


def _undone(value: Value, order: Order) -> Any:
    """An operand as it must be before the transpose, allowing for broadcasting."""
    if missing := len(order) - value.type.ndim:
        if value.shape.size == 1:
            return value
        value = ops.unsqueeze(value, list(range(missing)))
    return _transposed(value, inverse_order(order))


def _sources(axes: Sequence[int], order: Order) -> list[int]:
    """Where axes of the transposed tensor lay before."""
    return [order[axis] for axis in normalize_axes(axes, len(order))]


def _reordered(per_axis: Sequence[int], order: Order) -> list[int]:
    return [per_axis[axis] for axis in inverse_order(order)]


def _known(*values: Value) -> bool:
    return all(value.type.exact is not None for value in values)


Moved = tuple[Op, list[Any], Order] | None
"""The op and its inputs before the transpose, and the transpose that its results then need."""


@functools.singledispatch
def _untransposed(op: Op, order: Order, *inputs: Value) -> Moved:
    return None


@_untransposed.register
def _(op: Elementwise, order: Order, *inputs: Value) -> Moved:
    if any(value.type.ndim > len(order) for value in inputs):
        return None
    return op, [_undone(value, order) for value in inputs], order


@_untransposed.register
def _(op: PRelu, order: Order, data: Value, slope: Value) -> Moved:
    if slope.type.ndim == 1 < len(order):
        if not (slope.shape.is_static and isinstance(data.shape[1], int)):
            return None
        slope = ops.reshape(slope, op.slope_shape(data.shape, slope.shape))
    if len(order) != data.type.ndim or slope.type.ndim > len(order):
        return None
    return op, [_undone(data, order), _undone(slope, order)], order


@_untransposed.register
def _(op: Affine, order: Order, data: Value, *settings: Value) -> Moved:
    if op.block_size or any(value.type.ndim > 1 for value in settings):
        return None
    if any(value.shape.size != 1 for value in settings):
        op = op.replace(axis=order[op.axis])
    return op, [_undone(data, order), *settings], order


@_untransposed.register(Concat)
@_untransposed.register(Distribution)
def _(op: Concat | Distribution, order: Order, *inputs: Value) -> Moved:
    return op.replace(axis=order[op.axis]), [_undone(value, order) for value in inputs], order


@_untransposed.register(OverAxes)
@_untransposed.register(Splitting)
def _(op: Op, order: Order, data: Value, axes: Value, *rest: Value) -> Moved:
    if not _known(axes, *rest):
        return None
    return op, [_undone(data, order), _sources(axes.type.numbers, order), *rest], order


@_untransposed.register
def _(op: Reduction, order: Order, data: Value, axes: Value) -> Moved:
    if not _known(axes):
        return None
    reduced = _sources(axes.type.numbers, order)
    kept = [axis for axis in order if op.keep_dims or axis not in reduced]
    return op, [_undone(data, order), reduced], tuple(map(sorted(kept).index, kept))


@_untransposed.register
def _(op: Pad1, order: Order, data: Value, begin: Value, end: Value, *fill: Value) -> Moved:
    if not _known(begin, end):
        return None
    pads = (_reordered(each.type.numbers, order) for each in (begin, end))
    return op, [_undone(data, order), *pads, *fill], order


@_untransposed.register
def _(op: Slice, order: Order, data: Value, *vectors: Value) -> Moved:
    if not _known(*vectors):
        return None
    start, stop, step, *axes = vectors
    sliced = axes[0].type.numbers if axes else range(len(start.type.numbers))
    return op, [_undone(data, order), start, stop, step, _sources(sliced, order)], order


@_untransposed.register
def _(op: Interpolate11, order: Order, data: Value, *vectors: Value) -> Moved:
    # Version 4 has both sizes and scales before its axes, and Resize has a region after them.
    at = [each.name for each in op.declared_inputs()[1:]].index("axes")
    targets, axes, rest = vectors[:at], vectors[at : at + 1], vectors[at + 1 :]
    if any(op.pads_begin + op.pads_end) or len(targets) < at or not _known(*axes):
        return None
    resized = axes[0].type.numbers if axes else range(len(order))
    return op, [_undone(data, order), *targets, _sources(resized, order), *rest], order
