"""A file's tables as plain objects, with every index and size checked."""

import functools
import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from opweave import limits
from opweave.errors import FormatError
from opweave.formats.circle import ggml
from opweave.formats.circle.quantization import Quantization, unpacked
from opweave.formats.circle.schema import DIALECTS, ELEMENT_TYPES, decoding, enumeration, generated
from opweave.formats.circle.sparsity import Sparsity
from opweave.formats.importing import mapped
from opweave.ir import Deferred, DType, Shape, dtypes

T = TypeVar("T")

_OPTIONS, _OPTIONS_2 = enumeration("BuiltinOptions"), enumeration("BuiltinOptions2")
_OMITTED = -1
_NOTHING = np.zeros(0, np.uint8)


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    type_name: str
    stored_shape: tuple[int, ...]
    """The shape with a size, usually 1, standing in for each dynamic dimension."""
    shape: Shape
    data: NDArray[np.uint8]
    """A view of the file. It is empty unless the tensor is a constant."""
    quantization: Quantization | None
    sparsity: Sparsity | None
    is_variable: bool
    is_stored_elsewhere: bool
    table: Any = None
    """Its entry in the flatbuffer."""

    @property
    def dtype(self) -> DType:
        return dtypes.as_dtype(ELEMENT_TYPES[self.type_name])

    @property
    def is_complex(self) -> bool:
        return self.type_name.startswith("COMPLEX")

    def carried(self, shape: Any) -> Any:
        """The shape of the value that stands for this tensor, where complex numbers are pairs."""
        return (*shape, 2) if self.is_complex and Shape(shape).rank is not None else shape

    @property
    def count(self) -> int:
        """The number of elements that a constant stores."""
        return self.sparsity.count if self.sparsity else math.prod(self.carried(self.stored_shape))

    @property
    def contents(self) -> NDArray[Any] | Deferred | None:
        """A constant's elements. A tensor of none needs no buffer to be one."""
        if self.count and not self.data.size:
            return None
        if self.type_name in ggml.BLOCKS:
            decode = functools.partial(ggml.decode, self.type_name, self.data, self.stored_shape)
            return Deferred(self.dtype, self.stored_shape, decode)
        is_packed = dtypes.bits(self.dtype) < 8
        unpack = functools.partial(unpacked, self.data, self.dtype, self.count)
        if is_packed and not self.sparsity:
            shape = self.stored_shape
            return Deferred(self.dtype, shape, lambda: unpack().reshape(shape))
        stored = unpack() if is_packed else self.data.view(self.dtype)
        if self.sparsity:
            densify = functools.partial(self.sparsity.densify, stored)
            return Deferred(self.dtype, self.stored_shape, densify)
        with decoding(f"tensor {self.name!r}"):  # NumPy has limits on ranks and sizes
            return stored.reshape(self.carried(self.stored_shape))


def on_complex(code: str) -> str:
    """The label of a builtin where it takes or gives complex numbers."""
    return f"complex {code}"


@dataclass(frozen=True, eq=False)
class Operator:
    code: str
    """The builtin's name, or `CUSTOM`."""
    custom_code: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    intermediates: tuple[Tensor, ...]
    options: Any
    """One of circle-schema's option objects, or None."""
    custom_options: NDArray[np.uint8]

    @property
    def label(self) -> str:
        if self.code == "CUSTOM":
            return f"CUSTOM {self.custom_code!r}"
        is_complex = any(t and t.is_complex for t in (*self.inputs, *self.outputs))
        return on_complex(self.code) if is_complex else self.code

    def is_among(self, custom_ops: Container[str]) -> bool:
        return self.code == "CUSTOM" and self.custom_code in custom_ops

    @property
    def is_quantized(self) -> bool:
        return any(t and t.quantization for t in (*self.inputs, *self.outputs))

    @property
    def is_stateful(self) -> bool:
        return any(t and (t.is_variable or t.type_name == "RESOURCE") for t in self.inputs)

    @property
    def subgraphs(self) -> list[int]:
        """The subgraphs that the options refer to."""
        fields = vars(self.options) if self.options else {}
        found = [each for field, each in fields.items() if "subgraph" in field.lower()]
        return [int(index) for each in found if each is not None for index in np.ravel(each)]


@dataclass(frozen=True, eq=False)
class Subgraph:
    name: str
    tensors: tuple[Tensor, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]


@dataclass(frozen=True)
class Signature:
    """An entry point: a subgraph, with names of its own for the inputs and outputs."""

    subgraph: int
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]


