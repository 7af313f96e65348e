"""Calling one op's `compute`: the convention that inference and the interpreter share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opweave.ir import dtypes
from opweave.ir.interval import Limit
from opweave.ir.op import Op
from opweave.ir.tensor_type import TensorType
from opweave.kernels import HOST, Array, Kernels, NumPyKernels


def execute(
    op: Op,
    k: Kernels,
    arrays: Sequence[Array],
    inputs: Sequence[TensorType],
    outputs: Sequence[TensorType],
    *,
    wanted: Sequence[bool] | None = None,
    check: bool = True,
) -> list[Array]:
    """Compute `op` on `arrays`, each of which is in NumPy or in the library of `k`.

    `inputs` are their static types, with exact contents for the op's `Static` inputs. An output
    that is not `wanted` comes back as None. `check` enforces the op's limits.
    """
    if check:
        for limit in op.limits(*inputs):
            enforce(limit, k, arrays[limit.input])
    arguments = [argument(op, k, i, array, inputs[i]) for i, array in enumerate(arrays)]
    results = op.compute(k, *arguments)
    if not isinstance(results, tuple | list):
        results = (results,)
    return [
        _result(k, result, outputs[i]) if wanted is None or wanted[i] else None
        for i, result in enumerate(results)
    ]


def argument(op: Op, k: Kernels, position: int, array: Array, type_: TensorType) -> Any:
    """An input in the form that `compute` takes it."""
    if op.input_at(position).role == "static":
        return type_.numbers
    # A body declares its own types, but an expansion follows those that it is given.
    if op.rounds and (working := dtypes.working_type(type_.dtype)) != type_.dtype and not op.bodies:
        array = (HOST if isinstance(array, np.ndarray) else k).cast(array, working)
    return array if op.runs_graphs or op.places_inputs else k.place(array)


def _result(k: Kernels, result: Any, type_: TensorType) -> Array:
    if callable(result):
        result = result()
    if isinstance(k, NumPyKernels):
        result = np.asarray(result)  # NumPy turns arrays of rank 0 into scalars
    if k.element_type(result) != type_.dtype:
        result = (HOST if isinstance(result, np.ndarray) else k).cast(result, type_.dtype)
    return result


def enforce(limit: Limit, k: Kernels, values: Array) -> None:
    if isinstance(values, np.ndarray):
        k = HOST
    index = k.as_index(values)
    least, greatest = dtypes.extremes(k.element_type(index))
    low, high = (k.like(np.clip(end, least, greatest), index) for end in (limit.low, limit.high))
    k.require((low <= index) & (index <= high), values, limit.rule)
