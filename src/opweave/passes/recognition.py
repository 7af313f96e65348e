"""Rules that recognise layers which an exporter has taken apart.

None applies if something else reads a part, because fusing would then compute that part twice.
"""

import math
from typing import Any

import numpy as np

from opweave import ops
from opweave.ir import Shape, Value, normalize_axes
from opweave.passes.chains import same_shape
from opweave.passes.no_ops import is_no_weight, leaves_shape
from opweave.pattern import (
    Label,
    Match,
    Optional,
    Or,
    Pattern,
    True_,
    equals,
    has_dtype,
    is_close,
    is_constant,
    rule,
    single_use,
)

_x = Label("x", where=has_dtype("float"))


def _number(number: float) -> Pattern:
    """Exporters round such numbers as `sqrt(2)`, but have no cause to round 3 or 0.5."""
    return True_(is_close(number, 0 if (2.0 * number).is_integer() else 2) & is_no_weight)


def _any_number(name: str) -> Pattern:
    return Label(name, where=is_constant & (lambda value: value.shape.size == 1) & is_no_weight)


def _float(value: Value) -> float:
    return float(value.type.numbers[0])


def _times(a: Pattern, number: float) -> Pattern:
    return Or(a * _number(number), a / _number(1 / number))


def _product(a: Pattern, b: Pattern, number: float) -> Pattern:
    """`a * b * number`, however it is bracketed."""
    return Or(_times(a * b, number), _times(a, number) * b, a * _times(b, number))


def _square(a: Pattern) -> Pattern:
    return Or(a * a, a ** _number(2))


def _keeps_rank(root: Value, x: Value) -> bool:
    """A constant of one element may still add axes by broadcasting."""
    return root.shape.rank == x.shape.rank is not None


def _gated(curve: Pattern) -> Pattern:
    """`x * (1 + curve) / 2`."""
    return Or(_product(_x, curve + _number(1), 0.5), _x * (_times(curve, 0.5) + _number(0.5)))


@rule(_gated(ops.erf(_times(_x, math.sqrt(0.5)))), exclusive=True)
def gelu_with_erf(root: Value, x: Value) -> Any:
    return ops.gelu(x, "erf") if _keeps_rank(root, x) else None


_SLOPE, _CUBIC = math.sqrt(2 / math.pi), 0.044715
_scaled_square = Or(_product(_x, _x, _CUBIC), _times(_x ** _number(2), _CUBIC))
_scaled_cube = Or(
    _times(_x ** _number(3), _CUBIC), _product(_square(_x), _x, _CUBIC), _scaled_square * _x
)
_cubic = Or(_times(_x + _scaled_cube, _SLOPE), _product(_x, _scaled_square + _number(1), _SLOPE))


@rule(_gated(ops.tanh(_cubic)), exclusive=True)
def gelu_with_tanh(root: Value, x: Value) -> Any:
    return ops.gelu(x, "tanh") if _keeps_rank(root, x) else None


@rule(_x * ops.sigmoid(Optional(_x * _any_number("beta"))), exclusive=True)
def swish(root: Value, x: Value, beta: Value | None) -> Any:
    if not _keeps_rank(root, x):
        return None
    return ops.swish(x) if beta is None else ops.swish(x, _float(beta))


_gate = Or(
    ops.hsigmoid(_x),
    ops.hard_sigmoid(_x, _number(1 / 6), _number(0.5)),
    ops.clamp(_times(_x, 1 / 6) + _number(0.5), 0, 1),
)


@rule(Or(_x * _gate, _product(_x, ops.clamp(_x + _number(3), 0, 6), 1 / 6)), exclusive=True)
def hswish(root: Value, x: Value) -> Any:
    return ops.hswish(x) if _keeps_rank(root, x) else None


_mean = ops.reduce_mean(_x, Label("axes", where=is_constant), keep_dims=True)
_centred = _x - _mean
_variance = ops.reduce_mean(
    Or(_square(_centred), ops.squared_difference(_x, _mean)),
    Label("variance_axes", where=is_constant),
    keep_dims=True,
)
_guarded = _variance + _any_number("eps")
_deviation = Or(
    ops.sqrt(_guarded), _guarded ** _number(0.5), ops.sqrt(_variance) + _any_number("outer_eps")
)
_inverse = Or(_number(1) / _deviation, _deviation ** _number(-1), _guarded ** _number(-0.5))
# Keras works out one gain and one offset, and applies them to the data as it came.
_gain = Label("gain", Optional(_inverse * Label("gamma")))
_offset = Or(Label("beta") - _mean * _gain, -_mean * _gain, -(_mean * _gain))


