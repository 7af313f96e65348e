"""`Draw`: the random choices that cases are made of."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from opweave.errors import UnsupportedError, ValidationError
from opweave.ir import DType, TensorType, dtypes

T = TypeVar("T")

Difficulty: TypeAlias = Literal["smooth", "finite", "extreme"]
"""How hard cases may get.

- `smooth`: no empty axes, and floats in general position, so that derivatives exist.
- `finite`: also empty axes, zeros and ties.
- `extreme`: also NaN, infinities and the limits of each type.
"""

Integers: TypeAlias = Callable[[int, int], int]
"""A source of choices: it gives an integer from `low` to `high`, both included."""

# The commonest come first, since a case shrinks towards the start.
_TYPE_NAMES = "f32 i32 boolean f64 f16 bf16 i64 i16 i8 u8 u16 u32 u64"
ELEMENT_TYPES = tuple(map(dtypes.as_dtype, _TYPE_NAMES.split()))


class Draw:
    """Every choice comes down to `integer(low, high)`, from Hypothesis or from a seed.

    Lower integers give simpler cases, which is what lets a failure shrink.
    """

    def __init__(
        self,
        integer: Integers,
        element_types: Iterable[DTypeLike] | None = None,
        difficulty: Difficulty = "extreme",
    ) -> None:
        self.integer = integer
        self.element_types = [dtypes.as_dtype(each) for each in element_types or ELEMENT_TYPES]
        self.smooth = difficulty == "smooth"
        # Most cases stay tame, since a NaN or an empty axis hides whatever else is wrong.
        self.empty = not self.smooth and self.one_in(6)
        self.extreme = difficulty == "extreme" and self.one_in(3)

    def one_in(self, n: int) -> bool:
        return self.integer(1, n) == n

    def choice(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def integers(self, count: int, low: int, high: int) -> list[int]:
        return [self.integer(low, high) for _ in range(count)]

    def permutation(self, items: Iterable[T]) -> list[T]:
        rest = list(items)
        return [rest.pop(self.integer(0, last)) for last in reversed(range(len(rest)))]

    def dtype(self, kind: str = "any") -> DType:
        """One of the element types under test, of a kind that `TensorType.expect` names."""
        fitting = [dtype for dtype in self.element_types if _is_of_kind(dtype, kind)]
        if not fitting:
            names = ", ".join(map(dtypes.name, self.element_types))
            raise UnsupportedError(f"needs a type that is {kind}, but may only use {names}")
        return fitting[0] if self.one_in(3) else self.choice(fitting)

    def size(self, most: int = 4) -> int:
        """The length of an axis that may be empty."""
        return 0 if self.empty and self.one_in(3) else self.integer(1, most)

    def shape(self, min_rank: int = 0, max_rank: int = 4, most: int = 4) -> list[int]:
        return [self.size(most) for _ in range(self.integer(min_rank, max_rank))]

    def broadcastable(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to `shape`."""
        dropped = self.integer(0, len(shape)) if self.one_in(2) else 0
        return [1 if self.one_in(4) else size for size in shape[dropped:]]

    def either_end(self, position: int, count: int) -> int:
        """An axis or an index, counted from the front or from the back."""
        return position - count * self.one_in(2)

    def axis(self, rank: int) -> int:
        return self.either_end(self.integer(0, rank - 1), rank)

    def axes(self, rank: int, at_least: int = 0) -> list[int]:
        """Distinct axes in any order, some of them negative."""
        chosen = self.permutation(range(rank))[: self.integer(at_least, rank)]
        return [self.either_end(axis, rank) for axis in chosen]

    def rng(self) -> np.random.Generator:
        """For the contents of arrays, which would be slow to draw one element at a time."""
        return np.random.default_rng(self.integer(0, 2**16))

    def array(self, dtype: DType, shape: Sequence[int], huge: bool = False) -> NDArray[Any]:
        """Any contents. `huge` floats are for ops that add nothing up, where order cannot tell."""
        rng = self.rng()
        if dtype == dtypes.boolean:
            return np.asarray(rng.random(shape) < 0.5)
        if dtypes.is_integer(dtype):
            least, greatest = dtypes.extremes(dtype)
            array = rng.integers(max(least, -9), min(greatest, 9) + 1, shape).astype(dtype)
            corners = [least, least + 1, greatest - 1, greatest, greatest // 2 + 1]
        else:
            reals = rng.uniform(-4, 4, shape)
            tied = not self.smooth and self.one_in(3)
            array = np.asarray(np.round(reals * 2) / 2 if tied else reals).astype(dtype)
            corners = [np.nan, np.inf, -np.inf, 0.0, -0.0]
            if huge:
                large = float(dtypes.float_info(dtype).max) / 4
                corners += [sign * x for sign in (1, -1) for x in (1e-4, 20, 100, 1000, large)]
        if not self.extreme:
            return np.asarray(array)
        return np.where(rng.random(shape) < 0.3, rng.choice(np.array(corners, dtype), shape), array)

    def tensor(self, kind: str = "any", min_rank: int = 0, max_rank: int = 4) -> NDArray[Any]:
        """An array of any type of a kind, and of any shape."""
        return self.array(self.dtype(kind), self.shape(min_rank, max_rank))

    def uniform(self, dtype: DType, shape: Sequence[int], low: float, high: float) -> NDArray[Any]:
        """Contents within a range, at any difficulty."""
        return np.asarray(self.rng().uniform(low, high, shape)).astype(dtype)

    def indices(
        self, shape: Sequence[int], size: int | Sequence[int], negative: bool = True
    ) -> NDArray[Any]:
        """Indices into an axis of `size`, or into one for each place on their last axis."""
        high = np.array(size, np.int64)
        low = -high if negative and self.one_in(2) else 0
        return self.index_array(self.rng().integers(low, np.maximum(high, 1), shape))

    def index_type(self) -> DType:
        """int64 or int32."""
        return self.choice([dtypes.i64, dtypes.i32])

    def index_array(self, numbers: Any) -> NDArray[Any]:
        """`numbers` in an `index_type`."""
        return np.array(numbers, self.index_type())


def _is_of_kind(dtype: DType, kind: str) -> bool:
    try:
        TensorType(dtype, ()).expect("", kind)
    except ValidationError:
        return False
    return True
