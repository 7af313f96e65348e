"""XML as such: parsing it safely, and keeping any text intact in it."""

import json
import re
from collections.abc import Iterable, Mapping, MutableMapping
from typing import BinaryIO, NoReturn
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from opweave.errors import FormatError

# What XML cannot hold; and a last backslash, which in a list would escape the comma after it.
_UNSPELLABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|\\\Z")
_SEPARATOR = re.compile(r"(?<!\\),")


def parse(content: bytes, with_text: bool = True) -> Element:
    """The root element. Only a DOCTYPE can declare entities, so none is allowed."""

    def refuse(*_: object) -> NoReturn:
        raise FormatError("an IR file must not have a DOCTYPE")

    parser, tree = expat.ParserCreate(), ElementTree.TreeBuilder()
    parser.StartDoctypeDeclHandler, parser.buffer_text = refuse, True
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.CharacterDataHandler = tree.data if with_text else None
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise FormatError(f"not well-formed XML: {error}") from None
    return tree.close()


def dump(root: Element, file: BinaryIO) -> None:
    ElementTree.indent(root, "\t")
    text = ElementTree.tostring(root, encoding="unicode")
    file.write(f'<?xml version="1.0"?>\n{text}\n'.encode())


def set_text(attributes: MutableMapping[str, str], key: str, text: str) -> None:
    """Set an attribute. Text that XML cannot hold gets a likeness, and a second, exact one."""
    attributes[key] = _UNSPELLABLE.sub("_", text)
    if attributes[key] != text:
        attributes[f"{key}.json"] = json.dumps(text)


def get_text(attributes: Mapping[str, str], key: str) -> str:
    """The reverse of `set_text`. Empty if there is no such attribute."""
    if f"{key}.json" not in attributes:
        return attributes.get(key, "")
    exact = attributes[f"{key}.json"]
    try:
        return str(json.loads(exact))
    except (ValueError, RecursionError):
        raise FormatError(f"{key}.json must be a JSON string, but is {exact!r:.80}") from None


def get_integer(element: Element, key: str, default: int | None = None) -> int:
    try:
        return int(element.get(key, str(default)))
    except ValueError:
        raise FormatError(f"{key} must be an integer, but is {element.get(key)!r:.80}") from None


def set_names(attributes: MutableMapping[str, str], key: str, names: Iterable[str]) -> None:
    set_text(attributes, key, ",".join(name.replace(",", "\\,") for name in names))


def get_names(attributes: Mapping[str, str], key: str) -> list[str]:
    r"""The reverse of `set_names`.

    >>> get_names({"names": r"a\,b,c"}, "names")
    ['a,b', 'c']
    """
    text = get_text(attributes, key)
    if "," not in text:
        return [text] if text else []
    return [name.replace("\\,", ",") for name in _SEPARATOR.split(text) if name]
