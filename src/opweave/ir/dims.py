"""Dimensions. A static one is an `int`; any other is a `Dimension`.

Both kinds take `+`, `-`, `*` and `//`, and every function here takes both, so one piece of shape
arithmetic serves inference and evaluation alike.
"""

import math
import numbers
import re
from dataclasses import dataclass
from typing import Any, TypeAlias

from opweave.errors import ValidationError
from opweave.ir.polynomial import Polynomial, Symbol, interval_product
from opweave.markup import one_line

# Past this size a formula is dropped and its interval kept, so that none grows without end.
_MAX_TERMS = _MAX_DEGREE = 8
_MAX_NAME_LENGTH = 64
_HUGE = 2**64


@dataclass(frozen=True, slots=True, repr=False)
class Dimension:
    """An integer that is known to lie in `lower..upper` and, perhaps, to equal a formula.

    `==` compares what is known. To ask whether two sizes must be equal, use `same`.
    """

    lower: float = 0
    upper: float = math.inf
    formula: Polynomial | None = None

    @staticmethod
    def named(name: str, lower: int = 0, upper: float = math.inf) -> "Dim":
        """A symbol. All dimensions that have its name have one size."""
        return between(lower, upper, Polynomial.of(Symbol(name, lower, upper)))

    @property
    def name(self) -> str | None:
        """The name, if this is a plain symbol."""
        symbol = self.formula and self.formula.symbol
        return symbol.name if symbol else None

    def __add__(self, other: "Dim") -> "Dim":
        formula = _formula(other := _in_reach(other))
        total = self.formula + formula if self.formula and formula else None
        return between(self.lower + lower(other), self.upper + upper(other), total)

    def __mul__(self, other: "Dim") -> "Dim":
        if type(other) is int and other == 1:
            return self
        formula = _formula(other := _in_reach(other))
        product = self.formula * formula if self.formula and formula else None
        return between(*interval_product(interval(self), interval(other)), product)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Dim":
        return self * -1

    def __sub__(self, other: "Dim") -> "Dim":
        return self + -other

    def __rsub__(self, other: "Dim") -> "Dim":
        return -self + other

    def __floordiv__(self, other: "Dim") -> "Dim":
        return _floor_divide(self, _in_reach(other))

    def __rfloordiv__(self, other: "Dim") -> "Dim":
        return _floor_divide(_in_reach(other), self)

    def __repr__(self) -> str:
        if self.formula:
            return one_line(self.formula)
        if self == UNKNOWN:
            return "?"
        return "..".join("" if math.isinf(end) else str(end) for end in interval(self))


Dim: TypeAlias = int | Dimension

UNKNOWN = Dimension()
"""Any size."""

ANY_INTEGER = Dimension(-math.inf, math.inf)


def as_dim(spec: Any) -> Dim:
    """A size from `4`, `"rows"`, `(1, 8)` or `"1..8"`; `None`, `-1` and `"?"` are unknown."""
    match spec:
        case Dimension() if spec.upper >= 0:
            return spec if spec.lower >= 0 else between(0, spec.upper, spec.formula)
        case None | -1 | "?" | "-1":
            return UNKNOWN
        case str() if span := re.fullmatch(r"(\d*)\.\.(\d*)", spec):
            return as_dim([int(end) if end else None for end in span.groups()])
        case str() if spec:
            return int(spec) if spec.isdecimal() else Dimension.named(spec)
        case [low, high]:
            ends = as_dim(low), as_dim(high)
            if lower(ends[0]) <= upper(ends[1]):
                return between(lower(ends[0]), upper(ends[1]))
        case numbers.Integral() if int(spec) >= 0:
            return int(spec)
        case _ if hasattr(spec, "dimension_as_value"):  # JAX's symbolic size, never less than one
            return Dimension.named(str(spec), lower=1)
    raise ValidationError(
        f"a dimension is a size, a name, a (least, greatest) pair or None, but found {spec!r}"
    )


def between(low: float, high: float, formula: Polynomial | None = None) -> Dim:
    """The integer in `low..high` that equals `formula`: a plain `int` if only one is left."""
    if formula:
        least, greatest = formula.interval()
        low, high = max(low, least), min(high, greatest)
    if low == high:
        return int(low)
    if formula and _is_unwieldy(formula):
        formula = None
    # Nothing is larger than 64 bits, and repeated products would grow for ever.
    return Dimension(
        min(low, _HUGE) if low > -_HUGE else -math.inf,
        max(high, -_HUGE) if high < _HUGE else math.inf,
        formula,
    )


def lower(dim: Dim) -> float:
    return dim.lower if isinstance(dim, Dimension) else dim