class Model:
    """A mapped file. Subgraphs are decoded when they are first asked for; weights never are."""

    def __init__(self, path: Path) -> None:
        self._bytes = mapped(path)
        if (identifier := self._bytes[4:8]) not in DIALECTS:
            raise FormatError(
                f"not a Circle or TFLite model: bytes 4 to 8 must be CIR0 or TFL3, "
                f"but are {identifier!r}"
            )
        self.dialect = DIALECTS[identifier]
        self._subgraphs: dict[int, Subgraph] = {}
        with decoding("the model's table"):
            self._root = root = generated("Model").GetRootAs(self._bytes)
            self._subgraph_count, self._buffer_count = root.SubgraphsLength(), root.BuffersLength()
            self._codes = [
                (
                    self.dialect.builtin(code.DeprecatedBuiltinCode(), code.BuiltinCode()),
                    _text(code.CustomCode()),
                )
                for code in _tables(root, "OperatorCodes")
            ]
            self._signatures = {
                _text(table.SignatureKey()): table for table in _tables(root, "SignatureDefs")
            }

    @property
    def signature_keys(self) -> list[str]:
        return list(self._signatures)

    def signature(self, key: str) -> Signature:
        with decoding(f"signature {key!r}"):
            table = self._signatures[key]
            tensors = self.subgraph(table.SubgraphIndex()).tensors
            inputs, outputs = (
                {
                    _text(entry.Name()): _pick(tensors, entry.TensorIndex(), "tensor")
                    for entry in _tables(table, side)
                }
                for side in ("Inputs", "Outputs")
            )
            return Signature(table.SubgraphIndex(), inputs, outputs)

    def subgraph(self, index: int) -> Subgraph:
        if index not in self._subgraphs:
            _pick(range(self._subgraph_count), index, "subgraph")
            with decoding(f"subgraph {index}"):
                self._subgraphs[index] = self._subgraph(self._root.Subgraphs(index))
        return self._subgraphs[index]

    def _subgraph(self, table: Any) -> Subgraph:
        tensors, operators = [], []
        for index, entry in enumerate(_tables(table, "Tensors")):
            name = _text(entry.Name())
            with decoding(f"tensor {index} {name!r}"):
                tensors.append(self._tensor(entry, name or f"tensor_{index}", table))
        for index, entry in enumerate(_tables(table, "Operators")):
            with decoding(f"operator {index}"):
                operators.append(self._operator(entry, tensors))
        inputs, outputs = (_listed(tensors, table, side) for side in ("Inputs", "Outputs"))
        return Subgraph(_text(table.Name()), tuple(tensors), inputs, outputs, tuple(operators))

    def _tensor(self, table: Any, name: str, owner: Any) -> Tensor:
        """Without the subgraph that is its `owner`, its quantization is not read."""
        stored = _sizes(table, "Shape")
        signature = list(_sizes(table, "ShapeSignature") or stored)
        data = self._buffer(table.Buffer())
        if min(signature, default=0) < -1 or (data.size and min(stored, default=0) < 0):
            raise FormatError(f"sizes must not be negative, but are {list(stored)}, {signature}")
        type_name = self.dialect.tensor_types.get(table.Type(), f"type {table.Type()}")
        sparsity = table.Sparsity()
        quantization = table.Quantization() if owner and "INT" in type_name else None
        tensor = Tensor(
            name,
            type_name,
            stored,
            Shape(signature),
            data,
            self._quantization(quantization, len(stored), owner),
            sparsity and Sparsity(stored, generated("SparsityParametersT").InitFromObj(sparsity)),
            table.IsVariable(),
            bool(table.CompressionType()),
            table._tab,
        )
        if sparsity and type_name in ELEMENT_TYPES:
            limits.spend_bytes(abs(math.prod(stored)) * tensor.dtype.itemsize)
        if data.size and type_name in ELEMENT_TYPES and not tensor.is_stored_elsewhere:
            needed = (tensor.count * dtypes.bits(tensor.dtype) + 7) // 8
            if type_name in ggml.BLOCKS:
                needed = ggml.stored_size(type_name, stored)
            if data.size != needed:
                raise FormatError(
                    f"{type_name}{Shape(stored)} takes {needed} bytes, "
                    f"but buffer {table.Buffer()} has {data.size}"
                )
        return tensor

    def _quantization(self, table: Any, rank: int, owner: Any) -> Quantization | None:
        if table is None:
            return None
        # Converters leave empty tables, or just a range, on tensors that are not quantized.
        scale, details = _vector(table, "Scale"), table.DetailsType()
        if not details and not scale.any():
            return None
        scheme = self.dialect.quantization_details.get(details, "unknown") if details else "affine"
        if scheme == "blockwise":
            return self._blockwise(table.Details(), rank, owner)
        zero_point = _vector(table, "ZeroPoint")
        if zero_point.size == 1:  # one may serve all channels
            zero_point = np.broadcast_to(zero_point, scale.shape)
        # Some files give a bias the axis of its filter.
        axis = table.QuantizedDimension() if rank > 1 else 0
        return Quantization(scale, zero_point, axis, scheme)

    def _blockwise(self, details: Any, rank: int, owner: Any) -> Quantization:
        """The scales and the zero points are other tensors of the subgraph `owner`."""
        if details is None:
            raise FormatError("the table of its blockwise quantization is missing")
        found = generated("BlockwiseQuantizationT").InitFromBuf(details.Bytes, details.Pos)

        def numbers(index: int, dtype: Any) -> NDArray[Any]:
            entry = owner.Tensors(_pick(range(owner.TensorsLength()), index, "tensor"))
            tensor = self._tensor(entry, "", None)
            if tensor.type_name not in ELEMENT_TYPES or (contents := tensor.contents) is None:
                raise FormatError(f"tensor {index} must be a constant, to serve for its blocks")
            return (contents.decode() if isinstance(contents, Deferred) else contents).astype(dtype)

        scale = numbers(found.scales, np.float32)
        zero_point = np.broadcast_to(np.int64(0), scale.shape)
        if found.zeroPoints >= 0:
            zero_point = numbers(found.zeroPoints, np.int64)
        return Quantization(scale, zero_point, rank - 1, "blockwise", found.blockSize)

    def place_of(self, tensor: Tensor) -> int:
        """Where a constant's bytes begin in the file."""
        return tensor.data.ctypes.data - np.frombuffer(self._bytes, np.uint8).ctypes.data

    def _buffer(self, index: int) -> NDArray[np.uint8]:
        if index == 0 == self._buffer_count:
            return _NOTHING
        table = self._root.Buffers(_pick(range(self._buffer_count), index, "buffer"))
        if table.Offset() > 1:
            return self._appended(table.Offset(), table.Size())
        return _vector(table, "Data")

    def _appended(self, offset: int, size: int) -> NDArray[np.uint8]:
        """Bytes that follow the flatbuffer, which cannot exceed 2 GB itself."""
        if offset + size > len(self._bytes):
            raise FormatError(
                f"bytes {offset} to {offset + size} lie beyond the file's {len(self._bytes)}"
            )
        return np.frombuffer(self._bytes, np.uint8, size, offset)

    def _operator(self, table: Any, tensors: Sequence[Tensor]) -> Operator:
        offset = table.LargeCustomOptionsOffset()
        return Operator(
            *_pick(self._codes, table.OpcodeIndex(), "operator code"),
            tuple(
                None if index == _OMITTED else _pick(tensors, index, "tensor")
                for index in _indices(table, "Inputs")
            ),
            _listed(tensors, table, "Outputs"),
            _listed(tensors, table, "Intermediates"),
            _options(_OPTIONS, table.BuiltinOptionsType(), table.BuiltinOptions())
            or _options(_OPTIONS_2, table.BuiltinOptions2Type(), table.BuiltinOptions2()),
            self._appended(offset, table.LargeCustomOptionsSize())
            if offset > 1
            else _vector(table, "CustomOptions"),
        )


