"""Elementwise arithmetic on two operands."""

from typing import ClassVar

from opweave.ir import Dim, Interval, dims, register
from opweave.kernels import Array, Kernels
from opweave.ops.intervals import (
    LIBRARY_ERROR,
    corners,
    hull,
    magnitude,
    nearest,
    only_where,
    widened,
)
from opweave.ops.traits import Binary, is_integer


@register("Add", 1)
class Add(Binary):
    """`a + b`. Integers wrap around.

    >>> print(ops.add([1, 2], 10).constant)
    [11 12]
    """

    commutative = True

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        return a + b

    def bounds(self, k: Kernels, a: Interval, b: Interval) -> Interval:
        return Interval(a.lower + b.lower, a.upper + b.upper)

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return a + b


@register("Subtract", 1)
class Subtract(Binary):
    """`a - b`. Integers wrap around.

    >>> print(ops.subtract([1, 2], 10).constant)
    [-9 -8]
    """

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        return a - b

    def bounds(self, k: Kernels, a: Interval, b: Interval) -> Interval:
        return Interval(a.lower - b.upper, a.upper - b.lower)

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return a - b


@register("Multiply", 1)
class Multiply(Binary):
    """`a * b`. Integers wrap around.

    >>> print(ops.multiply([1, 2], 10).constant)
    [10 20]
    """

    commutative = True

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        return a * b

    def bounds(self, k: Kernels, a: Interval, b: Interval) -> Interval:
        if a is b:
            return _square(k, a)
        # A compiler may fuse the product into an addition, and so never round it.
        return widened(k, corners(k, self.compute, a, b), 1)

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return a * b


@register("SquaredDifference", 0)
class SquaredDifference(Binary):
    """`(a - b) ** 2`.

    >>> print(ops.squared_difference([1, 5], 3).constant)
    [4 4]
    """

    signature = "x1=a, x2=b"
    commutative = True
    codomain = (0, None)

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        difference = a - b
        return difference * difference

    def bounds(self, k: Kernels, a: Interval, b: Interval) -> Interval | None:
        return None if is_integer(k, a.lower) else _square(k, Subtract().bounds(k, a, b))


def _square(k: Kernels, x: Interval) -> Interval:
    least, greatest = nearest(k, x, 0), magnitude(k, x)
    lower, upper = widened(k, Interval(least * least, greatest * greatest), 1)
    return Interval(k.clip(lower, 0, None), upper)


class Division(Binary):
    """An op for which an integer divisor of zero is an error."""

    def _divisor(self, k: Kernels, b: Array) -> Array:
        if is_integer(k, b):
            k.require(b != 0, b, "an integer divisor must not be zero")
        return b


def _away_from_zero(k: Kernels, b: Interval) -> tuple[Array, Interval]:
    """Where a divisor cannot be zero, and the divisor with 1 in all other places."""
    one_sign = (b.lower > 0) | (b.upper < 0)
    return one_sign, b.map(lambda end: k.xp.where(one_sign, end, k.like(1, end)))


def _truncation_differs(a: Array, b: Array) -> Array:
    return (a % b != 0) & ((a < 0) != (b < 0))


def truncated_quotient(k: Kernels, a: Array, b: Array) -> Array:
    """`a / b` for integers, rounded toward zero."""
    quotient = a // b
    return k.xp.where(_truncation_differs(a, b), quotient + 1, quotient)


@register("Divide", 1)
class Divide(Division):
    """`a / b`. Integers round down, or toward zero if `m_pythondiv` is false.

    >>> print(ops.divide([7, -7], 2).constant)
    [ 3 -4]
    """

    m_pythondiv: bool = True

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        if not is_integer(k, a):
            return a / b
        b = self._divisor(k, b)
        return a // b if self.m_pythondiv else truncated_quotient(k, a, b)

    def bounds(self, k: Kernels, a: Interval, b: Interval) -> Interval:
        one_sign, safe = _away_from_zero(k, b)
        # A compiler may multiply by the reciprocal instead.
        return only_where(k, one_sign, widened(k, corners(k, self.compute, a, safe), 2))

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        floors = dims.lower(b) >= 0 and b != 0 and (self.m_pythondiv or dims.lower(a) >= 0)
        return a // b if floors else dims.ANY_INTEGER