def upper(dim: Dim) -> float:
    return dim.upper if isinstance(dim, Dimension) else dim


def interval(dim: Dim) -> tuple[float, float]:
    return lower(dim), upper(dim)


def same(a: Dim, b: Dim) -> bool:
    """Whether `a` and `b` are certain to be equal."""
    if type(a) is Dimension and a is b:
        return a.formula is not None  # spares the algebra, in the commonest case
    return a - b == 0


def compatible(a: Dim, b: Dim) -> bool:
    """Whether `a` and `b` can be equal."""
    if a is b:
        return True
    if type(a) is Dimension and type(b) is int:
        return a.lower <= b <= a.upper
    difference = a - b
    return lower(difference) <= 0 <= upper(difference)


def merge(a: Dim, b: Dim) -> Dim | None:
    """All that is known of a size that is both `a` and `b`; None if there can be no such size."""
    if a is b:
        return a
    if not compatible(a, b):
        return None
    return between(max(lower(a), lower(b)), min(upper(a), upper(b)), _formula(a) or _formula(b))


def either(a: Dim, b: Dim) -> Dim:
    """What is known of a size that is one of `a` and `b`."""
    return a if same(a, b) else between(min(lower(a), lower(b)), max(upper(a), upper(b)))


def broadcast(a: Dim, b: Dim) -> Dim | None:
    """The size that `a` and `b` broadcast to; None if they cannot."""
    if b == 1 or same(a, b) or _is_cut_from(b, a):
        return a
    if a == 1 or _is_cut_from(a, b):
        return b
    match compatible(a, 1), compatible(b, 1):
        case True, True:
            return either(a, b)
        case True, False:
            return b
        case False, True:
            return a
    return merge(a, b)


def minimum(a: Dim, b: Dim) -> Dim:
    if upper(a - b) <= 0:
        return a
    if lower(a - b) >= 0:
        return b
    if isinstance(a, int):
        a, b = b, a
    cut_from = _formula(a) if isinstance(b, int) and b >= 1 else None
    span = min(lower(a), lower(b)), min(upper(a), upper(b))
    return _derived(f"min({a},{b})", span, a, b, cut_from)


def maximum(a: Dim, b: Dim) -> Dim:
    if lower(a - b) >= 0:
        return a
    if upper(a - b) <= 0:
        return b
    return _derived(f"max({a},{b})", (max(lower(a), lower(b)), max(upper(a), upper(b))), a, b)


def ceil_divide(a: Dim, b: int) -> Dim:
    return (a + b - 1) // b


def _in_reach(dim: Dim) -> Dim:
    """A product of many sizes may be too large to meet an infinity, which is a float."""
    if type(dim) is not int or abs(dim) <= _HUGE:
        return dim
    return Dimension(_HUGE, math.inf) if dim > 0 else Dimension(-math.inf, -_HUGE)


def _is_unwieldy(formula: Polynomial) -> bool:
    return len(formula.terms) > _MAX_TERMS or any(
        len(symbols) > _MAX_DEGREE or abs(factor) > _HUGE for symbols, factor in formula.terms
    )


def _floor_divide(a: Dim, b: Dim) -> Dim:
    if lower(b) < 0 or b == 0:
        return ANY_INTEGER
    # A division by zero has no result, so it need not be covered.
    corners = [
        x if math.isinf(x) else x // y for x in interval(a) for y in (max(lower(b), 1), upper(b))
    ]
    span = tuple(end if math.isinf(end) else int(end) for end in (min(corners), max(corners)))
    dividend, divisor = _formula(a), _formula(b)
    if dividend and divisor and (quotient := dividend.divided_by(divisor)):
        return between(span[0], span[1], quotient)
    return _derived(
        f"floor(({a})/({b}))" if isinstance(b, Dimension) else f"floor(({a})/{b})", span, a, b
    )


def _derived(
    name: str, span: tuple[float, ...], a: Dim, b: Dim, cut_from: Polynomial | None = None
) -> Dim:
    """A result that is no polynomial becomes a symbol, so that it is still equal to itself."""
    low, high = span
    if _formula(a) and _formula(b) and len(name) <= _MAX_NAME_LENGTH:
        return between(low, high, Polynomial.of(Symbol(name, low, high, cut_from)))
    return between(low, high)


def _is_cut_from(short: Dim, full: Dim) -> bool:
    """Whether `short` is `min(full, n)`, which is 1 wherever `full` is."""
    symbol = isinstance(short, Dimension) and short.formula and short.formula.symbol
    return bool(symbol and symbol.cut_from and symbol.cut_from == _formula(full))


def _formula(dim: Dim) -> Polynomial | None:
    return dim.formula if isinstance(dim, Dimension) else Polynomial.of(dim)
