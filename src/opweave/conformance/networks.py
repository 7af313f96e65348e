"""Random networks: the ops that models are made of, wired together at random."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from opweave import ops
from opweave.conformance.case import Case
from opweave.conformance.choices import Draw
from opweave.ir import Graph, Value, constant

_LARGEST = 400
"""A tensor with more elements than this is not built on."""


class _Tensor(NamedTuple):
    value: Value
    shape: tuple[int, ...]
    """The shape for the case's inputs. The value's own may say less."""


def network(draw: Draw, max_layers: int, dynamic: bool) -> Case:
    """A graph whose results stay finite and moderate, and have derivatives almost everywhere."""
    net = _Network(draw, dynamic)
    net.tensors.append(net.input(draw.shape(1, 4) if draw.one_in(2) else draw.shape(4, 4, most=5)))
    for _ in range(draw.integer(1, max_layers)):
        usable = [t for t in net.tensors if math.prod(t.shape) <= _LARGEST]
        x = draw.choice(usable) if usable and draw.one_in(4) else (usable or net.tensors)[-1]
        layers = [layer for layer, rank in _LAYERS.items() if len(x.shape) >= rank]
        net.add(draw.choice(layers)(net, x))
    extra = [t.value for t in net.tensors[1:-1] if draw.one_in(5)]
    outputs = {f"y{i}": value for i, value in enumerate([net.tensors[-1].value, *extra])}
    return Case(Graph(net.inputs, outputs), list(net.inputs.values()))


class _Network:
    def __init__(self, draw: Draw, dynamic: bool) -> None:
        self.draw = draw
        self.dynamic = dynamic and draw.one_in(2)
        self.dtype = draw.dtype("float")
        self.inputs: dict[Value, Any] = {}
        self.tensors: list[_Tensor] = []
        # Each value's twin in a copy of the graph that has static shapes.
        self._twins: dict[Value, Value] = {}

    def input(self, shape: Sequence[int]) -> _Tensor:
        declared = [self._loosened(size) for size in shape]
        value = ops.parameter(declared, self.dtype, name=f"x{len(self.inputs)}")
        self.inputs[value] = self.draw.uniform(self.dtype, shape, -2, 2)
        self._twins[value] = ops.parameter(shape, self.dtype)
        return _Tensor(value, tuple(shape))

    def weight(self, shape: Sequence[int], fan_in: int = 1) -> Value:
        return constant(self.draw.uniform(self.dtype, shape, -(fan_in**-0.5), fan_in**-0.5))

    def operand(self, shape: Sequence[int]) -> Value:
        """An earlier tensor of this shape, a new input or a weight."""
        earlier = [t.value for t in self.tensors if t.shape == tuple(shape)]
        if earlier and self.draw.one_in(2):
            return self.draw.choice(earlier)
        return self.input(shape).value if self.draw.one_in(3) else self.weight(shape)

    def add(self, value: Value) -> None:
        for node in Graph(self.inputs, value).nodes:
            if node.outputs[0] not in self._twins:
                twin = node.clone([self._twins[each] for each in node.inputs])
                self._twins.update(zip(node.outputs, twin.outputs, strict=True))
        self.tensors.append(_Tensor(value, self._twins[value].shape.static))

    def _loosened(self, size: int) -> Any:
        if not (self.dynamic and self.draw.one_in(2)):
            return size
        return self.draw.choice([f"n{size}", None, (1, size + 3)])


_Layer = Callable[[_Network, _Tensor], Any]
_LAYERS: dict[_Layer, int] = {}


def _layer(min_rank: int) -> Callable[[_Layer], None]:
    return lambda layer: _LAYERS.update({layer: min_rank})


@_layer(0)
def _activation(net: _Network, x: _Tensor) -> Any:
    names = ["relu", "tanh", "sigmoid", "negative", "abs", "gelu", "swish", "hswish", "elu", "sin"]
    return getattr(ops, net.draw.choice(names))(x.value)


@_layer(0)
def _arithmetic(net: _Network, x: _Tensor) -> Any:
    draw = net.draw
    other = net.operand(draw.broadcastable(x.shape) if draw.one_in(2) else x.shape)
    name = draw.choice(["add", "subtract", "multiply", "maximum", "minimum", "divide"])
    if name == "divide":
        return x.value / (other * other + 1)
    return getattr(ops, name)(*draw.permutation([x.value, other]))


@_layer(0)
def _no_op(net: _Network, x: _Tensor) -> Any:
    return net.draw.choice([ops.identity(x.value), x.value + 0, x.value * 1])


@_layer(2)
def _transpose(net: _Network, x: _Tensor) -> Any:
    return ops.transpose(x.value, net.draw.permutation(range(len(x.shape))))


@_layer(1)
def _reshape(net: _Network, x: _Tensor) -> Any:
    draw, rank = net.draw, len(x.shape)
    if 1 in x.shape and draw.one_in(2):
        return ops.squeeze(x.value, [x.shape.index(1)])
    if rank < 4 and draw.one_in(3):
        return ops.unsqueeze(x.value, [draw.axis(rank + 1)])
    if rank < 4 and draw.one_in(2):
        return ops.reshape(x.value, draw.permutation([*x.shape, 1]), False)
    return ops.reshape(x.value, [*[0] * draw.integer(0, rank - 1), -1], True)


@_layer(2)
def _computed_reshape(net: _Network, x: _Tensor) -> Any:
    order, sizes = net.draw.permutation(range(len(x.shape))), ops.shape_of(x.value)
    if net.draw.one_in(2):
        return ops.reshape(x.value, ops.gather(sizes, order, 0), False)
    merged = ops.gather(sizes, order[:1], 0) * ops.gather(sizes, order[1:2], 0)
    return ops.reshape(x.value, ops.concat([merged, [-1]], 0), False)


@_layer(1)
def _broadcast(net: _Network, x: _Tensor) -> Any:
    bias = net.weight(net.draw.broadcastable(x.shape))
    return x.value + ops.broadcast(bias, ops.shape_of(x.value))


@_layer(1)
def _concat(net: _Network, x: _Tensor) -> Any:
    draw, shape = net.draw, list(x.shape)
    axis, parts = draw.axis(len(shape)), [x.value]
    for _ in range(draw.integer(1, 2)):
        parts.append(net.operand(shape))
        shape[axis] = draw.size(3)
    return ops.concat(draw.permutation(parts), axis)


@_layer(1)
def _part(net: _Network, x: _Tensor) -> Any:
    draw = net.draw
    size = x.shape[axis := draw.axis(len(x.shape))]
    if draw.one_in(2):
        return ops.gather(x.value, draw.indices(draw.shape(0, 1), size), axis)
    if size > 1 and draw.one_in(2):
        return draw.choice(ops.variadic_split(x.value, axis, [1, -1]))
    return ops.slice(x.value, [draw.integer(0, size - 1)], [size], [draw.integer(1, 2)], [axis])


@_layer(1)
def _extend(net: _Network, x: _Tensor) -> Any:
    draw, rank = net.draw, len(x.shape)
    if draw.one_in(3):
        return ops.tile(x.value, draw.permutation([2, *[1] * (rank - 1)]))
    return ops.pad(x.value, draw.integers(rank, 0, 1), draw.integers(rank, 0, 1), "constant")


@_layer(1)
def _product(net: _Network, x: _Tensor) -> Any:
    depth, flipped = x.shape[-1], net.draw.one_in(2)
    if len(x.shape) > 1 and net.draw.one_in(4):
        return ops.matmul(x.value, x.value, False, True) / depth
    shape = [depth, net.draw.size()]
    return ops.matmul(x.value, net.weight(shape[:: -1 if flipped else 1], depth), False, flipped)


@_layer(1)
def _statistic(net: _Network, x: _Tensor) -> Any:
    draw, rank = net.draw, len(x.shape)
    if draw.one_in(3):
        return ops.softmax(x.value, draw.axis(rank))
    if draw.one_in(3):
        return ops.mvn(x.value, [-1], True, 0.1, "inside_sqrt")
    reduce = draw.choice([ops.reduce_mean, ops.reduce_sum, ops.reduce_max])
    return reduce(x.value, [draw.axis(rank)], not draw.one_in(3))


def _window(draw: Draw, x: _Tensor) -> tuple[list[int], dict[str, Any]]:
    sides = [draw.integer(1, min(size, 3)) for size in x.shape[2:]]
    return sides, {
        "strides": draw.integers(len(sides), 1, 2),
        "pads_begin": [draw.integer(0, side // 2) for side in sides],
        "pads_end": [draw.integer(0, side // 2) for side in sides],
        "auto_pad": draw.choice(["explicit", "same_upper", "valid"]),
    }


@_layer(3)
def _convolution(net: _Network, x: _Tensor) -> Any:
    (sides, window), channels = _window(net.draw, x), x.shape[1]
    if net.draw.one_in(3):
        filters = net.weight([channels, 1, 1, *sides], math.prod(sides))
        return ops.group_convolution(x.value, filters, **window)
    filters = net.weight([net.draw.size(), channels, *sides], channels * math.prod(sides))
    return ops.convolution(x.value, filters, **window)


@_layer(3)
def _pooling(net: _Network, x: _Tensor) -> Any:
    sides, window = _window(net.draw, x)
    if net.draw.one_in(2):
        return ops.max_pool(x.value, kernel_shape=sides, **window)[0]
    return ops.avg_pool(x.value, kernel_shape=sides, exclude_pad=net.draw.one_in(2), **window)
