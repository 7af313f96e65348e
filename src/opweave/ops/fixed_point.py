"""Fixed-point arithmetic: scaling integers by real factors, as integer-only hardware does."""

import math
from typing import Literal

import numpy as np

from opweave.ir import Indices, Op, TensorType, dtypes, register
from opweave.kernels import Array, Kernels
from opweave.ops.functions import half_away
from opweave.ops.traits import Broadcasting

_INT32_MAX = 2**31 - 1


def high_product(k: Kernels, a: Array, b: Array) -> Array:
    """`a * b / 2**31` for int32, with ties rounded up: the product of two Q0.31 fractions."""
    # By halves of 16 bits, since vector units multiply 64-bit integers slowly or not at all.
    a, b = k.cast(a, np.int32), k.cast(b, np.int32)
    a_high, a_low, b_high, b_low = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    middle = a_high * b_low + (((a_low * b_low) >> 16) & 0xFFFF)
    rest = a_low * b_high + (middle & 0x7FFF) + 2**14
    return a_high * (b_high * 2) + (middle >> 15) + (rest >> 15)


def shift_right(k: Kernels, x: Array, places: Array | int) -> Array:
    """`x / 2**places`, with ties rounded away from zero."""
    places = k.like(places, x)
    mask = ~(k.like(-1, x) << places)
    half = (mask >> 1) + k.cast(x < 0, k.element_type(x))
    return (x >> places) + k.cast((x & mask) > half, k.element_type(x))


def shift_left(k: Kernels, x: Array, places: Array | int) -> Array:
    """`x * 2**places`, saturated to int32."""
    return k.cast(k.clip(k.cast(x, np.int64) << places, -_INT32_MAX - 1, _INT32_MAX), np.int32)


def bit_length(k: Kernels, x: Array) -> Array:
    """How many bits a positive int32 takes."""
    powers = k.from_host(2 ** np.arange(31, dtype=np.int32))
    return k.xp.sum(k.cast(x[..., None] >= powers, np.int32), axis=-1, dtype=x.dtype)


def half_sum_reciprocal(k: Kernels, x: Array) -> Array:
    """`2 / (1 + x)` in Q2.29, for `x` in Q0.31 from 0 to 1, by three steps of Newton's method."""
    half_sum = k.cast((k.cast(x, np.int64) + 2**31) >> 1, np.int32)
    guess = high_product(k, half_sum, k.like(round(-32 / 17 * 2**29), x)) + round(48 / 17 * 2**29)
    for _ in range(3):
        error = 2**29 - high_product(k, half_sum, guess)
        guess = guess + shift_left(k, high_product(k, guess, error), 2)
    return guess


@register("Rescale")
class Rescale(Broadcasting):
    """`data * multiplier / 2**shift`, rounded to the integer type of `data`.

    Runtimes agree on the factor and differ in the `rounding`:

    - `twice`: to the high word of a 32-bit product, ties up, and then over the rest of the shift,
      ties away from zero. A shift below 31 is made up for before the product. This is gemmlowp's.
    - `once`: of the exact product, ties up.
    - `float64`: of the product in double precision, ties away from zero.

    >>> print(*(ops.rescale(5, 2**30, 32, rounding).constant for rounding in ("twice", "once")))
    2 1
    """

    rounding: Literal["twice", "once", "float64"] = "twice"

    signature = "data, multiplier, shift, rounding"
    places_inputs = True

    def infer(self, data: TensorType, multiplier: TensorType, shift: TensorType) -> TensorType:
        for role, each in ("data", data), ("multiplier", multiplier), ("shift", shift):
            each.expect(role, "integer")
        return data.with_shape(self.broadcast(data, multiplier, shift))

    def compute(self, k: Kernels, data: Array, multiplier: Indices, shift: Indices) -> Array:
        if self.rounding == "twice" and _is_usual(multiplier, shift):
            return _twice_by_constants(k, k.cast(k.place(data), np.int32), multiplier, shift)
        data, multiplier, shift = map(k.place, (data, multiplier, shift))
        if self.rounding == "twice":
            excess = k.cast(shift, np.int32) - 31
            high = high_product(k, k.cast(data, np.int32) << k.clip(-excess, 0, 31), multiplier)
            return k.xp.where(excess > 31, 0, shift_right(k, high, k.clip(excess, 0, 31)))
        shift = k.cast(shift, np.int64)
        if self.rounding == "once":
            product = k.cast(data, np.int64) * k.cast(multiplier, np.int64)
            halves = product >> k.clip(shift - 1, 0, 63)
            return k.xp.where(shift > 0, (halves + 1) >> 1, product << k.clip(-shift, 0, 63))
        factor = k.cast(multiplier, np.float64)
        # Whole powers of two, since a library's `pow` need not be exact.
        for part in k.clip(shift, 0, 62), k.clip(shift - 62, 0, 62):
            factor = factor / k.cast(k.like(1, part) << part, np.float64)
        product = k.multiply(k.cast(data, np.float64), factor)
        return k.cast(half_away(k, product), np.int64)


def _is_usual(multiplier: Indices, shift: Indices) -> bool:
    """Whether a factor is a constant below one, with room to add half of the last place."""
    if not (isinstance(multiplier, np.ndarray) and isinstance(shift, np.ndarray)):
        return False
    room = _INT32_MAX - 2.0 ** (np.clip(shift, 31, 62) - 32.0)
    return bool(((shift >= 31) & (shift <= 62) & (multiplier >= 0) & (multiplier <= room)).all())


