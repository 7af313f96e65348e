"""Recurrent layers. Each kind states one step, and gets a cell and a sequence op from it."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import Dim, Indices, Limit, Op, TensorType, common_dtype, dims, register
from opweave.kernels import Array, Kernels
from opweave.ops.expectations import expect_at_least, expect_shape

Activation = Literal["sigmoid", "tanh", "relu", "hardsigmoid"]


class Recurrent(Op):
    """A layer with `hidden_size` units. `clip`, unless zero, limits what goes into each gate."""

    hidden_size: int
    activations: tuple[Activation, ...] = ()
    activations_alpha: tuple[float, ...] = ()
    activations_beta: tuple[float, ...] = ()
    clip: float = 0.0

    gates: ClassVar[int]
    usual_activations: ClassVar[tuple[Activation, ...]]

    def __post_init__(self) -> None:
        super().__post_init__()
        # OpenVINO cannot read a file in which the list is empty.
        object.__setattr__(self, "activations", self.activations or self.usual_activations)

    def step(
        self, k: Kernels, fed: Array, states: Sequence[Array], r: Array, *more: Any
    ) -> list[Array]:
        """The next states, given `fed = x @ W.T + B`, `R` and `B`."""
        raise NotImplementedError

    @property
    def bias_size(self) -> int:
        return self.gates * self.hidden_size

    def activate(self, k: Kernels, which: int, x: Array, clipped: bool = True) -> Array:
        if clipped and self.clip:
            x = k.clip(x, -self.clip, self.clip)
        match self.activations[which]:
            case "sigmoid":
                return k.logistic(x)
            case "tanh":
                return k.xp.tanh(x)
            case "relu":
                return k.clip(x, 0, None)
        alpha = self.activations_alpha[which] if which < len(self.activations_alpha) else 0.2
        beta = self.activations_beta[which] if which < len(self.activations_beta) else 0.5
        return k.clip(alpha * x + beta, 0, 1)

    def per_gate(self, x: Array) -> list[Array]:
        size = self.hidden_size
        return [x[..., start : start + size] for start in range(0, x.shape[-1], size)]

    def _fed(self, k: Kernels, x: Array, w: Array, b: Array | None) -> Array:
        fed = k.linear(x, w)
        return fed if b is None else fed + b[: self.gates * self.hidden_size]

    def _solve(self, inputs: Sequence[TensorType], layouts: dict[str, list[Any]]) -> dict[str, Dim]:
        """Hold each input to its layout, and give the size that each name in them stands for."""
        expect_at_least(1, self, "hidden_size")
        expect_at_least(0, self, "clip")
        if len(self.activations) < len(self.usual_activations):
            raise ValidationError(f"needs {len(self.usual_activations)} activations")
        named = {self.input_at(i).name: each for i, each in enumerate(inputs)}
        common_dtype("float", **{role: t for role, t in named.items() if role != "lengths"})
        sizes = dict.fromkeys(("batch", "time", "features"), dims.as_dim(None))
        for role, given in named.items():
            merged = expect_shape(role, given, [sizes.get(axis, axis) for axis in layouts[role]])
            sizes |= {
                axis: n for axis, n in zip(layouts[role], merged, strict=True) if axis in sizes
            }
        return sizes

    def _layouts(self, *directions: int) -> dict[str, list[Any]]:
        size, rows = self.hidden_size, self.gates * self.hidden_size
        return {
            "x": ["batch", *["time"] * len(directions), "features"],
            "hidden": ["batch", *directions, size],
            "cell": ["batch", *directions, size],
            "lengths": ["batch"],
            "w": [*directions, rows, "features"],
            "r": [*directions, rows, size],
            "b": [*directions, self.bias_size],
            "p": [3 * size],
        }

    @property
    def _state_count(self) -> int:
        return sum(each.name in ("hidden", "cell") for each in self.declared_inputs())


class Cell(Recurrent):
    """One step, for `x [batch, features]` and states `[batch, hidden_size]`."""

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        batch = self._solve(inputs, self._layouts())["batch"]
        return [inputs[0].with_shape([batch, self.hidden_size])] * self._state_count

    def _once(
        self, k: Kernels, x: Array, states: list[Array], w: Array, r: Array, *more: Any
    ) -> Any:
        return self.step(k, self._fed(k, x, w, more[0]), states, r, *more)


class OverTime(Recurrent):
    """Every step of `x [batch, time, features]`, in one direction or in both.

    It gives each step's output `[batch, directions, time, hidden_size]`, which is zero past a
    sequence's length, and then the last states `[batch, directions, hidden_size]`.
    """

    direction: Literal["forward", "reverse", "bidirectional"] = "forward"

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        count = len(self._backwards)
        sizes = self._solve(inputs, self._layouts(count))
        inputs[-4].expect("lengths", "integer")
        outputs = inputs[0].with_shape([sizes["batch"], count, sizes["time"], self.hidden_size])
        state = inputs[0].with_shape([sizes["batch"], count, self.hidden_size])
        return [outputs, *[state] * self._state_count]

    def limits(self, *inputs: TensorType) -> list[Limit]:
        time = inputs[0].shape.static[1]
        return [Limit(len(inputs) - 4, 0, time, f"lengths must lie in 0..{time}")]

    @property
    def _backwards(self) -> list[bool]:
        return [False, True] if self.direction == "bidirectional" else [self.direction == "reverse"]

    def _sweeps(
        self, k: Kernels, x: Array, states: list[Array], lengths: Array, *weights: Array
    ) -> Any:
        xp, index = k.xp, k.as_index(lengths)
        live = (k.like(np.arange(x.shape[1])[:, None], index) < index)[..., None]
        x = xp.permute_dims(x, (1, 0, 2))
        sweeps = [
            self._sweep(
                k, x, [s[:, i, :] for s in states], live, back, *(w[i, ...] for w in weights)
            )
            for i, back in enumerate(self._backwards)
        ]
        return [xp.stack(results, axis=1) for results in zip(*sweeps, strict=True)]

    def _sweep(
        self,
        k: Kernels,
        x: Array,
        states: list[Array],
        live: Array,
        backwards: bool,
        *weights: Array,
    ) -> list[Array]:
        xp, (w, r, b), (time, batch, _) = k.xp, weights, x.shape
        if time == 0:
            return [k.like(np.zeros((batch, 0, self.hidden_size)), x), *states]

        def in_order(rows: Array) -> Array:
            return xp.flip(rows, axis=0) if backwards else rows

        def advance(states: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
            fed, is_live = row
            stepped = self.step(k, fed, states, r, b)
            kept = [xp.where(is_live, new, old) for new, old in zip(stepped, states, strict=True)]
            return kept, [xp.where(is_live, stepped[0], 0.0)]

        # The inputs' share of every step is one large product, made before the scan.
        rows = [in_order(self._fed(k, xp.where(live, x, 0.0), w, b)), in_order(live)]
        states, (outputs,) = k.scan(advance, states, rows, time)
        return [xp.permute_dims(in_order(outputs), (1, 0, 2)), *states]


class LSTM(Recurrent):
    """The gates lie in the order forget, input, cell, output."""

    gates = 4
    usual_activations = ("sigmoid", "tanh", "tanh")

    def step(
        self, k: Kernels, fed: Array, states: Sequence[Array], r: Array, *more: Any
    ) -> list[Array]:
        hidden, cell = states
        forget, admit, new, emit = self.per_gate(fed + k.linear(hidden, r))
        admitted = self.activate(k, 0, admit) * self.activate(k, 1, new)
        cell = self.activate(k, 0, forget) * cell + admitted
        return [self.activate(k, 0, emit) * self.activate(k, 2, cell, clipped=False), cell]


class GRU(Recurrent):
    """The gates lie in the order update, reset, hidden.

    With `linear_before_reset`, a fourth part of `b` is added before the reset gate applies.
    """

    linear_before_reset: bool = False

    gates = 3
    usual_activations = ("sigmoid", "tanh")

    @property
    def bias_size(self) -> int:
        return (3 + self.linear_before_reset) * self.hidden_size

    def step(
        self, k: Kernels, fed: Array, states: Sequence[Array], r: Array, *more: Any
    ) -> list[Array]:
        (hidden,), b, split = states, more[0], 2 * self.hidden_size
        gated = self.activate(k, 0, fed[..., :split] + k.linear(hidden, r[:split, :]))
        update, reset = self.per_gate(gated)
        if self.linear_before_reset:
            recalled = k.linear(hidden, r[split:, :])
            recalled = reset * (recalled if b is None else recalled + self.per_gate(b)[3])
        else:
            recalled = k.linear(reset * hidden, r[split:, :])
        return [(1 - update) * self.activate(k, 1, fed[..., split:] + recalled) + update * hidden]


class RNN(Recurrent):
    gates = 1
    usual_activations = ("tanh",)

    def step(
        self, k: Kernels, fed: Array, states: Sequence[Array], r: Array, *more: Any
    ) -> list[Array]:
        return [self.activate(k, 0, fed + k.linear(states[0], r))]


_HIDDEN = "X=x, initial_hidden_state=hidden"
_BOTH = f"{_HIDDEN}, initial_cell_state=cell"
_WEIGHTS = "W=w, R=r, B=b, hidden_size"
_OVER_TIME = f"sequence_lengths=lengths, {_WEIGHTS}, direction"


@register("LSTMCell", 4)
class LSTMCell4(LSTM, Cell):
    """One step of a long short-term memory. The gates lie as forget, input, cell, output.

    >>> zeros = np.zeros((4, 1), np.float32)
    >>> hidden, cell = ops.lstm_cell([[1.0]], [[0.0]], [[6.0]], zeros, zeros, hidden_size=1)
    >>> print(cell.constant)
    [[3.]]
    """

    signature = f"{_BOTH}, {_WEIGHTS}"
    settings = ("hidden", "cell")

    def compute(
        self,
        k: Kernels,
        x: Array,
        hidden: Array,
        cell: Array,
        w: Array,
        r: Array,
        b: Array | None = None,
    ) -> Any:
        return self._once(k, x, [hidden, cell], w, r, b)


@register("LSTMCell", 0)
class LSTMCell0(LSTMCell4):
    """One step of an LSTM whose gates lie as `weights_format` spells, and may peep at the cell.

    `p` holds the peepholes of the input, output and forget gates. With `input_forget`, the forget
    gate is one minus the input gate.

    >>> zeros = np.zeros((4, 1), np.float32)
    >>> print(ow.opset(1).lstm_cell([[1.0]], [[0.0]], [[6.0]], zeros, zeros, None, 1)[1].constant)
    [[3.]]
    """

    weights_format: Literal["fico", "icof", "ifco", "ifoc", "iofc"] = "fico"
    input_forget: bool = False

    def compute(
        self,
        k: Kernels,
        x: Array,
        hidden: Array,
        cell: Array,
        w: Array,
        r: Array,
        b: Array | None = None,
        p: Array | None = None,
    ) -> Any:
        sums = self.per_gate(self._fed(k, x, w, b) + k.linear(hidden, r))
        gate = dict(zip(self.weights_format, sums, strict=True))
        peep = {} if p is None else dict(zip("iof", self.per_gate(p), strict=True))

        def opening(name: str, cell: Array) -> Array:
            return self.activate(k, 0, gate[name] + peep[name] * cell if peep else gate[name])

        admit = opening("i", cell)
        forget = 1 - admit if self.input_forget else opening("f", cell)
        cell = forget * cell + admit * self.activate(k, 1, gate["c"])
        return [opening("o", cell) * self.activate(k, 2, cell, clipped=False), cell]


@register("LSTMSequence", 5)
class LSTMSequence(LSTM, OverTime):
    """A long short-term memory over `x [batch, time, features]`, each sequence to its length.

    It gives all outputs, the last hidden state and the last cell state.

    >>> x, state = ops.parameter(["n", "t", 1]), ops.parameter(["n", 1, 1])
    >>> lengths, w = ops.parameter(["n"], np.int32), np.ones((1, 4, 1))
    >>> [y.shape for y in ops.lstm_sequence(x, state, state, lengths, w, w, w[..., 0], 1)]
    [[n,1,t,1], [n,1,1], [n,1,1]]
    """

    signature = f"{_BOTH}, {_OVER_TIME}"
    settings = ("hidden", "cell")

    def compute(
        self,
        k: Kernels,
        x: Array,
        hidden: Array,
        cell: Array,
        lengths: Indices,
        w: Array,
        r: Array,
        b: Array,
    ) -> Any:
        return self._sweeps(k, x, [hidden, cell], lengths, w, r, b)


class HiddenCell(Cell):
    signature = f"{_HIDDEN}, {_WEIGHTS}"
    settings = ("hidden",)

    def compute(
        self, k: Kernels, x: Array, hidden: Array, w: Array, r: Array, b: Array | None = None
    ) -> Any:
        return self._once(k, x, [hidden], w, r, b)


class HiddenOverTime(OverTime):
    signature = f"{_HIDDEN}, {_OVER_TIME}"
    settings = ("hidden",)

    def compute(
        self, k: Kernels, x: Array, hidden: Array, lengths: Indices, w: Array, r: Array, b: Array
    ) -> Any:
        return self._sweeps(k, x, [hidden], lengths, w, r, b)


@register("GRUCell", 3)
class GRUCell(GRU, HiddenCell):
    """One step of a gated recurrent unit. The gates lie as update, reset, hidden.

    >>> zeros = np.zeros((3, 1), np.float32)
    >>> print(ops.gru_cell([[1.0]], [[6.0]], zeros, zeros, hidden_size=1).constant)
    [[3.]]
    """


@register("GRUSequence", 5)
class GRUSequence(GRU, HiddenOverTime):
    """A gated recurrent unit over `x [batch, time, features]`: all outputs, and the last state.

    >>> zeros = np.zeros((1, 3, 1), np.float32)
    >>> outputs, _ = ops.gru_sequence([[[1.0]] * 3], [[[8.0]]], [2], zeros, zeros, zeros[..., 0], 1)
    >>> print(outputs.constant.ravel())
    [4. 2. 0.]
    """


@register("RNNCell", 0, missing_from=range(2, 3))
class RNNCell(RNN, HiddenCell):
    """`activation(x @ W.T + hidden @ R.T + B)`.

    >>> print(ops.rnn_cell([[1.0]], [[2.0]], [[3.0]], [[4.0]], [5.0], 1, ["relu"]).constant)
    [[16.]]
    """


@register("RNNSequence", 5)
class RNNSequence(RNN, HiddenOverTime):
    """A plain recurrent layer over `x [batch, time, features]`: all outputs, and the last state.

    >>> x, one = [[[1.0], [2.0], [3.0]]], [[[1.0]]]
    >>> outputs, _ = ops.rnn_sequence(x, one, [3], one, one, [[0.0]], 1, "reverse", ["relu"])
    >>> print(outputs.constant.ravel())
    [7. 6. 4.]
    """
