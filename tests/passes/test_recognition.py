import math

import numpy as np
import pytest

from opweave import ops
from tests.passes.checks import body, op_names, optimized, weight

x = ops.parameter(["batch", 4, 6], name="x")
ROOT_2, SLOPE = math.sqrt(2), math.sqrt(2 / math.pi)


def mean(value, axis=-1):
    return ops.reduce_mean(value, [axis], keep_dims=True)


centred = x - mean(x)
variance = mean(centred**2)
inverse = (mean(ops.squared_difference(x, mean(x))) + 0.25) ** -0.5

SPELLINGS = {
    "Gelu-7(%x)": [
        x * (ops.erf(x / ROOT_2) + 1) * 0.5,
        0.5 * x * (1 + ops.erf(x * 0.70710678)),
        x * ((1 + ops.erf(x / ROOT_2)) / 2),
        x * (0.5 + 0.5 * ops.erf(x / ROOT_2)),
    ],
    "Gelu-7(%x, approximation_mode=tanh)": [
        0.5 * x * (1 + ops.tanh(SLOPE * (x + 0.044715 * x**3))),
        0.5 * (x * (1 + ops.tanh(SLOPE * (x + 0.044715 * (x * (x * x)))))),
        0.5 * x * (1 + ops.tanh(x * 0.7978845608 * (1 + 0.044715 * x * x))),
        x * (0.5 * (1 + ops.tanh(SLOPE * (x + 0.044715 * x * x * x)))),
    ],
    "Swish-4(%x)": [ops.sigmoid(x) * x],
    "Swish-4(%x, 1.5)": [x * ops.sigmoid(1.5 * x)],
    "HSwish-4(%x)": [
        x * ops.clamp(x + 3, 0, 6) / 6,
        x * (ops.clamp(x + 3, 0, 6) * 0.16666667),
        x * ops.hard_sigmoid(x, 1 / 6, 0.5),
        ops.hsigmoid(x) * x,
    ],
    "MVN-6(%x, [-1], eps=0.25)": [
        centred / ops.sqrt(variance + 0.25),
        centred * (1 / ops.sqrt(mean(centred * centred, 2) + 0.25)),
        (x - mean(x)) * inverse,
        x * inverse + -mean(x) * inverse,
    ],
    "MVN-6(%x, [-1], eps=0.25, eps_mode=outside_sqrt)": [centred / (ops.sqrt(variance) + 0.25)],
}


@pytest.mark.parametrize(
    ("fused", "spelling"), [(fused, each) for fused, group in SPELLINGS.items() for each in group]
)
def test_a_decomposed_layer_is_recognised(fused, spelling):
    assert body(optimized([x], spelling)) == [f"%0: f32[batch,4,6] = {fused}"]


def test_the_layer_norm_of_keras_is_recognised():
    gain = inverse * weight(6)
    graph = optimized([x], x * gain + (weight(1, 6) - mean(x) * gain))
    assert op_names(graph) == ["MVN", "Multiply", "Add"]


@pytest.mark.parametrize(
    "outputs",
    [
        [x * (ops.erf(x / 1.414) + 1) * 0.5],
        [x * (ops.erf(-x / ROOT_2) + 1) * 0.5],
        [x * (ops.erf(x / ROOT_2) + 1) * np.full((1, 1, 1, 1), 0.5, np.float32)],
        [x * ops.sigmoid(x * ops.constant(1.5, trainable=True))],
        [x * ops.clamp(x + 3, 0, 5) / 6],
        [centred / ops.sqrt(mean(centred**2, 1) + 0.25)],
        [centred / ops.sqrt(variance + 0.25), variance],
    ],
)
def test_a_near_miss_is_left_alone(outputs):
    assert not {"Gelu", "Swish", "HSwish", "MVN"} & set(op_names(optimized([x], *outputs)))


q, k, v = (ops.parameter(["batch", 2, "seq", 4], name=name) for name in "qkv")
bias = ops.parameter(["batch", 1, 1, "seq"], name="bias")
logits = ops.matmul(q, k, transpose_b=True)
k_t = ops.transpose(k, [0, 1, 3, 2])


def attended(scores, axis=-1):
    return optimized([q, k, v, bias], ops.softmax(scores, axis) @ v)


@pytest.mark.parametrize(
    ("scores", "arguments"),
    [
        (logits / 2, ""),
        ((q * 0.5**0.5) @ (k_t * 0.5**0.5), ""),
        (logits, ", 0.0, 1.0"),
        (bias + (q @ k_t) * 0.25, ", %bias, 0.25"),
        (ops.matmul(q * 0.5, k, transpose_b=True) + bias, ", %bias"),
    ],
)
def test_attention_is_recognised(scores, arguments):
    assert body(attended(scores)) == [
        f"%0: f32[batch,2,seq,4] = ScaledDotProductAttention-13(%q, %k, %v{arguments})"
    ]


def test_a_mask_that_selects_minus_infinity_becomes_a_boolean_one():
    fused = ["Less", "ScaledDotProductAttention"]
    assert op_names(attended(ops.select(bias < 3, logits, -np.inf))) == fused
    assert op_names(attended(ops.select(bias < -3, -np.inf, logits)))[-1] == fused[-1]


def test_attention_is_recognised_through_the_merged_batch_axes_of_torch():
    def bmm(a, b, shape):
        a, b = (ops.reshape(each, [6, *each.shape[2:]]) for each in (a, b))
        return ops.reshape(a @ b, shape)

    a, b = ops.parameter([2, 3, 5, 4]), ops.parameter([2, 3, 4, 5])
    weights = ops.softmax(bmm(a, b, [2, 3, 5, 5]) * 0.5, -1)
    graph = optimized([a, b], bmm(weights, a, [2, 3, 5, 4]))
    assert op_names(graph) == ["Transpose", "ScaledDotProductAttention"]
    assert "Reshape" in op_names(optimized([a, b], bmm(a, b, [3, 2, 5, 5])))


def test_other_softmaxes_are_not_attention():
    assert "Softmax" in op_names(attended(logits, axis=2))
    assert "Softmax" in op_names(attended(ops.select(bias < 3, logits, -1e4)))


def test_a_fill_that_enlarges_the_scores_is_not_attention():
    x = ops.parameter([1, 4, 4])
    scores = ops.select(np.tri(4, dtype=bool), x @ x, np.full((2, 4, 4), -np.inf, np.float32))
    assert "Softmax" in op_names(optimized([x], ops.softmax(scores, -1) @ x))