@rule(
    Or(_centred / _deviation, _centred * _gain, _x * _gain + _offset, _x * _gain - _mean * _gain),
    exclusive=True,
)
def layer_norm(match: Match, root: Value, x: Value, gamma: Value | None, beta: Value | None) -> Any:
    if not _keeps_rank(root, x):
        return None
    axes, variance_axes = (
        sorted(normalize_axes(match[name].type.numbers, x.type.ndim))
        for name in ("axes", "variance_axes")
    )
    if axes != variance_axes:
        return None
    mode, eps = ("inside_sqrt", "eps") if "eps" in match else ("outside_sqrt", "outer_eps")
    normal = ops.mvn(x, match["axes"], True, _float(match[eps]), mode)
    scaled = normal if gamma is None else normal * gamma
    return scaled if beta is None else scaled + beta


_merged = (ops.reshape(Label(name), True_()) for name in "ab")
_flat = Label("flat", ops.matmul(*_merged), where=single_use)


@rule(ops.reshape(Optional(_flat * _any_number("factor")).where(single_use), True_()))
def batched_product(root: Value, a: Value, b: Value, flat: Value, factor: Value | None) -> Any:
    """torch merges the batch axes around a matrix product, which would hide attention."""
    pairs = (*zip((a, b), flat.node.inputs, strict=True), (root, flat))
    if any((full.shape.rank or 0) < 3 or merged.shape.rank != 3 for full, merged in pairs):
        return None
    batch = root.shape[:-2]
    if not all(same_shape(full.shape, Shape(batch + merged.shape[1:])) for full, merged in pairs):
        return None
    product = flat.node.op(a, b)
    return product if factor is None else product * factor.type.numbers[0]


def _scaled(operand: Pattern, name: str) -> Pattern:
    return Or(
        operand * _any_number(f"{name}_factor"), operand / _any_number(f"{name}_divisor"), operand
    )


_logits = ops.matmul(_scaled(Label("query"), "query"), _scaled(Label("key"), "key"), False)
_scores = _scaled(Label("logits", _logits), "score")
_fill = Label("fill", where=equals(-math.inf))
_masked = Or(
    _scores + Label("mask"),
    ops.select(Label("mask"), _scores, _fill),
    ops.select(Label("hidden"), _fill, _scores),
    _scores,
)
_weights = Label("weights", ops.softmax(_masked), where=has_dtype("f32", "f64"))


@rule(ops.matmul(_weights, Label("value"), False, False), exclusive=True)
def attention(
    match: Match, query: Value, key: Value, value: Value, logits: Value, weights: Value
) -> Any:
    rank, mask = weights.shape.rank, match.bindings.get("mask") or match.bindings.get("hidden")
    if rank is None or rank < 3 or any(each.shape.rank != rank for each in (query, key, value)):
        return None
    if weights.node.op.attributes["axis"] % rank != rank - 1:
        return None
    if mask and not _suits(mask, logits):
        return None
    if "fill" in match and not leaves_shape(logits, match["fill"]):
        return None

    scale, limits = _total_scale(match), np.finfo(query.dtype)
    if not limits.tiny <= abs(scale) <= limits.max:
        return None
    if not logits.node.op.attributes["transpose_b"]:
        key = ops.transpose(key, [*range(rank - 2), rank - 1, rank - 2])
    if "hidden" in match:
        mask = ops.logical_not(mask)
    depth = query.shape[-1]
    is_usual = isinstance(depth, int) and abs(scale * depth**0.5 - 1) <= 2 * limits.eps
    if is_usual:
        return ops.scaled_dot_product_attention(query, key, value, mask)
    return ops.scaled_dot_product_attention(query, key, value, mask, float(scale))


def _total_scale(match: Match) -> np.float64:
    """The product of all that `_scaled` has bound."""
    scale = np.float64(1)
    with np.errstate(all="ignore"):
        for name, number in match.bindings.items():
            if name.endswith("_factor"):
                scale *= _float(number)
            elif name.endswith("_divisor"):
                scale /= _float(number)
    return scale


def _suits(mask: Value, logits: Value) -> bool:
    """Whether a mask has axes for queries and keys, and is not known to enlarge the scores."""
    if mask.shape.rank is None or not 2 <= mask.shape.rank <= logits.type.ndim:
        return False
    pairs = zip(mask.shape[::-1], logits.shape[::-1], strict=False)
    return all(size == 1 or full != 1 for size, full in pairs)


RECOGNITIONS = (
    gelu_with_erf,
    gelu_with_tanh,
    swish,
    hswish,
    layer_norm,
    batched_product,
    attention,
)
