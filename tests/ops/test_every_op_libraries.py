"""Every op gives NumPy's results on each other library, and leaves them on their device."""

import array_api_strict
import jax
import numpy as np
import pytest

import opweave as ow
from opweave.conformance.choices import ELEMENT_TYPES
from opweave.ir import dtypes
from opweave_jax import lower
from tests.ops.harness import (
    assert_agree,
    every_op,
    per_case,
    results,
    side_by_side,
    some_cases,
)


def all_but(*names):
    return [dtype for dtype in ELEMENT_TYPES if dtypes.name(dtype) not in names]


STRICT_TYPES = all_but("f16", "bf16")
TORCH_TYPES = all_but("u16", "u32", "u64")  # which it can store, but hardly compute with


def check_strict(case):
    xp = array_api_strict
    device = xp.Device("device1")
    outputs = ow.evaluate(case.graph, *(xp.asarray(x, device=device) for x in case.inputs), xp=xp)
    # A graph without inputs has no device to follow.
    assert all(out.device == device or not case.inputs for out in outputs)
    on_host = [np.from_dlpack(out.to_device(xp.Device("CPU_DEVICE"))) for out in outputs]
    assert_agree(on_host, results(case), case)


def check_torch(case):
    import torch

    def to_torch(x):
        narrow = dtypes.name(x.dtype) == "bf16"
        return torch.tensor(x.astype("f4")).bfloat16() if narrow else torch.tensor(x)

    def to_numpy(x):
        narrow = x.dtype == torch.bfloat16
        return x.float().numpy().astype(dtypes.as_dtype("bf16")) if narrow else x.numpy()

    outputs = ow.evaluate(case.graph, *map(to_torch, case.inputs), xp=torch)
    assert all(isinstance(out, torch.Tensor) for out in outputs)
    assert_agree([to_numpy(out) for out in outputs], results(case), case)


def check_eager_jax(case):
    with jax.enable_x64(True):
        inputs = [jax.device_put(x) for x in case.inputs]
    outputs = ow.evaluate(case.graph, *inputs, xp=jax.numpy)
    assert all(isinstance(out, jax.Array) for out in outputs)
    assert_agree(outputs, results(case), case)


def check_lowered(cases):
    graph, inputs = side_by_side(cases)
    for case, outputs in per_case(lower(graph)(*inputs), cases):
        assert all(isinstance(out, jax.Array) for out in outputs)
        assert_agree(outputs, results(case), case)


@every_op
def test_array_api_strict_agrees_on_another_device(op_class):
    for case in some_cases(op_class, 12, dtypes=STRICT_TYPES):
        check_strict(case)


@every_op
def test_torch_agrees(op_class):
    pytest.importorskip("torch")
    for case in some_cases(op_class, 12, dtypes=TORCH_TYPES):
        check_torch(case)


@pytest.mark.slow  # it compiles each step apart
@every_op
def test_eager_jax_agrees(op_class):
    for case in some_cases(op_class, 1, seed=1):
        check_eager_jax(case)


@every_op
def test_the_lowering_agrees(op_class):
    check_lowered(some_cases(op_class, 3))
