"""`Graph`: the nodes between some inputs and some outputs."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from opweave.errors import NotKnownError, ValidationError
from opweave.ir.cuts import Places, counterparts, cut, find_values
from opweave.ir.leaves import Constant, Parameter
from opweave.ir.node import Node, Value
from opweave.ir.op import Op
from opweave.ir.printing import format_graph
from opweave.ir.shape import Shape
from opweave.ir.tensor_type import TensorType
from opweave.ir.viewable import Viewable

T = TypeVar("T")

KEPT_SPECIALIZATIONS = 16
"""How many results of `specialized` a graph keeps. The least recently used makes way."""

Visitor: TypeAlias = Callable[[Node, tuple[Value, ...]], Sequence[Value] | None]
"""Given a node and its new inputs, returns its new outputs, or None to keep the op."""


class Graph(Viewable):
    """An immutable function from parameters to values.

    `outputs` is a list, or a dict that names them. `sinks` are values that are computed for their
    effect on state. `nodes` holds the inputs and then all that is needed, in topological order.

    >>> x = ops.parameter([2], np.float32, name="x")
    >>> print(ow.Graph([x], {"y": ops.relu(x, name="r")}))
    graph(%x: f32[2]) {
      %r: f32[2] = Relu-0(%x)
      return y=%r
    }
    """

    fallback: "Graph | None" = None
    """What runs instead if the inputs give one named dimension two sizes; None makes that an error.

    Loaders set it where files are known to reuse names. Of all transformations only `optimize`,
    `cut` and `with_outputs` keep it, because only those are sure to keep the meaning. The last two
    drop it if they are asked for a value that `optimize` has made.
    """

    def __init__(
        self,
        inputs: Iterable[Value],
        outputs: Iterable[Value] | Mapping[str, Value] | Value,
        *,
        sinks: Iterable[Value] = (),
        name: str = "",
    ) -> None:
        self.name = name
        self.inputs = _values("inputs", inputs)
        self.sinks = _values("sinks", sinks)
        if isinstance(outputs, Mapping):
            named = zip(outputs, _values("outputs", outputs.values()), strict=True)
            outputs = [value.alias(name) for name, value in named]
        self.outputs = _values("outputs", outputs)
        self._check_interface()
        self.nodes = _topological_order(self.inputs, self.outputs + self.sinks)
        self._derived: dict[Callable[[Graph], Any], Any] = {}

    def with_fallback(self, fallback: "Graph | None") -> "Graph":
        """This graph with another `fallback`."""
        if fallback is self.fallback:
            return self
        graph = Graph(self.inputs, self.outputs, sinks=self.sinks, name=self.name)
        graph.fallback = fallback
        return graph

    def _check_interface(self) -> None:
        for value in self.inputs:
            if not isinstance(value.node.op, Parameter):
                raise ValidationError(f"inputs must be parameters, but {value.node} is not one")
        # One value may be returned twice, but a name must not stand for two.
        distinct = {(value.name, value): value for value in self.outputs}.values()
        for role, values in ("inputs", self.inputs), ("outputs", distinct):
            for name, count in Counter(value.name for value in values).items():
                if count > 1:
                    raise ValidationError(f"{count} {role} are named {name!r}")

    @functools.cached_property
    def consumers(self) -> Mapping[Value, Sequence[Node]]:
        """The nodes that read each value, once for each time that they do."""
        index: dict[Value, list[Node]] = {v: [] for node in self.nodes for v in node.outputs}
        for node in self.nodes:
            for value in node.inputs:
                index[value].append(node)
        return index

    def reads(self, value: Value) -> bool:
        """Whether a node or the caller makes any use of one of the graph's values."""
        return bool(self.consumers[value]) or value in self.outputs

    @functools.cached_property
    def concrete(self) -> set[Value]:
        """The values that go into deciding a shape, and that inference has not worked out."""
        return self.leading_to(lambda node, i: node.op.input_at(i).role == "static")

    def leading_to(self, matters: Callable[[Node, int], bool]) -> set[Value]:
        """The unknown values whose contents reach an input, by node and position, that matters."""
        found: set[Value] = set()
        for node in reversed(self.nodes):
            passes_on = node.op.reads_contents and not found.isdisjoint(node.outputs)
            for i, value in enumerate(node.inputs):
                if (passes_on or matters(node, i)) and value.type.exact is None:
                    found.add(value)
        return found

    def derive(self, analysis: Callable[["Graph"], T]) -> T:
        """`analysis(self)`, computed once and kept for as long as the graph is."""
        if analysis not in self._derived:
            self._derived[analysis] = analysis(self)
        return self._derived[analysis]  # type: ignore[no-any-return]

    def rebuild(self, visit: Visitor) -> "Graph":
        """A new graph, from one sweep in which `visit` may replace each node.

        Untouched nodes are shared, dead ones are dropped, and the outputs keep their names. If
        nothing changes, the result is this graph.
        """
        moved: dict[Value, Value] = {}
        for node in self.nodes:
            inputs = tuple([moved.get(value, value) for value in node.inputs])
            outputs = visit(node, inputs)
            if outputs is None:
                outputs = node.clone(inputs).outputs
            if outputs is not node.outputs:
                pairs = zip(node.outputs, outputs, strict=True)
                moved.update((old, new) for old, new in pairs if new is not old)
        if not moved:
            return self
        return Graph(
            [moved.get(value, value) for value in self.inputs],
            [moved.get(value, value).alias(value.name) for value in self.outputs],
            sinks=[moved.get(value, value) for value in self.sinks],
            name=self.name,
        )

    def value(self, name: str) -> Value:
        """The value that has a name, or a label of the printed graph such as `"%3"`."""
        return find_values(self, name)[0]

    def with_outputs(self, *extra: str | Value) -> "Graph":
        """The graph with some of its intermediate values as further outputs.

        >>> x = ops.parameter([2], name="x")
        >>> graph = ow.Graph([x], {"y": ops.relu(x, name="hidden") * 10})
        >>> ow.evaluate(graph.with_outputs("hidden"), [-1, 2])["hidden"]
        array([0., 2.], dtype=float32)
        """
        wanted = [*self.outputs, *find_values(self, extra)]
        outputs = list({(value.name, value): value for value in wanted}.values())
        graph = Graph(self.inputs, outputs, sinks=self.sinks, name=self.name)
        if self.fallback and (twins := counterparts(self, self.fallback, outputs)):
            graph.fallback = self.fallback.with_outputs(*twins)
        return graph

    def cut(self, *, inputs: Places | None = None, outputs: Places | None = None) -> "Graph":
        """The part that leads from `inputs` to `outputs`, which are values or their names.

        Either defaults to the graph's own. Variables that the part reads are still assigned.

        >>> x = ops.parameter([2], name="x")
        >>> graph = ow.Graph([x], {"y": ops.relu(x, name="hidden") * 10})
        >>> graph.cut(outputs="hidden")
        <Graph (x: f32[2]) -> (hidden: f32[2]), 2 nodes>
        >>> graph.cut(inputs="hidden")
        <Graph (hidden: f32[2]) -> (y: f32[2]), 3 nodes>
        """
        starts = None if inputs is None else find_values(self, inputs)
        ends = self.outputs if outputs is None else find_values(self, outputs)
        part = cut(self, starts, ends)
        if self.fallback and (twins := counterparts(self, self.fallback, [*ends, *(starts or ())])):
            # The fallback may still read the shape of an input that is cut off.
            with contextlib.suppress(ValidationError):
                part.fallback = self.fallback.cut(
                    inputs=None if starts is None else twins[len(ends) :],
                    outputs=twins[: len(ends)],
                )
        return part

    def between(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> "Graph":
        """The part that leads from some of the graph's values to others, which are numbered."""
        needed = set(outputs).difference(inputs)
        moved: dict[Value, Value] = {}
        for i, value in enumerate(inputs):
            parameter = Parameter(shape=value.shape, element_type=value.dtype)
            moved[value] = parameter(name=f"{value.name}#{i}")
        parameters = list(moved.values())
        for node in reversed(self.nodes):
            if any(value in needed and value.type.exact is None for value in node.outputs):
                needed.update(value for value in node.inputs if value not in moved)
        for node in self.nodes:
            wanted = [value for value in node.outputs if value in needed]
            if any(value.type.exact is None for value in wanted) or (wanted and not node.inputs):
                clone = node.clone([moved[value] for value in node.inputs])
                moved.update((value, clone.outputs[value.index]) for value in wanted)
            else:
                moved.update(
                    (v, Constant(value=np.asarray(v.constant))(name=v.name)) for v in wanted
                )
        return Graph(parameters, {str(i): moved[value] for i, value in enumerate(outputs)})

    def map_bodies(self, transform: Callable[["Graph"], "Graph"]) -> "Graph":
        """A graph in which the bodies of control flow, at any depth, have been transformed."""

        def visit(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
            old = node.op.fitted_bodies(*(value.type for value in inputs)) if node.op.bodies else {}
            new = {name: transform(body.map_bodies(transform)) for name, body in old.items()}
            return None if new == old else node.clone(inputs, node.op.replace(**new)).outputs

        return self.rebuild(visit) if any(node.op.bodies for node in self.nodes) else self

    def with_input_shapes(self, shapes: Mapping[str, Iterable[Any] | None]) -> "Graph":
        """The graph inferred again, with other shapes for the inputs that `shapes` names."""
        names = [value.name for value in self.inputs]
        if unknown := [name for name in shapes if name not in names]:
            raise ValidationError(f"there is no input {unknown[0]!r}; the inputs are {names}")
        return self.specialized(
            [v.type.with_shape(shapes.get(v.name, v.shape)) for v in self.inputs]
        )

    def specialized(self, types: Sequence[TensorType], confirm: bool = False) -> "Graph":
        """The graph inferred again for inputs of `types`.

        An input whose contents are known and small is still taken, but a constant stands in for it.
        `confirm` holds each node to what was inferred for it before, as running the graph would.
        """
        small = [each.exact if each.is_small else None for each in types]
        contents = [None if each is None else each.tobytes() for each in small]
        return self._specialize(tuple(each.shape for each in types), tuple(contents), confirm)

    @functools.cached_property
    def _specialize(self) -> Callable[..., "Graph"]:
        @functools.lru_cache(maxsize=KEPT_SPECIALIZATIONS)
        def specialize(
            shapes: tuple[Shape, ...], contents: tuple[bytes | None, ...], confirm: bool
        ) -> Graph:
            fixed = {
                value: Constant(value=np.frombuffer(raw, value.dtype).reshape(shape.static))()
                for value, shape, raw in zip(self.inputs, shapes, contents, strict=True)
                if raw is not None
            }
            inputs = {value.node: shape for value, shape in zip(self.inputs, shapes, strict=True)}

            def visit(node: Node, new: tuple[Value, ...]) -> Sequence[Value]:
                if node in inputs and inputs[node] != node.outputs[0].shape:
                    return node.clone(op=node.op.replace(shape=inputs[node])).outputs
                copy = node.clone(list(map(fixed.get, node.inputs, new)))
                if confirm and copy is not node:
                    _confirm(node, [value.type for value in copy.inputs])
                return copy.outputs

            return self.rebuild(visit)

        return specialize

    def __reduce__(self) -> tuple[Any, ...]:
        # As a flat table, because pickle would recurse down the chain of nodes.
        position = {node: i for i, node in enumerate(self.nodes)}

        def locate(values: Iterable[Value]) -> list[_Location]:
            return [(position[value.node], value.index) for value in values]

        rows = [(n.op, locate(n.inputs), n.name, [v.name for v in n.outputs]) for n in self.nodes]
        ends = [locate(values) for values in (self.inputs, self.outputs, self.sinks)]
        table = rows, ends, [value.name for value in self.outputs], self.name
        return _from_table, table, {"fallback": self.fallback}

    def __deepcopy__(self, memo: object) -> "Graph":
        return self

    def __str__(self) -> str:
        return format_graph(self)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{value.name}: {value.type}" for value in values)
            for values in (self.inputs, self.outputs)
        )
        return f"<Graph ({inputs}) -> ({outputs}), {len(self.nodes)} nodes>"


def _confirm(node: Node, inputs: Sequence[TensorType]) -> None:
    try:
        with contextlib.suppress(NotKnownError):  # what is still open is confirmed when it runs
            node.op.confirm([value.type for value in node.outputs], *inputs)
    except ValidationError as error:
        raise error.at(node) from None


_Location: TypeAlias = tuple[int, int]


def _from_table(
    rows: list[tuple[Op, list[_Location], str, list[str]]],
    ends: list[list[_Location]],
    output_names: list[str],
    name: str,
) -> Graph:
    nodes: list[Node] = []
    for op, inputs, node_name, value_names in rows:
        nodes.append(Node(op, [nodes[n].outputs[i] for n, i in inputs], node_name, value_names))
    parameters, outputs, sinks = ([nodes[n].outputs[i] for n, i in end] for end in ends)
    named = [value.alias(alias) for value, alias in zip(outputs, output_names, strict=True)]
    return Graph(parameters, named, sinks=sinks, name=name)


def _values(role: str, values: Iterable[Value] | Value) -> tuple[Value, ...]:
    values = (values,) if isinstance(values, Value) else tuple(values)
    for value in values:
        if not isinstance(value, Value):
            raise ValidationError(f"{role} must be values, but one is {value!r:.80}")
    return values


def _topological_order(inputs: Sequence[Value], roots: Sequence[Value]) -> tuple[Node, ...]:
    done = dict.fromkeys(value.node for value in inputs)
    stack = [value.node for value in reversed(roots)]
    while stack:
        node = stack[-1]
        if node.inputs:
            if waiting := [v.node for v in reversed(node.inputs) if v.node not in done]:
                stack += waiting
                continue
        elif isinstance(node.op, Parameter) and node not in done:
            raise ValidationError(f"the outputs depend on {node}, which is not among the inputs")
        done[stack.pop()] = None
    return tuple(done)
