"""The rules for indices that gathers and scatters share."""

import math
from collections.abc import Sequence
from typing import Any

from opweave.errors import NotKnownError, ValidationError
from opweave.ir import Limit, Shape, TensorType, dims
from opweave.kernels import Array, Kernels


def wrapped(k: Kernels, index: Array, size: int) -> Array:
    """`index` counted from the front."""
    return k.xp.where(index < 0, index + size, index)


def index_limit(position: int, size: Any) -> Limit:
    """An index may count from either end of its axis."""
    return Limit(position, -size, size - 1, f"indices must lie in {-size}..{size - 1}")


def row_limit(position: int, shape: Sequence[Any], indices: TensorType) -> Limit:
    """Each member of an index tuple may count from either end of its own axis."""
    sizes = shape[: indices.shape.static[-1]]
    rule = f"indices must be in range for axes of sizes {Shape(sizes)}"
    return Limit(position, [-size for size in sizes], [size - 1 for size in sizes], rule)


def tuple_length(indices: TensorType, data: TensorType, batch: int = 0) -> int:
    """How many axes of `data` each index tuple addresses."""
    if indices.ndim == 0:
        raise ValidationError("indices must have at least one axis, for the index tuples")
    depth = indices.shape[-1]
    if not isinstance(depth, int):
        raise NotKnownError("the length of the index tuples is only known at run time")
    if batch + depth > data.ndim:
        raise ValidationError(
            f"indices {indices.shape} address {depth} axes, "
            f"but data {data.shape} has only {data.ndim - batch} to address"
        )
    return depth


def expect_to_fit(indices: TensorType, data: TensorType, axis: int) -> None:
    """Indices of single elements may be longer than the data only along their `axis`."""
    for i, (have, need) in enumerate(zip(data.shape, indices.shape, strict=True)):
        if i != axis and dims.upper(have) < dims.lower(need):
            raise ValidationError(
                f"indices {indices.shape} must fit in data {data.shape} off axis {axis}"
            )


def flat_rows(k: Kernels, indices: Array, sizes: Sequence[int]) -> Array:
    """The row-major position of each index tuple among axes of `sizes`."""
    index = k.as_index(indices)
    rows = k.xp.zeros(index.shape[:-1], dtype=index.dtype, device=k.device)
    for axis, size in enumerate(sizes):
        rows = rows + wrapped(k, index[..., axis], size) * math.prod(sizes[axis + 1 :])
    return rows
