"""Recurrent layers in floats, also where their weights were integers.

Sequences are `[time, batch, features]` within this module.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opweave import limits, ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.circle.dynamic_range import multiplicand
from opweave.formats.circle.recurrence import (
    Inputs,
    keep_state,
    read_state,
    scan_steps,
    svdf_history,
    svdf_sums,
    weighed,
)
from opweave.formats.circle.registry import CONVERTERS, Converter, Layer
from opweave.formats.importing import size_of, vector_of
from opweave.ir import Value

_BASIC_KERNEL = 1
_NORM_EPSILON = 1e-8


def _padded(code: str, options: str, count: int) -> Callable[[Callable[..., Any]], Any]:
    """Register a function of a `Layer` and a list of `count` inputs, most of them optional."""

    def decorate(build: Callable[..., Any]) -> Any:
        def convert(layer: Layer, *inputs: Value | None) -> Any:
            return build(layer, [*inputs, *[None] * (count - len(inputs))])

        CONVERTERS[code] = Converter(convert, options, 1, count)
        return build

    return decorate


def _given(role: str, values: Inputs, rank: int | tuple[int, ...]) -> list[Value]:
    for value in values:
        if value is None:
            raise ValidationError(f"{role} must not be omitted")
        value.type.expect(role, "float", rank=rank)
    return list(values)


def _swapped(layer: Layer, x: Value) -> Any:
    """From the layer's own order of time and batch to this module's, or back."""
    x.type.expect("a sequence", "float", rank=3)
    return x if layer.options.timeMajor else ops.transpose(x, [1, 0, 2])


def _as_sequence(layer: Layer, x: Value) -> Any:
    """The input of a layer that takes one step, ready for its products."""
    x.type.expect("the input", "float", rank=2)
    return multiplicand(layer, ops.unsqueeze(x, [0]))


def _time_first(layer: Layer, x: Value) -> Any:
    """The input of a layer that takes a sequence, ready for its products."""
    return multiplicand(layer, _swapped(layer, x))


def _sequence(
    build: Any, x: Value, states: Sequence[Value], weights: Inputs, **attributes: Any
) -> tuple[Any, list[Any]]:
    """`scan_steps`, by one of the sequence ops."""
    lengths = ops.broadcast(vector_of(size_of(x, 0)), vector_of(size_of(x, 1)))
    outputs, *last = build(
        ops.transpose(x, [1, 0, 2]),
        *(ops.unsqueeze(state, [1]) for state in states),
        lengths,
        *(ops.unsqueeze(each, [0]) for each in weights),
        weights[1].shape.static[1],
        **attributes,
    )
    outputs = ops.transpose(ops.squeeze(outputs, [1]), [1, 0, 2])
    return outputs, [ops.squeeze(state, [1]) for state in last]


def _direction(backward: bool) -> str:
    return "reverse" if backward else "forward"


def _clipped(x: Value, limit: float) -> Any:
    return ops.clamp(x, -limit, limit) if limit > 0 else x


class _Lstm(NamedTuple):
    """One direction's weights. Each list is in the file's order of the input, forget, cell and
    output gates. Without an input gate, it is one minus the forget gate."""

    direct: Inputs
    recurrent: Inputs
    peepholes: Inputs
    biases: Inputs
    projection: Inputs
    norms: Inputs

    @staticmethod
    def of(inputs: Inputs, norms: Inputs = (None,) * 4) -> "_Lstm":
        """From the 17 inputs that every kind of LSTM has."""
        peepholes = [*inputs[8:10], None, inputs[10]]
        return _Lstm(inputs[:4], inputs[4:8], peepholes, inputs[11:15], inputs[15:17], norms)

    @property
    def gates(self) -> slice:
        return slice(1 if self.direct[0] is None else 0, 4)

    def run(
        self, layer: Layer, x: Value, inputs: Inputs, position: int, backward: bool = False
    ) -> Any:
        """Every step's output. The output state and the cell state are at `position`."""
        direct = _given("a gate's input weights", self.direct[self.gates], 2)
        recurrent = _given("a gate's recurrent weights", self.recurrent[self.gates], (1, 2))
        biases = _given("a gate's bias", self.biases[self.gates], 1)
        widths = recurrent[-1].shape.static[-1], direct[-1].shape.static[0]
        states = [
            read_state(layer, i, inputs[i], size_of(x, 1), width)
            for i, width in enumerate(widths, position)
        ]

        extras = [*self.peepholes, *self.projection, *self.norms, layer.options.cellClip > 0]
        is_usual = len(direct) == 4 and recurrent[0].shape.rank == 2 and not any(extras)
        if is_usual and layer.activation == "TANH" and not layer.operator.is_quantized:
            joined = [ops.concat([f, i, c, o], 0) for i, f, c, o in (direct, recurrent, biases)]
            outputs, last = _sequence(
                ops.lstm_sequence, x, states, joined, direction=_direction(backward)
            )
        else:
            # The input's share of every step is one large product, made before the loop.
            fed = weighed(x, ops.concat(direct, 0))
            weights = [ops.concat(recurrent, 0), *self.peepholes, *self.biases]
            weights += [*self.norms, *self.projection]
            step = functools.partial(self._step, layer)
            outputs, last = scan_steps(step, fed, states, weights, backward)
        for i, state in enumerate(last):
            keep_state(layer, position + i, state)
        return outputs

    def _step(self, layer: Layer, fed: Value, states: Inputs, weights: Inputs) -> list[Value]:
        (output, cell), (recurrent, *vectors, projection, offset) = states, weights
        peepholes, biases, norms = vectors[:4], vectors[4:8], vectors[8:]
        gates = range(4)[self.gates]
        if recurrent.shape.rank == 1:  # only the diagonals are stored
            recalled = ops.tile(output, [1, len(gates)]) * recurrent
        else:
            recalled = weighed(multiplicand(layer, output), recurrent)
        sums = dict(zip(gates, ops.split(fed + recalled, 1, len(gates)), strict=True))

        def total(gate: int, cell: Value) -> Any:
            x = sums[gate] + peepholes[gate] * cell if peepholes[gate] else sums[gate]
            x = ops.mvn(x, [1], True, _NORM_EPSILON) * norms[gate] if norms[gate] else x
            return x + biases[gate]

        forget = ops.sigmoid(total(1, cell))
        admit = ops.sigmoid(total(0, cell)) if 0 in gates else 1 - forget
        cell = forget * cell + admit * layer.activate(total(2, cell))
        cell = _clipped(cell, layer.options.cellClip)
        output = ops.sigmoid(total(3, cell)) * layer.activate(cell)
        if projection:
            output = weighed(multiplicand(layer, output), projection)
            output = _clipped(output + offset if offset else output, layer.options.projClip)
        return [output, cell]


