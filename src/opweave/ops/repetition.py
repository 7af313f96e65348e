"""Ops that repeat their input."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from opweave.errors import ValidationError
from opweave.ir import Dim, Shape, Static, TensorType, broadcast_shapes, dims, register
from opweave.kernels import Array, Kernels
from opweave.ops.traits import MovesData


@register("Tile", 0)
class Tile(MovesData):
    """Repeat all of `data` along each axis.

    If the ranks differ, the shorter of the shape and `repeats` is padded with leading ones. A
    repeat of zero or less leaves the axis empty.

    >>> print(ops.tile([1, 2], [2, 2]).constant)
    [[1 2 1 2]
     [1 2 1 2]]
    """

    def infer(self, data: TensorType, repeats: TensorType) -> TensorType:
        repeats.expect("repeats", "integer", rank=1)
        return data.with_shape(size * count for count, size in _aligned(repeats.sizes, data.shape))

    def compute(self, k: Kernels, data: Array, repeats: Static) -> Array:
        axes = _aligned(repeats, data.shape)
        shape = tuple(count * size for count, size in axes)
        if math.prod(shape) == 0:
            return k.xp.zeros(shape, dtype=data.dtype, device=k.device)
        aligned = k.xp.reshape(data, tuple(size for _, size in axes))
        return k.tile(aligned, tuple(count for count, _ in axes)) if axes else data


def _aligned(repeats: Sequence[Dim], shape: Sequence[Dim]) -> list[tuple[Any, Any]]:
    rank = max(len(repeats), len(shape))
    counts, sizes = ([*[1] * (rank - len(each)), *each] for each in (repeats, shape))
    return [(dims.maximum(count, 0), size) for count, size in zip(counts, sizes, strict=True)]


@register("Broadcast", 1)
class Broadcast1(MovesData):
    """Stretch `data` to `target_shape`.

    In `explicit` mode, `axes_mapping` gives the axis of the result for each axis of `data`.

    >>> print(ow.opset(1).broadcast([1, 2], [2, 3], [0], "explicit").constant)
    [[1 1 1]
     [2 2 2]]
    """

    mode: Literal["numpy", "explicit", "none", "pdpd"] = "numpy"

    def infer(
        self, data: TensorType, target_shape: TensorType, axes_mapping: TensorType | None = None
    ) -> TensorType:
        target_shape.expect("target_shape", "integer", rank=1)
        if any(dims.upper(size) < 0 for size in target_shape.sizes):
            raise ValidationError(f"target_shape must not be negative, but is {target_shape.sizes}")
        target = Shape(target_shape.sizes)
        unplaced = data.shape.rank is None or (self._explicit and not _is_known(axes_mapping))
        if unplaced and self._is_one_way:
            return data.with_shape(target)
        mapping = axes_mapping.numbers if axes_mapping and self._explicit else None
        return data.with_shape(self._shapes(data.shape, target, mapping)[1])

    def compute(
        self, k: Kernels, data: Array, target_shape: Static, axes_mapping: Static | None = None
    ) -> Array:
        placed, result = self._shapes(data.shape, target_shape, axes_mapping)
        return k.xp.broadcast_to(k.xp.reshape(data, tuple(placed)), tuple(result))

    @property
    def _explicit(self) -> bool:
        return self.mode in ("explicit", "none")

    @property
    def _is_one_way(self) -> bool:
        return True

    def _shapes(
        self, shape: Sequence[Dim], target: Sequence[Dim], mapping: Sequence[int] | None
    ) -> tuple[Sequence[Dim], Sequence[Dim]]:
        """`shape` with its axes in their places, and the shape of the result."""
        if not self._is_one_way:
            return shape, broadcast_shapes(shape, target)
        if not self._explicit:
            mapping = range(len(target) - len(shape), len(target))
        elif mapping is None:
            raise ValidationError("needs an axes_mapping in explicit mode")
        elif len(mapping) != len(shape) or list(mapping) != sorted(set(mapping)):
            raise ValidationError(
                f"axes_mapping must name {len(shape)} axes in rising order, but is {list(mapping)}"
            )
        placed: list[Dim] = [1] * len(target)
        for axis, size in zip(mapping, shape, strict=True):
            if not 0 <= axis < len(target) or not (
                dims.compatible(size, 1) or dims.compatible(size, target[axis])
            ):
                raise ValidationError(f"{Shape(shape)} does not broadcast to {Shape(target)}")
            placed[axis] = size
        return placed, target


def _is_known(axes_mapping: TensorType | None) -> bool:
    return axes_mapping is None or axes_mapping.exact is not None


@register("Broadcast", 3)
class Broadcast3(Broadcast1):
    """Stretch `data` to `target_shape`; in `bidirectional` mode, stretch each to the other.

    In `explicit` mode, `axes_mapping` gives the axis of the result for each axis of `data`.

    >>> ops.broadcast([[1], [2]], [1, 3], broadcast_spec="bidirectional").shape
    [2,3]
    """

    mode: Literal["numpy", "explicit", "none", "pdpd", "bidirectional"] = "numpy"  # type: ignore[assignment]

    signature = "data, target_shape, axes_mapping, broadcast_spec=mode"

    @property
    def _is_one_way(self) -> bool:
        return self.mode != "bidirectional"
