"""What the reader makes of a file as a whole: names, weights, entry points, dialects, faults."""

import mmap
import zipfile

import jax
import numpy as np
import pytest
from flatbuffers import flexbuffers

import opweave as ow
from opweave import ops
from opweave.formats.circle.registry import CONVERTERS, Converter
from opweave_jax import lower
from tests.formats.circle.cases import ints, real
from tests.formats.circle.maker import Maker, const, single, table
from tests.formats.circle.oracle import assert_matches, litert

KERNEL, BIAS, DENSE = real(4, 3, 3, 2), real(4), real(5, 4).astype(np.float16)


def classifier():
    """A convolution, a mean and a dense layer with half-precision weights, at any batch size."""
    maker = Maker()
    x = maker.input([-1, 6, 6, 2], name="image")
    inputs = [x, maker.constant(KERNEL, "kernel"), maker.constant(BIAS, "bias")]
    options = table("Conv2DOptions", strideH=1, strideW=1, fusedActivationFunction=1)
    x = maker.operator("CONV_2D", inputs, [maker.tensor([-1, 6, 6, 4], name="conv")], options)
    x = maker.operator("MEAN", [x, const([1, 2])], [maker.tensor([-1, 4], name="mean")])
    dense = maker.operator("DEQUANTIZE", [maker.constant(DENSE, "dense")], [maker.tensor([5, 4])])
    logits = maker.tensor([-1, 5], name="logits")
    return maker.returns(maker.operator("FULLY_CONNECTED", [x, dense, None], [logits]))


def test_a_dynamic_batch_runs_at_any_size(tmp_path):
    maker = classifier()
    graph = ow.load(maker.save(tmp_path))
    assert graph.outputs[0].shape == [None, 5]
    for x in (real(1, 6, 6, 2), real(3, 6, 6, 2)):
        assert_matches(ow.evaluate(graph, x), litert(maker.pack(), [x]))


def test_shapes_fixes_and_frees_inputs(tmp_path):
    maker, x = classifier(), real(3, 9, 4, 2)
    path = maker.save(tmp_path)
    assert ow.load(path, shapes={"image": [7, 6, 6, 2]}).outputs[0].shape == [7, 5]
    for shape in (["n", None, (1, 8), None], None):
        graph = ow.load(path, shapes={"image": shape})
        assert_matches(ow.evaluate(graph, x), litert(maker.pack(), [x]))
    with pytest.raises(ow.ValidationError, match=r"no input 'x'; the inputs are \['image'\]"):
        ow.load(path, shapes={"x": [1]})
    with pytest.raises(ow.ValidationError, match=r"\(CONV_2D\) 'conv'.*take 2 channels"):
        ow.load(path, shapes={"image": [1, 6, 6, 3]})


def test_each_weight_is_one_constant_that_views_the_file(tmp_path):
    graph = ow.load(classifier().save(tmp_path))
    for name, expected in {"kernel": KERNEL, "bias": BIAS, "dense": DENSE}.items():
        (constant,) = (node.op for node in graph.nodes if node.name == name)
        np.testing.assert_array_equal(constant.value, expected, strict=True)
        owner = constant.value
        while isinstance(owner, np.ndarray):
            owner = owner.base
        assert isinstance(owner.obj, mmap.mmap)
    shapes = {name: array.shape for name, array in lower(graph).params.items()}
    assert shapes == {"kernel": KERNEL.shape, "bias": BIAS.shape, "dense": DENSE.shape}


def test_values_carry_their_tensors_names_and_repeated_ones_are_numbered(tmp_path):
    maker = Maker()
    first = maker.tensor([2], name="a")
    x = maker.input([2], name="a")
    maker.operator("NEG", [x], [first])
    unnamed = maker.operator("CAST", [first], [maker.tensor([2], name="")])
    maker.returns(maker.operator("ABS", [unnamed], [maker.tensor([2], name="a_1")]), x)
    graph = ow.load(maker.save(tmp_path))
    assert [node.outputs[0].name for node in graph.nodes] == ["a", "a_2", "tensor_2", "a_1"]
    assert [value.name for value in graph.outputs] == ["a_1", "a"]


def test_a_signature_picks_a_subgraph_and_names_its_ends(tmp_path):
    maker = Maker()
    for key, code in ("sum", "ADD"), ("difference", "SUB"):
        b, a = maker.input([], name="b:0"), maker.input([], name="a:0")
        result = maker.operator(code, [a, b], [maker.tensor(name="result:0")])
        maker.returns(result).signature(key, {"b": b, "a": a}, {"y": result})
        maker.begin_subgraph()
    path = maker.save(tmp_path)
    assert ow.evaluate(ow.load(path), {"a:0": 5, "b:0": 3})["result:0"] == 8
    assert ow.evaluate(ow.load(path, signature="difference"), 5, 3)["y"] == 2
    with pytest.raises(ow.ValidationError, match=r"signatures are \['sum', 'difference'\]"):
        ow.load(path, signature="product")


