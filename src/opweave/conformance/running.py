"""`run`: every op, in every type, on one backend."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, TypeAlias, get_args, get_origin

from numpy.typing import DTypeLike

from opweave.conformance.case import OpCase
from opweave.conformance.choices import ELEMENT_TYPES, Integers
from opweave.conformance.generators import OpDraw, generator_for, has_cases
from opweave.conformance.judging import Outcome, Status, judge
from opweave.conformance.report import Cell, Finding, KnownFailures, Report, read_known_failures
from opweave.conformance.scripts import script_for
from opweave.conformance.shrinking import Drawn, Maker, drawn, shrunk
from opweave.conformance.target import Target
from opweave.conformance.tolerances import tolerance
from opweave.errors import UnsupportedError, ValidationError
from opweave.ir import DType, Op, dtypes, op_class, op_classes
from opweave.ir.attributes import attribute_types
from opweave.runtime.backends import Backend

Ops: TypeAlias = Iterable[str | type[Op]]

EXAMPLES = 100

_SHRINKING_TRIES = {"differs": 24, "crashed": 12}
_MISSES_IN_A_ROW = 12


def run(
    backend: str | Backend,
    ops: Ops | None = None,
    dtypes: Iterable[DTypeLike] | None = None,
    *,
    seed: int = 0,
    examples: int = EXAMPLES,
    known: KnownFailures = (),
    pedantic: bool = False,
    timeout: float = 30,
    track: Callable[[list[type[Op]]], Iterable[type[Op]]] = iter,
) -> Report:
    """Test a backend, given by name or as a function, against the reference.

    `ops` are names such as `"Gather"`, or `"Gather-8"` for one version. Each gets `examples` cases,
    or more if it has many modes, which its types share. Failures that `known` lists are reported,
    but leave the report `ok`. `pedantic` asks for opweave's answer even where the specification has
    none. `track` wraps the list of ops, as `tqdm` does.

    >>> run("strict", ["Tile", "Gather-8"], ["f32", "i64", "f16"])
    strict: 4 pass, 2 unsupported
    """
    selected, types = select_ops(ops), select_types(dtypes)
    for name, number in ("examples", examples), ("timeout", timeout):
        if not number > 0:
            raise ValidationError(f"{name} must be positive, but is {number}")
    excused = read_known_failures(known)
    with Target(backend, timeout) as target:
        cells = [
            cell
            for each in track(selected)
            for cell in try_op(target, each, types, seed, examples, pedantic)
        ]
    if not cells:
        raise ValidationError("none of these ops takes any of these types")
    return Report(target.name, seed, cells, excused)


def select_ops(ops: Ops | None) -> list[type[Op]]:
    """The classes that `ops` names, each of which has cases. By default, all that have."""
    if ops is None:
        found = list(filter(has_cases, op_classes()))
    else:
        found = [c for each in ([ops] if isinstance(ops, str) else ops) for c in _versions(each)]
    for each in found:
        generator_for(each)  # which refuses an op that has none
    return sorted(set(found), key=lambda each: (each.name.lower(), each.version or 0))


def _versions(op: str | type[Op]) -> list[type[Op]]:
    if not isinstance(op, str):
        return [op]
    name, _, version = op.rpartition("-")
    if name and version.isdecimal():
        return [op_class(name, int(version))]
    name = op_class(op).name
    return [each for each in op_classes() if each.name == name]


def select_types(types: Iterable[DTypeLike] | None) -> list[DType]:
    """The element types that `types` names, each of which has cases. By default, all that have."""
    if types is None:
        return list(ELEMENT_TYPES)
    listed = [types] if isinstance(types, str) else types
    chosen = list(dict.fromkeys(map(dtypes.as_dtype, listed)))
    if others := [dtypes.name(each) for each in chosen if each not in ELEMENT_TYPES]:
        known = ", ".join(map(dtypes.name, ELEMENT_TYPES))
        raise ValidationError(f"there are no cases in {others[0]}, only in {known}")
    return chosen


def try_op(
    target: Target, op: type[Op], types: Sequence[DType], seed: int, examples: int, pedantic: bool
) -> list[Cell]:
    """One row of the matrix. A cell's cases do not depend on which other ops are run."""
    makers = {dtype: _maker(op, dtype, types) for dtype in types}
    streams = {t: _stream(make, f"{op.label()} {t.name} {seed}") for t, make in makers.items()}
    firsts = {t: first for t, stream in streams.items() if (first := next(stream, None))}
    cells = []
    for dtype, first in firsts.items():
        draws = itertools.chain([first], streams[dtype])
        share = itertools.islice(draws, math.ceil(examples * _breadth(op) / len(firsts)))
        outcomes, findings = _findings(target, makers[dtype], share, pedantic)
        refusals = [each.message for each in outcomes if each.status == "unsupported"]
        allowed = tolerance(op, dtype)
        cells.append(
            Cell(op.label(), dtypes.name(dtype), allowed, len(outcomes), refusals, findings)
        )
    return cells


def _breadth(op: type[Op]) -> int:
    """How many times the usual number of cases an op gets, for having many modes to combine."""
    words = [get_args(each) for each in attribute_types(op).values() if get_origin(each) is Literal]
    return min(1 + math.prod(map(len, words)) // 12, 6)


class _CellDraw(OpDraw):
    """The first type that it draws is the cell's. Further ones, as for Convert, are `others`."""

    others: Sequence[DType]

    def dtype(self, kind: str = "any") -> DType:
        chosen = super().dtype(kind)
        self.element_types = list(self.others)
        return chosen


def _maker(op: type[Op], dtype: DType, types: Sequence[DType]) -> Maker:
    def make(integer: Integers) -> OpCase:
        draw = _CellDraw(op, integer, [dtype])
        draw.others = types
        case = generator_for(op)(draw)
        if dtype not in [x.dtype for x in case.arrays] + [y.dtype for y in case.graph.outputs]:
            raise UnsupportedError(f"{op.label()} takes no {dtypes.name(dtype)}")
        return case

    return make


def _stream(make: Maker, seed: str) -> Iterator[Drawn]:
    """Cases without end, unless the generator does not make them in the cell's type."""
    source, misses = random.Random(seed), 0
    while misses < _MISSES_IN_A_ROW:
        try:
            yield drawn(make, source.randint)
            misses = 0
        except UnsupportedError:
            misses += 1


def _findings(
    target: Target, make: Maker, draws: Iterable[Drawn], pedantic: bool
) -> tuple[list[Outcome], list[Finding]]:
    """Each case's outcome, and the first of each kind of failure. A crash ends the search."""
    outcomes: list[Outcome] = []
    findings: dict[Status, Finding] = {}
    for each in draws:
        outcomes.append(outcome := judge(target, each.case, pedantic))
        if outcome.failed and outcome.status not in findings:
            findings[outcome.status] = _smallest(target, make, each, outcome, pedantic)
        if outcome.status == "crashed":
            break
    return outcomes, list(findings.values())


def _smallest(
    target: Target, make: Maker, start: Drawn, outcome: Outcome, pedantic: bool
) -> Finding:
    status, messages = outcome.status, {start.case: outcome.message}

    def still_fails(case: OpCase) -> bool:
        found, messages[case] = judge(target, case, pedantic)
        return found == status

    case = shrunk(make, start, still_fails, _SHRINKING_TRIES[status])
    return Finding(status, messages[case], case, script_for(case, target.backend, pedantic))
