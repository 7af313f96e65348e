"""The order of work for a graph: what to compute, and when each value can be let go."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

from opweave.ir import Graph, Node, Parameter, TensorType, Value

Types: TypeAlias = tuple[Sequence[TensorType], Sequence[TensorType]]
"""Those of a node's inputs and of its outputs."""


class Step(NamedTuple):
    node: Node
    wanted: tuple[bool, ...]
    """Which of the node's outputs anything reads."""
    dead: tuple[Value, ...]
    """The values that no later step reads."""
    settled: Types | None
    """The node's types, unless they depend on what it is given."""
    inferred: dict[Hashable, Sequence[TensorType]]
    """Otherwise its outputs' types in its last run, by the sizes that it was given."""


class Schedule(NamedTuple):
    known: tuple[Value, ...]
    """Values that are read, and that inference has already worked out."""
    steps: tuple[Step, ...]


def schedule(graph: Graph) -> Schedule:
    """Get it through `graph.derive`, which keeps it."""
    live = dict.fromkeys(graph.outputs + graph.sinks)
    steps = []
    for node in reversed(graph.nodes):
        wanted = tuple([value in live and value.type.exact is None for value in node.outputs])
        if not any(wanted) or isinstance(node.op, Parameter):
            continue
        dead = dict.fromkeys(value for value in node.inputs if value not in live)
        live |= dead
        settled = declared_types(node) if is_settled(node) else None
        steps.append(Step(node, wanted, tuple(dead), settled, {}))
    known = tuple(value for value in live if value.type.exact is not None)
    return Schedule(known, tuple(reversed(steps)))


def is_settled(node: Node) -> bool:
    """Whether each input has a static shape, and those that decide shapes are known."""
    return all(
        value.type.exact is not None
        if node.op.input_at(i).role == "static"
        else value.shape.is_static
        for i, value in enumerate(node.inputs)
    )


def declared_types(node: Node) -> Types:
    return [value.type for value in node.inputs], [value.type for value in node.outputs]
