"""JAX as an array library: 64-bit types, tracers and control flow."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import find_top_trace
from numpy.typing import DTypeLike, NDArray

from opweave import Array, EvaluationError, Kernels
from opweave.kernels.types import Branch, Step
from opweave_jax.checks import Checks, enforce
from opweave_jax.constants import Weights, embedded
from opweave_jax.derivatives import forward_only
from opweave_jax.products import Precision

_ALWAYS_EMBEDDED_BYTES = 1024


class NeedsDataError(EvaluationError):
    """A trace cannot go on without the value of an array."""


def is_traced(x: object) -> bool:
    return isinstance(x, jax.core.Tracer)


with jax.core.eval_context():
    _NO_TRACE = find_top_trace(())


def is_tracing() -> bool:
    """Whether the caller is inside any of JAX's transformations, even with concrete arrays."""
    return find_top_trace(()) is not _NO_TRACE


class JaxLibrary(Kernels):
    """The portable kernels, made to work under JAX's transformations."""

    traces = True

    def __init__(
        self,
        xp: Any = jnp,
        device: Any = None,
        precision: Precision = "exact",
        weights: Weights = "given",
    ) -> None:
        # No device is named: JAX moves new arrays to wherever the other operands are.
        super().__init__(xp)
        self.weights = weights
        self.precision = precision
        self.checks = Checks()
        self._caller_has_x64 = bool(jax.enable_x64.value)
        self._nodes: list[object] = []

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        products = "highest" if self.precision == "exact" else "default"
        with super().scope(), jax.enable_x64(True), jax.default_matmul_precision(products):
            yield

    @contextlib.contextmanager
    def step(self, node: object) -> Iterator[None]:
        self._nodes.append(node)
        try:
            with jax.named_scope(re.sub(r"[^\w.-]+", "_", str(node), flags=re.ASCII)[:80]):
                yield
        finally:
            self._nodes.pop()

    def finish(self, results: list[Array]) -> list[Array]:
        results = super().finish(results)
        with jax.enable_x64(self._caller_has_x64):
            return enforce(self.checks.rules, self.checks.broken, results)

    def require(self, holds: Array, values: Array, rule: str) -> None:
        if is_traced(holds):
            self.checks.record(holds, ": ".join([*map(str, self._nodes), rule]))
        else:
            super().require(holds, values, rule)

    def dtype(self, dtype: DTypeLike) -> Any:
        return np.dtype(dtype)

    def from_host(self, array: NDArray[Any]) -> Array:
        is_large = array.nbytes > _ALWAYS_EMBEDDED_BYTES
        if self.weights == "compiled" and is_large and array.itemsize < 8:
            return embedded(array)
        return jnp.asarray(array, dtype=array.dtype)

    def reinterpret(self, x: Array, dtype: DTypeLike) -> Array:
        return lax.bitcast_convert_type(x, np.dtype(dtype))

    def is_known(self, x: Array) -> bool:
        return not is_traced(x)

    def to_host(self, x: Array) -> NDArray[Any]:
        # Under an eager `grad`, a tracer has its value once its tangent is dropped.
        if is_traced(x) and is_traced(x := lax.stop_gradient(x)):
            raise NeedsDataError(
                "a size here depends on the data, which is unknown inside a JAX trace. Call the "
                "model outside jit, vmap and scan; pass an input that decides a shape as a NumPy "
                "array; or use lower(graph, padded=True) for the padded form of NonZero, NMS and "
                "the like"
            )
        return np.asarray(x)

    def as_index(self, x: Array) -> Array:
        # 32 bits are faster, and they survive a backward pass, which runs outside `scope`.
        found, narrow = np.iinfo(x.dtype), np.iinfo(np.int32)
        if found.max > narrow.max:
            low, high = (self.like(end, x) for end in (max(found.min, narrow.min), narrow.max))
            x = lax.clamp(low, x, high)
        return self.cast(x, np.int32)

    def stop_gradient(self, x: Array) -> Array:
        return lax.stop_gradient(x)

    def branch(self, condition: Array, then: Branch, otherwise: Branch) -> list[Array]:
        if not is_traced(condition):
            return super().branch(condition, then, otherwise)
        results: list[Array]
        self._carried, results = lax.cond(
            condition, self._checked(then), self._checked(otherwise), self._carried
        )
        return results

    def scan(
        self, step: Step, carry: list[Array], rows: list[Array], length: int
    ) -> tuple[list[Array], list[Array]]:
        def body(state: tuple[Array, list[Array]], row: list[Array]) -> tuple[Any, list[Array]]:
            carried, (carry, emits) = self._checked(step)(*state, row)
            return (carried, carry), emits

        state, stacked = lax.scan(body, (self._carried, carry), rows, length=length)
        self._carried, carry = state
        return carry, stacked

    def repeat_while(
        self, step: Callable[[list[Array]], list[Array]], carry: list[Array]
    ) -> list[Array]:
        def body(state: tuple[Array, list[Array]]) -> Any:
            return self._checked(step)(*state)

        start = (self._carried, carry)
        self._carried, carry = lax.while_loop(lambda state: state[1][0], body, start)
        place = ": ".join(map(str, self._nodes))
        return [forward_only(each, place) for each in carry]

    @property
    def _carried(self) -> Any:
        """What ops change on the side, which control flow must pass along."""
        return self.checks.broken, self.draws

    @_carried.setter
    def _carried(self, carried: Any) -> None:
        self.checks.broken, self.draws = carried

    def _checked(self, function: Callable[..., Any]) -> Callable[..., tuple[Array, Any]]:
        """`function` with `_carried` as a first argument and a first result."""

        def checked(carried: Array, *arguments: Any) -> tuple[Array, Any]:
            self._carried = carried
            results = function(*arguments)
            return self._carried, results

        return checked
