"""Running the parts of a batch side by side on a CPU.

Within one call, XLA's threads meet again after each op, and leave the small ops to one of them.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp

from opweave import Array
from opweave_jax.batches import Function
from opweave_jax.library import is_tracing

_MAX_STREAMS = 8  # each has working memory of its own


def side_by_side(function: Function, rows: int) -> Function:
    """For a jitted function of independent rows, which gives its results and its broken rule."""
    count = max(n for n in range(1, min(_cores(), _MAX_STREAMS) + 1) if rows % n == 0)
    if count == 1 or jax.default_backend() != "cpu":
        return function
    size, is_compiled = rows // count, False

    def finished(part: Sequence[Array]) -> Any:
        return jax.block_until_ready(function({}, part))

    def call(supplies: Any, arrays: Sequence[Array]) -> Any:
        nonlocal is_compiled
        # Supplied weights would be prepared once for each part.
        if supplies or is_tracing():
            return function(supplies, arrays)
        parts = [[x[start : start + size] for x in arrays] for start in range(0, rows, size)]
        # Otherwise each thread would compile the same program.
        first = [] if is_compiled else [finished(parts.pop(0))]
        is_compiled = True
        with ThreadPoolExecutor(count) as pool:
            results, broken = zip(*first, *pool.map(finished, parts), strict=True)
        joined = [jnp.concatenate(each) for each in zip(*results, strict=True)]
        return joined, None if broken[0] is None else max(broken)

    return call


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
