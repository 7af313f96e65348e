"""Learning what an op does by running its own `compute` on altered inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.display.grids import Index
from opweave.errors import Error
from opweave.ir import Constant, Graph, Node, Op, Parameter, Shape, TensorType, Value, dims, dtypes
from opweave.kernels import HOST
from opweave.ops.traits import MovesData
from opweave.ops.windows import Windowed
from opweave.runtime import evaluate
from opweave.runtime.arguments import conformed
from opweave.runtime.sampling import random_inputs

_SAMPLE_SIZE = 4


@dataclass(frozen=True)
class Trial:
    """An op with an array for each input."""

    op: Op
    inputs: Sequence[NDArray[Any]]
    name: str | None = None

    def run(self) -> list[NDArray[Any]]:
        given = [Constant(value=np.asarray(array).view())() for array in self.inputs]
        return list(evaluate(Graph([], Node(self.op, given, self.name).outputs)))

    def altered(self, position: int, where: Any, to: Any) -> "Trial":
        """The trial with some elements of one input replaced."""
        inputs = list(self.inputs)
        inputs[position] = np.array(inputs[position])
        inputs[position][where] = to
        return Trial(self.op, inputs)

    def having(self, role: str) -> list[int]:
        """The positions of the inputs that have a role."""
        return [i for i in range(len(self.inputs)) if self.op.input_at(i).role == role]

    def origins(self) -> list[NDArray[np.int64]] | None:
        """`MovesData.origins`; None if the op does more than move data."""
        if not isinstance(self.op, MovesData):
            return None
        return self.op.origins(*map(TensorType.of, self.inputs))

    def locate(self, origin: int) -> tuple[int, Index]:
        """The input, and the element of it, that has a number in `origins`."""
        for position in self.having("operand"):
            array = self.inputs[position]
            if origin <= array.size:
                return position, tuple(map(int, np.unravel_index(origin - 1, array.shape)))
            origin -= array.size
        raise IndexError(origin)

    def reach(self, position: int, where: Any, before: NDArray[Any], output: int) -> NDArray[Any]:
        """Which elements of an output, which was `before`, change with some of an input's."""
        changed = np.zeros(before.shape, bool)
        for poke in self._pokes(position, where):
            try:
                after = self.altered(position, where, poke).run()[output]
            except Error:  # as when a matrix is made singular
                continue
            if after.shape == before.shape:
                changed |= ~np.isclose(after.astype(float), before.astype(float), equal_nan=True)
        return changed

    def _pokes(self, position: int, where: Any) -> list[Any]:
        array = self.inputs[position]
        if array.dtype == dtypes.boolean:
            return [~array[where]]
        if not dtypes.is_float(array.dtype):
            least, greatest = dtypes.extremes(array.dtype)
            return [greatest // 2, least // 2]
        real = array.astype(float)
        far = 2 * np.abs(real[np.isfinite(real)]).max(initial=0) + 1
        # NaN passes through a weight of zero, which is part of the window all the same.
        return [far, np.nan if isinstance(self.op, Windowed) else -far]


def trial_for(node: Node, given: Mapping[str, Any]) -> Trial:
    """The node on the arrays that reach it. Samples stand in for parameters that are not given."""
    parameters = parameters_of(node.inputs)
    graph = Graph(parameters, {str(i): value for i, value in enumerate(node.inputs)})
    arrays = {v.name: conformed(HOST, v, given[v.name]) for v in parameters if v.name in given}
    if arrays:
        arrays = random_inputs(graph, given=arrays)
    else:  # sizes are free to be large enough to show something
        shapes = {v.name: _roomy(v.shape) for v in parameters if v.shape.rank is not None}
        arrays = random_inputs(Graph(parameters, []).with_input_shapes(shapes))
    return Trial(node.op, list(evaluate(graph, arrays)), node.name)


def _roomy(shape: Shape) -> list[int]:
    """A few elements along each open axis, but a batch of one."""
    wishes = [1 if axis == 0 and len(shape) > 2 else _SAMPLE_SIZE for axis in range(len(shape))]
    pairs = zip(shape, wishes, strict=True)
    return [int(min(max(dims.lower(size), wish), dims.upper(size))) for size, wish in pairs]


def parameters_of(values: Sequence[Value]) -> list[Value]:
    """The parameters that values depend on."""
    seen = dict.fromkeys(value.node for value in values)
    queue = list(seen)
    for node in queue:
        fresh = dict.fromkeys(value.node for value in node.inputs if value.node not in seen)
        seen |= fresh
        queue += fresh
    return [node.outputs[0] for node in seen if isinstance(node.op, Parameter)]
