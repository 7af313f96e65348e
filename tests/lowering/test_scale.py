"""The model under JAX's own machinery for many devices, export and caching."""

import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax import export
from numpy.testing import assert_allclose

import opweave as ow
from opweave import ops
from opweave_jax import lower
from tests.lowering.network import examples, network

ROOT = Path(__file__).parents[2]


def start(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)


def outputs_of(*processes):
    try:
        return [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_training_on_eight_devices_agrees_with_one():
    (said,) = outputs_of(start("-m", "tests.lowering.parallel_training"))
    assert "agreed on 8 devices" in said


def test_training_across_two_processes_agrees_with_one():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    processes = [start("-m", "tests.lowering.parallel_training", address, i) for i in range(2)]
    assert all("agreed on 2 devices" in said for said in outputs_of(*processes))


def exported(*platforms):
    model, (batch,) = lower(network()), export.symbolic_shape("batch")
    types = [jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype) for x in examples(1)]
    return export.export(jax.jit(lambda *x: model(*x)[0]), platforms=platforms)(*types)


def test_an_export_runs_at_any_batch_without_opweave(tmp_path):
    (tmp_path / "model").write_bytes(exported("cpu", "cuda", "tpu").serialize(vjp_order=1))
    for count in 1, 5:
        np.savez(tmp_path / f"{count}.npz", *examples(count))
    program = """
import pathlib, sys
sys.modules["opweave"] = sys.modules["opweave_jax"] = None
import jax, numpy as np
folder = pathlib.Path(sys.argv[1])
model = jax.export.deserialize(bytearray((folder / "model").read_bytes()))
for count in 1, 5:
    inputs = np.load(folder / f"{count}.npz").values()
    np.save(folder / f"{count}.npy", model.call(*inputs))
np.save(folder / "gradient.npy", jax.grad(lambda *x: model.call(*x)[0, 0])(*inputs))
"""
    outputs_of(start("-c", program, tmp_path))
    for count in 1, 5:
        expected = ow.evaluate(network(), *examples(count))[0]
        assert_allclose(np.load(tmp_path / f"{count}.npy"), expected, atol=1e-4)
    model = lower(network())
    gradient = jax.grad(lambda *x: model(*x)[0][0, 0])(*examples(5))
    assert_allclose(np.load(tmp_path / "gradient.npy"), gradient, atol=1e-4)


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_only_accelerators_are_given_a_grouped_convolution(platform):
    assert ("feature_group_count = 8" in exported(platform).mlir_module()) == (platform != "cpu")


def test_a_symbolic_size_that_an_op_cannot_take_is_refused_by_name():
    x = ops.parameter(["n"])
    model = lower(ow.Graph([x], [ops.reshape(x, [4], name="square")]))
    with pytest.raises(ow.UnsupportedError, match=r"'square'.*needs a fixed size"):
        jax.eval_shape(model, jax.ShapeDtypeStruct(export.symbolic_shape("n"), np.float32))


def test_a_second_process_finds_the_program_in_the_persistent_cache(tmp_path):
    program = """
import sys, jax
import opweave as ow
from opweave_jax import lower
from tests.lowering.network import examples, network
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.monitoring.register_event_listener(lambda event, **_: print(event))
for _ in range(int(sys.argv[2])):
    network()  # so that the nodes are numbered differently
lower(network())(*examples(2))
"""
    first, second = (outputs_of(start("-c", program, tmp_path, i))[0] for i in range(2))
    assert "cache_misses" in first
    assert "cache_hits" in second
    assert "cache_misses" not in second


def test_one_row_meets_a_symbolic_number_of_others():
    query, keys = ops.parameter([1, 4]), ops.parameter(["count", 4])
    model = lower(ow.Graph([query, keys], [ops.matmul(query, keys, transpose_b=True)]))
    rows = np.arange(12, dtype=np.float32).reshape(3, 4)
    any_count = jax.ShapeDtypeStruct(export.symbolic_shape("count, 4"), np.float32)
    saved = export.export(jax.jit(lambda *xs: model(*xs)[0]))(rows[:1], any_count)
    assert saved.call(rows[:1], rows).tolist() == [[14, 38, 62]]