@_padded("UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions", 24)
def sequence_lstm(layer: Layer, inputs: Inputs) -> Any:
    weights = _Lstm.of(inputs[1:18], inputs[20:])
    return _swapped(layer, weights.run(layer, _time_first(layer, inputs[0]), inputs, 18))


@_padded("LSTM", "LSTMOptions", 24)
def lstm(layer: Layer, inputs: Inputs) -> Any:
    if layer.options.kernelType == _BASIC_KERNEL:
        return _basic_lstm(layer, inputs)
    x = _as_sequence(layer, inputs[0])
    return ops.squeeze(_Lstm.of(inputs[1:18], inputs[20:]).run(layer, x, inputs, 18), [0])


def _basic_lstm(layer: Layer, inputs: Inputs) -> Any:
    """One matrix serves all gates. Two intermediate results follow the two states."""
    x, output, weights, cell = _given("an input", [inputs[i] for i in (0, 1, 2, 4)], 2)
    joined = ops.concat([x, output], 1)
    sums = weighed(joined, weights) + _given("the bias", [inputs[3]], 1)[0]
    admit, new, forget, emit = ops.split(sums, 1, 4)
    cell = ops.sigmoid(admit) * ops.tanh(new) + ops.sigmoid(forget) * cell
    output = ops.sigmoid(emit) * ops.tanh(cell)
    keep_state(layer, 1, output)
    keep_state(layer, 4, cell)
    return output, cell, joined, sums


def _both_inputs(layer: Layer, x: Value, auxiliary: Value | None, is_weighed: bool) -> list[Any]:
    """What each direction reads.

    A second input is for both directions if it has weights of its own. Otherwise it is the last
    layer's backward output, and takes the place of `x` for this layer's.
    """
    if is_weighed:
        both = [_time_first(layer, each) for each in _given("each input", [x, auxiliary], 3)]
        return [ops.concat(both, 2)] * 2
    return [_time_first(layer, x), _time_first(layer, auxiliary or x)]


def _widened(weights: Value | None, auxiliary: Value | None) -> Any:
    return ops.concat([weights, auxiliary], 1) if weights and auxiliary else weights


