"""Recurrent layers in integers. Sequences are `[time, batch, features]` within this module."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.circle.quantized import tables
from opweave.formats.circle.quantized.operands import Coding, Operand, quantized
from opweave.formats.circle.quantized.requantization import (
    finished,
    fixed_point,
    looked_up,
    scaled,
    shifted,
)
from opweave.formats.circle.recurrence import (
    keep_state,
    read_state,
    scan_steps,
    svdf_history,
    svdf_sums,
    weighed,
)
from opweave.formats.circle.registry import CONVERTERS, Layer
from opweave.formats.importing import size_of, vector_of
from opweave.ir import Value

# Where an LSTM's inputs lie. Each tuple is for the input, forget, cell and output gates.
_DIRECT, _RECURRENT, _BIASES = (1, 2, 3, 4), (5, 6, 7, 8), (12, 13, 14, 15)
_PEEPHOLES, _NORMS = (9, 10, -1, 11), (20, 21, 22, 23)
_PROJECTION, _OFFSET, _OUTPUT, _CELL = 16, 17, 18, 19

_GATE_STEP = 2**-12
_ONE = 2**15

Given = dict[int, Any]
"""Operands or values by their position among the inputs, without those that are omitted."""


def _given(operands: Sequence[Operand | None], *required: int) -> Given:
    given = {i: each for i, each in enumerate(operands) if each}
    if missing := [i for i in required if i not in given]:
        raise ValidationError(f"input {missing[0]} must not be omitted")
    return given


def _short(x: Value) -> Any:
    return ops.clamp(x, -_ONE, _ONE - 1)


def _with_dynamic_range(layer: Layer, operands: Sequence[Operand | None]) -> Any:
    """The layer in floats, which rounds what it multiplies when it sees that it is quantized."""
    reals = (each.real() if each else None for each in operands)
    return CONVERTERS[layer.operator.label].build(layer, *reals)


def _along_time(layer: Layer, x: Value, run: Callable[[Value], Value]) -> Any:
    """Apply `run` to a sequence in the layer's order of axes, or to a single step."""
    x.type.expect("the input", rank=(2, 3))
    if x.type.ndim == 2:
        return ops.squeeze(run(ops.unsqueeze(x, [0])), [0])
    if getattr(layer.options, "timeMajor", True):
        return run(x)
    return ops.transpose(run(ops.transpose(x, [1, 0, 2])), [1, 0, 2])


