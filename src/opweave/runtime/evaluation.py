"""`evaluate`: running a graph on any Array API library."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import Graph, Shape
from opweave.ir.graph import KEPT_SPECIALIZATIONS
from opweave.kernels import Array, kernels_for
from opweave.runtime.arguments import check_shapes, conformed, falling_back
from opweave.runtime.interpreter import Interpreter
from opweave.runtime.outputs import Outputs
from opweave.runtime.state import stateless


def evaluate(
    graph: Graph, *inputs: Any, xp: Any = None, state: Mapping[str, Any] | None = None
) -> Outputs:
    """Run `graph` on arrays given in input order, or in one dict by name.

    It runs on the library and device that the arrays come from, or on the namespace `xp`. A
    stateful graph continues from the `state` of an earlier result, or else starts afresh.

    >>> x = ops.parameter([2], np.float32, name="x")
    >>> ow.evaluate(ow.Graph([x], {"y": x * 2}), [1, 2])["y"]
    array([2., 4.], dtype=float32)
    """
    return falling_back(lambda each: _evaluate(each, inputs, xp, state), graph, graph.fallback)


def _evaluate(
    graph: Graph, inputs: tuple[Any, ...], xp: Any, state: Mapping[str, Any] | None
) -> Outputs:
    pure = graph.derive(stateless)
    graph, arguments = pure.first if state is None else pure.later, pure.arguments(inputs, state)
    k = kernels_for(arguments, xp)
    with k.scope():
        arrays = [conformed(k, *pair) for pair in zip(graph.inputs, arguments, strict=True)]
        shapes = tuple(Shape(array.shape) for array in arrays)
        check_shapes(graph, shapes)
        graph = _fitted(graph, shapes)
        results = k.finish(Interpreter(k).run(graph, [k.place(array) for array in arrays]))
    return pure.outputs(owned(results))


def _fitted(graph: Graph, shapes: tuple[Shape, ...]) -> Graph:
    """The graph inferred again for sizes that recur, which leaves a run no work on shapes.

    That costs more than it saves in one run, so sizes that are new get the graph as it is.
    """
    earlier_runs = next(graph.derive(_run_counters)(shapes))
    if earlier_runs and all(shape.is_static for shape in shapes):
        types = [v.type.with_shape(shape) for v, shape in zip(graph.inputs, shapes, strict=True)]
        # If the sizes break the rule of a node that matters, the run will say so.
        with contextlib.suppress(ValidationError):
            return graph.specialized(types, confirm=True)
    return graph


def _run_counters(graph: Graph) -> Callable[[tuple[Shape, ...]], Iterator[int]]:
    return functools.lru_cache(KEPT_SPECIALIZATIONS)(lambda shapes: itertools.count())


def owned(results: Sequence[Array]) -> list[Array]:
    """Results that are the caller's to change, each without changing another.

    NumPy's may be views of inputs, of constants, or of one another.
    """
    own, claimed = [], set()
    for result in results:
        if isinstance(result, np.ndarray):
            memory = id(result if result.base is None else result.base)
            if memory in claimed or not result.flags.writeable:
                result = result.copy()
            claimed.add(memory)
        own.append(result)
    return own


def numpy_backend(graph: Graph) -> Callable[..., Outputs]:
    """The `numpy` entry of `opweave.backends`."""
    return functools.partial(evaluate, graph, xp=np)
