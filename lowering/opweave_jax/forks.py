"""Keeping the values that XLA would work out again for each reader.

It takes requantization for cheap and repeats it down whole chains of residual additions, and it
gives each margin of a mirrored pad a reduction of its own. Both are slow to compile and to run.
"""

from collections.abc import Sequence

from opweave import Array, Graph, Kernels, Node, TensorType, Value
from opweave.ir import dtypes
from opweave.ops.conversion import Convert
from opweave.ops.padding import Pad1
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

    def is_worth_keeping(node: Node) -> bool:
        result = node.outputs[0]
        if isinstance(node.op, Pad1):
            return node.op.pad_mode != "constant" and bool(graph.consumers[result])
        requantizes = isinstance(node.op, Convert) and node.inputs[0].dtype == dtypes.i32
        return requantizes and result.dtype.itemsize <= 2 and forks(result)

    def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
        return [Stored()(*node.clone(inputs).outputs)] if is_worth_keeping(node) else None

    return graph.rebuild(visit)
