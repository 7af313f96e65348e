"""Random numbers, which follow from an op's seeds and from the key of a call."""

import math
import secrets
from typing import Any, Literal

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import DType, Indices, Interval, Op, Static, TensorType, dims, dtypes, register
from opweave.kernels import Array, Kernels
from opweave.ops.finding import SearchSorted
from opweave.ops.positions import expect_index_type, iota

KEY = "random#key"
"""The variable for the caller's key, two 32-bit words that change the numbers of every op."""

ENTROPY = "random#entropy"
"""The variable for a key that only the ops without seeds use. Without it they make their own."""

WORD = 0xFFFFFFFF
_UNIFORM_TYPES = "i32", "i64", "f16", "bf16", "f32", "f64"


def philox(counter: list[Any], key: list[Any]) -> list[Array]:
    """Philox 4x32-10, by Salmon et al. Words are held in int64, which every library has."""
    for _ in range(10):
        first, second = counter[0] * 0xD2511F53, counter[2] * 0xCD9E8D57
        high = (second >> 32) ^ counter[1] ^ key[0], (first >> 32) ^ counter[3] ^ key[1]
        counter = [word & WORD for word in (high[0], second, high[1], first)]
        key = [(key[0] + 0x9E3779B9) & WORD, (key[1] + 0xBB67AE85) & WORD]
    return counter


def _halves(seed: int) -> list[int]:
    return [seed & WORD, (seed >> 32) & WORD]


def _fraction(k: Kernels, bits: Array, digits: int, dtype: DType) -> Array:
    """The lowest `digits` bits, as a number from 0 up to 1."""
    return k.cast(bits & (2**digits - 1), dtype) * 2.0**-digits


