"""Keeping a quantized tensor that several layers read.

XLA takes requantization for cheap and repeats it for each reader, down whole chains of residual
additions. That makes the program slower both to compile and to run.
"""

from collections.abc import Sequence

from opweave import Array, Graph, Kernels, Node, TensorType, Value
from opweave.ir import dtypes
from opweave.ops.conversion import Convert
from opweave.ops.traits import Elementwise
from opweave_jax.hints import stored


class Stored(Elementwise):
    """An identity whose input is computed once."""

    def infer(self, data: TensorType) -> TensorType:
        return data

    def compute(self, k: Kernels, data: Array) -> Array:
        return stored(data) if k.traces else data


def with_stored_forks(graph: Graph) -> Graph:
    def forks(value: Value) -> bool:
        readers = graph.consumers[value]
        while len(readers) == 1 and readers[0].op.name in ("Convert", "Subtract"):
            readers = graph.consumers[readers[0].outputs[0]]
        return len(readers) > 1

    def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
        if not isinstance(node.op, Convert) or inputs[0].dtype != dtypes.i32:
            return None
        (result,) = node.outputs
        if result.dtype.itemsize > 2 or not forks(result):
            return None
        return [Stored()(*node.clone(inputs).outputs)]

    return graph.rebuild(visit)
