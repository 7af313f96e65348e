"""Control flow. A file ties a layer to its bodies by port maps and back edges; we do by order."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol
from xml.etree.ElementTree import Element, SubElement

from opweave import ops
from opweave.errors import FormatError, UnsupportedError
from opweave.formats.openvino.attributes import read_attributes
from opweave.formats.openvino.document import Layer, Net
from opweave.formats.openvino.markup import get_integer
from opweave.ir import DType, Graph, Node, Op, Value, dtypes
from opweave.ops.branching import If
from opweave.ops.iteration import Chunks
from opweave.ops.looping import Loop, Repeating

MAPPED_FIELDS = ("carried", "sliced", "emitted")
"""The fields of a loop that its port map stands for."""

_COUNTER, _CONDITION = "current_iteration", "execution_condition"
_OWN_CHUNKS = "opweave.chunks"


class BodyReader(Protocol):
    def body_inputs(self, types: Mapping[Layer, DType | None]) -> dict[Layer, Value]: ...

    def build(
        self, net: Net, inputs: Mapping[Layer, Value]
    ) -> tuple[dict[Layer, Value], list[Value]]: ...


class Ends(NamedTuple):
    """The ids of a written body's Parameter and Result layers."""

    parameters: list[str]
    results: list[str]


class _Entry(NamedTuple):
    """One line of a port map. A negative `port` stands for none."""

    port: int
    layer: Layer
    element: Element


def read_if(
    reader: BodyReader, op_class: type[Op], layer: Layer, inputs: Sequence[Value]
) -> Sequence[Value]:
    maps = {
        case: _port_map(layer, f"{case}_body", f"{case}_port_map", len(inputs))
        for case in ("then", "else")
    }
    # A branch may read the condition, which is then an operand as well.
    reads_condition = any(entry.port == 0 for _, takes, _ in maps.values() for entry in takes)
    ports = [*range(1, len(inputs)), *([0] if reads_condition else [])]
    bodies = {}
    for case, (net, takes, gives) in maps.items():
        chosen = {entry.port: entry.layer for entry in takes if entry.port >= 0}
        made = reader.body_inputs({each: inputs[port].dtype for port, each in chosen.items()})
        given = {port: made[each] for port, each in chosen.items()}
        bound = {entry.layer: given[entry.port] for entry in takes if entry.port >= 0}
        results, sinks = reader.build(net, bound)
        parameters = [given[port] if port in given else _unused(inputs[port]) for port in ports]
        outputs = [results[entry.layer] for entry in gives if entry.port >= 0]
        bodies[f"{case}_body"] = Graph(parameters, outputs, sinks=sinks, name=net.name)
    op = op_class(**bodies, **read_attributes(op_class, layer.data))
    arguments = [*inputs[:1], *(inputs[port] for port in ports)]
    return Node(op, arguments, layer.name, layer.value_names()).outputs


def read_loop(
    reader: BodyReader, op_class: type[Repeating], layer: Layer, inputs: Sequence[Value]
) -> Sequence[Value]:
    net, takes, gives = _port_map(layer, "body", "port_map", len(inputs))
    fed_by = {
        _layer_in(net.parameters, edge, "to-layer"): _layer_in(net.results, edge, "from-layer")
        for edge in layer.element.iterfind("back_edges/edge")
    }
    counters = [entry.layer for entry in takes if entry.element.get("purpose") == _COUNTER]
    flags = [entry.layer for entry in gives if entry.element.get("purpose") == _CONDITION]
    takes = [entry for entry in takes if entry.port >= 0 and entry.layer not in counters]
    gives = [entry for entry in gives if entry.port >= 0]

    sliced = [entry for entry in takes if "axis" in entry.element.attrib]
    carried = [entry for entry in takes if entry.layer in fed_by and entry not in sliced]
    unchanging = [entry for entry in takes if entry not in carried and entry not in sliced]
    takes = [*carried, *sliced, *unchanging]
    types = {entry.layer: inputs[entry.port].dtype for entry in takes}
    bound = reader.body_inputs({**dict.fromkeys(counters[:1]), **types})
    results, sinks = reader.build(net, bound)

    # An output is the final state of a carried value if it can be, and is otherwise emitted.
    returned = [fed_by[entry.layer] for entry in carried]
    places, emitted = [], list[Chunks | None]()
    for entry in gives:
        is_joined = "axis" in entry.element.attrib
        if entry.layer in returned[: len(carried)] and not is_joined:
            places.append(returned.index(entry.layer))
        else:
            places.append(len(returned))
            returned.append(entry.layer)
            emitted.append(_chunks(entry.element) if is_joined else None)

    parameters = [bound[entry.layer] for entry in takes]
    outputs = [results[each] for each in returned]
    operands = [inputs[entry.port] for entry in takes]
    if issubclass(op_class, Loop):
        parameters.insert(0, bound[counters[0]] if counters else ops.parameter([], dtypes.i64))
        outputs.insert(0, results[flags[0]] if flags else ops.constant(True))
        operands[:0] = inputs[:2]
    mapped: dict[str, Any] = {
        "body": Graph(parameters, outputs, sinks=sinks, name=net.name),
        "carried": len(carried),
        "sliced": [_slicing(entry.element, inputs[entry.port]) for entry in sliced],
        "emitted": emitted,
    }
    op = op_class(**read_attributes(op_class, layer.data) | mapped)
    names = dict(zip(places, layer.value_names(), strict=False))
    node = Node(op, operands, layer.name, [names.get(i) for i in range(len(returned))])
    return [node.outputs[place] for place in places]


