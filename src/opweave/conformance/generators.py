"""The register of case generators, by op class."""

import typing
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from opweave.conformance.case import OpCase
from opweave.conformance.choices import Difficulty, Draw, Integers
from opweave.errors import UnsupportedError
from opweave.ir import Op
from opweave.ir.attributes import attribute_types


class OpDraw(Draw):
    """The choices for one case of `op_class`."""

    def __init__(
        self,
        op_class: type[Op],
        integer: Integers,
        element_types: Iterable[DTypeLike] | None = None,
        difficulty: Difficulty = "extreme",
    ) -> None:
        super().__init__(integer, element_types, difficulty)
        self.op_class: Any = op_class
        self._drawn: dict[str, Any] = {}

    def has(self, attribute: str) -> bool:
        """Whether this version of the op has an attribute."""
        return attribute in attribute_types(self.op_class)

    def attribute(self, name: str) -> Any:
        """The case's value for an attribute that is a flag or one of some words."""
        if name not in self._drawn:
            annotation = attribute_types(self.op_class)[name]
            self._drawn[name] = self.choice(typing.get_args(annotation) or (False, True))
        return self._drawn[name]

    def case(self, *inputs: Any, **attributes: Any) -> OpCase:
        """The op on `inputs`, of which lists and numbers become index arrays.

        Attributes that this version lacks are dropped. Flags and words that are left out are drawn.
        """
        chosen = {name: value for name, value in attributes.items() if self.has(name)}
        for name, annotation in attribute_types(self.op_class).items():
            if name not in chosen and (
                annotation is bool or typing.get_origin(annotation) is Literal
            ):
                chosen[name] = self.attribute(name)
        arrays = [np.asarray(x) if hasattr(x, "dtype") else self.index_array(x) for x in inputs]
        return OpCase(self.op_class(**chosen), arrays)


Generator: TypeAlias = Callable[[OpDraw], OpCase]

_GENERATORS: dict[type, Generator] = {}


def generates(*op_classes: type[Op]) -> Callable[[Generator], Generator]:
    """Register the generator of valid cases for some op classes, and for their subclasses."""

    def decorate(generator: Generator) -> Generator:
        _GENERATORS.update(dict.fromkeys(op_classes, generator))
        return generator

    return decorate


def has_cases(op_class: type[Op]) -> bool:
    """Whether a generator covers an op class."""
    return any(base in _GENERATORS for base in op_class.__mro__)


def generator_for(op_class: type[Op]) -> Generator:
    if not has_cases(op_class):
        raise UnsupportedError(f"{op_class.label()} has no cases; register some with `generates`")
    return next(_GENERATORS[base] for base in op_class.__mro__ if base in _GENERATORS)
