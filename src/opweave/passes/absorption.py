"""Rules that absorb a scale, a shift or a padding into a convolution or a matrix product."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave import ops
from opweave.ir import Constant, Value, dtypes
from opweave.ir.printing import is_automatic
from opweave.ops.convolutions import Convolution, Filtering
from opweave.ops.reshaping import Transpose
from opweave.passes.no_ops import is_no_weight
from opweave.pattern import (
    Label,
    Optional,
    Or,
    WrapType,
    equals,
    has_dtype,
    is_constant,
    rule,
    single_use,
)


def _stored(name: str) -> Label:
    # Narrower floats round too coarsely, and overflow too soon, to be multiplied in advance.
    return Label(name, WrapType(Constant), where=has_dtype(dtypes.f32, dtypes.f64))


# Layers that share large filters would each come to have a copy.
_filters = _stored("filters").where(single_use | (lambda value: value.type.is_small))
_layer = Label(
    "layer",
    Or(
        WrapType([Filtering, "MatMul"], None, _filters),
        WrapType(Filtering, None, _filters, None),
    ),
    where=single_use & (lambda value: value.shape.rank),
)
_biased = (_layer + _stored("bias")).where(single_use)
_affine = Or(_biased, _layer)


def _channel_axis(layer: Value) -> int | None:
    """The axis of the result along which each entry has filters of its own."""
    filters = layer.node.inputs[1]
    if isinstance(layer.node.op, Filtering):
        return 1
    return layer.type.ndim - 1 if filters.type.ndim > 1 else None


def _is_per_channel(operand: Value, layer: Value) -> bool:
    missing, channels = layer.type.ndim - operand.type.ndim, _channel_axis(layer)
    return missing >= 0 and all(
        size == 1 or (axis == channels and size == layer.shape[axis])
        for axis, size in enumerate(operand.shape, start=missing)
    )


def _along_outputs(gain: NDArray[Any], layer: Value) -> NDArray[Any]:
    """One number for each channel, laid out to broadcast against the layer's filters."""
    op, shape = layer.node.op, layer.node.inputs[1].shape.static
    if gain.size == 1:
        return gain.reshape(())
    if not isinstance(op, Filtering):
        return gain.reshape((-1, 1) if op.attributes["transpose_b"] else (-1,))
    sizes = [1 if name == "inputs" else n for name, n in zip(op.filter_axes, shape, strict=False)]
    return gain.reshape(*sizes, *[1] * (len(shape) - len(sizes)))


def _array(value: Value) -> NDArray[Any]:
    return np.asarray(value.constant)


def _in_place_of(array: NDArray[Any], original: Value, *others: Value) -> Any:
    """A constant with the name of `original`, which is a weight if any that it is made of is."""
    flags = {each.node.op.attributes["trainable"] for each in (original, *others)}
    trainable = True if True in flags else None if None in flags else False
    name = None if is_automatic(original) else original.name
    return Constant(value=np.asarray(array), trainable=trainable)(name=name)


@rule(Or(_affine * _stored("factor"), _affine / _stored("divisor")))
def scale_into_filters(
    layer: Value, filters: Value, bias: Value | None, factor: Value | None, divisor: Value | None
) -> Any:
    scale, apply = (factor, np.multiply) if factor else (divisor, np.divide)
    if not (scale and _is_per_channel(scale, layer)) or (bias and not _is_per_channel(bias, layer)):
        return None
    if not np.isfinite(_array(scale)).all():
        return None
    try:
        # An infinite filter would give NaN where the two steps do not.
        with np.errstate(all="raise", under="ignore"):
            scaled = apply(_array(filters), _along_outputs(_array(scale), layer))
            offset = apply(_array(bias), _array(scale)) if bias else None
    except FloatingPointError:
        return None
    data, _, *sizes = layer.node.inputs
    result = layer.node.op(data, _in_place_of(scaled, filters, scale), *sizes)
    return result + _in_place_of(offset, bias, scale) if bias and offset is not None else result


@rule(Or(_biased + _stored("addend"), _biased - _stored("subtrahend")))
def shift_into_bias(
    layer: Value, bias: Value, addend: Value | None, subtrahend: Value | None
) -> Any:
    shift, apply = (addend, np.add) if addend else (subtrahend, np.subtract)
    if not (shift and _is_per_channel(shift, layer) and _is_per_channel(bias, layer)):
        return None
    with np.errstate(all="ignore"):
        total = apply(_array(bias), _array(shift))
    return layer + _in_place_of(total, bias, shift) if np.isfinite(total).all() else None


@rule(
    ops.batch_norm_inference(
        Label("data", _affine), *map(_stored, ["gamma", "beta", "mean", "variance"])
    )
)
def batch_norm_after_layer(
    root: Value, layer: Value, data: Value, gamma: Value, beta: Value, mean: Value, variance: Value
) -> Any:
    """It becomes a scale and a shift, which the other rules absorb."""
    if _channel_axis(layer) != 1 or data.shape != layer.shape:
        return None
    with np.errstate(all="ignore"):
        gain = _array(gamma) / np.sqrt(_array(variance) + root.node.op.attributes["epsilon"])
        shift = _array(beta) - _array(mean) * gain
    if not np.isfinite([gain, shift]).all():
        return None
    shape = -1, *[1] * (layer.type.ndim - 2)
    scaled = data * _in_place_of(gain.reshape(shape), gamma)
    return scaled + _in_place_of(shift.reshape(shape), beta)


_widths = Label("x"), Label("begin", where=is_constant), Label("end", where=is_constant)
_padded = Or(
    ops.pad(*_widths, pad_mode="constant"), ops.pad(*_widths, "constant", equals(0) & is_no_weight)
).where(lambda value: value.shape.rank)
_moved = Label("moved", Optional(ops.transpose(_padded, Label("order", where=is_constant))))


@rule(WrapType(["Convolution", "GroupConvolution"], _moved, None), exclusive=True)
def pad_into_convolution(
    root: Value, x: Value, begin: Value, end: Value, moved: Value, order: Value | None
) -> Any:
    """There may be a Transpose in between, as in models that keep their channels last."""
    op, rank = root.node.op, moved.type.ndim
    assert isinstance(op, Convolution)
    axes = Transpose.order(moved.type, order.type.numbers) if order else range(rank)
    before, after = ([pads.type.numbers[axis] for axis in axes] for pads in (begin, end))
    if op.auto_pad.startswith("same") or any(before[:2] + after[:2]) or min(before + after) < 0:
        return None

    def total(side: str, widths: list[int]) -> Any:
        own = 0 if op.auto_pad == "valid" else op.per_axis(side, rank - 2, 0)
        return np.add(own, widths[2:])

    padding = {"pads_begin": total("pads_begin", before), "pads_end": total("pads_end", after)}
    data = ops.transpose(x, order) if order else x
    return op.replace(auto_pad="explicit", **padding)(data, root.node.inputs[1])


ABSORPTIONS = (scale_into_filters, shift_into_bias, batch_norm_after_layer, pad_into_convolution)
