"""The baseline: one `lax` call for each op, in the file's own layout, with no passes."""

import jax
import numpy as np
from jax import lax

from opweave.ops.convolutions import Convolution
from opweave.ops.pooling import MaxPool1
from opweave.runtime import Interpreter
from opweave_jax.kernels import JaxKernels


class Direct(Interpreter):
    def apply(self, step, arrays, on_host=False):
        op = step.node.op
        if isinstance(op, Convolution):
            x, filters = arrays
            groups = filters.shape[0] if filters.ndim > x.ndim else 1
            filters = filters.reshape(-1, *filters.shape[1 - x.ndim :])
            _, strides, dilations, padding = op.window(x.shape[2:], filters.shape[2:])
            return [
                lax.conv_general_dilated(
                    x, filters, strides, padding, None, dilations, feature_group_count=groups
                )
            ]
        if isinstance(op, MaxPool1):
            shape, strides, _, padding = op.window(arrays[0].shape[2:], op.kernel)
            window = (1, 1, *shape), (1, 1, *strides), ((0, 0), (0, 0), *padding)
            maxima = lax.reduce_window(arrays[0], -np.inf, lax.max, *window)
            return [maxima, None][: len(step.wanted)]
        return super().apply(step, arrays, on_host)


def translated(graph, precision="exact"):
    @jax.jit
    def run(*inputs):
        k = JaxKernels(precision=precision)
        with k.scope():
            typed = [x.astype(value.dtype) for x, value in zip(inputs, graph.inputs, strict=True)]
            return Direct(k).run(graph, typed)

    return run