@dataclass(frozen=True)
class _Lstm:
    """8-bit inputs, outputs and matrices, with gates and a cell of 16 bits."""

    layer: Layer
    given: Given

    @property
    def gates(self) -> range:
        """Without an input gate, it is one minus the forget gate."""
        return range(0 if _DIRECT[0] in self.given else 1, 4)

    def run(self, x: Value) -> Any:
        layer, given = self.layer, self.given
        weights = {
            i: ops.convert(each.value, np.int32)
            for i, each in given.items()
            if i not in (0, _OUTPUT, _CELL)
        }
        for i in (kind[gate] for kind in (_DIRECT, _RECURRENT) for gate in self.gates):
            weights[i].type.expect("a gate's weights", rank=2)
        cells, outputs = weights[_RECURRENT[3]].shape.static
        states = [
            read_state(layer, i, given[i].value, size_of(x, 1), width)
            for i, width in ((_OUTPUT, outputs), (_CELL, cells))
        ]
        inside = [i for i in weights if i not in _DIRECT]

        def step(fed: Value, states: Sequence[Value], fixed: Sequence[Value]) -> list[Value]:
            shares = dict(zip(self.gates, ops.split(fed, 1, len(self.gates)), strict=True))
            return self._step(shares, states[0], states[1], dict(zip(inside, fixed, strict=True)))

        y, last = scan_steps(step, self._fed(x, weights), states, [weights[i] for i in inside])
        for i, state in zip((_OUTPUT, _CELL), last, strict=True):
            keep_state(layer, i, state)
        return y

    def _fed(self, x: Value, weights: Given) -> Any:
        """The input's share of all gates, side by side."""
        steps, shares = Operand(self.given[0].tensor, x).centred(), []
        for gate in self.gates:
            sums = weighed(steps, weights[_DIRECT[gate]])
            sums = sums if _NORMS[gate] in weights else sums + weights[_BIASES[gate]]
            shares.append(_short(scaled(sums, self._factor(gate, _DIRECT, 0))))
        return ops.concat(shares, 2)

    def _factor(self, gate: int, kind: Sequence[int], source: int) -> Any:
        """From products of a `kind` of weights with the input at `source`, to a gate's steps."""
        is_normalized = _NORMS[gate] in self.given
        unit = (
            Coding(self.layer.operator.intermediates[gate]).scale if is_normalized else _GATE_STEP
        )
        return self.given[kind[gate]].single * self.given[source].single / unit

    def _step(self, fed: Given, output: Value, cell: Value, weights: Given) -> list[Value]:
        recalled = Operand(self.given[_OUTPUT].tensor, output).centred()
        exponent, unit = self.given[_CELL].exponent, self.given[_CELL].scale
        if exponent is None or not -15 <= exponent <= -9:
            raise ValidationError(f"the cell's scale must be one of 2**-15 to 2**-9, but is {unit}")
        point = -exponent

        def total(gate: int, cell: Value) -> Any:
            sums = weighed(recalled, weights[_RECURRENT[gate]])
            x = _short(fed[gate] + scaled(sums, self._factor(gate, _RECURRENT, _OUTPUT)))
            if peephole := weights.get(_PEEPHOLES[gate]):
                terms = _peeped(self.layer, peephole, cell, size_of(output, 1))
                x = _short(x + scaled(terms, self._factor(gate, _PEEPHOLES, _CELL)))
            if gain := weights.get(_NORMS[gate]):
                x = _normalized(x, gain, weights[_BIASES[gate]], self.given[_NORMS[gate]].single)
            return x

        cell = ops.convert(cell, np.int32)
        forget = _sigmoid(total(1, cell))
        admit = _sigmoid(total(0, cell)) if 0 in fed else _ONE - 1 - forget
        cell = shifted(forget * cell, 15) + shifted(admit * _tanh(total(2, cell), 12), 30 - point)
        cell = _within(_short(cell), self.layer.options.cellClip, self.given[_CELL])
        output = self._projected(_sigmoid(total(3, cell)) * _tanh(cell, point), weights)
        return [ops.convert(output, np.int8), ops.convert(cell, np.int16)]

    def _projected(self, products: Value, weights: Given) -> Any:
        hidden, output = Coding(self.layer.operator.intermediates[4]), self.given[_OUTPUT]
        steps, (low, high) = scaled(products, np.float32(2**-30 / hidden.scale)), output.range
        if _PROJECTION not in weights:
            return ops.clamp(steps + hidden.zero, low, high)
        # Before a projection, LiteRT saturates as if the zero point had the other sign.
        sums = weighed(
            ops.clamp(steps, low + hidden.zero, high + hidden.zero), weights[_PROJECTION]
        )
        sums = sums + weights[_OFFSET] if _OFFSET in weights else sums
        levels = scaled(sums, self.given[_PROJECTION].single * hidden.single / output.single)
        levels = ops.clamp(levels + output.zero, *output.range)
        return _within(levels, self.layer.options.projClip, Coding(self.layer.output))


def _peeped(layer: Layer, peephole: Value, cell: Value, width: int) -> Any:
    """LiteRT takes the cells in rows as long as the output's, and so may leave some out."""
    (cells,) = peephole.shape.static
    if width >= cells:
        return peephole * cell
    # A sequence that has its batch first is run one sample at a time.
    together = size_of(cell, 0) if getattr(layer.options, "timeMajor", True) else 1
    runs = ops.reshape(cell, vector_of(-1, together * cells))
    seen = ops.slice(runs, [0], vector_of(together * width), [1], [1])
    terms = seen * ops.tile(ops.slice(peephole, [0], [width], [1]), vector_of(together))
    return ops.reshape(
        ops.pad(terms, [0, 0], vector_of(0, together * (cells - width))), [-1, cells]
    )


def _within(levels: Value, limit: float, coding: Coding) -> Any:
    most = int(np.clip(limit / coding.single, 0, coding.range[1])) if limit > 0 else 0
    return ops.clamp(levels, -most, most) if most else levels


def _gate(table: Any, function: Callable[[Value], Any], x: Value, point: int) -> Any:
    """A function to Q0.15, from 16 bits of which so many follow the `point`."""
    ideal = function(ops.convert(x, np.float32) / 2**point) * _ONE
    return ops.convert(ops.straight_through(looked_up(table, x, -_ONE), ideal), np.int32)


def _sigmoid(x: Value) -> Any:
    return _gate(tables.gate_sigmoid(), ops.sigmoid, x, 12)


def _tanh(x: Value, point: int) -> Any:
    return _gate(tables.gate_tanh(15 - point), ops.tanh, x, point)


