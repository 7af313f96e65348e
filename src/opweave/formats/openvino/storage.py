"""The `.bin` file: where a constant's bytes lie, and how elements are packed into them."""

import functools
import math
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opweave import limits
from opweave.errors import FormatError, ValidationError
from opweave.formats.importing import lies_beside, mapped
from opweave.formats.openvino import shapes, spellings
from opweave.formats.openvino.document import Layer
from opweave.ir import Deferred, DType, Shape, dtypes
from opweave.ir.tensor_type import SMALL

_ALIGNMENT = 64
_MOST_ELEMENTS = 2**56

# NumPy has no type for these, so they are held in wider ones.
_WIDENED = {"u3": ("u4", 3), "u6": ("u8", 6), "nf4": ("f32", 4)}

# fmt: off
_NF4_LEVELS = np.array([
    -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
    -0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725,
    0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941,
    0.7229568362236023, 1.0,
], np.float32)
# fmt: on


class Encoding(NamedTuple):
    """An element type as a file has it."""

    name: str
    dtype: DType
    bits: int

    @staticmethod
    @functools.lru_cache(maxsize=64)
    def named(name: str) -> "Encoding":
        if name.lower() in _WIDENED:
            held_as, bits = _WIDENED[name.lower()]
            return Encoding(name.lower(), dtypes.as_dtype(held_as), bits)
        dtype = spellings.element_type(name)
        return Encoding(dtypes.name(dtype), dtype, dtypes.bits(dtype))

    def unpack(self, raw: NDArray[np.uint8], shape: tuple[int, ...]) -> NDArray[Any]:
        """A new array with an element in each place, from bytes that may be packed or unaligned."""
        if self.bits >= 8:
            return raw.copy().view(self.dtype).reshape(shape)
        count = math.prod(shape)
        if self.bits in (2, 4):
            shifts = np.arange(0, 8, self.bits, dtype=np.uint8)
            codes = ((raw[:, None] >> shifts) & (2**self.bits - 1)).ravel()[:count]
        else:
            bits = np.unpackbits(raw, count=count * self.bits, bitorder=self._bit_order)
            codes = np.packbits(bits.reshape(count, self.bits), axis=1, bitorder="little")
        array: NDArray[Any] = _NF4_LEVELS[codes] if self.name == "nf4" else codes.view(self.dtype)
        return array.reshape(shape)

    def pack(self, array: NDArray[Any]) -> NDArray[np.uint8]:
        """The bytes of an array of `dtype`."""
        flat = np.ascontiguousarray(array).reshape(-1)
        if self.bits >= 8:
            return flat.view(np.uint8)
        codes = _nf4_codes(flat) if self.name == "nf4" else flat.view(np.uint8)
        if self.name in _WIDENED and (codes >> self.bits).any():
            raise ValidationError(f"the code {codes.max()} does not fit in {self.name}")
        bits = np.unpackbits(codes[:, None], axis=1, count=self.bits, bitorder="little")
        return np.packbits(bits, bitorder=self._bit_order)

    @property
    def _bit_order(self) -> Any:
        return "big" if self.bits == 1 else "little"


class Blob(NamedTuple):
    """What a Const layer says of its contents."""

    encoding: Encoding
    shape: tuple[int, ...]
    offset: int
    size: int

    @staticmethod
    def of(layer: Layer) -> "Blob":
        data = layer.data
        # The first version 10 files only describe a constant at its port.
        text = data.get("shape")
        if text is None:
            text = ",".join(dim.text or "?" for port in layer.outputs for dim in port.iter("dim"))
        try:
            offset, size = int(data["offset"]), int(data["size"])
            encoding, shape, needed = _layout(element_type_of(layer), text)
        except (KeyError, ValueError):
            found = {key: data.get(key) for key in ("shape", "offset", "size")}
            raise FormatError(f"needs a shape, an offset and a size, but has {found}") from None
        limits.check_rank(len(shape))
        if offset < 0 or size < needed:
            raise FormatError(
                f"{encoding.name}{Shape(shape)} takes {needed} bytes, "
                f"but has {size} at offset {offset}"
            )
        return Blob(encoding, shape, offset, needed)


