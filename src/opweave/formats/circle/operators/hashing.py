"""Locality-sensitive hashing, on FarmHash's 64-bit fingerprints of up to 64 bytes."""

from typing import Any

import numpy as np

from opweave import limits, ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.circle.operators.bits import reread
from opweave.formats.circle.registry import Layer, converter
from opweave.formats.circle.schema import enumeration
from opweave.formats.importing import size_of, vector_of
from opweave.ir import Shape, Value

_KINDS = enumeration("LSHProjectionType")
_K1, _K2 = 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_BYTE = np.dtype(np.uint8)
_SEED_BYTES, _LONGEST_KEY = 4, 64


def _word(number: int) -> Any:
    return ops.constant(np.uint64(number))


def _turned(x: Value, bits: int) -> Any:
    return ops.bitwise_right_shift(x, bits) | ops.bitwise_left_shift(x, 64 - bits)


def _mixed(u: Value, v: Value, factor: Value) -> Any:
    x = u
    for _ in range(2):
        x = (x ^ v) * factor
        x = x ^ ops.bitwise_right_shift(x, 47)
    return x * factor


def _fingerprint(keys: Value, length: int) -> Any:
    """One u64 for each run of `length` bytes along the last axis."""

    def at(start: int, size: int = 8) -> Any:
        places = np.arange(start, start + size) % length
        return ops.convert(reread(ops.gather(keys, places, -1), np.dtype(f"u{size}")), np.uint64)

    factor, k2 = _word(_K2 + 2 * length), _word(_K2)
    if length < 8:
        return _mixed(at(0, 4) * 8 + length, at(-4, 4), factor)
    if length <= 16:
        a, b = at(0) + k2, at(-8)
        return _mixed(_turned(b, 37) * factor + a, (_turned(a, 25) + b) * factor, factor)

    def absorb(a: Value, b: Value, c: Value, d: Value, salt: Value) -> tuple[Any, Any]:
        folded = _turned(a + b, 43) + _turned(c, 30) + d
        return folded, _mixed(folded, a + _turned(b + salt, 18) + c, factor)

    first = at(0) * (k2 if length > 32 else _word(_K1))
    folded, result = absorb(first, at(8), at(-8) * factor, at(-16) * k2, k2)
    if length > 32:
        late = (folded + at(-32)) * factor, (result + at(-24)) * factor
        _, result = absorb(at(16) * factor, at(24), *late, first)
    return result


@converter("LSH_PROJECTION", "LSHProjectionOptions")
def lsh_projection(layer: Layer, seeds: Value, rows: Value, weights: Value | None = None) -> Any:
    """A seed's bit is the sign of the weighted sum of the rows' fingerprints under that seed."""
    kind = _KINDS.get(layer.options.type, layer.options.type)
    seeds.type.expect("the seeds", "float", rank=2)
    (functions, bits), count = seeds.shape.static, size_of(rows, 0)
    if kind not in ("DENSE", "SPARSE") or bits > 32 or seeds.dtype != np.float32:
        raise ValidationError(f"cannot make a projection of type {kind} with seeds {seeds.type}")
    size = Shape(rows.shape[1:]).size if rows.type.ndim else None
    width = size * rows.dtype.itemsize if isinstance(size, int) else 0
    if not 0 < width <= _LONGEST_KEY - _SEED_BYTES:
        raise UnsupportedError(f"rows must have a fixed size of 1 to 60 bytes, but are {rows.type}")
    parts = [
        ops.reshape(reread(seeds, _BYTE), [functions, bits, 1, _SEED_BYTES]),
        ops.reshape(reread(rows, _BYTE), [-1, width]),
    ]
    spread = [ops.broadcast(x, vector_of(functions, bits, count, x.shape[-1])) for x in parts]
    prints = _fingerprint(ops.concat(spread, -1), _SEED_BYTES + width)
    terms = ops.convert(ops.bit_cast(prints, np.int64), np.float64)
    terms = terms * ops.convert(weights, np.float64) if weights else terms
    signs = ops.convert(ops.reduce_sum(terms, [2]) > 0, np.int32)
    if kind == "DENSE":
        return ops.reshape(signs, [-1])
    # Each function's bits make one number, in a range of its own.
    limits.spend_bytes(functions * 16)
    places, offsets = 1 << np.arange(bits)[::-1], np.arange(functions) << bits
    return ops.reduce_sum(signs * places.astype(np.int32), [1]) + offsets.astype(np.int32)
