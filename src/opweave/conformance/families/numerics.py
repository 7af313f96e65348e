"""Cases for Einstein sums, Fourier transforms, adaptive pools and ops on representations."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.conformance.case import OpCase
from opweave.conformance.generators import OpDraw, generates
from opweave.ir import dtypes
from opweave.ops import adaptive_pooling, contraction, fourier, normalization, representation


@generates(contraction.Einsum)
def einsum(draw: OpDraw) -> OpCase:
    dtype, sizes = draw.dtype("numeric"), {label: draw.size(3) for label in "ijKl"}
    batch = draw.shape(0, 2, 2) if draw.one_in(3) else None
    words, operands = [], []
    for _ in range(draw.choice([2, 1, 3])):
        word = "".join(draw.choice(list(sizes)) for _ in range(draw.integer(1, 3)))
        shape = [sizes[label] for label in word]
        if batch is not None:
            at = draw.integer(0, len(word))
            word, shape[at:at] = f"{word[:at]}...{word[at:]}", draw.broadcastable(batch)
        words.append(word)
        operands.append(draw.uniform(dtype, shape, 0 if dtypes.is_integer(dtype) else -2, 3))
    equation = ",".join(words)
    if not draw.one_in(3):
        labels = draw.permutation(label for label in sizes if label in equation)
        kept = labels[: draw.integer(0, len(labels))] + ["..."] * (batch is not None)
        equation += "->" + "".join(draw.permutation(kept))
    return draw.case(*operands, equation=equation)


def _signal(draw: OpDraw, shape: list[int]) -> NDArray[Any]:
    """Finite contents, since one infinity spreads differently through each algorithm."""
    return draw.uniform(draw.dtype("float"), shape, -1, 1)


@generates(fourier.Transform)
def transform(draw: OpDraw) -> OpCase:
    shape = draw.shape(1, 3, 5)
    axes = draw.axes(len(shape), at_least=1)
    for axis in axes:
        shape[axis] = draw.integer(2, 5)
    sizes = [[draw.choice([-1, 2, 3, 4, 7]) for _ in axes]] * draw.one_in(2)
    pairs = [] if draw.op_class is fourier.RDFT else [2]
    return draw.case(_signal(draw, shape + pairs), axes, *sizes)


@generates(fourier.ShortTime)
def short_time(draw: OpDraw) -> OpCase:
    size, batch = draw.integer(2, 8), draw.shape(0, 1, 2)
    numbers = [size, draw.integer(1, size)]
    if draw.op_class is fourier.STFT:
        data = _signal(draw, [*batch, size + draw.integer(0, 9)])
    else:
        data = _signal(draw, [*batch, size // 2 + 1, draw.integer(2, 4), 2])
        numbers += [draw.integer(1, 20)] * draw.one_in(2)
    window = draw.uniform(data.dtype, [size - draw.integer(0, size // 2)], 0.5, 1)
    return draw.case(data, window, *draw.index_array(numbers))


@generates(adaptive_pooling.AdaptivePooling)
def adaptive_pool(draw: OpDraw) -> OpCase:
    rank = draw.choice([2, 1, 3])
    data = draw.array(draw.dtype("float"), [draw.size(2), draw.size(2), *draw.integers(rank, 1, 5)])
    index_type = draw.index_type()
    return draw.case(data, draw.integers(rank, 1, 4), index_element_type=index_type)


@generates(normalization.GRN)
def grn(draw: OpDraw) -> OpCase:
    return draw.case(draw.tensor("float", min_rank=2), bias=draw.choice([1.0, 0.001]))


@generates(representation.FloatTest)
def float_test(draw: OpDraw) -> OpCase:
    draw.extreme = not draw.smooth
    return draw.case(draw.tensor("float"))


@generates(representation.Shift)
def shift(draw: OpDraw) -> OpCase:
    a = draw.tensor("integer")
    counts = draw.uniform(a.dtype, draw.broadcastable(a.shape), 0, dtypes.bits(a.dtype))
    return draw.case(a, counts, auto_broadcast="numpy")


@generates(representation.ConvertPromoteTypes)
def convert_promote_types(draw: OpDraw) -> OpCase:
    rng = draw.rng()
    quarters = (np.asarray(rng.integers(0, 36, draw.shape(0, 2)) / 4) for _ in range(2))
    a, b = (each.astype(draw.dtype()) for each in quarters)
    safe = np.dtype(bool) in (a.dtype, b.dtype) or a.dtype == b.dtype
    return draw.case(a, b, promote_unsafe=not safe)