def _options(union: Mapping[int, str], member: int, table: Any) -> Any:
    if not member or member not in union or table is None:
        return None
    return generated(f"{union[member]}T").InitFromBuf(table.Bytes, table.Pos)


def _pick(entries: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(entries):
        raise FormatError(f"there is no {what} {index}; the number of them is {len(entries)}")
    return entries[index]


def _listed(tensors: Sequence[Tensor], table: Any, field: str) -> tuple[Tensor, ...]:
    return tuple(_pick(tensors, index, "tensor") for index in _indices(table, field))


def _indices(table: Any, field: str) -> list[int]:
    limits.spend_nodes((vector := _vector(table, field)).size)
    return list(vector.tolist())


def _sizes(table: Any, field: str) -> tuple[int, ...]:
    limits.check_rank((vector := _vector(table, field)).size)
    return tuple(vector.tolist())


def _tables(table: Any, field: str) -> list[Any]:
    """Any number of entries may lead to one table, so a small file can list very many."""
    count = getattr(table, f"{field}Length")()
    if 4 * count > len(table._tab.Bytes):
        raise FormatError(f"the file is too short for the {count} {field} that it lists")
    limits.spend_nodes(count)
    return list(map(getattr(table, field), range(count)))


def _vector(table: Any, field: str) -> NDArray[Any]:
    """A vector of numbers as a view of the file. The accessor gives 0 for an absent one."""
    vector = getattr(table, f"{field}AsNumpy")()
    return vector if isinstance(vector, np.ndarray) else _NOTHING


def _text(raw: bytes | None) -> str:
    limits.spend_bytes(len(raw or b""))
    return (raw or b"").decode(errors="replace")
