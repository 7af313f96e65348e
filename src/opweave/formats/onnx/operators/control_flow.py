"""If, Loop and Scan. The outer values that a body reads become further operands."""

from collections.abc import Callable, Sequence
from typing import Any

from onnx import GraphProto

from opweave import ops
from opweave.errors import FormatError, UnsupportedError, ValidationError
from opweave.formats.importing import may_be_negative, size_of
from opweave.formats.onnx.building import fixed, integers, scalar
from opweave.formats.onnx.model import declared_shape
from opweave.formats.onnx.registry import Layer, converter
from opweave.formats.onnx.scopes import Captures
from opweave.ir import Graph, Value, dtypes, normalize_axis
from opweave.ops.iteration import Chunks


def _graph(inputs: Sequence[Value], outputs: Sequence[Value], source: GraphProto) -> Graph:
    numbered = {f"output{i}": value for i, value in enumerate(outputs)}
    return Graph(inputs, numbered, name=str(source.name))


@converter("If")
def if_(layer: Layer, condition: Value, *, then_branch: GraphProto, else_branch: GraphProto) -> Any:
    condition = scalar(condition)
    condition.type.expect("the condition", "boolean")
    if condition.constant is not None:
        return layer.body(then_branch if condition.constant else else_branch, [], None)

    def build(captures: Captures) -> Any:
        branches = [(layer.body(each, [], captures), each) for each in (then_branch, else_branch)]
        inner = list(captures.parameters.values())
        bodies = [_graph(inner, *branch) for branch in branches]
        return ops.if_op(condition, list(captures.parameters), *bodies)

    try:
        return build(Captures())
    except (FormatError, ValidationError):
        # Models keep branches for other shapes than they get. Only taking one is an error.
        return build(Captures(shaped=False))


def _carrying(
    start: Sequence[Value], convert: Callable[[list[Value], Captures], list[Value]]
) -> tuple[list[Value], list[Value], Captures]:
    """A body's parameters for the carried values, its results, which start with the next ones,
    and its captures. Sizes may change from round to round; the loop op finds out which do."""
    ranks = [value.shape.rank for value in start]
    while True:
        carried = [
            ops.parameter(None if rank is None else [None] * rank, value.dtype, name=f"carried{i}")
            for i, (rank, value) in enumerate(zip(ranks, start, strict=True))
        ]
        results = convert(carried, captures := Captures())
        if len(results) < len(start):
            raise ValidationError(f"the body must give back {len(start)} carried values")
        kept = [r if r == v.shape.rank else None for r, v in zip(ranks, results, strict=False)]
        if kept == ranks:
            return carried, results, captures
        ranks = kept


@converter("Loop")
def loop(
    layer: Layer,
    trips: Value | None = None,
    condition: Value | None = None,
    *start: Value,
    body: GraphProto,
) -> Any:
    if len(body.input) < 2 or not body.output:
        raise ValidationError("the body must take a number and a condition, and give a condition")
    counter = ops.parameter([], dtypes.i64, name="round")
    # A body only runs while its condition is true. Both may be declared as vectors.
    leading = [
        ops.reshape(value, [1]) if declared_shape(declared.type).rank == 1 else value
        for value, declared in zip((counter, fixed(True, "boolean")), body.input, strict=False)
    ]

    def convert(carried: list[Value], captures: Captures) -> list[Value]:
        proceed, *results = layer.body(body, [*leading, *carried], captures)
        return [*results, proceed]

    carried, (*results, proceed), captures = _carrying(start, convert)
    if condition is None and trips is not None:
        proceed = fixed(True, dtypes.boolean)
    if trips is not None and may_be_negative(trips := scalar(integers(trips))):
        trips = ops.maximum(trips, 0)
    rows = [ops.unsqueeze(value, [0]) for value in results[len(start) :]]
    inputs = [counter, *carried, *captures.parameters.values()]
    return ops.loop(
        -1 if trips is None else trips,
        True if condition is None else scalar(condition),
        [*start, *captures.parameters],
        _graph(inputs, [scalar(proceed), *results[: len(start)], *rows], body),
        carried=len(start),
        emitted=[Chunks(0)] * len(rows),
    )


