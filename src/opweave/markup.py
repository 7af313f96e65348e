"""Text that stays text. Names come from model files, so every page and line goes through here."""

from typing import TypeAlias
from xml.etree.ElementTree import Element, tostring

Child: TypeAlias = Element | str

_PREAMBLE = """\
<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
"""
_BODY_STYLE = "body { font-family: system-ui, sans-serif; margin: 2em }"


def printable(text: object) -> str:
    """Text with its control characters spelled out, so that they act on no terminal or parser."""
    if (text := str(text)).isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def one_line(text: object) -> str:
    """`printable`, with line breaks spelled out too."""
    return printable(text).replace("\n", "\\n")


def shortened(text: str, most: int) -> str:
    """One line of at most `most` characters. The end of a name says more than its start."""
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most // 4]}…{text[most // 4 + 1 - most :]}"


def tag(name: str, /, *children: Child, **attributes: object) -> Element:
    """An HTML or SVG element. `font_size=` stands for `font-size`, and `class_=` for `class`."""
    element = Element(name)
    for key, value in attributes.items():
        text = f"{round(value, 1):g}" if isinstance(value, float) else printable(value)
        element.set(key.strip("_").replace("_", "-"), text)
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        else:
            element.text = (element.text or "") + printable(child)
    return element


def fragment(*children: Element) -> str:
    """HTML for a notebook's cell, or for the body of a `document`."""
    # The classes keep MathJax from reading a name with dollar signs as a formula.
    return _html(tag("div", *children, class_="opweave tex2jax_ignore mathjax_ignore"))


def document(title: str, body: str, style: str = "") -> str:
    """A whole page around a `fragment`. It needs no other file and has no script."""
    head = _html(tag("title", title)) + _html(tag("style", _BODY_STYLE, style))
    return f"{_PREAMBLE}{head}<body>{body}</body></html>\n"


def _html(element: Element) -> str:
    # Not the "html" method, which leaves some elements' text and "<" in attributes unescaped.
    return tostring(element, "unicode", short_empty_elements=False)