@pytest.mark.parametrize(
    ("stored", "decoded"),
    [(flexbuffers.Dumps({"gain": 2}), {"gain": 2}), (b"\2\0\0\0", b"\2\0\0\0"), (b"", {})],
)
def test_a_custom_operator_gets_its_inputs_and_decoded_options(stored, decoded, tmp_path):
    def twice(inputs, options):
        assert options == decoded
        return inputs[0] * 2, inputs[0]

    maker = Maker()
    outputs = [maker.tensor([1], name="y"), maker.tensor([1], name="z")]
    maker.operator("CUSTOM", [maker.input([1])], outputs, None, "Twice", customOptions=list(stored))
    path = maker.returns(*outputs).save(tmp_path)
    results = ow.evaluate(ow.load(path, custom_ops={"Twice": twice}), [3])
    assert (results["y"], results["z"]) == (6, 3)
    with pytest.raises(ow.ValidationError, match=r"'Twice'.*makes 1 outputs, but lists 2"):
        ow.load(path, custom_ops={"Twice": lambda inputs, _: ops.relu(inputs[0])})


def test_a_converter_can_import_a_subgraph(tmp_path, monkeypatch):
    def call(layer, x):
        body = layer.subgraph(layer.options.subgraph, [x.shape])
        return ops.constant(ow.evaluate(body, x.constant)[0])

    monkeypatch.setitem(CONVERTERS, "CALL", Converter(call, "CallOptions", 1, 1))
    maker, options = Maker(), table("CallOptions", subgraph=1)
    maker.returns(maker.operator("CALL", [const([1.0, 2.0])], [maker.tensor()], options))
    maker.begin_subgraph()
    maker.returns(maker.operator("NEG", [maker.input([1])], [maker.tensor()]))
    assert ow.evaluate(ow.load(maker.save(tmp_path)))[0].tolist() == [-1, -2]
    maker.operator("CALL", [const([1.0])], [maker.tensor()], options)
    with pytest.raises(ow.UnsupportedError, match="subgraph 1 calls itself"):
        ow.load(maker.save(tmp_path))


@pytest.mark.parametrize("code", ["SLICE", "DYNAMIC_UPDATE_SLICE"])
def test_a_start_that_is_data_works_under_jit(code, tmp_path):
    x, start = real(5, 3), ints([2, 0])
    inputs = [x, start, const([2, 3])] if code == "SLICE" else [x, real(2, 3), start]
    maker, arrays = single(code, inputs)
    model = lower(ow.load(maker.save(tmp_path)))
    assert_matches(jax.jit(model)(*arrays), litert(maker.pack(), arrays))


def test_a_reshape_with_neither_options_nor_shape_takes_its_output_s(tmp_path):
    maker = Maker()
    maker.returns(maker.operator("RESHAPE", [maker.input([-1, 2, 3])], [maker.tensor([-1, 6])]))
    assert ow.evaluate(ow.load(maker.save(tmp_path)), real(4, 2, 3))[0].shape == (4, 6)


def test_squeezing_every_axis_of_size_one_spares_a_batch_that_the_file_keeps(tmp_path):
    maker = Maker()
    maker.returns(maker.operator("SQUEEZE", [maker.input([-1, 1, 3])], [maker.tensor([-1, 3])]))
    assert ow.load(maker.save(tmp_path)).outputs[0].shape == [None, 3]


@pytest.mark.parametrize(
    ("dialect", "legacy", "wide", "op"),
    [
        ("tflite", 0, 19, "Relu"),
        ("tflite", 19, 0, "Relu"),
        ("circle", 19, 101, "Relu"),
        ("tflite", 19, 101, "Abs"),
        ("circle", 127, 158, "Sign"),
    ],
)
def test_the_identifier_says_how_to_read_an_opcode(dialect, legacy, wide, op, tmp_path):
    maker, _ = single("NEG", [real(2)])
    code = maker.model.operatorCodes[0]
    code.deprecatedBuiltinCode, code.builtinCode = legacy, wide
    path = maker.save(tmp_path, dialect).rename(tmp_path / "misnamed.circle")
    assert ow.load(path).outputs[0].node.op.name == op


def test_weights_may_follow_the_flatbuffer_and_a_zip_may_follow_them(tmp_path):
    maker, x = classifier(), real(1, 6, 6, 2)
    expected = litert(maker.pack(), [x])
    maker.model.buffers[1] = table("Buffer", offset=4096, size=KERNEL.nbytes)
    path = tmp_path / "large.tflite"
    path.write_bytes(maker.pack().ljust(4096, b"\0") + KERNEL.tobytes())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat")
    assert_matches(ow.evaluate(ow.load(path), x), expected)
    with pytest.raises(ow.FormatError, match=r"'kernel': bytes 4096 to 4384 lie beyond"):
        ow.load(maker.save(tmp_path))


def test_a_range_alone_does_not_make_a_tensor_quantized(tmp_path):
    maker = Maker()
    x = maker.input([1], np.int32, quantization=table("QuantizationParameters", min=[0], max=[9]))
    maker.returns(maker.operator("NEG", [x], [maker.tensor([1], np.int32)]))
    assert ow.evaluate(ow.load(maker.save(tmp_path)), [3])[0] == -3


