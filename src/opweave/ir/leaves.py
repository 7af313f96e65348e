"""The ops that a graph starts from."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from opweave.errors import EvaluationError, ValidationError
from opweave.ir import dtypes
from opweave.ir.dtypes import DType
from opweave.ir.node import Node, Value
from opweave.ir.op import Op
from opweave.ir.registry import register
from opweave.ir.shape import Shape
from opweave.ir.tensor_type import TensorType
from opweave.kernels import Array, Kernels


@register("Parameter", 0)
class Parameter(Op):
    """An input of a graph.

    >>> ops.parameter(["rows", 4], np.float32, name="table")
    <Value 'table': f32[rows,4] from Parameter-0>
    """

    shape: Shape
    element_type: DType = dtypes.f32

    signature = "shape, dtype=element_type"
    pure = False

    def infer(self) -> TensorType:
        return TensorType(self.element_type, self.shape)

    def compute(self, k: Kernels) -> Array:
        raise EvaluationError("only the caller of its graph can give a parameter a value")


@dataclass(frozen=True, eq=False)
class Deferred:
    """An array that takes work or memory to get, such as a packed or sparse one in a file."""

    dtype: DType
    shape: tuple[int, ...]
    decode: Callable[[], NDArray[Any]]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self.decode(),)


@register("Constant", 0)
class Constant(Op):
    """A fixed array. `trainable` says whether it is a weight; None leaves that to how it is used.

    >>> ops.constant([[1, 2]], np.float32, name="w")
    <Value 'w': f32[1,2] from Constant-0>
    """

    value: NDArray[Any] | Deferred
    trainable: bool | None = None

    rounds = False

    def __post_init__(self) -> None:
        if isinstance(self.value, np.ndarray):
            self.value.flags.writeable = False

    @functools.cached_property
    def array(self) -> NDArray[Any]:
        if isinstance(self.value, np.ndarray):
            return self.value
        array = self.value.decode()
        array.flags.writeable = False
        return array

    def infer(self) -> TensorType:
        if isinstance(self.value, np.ndarray):
            return TensorType.of(self.value)
        declared = TensorType(self.value.dtype, self.value.shape)
        return TensorType.of(self.array) if declared.is_small else declared

    def compute(self, k: Kernels) -> Array:
        return k.from_host(self.array)

    # Comparing weights is too costly to do by accident.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


def constant(
    value: ArrayLike,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    trainable: bool | None = None,
) -> Value:
    """A constant that holds a copy of `value`. Python floats become float32 by default."""
    array = as_array(value)
    if dtype is not None:
        target = dtypes.as_dtype(dtype)
    elif array.dtype == dtypes.f64 and not hasattr(value, "dtype"):
        target = dtypes.f32
    else:
        target = dtypes.as_dtype(array.dtype)
    converted = array.copy() if array.dtype == target else dtypes.convert_losslessly(array, target)
    if converted is None:
        shown = np.array2string(array, threshold=8)
        raise ValidationError(f"the constant {shown} does not fit in {dtypes.name(target)}")
    return Node(Constant(value=converted, trainable=trainable), name=name).outputs[0]


def as_array(value: Any) -> NDArray[Any]:
    """Numbers, however they are nested, as a NumPy array."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValidationError(f"cannot make an array of {value!r:.80}: {error}") from None
    if array.dtype.kind in "OSUcMm":
        raise ValidationError(f"expected a value or real numbers, but found {value!r:.80}")
    # An empty list says nothing of its type, and is most often a list of axes.
    return array.astype(np.int64) if array.size == 0 and not hasattr(value, "dtype") else array
