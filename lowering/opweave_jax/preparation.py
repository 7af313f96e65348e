"""The passes that a graph goes through before it is traced."""

from collections.abc import Iterable, Sequence

import jax.numpy as jnp

from opweave import Array, Graph, Node, Value, collector, ops, optimize
from opweave.ir import Constant, dims, dtypes
from opweave.ops.products import MatMul
from opweave.ops.randomness import ENTROPY, KEY
from opweave.ops.sizing import DataSized, Padded
from opweave.passes.folding import fold_constants
from opweave.passes.layout import to_channels_last
from opweave.passes.shadows import without_surrogates
from opweave.passes.weights import supply, with_bodies
from opweave_jax.constants import Weights
from opweave_jax.forks import with_stored_forks
from opweave_jax.integers import with_byte_products
from opweave_jax.products import Precision, in_bfloat16

# Larger constants can be arguments, so that programs share one copy. Smaller ones would cost more
# to pass than they save.
_MAX_EMBEDDED_BYTES = 1 << 18

_PREPARED = "constant#"


@collector.paused()
def prepare(graph: Graph, precision: Precision) -> tuple[Graph, dict[str, Array]]:
    """The graph as it is best traced, and the arrays to supply it with."""
    graph = optimize(without_surrogates(graph))
    graph = fold_constants(to_channels_last(graph.map_bodies(to_channels_last)))
    graph = with_stored_forks(with_byte_products(graph))
    if in_bfloat16(precision):
        graph = graph.map_bodies(lambda body: body.rebuild(_round_weights)).rebuild(_round_weights)
    large = [
        node.outputs[0]
        for part in with_bodies(graph)
        for node in part.nodes
        if isinstance(node.op, Constant) and _is_large(node.outputs[0])
    ]
    keys = {value: f"{_PREPARED}{i}" for i, value in enumerate(large)}
    return supply(graph, keys), {key: value.constant for value, key in keys.items()}


def weights_in(supplies: Iterable[str]) -> Weights:
    """What the keys of a program's arguments say of its weights."""
    if not (keys := set(supplies) - {KEY, ENTROPY}):
        return "compiled"
    return "prepared" if all(key.startswith(_PREPARED) for key in keys) else "given"


def _round_weights(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
    """Stores a product's weights as it will read them. XLA cancels the way to float32 and back."""
    op = node.op
    if not isinstance(op, MatMul) or (weights := inputs[1].type.exact) is None:
        return None
    if weights.dtype != dtypes.f32 or weights.ndim != 2:
        return None
    weights = weights.T if op.transpose_b else weights
    widened = ops.convert(ops.constant(weights.astype(jnp.bfloat16, order="C")), dtypes.f32)
    return node.clone((inputs[0], widened), op.replace(transpose_b=False)).outputs


def _is_large(value: Value) -> bool:
    return dims.lower(value.shape.size) * value.dtype.itemsize > _MAX_EMBEDDED_BYTES


def with_static_sizes(graph: Graph, padded: bool, max_iterations: int | None) -> Graph:
    """The graph with the forms that the caller chose for what depends on the data."""

    def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
        op = node.op
        if padded and isinstance(op, DataSized):
            return node.clone(inputs, Padded(op=op)).outputs
        if max_iterations is not None and "max_iterations" in op.attributes:
            return node.clone(inputs, op.replace(max_iterations=max_iterations)).outputs
        return None

    return graph.map_bodies(lambda body: body.rebuild(visit)).rebuild(visit)
