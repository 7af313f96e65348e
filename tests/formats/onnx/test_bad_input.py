"""A file that is unsupported or broken raises one of our errors, which says what and where."""

import numpy as np
import onnx
import pytest

import opweave as ow
from opweave_jax import lower
from tests.formats.onnx.oracle import normal, parsed, saved

SCALED = "g (float[4] x) => (float[4] y) { y = Mul(x, w) }"


def test_all_that_is_unsupported_is_listed_together(tmp_path):
    text = """
    g (string[2] words, seq(float[2]) list, optional(float[2]) maybe, bool flag) => (float[2] y) {
        n = SequenceLength(list)
        a = acme.Frobnicate(words)
        y = If(flag) <then_branch = t () => (float[2] b) { b = acme.InBranch(a) },
                      else_branch = e () => (float[2] c) { c = local.Wrapper(a) }>
    }
    <domain: "local", opset_import: ["": 21]> Wrapper (x) => (y) { y = acme.InFunction(x) }
    <domain: "local", opset_import: ["": 21]> Unused (x) => (y) { y = acme.Unreached(x) }
    """
    with pytest.raises(ow.UnsupportedError) as caught:
        ow.load(saved(tmp_path, text))
    assert str(caught.value).endswith(
        "unsupported operators: SequenceLength, acme.Frobnicate, acme.InBranch, acme.InFunction; "
        "unsupported tensor types: STRING, optional, sequence"
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, ghost)", "Add 'y': nothing gives 'ghost' a value"),
        ("z = Relu(x)", "nothing gives 'y' a value"),
        ("y = Relu(x) y = Tanh(x)", "'y' is given a value twice"),
        ("a = Relu(y) y = Relu(a)", "depends on itself"),
        ("y = Add(x)", "takes 2 inputs, but has 1"),
        ("y = Relu<alpha = 1.0>(x)", "has no attribute 'alpha'"),
        ("y = Softmax<axis = 1.0>(x)", "attribute 'axis' must be INT, but is FLOAT"),
        ("y = Softmax<axis = 2>(x)", "Softmax 'y'.*axis"),
        ("y = Cast(x)", "needs the attribute 'to'"),
        ("y = Cast<to = 7>(x)", r"declared as FLOAT, but is i64\[2,3\]"),
        ("y = MatMul(x, x)", r"MatMul 'y'.*\[2,3\]"),
        ("y, extra = Relu(x)", "has no value for its output 1"),
    ],
)
def test_a_model_that_contradicts_itself(tmp_path, nodes, message):
    with pytest.raises(ow.FormatError, match=message):
        ow.load(saved(tmp_path, f"g (float[2,3] x) => (float[2,3] y) {{ {nodes} }}"))


def test_a_function_that_calls_itself(tmp_path):
    text = """g (float x) => (float y) { y = local.Again(x) }
    <domain: "local", opset_import: ["local": 1]> Again (x) => (y) { y = local.Again(x) }"""
    with pytest.raises(ow.UnsupportedError, match="call themselves"):
        ow.load(saved(tmp_path, text))


def test_a_damaged_file_loads_or_raises_one_of_our_errors(tmp_path):
    text = """g (float[1,1,4,4] x) => (float[1,8] y) {
        c = Conv<strides = [2, 2], pads = [1, 1, 0, 0], group = 1>(x, w, b)
        p = MaxPool<kernel_shape = [1, 1]>(c)
        r = Reshape(p, shape)
        y = Softmax<axis = 1>(r)
    }"""
    model = parsed(text, w=normal(2, 1, 2, 2), b=normal(2), shape=[1, -1]).SerializeToString()
    rng, refused = np.random.default_rng(0), 0
    for attempt in range(400):
        damaged = bytearray(model if attempt % 8 else model[: rng.integers(1, len(model))])
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        (path := tmp_path / f"{attempt}.onnx").write_bytes(damaged)
        try:
            ow.load(path)
        except ow.Error:
            refused += 1
    assert refused > 200


@pytest.mark.parametrize("end", [np.nan, np.inf])
def test_a_region_to_resize_must_be_finite(tmp_path, end):
    text = """g (float[4] x) => (float[2] y) {
        y = Resize<coordinate_transformation_mode = "tf_crop_and_resize">(x, region, "", sizes)
    }"""
    graph = ow.load(saved(tmp_path, text, region=np.float32([0, end]), sizes=[2]))
    with pytest.raises(ow.EvaluationError, match="region must be finite"):
        ow.evaluate(graph, normal(4))


@pytest.mark.parametrize("node", ["RNN(x, scalar, scalar)", "DFT(scalar)"])
def test_a_scalar_is_refused_where_its_last_axis_is_needed(tmp_path, node):
    text = f"g (float[1,1,1] x, float scalar) => (float[] y) {{ y = {node} }}"
    with pytest.raises(ow.FormatError, match=node[:3]):
        ow.load(saved(tmp_path, text))


def with_external_weight(folder, **entries):
    model = parsed(SCALED)
    tensor = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[4])
    tensor.data_location = tensor.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("location", ["../outside", "a/../../outside", "{parent}/outside", "link"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (tmp_path / "outside").write_bytes(bytes(16))
    path = with_external_weight(tmp_path / "model", location=location.format(parent=tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "outside")
    with pytest.raises(ow.FormatError, match=r"tensor 'w'.*must lie within the model's folder"):
        ow.load(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "missing"}, "no such file"),
        ({"location": "."}, "no such file"),
        ({"location": "data", "offset": 4}, "needs 16 bytes.*offset 4 of a file that has 16"),
        ({"location": "data", "length": 12}, "needs 16 bytes, but is given 12"),
        ({"location": "data", "offset": -4}, "must be whole numbers"),
    ],
)
def test_external_data_that_is_not_all_there(tmp_path, entries, message):
    (tmp_path / "data").write_bytes(bytes(16))
    with pytest.raises(ow.FormatError, match=message):
        ow.load(with_external_weight(tmp_path, **entries))


@pytest.mark.parametrize(
    ("node", "numbers"),
    [
        ("Gather(x, i)", [4]),
        ("Gather(x, i)", [-5]),
        ("GatherElements(x, i)", [4]),
        ("GatherND(x, i)", [4]),
        ("ScatterElements(x, i, x)", [0, 1, 2, 4]),
        ("Tile(x, i)", [-1]),
        ("Tile(x, i)", [1, 2]),
        ("Reshape(x, i)", [3]),
        ("Squeeze(x, i)", [0]),
        ("Expand(x, i)", [3]),
        ("Slice(x, i, i, i, i)", [0]),
    ],
)
def test_what_onnx_calls_an_error_raises_in_a_call(tmp_path, node, numbers):
    text = f"g (float[4] x, int64[n] i) => (float[] y) {{ y = {node} }}"
    graph = ow.load(saved(tmp_path, text))
    for run in lambda *inputs: ow.evaluate(graph, *inputs), lower(graph):
        with pytest.raises(ow.Error, match="'y"):
            run(normal(4), numbers)
