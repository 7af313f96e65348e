"""Constants that XLA gets to see.

Newer JAX passes all but the smallest as arguments, and then XLA rearranges weights on each call.
"""

import dataclasses
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import mlir
from numpy.typing import NDArray

from opweave import Array

Weights: TypeAlias = Literal["compiled", "prepared", "given"]
"""How a program has its weights: compiled in, so that work on them alone is done once; as arguments
that the passes have laid out; or as the caller's arguments, laid out as in the file."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Held:
    """An array that hashes by identity, as a primitive's parameter must."""

    array: NDArray[Any]


def embedded(array: NDArray[Any]) -> Array:
    return _EMBED.bind(held=_Held(array))


_EMBED = Primitive("embed")
_EMBED.def_impl(lambda held: jnp.asarray(held.array))
_EMBED.def_abstract_eval(lambda held: jax.core.ShapedArray(held.array.shape, held.array.dtype))
mlir.register_lowering(_EMBED, lambda context, held: [mlir.ir_constant(held.array)])
