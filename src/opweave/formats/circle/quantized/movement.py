"""Operators that move, pick or order integers, and leave their values alone."""

from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.circle.quantized.operands import Coding, Operand, plain, quantized, values_of
from opweave.formats.circle.quantized.requantization import (
    looked_up,
    nearest,
    saturated,
    standing_for,
)
from opweave.formats.circle.quantized.tables import levels_of
from opweave.formats.circle.registry import Layer


@quantized(
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "TILE", "BROADCAST_TO", "FILL", "DENSIFY"),
    *("PACK", "UNPACK", "SPLIT", "SPLIT_V", "SLICE", "STRIDED_SLICE", "DYNAMIC_UPDATE_SLICE"),
    *("GATHER", "GATHER_ND", "REVERSE_V2", "REVERSE_SEQUENCE", "MIRROR_PAD", "SELECT", "SELECT_V2"),
    *("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", "BATCH_TO_SPACE_ND", "RESIZE_NEAREST_NEIGHBOR"),
    *("MAXIMUM", "MINIMUM", "REDUCE_MAX", "REDUCE_MIN", "ARG_MAX", "ARG_MIN", "TOPK_V2"),
    *("SHAPE", "RANK", "CAST", "UNIQUE", "MATRIX_SET_DIAG", "SPARSE_TO_DENSE"),
    *("ONE_HOT", "MATRIX_DIAG", "HASHTABLE_LOOKUP", "DILATE"),
    *("STABLEHLO_GATHER", "STABLEHLO_PAD", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"),
    *("READ_VARIABLE", "ASSIGN_VARIABLE", "WHILE", "IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE"),
    "CUSTOM 'TFLite_Detection_PostProcess'",  # which dequantizes for itself
)
def move(layer: Layer, *operands: Operand | None) -> Any:
    return plain(layer, *values_of(operands))


@quantized("EMBEDDING_LOOKUP")
def embedding_lookup(layer: Layer, indices: Operand, table: Operand) -> Any:
    return plain(layer, indices.value, table.value if layer.output.quantization else table.real())


@quantized("MAX_POOL_2D")
def max_pool(layer: Layer, x: Operand) -> Any:
    return _activated(layer, plain(layer, x.value))


def _activated(layer: Layer, levels: Any) -> Any:
    return levels if layer.activation == "NONE" else saturated(layer, levels)


@quantized("PAD", "PADV2")
def pad(layer: Layer, x: Operand, paddings: Operand, value: Operand | None = None) -> Any:
    filler = value.value if value else ops.constant(Coding(layer.output).zero, x.value.dtype)
    return plain(layer, x.value, paddings.value, filler)


@quantized("SPACE_TO_BATCH_ND")
def space_to_batch(layer: Layer, x: Operand, block: Operand, paddings: Operand) -> Any:
    zero = Coding(layer.output).zero
    moved = plain(layer, ops.convert(x.value, np.int32) - zero, block.value, paddings.value)
    return ops.convert(moved + zero, x.value.dtype)


@quantized("SCATTER_ND")
def scatter_nd(layer: Layer, indices: Operand, updates: Operand, shape: Operand) -> Any:
    """Steps from the zero point are added. Their sum may wrap, as LiteRT's does."""
    zero = Coding(layer.output).zero
    return plain(layer, indices.value, updates.value - zero, shape.value) + zero


@quantized("CONCATENATION")
def concatenation(layer: Layer, *parts: Operand) -> Any:
    return _activated(layer, plain(layer, *(_recoded(layer, part) for part in parts)))


def _recoded(layer: Layer, x: Operand) -> Any:
    """A part on the output's scale. Only uint8 may have another, which floats convert."""
    output = Coding(layer.output)
    if (x.scale, x.zero) == (output.scale, output.zero):
        return x.value
    if x.tensor.type_name != "UINT8":
        raise ValidationError(
            f"{x.tensor.name!r} must have the output's scale {output.scale} and zero point "
            f"{output.zero}, but has {x.scale} and {x.zero}"
        )
    gain = x.single * (1 / output.single)
    table = nearest(levels_of(x).astype(np.float32) * gain + -x.zero * gain) + output.zero
    levels = looked_up(np.clip(table, *output.range).astype(np.uint8), x.value)
    return standing_for(layer, levels, x.real())
