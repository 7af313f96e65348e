"""Carrying intervals through a graph: `bounds`, and proofs that indices are in range."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opweave.errors import Error, EvaluationError, UnsupportedError
from opweave.ir import (
    Composite,
    DType,
    Graph,
    Interval,
    Node,
    Op,
    Parameter,
    TensorType,
    Value,
    dtypes,
)
from opweave.ir.execution import argument, enforce
from opweave.kernels import Array, Kernels, NumPyKernels, kernels_for
from opweave.ops.intervals import only_where
from opweave.ops.traits import PassesOverNaN
from opweave.runtime.arguments import check_shapes, conformed
from opweave.runtime.evaluation import owned
from opweave.runtime.interpreter import Interpreter, walk
from opweave.runtime.outputs import Outputs
from opweave.runtime.schedule import Step, is_settled


def bounds(graph: Graph, ranges: Mapping[str, Any] | None = None, *, xp: Any = None) -> Outputs:
    """A `(lower, upper)` pair for each output, given one for the inputs that `ranges` names.

    An array in place of a pair fixes that input, and an input left out may be anything. Every
    result that is not NaN lies within its pair, floating-point rounding included.

    >>> x = ops.parameter([2], np.float32, name="x")
    >>> ow.bounds(ow.Graph([x], [ops.relu(x - [0, 2])]), {"x": (-1, 1)})[0]
    Interval(lower=array([0., 0.], dtype=float32), upper=array([1., 0.], dtype=float32))
    """
    pairs = {name: r if isinstance(r, tuple) else (r, r) for name, r in (ranges or {}).items()}
    names = [value.name for value in graph.inputs]
    if strangers := [name for name in pairs if name not in names]:
        raise EvaluationError(f"the inputs are {names}, but {strangers[0]!r} is not one of them")
    k = kernels_for([end for pair in pairs.values() for end in pair], xp)
    with k.scope():
        given = [_given(k, value, pairs.get(value.name)) for value in graph.inputs]
        check_shapes(graph, [each.ends.lower.shape for each in given])
        results = _Propagation(k).run(graph, given)
        ends = owned(k.finish([k.place(end) for result in results for end in result.ends]))
    return Outputs(map(Interval, ends[::2], ends[1::2]), (value.name for value in graph.outputs))


class _Range(NamedTuple):
    ends: Interval
    doubtful: Array | bool = False
    """Whether the tensor may hold a NaN. It lies in no interval, yet can decide a comparison."""


def _given(k: Kernels, value: Value, pair: tuple[Any, ...] | None) -> _Range:
    if pair is None:
        return _anything(k, value.type)
    if len(pair) != 2:
        raise EvaluationError(f"input {value.name!r} needs a (lower, upper) pair")
    lower, upper = (k.place(conformed(k, value, end)) for end in pair)
    shapes = [lower.shape, upper.shape, *([value.shape.static] if value.shape.is_static else [])]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise EvaluationError(
            f"input {value.name!r} has shape {value.shape}, but its ends have {shapes[:2]}"
        ) from None
    ends = Interval(lower, lower if pair[0] is pair[1] else upper)
    ends = ends.map(lambda end: k.xp.broadcast_to(end, shape))
    if value.dtype != dtypes.boolean:
        rule = f"input {value.name!r}: each lower end must be at most its upper end"
        k.require(ends.lower <= ends.upper, ends.lower, rule)
    return _Range(ends, dtypes.is_float(value.dtype) and _unbounded(k, ends))


def _unbounded(k: Kernels, ends: Interval) -> Array:
    """Whether an end is not finite. Infinities make NaNs, as in `inf - inf` and `sin(inf)`."""
    return ~k.xp.all(k.xp.isfinite(ends.lower) & k.xp.isfinite(ends.upper))


def _anything(k: Kernels, type_: TensorType) -> _Range:
    if not type_.shape.is_static:
        raise UnsupportedError(f"bounds need static shapes, but {type_} depends on the data")
    ends = (k.from_host(np.array(end, type_.dtype)) for end in dtypes.extremes(type_.dtype))
    whole = Interval(*(k.xp.broadcast_to(end, type_.shape.static) for end in ends))
    return _Range(whole, dtypes.is_float(type_.dtype))


class _Propagation:
    def __init__(self, k: Kernels) -> None:
        self.k = k
        self.interpreter = Interpreter(k)

    def run(self, graph: Graph, arguments: Sequence[_Range]) -> list[_Range]:
        return walk(graph, arguments, self._exactly, self._advance)

    def _exactly(self, array: Array) -> _Range:
        k = NumPyKernels() if isinstance(array, np.ndarray) else self.k
        real = dtypes.is_float(k.element_type(array))
        doubtful = real and k.xp.any(k.xp.isnan(array))
        return _Range(Interval(array, array), doubtful if k is self.k else bool(doubtful))

    def _advance(self, step: Step, ranges: list[_Range]) -> list[Any]:
        node, op, k = step.node, step.node.op, self.k
        lowers = [each.ends.lower for each in ranges]
        if op.pure and (not op.reads_contents or all(each.ends.is_point for each in ranges)):
            results = self.interpreter.apply(step, lowers)
            return [None if result is None else self._exactly(result) for result in results]

        deciding = [each for i, each in enumerate(ranges) if op.input_at(i).role == "static"]
        if not all(each.ends.is_point for each in deciding):
            return [_anything(k, value.type) for value in node.outputs]
        inputs, outputs = self.interpreter.types(step, lowers)
        for limit in op.limits(*inputs):
            if ranges[limit.input].ends.is_point:
                enforce(limit, k, lowers[limit.input])

        arguments = self._arguments(op, ranges, inputs)
        doubtful = _any_doubtful(ranges)
        found = self._apply_rule(op, arguments, len(outputs))
        if isinstance(op, Composite):
            body = op.expansion(k, *(a.lower if isinstance(a, Interval) else a for a in arguments))
            expanded = self.run(
                body, [_Range(a, doubtful) for a in arguments if isinstance(a, Interval)]
            )
            found = [_overlap(k, own, each.ends) for own, each in zip(found, expanded, strict=True)]
            doubtful = _any_doubtful(expanded)
        return [
            self._settle(op, ends, type_, doubtful)
            for ends, type_ in zip(found, outputs, strict=True)
        ]

    def _arguments(self, op: Op, ranges: list[_Range], types: Sequence[TensorType]) -> list[Any]:
        """The inputs in the form that `bounds` takes them."""
        # One value given twice stays one object, so that `x * x` is known for a square.
        prepared: dict[tuple[int, str], Any] = {}
        arguments = []
        for i, each in enumerate(ranges):
            role = op.input_at(i).role
            ends = each.ends.map(functools.partial(argument, op, self.k, i, type_=types[i]))
            given = ends.lower if role == "static" else ends.map(self.k.place)
            arguments.append(prepared.setdefault((id(each), role), given))
        return arguments

    def _apply_rule(self, op: Op, arguments: list[Any], count: int) -> list[Interval | None]:
        """The op's own rule. Integer arithmetic is run again in floats, to see if it wraps."""
        k = self.k

        def rule(arguments: list[Any]) -> list[Any]:
            found = op.bounds(k, *arguments)
            return [found] * count if found is None or isinstance(found, Interval) else list(found)

        def real(position: int, each: Any) -> Any:
            if op.input_at(position).role != "operand":
                return each
            return each.map(lambda end: k.cast(end, dtypes.f64))

        found = rule(arguments)
        dtype = found[0] and k.element_type(found[0].lower)
        if not (op.rounds and found[0] and dtypes.is_integer(dtype)):
            return found
        shadow = rule([real(i, each) for i, each in enumerate(arguments)])[0]
        least, greatest = dtypes.extremes(dtype)
        # Past 2**53 the floats are not exact, so those ends keep a margin.
        least, greatest = max(least, -(2**62)), min(greatest, 2**62)
        fits = (shadow.lower > least - 0.5) & (shadow.upper < greatest + 0.5)
        return [only_where(k, fits, found[0]), *found[1:]]

    def _settle(self, op: Op, ends: Interval | None, type_: TensorType, doubtful: Any) -> _Range:
        k, xp = self.k, self.k.xp
        if ends is None:
            ends = _anything(k, type_).ends
        ends = ends.map(lambda end: xp.broadcast_to(k.place(end), type_.shape.static))
        real = dtypes.is_float(type_.dtype)
        if not real:
            ends = _cast(k, ends, type_.dtype)
        # A NaN usually shows in a real result, and silently spoils any other.
        nan_spoils = real if isinstance(op, PassesOverNaN) else not real
        if doubtful is not False and nan_spoils:
            ends = only_where(k, self._sure(doubtful), ends)
        if not real:
            return _Range(ends)
        # A narrow type may overflow only as it is rounded.
        doubtful = _unbounded(k, _cast(k, ends, type_.dtype)) | doubtful
        # An end that is NaN says nothing.
        lower = xp.where(xp.isnan(ends.lower), -np.inf, ends.lower)
        upper = xp.where(xp.isnan(ends.upper), np.inf, ends.upper)
        ends = Interval(lower, upper)
        if op.codomain != (None, None):
            ends = ends.map(lambda end: k.clip(end, *op.codomain))
        return _Range(_cast(k, ends, type_.dtype), doubtful)

    def _sure(self, doubtful: Any) -> Array:
        return ~self.k.place(
            np.array(doubtful) if isinstance(doubtful, bool | np.bool_) else doubtful
        )


