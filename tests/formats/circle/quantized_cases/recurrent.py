"""Recurrent layers, in integers and with dynamic range."""

import functools

import numpy as np

from tests.formats.circle import recurrent_cases
from tests.formats.circle.maker import table
from tests.formats.circle.quantized_cases.drawing import Coding, case


def state(d, shape, coding, dtype=None):
    return d.result(coding, dtype, shape, isVariable=True)


@case("UNIDIRECTIONAL_SEQUENCE_LSTM LSTM", ["int8", "float32"])
def lstm(d, code):
    (batch, depth), cells = d.sizes(2, 2, 5), d.pick(4, 8, 11)
    coupled, peeping, normalized, projected = d.sizes(4, 0, 1)
    width, x, y = d.pick(3, 4) if projected else cells, d.coding(), d.coding(1.5)
    is_time_major = d.pick(True, False)
    steps = [batch] if code == "LSTM" else [4, batch] if is_time_major else [batch, 4]
    hidden = d.coding(1.5) if projected else y

    def gates(make, which=range(4)):
        return [None if coupled and gate == 0 else make(gate) for gate in which]

    def vector(reach, dtype=np.int16):
        if d.is_float:
            return d.weights([cells])[0] if dtype else d.bias(cells, None, None)
        return d.stored(d.levels([cells], np.int16), Coding(reach / 2**15))

    direct = [d.weights([cells, depth]) for _ in range(4)]
    inputs = [d.fed([*steps, depth], x), *gates(lambda gate: direct[gate][0])]
    inputs += gates(lambda _: d.weights([cells, width])[0])
    inputs += gates(lambda _: vector(0.5) if peeping else None, (0, 1, 3))
    inputs += gates(lambda gate: d.bias(cells, x, direct[gate][1]))
    projection, scale = d.weights([width, cells])
    inputs += [projection, d.pick(None, d.bias(width, hidden, scale))] if projected else [None] * 2
    cell = None if d.is_float else Coding(2.0 ** d.pick(-11, -12, -15, -9))
    inputs += [state(d, [batch, width], y), state(d, [batch, cells], cell, cell and np.int16)]
    inputs += gates(lambda _: vector(1, None) if normalized else None)
    fields = {"cellClip": d.pick(0, 0.6, 10), "projClip": d.pick(0, 0.4)}
    fields |= {"fusedActivationFunction": 4, "asymmetricQuantizeInputs": d.pick(True, False)}
    if code == "LSTM":
        options = table("LSTMOptions", **fields)
    else:
        options = table("UnidirectionalSequenceLSTMOptions", timeMajor=is_time_major, **fields)
    inner = [] if d.is_float else [*(d.coding(8, np.int16) for _ in range(4)), hidden]
    d.apply(code, inputs, y, options, intermediates=[d.result(each, shape=[0]) for each in inner])


@case("LSTM/basic", ["uint8"])
def basic_lstm(d, code):
    (batch, depth, cells), unit, cell = d.sizes(3, 4, 12), Coding(2**-7, 128), Coding(2**-11)
    weights, scale = d.weights([4 * cells, depth + cells], reach=d.pick(0.3, 1, 4))
    x, shape = d.fed([batch, depth], unit), [batch, cells]
    inputs = [x, state(d, shape, unit) if d.is_round else d.fed(shape, unit), weights]
    inputs += [d.bias(4 * cells, unit, scale), state(d, shape, cell, np.int16)]
    outputs = [d.result(unit), d.result(cell, np.int16)]
    outputs += [d.result(unit), d.result(Coding(2**-12), np.int16)]
    options = table("LSTMOptions", kernelType=1, fusedActivationFunction=4)
    d.operator(code, inputs, outputs, options)
    d.returns(*outputs)


def with_dynamic_range(d, maker):
    """Take over a layer in floats, with its matrices and peepholes in int8."""
    d.model, d.subgraph = maker.model, maker.subgraph
    (operator,) = d.subgraph.operators
    operator.builtinOptions.asymmetricQuantizeInputs = d.pick(True, False)
    peepholes = (9, 10, 11, 26, 27, 28) if len(operator.inputs) > 12 else ()
    for position, index in enumerate(operator.inputs):
        tensor = d.subgraph.tensors[index]
        if index >= 0 and tensor.buffer and (len(tensor.shape) == 2 or position in peepholes):
            operator.inputs[position] = d.weights(tensor.shape)[0]
    shapes = [d.subgraph.tensors[index].shape for index in d.subgraph.inputs]
    d.samplers = [functools.partial(d.levels, shape, np.float32) for shape in shapes]


@case("RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM", ["float32"])
def float_variant(d, code):
    with_dynamic_range(d, d.pick(*recurrent_cases.CASES[code])()[0])


@case("SVDF", ["int8", "float32"])
def svdf(d, code):
    batch, depth, units, rank, memory = (*d.sizes(3, 3, 5), *d.sizes(2, 1, 5))
    past, times = (
        d.coding(8 if d.is_round else 40, None if d.is_float else np.int16),
        Coding(2.0**-12),
    )
    shape = units * rank, memory
    inputs = [d.fed([batch, depth], d.coding()), d.weights([units * rank, depth])[0]]
    inputs.append(d.stored(d.levels(shape, np.int16) >> 4, times) if past else d.weights(shape)[0])
    inputs.append(d.pick(None, d.bias(units, past, times.scale)))
    inputs.append(state(d, [batch, np.prod(shape)], past, past and np.int16))
    fields = {"fusedActivationFunction": 1, "asymmetricQuantizeInputs": d.pick(True, False)}
    d.apply(code, inputs, d.coding(), table("SVDFOptions", rank=rank, **fields))
