"""Finding all that stands in the way of reading a model, for one error that lists it."""

from collections.abc import Container, Iterable, Iterator, Sequence

from opweave.errors import FormatError, UnsupportedError
from opweave.formats.circle.model import Subgraph, Tensor
from opweave.formats.circle.quantization import SCHEMES
from opweave.formats.circle.quantized import QUANTIZED
from opweave.formats.circle.registry import CONVERTERS
from opweave.formats.circle.schema import ELEMENT_TYPES, Dialect
from opweave.formats.importing import refuse_unsupported


def check_support(
    subgraphs: Sequence[Subgraph], dialect: Dialect, custom_ops: Container[str]
) -> None:
    used = dict.fromkeys(tensor for each in subgraphs for tensor in _used_tensors(each))
    faults = ", ".join(_quantization_faults(used))
    inconsistent = faults and f"inconsistent quantization: {faults}"
    try:
        refuse_unsupported(
            operators=(op for each in subgraphs for op in _unsupported_operators(each, custom_ops)),
            tensor_types=_unsupported_tensors(used, dialect),
        )
    except UnsupportedError as error:
        raise UnsupportedError("; ".join(filter(None, [str(error), inconsistent]))) from None
    if inconsistent:
        raise FormatError(inconsistent)


def _used_tensors(subgraph: Subgraph) -> list[Tensor]:
    operands = (t for op in subgraph.operators for t in (*op.inputs, *op.outputs) if t)
    return [*subgraph.inputs, *operands, *subgraph.outputs]


def _unsupported_operators(subgraph: Subgraph, custom_ops: Container[str]) -> Iterator[str]:
    for index, operator in enumerate(subgraph.operators):
        if operator.is_among(custom_ops):
            continue
        if operator.label not in CONVERTERS:
            is_flex = operator.custom_code.startswith("Flex")
            yield f"{operator.label} (operator {index})" if is_flex else operator.label
        elif operator.is_quantized and operator.label not in QUANTIZED:
            yield f"quantized {operator.label}"


def _unsupported_tensors(tensors: Iterable[Tensor], dialect: Dialect) -> Iterator[str]:
    for tensor in tensors:
        traits = []
        if tensor.quantization and tensor.quantization.scheme not in SCHEMES:
            traits.append(f"{tensor.quantization.scheme}-quantized")
        if tensor.is_stored_elsewhere:
            traits.append(dialect.external_storage)
        if traits or tensor.type_name not in ELEMENT_TYPES:
            name = [repr(tensor.name)] if tensor.type_name == "STRING" else []
            yield " ".join([*traits, tensor.type_name, *name])


def _quantization_faults(tensors: Iterable[Tensor]) -> Iterator[str]:
    for tensor in tensors:
        found = tensor.quantization
        if not (found and found.scheme in SCHEMES and tensor.type_name in ELEMENT_TYPES):
            continue
        if fault := found.fault(tensor.stored_shape, tensor.dtype, bool(tensor.data.size)):
            yield f"tensor {tensor.name!r} {fault}"