@functools.lru_cache(maxsize=1024)
def _layout(element_type: str, shape: str) -> tuple[Encoding, tuple[int, ...], int]:
    """The encoding, the sizes and the number of bytes. A file's constants have few kinds."""
    sizes = shapes.parse_shape(shape)
    if not sizes.is_static or math.prod(filter(None, sizes.static)) >= _MOST_ELEMENTS:
        raise FormatError(f"a constant cannot have the shape {sizes}")
    encoding = Encoding.named(element_type)
    return encoding, sizes.static, (math.prod(sizes.static) * encoding.bits + 7) // 8


def element_type_of(layer: Layer) -> str:
    """The name of a Const or Parameter layer's type."""
    if "element_type" in layer.data:
        return layer.data["element_type"]
    return layer.outputs[0].get("precision", "") if layer.outputs else ""


class WeightsFile:
    """The `.bin` file beside an XML file. It is mapped when a constant first needs it."""

    def __init__(self, xml: Path) -> None:
        self.path, self._xml = weights_path(xml), xml

    @functools.cached_property
    def bytes(self) -> NDArray[np.uint8]:
        return np.frombuffer(self._memory, np.uint8)

    @functools.cached_property
    def _memory(self) -> Any:
        if not self.path.is_file():
            raise FormatError(f"its contents are in {self.path}, which is missing")
        if not lies_beside(self.path, self._xml):
            raise FormatError(f"{self.path} is a link to a file outside the model's folder")
        return mapped(self.path) if self.path.stat().st_size else b""

    def contents(self, blob: Blob) -> NDArray[Any] | Deferred:
        """A view of the file if there can be one, and otherwise the means to get a copy."""
        encoding, shape, offset, size = blob
        if size == 0:
            return np.zeros(shape, encoding.dtype)
        if offset + size > self.bytes.size:
            raise FormatError(
                f"its contents are bytes {offset} to {offset + size} of {self.path}, "
                f"which is too short: it has {self.bytes.size}"
            )
        if encoding.bits >= 8:
            view = np.ndarray(shape, encoding.dtype, self._memory, offset)
            if offset % view.itemsize == 0:
                return view
            if view.size <= SMALL:  # inference will ask for it at once
                return view.copy()
        raw = self.bytes[offset : offset + size]
        return Deferred(encoding.dtype, shape, functools.partial(encoding.unpack, raw, shape))


def weights_path(xml: Path) -> Path:
    usual, shouted = xml.with_suffix(".bin"), xml.with_suffix(".BIN")
    return shouted if shouted.exists() and not usual.exists() else usual


def weights_path_for_writing(xml: Path) -> Path:
    if xml.suffix.lower() != ".xml":
        raise ValidationError(f"the name of an IR file must end in .xml, but is {xml.name!r}")
    return weights_path(xml)


def append(file: BinaryIO, raw: NDArray[np.uint8]) -> int:
    """Write bytes at the end of a file, aligned so that they can be mapped. Returns the offset."""
    end = file.seek(0, 2)
    padding = -end % (_ALIGNMENT if raw.size > _ALIGNMENT else 8)
    file.write(bytes(padding))
    file.write(raw.data)
    return end + padding


def _nf4_codes(values: NDArray[Any]) -> NDArray[np.uint8]:
    levels = _NF4_LEVELS
    if not (abs(values) <= 1 + (levels[-1] - levels[-2]) / 2).all():
        raise ValidationError(f"nf4 holds -1 to 1, but found {abs(values).max():g} in magnitude")
    return np.searchsorted((levels[1:] + levels[:-1]) / 2, values).astype(np.uint8)
