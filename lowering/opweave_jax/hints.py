"""Identities that steer how XLA compiles for a CPU. Other platforms never see them.

XLA drops a barrier before it fuses and schedules. To reach those stages, a hint is spelled as a
condition that XLA cannot see to be true, but that LLVM can, so that it costs nothing in the end.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jax.interpreters import ad, mlir

from opweave import Array
from opweave_jax.markers import marker

# Not 64-bit types, since a hint is lowered after their scope has closed.
_DIVISIBLE = {"float32", "int8", "int16", "int32", "uint8", "uint16", "uint32"}


def _hint(on_cpu: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """A primitive whose derivatives have the hint too."""
    primitive = marker(on_cpu.__name__)
    ad.deflinear2(primitive, lambda cotangent, _: [primitive.bind(cotangent)])
    mlir.register_lowering(primitive, mlir.lower_fun(on_cpu, multiple_results=False), "cpu")
    return primitive.bind


@_hint
def apart(x: Array) -> Array:
    """`x`, which XLA cannot simplify away, as when it folds a transpose into a slower product."""
    return lax.optimization_barrier(x)


@_hint
def stored(x: Array) -> Array:
    """`x`, computed once. XLA repeats cheap work for each reader, but never a division."""
    if x.dtype.name not in _DIVISIBLE:
        return x
    return lax.div(x, lax.select(_always(x), lax.full_like(x, 1), lax.full_like(x, 2)))


def after(x: Array, other: Array) -> Array:
    """`x`, on which XLA cannot start before it has `other`. For use in a CPU's lowering only.

    XLA would do at once all that a backward pass can do without the cotangent, and keep it.
    """
    if 0 in other.shape:
        return x
    return jnp.where(_always(other[(0,) * other.ndim]), x, jnp.zeros_like(x))


def _always(x: Array) -> Array:
    return (x | 1) != 0 if jnp.issubdtype(x.dtype, jnp.integer) else (x == x) | (x != x)
