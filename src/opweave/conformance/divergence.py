"""`compare`: running a model here and elsewhere, and finding where the two part."""

import contextlib
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.conformance.backends import Trace
from opweave.conformance.case import Case, first_call
from opweave.conformance.comparison import Comparison, Deviation, Layer, Verdict
from opweave.conformance.target import Target
from opweave.errors import Error, EvaluationError, ValidationError
from opweave.formats import load
from opweave.ir import Graph, Node, Op, Parameter, Shape, Value, dtypes
from opweave.kernels import HOST
from opweave.ops.quantization import Affine
from opweave.ops.traits import Elementwise
from opweave.runtime import evaluate
from opweave.runtime.arguments import conformed, in_order
from opweave.runtime.backends import Backend
from opweave.runtime.sampling import random_inputs

Arrays = Mapping[Value, NDArray[Any]]


def compare(
    model: Graph | str | os.PathLike[str],
    against: str | Backend,
    inputs: Mapping[str, Any] | Sequence[Any] = (),
    *,
    tolerance: float | None = None,
    steps: int = 0,
    seed: int = 0,
    signature: str | None = None,
    timeout: float = 600,
) -> Comparison:
    """Run a model file or a graph here and on a backend, and compare every tensor.

    `inputs` are in order or by name, and those left out are random. A float tensor may be off by
    `tolerance` times its largest element, and an integer one by `steps`. A stateful model is
    compared on its first call.

    >>> x = ops.parameter([4], name="x")
    >>> graph = ow.Graph([x], {"y": ops.exp(ops.relu(x, name="hidden"))})
    >>> compare(graph, "strict").agrees
    True
    """
    for option, number in ("tolerance", tolerance or 0), ("steps", steps):
        if not number >= 0:
            raise ValidationError(f"{option} must be 0 or more, but is {number}")
    path = None if isinstance(model, Graph) else Path(model)
    loaded = model if isinstance(model, Graph) else load(model, signature=signature)
    arrays = _all_inputs(loaded, inputs, seed)
    graph = first_call(loaded)
    inner = _file_values(graph)

    with Target(against, timeout) as target:
        reads_file = path is not None and target.reads(path)

        def trace(values: Mapping[str, Value]) -> Trace:
            if path is not None and reads_file:
                return target.run_file(path, arrays, set(values), signature)
            exposing = Graph(graph.inputs, [*graph.outputs, *values.values()])
            results = target.run(exposing, [*arrays.values()])
            count = len(graph.outputs)
            return Trace(results[:count], dict(zip(values, results[count:], strict=False)))

        # A runtime cannot fuse what it must hand out, so the model also runs as it stands.
        whole, opened = trace({}), trace(inner)

    if len(whole.outputs) != len(graph.outputs):
        counts = f"{len(whole.outputs)} outputs, but the model has {len(graph.outputs)}"
        raise EvaluationError(f"{target.name} gave {counts}")
    theirs = {inner[name]: array for name, array in opened.tensors.items()}
    # A runtime's reader may give the name of a quantized tensor to its real values.
    theirs = {v: x for v, x in theirs.items() if (x.dtype.kind in "fV") == dtypes.is_float(v.dtype)}
    theirs |= zip(graph.outputs, opened.outputs, strict=True)
    judge = _Judge(graph, [*arrays.values()], theirs, tolerance, steps)
    layers = judge.layers(dict(zip(graph.outputs, whole.outputs, strict=True)))
    name = path.name if path else loaded.name or "the graph"
    return Comparison(name, against, layers, tolerance, steps)


def _all_inputs(graph: Graph, given: Any, seed: int) -> dict[str, NDArray[Any]]:
    if not isinstance(given, Mapping):
        listed = [given] if hasattr(given, "dtype") else given
        ordered = in_order(graph, listed) if len(listed) else ()
        given = {value.name: array for value, array in zip(graph.inputs, ordered, strict=False)}
    arrays = random_inputs(graph, seed, {name: np.asarray(x) for name, x in given.items()})
    pairs = zip(graph.inputs, in_order(graph, [arrays | dict(given)]), strict=True)
    return {value.name: np.array(conformed(HOST, value, array)) for value, array in pairs}


