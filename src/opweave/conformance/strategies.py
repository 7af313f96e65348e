"""Cases as Hypothesis strategies, and as seeded streams."""

import functools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from numpy.typing import DTypeLike

from opweave.conformance.case import Case, OpCase
from opweave.conformance.choices import Difficulty, Draw, Integers
from opweave.conformance.generators import OpDraw, generator_for
from opweave.conformance.networks import network
from opweave.ir import Op
from opweave.runtime.backends import installed

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

T = TypeVar("T")

_Maker: TypeAlias = Callable[[Integers], T]


def cases(
    op_class: type[Op],
    dtypes: Sequence[DTypeLike] | None = None,
    difficulty: Difficulty = "extreme",
) -> "SearchStrategy[OpCase]":
    """Valid uses of an op, with inputs. `dtypes` limits the element types of its operands."""
    return _strategy(_case_maker(op_class, dtypes, difficulty))


def sample_cases(
    op_class: type[Op],
    dtypes: Sequence[DTypeLike] | None = None,
    difficulty: Difficulty = "extreme",
    seed: int = 0,
) -> Iterator[OpCase]:
    """An endless stream of `cases`.

    >>> case = next(sample_cases(ow.op_class("Tile"), [np.int8]))
    >>> ow.evaluate(case.graph, *case.inputs)[0].dtype
    dtype('int8')
    """
    return _stream(_case_maker(op_class, dtypes, difficulty), f"{op_class.label()} {seed}")


def graphs(
    max_layers: int = 8, dynamic: bool = True, dtype: DTypeLike = "f32"
) -> "SearchStrategy[Case]":
    """Float networks with smooth inputs. With `dynamic`, input dimensions may be left open."""
    return _strategy(_graph_maker(max_layers, dynamic, dtype))


def sample_graphs(
    max_layers: int = 8, dynamic: bool = True, dtype: DTypeLike = "f32", seed: int = 0
) -> Iterator[Case]:
    """An endless stream of `graphs`."""
    return _stream(_graph_maker(max_layers, dynamic, dtype), str(seed))


def _case_maker(
    op_class: type[Op], dtypes: Sequence[DTypeLike] | None, difficulty: Difficulty
) -> _Maker[OpCase]:
    generator = generator_for(op_class)
    return lambda integer: generator(OpDraw(op_class, integer, dtypes, difficulty))


def _graph_maker(max_layers: int, dynamic: bool, dtype: DTypeLike) -> _Maker[Case]:
    return lambda integer: network(Draw(integer, [dtype], "smooth"), max_layers, dynamic)


def _strategy(make: _Maker[T]) -> "SearchStrategy[T]":
    st = installed("hypothesis.strategies", "opweave[conformance]")
    integers = functools.cache(st.integers)
    strategy: SearchStrategy[T] = st.composite(
        lambda draw: make(lambda low, high: draw(integers(low, high)))
    )()
    return strategy


def _stream(make: _Maker[T], seed: str) -> Iterator[T]:
    source = random.Random(seed)
    while True:
        yield make(source.randint)
