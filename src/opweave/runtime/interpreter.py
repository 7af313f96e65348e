"""Running a graph on arrays. Evaluation, folding and the lowering all come through here."""

import functools
import itertools
from collections.abc import Callable, Container, Hashable, Sequence
from typing import TypeVar

import numpy as np

from opweave.errors import Error, EvaluationError, ValidationError
from opweave.ir import Graph, Node, TensorType, Value, dims
from opweave.ir.execution import execute
from opweave.ir.inference import infer_types
from opweave.kernels import Array, Kernels, NumPyKernels
from opweave.runtime.schedule import Step, Types, schedule

T = TypeVar("T")

# A result that is this large, and larger than its inputs, is better made than moved.
_BULKY = 1 << 14


def walk(
    graph: Graph,
    arguments: Sequence[T],
    lift: Callable[[Array], T],
    advance: Callable[[Step, list[T]], Sequence[T]],
) -> list[T]:
    """Carry something, such as an array, through the graph. `lift` makes one of a constant."""
    plan = graph.derive(schedule)
    held: dict[Value, T] = {value: lift(value.type.exact) for value in plan.known}
    held.update(zip(graph.inputs, arguments, strict=True))
    for step in plan.steps:
        node = step.node
        try:
            results = advance(step, [held[value] for value in node.inputs])
        except ValidationError as error:
            # The node was valid as built, so it is these inputs that break its rule.
            raise EvaluationError(str(error)).at(node) from None
        except Error as error:
            raise error.at(node) from None
        for value in step.dead:
            del held[value]
        held.update(itertools.compress(zip(node.outputs, results, strict=True), step.wanted))
        del results
    return [held[value] for value in graph.outputs]


class Interpreter:
    """Runs graphs with one library's kernels.

    Whatever follows from shapes and constants alone stays in NumPy, whichever the library. That
    keeps shapes concrete under a trace and keeps small arithmetic off the device.
    """

    def __init__(
        self,
        k: Kernels,
        variables: dict[str, Array] | None = None,
        proven: Container[Node] = frozenset(),
    ) -> None:
        """`proven` holds the nodes whose inputs are known to be within their limits."""
        self.k = k
        self.proven = proven
        self._is_host = isinstance(k, NumPyKernels)
        k.run = self._run_nested
        k.variables = {} if variables is None else variables

    def run(self, graph: Graph, arguments: Sequence[Array]) -> list[Array]:
        """The graph's outputs, each in NumPy or in the library. Call it inside `k.scope()`."""
        concrete = graph.concrete

        def advance(step: Step, arrays: list[Array]) -> list[Array]:
            return self.apply(step, arrays, on_host=not concrete.isdisjoint(step.node.outputs))

        return walk(graph, arguments, lambda array: array, advance)

    def _run_nested(self, graph: Graph, arguments: Sequence[Array]) -> list[Array]:
        self.k.nesting += 1
        try:
            return self.run(graph, arguments)
        finally:
            self.k.nesting -= 1

    def apply(self, step: Step, arrays: Sequence[Array], on_host: bool = False) -> list[Array]:
        """One node's results. `on_host` asks for NumPy arrays where that is possible."""
        node, op = step.node, step.node.op
        inputs, outputs = self.types(step, arrays)
        k = self.k
        if not op.reads_contents:
            arrays = [
                np.broadcast_to(np.zeros((), each.dtype), each.shape.static) for each in inputs
            ]
        if self._suits_host(node, arrays) and (on_host or not expands(inputs, outputs)):
            k = self._host.k
        with k.step(node):
            check = node not in self.proven
            return execute(op, k, arrays, inputs, outputs, wanted=step.wanted, check=check)

    def types(self, step: Step, arrays: Sequence[Array]) -> Types:
        """The node's types for these arrays. What was open at build time is validated now."""
        if step.settled:
            return step.settled
        node = step.node
        given: list[Hashable] = []
        inputs = [value.type for value in node.inputs]
        for i, (declared, array) in enumerate(zip(inputs, arrays, strict=True)):
            if declared.exact is None and node.op.input_at(i).role == "static":
                inputs[i] = TensorType.of(self.k.to_host(array))
                given.append((inputs[i].shape, inputs[i].numbers))
            elif not declared.shape.is_static:
                inputs[i] = declared.with_shape(array.shape)
                given.append(inputs[i].shape)
        if (found := step.inferred.get(key := tuple(given))) is None:
            found = infer_types(node.op, inputs)
            node.op.confirm([value.type for value in node.outputs], *inputs)
            step.inferred.clear()
            step.inferred[key] = found
        return inputs, found

    def _suits_host(self, node: Node, arrays: Sequence[Array]) -> bool:
        if self._is_host or not node.op.pure:
            return False
        return all(isinstance(each, np.ndarray) for each in arrays)

    @functools.cached_property
    def _host(self) -> "Interpreter":
        return Interpreter(NumPyKernels())


def expands(inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> bool:
    """Whether a node makes a large result out of smaller inputs."""
    taken, made = (sum(dims.lower(t.shape.size) for t in side) for side in (inputs, outputs))
    return bool(inputs) and made > max(taken, _BULKY)
