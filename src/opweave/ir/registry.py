"""The register of ops, by name and version, and the opsets that follow from it."""

import difflib
import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from opweave.errors import UnsupportedError
from opweave.ir.op import Op

LATEST_OPSET = 16
_BETWEEN_WORDS = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"

OpClass = TypeVar("OpClass", bound=type[Op])


class _Entry(NamedTuple):
    op_class: type[Op]
    builders: tuple[str, ...]
    since: int
    missing_from: range


_ENTRIES: dict[str, dict[int | None, _Entry]] = {}
_NAMES_BY_BUILDER: dict[str, str] = {}


def register(
    name: str,
    version: int | None = None,
    *,
    builder: str | None = None,
    since: int | None = None,
    missing_from: range = range(0),
) -> Callable[[OpClass], OpClass]:
    """Register an op class, which gives it a builder in `opweave.ops`.

    An op of your own needs only a name. One of OpenVINO's has a `version`, and belongs to every
    opset from that number (or from `since`) until the next version, except `missing_from`.
    `builder` is the builder's name or names, if not the op's name in snake case.
    """
    builders = (builder or re.sub(_BETWEEN_WORDS, "_", name)).lower()

    def decorate(op_class: OpClass) -> OpClass:
        versions = _ENTRIES.setdefault(name, {})
        is_standard = any(known is not None for known in versions)
        if is_standard and (version is None or version in versions):
            raise ValueError(f"{name} is already an op of the standard opsets")
        op_class.name, op_class.version = name, version
        entry = _Entry(op_class, tuple(builders.split()), since or version or 1, missing_from)
        versions[version] = entry
        in_opset.cache_clear()
        _NAMES_BY_BUILDER.update(dict.fromkeys(entry.builders, name))
        return op_class

    return decorate


def op_class(name: str, version: int | None = None) -> type[Op]:
    """The class of an op, by its name and version. Without a version, the newest."""
    versions = _ENTRIES.get(name)
    if not versions:
        near = difflib.get_close_matches(name, _ENTRIES, n=1)
        hint = f"; did you mean {near[0]}?" if near else ""
        raise UnsupportedError(f"there is no op named {name!r}{hint}")
    if version is None:
        return max(versions.values(), key=lambda entry: entry.since).op_class
    if version not in versions:
        known = ", ".join(entry.op_class.label() for entry in versions.values())
        raise UnsupportedError(f"there is no {name}-{version}, only {known}")
    return versions[version].op_class


def op_classes() -> Iterator[type[Op]]:
    """Every registered version of every op."""
    return (entry.op_class for versions in _ENTRIES.values() for entry in versions.values())


@functools.lru_cache(maxsize=4096)
def in_opset(name: str, opset: int) -> type[Op] | None:
    """The version of an op that an opset holds, if any. Ops from outside the opsets are in all."""
    entries = [entry for entry in _ENTRIES.get(name, {}).values() if entry.since <= opset]
    newest = max(entries, key=lambda entry: entry.since, default=None)
    return None if newest is None or opset in newest.missing_from else newest.op_class


def first_opset(cls: type[Op]) -> int:
    """The oldest opset that holds an op."""
    return _ENTRIES[cls.name][cls.version].since


def builder_names() -> dict[str, str]:
    """The op's name for the name of each builder."""
    return _NAMES_BY_BUILDER