def _twice_by_constants(k: Kernels, data: Array, multiplier: Array, shift: Array) -> Array:
    """Half the steps of the general way, which every element of a quantized model goes through."""
    multiplier, excess = multiplier.astype(np.int64), shift.astype(np.int64) - 31
    # With a signed lower half, the middle terms span 32 bits. Less 2**30, they fit in int32.
    upper = (multiplier + 2**15) >> 16
    lower, nudge = multiplier - (upper << 16), 2**15 + (1 << excess >> 1)
    constants = upper, 2 * upper, lower, nudge, -np.sign(excess), excess
    upper, doubled, lower, nudge, if_shifted, excess = (k.like(c, data) for c in constants)
    high, low = data >> 16, data & 0xFFFF
    middle = high * lower + low * upper + ((low * lower) >> 16) + (2**14 - 2**30)
    away_from_zero = (data >> 31) & if_shifted
    return (high * doubled + (middle >> 15) + nudge + away_from_zero) >> excess


@register("FixedLog")
class FixedLog(Op):
    """The logarithm in Q5.26 of Q12.19 numbers from one up, in LiteRT's arithmetic.

    >>> print(round(ops.fixed_log(np.int32(10 * 2**19)).constant / 2**26, 5))
    2.30259
    """

    def infer(self, data: TensorType) -> TensorType:
        data.expect("data", "integer")
        return data.with_dtype(dtypes.i32)

    def compute(self, k: Kernels, data: Array) -> Array:
        xp, data, root = k.xp, k.cast(data, np.int32), 2**0.25

        def times(a: Array, b: Array) -> Array:
            return high_product(k, a, k.like(round(b * 2**31), a) if isinstance(b, float) else b)

        # Of two ways to split off half-integer powers of two, one leaves `r` near `2**-0.25`.
        spare, other = (31 - bit_length(k, each) for each in (data, times(data, 0.5**0.5)))
        r = xp.minimum(
            shift_left(k, times(data << spare, 0.5**0.5), 1),
            shift_left(k, data, k.cast(other, np.int64)),
        )
        quarters = xp.maximum(45 - 4 * spare, 47 - 4 * other)
        q = 2 * (r - round(2**31 / root))
        mean = round(2**31 / root) + ((q + 2) >> 2)
        # A rational function of what is left.
        square = times(q, q)
        above = times(q, r) + times(times(q, square), 11 / 240 * root)
        series = round((2 / root - root) * 2**31) + q + times(square, root / 20)
        below = times(mean, series) + times(q, root / 4)
        ratio = times(shift_right(k, above, 6), shift_left(k, half_sum_reciprocal(k, below), 1))
        return shift_left(k, times(quarters << 23, math.log(2)) + ratio, 1)


class Factor(Op):
    """A function of positive int32 `data`, as the multiplier and the shift that Rescale takes."""

    def infer(self, data: TensorType) -> tuple[TensorType, TensorType]:
        data.expect("data", "integer")
        return data.with_dtype(dtypes.i32), data.with_dtype(dtypes.i32)


@register("ReciprocalFactor")
class ReciprocalFactor(Factor):
    """`1 / data` as a multiplier and a shift, in gemmlowp's arithmetic.

    >>> multiplier, shift = ops.reciprocal_factor(np.int32(5))
    >>> print(ops.rescale(np.int32(1000), multiplier, shift).constant)
    200
    """

    def compute(self, k: Kernels, data: Array) -> tuple[Array, Array]:
        data = k.cast(data, np.int32)
        length = bit_length(k, data)
        fraction = (data << k.clip(32 - length, 0, 31)) & _INT32_MAX
        return shift_left(k, half_sum_reciprocal(k, fraction), 1), length + 30


@register("RsqrtFactor")
class RsqrtFactor(Factor):
    """`1 / sqrt(data)` as a multiplier and a shift, in LiteRT's arithmetic. Zero counts as one.

    >>> multiplier, shift = ops.rsqrt_factor(np.int32(25))
    >>> print(ops.rescale(np.int32(1000), multiplier, shift).constant)
    200
    """

    def compute(self, k: Kernels, data: Array) -> tuple[Array, Array]:
        xp, data = k.xp, k.cast(data, np.int32)
        # An even shift brings the argument between 2**27 and 2**29.
        pairs = (29 - bit_length(k, data)) >> 1
        scaled = (data << k.clip(2 * pairs, 0, None)) >> k.clip(-2 * pairs, 0, None)
        half = shift_right(k, scaled >> 1, 1)
        guess, three_halves = xp.full_like(data, 2**28), k.like(3 * 2**27, data)  # in Q3.28
        for _ in range(5):
            cube = shift_left(k, high_product(k, high_product(k, guess, guess), guess), 6)
            better = high_product(k, three_halves, guess) - high_product(k, half, cube)
            guess = shift_left(k, better, 3)
        root, places = high_product(k, guess, k.like(round(2**30.5), data)), 11 - pairs
        multiplier = xp.where(data > 1, root << k.clip(-places, 0, None), _INT32_MAX)
        return multiplier, xp.where(data > 1, k.clip(places, 0, None), 0) + 31
