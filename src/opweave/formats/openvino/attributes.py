"""A layer's `data` and an op's fields. The annotation of each field says how it is spelled.

Numbers, words, types, shapes and flat tuples of these are spelled as OpenVINO does. Whatever else
an op of the user's holds is JSON.
"""

import builtins
import dataclasses
import enum
import functools
import json
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from opweave.errors import FormatError, UnsupportedError, ValidationError
from opweave.formats.openvino import markup, shapes, spellings
from opweave.ir import Graph, Op, Shape, dtypes
from opweave.ir.attributes import attribute_types

_NOTHING = ("none", "dynamic", "undefined")


class _Codec(NamedTuple):
    expected: str
    parse: Callable[[str], Any]
    format: Callable[[Any], str]


class _Field(NamedTuple):
    name: str
    key: str
    codec: _Codec
    required: bool
    default: Any
    nullable: bool


def read_attributes(op_class: type[Op], data: Mapping[str, str]) -> dict[str, Any]:
    """The arguments of an op, apart from its bodies. Attributes that it lacks are ignored."""
    for key, only in spellings.ONLY_VALUES.items():
        if data.get(key, only) != only:
            raise UnsupportedError(f"{key} must be {only}, but is {data[key]!r:.80}")
    data = {**spellings.DEFAULTS.get(op_class.name, {}), **data}
    attributes = {}
    for field in _fields(op_class):
        key = field.key if field.key in data else field.name
        if key in data and (data[key] or field.codec not in _NEVER_EMPTY):
            attributes[field.name] = _parse(field, key, data)
        elif field.required:
            raise FormatError(f"lacks the attribute {field.key}")
    return attributes


def write_attributes(op: Op, skip: tuple[str, ...] = ()) -> dict[str, str]:
    """The `data` of a layer, apart from bodies and the fields in `skip`."""
    data: dict[str, str] = {}
    for field in _fields(type(op)):
        value = getattr(op, field.name)
        if field.name in skip or (value is None and field.default is None):
            continue
        try:
            markup.set_text(data, field.key, "none" if value is None else field.codec.format(value))
        except TypeError as error:
            raise UnsupportedError(f"the attribute {field.name} cannot be saved: {error}") from None
        if isinstance(value, Shape) and (symbols := shapes.format_symbols(value)):
            data[f"{field.key}.symbols"] = symbols
    return data


def _parse(field: _Field, key: str, data: Mapping[str, str]) -> Any:
    text = markup.get_text(data, key)
    # A word that may be "none" is left out to mean None, if that is its default.
    is_word = field.codec in (_WORD, _TEXT) and field.default is None
    if field.nullable and not is_word and text.lower() in _NOTHING:
        return None
    try:
        value = field.codec.parse(spellings.OLD_VALUES.get((field.name, text.lower()), text))
        if isinstance(value, Shape) and (symbols := data.get(f"{key}.symbols")):
            text, value = symbols, shapes.with_symbols(value, symbols)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, ValidationError):
        raise FormatError(f"{key} must be {field.codec.expected}, but is {text!r:.80}") from None
    return value


def _find_fields(op_class: Any) -> list[_Field]:
    found = []
    for field in dataclasses.fields(op_class):
        annotation, nullable = _without_none(attribute_types(op_class)[field.name])
        if annotation is not Graph:
            key = spellings.ATTRIBUTES.get(field.name, field.name)
            required = field.default is field.default_factory is dataclasses.MISSING
            codec = _codec(annotation)
            found.append(_Field(field.name, key, codec, required, field.default, nullable))
    return found


_fields: Callable[..., list[_Field]] = functools.cache(_find_fields)


def _without_none(annotation: Any) -> tuple[Any, bool]:
    if typing.get_origin(annotation) not in (types.UnionType, typing.Union):
        return annotation, False
    options = [option for option in typing.get_args(annotation) if option is not type(None)]
    nullable = len(options) < len(typing.get_args(annotation))
    return options[0] if len(options) == 1 else Any, nullable


