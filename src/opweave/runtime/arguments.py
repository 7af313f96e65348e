"""Taking inputs as people pass them, and holding them to what the graph declares."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from opweave.errors import Error, EvaluationError
from opweave.ir import Dim, Dimension, DType, Graph, Shape, Value, dtypes
from opweave.ir.leaves import as_array
from opweave.kernels import Array, Kernels

T = TypeVar("T")
Subject = TypeVar("Subject")


class NameConflictError(EvaluationError):
    """The inputs give one named dimension two sizes."""


def falling_back(run: Callable[[Subject], T], first: Subject, fallback: Subject | None) -> T:
    """`run(first)`, or `run(fallback)` if the inputs disagree on the size of a name."""
    try:
        return run(first)
    except NameConflictError as error:
        if fallback is None:
            raise
        conflict = str(error)
    try:
        return run(fallback)
    except EvaluationError as error:
        raise error.at(conflict) from None


def in_order(graph: Graph, arguments: Sequence[Any]) -> Sequence[Any]:
    """One argument for each input, from as many in order or from one mapping by name."""
    is_named = len(arguments) == 1 and isinstance(arguments[0], Mapping)
    if not is_named and len(arguments) == len(graph.inputs):
        return arguments
    names = [value.name for value in graph.inputs]
    if is_named:
        (by_name,) = arguments
        problems = [f"{name!r} is missing" for name in names if name not in by_name]
        problems += [f"{name!r} is not one of them" for name in by_name if name not in names]
        if problems:
            raise EvaluationError(f"the inputs are {names}, but {' and '.join(problems)}")
        return [by_name[name] for name in names]
    raise EvaluationError(f"the inputs are {names}, but {len(arguments)} were given")


def conformed(k: Kernels, value: Value, argument: Any) -> Array:
    """`argument` in the element type of the input `value`. Lists become NumPy arrays."""
    try:
        if isinstance(argument, np.ndarray | np.generic) or not hasattr(argument, "dtype"):
            return _conformed_on_host(argument, value.dtype)
        return _conformed_in_library(k, argument, value.dtype)
    except Error as error:
        raise EvaluationError(str(error)).at(f"input {value.name!r}") from None


def _conformed_on_host(argument: Any, dtype: DType) -> NDArray[Any]:
    array = as_array(argument)
    if array.dtype != dtype:
        # Python's integers have no type to keep, so they will do for floats.
        untyped = not hasattr(argument, "dtype") and (dtypes.is_float(dtype) or not array.size)
        if not untyped:
            _check_kind(dtypes.as_dtype(array.dtype), dtype)
        if (converted := dtypes.convert_losslessly(array, dtype)) is None:
            raise EvaluationError(
                f"must be {dtypes.name(dtype)}, "
                f"which cannot hold values from {array.min()} to {array.max()}"
            )
        array = converted
    array = array.view()
    array.flags.writeable = False
    return array


def _conformed_in_library(k: Kernels, argument: Array, dtype: DType) -> Array:
    found = k.element_type(argument)
    if found == dtype:
        return argument
    _check_kind(found, dtype)
    if dtypes.is_integer(dtype):
        (low, high), (least, greatest) = dtypes.extremes(found), dtypes.extremes(dtype)
        if low < least or high > greatest:
            low, high = (k.like(end, argument) for end in (max(low, least), min(high, greatest)))
            fits = (low <= argument) & (argument <= high)
            k.require(fits, argument, f"values must fit in {dtypes.name(dtype)}")
    return k.cast(argument, dtype)


def _check_kind(found: DType, declared: DType) -> None:
    if all(test(found) == test(declared) for test in (dtypes.is_float, dtypes.is_integer)):
        return
    advice = "convert it first if that is what you mean"
    if dtypes.is_float(found) and dtypes.is_integer(declared) and dtypes.bits(declared) <= 16:
        advice += ", or give a quantized model real values with lower(graph, float_io=True)"
    raise EvaluationError(f"must be {dtypes.name(declared)}, but is {dtypes.name(found)}; {advice}")


def check_shapes(graph: Graph, shapes: Sequence[Sequence[Dim]]) -> None:
    """Insist that the inputs' shapes fit the graph's, and that each name has one size."""
    named: dict[str, tuple[Dim, Value]] = {}
    for value, shape in zip(graph.inputs, shapes, strict=True):
        if not value.shape.admits(shape):
            raise EvaluationError(
                f"input {value.name!r} must have shape {value.shape}, but has {Shape(shape)}"
            )
        for dim, size in zip(value.shape, shape, strict=True) if value.shape.rank else ():
            if isinstance(dim, Dimension) and dim.name:
                first_size, first = named.setdefault(dim.name, (size, value))
                if size != first_size:
                    raise NameConflictError(
                        f"dimension {dim.name!r} is {first_size} in input {first.name!r}, "
                        f"but {size} in input {value.name!r}"
                    )
