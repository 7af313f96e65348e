"""Common subexpressions."""

from collections.abc import Hashable, Sequence

from opweave.ir import Constant, Graph, Node, Op, Value
from opweave.ir.printing import is_automatic
from opweave.ir.tensor_type import SMALL


def merge_duplicates(graph: Graph) -> Graph:
    """Compute once what several nodes compute alike, in bodies too.

    Small equal constants are merged as well, unless they are named or trainable.
    """
    return _merge(graph.map_bodies(_merge))


def _merge(graph: Graph) -> Graph:
    constants: dict[Hashable, Node] = {}
    by_inputs: dict[tuple[Value, ...], list[Node]] = {}

    def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value]:
        op = node.op
        if isinstance(op, Constant):
            array = node.outputs[0].type.exact
            if array is None or array.size > SMALL or op.trainable:
                return node.outputs
            if not is_automatic(node.outputs[0]):
                return node.outputs
            key = array.dtype, array.shape, array.tobytes(), op.trainable
            return constants.setdefault(key, node).outputs
        if not op.pure:
            return node.rewired(inputs).outputs
        operands = tuple(sorted(inputs, key=id)) if op.commutative else inputs
        siblings = by_inputs.setdefault(operands, [])
        for sibling in siblings:
            if _same_op(sibling.op, op):
                return sibling.outputs
        siblings.append(node.rewired(inputs))
        return siblings[-1].outputs

    return graph.rebuild(visit)


def _same_op(a: Op, b: Op) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    # A user's op may hold an array, for which `==` has no single answer.
    attributes = [*a.attributes.values(), *b.attributes.values()]
    return all(isinstance(each, Hashable) for each in attributes) and a == b
