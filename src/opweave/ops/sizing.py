"""Ops whose output sizes depend on the data."""

from collections.abc import Sequence
from typing import Any, ClassVar

from opweave.ir import Op, TensorType, dims
from opweave.ir.inputs import Input, declared_inputs
from opweave.kernels import Array, Kernels
from opweave.ops.traits import Wrapper, along


class DataSized(Op):
    """An op that finds some number of things, which only the data can tell.

    It defines `compute_padded`, whose results have room for the most that `infer` allows. That
    form can be traced; `compute` cuts it down to what was found.
    """

    found_along: ClassVar[tuple[int | None, ...]]
    """For each output, the axis that lists what was found; None if its size is fixed."""

    def compute_padded(self, k: Kernels, *inputs: Any, **_: Any) -> tuple[Sequence[Array], Array]:
        """The padded outputs, and how many entries of each are real."""
        raise NotImplementedError

    def found_axes(self, *inputs: Any, **_: Any) -> tuple[int | None, ...]:
        """`found_along`, for an op whose inputs have a say in it."""
        return self.found_along

    @classmethod
    def declared_inputs(cls) -> tuple[Input, ...]:
        return declared_inputs(cls.compute_padded)

    def compute(self, k: Kernels, *inputs: Any, **_: Any) -> list[Array]:
        padded, count = self.compute_padded(k, *inputs)
        found = slice(int(k.to_host(count)))
        return [
            result if axis is None else result[along(axis, found)]
            for result, axis in zip(padded, self.found_axes(*inputs), strict=True)
        ]


class Padded(Wrapper):
    """A data-sized op in its padded form. `lower(graph, padded=True)` makes these."""

    op: DataSized

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        outputs = super().infer(*inputs)
        if not all(each.shape.is_static for each in inputs):
            return list(outputs)
        most = ([dims.upper(size) for size in output.shape] for output in outputs)
        return [
            output.with_shape(size if isinstance(size, int) else None for size in sizes)
            for output, sizes in zip(outputs, most, strict=True)
        ]

    def compute(self, k: Kernels, *inputs: Any) -> Sequence[Array]:
        return self.op.compute_padded(k, *inputs)[0]
