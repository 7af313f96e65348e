"""The protocol for runtimes that read model files themselves."""

import abc
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from opweave.errors import UnsupportedError
from opweave.ir import Graph


class Trace(NamedTuple):
    """What one run of a model gave."""

    outputs: list[NDArray[Any]]
    tensors: dict[str, NDArray[Any]]
    """Those of the intermediate tensors that were asked for, and that the runtime has."""


class FileBackend(abc.ABC):
    """A backend to which `compare` hands the file, so that our reader is put to the test too."""

    takes: ClassVar[str] = "files of its own format"
    """What it reads, for the message with which it refuses anything else."""

    @abc.abstractmethod
    def reads(self, path: Path) -> bool:
        """Whether the file is of a format that `run_file` takes."""

    @abc.abstractmethod
    def run_file(
        self,
        path: Path,
        inputs: dict[str, NDArray[Any]],
        names: Collection[str],
        signature: str | None = None,
    ) -> Trace:
        """Run the model once, on inputs that are in the file's order, and fetch some tensors."""

    def __call__(self, graph: Graph) -> Callable[..., Any]:
        raise UnsupportedError(
            f"{type(self).__name__} runs nothing but {self.takes}, and those only in `compare`"
        )
