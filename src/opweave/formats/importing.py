"""What every importer shares: mapping a file, naming values, refusing, and shape arithmetic."""

import mmap
import os
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from opweave import ops
from opweave.errors import Error, FormatError, NotKnownError, UnsupportedError, ValidationError
from opweave.ir import Node, Value, constant, dims, dtypes, normalize_axis

Size: TypeAlias = Any
"""An `int`, or an i64 scalar `Value` where only the run tells. Both take the same arithmetic."""


def mapped(path: Path) -> mmap.mmap:
    """A file's bytes, read-only. The mapping lasts for as long as any view of it does."""
    if path.stat().st_size == 0:
        raise FormatError("the file is empty")
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def lies_beside(file: Path, model: Path) -> bool:
    """Whether a file is within a model's folder, once links are followed.

    If the model is itself a link, the folder at either end will do. So will the blobs of a Hugging
    Face cache, which are those of the model's repository and those that all repositories share.
    """
    file, folder, model = (Path(os.path.realpath(each)) for each in (file, model.parent, model))
    repositories = [each.parent for each in folder.parents if each.name == "snapshots"]
    blobs = [root / "blobs" for each in repositories for root in (each, each.parent)]
    return any(map(file.is_relative_to, [folder, model.parent, *blobs]))


class UniqueNames:
    """Hands out each name once. Those who ask again get a numbered one.

    >>> names = UniqueNames(reserved=["w_1"])
    >>> [names.claim(name) for name in ("w", "w", "w_1")]
    ['w', 'w_2', 'w_1']
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        """`reserved` names are only handed to those who ask for them."""
        self._reserved = set(reserved)
        self._taken: set[str] = set()
        self._numbers: Counter[str] = Counter()

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._taken or (name != wanted and name in self._reserved):
            self._numbers[wanted] += 1
            name = f"{wanted}_{self._numbers[wanted]}"
        self._taken.add(name)
        return name


def renamed(results: Sequence[Value], names: Sequence[str], keep: Container[Node]) -> list[Value]:
    """A layer's `results` under `names`, each from a node that is named after its first result.

    Nodes are immutable, so they are built again. Those in `keep`, such as the layer's inputs,
    already have a name and other users; their values pass through an Identity.

    >>> x = ops.parameter([2], name="x")
    >>> renamed([ops.relu(x), x], ["y", "z"], keep={x.node})
    [<Value 'y': f32[2] from Relu-0>, <Value 'z': f32[2] from Identity-16>]
    """
    owners: dict[Node, dict[int, str]] = {}
    for value, name in zip(results, names, strict=True):
        if value.node not in keep:
            owners.setdefault(value.node, {}).setdefault(value.index, name)
    moved: dict[Value, Value] = {}
    for node, given in owners.items():
        output_names = [given.get(index) for index in range(len(node.outputs))]
        rebuilt = Node(node.op, node.inputs, next(iter(given.values())), output_names)
        moved.update(zip(node.outputs, rebuilt.outputs, strict=True))
    values = [moved.get(value, value) for value in results]
    return [
        value if value.name == name else ops.identity(value, name=name)
        for value, name in zip(values, names, strict=True)
    ]


def refuse_unsupported(**kinds: Iterable[str]) -> None:
    """Raise one error that lists all that a model needs and opweave lacks, if there is any.

    >>> refuse_unsupported(operators=["B", "A", "B"], tensor_types=["STRING"])
    Traceback (most recent call last):
    opweave.errors.UnsupportedError: unsupported operators: A, B; unsupported tensor types: STRING
    """
    lists = {kind.replace("_", " "): ", ".join(sorted(set(found))) for kind, found in kinds.items()}
    if message := "; ".join(f"unsupported {kind}: {each}" for kind, each in lists.items() if each):
        raise UnsupportedError(message)


def blamed(error: Error, by_caller: bool) -> Error:
    """A broken rule is the file's fault, unless the caller's shapes or code had a part."""
    if isinstance(error, NotKnownError):
        return UnsupportedError(f"{error}; fixing the inputs' shapes may settle it")
    is_broken = isinstance(error, ValidationError) and not by_caller
    return FormatError(str(error)) if is_broken else error


def input_shapes(declared: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """The shapes that a file declares for its inputs, with those of `load(shapes=)` in place."""
    if unknown := [name for name in wanted if name not in declared]:
        raise ValidationError(f"there is no input {unknown[0]!r}; the inputs are {[*declared]}")
    return {**declared, **wanted}


def size_of(value: Value, axis: int) -> Size:
    """The length of one axis."""
    rank = value.shape.rank
    if rank is not None and isinstance(size := value.shape[normalize_axis(axis, rank)], int):
        return size
    return ops.checked_gather(ops.shape_of(value), axis, 0)


def element_of(vector: Value, position: int) -> Size:
    """One element of an integer vector, such as a shape."""
    if vector.type.is_small:
        elements = vector.type.sizes
        if isinstance(known := elements[normalize_axis(position, len(elements), "element")], int):
            return known
    return converted(ops.checked_gather(vector, position, 0), dtypes.i64)


def vector_of(*sizes: Size) -> Value:
    """An i64 vector: one constant if it can be."""
    if not any(isinstance(size, Value) for size in sizes):
        return constant(list(sizes), np.int64)
    parts = [ops.reshape(size, [1]) if isinstance(size, Value) else [size] for size in sizes]
    vector: Value = ops.concat(parts, 0)
    return vector


def converted(value: Value, dtype: Any) -> Value:
    """`value` in an element type, with no node if it has that type already."""
    result: Value = value if value.dtype == dtype else ops.convert(value, dtype)
    return result


def may_be_negative(integers: Value) -> bool:
    known = integers.type.contents
    return known is None or any(dims.lower(element) < 0 for element in known.flat)


def not_negative(value: Value) -> Value:
    """Indices or counts among which a negative one is an error. No node if none can be."""
    value.type.expect("indices and counts", "integer")
    if dtypes.kind(value.dtype) == "unsigned" or not may_be_negative(value):
        return value
    guarded: Value = ops.non_negative(value)
    return guarded
