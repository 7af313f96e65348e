"""`compare` names the first tensor that differs, and tells where an error is born."""

import runpy

import numpy as np
import onnx
import pytest

import opweave as ow
from opweave import ops
from opweave.conformance import compare
from opweave.runtime import numpy_backend
from tests.conformance.planted import right, with_fault
from tests.corpus import corpus_file

HOSTILE = '<img src=x>"""\nraise SystemExit(7)'


def network(name="floor"):
    x = ops.parameter([8], name="x")
    floor = ops.floor(ops.multiply(x, 9.0, name="scaled"), name=name)
    return ow.Graph([x], {"y": ops.sqrt(ops.add(floor, x, name="sum")), "z": ops.abs(x)})


rounding = with_fault("Floor", lambda op, x: np.round(x))


def verdicts(result):
    return {layer.name: layer.verdict for layer in result.layers}


def test_an_error_is_born_once_and_then_inherited():
    result = compare(network(), rounding)
    assert verdicts(result) == {
        "scaled": "agrees",
        "floor": "born",
        "sum": "inherited",
        "y": "inherited",
        "z": "agrees",
    }
    assert (result.agrees, result.first.name) == (False, "floor")
    assert compare(network(), numpy_backend).agrees


def test_a_second_fault_shows_through_the_first():
    x = ops.parameter([8], name="x")
    graph = ow.Graph([x], {"y": ops.floor(ops.floor(x * 9, name="first") * 0.37)})
    found = verdicts(compare(graph, rounding))
    assert (found["first"], found["y"]) == ("born", "born")


def test_inputs_can_be_given_and_bounds_widened():
    assert compare(network(), rounding, [[0.12] * 8]).agrees
    assert not compare(network(), rounding, {"x": [0.1] * 8}).agrees
    x = ops.parameter([2], np.int64, name="x")
    graph, big = ow.Graph([x], [ops.abs(x)]), {"x": [2**60, 5]}
    off = with_fault("Abs", lambda op, x: x + np.array([1, 0]))
    assert [compare(graph, off, big, steps=steps).agrees for steps in (0, 1)] == [False, True]
    with pytest.raises(ow.EvaluationError, match="'w' is not one of them"):
        compare(graph, off, {"w": [1]})


def test_small_numbers_and_nan_are_not_passed_over():
    x = ops.parameter([2], name="x")
    graph = ow.Graph([x], [ops.abs(x)])
    assert not compare(graph, with_fault("Abs", lambda op, x: 2 * x), [[1e-9, 2e-9]]).agrees
    assert not compare(graph, with_fault("Abs", lambda op, x: x * np.nan)).agrees
    assert compare(graph, numpy_backend, [[np.nan, np.inf]]).agrees


def test_a_fault_that_asking_for_tensors_hides_is_still_found(tmp_path):
    def fusing(graph):
        return (rounding if len(graph.outputs) == 2 else numpy_backend)(graph)

    result = compare(network(), fusing)
    assert (result.first.name, result.first.verdict) == ("y", "fused")
    with pytest.raises(ow.ValidationError, match="alone, its layer agrees"):
        result.cut(tmp_path)


def test_a_wrong_shape_is_a_difference():
    result = compare(network(), with_fault("Floor", lambda op, x: right(op, x[:1])))
    assert (result.first.verdict, result.first.error.text) == ("born", "shape [1]")
    assert result["sum"].verdict == "inherited"


def test_the_layer_can_be_cut_out_whatever_its_name(tmp_path, capsys):
    result = compare(network(HOSTILE), rounding)
    assert "<img" not in result._repr_html_()
    with pytest.raises(SystemExit, match="True"):
        runpy.run_path(result.cut(tmp_path))
    assert "backend is off by 0.1" in capsys.readouterr().out
    assert [node.op.name for node in ow.load(tmp_path / "layer.xml").nodes] == [
        "Parameter",
        "Floor",
    ]
    with pytest.raises(ow.ValidationError, match="only a layer that differs"):
        result.cut(tmp_path, "scaled")


def test_names_act_on_no_terminal_and_no_formula():
    graph = network("$a$\x1b[2J")
    result = compare(ow.Graph(graph.inputs, graph.outputs, name="\x1b[2J\n"), rounding)
    assert [line.isprintable() for line in repr(result).split("\n")] == [True, True]
    assert "\x1b" not in result._repr_html_()
    assert "mathjax_ignore" in result._repr_html_()


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_an_onnx_file_is_compared_under_its_own_names(runtime, tmp_path):
    pytest.importorskip(runtime)
    text = """<ir_version: 8, opset_import: ["": 17]>
        g (float[n,4] x) => (float[n,4] y) { e = Exp(x) s = Softsign(e) y = Add(s, x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    assert verdicts(compare(tmp_path / "m.onnx", runtime)) == dict.fromkeys("esy", "agrees")


def test_an_ir_file_is_compared_under_its_own_names(tmp_path):
    pytest.importorskip("openvino")
    x = ops.parameter([1], np.int64, name="x")
    ow.save(ow.Graph([x], {"y": ops.add(ops.multiply(x, x, name="square"), 1)}), tmp_path / "m.xml")
    result = compare(tmp_path / "m.xml", "openvino", [[2**20]])
    assert verdicts(result) == {"square": "born", "y": "inherited"}  # the plugin narrows int64


def test_litert_s_reference_kernels_agree_on_mobilenet_and_xnnpack_does_not():
    pytest.importorskip("ai_edge_litert")
    path = corpus_file("tflite/tflm_mobilenet_v2_from_pytorch_int8.tflite")
    reference, xnnpack = compare(path, "litert"), compare(path, "litert:xnnpack")
    assert reference.agrees
    assert len(reference.layers) > 60
    pairs = zip(reference.layers, xnnpack.layers, strict=True)
    departure = next(a.name for a, b in pairs if (a.theirs != b.theirs).any())
    assert (xnnpack.first.name, xnnpack.first.verdict) == (departure, "born")
