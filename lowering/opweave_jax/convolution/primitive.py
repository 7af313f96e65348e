"""The primitive, and its rules for JAX's transformations.

A `custom_vjp` would rule out forward mode, and a choice of method while tracing would come before
`vmap` has set the batch and before `jax.export` has set the platform.
"""

import functools
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from opweave import Array
from opweave_jax.convolution.cpu import method_for_cpu
from opweave_jax.convolution.form import Form, Native

Part: TypeAlias = Literal["data", "filters", "result"]

_CONVOLVE = Primitive("convolve")
"""Gives the `wanted` part of a `Form` from the other two, in the order of `Part`."""


def convolve(data: Array, filters: Array, form: Form) -> Array:
    if jax.sharding.get_abstract_mesh().manual_axes:
        # Inside `shard_map` both must vary over the same axes, and a sum varies as its terms do.
        zero = lax.full_like(data, 0, shape=()) + lax.full_like(filters, 0, shape=())
        data, filters = data + zero, filters + zero
    return _CONVOLVE.bind(data, filters, form=form, wanted="result")


def _given(wanted: Part) -> list[Part]:
    return [part for part in get_args(Part) if part != wanted]


def _natively(a: Array, b: Array, *, form: Form, wanted: Part) -> Array:
    return getattr(Native(form), wanted)(a, b)


def _on_cpu(a: Array, b: Array, *, form: Form, wanted: Part) -> Array:
    filters = {"data": a.shape, "filters": form.filters_shape(a, b), "result": b.shape}[wanted]
    batch = b.shape[0] if wanted == "data" else a.shape[0]
    if wanted != "result" or form.weights != "compiled":
        # Rounding and transposing on each call would cost more than bfloat16 saves.
        form = form._replace(precision="exact")
    method = method_for_cpu(form, batch, filters[-2], filters[-1] // form.groups)
    return getattr(method, wanted)(a, b)


def _abstract(a: Any, b: Any, *, form: Form, wanted: Part) -> Any:
    shape = getattr(form, f"{wanted}_shape")(a, b)
    return a.update(shape=shape, weak_type=False)


def _transpose(slot: int, cotangent: Array, a: Any, b: Any, *, form: Form, wanted: Part) -> Array:
    parts = dict(zip(_given(wanted), (a, b), strict=True)) | {wanted: cotangent}
    linear = _given(wanted)[slot]
    return _CONVOLVE.bind(*map(parts.get, _given(linear)), form=form, wanted=linear)


def _batched(
    operands: Sequence[Array], axes: Sequence[int | None], *, form: Form, wanted: Part
) -> tuple[Array, int]:
    """The mapped axis joins the batch if the filters are shared, and otherwise the groups."""
    pairs = list(zip(operands, axes, strict=True))
    count = next(x.shape[axis] for x, axis in pairs if axis is not None)
    shares_filters = wanted != "filters" and axes[_given(wanted).index("filters")] is None
    at = 0 if shares_filters else len(form.sizes) + 1

    def joined(x: Array, axis: int | None) -> Array:
        if axis is None and shares_filters:
            return x
        x = jnp.moveaxis(batching.bdim_at_front(x, axis, count), 0, at)
        return lax.collapse(x, at, at + 2)

    if not shares_filters:
        form = form._replace(groups=count * form.groups, weights="given")
    whole = _CONVOLVE.bind(*(joined(*pair) for pair in pairs), form=form, wanted=wanted)
    each = whole.shape[at] // count if count else 0
    return whole.reshape(*whole.shape[:at], count, each, *whole.shape[at + 1 :]), at


@functools.partial(jax.jit, static_argnames=["form", "wanted"])
def _jitted(a: Array, b: Array, *, form: Form, wanted: Part) -> Array:
    return _CONVOLVE.bind(a, b, form=form, wanted=wanted)


def _eagerly(a: Array, b: Array, **params: Any) -> Array:
    with jax.disable_jit(False):
        return _jitted(a, b, **params)


_CONVOLVE.def_impl(_eagerly)
_CONVOLVE.def_abstract_eval(_abstract)
ad.defbilinear(_CONVOLVE, functools.partial(_transpose, 0), functools.partial(_transpose, 1))
batching.primitive_batchers[_CONVOLVE] = _batched
mlir.register_lowering(_CONVOLVE, mlir.lower_fun(_natively, multiple_results=False))
mlir.register_lowering(_CONVOLVE, mlir.lower_fun(_on_cpu, multiple_results=False), "cpu")
