"""From a graph to an IR file of version 11."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from opweave.errors import Error
from opweave.formats.atomic import replacing
from opweave.formats.openvino import markup, port_maps, shapes, spellings, storage
from opweave.formats.openvino.attributes import write_attributes
from opweave.formats.openvino.document import ORIGINALS, fingerprint
from opweave.formats.openvino.stand_ins import stand_in
from opweave.ir import Constant, Graph, Node, Parameter, Value, dtypes
from opweave.ops.looping import Repeating


def write(graph: Graph, path: Path) -> None:
    with replacing(storage.weights_path_for_writing(path), path) as (weights, xml):
        root = Element("net")
        _NetWriter(root, _Constants(weights)).write(graph)
        root.set("version", "11")
        markup.dump(root, xml)


class _Port(NamedTuple):
    layer: str
    element: Element

    @property
    def origin(self) -> dict[str, str]:
        return {"from-layer": self.layer, "from-port": self.element.attrib["id"]}


class _Constants:
    """Writes the `.bin` file. Constants that are the same memory get the same offset."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._described: dict[Node, dict[str, str]] = {}
        self._offsets: dict[Any, int] = {}
        self._marks = itertools.count()

    def data(self, node: Node, op: Constant) -> dict[str, str]:
        """The `data` of a constant's layer. All the layers of one node share the dictionary."""
        if data := self._described.get(node):
            data.setdefault("shared", str(next(self._marks)))
            return data
        value, name = op.value, dtypes.name(op.value.dtype)
        memory: Any
        if isinstance(value, np.ndarray):
            array, memory = value, (value.ctypes.data, value.shape, value.strides, name)
        else:
            array, memory = value.decode(), node
        raw = storage.Encoding.named(name).pack(array)
        if memory not in self._offsets:
            self._offsets[memory] = storage.append(self._file, raw)
        data = self._described[node] = {
            "element_type": name,
            "shape": shapes.format_shape(node.outputs[0].shape),
            "offset": str(self._offsets[memory]),
            "size": str(raw.size),
            **write_attributes(op, skip=("value",)),
        }
        return data


