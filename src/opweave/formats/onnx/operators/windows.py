"""Convolution and pooling."""

import math
from typing import Any

from opweave import ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.importing import Size, not_negative, size_of
from opweave.formats.onnx.building import along_channels, axes_from, filled, in_reals, sizes_of
from opweave.formats.onnx.registry import Layer, chosen, converter
from opweave.ir import Value, dims

_AUTO_PAD = {
    "": "explicit",
    "NOTSET": "explicit",
    "VALID": "valid",
    "SAME_UPPER": "same_upper",
    "SAME_LOWER": "same_lower",
}


def sliding(
    *, auto_pad: str = "NOTSET", pads: Any = (), strides: Any = (), dilations: Any = ()
) -> dict[str, Any]:
    """The attributes of a window, as the ops spell them."""
    if len(pads) % 2 or min(pads, default=0) < 0:
        raise ValidationError(f"pads must be two for each axis and not negative, but are {pads}")
    return {
        "auto_pad": chosen("auto_pad", auto_pad, _AUTO_PAD),
        "pads_begin": pads[: len(pads) // 2],
        "pads_end": pads[len(pads) // 2 :],
        "strides": strides,
        "dilations": dilations,
    }


def _checked(filters: Value, kernel_shape: list[int] | None) -> Value:
    if kernel_shape and not filters.shape.admits([dims.UNKNOWN, dims.UNKNOWN, *kernel_shape]):
        raise ValidationError(f"kernel_shape is {kernel_shape}, but the filters are {filters.type}")
    return filters


def grouped(filters: Value, group: int) -> Any:
    """The filters with their first axis cut into `group` parts."""
    if group < 1:
        raise ValidationError(f"group must be positive, but is {group}")
    return ops.reshape(filters, ops.concat([[group, -1], sizes_of(filters, 1)], 0))


def biased(y: Value, bias: Value | None) -> Any:
    if bias is None:
        return y
    if not bias.shape.admits([y.shape[1]]):
        raise ValidationError(f"the bias must have shape [{y.shape[1]}], but is {bias.type}")
    return y + along_channels(bias, y)


@converter("Conv")
def conv(
    layer: Layer,
    x: Value,
    filters: Value,
    bias: Value | None = None,
    *,
    group: int,
    kernel_shape: list[int] | None = None,
    **window: Any,
) -> Any:
    filters = _checked(filters, kernel_shape)
    if group == 1:
        return biased(ops.convolution(x, filters, **sliding(**window)), bias)
    return biased(ops.group_convolution(x, grouped(filters, group), **sliding(**window)), bias)


@converter("ConvTranspose")
def conv_transpose(
    layer: Layer,
    x: Value,
    filters: Value,
    bias: Value | None = None,
    *,
    group: int,
    kernel_shape: list[int] | None = None,
    output_padding: Any = (),
    output_shape: Any = None,
    **window: Any,
) -> Any:
    filters, window = _checked(filters, kernel_shape), sliding(**window)
    if output_shape:
        output_shape = output_shape[2 - filters.type.ndim :]  # some files give batch and channels
    elif window["auto_pad"].startswith("same"):
        output_shape = sizes_of(x, 2) * (window["strides"] or 1)
    else:
        output_shape = None
    if output_shape is not None:
        # The two formats name the end that loses the odd element the other way round.
        window["auto_pad"] = "same_lower" if window["auto_pad"] == "same_upper" else "same_upper"
    window |= {"output_shape": output_shape, "output_padding": output_padding}
    if group == 1:
        return biased(ops.convolution_backprop_data(x, filters, **window), bias)
    return biased(ops.group_convolution_backprop_data(x, grouped(filters, group), **window), bias)


@converter("DeformConv")
def deform_conv(
    layer: Layer,
    x: Value,
    filters: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    group: int,
    offset_group: int,
    kernel_shape: list[int] | None = None,
    **window: Any,
) -> Any:
    if x.shape.rank not in (4, None):
        raise UnsupportedError(f"only images are supported, but the input is {x.type}")
    window = sliding(**window) | {"group": group, "deformable_group": offset_group, "mask": mask}
    filters = _checked(filters, kernel_shape)
    y = ops.deformable_convolution(x, offsets, filters, bilinear_interpolation_pad=True, **window)
    return biased(y, bias)


@converter("Col2Im")
def col2im(layer: Layer, x: Value, sizes: Value, block: Value, **window: Any) -> Any:
    sizes.type.expect("image_shape", rank=1)
    (rank,), window = sizes.shape.static, sliding(**window)
    neutral = {"strides": 1, "dilations": 1, "pads_begin": 0, "pads_end": 0}
    return ops.col2im(x, sizes, block, **{k: window[k] or [n] * rank for k, n in neutral.items()})


def _pooling(*, kernel_shape: Any = None, ceil_mode: int = 0, **window: Any) -> dict[str, Any]:
    rounding = "ceil_torch" if ceil_mode else "floor"
    return sliding(**window) | {"kernel_shape": kernel_shape, "rounding_type": rounding}


@converter("AveragePool")
def average_pool(layer: Layer, x: Value, *, count_include_pad: int = 0, **window: Any) -> Any:
    return ops.avg_pool(x, exclude_pad=not count_include_pad, **_pooling(**window))


@converter("MaxPool")
def max_pool(layer: Layer, x: Value, *, storage_order: int = 0, **window: Any) -> Any:
    values, places = ops.max_pool(x, **_pooling(**window))
    if not (storage_order and layer.wants(1)):
        return values, places
    # Number the places within each channel with the first axis running fastest.
    sizes = [size_of(x, axis) for axis in range(2, values.type.ndim)]
    within: Size = 0
    for size in reversed(sizes):
        places, within = places // size, within * size + places % size
    return values, places * math.prod(sizes) + within


@converter("LpPool")
def lp_pool(layer: Layer, x: Value, *, p: float, **window: Any) -> Any:
    window = _pooling(**window)

    def norm(reals: Value) -> Any:
        powers = abs(reals) ** p
        mean = ops.avg_pool(powers, exclude_pad=False, **window)
        if window["rounding_type"] != "floor" and window["strides"]:
            # A last window that overhangs the padding must still be divided by its full size.
            whole = ops.avg_pool(powers, exclude_pad=False, **_padded_by_a_stride(window))
            stop = ops.shape_of(mean)
            mean = ops.slice(whole, stop * 0, stop, stop * 0 + 1)
        return (mean * math.prod(window["kernel_shape"])) ** (1 / _order(p))

    return in_reals(norm, x)


def _padded_by_a_stride(window: dict[str, Any]) -> dict[str, Any]:
    strides = window["strides"]
    pads = window["pads_end"] or [0] * len(strides)
    return window | {
        "pads_end": [pad + stride for pad, stride in zip(pads, strides, strict=True)],
        "rounding_type": "floor",
        "auto_pad": "explicit" if window["auto_pad"] == "valid" else window["auto_pad"],
    }


@converter("GlobalLpPool")
def global_lp_pool(layer: Layer, x: Value, *, p: float) -> Any:
    return in_reals(
        lambda x: ops.reduce_sum(abs(x) ** p, axes_from(x, 2), True) ** (1 / _order(p)), x
    )


def _order(p: float) -> float:
    if not p > 0:
        raise ValidationError(f"p must be positive, but is {p}")
    return p


@converter("MaxUnpool")
def max_unpool(
    layer: Layer,
    x: Value,
    places: Value,
    shape: Value | None = None,
    *,
    kernel_shape: list[int],
    **window: Any,
) -> Any:
    if shape is None:
        window = sliding(**window)
        sizes = (sizes_of(x, 2) - 1) * (window["strides"] or 1) + kernel_shape
        sizes = sizes - (window["pads_begin"] or 0) - (window["pads_end"] or 0)
        shape = ops.concat([sizes_of(x, 0, 2), sizes], 0)
    zeros = filled(ops.reduce_prod(shape, [0], True), 0, x.dtype)
    places = ops.reshape(not_negative(places), [-1, 1])
    return ops.reshape(ops.scatter_nd_update(zeros, places, ops.reshape(x, [-1])), shape)
