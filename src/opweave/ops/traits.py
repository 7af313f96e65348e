"""Traits: what whole kinds of op have in common."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from opweave.errors import EvaluationError, ValidationError
from opweave.ir import (
    Dim,
    Interval,
    Op,
    Shape,
    TensorType,
    broadcast_shapes,
    common_dtype,
    dims,
    dtypes,
)
from opweave.ir.execution import execute
from opweave.ir.inference import infer_types
from opweave.ir.inputs import Input
from opweave.kernels import HOST, Array, Kernels
from opweave.ops.intervals import LIBRARY_ERROR, hull, magnitude, nearest, widened


class Wrapper(Op):
    """Another way to compute `op`, which a pass has chosen. Messages still speak of `op`."""

    op: Op

    def infer(self, *inputs: TensorType) -> Sequence[TensorType]:
        return infer_types(self.op, inputs)

    def input_at(self, position: int) -> Input:
        return self.op.input_at(position)

    def label(self) -> str:  # type: ignore[override]
        return self.op.label()


class MovesData(Op):
    """Each output element is a copy of an operand's element, or zero.

    So `compute` also moves bounds, and what is known of the contents.
    """

    rounds = False

    def bounds(self, k: Kernels, *inputs: Any) -> Any:
        roles = [self.input_at(i).role for i in range(len(inputs))]
        arguments = list(zip(roles, inputs, strict=True))
        if any(role == "independent" and not each.is_point for role, each in arguments):
            return None
        lower, upper = (
            self.compute(k, *(each if role == "static" else each[end] for role, each in arguments))
            for end in (0, 1)
        )
        several = isinstance(lower, tuple | list)
        return list(map(Interval, lower, upper)) if several else Interval(lower, upper)

    def infer_contents(self, *inputs: TensorType) -> list[NDArray[Any]] | None:
        operands = [t for i, t in enumerate(inputs) if self.input_at(i).role == "operand"]
        if not dtypes.is_integer(operands[0].dtype) or not (origins := self.origins(*inputs)):
            return None
        elements = np.array([0, *(element for t in operands for element in t.sizes)], object)
        return [elements[origin] for origin in origins]

    def origins(self, *inputs: TensorType) -> list[NDArray[np.int64]] | None:
        """Where each output element comes from, if the other inputs are known and valid.

        The operands' elements are numbered in order from 1. A filled-in zero is 0.
        """
        numbered, count = [], 1
        for i, each in enumerate(inputs):
            if self.input_at(i).role == "operand":
                shape = each.shape.static
                numbers = count + np.arange(math.prod(shape)).reshape(shape)
                each, count = TensorType.of(np.asarray(numbers)), count + numbers.size
            if each.exact is None:
                return None
            numbered.append(each)
        arrays = [each.exact for each in numbered]
        try:
            return execute(self, HOST, arrays, numbered, infer_types(self, numbered))
        except EvaluationError:
            return None


class PassesOverNaN(Op):
    """A NaN among the inputs can change which numbers come out, without coming out itself.

    So the bounds of its real outputs are dropped where an input may be NaN. Those of its integer
    outputs, which other ops lose instead, must hold whatever the input.
    """


class Elementwise(Op):
    """Each output element depends on the inputs' elements at its own place, after broadcasting."""

    accepts: ClassVar[str] = "float"
    """The kind of element that the operands must have, as `TensorType.expect` names it."""


class Unary(Elementwise):
    signature = "node=data"

    def infer(self, data: TensorType) -> TensorType:
        data.expect("data", self.accepts)
        return data


class Monotone(Unary):
    """A function that never decreases."""

    exact: ClassVar[bool] = False
    """Whether the result is free of rounding error."""

    def bounds(self, k: Kernels, data: Interval) -> Interval:
        ends = Interval(self.compute(k, data.lower), self.compute(k, data.upper))
        return ends if self.exact else widened(k, ends, LIBRARY_ERROR)


class Valley(Unary):
    """A function that falls until `lowest_at` and rises from there."""

    lowest_at: ClassVar[float] = 0

    def bounds(self, k: Kernels, data: Interval) -> Interval:
        points = (*data, nearest(k, data, self.lowest_at))
        ends = hull(k, *(self.compute(k, point) for point in points))
        # Most are x times a gate, whose error is absolute.
        return widened(k, ends, LIBRARY_ERROR, magnitude(k, ends) + magnitude(k, data))


class Broadcasting(Elementwise):
    """An elementwise op of several inputs."""

    auto_broadcast: Literal["numpy", "none", "explicit", "pdpd"] = "numpy"

    def broadcast(self, *inputs: TensorType) -> Shape:
        shapes = [each.shape for each in inputs]
        if self.auto_broadcast in ("numpy", "pdpd"):
            if any(shape.rank is None for shape in shapes):
                return Shape(None)
            distinct = dict.fromkeys(filter(len, shapes))  # most operands are scalars, or alike
            return broadcast_shapes(*distinct) if distinct else shapes[0]
        merged: Shape | None = shapes[0]
        for shape in shapes[1:]:
            merged = None if merged is None else merged.merge(shape)
        if merged is None:
            found = " and ".join(map(str, shapes))
            raise ValidationError(f"without broadcasting the shapes must be equal, but are {found}")
        return merged


class Binary(Broadcasting):
    signature = "left_node=a, right_node=b"
    accepts = "numeric"

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        return TensorType(common_dtype(self.accepts, left=a, right=b), self.broadcast(a, b))

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        """The op on two integers that are partly known."""
        return dims.ANY_INTEGER

    def infer_contents(self, a: TensorType, b: TensorType) -> NDArray[Any] | None:
        if not dtypes.is_integer(a.dtype):
            return None
        return np.asarray(np.frompyfunc(self.on_dims, 2, 1)(a.symbolic, b.symbolic), object)


def along(axis: int, index: slice | int) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis."""
    return (*[slice(None)] * axis, index, ...)


def replaced(shape: Sequence[Dim], axis: int, size: Dim) -> list[Any]:
    """`shape` with another size on one axis."""
    return [*shape[:axis], size, *shape[axis + 1 :]]


def is_integer(k: Kernels, x: Array) -> bool:
    return dtypes.is_integer(k.element_type(x))
