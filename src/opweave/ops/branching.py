"""If, and what all ops with bodies have in common."""

import functools
from collections.abc import Sequence

from opweave.errors import ValidationError
from opweave.ir import Graph, Mask, Op, Parameter, Shape, TensorType, dims, register
from opweave.kernels import Array, Kernels


class HasBodies(Op):
    """An op that runs graphs. The shapes that their parameters declare give way to its inputs'."""

    runs_graphs = True
    rounds = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, body in self.bodies.items():
            if not isinstance(body, Graph):
                raise ValidationError(f"{self.label()}: {name} must be a graph, but is {body!r}")

    @functools.cached_property
    def pure(self) -> bool:  # type: ignore[override]
        nodes = (node for body in self.bodies.values() for node in body.nodes)
        return all(node.op.pure or isinstance(node.op, Parameter) for node in nodes)

    def check_inputs(self, name: str, inputs: Sequence[TensorType]) -> None:
        declared = [value.type for value in self.bodies[name].inputs]
        if [each.dtype for each in declared] != [each.dtype for each in inputs]:
            raise ValidationError(f"{name} takes {declared}, but is given {list(inputs)}")


def type_of(k: Kernels, array: Array) -> TensorType:
    return TensorType(k.element_type(array), array.shape)


def either_shape(a: Shape, b: Shape) -> Shape:
    """What is known of a shape that is one of `a` and `b`."""
    return Shape(None if a.rank is None or a.rank != b.rank else map(dims.either, a, b))


@register("If", 8, builder="if_op")
class If(HasBodies):
    """Run `then_body` or `else_body` on `operands`. Both take them all, and give the same types.

    >>> a, x = ops.parameter([]), ops.parameter([])
    >>> y = ops.if_op(x > 0, [x], ow.Graph([a], [ops.sqrt(a)]), ow.Graph([a], [-a]))
    >>> print(*(ow.evaluate(ow.Graph([x], [y]), value)[0] for value in (9, -2)))
    3.0 2.0
    """

    then_body: Graph
    else_body: Graph

    def infer(self, condition: TensorType, *operands: TensorType) -> list[TensorType]:
        condition.expect_single("condition", "boolean")
        for name in self.bodies:
            self.check_inputs(name, operands)
        then, otherwise = ([value.dtype for value in body.outputs] for body in self.bodies.values())
        if then != otherwise:
            found = " and ".join(
                str([v.type for v in body.outputs]) for body in self.bodies.values()
            )
            raise ValidationError(
                f"the branches must give the same element types, but give {found}"
            )

        cases = [True, False] if condition.exact is None else [bool(condition.numbers[0])]
        branches = [self._branch(case, operands) for case in cases]
        viable = [branch for branch in branches if isinstance(branch, Graph)]
        if not viable:
            raise ValidationError(str(branches[0]))
        pairs = zip(viable[0].outputs, viable[-1].outputs, strict=True)
        return [
            TensorType(a.dtype, a.shape if a is b else either_shape(a.shape, b.shape))
            for a, b in pairs
        ]

    def compute(self, k: Kernels, condition: Mask, *operands: Array) -> list[Array]:
        types = [type_of(k, each) for each in operands]

        def run(case: bool) -> list[Array]:
            return k.run(self._body(case).specialized(types), operands)

        if k.is_known(condition):
            return run(bool(k.to_host(condition).item()))
        condition = k.xp.reshape(condition, ())
        shapes = []
        for case in True, False:
            branch = self._branch(case, types)
            if not isinstance(branch, Graph):
                # Models often keep a branch for inputs of another size.
                k.require(condition != case, condition, f"the branch taken fails: {branch}")
                return run(not case)
            shapes.append([value.shape for value in branch.outputs])
        if shapes[0] != shapes[1]:
            return run(bool(k.to_host(condition)))
        return k.branch(condition, lambda: run(True), lambda: run(False))

    def fitted_bodies(self, condition: TensorType, *operands: TensorType) -> dict[str, Graph]:
        shapes = [each.with_shape(each.shape) for each in operands]
        branches = {
            "then_body": self._branch(True, shapes),
            "else_body": self._branch(False, shapes),
        }
        return self.bodies | {name: b for name, b in branches.items() if isinstance(b, Graph)}

    def _body(self, case: bool) -> Graph:
        return self.then_body if case else self.else_body

    def _branch(self, case: bool, operands: Sequence[TensorType]) -> Graph | ValidationError:
        """A body for these operands, or why it cannot take them."""
        try:
            return self._body(case).specialized(operands)
        except ValidationError as error:
            return error
