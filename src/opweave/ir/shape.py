"""Shapes, of known or unknown rank."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NoReturn, cast

from opweave.errors import NotKnownError, ValidationError
from opweave.ir import dims
from opweave.ir.dims import Dim


class Shape(tuple[Dim, ...]):
    """A tuple of dimensions. `Shape(None)` has unknown rank, and raises if it is indexed.

    >>> Shape([4, "rows", (1, 8), None])
    [4,rows,1..8,?]
    >>> Shape([2, 3]) == (2, 3)
    True
    """

    __slots__ = ()

    is_static: ClassVar[bool] = True
    """Whether every size is a plain integer. Inference asks so often that the class tells."""

    def __new__(cls, sizes: Iterable[Any] | None = ()) -> "Shape":
        if sizes is None:
            return UNRANKED
        if type(sizes) not in (tuple, list):
            if isinstance(sizes, Shape):
                return sizes
            if isinstance(sizes, str) or not isinstance(sizes, Iterable):
                raise ValidationError(f"a shape is a sequence of dimensions, but found {sizes!r}")
            sizes = tuple(sizes)
        for size in sizes:
            if type(size) is not int or size < 0:
                sizes = [n if type(n) is int and n >= 0 else dims.as_dim(n) for n in sizes]
                is_dynamic = dims.Dimension in map(type, sizes)
                return tuple.__new__(_Dynamic if is_dynamic else Shape, sizes)
        return tuple.__new__(Shape, sizes)

    @property
    def rank(self) -> int | None:
        return len(self)

    @property
    def static(self) -> tuple[int, ...]:
        """The sizes as plain integers. Raises `NotKnownError` unless they all are."""
        if not self.is_static:
            raise NotKnownError(f"the shape {self} is only settled at run time")
        return cast(tuple[int, ...], tuple(self))

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return math.prod(self)

    def admits(self, other: Sequence[Dim]) -> bool:
        """Whether one array could have both this shape and `other`."""
        return self.merge(other) is not None

    def merge(self, other: Sequence[Dim]) -> "Shape | None":
        """All that is known of an array that has both shapes; None if no array can."""
        other = Shape(other)
        if other.rank is None or tuple.__eq__(self, other):
            return self
        if len(self) != len(other):
            return None
        merged = [dims.merge(a, b) for a, b in zip(self, other, strict=True)]
        return None if None in merged else Shape(merged)

    def __eq__(self, other: object) -> bool:
        if type(self) is type(other):
            return tuple.__eq__(self, other)
        if not isinstance(other, tuple | list):
            return NotImplemented
        try:
            other = Shape(other)
        except ValidationError:
            return False
        return self.rank == other.rank and tuple.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def __repr__(self) -> str:
        return f"[{','.join(map(str, self))}]"


class _Dynamic(Shape):
    __slots__ = ()

    is_static = False


class _Unranked(_Dynamic):
    __slots__ = ()

    @property
    def rank(self) -> None:
        return None

    @property
    def size(self) -> Dim:
        return dims.UNKNOWN

    def merge(self, other: Sequence[Dim]) -> Shape:
        return Shape(other)

    def _refuse(self, *_: object) -> NoReturn:
        raise NotKnownError("the rank of this shape is only known at run time")

    __len__ = __iter__ = __getitem__ = __contains__ = __add__ = __radd__ = _refuse

    def __reduce__(self) -> str:
        return "UNRANKED"

    def __repr__(self) -> str:
        return "[...]"


UNRANKED: Shape = tuple.__new__(_Unranked)


def product(sizes: Iterable[Dim]) -> Dim:
    return math.prod(sizes)


def broadcast_shapes(*shapes: Sequence[Dim]) -> Shape:
    """The shape that arrays of `shapes` broadcast to, by NumPy's rules."""

    def pair(a: Sequence[Dim], b: Sequence[Dim]) -> Sequence[Dim]:
        columns = itertools.zip_longest(tuple(a)[::-1], tuple(b)[::-1], fillvalue=1)
        sizes = [x if y == 1 else dims.broadcast(x, y) for x, y in columns]
        if None in sizes:
            raise ValidationError(f"shapes {Shape(a)} and {Shape(b)} do not broadcast")
        return Shape(sizes[::-1])

    return Shape(functools.reduce(pair, shapes))


def normalize_axis(axis: int, rank: int, what: str = "axis") -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise ValidationError(f"{what} {axis} is out of range for rank {rank}")
    return axis % rank


def normalize_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """Distinct axes counted from the front, in the order given."""
    axes = list(axes)
    normalized = tuple(normalize_axis(axis, rank) for axis in axes)
    if len(set(normalized)) < len(normalized):
        raise ValidationError(f"axes must be distinct, but are {axes}")
    return normalized


def inverse_order(order: Sequence[int]) -> tuple[int, ...]:
    """The permutation that undoes `order`."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))
