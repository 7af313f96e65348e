"""Where IR files, old ones above all, depart from the names and defaults of our ops."""

import re

from opweave.errors import UnsupportedError, ValidationError
from opweave.ir import DType, Op, dtypes, registry

LAYER_TYPES = {"Constant": "Const", "PRelu": "PReLU", "Relu": "ReLU", "Softmax": "SoftMax"}
"""How a file names an op. Reading ignores case."""

ATTRIBUTES = {"exclude_pad": "exclude-pad"}
"""How a file names a field."""

OLD_VALUES = {("auto_pad", "auto"): "same_upper"}
"""The present spelling of a field's value."""

DEFAULTS = {
    "DepthToSpace": {"mode": "blocks_first"},
    "Interpolate": {"mode": "nearest", "shape_calculation_mode": "sizes"},
    "NormalizeL2": {"eps_mode": "add"},
    "ROIAlign": {"mode": "avg"},
    "SpaceToDepth": {"mode": "blocks_first"},
}
"""What OpenVINO assumes of an attribute that a file leaves out and that our op requires."""

ONLY_VALUES = {"auto_broadcast.axis": "-1"}
"""Attributes that our ops lack, with the one value at which they change nothing."""

EXTENSION = "extension"
"""The `version` of a layer whose op is in no opset."""

_OP_NAMES = {layer_type: name for name, layer_type in LAYER_TYPES.items()}

# Files of 2020 label these with an opset that came before them.
_FIRST_OPSETS = {"MVN": 2, "ROIPooling": 2, "ReorgYolo": 2}
_OPSET_OF_EXPERIMENTS = 6

_PRECISIONS = {"boolean": "BOOL", "u1": "BIN", "f16": "FP16", "f32": "FP32", "f64": "FP64"}
_ELEMENT_TYPES = {precision.lower(): name for name, precision in _PRECISIONS.items()}


def find_op(layer_type: str, version: str) -> type[Op] | None:
    """The op that a layer's `type` and `version` stand for, if there is one."""
    name = _op_name(layer_type)
    if numbered := re.fullmatch(r"opset(\d{1,3})", version):
        opset = max(int(numbered[1]), _FIRST_OPSETS.get(name, 0))
        return registry.in_opset(name, opset) if opset <= registry.LATEST_OPSET else None
    found = registry.in_opset(name, _OPSET_OF_EXPERIMENTS)
    is_ours = found is not None and found.version is None
    return found if is_ours or version in (EXTENSION, "experimental") else None


def _op_name(layer_type: str) -> str:
    for name in (layer_type, _OP_NAMES.get(layer_type, "")):
        if registry.in_opset(name, registry.LATEST_OPSET):
            return name
    names = sorted({each.name for each in registry.op_classes()})
    by_spelling = {LAYER_TYPES.get(name, name).lower(): name for name in names}
    return layer_type if layer_type in names else by_spelling.get(layer_type.lower(), "")


def is_registered(op_class: type[Op]) -> bool:
    try:
        return registry.op_class(op_class.name, op_class.version) is op_class
    except UnsupportedError:
        return False


def is_standard(op_class: type[Op]) -> bool:
    """Whether an op is in one of OpenVINO's opsets. A mere subclass of one that is, is not."""
    return op_class.version is not None and is_registered(op_class)


def layer_version(op_class: type[Op]) -> str:
    return f"opset{registry.first_opset(op_class)}" if is_standard(op_class) else EXTENSION


def precision(dtype: DType) -> str:
    """An element type as a port spells it."""
    name = dtypes.name(dtype)
    return _PRECISIONS.get(name, name.upper())


def element_type(text: str) -> DType:
    """The type that a port or an attribute names, such as `FP32` or `f32`."""
    name = _ELEMENT_TYPES.get(text.lower(), text.lower())
    if not re.fullmatch(r"boolean|(b?f|i|u)\d\w*", name):
        raise ValidationError(f"{text!r:.80} is not an element type")
    dtype = dtypes.as_dtype(name)
    if dtypes.name(dtype) != name:  # NumPy reads f4 as float32
        raise ValidationError(f"{text!r} is not an element type")
    return dtype
