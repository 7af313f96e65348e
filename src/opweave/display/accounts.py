"""The account of an op, all of it read off the op's class."""

import ast
import contextlib
import dataclasses
import difflib
import inspect
import sys
import typing
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from opweave import ops
from opweave.display.namesakes import NAMESAKES
from opweave.display.page import Block, Code, Heading, Prose, Table
from opweave.errors import UnsupportedError
from opweave.ir import Op, Value, dtypes, registry
from opweave.ir.attributes import attribute_types
from opweave.ir.builder import builder_for

_ROLES = {"operand": "", "static": "decides shapes", "independent": "has its own element type"}


def find_op(name: str) -> type[Op]:
    """An op by its name, its label, its builder's name, or what ONNX or TFLite call it."""
    base, dash, version = name.rpartition("-")
    if not (dash and version.isdecimal()):
        base, version = name, ""
    spellings = {
        **{other: op for op, row in reversed(NAMESAKES.items()) for other in row[:2]},
        **registry.builder_names(),
        **{cls.name: cls.name for cls in registry.op_classes()},
    }
    known = {_squashed(spelling): op for spelling, op in spellings.items()}
    if (key := _squashed(base)) in known:
        return registry.op_class(known[key], int(version) if version else None)
    near = difflib.get_close_matches(key, known) + [each for each in known if key in each]
    names = list(dict.fromkeys(known[each] for each in near))[:3]
    hint = f"; did you mean {' or '.join(names)}?" if key and names else ""
    raise UnsupportedError(f"there is no op named {name!r}{hint}")


def _squashed(name: str) -> str:
    return name.replace("_", "").lower()


def meaning(cls: type[Op]) -> list[Prose]:
    words = (inspect.getdoc(cls) or "").partition(">>>")[0]
    return [Prose(" ".join(each.split())) for each in words.split("\n\n") if each.strip()]


def example_code(cls: type[Op]) -> list[Code]:
    _, prompt, rest = (inspect.getdoc(cls) or "").partition(">>>")
    return [Code(prompt + rest)] if rest else []


def usage(cls: type[Op]) -> Iterator[Block]:
    """The builder's signature, the inputs and the attributes."""
    yield Heading("Arguments")
    if call := _call(cls):
        yield Code(call)
    inputs = [
        (each.name, ", ".join(filter(None, [_ROLES[each.role], _how_many(each)])))
        for each in cls.declared_inputs()
    ]
    if inputs:
        yield Table(["input", "note"], inputs)
    defaults = {field.name: field.default for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
    attributes = [
        (name, _describe(kind), _default(defaults[name]))
        for name, kind in attribute_types(cls).items()
    ]
    if attributes:
        yield Table(["attribute", "type", "default"], attributes)


def _call(cls: type[Op]) -> str | None:
    builders = [builder for builder, op in registry.builder_names().items() if op == cls.name]
    opsets = _opsets(cls)
    if not builders or not opsets:
        return None
    module = "ops" if registry.LATEST_OPSET in opsets else f"ow.opset({opsets[-1]})"
    return f"{module}.{builders[0]}{inspect.signature(builder_for(cls))}"


def _how_many(declared: Any) -> str:
    if declared.variadic:
        return "any number of them"
    return "optional" if declared.optional else ""


def _describe(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return " | ".join(map(repr, arguments))
    if origin is tuple:
        return f"list of {_describe(arguments[0])}"
    if origin in (np.dtype, np.ndarray):
        return "element type" if origin is np.dtype else "array"
    if arguments:
        return " | ".join(map(_describe, arguments))
    return "None" if kind is type(None) else getattr(kind, "__name__", str(kind))


def _default(value: Any) -> str:
    if value is dataclasses.MISSING:
        return "required"
    return dtypes.name(value) if isinstance(value, np.dtype) else repr(value)


def _opsets(cls: type[Op]) -> list[int]:
    numbers = range(1, registry.LATEST_OPSET + 1)
    return [number for number in numbers if registry.in_opset(cls.name, number) is cls]


def versions(cls: type[Op]) -> Iterator[Block]:
    yield Heading("Versions")
    if cls.version is None:
        yield Prose("This op is not in OpenVINO's opsets.")
        return
    family = [each for each in registry.op_classes() if each.name == cls.name]
    family.sort(key=registry.first_opset)
    rows = []
    for each, earlier in zip(family, [None, *family], strict=False):
        opsets = _opsets(each)
        span = " to ".join(map(str, dict.fromkeys([*opsets[:1], *opsets[-1:]])))
        rows.append((each.label(), span, Prose(_change(each, earlier))))
    yield Table(["version", "opsets", "what is new"], rows)


def _change(cls: type[Op], earlier: type[Op] | None) -> str:
    summary = "".join(each.text for each in meaning(cls)[:1])
    if earlier is None:
        return summary

    def arguments(each: type[Op]) -> list[str]:
        return [*(declared.name for declared in each.declared_inputs()), *attribute_types(each)]

    old, new = arguments(earlier), arguments(cls)
    sentences = [summary] if meaning(cls)[:1] != meaning(earlier)[:1] else []
    for verb, names, others in ("Adds", new, old), ("Drops", old, new):
        if changed := [f"`{name}`" for name in names if name not in others]:
            sentences.append(f"{verb} {', '.join(changed)}.")
    return " ".join(sentences) or "Takes the same arguments."


def formats(cls: type[Op]) -> Iterator[Block]:
    if row := NAMESAKES.get(cls.name):
        yield Heading("Across formats")
        headings = ["", "OpenVINO", f"ONNX {row.onnx}", f"TFLite, Circle {row.tflite}"]
        yield Table(headings, [list(map(Prose, each)) for each in row.differences])


def example(cls: type[Op]) -> Value | None:
    """The use of a built-in op in its docstring. Other packages' docstrings are not run."""
    import doctest  # slow to import

    if not cls.__module__.startswith("opweave.ops."):
        return None
    scope = vars(sys.modules[cls.__module__]) | {"np": np, "ow": sys.modules["opweave"], "ops": ops}
    for step in doctest.DocTestParser().get_examples(inspect.getdoc(cls) or ""):
        if step.exc_msg:
            break
        statement = ast.parse(step.source).body[0]
        if isinstance(statement, ast.Assign | ast.Import | ast.ImportFrom):
            exec(step.source, scope)
        for call in ast.walk(statement):
            if isinstance(call, ast.Call) and _builds(call, cls):
                with contextlib.suppress(NameError):  # a loop's variable
                    made = eval(ast.unparse(call), scope)
                    value: Value = made[0] if isinstance(made, tuple) else made
                    return value
    return None


def _builds(call: ast.Call, cls: type[Op]) -> bool:
    owner, _, builder = ast.unparse(call.func).rpartition(".")
    return owner.startswith(("ops", "ow.")) and registry.builder_names().get(builder) == cls.name