def _codec(annotation: Any) -> _Codec:
    if annotation is Shape:
        return _Codec("a shape", shapes.parse_shape, shapes.format_shape)
    if scalar := _scalar_codec(annotation):
        return scalar
    match typing.get_origin(annotation), typing.get_args(annotation):
        case builtins.tuple, (builtins.str, types.EllipsisType()):
            return _list_codec(_WORD)
        case builtins.tuple, (item, types.EllipsisType()) if scalar := _scalar_codec(item):
            return _list_codec(scalar)
    return _Codec(
        "JSON that suits the op",
        lambda text: _from_json(json.loads(text), annotation),
        lambda value: json.dumps(value, default=_to_json),
    )


def _scalar_codec(annotation: Any) -> _Codec | None:
    origin = typing.get_origin(annotation) or annotation
    if origin is Literal:
        return _WORD if all(isinstance(word, str) for word in annotation.__args__) else None
    return _SCALARS.get(origin)


def _list_codec(item: _Codec) -> _Codec:
    """Items between commas. Words that would not survive that, such as empty ones, are JSON."""

    def parse(text: str) -> tuple[Any, ...]:
        if text.startswith('["'):
            return tuple(json.loads(text))
        parts = (part.strip() for part in text.strip("[]()").split(","))
        return tuple(item.parse(part) for part in parts if part)

    def format(values: tuple[Any, ...]) -> str:
        text = ",".join(map(item.format, values))
        return json.dumps(values) if item is _WORD and parse(f" {text}") != values else text

    return _Codec(f"a list in which each is {item.expected}", parse, format)


def _parse_integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        if float(text).is_integer():  # old files have `1.0`
            return int(float(text))
        raise


def _to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": value.tolist(), "dtype": dtypes.name(value.dtype), "shape": value.shape}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.dtype):
        return {"dtype": dtypes.name(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if dataclasses.is_dataclass(value) and not isinstance(value, type | Op):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    raise TypeError(f"a {type(value).__name__} is neither text, numbers nor a record of them")


def _from_json(plain: Any, annotation: Any) -> Any:
    annotation, _ = _without_none(annotation)
    if plain is None:
        return None
    if isinstance(annotation, enum.EnumType):
        return annotation(plain)
    if isinstance(plain, dict):
        if plain.keys() == {"array", "dtype", "shape"}:
            return np.array(plain["array"], dtypes.as_dtype(plain["dtype"])).reshape(plain["shape"])
        if plain.keys() == {"dtype"}:
            return dtypes.as_dtype(plain["dtype"])
        return {key: _from_json(item, Any) for key, item in plain.items()}
    if not isinstance(plain, list):
        return plain
    if hasattr(annotation, "_fields") or hasattr(annotation, "__dataclass_fields__"):
        hints = zip(typing.get_type_hints(annotation).items(), plain, strict=True)
        return annotation(**{name: _from_json(item, hint) for (name, hint), item in hints})
    kinds = [kind for kind in typing.get_args(annotation) if kind is not ...] or [Any]
    items = [_from_json(item, kinds[min(i, len(kinds) - 1)]) for i, item in enumerate(plain)]
    return items if (typing.get_origin(annotation) or annotation) is list else tuple(items)


_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_TEXT = _Codec("text", str, str)
_WORD = _Codec("a word", str.strip, str)
_SCALARS: dict[Any, _Codec] = {
    bool: _Codec("true or false", lambda t: _TRUTHS[t.strip().lower()], lambda v: str(v).lower()),
    int: _Codec("an integer", _parse_integer, str),
    float: _Codec("a number", float, repr),
    str: _TEXT,
    np.dtype: _Codec("an element type", spellings.element_type, dtypes.name),
}
# For these, old files have an empty attribute where they mean the default.
_NEVER_EMPTY = (_WORD, *(codec for codec in _SCALARS.values() if codec is not _TEXT))
