"""Functions whose derivatives are ours to state."""

import functools
import math
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.interpreters import ad

from opweave import Array, UnsupportedError
from opweave_jax.hints import apart, stored
from opweave_jax.markers import marker
from opweave_jax.products import Precision, in_bfloat16, matmul
from opweave_jax.symbols import nominal


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def clip(x: Array, low: float | None, high: float | None) -> Array:
    """A clip whose derivative is one comparison, and is zero at the limits."""
    x = x if low is None else jnp.maximum(x, np.asarray(low, x.dtype))
    return x if high is None else jnp.minimum(x, np.asarray(high, x.dtype))


@clip.defjvp
def _clip_jvp(
    low: float | None, high: float | None, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    # Read off the result, which the next layer's backward pass keeps anyway.
    y, tangent = stored(clip(primals[0], low, high)), tangents[0]
    for limit in (low, high) if jnp.issubdtype(y.dtype, jnp.floating) else ():
        if limit is not None:
            at_limit = lax.eq(y, lax.full_like(y, limit))
            tangent = lax.select(at_limit, lax.full_like(tangent, 0), tangent)
    return y, tangent


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def softmax(x: Array, axis: int) -> Array:
    """A softmax whose derivative needs only the result, and none of the steps to it."""
    return jax.nn.softmax(x, axis)


@softmax.defjvp
def _softmax_jvp(axis: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    y, (tangent,) = softmax(primals[0], axis), tangents
    return y, y * (tangent - (y * tangent).sum(axis, keepdims=True))


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def product(a: Array, b: Array, precision: Precision) -> Array:
    """`a @ b`. With many rows, the backward pass transposes `b`'s gradient and not the rows."""
    return matmul(a, b, precision)


@functools.partial(product.defjvp, symbolic_zeros=True)
def _product_jvp(precision: Precision, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (a, b), (of_a, of_b), terms = primals, tangents, []
    # A backward pass transposes operands, which a CPU does slowly in bfloat16.
    of_terms = "exact" if in_bfloat16(precision) else precision
    if not isinstance(of_a, SymbolicZero):
        terms.append(matmul(of_a, b, of_terms))
    if not isinstance(of_b, SymbolicZero):
        is_tall = math.prod(map(nominal, a.shape[:-1])) >= 512
        terms.append(matmul(a, apart(of_b.mT).mT if is_tall else of_b, of_terms))
    # Or XLA would sum a residual chain's cotangents all over again for each transposed copy.
    return product(a, b, precision), stored(functools.reduce(lax.add, terms))


@jax.custom_jvp
def straight_through(value: Array, surrogate: Array) -> Array:
    """`value`, with the derivative of `surrogate`."""
    return value


@straight_through.defjvp
def _straight_through_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    # Calling itself keeps the rule in force for higher derivatives.
    return straight_through(*primals), tangents[1]


def forward_only(x: Array, place: str) -> Array:
    """`x`, with a clear refusal in place of JAX's own if a backward pass comes this way."""
    return _FORWARD_ONLY.bind(x, place=place) if jnp.issubdtype(x.dtype, jnp.floating) else x


def _refuse(*_: object, place: str) -> NoReturn:
    raise UnsupportedError(
        f"{place}: a reverse-mode gradient needs a bound on the number of iterations; "
        "give one with lower(graph, max_iterations=N)"
    )


_FORWARD_ONLY = marker("forward_only")
ad.deflinear2(_FORWARD_ONLY, _refuse)
