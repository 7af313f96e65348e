"""Cutting a large batch into parts, where its rows are known not to affect one another.

XLA asks for all of a call's working memory at once. Past 32 MB the system's allocator maps that
anew for each call, and faulting it in can take as long as the arithmetic.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
from jax import lax

from opweave import Array, Dimension, Graph, Node, ValidationError, Value
from opweave.ir import dims, normalize_axes
from opweave.ops.activations import PRelu
from opweave.ops.conversion import Convert
from opweave.ops.convolutions import GroupConvolution
from opweave.ops.joining import Concat, Splitting
from opweave.ops.normalization import Distribution, OverAxes
from opweave.ops.padding import Pad1
from opweave.ops.reductions import Reduction
from opweave.ops.reshaping import Reshaping, Transpose
from opweave.ops.traits import Elementwise
from opweave.ops.windows import ChannelsLast
from opweave_jax.integers import OfSmallIntegers
from opweave_jax.surrogates import call_with_surrogate

Function: TypeAlias = Callable[[Any, Sequence[Array]], Any]

# Of the largest value, in a part and in a row. A call holds about two such values at a time.
_MAX_BYTES, _MIN_ROW_BYTES = 13 << 20, 32 << 10

_ROWS = Dimension.named("rows", lower=1)


def in_parts_when_mapped(function: Function, graph: Graph) -> Function:
    """`function`, which runs `graph`. On a CPU, a large `vmap` of it becomes a loop of small ones.

    A derivative is taken of the plain function, since it keeps every row's values anyway.
    """
    if not _may_split(graph) or (row_bytes := largest_bytes(graph)) < _MIN_ROW_BYTES:
        return function
    function = jax.jit(function, inline=True)  # so that it is traced once
    splitting = jax.custom_batching.custom_vmap(function)

    @splitting.def_vmap
    def mapped(count: Any, batched: Any, supplies: Any, arrays: Any) -> tuple[Any, Any]:
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
        whole = functools.partial(jax.vmap(function, axes), supplies)
        by_rows = all(batched[1]) and not any(batched[0].values())
        if by_rows and isinstance(count, int) and count * row_bytes > _MAX_BYTES:
            rows = max(n for n in range(1, _MAX_BYTES // row_bytes + 1) or [1] if count % n == 0)
            loop = functools.partial(
                lax.map,
                functools.partial(function, supplies),
                batch_size=rows if rows > 1 else None,
            )
            results = lax.platform_dependent(arrays, cpu=loop, default=whole)
        else:
            results = whole(arrays)
        return results, jax.tree.map(lambda _: True, results)

    return functools.partial(call_with_surrogate, splitting, function)


def one_row(graph: Graph, specialized: Graph) -> Graph | None:
    """The graph for a batch of one, if `specialized` is large and is just a `vmap` of that."""
    if not _may_split(specialized) or largest_bytes(specialized) <= _MAX_BYTES:
        return None
    counts = {value.shape[:1] for value in specialized.inputs}
    is_open = all(
        v.shape.rank and dims.lower(v.shape[0]) <= 1 < dims.upper(v.shape[0]) for v in graph.inputs
    )
    if not is_open or len(counts) != 1 or counts == {(1,)}:
        return None

    def with_rows(rows: Any) -> Graph:
        return graph.specialized(
            [v.type.with_shape([rows, *v.shape[1:]]) for v in specialized.inputs]
        )

    try:
        return with_rows(1) if _is_by_rows(with_rows(_ROWS)) else None
    except ValidationError:
        return None


def over_rows(function: Function) -> Function:
    """From a program for a batch of one, which gives its results and its broken rule."""

    def batch(supplies: Any, arrays: Sequence[Array]) -> Any:
        results, broken = jax.vmap(function, (None, 0))(supplies, [x[:, None] for x in arrays])
        return [each[:, 0] for each in results], None if broken is None else broken.max()

    return batch


def _may_split(graph: Graph) -> bool:
    """A loop would serialize a batch that is sharded, and leave the scope of 64-bit values."""
    ends = *graph.inputs, *graph.outputs
    is_plain = all(value.shape.is_static and value.dtype.itemsize < 8 for value in ends)
    return is_plain and bool(graph.inputs) and jax.device_count() == 1


def largest_bytes(graph: Graph) -> int:
    """Of the values that depend on the inputs."""
    varying = set(graph.inputs)
    for node in graph.nodes:
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    return max(map(_bytes_to_make, varying), default=0)


def _bytes_to_make(value: Value) -> int:
    """Its own, or those of the patches that a grouped convolution makes it from."""
    size, op = value.shape.size, value.node.op
    if isinstance(op, ChannelsLast) and isinstance(op.op, GroupConvolution):
        *window, inputs, _, _ = value.node.inputs[1].shape
        size *= math.prod(window) if dims.lower(inputs) > 1 else 1
    return int(dims.lower(size)) * value.dtype.itemsize


def _is_by_rows(graph: Graph) -> bool:
    """Whether each row of each output follows from that row of the inputs, and from no other."""
    batched = set(graph.inputs)
    for node in graph.nodes:
        if not node.op.reads_contents or not node.inputs:
            continue
        if not node.op.pure:
            return False
        if not batched.isdisjoint(node.inputs):
            if not (all(map(_has_rows, node.outputs)) and _keeps_rows(node, batched)):
                return False
            batched.update(node.outputs)
    return batched.issuperset(graph.outputs) and _sizes_only_reshape(graph, batched)


def _has_rows(value: Value) -> bool:
    shape = value.shape
    return (
        bool(shape.rank) and dims.same(shape[0], _ROWS) and all(type(n) is int for n in shape[1:])
    )


def _keeps_rows(node: Node, batched: set[Value]) -> bool:
    """For a node whose outputs have the rows as their first axis, and nowhere else."""
    op = node.op.op if isinstance(node.op, OfSmallIntegers) else node.op
    data, *others = node.inputs
    if isinstance(op, Elementwise | Concat | Convert | PRelu):
        return all(v.shape.rank == node.outputs[0].shape.rank for v in batched & {data, *others})
    if not batched.isdisjoint(others):
        return False
    if isinstance(op, Distribution):
        return _spares_rows([op.axis], data)
    if isinstance(op, OverAxes):
        return others[0].type.exact is not None and _spares_rows(others[0].type.numbers, data)
    if isinstance(op, Pad1):
        return all(pads.type.exact is not None and not pads.type.numbers[0] for pads in others[:2])
    kept = ChannelsLast | Reshaping | Transpose | Reduction | Splitting
    return isinstance(op, kept) or op.name == "MatMul"


def _spares_rows(axes: Sequence[int], data: Value) -> bool:
    return bool(axes) and 0 not in normalize_axes(axes, data.type.ndim)


def _sizes_only_reshape(graph: Graph, batched: set[Value]) -> bool:
    """The number of rows must not enter the arithmetic."""
    sized: set[Value] = set()
    for node in graph.nodes:
        reads = not sized.isdisjoint(node.inputs)
        if node.outputs[0] in batched:
            if reads and not isinstance(node.op, Reshaping):
                return False
        elif reads or not node.op.reads_contents:
            sized.update(value for value in node.outputs if value.type.exact is None)
    return True
