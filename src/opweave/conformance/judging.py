"""Holding a backend to the reference on one case."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opweave.conformance.backends import CrashError
from opweave.conformance.case import OpCase
from opweave.conformance.latitude import may_round_either_way, open_results
from opweave.conformance.target import Target
from opweave.conformance.tolerances import difference, tolerance
from opweave.errors import Error, UnsupportedError
from opweave.ir import dtypes
from opweave.markup import printable
from opweave.runtime import evaluate
from opweave.runtime.backends import Backend, UnavailableError

Status: TypeAlias = Literal["pass", "unsupported", "differs", "crashed"]

_LONGEST_MESSAGE = 600


class Outcome(NamedTuple):
    status: Status
    message: str = ""

    @property
    def failed(self) -> bool:
        return self.status in ("differs", "crashed")

    def __str__(self) -> str:
        return f"{self.status}: {self.message}" if self.message else self.status


def check(backend: str | Backend, case: OpCase, pedantic: bool = False) -> Outcome:
    """Run one case. `pedantic` asks for opweave's answer even where the specification has none.

    >>> case = OpCase(ow.op_class("Abs")(), [np.float32([-2])])
    >>> print(check(lambda graph: lambda x: [x], case))
    differs: output 0: 1 of 1 elements differ; at [0], found -2.0 but expected 2.0
    """
    with Target(backend) as target:
        return judge(target, case, pedantic)


def judge(target: Target, case: OpCase, pedantic: bool) -> Outcome:
    try:
        results = target.run(case.graph, case.inputs)
    except UnavailableError:
        raise
    except (UnsupportedError, CrashError) as error:
        message = printable(" ".join(str(error).split()))[:_LONGEST_MESSAGE]
        return Outcome("crashed" if isinstance(error, CrashError) else "unsupported", message)
    problem = _first_problem(case, results, pedantic)
    return Outcome("pass") if problem is None else Outcome("differs", problem)


def _first_problem(case: OpCase, results: Sequence[NDArray[Any]], pedantic: bool) -> str | None:
    reference = evaluate(case.graph, *case.inputs, xp=np)
    if len(results) != len(reference):
        return f"found {len(results)} outputs but expected {len(reference)}"
    free, wide = [False] * len(results) if pedantic else open_results(case), _in_float64(case)
    for i, (found, expected) in enumerate(zip(results, reference, strict=True)):
        if found.dtype != expected.dtype:
            return f"output {i}: found {found.dtype} but expected {expected.dtype}"
        if found.shape != expected.shape:
            if free[i] is True and not case.graph.outputs[i].shape.is_static:
                continue
            return f"output {i}: {difference(found, expected)}"
        if wide and (wide[i].dtype, wide[i].shape) == (dtypes.f64, expected.shape):
            with np.errstate(all="ignore"):
                if dtypes.is_float(expected.dtype):
                    expected = wide[i].astype(expected.dtype)
                elif not pedantic:
                    free[i] = free[i] | _open_integers(case, found, expected, wide[i])
        allowed = tolerance(type(case.op), expected.dtype)
        if problem := difference(np.where(free[i], expected, found), expected, allowed):
            return f"output {i}: {problem}"
    return None


def _in_float64(case: OpCase) -> Sequence[NDArray[Any]]:
    """The results for the same numbers in float64. There are none if the op does not take it."""
    if not case.op.rounds:
        return ()
    roles = (case.op.input_at(i).role for i in range(len(case.arrays)))
    arrays = [
        x.astype(np.float64) if role == "operand" and x.dtype != dtypes.boolean else x
        for role, x in zip(roles, case.arrays, strict=True)
    ]
    try:
        wide = OpCase(case.op, arrays)
        return evaluate(wide.graph, *wide.inputs, xp=np)
    except Error:
        return ()


def _open_integers(
    case: OpCase, found: NDArray[Any], ours: NDArray[Any], true: NDArray[Any]
) -> Any:
    """The specification does not say whether integers wrap or saturate, nor how a mean rounds."""
    least, greatest = dtypes.extremes(found.dtype)
    # At the ends of 64 bits float64 is too coarse, but a result that has wrapped is far off.
    fits = ((true > least - 1) & (true < greatest + 1)) | np.isclose(ours, true, rtol=1e-15, atol=0)
    return ~fits | (may_round_either_way(case) and abs(found - true) < 1 + 1e-4)
