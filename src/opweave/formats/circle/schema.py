"""The schema's enumerations, and the few places where Circle and TFLite differ."""

import contextlib
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from circle_schema.v0_10 import circle

from opweave.errors import Error, FormatError
from opweave.formats.circle import ggml


def generated(name: str) -> Any:
    """A class of circle-schema. `XT` is the object form of the table `X`."""
    return getattr(getattr(circle, name.removesuffix("T")), name)


def enumeration(name: str) -> dict[int, str]:
    return {code: member for member, code in vars(generated(name)).items() if member[0] != "_"}


def listed(vector: Any) -> list[Any]:
    """A vector of a table in object form, where an absent one is None."""
    return [] if vector is None else list(vector.tolist())


@contextlib.contextmanager
def decoding(place: str) -> Iterator[None]:
    """Name `place` in errors. Flatbuffer accessors check nothing, and fail in these ways."""
    try:
        yield
    except Error as error:
        raise error.at(place) from None
    except (struct.error, LookupError, OverflowError, TypeError, ValueError) as error:
        raise FormatError(f"{place}: the file is cut short or damaged ({error})") from None


ELEMENT_TYPES: Mapping[str, str] = {
    "BOOL": "boolean",
    "RESOURCE": "i32",  # a variable's number
    "COMPLEX64": "f32",  # in pairs
    "COMPLEX128": "f64",
    **dict.fromkeys(ggml.BLOCKS, "f32"),
    "BFLOAT16": "bf16",
    **{f"FLOAT{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"INT{bits}": f"i{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"UINT{bits}": f"u{bits}" for bits in (4, 8, 16, 32, 64)},
}

_BUILTINS = enumeration("BuiltinOperator")
_TENSOR_TYPES = enumeration("TensorType")
_SEE_WIDE_FIELD = 127


@dataclass(frozen=True)
class Dialect:
    """Circle or TFLite."""

    name: str
    builtins: Mapping[int, str]
    tensor_types: Mapping[int, str]
    quantization_details: Mapping[int, str]
    external_storage: str
    """What it means when a tensor's last field is set."""

    def builtin(self, legacy: int, wide: int) -> str:
        """An operator's name, from the two fields that may hold its code."""
        if self is CIRCLE:
            code = wide if legacy == _SEE_WIDE_FIELD else legacy
        else:
            code = max(legacy, wide)
        return self.builtins.get(code, f"builtin {code}")


def _shared(members: Mapping[int, str]) -> dict[int, str]:
    """Circle counts its own members downward from zero, out of TFLite's way."""
    return {code: member for code, member in members.items() if code >= 0}


CIRCLE = Dialect(
    "Circle", _BUILTINS, _TENSOR_TYPES, {1: "custom", 2: "MX", 3: "blockwise"}, "compressed"
)
TFLITE = Dialect(
    "TFLite",
    _shared(_BUILTINS),
    _shared(_TENSOR_TYPES) | {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"},
    {1: "custom", 2: "blockwise", 3: "multi-axis"},
    "externally stored",
)
DIALECTS = {b"CIR0": CIRCLE, b"TFL3": TFLITE}
