"""The arrays that `--input` names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from opweave.errors import EvaluationError
from opweave.formats.arrays import load_arrays
from opweave.ir import Graph


def read_inputs(graph: Graph, specs: Sequence[str]) -> dict[str, NDArray[Any]]:
    """From `NAME=FILE.npy`; from `FILE.npz`, by name; or from `FILE.npy`, for a lone input."""
    names = sorted((value.name for value in graph.inputs), key=len, reverse=True)
    arrays: dict[str, NDArray[Any]] = {}
    for spec in specs:
        # Names and paths may both hold "=", so the split is found by the names that exist.
        name = next((name for name in names if spec.startswith(f"{name}=")), None)
        if name is None and "=" in spec and not Path(spec).exists():
            raise EvaluationError(
                f"there is no input {spec.partition('=')[0]!r}; the inputs are {names}"
            )
        loaded = load_arrays(Path(spec if name is None else spec[len(name) + 1 :]))
        if isinstance(loaded, dict) and name is None:
            arrays |= loaded
        elif isinstance(loaded, dict):
            raise EvaluationError(f"input {name!r} needs a .npy file; a .npz file names its own")
        elif name is None and len(names) != 1:
            raise EvaluationError(
                f"say which input {spec} is for, as NAME=FILE; the inputs are {names}"
            )
        else:
            arrays[name or names[0]] = loaded
    return arrays
