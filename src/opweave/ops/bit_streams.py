"""Counter-based generators whose state is an ordinary tensor."""

from typing import Any, Literal

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import Indices, Op, Static, TensorType, dims, dtypes, register
from opweave.kernels import Array, Kernels
from opweave.ops.positions import iota
from opweave.ops.randomness import WORD, philox

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


def _threefry(counter: list[Any], key: list[Any]) -> list[Array]:
    """Threefry 2x32 with 20 rounds, by Salmon et al."""
    keys = [*key, key[0] ^ key[1] ^ 0x1BD11BDA]
    a, b = ((word + part) & WORD for word, part in zip(counter, key, strict=True))
    for group in range(1, 6):
        for turn in _ROTATIONS[(group - 1) % 2]:
            a = (a + b) & WORD
            b = (((b << turn) & WORD) | (b >> (32 - turn))) ^ a
        a, b = (a + keys[group % 3]) & WORD, (b + keys[(group + 1) % 3] + group) & WORD
    return [a, b]


@register("RandomBits")
class RandomBits(Op):
    """The next state, and `count` random words. All are 32-bit words, held in i64.

    A state is two words of key and two of counter, the low one first. Philox takes two more as
    the top of its counter, or else uses the key for that.

    >>> state, words = ops.random_bits(np.zeros(4, np.int64), 2, "threefry")
    >>> print(state.constant, hex(words.constant[0]))
    [0 0 1 0] 0x6b200159
    """

    algorithm: Literal["philox", "threefry"] = "philox"

    def infer(self, state: TensorType, count: TensorType) -> list[TensorType]:
        lengths = [4, 6] if self.algorithm == "philox" else [4]
        if state.dtype != dtypes.i64 or not any(state.shape.admits([n]) for n in lengths):
            raise ValidationError(f"state must be i64 with a length in {lengths}, but is {state}")
        count.expect_single("count", "integer")
        if dims.upper(count.sizes[0]) < 0:
            raise ValidationError(f"count must not be negative, but is {count.sizes[0]}")
        return [state.with_shape(state.shape), state.with_shape(count.sizes)]

    def infer_unranked(self, *inputs: TensorType) -> list[TensorType]:
        return [TensorType(dtypes.i64, [None])] * 2

    def compute(self, k: Kernels, state: Indices, count: Static) -> list[Array]:
        xp, width = k.xp, 4 if self.algorithm == "philox" else 2
        words = [state[i : i + 1] for i in range(state.shape[0])]
        blocks = -(-count[0] // width)

        def counter(steps: Any) -> list[Array]:
            low = words[2] + steps
            return [low & WORD, (words[3] + (low >> 32)) & WORD]

        key, each = words[:2], counter(k.cast(iota(k, blocks), np.int64))
        drawn = philox([*each, *(words[4:] or key)], key) if width == 4 else _threefry(each, key)
        return [
            xp.concat([*key, *counter(blocks), *words[4:]]),
            xp.reshape(xp.stack(drawn, axis=1), (blocks * width,))[: count[0]],
        ]
