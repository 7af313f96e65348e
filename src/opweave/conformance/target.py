"""The backend under test, and the process that it runs in."""

import functools
import pickle
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from opweave.conformance.backends import CrashError, FileBackend, Trace, Worker
from opweave.conformance.backends.worker import ForkedWorker
from opweave.errors import Error, UnsupportedError
from opweave.ir import Graph
from opweave.runtime.backends import Backend, UnavailableError, find_backend

T = TypeVar("T")

_START_UP_SECONDS = 120


class Target:
    """A backend that is given by name runs in a worker process. A function runs in this one.

    Every method raises `UnsupportedError` if the backend refuses, and `CrashError` if it raises
    anything else, dies, or takes more than `timeout` seconds.
    """

    def __init__(self, backend: str | Backend, timeout: float = 60) -> None:
        self.backend = backend
        self.name = name_of(backend)
        self._worker = _Host(self.name, timeout)

    def run(self, graph: Graph, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        return self._call(_run, graph, inputs)

    def reads(self, path: Path) -> bool:
        return self._call(_reads, path)

    def run_file(
        self,
        path: Path,
        inputs: dict[str, NDArray[Any]],
        names: Collection[str],
        signature: str | None,
    ) -> Trace:
        return self._call(_run_file, path, inputs, names, signature)

    def _call(self, action: Callable[..., T], *arguments: Any) -> T:
        if not isinstance(self.backend, str):
            return _guarded(action, self.backend, *arguments)
        return self._worker.perform(action, *arguments)

    def close(self) -> None:
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Host(Worker):
    """A process in which one backend has been loaded."""

    def __init__(self, name: str, patience: float) -> None:
        super().__init__()
        self._name, self._patience = name, patience

    def prepare(self) -> None:
        self.timeout = _START_UP_SECONDS  # importing a runtime is not hanging
        try:
            forks = self.call(_forks, self._name)
        except Error:
            self.close()
            raise
        # Where a copy does the work, it is the copy that is timed, and it may be tried twice.
        self.timeout = self._patience * 2 + _START_UP_SECONDS if forks else self._patience

    def perform(self, action: Callable[..., T], *arguments: Any) -> T:
        try:
            result: T = self.call_or_retry(_perform, self._patience, action, self._name, *arguments)
            return result
        except (AttributeError, ImportError, pickle.PicklingError) as error:
            raise UnavailableError(
                f"an op cannot be sent to the worker process ({error}); define it in a module, "
                f"or pass opweave.runtime.backends.find_backend({self._name!r}) to run in this one"
            ) from None


def name_of(backend: str | Backend) -> str:
    if isinstance(backend, str):
        return backend
    return str(getattr(backend, "__name__", type(backend).__name__))


# What follows runs in the worker process, which keeps its backend and its copy between calls.
_found = functools.cache(find_backend)
_copy = functools.cache(ForkedWorker)


def _forks(name: str) -> bool:
    """Loads a backend, and tells whether a crash need only cost a copy of this process."""
    return getattr(_found(name), "survives_fork", False) and sys.platform == "linux"


def _perform(timeout: float, action: Callable[..., T], name: str, *arguments: Any) -> T:
    if _forks(name):
        result: T = _copy(timeout).call_or_retry(_guarded, action, name, *arguments)
        return result
    return _guarded(action, name, *arguments)


def _guarded(action: Callable[..., T], backend: str | Backend, *arguments: Any) -> T:
    try:
        return action(_found(backend) if isinstance(backend, str) else backend, *arguments)
    except UnsupportedError:
        raise
    except NotImplementedError as error:
        raise UnsupportedError(str(error) or "not implemented") from None
    except Exception as error:  # someone else's code may raise anything
        raise CrashError(f"{type(error).__name__}: {error}") from error


def _run(backend: Backend, graph: Graph, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    # On copies, since a backend that writes to its inputs must not change the case.
    results = backend(graph)(*(np.array(array) for array in inputs))
    if not isinstance(results, tuple | list):
        raise TypeError(f"a backend must give a list of outputs, but gave {type(results).__name__}")
    return [np.asarray(result) for result in results]


def _reads(backend: Backend, path: Path) -> bool:
    return isinstance(backend, FileBackend) and backend.reads(path)


def _run_file(backend: FileBackend, *arguments: Any) -> Trace:
    return backend.run_file(*arguments)
