"""LSTM, GRU and RNN."""

from collections.abc import Callable, Sequence
from typing import Any

from opweave import ops
from opweave.errors import UnsupportedError, ValidationError
from opweave.formats.importing import size_of, vector_of
from opweave.formats.onnx.building import counting, filled, integers
from opweave.formats.onnx.registry import Layer, chosen, converter
from opweave.ir import Graph, Opset, Value
from opweave.ops.iteration import Chunks

_DIRECTIONS = {
    "forward": ["forward"],
    "reverse": ["reverse"],
    "bidirectional": ["forward", "reverse"],
}


class _Recurrence:
    """What the three operators share, with the batch first as the ops have it."""

    def __init__(
        self,
        gates: int,
        usual: Sequence[str],
        x: Value,
        w: Value,
        r: Value,
        b: Value | None = None,
        lengths: Value | None = None,
        *,
        direction: str,
        layout: int = 0,
        hidden_size: int | None = None,
        clip: float = 0,
        activations: Sequence[str] = (),
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        output_sequence: int = 0,
    ) -> None:
        self.directions = chosen("direction", direction.lower(), _DIRECTIONS)
        r.type.expect("R", rank=3)
        self._batch_first = layout != 0
        self.x, self.w, self.r = self._swapped(x), w, r
        self.size = r.shape.static[-1] if hidden_size is None else hidden_size
        self.batch, self.time = size_of(self.x, 0), size_of(self.x, 1)
        count = len(self.directions)
        self.b = filled([count, 2 * gates * self.size], 0, x.dtype) if b is None else b
        self.lengths = (
            ops.broadcast(self.time, vector_of(self.batch)) if lengths is None else lengths
        )

        names = [name.lower() for name in activations or list(usual) * count]
        if len(names) < count * len(usual):
            raise ValidationError(f"needs {count * len(usual)} activations, but has {len(names)}")
        if unknown := set(names) - {"sigmoid", "tanh", "relu", "hardsigmoid"}:
            raise UnsupportedError(f"the activations {sorted(unknown)} are not supported")
        # Only the activations that take parameters use any up.
        alphas, betas = iter(activation_alpha), iter(activation_beta)
        rows = [
            (name, next(alphas, 0.2), next(betas, 0.5)) if name == "hardsigmoid" else (name, 0, 0)
            for name in names
        ]
        words = "activations", "activations_alpha", "activations_beta"
        self._attributes = [
            {"hidden_size": self.size, "clip": clip}
            | dict(zip(words, zip(*rows[at : at + len(usual)], strict=True), strict=True))
            for at in range(0, count * len(usual), len(usual))
        ]

    def state(self, initial: Value | None = None) -> Any:
        if initial is not None:
            return self._swapped(initial)
        return filled(vector_of(self.batch, len(self.directions), self.size), 0, self.x.dtype)

    def run(
        self,
        build: Any,
        states: list[Value],
        weights: list[Value],
        apart: bool = False,
        **more: Any,
    ) -> list[Value]:
        """The outputs in the file's layout. Directions with different activations run apart."""
        if len(self.directions) == 1 or (not apart and self._attributes[0] == self._attributes[1]):
            direction = self.directions[0] if len(self.directions) == 1 else "bidirectional"
            more |= self._attributes[0]
            y, *last = build(self.x, *states, self.lengths, *weights, direction=direction, **more)
        else:
            halves = (
                [ops.split(each, 1, 2) for each in states],
                [ops.split(w, 0, 2) for w in weights],
            )
            sweeps = []
            for i, direction in enumerate(self.directions):
                own_states, own_weights = ([pair[i] for pair in side] for side in halves)
                inputs = self.x, *own_states, self.lengths, *own_weights
                sweeps.append(build(*inputs, direction=direction, **more, **self._attributes[i]))
            y, *last = (ops.concat(parts, 1) for parts in zip(*sweeps, strict=True))
        y = ops.transpose(y, [0, 2, 1, 3] if self._batch_first else [2, 1, 0, 3])
        return [y, *map(self._swapped, last)]

    def _swapped(self, x: Value) -> Any:
        return ops.transpose(x, [0, 1, 2] if self._batch_first else [1, 0, 2])


