"""Resize: the ways of resizing that ONNX has and Interpolate lacks."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opweave.errors import ValidationError
from opweave.ir import Dim, Interval, Static, TensorType, normalize_axes, register
from opweave.kernels import Array, Kernels
from opweave.ops.positions import on_axis
from opweave.ops.resizing import (
    Interpolate11,
    Plan,
    Taps,
    cubic,
    filter_taps,
    scaled_size,
    triangle,
)


class _Places(NamedTuple):
    """Where the outputs lie along an axis of the data, which has `size` elements."""

    axis: int
    size: int
    centres: NDArray[Any]
    scale: float


@register("Resize")
class Resize(Interpolate11):
    """Interpolate as ONNX has it, in the modes `nearest`, `linear_onnx` and `cubic`.

    `antialias` widens the filter on each axis that shrinks, and `exclude_outside` drops the taps
    beyond the data. `aspect` gives all `axes` one scale, by which they fit in or cover the sizes.
    `symmetric` centres a result whose size was rounded. With a `region`, which holds a start for
    each axis and then an end, only that fraction is sampled, and beyond the data is `outside`.

    >>> resize = ow.op_class("Resize")(mode="linear_onnx", shape_calculation_mode="sizes")
    >>> print(resize([0.0, 4.0, 8.0], [3], [0], [0.5, 1.5]).constant)
    [4. 8. 0.]
    """

    exclude_outside: bool = False
    aspect: Literal["stretch", "not_larger", "not_smaller"] = "stretch"
    symmetric: bool = False
    outside: float = 0.0

    signature = "data, scales_or_sizes, axes, region"

    def infer(  # type: ignore[override]
        self, data: TensorType, targets: TensorType, axes: TensorType, *region: TensorType
    ) -> TensorType:
        if self.mode not in ("nearest", "linear_onnx", "cubic") or self.pads_begin or self.pads_end:
            raise ValidationError("only ONNX's modes are available, and no padding")
        result = super().infer(data, targets, axes)
        resized = normalize_axes(axes.numbers, data.ndim)
        if region and not region[0].shape.admits([2 * len(resized)]):
            raise ValidationError(f"region needs {2 * len(resized)} numbers, but is {region[0]}")
        if not self._keeps_aspect:
            return result
        sizes: list[Any] = [None if i in resized else n for i, n in enumerate(data.shape)]
        if targets.exact is not None and all(isinstance(data.shape[i], int) for i in resized):
            for axis, count, _ in self._changes(data.shape, targets.numbers, axes.numbers):
                sizes[axis] = count
        return data.with_shape(sizes)

    def compute(  # type: ignore[override]
        self, k: Kernels, data: Array, scales_or_sizes: Static, axes: Static, region: Static = ()
    ) -> Array:
        places = self._places(data.shape, scales_or_sizes, axes, region)
        result = self._resized(k, data, self._filters(places))
        return self._blanked(k, result, places) if region else result

    def bounds(  # type: ignore[override]
        self, k: Kernels, data: Interval, scales_or_sizes: Static, axes: Static, region: Static = ()
    ) -> Interval | None:
        places = self._places(data.lower.shape, scales_or_sizes, axes, region)
        ends = self._resized_bounds(k, data, self._filters(places))
        return ends.map(lambda end: self._blanked(k, end, places)) if ends and region else ends

    @property
    def _keeps_aspect(self) -> bool:
        return self.aspect != "stretch" and self.shape_calculation_mode == "sizes"

    def _size(self, size: Dim, target: Any) -> Dim:
        if isinstance(target, float) and not 0 < target < math.inf:
            raise ValidationError(f"scales must be positive and finite, but one is {target}")
        if not isinstance(target, float) or target.is_integer():
            return super()._size(size, target)
        return scaled_size(size, target)

    def _changes(
        self, shape: Sequence[Any], targets: Static, axes: Static
    ) -> list[tuple[int, Any, float]]:
        """Each resized axis, with its new size and its scale."""
        pairs = list(zip(normalize_axes(axes, len(shape)), targets, strict=True))
        if self.shape_calculation_mode == "scales":
            return [(axis, self._size(shape[axis], scale), scale) for axis, scale in pairs]
        changes = [(axis, count, count / max(shape[axis], 1)) for axis, count in pairs]
        if not self._keeps_aspect:
            return changes
        scale = (min if self.aspect == "not_larger" else max)(scale for *_, scale in changes)
        return [(axis, int(shape[axis] * scale + 0.5), scale) for axis, _ in pairs]

    def _places(
        self, shape: Sequence[int], targets: Static, axes: Static, region: Static
    ) -> list[_Places]:
        """For each axis that changes."""
        if not all(map(math.isfinite, region)):
            raise ValidationError(f"region must be finite, but is {list(region)}")
        places = []
        for i, (axis, count, scale) in enumerate(self._changes(shape, targets, axes)):
            size, (start, end) = shape[axis], region[i :: len(axes)] or (0, 1)
            if size == 0 or (count, scale, start, end) == (size, 1, 0, 1):
                continue
            if region or self.coordinate_transformation_mode == "align_corners":
                steps = np.full(1, 0.5) if region and count == 1 else np.arange(count)
                last = size - 1
                centres = steps * (end - start) * last / max(count - 1, 1) + start * last
            else:
                ratio: Any = (np.float32 if self.mode == "nearest" else np.float64)(scale)
                centres = self._centres(size, count, ratio)
            shift = (size - count / scale) / 2 if self.symmetric and count else 0
            places.append(_Places(axis, size, centres + shift, scale))
        return places

    def _blanked(self, k: Kernels, result: Array, places: Sequence[_Places]) -> Array:
        """With `outside` wherever the region reaches beyond the data."""
        for axis, size, centres, _ in places:
            beyond = on_axis(
                k, k.from_host((centres < 0) | (centres > size - 1)), axis, result.ndim
            )
            result = k.xp.where(beyond, k.like(self.outside, result), result)
        return result

    def _filters(self, places: Sequence[_Places]) -> Plan:
        return [(axis, self._filter(centres, size, scale)) for axis, size, centres, scale in places]

    def _filter(self, centres: NDArray[Any], size: int, scale: float) -> Taps:
        if self.mode == "nearest" or not centres.size:
            return np.clip(self._nearest(centres, scale), 0, size - 1).astype(int)[:, None], None
        squeeze = min(scale, 1) if self.antialias else 1

        def kernel(distance: NDArray[Any]) -> NDArray[Any]:
            x = distance * squeeze
            weights = cubic(x, self.cube_coeff) if self.mode == "cubic" else triangle(x)
            return np.asarray(weights / weights.sum(axis=1, keepdims=True))

        radius = (2 if self.mode == "cubic" else 1) / squeeze
        return filter_taps(centres, size, radius, kernel, clamp=not self.exclude_outside)
