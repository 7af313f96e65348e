"""Whole models' gradients, with respect to inputs and weights, agree with finite differences."""

import jax
import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave.ir import Constant, Node
from opweave_jax import lower
from tests.corpus import corpus_file
from tests.formats.circle.cases import ints, real
from tests.formats.circle.control_cases import Program, accumulate, collecting_loop
from tests.formats.circle.maker import const, single, table
from tests.formats.circle.recurrent_cases import BATCH, TANH, lstm_weights, sequence

STEP = 1e-7


def in_double_precision(graph):
    """Differences in float32 would need steps so long that they cross the kinks of a ReLU."""

    def visit(node, inputs):
        if isinstance(node.op, Constant) and node.outputs[0].dtype == np.float32:
            op = node.op.replace(value=node.op.array.astype(np.float64))
            return Node(op, name=node.name).outputs
        if node.op.name == "Parameter" and node.outputs[0].dtype == np.float32:
            return [ops.parameter(node.outputs[0].shape, np.float64, name=node.name)]
        bodies = {
            field: in_double_precision(body)
            for field, body in vars(node.op).items()
            if isinstance(body, ow.Graph)
        }
        return Node(node.op.replace(**bodies), inputs, node.name).outputs if bodies else None

    return graph.rebuild(visit)


def assert_gradients_agree(graph, frames=1):
    """Each input and each weight is moved in a random direction of its own."""
    rng, model, exact = np.random.default_rng(0), lower(graph), lower(in_double_precision(graph))
    shapes = [[size if isinstance(size, int) else 1 for size in x.shape] for x in graph.inputs]
    inputs = [rng.random((frames, *shape), np.float32) for shape in shapes]
    mixes = [rng.normal(size=y.shape).astype(y.dtype) for y in model(*(x[0] for x in inputs))]

    def loss(model, point):
        """The last frame's outputs depend on the earlier frames through the state alone."""
        (params, inputs), state = point, None
        for arrays in zip(*inputs, strict=True):
            outputs = model.apply(params, *arrays, state=state)
            state = outputs.state or None
        return sum((y * mix).sum() for y, mix in zip(outputs, mixes, strict=True))

    point = dict(model.params), inputs
    assert model.params
    gradients = jax.tree.leaves_with_path(jax.jit(jax.grad(lambda p: loss(model, p)))(point))
    leaves, structure = jax.tree.flatten(jax.tree.map(lambda x: np.asarray(x, np.float64), point))
    largest = max(np.linalg.norm(gradient) for _, gradient in gradients)
    assert largest > 0
    for i, (path, gradient) in enumerate(gradients):
        direction = rng.normal(size=gradient.shape)
        with jax.enable_x64(True):
            ahead, behind = (
                float(loss(exact, structure.unflatten([*leaves[:i], moved, *leaves[i + 1 :]])))
                for moved in (leaves[i] + STEP * direction, leaves[i] - STEP * direction)
            )
        error = np.vdot(gradient, direction) - (ahead - behind) / (2 * STEP)
        assert abs(error) <= 1e-3 * np.linalg.norm(gradient) + 1e-6 * largest, path


@pytest.mark.parametrize(
    ("name", "frames"),
    [
        ("tflite/tflm_hello_world_f32.tflite", 1),
        ("tflite/tflm_mnist_lstm_f32.tflite", 2),
        ("tflite/dtln_1_2020_f32.tflite", 1),
        pytest.param("tflite/mlperf_resnet_f32.tflite", 1, marks=pytest.mark.slow),
        ("circle/tico_attention_rmsnorm.circle", 1),
        ("circle/tico_convnet.circle", 1),
        pytest.param("circle/tico_instance_norm.circle", 1, marks=pytest.mark.slow),
        pytest.param("tflite/ops/aeq_sdpa_composite.tflite", 1, marks=pytest.mark.slow),
        pytest.param("tflite/mlperf_vww_f32.tflite", 1, marks=pytest.mark.slow),
    ],
)
def test_a_real_model_s_gradients(name, frames):
    assert_gradients_agree(ow.load(corpus_file(name)), frames)


def test_gradients_pass_through_a_convolution_an_lstm_loops_a_branch_and_state(tmp_path):
    p = Program()
    p.initially(total=real(3) / 9)
    window = {"options": "Conv2D", "strideH": 1, "strideW": 1, "fusedActivationFunction": 1}
    x = p.input([*sequence(time_major=False).shape, 2])
    x = p.apply("CONV_2D", x, const(real(1, 2, 2, 2) / 3), const([0.5]), **window)
    x = p.apply("SQUEEZE", x, options="Squeeze", squeezeDims=[3])
    weights, states = lstm_weights("peepholes projection offset")
    states = [p.tensor(shape, isVariable=True) for shape in states]
    options = table("UnidirectionalSequenceLSTMOptions", fusedActivationFunction=TANH)
    inputs = [x, *weights, *states]
    x = p.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [p.tensor()], options)
    x = p.apply("RESHAPE", x, const([4, 2 * BATCH]))
    x = p.apply("FULLY_CONNECTED", x, const(real(3, 2 * BATCH)), shape=[4, 3])
    rows, last = collecting_loop(p, x)
    (last,) = p.repeat(p.constant(ints(2)), lambda _, y: accumulate(p, "total", y), last)
    # The branch that is not taken would give NaN.
    square = p.same("MUL", last, last)
    flag = p.apply("LESS", p.apply("SUM", square, const([0])), const(0.0), dtype=bool)
    (y,) = p.either(flag, lambda y: [p.same("SQRT", p.same("NEG", y))], lambda y: [y], square)
    assert_gradients_agree(ow.load(p.returns(rows, y).save(tmp_path)), frames=2)


def test_an_l2_pool_over_zeros_has_no_nan_in_its_gradient(tmp_path):
    options = table("Pool2DOptions", strideH=1, strideW=2, filterHeight=1, filterWidth=2)
    maker, (x,) = single("L2_POOL_2D", [np.float32([0, 0, 1, 7]).reshape(1, 1, 4, 1)], options)
    model = lower(ow.load(maker.save(tmp_path)))
    np.testing.assert_allclose(
        jax.grad(lambda x: model(x)[0].sum())(x).ravel(), [0, 0, 0.1, 0.7], 1e-6
    )
