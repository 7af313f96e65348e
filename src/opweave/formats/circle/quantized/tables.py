"""Functions of 8 and 16 bits, worked out for every argument while the model is read.

Fixed-point numbers are held in int64 here, and `bits` is the width that they stand for.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opweave.formats.circle.quantized.operands import Coding
from opweave.formats.circle.quantized.requantization import fixed_point, nearest, short_multiplier

Levels = Any
SHORTS = np.arange(-(2**15), 2**15)


def levels_of(coding: Coding) -> Levels:
    return np.arange(coding.range[0], coding.range[1] + 1)


def product(a: Levels, b: Levels, bits: int = 32) -> Levels:
    """Of two fractions, with ties rounded up."""
    return (a * b + (1 << bits - 2)) >> bits - 1


def times_power(x: Levels, places: int, bits: int = 32) -> Levels:
    """`x * 2**places`, saturated or with ties rounded away from zero."""
    if places >= 0:
        return np.clip(x << places, -(1 << bits - 1), (1 << bits - 1) - 1)
    return np.sign(x) * ((abs(x) + (1 << -places - 1)) >> -places)


def times(x: Levels, factor: Any) -> Levels:
    """What `scaled` does to int32."""
    multiplier, shift = map(int, fixed_point(factor))
    high = product(times_power(x, max(31 - shift, 0)), multiplier)
    return times_power(high, min(31 - shift, 0))


def _constant(real: float, bits: int) -> Levels:
    return times_power(np.int64(round(real * 2**31)), bits - 32)


def exponential(x: Levels, whole: int, bits: int = 32) -> Levels:
    """gemmlowp's `exp` of numbers up to zero that have `whole` integer bits, as a fraction."""
    mul, point, one = functools.partial(product, bits=bits), bits - 1 - whole, (1 << bits - 1) - 1
    # A Taylor series about -1/8 serves the last quarter, and each higher bit is a factor.
    quarter = 1 << point - 2
    rest = x % quarter - quarter
    t = times_power(rest, whole, bits) + (1 << bits - 4)
    square = mul(t, t)
    tail = mul(times_power(mul(square, square), -2) + mul(square, t), _constant(1 / 3, bits))
    middle = _constant(math.exp(-1 / 8), bits)
    y = np.minimum(middle + mul(middle, t + times_power(tail + square, -1)), one)
    for power in range(-2, min(whole, 5)):
        factor = _constant(math.exp(-(2.0**power)), bits)
        y = np.where((rest - x) >> point + power & 1, mul(y, factor), y)
    return np.select([x == 0, x < -32 << point], [one, 0], y)


def _two_over_one_plus(x: Levels) -> Levels:
    """Of a Q0.15 fraction, in Q2.13, by Newton's method."""
    half_sum = (x + 2**15) >> 1
    y = _constant(12 / 17, 16) + product(half_sum, _constant(-8 / 17, 16), 16)
    for _ in range(3):
        y = y + times_power(product(y, 2**13 - product(half_sum, y, 16), 16), 2, 16)
    return y


@functools.cache
def gate_sigmoid() -> Levels:
    """An LSTM's sigmoid, from Q3.12 to Q0.15."""
    y = times_power(_two_over_one_plus(exponential(-abs(SHORTS), 3, 16)), 1, 16)
    return np.select([SHORTS > 0, SHORTS < 0], [y, 2**15 - 1 - y], 2**14).astype(np.int16)


@functools.cache
def gate_tanh(whole: int) -> Levels:
    """An LSTM's tanh, from 16 bits with `whole` integer ones to Q0.15."""
    y = _two_over_one_plus(exponential(-abs(SHORTS), whole + 1, 16)) - 2**13
    return (np.sign(SHORTS) * times_power(y, 2, 16)).astype(np.int16)


def sampled(function: Callable[[Any], Any], x: Coding, y: Coding) -> Levels:
    """A function of float32, at each of the 8-bit levels of `x`."""
    reals = function(x.single * (levels_of(x) - x.zero).astype(np.float32))
    return nearest(np.clip(reals * (1 / y.single), -1024, 1024)) + y.zero