@converter("Scan")
def scan(
    layer: Layer,
    *inputs: Any,
    body: GraphProto,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Any:
    if layer.version < 9:
        lengths, inputs = inputs[0], inputs[1:]
        if lengths is not None:
            raise UnsupportedError("sequence_lens, which opset 9 removed, is not supported")
    if not 1 <= num_scan_inputs <= len(inputs):
        raise ValidationError(f"cannot scan {num_scan_inputs} of {len(inputs)} inputs")
    carried = len(inputs) - num_scan_inputs
    sliced = _chunks(num_scan_inputs, scan_input_axes, scan_input_directions or directions)
    emitted = _chunks(len(body.output) - carried, scan_output_axes, scan_output_directions)
    if layer.version >= 9:
        return _scan(layer, body, inputs, sliced, emitted, None)

    # Opset 8 scans each sample of a batch.
    samples = [_chunk_of(value, 0, i) for i, value in enumerate(inputs)]
    outer, own = Captures(), [ops.squeeze(sample, [0]) for sample in samples]
    results = [ops.unsqueeze(each, [0]) for each in _scan(layer, body, own, sliced, emitted, outer)]
    return ops.tensor_iterator(
        [*inputs, *outer.parameters],
        _graph([*samples, *outer.parameters.values()], results, body),
        sliced=[Chunks(0)] * len(samples),
        emitted=[Chunks(0)] * len(results),
    )


def _chunks(count: int, axes: Sequence[int], backwards: Sequence[int]) -> list[Chunks]:
    if count < 0 or any(len(each) not in (0, count) for each in (axes, backwards)):
        raise ValidationError(f"needs {count} axes and directions, but has {axes} and {backwards}")
    pairs = zip(axes or [0] * count, backwards or [0] * count, strict=True)
    return [Chunks(axis, -1 if back else 1) for axis, back in pairs]


def _chunk_of(value: Value, axis: int, number: int) -> Any:
    shape: Any = None
    if value.shape.rank is not None:
        shape = list(value.shape)
        shape[normalize_axis(axis, len(shape))] = 1
    return ops.parameter(shape, value.dtype, name=f"chunk{number}")


def _scan(
    layer: Layer,
    body: GraphProto,
    inputs: Sequence[Value],
    sliced: Sequence[Chunks],
    emitted: Sequence[Chunks],
    through: Captures | None,
) -> Sequence[Value]:
    start, scanned = inputs[: -len(sliced)], inputs[-len(sliced) :]
    axes = [each.axis for each in sliced]
    chunks = [_chunk_of(value, axes[i], i) for i, value in enumerate(scanned)]
    elements = [ops.squeeze(chunk, [axis]) for chunk, axis in zip(chunks, axes, strict=True)]
    carried, results, captures = _carrying(
        start, lambda carried, captures: layer.body(body, [*carried, *elements], captures)
    )
    rows = [ops.unsqueeze(v, [c.axis]) for v, c in zip(results[len(start) :], emitted, strict=True)]
    outer = [through.inner(value) if through else value for value in captures.parameters]
    parameters = [*carried, *chunks, *captures.parameters.values()]
    # The loop would stop at the end of the shortest, where ONNX calls unequal lengths an error.
    length = ops.reshape(size_of(scanned[0], axes[0]), [1])
    equal = [ops.variadic_split(v, a, length) for v, a in zip(scanned[1:], axes[1:], strict=True)]
    outputs = ops.tensor_iterator(
        [*start, scanned[0], *equal, *outer],
        _graph(parameters, [*results[: len(start)], *rows], body),
        carried=len(start),
        sliced=sliced,
        emitted=emitted,
    )
    return outputs if isinstance(outputs, tuple) else [outputs]
