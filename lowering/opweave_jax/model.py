"""`lower`, and the model that it returns."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, get_args

import jax
import numpy as np

from opweave import Array, EvaluationError, Graph, Outputs, Shape, ValidationError, evaluate
from opweave.ir import dtypes
from opweave.passes.real_interface import is_unscaled, with_float_io, with_float_state
from opweave.passes.shadows import needs_shadows, with_shadows
from opweave.passes.weights import Weight, find_weights, supply_weights
from opweave.runtime.arguments import conformed, falling_back, in_order
from opweave.runtime.state import stateless
from opweave_jax.kernels import JaxKernels
from opweave_jax.keys import Keys
from opweave_jax.preparation import prepare, with_static_sizes
from opweave_jax.products import Precision
from opweave_jax.programs import Specializer, Supplies
from opweave_jax.surrogates import call_with_surrogate


def lower(
    graph: Graph,
    float_io: bool = False,
    precision: Precision = "exact",
    *,
    padded: bool = False,
    max_iterations: int | None = None,
) -> "Model":
    """Turn a graph into a pure, jitted JAX function. Compilation waits for the first call.

    `float_io=True` gives a quantized model real-valued inputs and outputs, and so gradients.
    `precision="fast"` allows TF32 and bfloat16 products. `padded=True` gives ops such as NonZero
    and NMS their largest size whatever the data, so that they run inside a trace.
    `max_iterations` bounds the loops that have no bound, which gives them reverse-mode gradients.

    >>> x = ops.parameter([None, 2], np.float32)
    >>> model = lower(ow.Graph([x], [x @ ops.constant([[1.0], [2.0]], name="w")]))
    >>> print(model([[3, 4]])[0])
    [[11.]]
    >>> print(jax.grad(lambda p: model.apply(p, [[3, 4]])[0].sum())(model.params)["w"].T)
    [[3. 4.]]
    """
    if precision not in get_args(Precision):
        raise ValidationError(f"precision must be 'exact' or 'fast', but is {precision!r}")
    options: dict[str, Any] = {"padded": padded, "max_iterations": max_iterations}
    fallback = lower(graph.fallback, float_io, precision, **options) if graph.fallback else None
    return Model(with_static_sizes(graph, padded, max_iterations), precision, float_io, fallback)


class Model:
    """A lowered graph. It works under jit, grad, jvp, vmap and scan, at any size that it allows.

    Where a gradient can pass through a variable of 8 or 16 bits, the state holds its integers in
    float32.
    """

    def __init__(
        self,
        graph: Graph,
        precision: Precision,
        float_io: bool = False,
        fallback: "Model | None" = None,
    ) -> None:
        self._fallback = fallback
        self._precision = precision
        self._keys = Keys(graph)
        self._unscaled = [float_io and is_unscaled(graph, value) for value in graph.inputs]
        self.graph = graph = with_float_io(graph) if float_io else graph
        if graph.sinks and needs_shadows(supply_weights(graph, find_weights(graph))):
            self.graph = with_float_state(graph)
        self._has_float_state = self.graph is not graph

    def __call__(
        self, *inputs: Any, state: Mapping[str, Array] | None = None, key: Array | None = None
    ) -> Outputs:
        """Run with the weights frozen, on arrays in input order or in one dict by name.

        A JAX `key` decides what the random ops draw. Inside `jit`, those without seeds need one.
        """
        arguments = self._keys(key), *self._in_floats(inputs, state)
        return falling_back(lambda model: model._frozen(*arguments), self, self._fallback)

    def apply(
        self,
        params: Mapping[str, Array],
        *inputs: Any,
        state: Mapping[str, Array] | None = None,
        key: Array | None = None,
    ) -> Outputs:
        """Run with other weights, which have the names and shapes of `params`."""
        arguments = self._conformed(params) | self._keys(key), *self._in_floats(inputs, state)
        return falling_back(lambda model: model._trainable(*arguments), self, self._fallback)

    @property
    def params(self) -> dict[str, Array]:
        """The weights, named and laid out as in the file. Each access gives a new dict."""
        return dict(self._params)

    def initial_state(self, *inputs: Any) -> dict[str, Array]:
        """The state before the first call, as `lax.scan` needs it.

        Example inputs are only needed if the state's initial value depends on them.
        """
        pure = self.graph.derive(stateless)
        graph = pure.initial
        if not inputs and not any(map(graph.reads, graph.inputs)):
            graph = graph.between([], graph.outputs)
        return dict(zip(pure.variables, evaluate(graph, *inputs, xp=jax.numpy), strict=True))

    @functools.cached_property
    def _weights(self) -> dict[str, Weight]:
        return find_weights(self.graph)

    @functools.cached_property
    def _params(self) -> dict[str, Array]:
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            return {name: jax.device_put(weight.array()) for name, weight in self._weights.items()}

    @functools.cached_property
    def _frozen(self) -> Callable[..., Outputs]:
        return _function(self.graph, self._precision)

    @functools.cached_property
    def _trainable(self) -> Callable[..., Outputs]:
        # The weights go before any pass runs, so that none can be folded away.
        return _function(supply_weights(self.graph, self._weights), self._precision)

    def _in_floats(self, inputs: tuple[Any, ...], state: Any) -> tuple[tuple[Any, ...], Any]:
        """Where floats merely hold the graph's integers, the integers themselves will do too."""
        if any(self._unscaled):
            pairs = zip(in_order(self.graph, inputs), self._unscaled, strict=True)
            inputs = tuple(_widened(x) if unscaled else x for x, unscaled in pairs)
        if self._has_float_state and isinstance(state, Mapping):
            state = {variable: _widened(x) for variable, x in state.items()}
        return inputs, state

    def _conformed(self, params: Mapping[str, Array]) -> dict[str, Array]:
        if not isinstance(params, Mapping):
            raise EvaluationError(f"params must be a dict, but is a {type(params).__name__}")
        if params.keys() != self._weights.keys():
            name = min(params.keys() ^ self._weights.keys(), key=str)
            fault = "is missing" if name in self._weights else "is not a weight of this model"
            raise EvaluationError(
                f"params must have the keys of model.params, but {name!r} {fault}"
            )
        arrays = {}
        for name, (_, value) in self._weights.items():
            array = params[name]
            if not isinstance(array, jax.Array | np.ndarray) or array.dtype != value.dtype:
                with jax.enable_x64(True):
                    array = conformed(JaxKernels(), value.alias(name), array)
            if array.shape != value.shape.static:
                raise EvaluationError(
                    f"params[{name!r}] must have shape {value.shape}, but has {Shape(array.shape)}"
                )
            arrays[name] = array
        return arrays

    def __repr__(self) -> str:
        return f"<Model of {self.graph!r}>"


def _widened(x: Any) -> Any:
    is_array = isinstance(x, jax.Array | np.ndarray)
    is_short = is_array and x.dtype.kind in "iu" and x.dtype.itemsize <= 2
    return x.astype(dtypes.f32) if is_short else x


def _function(graph: Graph, precision: Precision) -> Callable[..., Outputs]:
    """Integers run alone, and have their shadows beside them only if a derivative is taken."""
    exact = _Function(graph, precision)
    if not needs_shadows(graph):
        return exact
    shadowed = functools.cache(lambda: _Function(with_shadows(graph), precision))
    return functools.partial(call_with_surrogate, exact, lambda *given: shadowed()(*given))


class _Function:
    """A graph with its state made explicit. Each of its two forms meets the passes when used."""

    def __init__(self, graph: Graph, precision: Precision) -> None:
        self.pure = stateless(graph)
        self._program = functools.cache(
            lambda part: Specializer(*prepare(part, precision), precision)
        )

    def __call__(
        self, params: Supplies, inputs: tuple[Any, ...], state: Mapping[str, Array] | None
    ) -> Outputs:
        program = self._program(self.pure.first if state is None else self.pure.later)
        return self.pure.outputs(program(params, self.pure.arguments(inputs, state)))
