"""Ops that trade blocks of spatial positions for channels or for batch entries."""

from collections.abc import Sequence
from typing import Any, Literal

from opweave.errors import ValidationError
from opweave.ir import Dim, Static, TensorType, dims, inverse_order, product, register
from opweave.kernels import Array, Kernels
from opweave.ops.expectations import expect_at_least
from opweave.ops.traits import MovesData
from opweave.ops.windows import spatial_rank


def _divided(size: Any, block: Any, what: str) -> Any:
    if isinstance(size, int) and size % block:
        raise ValidationError(f"{what} must be a multiple of {block}, but is {size}")
    return size // block


def _regroup(
    k: Kernels, data: Array, split: Sequence[Dim], order: Sequence[int], shape: Sequence[Dim]
) -> Array:
    pieces = k.xp.permute_dims(k.xp.reshape(data, tuple(split)), tuple(order))
    return k.xp.reshape(pieces, tuple(shape))


class DepthBlocks(MovesData):
    mode: Literal["blocks_first", "depth_first"]
    block_size: int = 1

    def infer(self, data: TensorType) -> TensorType:
        spatial_rank(data)
        expect_at_least(1, self, "block_size")
        return data.with_shape(self._result(*data.shape))

    def _result(self, batch: Dim, channels: Dim, *sizes: Dim) -> list[Dim]:
        raise NotImplementedError

    def _pieces(self, batch: int, depth: int, *sizes: int) -> tuple[list[int], list[int]]:
        """The spatial form split to `[batch, depth, size, block, ...]`, and its order as depth."""
        split = [batch, depth, *(n for size in sizes for n in (size, self.block_size))]
        blocks = range(3, len(split), 2)
        channels = [*blocks, 1] if self.mode == "blocks_first" else [1, *blocks]
        return split, [0, *channels, *range(2, len(split), 2)]


@register("DepthToSpace", 0)
class DepthToSpace(DepthBlocks):
    """Move channels out into spatial blocks. `mode` says which varies slower among the channels.

    >>> print(ops.depth_to_space([[[1], [2], [3], [4]]], "blocks_first", 2).constant)
    [[[1 3]
      [2 4]]]
    """

    signature = "node=data"

    def compute(self, k: Kernels, data: Array) -> Array:
        shape: list[Any] = self._result(*data.shape)
        split, order = self._pieces(*shape[:2], *data.shape[2:])
        return _regroup(k, data, [split[axis] for axis in order], inverse_order(order), shape)

    def _result(self, batch: Dim, channels: Dim, *sizes: Dim) -> list[Dim]:
        depth = _divided(channels, self.block_size ** len(sizes), "the number of channels")
        return [batch, depth, *(size * self.block_size for size in sizes)]


@register("SpaceToDepth", 0)
class SpaceToDepth(DepthBlocks):
    """Move spatial blocks into the channels. `mode` says which varies slower among the channels.

    >>> print(ops.space_to_depth([[[1, 3], [2, 4]]], "blocks_first", 2).constant.ravel())
    [1 2 3 4]
    """

    def compute(self, k: Kernels, data: Array) -> Array:
        shape: list[Any] = self._result(*data.shape)
        return _regroup(k, data, *self._pieces(*data.shape[:2], *shape[2:]), shape)

    def _result(self, batch: Dim, channels: Dim, *sizes: Dim) -> list[Dim]:
        blocks = (_divided(size, self.block_size, "each spatial size") for size in sizes)
        return [batch, channels * self.block_size ** len(sizes), *blocks]


class BatchBlocks(MovesData):
    def infer(self, data: TensorType, *vectors: TensorType) -> TensorType:
        for position, vector in enumerate(vectors, start=1):
            role = self.input_at(position).name
            vector.expect(role, "integer", rank=1)
            if not vector.shape.admits([data.ndim]) or data.ndim < 2:
                raise ValidationError(f"{role} {vector.shape} must match the rank of {data}")
        if any(vector.exact is None for vector in vectors):
            return data.with_shape([None] * data.ndim)
        block, begin, end = (vector.numbers for vector in vectors)
        if min(block) < 1 or min(begin + end) < 0 or (block[0], begin[0], end[0]) != (1, 0, 0):
            raise ValidationError(
                "blocks must be positive and margins not negative, and neither may touch the "
                f"batch axis, but they are {list(block)}, {list(begin)} and {list(end)}"
            )
        return data.with_shape(self._result(data.shape, block, begin, end))

    def _result(self, shape: Sequence[Dim], block: Static, begin: Static, end: Static) -> list[Any]:
        raise NotImplementedError

    def _pieces(
        self, batch: int, sizes: Sequence[int], block: Static
    ) -> tuple[list[int], list[int]]:
        """The spatial form split to `[batch, size, block, ...]`, and its order as batches."""
        split = [batch, *(n for pair in zip(sizes, block[1:], strict=True) for n in pair)]
        return split, [*range(2, len(split), 2), 0, *range(1, len(split), 2)]


@register("SpaceToBatch", 1, since=2)
class SpaceToBatch(BatchBlocks):
    """Pad with zeros, then make a batch entry of each position within the blocks.

    >>> print(ops.space_to_batch([[1, 2, 3]], [1, 2], [0, 0], [0, 1]).constant)
    [[1 3]
     [2 0]]
    """

    def compute(
        self, k: Kernels, data: Array, block_shape: Static, pads_begin: Static, pads_end: Static
    ) -> Array:
        shape = self._result(data.shape, block_shape, pads_begin, pads_end)
        padded = k.pad(data, list(zip(pads_begin, pads_end, strict=True)))
        return _regroup(k, padded, *self._pieces(data.shape[0], shape[1:], block_shape), shape)

    def _result(self, shape: Sequence[Dim], block: Static, begin: Static, end: Static) -> list[Any]:
        axes = list(zip(shape, block, begin, end, strict=True))[1:]
        sizes = (_divided(size + b + e, n, "each padded size") for size, n, b, e in axes)
        return [shape[0] * product(block), *sizes]


@register("BatchToSpace", 1, since=2)
class BatchToSpace(BatchBlocks):
    """Interleave batch entries into blocks, then crop.

    >>> print(ops.batch_to_space([[1, 3], [2, 0]], [1, 2], [0, 0], [0, 1]).constant)
    [[1 2 3]]
    """

    def compute(
        self, k: Kernels, data: Array, block_shape: Static, crops_begin: Static, crops_end: Static
    ) -> Array:
        nothing = (0,) * data.ndim
        shape = self._result(data.shape, block_shape, nothing, nothing)
        split, order = self._pieces(shape[0], data.shape[1:], block_shape)
        full = _regroup(k, data, [split[axis] for axis in order], inverse_order(order), shape)
        return k.pad(full, [(-b, -e) for b, e in zip(crops_begin, crops_end, strict=True)])

    def _result(self, shape: Sequence[Dim], block: Static, begin: Static, end: Static) -> list[Any]:
        sizes = [size * n - b - e for size, n, b, e in zip(shape, block, begin, end, strict=True)]
        if any(dims.upper(size) < 0 for size in sizes):
            raise ValidationError(f"crops {list(begin)} and {list(end)} take more than there is")
        return [_divided(shape[0], product(block), "the batch size"), *sizes[1:]]
