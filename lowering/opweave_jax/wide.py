"""Keeping 64-bit values exact without touching JAX's global flags.

Tracing always happens under a scoped `jax.enable_x64`. A call only needs that scope if 64-bit
arrays cross its boundary, or if a derivative is to be taken in float64.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from opweave import Array, Graph
from opweave.ir import dtypes
from opweave.passes.weights import Supplied, with_bodies
from opweave_jax.library import is_traced


def with_wide_types(function: Callable[..., Any], graph: Graph) -> Callable[..., Any]:
    """The jitted `function` of `graph`, made safe for whatever 64-bit values the graph has."""
    nodes = [node for part in with_bodies(graph) for node in part.nodes]
    supplied = (node.outputs[0] for node in nodes if isinstance(node.op, Supplied))
    if any(value.dtype == dtypes.f64 for node in nodes for value in node.outputs):
        return _scoped(_with_scoped_derivatives(function))
    if any(value.dtype.itemsize == 8 for value in supplied):
        return _scoped(function)
    if not any(value.dtype.itemsize == 8 for value in graph.inputs):
        return function
    scoped = _scoped(function)

    def call(supplies: Any, arrays: Sequence[Array]) -> Any:
        # JAX's own arrays mostly come in 32 bits, and entering the scope is slow.
        is_wide = any(array.dtype.itemsize == 8 for array in arrays)
        return (scoped if is_wide else function)(supplies, arrays)

    return call


def _scoped(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        # A tracer may call itself float32 and still hold a Python float, which the scope widens.
        if traced := {i: x for i, x in enumerate(leaves) if is_traced(x) and x.dtype.itemsize < 8}:
            settled = jax.device_put(traced)
            arguments = jax.tree.unflatten(structure, map(settled.get, range(len(leaves)), leaves))
        return _in_scope(function)(*arguments)

    return call


def _with_scoped_derivatives(function: Callable[..., Any]) -> Callable[..., Any]:
    """Derivatives, and the backward pass above all, are traced when the scope is long gone."""

    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        if not any(map(is_traced, leaves)):
            return function(*arguments)

        def flat(*leaves: Array) -> list[Array]:
            return jax.tree.leaves(function(*jax.tree.unflatten(structure, leaves)))

        results = jax.tree.structure(jax.eval_shape(function, *arguments))
        return jax.tree.unflatten(results, _SCOPED.bind(*leaves, function=flat))

    return call


_SCOPED = Primitive("with_64_bits")
"""Calls a `function` of arrays. Whatever JAX makes of that is another such call."""


def _call(*arrays: Array, function: Callable[..., Any]) -> Any:
    return function(*arrays)


def _abstract(*types: Any, function: Callable[..., Any]) -> Any:
    return jax.make_jaxpr(function)(*types).out_avals


def _of_some(function: Callable[..., Any], arrays: Sequence[Array], chosen: list[int]) -> Any:
    """`function` of the `chosen` arguments alone, giving its real results alone."""

    def of_some(*some: Array) -> list[Array]:
        given = dict(zip(chosen, some, strict=True))
        return list(filter(_is_real, function(*map(given.get, range(len(arrays)), arrays))))

    return of_some


def _is_real(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.floating))


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, function: Callable[..., Any]) -> Any:
    moving = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]

    def derivative(*arrays: Array) -> Any:
        at, along = tuple(arrays[i] for i in moving), arrays[len(primals) :]
        return jax.jvp(_of_some(function, arrays[: len(primals)], moving), at, along)[1]

    results = _SCOPED.bind(*primals, function=function)
    slopes = iter(_SCOPED.bind(*primals, *(tangents[i] for i in moving), function=derivative))
    zeros = (ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results)
    return results, [next(slopes) if _is_real(zero.aval) else zero for zero in zeros]


def _transpose(cotangents: Sequence[Any], *operands: Any, function: Callable[..., Any]) -> Any:
    linear = [i for i, operand in enumerate(operands) if ad.is_undefined_primal(operand)]
    zeros = {i: ad.Zero(operands[i].aval) for i in linear}

    def backward(*arrays: Array) -> Any:
        pull = jax.vjp(_of_some(function, arrays[:count], linear), *(arrays[i] for i in linear))[1]
        return pull(list(arrays[count:]))

    count = len(operands)
    arrays = map(ad.instantiate_zeros, [*map(zeros.get, range(count), operands), *cotangents])
    pulled = dict(zip(linear, _SCOPED.bind(*arrays, function=backward), strict=True))
    return [pulled.get(i) for i in range(count)]


def _batched(arrays: Sequence[Array], axes: Sequence[Any], *, function: Callable[..., Any]) -> Any:
    results = _SCOPED.bind(*arrays, function=jax.vmap(function, tuple(axes)))
    return results, [0] * len(results)


def _in_scope(rule: Callable[..., Any]) -> Callable[..., Any]:
    def scoped(*arguments: Any, **params: Any) -> Any:
        with jax.enable_x64(True):
            return rule(*arguments, **params)

    return scoped


_SCOPED.multiple_results = True
_SCOPED.def_impl(_in_scope(_call))
_SCOPED.def_abstract_eval(_in_scope(_abstract))
ad.primitive_jvps[_SCOPED] = _in_scope(_jvp)
ad.primitive_transposes[_SCOPED] = _in_scope(_transpose)
batching.primitive_batchers[_SCOPED] = _in_scope(_batched)
mlir.register_lowering(_SCOPED, _in_scope(mlir.lower_fun(_call)))
