"""Experimental operators that ONNX has dropped. Old image models have them, and still run."""

from collections.abc import Sequence
from typing import Any

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.importing import size_of, vector_of
from opweave.formats.onnx.building import along_channels, fixed
from opweave.formats.onnx.registry import Layer, converter
from opweave.ir import Value


@converter("Affine")
def affine(layer: Layer, x: Value, *, alpha: float = 1.0, beta: float = 0.0) -> Any:
    return x * alpha + beta


@converter("ImageScaler")
def image_scaler(layer: Layer, x: Value, *, scale: float = 1.0, bias: Sequence[float] = ()) -> Any:
    return x * scale + along_channels(fixed(bias or [0], x.dtype), x)


@converter("Crop")
def crop(layer: Layer, x: Value, *, border: Sequence[int], scale: Sequence[int] = ()) -> Any:
    """`scale` is no factor, but the height and the width to keep."""
    if len(border) != 4 or len(scale) not in (0, 2) or min(*border, *scale) < 0:
        raise ValidationError(f"needs 4 borders and 0 or 2 sizes, but has {border} and {scale}")
    left, top, right, bottom = border
    if scale:
        stops = vector_of(top + scale[0], left + scale[1])
    else:
        stops = vector_of(size_of(x, 2) - bottom, size_of(x, 3) - right)
    return ops.slice(x, [top, left], stops, [1, 1], [2, 3])
