"""Running sums and products."""

from opweave.errors import ValidationError
from opweave.ir import Interval, Op, Static, TensorType, normalize_axis, register
from opweave.kernels import Array, Kernels
from opweave.ops.intervals import magnitude, widened
from opweave.ops.traits import along


class Accumulation(Op):
    """An op that combines each element with all those before it along `axis`."""

    exclusive: bool = False
    reverse: bool = False

    def infer(self, data: TensorType, axis: TensorType | None = None) -> TensorType:
        data.expect("data", "numeric")
        if data.shape.rank == 0:
            raise ValidationError("data must have at least one axis")
        if axis is not None:
            axis.expect_single("axis", "integer")
            normalize_axis(axis.numbers[0], data.ndim)
        return data

    def infer_unranked(self, *inputs: TensorType) -> TensorType:
        return inputs[0]

    def compute(self, k: Kernels, data: Array, axis: Static = (0,)) -> Array:
        xp, at = k.xp, axis[0] % data.ndim
        if self.reverse:
            data = xp.flip(data, axis=at)
        totals = self.accumulate(k, data, at)[along(at, slice(data.shape[at]))]
        return xp.flip(totals, axis=at) if self.reverse else totals

    def accumulate(self, k: Kernels, data: Array, axis: int) -> Array:
        """The totals from the front. If `exclusive`, that of no elements comes first."""
        raise NotImplementedError


@register("CumSum", 0, builder="cum_sum cumsum", since=3)
class CumSum(Accumulation):
    """The running sum along `axis`: from the far end if `reverse`, up to each if `exclusive`.

    >>> print(ops.cum_sum([1, 2, 3], 0, exclusive=True).constant)
    [0 1 3]
    """

    signature = "arg=data"

    def accumulate(self, k: Kernels, data: Array, axis: int) -> Array:
        return k.xp.cumulative_sum(
            data, axis=axis, dtype=data.dtype, include_initial=self.exclusive
        )

    def bounds(self, k: Kernels, data: Interval, axis: Static = (0,)) -> Interval:
        ends = data.map(lambda end: self.compute(k, end, axis))
        scale = self.compute(k, magnitude(k, data), axis)
        return widened(k, ends, data.lower.shape[axis[0]], scale)


@register("CumProd")
class CumProd(Accumulation):
    """The running product along `axis`: from the far end if `reverse`, up to each if `exclusive`.

    >>> print(ops.cum_prod([2, 3, 4], 0, exclusive=True).constant)
    [1 2 6]
    """

    def accumulate(self, k: Kernels, data: Array, axis: int) -> Array:
        if self.exclusive:
            data = k.pad(data, [(int(i == axis), 0) for i in range(data.ndim)], 1)
        return k.xp.cumulative_prod(data, axis=axis, dtype=data.dtype)
