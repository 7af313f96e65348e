"""What is known of a value before the graph runs."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.errors import NotKnownError, ValidationError
from opweave.ir import dims, dtypes
from opweave.ir.dims import Dim
from opweave.ir.dtypes import DType, Kind
from opweave.ir.shape import Shape

SMALL = 256
"""Inference follows the contents of tensors that have at most this many elements."""

_KINDS: dict[str, tuple[Kind, ...]] = {
    "boolean": ("boolean",),
    "integer": ("signed", "unsigned"),
    "float": ("float",),
    "numeric": ("signed", "unsigned", "float"),
    "integer or boolean": ("signed", "unsigned", "boolean"),
    "any": ("signed", "unsigned", "float", "boolean"),
}


class TensorType:
    """An element type, a shape, and perhaps the contents.

    `contents` is the exact array; or, for a small integer tensor that is partly known, an object
    array of dimensions; or None.
    """

    __slots__ = ("contents", "dtype", "shape")

    def __init__(
        self, dtype: DType, shape: Iterable[Any] | None, contents: NDArray[Any] | None = None
    ) -> None:
        self.dtype = dtype if isinstance(dtype, np.dtype) else dtypes.as_dtype(dtype)
        self.shape = shape if isinstance(shape, Shape) else Shape(shape)
        self.contents = contents

    @staticmethod
    def of(array: NDArray[Any]) -> "TensorType":
        """The type of a value that is exactly `array`."""
        return TensorType(array.dtype, array.shape, array)

    def with_shape(self, shape: Iterable[Any] | None) -> "TensorType":
        """A tensor of the same element type, with unknown contents."""
        return TensorType(self.dtype, shape)

    def with_dtype(self, dtype: DType) -> "TensorType":
        """A tensor of the same shape, with unknown contents."""
        return TensorType(dtype, self.shape)

    @property
    def ndim(self) -> int:
        """The rank. Raises `NotKnownError` if it is unknown."""
        return len(self.shape)

    @property
    def is_small(self) -> bool:
        return self.shape.is_static and math.prod(self.shape) <= SMALL  # type: ignore[operator]

    @property
    def exact(self) -> NDArray[Any] | None:
        """The contents, if every element is known."""
        contents = self.contents
        return None if contents is None or contents.dtype == object else contents

    @property
    def numbers(self) -> tuple[Any, ...]:
        """The exact contents, flattened. Raises `NotKnownError` if they are not known."""
        if (exact := self.exact) is None:
            raise NotKnownError("the contents of this value are only known at run time")
        return tuple(exact.ravel().tolist())

    @property
    def symbolic(self) -> NDArray[np.object_]:
        """What is known of each element of a small integer tensor, as an array of dimensions."""
        if self.contents is not None:
            return self.contents.astype(object)
        if not self.is_small:
            raise NotKnownError("the length of this value is only known at run time")
        return np.full(self.shape.static, dims.ANY_INTEGER, object)

    @property
    def sizes(self) -> tuple[Dim, ...]:
        """`symbolic`, flattened: the way to read an input that holds a shape."""
        return tuple(self.symbolic.ravel())

    def expect(self, role: str, kind: str = "any", rank: int | tuple[int, ...] = ()) -> None:
        """Insist on a kind of element, and on a rank or one of several ranks."""
        if dtypes.kind(self.dtype) not in _KINDS[kind]:
            raise ValidationError(f"{role} must be {kind}, but is {self}")
        ranks = (rank,) if isinstance(rank, int) else rank
        if ranks and self.shape.rank not in (None, *ranks):
            allowed = " or ".join(map(str, ranks))
            raise ValidationError(f"{role} must have rank {allowed}, but is {self}")

    def expect_single(self, role: str, kind: str = "any") -> None:
        """Insist on exactly one element, as a scalar or in a vector."""
        self.expect(role, kind, rank=(0, 1))
        if not dims.compatible(self.shape.size, 1):
            raise ValidationError(f"{role} must be a single number, but is {self}")

    def __repr__(self) -> str:
        return f"{dtypes.name(self.dtype)}{self.shape}"


def common_dtype(kind: str = "any", /, **operands: TensorType | None) -> DType:
    """The one element type that all the `operands` that are present must have."""
    (first_role, first), *others = [(role, t) for role, t in operands.items() if t is not None]
    first.expect(first_role, kind)
    for role, other in others:
        if other.dtype != first.dtype:
            raise ValidationError(
                f"{first_role} and {role} must have the same element type, "
                f"but are {first} and {other}"
            )
    return first.dtype
