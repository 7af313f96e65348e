"""Element types. They are NumPy dtypes; ml_dtypes supplies those that NumPy lacks."""

import functools
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opweave.errors import ValidationError

DType: TypeAlias = np.dtype[Any]
Kind: TypeAlias = Literal["boolean", "signed", "unsigned", "float"]


class _Facts(NamedTuple):
    name: str
    kind: Kind
    bits: int


# By NumPy's name for each.
_FACTS = {
    "bool": _Facts("boolean", "boolean", 8),
    **{f"int{n}": _Facts(f"i{n}", "signed", n) for n in (2, 4, 8, 16, 32, 64)},
    **{f"uint{n}": _Facts(f"u{n}", "unsigned", n) for n in (1, 2, 4, 8, 16, 32, 64)},
    **{f"float{n}": _Facts(f"f{n}", "float", n) for n in (16, 32, 64)},
    "bfloat16": _Facts("bf16", "float", 16),
    "float8_e4m3fn": _Facts("f8e4m3", "float", 8),
    "float8_e4m3fnuz": _Facts("f8e4m3fnuz", "float", 8),
    "float8_e5m2": _Facts("f8e5m2", "float", 8),
    "float8_e5m2fnuz": _Facts("f8e5m2fnuz", "float", 8),
    "float8_e8m0fnu": _Facts("f8e8m0", "float", 8),
    "float4_e2m1fn": _Facts("f4e2m1", "float", 4),
}
_LONG_NAMES = {facts.name: long for long, facts in _FACTS.items()}

boolean, i32, i64, f32, f64 = (np.dtype(code) for code in ("?", "i4", "i8", "f4", "f8"))


def _ml_dtypes() -> Any:
    import ml_dtypes  # can take most of a second, and most graphs have no use for it

    return ml_dtypes


def as_dtype(spec: Any) -> DType:
    """The element type that `spec` names: `np.float32`, `"float32"` or `"f32"`.

    Short names count bits, as OpenVINO's do: `"i8"` is int8, where NumPy would read int64.
    """
    if isinstance(spec, str) and (long := _LONG_NAMES.get(spec.lower(), spec)) in _FACTS:
        spec = getattr(np, long, None) or getattr(_ml_dtypes(), long)
    if spec is float:
        return f32
    try:
        dtype: DType = np.dtype(spec)
    except TypeError:
        raise ValidationError(f"{spec!r} is not an element type") from None
    if not dtype.isnative:
        dtype = dtype.newbyteorder("=")
    if spec is None or not _is_element_type(dtype):
        raise ValidationError(f"{spec!r} is not a boolean, integer or real element type")
    return dtype


@functools.lru_cache(maxsize=64)
def _is_element_type(dtype: DType) -> bool:
    return dtype.name in _FACTS


# These are asked of every node, and NumPy works a type's name out afresh each time.
@functools.cache
def name(dtype: DType) -> str:
    """The short name, such as `f32`."""
    return _FACTS[dtype.name].name


@functools.cache
def kind(dtype: DType) -> Kind:
    return _FACTS[dtype.name].kind


@functools.cache
def bits(dtype: DType) -> int:
    """The width in a file. In memory, packed types take a byte for each element."""
    return _FACTS[dtype.name].bits


def is_float(dtype: DType) -> bool:
    return kind(dtype) == "float"


def is_integer(dtype: DType) -> bool:
    return kind(dtype) in ("signed", "unsigned")


@functools.cache
def extremes(dtype: DType) -> tuple[Any, Any]:
    """The least and the greatest value of a type. For floats these are the infinities."""
    if is_float(dtype):
        return -np.inf, np.inf
    if is_integer(dtype):
        least = -(2 ** (bits(dtype) - 1)) if kind(dtype) == "signed" else 0
        return least, least + 2 ** bits(dtype) - 1
    return False, True


def float_info(dtype: DType) -> Any:
    """`numpy.finfo`, for any float type."""
    return (np if issubclass(dtype.type, np.floating) else _ml_dtypes()).finfo(dtype)


@functools.cache
def working_type(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` is carried out in: float32 for narrower floats."""
    return f32 if is_float(dtype) and bits(dtype) < 32 else dtype


def convert_losslessly(array: NDArray[Any], dtype: DType) -> NDArray[Any] | None:
    """`array` as `dtype`, or None if a value would wrap, overflow or lose its fraction."""
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        if is_float(dtype):
            intact = np.isfinite(converted) == np.isfinite(array)
        else:
            intact = converted == array
    return converted if intact.all() else None