def _any_doubtful(ranges: Sequence[_Range]) -> Any:
    return functools.reduce(operator.or_, [each.doubtful for each in ranges], False)


def _overlap(k: Kernels, a: Interval | None, b: Interval) -> Interval:
    return Interval(k.xp.maximum(a.lower, b.lower), k.xp.minimum(a.upper, b.upper)) if a else b


def _cast(k: Kernels, ends: Interval, dtype: DType) -> Interval:
    return ends.map(lambda end: k.cast(end, dtype))


def proven_in_range(graph: Graph) -> frozenset[Node]:
    """The nodes whose limits no input of the graph can break, so that they need no check."""
    limited = {
        node: limits
        for node in graph.nodes
        if is_settled(node) and (limits := node.op.limits(*(value.type for value in node.inputs)))
    }
    indices = [node.inputs[limit.input] for node, limits in limited.items() for limit in limits]
    cone = _integer_cone(graph, indices)
    k = NumPyKernels()
    try:
        with k.scope():
            ranges = iter(_Propagation(k).run(cone, [_anything(k, v.type) for v in cone.inputs]))
    except Error:
        return frozenset()  # some index is certainly wrong, and its check will say so
    proven = set(limited)
    for node, limits in limited.items():
        for limit in limits:
            lower, upper = next(ranges).ends
            if not (np.all(lower >= np.array(limit.low)) and np.all(upper <= np.array(limit.high))):
                proven.discard(node)
    return frozenset(proven)


def _integer_cone(graph: Graph, roots: Sequence[Value]) -> Graph:
    """What leads to `roots`, cut off wherever real numbers or anything else costly come in."""
    needed, cuts = set(roots), {}
    for node in reversed(graph.nodes):
        if needed.isdisjoint(node.outputs):
            continue
        real = all(dtypes.is_float(value.dtype) for value in node.outputs)
        if is_settled(node) and node.op.pure and not real and not node.op.runs_graphs:
            needed.update(node.inputs)
        else:
            cuts[node] = [Parameter(shape=v.shape, element_type=v.dtype)() for v in node.outputs]
    moved: dict[Value, Value] = {}
    for node in graph.nodes:
        if not needed.isdisjoint(node.outputs):
            new = cuts.get(node) or node.clone([moved[value] for value in node.inputs]).outputs
            moved.update(zip(node.outputs, new, strict=True))
    inputs = [value for values in cuts.values() for value in values]
    return Graph(inputs, {str(i): moved[root] for i, root in enumerate(roots)})
