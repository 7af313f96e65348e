"""Which constants are weights, and swapping them for arrays that are supplied at run time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opweave import ops
from opweave.ir import Constant, DType, Graph, Node, Op, Shape, TensorType, Value, dtypes
from opweave.kernels import Array, Kernels
from opweave.ops.activations import PRelu
from opweave.ops.arithmetic import Add, Multiply, Subtract
from opweave.ops.conversion import Convert
from opweave.ops.convolutions import Filtering
from opweave.ops.normalization import PerChannel
from opweave.ops.products import MatMul
from opweave.ops.quantization import Dequantize, Quantize, Quantized
from opweave.ops.reshaping import Reshaping, Transpose
from opweave.runtime import evaluate

# Additive attention masks stand in for infinity with numbers at least this large.
_MASK_MAGNITUDE = 1e9


class Supplied(Op):
    """An array that the interpreter holds under `key`. Passes cannot see into it."""

    key: str
    element_type: DType
    shape: Shape

    pure = False

    def infer(self) -> TensorType:
        return TensorType(self.element_type, self.shape)

    def compute(self, k: Kernels) -> Array:
        return k.variables[self.key]


class Weight(NamedTuple):
    stored: Value
    """The constant, as the file has it."""
    decoded: Value
    """The same in the type that it is computed in. For most weights the two are one."""

    def array(self) -> NDArray[Any]:
        decoded: NDArray[Any] | None = self.decoded.constant
        return evaluate(Graph([], [self.decoded]))[0] if decoded is None else decoded

    @property
    def is_quantized(self) -> bool:
        """Whether it is integers with a scale, so that new values are rounded to its steps."""
        return isinstance(self.decoded.node.op, Dequantize) and dtypes.is_integer(self.stored.dtype)

    def levels(self, reals: Value) -> Any:
        """The integers, in a roomy type, that are nearest to new values of a quantized weight.

        They are counted from the stored ones, which a float32 may be too short to tell apart.
        """
        op, (_, scale, _) = self.decoded.node.op, self.decoded.node.inputs
        bits = dtypes.bits(self.stored.dtype)
        roomy, reach = dtypes.i32 if bits <= 16 else dtypes.i64, 2.0 ** min(bits, 62)
        # Under a scale that has underflowed, every level stands for zero.
        scale = ops.select(abs(scale) < np.finfo(np.float32).tiny, np.inf, scale)
        change = reals - Constant(value=self.array(), trainable=False)()
        steps = Quantize(**op.attributes)(change, scale, np.zeros((), roomy))
        return ops.convert(self.stored, roomy) + ops.clamp(steps, -reach, reach)

    @property
    def level_range(self) -> tuple[int, int]:
        """The integers that a quantized weight may take."""
        least, greatest = dtypes.extremes(self.stored.dtype)
        # Fast kernels count on symmetric int8 weights never to be -128.
        symmetric = least == -128 and not np.any(self.decoded.node.inputs[2].constant)
        return least + int(symmetric and np.min(np.asarray(self.stored.constant)) > least), greatest

    def encode(self, reals: NDArray[Any]) -> tuple[NDArray[Any], int]:
        """What `apply` makes of new values of a quantized weight, and how many of them saturate."""
        given = ops.parameter(self.decoded.shape, self.decoded.dtype)
        levels = evaluate(Graph([given], [self.levels(given)]), reals)[0]
        fitted = np.clip(levels, *self.level_range)
        return np.asarray(fitted).astype(self.stored.dtype), int(np.count_nonzero(fitted != levels))


def find_weights(graph: Graph) -> dict[str, Weight]:
    """The graph's weights, by the names of their constants.

    A float constant is a weight unless it decides a shape, only configures ops, is a mask, or is
    a single number that is not a layer's own, such as an epsilon. `Constant.trainable` overrides.
    """
    found: dict[Value, Weight] = {}
    decoding: set[Node] = set()
    for part in with_bodies(graph):
        # Integers first, so that a scale is known to serve a compressed weight when it is judged.
        stored = [node.outputs[0] for node in part.nodes if isinstance(node.op, Constant)]
        for value in sorted(stored, key=lambda each: dtypes.is_float(each.dtype)):
            steps = _decoding_steps(part, value)
            used = steps[-1].outputs[0] if steps else value
            weight = Weight(value, _real_valued(used))
            if not decoding.issuperset(part.consumers[used]) and _is_weight(part, weight, used):
                found[value] = weight
                decoding.update(steps)

    named: dict[str, Weight] = {}
    order = (node.outputs[0] for part in with_bodies(graph) for node in part.nodes)
    for weight in [found.pop(value) for value in order if value in found]:
        name, repeat = weight.stored.name, 0
        while name in named:
            repeat += 1
            name = f"{weight.stored.name}_{repeat}"
        named[name] = weight
    return named


def supply(graph: Graph, keys: Mapping[Value, str]) -> Graph:
    """The graph with each of some values, in bodies too, read from the interpreter by its key."""

    def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
        value = node.outputs[0]
        if value not in keys:
            return None
        op = Supplied(key=keys[value], element_type=value.dtype, shape=value.shape)
        return [op(name=value.name)]

    return graph.rebuild(visit).map_bodies(lambda body: body.rebuild(visit))


def supply_weights(graph: Graph, weights: Mapping[str, Weight]) -> Graph:
    """The graph with its weights read from the interpreter. Quantized ones are quantized again."""
    quantized = {w.stored: name for name, w in weights.items() if w.is_quantized}

    def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
        if (key := quantized.get(node.outputs[0])) is None:
            return None
        stored, decoded = weight = weights[key]
        reals = Supplied(key=key, element_type=decoded.dtype, shape=decoded.shape)(name=key)
        return [ops.convert(ops.clamp(weight.levels(reals), *weight.level_range), stored.dtype)]

    graph = supply(graph, {w.decoded: name for name, w in weights.items() if not w.is_quantized})
    return graph.rebuild(visit).map_bodies(lambda body: body.rebuild(visit))


def with_bodies(graph: Graph) -> Iterator[Graph]:
    """The graph, and every body within it."""
    yield graph
    for node in graph.nodes:
        for body in node.op.bodies.values():
            yield from with_bodies(body)


def _decoding_steps(graph: Graph, stored: Value) -> list[Node]:
    """The nodes that turn a compressed constant into floats, if it is one."""

    def next_step(value: Value) -> Node | None:
        readers = graph.consumers[value]
        if len(readers) != 1 or readers[0].inputs[0] is not value or value in graph.outputs:
            return None
        node = readers[0]
        fixed = all(_is_stored(other) for other in node.inputs[1:])
        return node if fixed and node.outputs[0].shape == stored.shape else None

    first = next_step(stored)
    if first and isinstance(first.op, Quantized):
        return [first]
    if not first or not dtypes.is_float(first.outputs[0].dtype):
        return []
    if not (first.op.decodes or isinstance(first.op, Convert)):
        return []
    if dtypes.is_float(stored.dtype) or not isinstance(first.op, Convert):
        return [first]
    # Integers converted to floats are weights if a zero point and a scale follow.
    steps = [first]
    for kind in Subtract, Multiply, Convert:
        if (step := next_step(steps[-1].outputs[0])) and isinstance(step.op, kind):
            steps.append(step)
    return steps if any(isinstance(step.op, Multiply) for step in steps) else []


def _real_valued(value: Value) -> Any:
    op = value.node.op
    return Dequantize(**op.attributes)(*value.node.inputs) if isinstance(op, Quantized) else value


def _is_stored(value: Value) -> bool:
    node = value.node
    source = node.inputs[0].node if isinstance(node.op, Convert) else node
    return isinstance(source.op, Constant)


def _is_weight(graph: Graph, weight: Weight, value: Value) -> bool:
    """`value` is the weight as the graph's nodes read it."""
    op, marked = weight.stored.node.op, value is not weight.decoded
    assert isinstance(op, Constant)
    if not dtypes.is_float(weight.decoded.dtype) or value.shape.size == 0 or op.trainable is False:
        return False
    if value in graph.derive(_deciding_shapes):
        return False
    if op.trainable:
        return True
    uses = [
        (node, position)
        for node, position in _uses(graph, value)
        if node.op.input_at(position).name not in node.op.settings
        and (marked or isinstance(node.op, Quantize) or any(map(is_float, node.outputs)))
    ]
    if value.shape.size == 1 and not any(_is_part_of_layer(*use) for use in uses):
        return False
    with np.errstate(all="ignore"):
        extremes = np.array([op.array.min(), op.array.max()], np.float64)
    return bool(uses) and (
        not dtypes.is_float(op.array.dtype) or abs(extremes).max() < _MASK_MAGNITUDE
    )


