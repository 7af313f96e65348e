"""Inputs as people pass them work, in `evaluate` and in a lowered model alike."""

import functools
import pickle
import subprocess
import sys
import tracemalloc
from contextlib import nullcontext

import array_api_strict as strict
import jax.numpy as jnp
import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave.kernels import NumPyKernels
from opweave_jax import lower

both = pytest.mark.parametrize(
    "prepare",
    [lambda graph: functools.partial(ow.evaluate, graph), lower],
    ids=["evaluate", "lower"],
)


def doubler(dtype=np.float32, shape=(None,)):
    x = ops.parameter(shape, dtype, name="x")
    return ow.Graph([x], {"y": x + x})


@both
@pytest.mark.parametrize(
    "x",
    [
        [1, 2],
        (1.0, 2.0),
        np.array([1.0, 2.0]),
        np.array([2, 0, 1], np.float32)[::-2],
        np.array([1, 2], ">f4"),
        np.frombuffer(np.array([1, 2], np.float32).tobytes(), np.float32),
        jnp.array([1, 2], jnp.bfloat16),
    ],
    ids=["list", "tuple", "float64", "strided", "big-endian", "read-only", "jax-bfloat16"],
)
def test_any_ordinary_array_will_do(prepare, x):
    y = prepare(doubler())(x)["y"]
    assert (y.dtype, y.tolist()) == (np.float32, [2, 4])


@both
@pytest.mark.parametrize(
    ("dtype", "x", "message"),
    [
        ("i32", np.ones(2, np.float32), "input 'x': must be i32, but is f32"),
        ("i32", [0.5], "must be i32, but is f64"),
        ("f32", np.ones(2, np.int32), "must be f32, but is i32"),
        ("i8", np.array([200]), "cannot hold values from 200 to 200"),
        ("u8", jnp.array([-1]), "fit in u8|cannot hold"),
        ("f32", ["a"], "expected a value or real numbers"),
    ],
)
def test_a_cast_that_changes_the_kind_or_wraps_is_an_error(prepare, dtype, x, message):
    with pytest.raises(ow.EvaluationError, match=message):
        prepare(doubler(dtype))(x)


@both
def test_inputs_go_by_position_or_by_name(prepare):
    a, b = ops.parameter(["n"], name="a"), ops.parameter(["n"], name="b")
    run = prepare(ow.Graph([a, b], [a - b]))
    assert run([3], [1])[0] == run({"b": [1], "a": [3]})[0] == 2
    with pytest.raises(ow.EvaluationError, match="'b' is missing and 'c' is not one of them"):
        run({"a": [3], "c": [1]})
    with pytest.raises(ow.EvaluationError, match="but 1 were given"):
        run([3])
    with pytest.raises(ow.EvaluationError, match="'n' is 2 in input 'a', but 1 in input 'b'"):
        run([1, 2], [1])


@both
def test_a_shape_that_does_not_fit_is_named(prepare):
    with pytest.raises(ow.EvaluationError, match=r"'x' must have shape \[1\.\.2\], but has \[3\]"):
        prepare(doubler(shape=[(1, 2)]))([1, 2, 3])
    x = ops.parameter([None])
    with pytest.raises(ow.EvaluationError, match=r"Reshape-1 'fold': cannot reshape \[3\]"):
        prepare(ow.Graph([x], [ops.reshape(x, [2, -1], name="fold")]))([1, 2, 3])


def test_results_share_no_memory_with_inputs_or_constants():
    x, data = ops.parameter([2]), np.zeros(2, np.float32)
    graph = ow.Graph([x], [x, ops.reshape(x, [2, 1]), ops.constant([1.0, 2.0])])
    for result in ow.evaluate(graph, data):
        result[...] = 7
    assert data.tolist() == [0, 0]
    assert data.flags.writeable
    assert ow.evaluate(graph, data)[2].tolist() == [1, 2]


def test_results_stay_in_their_library_and_on_their_device():
    device = strict.Device("device1")
    x = ops.parameter([None])
    graph = ow.Graph([x], [x * [2.0], ops.shape_of(x), ops.constant([1])])
    for result in ow.evaluate(graph, strict.ones(2, dtype=strict.float32, device=device)):
        assert result.device == device


def test_torch_tensors_keep_their_autograd():
    torch = pytest.importorskip("torch")
    x = torch.ones(2, requires_grad=True)
    ow.evaluate(doubler(), x)[0].sum().backward()
    assert x.grad.tolist() == [2, 2]
    assert isinstance(ow.evaluate(doubler(), [1], xp=torch)[0], torch.Tensor)


def test_two_libraries_in_one_call_are_refused():
    a, b = ops.parameter([1]), ops.parameter([1])
    with pytest.raises(ow.EvaluationError, match=r"array_api_strict and jax\.numpy"):
        ow.evaluate(ow.Graph([a, b], [a + b]), jnp.ones(1), strict.ones(1))


def test_outputs_pickle_and_name_a_wrong_key():
    outputs = pickle.loads(pickle.dumps(ow.evaluate(doubler(), [1])))
    assert list(outputs.keys()) == ["y"]
    with pytest.raises(KeyError, match=r"the outputs are \['y'\]"):
        outputs["z"]


def test_dead_values_are_freed():
    x = y = ops.parameter([2**18])
    for _ in range(30):
        y = ops.tanh(y)
    graph, data = ow.Graph([x], [y]), np.ones(2**18, np.float32)
    ow.evaluate(graph, data)
    tracemalloc.start()
    ow.evaluate(graph, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * data.nbytes


def test_importing_opweave_loads_nothing_heavy():
    code = "import sys, opweave; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {"jax", "ml_dtypes", "scipy", "onnx", "circle_schema", "hypothesis", "rich", "click"}
    assert not heavy & set(loaded.stdout.split())


def test_an_unpickled_array_keeps_its_bits_in_another_library():
    x = ops.parameter([1], np.int64)
    large = pickle.loads(pickle.dumps(np.array([2**40 + 1])))
    assert int(ow.evaluate(ow.Graph([x], [x + 1]), large, xp=strict)[0][0]) == 2**40 + 2


def test_changing_one_result_changes_no_other():
    x = ops.parameter([2])
    total = ops.read_value(np.zeros(2, np.float32), "total") + x
    graph = ow.Graph([x], [total, ops.reshape(total, [2, 1])], sinks=[ops.assign(total, "total")])
    outputs = ow.evaluate(graph, [1, 2])
    outputs[0][:] = 0
    assert outputs[1].ravel().tolist() == outputs.state["total"].tolist() == [1, 2]


def test_sizes_that_recur_leave_no_shape_arithmetic_to_do(monkeypatch):
    steps = []
    monkeypatch.setattr(NumPyKernels, "step", lambda _, node: nullcontext(steps.append(node)))
    x = ops.parameter([None, None])
    graph = ow.Graph([x], [ops.reshape(x, ops.gather(ops.shape_of(x), [1, 0], 0))])
    for shape, count in ((2, 3), 3), ((4, 1), 3), ((2, 3), 1), ((4, 1), 1):
        steps.clear()
        assert ow.evaluate(graph, np.ones(shape))[0].shape == shape[::-1]
        assert len(steps) == count


def test_sizes_that_break_a_rule_do_so_every_time():
    x = ops.parameter([None])
    graph = ow.Graph([x], [ops.reshape(x, [2, -1], name="pairs")])
    for _ in range(3):
        with pytest.raises(ow.EvaluationError, match="Reshape-1 'pairs': cannot reshape"):
            ow.evaluate(graph, [1, 2, 3])
