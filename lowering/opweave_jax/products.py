"""Matrix products at a stated precision."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from opweave import Array

Precision: TypeAlias = Literal["exact", "fast"]


def as_lax(precision: Precision) -> lax.Precision:
    return lax.Precision.HIGHEST if precision == "exact" else lax.Precision.DEFAULT


def in_bfloat16(precision: Precision) -> bool:
    """Whether operands are to be rounded here. An accelerator chooses for itself."""
    return precision == "fast" and _cpu_has_bfloat16()


@functools.cache
def _cpu_has_bfloat16() -> bool:
    features = Path("/proc/cpuinfo")
    return jax.default_backend() == "cpu" and features.exists() and "bf16" in features.read_text()


def rearranged(rearrange: Callable[[Array], Array], x: Array, precision: Precision) -> Array:
    """`rearrange(x)` for a product, which takes half the copying if `x` can be rounded first."""
    if not in_bfloat16(precision):
        return rearrange(x)
    # As integers, because XLA would widen bfloat16 again to move it.
    return rearrange(_rounded(x).view(np.uint16)).view(jnp.bfloat16)


def matmul(a: Array, b: Array, precision: Precision) -> Array:
    """Bytes are summed in 32 bits."""
    total: Any = np.int32 if b.dtype == np.int8 else b.dtype
    if total == np.float32 and in_bfloat16(precision):
        a, b = _rounded(a), b.astype(jnp.bfloat16)
    product = functools.partial(jnp.matmul, preferred_element_type=total)
    as_asked = functools.partial(product, precision=as_lax(precision))
    if a.dtype == np.float32 and (b.ndim == 1 or 1 in (a.shape[-2], b.shape[-1])):
        # A CPU's default is float32 too, and there "highest" sums a vector's terms one by one.
        on_cpu = functools.partial(product, precision=lax.Precision.DEFAULT)
        return lax.platform_dependent(a, b, cpu=on_cpu, default=as_asked)
    return as_asked(a, b)


@jax.custom_jvp
def _rounded(x: Array) -> Array:
    """`x` in bfloat16. Ties go away from zero, which takes half the steps of XLA's conversion."""
    if x.dtype != np.float32:
        return x.astype(jnp.bfloat16)
    bits = jnp.where(x != x, np.float32("nan"), x).view(np.uint32)
    return ((bits + 0x8000) >> 16).astype(np.uint16).view(jnp.bfloat16)


_rounded.defjvps(lambda tangent, *_: tangent.astype(jnp.bfloat16))
