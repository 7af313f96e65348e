"""Constant folding: computing now whatever cannot vary, in whole or in part."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import Error
from opweave.ir import Constant, Graph, Node, TensorType, Value, dims
from opweave.ir.printing import is_automatic
from opweave.kernels import NumPyKernels
from opweave.limits import Limits
from opweave.ops.conversion import Convert
from opweave.ops.repetition import Broadcast1, Tile
from opweave.ops.reshaping import Reshaping, Transpose
from opweave.passes.chains import reshaped_as
from opweave.passes.weights import find_weights, is_float
from opweave.pattern import Label, WrapType, is_constant, rewrite, rule
from opweave.runtime import Interpreter
from opweave.runtime.interpreter import expands, walk
from opweave.runtime.schedule import Step, declared_types


def fold_constants(graph: Graph) -> Graph:
    """Replace each value that cannot vary with a constant, in bodies too, and fold in part.

    A Tile or Broadcast is left to run time unless its result is small. So is any other node that
    makes a large result of smaller inputs, and one that fails, which is only an error if it is run.
    """
    while True:
        folded = fold_whole_values(graph)
        if (graph := rewrite(folded, PARTIAL_FOLDS)) is folded:
            return graph


def fold_whole_values(graph: Graph) -> Graph:
    """`fold_constants` without the partial folds."""
    return _fold(graph.map_bodies(_fold))


def _fold(graph: Graph) -> Graph:
    stored = [node.outputs[0].type for node in graph.nodes if isinstance(node.op, Constant)]
    room = _elements(stored) + Limits.current().folded_elements
    fixed = _fixed_values(graph, room)
    if not fixed:
        return graph
    # Only the last value of a constant computation is worth making a constant of.
    needed = {value.node.outputs[value.index] for value in graph.outputs + graph.sinks}
    kept: set[Node] = set()
    for node in reversed(graph.nodes):
        if any(value in needed and value not in fixed for value in node.outputs):
            kept.add(node)
            needed.update(node.inputs)
    arrays = _computed(graph, [value for value in fixed if value in needed], room)
    weights = _weights_behind(graph, fixed) if any(map(is_float, arrays)) else {}

    def as_constant(value: Value) -> Any:
        is_weight = value in weights if is_float(value) else None
        namesake = weights.get(value) or value
        name = None if is_automatic(namesake) else namesake.name
        return Constant(value=arrays[value], trainable=is_weight)(name=name)

    def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value]:
        outputs = (node.clone(inputs) if node in kept else node).outputs
        if arrays.keys().isdisjoint(node.outputs):
            return outputs
        return [as_constant(v) if v in arrays else outputs[v.index] for v in node.outputs]

    return graph.rebuild(visit)


def _fixed_values(graph: Graph, room: float) -> dict[Value, None]:
    """The values that are computed, but always to the same result, in topological order."""
    fixed: dict[Value, None] = {}
    for node in graph.nodes:
        if not node.inputs or not node.op.pure:
            continue
        foldable = all(v in fixed or isinstance(v.node.op, Constant) for v in node.inputs)
        foldable = foldable and not _grows(node, *declared_types(node), room)
        fixed.update((v, None) for v in node.outputs if foldable or v.type.exact is not None)
    return fixed


def _elements(types: Sequence[TensorType]) -> float:
    return sum(dims.lower(each.shape.size) for each in types)


def _grows(
    node: Node, inputs: Sequence[TensorType], outputs: Sequence[TensorType], room: float
) -> bool:
    """`room` is the most elements of any result. It stops a chain in which each step doubles."""
    if _elements(outputs) > room:
        return True
    if isinstance(node.op, Tile | Broadcast1) and not outputs[0].is_small:
        return dims.lower(outputs[0].shape.size) > dims.lower(inputs[0].shape.size)
    return expands(inputs, outputs)


def _computed(graph: Graph, values: Sequence[Value], room: float) -> dict[Value, Any]:
    """The arrays of those of `values` that can be had."""
    interpreter = Interpreter(NumPyKernels())

    def advance(step: Step, arrays: list[Any]) -> Sequence[Any]:
        nothing = [None] * len(step.wanted)
        if any(array is None for array in arrays):
            return nothing
        try:
            grows = _grows(step.node, *interpreter.types(step, arrays), room)
            return nothing if grows else interpreter.apply(step, arrays)
        except Error:
            return nothing

    found = {value: value.type.exact for value in values}
    if unknown := [value for value, array in found.items() if array is None]:
        with interpreter.k.scope():
            results = walk(graph.between([], unknown), [], lambda array: array, advance)
        found.update(zip(unknown, results, strict=True))
    return {value: array for value, array in found.items() if array is not None}


def _weights_behind(graph: Graph, fixed: Collection[Value]) -> dict[Value, Value | None]:
    """The fixed values that are made of weights, each with the weight that it merely restates."""
    behind: dict[Value, Value | None] = {}
    for weight in find_weights(graph).values():
        behind[weight.stored] = behind[weight.decoded] = weight.stored
    for value in fixed:
        op, inputs = value.node.op, value.node.inputs
        if value in behind or not op.reads_contents:
            continue
        if isinstance(op, Convert | Transpose | Reshaping) and inputs[0] in behind:
            behind[value] = behind[inputs[0]]
        elif any(
            v in behind and op.input_at(i).name not in op.settings for i, v in enumerate(inputs)
        ):
            behind[value] = None
    return behind


_joined = Label("joined", WrapType("Concat"), where=lambda value: value.shape.rank is not None)
_indices, _axis = Label("indices", where=is_constant), Label("axis", where=is_constant)


@rule(WrapType(["Gather", "CheckedGather"], _joined, _indices, _axis))
def gather_from_concat(root: Value, joined: Value, indices: Value, axis: Value) -> Any:
    """Picks that all lie in one part of a Concat are taken from that part."""
    gather, rank = root.node.op, joined.type.ndim
    at, picks = axis.type.numbers[0] % rank, np.ravel(np.asarray(indices.constant)).tolist()
    if joined.node.op.attributes["axis"] % rank != at or gather.attributes.get("batch_dims"):
        return None
    if isinstance(total := joined.shape[at], int):
        picks = [pick + total if pick < 0 else pick for pick in picks]
    if not picks:
        return None
    least, greatest = min(picks), max(picks)
    from_end = least < 0 and not isinstance(total, int)
    for part, span in _spans(joined.node.inputs, at, from_end):
        if least in span and greatest in span:
            if indices.shape == (len(span),) and picks == list(span):
                return part
            return gather(part, np.reshape(picks, indices.shape.static) - span.start, axis)
    return None


def _spans(parts: Sequence[Value], axis: int, from_end: bool) -> Iterator[tuple[Value, range]]:
    """The indices that each part has in their Concat, for as far as the lengths are known."""
    edge = 0
    for part in reversed(parts) if from_end else parts:
        if part.shape.rank is None or not isinstance(length := part.shape[axis], int):
            return
        start = edge - length if from_end else edge
        yield part, range(start, start + length)
        edge = start if from_end else start + length


@rule(ops.reshape(Label("data"), ~is_constant))
def reshape_to_computed_shape(root: Value, data: Value) -> Value | None:
    """A target that is computed from a partly known shape can often be written out."""
    return reshaped_as(data, root)


PARTIAL_FOLDS = (gather_from_concat, reshape_to_computed_shape)
