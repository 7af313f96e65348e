"""Rows that are looked up by key, and attention over a cache of them."""

from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.circle.operators.elementwise import rotated
from opweave.formats.circle.operators.shapes import zeros
from opweave.formats.circle.registry import Layer, converter
from opweave.formats.circle.schema import enumeration
from opweave.formats.importing import element_of, not_negative, size_of, vector_of
from opweave.ir import Shape, Value

_COMBINERS = enumeration("CombinerType")


def _per_row(vector: Value, table: Value) -> Any:
    return ops.reshape(vector, [-1, *[1] * (table.type.ndim - 1)])


@converter("HASHTABLE_LOOKUP")
def hashtable_lookup(layer: Layer, wanted: Value, keys: Value, table: Value) -> Any:
    """The row of each key, or zeros, and whether there was one. The keys are sorted."""
    keys.type.expect("the keys", "integer", rank=1)
    places = ops.minimum(ops.search_sorted(keys, wanted), vector_of(size_of(keys, 0) - 1))
    hits = ops.equal(ops.gather(keys, places, 0), wanted)
    rows = ops.select(_per_row(hits, table), ops.checked_gather(table, places, 0), 0)
    return rows, ops.convert(hits, np.uint8)


@converter("EMBEDDING_LOOKUP_SPARSE", "EmbeddingLookupSparseOptions")
def embedding_lookup_sparse(
    layer: Layer, ids: Value, places: Value, shape: Value, weights: Value, table: Value
) -> Any:
    """`ids` and `weights` lie at `places` in a sparse tensor, whose last axis is combined."""
    places.type.expect("the indices", "integer", rank=2)
    if (combiner := _COMBINERS.get(layer.options.combiner)) is None:
        raise ValidationError(f"there is no combiner {layer.options.combiner}")
    bags = not_negative(ops.slice(places, [0], [-1], [1], [1]))
    sizes = [element_of(shape, axis) for axis in range(places.shape.static[1] - 1)]

    def summed(rows: Value) -> Any:
        whole = vector_of(*sizes, *(size_of(rows, axis) for axis in range(1, rows.type.ndim)))
        return ops.scatter_nd_update(zeros(whole, rows.dtype), bags, rows, "sum")

    weights = _per_row(weights, table)
    total = summed(ops.checked_gather(table, not_negative(ids), 0) * weights)
    if combiner == "SUM":
        return total
    empty = ops.equal(summed(weights * 0 + 1), 0)
    if combiner == "MEAN":
        return total / ops.select(empty, 1, summed(weights))
    return total / ops.sqrt(ops.select(empty, 1, summed(weights * weights)))


@converter("ATTENTION")
def attention(
    layer: Layer,
    x: Value,
    to_query: Value,
    to_key: Value,
    to_value: Value,
    to_output: Value,
    cosines: Value,
    sines: Value,
    mask: Value,
    keys: Value,
    values: Value,
    position: Value,
) -> Any:
    """One token of a Llama layer. The caches are `[1, length, heads, depth]`."""
    keys.type.expect("the key cache", "float", rank=4)
    _, length, heads, depth = keys.shape.static
    if not x.shape.admits(expected := Shape([1, 1, heads * depth])):
        raise ValidationError(f"the input must have shape {expected}, but is {x.type}")
    query, key, value = (
        ops.reshape(ops.matmul(x, weights, transpose_b=True), [heads, 1, depth])
        for weights in (to_query, to_key, to_value)
    )
    tables = [ops.reshape(table, [depth]) for table in (sines, cosines)]
    place = ops.pad(ops.reshape(not_negative(position), [1]), [1], [0])
    mask = ops.slice(ops.reshape(mask, [-1]), [0], [length], [1])

    def extended(at: int, cache: Value, new: Value) -> Any:
        """The runtime writes into the cache's own memory, so the cache is state."""
        tensor, variables = layer.operator.inputs[at], layer.variables
        assert tensor
        variable = variables.of_tensor(tensor, initial=cache)
        row = ops.reshape(new, [heads, depth])
        variables.write(variable, ops.scatter_nd_update(variables.read(variable), place, row))
        seen = ops.slice(variables.read(variable), [0], ops.shape_of(mask), [1], [1])
        return ops.transpose(ops.squeeze(seen, [0]), [1, 0, 2])

    keys, values = extended(8, keys, rotated(key, *tables)), extended(9, values, value)
    mask = ops.unsqueeze(mask, [0])
    mixed = ops.scaled_dot_product_attention(rotated(query, *tables), keys, values, mask)
    return ops.matmul(ops.reshape(mixed, [1, 1, heads * depth]), to_output, transpose_b=True)
