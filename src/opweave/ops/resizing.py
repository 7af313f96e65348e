"""Interpolate: resizing a tensor, one axis at a time."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opweave.errors import ValidationError
from opweave.ir import Dim, Interval, Op, Static, TensorType, dims, normalize_axes, register
from opweave.kernels import Array, Kernels
from opweave.ops.functions import through_reals
from opweave.ops.intervals import magnitude, widened
from opweave.ops.traits import is_integer

Taps: TypeAlias = tuple[NDArray[np.int64], NDArray[np.float64] | None]
"""For each `[output position, tap]`, the input position and its weight; None for a plain copy."""

Plan: TypeAlias = list[tuple[int, Taps]]
"""Each axis that changes, with its taps."""


def _resample(k: Kernels, data: Array, axis: int, taps: Taps) -> Array:
    """The weighted sum of `taps` along one axis."""
    sources, weights = taps
    picks = [k.xp.take(data, k.as_index(k.from_host(column)), axis=axis) for column in sources.T]
    if weights is None:
        return picks[0]
    weights = weights.reshape(*weights.shape, *[1] * (data.ndim - 1 - axis))
    terms = [pick * k.like(weights[:, tap], data) for tap, pick in enumerate(picks)]
    return sum(terms[1:], terms[0])


def triangle(distance: NDArray[Any]) -> NDArray[Any]:
    return np.maximum(1 - abs(distance), 0)


def cubic(distance: NDArray[Any], a: float) -> NDArray[Any]:
    """Keys' cubic convolution kernel."""
    x = abs(distance)
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)
    return np.where(x < 1, near, np.where(x < 2, far, 0))


def filter_taps(
    centres: NDArray[Any],
    size: int,
    radius: float,
    kernel: Callable[..., NDArray[Any]],
    clamp: bool,
) -> Taps:
    """Taps within `radius` of `centres`. Those off the axis `clamp` to its ends, or drop out."""
    reach = max(math.ceil(radius), 1)
    sources = np.floor(centres).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    weights = kernel(sources - centres[:, None].astype(np.float64))
    if not clamp:
        weights = np.where((sources >= 0) & (sources < size), weights, 0)
        totals = weights.sum(axis=1, keepdims=True)
        weights = weights / np.where(totals == 0, 1, totals)
    return np.clip(sources, 0, size - 1), weights


def scaled_size(size: Dim, scale: float) -> Dim:
    """The product in float32, rounded down."""
    ends = (np.floor(np.float32(n) * np.float32(scale)) for n in dims.interval(size))
    low, high = (int(end) if np.isfinite(end) else math.inf for end in ends)
    return dims.between(low, high)


class Resizing(Op):
    """What all versions share. The data is first padded with zeros."""

    antialias: bool = False
    pads_begin: tuple[int, ...] = ()
    pads_end: tuple[int, ...] = ()

    def _widths(self, rank: int) -> list[tuple[int, int]]:
        begin, end = ((*pads, *[0] * rank)[:rank] for pads in (self.pads_begin, self.pads_end))
        return list(zip(begin, end, strict=True))


