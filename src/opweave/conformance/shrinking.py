"""Making a failing case smaller, by making the choices that led to it again with lower numbers.

Hypothesis would do this too, but not within a budget, and here one try can cost a process.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from opweave.conformance.case import OpCase
from opweave.conformance.choices import Integers
from opweave.errors import UnsupportedError

Maker: TypeAlias = Callable[[Integers], OpCase]

_SEED_RANGE = 1000
"""A choice among more numbers than this is a seed for contents, so lower is no simpler."""

_ROUNDS = 4


class Choice(NamedTuple):
    above_least: int
    is_seed: bool


class Drawn(NamedTuple):
    case: OpCase
    choices: list[Choice]

    @property
    def size(self) -> tuple[int, int]:
        # An empty array is no simpler for having long axes.
        bulk = sum(x.size + x.ndim + sum(x.shape) for x in self.case.arrays)
        return bulk, sum(each.above_least for each in self.choices if not each.is_seed)


def drawn(make: Maker, integer: Integers) -> Drawn:
    """A case, with a record of its choices."""
    choices = []

    def recorded(low: int, high: int) -> int:
        number = integer(low, high)
        choices.append(Choice(number - low, high - low > _SEED_RANGE))
        return number

    return Drawn(make(recorded), choices)


def shrunk(make: Maker, start: Drawn, still_fails: Callable[[OpCase], bool], tries: int) -> OpCase:
    """The smallest failing case that is found in `tries` calls of `still_fails`."""
    best, source, tried = start, random.Random(0), set[str]()
    for round_ in range(_ROUNDS):
        position = 0
        while position < len(best.choices):
            # New shapes lose the elements that mattered, so later rounds try other contents.
            for numbers in _lowered(best.choices, position, source if round_ else None):
                try:
                    candidate = drawn(make, _replay(numbers))
                except UnsupportedError:
                    continue
                # The first tries go to the arrays, and only the last round's to the attributes.
                depth = 2 if round_ == _ROUNDS - 1 else 1
                if candidate.size[:depth] >= best.size[:depth] or _key(candidate.case) in tried:
                    continue
                if len(tried) == tries:
                    return best.case
                tried.add(_key(candidate.case))
                if still_fails(candidate.case):
                    best = candidate
                    break
            position += 1
    return best.case


def _lowered(
    choices: Sequence[Choice], position: int, source: random.Random | None
) -> Iterator[list[int]]:
    number, is_seed = choices[position]
    if is_seed or not number:
        return
    numbers = [
        source.randrange(_SEED_RANGE) if source and each.is_seed else each.above_least
        for each in choices
    ]
    before, after = numbers[:position], numbers[position + 1 :]
    yield [*before, 0, *after]
    # A lower count leaves the choices for its items over, which would be taken for others.
    yield [*before, 0, *after[number:]]
    yield [*before, number - 1, *after[1:]]
    yield [*before, number - 1, *after]


def _replay(numbers: Sequence[int]) -> Integers:
    remaining = iter(numbers)
    return lambda low, high: min(low + next(remaining, 0), high)


def _key(case: OpCase) -> str:
    return repr([case.op, *((x.dtype.name, x.shape, x.tobytes()) for x in case.arrays)])
