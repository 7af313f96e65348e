"""Finding a graph's values by name, and cutting the graph at them."""

import difflib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from opweave.errors import ValidationError
from opweave.ir.leaves import Parameter, constant
from opweave.ir.node import Node, Value
from opweave.ir.printing import is_automatic, value_labels

if TYPE_CHECKING:
    from opweave.ir.graph import Graph

Places: TypeAlias = str | Value | Iterable[str | Value]
"""One or more of a graph's values, each given as itself or by name."""


def find_values(graph: "Graph", places: Places) -> list[Value]:
    """The values at `places`, each under the name by which it was asked for."""
    if isinstance(places, str | Value) or not isinstance(places, Iterable):
        return [_find(graph, places)]
    return [_find(graph, place) for place in places]


def _find(graph: "Graph", place: object) -> Value:
    if isinstance(place, Value) and place in graph.consumers:
        return place
    if not isinstance(place, str):
        raise ValidationError(f"{place!r:.120} is neither a value of this graph nor a name")
    index = graph.derive(_values_by_name)
    found = index.get(place, [])
    if len(found) == 1:
        return found[0].alias(place)
    labels = graph.derive(value_labels)
    if found:
        choices = [labels[value] for value in found[:5]]
        raise ValidationError(f"{len(found)} values are named {place!r}; ask for one of {choices}")
    for value, label in labels.items():
        if label == place and label.startswith("%"):
            return value.alias(place)
    # Files use long paths for names, of which people remember a part.
    containing = [name for name in index if place.lower() in name.lower()]
    near = sorted(containing, key=len)[:3] or difflib.get_close_matches(place, index)
    hint = f"did you mean {' or '.join(map(repr, near))}?" if near else "print(graph) lists them"
    raise ValidationError(f"there is no value named {place!r}; {hint}")


def _values_by_name(graph: "Graph") -> dict[str, list[Value]]:
    index: dict[str, list[Value]] = {}
    for value in graph.consumers:
        index.setdefault(value.name, []).append(value)
    return index | {value.name: [value] for value in (*graph.inputs, *graph.outputs)}


def counterparts(graph: "Graph", other: "Graph", values: Sequence[Value]) -> list[Value] | None:
    """The equals of `values` in another form of the graph; None if one cannot be told for sure."""
    if [node.name for node in graph.nodes] == [node.name for node in other.nodes]:
        twins = dict(zip(graph.nodes, other.nodes, strict=True))
        return [twins[value.node].outputs[value.index].alias(value.name) for value in values]
    # A pass may give a made-up name, or a constant's, to something else.
    ends = {value.name for value in (*graph.inputs, *graph.outputs)}
    ours, theirs = graph.derive(_values_by_name), other.derive(_values_by_name)
    for value in values:
        is_lasting = value.name in ends or (value.node.inputs and not is_automatic(value))
        if (
            not is_lasting
            or ours.get(value.name) != [value]
            or len(theirs.get(value.name, ())) != 1
        ):
            return None
    return find_values(other, [value.name for value in values])


def cut(graph: "Graph", inputs: Sequence[Value] | None, outputs: Sequence[Value]) -> "Graph":
    """See `Graph.cut`."""
    make = type(graph)
    fed = {value: _parameter_for(value) for value in inputs or ()}

    def visit(node: Node, new: tuple[Value, ...]) -> Sequence[Value]:
        results = [] if inputs is None else _known_from_shapes(node)
        return list(map(fed.get, node.outputs, results or node.clone(new).outputs))

    # The new inputs are only named at the end, because an old one may have the same name.
    extra = [new.alias(f"{new.name}#{i}") for i, new in enumerate(fed.values()) if new not in fed]
    whole = make([*graph.inputs, *extra], outputs, sinks=graph.sinks).rebuild(visit)
    sinks: list[Value] = []
    while sinks != (wanted := _assignments(make(whole.inputs, whole.outputs, sinks=sinks), whole)):
        sinks = wanted  # what one variable is set to may depend on another
    kept = graph.inputs if inputs is None else list(fed.values())
    return make(kept, whole.outputs, sinks=sinks, name=graph.name)


def _parameter_for(value: Value) -> Value:
    if isinstance(value.node.op, Parameter):
        return value
    parameter: Value = Parameter(shape=value.shape, element_type=value.dtype)(name=value.name)
    return parameter


def _known_from_shapes(node: Node) -> list[Value]:
    """Constants for a node that reads a static shape, so that what has the shape can be cut off."""
    if node.op.reads_contents or any(value.type.exact is None for value in node.outputs):
        return []
    return [constant(np.asarray(value.constant), name=value.name) for value in node.outputs]


def _assignments(part: "Graph", whole: "Graph") -> list[Value]:
    """The sinks of `whole` that set a variable that `part` uses."""
    used = {getattr(node.op, "variable_id", None) for node in part.nodes}
    return [sink for sink in whole.sinks if getattr(sink.node.op, "variable_id", None) in used]
