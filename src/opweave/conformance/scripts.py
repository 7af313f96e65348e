"""Scripts that reproduce a finding. Whatever comes from outside enters them as a literal."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.conformance.case import Case, OpCase
from opweave.formats import save
from opweave.formats.arrays import save_arrays
from opweave.ir import Shape, dtypes
from opweave.runtime.backends import Backend

_OP_SCRIPT = '''\
"""A case on which a backend fails. Exits with status 1 for as long as it does."""

import pkgutil
import sys

import numpy as np
from numpy import inf, nan

import opweave as ow
from opweave.conformance import OpCase, check

backend = {backend}
op = {op}
arrays = [
{arrays}
]
outcome = check(backend, OpCase(op, arrays), pedantic={pedantic})
print(outcome)
sys.exit(outcome.failed)
'''

_CUT_SCRIPT = '''\
"""One layer of a model, on the inputs that another runtime gave it, against what that made."""

import sys
from pathlib import Path

import numpy as np

import opweave as ow
from opweave.conformance import Deviation

runtime = {runtime!r}
here = Path(__file__).parent
graph = ow.load(here / "layer.xml")
arrays = np.load(here / "arrays.npz")
(ours,) = ow.evaluate(graph, *(arrays[f"input{{i}}"] for i in range(len(graph.inputs))))
error = Deviation.between(arrays["theirs"], ours, tolerance={tolerance!r}, steps={steps!r})
print(graph)
print(f"{{runtime}} is off by {{error.text}}")
sys.exit(error.is_excessive)
'''


def script_for(case: OpCase, backend: str | Backend, pedantic: bool) -> str:
    """Python source that needs no other file."""
    op = case.op
    attributes = ", ".join(f"{name}={_literal(value)}" for name, value in op.attributes.items())
    arrays = "\n".join(f"{_literal(array)}," for array in case.arrays)
    is_ours = type(op).__module__.startswith("opweave.")
    op_class = f"ow.op_class({op.name!r}, {op.version})" if is_ours else _reference_to(type(op))
    return _OP_SCRIPT.format(
        backend=repr(backend) if isinstance(backend, str) else _reference_to(backend),
        op=f"{op_class}({attributes})",
        arrays=textwrap.indent(arrays, "    "),
        pedantic=pedantic,
    )


def _reference_to(item: Any) -> str:
    """An expression that imports a function or a class, or that makes another such instance."""
    named = item if hasattr(item, "__qualname__") else type(item)
    lookup = f"pkgutil.resolve_name({f'{named.__module__}:{named.__qualname__}'!r})"
    return lookup if named is item else f"{lookup}()"


def _literal(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if not value.size:
            return f"np.zeros({value.shape}, {value.dtype.name!r})"
        numbers = value.astype(np.float64) if dtypes.is_float(value.dtype) else value
        return textwrap.fill(f"np.array({numbers.tolist()}, {value.dtype.name!r})", 92)
    if isinstance(value, np.dtype):
        return repr(dtypes.name(value))
    return repr(value.static if isinstance(value, Shape) else value)


def save_cut(
    folder: Path,
    case: Case,
    theirs: NDArray[Any],
    runtime: str,
    tolerance: float | None,
    steps: int,
) -> Path:
    """Write a layer as OpenVINO IR, with its arrays and a script. Returns the script's path."""
    save(case.graph, folder / "layer.xml")
    arrays = {f"input{i}": array for i, array in enumerate(case.inputs)} | {"theirs": theirs}
    save_arrays(folder / "arrays.npz", arrays)
    script = folder / "reproduce.py"
    source = _CUT_SCRIPT.format(runtime=runtime, tolerance=tolerance, steps=steps)
    script.write_text(source, encoding="utf-8")
    return script
