"""Running a graph or a model file on OpenVINO."""

import contextlib
import functools
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opweave.conformance.backends.files import FileBackend, Trace
from opweave.conformance.backends.worker import Worker
from opweave.conformance.case import first_call
from opweave.errors import UnsupportedError
from opweave.ir import Constant, DType, Graph, Node, Parameter, Value, dtypes
from opweave.ir.registry import first_opset
from opweave.ops.windows import Windowed
from opweave.runtime import Outputs
from opweave.runtime.arguments import in_order
from opweave.runtime.backends import chosen, installed

Engine: TypeAlias = Literal["reference", "cpu"]

_SPELLINGS = {"exclude_pad": "exclude-pad"}
_NEUTRAL = {"strides": 1, "dilations": 1, "pads_begin": 0, "pads_end": 0, "output_padding": 0}

# Unless told, the plugin computes in bfloat16 on newer processors, and turns FakeQuantize and
# compressed weights into integer arithmetic of its own.
_IN_FLOAT32 = {
    "INFERENCE_PRECISION_HINT": "f32",
    "LP_TRANSFORMS_MODE": False,
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    "INFERENCE_NUM_THREADS": 1,
}


class OpenVINOBackend(FileBackend):
    """The `openvino` backend: the `cpu` plugin in float32, or the `reference` kernels."""

    survives_fork = True

    def __init__(self, engine: str = "cpu") -> None:
        self._engine = chosen(engine, {"cpu": "cpu", "reference": "reference"}, "openvino")
        _openvino()

    def __call__(self, graph: Graph) -> Callable[..., Outputs]:
        pure = first_call(graph)
        return lambda *inputs: _run(pure, in_order(graph, inputs), self._engine)

    def reads(self, path: Path) -> bool:
        return path.suffix.lower() in (".xml", ".onnx", ".tflite")

    def run_file(
        self,
        path: Path,
        inputs: dict[str, NDArray[Any]],
        names: Collection[str],
        signature: str | None = None,
    ) -> Trace:
        if signature is not None:
            raise UnsupportedError("OpenVINO cannot be asked for a signature")
        with _refusals():
            model = _core().read_model(path)
            count, ports = len(model.outputs), _named_ports(model, names)
            model.add_results([_openvino().op.Result(port) for port in ports.values()])
            results = _results(model, [_tensor(x) for x in inputs.values()], self._engine)
        return Trace(results[:count], dict(zip(ports, results[count:], strict=True)))


class OpenVINO(Worker):
    """OpenVINO, in a process of its own. Use it in a `with` block, or `close` it."""

    def run(
        self, graph: Graph, inputs: Sequence[NDArray[Any]], engine: Engine | None = None
    ) -> Outputs:
        """The results of the `reference` kernels if there are any, or else of the `cpu` plugin.

        The plugin computes in float32 and narrows 64-bit types. Raises `UnsupportedError` if
        OpenVINO refuses the graph, and `CrashError` if it dies.
        """
        return self.call_or_retry(_run, graph, inputs, engine)


@functools.cache
def _openvino() -> Any:
    # It reports each import over the network if it finds this package.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return installed("openvino", "openvino")


@functools.cache
def _core() -> Any:
    return _openvino().Core()


@functools.cache
def _factory(opset: int) -> Any:
    return _openvino().utils.node_factory.NodeFactory(f"opset{opset}")


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise UnsupportedError(f"OpenVINO refuses the graph: {error}") from None


def _run(graph: Graph, inputs: Sequence[NDArray[Any]], engine: Engine | None) -> Outputs:
    with _refusals():
        results = _results(_model(graph, inputs), [_tensor(x) for x in inputs], engine)
    return Outputs(results, (value.name for value in graph.outputs))


def _results(model: Any, tensors: list[Any], engine: Engine | None) -> list[NDArray[Any]]:
    results = None if engine == "cpu" else _evaluate(model, tensors)
    if results is None and engine == "reference":
        raise UnsupportedError("OpenVINO has no reference kernel for this graph")
    if results is None:
        request = _core().compile_model(model, "CPU", _IN_FLOAT32).create_infer_request()
        request.infer(dict(enumerate(tensors)))
        results = request.output_tensors
    return [_array(tensor) for tensor in results]


def _named_ports(model: Any, names: Collection[str]) -> dict[str, Any]:
    """The ports that have these names. Older files name only their layers."""
    ports = [port for node in model.get_ordered_ops() for port in node.outputs()]
    found = {port.node.friendly_name: port for port in ports if port.node.get_output_size() == 1}
    found |= {name: port for port in ports for name in port.names}
    return {name: found[name] for name in names if name in found}


def _evaluate(model: Any, tensors: list[Any]) -> list[Any] | None:
    ov = _openvino()
    results = [
        ov.Tensor(out.element_type, out.shape if out.partial_shape.is_static else ov.Shape([0]))
        for out in model.outputs
    ]
    try:
        return results if model.evaluate(results, tensors) else None
    except RuntimeError:  # how it says that some node has no kernel for its types
        return None


def _model(graph: Graph, inputs: Sequence[NDArray[Any]]) -> Any:
    ov = _openvino()
    parameters = [ov.op.Parameter(_type(x.dtype), ov.Shape(x.shape)) for x in inputs]
    ports: dict[Value, Any] = {
        value: parameter.output(0)
        for value, parameter in zip(graph.inputs, parameters, strict=True)
    }
    for node in graph.nodes:
        op = node.op
        if isinstance(op, Parameter):
            continue
        if isinstance(op, Constant):
            made = ov.op.Constant(_tensor(op.array), shared_memory=False)
        elif op.version is None or op.bodies:
            raise UnsupportedError(f"{node} cannot be handed to OpenVINO")
        else:
            arguments = [ports[value] for value in node.inputs]
            made = _factory(first_opset(type(op))).create(op.name, arguments, _attributes(node))
        ports.update(zip(node.outputs, made.outputs(), strict=False))
    return ov.Model([ov.op.Result(ports[value]) for value in graph.outputs], parameters)


def _attributes(node: Node) -> dict[str, Any]:
    attributes = node.op.attributes
    if isinstance(node.op, Windowed):
        rank = node.outputs[0].type.ndim - 2
        if node.op.auto_pad == "notset":
            attributes["auto_pad"] = "explicit"
        for name in attributes.keys() & _NEUTRAL:
            attributes[name] = node.op.per_axis(name, rank, _NEUTRAL[name])

    def plain(value: Any) -> Any:
        if isinstance(value, np.dtype):
            return dtypes.name(value)
        return list(value) if isinstance(value, tuple) else value

    return {_SPELLINGS.get(k, k): plain(v) for k, v in attributes.items() if v is not None}


def _type(dtype: DType) -> Any:
    name = dtypes.name(dtype)
    if dtypes.bits(dtype) < 8 or not hasattr(_openvino().Type, name):
        raise UnsupportedError(f"{name} cannot be handed to OpenVINO")
    return getattr(_openvino().Type, name)


def _tensor(array: NDArray[Any]) -> Any:
    ov = _openvino()
    tensor = ov.Tensor(_type(array.dtype), ov.Shape(array.shape))
    tensor.data.view(array.dtype)[...] = array
    return tensor


def _array(tensor: Any) -> NDArray[Any]:
    # It hands out bfloat16 under the name of float16.
    return np.array(tensor.data.view(dtypes.as_dtype(tensor.element_type.to_string())))
