"""A graph together with arrays to run it on."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from opweave.ir import Graph, Op, Parameter, constant
from opweave.runtime.state import stateless


def first_call(graph: Graph) -> Graph:
    """The graph as another runtime can take it: with each variable at its initial value."""
    pure = stateless(graph.fallback or graph).first
    return Graph(pure.inputs, pure.outputs[: len(graph.outputs)])


class Case:
    """A valid graph, and one NumPy array for each of its inputs."""

    def __init__(self, graph: Graph, inputs: Sequence[NDArray[Any]]) -> None:
        self.graph = graph
        self.inputs = tuple(inputs)

    def __repr__(self) -> str:
        pairs = zip(self.graph.inputs, self.inputs, strict=True)
        return "\n".join([str(self.graph), *(f"{v.name} = {array!r}" for v, array in pairs)])


class OpCase(Case):
    """One node of `op` on `arrays`.

    Those at the positions in `constants` are built into the graph. By default these are the ones
    that decide shapes or configure the op, as in a real model. The rest are `inputs`, declared
    with their own shapes or with those that `shapes` gives by position.
    """

    def __init__(
        self,
        op: Op,
        arrays: Sequence[NDArray[Any]],
        constants: Container[int] | None = None,
        shapes: Mapping[int, Iterable[Any] | None] | None = None,
    ) -> None:
        self.op, self.arrays = op, tuple(arrays)
        values, variables = [], {}
        for i, array in enumerate(arrays):
            name, role, *_ = op.input_at(i)
            usually_fixed = role == "static" or name in op.settings
            if usually_fixed if constants is None else i in constants:
                values.append(constant(array, name=f"x{i}"))
            else:
                shape: Any = (shapes or {}).get(i, array.shape)
                values.append(Parameter(shape=shape, element_type=array.dtype)(name=f"x{i}"))
                variables[values[-1]] = array
        super().__init__(Graph(variables, op(*values, name="y")), list(variables.values()))

    def __repr__(self) -> str:
        return "\n".join([repr(self.op), *(f"x{i} = {x!r}" for i, x in enumerate(self.arrays))])