def _both_outputs(layer: Layer, outputs: Sequence[Value]) -> Any:
    outputs = [_swapped(layer, each) for each in outputs]
    return ops.concat(outputs, 2) if layer.options.mergeOutputs else outputs


@_padded("BIDIRECTIONAL_SEQUENCE_LSTM", "BidirectionalSequenceLSTMOptions", 48)
def bidirectional_lstm(layer: Layer, inputs: Inputs) -> Any:
    outputs = []
    for i, x in enumerate(_both_inputs(layer, inputs[0], inputs[39], inputs[41] is not None)):
        weights = _Lstm.of(inputs[1 + 17 * i :])
        weights = weights._replace(direct=[*map(_widened, weights.direct, inputs[40 + 4 * i :])])
        outputs.append(weights.run(layer, x, inputs, 35 + 2 * i, backward=i == 1))
    return _both_outputs(layer, outputs)


def _run_rnn(layer: Layer, x: Value, inputs: Inputs, first: int, backward: bool = False) -> Any:
    """From `first` on lie the input weights, the recurrent weights, the bias and the state."""
    direct, recurrent = _given("the weights", inputs[first : first + 2], 2)
    (bias,) = _given("the bias", [inputs[first + 2]], 1)
    states = [
        read_state(layer, first + 3, inputs[first + 3], size_of(x, 1), direct.shape.static[0])
    ]
    if layer.activation in ("TANH", "RELU") and not layer.operator.is_quantized:
        attributes = {"direction": _direction(backward), "activations": [layer.activation.lower()]}
        weights = direct, recurrent, bias
        outputs, last = _sequence(ops.rnn_sequence, x, states, weights, **attributes)
    else:

        def step(fed: Value, states: Inputs, weights: Inputs) -> list[Value]:
            return [layer.activate(fed + weighed(multiplicand(layer, states[0]), weights[0]))]

        outputs, last = scan_steps(step, weighed(x, direct) + bias, states, [recurrent], backward)
    keep_state(layer, first + 3, *last)
    return outputs


@_padded("RNN", "RNNOptions", 5)
def rnn(layer: Layer, inputs: Inputs) -> Any:
    return ops.squeeze(_run_rnn(layer, _as_sequence(layer, inputs[0]), inputs, 1), [0])


@_padded("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNNOptions", 5)
def sequence_rnn(layer: Layer, inputs: Inputs) -> Any:
    return _swapped(layer, _run_rnn(layer, _time_first(layer, inputs[0]), inputs, 1))


@_padded("BIDIRECTIONAL_SEQUENCE_RNN", "BidirectionalSequenceRNNOptions", 12)
def bidirectional_rnn(layer: Layer, inputs: list[Any]) -> Any:
    outputs = []
    for i, x in enumerate(_both_inputs(layer, inputs[0], inputs[9], inputs[10] is not None)):
        first = 1 + 4 * i
        inputs[first] = _widened(inputs[first], inputs[10 + i])
        outputs.append(_run_rnn(layer, x, inputs, first, backward=i == 1))
    return _both_outputs(layer, outputs)


@_padded("SVDF", "SVDFOptions", 5)
def svdf(layer: Layer, inputs: Inputs) -> Any:
    x, features, times = _given("the input and the weights", inputs[:3], 2)
    newest = weighed(multiplicand(layer, x), features)
    y = svdf_sums(layer, svdf_history(layer, inputs[4], newest, times), times)
    return layer.activate(y + inputs[3] if inputs[3] else y)


@_padded("GRU", "GRUOptions", 6)
def gru(layer: Layer, inputs: Inputs) -> Any:
    """As onert-micro runs it: time comes first whatever the options say, and no state is kept."""
    if layer.activation not in ("NONE", "TANH"):
        raise UnsupportedError(f"the activation {layer.activation} is not supported")
    (x,), (direct, recurrent) = _given("x", inputs[:1], 3), _given("weights", inputs[1:4:2], 2)
    units = recurrent.shape.static[1]
    limits.spend_bytes(3 * units * 8)
    none = ops.constant(np.zeros(3 * units), x.dtype, trainable=False)
    (fed_gates, fed_new), (gates, new) = (
        ops.variadic_split(bias or none, 0, [2 * units, units]) for bias in inputs[2:5:2]
    )
    weights = direct, recurrent, ops.concat([fed_gates + gates, fed_new, new], 0)
    states = [read_state(layer, 5, inputs[5], size_of(x, 1), units)]
    outputs, (last,) = _sequence(ops.gru_sequence, x, states, weights, linear_before_reset=True)
    return outputs if layer.options.returnSequences else ops.unsqueeze(last, [0])
