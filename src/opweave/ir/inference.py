"""Inferring a node's output types, contents included."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave import limits
from opweave.errors import EvaluationError, NotKnownError, ValidationError
from opweave.ir import dims, dtypes
from opweave.ir.execution import execute
from opweave.ir.op import Op
from opweave.ir.tensor_type import SMALL, TensorType
from opweave.kernels import HOST

# NumPy counts an array's bytes in 63 bits, and does so for an empty one too.
_MOST_ELEMENTS = 2**59
_MOST_REACH = 32

_is_small = operator.attrgetter("is_small")


def infer_types(op: Op, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
    """Validate a use of `op`, and give the element type and shape of each output."""
    _check_count(op, len(inputs))
    try:
        outputs = op.infer(*inputs)
    except NotKnownError:
        outputs = op.infer_unranked(*inputs)
    return (outputs,) if isinstance(outputs, TensorType) else outputs


def infer(op: Op, inputs: Sequence[TensorType]) -> Sequence[TensorType]:
    """`infer_types`, plus whatever can be known of the contents of small outputs."""
    outputs = infer_types(op, inputs)
    if limits.is_reading():
        _check_limits(outputs)
    if not inputs:
        return outputs
    contents = _contents(op, inputs, outputs)
    if contents is None:
        # An op may hand back an input's type, whose contents are not the output's.
        return [out if out.contents is None else out.with_shape(out.shape) for out in outputs]
    return [TensorType(out.dtype, out.shape, c) for out, c in zip(outputs, contents, strict=True)]


def _check_count(op: Op, count: int) -> None:
    declared = op.declared_inputs()
    if count == len(declared):
        return
    least = sum(not (each.optional or each.variadic) for each in declared)
    if count < least or (count > len(declared) and not (declared and declared[-1].variadic)):
        names = ", ".join(each.name for each in declared)
        raise ValidationError(f"takes the inputs ({names}), but was given {count}")


def _check_limits(outputs: Sequence[TensorType]) -> None:
    limits.spend_nodes(len(outputs) or 1)
    for output in outputs:
        shape = output.shape
        if rank := shape.rank:
            limits.check_rank(rank)
            least_sizes = shape if shape.is_static else map(dims.lower, shape)
            if math.prod(filter(None, least_sizes)) > _MOST_ELEMENTS:  # type: ignore[operator]
                raise ValidationError(f"no tensor can have the shape {shape}")


def _is_cheap(op: Op, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> bool:
    """Whether a node of small tensors takes little work. If in doubt, it is left to folding.

    A pool may pad by any amount, and an empty tensor may have axes of any length.
    """
    # The work is at most in proportion to the product of the op's integer attributes.
    settings = [n for v in op.attributes.values() for n in (v if type(v) is tuple else (v,))]
    reach = math.prod([abs(n) or 1 for n in settings if type(n) is int])
    if empty := [each for each in (*inputs, *outputs) if 0 in each.shape]:
        if any(each.ndim > 2 or max(each.shape.static) > SMALL for each in empty):
            return False
        if any(each.ndim > 1 for each in empty):  # nor does anything bound a block or a repeat
            reach *= math.prod(abs(n) or 1 for each in inputs for n in each.numbers)
    return reach <= _MOST_REACH


def _contents(
    op: Op, inputs: Sequence[TensorType], outputs: Sequence[TensorType]
) -> Sequence[NDArray[Any] | None] | None:
    if not all(map(_is_small, outputs)) or not op.pure:
        return None
    if op.reads_contents and (
        all(each.contents is None for each in inputs) or not all(map(_is_small, inputs))
    ):
        return None

    if all(each.exact is not None for each in inputs) and not op.runs_graphs:
        if limits.is_reading() and op.reads_contents and not _is_cheap(op, inputs, outputs):
            return None
        limits.spend_nodes()  # computing takes about as long again as inferring
        try:
            with HOST.scope():
                results = execute(op, HOST, [each.exact for each in inputs], inputs, outputs)
        except EvaluationError:
            return None  # only an error if the node is ever run
        for result in results:
            result.flags.writeable = False
        return results

    if any(dtypes.is_float(out.dtype) for out in outputs):
        return None
    try:
        known = op.infer_contents(*inputs)
    except NotKnownError:
        return None
    if known is None:
        return None
    parts = known if isinstance(known, list) else [known]
    return [_settle(part, out) for part, out in zip(parts, outputs, strict=True)]


def _settle(elements: NDArray[Any], output: TensorType) -> NDArray[Any] | None:
    """Partly known elements in their stored form: exact if all are, and None if none is."""
    least, greatest = dtypes.extremes(output.dtype)
    # Sizes are taken to fit in 32 bits. Whatever else could leave the type's range would wrap.
    roomy = dtypes.bits(output.dtype) >= 32

    def checked(element: dims.Dim) -> dims.Dim:
        low, high = dims.interval(element)
        fits_below = least <= low or (roomy and least < 0 and low == -np.inf)
        fits_above = high <= greatest or (roomy and high == np.inf)
        return element if fits_below and fits_above else dims.ANY_INTEGER

    flat = [checked(element) for element in np.asarray(elements, object).ravel()]
    if flat and all(element == dims.ANY_INTEGER for element in flat):
        return None
    exact = not any(isinstance(element, dims.Dimension) for element in flat)
    settled = np.array(flat, output.dtype if exact else object).reshape(output.shape.static)
    settled.flags.writeable = False
    return settled
