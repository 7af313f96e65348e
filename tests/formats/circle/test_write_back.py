"""New weights go into a copy of the file, which LiteRT runs as JAX did.

To write the example's model afresh: python -m tests.formats.circle.test_write_back
"""

import runpy
import struct
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from circle_schema import circle

import opweave as ow
from opweave_jax import lower
from tests.corpus import corpus_file
from tests.formats.circle.frames import OPTIMIZED, REFERENCE, litert_frames
from tests.formats.circle.maker import Maker, as_tflite, const, member, table
from tests.formats.circle.oracle import assert_matches, litert
from tests.formats.circle.quantized_cases import Coding, Draw, drawn

EXAMPLES = Path(__file__).parents[3] / "examples"


def tiny_int8():
    d, image, features = Draw(0, "int8"), Coding(1 / 255, -128), Coding(1 / 64, -128)

    def layer(code, x, coding, name, shape, result, options):
        weights, scales = d.weights(shape, 0, name=f"{name}/weights")
        inputs = [x, weights, d.bias(shape[0], coding, scales, name=f"{name}/bias")]
        return d.operator(code, inputs, [result], options)

    relu = member("ActivationFunctionType", "RELU")
    options = table("Conv2DOptions", strideH=2, strideW=2, fusedActivationFunction=relu)
    y = d.input([1, 8, 8, 3], np.int8, "image", quantization=image.table)
    result = d.result(features, shape=[1, 4, 4, 8], name="conv")
    y = layer("CONV_2D", y, image, "conv", [8, 3, 3, 3], result, options)
    result = d.result(features, shape=[1, 8], name="pooled")
    y = d.operator("MEAN", [y, const([1, 2])], [result], table("ReducerOptions"))
    result, options = (
        d.result(Coding(1 / 48), shape=[1, 4], name="logits"),
        table("FullyConnectedOptions"),
    )
    return d.returns(layer("FULLY_CONNECTED", y, features, "dense", [4, 8], result, options))


def params_of(path, **options):
    return {name: np.array(x) for name, x in lower(ow.load(path, **options)).params.items()}


def test_the_example_model_is_the_one_that_this_file_makes():
    assert (EXAMPLES / "tiny_int8.tflite").read_bytes() == tiny_int8().pack()


@pytest.mark.filterwarnings("ignore:weights beyond the range")
@pytest.mark.parametrize("name", [None, pytest.param("mlperf_resnet_int8", marks=pytest.mark.slow)])
def test_after_fine_tuning_litert_gives_jax_s_outputs_and_a_lower_loss(name, tmp_path, monkeypatch):
    pytest.importorskip("optax")
    source = corpus_file(f"tflite/{name}.tflite") if name else EXAMPLES / "tiny_int8.tflite"
    target = tmp_path / "tuned.tflite"
    monkeypatch.setattr(sys, "argv", ["finetune.py", str(source), str(target)])
    run = runpy.run_path(str(EXAMPLES / "finetune.py"))
    judge = Interpreter(str(source))
    (step, zero), (unit, origin) = (
        side[0]["quantization"] for side in (judge.get_input_details(), judge.get_output_details())
    )
    (reals,) = run["dim"].values()
    frames = [[np.int8(np.round(x / np.float32(step)) + zero)] for x in reals]
    before, after = (
        (np.float32(litert_frames(path.read_bytes(), frames))[:, 0] - origin) * np.float32(unit)
        for path in (source, target)
    )
    np.testing.assert_array_equal(after, [run["model"].apply(run["tuned"], x)[0] for x in reals])
    losses = [((outputs - run["wanted"]) ** 2).mean() for outputs in (before, after)]
    np.testing.assert_allclose(losses, [run["before"], run["after"]], rtol=1e-4)
    assert losses[1] < losses[0]


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("CONV_2D-uint8", 0),
        ("DEPTHWISE_CONV_2D-int16", 0),
        ("FULLY_CONNECTED-float32", 2),
        ("FULLY_CONNECTED/blockwise-float32", 0),
        ("FULLY_CONNECTED/int2-int8", 0),
        ("SVDF-int8", 0),
    ],
)
def test_each_kind_of_weight_is_written_as_apply_uses_it(name, seed, tmp_path):
    draw, target = drawn(name, seed), tmp_path / "new.tflite"
    model, arrays = lower(ow.load(source := draw.save(tmp_path))), draw.arrays()
    params = {key: -0.6 * np.asarray(x) for key, x in model.params.items()}
    with warnings.catch_warnings(action="ignore"):
        ow.write_back(source, params, target)
    (found,) = litert_frames(
        target.read_bytes(), [arrays], OPTIMIZED if draw.optimized else REFERENCE
    )
    assert_matches(model.apply(params, *arrays), found, 1e-5)
    assert not np.array_equal(found[0], ow.evaluate(ow.load(source), *arrays)[0])


