"""Cases for random numbers, small floats, inverses and the rarer convolutions."""

import math
from typing import Any

import numpy as np

from opweave.conformance.case import OpCase
from opweave.conformance.generators import OpDraw, generates
from opweave.ir import dtypes
from opweave.ops import binarized, columns, deformable, matrices, minifloats, randomness
from opweave.ops.convolutions import Convolution


def _seeds(draw: OpDraw) -> dict[str, int]:
    return {"global_seed": draw.choice([7, 150, 2**40 + 3]), "op_seed": draw.choice([0, 9, 2**33])}


@generates(randomness.RandomUniform)
def random_uniform(draw: OpDraw) -> OpCase:
    dtype = draw.dtype("numeric")
    if dtypes.is_integer(dtype) and dtype != dtypes.i64:
        dtype = dtypes.i32
    ends = [draw.integer(-1, 1), draw.integer(2, 9)]
    if dtypes.is_integer(dtype) and draw.one_in(2):
        ends = [end * 2 ** (dtypes.bits(dtype) - 5) + 1 for end in ends]
    low, high = (np.full(draw.choice([[], [1]]), end, dtype) for end in ends)
    return draw.case(draw.shape(1, 3), low, high, output_type=dtype, **_seeds(draw))


@generates(randomness.Multinomial)
def multinomial(draw: OpDraw) -> OpCase:
    classes = draw.integer(1, 6)
    probs = draw.uniform(draw.dtype("float"), [draw.size(), classes], 0.1, 3)
    count = draw.integer(1, 8 if draw.attribute("with_replacement") else classes)
    index_type = draw.choice([dtypes.i32, dtypes.i64])
    return draw.case(probs, draw.choice([count, [count]]), convert_type=index_type, **_seeds(draw))


@generates(minifloats.FakeConvert)
def fake_convert(draw: OpDraw) -> OpCase:
    data = draw.array(draw.dtype("float"), draw.shape(), huge=True)
    shape = draw.broadcastable(data.shape)
    # Products with powers of two are exact, so that fusing one with the shift changes nothing.
    scale = np.asarray(2.0 ** draw.rng().integers(-7, 8, shape), data.dtype)
    shift = [draw.uniform(data.dtype, shape, -1, 1)] if draw.one_in(2) else []
    return draw.case(data, scale, *shift, destination_type=draw.choice(["f8e4m3", "f8e5m2"]))


@generates(matrices.Inverse)
def inverse(draw: OpDraw) -> OpCase:
    dtype, size = draw.dtype("float"), draw.integer(1, 4)
    # Far from singular, with the large entries off the diagonal so that rows must be exchanged.
    large = (size + 1) * np.eye(size)[draw.permutation(range(size))]
    noise = draw.uniform(dtypes.f64, [*draw.shape(0, 2, most=3), size, size], -1, 1)
    return draw.case((large + noise).astype(dtype))


def _sweep(draw: OpDraw) -> tuple[list[int], list[int], list[Any], dict[str, Any]]:
    """The sides of a window, of an image and of the result, and the attributes of the sweep."""
    sides, gaps = draw.integers(2, 1, 3), draw.integers(2, 1, 2)
    sizes = [(side - 1) * gap + draw.size(4) + 1 for side, gap in zip(sides, gaps, strict=True)]
    mode = draw.attribute("auto_pad") if draw.has("auto_pad") else "explicit"
    most = 2 if mode in ("explicit", "notset") else 0
    sweep: dict[str, Any] = {name: draw.integers(2, 0, most) for name in ("pads_begin", "pads_end")}
    sweep |= {"strides": draw.integers(2, 1, 2), "dilations": gaps, "auto_pad": mode}
    plain = Convolution(**sweep)
    return sides, sizes, plain.positions(sizes, plain.window(sizes, sides)), sweep


@generates(columns.Col2Im)
def col2im(draw: OpDraw) -> OpCase:
    sides, sizes, places, sweep = _sweep(draw)
    shape = [*draw.shape(0, 1, most=2), draw.size(3) * math.prod(sides), math.prod(places)]
    data = draw.array(draw.dtype("numeric"), shape)
    return draw.case(data, *draw.index_array([sizes, sides]), **sweep)


@generates(deformable.DeformableConvolution1)
def deformable_convolution(draw: OpDraw) -> OpCase:
    sides, sizes, places, sweep = _sweep(draw)
    dtype, batch, (group, parts) = draw.dtype("float"), draw.size(2), draw.integers(2, 1, 2)
    channels, taps = draw.size(2) * 2 or 2, parts * math.prod(sides)
    inputs = [
        draw.uniform(dtype, [batch, channels, *sizes], -1, 1),
        draw.uniform(dtype, [batch, 2 * taps, *places], -2, 2),
        draw.uniform(dtype, [group * draw.integer(1, 2), channels // group, *sides], -1, 1),
    ]
    if draw.has("bilinear_interpolation_pad") and draw.one_in(2):
        inputs.append(draw.uniform(dtype, [batch, taps, *places], 0, 1))
    return draw.case(*inputs, group=group, deformable_group=parts, **sweep)


@generates(binarized.BinaryConvolution)
def binary_convolution(draw: OpDraw) -> OpCase:
    sides, sizes, _, sweep = _sweep(draw)
    channels, rng = draw.size(3) or 1, draw.rng()
    data = rng.integers(0, 2, [draw.size(2), channels, *sizes]).astype(draw.dtype("float"))
    filters = rng.integers(0, 2, [draw.integer(1, 3), channels, *sides], np.uint8)
    return draw.case(data, filters, pad_value=draw.choice([0, 1, -1]), **sweep)
