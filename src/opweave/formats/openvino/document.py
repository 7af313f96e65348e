"""The structure of an IR file: layers, the edges between them, and the nets inside layers.

Beside its `layers` and `edges`, a net that opweave wrote may have an `opweave` element with more of
each, which OpenVINO does not look at. Those layers are the nodes that had to be put to OpenVINO in
other terms, and those edges replace the ones that lead to the same ports.
"""

import contextlib
import re
import zlib
from collections.abc import Callable, Iterable
from typing import NoReturn, TypeAlias
from xml.etree.ElementTree import Element

from opweave import limits
from opweave.errors import Error, FormatError, UnsupportedError
from opweave.formats.openvino import markup

ORIGINALS = "opweave"

_SIZES = re.compile(rb"<dim>[^<]*</dim>(?:\s*<dim>[^<]*</dim>)*")


Source: TypeAlias = tuple["Layer", int]
"""A layer, and the number of one of its outputs."""

Knows: TypeAlias = Callable[["Layer"], bool]


class Layer:
    """A `layer` element. `sources` has an entry for each input port, once its net is wired."""

    def __init__(self, element: Element) -> None:
        attributes = element.attrib
        self.element = element
        self.id = attributes.get("id", "")
        self.type = attributes.get("type", "")
        self.version = attributes.get("version", "")
        self.name = markup.get_text(attributes, "name")
        self.data: dict[str, str] = {}
        self.inputs: list[str | None] = []
        self.outputs: list[Element] = []
        self.others: list[Element] = []
        self.sources: dict[str | None, Source] = {}
        self.bodies: dict[str, Net] = {}
        for child in element:
            match child.tag:
                case "data":
                    self.data = child.attrib
                case "input":
                    self.inputs = [port.get("id") for port in child.findall("port")]
                case "output":
                    self.outputs = child.findall("port")
                case _:
                    self.others.append(child)
        if not (self.id and self.type):
            raise FormatError(f"{self}: a layer must have an id and a type")

    def names(self, output: int) -> list[str]:
        """The names of the tensor at an output port. It may have none, or several."""
        if output < len(self.outputs) and "names" in (port := self.outputs[output].attrib):
            return markup.get_names(port, "names")
        return []

    def value_names(self) -> list[str | None]:
        """The first name at each output port, or None."""
        return [
            next(iter(self.names(i)), None) if "names" in port.attrib else None
            for i, port in enumerate(self.outputs)
        ]

    def __str__(self) -> str:
        return f"{self.type} layer {self.name!r} (id {self.id or 'missing'})".lstrip()


class Net:
    """A model, or the body of a layer. `order` has the layers that matter, after their sources."""

    def __init__(self, element: Element, knows: Knows) -> None:
        """`knows` says whether a layer's op can be built here."""
        if element.find("layers") is None:
            raise FormatError(f"<{element.tag}> has no <layers>")
        self.name = markup.get_text(element.attrib, "name")
        self._layers: dict[str | None, Layer] = {}
        layers = _layers_of(element)
        self._add(layers)
        self.parameters = [layer for layer in layers if layer.type == "Parameter"]
        self.results = [layer for layer in layers if layer.type == "Result"]
        self.sinks = [(layer, 0) for layer in layers if layer.type == "Assign"]
        if not (self.results or self.sinks) and len(layers) > len(self.parameters):
            raise FormatError(f"<{element.tag}> has no Result layer, and so no outputs")
        self._wire(element, replace=False)
        self._restore_originals(element, knows)

        sinks = [layer for layer, _ in self.sinks]
        self.order = _in_order([*self.parameters, *self.results, *sinks])
        for layer in self.order:
            for child in layer.others:
                if child.tag.endswith("body") or child.get("kind") == "body":
                    try:
                        with limits.nested():
                            layer.bodies[child.tag] = Net(child, knows)
                    except Error as error:
                        raise error.at(layer) from None

    def walk(self) -> list[Layer]:
        """The layers that matter, those of bodies included."""
        bodies = [body for layer in self.order if layer.bodies for body in layer.bodies.values()]
        return [*self.order, *(layer for body in bodies for layer in body.walk())]

    def _add(self, layers: Iterable[Layer]) -> None:
        for layer in layers:
            if layer.id in self._layers:
                raise FormatError(f"{layer} has the same id as {self._layers[layer.id]}")
            self._layers[layer.id] = layer

    def _wire(self, element: Element, replace: bool) -> None:
        for edge in _listed(element, "edges", "edge"):
            layer, port = self._layers.get(edge.get("to-layer")), edge.get("to-port")
            if layer is None:
                origin = self._layers.get(edge.get("from-layer"), "no layer")
                raise FormatError(
                    f"an edge leads from {origin} to layer {edge.get('to-layer')}, "
                    "which does not exist"
                )
            if port not in layer.inputs:
                raise FormatError(f"{layer}: an edge leads to input port {port}, which it lacks")
            if port in layer.sources and not replace:
                raise FormatError(f"{layer}: two edges lead to input port {port}")
            layer.sources[port] = self._source(edge, layer)

    def _source(self, edge: Element, user: object) -> Source:
        origin, port = self._layers.get(edge.get("from-layer")), edge.get("from-port")
        if origin is None:
            raise FormatError(
                f"{user}: an edge comes from layer {edge.get('from-layer')}, which does not exist"
            )
        for output, candidate in enumerate(origin.outputs):
            if candidate.get("id") == port:
                return origin, output
        raise FormatError(f"{user}: an edge comes from port {port}, which {origin} lacks")

    def _restore_originals(self, element: Element, knows: Knows) -> None:
        """If the file was edited, or has an op that is not defined here, OpenVINO's view holds."""
        originals = element.find(ORIGINALS)
        if originals is None or originals.get("fingerprint") != fingerprint(element):
            return
        layers = _layers_of(originals)
        if all(map(knows, layers)):
            self._add(layers)
            self._wire(originals, replace=True)
            if (sinks := originals.find("sinks")) is not None:
                self.sinks = [self._source(sink, "a sink") for sink in sinks]