def _summed(b: Value) -> Any:
    """The biases of the input and of the recurrence, added up."""
    return ops.add(*ops.split(b, 1, 2))


@converter("RNN")
def rnn(layer: Layer, *inputs: Any, **attributes: Any) -> Any:
    given = _Recurrence(1, ["tanh"], *inputs[:5], **attributes)
    hidden = given.state(*inputs[5:])
    return given.run(ops.rnn_sequence, [hidden], [given.w, given.r, _summed(given.b)])


@converter("GRU")
def gru(layer: Layer, *inputs: Any, linear_before_reset: int = 0, **attributes: Any) -> Any:
    given = _Recurrence(3, ["sigmoid", "tanh"], *inputs[:5], **attributes)
    hidden, b = given.state(*inputs[5:]), _summed(given.b)
    if linear_before_reset:
        fed_z, fed_r, fed_h, own_z, own_r, own_h = ops.split(given.b, 1, 6)
        b = ops.concat([fed_z + own_z, fed_r + own_r, fed_h, own_h], 1)
    weights = [given.w, given.r, b]
    return given.run(
        ops.gru_sequence, [hidden], weights, linear_before_reset=linear_before_reset != 0
    )


@converter("LSTM")
def lstm(
    layer: Layer,
    *inputs: Any,
    input_forget: int = 0,
    fed_back: Callable[[Value], Any] | None = None,
    **attributes: Any,
) -> Any:
    """`fed_back` is no attribute, but what the hidden state passes through between steps."""
    given = _Recurrence(4, ["sigmoid", "tanh", "tanh"], *inputs[:5], **attributes)
    hidden, cell, peepholes = (*inputs[5:], None, None, None)[:3]
    states, weights = [given.state(hidden), given.state(cell)], [given.w, given.r, _summed(given.b)]
    if peepholes is None and not input_forget and not fed_back:
        return given.run(ops.lstm_sequence, states, list(map(_forget_gate_first, weights)))
    weights += [] if peepholes is None else [peepholes]
    unusual = {"input_forget": input_forget != 0, "fed_back": fed_back}
    return given.run(_cell_by_cell, states, weights, apart=True, **unusual)


def _forget_gate_first(weights: Value) -> Any:
    admit, emit, forget, new = ops.split(weights, 1, 4)
    return ops.concat([forget, admit, new, emit], 1)


def _cell_by_cell(
    x: Value,
    hidden: Value,
    cell: Value,
    lengths: Value,
    *weights: Value,
    direction: str,
    fed_back: Callable[[Value], Any] | None,
    **more: Any,
) -> list[Value]:
    """One direction of an LSTM with peepholes or coupled gates, which only the first cell has."""
    batch, _, features = x.shape
    steps, lengths = ops.unsqueeze(counting(size_of(x, 1)), [0]), integers(lengths)
    operands = [
        *(ops.checked_squeeze(state, [1]) for state in (hidden, cell)),
        x,
        steps < ops.unsqueeze(lengths, [1]),
        *(ops.checked_squeeze(each, [0]) for each in weights),
    ]
    shapes: list[Any] = [[batch, None]] * 2 + [[batch, 1, features], [batch, 1]]
    shapes += [each.shape for each in operands[4:]]
    parameters = [
        ops.parameter(shape, each.dtype, name=f"operand{i}")
        for i, (shape, each) in enumerate(zip(shapes, operands, strict=True))
    ]
    *before, row, live = parameters[:4]
    step = Opset(1).lstm_cell.op_class(weights_format="iofc", **more)  # type: ignore[attr-defined]
    recurring = fed_back(before[0]) if fed_back else before[0]
    after = step(ops.squeeze(row, [1]), recurring, before[1], *parameters[4:])
    kept = [ops.select(live, new, old) for new, old in zip(after, before, strict=True)]
    emitted = ops.unsqueeze(ops.select(live, after[0], 0), [1])
    body = Graph(parameters, {"hidden": kept[0], "cell": kept[1], "output": emitted})
    over_time = Chunks(1, -1 if direction == "reverse" else 1)
    *last, y = ops.tensor_iterator(operands, body, 2, [over_time] * 2, [over_time])
    return [ops.unsqueeze(each, [1]) for each in (y, *last)]
