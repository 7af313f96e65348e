"""Writing weights back to a format whose quantized layers depend on their weights' scales."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.errors import ValidationError
from opweave.formats.updates import find_updates, new_constants
from opweave.ir import Graph, Value


def constants_at_fixed_scales(graph: Graph, params: Mapping[str, Any]) -> dict[Value, NDArray[Any]]:
    """As `new_constants`, but quantized weights become the very integers that `apply` uses."""
    updates = list(find_updates(graph, params))
    contents = new_constants(graph, {u.name: u.new for u in updates if not u.weight.is_quantized})
    saturated = []
    for name, weight, _, new in (each for each in updates if each.weight.is_quantized):
        if not np.isfinite(new).all():
            raise ValidationError(f"params[{name!r}]: is stored as integers, so must be finite")
        contents[weight.stored], count = weight.encode(new)
        if count:
            saturated.append(f"{count} of {new.size} in {name!r}")
    if saturated:
        message = "weights beyond the range of their scale were clipped, as model.apply clips them"
        warnings.warn(f"{message}: {', '.join(saturated)}", stacklevel=4)
    return contents
