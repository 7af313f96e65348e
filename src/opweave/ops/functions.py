"""Elementwise real functions."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, TypeAlias

from opweave.ir import Interval, dtypes, register
from opweave.kernels import Array, Kernels
from opweave.ops.conversion import Convert
from opweave.ops.intervals import LIBRARY_ERROR, hull, magnitude, nearest, only_where, widened
from opweave.ops.traits import Monotone, Unary, Valley, is_integer

Ties: TypeAlias = Literal["half_to_even", "half_away_from_zero"]


@register("Abs", 0, builder="abs absolute")
class Abs(Unary):
    """The absolute value.

    >>> print(ops.abs([-2, 3]).constant)
    [2 3]
    """

    accepts = "numeric"

    def compute(self, k: Kernels, data: Array) -> Array:
        return k.xp.abs(data)

    def bounds(self, k: Kernels, data: Interval) -> Interval:
        return Interval(k.xp.abs(nearest(k, data, 0)), magnitude(k, data))


@register("Negative", 0)
class Negative(Unary):
    """`-data`.

    >>> print(ops.negative([-2, 3]).constant)
    [ 2 -3]
    """

    accepts = "numeric"

    def compute(self, k: Kernels, data: Array) -> Array:
        return -data

    def bounds(self, k: Kernels, data: Interval) -> Interval:
        return Interval(-data.upper, -data.lower)


class Step(Monotone):
    """A function with whole values, which every library computes exactly."""

    accepts = "numeric"
    exact = True


@register("Sign", 0)
class Sign(Step):
    """-1, 0 or 1. NaN stays NaN.

    >>> print(ops.sign([-2, 0, 3]).constant)
    [-1  0  1]
    """

    def compute(self, k: Kernels, data: Array) -> Array:
        return k.xp.sign(data)


@register("Floor", 0)
class Floor(Step):
    """The greatest whole number that is not above `data`.

    >>> print(ops.floor([-1.5, 1.5]).constant)
    [-2.  1.]
    """

    def compute(self, k: Kernels, data: Array) -> Array:
        return data if is_integer(k, data) else k.xp.floor(data)


@register("Ceiling", 0, builder="ceiling ceil")
class Ceiling(Step):
    """The least whole number that is not below `data`.

    >>> print(ops.ceiling([-1.5, 1.5]).constant)
    [-1.  2.]
    """

    def compute(self, k: Kernels, data: Array) -> Array:
        return data if is_integer(k, data) else k.xp.ceil(data)


@register("Round", 5)
class Round(Step):
    """The nearest whole number. `mode` breaks ties.

    >>> print(ops.round([1.5, 2.5]).constant, ops.round([1.5, 2.5], "half_away_from_zero").constant)
    [2. 2.] [2. 3.]
    """

    mode: Ties = "half_to_even"

    signature = "data"

    def compute(self, k: Kernels, data: Array) -> Array:
        if is_integer(k, data):
            return data
        return k.xp.round(data) if self.mode == "half_to_even" else half_away(k, data)


def half_away(k: Kernels, x: Array) -> Array:
    """The nearest whole number, and of two the one further from zero."""
    whole = k.xp.trunc(x)
    return k.xp.where(k.xp.abs(x - whole) >= 0.5, whole + k.xp.sign(x), whole)


def through_reals(
    k: Kernels, function: Callable[[Array], Array], data: Array, ties: Ties = "half_away_from_zero"
) -> Array:
    """`function(data)`. Integers go through floats, and come back as the nearest of their type."""
    dtype = k.element_type(data)
    if not dtypes.is_integer(dtype):
        return function(data)
    reals = function(k.cast(data, dtypes.f64))
    return Convert(destination_type=dtype).compute(k, Round(mode=ties).compute(k, reals))


class RealFunction(Unary):
    """A function of real numbers that also takes integers, and rounds its results for them."""

    accepts = "numeric"

    def on_reals(self, k: Kernels, data: Array) -> Array:
        raise NotImplementedError

    def compute(self, k: Kernels, data: Array) -> Array:
        return through_reals(k, lambda reals: self.on_reals(k, reals), data)

    def bounds(self, k: Kernels, data: Interval) -> Any:
        return None if is_integer(k, data.lower) else super().bounds(k, data)


def _passes(k: Kernels, data: Interval, phase: float, period: float) -> Array:
    """Whether an interval may hold `phase`, give or take whole periods."""
    turns = data.map(lambda end: (end - phase) / period)
    first, last = widened(k, turns, 4, magnitude(k, turns) + 1)
    return ~(k.xp.ceil(first) > last)


class Wave(Unary):
    """A sine wave that is 1 at `crest`."""

    codomain = (-1, 1)
    crest: ClassVar[float]

    def bounds(self, k: Kernels, data: Interval) -> Interval:
        lower, upper = hull(k, *(self.compute(k, end) for end in data))
        lower = k.xp.where(_passes(k, data, self.crest + math.pi, math.tau), -1.0, lower)
        upper = k.xp.where(_passes(k, data, self.crest, math.tau), 1.0, upper)
        return widened(k, Interval(lower, upper), LIBRARY_ERROR, k.like(1, lower))


@register("Sin", 0)
class Sin(RealFunction, Wave):
    """The sine.

    >>> print(ops.sin([0.0, 1.5]).constant.round(3))
    [0.    0.997]
    """

    crest = math.pi / 2

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.sin(data)


@register("Cos", 0)
class Cos(RealFunction, Wave):
    """The cosine.

    >>> print(ops.cos([0.0, 3.0]).constant.round(3))
    [ 1.   -0.99]
    """

    crest = 0

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.cos(data)


@register("Tan", 0)
class Tan(RealFunction):
    """The tangent.

    >>> print(ops.tan([0.0, 1.0]).constant.round(3))
    [0.    1.557]
    """

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.tan(data)

    def bounds(self, k: Kernels, data: Interval) -> Interval | None:
        if is_integer(k, data.lower):
            return None
        ends = widened(k, data.map(k.xp.tan), LIBRARY_ERROR)
        return only_where(k, ~_passes(k, data, math.pi / 2, math.pi), ends)


@register("Asin", 0)
class Asin(RealFunction, Monotone):
    """The inverse sine.

    >>> print(ops.asin([0.0, 1.0]).constant.round(3))
    [0.    1.571]
    """

    codomain = (-1.5708, 1.5708)

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.asin(data)


@register("Acos", 0)
class Acos(RealFunction, Monotone):
    """The inverse cosine.

    >>> print(ops.acos([0.0, 1.0]).constant.round(3))
    [1.571 0.   ]
    """

    codomain = (0, 3.1416)

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.acos(data)

    def bounds(self, k: Kernels, data: Interval) -> Any:
        return super().bounds(k, Interval(data.upper, data.lower))  # it falls


@register("Atan", 0)
class Atan(RealFunction, Monotone):
    """The inverse tangent.

    >>> print(ops.atan([0.0, 1.0]).constant.round(3))
    [0.    0.785]
    """

    codomain = (-1.5708, 1.5708)

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.atan(data)


@register("Sinh", 0)
class Sinh(RealFunction, Monotone):
    """The hyperbolic sine.

    >>> print(ops.sinh([0.0, 1.0]).constant.round(3))
    [0.    1.175]
    """

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.sinh(data)


@register("Cosh", 0)
class Cosh(RealFunction, Valley):
    """The hyperbolic cosine.

    >>> print(ops.cosh([0.0, 1.0]).constant.round(3))
    [1.    1.543]
    """

    codomain = (0, None)

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.cosh(data)


@register("Tanh", 0)
class Tanh(RealFunction, Monotone):
    """The hyperbolic tangent.

    >>> print(ops.tanh([0.0, 1.0]).constant.round(3))
    [0.    0.762]
    """

    codomain = (-1, 1)

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.tanh(data)


@register("Asinh", 3, since=4)
class Asinh(RealFunction, Monotone):
    """The inverse hyperbolic sine.

    >>> print(ops.asinh([0.0, 1.0]).constant.round(3))
    [0.    0.881]
    """

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.asinh(data)


@register("Acosh", 3, since=4)
class Acosh(RealFunction, Monotone):
    """The inverse hyperbolic cosine.

    >>> print(ops.acosh([1.0, 2.0]).constant.round(3))
    [0.    1.317]
    """

    codomain = (0, None)

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.acosh(data)


@register("Atanh", 3, since=4)
class Atanh(RealFunction, Monotone):
    """The inverse hyperbolic tangent.

    >>> print(ops.atanh([0.0, 0.5]).constant.round(3))
    [0.    0.549]
    """

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.atanh(data)


@register("Exp", 0)
class Exp(RealFunction, Monotone):
    """`e ** data`.

    >>> print(ops.exp([0.0, 1.0]).constant.round(3))
    [1.    2.718]
    """

    codomain = (0, None)

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.exp(data)


@register("Log", 0)
class Log(RealFunction, Monotone):
    """The natural logarithm.

    >>> print(ops.log([1.0, 2.0]).constant.round(3))
    [0.    0.693]
    """

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.log(data)


@register("Sqrt", 0)
class Sqrt(RealFunction, Monotone):
    """The square root.

    >>> print(ops.sqrt([4.0, 2.0]).constant.round(3))
    [2.    1.414]
    """

    codomain = (0, None)

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.xp.sqrt(data)


@register("Erf", 0)
class Erf(RealFunction, Monotone):
    """The error function.

    >>> print(ops.erf([0.0, 1.0]).constant.round(3))
    [0.    0.843]
    """

    codomain = (-1, 1)

    def on_reals(self, k: Kernels, data: Array) -> Array:
        return k.erf(data)


@register("Expm1")
class Expm1(Monotone):
    """`exp(data) - 1`, which stays accurate near zero.

    >>> print(ops.expm1([1e-20]).constant)
    [1.e-20]
    """

    codomain = (-1, None)

    def compute(self, k: Kernels, data: Array) -> Array:
        return k.xp.expm1(data)


@register("Log1p")
class Log1p(Monotone):
    """`log(1 + data)`, which stays accurate near zero.

    >>> print(ops.log1p([1e-20]).constant)
    [1.e-20]
    """

    def compute(self, k: Kernels, data: Array) -> Array:
        return k.xp.log1p(data)
