"""Resizing images, and reading them at given places."""

from typing import Any

from opweave import ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.onnx.building import axes_from, fixed, integers, is_empty
from opweave.formats.onnx.registry import Layer, chosen, converter
from opweave.ir import Value, dtypes
from opweave.ops.resampling import Resize
from opweave.ops.resizing import Interpolate11

_MODES = {"nearest": "nearest", "linear": "linear_onnx", "bilinear": "linear_onnx"}
_SAMPLING = {"nearest": "nearest"} | {
    f"{prefix}{mode}": f"bi{mode}" for mode in ("linear", "cubic") for prefix in ("", "bi")
}


@converter("Upsample")
def upsample(layer: Layer, x: Value, scales: Any = None, *, mode: str) -> Any:
    if scales is None:
        raise UnsupportedError("only opsets 7 and later are supported")
    return _resized(
        x,
        scales if isinstance(scales, Value) else fixed(scales, dtypes.f32),
        integers(axes_from(x, 0)),
        mode=chosen("mode", mode, _MODES),
        shape_calculation_mode="scales",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="simple",
    )


@converter("Resize")
def resize(
    layer: Layer,
    x: Value,
    region: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    mode: str,
    coordinate_transformation_mode: str = "",
    nearest_mode: str = "",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    antialias: int = 0,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Any:
    if layer.version < 11:
        return upsample(layer, x, region, mode=mode)
    if is_empty(scales) == is_empty(sizes):
        raise ValidationError("needs either scales or sizes")
    placement = coordinate_transformation_mode
    extras: dict[str, Any] = {}  # what Resize can do and Interpolate cannot
    crops = placement == "tf_crop_and_resize"
    if crops and is_empty(region):
        raise ValidationError("tf_crop_and_resize needs the input roi")
    if crops or placement == "half_pixel_symmetric":
        placement = "half_pixel"
        extras = {"outside": extrapolation_value} if crops else {"symmetric": True}
    if mode != "nearest" and (antialias or (exclude_outside and mode == "cubic")):
        extras |= {"antialias": antialias != 0, "exclude_outside": exclude_outside != 0}
    if keep_aspect_ratio_policy != "stretch":
        extras["aspect"] = keep_aspect_ratio_policy
    return _resized(
        x,
        sizes if is_empty(scales) else scales,
        integers(axes or axes_from(x, 0)),
        *([region] if crops else []),
        extras=extras,
        mode=chosen("mode", mode, _MODES | {"cubic": "cubic"}),
        shape_calculation_mode="sizes" if is_empty(scales) else "scales",
        coordinate_transformation_mode=placement,
        nearest_mode=nearest_mode,
        cube_coeff=cubic_coeff_a,
    )


def _resized(x: Value, targets: Value, *more: Value, extras: Any = None, **attributes: Any) -> Any:
    """By the standard Interpolate where that is sure to agree, which other tools also know."""
    result = Resize(**attributes, **extras or {})(x, targets, *more)
    if extras:
        return result
    standard = Interpolate11(**attributes)(x, targets, *more)
    # The two round a fraction of a size differently.
    known = targets.type.exact
    whole = dtypes.is_integer(targets.dtype) or (known is not None and not (known % 1).any())
    if whole:
        return standard
    if known is None or not result.shape.is_static or result.shape != standard.shape:
        return result
    # Interpolate also copies an axis whose scale is too near 1 to change its size.
    changed = sum(old != new for old, new in zip(x.shape, result.shape, strict=True))
    return standard if changed == (known != 1).sum() else result


@converter("GridSample")
def grid_sample(
    layer: Layer, x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: int
) -> Any:
    if x.shape.rank not in (4, None):
        raise UnsupportedError(f"only images are supported, but the input is {x.type}")
    mode = chosen("mode", mode, _SAMPLING)
    return ops.grid_sample(
        x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners != 0
    )


@converter("RoiAlign")
def roi_align(
    layer: Layer,
    *inputs: Value,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Any:
    if mode == "max":
        # ONNX takes the greatest weighted corner of any sample, where ROIAlign interpolates.
        raise UnsupportedError("only the mode 'avg' is supported")
    placements = {"half_pixel": "half_pixel_for_nn", "output_half_pixel": "asymmetric"}
    placement = chosen("coordinate_transformation_mode", coordinate_transformation_mode, placements)
    bins = output_height, output_width, sampling_ratio
    return ops.roi_align(*inputs, *bins, spatial_scale, mode, placement)


@converter("MaxRoiPool")
def max_roi_pool(
    layer: Layer, x: Value, rois: Value, *, pooled_shape: list[int], spatial_scale: float
) -> Any:
    return ops.roi_pooling(x, rois, pooled_shape, spatial_scale)
