"""`save` and `write_back`: from a graph, or from new weights, to files."""

import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opweave.errors import Error, ValidationError
from opweave.formats.loading import format_of
from opweave.ir import Graph


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Store a graph as OpenVINO IR: `path`, which ends in `.xml`, and a `.bin` file beside it.

    `load` gives the same graph back. If saving fails, files that were there stay as they were.
    """
    path = Path(path)
    try:
        if not isinstance(graph, Graph):
            raise ValidationError(f"only a graph can be saved, but found a {type(graph).__name__}")
        importlib.import_module(f"{__package__}.openvino").write(graph, path)
    except Error as error:
        raise error.at(path) from None


def write_back(
    source: str | os.PathLike[str], params: Mapping[str, Any], target: str | os.PathLike[str]
) -> None:
    """Copy the model file `source` to `target`, which may be the same, with new weights.

    `params` has the names and shapes of `lower(load(source)).params`; weights that it leaves out
    stay as they are. Each weight is stored in the type that the file has for it.
    """
    source, target = Path(source), Path(target)
    try:
        format_of(source).write_back(source, params, target)
    except Error as error:
        raise error.at(source) from None
