"""What `compare` found, tensor by tensor."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opweave.conformance.case import Case
from opweave.conformance.pages import comparison_fragment
from opweave.conformance.scripts import save_cut
from opweave.conformance.target import name_of
from opweave.errors import ValidationError
from opweave.ir import Shape, TensorType, Value, dtypes
from opweave.markup import one_line
from opweave.runtime.backends import Backend

Verdict: TypeAlias = Literal["agrees", "born", "inherited", "fused"]
"""What became of a tensor.

- `born`: it differs, and would still differ if our layer were given the backend's inputs.
- `inherited`: it differs, but only because its layer's inputs do.
- `fused`: an output that only differs if the backend is not asked for what comes before it.
"""

MODEL_TOLERANCES = {"f64": 1e-9, "f32": 1e-4, "f16": 1e-2, "bf16": 5e-2}
"""How far a float may be off, relative to the largest element of its tensor."""

_MASKING = 1e30
"""Anything larger stands for an infinity, as in an attention mask, and sets no scale."""


class Deviation(NamedTuple):
    """How far one tensor is from another."""

    largest: float
    """Relative to the largest element for floats, and in steps for integers."""
    is_excessive: bool
    text: str

    @classmethod
    def between(
        cls, theirs: NDArray[Any], ours: NDArray[Any], tolerance: float | None, steps: int
    ) -> Self:
        if theirs.shape != ours.shape:
            return cls(np.inf, True, f"shape {Shape(theirs.shape)}")
        if dtypes.is_float(ours.dtype):
            errors, unit = _relative_errors(theirs, ours), ""
            default = MODEL_TOLERANCES.get(dtypes.name(ours.dtype), 0)
            allowed = default if tolerance is None else tolerance
        else:
            # As Python's integers where float64 would not tell two of them apart.
            exact = object if max(theirs.itemsize, ours.itemsize) == 8 else np.float64
            errors = np.asarray(abs(theirs.astype(exact) - ours.astype(exact)), np.float64)
            allowed, unit = steps, " step" if errors.max(initial=0) == 1 else " steps"
        largest, count = float(errors.max(initial=0)), np.count_nonzero(errors > allowed)
        where = f" ({count:,} of {ours.size:,})" if count else ""
        return cls(largest, bool(count), f"{largest:.3g}{unit}{where}" if largest else "0")


def _relative_errors(theirs: NDArray[Any], ours: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        a, b = theirs.astype(np.float64), ours.astype(np.float64)
        scale = np.max(abs(b), initial=0, where=abs(b) < _MASKING) or 1
        errors = np.nan_to_num(abs(a - b) / np.maximum(abs(b), scale), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, errors)


@dataclass(frozen=True, eq=False)
class Layer:
    """One tensor, as it is here and as the backend has it."""

    value: Value
    op: str
    """The main one of the ops that make up its layer."""
    verdict: Verdict
    error: Deviation
    own_error: Deviation | None = field(repr=False)
    """What is left when our layer is given the backend's inputs. Only known where they differ."""
    ours: NDArray[Any] = field(repr=False)
    theirs: NDArray[Any] = field(repr=False)
    case: Case | None = field(repr=False)
    """The layer alone, with the inputs that the backend gave it. Only made where they differ."""

    @property
    def name(self) -> str:
        return self.value.name

    def row(self) -> list[str]:
        """The cells that go under `Comparison.headings`."""
        type_ = TensorType(self.ours.dtype, self.ours.shape)
        own = self.own_error.text if self.own_error else ""
        return [self.name, self.op, str(type_), self.verdict, self.error.text, own]


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`. Its `layers` are in the order in which they are computed."""

    headings: ClassVar = ("tensor", "op", "type", "verdict", "error", "from this layer")

    model: str
    backend: str | Backend
    layers: Sequence[Layer]
    tolerance: float | None
    steps: int

    @property
    def agrees(self) -> bool:
        return self.first is None

    @property
    def first(self) -> Layer | None:
        """The first tensor that differs."""
        return next((layer for layer in self.layers if layer.verdict != "agrees"), None)

    def __getitem__(self, name: str) -> Layer:
        for layer in self.layers:
            if layer.name == name:
                return layer
        raise ValidationError(f"no tensor named {name!r} was compared")

    def cut(self, folder: str | os.PathLike[str], name: str | None = None) -> Path:
        """Save one differing layer, by default the first, as a small case. Returns its script."""
        layer = self.first if name is None else self[name]
        if layer is not None and layer.verdict == "fused":
            raise ValidationError(f"{layer.name!r} cannot be cut out: alone, its layer agrees")
        if layer is None or layer.case is None:
            raise ValidationError(
                "only a layer that differs, on inputs that suit it, can be cut out"
            )
        runtime = name_of(self.backend)
        return save_cut(Path(folder), layer.case, layer.theirs, runtime, self.tolerance, self.steps)

    def excerpt(self, most: int = 12) -> Sequence[Layer]:
        """The layers from just before the first difference, or else those that are furthest off."""
        if self.first is None:
            worst = sorted(self.layers, key=lambda layer: -layer.error.largest)[:most]
            return [layer for layer in self.layers if layer in worst]
        start = max(self.layers.index(self.first) - 2, 0)
        return self.layers[start : start + most]

    def __repr__(self) -> str:
        subject = f"{one_line(self.model)} against {name_of(self.backend)}"
        if (first := self.first) is None:
            return f"{subject}: all tensors agree ({len(self.layers)} compared)."
        counts = Counter(layer.verdict for layer in self.layers if layer.verdict != "agrees")
        kinds = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        return (
            f"{subject}: {counts.total()} of {len(self.layers)} tensors differ ({kinds}).\n"
            f"The first is {first.name!r}, off by {first.error.text}. {_CAUSES[first.verdict]}"
        )

    def _repr_html_(self) -> str:
        return comparison_fragment(self)


_CAUSES = {
    "born": "The difference is born there.",
    "inherited": "It has grown out of smaller differences before it.",
    "fused": "It only differs when the backend is free to fuse layers.",
}
