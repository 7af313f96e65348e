"""Running an ONNX file on onnxruntime."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from opweave.conformance.backends.files import FileBackend, Trace
from opweave.errors import UnsupportedError
from opweave.runtime.backends import chosen, installed

_LEVELS = {"optimized": "ORT_ENABLE_ALL", "unoptimized": "ORT_DISABLE_ALL"}
_FATAL_ONLY = 4  # it raises its errors as well as logging them


class OnnxRuntime(FileBackend):
    """The `onnxruntime` backend, on the CPU, with the graph `optimized` or `unoptimized`."""

    takes = "ONNX files"

    def __init__(self, level: str = "optimized") -> None:
        self._level = chosen(level, _LEVELS, "onnxruntime")
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it reports its use over the network
        self._ort = installed("onnxruntime", "onnxruntime")

    def reads(self, path: Path) -> bool:
        return path.suffix.lower() == ".onnx"

    def run_file(
        self,
        path: Path,
        inputs: dict[str, NDArray[Any]],
        names: Collection[str],
        signature: str | None = None,
    ) -> Trace:
        from opweave.formats.onnx.model import parsed

        model = parsed(path)
        ends = [each.name for each in model.graph.output]
        inner = [name for node in model.graph.node for name in node.output if name in names]
        for name in inner:
            if name not in ends:
                model.graph.output.add(name=name)
        options = self._ort.SessionOptions()
        options.graph_optimization_level = getattr(self._ort.GraphOptimizationLevel, self._level)
        options.log_severity_level = _FATAL_ONLY
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(path.resolve().parent)
        )
        try:
            session = self._ort.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
            results = session.run(None, inputs)
        except Exception as error:  # its errors have no base class of their own
            raise UnsupportedError(f"onnxruntime refuses the model: {error}") from None
        found = {each.name: y for each, y in zip(model.graph.output, results, strict=True)}
        tensors = {name: found[name] for name in inner if hasattr(found[name], "dtype")}
        return Trace([found[name] for name in ends], tensors)
