"""The `onnx.backend` interface, through which ONNX's own test runner drives opweave.

>>> import onnx
>>> node = onnx.helper.make_node("Relu", ["x"], ["y"])
>>> run_node(node, [np.float32([-1, 2])])["y"]
array([0., 2.], dtype=float32)
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, defs, helper
from onnx.backend import base

from opweave.errors import EvaluationError, UnsupportedError
from opweave.formats.loading import ReadOptions, reading
from opweave.formats.onnx.reader import Reader
from opweave.formats.onnx.support import Operators
from opweave.formats.onnx.tensors import TYPE_CODES
from opweave.ir import Graph, dtypes
from opweave.runtime.backends import find_backend


class Prepared(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, graph: Graph, backend: str) -> None:
        self.graph = graph
        self._call = find_backend(backend)(graph)
        self._results = base.namedtupledict("Outputs", [value.name for value in graph.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """NumPy arrays, by position or name, for a list of inputs, a dict of them, or just one."""
        arguments = inputs if isinstance(inputs, list | tuple) else [inputs]
        return self._results(*map(np.asarray, self._call(*arguments)))


class Backend(base.Backend):
    """`backend` names one of opweave's own: `numpy`, or `jax` for the lowering."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether opweave has all of the model's operators and types."""
        try:
            Operators(model, ()).check(model)
        except UnsupportedError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(
        cls, model: ModelProto, device: str = "CPU", *, backend: str = "numpy", **kwargs: Any
    ) -> Prepared:
        if not cls.supports_device(device):
            raise UnsupportedError(f"the device must be 'CPU', but is {device!r}")
        with reading(model.ByteSize()):
            graph = Reader(model, None, ReadOptions()).read()
        return Prepared(graph, backend)

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, in the opset `opset_version` or else the newest."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise EvaluationError(f"the inputs are {names}, but {len(inputs)} were given")
            inputs = dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(array) for name, array in inputs.items()}
        declared = [
            helper.make_tensor_value_info(name, TYPE_CODES[dtypes.as_dtype(x.dtype)], x.shape)
            for name, x in arrays.items()
        ]
        outputs = [ValueInfoProto(name=name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.pop("opset_version", defs.onnx_opset_version()))
        graph = helper.make_graph([node], "node", declared, outputs)
        return cls.run_model(
            helper.make_model(graph, opset_imports=[opset]), arrays, device, **kwargs
        )


# ONNX's runner takes a module as readily as a class.
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