def _file_values(graph: Graph) -> dict[str, Value]:
    """The intermediate values that depend on the inputs, and that have a name of their own."""
    layer_names = {node.name for node in graph.nodes} | {v.name for v in graph.consumers}
    varying, found = {value.node for value in graph.inputs}, []
    for node in graph.nodes:
        if any(value.node in varying for value in node.inputs):
            varying.add(node)
            # An importer names the extra nodes that it makes after their layer.
            layer, _, suffix = node.name.rpartition("/")
            if suffix != node.op.name or layer not in layer_names:
                found += [value for value in node.outputs if value not in graph.outputs]
    uses = Counter(value.name for value in (*found, *graph.outputs))
    return {value.name: value for value in found if uses[value.name] == 1}


class _Judge:
    """Tells an error that a layer makes from one it is given, by running it on their inputs."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[NDArray[Any]],
        theirs: Arrays,
        tolerance: float | None,
        steps: int,
    ) -> None:
        self._graph, self._theirs = graph, theirs
        self._allowed = tolerance, steps
        self._order = {node: i for i, node in enumerate(graph.nodes)}
        ours = evaluate(Graph(graph.inputs, list(theirs)), *inputs, xp=np)
        self._ours = dict(zip(theirs, ours, strict=True))
        self._known = dict(zip(graph.inputs, inputs, strict=True)) | dict(theirs)

    def layers(self, whole: Arrays) -> list[Layer]:
        values = sorted(self._theirs, key=lambda value: (self._order[value.node], value.index))
        return [self._layer(value, whole.get(value)) for value in values]

    def _layer(self, value: Value, whole: NDArray[Any] | None) -> Layer:
        ours, theirs = self._ours[value], self._theirs[value]
        starts, nodes = self._extent(value)
        total, own, case = self._deviation(theirs, ours), None, None
        verdict: Verdict = "agrees"
        if total.is_excessive:
            verdict = "inherited"
            with contextlib.suppress(Error):  # the backend's inputs are beyond what the layer takes
                case = self._cut(value, starts, nodes)
                own = self._deviation(theirs, evaluate(case.graph, *case.inputs, xp=np)[0])
                verdict = "born" if own.is_excessive else "inherited"
        elif whole is not None and (fused := self._deviation(whole, ours)).is_excessive:
            verdict, total, theirs = "fused", fused, whole
        return Layer(value, _main_op(value, starts, nodes), verdict, total, own, ours, theirs, case)

    def _deviation(self, theirs: NDArray[Any], ours: NDArray[Any]) -> Deviation:
        return Deviation.between(theirs, ours, *self._allowed)

    def _extent(self, value: Value) -> tuple[list[Value], list[Node]]:
        """The nearest values before `value` that the backend gave, and the nodes from there on."""
        starts, nodes, stack = dict[Value, None](), {value.node}, list(value.node.inputs[::-1])
        while stack:
            if (each := stack.pop()) in self._known:
                starts[each] = None
            elif each.node not in nodes:
                nodes.add(each.node)
                stack += each.node.inputs[::-1]
        return list(starts), sorted(nodes, key=self._order.__getitem__)

    def _cut(self, value: Value, starts: Sequence[Value], nodes: Sequence[Node]) -> Case:
        """The layer alone, on the backend's own inputs."""
        moved, arrays = {}, [self._known[start].astype(start.dtype) for start in starts]
        for start, array in zip(starts, arrays, strict=True):
            shape = Shape(self._ours.get(start, array).shape)
            moved[start] = Parameter(shape=shape, element_type=start.dtype)(name=start.name)
        parameters = list(moved.values())
        for node in nodes:
            clone = node.clone([moved[each] for each in node.inputs])
            moved.update((v, clone.outputs[v.index]) for v in node.outputs if v not in starts)
        return Case(Graph(parameters, {value.name: moved[value]}), arrays)


def _main_op(value: Value, starts: Sequence[Value], nodes: Sequence[Node]) -> str:
    """What a layer of several nodes is best known by."""
    reached, varying = set(starts), []
    for node in nodes:
        if not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
            varying.append(node.op)
    return min(varying, key=_obscurity, default=value.node.op).name


def _obscurity(op: Op) -> tuple[bool, ...]:
    is_plumbing = op.name in ("Convert", "Transpose", "Reshape")
    return isinstance(op, Affine), is_plumbing, isinstance(op, Elementwise), not op.rounds
