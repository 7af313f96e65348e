"""Finding backends: functions that turn a graph into something to call on arrays."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from opweave.errors import UnsupportedError
from opweave.ir import Graph

Backend: TypeAlias = Callable[[Graph], Callable[..., Any]]
"""Takes a graph, and gives a function from its inputs to a sequence of its outputs.

Either step refuses what it lacks with `UnsupportedError` or `NotImplementedError`.
"""


class UnavailableError(UnsupportedError):
    """A backend is unknown, or needs a package or a device that is not here."""


def find_backend(name: str) -> Backend:
    """The backend that some package offers under `name` in the `opweave.backends` entry points.

    An entry that is a class is instantiated, with whatever follows a colon: `litert:xnnpack`.
    """
    from importlib.metadata import entry_points  # slow to load

    offers = entry_points(group="opweave.backends")
    base, _, variant = name.partition(":")
    if base not in offers.names:
        known = ", ".join(sorted(offers.names))
        raise UnavailableError(f"there is no backend {base!r}; the backends are {known}")
    try:
        offer = offers[base].load()
    except ImportError as error:
        raise UnavailableError(f"backend {base!r} cannot be loaded: {error}") from None
    if variant and not (isinstance(offer, type) and inspect.signature(offer).parameters):
        raise UnavailableError(f"backend {base!r} has no variants, but {variant!r} was asked for")
    if isinstance(offer, type):
        offer = offer(variant) if variant else offer()
    return cast(Backend, offer)


def installed(module: str, requirement: str) -> Any:
    """An optional module. If it is missing, the error says to install `requirement`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UnavailableError(
            f"{error.name} is not installed; run: pip install '{requirement}'"
        ) from None


def chosen(variant: str, variants: dict[str, Any], backend: str) -> Any:
    """The setting that goes with one of a backend's variants."""
    if variant not in variants:
        known = ", ".join(f"{backend}:{each}" for each in variants)
        raise UnavailableError(f"there is no backend '{backend}:{variant}', only {known}")
    return variants[variant]
