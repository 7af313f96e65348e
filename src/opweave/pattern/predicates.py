"""Conditions on a single value: on its op, attributes, type, contents and consumers."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from opweave.errors import ValidationError
from opweave.ir import Builder, Op, Shape, Value, dims, dtypes, op_class, op_classes
from opweave.ir.leaves import as_array


class Context(NamedTuple):
    """What a predicate may need besides the value."""

    uses: Mapping[Value, int] | None
    strict: bool


@dataclass(frozen=True, slots=True)
class Predicate:
    """A test that can say what it wants. `&`, `|` and `~` combine tests.

    Wherever one is taken, so is a plain function of a `Value`.
    """

    wants: str
    test: Callable[[Value, Context], object]

    def __and__(self, other: "Condition") -> "Predicate":
        a, b = self, as_predicate(other)
        return Predicate(f"{a} and {b}", lambda v, c: a.test(v, c) and b.test(v, c))

    def __or__(self, other: "Condition") -> "Predicate":
        a, b = self, as_predicate(other)
        return Predicate(f"({a} or {b})", lambda v, c: a.test(v, c) or b.test(v, c))

    def __invert__(self) -> "Predicate":
        return Predicate(f"not ({self})", lambda v, c: not self.test(v, c))

    def __repr__(self) -> str:
        return self.wants


Condition: TypeAlias = Predicate | Callable[[Value], object]

OpKind: TypeAlias = str | type[Op] | Callable[..., Any]
"""An op's name, class or builder, which stands for all its versions; or a trait's class."""


def as_predicate(condition: Condition) -> Predicate:
    if isinstance(condition, Predicate):
        return condition
    if not callable(condition):
        raise ValidationError(f"a condition is a function of a value, but found {condition!r:.80}")
    name = getattr(condition, "__name__", "the condition")
    return Predicate(f"a value that passes {name}", lambda value, _: condition(value))


class OpSet:
    """The op classes of some kinds."""

    def __init__(self, kinds: OpKind | Iterable[OpKind]) -> None:
        self._names: set[str] = set()
        self._traits: tuple[type[Op], ...] = ()
        if isinstance(kinds, str) or not isinstance(kinds, Iterable):
            kinds = [kinds]
        for kind in kinds:
            cls = op_class(kind) if isinstance(kind, str) else kind
            cls = cls.op_class if isinstance(cls, Builder) else cls
            if not (isinstance(cls, type) and issubclass(cls, Op)):
                raise ValidationError(f"expected an op's name, class or builder, not {kind!r:.80}")
            # One op may inherit from another, as NonNegative does from Identity, and not be it.
            if cls in op_classes():
                self._names.add(cls.name)
            else:
                self._traits += (cls,)
        self.holds: Callable[..., bool] = functools.cache(self._holds)

    def _holds(self, cls: type[Op]) -> bool:
        return cls.name in self._names or issubclass(cls, self._traits)

    @property
    def predicate(self) -> Predicate:
        names = sorted([*self._names, *(trait.name for trait in self._traits)])
        return Predicate(" or ".join(names), lambda value, _: self.holds(type(value.node.op)))


def is_op(*kinds: OpKind) -> Predicate:
    """Made by one of these ops, in any version."""
    return OpSet(kinds).predicate


def has_attributes(**attributes: Any) -> Predicate:
    """Made by an op with these attributes. A function in place of a value tests the attribute."""
    return with_attributes(attributes, {})


def with_attributes(attributes: Mapping[str, Any], defaults: Mapping[str, Any]) -> Predicate:
    """`has_attributes`, where a version that lacks an attribute has it from `defaults`."""

    def agrees(op: Op, name: str, wanted: Any) -> bool:
        if not hasattr(op, name) and name not in defaults:
            return False
        found = getattr(op, name, defaults.get(name))
        if callable(wanted) and not isinstance(wanted, type):
            return bool(wanted(found))
        return bool(found == (tuple(wanted) if isinstance(wanted, list) else wanted))

    return Predicate(
        ", ".join(f"{name}={wanted!r}" for name, wanted in attributes.items()),
        lambda value, _: all(agrees(value.node.op, *each) for each in attributes.items()),
    )


def has_dtype(*specs: Any) -> Predicate:
    """Of one of these element types, or kinds: `"float"`, `"integer"`."""
    kinds = {"float": dtypes.is_float, "integer": dtypes.is_integer}
    tests = [kinds[spec] for spec in specs if spec in kinds]
    exact = [dtypes.as_dtype(spec) for spec in specs if spec not in kinds]
    names = [*(spec for spec in specs if spec in kinds), *map(dtypes.name, exact)]
    return Predicate(
        f"the element type {' or '.join(names)}",
        lambda value, _: value.dtype in exact or any(test(value.dtype) for test in tests),
    )


def has_rank(*ranks: int) -> Predicate:
    """Known to have one of these ranks."""
    return Predicate(f"rank {' or '.join(map(str, ranks))}", lambda v, _: v.shape.rank in ranks)


def has_shape(sizes: Iterable[Any]) -> Predicate:
    """Known to have this shape. None stands for any size, and a pair for any in that range."""
    shape = Shape(sizes)

    def fits(found: dims.Dim, wanted: dims.Dim) -> bool:
        if isinstance(wanted, int) or wanted.formula:
            return dims.same(found, wanted)
        return wanted.lower <= dims.lower(found) and dims.upper(found) <= wanted.upper

    return Predicate(
        f"the shape {shape}",
        lambda value, _: value.shape.rank == len(shape) and all(map(fits, value.shape, shape)),
    )


has_static_shape = Predicate("a static shape", lambda value, _: value.shape.is_static)

is_constant = Predicate(
    "a constant", lambda v, _: v.type.exact is not None or v.node.op.name == "Constant"
)


def equals(literal: ArrayLike) -> Predicate:
    """A constant that equals `literal`, once that is rounded to the constant's type.

    A single number stands for a constant of any shape that is filled with it.
    """
    wanted = as_array(literal)
    rounded = functools.cache(lambda dtype: dtypes.convert_losslessly(wanted, dtype))

    def test(value: Value, _: Context) -> bool:
        if (found := value.constant) is None or (target := rounded(found.dtype)) is None:
            return False
        if target.ndim:
            return np.array_equal(found, target)
        # Looking at one element turns most constants down, whatever their size.
        return bool(found.size and found.item(0) == target.item() and (found == target).all())

    return Predicate(f"a constant equal to {np.array2string(wanted, threshold=8)}", test)


def is_close(number: float, roundings: float = 2) -> Predicate:
    """A float constant of one element, which is `number` but for a few roundings in its type."""

    def test(value: Value, _: Context) -> bool:
        found = value.type.exact
        if found is None or found.size != 1 or not dtypes.is_float(found.dtype):
            return False
        allowed = roundings * float(dtypes.float_info(found.dtype).eps) * abs(number)
        return abs(float(found.item()) - number) <= allowed

    return Predicate(f"a constant close to {number:.7g}", test)


def consumers(count: int) -> Predicate:
    """Read exactly `count` times. Being an output or a sink of the graph counts as being read."""

    def test(value: Value, context: Context) -> bool:
        if context.uses is None:
            raise ValidationError("counting consumers needs the graph; pass it to the matcher")
        return context.uses.get(value, 0) == count

    return Predicate(f"{count} consumer{'s' * (count != 1)}", test)


single_use = consumers(1)


def when_strict(predicate: Predicate) -> Predicate:
    """A test that only a strict matcher makes."""
    return Predicate(predicate.wants, lambda v, c: not c.strict or predicate.test(v, c))
