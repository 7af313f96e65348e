"""What `onnx.defs` says of each standard operator: its inputs, attributes and function body."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, helper
from onnx.shape_inference import InferenceError

from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.onnx.registry import CONVERTERS
from opweave.formats.onnx.tensors import TYPE_CODES, Storage
from opweave.ir import Value

_ANY_NUMBER = 2**31 - 1
_OPTIONAL = defs.OpSchema.FormalParameterOption.Optional
# onnxruntime had these before ONNX did, and its optimizer still writes the first into old opsets.
_STANDARD_SINCE = {"LayerNormalization": 17, "ThresholdedRelu": 10}
_KINDS = {
    int: AttributeProto.INT,
    float: AttributeProto.FLOAT,
    str: AttributeProto.STRING,
    Sequence[float]: AttributeProto.FLOATS,
    Sequence[str]: AttributeProto.STRINGS,
}
_FIELDS: dict[int, str] = {
    AttributeProto.FLOAT: "f",
    AttributeProto.INT: "i",
    AttributeProto.STRING: "s",
    AttributeProto.TENSOR: "t",
    AttributeProto.GRAPH: "g",
    AttributeProto.SPARSE_TENSOR: "sparse_tensor",
    AttributeProto.TYPE_PROTO: "tp",
    AttributeProto.FLOATS: "floats",
    AttributeProto.INTS: "ints",
    AttributeProto.STRINGS: "strings",
    AttributeProto.TENSORS: "tensors",
}
_LISTS = ("floats", "ints", "strings", "tensors")


def attribute_value(attribute: AttributeProto, storage: Storage, kind: int = 0) -> Any:
    """A number, a string, an array, a list of such, or a graph. Early files give no `type`."""
    slot = _FIELDS.get(attribute.type or kind)
    if slot is None:
        raise UnsupportedError(f"the type of the attribute {attribute.name!r} is not supported")

    def plain(item: Any) -> Any:
        if isinstance(item, bytes):
            return item.decode(errors="replace")
        return storage.array(item) if slot in ("t", "tensors") else item

    stored = getattr(attribute, slot)
    return list(map(plain, stored)) if slot in _LISTS else plain(stored)


@dataclass(frozen=True)
class Schema:
    """One version of an operator."""

    version: int
    optional: Sequence[bool]
    """For each input, whether it may be omitted. The last one covers any that follow."""
    counts: tuple[int, int]
    """The least and the greatest number of inputs."""
    kinds: Mapping[str, int]
    """The type of each attribute."""
    required: Sequence[str]
    defaults: dict[str, AttributeProto] = field(default_factory=dict)
    definition: Any = None
    """ONNX's own schema, if that has a function body."""

    def check(
        self, inputs: Sequence[Value | None], attributes: Mapping[str, AttributeProto]
    ) -> None:
        least, most = self.counts
        if not least <= len(inputs) <= most:
            rest = "" if least == most else " or more" if most == _ANY_NUMBER else f" to {most}"
            raise ValidationError(f"takes {least}{rest} inputs, but has {len(inputs)}")
        for i, value in enumerate(inputs):
            if value is None and not self.optional[min(i, len(self.optional) - 1)]:
                raise ValidationError(f"input {i} must not be omitted")
        for name in self.required:
            if name not in attributes:
                raise ValidationError(f"needs the attribute {name!r}")
        for name, attribute in attributes.items():
            if name not in self.kinds:
                raise ValidationError(f"version {self.version} has no attribute {name!r}")
            if attribute.type not in (self.kinds[name], AttributeProto.UNDEFINED):
                kinds = self.kinds[name], attribute.type
                expected, found = map(AttributeProto.AttributeType.Name, kinds)
                raise ValidationError(f"attribute {name!r} must be {expected}, but is {found}")

    def body(
        self,
        opset: int,
        inputs: Sequence[Value | None],
        outputs: Sequence[str],
        attributes: Mapping[str, AttributeProto],
    ) -> FunctionProto:
        """The function that defines one use of the operator."""
        schema = self.definition
        fixed = schema.function_opset_versions
        versions = fixed or schema.context_dependent_function_opset_versions
        version = max((v for v in versions if v <= opset), default=min(versions))
        if fixed:
            return FunctionProto.FromString(schema.get_function_with_opset_version(version))
        names = ["" if value is None else f"input{i}" for i, value in enumerate(inputs)]
        wanted = [name and f"output{i}" for i, name in enumerate(outputs)]
        node = NodeProto(op_type=schema.name, domain=schema.domain, input=names, output=wanted)
        for name, attribute in attributes.items():
            node.attribute.append(attribute)
            node.attribute[-1].name = name
        types = [_type_proto(value).SerializeToString() for value in inputs]
        try:
            text = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        except (RuntimeError, ValueError, InferenceError) as error:
            raise ValidationError(str(error)) from None
        if not text:
            found = [value and value.type for value in inputs]
            raise ValidationError(f"ONNX gives it no meaning for these attributes and {found}")
        return FunctionProto.FromString(text)


@functools.lru_cache(maxsize=4096)
def schema_of(domain: str, name: str, opset: int) -> Schema | None:
    if not (isinstance(name, str) and isinstance(domain, str) and 0 < opset < 2**31):
        return None  # protobuf hands over text that is not UTF-8 as bytes
    try:
        schema: Any = defs.get_schema(name, max(opset, _STANDARD_SINCE.get(name, 0)), domain)
    except defs.SchemaError:
        if defs.has(name, domain):  # but only in later opsets
            return None
        converter = CONVERTERS.get(f"{domain}.{name}" if domain else name)
        return _from_signature(converter.build) if converter else None
    declared = schema.attributes.items()
    return Schema(
        schema.since_version,
        [each.option == _OPTIONAL for each in schema.inputs],
        (schema.min_input, schema.max_input),
        {word: each.type.value for word, each in declared},
        [word for word, each in declared if each.required],
        {word: each.default_value for word, each in declared if each.default_value.type},
        schema if schema.has_function or schema.has_context_dependent_function else None,
    )


def _from_signature(build: Callable[..., Any]) -> Schema:
    """For an operator that ONNX does not define. Keyword-only parameters are its attributes."""
    _, *parameters = inspect.signature(build).parameters.values()
    inputs = [each for each in parameters if each.kind is not each.KEYWORD_ONLY]
    attributes = parameters[len(inputs) :]
    named = [each for each in inputs if each.kind is not each.VAR_POSITIONAL]
    least = sum(each.default is each.empty for each in named)
    return Schema(
        1,
        [each.annotation is not Value for each in inputs],
        (least, len(named) if named == inputs else _ANY_NUMBER),
        {each.name: _KINDS.get(each.annotation, AttributeProto.INTS) for each in attributes},
        [each.name for each in attributes if each.default is each.empty],
    )


def _type_proto(value: Value | None) -> TypeProto:
    if value is None:
        return TypeProto()
    ranked = value.shape.rank is not None
    sizes = [n if isinstance(n, int) else None for n in value.shape] if ranked else None
    return helper.make_tensor_type_proto(TYPE_CODES[value.dtype], sizes)