class Remainder(Division):
    floors: ClassVar[bool]
    """Whether the quotient is rounded down, or else toward zero."""

    def bounds(self, k: Kernels, a: Interval, b: Interval) -> Interval:
        xp, integers = k.xp, is_integer(k, a.lower)
        one_sign, safe = _away_from_zero(k, b)
        # While the quotient keeps one whole value, the remainder is monotone in each operand.
        quotient = Divide(m_pythondiv=self.floors).bounds(k, a, safe)
        if not integers:
            quotient = quotient.map(xp.floor if self.floors else xp.trunc)
        steady = one_sign & (quotient.lower == quotient.upper)
        pairs = zip(corners(k, self.compute, a, safe), self._widest(k, a, b), strict=True)
        ends = Interval(*(xp.where(steady, near, far) for near, far in pairs))
        # Infinite ends are the sign that a result may be NaN, as a remainder by zero is.
        return ends if integers else only_where(k, one_sign, ends)

    def _widest(self, k: Kernels, a: Interval, b: Interval) -> Interval:
        raise NotImplementedError


@register("FloorMod", 1)
class FloorMod(Remainder):
    """The remainder that has the sign of `b`, as Python's `%` gives.

    >>> print(ops.floor_mod([7, -7], 3).constant)
    [1 2]
    """

    floors = True

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        return a % self._divisor(k, b)

    def _widest(self, k: Kernels, a: Interval, b: Interval) -> Interval:
        zero = k.xp.zeros_like(a.lower)
        lower, upper = hull(k, zero, *b)
        if is_integer(k, zero):
            lower, upper = k.xp.where(lower < 0, lower + 1, 0), k.xp.where(upper > 0, upper - 1, 0)
        return Interval(lower, upper)

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return dims.between(0, dims.upper(b) - 1) if dims.lower(b) > 0 else dims.ANY_INTEGER


@register("Mod", 1)
class Mod(Remainder):
    """The remainder that has the sign of `a`, as C's `fmod` gives.

    >>> print(ops.mod([7, -7], 3).constant)
    [ 1 -1]
    """

    floors = False

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        xp = k.xp
        if not is_integer(k, a):
            return xp.copysign(xp.abs(a) % xp.abs(b), a)
        remainder = a % self._divisor(k, b)
        return xp.where(_truncation_differs(a, b), remainder - b, remainder)

    def _widest(self, k: Kernels, a: Interval, b: Interval) -> Interval:
        size = magnitude(k, b)
        lower, upper = hull(k, k.xp.zeros_like(size), *a)
        if not is_integer(k, size):
            lower, upper = k.xp.maximum(lower, -size), k.xp.minimum(upper, size)
        return Interval(lower, upper)


@register("Power", 1)
class Power(Binary):
    """`a ** b`. An integer to a negative power is truncated toward zero.

    >>> print(ops.power([2.0, 9.0], [3.0, 0.5]).constant)
    [8. 3.]
    """

    settings = ("b",)

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        xp = k.xp
        if not is_integer(k, a):
            return xp.pow(a, b)
        # Only 1 and -1 have reciprocals, and for them the exponent's parity is all that counts.
        power = xp.pow(a, xp.where(b < 0, b % 2, b))
        return xp.where((b < 0) & (xp.abs(a) != 1), 0, power)

    def bounds(self, k: Kernels, a: Interval, b: Interval) -> Interval | None:
        if is_integer(k, a.lower):
            return None
        ends = hull(k, *(k.xp.pow(x, y) for x in (*a, nearest(k, a, 0)) for y in b))
        without_pole = (b.lower == b.upper) & ((b.lower >= 0) | (a.upper < 0))
        return only_where(k, (a.lower > 0) | without_pole, widened(k, ends, LIBRARY_ERROR))


class Extremum(Binary):
    commutative = True

    def bounds(self, k: Kernels, a: Interval, b: Interval) -> Interval:
        return Interval(self.compute(k, a.lower, b.lower), self.compute(k, a.upper, b.upper))


@register("Maximum", 1)
class Maximum(Extremum):
    """The greater of `a` and `b`; NaN if either is.

    >>> print(ops.maximum([1, 5], 3).constant)
    [3 5]
    """

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        return k.xp.maximum(a, b)

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return dims.maximum(a, b)


@register("Minimum", 1)
class Minimum(Extremum):
    """The lesser of `a` and `b`; NaN if either is.

    >>> print(ops.minimum([1, 5], 3).constant)
    [1 3]
    """

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        return k.xp.minimum(a, b)

    def on_dims(self, a: Dim, b: Dim) -> Dim:
        return dims.minimum(a, b)


@register("Atan2")
class Atan2(Binary):
    """The angle from the positive x-axis to the point with ordinate `a` and abscissa `b`.

    >>> print(ops.atan2([1.0, 0.0], [1.0, -1.0]).constant.round(3))
    [0.785 3.142]
    """

    accepts = "float"
    codomain = (-3.1416, 3.1416)

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        return k.xp.atan2(a, b)