class _NetWriter:
    """Writes one graph, with `document`'s second set of layers for nodes that need a stand-in."""

    def __init__(self, element: Element, constants: _Constants) -> None:
        self._element, self._constants = element, constants
        self._originals = Element(ORIGINALS)
        self._layers, self._edges = (SubElement(element, tag) for tag in ("layers", "edges"))
        self._own_layers, self._own_edges = (
            SubElement(self._originals, tag) for tag in ("layers", "edges")
        )
        self._ids = map(str, itertools.count())
        self._ports: dict[Value, _Port] = {}
        """Where OpenVINO finds each value."""
        self._own_ports: dict[Value, _Port] = {}
        """Where we find it, if elsewhere."""

    def write(self, graph: Graph) -> port_maps.Ends:
        markup.set_text(self._element.attrib, "name", graph.name)
        for node in graph.nodes:
            try:
                self._node(node, keep=True)
            except Error as error:
                raise error.at(node) from None
        results = list(map(self._result, graph.outputs))

        assigns = [n.outputs[0] for n in graph.nodes if n.op.name == "Assign"]
        if list(graph.sinks) != assigns or not self._own_ports.keys().isdisjoint(assigns):
            sinks = SubElement(self._originals, "sinks")
            for value in graph.sinks:
                SubElement(sinks, "sink", self._own_ports.get(value, self._ports[value]).origin)
        if any(map(len, self._originals)) or self._originals.find("sinks") is not None:
            self._originals.set("fingerprint", fingerprint(self._element))
            self._element.append(self._originals)
        return port_maps.Ends([self._ports[value].layer for value in graph.inputs], results)

    def _node(self, node: Node, keep: bool) -> None:
        """`keep` is false for the parts of a stand-in, which nobody will want back."""
        replacements = stand_in(node)
        if replacements is None:
            self._ports.update(self._layer(node, self._layers, named=keep))
            return
        parts = list(self._unwritten(replacements))
        for part in parts:
            self._node(part, keep=False)
        for value, replacement in zip(node.outputs, replacements, strict=True):
            self._ports[value] = self._ports[replacement]
            if keep and replacement.node in parts:
                _add_name(self._ports[value].element, value.name)
        if keep and spellings.is_registered(type(node.op)):
            self._own_ports.update(self._layer(node, self._own_layers, named=True))
        elif keep:
            # With no original to lead to, the stand-in's inputs are the ones to restore.
            passed = zip(node.outputs, replacements, strict=True)
            self._own_ports |= {v: self._own_ports[r] for v, r in passed if r in self._own_ports}

    def _unwritten(self, values: Iterable[Value]) -> Iterator[Node]:
        """The nodes behind `values` that are not in the file yet, each after its inputs."""
        stack, seen = [value.node for value in values], set()
        while stack:
            node = stack[-1]
            if node in seen or node.outputs[0] in self._ports:
                stack.pop()
            elif waiting := [
                v.node for v in node.inputs if v.node not in seen and v not in self._ports
            ]:
                stack += waiting
            else:
                seen.add(node)
                yield node

    def _layer(self, node: Node, parent: Element, named: bool) -> dict[Value, _Port]:
        op = node.op
        kind = spellings.LAYER_TYPES.get(op.name, op.name)
        layer = self._start(parent, node.name, kind, spellings.layer_version(type(op)))
        in_port_map = port_maps.MAPPED_FIELDS if isinstance(op, Repeating) else ()
        if isinstance(op, Constant):
            SubElement(layer, "data").attrib = self._constants.data(node, op)
        elif data := write_attributes(op, skip=in_port_map):
            SubElement(layer, "data", data)
        self._connect(layer, node.inputs, is_original=parent is self._own_layers)

        ports, outputs = {}, SubElement(layer, "output")
        for number, value in enumerate(node.outputs, len(node.inputs)):
            ports[value] = _Port(layer.attrib["id"], _port(outputs, number, value))
            if named:
                _add_name(ports[value].element, value.name)
        bodies = {
            name: _NetWriter(SubElement(layer, name, kind="body"), self._constants).write(body)
            for name, body in op.bodies.items()
        }
        port_maps.write_port_maps(layer, node, bodies)
        return ports

    def _result(self, value: Value) -> str:
        layer = self._start(self._layers, f"{value.name}/Result", "Result", "opset1")
        markup.set_names(layer.attrib, "output_names", [value.name])
        self._connect(layer, [value], is_original=False)
        # OpenVINO before 2025 only knows an output by the names of the port that it comes from.
        if not isinstance(value.node.op, Parameter | Constant) and value not in self._own_ports:
            _add_name(self._ports[value].element, value.name)
        return layer.attrib["id"]

    def _start(self, parent: Element, name: str, kind: str, version: str) -> Element:
        layer = SubElement(parent, "layer", id=next(self._ids))
        markup.set_text(layer.attrib, "name", name)
        layer.attrib |= {"type": kind, "version": version}
        return layer

    def _connect(self, layer: Element, values: Sequence[Value], is_original: bool) -> None:
        if not values:
            return
        inputs = SubElement(layer, "input")
        for number, value in enumerate(values):
            _port(inputs, number, value)
            end = {"to-layer": layer.attrib["id"], "to-port": str(number)}
            if not is_original:
                SubElement(self._edges, "edge", self._ports[value].origin | end)
            if is_original or value in self._own_ports:
                port = self._own_ports.get(value, self._ports[value])
                SubElement(self._own_edges, "edge", port.origin | end)


def _port(parent: Element, number: int, value: Value) -> Element:
    port = SubElement(parent, "port", id=str(number), precision=spellings.precision(value.dtype))
    for size in () if value.shape.rank is None else value.shape:
        SubElement(port, "dim").text = str(size if isinstance(size, int) else -1)
    return port


def _add_name(port: Element, name: str) -> None:
    names = markup.get_names(port.attrib, "names")
    if name not in names and not (names and names[-1].endswith("\\")):
        markup.set_names(port.attrib, "names", [*names, name])