def interpolated(function: Callable[[Any], Any], scale: Any, zero: int, out_scale: Any) -> Levels:
    """A function of 16 bits, as 512 straight pieces. It is sampled in the type of `scale`."""
    real = type(scale)
    first, last = (scale * real(end - zero) for end in (-(2**15), 2**15 - 1))
    gain = 2**16 / (out_scale * (2**15 - 1) - out_scale * -(2**15))
    step = (last - first) / 512
    knots = first + np.arange(513, dtype=real) * step

    def at(places: Any) -> Any:
        return np.clip(function(places) * gain, -1e30, 1e30)

    # Each knot moves so as to share its piece's error with the piece's middle.
    starts = nearest(at(knots[:-1]))
    errors = nearest((at(knots[1:]) + starts) / 2) - nearest(at(knots[:-1] + step / 2))
    heights = np.append(starts - nearest(errors / 2), nearest(at(np.array([last]))))
    heights = np.clip(heights, -(2**15), 2**15 - 1).astype(np.int64)
    piece, offset = np.divmod(SHORTS + 2**15, 128)
    slopes = np.diff(heights).astype(np.int16)
    return (heights[piece] + ((slopes[piece] * offset + 64) >> 7)).astype(np.int16)


def hard_swish(x: Coding, y: Coding) -> Levels:
    """In 16-bit arithmetic: `x` on the output's scale, times a ramp from 0 to 1."""
    fine, fine_scale = (levels_of(x) - x.zero) << 7, x.single / 128
    multiplier, shift = fixed_point(fine_scale / np.float32(3 / 2**15))
    places = 31 - int(shift)
    ramp = product(times_power(fine, max(places - 1, 0), 16), short_multiplier(multiplier), 16)
    ramp = (times_power(ramp, min(places, 1), 16) + 2**15) >> 1
    multiplier, shift = fixed_point(fine_scale / y.single)
    full = ramp * product(fine, short_multiplier(multiplier), 16)
    return times_power(np.sign(full) * (abs(full) >> 15), 31 - int(shift)) + y.zero


# LiteRT's knots of `2**16 * sigmoid(i / 24)` lie a little above the curve, by these amounts.
_KNOT_LIFTS = (
    "0110101011111111111111111111221112121111111211111111111111111111"
    "1011101011111111111110111100011001111101000110111011101100010011"
    "0101001100011010111110111100110010000001010001000110101001110000"
    "0111001101101010101001011011001100110001100001110000011111000001"
)


def _sigmoid_pieces(x: Coding, shifts: tuple[int, ...], fine: int) -> tuple[Levels, Levels, Levels]:
    """The sign, whether the knots have run out, and the sigmoid's height with `fine` more bits."""
    if x.exponent is not None and x.exponent + 12 in shifts:
        places = SHORTS * (3 << x.exponent + 12)
    else:
        gain, shift = min(x.scale * 3 * 2**12, 2**31), 0
        while gain <= (2**15 - 1) / 2 and shift <= 30:
            gain, shift = 2 * gain, shift + 1
        places = (SHORTS * int(gain) + (1 << shift >> 1)) >> shift
    knots = np.floor(2**16 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64)
    knots += [int(digit) for digit in _KNOT_LIFTS]
    piece, offset = np.divmod(abs(places), 1 << fine)
    inside = np.minimum(piece, 254)
    return places < 0, piece > 254, (knots[inside] << fine) + offset * np.diff(knots)[inside]


def short_sigmoid(x: Coding) -> Levels:
    is_negative, is_beyond, height = _sigmoid_pieces(x, (0,), 9)
    height = np.where(is_beyond, (2**15 - 1) << 10, height)
    return (np.where(is_negative, 2**25 - 1 - height, height) + 2**9) >> 10


def short_tanh(x: Coding) -> Levels:
    """As `2 * sigmoid(2 * x) - 1`."""
    is_negative, is_beyond, height = _sigmoid_pieces(x, (0, 1), 8)
    height = np.where(is_beyond, (2**16 - 1) << 8, height) - 2**23
    return (np.where(is_negative, -1 - height, height) + 2**7) >> 8
