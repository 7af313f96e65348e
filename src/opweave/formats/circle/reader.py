"""From a decoded model to a graph, one operator at a time."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from opweave import limits, ops
from opweave.errors import Error, FormatError, UnsupportedError, ValidationError
from opweave.formats.circle import operators, quantized  # noqa: F401  (they fill the registers)
from opweave.formats.circle.custom_options import custom_options
from opweave.formats.circle.lists import with_list_writes
from opweave.formats.circle.model import Model, Operator, Subgraph, Tensor
from opweave.formats.circle.registry import CONVERTERS, Layer
from opweave.formats.circle.support import check_support
from opweave.formats.circle.variables import Variables
from opweave.formats.importing import UniqueNames, blamed, input_shapes, renamed
from opweave.formats.loading import ReadOptions
from opweave.ir import Constant, Graph, Node, Shape, Value, name_scope

_WITHOUT_OUTPUTS = ("ASSIGN_VARIABLE", "CALL_ONCE")


def read(path: Path, options: ReadOptions) -> Graph:
    """The graph of a Circle or TFLite file's first subgraph, or of one of its signatures."""
    return Reader(Model(path), options).read()


class Reader:
    """Reads one entry point. Afterwards it knows the `subgraphs` and `constants` that it used."""

    def __init__(self, model: Model, options: ReadOptions) -> None:
        self._model = model
        self._options = options
        self._names: dict[Tensor, str] = {}
        self._marked: dict[Tensor, Value] = {}
        self.constants: dict[Tensor, Value] = {}
        self.subgraphs: list[Subgraph] = []
        self._open: list[Subgraph] = []
        self._variables = Variables()

    def read(self) -> Graph:
        index, input_names, outputs = self._entry_point()
        self.subgraphs = subgraphs = self._reachable(index)
        check_support(subgraphs, self._model.dialect, self._options.custom_ops)
        main = subgraphs[0]
        self._name_tensors(subgraphs, input_names)
        inputs = {self._names[tensor]: tensor for tensor in input_names or main.inputs}
        shapes = input_shapes({name: t.shape for name, t in inputs.items()}, self._options.shapes)
        parameters = self._parameters({tensor: shapes[name] for name, tensor in inputs.items()})
        values = self._convert(main, {t: self._with_scale(x, t) for t, x in parameters.items()})
        results = [self._output(values, tensor) for tensor in outputs.values() or main.outputs]
        return Graph(
            parameters.values(),
            dict(zip(outputs, results, strict=True)) if outputs else results,
            sinks=self._variables.sinks(),
            name=main.name,
        )

    def _entry_point(self) -> tuple[int, dict[Tensor, str], dict[str, Tensor]]:
        """The subgraph to read and, for a signature, its names in the order that LiteRT lists."""
        key = self._options.signature
        if key is None:
            return 0, {}, {}
        if key not in (keys := self._model.signature_keys):
            raise ValidationError(f"there is no signature {key!r}; the signatures are {keys}")
        signature = self._model.signature(key)
        inputs = {signature.inputs[name]: name for name in sorted(signature.inputs)}
        outputs = {name: signature.outputs[name] for name in sorted(signature.outputs)}
        return signature.subgraph, inputs, outputs

    def _reachable(self, first: int) -> list[Subgraph]:
        found, seen = [self._model.subgraph(first)], {first}
        for subgraph in found:
            for index in (each for operator in subgraph.operators for each in operator.subgraphs):
                if index not in seen:
                    seen.add(index)
                    found.append(self._model.subgraph(index))
        return found

    def _name_tensors(self, subgraphs: Sequence[Subgraph], given: Mapping[Tensor, str]) -> None:
        """Where names repeat, the model's inputs and outputs have the first claim."""
        main = subgraphs[0]
        tensors = [*given, *main.inputs, *main.outputs, *(t for s in subgraphs for t in s.tensors)]
        names = UniqueNames(reserved=(tensor.name for tensor in tensors))
        self._names = {t: names.claim(given.get(t, t.name)) for t in dict.fromkeys(tensors)}

    def _body(self, index: int, shapes: Sequence[Shape] | None) -> Graph:
        subgraph = self._model.subgraph(index)
        shapes = [tensor.shape for tensor in subgraph.inputs] if shapes is None else shapes
        inputs = [*self._parameters(dict(zip(subgraph.inputs, shapes, strict=False))).values()]
        return Graph(inputs, self._call(index, inputs, self._variables), name=subgraph.name)

    def _call(self, index: int, inputs: Sequence[Value], variables: Variables) -> list[Value]:
        subgraph = self._model.subgraph(index)
        if subgraph in self._open:
            raise UnsupportedError(f"subgraph {index} calls itself")
        if [t.dtype for t in subgraph.inputs] != [value.dtype for value in inputs]:
            raise ValidationError(
                f"subgraph {index} takes {[t.type_name for t in subgraph.inputs]}, "
                f"but is given {[value.type for value in inputs]}"
            )
        outside, self._variables = self._variables, variables
        try:
            with limits.nested():
                values = self._convert(subgraph, dict(zip(subgraph.inputs, inputs, strict=True)))
            return [self._value(values, tensor) for tensor in subgraph.outputs]
        except Error as error:
            raise error.at(f"subgraph {index}") from None
        finally:
            self._variables = outside

    def _parameters(self, shapes: Mapping[Tensor, Any]) -> dict[Tensor, Value]:
        return {
            t: ops.parameter(t.carried(s), t.dtype, name=self._names[t]) for t, s in shapes.items()
        }

    def _convert(self, subgraph: Subgraph, given: Mapping[Tensor, Value]) -> dict[Tensor, Value]:
        """The value of each tensor that is `given` as an input, or is computed."""
        values: dict[Tensor, Value] = {}
        self._store(values, given.items())
        self._open.append(subgraph)
        # Operators that only pass values on build no nodes, but they too take time.
        limits.spend_nodes(len(subgraph.operators) + len(subgraph.inputs))
        for index, operator in enumerate(with_list_writes(subgraph)):
            names = [self._names[tensor] for tensor in operator.outputs]
            try:
                inputs = [self._value(values, t) if t else None for t in operator.inputs]
                results = self._layer(operator, inputs, names)
            except Error as error:
                place = " ".join([f"operator {index} ({operator.label})", *map(repr, names[:1])])
                by_caller = self._options.shapes or operator.is_among(self._options.custom_ops)
                raise blamed(error, bool(by_caller)).at(place) from None
            self._store(values, zip(operator.outputs, results, strict=True))
        self._open.pop()
        return values

    def _store(self, values: dict[Tensor, Value], new: Iterable[tuple[Tensor, Value]]) -> None:
        for tensor, value in new:
            values[tensor] = value
            if tensor.is_variable:
                self._variables.write(self._variables.of_tensor(tensor), value)

    def _value(self, values: Mapping[Tensor, Value], tensor: Tensor) -> Value:
        if tensor.is_variable:
            return self._variables.read(self._variables.of_tensor(tensor))
        if tensor in values:
            return values[tensor]
        if tensor not in self._marked:
            name = self._names[tensor]
            if (contents := tensor.contents) is None:
                raise FormatError(f"tensor {name!r} is read before anything gives it a value")
            self.constants[tensor] = Node(Constant(value=contents), name=name).outputs[0]
            self._marked[tensor] = self._with_scale(self.constants[tensor], tensor)
        return self._marked[tensor]

    def _output(self, values: Mapping[Tensor, Value], tensor: Tensor) -> Value:
        """A quantized input or constant has its name on the value beneath its scale."""
        value = self._value(values, tensor)
        return value.alias(self._names[tensor]) if tensor.quantization else value

    def _with_scale(self, leaf: Value, tensor: Tensor) -> Any:
        with name_scope(leaf.name):
            return quantized.marked(leaf, tensor)

    def _layer(
        self, operator: Operator, inputs: Sequence[Value | None], names: Sequence[str]
    ) -> list[Value]:
        with name_scope(names[0] if names else operator.code):
            built = self._build(operator, inputs)
            results = list(built) if isinstance(built, tuple | list) else [built]
            if len(results) != len(names):
                raise ValidationError(f"makes {len(results)} outputs, but lists {len(names)}")
            for result, tensor in zip(results, operator.outputs, strict=True):
                if not isinstance(result, Value) or result.dtype != tensor.dtype:
                    raise ValidationError(
                        f"{tensor.name!r} is declared as {tensor.type_name}, "
                        f"but the result is {getattr(result, 'type', result)!r:.80}"
                    )
            # Variables and callees may hold on to the nodes that give the results.
            shared = [*inputs, *(results if operator.is_stateful or operator.subgraphs else ())]
            results = list(map(quantized.marked, results, operator.outputs))
            return renamed(results, names, keep={each.node for each in shared if each is not None})

    def _build(self, operator: Operator, inputs: Sequence[Value | None]) -> Any:
        if operator.is_among(self._options.custom_ops):
            return self._options.custom_ops[operator.custom_code](inputs, custom_options(operator))
        converter = CONVERTERS[operator.label]
        converter.check(inputs)
        if not (operator.outputs or operator.code in _WITHOUT_OUTPUTS):
            raise ValidationError("has no outputs")
        custom = operator.code == "CUSTOM"
        options = custom_options(operator) if custom else converter.options_of(operator)
        layer = Layer(
            operator, options, self._body, self._call, self._model.subgraph, self._variables
        )
        build = quantized.convert if operator.is_quantized else converter.build
        return build(layer, *inputs)
