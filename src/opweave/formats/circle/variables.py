"""A model's variables, followed through its operators as the file is read.

An assignment only changes which value later reads get. One ReadValue gives what a variable holds
when a call begins, and one Assign takes what it holds at the end.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import FormatError, ValidationError
from opweave.formats.circle.model import Tensor
from opweave.formats.importing import UniqueNames
from opweave.ir import Constant, Shape, Value


@dataclass(eq=False)
class Variable:
    name: str
    initial: Value | None = None
    shape: Shape | None = None
    """Where the file lets it differ from the initial shape."""


def blank(tensor: Tensor, shape: Any = None) -> Any:
    """A variable tensor as LiteRT resets it: to its zero point if it is int8, or else to zeros."""
    found = tensor.quantization
    level = found.zero_point.flat[0] if found and tensor.type_name == "INT8" else 0
    filler = ops.constant(level, tensor.dtype, trainable=False)
    return ops.broadcast(
        filler, np.array(tensor.stored_shape, np.int64) if shape is None else shape
    )


class Variables:
    """What each variable holds at one point of a graph.

    Bodies cannot hold state, so in a `nested` one the `entries` are parameters, which the loop or
    the branch has to feed.
    """

    def __init__(
        self, outer: "Variables | None" = None, shapes: Mapping[Any, Shape] | None = None
    ) -> None:
        self._outer, self._shapes = outer, shapes or {}
        self._known: dict[Hashable, Variable] = outer._known if outer else {}
        self._names: UniqueNames = outer._names if outer else UniqueNames()
        self.entries: dict[Variable, Value] = {}
        self.written: dict[Variable, Value] = {}

    def nested(self, shapes: Mapping[Any, Shape] | None = None) -> "Variables":
        """The same variables inside a body, where some may have looser `shapes`."""
        return Variables(self, shapes)

    def of_tensor(self, tensor: Tensor, initial: Value | None = None) -> Variable:
        """The variable that an `is_variable` tensor is, or one that an operator overwrites."""
        variable = self._variable(tensor, tensor.name)
        if variable.initial is None:
            stored = tensor.contents if tensor.data.size else None
            given = initial if stored is None else Constant(value=stored)(name=tensor.name)
            variable.initial = given or blank(tensor)
        return variable

    def private(self, owner: Hashable, name: str, initial: Value) -> Variable:
        """A variable that an operator keeps for itself."""
        variable = self._variable(owner, name)
        variable.initial = variable.initial or initial
        return variable

    def handle(self, container: str, name: str) -> int:
        """The number that stands for a resource variable, in every subgraph."""
        variable = self._variable((container, name), f"{container}/{name}".removeprefix("/"))
        return list(self._known.values()).index(variable)

    def of_handle(self, number: int) -> Variable:
        if not 0 <= number < len(self._known):
            raise FormatError(f"the handle {number} does not come from a VAR_HANDLE")
        return list(self._known.values())[number]

    def _variable(self, key: Hashable, name: str) -> Variable:
        if key not in self._known:
            self._known[key] = Variable(self._names.claim(name or "variable"))
        return self._known[key]

    def has_value(self, variable: Variable) -> bool:
        if variable in self.written:
            return True
        return self._outer.has_value(variable) if self._outer else variable.initial is not None

    def read(self, variable: Variable) -> Value:
        return self.written[variable] if variable in self.written else self.entry(variable)

    def write(self, variable: Variable, value: Value) -> None:
        if variable.initial is not None and value.dtype != variable.initial.dtype:
            raise ValidationError(
                f"the variable {variable.name!r} is {variable.initial.type}, not {value.type}"
            )
        self.written[variable] = value

    def entry(self, variable: Variable) -> Value:
        """What a variable holds where this graph begins."""
        if variable in self.entries:
            return self.entries[variable]
        if self._outer:
            outside = self._outer.read(variable)
            shape = self._shapes.get(variable, outside.shape)
            value = ops.parameter(shape, outside.dtype, name=f"state[{variable.name}]")
        elif variable.initial is None:
            raise FormatError(f"the variable {variable.name!r} is read before it has a value")
        else:
            value = ops.read_value(variable.initial, variable.name, variable_shape=variable.shape)
        return self.entries.setdefault(variable, value)

    def resized(self, tensor: Tensor, shape: Value) -> Value:
        """A variable tensor for another batch than the file's, if nothing has written to it yet."""
        variable = self.of_tensor(tensor)
        if not (self._outer or variable in self.written or tensor.data.size):
            variable.initial = blank(tensor, shape)
            self.entries.pop(variable, None)
        return self.read(variable)

    def sinks(self) -> list[Value]:
        """The assignments that the next call will see."""
        kept = (variable for variable in self.entries if variable in self.written)
        return [ops.assign(self.written[variable], variable.name) for variable in kept]
