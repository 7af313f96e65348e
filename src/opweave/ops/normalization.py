"""Softmax, and the ops that rescale a tensor by its own statistics."""

import math
from typing import Any, Literal

import numpy as np

from opweave import ops
from opweave.errors import ValidationError
from opweave.ir import (
    Composite,
    Interval,
    Op,
    Static,
    TensorType,
    Value,
    common_dtype,
    dtypes,
    normalize_axes,
    normalize_axis,
    register,
)
from opweave.kernels import Array, Kernels
from opweave.ops.expectations import expect_at_least
from opweave.ops.intervals import LIBRARY_ERROR, magnitude, widened
from opweave.ops.traits import along


class Distribution(Op):
    """An op that turns scores along `axis` into probabilities."""

    axis: int = 1

    def infer(self, data: TensorType) -> TensorType:
        data.expect("data", "float")
        normalize_axis(self.axis, data.ndim)
        return data

    def _peak(self, k: Kernels, data: Array) -> Array:
        """What to subtract, so that nothing overflows."""
        if data.shape[self.axis] == 0:
            return data
        return k.xp.max(k.stop_gradient(data), axis=self.axis, keepdims=True)

    def _total(self, k: Kernels, terms: Array) -> Array:
        return k.xp.sum(terms, axis=self.axis, keepdims=True)


@register("Softmax", 8)
class Softmax8(Distribution):
    """`exp(data)`, scaled to add up to 1 along `axis`.

    >>> print(ops.softmax([1000.0, 1000.0], -1).constant)
    [0.5 0.5]
    """

    codomain = (0, 1)

    def compute(self, k: Kernels, data: Array) -> Array:
        return k.softmax(data, self.axis) if data.shape[self.axis] != 0 else data

    def bounds(self, k: Kernels, data: Interval) -> Interval:
        peak, count = self._peak(k, data.upper), data.lower.shape[self.axis]
        # Rounding an exponent moves its term by as many units as the exponent is large.
        roundings = LIBRARY_ERROR + count + 2 * math.log(np.finfo(k.element_type(peak)).max)
        least, most = widened(k, data.map(lambda end: k.xp.exp(end - peak)), roundings)
        least = k.clip(least, 0, None)
        # A share is smallest when its own term is and all the others are largest.
        totals = widened(k, Interval(self._total(k, least), self._total(k, most)), count)
        lower = least / (least + (totals.upper - most))
        upper = most / (most + k.clip(totals.lower - least, 0, None))
        return widened(k, Interval(lower, upper), 4)


@register("Softmax", 1)
class Softmax1(Softmax8):
    """`exp(data)`, scaled to add up to 1 along `axis`, which must not be negative.

    >>> print(ow.opset(1).softmax([[0.0, 0.0]], 1).constant)
    [[0.5 0.5]]
    """

    def infer(self, data: TensorType) -> TensorType:
        if self.axis < 0:
            raise ValidationError(f"axis must not be negative, but is {self.axis}")
        return super().infer(data)


@register("LogSoftmax", 5)
class LogSoftmax(Distribution):
    """The logarithm of the softmax along `axis`.

    >>> print(ops.log_softmax([0.0, -200.0], 0).constant)
    [   0. -200.]
    """

    codomain = (None, 0)

    def compute(self, k: Kernels, data: Array) -> Array:
        shifted = data - self._peak(k, data)
        # The peak's own term of 1 stays out of the sum, where it would swallow small ones.
        peaks = k.cast(shifted == 0, k.element_type(data))
        others = self._total(k, k.xp.exp(shifted) - peaks) + (self._total(k, peaks) - 1)
        return shifted - k.xp.log1p(others)

    def bounds(self, k: Kernels, data: Interval) -> Interval:
        least, most = data.map(lambda end: end - self.compute(k, end))  # log(sum(exp(end)))
        scale = magnitude(k, data) + magnitude(k, Interval(least, most)) + 1
        roundings = LIBRARY_ERROR + data.lower.shape[self.axis]
        return widened(k, Interval(data.lower - most, data.upper - least), roundings, scale)


class OverAxes(Op):
    """An op that keeps the type of `data`, and takes statistics over `axes`."""

    def infer(self, data: TensorType, axes: TensorType) -> TensorType:
        data.expect("data", "float")
        axes.expect("axes", "integer", rank=(0, 1))
        normalize_axes(axes.numbers, data.ndim)
        return data

    def infer_unranked(self, *inputs: TensorType) -> TensorType:
        return inputs[0]