@register("Interpolate", 11)
class Interpolate11(Resizing):
    """Resize `axes` of `data` to the sizes, or by the scales, that `shape_calculation_mode` names.

    `coordinate_transformation_mode` places each output position on the input, and `mode` says how
    the elements around that place are weighed. As in OpenVINO, an axis that keeps its size is
    copied, whatever its scale.

    >>> print(ops.interpolate([0.0, 4.0], [4], "linear_onnx", "sizes").constant)
    [0. 1. 3. 4.]
    """

    mode: Literal["nearest", "linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"]
    shape_calculation_mode: Literal["sizes", "scales"]
    coordinate_transformation_mode: Literal[
        "half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"
    ] = "half_pixel"
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"] = (
        "round_prefer_floor"
    )
    cube_coeff: float = -0.75

    signature = (
        "image=data, scales_or_sizes, mode, shape_calculation_mode, pads_begin, pads_end, "
        "coordinate_transformation_mode, nearest_mode, antialias, cube_coeff, axes"
    )

    def infer(
        self, data: TensorType, scales_or_sizes: TensorType, axes: TensorType | None = None
    ) -> TensorType:
        by_size = self.shape_calculation_mode == "sizes"
        data.expect("data", "numeric")
        if min(pads := [*self.pads_begin, *self.pads_end], default=0) < 0:
            raise ValidationError(f"padding must not be negative, but is {pads}")
        scales_or_sizes.expect(self.shape_calculation_mode, "integer" if by_size else "float", 1)
        if axes is not None:
            axes.expect("axes", "integer", rank=1)
            if axes.exact is None:
                return data.with_shape([None] * data.ndim)
        resized = normalize_axes(axes.numbers if axes else range(data.ndim), data.ndim)
        if not scales_or_sizes.shape.admits([len(resized)]):
            raise ValidationError(
                f"needs {len(resized)} {self.shape_calculation_mode}, but has {scales_or_sizes}"
            )
        shape = [n + b + e for n, (b, e) in zip(data.shape, self._widths(data.ndim), strict=True)]
        known = scales_or_sizes.contents is not None
        for i, axis in enumerate(resized):
            shape[axis] = (
                self._size(shape[axis], scales_or_sizes.sizes[i]) if known else dims.UNKNOWN
            )
        return data.with_shape(shape)

    def compute(
        self, k: Kernels, data: Array, scales_or_sizes: Static, axes: Static | None = None
    ) -> Array:
        data = k.pad(data, self._widths(data.ndim))
        return self._resized(k, data, self._plan(data.shape, scales_or_sizes, axes))

    def bounds(
        self, k: Kernels, data: Interval, scales_or_sizes: Static, axes: Static | None = None
    ) -> Interval | None:
        data = data.map(lambda end: k.pad(end, self._widths(end.ndim)))
        return self._resized_bounds(k, data, self._plan(data.lower.shape, scales_or_sizes, axes))

    def _resized(self, k: Kernels, data: Array, plan: Plan) -> Array:
        if self.mode != "nearest" and is_integer(k, data):
            return through_reals(k, lambda reals: self._resized(k, reals, plan), data)
        for axis, taps in plan:
            data = _resample(k, data, axis, taps)
        return data

    def _resized_bounds(self, k: Kernels, data: Interval, plan: Plan) -> Interval | None:
        if self.mode != "nearest" and is_integer(k, data.lower):
            return None
        for axis, taps in plan:
            data = _resampled_bounds(k, data, axis, taps)
        return data

    def _size(self, size: Dim, target: Any) -> Dim:
        if (
            (isinstance(target, float) and not math.isfinite(target))
            or dims.upper(target) < 0
            or (size == 0 and isinstance(target, int) and target > 0)
        ):
            raise ValidationError(f"cannot resize an axis of {size} with {target}")
        if self.shape_calculation_mode == "sizes":
            return target  # type: ignore[no-any-return]
        if target.is_integer():
            return size * int(target)
        return scaled_size(size, target + 1e-6)  # OpenVINO's nudge: 10 * 0.7 must come to 7

    def _plan(self, shape: Sequence[int], targets: Static, axes: Static | None) -> Plan:
        by_size = self.shape_calculation_mode == "sizes"
        changes = []
        resized = normalize_axes(range(len(shape)) if axes is None else axes, len(shape))
        for axis, target in zip(resized, targets, strict=True):
            count: Any = self._size(shape[axis], target)
            scale = (
                np.float32(count) / np.float32(max(shape[axis], 1))
                if by_size
                else np.float32(target)
            )
            if shape[axis] not in (0, count):
                changes.append((axis, count, scale))
        blurs = self.antialias and any(scale < 1 for *_, scale in changes)
        return [(axis, self._taps(shape[axis], n, scale, blurs)) for axis, n, scale in changes]

    def _taps(self, size: int, count: int, scale: np.float32, blurs: bool) -> Taps:
        if count == 0:
            return np.zeros((0, 1), np.int64), None
        centres, ratio = self._centres(size, count, scale), float(scale)
        match self.mode:
            case "nearest":
                sources = np.clip(self._nearest(centres, ratio), 0, size - 1)
                return sources.astype(np.int64)[:, None], None
            case "linear_onnx":
                return filter_taps(centres, size, 1, triangle, clamp=True)
            case "cubic":
                return filter_taps(
                    centres, size, 2, lambda d: cubic(d, self.cube_coeff), clamp=True
                )
            case "linear":
                squeeze = ratio if blurs else 1
                return filter_taps(
                    centres, size, 1 / squeeze, lambda d: triangle(d * squeeze), False
                )
        # Pillow always centres pixels, and always widens its filter to shrink.
        centres, squeeze = (np.arange(count) + 0.5) * size / count - 0.5, min(count / size, 1)
        if self.mode == "bilinear_pillow":
            return filter_taps(centres, size, 1 / squeeze, lambda d: triangle(d * squeeze), False)
        return filter_taps(
            centres, size, 2 / squeeze, lambda d: cubic(d * squeeze, self.cube_coeff), False
        )

    def _centres(self, size: int, count: int, scale: np.float32) -> NDArray[Any]:
        """Where the output positions lie on the input. In float32, which decides the ties."""
        x = np.arange(count, dtype=np.float32)
        match self.coordinate_transformation_mode:
            case "asymmetric":
                return x / scale
            case "tf_half_pixel_for_nn":
                return (x + 0.5) / scale
            case "align_corners":
                return x * np.float32(size - 1) / np.float32(max(count - 1, 1))
            case "pytorch_half_pixel" if count == 1:
                return x
        return (x + 0.5) / scale - 0.5

    def _nearest(self, centres: NDArray[Any], scale: float) -> NDArray[Any]:
        exact = centres.astype(np.float64)
        rounded: dict[str, NDArray[Any]] = {
            "round_prefer_floor": np.ceil(exact - 0.5),
            "round_prefer_ceil": np.floor(exact + 0.5),
            "floor": np.floor(exact),
            "ceil": np.ceil(exact),
            "simple": np.ceil(exact) if scale < 1 else np.trunc(exact),
        }
        return rounded[self.nearest_mode]


