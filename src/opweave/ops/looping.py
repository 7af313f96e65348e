"""Loop and TensorIterator: their inputs, outputs and types. `iteration` runs them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave import ops
from opweave.errors import ValidationError
from opweave.ir import (
    Dim,
    Graph,
    Indices,
    Mask,
    Shape,
    TensorType,
    dims,
    dtypes,
    normalize_axis,
    register,
)
from opweave.kernels import Array, Kernels
from opweave.ops.branching import HasBodies, either_shape, type_of
from opweave.ops.iteration import UNLIMITED, Chunks, Iteration
from opweave.ops.traits import replaced


class Repeating(HasBodies):
    """An op that runs `body` over and over.

    The first `carried` operands are handed from each round to the next. One for each of `sliced`
    follows, and is taken a chunk at a time. The rest are the same in every round.

    The results are the carried values, and then one for each of `emitted`: a body's output joined
    in chunks or, for None, its value in the last round.
    """

    body: Graph
    carried: int = 0
    sliced: tuple[Chunks, ...] = ()
    emitted: tuple[Chunks | None, ...] = ()

    @property
    def round(self) -> Graph:
        """The body as a Loop has it: from a round's number and operands, to a flag and results."""
        return self.body

    def fitted_bodies(self, *inputs: TensorType) -> dict[str, Graph]:
        operands = [each for i, each in enumerate(inputs) if self.input_at(i).variadic]
        given = [value.type for value in self.body_for(operands).inputs]
        # The first is the round's number, which only a Loop's body takes.
        return {"body": self.body.specialized(given if self.body is self.round else given[1:])}

    def _infer(self, operands: Sequence[TensorType], count: Dim, stops: bool) -> list[TensorType]:
        """`count` is what the trip count allows. If the loop `stops`, there may be fewer rounds."""
        body = self.body_for(operands)
        for operand, (axis, stride) in zip(operands[self.carried :], self.sliced, strict=False):
            length = dims.UNKNOWN if operand.shape.rank is None else operand.shape[axis]
            rounds = length // abs(stride)
            count = rounds if count == UNLIMITED else dims.minimum(count, rounds)
        goes_on = body.outputs[0].constant
        if count == UNLIMITED:
            count = dims.UNKNOWN
        elif stops or goes_on is None or not goes_on.all():
            count = dims.between(0, dims.upper(count))

        results = [value.type for value in body.inputs[1 : 1 + self.carried]]
        for value, chunks in zip(body.outputs[1 + self.carried :], self.emitted, strict=True):
            shape: Any = value.shape
            if chunks and value.shape.rank is not None:
                axis = normalize_axis(chunks.axis, len(shape))
                shape = replaced(shape, axis, shape[axis] * count)
            results.append(TensorType(value.dtype, shape))
        return results

    def body_for(self, operands: Sequence[TensorType]) -> Graph:
        """`round` for these operands, with carried shapes that are loose enough for every round."""
        body, varying = self.round, self.carried + len(self.sliced)
        takes, gives = ([value.dtype for value in ends[1:]] for ends in (body.inputs, body.outputs))
        if self.carried < 0 or varying > len(operands) or takes != [t.dtype for t in operands]:
            raise ValidationError(
                f"the body takes {[v.type for v in body.inputs[1:]]}, but is given {list(operands)}"
            )
        if (
            len(gives) != self.carried + len(self.emitted)
            or gives[: self.carried] != takes[: self.carried]
        ):
            raise ValidationError(
                f"the body must give back {self.carried} carried values and emit "
                f"{len(self.emitted)}, but gives {[v.type for v in body.outputs[1:]]}"
            )
        body.inputs[0].type.expect_single("the round's number", "integer")
        body.outputs[0].type.expect_single("the body's condition", "boolean")

        carried = [each.with_shape(each.shape) for each in operands[: self.carried]]
        others = [*map(_chunk, operands[self.carried :], self.sliced), *operands[varying:]]
        while True:
            body = self.round.specialized([self.round.inputs[0].type, *carried, *others])
            wider = [
                before.with_shape(loosened(before.shape, after.shape))
                for before, after in zip(carried, body.outputs[1:], strict=False)
            ]
            if all(a.shape == b.shape for a, b in zip(carried, wider, strict=True)):
                return body
            carried = wider

    def _iteration(self, k: Kernels, operands: Sequence[Array]) -> Iteration:
        body = self.body_for([type_of(k, each) for each in operands])
        return Iteration(k, body, self.carried, self.sliced, self.emitted, operands)