def _within(k: Kernels, data: Interval, radius: float) -> Interval:
    upper = k.xp.full_like(data.lower, radius * 1.001)  # the margin covers rounding
    return Interval(-upper, upper)


@register("MVN", 6)
class MVN6(OverAxes, Composite):
    """Subtract the mean over `axes` and, if `normalize_variance`, divide by the deviation.

    >>> x = ops.parameter([2])
    >>> print(ow.evaluate(ow.Graph([x], [ops.mvn(x, [0], True, 1e-9, "inside_sqrt")]), [1, 5])[0])
    [-1.  1.]
    """

    normalize_variance: bool = True
    eps: float = 1e-9
    eps_mode: Literal["inside_sqrt", "outside_sqrt"] = "inside_sqrt"

    def expand(self, data: Value, axes: Static) -> Any:
        centred = data - ops.reduce_mean(data, axes, keep_dims=True)
        if not self.normalize_variance:
            return centred
        variance = ops.reduce_mean(centred * centred, axes, keep_dims=True)
        if self.eps_mode == "inside_sqrt":
            return centred / ops.sqrt(variance + self.eps)
        # The root has no derivative at zero, where all the elements are equal.
        tiny = float(np.finfo(dtypes.working_type(data.dtype)).tiny)
        return centred / (ops.sqrt(ops.maximum(variance, tiny)) + self.eps)

    def bounds(self, k: Kernels, data: Interval, axes: Static) -> Interval | None:
        count = math.prod(data.lower.shape[axis] for axis in axes)
        return (
            _within(k, data, math.sqrt(count)) if self.normalize_variance and self.eps > 0 else None
        )


@register("MVN", 0, since=2)
class MVN0(Composite):
    """MVN over the spatial axes, and the channels too if `across_channels`.

    >>> x = ops.parameter([1, 1, 2])
    >>> print(ow.evaluate(ow.Graph([x], [ow.opset(2).mvn(x)]), [[[1, 5]]])[0])
    [[[-2.  2.]]]
    """

    across_channels: bool = False
    normalize_variance: bool = False
    eps: float = 1e-9
    reduction_axes: tuple[int, ...] = ()

    def expand(self, data: Value) -> Any:
        axes = self.reduction_axes or range(1 if self.across_channels else 2, data.type.ndim)
        return ops.mvn(data, list(axes), self.normalize_variance, self.eps, "inside_sqrt")


@register("NormalizeL2", 0)
class NormalizeL2(OverAxes, Composite):
    """Divide by the Euclidean length over `axes`. `eps` is added to, or is a floor for, its square.

    >>> x = ops.parameter([2])
    >>> print(ow.evaluate(ow.Graph([x], [ops.normalize_l2(x, [0], 1e-9, "add")]), [3, 4])[0])
    [0.6 0.8]
    """

    eps: float
    eps_mode: Literal["add", "max"]

    def expand(self, data: Value, axes: Static) -> Any:
        if not axes:
            return ops.convert(ops.not_equal(data, 0), data.dtype)
        squares = ops.reduce_sum(data * data, axes, keep_dims=True)
        guard = ops.add if self.eps_mode == "add" else ops.maximum
        return data / ops.sqrt(guard(squares, self.eps))

    def bounds(self, k: Kernels, data: Interval, axes: Static) -> Interval | None:
        return _within(k, data, 1) if self.eps > 0 else None


@register("LRN", 0)
class LRN(OverAxes):
    """Divide by `(bias + alpha * m) ** beta`, where `m` is the mean square of the neighbours.

    They lie in a box of side `size` over `axes`, in which places beyond the data count as zero.

    >>> print(ops.lrn([[3.0, 4.0]], [1], alpha=3, beta=0.5, bias=0, size=3).constant)
    [[0.6 0.8]]
    """

    alpha: float = 1.0
    beta: float = 0.5
    bias: float = 1.0
    size: int = 5

    def infer(self, data: TensorType, axes: TensorType) -> TensorType:
        expect_at_least(1, self, "size")
        return super().infer(data, axes)

    def compute(self, k: Kernels, data: Array, axes: Static) -> Array:
        squares, reach = data * data, (self.size - 1) // 2
        for axis in normalize_axes(axes, data.ndim):
            padded = k.pad(squares, [(reach * (i == axis),) * 2 for i in range(data.ndim)])
            length = data.shape[axis]
            squares = sum(padded[along(axis, slice(i, i + length))] for i in range(2 * reach + 1))
        return data / (self.bias + self.alpha / self.size ** len(axes) * squares) ** self.beta