def _port_map(
    layer: Layer, body: str, tag: str, inputs: int
) -> tuple[Net, list[_Entry], list[_Entry]]:
    """A body, and the entries for its inputs and for its outputs in the order of their ports."""
    net, table = layer.bodies.get(body), layer.element.find(tag)
    if net is None or table is None:
        raise FormatError(f"needs a <{body}> and a <{tag}>")

    def entries(kind: str, layers: list[Layer]) -> list[_Entry]:
        found = []
        for line in table.findall(kind):
            port = get_integer(line, "external_port_id")
            found.append(_Entry(port, _layer_in(layers, line, "internal_layer_id"), line))
        return sorted(found, key=lambda entry: entry.port)

    takes = entries("input", net.parameters)
    if takes and takes[-1].port >= inputs:
        raise FormatError(f"<{tag}> names input {takes[-1].port}, but there are {inputs} inputs")
    # A parameter that nothing feeds is only an error if something reads it.
    read = {origin for each in net.order for origin, _ in each.sources.values()}
    net.order = [each for each in net.order if each in read or each.type != "Parameter"]
    return net, takes, entries("output", net.results)


def _layer_in(layers: Iterable[Layer], element: Element, key: str) -> Layer:
    for layer in layers:
        if layer.id == element.get(key):
            return layer
    raise FormatError(
        f"an <{element.tag}> has {key}={element.get(key)!r}, "
        "but the body has no such Parameter or Result"
    )


def _chunks(element: Element) -> Chunks:
    if f"{_OWN_CHUNKS}.axis" in element.attrib:
        return Chunks(*(get_integer(element, f"{_OWN_CHUNKS}.{field}") for field in Chunks._fields))
    return Chunks(get_integer(element, "axis"), get_integer(element, "stride", 1))


def _slicing(element: Element, operand: Value) -> Chunks:
    """OpenVINO's runtimes only agree on slices that tile the whole axis, so we take no others."""
    chunks, rank = _chunks(element), operand.shape.rank
    if rank is not None and not -rank <= chunks.axis < rank:
        raise FormatError(f"cannot slice {operand.type} along axis {chunks.axis}")
    length = None if rank is None else operand.shape[chunks.axis]
    lasts = (-1, length - 1, length) if isinstance(length, int) else (-1,)
    start, end = get_integer(element, "start", 0), get_integer(element, "end", -1)
    is_whole = (start == 0 and end in lasts) or (end == 0 and start in lasts)
    if not is_whole or get_integer(element, "part_size", abs(chunks.stride)) != abs(chunks.stride):
        raise UnsupportedError(f"slices must cover their axis once, but are {element.attrib}")
    return chunks


def _unused(operand: Value) -> Value:
    parameter: Value = ops.parameter(operand.shape, operand.dtype)
    return parameter


def write_port_maps(layer: Element, node: Node, bodies: Mapping[str, Ends]) -> None:
    """Tie a written layer to its written bodies."""
    if isinstance(node.op, If):
        for name, ends in bodies.items():
            table = SubElement(layer, name.replace("body", "port_map"))
            for port, parameter in enumerate(ends.parameters, 1):
                _entry(table, "input", port, parameter)
            for port, result in enumerate(ends.results, len(node.inputs)):
                _entry(table, "output", port, result)
    elif isinstance(node.op, Repeating):
        _write_loop(layer, node.op, node.inputs, bodies["body"])


def _write_loop(layer: Element, op: Repeating, inputs: Sequence[Value], body: Ends) -> None:
    table, back_edges = SubElement(layer, "port_map"), SubElement(layer, "back_edges")
    parameters, results = body
    if isinstance(op, Loop):
        _entry(table, "input", -1, parameters[0]).set("purpose", _COUNTER)
        _entry(table, "output", -1, results[0]).set("purpose", _CONDITION)
        parameters, results = parameters[1:], results[1:]
    for parameter, result in zip(parameters[: op.carried], results, strict=False):
        SubElement(back_edges, "edge", {"from-layer": result, "to-layer": parameter})

    first_input = len(inputs) - len(parameters)
    takes = [_entry(table, "input", *pair) for pair in enumerate(parameters, first_input)]
    gives = [_entry(table, "output", *pair) for pair in enumerate(results, len(inputs))]
    operands = inputs[first_input + op.carried :]
    for entry, chunks, operand in zip(takes[op.carried :], op.sliced, operands, strict=False):
        _set_chunks(entry, chunks, operand, abs(chunks.stride))
    pieces = op.body_for([value.type for value in inputs[first_input:]]).outputs
    pieces = pieces[1 + op.carried :]
    for entry, joined, piece in zip(gives[op.carried :], op.emitted, pieces, strict=True):
        if joined:
            size = 1 if piece.shape.rank is None else piece.shape[joined.axis]
            _set_chunks(entry, joined, piece, size if isinstance(size, int) and size else 1)


def _entry(table: Element, kind: str, port: int, layer: str) -> Element:
    return SubElement(table, kind, external_port_id=str(port), internal_layer_id=layer)


def _set_chunks(entry: Element, chunks: Chunks, value: Value, size: int) -> None:
    """OpenVINO wants the axis counted from the front, and the stride as long as a chunk."""
    axis = chunks.axis % value.shape.rank if value.shape.rank else chunks.axis
    start, end, stride = (0, -1, size) if chunks.stride > 0 else (-1, 0, -size)
    numbers = {"axis": axis, "start": start, "end": end, "stride": stride, "part_size": size}
    if chunks != (axis, stride):
        numbers |= {f"{_OWN_CHUNKS}.{field}": n for field, n in chunks._asdict().items()}
    entry.attrib |= {key: str(number) for key, number in numbers.items()}