def _resampled_bounds(k: Kernels, data: Interval, axis: int, taps: Taps) -> Interval:
    sources, weights = taps
    if weights is None:
        return data.map(lambda end: _resample(k, end, axis, taps))

    def apply(x: Array, part: NDArray[Any]) -> Array:
        return _resample(k, x, axis, (sources, part))

    rising, falling = np.maximum(weights, 0), np.minimum(weights, 0)
    lower = apply(data.lower, rising) + apply(data.upper, falling)
    upper = apply(data.upper, rising) + apply(data.lower, falling)
    scale = apply(magnitude(k, data), abs(weights))
    return widened(k, Interval(lower, upper), sources.shape[1] + 2, scale)


@register("Interpolate", 4)
class Interpolate4(Interpolate11):
    """Interpolate, with both `sizes` and `scales` as inputs. Only one of them is read.

    >>> resize = ow.op_class("Interpolate", 4)(mode="nearest", shape_calculation_mode="scales")
    >>> print(resize([1, 2], [0], [2.0]).constant)
    [1 1 2 2]
    """

    signature = "image=data, output_shape=sizes, attrs"

    def infer(self, data: TensorType, *rest: TensorType) -> TensorType:  # type: ignore[override]
        return super().infer(data, *self._chosen(*rest))

    def compute(  # type: ignore[override]
        self,
        k: Kernels,
        data: Array,
        sizes: Static,
        scales: Static = (),
        axes: Static | None = None,
    ) -> Array:
        return self._latest.compute(k, data, *self._chosen(sizes, scales, axes))

    def bounds(self, k: Kernels, data: Interval, *rest: Static) -> Interval | None:  # type: ignore[override]
        return self._latest.bounds(k, data, *self._chosen(*rest))

    @property
    def _latest(self) -> Interpolate11:
        return Interpolate11(**self.attributes)

    def _chosen(self, sizes: Any, scales: Any = None, axes: Any = None) -> tuple[Any, Any]:
        if self.shape_calculation_mode == "scales" and scales is None:
            raise ValidationError("needs the input scales")
        return sizes if self.shape_calculation_mode == "sizes" else scales, axes


@register("Interpolate", 0)
class Interpolate0(Resizing):
    """Resize `axes` of `data` to `output_shape`, perhaps with the corner elements aligned.

    >>> attrs = {"axes": [0], "mode": "linear", "align_corners": True}
    >>> print(ow.opset(1).interpolate([0.0, 4.0], [3], attrs).constant)
    [0. 2. 4.]
    """

    axes: tuple[int, ...]
    mode: Literal["nearest", "linear", "cubic"]
    align_corners: bool = True

    signature = "image=data, output_shape, attrs"

    def infer(self, data: TensorType, output_shape: TensorType) -> TensorType:
        normalize_axes(self._axes, data.ndim)
        return self._latest(data.ndim).infer(
            data, output_shape, TensorType.of(np.array(self._axes, np.int64))
        )

    def compute(self, k: Kernels, data: Array, output_shape: Static) -> Array:
        return self._latest(data.ndim).compute(k, data, output_shape, self._axes)

    def bounds(self, k: Kernels, data: Interval, output_shape: Static) -> Interval | None:
        return self._latest(data.lower.ndim).bounds(k, data, output_shape, self._axes)

    @property
    def _axes(self) -> tuple[int, ...]:
        return tuple(sorted(set(self.axes)))  # a set, whatever order it was written in

    def _latest(self, rank: int) -> Interpolate11:
        # The specification leaves the coordinates open. These are the ones that OpenVINO takes.
        linear = self.mode == "linear"
        image = rank == 4 and self._axes == (2, 3)
        centred = linear and not (image or any(self.pads_begin + self.pads_end))
        return Interpolate11(
            mode="linear_onnx" if linear and rank < 5 else self.mode,
            shape_calculation_mode="sizes",
            coordinate_transformation_mode=(
                "align_corners" if self.align_corners else "half_pixel" if centred else "asymmetric"
            ),
            nearest_mode="simple",
            antialias=self.antialias,
            pads_begin=self.pads_begin,
            pads_end=self.pads_end,
        )