def _normalized(x: Value, gain: Value, bias: Value, unit: Any) -> Any:
    """Layer normalisation to Q3.12, with ten more bits on the way."""
    wide, (width,) = ops.convert(x, np.int64), gain.shape.static
    mean = ops.divide(ops.reduce_sum(wide, [1], True) * 2**10, width, m_pythondiv=False)
    squares = ops.reduce_sum(wide * wide, [1], True) * (2**20 // width)
    variance = ops.convert((squares - mean * mean) // 2**20, np.int32)
    variance = ops.select(variance < 1, max(1, int(10000 * unit)), variance)
    standard = ops.rescale(x * 2**10 - ops.convert(mean, np.int32), *ops.rsqrt_factor(variance))
    ideal = ops.mvn(ops.convert(x, np.float32), [1], True, 1.0) * 2**10
    standard = ops.straight_through(standard, ideal)
    return _short(scaled(shifted(standard * gain + bias, 10), unit * 2**12))


def _basic_lstm(layer: Layer, given: Given) -> Any:
    """On uint8, with one matrix for all gates. Two intermediate results follow the two states."""
    x, output, weights, bias, cell = (given[i] for i in range(5))
    for operand, bits, scale, zero in (
        (x, 8, 2**-7, 128),
        (output, 8, 2**-7, 128),
        (cell, 16, 2**-11, 0),
    ):
        operand.expect_bits(bits)
        operand.expect_coding(scale, zero)

    def product(fraction: Value, other: Value) -> Any:
        return ops.rescale(fraction * other, 1, 15, "once")

    joined = ops.concat([x.value, output.value], 1)
    sums = weighed(Operand(x.tensor, joined).centred(), weights.centred()) + bias.value
    # LiteRT leaves this to its matrix library, where ties go up in both roundings.
    multiplier, shift = fixed_point(bias.scale / _GATE_STEP)
    sums = ops.rescale(sums, multiplier, np.clip(shift, 0, 31))
    sums = _short(ops.rescale(sums, 1, np.maximum(shift - 31, 0), "once"))
    admit, new, forget, emit = ops.split(sums, 1, 4)
    admitted = shifted(product(_sigmoid(admit), _tanh(new, 12)), 4)
    state = _short(admitted + product(_sigmoid(forget), cell.centred()))
    y = shifted(product(_sigmoid(emit), _tanh(_short(state * 2), 12)), 8)
    y, state = finished(layer, y, "NONE"), ops.convert(state, np.int16)
    keep_state(layer, 1, y)
    keep_state(layer, 4, state)
    return y, state, joined, ops.convert(sums, np.int16)


@quantized("UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM")
def lstm(layer: Layer, x: Operand, *others: Operand | None) -> Any:
    operands = x, *others
    if getattr(layer.options, "kernelType", 0):
        return _basic_lstm(layer, _given(operands, *range(5)))
    if x.is_float:
        return _with_dynamic_range(layer, operands)
    gates = range(0 if others and others[0] else 1, 4)
    needed = (kind[gate] for kind in (_DIRECT, _RECURRENT, _BIASES) for gate in gates)
    given = _given(operands, _OUTPUT, _CELL, *needed)
    for position, bits in (0, 8), (_OUTPUT, 8), (_CELL, 16):
        given[position].expect_bits(bits)
    if (count := len(layer.operator.intermediates)) != 5:
        raise UnsupportedError(f"an integer LSTM must have 5 intermediates, but has {count}")
    return _along_time(layer, x.value, _Lstm(layer, given).run)


@quantized("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_LSTM")
def only_with_dynamic_range(layer: Layer, x: Operand, *others: Operand | None) -> Any:
    x.value.type.expect("the input", "float")
    return _with_dynamic_range(layer, [x, *others])


@quantized("SVDF")
def svdf(layer: Layer, x: Operand, *others: Operand | None) -> Any:
    """On integers, LiteRT leaves out the activation."""
    if x.is_float:
        return _with_dynamic_range(layer, [x, *others])
    given = _given([x, *others], 1, 2, 4)
    features, times, bias, state = given[1], given[2], given.get(3), given[4]
    x.expect_bits(8)
    times.value.type.expect("the time weights", rank=2)
    sums = weighed(x.centred(), features.centred())
    newest = scaled(sums, x.scale * features.scale / state.scale) + state.zero
    newest = ops.convert(ops.clamp(newest, *state.range), state.value.dtype)
    history = Operand(state.tensor, svdf_history(layer, state.value, newest, times.value))
    sums = svdf_sums(layer, history.centred(), times.centred())
    factor = state.scale * times.scale / Coding(layer.output).scale
    return finished(layer, scaled(sums + bias.value if bias else sums, factor), "NONE")
