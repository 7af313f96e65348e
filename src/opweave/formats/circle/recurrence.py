"""What recurrent layers share, in floats or in integers: their states and their loop over time."""

from collections.abc import Callable, Sequence
from typing import Any

from opweave import ops
from opweave.errors import ValidationError
from opweave.formats.circle.registry import Layer
from opweave.formats.importing import Size, size_of, vector_of
from opweave.ir import Graph, Value
from opweave.ops.iteration import Chunks

Inputs = Sequence[Any]
"""Values, with None for those that are omitted."""

_SVDF_STATE = 4


def read_state(layer: Layer, position: int, value: Value | None, batch: Size, width: int) -> Any:
    """Input `position` as `[batch, width]`. A variable takes on the batch size of the input."""
    if value is None or (tensor := layer.operator.inputs[position]) is None:
        raise ValidationError(f"input {position}, a state, must not be omitted")
    shape = vector_of(batch, width)
    other_batch = not isinstance(batch, int) or tensor.count != batch * width
    if tensor.is_variable and other_batch and width and tensor.count % width == 0:
        value = layer.variables.resized(tensor, shape)
    return ops.reshape(value, shape)


def keep_state(layer: Layer, position: int, state: Value) -> None:
    """If input `position` is a variable, later operators and calls find `state` in it."""
    if (tensor := layer.operator.inputs[position]) and tensor.is_variable:
        variable = layer.variables.of_tensor(tensor)
        old = layer.variables.read(variable)
        fits = old.shape.admits(state.shape)
        layer.variables.write(variable, state if fits else ops.reshape(state, ops.shape_of(old)))


def svdf_history(layer: Layer, state: Value | None, newest: Value, times: Value) -> Any:
    """An SVDF's responses `[batch, filters, memory]`, once the `newest` have pushed one out."""
    batch, (filters, memory) = size_of(newest, 0), times.shape.static
    past = read_state(layer, _SVDF_STATE, state, batch, filters * memory)
    past = ops.reshape(past, vector_of(batch, filters, memory))
    responses = ops.concat([past, ops.unsqueeze(newest, [2])], 2)
    recent = ops.slice(responses, [1], [memory + 1], [1], [2])
    keep_state(layer, _SVDF_STATE, ops.reshape(recent, vector_of(batch, filters * memory)))
    return recent


def svdf_sums(layer: Layer, history: Value, times: Value) -> Any:
    """Each filter's responses are weighed over time, and `rank` filters make a unit."""
    (filters, memory), rank = times.shape.static, layer.options.rank
    if rank < 1 or filters % rank:
        raise ValidationError(f"the rank must divide the {filters} filters, but is {rank}")
    by_unit = vector_of(size_of(history, 0), filters // rank, rank * memory)
    return ops.reduce_sum(ops.reshape(history * times, by_unit), [2])


def weighed(x: Value, weights: Value) -> Any:
    return ops.matmul(x, weights, transpose_b=True)


def scan_steps(
    step: Callable[..., Sequence[Value]],
    fed: Value,
    states: Sequence[Value],
    weights: Inputs,
    backward: bool = False,
) -> tuple[Any, list[Any]]:
    """The first state after each `step(row of fed, states, weights)`, and the last states."""
    row = ops.parameter([1, *fed.shape[1:]], fed.dtype, name="fed")
    before, fixed = (
        [x and ops.parameter(x.shape, x.dtype, name=f"{role}_{i}") for i, x in enumerate(values)]
        for role, values in (("state", states), ("weights", weights))
    )
    after = step(ops.squeeze(row, [0]), before, fixed)
    results = [*after, ops.unsqueeze(after[0], [0])]
    body = Graph([*before, row, *filter(None, fixed)], {str(i): x for i, x in enumerate(results)})
    along = [Chunks(0, -1 if backward else 1)]
    *last, outputs = ops.tensor_iterator(
        [*states, fed, *filter(None, weights)],
        body,
        carried=len(states),
        sliced=along,
        emitted=along,
    )
    return outputs, last
