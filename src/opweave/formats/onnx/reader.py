"""From a parsed model to a graph, one node at a time."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
)

from opweave import limits, ops
from opweave.errors import Error, FormatError, UnsupportedError, ValidationError
from opweave.formats.importing import UniqueNames, blamed, input_shapes
from opweave.formats.loading import ReadOptions
from opweave.formats.onnx.model import (
    declared_shape,
    domain_of,
    in_order,
    label_of,
    parsed,
    true_inputs,
    versions_of,
)
from opweave.formats.onnx.operators.quantized import marked
from opweave.formats.onnx.registry import CONVERTERS, NEWEST_OPSET, Layer
from opweave.formats.onnx.scaled_weights import scaled_weights
from opweave.formats.onnx.schemas import Schema, attribute_value
from opweave.formats.onnx.scopes import Captures, Scope
from opweave.formats.onnx.support import Operators
from opweave.formats.onnx.symbols import told_apart, with_shared_names
from opweave.formats.onnx.tensors import Storage, element_type, type_name
from opweave.ir import Constant, Graph, Node, Shape, Value, name_scope

Stored: TypeAlias = TensorProto | SparseTensorProto | AttributeProto
Inputs: TypeAlias = Sequence[Value | None]
Attributes: TypeAlias = Mapping[str, AttributeProto]


def read(path: Path, options: ReadOptions) -> Graph:
    """The graph of an ONNX file."""
    return Reader(parsed(path), path, options).read()


class Reader:
    """One reading of a model. `path` is its file, if it has one."""

    def __init__(self, model: ModelProto, path: Path | None, options: ReadOptions) -> None:
        self._model = model
        self._options = options
        self._operators = Operators(model, options.custom_ops)
        self._constant_names = UniqueNames(tensor.name for tensor in model.graph.initializer)
        self._constants: dict[int, tuple[Stored, Value]] = {}
        self._named: set[Node] = set()
        self.storage = Storage(path)

    @property
    def stored(self) -> dict[str, Stored]:
        """Where in the model each constant that `read` made came from, by name."""
        return {value.name: source for source, value in self._constants.values()}

    def read(self) -> Graph:
        graph = self._model.graph
        if self._options.signature is not None:
            raise ValidationError("an ONNX model has no signatures")
        if not graph.output:
            raise FormatError("the file holds no ONNX graph with outputs")
        self._operators.check(self._model)
        declared = true_inputs(graph)
        shapes = input_shapes(
            {str(each.name): declared_shape(each.type) for each in declared}, self._options.shapes
        )
        shapes = {name: Shape(shape) for name, shape in shapes.items()}
        apart, inputs = told_apart(shapes), []
        for each in declared:
            name = str(each.name)  # protobuf hands over text that is not UTF-8 as bytes
            if not (code := each.type.tensor_type.elem_type):
                raise FormatError(f"input {each.name!r} has no element type")
            inputs.append(ops.parameter(apart[name], element_type(code), name=name))

        results = self._graph(Scope(versions_of(self._model.opset_import)), graph, inputs)
        outputs = []
        for each, result in zip(graph.output, results, strict=True):
            if (code := each.type.tensor_type.elem_type) and element_type(code) != result.dtype:
                raise FormatError(
                    f"output {each.name!r} is declared as {type_name(code)}, but is {result.type}"
                )
            outputs.append(result.alias(str(each.name)))
        return with_shared_names(Graph(inputs, outputs, name=str(graph.name)), shapes)

    def _graph(self, scope: Scope, graph: GraphProto, inputs: Sequence[Value]) -> list[Value]:
        declared = true_inputs(graph)
        if len(declared) != len(inputs):
            raise ValidationError(
                f"graph {graph.name!r} takes {len(declared)} inputs, but is given {len(inputs)}"
            )
        for each, value in zip(declared, inputs, strict=True):
            scope.define(each.name, value)
            self._named.add(value.node)
        scaled = scaled_weights(graph)
        scales = {each.scale for each in scaled.values()}
        for tensor in graph.initializer:
            is_scale = tensor.name in scales
            scope.values[tensor.name] = self._constant(scope, tensor.name, tensor, is_scale)
        for name, (scale, zero, axis) in scaled.items():
            with contextlib.suppress(ValidationError):  # it was some other product
                scope.values[name] = marked(
                    scope.result(name), scope.result(scale), scope.find(zero), axis
                )
        for sparse in graph.sparse_initializer:
            scope.values[sparse.values.name] = self._constant(scope, sparse.values.name, sparse)
        self._nodes(scope, graph.node)
        return [scope.result(each.name) for each in graph.output]

    def _constant(self, scope: Scope, name: str, source: Stored, fixed: bool = False) -> Value:
        """The one node for a stored tensor, however often its graph or function is imported."""
        if id(source) not in self._constants:
            contents: Any
            if isinstance(source, TensorProto):
                contents = self.storage.contents(source)
            elif isinstance(source, SparseTensorProto):
                contents = self.storage.densified(source)
            else:
                whole = source.type in (source.INT, source.INTS)
                contents = np.array(attribute_value(source, self.storage), "i8" if whole else "f4")
            fixed |= not scope.in_file or isinstance(source, SparseTensorProto)
            op = Constant(value=contents, trainable=False if fixed else None)
            value = op(name=self._constant_names.claim(scope.public_name(name)))
            self._constants[id(source)] = source, value
            self._named.add(value.node)
        return self._constants[id(source)][1]

    def _nodes(self, scope: Scope, nodes: Sequence[NodeProto]) -> None:
        # A call builds no node of its own, but it too takes time.
        limits.spend_nodes(len(nodes))
        for node in in_order(nodes):
            outputs = list(node.output)
            name = f"{scope.prefix}{node.name or next(filter(None, outputs), '')}"
            try:
                with name_scope(name):
                    self._node(scope, node, name, outputs)
            except Error as error:
                by_caller = bool(self._options.shapes or self._operators.custom(node))
                raise blamed(error, by_caller).at(f"{label_of(node)} {name!r}") from None

    def _node(self, scope: Scope, node: NodeProto, name: str, outputs: Sequence[str]) -> None:
        inputs = [scope.find(each) for each in node.input]
        while inputs and inputs[-1] is None:
            inputs.pop()
        self._named.update(value.node for value in inputs if value is not None)
        built = self._build(scope, node, name, inputs)
        results = list(built) if isinstance(built, tuple | list) else [built]
        made: list[tuple[str, Value]] = []
        for i, output in enumerate(outputs):
            if not output:
                continue
            if i >= len(results) or not isinstance(results[i], Value):
                raise ValidationError(f"has no value for its output {i}, {output!r}")
            made.append((output, results[i]))
        self._define(scope, name, made)

    def _define(self, scope: Scope, name: str, made: Sequence[tuple[str, Value]]) -> None:
        """Give the file's names to a node's results, and to the nodes that they come from.

        A result that has other readers already, such as an input, keeps the name that it has.
        """
        names = {value: scope.public_name(output) for output, value in made}
        read = {each.node for value in names for each in value.node.inputs}
        moved = {
            each: each.renamed(name, [names.get(value, value.name) for value in each.outputs])
            for each in {value.node for value in names} - self._named - read
        }
        self._named.update(moved.values())
        for output, value in made:
            scope.define(output, moved.get(value.node, value.node).outputs[value.index])

    def _build(self, scope: Scope, node: NodeProto, name: str, inputs: Inputs) -> Any:
        given = scope.attributes_of(node)
        if key := self._operators.custom(node):
            values = {word: attribute_value(each, self.storage) for word, each in given.items()}
            return self._options.custom_ops[key](inputs, values)
        if function := self._operators.local(node):
            defaults = {each.name: each for each in function.attribute_proto}
            return self._call(scope, node, name, function, inputs, defaults | given, in_file=True)
        schema = self._operators.standard(node, scope.opsets)
        if schema is None:
            raise UnsupportedError("the operator is not supported")
        schema.check(inputs, given)
        if node.op_type == "Constant":
            return self._constant_node(scope, node, given)
        converter, attributes = CONVERTERS.get(label_of(node)), schema.defaults | given
        expand = functools.partial(self._expand, scope, node, name, schema, inputs, given)
        if converter is None or schema.version > NEWEST_OPSET:
            return expand()

        def body(graph: GraphProto, values: Sequence[Value], captures: Captures | None) -> Any:
            with limits.nested():
                return self._graph(scope.body(captures), graph, values)

        values = {
            word: attribute_value(each, self.storage, schema.kinds[word])
            for word, each in attributes.items()
            if converter.attributes is None or word in converter.attributes
        }
        return converter.build(Layer(schema.version, node.output, body, expand), *inputs, **values)

    def _constant_node(self, scope: Scope, node: NodeProto, given: Attributes) -> Value:
        if len(given) != 1 or len(node.output) != 1:
            raise ValidationError(f"must have one value and one output, but has {list(given)}")
        ((kind, attribute),) = given.items()
        tensors: dict[str, Stored] = {"value": attribute.t, "sparse_value": attribute.sparse_tensor}
        return self._constant(scope, node.output[0], tensors.get(kind, attribute))

    def _expand(
        self,
        scope: Scope,
        node: NodeProto,
        name: str,
        schema: Schema,
        inputs: Inputs,
        given: Attributes,
    ) -> list[Value | None]:
        opset = scope.opsets.get(domain_of(node.domain), 1)
        function = schema.body(opset, inputs, node.output, given)
        attributes = {**schema.defaults, **given}
        return self._call(scope, node, name, function, inputs, attributes, in_file=False)

    def _call(
        self,
        caller: Scope,
        node: NodeProto,
        name: str,
        function: FunctionProto,
        inputs: Inputs,
        attributes: Attributes,
        in_file: bool,
    ) -> list[Value | None]:
        if len(inputs) > len(function.input):
            raise ValidationError(f"takes {len(function.input)} inputs, but has {len(inputs)}")
        outputs = {a: b for a, b in zip(function.output, node.output, strict=False) if b}
        scope = Scope(
            {**caller.opsets, **versions_of(function.opset_import)},
            dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False)),
            arguments=attributes,
            prefix=f"{name}/",
            results={inner: caller.public_name(outer) for inner, outer in outputs.items()},
            in_file=in_file,
        )
        with limits.nested():
            self._nodes(scope, function.node)
        return [scope.result(each) if each in outputs else None for each in function.output]