@pytest.mark.parametrize(
    "name",
    [
        "tflite/mlperf_kws_int8.tflite",
        "tflite/mediapipe_face_detection_short_f16.tflite",
        "tflite/tflm_mnist_lstm_int8.tflite",
        "circle/tico_convnet.circle",
    ],
)
def test_unchanged_params_give_an_identical_file(name, tmp_path):
    source = corpus_file(name)
    ow.write_back(source, params_of(source), tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == source.read_bytes()


def test_weights_beyond_their_scale_are_clipped_as_apply_does_with_a_warning(tmp_path):
    source, target = tiny_int8().save(tmp_path), tmp_path / "new.tflite"
    model, x = lower(ow.load(source)), np.full((1, 8, 8, 3), -100, np.int8)
    params = params_of(source)
    params["dense/weights"][0, :2] = 50, -50
    with pytest.warns(UserWarning, match="were clipped.*2 of 32 in 'dense/weights'"):
        ow.write_back(source, params, target)
    assert_matches(model.apply(params, x), litert(target.read_bytes(), [x]))


@pytest.mark.filterwarnings("error:weights beyond the range")
def test_with_that_warning_made_an_error_nothing_is_written(tmp_path):
    source = tiny_int8().save(tmp_path)
    with pytest.raises(UserWarning, match="32 of 32 in 'dense/weights'"):
        ow.write_back(source, {"dense/weights": np.full((4, 8), 50.0)}, source)
    assert source.read_bytes() == tiny_int8().pack()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"dense/bias": np.full(4, np.nan)}, "'dense/bias'.*must be finite"),
        ({"dense/bias": np.zeros(5)}, r"must have shape \[4\]"),
        ({"other": 0}, "'other', which is not a weight"),
        ([], "params must be a dict"),
    ],
)
def test_bad_params_leave_the_target_as_it_was(params, message, tmp_path):
    source = tiny_int8().save(tmp_path)
    with pytest.raises(ow.ValidationError, match=message):
        ow.write_back(source, params, source)
    assert source.read_bytes() == tiny_int8().pack()


def twins():
    """`(x + a) * b`, where the converter saw that `a` and `b` were equal and stored them once."""
    maker = Maker()
    x, a = maker.input([2], name="x"), maker.constant(np.float32([1, 2]), "a")
    b = maker.tensor([2], name="b", buffer=maker.subgraph.tensors[a].buffer)
    y = maker.operator("ADD", [x, a], [maker.tensor([2])], table("AddOptions"))
    y = maker.operator("MUL", [y, b], [maker.tensor([2], name="y")], table("MulOptions"))
    maker.returns(y).signature("run", {"x": x}, {"y": y})
    maker.constant(np.frombuffer(b"about", np.uint8))
    maker.model.metadata = [table("Metadata", name="note", buffer=2)]
    return maker


@pytest.mark.parametrize("dialect", ["tflite", "circle"])
@pytest.mark.parametrize("is_outside", [False, True])
def test_weights_that_shared_a_buffer_part_and_all_else_is_kept(dialect, is_outside, tmp_path):
    maker, path = twins(), tmp_path / f"m.{dialect}"
    if is_outside:
        maker.model.buffers[1] = table("Buffer", offset=2048, size=8)
    path.write_bytes(maker.pack(dialect).ljust(2048, b"\0") + struct.pack("<2f", 1, 2))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat")
    ow.write_back(path, {"b": [10, 20]}, path)

    packed, x = path.read_bytes(), np.float32([1, 1])
    assert ow.evaluate(ow.load(path, signature="run"), x)["y"].tolist() == [20, 60]
    if dialect == "tflite" or not is_outside:
        assert litert(packed if dialect == "tflite" else as_tflite(packed), [x])[0].tolist() == [
            20,
            60,
        ]
    written = circle.Model.ModelT.InitFromPackedBuf(packed)
    assert bytes(written.buffers[written.metadata[0].buffer].data) == b"about"
    with zipfile.ZipFile(path) as archive:
        assert archive.read("labels.txt") == b"cat"


def test_signatures_that_share_a_weight_go_on_sharing_it(tmp_path):
    maker, x = Maker(), np.float32([1, 1])
    for key in "first", "second":
        given, result = maker.input([2]), maker.tensor([2])
        maker.constant(np.float32([1, 2]), f"{key}/w")
        maker.subgraph.tensors[2].buffer = 1
        maker.returns(maker.operator("MUL", [given, 2], [result], table("MulOptions")))
        maker.signature(key, {"x": given}, {"y": result})
        maker.begin_subgraph()
    maker.model.subgraphs.pop()
    path = maker.save(tmp_path)
    ow.write_back(path, {"second/w": [5, 6]}, path)
    judge = Interpreter(str(path))
    assert [judge.get_signature_runner(k)(x=x)["y"].tolist() for k in ("first", "second")] == [
        [5, 6]
    ] * 2


@pytest.mark.slow
def test_sparse_half_precision_weights_may_change_but_not_fill_in(tmp_path):
    source = corpus_file("tflite/mediapipe_face_detection_full_sparse.tflite")
    name, sparse = max(params_of(source).items(), key=lambda item: (item[1] == 0).sum())
    ow.write_back(source, {name: 2 * sparse}, target := tmp_path / "new.tflite")
    np.testing.assert_array_equal(params_of(target)[name], 2 * sparse)
    with pytest.raises(ow.ValidationError, match="is stored sparse"):
        ow.write_back(source, {name: sparse + 1}, target)


if __name__ == "__main__":
    (EXAMPLES / "tiny_int8.tflite").write_bytes(tiny_int8().pack())
