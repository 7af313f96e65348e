"""`load`: from a path to a graph, by way of the reader for the file's format."""

import contextlib
import importlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from opweave import collector, limits
from opweave.errors import Error, FormatError
from opweave.ir import Graph

# A format's package is only imported when a file needs it.
_PACKAGES = {".circle": "circle", ".tflite": "circle", ".xml": "openvino", ".onnx": "onnx"}
_FLATBUFFER_IDENTIFIERS = (b"CIR0", b"TFL3")


@dataclass(frozen=True)
class ReadOptions:
    """What the caller of `load` asked for. Each format's `read(path, options)` takes it."""

    signature: str | None = None
    shapes: Mapping[str, Iterable[Any] | None] = field(default_factory=dict)
    custom_ops: Mapping[str, Callable[..., Any]] = field(default_factory=dict)


def load(
    path: str | os.PathLike[str],
    *,
    signature: str | None = None,
    shapes: Mapping[str, Iterable[Any] | None] | None = None,
    custom_ops: Mapping[str, Callable[..., Any]] | None = None,
) -> Graph:
    """Read a model file. Where the format allows, its weights stay views of the mapped file.

    `signature` picks one of a TFLite file's entry points. `shapes` fixes or frees the shapes of
    inputs, by name. `custom_ops` gives converters for operators that opweave does not know.
    A file that asks for more than `Limits` allows is refused.
    """
    path = Path(path)
    options = ReadOptions(signature, shapes or {}, custom_ops or {})
    try:
        with reading(path.stat().st_size):
            graph: Graph = format_of(path).read(path, options)
    except Error as error:
        raise error.at(path) from None
    return graph


@contextlib.contextmanager
def reading(file_size: int) -> Iterator[None]:
    """What any reader runs inside. A file's floats may overflow, as they do in its own runtime."""
    with collector.paused(), limits.enforced(file_size), np.errstate(all="ignore"):
        yield


def format_of(path: Path) -> ModuleType:
    """The package for a file's format. An identifier in the file counts for more than its name."""
    with path.open("rb") as file:
        identifier = file.read(8)[4:]
    package = (
        "circle" if identifier in _FLATBUFFER_IDENTIFIERS else _PACKAGES.get(path.suffix.lower())
    )
    if package is None:
        raise FormatError(f"not a model file; the formats are {', '.join(_PACKAGES)}")
    return importlib.import_module(f"{__package__}.{package}")
