"""From an IR file to a graph."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import numpy as np

from opweave.errors import Error, FormatError, ValidationError
from opweave.formats.importing import (
    UniqueNames,
    blamed,
    converted,
    input_shapes,
    refuse_unsupported,
    renamed,
)
from opweave.formats.loading import ReadOptions
from opweave.formats.openvino import markup, means, port_maps, spellings
from opweave.formats.openvino.attributes import read_attributes
from opweave.formats.openvino.document import Layer, Net, Source, open_document
from opweave.formats.openvino.storage import Blob, Encoding, WeightsFile, element_type_of
from opweave.ir import Constant, DType, Graph, Node, Op, Parameter, Value, dtypes, name_scope
from opweave.ops.branching import If
from opweave.ops.conversion import Convert
from opweave.ops.looping import Repeating

_Builder: TypeAlias = Callable[[Layer, Sequence[Value]], Sequence[Value]]

_TRUTHS = {"true": True, "false": False}
_F16 = np.dtype(np.float16)
_TO_F32 = Convert(destination_type=dtypes.f32)


def read(path: Path, options: ReadOptions) -> Graph:
    if options.signature is not None:
        raise ValidationError("an IR file has no signatures to choose from")
    return Reader(path, options).graph()


class Reader:
    """One reading of a file. Afterwards, `constants` has the layers behind each constant."""

    def __init__(self, path: Path, options: ReadOptions, whole: bool = False) -> None:
        self.content = path.read_bytes()
        self.root, version = open_document(self.content, whole)
        self.weights = WeightsFile(path)
        self.constants: dict[Value, list[Layer]] = {}
        self._options = options
        self._is_legacy = version == 10
        self._find_op = functools.cache(spellings.find_op)
        self._ops: dict[tuple[Any, ...], Op] = {}
        self._shared: dict[str, Value] = {}

    def graph(self) -> Graph:
        net = Net(self.root, self._knows)
        self._check_support(net)
        names = UniqueNames()
        layers = {names.claim(self._input_name(layer)): layer for layer in net.parameters}
        parameters = {name: self._parameter(layer) for name, layer in layers.items()}
        declared = {name: op.shape for name, op in parameters.items()}
        inputs = {
            layers[name]: Node(parameters[name].replace(shape=shape), (), layers[name].name, [name])
            for name, shape in input_shapes(declared, self._options.shapes).items()
        }
        bound = {layer: node.outputs[0] for layer, node in inputs.items()}
        outputs, sinks = self.build(net, self._preprocessed(bound), outermost=True)
        return Graph(bound.values(), outputs.values(), sinks=sinks, name=net.name)

    def body_inputs(self, types: Mapping[Layer, DType | None]) -> dict[Layer, Value]:
        """A body's Parameter layers. Where an operand gives the type, the file need not."""
        names, values = UniqueNames(), {}
        for layer, dtype in types.items():
            name = names.claim(min(layer.names(0), default=layer.name))
            values[layer] = Node(self._parameter(layer, dtype), (), layer.name, [name]).outputs[0]
        return values

    def build(
        self, net: Net, inputs: Mapping[Layer, Value], outermost: bool = False
    ) -> tuple[dict[Layer, Value], list[Value]]:
        """The value at each Result layer, under its name, and the sinks."""
        built: dict[Layer, Sequence[Value]] = {layer: (value,) for layer, value in inputs.items()}
        results, builder_of = set(net.results), functools.cache(self._builder)

        def value_at(source: Source) -> Value:
            layer, output = source
            try:
                return built[layer][output]
            except IndexError:
                raise FormatError(
                    f"{layer} has {len(built[layer])} outputs, "
                    f"but an edge comes from its output {output}"
                ) from None

        for layer in net.order:
            if layer in built:
                continue
            arguments = [value_at(layer.sources[port]) for port in layer.inputs]
            builder = builder_of(layer.type, layer.version)
            try:
                built[layer] = arguments if layer in results else builder(layer, arguments)
            except Error as error:
                raise self._located(error, layer) from None

        outputs = self._outputs({layer: built[layer] for layer in net.results}, outermost)
        return outputs, list(map(value_at, net.sinks))

    def _outputs(
        self, results: Mapping[Layer, Sequence[Value]], outermost: bool
    ) -> dict[Layer, Value]:
        """Results share a name only if they also share their value."""
        names, claimed, outputs = UniqueNames(), dict[tuple[str, Value], str](), {}
        for layer, values in results.items():
            if len(values) != 1:
                raise FormatError(f"{layer}: takes one input, but has {len(values)}")
            value = values[0]
            wanted = self._output_name(layer, value, outermost)
            if self._is_legacy and outermost:
                with name_scope(wanted):
                    value = converted(value, _legacy_output_type(value.dtype))
            if (wanted, value) not in claimed:
                claimed[wanted, value] = names.claim(wanted)
            outputs[layer] = value.alias(claimed[wanted, value])
        return outputs

    def _preprocessed(self, inputs: Mapping[Layer, Value]) -> Mapping[Layer, Value]:
        section = self.root.find("pre-process")
        try:
            return inputs if section is None else means.centred(section, inputs, self.weights)
        except Error as error:
            raise blamed(error, bool(self._options.shapes)).at("<pre-process>") from None

    def _knows(self, layer: Layer) -> bool:
        is_custom = layer.type in self._options.custom_ops
        return is_custom or self._find_op(layer.type, layer.version) is not None

    def _check_support(self, net: Net) -> None:
        layers: dict[str, Layer] = {}
        types: dict[str, Layer] = {}
        for layer in net.walk():
            if not self._knows(layer):
                layers.setdefault(f"{layer.type} of {layer.version or 'no opset'}", layer)
            elif layer.type in ("Const", "Parameter") and element_type_of(layer) == "string":
                types.setdefault("string", layer)

        def listed(kinds: dict[str, Layer]) -> Iterable[str]:
            return (f"{kind} (layer {layer.name!r})" for kind, layer in kinds.items())

        refuse_unsupported(layer_types=listed(layers), element_types=listed(types))

    def _input_name(self, layer: Layer) -> str:
        """Of several names, OpenVINO reports the first in sorted order."""
        names = [*layer.names(0), layer.name] if self._is_legacy else layer.names(0)
        return min(names, default=layer.name)

    def _output_name(self, result: Layer, value: Value, outermost: bool) -> str:
        source, index = result.sources[result.inputs[0]]
        own = markup.get_names(result.element.attrib, "output_names")
        names = own or source.names(index)
        if self._is_legacy and outermost:
            several = len(value.node.outputs) > 1
            names = [*names, f"{source.name}.{index}" if several else source.name]
        return min(names, default=value.name)

    def _parameter(self, layer: Layer, dtype: DType | None = None) -> Parameter:
        try:
            data = {**layer.data, "element_type": "f32"}
            shape = read_attributes(Parameter, data)["shape"]
            dtype = dtype or Encoding.named(element_type_of(layer)).dtype
        except Error as error:
            raise FormatError(str(error)).at(layer) from None
        return Parameter(shape=shape, element_type=self._computed_as(dtype))

    def _computed_as(self, attribute: Any) -> Any:
        """Version 10 says f16 of a model whose weights are compressed. It runs in f32."""
        is_f16 = isinstance(attribute, np.dtype) and attribute == _F16
        return dtypes.f32 if is_f16 and self._is_legacy else attribute

    def _builder(self, layer_type: str, version: str) -> _Builder:
        """What makes the values of all the layers of one kind."""
        found: Any = self._options.custom_ops.get(layer_type) or self._find_op(layer_type, version)
        if found is Constant:
            return self._constant
        if found is Parameter:
            return _unbound
        if not (isinstance(found, type) and issubclass(found, Op)):
            return functools.partial(_convert, found)
        if issubclass(found, If):
            return functools.partial(port_maps.read_if, self, found)
        if issubclass(found, Repeating):
            return functools.partial(port_maps.read_loop, self, found)
        return functools.partial(self._node, found)

    def _located(self, error: Error, layer: Layer) -> Error:
        is_reshaped = bool(self._options.shapes and layer.inputs)
        error = blamed(error, is_reshaped or layer.type in self._options.custom_ops)
        is_named = repr(layer.name) in str(error).partition(": ")[0]
        return error if is_named else error.at(layer)

    def _node(self, op_class: type[Op], layer: Layer, inputs: Sequence[Value]) -> Sequence[Value]:
        # Most layers repeat the attributes of an earlier one, and can share its op.
        key = (op_class, *layer.data.items())
        op = None if layer.bodies else self._ops.get(key)
        if op is None:
            op = self._ops[key] = self._op(op_class, layer)
        return Node(op, inputs, layer.name, layer.value_names()).outputs

    def _op(self, op_class: type[Op], layer: Layer) -> Op:
        given = read_attributes(op_class, layer.data)
        attributes = {name: self._computed_as(value) for name, value in given.items()}
        for name, net in layer.bodies.items():
            inputs = self.body_inputs(dict.fromkeys(net.parameters))
            outputs, sinks = self.build(net, inputs)
            attributes[name] = Graph(inputs.values(), outputs.values(), sinks=sinks, name=net.name)
        try:
            return op_class(**attributes)
        except TypeError as error:
            raise FormatError(f"its bodies are not those of its op: {error}") from None

    def _constant(self, layer: Layer, inputs: Sequence[Value]) -> Sequence[Value]:
        # A constant that several bodies use is written in each, with a mark that they are one.
        mark = layer.data.get("shared")
        value = self._shared.get(mark) if mark else None
        if value is None:
            contents = self.weights.contents(Blob.of(layer))
            op = Constant(value=contents, trainable=_TRUTHS.get(layer.data.get("trainable", "")))
            names = layer.names(0)
            value = Node(op, (), layer.name, () if layer.name in names else names).outputs[0]
            if mark:
                self._shared[mark] = value
        self.constants.setdefault(value, []).append(layer)
        if self._is_legacy and value.dtype == _F16:
            return Node(_TO_F32, [value], f"{layer.name}/Convert").outputs
        return (value,)


def _unbound(layer: Layer, inputs: Sequence[Value]) -> NoReturn:
    raise FormatError("nothing gives this parameter a value")


def _convert(converter: Any, layer: Layer, inputs: Sequence[Value]) -> list[Value]:
    """A layer by way of the user's function, which takes its inputs and its `data`."""
    with name_scope(layer.name):
        made = converter(inputs, dict(layer.data))
    results = list(made) if isinstance(made, list | tuple) else [made]
    if len(results) != len(layer.outputs) or not all(isinstance(r, Value) for r in results):
        raise ValidationError(
            f"its converter must return {len(layer.outputs)} values, but returned {made!r:.80}"
        )
    names = [
        given or (layer.name if len(results) == 1 else f"{layer.name}:{i}")
        for i, given in enumerate(layer.value_names())
    ]
    return renamed(results, names, keep={value.node for value in inputs})


def _legacy_output_type(dtype: DType) -> DType:
    """The outputs of a version 10 model are all either i32 or f32."""
    return dtypes.i32 if dtypes.is_integer(dtype) and dtypes.bits(dtype) >= 32 else dtypes.f32