def open_document(content: bytes, whole: bool) -> tuple[Element, int]:
    """The `net` element of a file, and its IR version. Only a `whole` one can be written again."""
    root = markup.parse(content) if whole else _outline(content)
    if root.tag.lower() != "net":
        raise FormatError(f"not an OpenVINO IR file: its root is <{root.tag}>, not <net>")
    version = root.get("version", "").strip()
    if not (version.isdecimal() and len(version) < 10):
        raise FormatError(f"<net> must have a version number, but has {root.get('version')!r:.80}")
    refusal = f"IR version {version} cannot be read, only 10 and 11"
    if int(version) < 10:
        raise FormatError(f"{refusal}; convert the original again with OpenVINO 2020.1 or later")
    if int(version) > 11:
        raise UnsupportedError(refusal)
    return root, int(version)


def _outline(content: bytes) -> Element:
    """Without the sizes at ports, which are half of a file, unless a constant has only those."""
    # An error is left to the whole file, where its line number is right.
    with contextlib.suppress(FormatError):
        root = markup.parse(_SIZES.sub(b"", content), with_text=False)
        blobs = (data for data in root.iter("data") if data.get("offset") and data.get("size"))
        if all("shape" in data.attrib for data in blobs):
            return root
    return markup.parse(content)


def fingerprint(net: Element) -> str:
    """A checksum of the ops and edges that OpenVINO sees. Inputs and weights are free to change."""
    # In the order that they are written in, so that moving them about changes nothing.
    edges = _sorted_by(_listed(net, "edges", "edge"), "to-layer", "to-port")
    facts = [edge.attrib for edge in edges]
    for layer in _sorted_by(_listed(net, "layers", "layer"), "id"):
        if layer.get("type") not in ("Const", "Parameter"):
            facts.append({key: layer.get(key, "") for key in ("id", "type", "version")})
            facts += [data.attrib for data in layer.findall("data")]
    text = ";".join(f"{key}={fact[key]}" for fact in facts for key in sorted(fact))
    return f"{zlib.crc32(text.encode()):08x}"


def _listed(net: Element, group: str, tag: str) -> list[Element]:
    return [each for parent in net.findall(group) for each in parent.findall(tag)]


def _layers_of(net: Element) -> list[Layer]:
    return list(map(Layer, _listed(net, "layers", "layer")))


def _sorted_by(elements: Iterable[Element], *keys: str) -> list[Element]:
    return sorted(elements, key=lambda element: [element.get(key, "").zfill(12) for key in keys])


def _in_order(roots: list[Layer]) -> list[Layer]:
    """The layers that `roots` depend on, each after its sources."""
    done: dict[Layer, None] = {}
    entered: set[Layer] = set()
    stack = roots[::-1]
    while stack:
        layer = stack[-1]
        if layer in entered or not layer.inputs:
            done[stack.pop()] = None
            continue
        entered.add(layer)
        if len(layer.sources) < len(layer.inputs):
            _refuse_inputs(layer)
        for port in layer.inputs:
            origin, _ = layer.sources[port]
            if origin in done:
                continue
            if origin in entered:
                raise FormatError(f"{layer}: the edges form a cycle through it and {origin}")
            stack.append(origin)
    return list(done)


def _refuse_inputs(layer: Layer) -> NoReturn:
    for port in layer.inputs:
        if port not in layer.sources:
            raise FormatError(f"{layer}: no edge leads to its input port {port}")
    raise FormatError(f"{layer}: its input ports must differ, but are {layer.inputs}")
