"""`opweave conformance` and `opweave compare`, as a user runs them."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave.conformance import cases
from opweave.runtime.backends import UnavailableError, find_backend
from tests.cli.test_commands import TINY, opweave  # noqa: F401  (a fixture)

pytestmark = pytest.mark.usefixtures("opweave")


@pytest.fixture
def command(request):
    return request.getfixturevalue("opweave")


def test_a_clean_run_shows_its_matrix_and_saves_its_report(command):
    status, text = command("conformance", "--backend=strict", "--ops=Tile,Abs", "--dtypes=i8,f16")
    assert (status, "strict: 2 pass, 2 unsupported" in text, "Tile-0" in text) == (0, True, True)
    assert json.loads(Path("conformance-report/report.json").read_text())["ok"]


def test_a_run_fails_until_its_failures_are_known(command):
    pytest.importorskip("openvino")
    run = "conformance", "--backend=openvino", "--ops=Abs", "--dtypes=f64", "--examples=1"
    status, text = command(*run, "--output=first")
    assert (status, "Abs-0 f64: output 0" in text) == (1, True)
    assert command(*run, "--known=first/failures.txt")[0] == 0


def test_a_run_does_not_overwrite_the_failures_that_it_is_held_to(command):
    Path("failures.txt").write_text("Abs-0 f32 differs\n")
    status, text = command("conformance", "--backend=numpy", "--known=failures.txt", "--output=.")
    assert (status, "give --known a copy" in text) == (2, True)
    assert Path("failures.txt").read_text() == "Abs-0 f32 differs\n"


def test_ops_are_named_as_they_are_for_explain(command):
    options = "--backend=numpy", "--dtypes=f32", "--examples=1", "--timeout=inf"
    text = command("conformance", "--ops=gather_nd,gather-7", *options)[1]
    assert re.findall(r"Gather\S+", text) == ["Gather-7", "GatherND-5", "GatherND-8"]


def test_openvino_runs_a_stateful_model_from_its_initial_state(command):
    pytest.importorskip("openvino")
    x = ops.parameter([1], name="x")
    total = ops.read_value(np.float32([40]), "total") + x
    ow.save(ow.Graph([x], {"y": total}, sinks=[ops.assign(total, "total")]), "m.xml")
    np.save("x.npy", [2.0])
    assert command("run", "m.xml", "--backend=openvino", "--input=x.npy", "--output=y.npz")[0] == 0
    assert dict(np.load("y.npz")) == {"y": [42]}


def test_compare_exits_with_0_on_agreement(command):
    status, text = command("compare", TINY, "--against=strict", "--all")
    assert (status, "tensors agree" in text, "classes" in text) == (0, True, True)


def test_compare_exits_with_1_and_cuts_the_layer_out(command):
    pytest.importorskip("openvino")
    x = ops.parameter([1], np.int64, name="x")
    ow.save(ow.Graph([x], {"y": ops.abs(ops.multiply(x, x, name="[bold]"))}), "m.xml")
    np.save("x.npy", [2**20])
    status, text = command("compare", "m.xml", "--against=openvino", "--input=x.npy", "--cut=cut")
    assert (status, "The first is '[bold]'" in text) == (1, True)
    assert np.load("cut/arrays.npz")["input0"] == 2**20


def test_an_unknown_backend_is_told_which_exist(command):
    status, text = command("conformance", "--backend=tpu")
    assert (status, "there is no backend 'tpu'" in text, "litert" in text) == (1, True, True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("litert:fast", "only litert:reference, litert:optimized, litert:xnnpack"),
        ("numpy:fast", "has no variants"),
        ("strict:fast", "has no variants"),
        ("array-api", "name a namespace"),
        ("array-api:json", "json cannot make an array"),
        ("jax:abacus", "JAX has no 'abacus' device"),
    ],
)
def test_an_unknown_variant_is_refused(name, message):
    with pytest.raises(UnavailableError, match=message):
        find_backend(name)


def test_a_missing_package_is_named_with_its_install_command(monkeypatch):
    for module in "onnxruntime", "hypothesis.strategies":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UnavailableError, match="run: pip install 'onnxruntime'"):
        find_backend("onnxruntime")
    with pytest.raises(UnavailableError, match=r"run: pip install 'opweave\[conformance\]'"):
        cases(ow.op_class("Abs"))
