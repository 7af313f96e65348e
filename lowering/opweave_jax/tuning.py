"""XLA's settings for a CPU. JAX takes them only for a call from outside every trace."""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax

from opweave import Graph
from opweave_jax.batches import largest_bytes
from opweave_jax.library import is_tracing

_SETTINGS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_llvm_disable_expensive_passes": True,
}

# Loops over values up to this size end before a second thread has woken to help.
_MAX_UNSHARED_BYTES = 1 << 18
_UNSHARED_LOOPS = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def tuned_jit(function: Callable[..., Any], graph: Graph) -> Callable[..., Any]:
    """`jax.jit(function)`, for a function that runs `graph`."""
    plain = jax.jit(function)
    if jax.default_backend() != "cpu":
        return plain

    @functools.cache
    def tuned() -> Callable[..., Any]:
        wanted = _SETTINGS | (_UNSHARED_LOOPS if _is_small(graph) else {})
        return jax.jit(function, compiler_options=dict(filter(_is_ours_to_set, wanted.items())))

    return lambda *arguments: (plain if is_tracing() else tuned())(*arguments)


def _is_small(graph: Graph) -> bool:
    has_bodies = any(node.op.bodies for node in graph.nodes)
    return not has_bodies and largest_bytes(graph) <= _MAX_UNSHARED_BYTES


@functools.cache
def _is_ours_to_set(setting: tuple[str, Any]) -> bool:
    """Not if the user has chosen, nor if this release of XLA has dropped it."""
    try:
        jax.jit(lambda: None).lower().compile(dict([setting]))
    except jax.errors.JaxRuntimeError:
        return False
    return setting[0] not in os.environ.get("XLA_FLAGS", "")