def is_float(value: Value) -> bool:
    return dtypes.is_float(value.dtype)


def _deciding_shapes(graph: Graph) -> set[Value]:
    """The values whose contents go into a shape, be they constant or not."""
    deciding: set[Value] = set()
    for node in reversed(graph.nodes):
        # Shape arithmetic is on short vectors. A size that is drawn from anything else, such as
        # a count of detections, pins down none of the weights behind it.
        passes_on = node.op.reads_contents and not deciding.isdisjoint(node.outputs)
        for i, value in enumerate(node.inputs):
            short = value.shape.rank in (0, 1) and value.type.is_small
            if node.op.input_at(i).role == "static" or (passes_on and short):
                deciding.add(value)
    return deciding


def _uses(graph: Graph, value: Value) -> Iterator[tuple[Node, int]]:
    """Where `value` is read, looking through changes of shape and type."""
    pending = [value]
    while pending:
        value = pending.pop()
        for node in dict.fromkeys(graph.consumers[value]):
            if _only_rearranges(node) and node.outputs[0] not in graph.outputs:
                pending.append(node.outputs[0])
            elif node.op.reads_contents:
                yield from ((node, i) for i, each in enumerate(node.inputs) if each is value)


def _only_rearranges(node: Node) -> bool:
    return isinstance(node.op, Reshaping | Transpose | Convert)


def _is_part_of_layer(node: Node, position: int) -> bool:
    """Whether a single number is a tiny layer's weight, slope or bias."""
    if isinstance(node.op, MatMul | Filtering | PRelu | PerChannel) or node.op.runs_graphs:
        return not node.op.bodies
    if not isinstance(node.op, Add):
        return False
    other = node.inputs[1 - position]
    while _only_rearranges(other.node):
        other = other.node.inputs[0]
    if not other.shape.rank:
        return False
    if isinstance(other.node.op, Filtering):
        return other.shape[1] == 1
    return isinstance(other.node.op, MatMul) and other.shape[-1] == 1
