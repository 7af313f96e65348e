"""Putting new weights into a copy of an IR file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opweave.errors import ValidationError
from opweave.formats.atomic import replacing
from opweave.formats.loading import ReadOptions, reading
from opweave.formats.openvino import markup, storage
from opweave.formats.openvino.reader import Reader
from opweave.formats.updates import new_constants


def write_back(source: Path, params: Mapping[str, Any], target: Path) -> None:
    """Weights are replaced where they lie. One that shares its bytes moves to the file's end."""
    weights_path = storage.weights_path_for_writing(target)
    with reading(source.stat().st_size):
        reader = Reader(source, ReadOptions(), whole=True)
        graph = reader.graph()
    contents = new_constants(graph, params)
    spans = [storage.Blob.of(layers[0]) for layers in reader.constants.values()]
    starts = np.array([blob.offset if blob.size else 0 for blob in spans], np.int64)
    ends = starts + [blob.size for blob in spans]

    with replacing(weights_path, target) as (weights, xml):
        if reader.weights.path.exists():
            weights.write(reader.weights.bytes.data)
        has_moved = False
        for value, array in contents.items():
            layers = reader.constants[value]
            encoding, _, offset, size = storage.Blob.of(layers[0])
            try:
                raw = encoding.pack(array)
            except ValidationError as error:
                raise error.at(layers[0]) from None
            if np.array_equal(raw, reader.weights.bytes[offset : offset + size]):
                continue
            if np.count_nonzero((starts < offset + size) & (ends > offset)) == 1:
                weights.seek(offset)
                weights.write(raw.data)
            else:
                offset, has_moved = storage.append(weights, raw), True
                for layer in layers:
                    layer.data["offset"] = str(offset)
        if has_moved:
            markup.dump(reader.root, xml)
        else:
            xml.write(reader.content)
