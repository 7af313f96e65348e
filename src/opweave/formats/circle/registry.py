"""The register of operators, and what a converter is given."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from opweave import ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.circle.model import Operator, Subgraph, Tensor
from opweave.formats.circle.schema import enumeration, generated
from opweave.formats.circle.variables import Variables
from opweave.ir import Graph, Shape, Value

Function = TypeVar("Function", bound=Callable[..., Any])

_ACTIVATION_NAMES = enumeration("ActivationFunctionType")
ACTIVATIONS: dict[str, Callable[[Value], Any]] = {
    "NONE": lambda x: x,
    "RELU": ops.relu,
    "RELU_N1_TO_1": lambda x: ops.clamp(x, -1, 1),
    "RELU6": lambda x: ops.clamp(x, 0, 6),
    "TANH": ops.tanh,
}


@dataclass(frozen=True)
class Layer:
    """One operator of a file, as its converter sees it."""

    operator: Operator
    options: Any
    """The option object that the converter was registered with; its defaults if there is none."""
    subgraph: Callable[[int, Sequence[Shape] | None], Graph]
    """Imports a subgraph by its index, for the given input shapes or else the file's."""
    call: Callable[[int, Sequence[Value], Variables], list[Value]]
    """Applies a subgraph's operators to some values, with no graph around them."""
    callee: Callable[[int], Subgraph]
    """What the file says of a subgraph."""
    variables: Variables

    @property
    def output(self) -> Tensor:
        """What the file says of the first output."""
        return self.operator.outputs[0]

    def within(self, variables: Variables) -> "Layer":
        """This layer, as seen from inside a body."""
        return dataclasses.replace(self, variables=variables)

    @property
    def activation(self) -> str:
        """The name of the fused activation."""
        code = getattr(self.options, "fusedActivationFunction", 0)
        return _ACTIVATION_NAMES.get(code, str(code))

    def activate(self, x: Value) -> Any:
        """Apply the fused activation."""
        if self.activation not in ACTIVATIONS:
            raise UnsupportedError(f"the fused activation {self.activation} is not supported")
        return ACTIVATIONS[self.activation](x)


@dataclass(frozen=True)
class Converter:
    """Builds the nodes for one builtin: `build(layer, *input values)`."""

    build: Callable[..., Any]
    options: str | None
    required: int
    most: int | None

    def options_of(self, operator: Operator) -> Any:
        if self.options is None:
            return None
        kind = generated(f"{self.options}T")
        return operator.options if isinstance(operator.options, kind) else kind()

    def check(self, inputs: Sequence[Value | None]) -> None:
        """Insist on the number of inputs that `build` takes. Only optional ones may be omitted."""
        if len(inputs) < self.required or (self.most is not None and len(inputs) > self.most):
            most = {None: " or more", self.required: ""}.get(self.most, f" to {self.most}")
            raise ValidationError(f"takes {self.required}{most} inputs, but has {len(inputs)}")
        needed = inputs if self.most is None else inputs[: self.required]
        if None in needed:
            raise ValidationError(f"input {needed.index(None)} must not be omitted")


CONVERTERS: dict[str, Converter] = {}


def converter(code: str, options: str | None = None) -> Callable[[Function], Function]:
    """Register a function of a `Layer` and the operator's inputs, whose number it thereby fixes.

    `options` names the schema's table of options for the builtin `code`. A custom operator's
    `code` is its label, such as `CUSTOM 'AddV2'`, and it gets the options that the file gives it.
    """

    def decorate(build: Function) -> Function:
        _, *inputs = inspect.signature(build).parameters.values()
        named = [each for each in inputs if each.kind is not each.VAR_POSITIONAL]
        required = sum(each.default is each.empty for each in named)
        most = len(named) if named == inputs else None
        CONVERTERS[code] = Converter(build, options, required, most)
        return build

    return decorate


def direct(code: str, inputs: int, build: Callable[..., Any], fused: str | None = None) -> None:
    """Register a builtin that is a function of its inputs alone.

    `fused` names its table of options, if that holds an activation.
    """

    def convert(layer: Layer, *values: Value) -> Any:
        return layer.activate(build(*values)) if fused else build(*values)

    CONVERTERS[code] = Converter(convert, fused, inputs, inputs)


def numbers(value: Value, role: str) -> tuple[int, ...]:
    """The integers in an input that has to be known when the model is read."""
    value.type.expect(role, "integer")
    if value.type.exact is None:
        raise UnsupportedError(f"{role} must be constant, but {value.name!r} is computed")
    return value.type.numbers
