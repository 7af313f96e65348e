"""What ops that slide a window over `[batch, channels, *spatial]` data have in common."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from opweave.errors import ValidationError
from opweave.ir import Dim, Op, Shape, TensorType, dims, inverse_order
from opweave.ir.inference import infer_types
from opweave.kernels import Array, Kernels, Window
from opweave.ops.traits import Wrapper


def channels_last(rank: int) -> tuple[int, ...]:
    """The transpose from `[batch, channels, *spatial]` to `[batch, *spatial, channels]`."""
    return (0, *range(2, rank), 1)


class Windowed(Op):
    """An op with a sliding window. An empty attribute stands for its neutral value on every axis.

    It is defined with channels last, which every library runs faster. `compute` transposes there
    and back; the layout pass takes those transposes out into the graph, where most cancel.
    """

    strides: tuple[int, ...] = ()
    pads_begin: tuple[int, ...] = ()
    pads_end: tuple[int, ...] = ()
    auto_pad: Literal["explicit", "notset", "valid", "same_upper", "same_lower"] = "explicit"

    def compute_channels_last(self, k: Kernels, *inputs: Any, **_: Any) -> Any:
        """The op's meaning, on inputs that have been transposed by `orders`."""
        raise NotImplementedError

    def orders(self, rank: int) -> Sequence[tuple[int, ...]]:
        """The transpose for each of the leading inputs, given the rank of the data."""
        return [channels_last(rank)]

    def _through_channels_last(self, k: Kernels, *inputs: Any) -> Any:
        orders = self.orders(inputs[0].ndim)
        moved = [k.xp.permute_dims(x, order) for x, order in zip(inputs, orders, strict=False)]
        results = self.compute_channels_last(k, *moved, *inputs[len(moved) :])

        def back(result: Array | Callable[[], Array]) -> Any:
            if callable(result):
                return lambda: back(result())
            return k.xp.permute_dims(result, inverse_order(orders[0]))

        return tuple(map(back, results)) if isinstance(results, tuple) else back(results)

    def per_axis(self, attribute: str, rank: int, default: int | None) -> tuple[int, ...]:
        """An attribute that has one entry for each of `rank` spatial axes.

        The entries must be positive, unless the default is zero.
        """
        values: tuple[int, ...] = getattr(self, attribute, ())
        if not values and default is not None:
            return (default,) * rank
        if len(values) != rank:
            raise ValidationError(f"{attribute} must have {rank} entries, but is {list(values)}")
        if default != 0 and min(values) < 1:
            raise ValidationError(f"{attribute} must be positive, but is {list(values)}")
        return values

    def window(self, sizes: Sequence[Any], shape: Sequence[Any]) -> Window:
        """The window of `shape` over spatial axes of `sizes`, with its padding worked out."""
        rank = len(sizes)
        if any(dims.upper(side) < 1 for side in shape):
            raise ValidationError(f"the window must not be empty, but is {Shape(shape)}")
        strides, dilations = self.per_axis("strides", rank, 1), self.per_axis("dilations", rank, 1)
        window = Window(tuple(shape), strides, dilations, ((0, 0),) * rank)
        if self.auto_pad == "valid":
            return window
        if not self._pads_to_same:
            pads = (self.per_axis(side, rank, 0) for side in ("pads_begin", "pads_end"))
            return window._replace(padding=tuple(zip(*pads, strict=True)))
        totals = (
            dims.maximum((dims.ceil_divide(size, stride) - 1) * stride + extent - size, 0)
            for size, stride, extent in zip(sizes, strides, window.extents, strict=True)
        )
        return window._replace(padding=tuple(map(self._halves, totals)))

    def positions(self, sizes: Sequence[Dim], window: Window) -> list[Dim]:
        """How many places the window takes along each axis."""
        if self._pads_to_same:
            return list(map(dims.ceil_divide, sizes, window.strides))
        counts = []
        for size, extent, stride, (before, after) in zip(
            sizes, window.extents, window.strides, window.padding, strict=True
        ):
            room = size + before + after - extent
            counts.append(self._count(room, stride, size + before))
            if dims.upper(counts[-1]) < 1:
                raise ValidationError(
                    f"a window that spans {Shape(window.extents)} does not fit in {Shape(sizes)} "
                    f"with padding {list(window.padding)}"
                )
        return counts

    @property
    def _pads_to_same(self) -> bool:
        return self.auto_pad in ("same_upper", "same_lower")

    def _halves(self, total: Any) -> tuple[int, int]:
        less, more = total // 2, total - total // 2
        return (less, more) if self.auto_pad == "same_upper" else (more, less)

    def _count(self, room: Dim, stride: int, data_end: Dim) -> Dim:
        return room // stride + 1


def spatial_rank(data: TensorType) -> int:
    if data.ndim < 3:
        raise ValidationError(f"data must be [batch,channels,*spatial], but is {data}")
    return data.ndim - 2


class ChannelsLast(Wrapper):
    """A windowed op without its transposes. Only the layout pass makes these."""

    op: Windowed

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        orders = self.op.orders(inputs[0].ndim)
        undone = [_permuted(t, inverse_order(o)) for t, o in zip(inputs, orders, strict=False)]
        outputs = infer_types(self.op, [*undone, *inputs[len(undone) :]])
        return [_permuted(output, orders[0]) for output in outputs]

    def compute(self, k: Kernels, *inputs: Any) -> Any:
        return self.op.compute_channels_last(k, *inputs)


def _permuted(tensor: TensorType, order: Sequence[int]) -> TensorType:
    return tensor.with_shape(tensor.shape[axis] for axis in order)
