"""The `pre-process` element of old files: a mean to subtract from each channel of one input."""

import math
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from opweave import limits, ops
from opweave.errors import FormatError
from opweave.formats.importing import converted
from opweave.formats.openvino import markup
from opweave.formats.openvino.document import Layer
from opweave.formats.openvino.storage import Blob, Encoding, WeightsFile
from opweave.ir import Deferred, Shape, Value, dtypes, name_scope


def centred(
    section: Element, inputs: Mapping[Layer, Value], weights: WeightsFile
) -> dict[Layer, Value]:
    """The inputs as the layers get them."""
    channels = section.findall("channel")
    if all(channel.find("mean") is None for channel in channels):
        return dict(inputs)
    name = section.get("reference-layer-name", "").strip()
    layer = next((each for each in inputs if name in ("", each.name)), None)
    if layer is None:
        raise FormatError(f"there is no input {name!r}")
    data = inputs[layer]
    # Only an input of rank 3 has no batch before its channels.
    count, *sizes = data.shape if data.type.ndim == 3 else data.shape[1:] or [0]
    numbers = [markup.get_integer(each, "id", i) for i, each in enumerate(channels)]
    means = {number: each.find("mean") for number, each in zip(numbers, channels, strict=True)}
    in_order = [mean for i in range(len(channels)) if (mean := means.get(i)) is not None]
    if not count == len(channels) == len(in_order):
        raise FormatError(f"needs one mean for each channel of {data.type}")
    encoding = Encoding.named(section.get("mean-precision", dtypes.name(data.dtype)))
    planes = [_plane(mean, sizes, encoding, weights) for mean in in_order]
    if len({plane.shape for plane in planes}) > 1:
        raise FormatError("the means must be all numbers or all images")
    with name_scope(f"{layer.name}/mean"):
        mean = ops.constant(np.stack(planes), encoding.dtype, trainable=False)
        return {**inputs, layer: data - converted(mean, data.dtype)}


def _plane(
    mean: Element, sizes: list[Any], encoding: Encoding, weights: WeightsFile
) -> NDArray[Any]:
    """One number, or one for each place in the channel."""
    if (text := mean.get("value")) is not None:
        try:
            return np.full([1] * len(sizes), float(text))
        except ValueError:
            raise FormatError(f"a mean must be a number, but is {text!r:.80}") from None
    offset, size = markup.get_integer(mean, "offset"), markup.get_integer(mean, "size")
    fits = Shape(sizes).is_static and 0 < math.prod(sizes) * encoding.bits == size * 8
    if offset < 0 or not fits:
        raise FormatError(f"{size} bytes at offset {offset} are no {encoding.name} mean of {sizes}")
    limits.spend_bytes(size)  # every channel may name the same bytes
    contents = weights.contents(Blob(encoding, tuple(sizes), offset, size))
    return contents.decode() if isinstance(contents, Deferred) else contents
