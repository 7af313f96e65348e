"""Identity matrices, determinants and inverses."""

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import Dim, DType, Indices, Op, Static, TensorType, dims, register
from opweave.kernels import Array, Kernels
from opweave.ops.positions import iota


@register("Eye", 9)
class Eye(Op):
    """A matrix with ones on a diagonal, or a batch of them. Above the main one is positive.

    >>> print(ops.eye(2, 3, 1, np.int32).constant)
    [[0 1 0]
     [0 0 1]]
    """

    output_type: DType

    signature = "num_rows, num_columns, diagonal_index, output_type, batch_shape"
    codomain = (0, 1)

    def infer(
        self,
        num_rows: TensorType,
        num_columns: TensorType,
        diagonal_index: TensorType,
        batch_shape: TensorType | None = None,
    ) -> TensorType:
        num_rows.expect_single("num_rows", "integer")
        num_columns.expect_single("num_columns", "integer")
        diagonal_index.expect_single("diagonal_index", "integer")
        if batch_shape:
            batch_shape.expect("batch_shape", "integer", rank=1)
        shape = [*(batch_shape.sizes if batch_shape else ()), *num_rows.sizes, *num_columns.sizes]
        if min(map(dims.upper, shape)) < 0:
            raise ValidationError(f"sizes must not be negative, but are {shape}")
        return TensorType(self.output_type, shape)

    def infer_unranked(self, *inputs: TensorType) -> TensorType:
        return TensorType(self.output_type, None)

    def compute(
        self,
        k: Kernels,
        num_rows: Static,
        num_columns: Static,
        diagonal_index: Indices,
        batch_shape: Static | None = None,
    ) -> Array:
        diagonals = iota(k, *num_columns) - iota(k, *num_rows)[:, None]
        ones = diagonals == k.as_index(diagonal_index)
        return k.xp.broadcast_to(ones, (*(batch_shape or ()), *ones.shape))


def _square_size(data: TensorType) -> Dim:
    data.expect("data", "float")
    if data.ndim < 2 or (size := dims.merge(*data.shape[-2:])) is None:
        raise ValidationError(f"data must hold square matrices, but is {data}")
    return size


@register("Determinant")
class Determinant(Op):
    """The determinant of each square matrix in the last two axes.

    >>> print(ops.determinant([[2.0, 1.0], [0.0, 4.0]]).constant)
    8.0
    """

    def infer(self, data: TensorType) -> TensorType:
        _square_size(data)
        return data.with_shape(data.shape[:-2])

    def compute(self, k: Kernels, data: Array) -> Array:
        return k.xp.linalg.det(data)


@register("Inverse", 14)
class Inverse(Op):
    """The inverse of each square matrix, or with `adjoint` of its transpose.

    A singular matrix is an error. One that holds a NaN or an infinity gives NaNs.

    >>> print(ops.inverse([[2.0, 1.0], [0.0, 0.5]]).constant)
    [[ 0.5 -1. ]
     [ 0.   2. ]]
    >>> print(ops.inverse([[[np.nan]], [[4.0]]]).constant.ravel())
    [ nan 0.25]
    """

    adjoint: bool = False

    def infer(self, data: TensorType) -> TensorType:
        size = _square_size(data)
        return data.with_shape([*data.shape[:-2], size, size])

    def compute(self, k: Kernels, data: Array) -> Array:
        if 0 in data.shape:
            return data
        # Libraries disagree on whether a matrix that is not finite is singular.
        finite = k.xp.all(k.xp.isfinite(data), axis=(-2, -1), keepdims=True)
        data = k.xp.where(finite, data, k.like(np.eye(data.shape[-1]), data))
        sign = k.xp.linalg.slogdet(k.stop_gradient(data))[0][None, ...]
        k.require(sign != 0, sign, "the determinant must not be zero")
        inverse = k.xp.where(finite, k.xp.linalg.inv(data), k.like(np.nan, data))
        return inverse.mT if self.adjoint else inverse
