"""How far each op's results may be from the reference, and whether they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.ir import DType, Op, TensorType, dtypes
from opweave.ops import arithmetic, functions, pooling, reductions, sorting

TOLERANCES = {"f64": 1e-11, "f32": 2e-5, "f16": 2e-3, "bf16": 1.6e-2}
"""How far a float may be off: relative to the expected value, or to 1 if that is larger."""

_EXACT = (
    arithmetic.Extremum,
    functions.Abs,
    functions.Negative,
    functions.Step,
    pooling.MaxPool1,
    reductions.Extreme,
    sorting.TopK1,
)

# These subtract numbers of up to 255 to give ones near 0. Narrower floats work in float32.
_COLOURS = ("NV12toRGB", "NV12toBGR", "I420toRGB", "I420toBGR")
_COLOUR_FACTOR = 8


def tolerance(op_class: type[Op], dtype: DType) -> float:
    """The error allowed in an output of `dtype`, relative to the true value or to 1 if it is less.

    Integers must be exact, and so must the results of ops that only select or move numbers.

    >>> [tolerance(ow.op_class(name), np.dtype("f4")) for name in ("Gather", "Exp")]
    [0, 2e-05]
    """
    if not op_class.rounds or issubclass(op_class, _EXACT):
        return 0
    cancels = op_class.name in _COLOURS and dtypes.bits(dtype) >= 32
    return TOLERANCES.get(dtypes.name(dtype), 0) * (_COLOUR_FACTOR if cancels else 1)


def difference(
    actual: NDArray[Any], expected: NDArray[Any], tolerance: float | None = None
) -> str | None:
    """How `actual` departs from `expected`, or None if it does not. NaN agrees with NaN.

    >>> difference(np.array([1, 2, 3]), np.array([1, 2, 4]))
    '1 of 3 elements differ; at [2], found 3 but expected 4'
    """
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"found {TensorType.of(actual)} but expected {TensorType.of(expected)}"
    if dtypes.is_float(expected.dtype):
        if tolerance is None:
            tolerance = TOLERANCES.get(dtypes.name(expected.dtype), 0)
        with np.errstate(all="ignore"):
            a, b = actual.astype(np.float64), expected.astype(np.float64)
            near = np.isfinite(b) & (abs(a - b) <= tolerance * np.maximum(abs(b), 1))
        agrees = near | (a == b) | (np.isnan(a) & np.isnan(b))
    else:
        agrees = actual == expected
    if agrees.all():
        return None
    first = np.argwhere(~agrees)[0].tolist()
    return (
        f"{np.count_nonzero(~agrees)} of {agrees.size} elements differ; "
        f"at {first}, found {actual[*first]} but expected {expected[*first]}"
    )
