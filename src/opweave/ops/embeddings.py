"""Adding up rows of a table, in bags."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import Indices, Interval, Limit, Op, Static, TensorType, common_dtype, register
from opweave.kernels import Array, Kernels
from opweave.ops.arithmetic import truncated_quotient
from opweave.ops.expectations import expect_shape
from opweave.ops.intervals import bilinear
from opweave.ops.positions import iota
from opweave.ops.segments import segment_count, segment_rows
from opweave.ops.traits import is_integer

_WEIGHTS = "per_sample_weights"


class Bags(Op):
    """An op that looks up `indices` in `emb_table`, weighs the rows and reduces each bag."""

    def infer(self, *inputs: TensorType) -> TensorType:
        named = {self.input_at(i).name: each for i, each in enumerate(inputs)}
        table, indices, weights = named.pop("emb_table"), inputs[1], named.pop(_WEIGHTS, None)
        common_dtype("numeric", emb_table=table, per_sample_weights=weights)
        for role, each in named.items():
            each.expect(role, "integer")
        if default := named.get("default_index"):
            default.expect_single("default_index")
        if weights and self._averages:
            raise ValidationError(f"{_WEIGHTS} can only be used with the reduction 'sum'")
        for role, given in (_WEIGHTS, weights), ("segment_ids", named.get("segment_ids")):
            if given:
                expect_shape(role, given, indices.shape)
        bags = self._count(*inputs[1:])
        if table.ndim == 0 or table.shape[0] == 0:
            raise ValidationError(f"emb_table must have rows, but is {table}")
        return table.with_shape([bags, *table.shape[1:]])

    def limits(self, *inputs: TensorType) -> list[Limit]:
        last = inputs[0].shape.static[0] - 1
        least = {"indices": 0, "default_index": -1}
        return [
            Limit(i, least[name], last, f"{name} must lie in {least[name]}..{last}")
            for i in range(len(inputs))
            if (name := self.input_at(i).name) in least
        ]

    def bounds(self, k: Kernels, table: Interval, *others: Any) -> Interval | None:
        if is_integer(k, table.lower) or any(
            isinstance(each, Interval) and not each.is_point for each in others
        ):
            return None
        fixed = [each.lower if isinstance(each, Interval) else each for each in others]
        terms = math.prod(fixed[0].shape)
        if self.input_at(len(others)).name != _WEIGHTS:
            one = k.like(1, table.lower)
            return bilinear(
                k, lambda x, w: self.compute(k, x, *fixed) * w, table, Interval(one, one), terms
            )
        return bilinear(
            k, lambda x, w: self.compute(k, x, *fixed[:-1], w), table, others[-1], terms
        )

    def _count(self, *inputs: TensorType) -> Any:
        """How many bags there are, given the inputs that follow the table."""
        raise NotImplementedError

    @property
    def _averages(self) -> bool:
        return self.attributes.get("reduction") == "mean"

    def _rows(self, k: Kernels, table: Array, indices: Array, weights: Array | None) -> Array:
        """The weighted rows, as a matrix."""
        xp, count = k.xp, math.prod(indices.shape)
        matrix = xp.reshape(table, (table.shape[0], math.prod(table.shape[1:])))
        rows = xp.take(matrix, xp.reshape(k.as_index(indices), (count,)), axis=0)
        return rows if weights is None else rows * xp.reshape(weights, (count, 1))

    def _reduced(self, k: Kernels, sums: Array, sizes: Array) -> Array:
        if not self._averages:
            return sums
        if not is_integer(k, sums):
            return sums / k.cast(sizes, k.element_type(sums))
        wide = sums if k.element_type(sums) == np.uint64 else k.cast(sums, np.int64)
        return truncated_quotient(k, wide, k.cast(sizes, k.element_type(wide)))

    def _gathered(
        self, k: Kernels, table: Array, bags: Array, count: int, inputs: Sequence[Array | None]
    ) -> Array:
        """The result, given the bag of each index. The bag `count` is dropped."""
        xp, (indices, default, weights) = k.xp, inputs
        rows = self._rows(k, table, indices, weights)

        def totals(terms: Array) -> Array:
            zeros = xp.zeros((count, terms.shape[1]), dtype=terms.dtype, device=k.device)
            return zeros if 0 in zeros.shape else k.scatter(zeros, bags, terms, "add")

        sizes = totals(xp.ones_like(bags)[:, None])
        result = self._reduced(k, totals(rows), k.clip(sizes, 1, None))
        if default is not None:
            default = k.as_index(default)
            row = self._rows(k, table, k.clip(default, 0, None), None)
            result = xp.where((sizes == 0) & (default >= 0), row, result)
        return xp.reshape(result, (count, *table.shape[1:]))


@register("EmbeddingBagOffsetsSum", 3)
class EmbeddingBagOffsetsSum(Bags):
    """The sum of the rows in each bag of `indices`. A bag runs from its offset to the next.

    An empty bag gets the row `default_index`, unweighted, or zeros if that is -1 or absent.

    >>> print(ops.embedding_bag_offsets_sum([[1], [10], [100]], [0, 2, 1], [0, 2, 2]).constant.T)
    [[101   0  10]]
    """

    def compute(
        self,
        k: Kernels,
        emb_table: Array,
        indices: Indices,
        offsets: Indices,
        default_index: Indices | None = None,
        per_sample_weights: Array | None = None,
    ) -> Array:
        xp, starts, count = k.xp, k.as_index(offsets), offsets.shape[0]
        places = iota(k, indices.shape[0])
        bags = xp.zeros_like(places)
        if count:
            k.require(starts >= k.pad(starts, [(1, -1)]), starts, "offsets must not fall")
            bags = k.as_index(xp.searchsorted(starts, places, side="right")) - 1
        inputs = indices, default_index, per_sample_weights
        return self._gathered(k, emb_table, xp.where(bags < 0, count, bags), count, inputs)

    def limits(self, *inputs: TensorType) -> list[Limit]:
        (most,) = inputs[1].shape.static
        return [*super().limits(*inputs), Limit(2, 0, most, f"offsets must lie in 0..{most}")]

    def _count(self, *inputs: TensorType) -> Any:
        inputs[0].expect("indices", rank=1)
        inputs[1].expect("offsets", rank=1)
        return inputs[1].shape.size


@register("EmbeddingBagOffsets", 15)
class EmbeddingBagOffsets(EmbeddingBagOffsetsSum):
    """The sum or mean of the rows in each bag of `indices`, which runs from offset to offset.

    An empty bag gets the row `default_index`, unweighted, or zeros if that is -1 or absent.

    >>> print(ops.embedding_bag_offsets([[1.0], [2.0]], [0, 1], [0], reduction="mean").constant)
    [[1.5]]
    """

    reduction: Literal["sum", "mean"] = "sum"


@register("EmbeddingBagPackedSum", 3)
class EmbeddingBagPackedSum(Bags):
    """The sum of the table's rows that each row of `indices` names.

    >>> print(ops.embedding_bag_packed_sum([[1], [10], [100]], [[0, 2], [1, 1]]).constant.T)
    [[101  20]]
    """

    def compute(
        self,
        k: Kernels,
        emb_table: Array,
        indices: Indices,
        per_sample_weights: Array | None = None,
    ) -> Array:
        xp, rows = k.xp, self._rows(k, emb_table, indices, per_sample_weights)
        rows = xp.reshape(rows, (*indices.shape, *emb_table.shape[1:]))
        size = k.from_host(np.array(max(indices.shape[1], 1)))
        return self._reduced(k, xp.sum(rows, axis=1, dtype=rows.dtype), size)

    def _count(self, *inputs: TensorType) -> Any:
        inputs[0].expect("indices", rank=2)
        return inputs[0].shape[0]


@register("EmbeddingBagPacked", 15)
class EmbeddingBagPacked(EmbeddingBagPackedSum):
    """The sum or mean of the table's rows that each row of `indices` names.

    >>> print(ops.embedding_bag_packed([[1.0], [2.0]], [[0, 1]], reduction="mean").constant)
    [[1.5]]
    """

    reduction: Literal["sum", "mean"] = "sum"


@register("EmbeddingSegmentsSum", 3)
class EmbeddingSegmentsSum(Bags):
    """The sum of the rows in each segment, where `segment_ids` gives one for each of `indices`.

    An empty segment gets the row `default_index`. Ids from `num_segments` up are dropped.

    >>> print(ops.embedding_segments_sum([[1], [10]], [0, 1, 1], [0, 0, 2], 3).constant.T)
    [[11  0 10]]
    """

    def compute(
        self,
        k: Kernels,
        emb_table: Array,
        indices: Indices,
        segment_ids: Indices,
        num_segments: Static,
        default_index: Indices | None = None,
        per_sample_weights: Array | None = None,
    ) -> Array:
        (count,), inputs = num_segments, (indices, default_index, per_sample_weights)
        return self._gathered(k, emb_table, segment_rows(k, segment_ids, count), count, inputs)

    def _count(self, *inputs: TensorType) -> Any:
        inputs[0].expect("indices", rank=1)
        return segment_count(inputs[2])