class PerChannel(Composite):
    """An op whose further inputs hold one number for each channel of `data`."""

    def infer(self, data: TensorType, *vectors: TensorType) -> TensorType:
        named = {self.input_at(i).name: vector for i, vector in enumerate(vectors, start=1)}
        common_dtype("float", data=data, **named)
        if data.ndim < 2:
            raise ValidationError(f"data must be [batch,channels,...], but is {data}")
        for role, vector in named.items():
            if not vector.shape.admits(data.shape[1:2]):
                raise ValidationError(f"{role} must have shape [{data.shape[1]}], but is {vector}")
        return data

    def _along_channels(self, vector: Value, data: Value) -> Any:
        return ops.unsqueeze(vector, list(range(1, data.type.ndim - 1)))


@register("BatchNormInference", 5)
class BatchNormInference5(PerChannel):
    """`gamma * (data - mean) / sqrt(variance + epsilon) + beta`, for each channel.

    >>> x = ops.parameter([1, 1])
    >>> y = ops.batch_norm_inference(x, [2.0], [1.0], [3.0], [4.0], epsilon=0)
    >>> print(ow.evaluate(ow.Graph([x], [y]), [[7]])[0])
    [[5.]]
    """

    epsilon: float

    def expand(self, data: Value, gamma: Value, beta: Value, mean: Value, variance: Value) -> Any:
        gain = gamma / ops.sqrt(variance + self.epsilon)
        mean, gain, beta = (self._along_channels(each, data) for each in (mean, gain, beta))
        return (data - mean) * gain + beta


@register("BatchNormInference", 0)
class BatchNormInference0(BatchNormInference5):
    """BatchNormInference, with `data` as the third input of the node.

    >>> ow.opset(1).batch_norm_inference(ops.parameter([8, 1]), [2.0], [1.0], [3.0], [4.0], 0).shape
    [8,1]
    """

    signature = "data, gamma, beta, mean, variance"

    def infer(self, *inputs: TensorType) -> TensorType:
        gamma, beta, data, mean, variance = inputs
        return BatchNormInference5(epsilon=self.epsilon).infer(data, gamma, beta, mean, variance)

    def infer_unranked(self, *inputs: TensorType) -> TensorType:
        return inputs[2]

    def expand(self, gamma: Value, beta: Value, data: Value, mean: Value, variance: Value) -> Any:  # type: ignore[override]
        return super().expand(data, gamma, beta, mean, variance)


@register("GroupNormalization", 12)
class GroupNormalization(PerChannel):
    """Normalize each of `num_groups` groups of channels, then scale and shift each channel.

    >>> x = ops.parameter([1, 2])
    >>> y = ops.group_normalization(x, [1.0, 2.0], [0.0, 0.0], num_groups=1, epsilon=1e-9)
    >>> print(ow.evaluate(ow.Graph([x], [y]), [[1, 5]])[0])
    [[-1.  2.]]
    """

    num_groups: int
    epsilon: float

    def infer(self, data: TensorType, *vectors: TensorType) -> TensorType:
        channels = super().infer(data, *vectors).shape[1]
        if self.num_groups < 1 or (isinstance(channels, int) and channels % self.num_groups):
            raise ValidationError(f"cannot make {self.num_groups} groups of {channels} channels")
        return data

    def expand(self, data: Value, scale: Value, bias: Value) -> Any:
        groups = ops.reshape(data, [0, self.num_groups, -1], special_zero=True)
        normal = ops.reshape(ops.mvn(groups, [2], True, self.epsilon), ops.shape_of(data))
        return normal * self._along_channels(scale, data) + self._along_channels(bias, data)


@register("GRN", 0, builder="grn")
class GRN(Composite):
    """Divide by the Euclidean length over the channels, with `bias` added to its square.

    >>> x = ops.parameter([1, 2])
    >>> print(ow.evaluate(ow.Graph([x], [ops.grn(x, 0)]), [[3, 4]])[0])
    [[0.6 0.8]]
    """

    bias: float = 1.0

    def infer(self, data: TensorType) -> TensorType:
        data.expect("data", "float", rank=(2, 3, 4))
        return data

    def expand(self, data: Value) -> Any:
        return ops.normalize_l2(data, [1], self.bias, "add")
