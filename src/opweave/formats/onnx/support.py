"""Finding all that a model needs and opweave lacks, before any of it is converted."""

from collections.abc import Container, Iterable, Iterator, Mapping

from onnx import FunctionProto, ModelProto, NodeProto

from opweave.formats.importing import refuse_unsupported
from opweave.formats.onnx import operators  # noqa: F401  (fills the register)
from opweave.formats.onnx.model import (
    bodies_of,
    domain_of,
    label_of,
    nested,
    unsupported_types,
    versions_of,
)
from opweave.formats.onnx.registry import CONVERTERS, NEWEST_OPSET
from opweave.formats.onnx.schemas import Schema, schema_of
from opweave.formats.onnx.tensors import ELEMENT_TYPES, type_name


class Operators:
    """The three places that a model's operators come from, in order of precedence."""

    def __init__(self, model: ModelProto, custom: Container[str]) -> None:
        self._custom = custom
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    def custom(self, node: NodeProto) -> str | None:
        """The caller's key for the operator: its label, or its bare name in another domain."""
        return next((key for key in (label_of(node), node.op_type) if key in self._custom), None)

    def local(self, node: NodeProto) -> FunctionProto | None:
        return self._functions.get((node.domain, node.op_type, node.overload))

    def standard(self, node: NodeProto, opsets: Mapping[str, int]) -> Schema | None:
        domain = domain_of(node.domain)
        schema = schema_of(domain, node.op_type, opsets.get(domain, 1))
        if schema is None or _takes_sequences(node.op_type):
            return None
        convertible = node.op_type == "Constant" or (
            label_of(node) in CONVERTERS and schema.version <= NEWEST_OPSET
        )
        return schema if convertible or schema.definition else None

    def check(self, model: ModelProto) -> None:
        """Raise one error that lists all that is unsupported, if anything is."""
        labels, types = [], list(unsupported_types(model.graph))
        for node, opsets in self._reachable(model.graph.node, versions_of(model.opset_import)):
            if not (self.custom(node) or self.local(node) or self.standard(node, opsets)):
                labels.append(label_of(node))
            types += [kind for body in bodies_of(node) for kind in unsupported_types(body)]
            if label_of(node) in ("Constant", "Cast"):
                types += _made_types(node)
        refuse_unsupported(operators=labels, tensor_types=types)

    def _reachable(
        self, nodes: Iterable[NodeProto], opsets: Mapping[str, int]
    ) -> Iterator[tuple[NodeProto, Mapping[str, int]]]:
        pending, seen = [(nodes, opsets)], set()
        for nodes, opsets in pending:
            for node in nested(nodes):
                yield node, opsets
                key = node.domain, node.op_type, node.overload
                if key not in seen and not self.custom(node) and (function := self.local(node)):
                    seen.add(key)
                    pending.append(
                        (function.node, {**opsets, **versions_of(function.opset_import)})
                    )


def _takes_sequences(op_type: str) -> bool:
    return "Sequence" in op_type and op_type != "ReverseSequence"


def _made_types(node: NodeProto) -> list[str]:
    codes = [each.i if each.name == "to" else each.t.data_type for each in node.attribute]
    strings = ["STRING" for each in node.attribute if str(each.name).startswith("value_string")]
    return strings + [type_name(code) for code in codes if code and code not in ELEMENT_TYPES]
