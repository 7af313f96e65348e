"""Complex numbers, which are carried as a last axis of two floats."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.circle.model import on_complex

# Importing these registers the converters that are extended here.
from opweave.formats.circle.operators import control, elementwise, indexing, shapes  # noqa: F401
from opweave.formats.circle.operators.windows import root_of_squares
from opweave.formats.circle.registry import CONVERTERS, Converter, Layer, converter
from opweave.formats.importing import converted
from opweave.ir import Value

_LINEAR = """ADD SUB NEG RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE CONCATENATION PACK UNPACK SPLIT
    SPLIT_V SLICE STRIDED_SLICE GATHER PAD TILE REVERSE_V2 BROADCAST_TO SELECT SELECT_V2"""


def _parts(z: Value) -> list[Any]:
    return [ops.squeeze(part, [-1]) for part in ops.split(z, -1, 2)]


def _paired(real: Value, imaginary: Value) -> Any:
    return ops.concat([ops.unsqueeze(part, [-1]) for part in (real, imaginary)], -1)


def _operands(layer: Layer, inputs: Sequence[Any]) -> list[Sequence[Any]]:
    """The inputs with the real parts of the complex ones, and with the imaginary parts."""
    pairs = zip(inputs, layer.operator.inputs, strict=True)
    return list(zip(*(_parts(x) if t and t.is_complex else (x, x) for x, t in pairs), strict=True))


def _on_each_part(plain: Converter, layer: Layer, *inputs: Any) -> Any:
    real, imaginary = (plain.build(layer, *each) for each in _operands(layer, inputs))
    return _paired(real, imaginary) if isinstance(real, Value) else [*map(_paired, real, imaginary)]


for _code in _LINEAR.split():
    _build = functools.partial(_on_each_part, CONVERTERS[_code])
    CONVERTERS[on_complex(_code)] = dataclasses.replace(CONVERTERS[_code], build=_build)
for _code in "WHILE", "IF", "STABLEHLO_COMPOSITE":
    CONVERTERS[on_complex(_code)] = CONVERTERS[_code]


def _without_complex_numbers(layer: Layer, *inputs: Value) -> Any:
    raise ValidationError("needs a complex input or output, but has none")


for _code in "RFFT2D", "REAL", "IMAG", "COMPLEX_ABS":
    converter(_code)(_without_complex_numbers)


@converter(on_complex("RFFT2D"))
def rfft_2d(layer: Layer, x: Value, lengths: Value) -> Any:
    return ops.rdft(x, [-2, -1], lengths)


@converter(on_complex("REAL"))
def real(layer: Layer, z: Value) -> Any:
    return _parts(z)[0]


@converter(on_complex("IMAG"))
def imaginary(layer: Layer, z: Value) -> Any:
    return _parts(z)[1]


@converter(on_complex("COMPLEX_ABS"))
def magnitude(layer: Layer, z: Value) -> Any:
    return root_of_squares(ops.reduce_sum(z * z, [-1]))


@converter(on_complex("SHAPE"))
def shape_of(layer: Layer, z: Value) -> Any:
    return ops.shape_of(_parts(z)[0], layer.output.dtype)


@converter(on_complex("MUL"))
def multiply(layer: Layer, z: Value, w: Value) -> Any:
    if not all(tensor and tensor.is_complex for tensor in layer.operator.inputs):
        raise ValidationError("both factors must be complex")
    (a, b), (c, d) = _parts(z), _parts(w)
    return _paired(a * c - b * d, a * d + b * c)


@converter(on_complex("CAST"))
def cast(layer: Layer, x: Value) -> Any:
    source, target = layer.operator.inputs[0], layer.output
    if not (source and source.is_complex):
        x = converted(x, target.dtype)
        return _paired(x, shapes.zeros(ops.shape_of(x), x.dtype))
    return converted(x if target.is_complex else _parts(x)[0], target.dtype)
