"""Matrix products."""

from collections.abc import Sequence

from opweave.errors import ValidationError
from opweave.ir import Dim, Interval, Op, TensorType, broadcast_shapes, common_dtype, dims, register
from opweave.kernels import Array, Kernels
from opweave.ops.intervals import bilinear


@register("MatMul", 0, builder="matmul")
class MatMul(Op):
    """The matrix product, by NumPy's rules. A transpose swaps the last two axes, if there are two.

    >>> print(ops.matmul([[1, 2]], [[3, 4], [5, 6]], transpose_b=True).constant)
    [[11 17]]
    """

    transpose_a: bool = False
    transpose_b: bool = False

    signature = "data_a=a, data_b=b"

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        common_dtype("numeric", a=a, b=b)
        if 0 in (a.shape.rank, b.shape.rank):
            raise ValidationError(f"operands must not be scalars, but are {a} and {b}")
        rows, depth_a = _split(a.shape, self.transpose_a)
        columns, depth_b = _split(b.shape, not self.transpose_b)
        if not dims.compatible(depth_a, depth_b):
            raise ValidationError(
                f"the contracted axes of {a.shape} and {b.shape} must be equally long, "
                f"but are {depth_a} and {depth_b}"
            )
        return a.with_shape([*broadcast_shapes(a.shape[:-2], b.shape[:-2]), *rows, *columns])

    def compute(self, k: Kernels, a: Array, b: Array) -> Array:
        left = a[None, :] if a.ndim == 1 else a.mT if self.transpose_a else a
        if self.transpose_b and b.ndim > 1:
            product = k.linear(left, b)
        else:
            product = k.matmul(left, b[:, None] if b.ndim == 1 else b)
        if a.ndim == 1:
            product = product[..., 0, :]
        return product[..., 0] if b.ndim == 1 else product

    def bounds(self, k: Kernels, a: Interval, b: Interval) -> Interval:
        depth = a.lower.shape[-2 if self.transpose_a and a.lower.ndim > 1 else -1]
        return bilinear(k, lambda x, y: self.compute(k, x, y), a, b, depth)


def _split(shape: Sequence[Dim], depth_first: bool) -> tuple[list[Dim], Dim]:
    """An operand's free axis, which a vector lacks, and its contracted axis."""
    if len(shape) == 1:
        return [], shape[0]
    return ([shape[-1]], shape[-2]) if depth_first else ([shape[-2]], shape[-1])
