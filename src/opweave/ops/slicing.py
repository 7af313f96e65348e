"""Slices and reversals."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from opweave.errors import ValidationError
from opweave.ir import Dim, Static, TensorType, dims, normalize_axes, normalize_axis, register
from opweave.kernels import Array, Kernels
from opweave.ops.traits import MovesData, along

# Exporters write "to the end" as the largest int32 or int64.
_FAR = 2**31 - 1


class Span(NamedTuple):
    """A Python slice whose parts may be partly known."""

    start: Any = None
    stop: Any = None
    step: Any = 1

    def length(self, size: Dim) -> Dim:
        if self.step == 0:
            raise ValidationError("a step must not be zero")
        if all(part is None or isinstance(part, int) for part in (size, *self)):
            return len(range(size)[slice(*self)])  # type: ignore[arg-type]
        if not isinstance(self.step, int):
            return dims.between(0, dims.upper(size))
        first, last = (0, size) if self.step > 0 else (size - 1, -1)
        low, high = (first, last) if self.step > 0 else (last, first)

        def place(index: Dim | None, default: Dim) -> Dim:
            if index is None:
                return default
            if dims.lower(index) >= 0:
                return high if dims.lower(index) >= _FAR else dims.minimum(index, high)
            if dims.upper(index) < 0:
                return low if dims.upper(index) <= -_FAR else dims.maximum(index + size, low)
            return dims.between(dims.lower(low), dims.upper(high))

        start, stop = place(self.start, first), place(self.stop, last)
        distance = stop - start if self.step > 0 else start - stop
        length = dims.ceil_divide(dims.maximum(distance, 0), abs(self.step))
        return dims.merge(length, dims.between(0, dims.upper(size))) or 0

    def from_within(self, size: Dim) -> "Span":
        """The span that starts at the first element if this one goes back from before it."""
        if self.start is None or dims.lower(self.step) > 0 or dims.lower(self.start) >= -1:
            return self
        return self._replace(start=dims.maximum(self.start, -size))

    def take(self, k: Kernels, data: Array, axis: int) -> Array:
        if not all(part is None or isinstance(part, int) for part in (data.shape[axis], *self)):
            # The library's own symbolic sizes, by which it can slice.
            stop = None if isinstance(self.stop, int) and self.stop >= _FAR else self.stop
            return data[along(axis, slice(self.start, stop, self.step))]
        # The standard leaves ends out of range open, and some libraries refuse negative steps.
        picks = range(data.shape[axis])[slice(*self)]
        if picks == range(data.shape[axis]):
            return data
        if not picks:
            return data[along(axis, slice(0, 0))]
        first, last = sorted((picks[0], picks[-1]))
        data = data[along(axis, slice(first, last + 1, abs(picks.step) if first < last else 1))]
        return k.xp.flip(data, axis=axis) if picks.step < 0 else data


def _expect_vectors(**vectors: TensorType | None) -> None:
    present = {role: vector for role, vector in vectors.items() if vector is not None}
    for role, vector in present.items():
        vector.expect(role, "integer", rank=1)
    if len({vector.shape for vector in present.values() if vector.shape.is_static}) > 1:
        found = ", ".join(f"{role} {vector.shape}" for role, vector in present.items())
        raise ValidationError(f"the lengths must be equal, but found {found}")


@register("Slice", 8)
class Slice(MovesData):
    """`data[start:stop:step]` on each of `axes`, or on the leading ones, by Python's rules.

    >>> print(ops.slice([0, 1, 2, 3, 4], [-1], [0], [-2]).constant)
    [4 2]
    """

    def infer(
        self,
        data: TensorType,
        start: TensorType,
        stop: TensorType,
        step: TensorType,
        axes: TensorType | None = None,
    ) -> TensorType:
        _expect_vectors(start=start, stop=stop, step=step, axes=axes)
        if not all(v.is_small for v in (start, stop, step)) or (axes and axes.exact is None):
            return data.with_shape(dims.between(0, dims.upper(size)) for size in data.shape)
        spans = _spans(data.ndim, start.sizes, stop.sizes, step.sizes, axes and axes.numbers)
        return data.with_shape(
            spans[i].length(n) if i in spans else n for i, n in enumerate(data.shape)
        )

    def compute(
        self,
        k: Kernels,
        data: Array,
        start: Static,
        stop: Static,
        step: Static,
        axes: Static | None = None,
    ) -> Array:
        for axis, span in _spans(data.ndim, start, stop, step, axes).items():
            data = span.take(k, data, axis)
        return data


def _spans(rank: int, start: Static, stop: Static, step: Static, axes: Any) -> dict[int, Span]:
    sliced = normalize_axes(range(len(start)) if axes is None else axes, rank)
    return dict(zip(sliced, map(Span, start, stop, step), strict=True))


@register("StridedSlice", 1)
class StridedSlice(MovesData):
    """A NumPy subscript, with one entry for each element of `begin`, `end` and `strides`.

    A 1 in a mask turns that entry into `...`, into `None`, into the index `begin`, or leaves one
    end of its slice open. Unlike in NumPy, a slice that goes back from before its axis starts at
    the first element.

    >>> x = [[1, 2, 3], [4, 5, 6]]  # x[1, :2]
    >>> print(ops.strided_slice(x, [1, 9], [0, 2], [1, 1], [0, 1], [], [], [1]).constant)
    [4 5]
    """

    begin_mask: tuple[int, ...] = ()
    end_mask: tuple[int, ...] = ()
    new_axis_mask: tuple[int, ...] = ()
    shrink_axis_mask: tuple[int, ...] = ()
    ellipsis_mask: tuple[int, ...] = ()

    def infer(
        self,
        data: TensorType,
        begin: TensorType,
        end: TensorType,
        strides: TensorType | None = None,
    ) -> TensorType:
        _expect_vectors(begin=begin, end=end, strides=strides)
        sizes, shape = iter(data.shape), []
        for entry in self._subscript(data.ndim, begin.sizes, end.sizes, strides and strides.sizes):
            size = 1 if entry is None else next(sizes)
            if entry is None or entry == Span():
                shape.append(size)
            elif isinstance(entry, Span):
                shape.append(entry.from_within(size).length(size))
            elif isinstance(entry, int) and isinstance(size, int):
                normalize_axis(entry, size, "index")
        return data.with_shape(shape)

    def compute(
        self, k: Kernels, data: Array, begin: Static, end: Static, strides: Static | None = None
    ) -> Array:
        axis = 0
        for entry in self._subscript(data.ndim, begin, end, strides):
            if entry is None:
                data = k.xp.expand_dims(data, axis=axis)
            elif isinstance(entry, Span):
                data = entry.from_within(data.shape[axis]).take(k, data, axis)
            else:
                data = data[along(axis, entry)]
            axis += not isinstance(entry, int)
        return data

    def _subscript(self, rank: int, begin: Static, end: Static, strides: Any) -> Sequence[Any]:
        """A `Span` or an index for each axis of the data, and None for each new one."""

        def marked(mask: tuple[int, ...], i: int) -> bool:
            return i < len(mask) and bool(mask[i])

        entries: list[Any] = []
        for i, (start, stop) in enumerate(zip(begin, end, strict=True)):
            if marked(self.ellipsis_mask, i):
                entries.append(...)
            elif marked(self.new_axis_mask, i):
                entries.append(None)
            elif marked(self.shrink_axis_mask, i):
                entries.append(0 if marked(self.begin_mask, i) else start)
            else:
                start = None if marked(self.begin_mask, i) else start
                stop = None if marked(self.end_mask, i) else stop
                entries.append(Span(start, stop, strides[i] if strides else 1))
        if ... not in entries:
            entries.append(...)
        spare = rank - sum(entry not in (None, ...) for entry in entries)
        if spare < 0 or entries.count(...) > 1:
            raise ValidationError(
                f"the subscript must address {rank} axes with one ellipsis at most"
            )
        at = entries.index(...)
        return [*entries[:at], *[Span()] * spare, *entries[at + 1 :]]


@register("Reverse", 1, missing_from=range(2, 17))
class Reverse(MovesData):
    """Reverse the axes that `reversed_axes` lists or, in `mask` mode, marks.

    >>> print(ow.opset(1).reverse([1, 2, 3], [0], "index").constant)
    [3 2 1]
    """

    mode: Literal["index", "mask"] = "index"

    def infer(self, data: TensorType, reversed_axes: TensorType) -> TensorType:
        reversed_axes.expect("reversed_axes", "integer" if self.mode == "index" else "boolean", 1)
        self._axes(data.ndim, reversed_axes.numbers)
        return data

    def infer_unranked(self, *inputs: TensorType) -> TensorType:
        return inputs[0]

    def compute(self, k: Kernels, data: Array, reversed_axes: Static) -> Array:
        axes = self._axes(data.ndim, reversed_axes)
        return k.xp.flip(data, axis=axes) if axes else data

    def _axes(self, rank: int, given: Static) -> tuple[int, ...]:
        if self.mode == "index":
            return tuple({normalize_axis(axis, rank) for axis in given})
        if len(given) != rank:
            raise ValidationError(f"the mask must have {rank} entries, but has {len(given)}")
        return tuple(axis for axis, marked in enumerate(given) if marked)
