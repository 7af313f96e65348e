"""Putting new weights into a copy of an ONNX file."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from google.protobuf.message import Message
from numpy.typing import NDArray
from onnx import AttributeProto, TensorProto, numpy_helper

from opweave.formats.atomic import replacing
from opweave.formats.loading import ReadOptions, reading
from opweave.formats.onnx.model import parsed
from opweave.formats.onnx.reader import Reader
from opweave.formats.requantizing import constants_at_fixed_scales

_ALIGNMENT = 64


def write_back(source: Path, params: Mapping[str, Any], target: Path) -> None:
    """All but the weights stays as it is. External data goes to one file, `target` plus `.data`."""
    model = parsed(source)
    reader = Reader(model, source, ReadOptions())
    with reading(source.stat().st_size):
        graph = reader.read()
    contents, stored = constants_at_fixed_scales(graph, params), reader.stored
    moved: dict[int, NDArray[Any]] = {}
    for value, array in contents.items():
        place = stored[value.name]
        if isinstance(place, AttributeProto):
            _fill_attribute(place, array)
        elif isinstance(place, TensorProto) and place.data_location == TensorProto.EXTERNAL:
            moved[id(place)] = array
        elif isinstance(place, TensorProto):
            for field in "float_data", "double_data", "int32_data", "int64_data", "uint64_data":
                place.ClearField(field)
            place.raw_data = _raw(array)

    external = [each for each in _tensors(model) if each.data_location == TensorProto.EXTERNAL]
    data = target.with_name(f"{target.name}.data")
    paths = [data, target] if external else [target]
    with replacing(*paths) as files:
        for tensor in external:
            new = moved.get(id(tensor))
            raw = reader.storage.raw(tensor).data if new is None else _raw(new)
            files[0].write(bytes(-files[0].tell() % _ALIGNMENT))
            del tensor.external_data[:]
            where = {"location": data.name, "offset": files[0].tell(), "length": len(raw)}
            for key, entry in where.items():
                tensor.external_data.add(key=key, value=str(entry))
            files[0].write(raw)
        files[-1].write(model.SerializeToString())


def _raw(array: NDArray[Any]) -> bytes:
    return bytes(numpy_helper.from_array(array).raw_data)


def _fill_attribute(attribute: AttributeProto, array: NDArray[Any]) -> None:
    if array.ndim:
        attribute.floats[:] = array.tolist()
    else:
        attribute.f = array.item()


def _tensors(message: Message) -> Iterator[TensorProto]:
    """Every tensor, wherever in a model it lies."""
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from [part] if isinstance(part, TensorProto) else _tensors(part)
