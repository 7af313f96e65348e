"""Making a graph's state explicit: variables become extra inputs and outputs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opweave.errors import EvaluationError, ValidationError
from opweave.ir import Graph, Node, Parameter, Value, constant, dims
from opweave.ops.state import Assign3, ReadValue3, VariableAccess
from opweave.runtime.arguments import in_order
from opweave.runtime.outputs import Outputs


class Stateless(NamedTuple):
    """Pure graphs that stand for a stateful one. The new state follows their own outputs."""

    names: tuple[str, ...]
    """Of the original outputs."""
    variables: tuple[str, ...]
    first: Graph
    """For a call without state. It takes the original inputs."""
    later: Graph
    """Takes the state after the original inputs."""
    initial: Graph
    """From the original inputs to the state before the first call."""

    def arguments(self, inputs: Sequence[Any], state: Mapping[str, Any] | None) -> Sequence[Any]:
        """For `first` if there is no state, and otherwise for `later`."""
        inputs = in_order(self.first, inputs)
        if state is None:
            return inputs
        if not isinstance(state, Mapping) or set(state) != set(self.variables):
            found = list(state) if isinstance(state, Mapping) else type(state).__name__
            raise EvaluationError(f"the state must hold {list(self.variables)}, but found {found}")
        return [*inputs, *(state[variable] for variable in self.variables)]

    def outputs(self, results: Sequence[Any]) -> Outputs:
        if not self.variables:
            return Outputs(results, self.names)
        count = len(self.names)
        state = dict(zip(self.variables, results[count:], strict=True))
        return Outputs(results[:count], self.names, state)


def stateless(graph: Graph) -> Stateless:
    """Get it through `graph.derive`, which keeps it."""
    names = tuple(value.name for value in graph.outputs)
    accesses = [(n, n.op) for n in graph.nodes if isinstance(n.op, VariableAccess)]
    if not accesses:
        return Stateless(names, (), graph, graph, Graph(graph.inputs, []))

    reads = {op.variable_id: node for node, op in accesses if isinstance(op, ReadValue3)}
    writes: dict[str, Value] = {}
    for node, op in accesses:
        if isinstance(op, Assign3):
            _check_assignment(node, reads.get(op.variable_id), op.variable_id in writes)
            writes[op.variable_id] = node.inputs[0]
    before = {variable: node.outputs[0] for variable, node in reads.items()}
    held = {
        variable: Parameter(shape=v.shape, element_type=v.dtype)(name=f"state[{variable}]")
        for variable, v in before.items()
    }

    def explicit(outputs: Sequence[Value], state: Mapping[str, Value], carried: bool) -> Graph:
        def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
            if isinstance(node.op, ReadValue3):
                return [held[node.op.variable_id]] if carried else inputs or [_zeros(node)]
            return inputs if isinstance(node.op, Assign3) else None

        ends = [*outputs, *(state[variable].alias(f"state[{variable}]") for variable in reads)]
        return Graph([*graph.inputs, *(held.values() if carried else ())], ends).rebuild(visit)

    after = before | writes
    first, later = (explicit(graph.outputs, after, carried) for carried in (False, True))
    return Stateless(names, tuple(reads), first, later, explicit([], before, carried=False))


def _zeros(read: Node) -> Value:
    value = read.outputs[0]
    shape = [int(dims.lower(size)) for size in value.shape]
    return constant(np.zeros(shape, value.dtype), trainable=False)


def _check_assignment(assign: Node, read: Node | None, repeated: bool) -> None:
    if repeated:
        raise ValidationError("its variable is assigned twice").at(assign)
    new, old = assign.inputs[0], read and read.outputs[0]
    if old and (new.dtype != old.dtype or not old.shape.admits(new.shape)):
        raise ValidationError(f"its variable is {old.type}, but is assigned {new.type}").at(assign)
