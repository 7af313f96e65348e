"""Resource variables. A handle is a constant: the variable's number."""

from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.circle.registry import Layer, converter, numbers
from opweave.formats.circle.variables import Variable
from opweave.ir import Value


def _variable(layer: Layer, handle: Value) -> Variable:
    handle.type.expect_single("the handle")
    return layer.variables.of_handle(*numbers(handle, "the handle"))


@converter("VAR_HANDLE", "VarHandleOptions")
def var_handle(layer: Layer) -> Any:
    words = (layer.options.container, layer.options.sharedName)
    container, name = ((each or b"").decode(errors="replace") for each in words)
    return ops.constant(layer.variables.handle(container, name), np.int32)


@converter("READ_VARIABLE")
def read_variable(layer: Layer, handle: Value) -> Any:
    variable, declared = _variable(layer, handle), layer.output.shape
    if variable.initial is not None and declared.admits(variable.initial.shape):
        variable.shape = declared
    return layer.variables.read(variable)


@converter("ASSIGN_VARIABLE")
def assign_variable(layer: Layer, handle: Value, value: Value) -> Any:
    layer.variables.write(_variable(layer, handle), value)
    return []


@converter("CALL_ONCE", "CallOnceOptions")
def call_once(layer: Layer) -> Any:
    """What the subgraph assigns is the variables' initial value."""
    scope = layer.variables.nested()
    layer.call(layer.options.initSubgraphIndex, [], scope)
    if early := list(scope.entries):
        raise ValidationError(f"the variable {early[0].name!r} is read before it has a value")
    for variable, value in scope.written.items():
        variable.initial = value
    return []