class Random(Op):
    """An op that draws random numbers.

    With a seed, every call gives what OpenVINO's first call does. If both seeds are zero, every
    call gives new numbers. A lowered model's `key=` picks another sequence in either case, and a
    loop's body draws new numbers in each iteration.
    """

    global_seed: int = 0
    op_seed: int = 0

    pure = False

    @property
    def seeded(self) -> bool:
        return bool(self.global_seed or self.op_seed)

    def _follows_seeds(self, k: Kernels) -> bool:
        return self.seeded and KEY not in k.variables and not k.nesting

    def _words(self, k: Kernels, count: int) -> Array:
        """`count` random 32-bit words."""
        blocks = k.cast(iota(k, -(-count // 4)), np.int64)
        key: list[Any] = _halves(self.global_seed if self.seeded else secrets.randbits(64))
        draw = k.like(0, blocks)
        if not self._follows_seeds(k):
            draw = k.cast(k.place(k.draws), np.int64)
            k.draws = k.cast(draw + 1, np.int32)
        given = k.variables.get(KEY, None if self.seeded else k.variables.get(ENTROPY))
        if given is not None:
            words = k.cast(k.place(given), np.int64)
            key = [words[i] ^ half for i, half in enumerate(_halves(self.global_seed))]
        counter = [blocks, draw, *(k.xp.full_like(blocks, n) for n in _halves(self.op_seed))]
        return k.xp.reshape(k.xp.stack(philox(counter, key), axis=1), (-1,))[:count]


@register("RandomUniform", 8)
class RandomUniform(Random):
    """Numbers drawn evenly from `min_val` up to `max_val`, which have the `output_type`.

    Seeds give the numbers of TensorFlow's Philox or PyTorch's Mersenne Twister, as `alignment`
    says, on every call. Without seeds each call differs. A lowered model also takes `key=`.

    >>> drawn = ops.random_uniform([2, 3], np.int32(50), np.int32(100), np.int32, 80, 100)
    >>> print(ow.evaluate(ow.Graph([], [drawn]))[0])
    [[65 70 56]
     [59 82 92]]
    """

    output_type: DType
    alignment: Literal["tensorflow", "pytorch"] = "tensorflow"

    signature = "output_shape, min_val, max_val, output_type, global_seed, op_seed, alignment"
    settings = ("min_val", "max_val")

    def infer(self, output_shape: TensorType, *ends: TensorType) -> TensorType:
        output_shape.expect("output_shape", "integer", rank=1)
        wanted = dtypes.name(self.output_type)
        if wanted not in _UNIFORM_TYPES:
            allowed = ", ".join(_UNIFORM_TYPES)
            raise ValidationError(f"output_type must be one of {allowed}, but is {wanted}")
        for role, end in zip(self.settings, ends, strict=True):
            end.expect_single(role)
            if end.dtype != self.output_type:
                raise ValidationError(f"{role} must have the output_type {wanted}, but is {end}")
        if any(dims.upper(size) < 0 for size in output_shape.sizes):
            raise ValidationError(f"sizes must not be negative, but are {list(output_shape.sizes)}")
        return TensorType(self.output_type, output_shape.sizes)

    def infer_unranked(self, *inputs: TensorType) -> TensorType:
        return TensorType(self.output_type, None)

    def compute(
        self, k: Kernels, output_shape: Static, min_val: Indices, max_val: Indices
    ) -> Array:
        low, high = (k.xp.reshape(end, (1,)) for end in (min_val, max_val))
        k.require(low < high, high, "max_val must be greater than min_val")
        draw = self._reals if dtypes.is_float(self.output_type) else self._integers
        return k.xp.reshape(draw(k, math.prod(output_shape), low, high), output_shape)

    def bounds(self, k: Kernels, output_shape: Static, *ends: Interval) -> Interval:
        limits = (k.xp.reshape(end, ()) for end in (ends[0].lower, ends[1].upper))
        return Interval(*(k.xp.broadcast_to(end, output_shape) for end in limits))

    def _words(self, k: Kernels, count: int) -> Array:
        if self.alignment == "tensorflow" or not self._follows_seeds(k):
            return super()._words(k, count)
        twister = np.random.RandomState(self.global_seed & WORD)
        return k.from_host(twister.randint(0, 2**32, count, np.uint32).astype(np.int64))

    def _reals(self, k: Kernels, count: int, low: Array, high: Array) -> Array:
        bits = self._words(k, count * max(self.output_type.itemsize // 4, 1))
        if self.output_type == dtypes.f64 and count:
            bits = (bits[::2] << 32) | bits[1::2]
        digits = int(dtypes.float_info(self.output_type).nmant) + (self.alignment == "pytorch")
        fraction = _fraction(k, bits, digits, k.element_type(low))
        return k.xp.minimum(fraction * (high - low) + low, high)

    def _integers(self, k: Kernels, count: int, low: Array, high: Array) -> Array:
        low, high = (k.cast(end, np.int64) for end in (low, high))
        words = self._words(k, count * self.output_type.itemsize // 4)
        span = high - low
        if self.output_type == dtypes.i32 or not count:
            return words % span + low
        if self.alignment == "tensorflow":
            bits = (words[1::2] << 32) | words[::2]
        else:
            bits = k.xp.where(high <= WORD, words[:count], (words[::2] << 32) | words[1::2])
        return _unsigned_remainder(k, bits, span) + low


def _unsigned_remainder(k: Kernels, a: Array, b: Array) -> Array:
    """`a % b`, for int64 arrays that hold the bits of uint64 ones."""
    sign = -(2**63)
    quotient = k.xp.where(b > 0, ((a >> 1) & ~sign) // k.xp.where(b > 0, b, 1) * 2, 0)
    rest = a - quotient * b
    return k.xp.where((rest ^ sign) >= (b ^ sign), rest - b, rest)


@register("Multinomial", 13)
class Multinomial(Random):
    """Draw `num_samples` classes for each row of `probs`, which need not add up to one.

    Each is found in the row's running sum, at a float64 that RandomUniform gives for the same
    seeds. A row that has no class left to draw is an error.

    >>> drawn = ops.multinomial([[0.0, 1.0, 0.0]], 3, np.int32, True, False)
    >>> print(ow.evaluate(ow.Graph([], [drawn]))[0])
    [[1 1 1]]
    """

    convert_type: DType
    with_replacement: bool
    log_probs: bool

    signature = "probs, num_samples, convert_type, with_replacement, log_probs"

    def infer(self, probs: TensorType, num_samples: TensorType) -> TensorType:
        probs.expect("probs", "float", rank=2)
        num_samples.expect_single("num_samples", "integer")
        expect_index_type("convert_type", self.convert_type)
        (rows, classes), (count,) = probs.shape, num_samples.sizes
        if classes == 0:
            raise ValidationError(f"probs must have at least one class, but is {probs}")
        most = math.inf if self.with_replacement else dims.upper(classes)
        if dims.upper(count) < 0 or dims.lower(count) > most:
            raise ValidationError(f"cannot draw {count} samples from {classes} classes")
        return TensorType(self.convert_type, [rows, count])

    def infer_unranked(self, *inputs: TensorType) -> TensorType:
        return TensorType(self.convert_type, [None, None])

    def compute(self, k: Kernels, probs: Array, num_samples: Static) -> Array:
        xp, shape = k.xp, (probs.shape[0], *num_samples)
        if 0 in shape:
            return k.from_host(np.zeros(shape, np.int32))
        words = self._words(k, 2 * math.prod(shape))
        points = xp.reshape(_fraction(k, (words[::2] << 32) | words[1::2], 52, dtypes.f64), shape)
        probs = k.cast(k.stop_gradient(probs), np.float64)
        if not self.log_probs:
            k.require(probs >= 0, probs, "probs must not be negative")
            probs = xp.log(probs)
        if self.with_replacement:
            return self._classes(k, probs, points)

        def step(carry: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
            drawn = self._classes(k, carry[0], row[0][:, None])
            taken = iota(k, probs.shape[1]) == drawn
            return [xp.where(taken, -math.inf, carry[0])], [drawn[:, 0]]

        return k.scan(step, [probs], [points.mT], shape[1])[1][0].mT

    def _classes(self, k: Kernels, logits: Array, points: Array) -> Array:
        best = k.xp.max(logits, axis=1, keepdims=True)
        k.require(k.xp.isfinite(best), k.xp.exp(best), "each row needs a class that can be drawn")
        sums = k.xp.cumulative_sum(k.xp.exp(logits - best), axis=1)
        return k.as_index(SearchSorted(right_mode=True).compute(k, sums, points * sums[:, -1:]))
