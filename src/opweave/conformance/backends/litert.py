"""Running a TFLite file on LiteRT."""

import struct
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.conformance.backends.files import FileBackend, Trace
from opweave.errors import UnsupportedError
from opweave.runtime.backends import chosen, installed

_RESOLVERS = {
    "reference": "BUILTIN_REF",
    "optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "xnnpack": "AUTO",
}
_OUTPUTS_SLOT = 8  # where a SubGraph's vtable has `outputs`


class LiteRT(FileBackend):
    """The `litert` backend, with its `reference`, `optimized` or `xnnpack` kernels."""

    takes = "TFLite files"

    def __init__(self, kernels: str = "reference") -> None:
        resolver = chosen(kernels, _RESOLVERS, "litert")
        self._litert = installed("ai_edge_litert.interpreter", "ai-edge-litert")
        self._resolver = self._litert.OpResolverType[resolver]

    def reads(self, path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(8)[4:] == b"TFL3"

    def run_file(
        self,
        path: Path,
        inputs: dict[str, NDArray[Any]],
        names: Collection[str],
        signature: str | None = None,
    ) -> Trace:
        from opweave.formats.circle.model import Model

        model = Model(path)
        entry = None if signature is None else model.signature(signature)
        number = entry.subgraph if entry else 0
        subgraph = model.subgraph(number)
        starts = [entry.inputs[name] for name in inputs] if entry else subgraph.inputs
        ends = [t for _, t in sorted(entry.outputs.items())] if entry else subgraph.outputs
        uses = Counter(tensor.name for tensor in subgraph.tensors)
        made = [t for operator in subgraph.operators for t in operator.outputs]
        inner = [t for t in made if t.name in names and uses[t.name] == 1 and _is_plain(t)]
        index = {tensor: i for i, tensor in enumerate(subgraph.tensors)}
        kept = [index[tensor] for tensor in dict.fromkeys([*subgraph.outputs, *inner])]
        fed = {index[tensor]: array for tensor, array in zip(starts, inputs.values(), strict=True)}
        try:
            found = self._invoke(_with_outputs(path.read_bytes(), number, kept), number, fed, kept)
        except (RuntimeError, ValueError) as error:
            raise UnsupportedError(f"LiteRT refuses the model: {error}") from None
        return Trace([found[index[t]] for t in ends], {t.name: found[index[t]] for t in inner})

    def _invoke(
        self, content: bytes, subgraph: int, fed: dict[int, NDArray[Any]], wanted: Sequence[int]
    ) -> dict[int, NDArray[Any]]:
        interpreter = self._litert.Interpreter(
            model_content=content, experimental_op_resolver_type=self._resolver, num_threads=1
        )
        # The public methods only reach the first subgraph, or a signature's own tensors.
        native = interpreter._interpreter
        for i, array in fed.items():
            if tuple(native.TensorSize(i, subgraph)) != array.shape:
                native.ResizeInputTensor(i, np.array(array.shape, np.int32), False, subgraph)
        native.AllocateTensors(subgraph)
        for i, array in fed.items():
            native.SetTensor(i, array, subgraph)
        native.Invoke(subgraph)

        def read(i: int) -> NDArray[Any]:
            shape = native.TensorSize(i, subgraph)
            if 0 in shape:  # an empty tensor has no memory to read
                return np.zeros(shape, native.TensorType(i, subgraph))
            return np.asarray(native.GetTensor(i, subgraph))

        return {i: read(i) for i in wanted}


def _is_plain(tensor: Any) -> bool:
    return tensor.type_name not in ("RESOURCE", "VARIANT", "STRING") and not tensor.is_complex


def _with_outputs(content: bytes, subgraph: int, tensors: Sequence[int]) -> bytes:
    """A copy of a model in which a subgraph has other outputs.

    LiteRT can be told to preserve all tensors, but not those inside a delegate such as XNNPACK.
    """
    from opweave.formats.circle.schema import generated

    table = generated("Model").GetRootAs(content).Subgraphs(subgraph)._tab
    field = table.Pos + table.Offset(_OUTPUTS_SLOT)
    patched = bytearray(content) + bytes(-len(content) % 4)
    struct.pack_into("<I", patched, field, len(patched) - field)
    return bytes(patched + struct.pack(f"<I{len(tensors)}i", len(tensors), *tensors))