def _chunk(operand: TensorType, chunks: Chunks) -> TensorType:
    if chunks.stride == 0:
        raise ValidationError("the stride of a sliced input must not be zero")
    if operand.shape.rank is None:
        return operand.with_shape(None)
    axis = normalize_axis(chunks.axis, operand.ndim)
    return operand.with_shape(replaced(operand.shape, axis, abs(chunks.stride)))


def loosened(before: Shape, after: Shape) -> Shape:
    """A size that changes becomes unknown at once, so that the search for a fixed point ends."""
    if either_shape(before, after).rank is None:
        return Shape(None)
    return Shape(a if dims.same(a, b) else dims.UNKNOWN for a, b in zip(before, after, strict=True))


@register("Loop", 5)
class Loop(Repeating):
    """Run `body` up to `trip_count` times, or without limit for -1, while a condition holds.

    The body takes the round's number and the operands. It gives the condition for another round,
    the next carried values, and what it emits. To run past `max_iterations` is an error; that
    bound is what gives an open-ended loop a reverse-mode gradient.

    >>> i, total = ops.parameter([], np.int64), ops.parameter([], np.int64)
    >>> body = ow.Graph([i, total], [total + i < 10, total + i])
    >>> print(ow.evaluate(ow.Graph([], [ops.loop(-1, True, [0], body, carried=1)]))[0])
    10
    """

    max_iterations: int | None = None

    def infer(
        self, trip_count: TensorType, condition: TensorType, *operands: TensorType
    ) -> list[TensorType]:
        trip_count.expect_single("trip_count", "integer")
        condition.expect_single("condition", "boolean")
        if not (self.body.inputs and self.body.outputs):
            raise ValidationError("the body must take the round's number and give a condition")
        count = trip_count.sizes[0] if trip_count.is_small else dims.ANY_INTEGER
        if dims.upper(count) < 0 or count == UNLIMITED:
            count = UNLIMITED
        elif dims.lower(count) < 0:
            count = dims.UNKNOWN
        return self._infer(
            operands, count, stops=condition.exact is None or not condition.exact.all()
        )

    def compute(
        self, k: Kernels, trip_count: Indices, condition: Mask, *operands: Array
    ) -> list[Array]:
        return self._iteration(k, operands).run(trip_count, condition, self.max_iterations)


@register("TensorIterator", 0)
class TensorIterator(Repeating):
    """Run `body` once for each chunk of the sliced operands.

    The body takes the operands, and gives the next carried values and what it emits.

    >>> from opweave.ops.iteration import Chunks
    >>> total, x = ops.parameter([1], np.int64), ops.parameter([1], np.int64)
    >>> body, along = ow.Graph([total, x], [total + x, total + x]), [Chunks(axis=0)]
    >>> sums = ops.tensor_iterator([[0], [1, 2, 3]], body, carried=1, sliced=along, emitted=along)
    >>> print(*ow.evaluate(ow.Graph([], sums)))
    [6] [1 3 6]
    """

    def infer(self, *operands: TensorType) -> list[TensorType]:
        return self._infer(operands, UNLIMITED if self.sliced else 1, stops=False)

    def compute(self, k: Kernels, *operands: Array) -> list[Array]:
        trip_count, condition = np.array(-1 if self.sliced else 1), np.array(True)
        return self._iteration(k, operands).run(trip_count, condition, None)

    @property
    def round(self) -> Graph:
        return self.body.derive(_as_loop_body)


def _as_loop_body(body: Graph) -> Graph:
    return Graph([ops.parameter([], dtypes.i64), *body.inputs], [ops.constant(True), *body.outputs])