@pytest.mark.parametrize(
    ("dialect", "types"),
    [
        ("tflite", "FLOAT8_E4M3FN, STRING 't0', externally stored FLOAT32"),
        ("circle", "STRING 't0', compressed FLOAT32, type 21"),
    ],
)
def test_all_that_is_unsupported_is_listed_at_once(dialect, types, tmp_path):
    maker = Maker()
    text, packed = maker.input([1], "STRING"), maker.input([1])
    maker.subgraph.tensors[packed].type = 21
    elsewhere = maker.tensor([1], compressionType=1)
    maker.operator("SKIP_GRAM", [text, packed, elsewhere], [maker.tensor()])
    maker.operator("CUSTOM", [text], [maker.tensor()], custom="Mine")
    maker.operator("SKIP_GRAM", [text], [maker.tensor()], table("IfOptions", thenSubgraphIndex=1))
    maker.begin_subgraph()
    maker.operator("CONCAT_EMBEDDINGS", [], [maker.tensor()])
    with pytest.raises(ow.UnsupportedError) as caught:
        ow.load(maker.save(tmp_path, dialect))
    assert str(caught.value).endswith(
        "unsupported operators: CONCAT_EMBEDDINGS, CUSTOM 'Mine', SKIP_GRAM; "
        f"unsupported tensor types: {types}"
    )


def test_a_quantized_tensor_is_never_computed_as_plain_integers(tmp_path):
    maker, scaled = Maker(), table("QuantizationParameters", scale=[0.5], zeroPoint=[0])
    x = maker.input([1], np.int8, quantization=scaled)
    maker.returns(maker.operator("POW", [x, x], [maker.tensor([1], np.int8, quantization=scaled)]))
    with pytest.raises(ow.UnsupportedError, match="operators: quantized POW"):
        ow.load(maker.save(tmp_path))


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("model", "subgraphs", [], "there is no subgraph 0"),
        ("subgraph", "outputs", [99], "subgraph 0: there is no tensor 99"),
        ("subgraph", "inputs", [], "'conv': tensor 'image' is read before"),
        ("kernel", "buffer", 99, "'kernel': there is no buffer 99"),
        ("kernel", "shape", [4, 3, 3, 1], "'kernel': .* takes 144 bytes, but buffer 1 has 288"),
        ("kernel", "shape", [-4, -3, 3, 2], "'kernel': sizes must not be negative"),
        ("kernel", "shape", [4, 18], r"'conv': the filter \[O,H,W,I\] must have rank 4"),
        ("conv", "opcodeIndex", 99, "operator 0: there is no operator code 99"),
        ("conv", "inputs", [0, -2], "operator 0: there is no tensor -2"),
        ("conv", "inputs", [0], "takes 2 to 3 inputs, but has 1"),
        ("conv", "inputs", [0, 1, 1], "the bias must have 4 elements"),
        ("conv", "outputs", [], "has no outputs"),
        ("conv", "builtinOptions", None, "strides must be positive"),
        ("logits", "type", 2, r"'logits' is declared as INT32, but the result is f32\[\?,5\]"),
    ],
)
def test_an_inconsistent_file_is_refused_by_place(part, field, value, message, tmp_path):
    maker = classifier()
    parts = {tensor.name: tensor for tensor in maker.subgraph.tensors}
    parts |= {"model": maker.model, "subgraph": maker.subgraph, "conv": maker.subgraph.operators[0]}
    setattr(parts[part], field, value)
    with pytest.raises(ow.FormatError, match=rf"model0.tflite: .*{message}"):
        ow.load(maker.save(tmp_path))


@pytest.mark.parametrize(
    "contents", [b"", b"abc", b"some text, and no model", b"\xff" * 4 + b"TFL3"]
)
def test_a_file_that_is_no_model_is_refused(contents, tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(contents)
    with pytest.raises(ow.FormatError, match=r"m\.tflite"):
        ow.load(path)


def test_a_truncated_file_is_refused(tmp_path):
    packed = classifier().pack()
    for length in range(0, len(packed), 7):
        (path := tmp_path / f"{length}.tflite").write_bytes(packed[:length])
        with pytest.raises(ow.FormatError):
            ow.load(path)


def test_a_damaged_file_loads_or_raises_one_of_our_errors(tmp_path):
    rng, packed, refused = np.random.default_rng(0), classifier().pack(), 0
    for trial in range(400):
        damaged = bytearray(packed)
        damaged[rng.integers(len(packed))] = rng.choice([0, 1, 255, rng.integers(256)])
        (path := tmp_path / f"{trial}.tflite").write_bytes(damaged)
        try:
            ow.load(path)
        except ow.Error:
            refused += 1
    assert refused > 50


def test_an_index_vector_cannot_lie_on_a_negative_axis(tmp_path):
    options = table("StablehloGatherOptions", sliceSizes=[1], startIndexMap=[0], indexVectorDim=-1)
    maker, _ = single("STABLEHLO_GATHER", [np.ones(3, "f4"), np.array(1, "i4")], options)
    with pytest.raises(ow.FormatError, match=r"index_vector_dim must lie in 0\.\.0"):
        ow.load(maker.save(tmp_path))
