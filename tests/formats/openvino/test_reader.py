"""Reading what OpenVINO saves today, and what its tools wrote years ago."""

import pickle

import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave.ir import dtypes
from opweave.ir.leaves import Deferred
from opweave_jax import lower
from tests.formats.openvino.maker import const, edit, layer, net, parameter, result, scaling, write
from tests.formats.openvino.oracle import (
    assert_close,
    assert_runs_alike,
    core,
    described,
    infer,
    interface,
    openvino,
    random_inputs,
    request_for,
    run,
    saved,
)


@pytest.fixture
def ov():
    return openvino()


@pytest.fixture
def o(ov):
    return pytest.importorskip("openvino.opset16")


@pytest.fixture
def check(ov, tmp_path):
    """Have OpenVINO save a model. We run its file as it does, and it runs our copy likewise."""

    def check(model, *runs, compress=False):
        path = tmp_path / "theirs.xml"
        ov.save_model(model, path, compress_to_fp16=compress)
        graph = ow.load(path)
        copy = saved(graph, tmp_path)
        for inputs in runs or [random_inputs(graph)]:
            expected = run(path, inputs)
            assert_close(ow.evaluate(graph, *inputs, xp=np), expected)
            assert_close(run(copy, inputs), expected)
        return graph

    return check


def test_dimensions_may_be_open_or_intervals(ov, o, check):
    sizes = [ov.Dimension(1, 8), ov.Dimension(), ov.Dimension(2, -1), ov.Dimension(0, 4)]
    x = o.parameter(ov.PartialShape(sizes))
    assert str(check(ov.Model([o.relu(x)], [x])).inputs[0].shape) == "[1..8,?,2..,0..4]"


def test_a_rank_may_be_open(ov, o, tmp_path):
    x = o.parameter(ov.PartialShape.dynamic())
    ov.save_model(ov.Model([o.relu(x)], [x]), tmp_path / "theirs.xml")
    graph = ow.load(tmp_path / "theirs.xml")
    assert graph.inputs[0].shape.rank is None
    assert core().read_model(saved(graph, tmp_path)).input().partial_shape.rank.is_dynamic


def test_names_are_those_that_openvino_reports(ov, o, check, tmp_path):
    x = o.parameter([2], name="layer")
    x.output(0).set_names({"z", "in,put"})
    model = ov.Model([y := o.relu(x), y], [x])
    model.outputs[0].set_names({"b", "a"})
    model.outputs[1].set_names({"second"})
    graph = check(model)
    assert [value.name for value in (*graph.inputs, *graph.outputs)] == ["in,put", "a", "second"]
    assert interface(tmp_path / "theirs.xml")[0] == [("in,put", "f32")]


@pytest.mark.parametrize(
    "name",
    ["u1", "u2", "u3", "u4", "u6", "i4", "nf4", "f4e2m1", "f8e4m3", "f8e5m2", "f8e8m0", "bf16"],
)
def test_packed_and_narrow_weights_decode_as_openvinos_do(ov, o, name, tmp_path):
    tensor = ov.Tensor(getattr(ov.Type, name), ov.Shape([7, 41]))
    raw = tensor.data.view(np.uint8).reshape(-1)
    raw[:] = np.random.default_rng(0).integers(0, 256, raw.size)
    weights = ov.op.Constant(tensor)
    ov.save_model(ov.Model([o.convert(weights, "f32")], []), tmp_path / "m.xml", False)
    expected = ov.Tensor(ov.Type.f32, ov.Shape([7, 41]))
    assert o.convert(weights, "f32").evaluate([expected], [tensor])

    graph = ow.load(tmp_path / "m.xml")
    assert isinstance(graph.nodes[0].op.value, Deferred) == (tensor.element_type.bitwidth < 8)
    for each in graph, ow.load(saved(graph, tmp_path)), pickle.loads(pickle.dumps(graph)):
        np.testing.assert_array_equal(ow.evaluate(each)[0], expected.data)


def test_compressed_weights_stay_f16_in_the_file(ov, o, check):
    x = o.parameter([2, 30])
    w = o.constant(np.random.default_rng(0).normal(size=(30, 20)).astype("f"), name="w")
    graph = check(ov.Model([o.matmul(x, w, False, False)], [x]), compress=True)
    (weight,) = lower(graph).params.values()
    assert (graph.nodes[1].outputs[0].dtype, weight.dtype) == (np.float16, np.float32)


def test_branches_may_take_different_inputs(ov, o, check):
    flag, x, y = o.parameter([], bool), o.parameter([2]), o.parameter([2])
    a, b, c = (o.parameter([2], name="same") for _ in range(3))
    then, otherwise = o.result(o.subtract(a, b)), o.result(o.exp(c))
    node = o.if_op(flag)
    node.set_then_body(ov.Model([then], [a, b]))
    node.set_else_body(ov.Model([otherwise], [c]))
    node.set_input(y.output(0), b, c)
    node.set_input(x.output(0), a, None)
    model = ov.Model([node.set_output(then, otherwise)], [flag, x, y])
    check(
        model, *([np.array(case), np.float32([1, 2]), np.float32([3, 5])] for case in (True, False))
    )


def test_a_loop_has_a_counter_a_condition_and_every_kind_of_output(ov, o, check):
    trips, x, gain = o.parameter([], np.int64), o.parameter([1, 2]), o.parameter([2])
    g, total, i = o.parameter([2]), o.parameter([1, 2]), o.parameter([], np.int64)
    after = o.add(o.multiply(total, g), o.convert(i, "f32"))
    ends = [o.result(each) for each in (o.negative(after), o.less(i, np.int64(3)), after)]
    loop = o.loop(trips, o.constant(True))
    loop.set_function(ov.Model(ends, [g, total, i]))
    loop.set_special_body_ports([2, 1])
    loop.set_invariant_input(g, gain.output(0))
    loop.set_merged_input(total, x.output(0), ends[2].output(0))
    outputs = [
        loop.get_concatenated_slices(ends[2].output(0), 0, 1, 1, -1, 0),
        loop.get_iter_value(ends[0].output(0), -1),
        loop.get_iter_value(ends[2].output(0), -1),
    ]
    loop.validate_and_infer_types()
    runs = [[np.array(n), np.float32([[1, 2]]), np.float32([0.5, 2])] for n in (2, 9, -1)]
    check(ov.Model(outputs, [trips, x, gain]), *runs)


@pytest.mark.parametrize(("start", "stride", "end"), [(0, 1, -1), (-1, -1, 0), (0, 2, -1)])
def test_a_tensor_iterator_slices_in_either_direction(ov, o, check, start, stride, end):
    size = abs(stride)
    xs, first = o.parameter([3, 4]), o.parameter([3, size])
    x, total = o.parameter([3, size]), o.parameter([3, size])
    after = o.result(o.tanh(o.add(x, total)))
    node = o.tensor_iterator()
    node.set_body(ov.Model([after], [x, total]))
    node.set_sliced_input(x, xs.output(0), start, stride, size, end, 1)
    node.set_merged_input(total, first.output(0), after.output(0))
    outputs = [
        node.get_concatenated_slices(after.output(0), start, stride, size, end, 1),
        node.get_iter_value(after.output(0), -1),
    ]
    node.validate_and_infer_types()
    check(ov.Model(outputs, [xs, first]))


def test_a_version_10_fp16_file_computes_in_f32(tmp_path):
    layers = [
        parameter(0, "1,2", "f16", name="data", port='precision="FP16"'),
        const(1, "2", 0, 4, "f16", name="w", port='precision="FP16"'),
        layer(2, "Multiply", inputs=2),
        layer(3, "Convert", 'destination_type="f16"', 1, name="out"),
        result(4),
    ]
    path = write(tmp_path, layers, "0:0>2:0 1:0>2:1 2:2>3:0 3:1>4:0", np.float16([3, 0.1]), 10)
    graph = ow.load(path)
    x = np.float32([[1e5, 1.0001]])
    assert_close(ow.evaluate(graph, x), [x * np.float16([3, 0.1])], 0)
    assert (graph.nodes[1].name, graph.nodes[1].outputs[0].dtype) == ("w", np.float16)
    assert interface(path) == [[("data", "f32")], [("out", "f32")]]


@pytest.mark.parametrize("element_type", ["f32", "f64", "i64", "i32", "u8", "i16", "u32"])
def test_version_10_names_and_types_its_ends_as_openvino_does(element_type, tmp_path):
    layers = [
        parameter(0, "4", element_type, name="data", port='names="input:0"'),
        const(1, "", 0, 8, "i64"),
        layer(2, "Split", 'num_splits="2"', 2, 2, name="halves"),
        layer(3, "Abs", inputs=1, name="size", port='names="z"'),
        result(4),
        result(5),
    ]
    path = write(tmp_path, layers, "0:0>2:0 1:0>2:1 2:3>4:0 2:2>3:0 3:1>5:0", bytes(8), 10)
    graph = ow.load(path)
    ends = [[(v.name, dtypes.name(v.dtype)) for v in end] for end in (graph.inputs, graph.outputs)]
    assert ends == interface(path)


POOL = 'kernel="2, 2" strides="1,1" pads_begin="1,1" pads_end="0,0"'


@pytest.mark.parametrize(
    ("type", "data"),
    [
        ("AvgPool", f'{POOL} exclude-pad="false" pool_method="avg"'),
        ("AvgPool", f'{POOL} exclude-pad="True" rounding_type="CEIL"'),
        ("AvgPool", POOL),
        ("MaxPool", f'{POOL} auto_pad="SAME_UPPER" dilations="1.0,1.0"'),
        ("MVN", 'across_channels="0" eps="1e-05" normalize_variance="1"'),
        ("Clamp", 'min="0.25" max="1.7976931348623157e+308"'),
        ("SoftMax", 'axis="1"'),
        ("softmax", 'axis="3"'),
        ("DepthToSpace", 'block_size="2"'),
        ("ReorgYolo", 'stride="2"'),
        ("RegionYolo", 'coords="2" classes="1" num="3" mask="1" do_softmax="0" anchors="1,2" '
         'axis="1" end_axis="3"'),
    ],
)  # fmt: skip
def test_old_spellings_mean_what_they_do_to_openvino(type, data, tmp_path):
    layers = [parameter(0, "1,4,4,4"), layer(1, type, data, 1), result(2)]
    assert_runs_alike(write(tmp_path, layers, "0:0>1:0 1:1>2:0", version=10))


def test_auto_padding_is_same_upper(tmp_path):
    layers = [parameter(0, "1,1,4,4"), layer(1, "MaxPool", f'{POOL} auto_pad="auto"', 1), result(2)]
    assert ow.load(write(tmp_path, layers, "0:0>1:0 1:1>2:0")).nodes[1].op.auto_pad == "same_upper"


def test_the_first_files_describe_a_constant_only_at_its_port(tmp_path):
    old = (
        '<layer id="0" name="c" type="Const" version="opset1"><data offset="0" size="16"/>'
        '<output><port id="1" precision="I64"><dim>2</dim></port></output></layer>'
    )
    graph = ow.load(write(tmp_path, [old, result(1)], "0:1>1:0", np.int64([7, 9])))
    assert_close(ow.evaluate(graph), [np.int64([7, 9])])


@pytest.mark.parametrize("shape", ["1,2,1,2", "2,1,2", "1,2,1,1,2"])
@pytest.mark.parametrize(
    "means", [('value="1.5"', 'value="-3"'), ('offset="0" size="8"', 'offset="9" size="8"')]
)
def test_the_means_of_an_old_file_are_subtracted(shape, means, tmp_path):
    layers = [parameter(0, shape, name="x"), layer(1, "Abs", inputs=1), result(2)]
    weights = np.float32([1, 2]).tobytes() + b"?" + np.float32([3, 4]).tobytes()
    path = write(tmp_path, layers, "0:0>1:0 1:1>2:0", weights, version=10)
    channels = "".join(f'<channel id="{i}"><mean {means[i]}/></channel>' for i in (1, 0))
    section = f'<pre-process mean-precision="FP32" reference-layer-name="x">{channels}'
    assert_runs_alike(edit(path, "</net>", f"{section}</pre-process></net>"))


def test_an_old_lstm_in_a_tensor_iterator_matches_openvino(tmp_path):
    body = net(
        [
            parameter(0, "1,1,3"),
            const(1, "2", 0, 16, "i64"),
            layer(2, "Reshape", 'special_zero="False"', 2),
            parameter(3, "1,2"),
            parameter(4, "1,2"),
            const(5, "8,3", 16, 96),
            const(6, "8,2", 112, 64),
            const(7, "8", 176, 32),
            layer(8, "LSTMCell", 'hidden_size="2"', 6, 2),
            result(9),
            result(10),
        ],
        "0:0>2:0 1:0>2:1 2:2>8:0 3:0>8:1 4:0>8:2 5:0>8:3 6:0>8:4 7:0>8:5 8:6>9:0 8:7>10:0",
    )
    more = (
        '<port_map><input axis="1" external_port_id="0" internal_layer_id="0" start="0"/>'
        '<input external_port_id="2" internal_layer_id="4"/>'
        '<input external_port_id="1" internal_layer_id="3"/>'
        '<output axis="0" external_port_id="3" internal_layer_id="9"/></port_map>'
        '<back_edges><edge from-layer="9" to-layer="3"/><edge from-layer="10" to-layer="4"/>'
        f"</back_edges><body>{body}</body>"
    )
    layers = [parameter(0, "1,5,3"), parameter(1, "1,2"), parameter(2, "1,2")]
    layers += [layer(3, "TensorIterator", inputs=3, more=more), result(4)]
    weights = bytes(np.int64([1, 3])) + bytes(np.random.default_rng(0).normal(size=48).astype("f"))
    path = write(tmp_path, layers, "0:0>3:0 1:0>3:1 2:0>3:2 3:3>4:0", weights, 10)
    graph = assert_runs_alike(path)
    assert len(lower(graph).params) == 3

    with pytest.raises(ow.UnsupportedError, match=r"'n3'.*slices must cover their axis once"):
        ow.load(edit(path, 'start="0"', 'start="2"'))


def test_state_carries_over_from_call_to_call(tmp_path):
    x = ops.parameter([2], name="x")
    total = ops.read_value(np.float32([1, 1]), "total") + x
    graph = ow.Graph([x], [total * 2], sinks=[ops.assign(total, "total")])
    request, frame = request_for(saved(graph, tmp_path)), np.float32([1, 2])
    assert [infer(request, [frame])[0].tolist() for _ in range(2)] == [[4, 6], [6, 10]]


def test_an_unaligned_constant_is_only_copied_when_it_is_needed(tmp_path):
    values = np.arange(300, dtype=np.float32)
    path = write(tmp_path, [const(0, "300", 3, 1200), result(1)], "0:0>1:0", b"abc" + bytes(values))
    graph = ow.load(path)
    assert isinstance(graph.nodes[0].op.value, Deferred)
    assert_close(ow.evaluate(graph), [values], 0)


def test_a_model_without_constants_needs_no_bin_file(tmp_path):
    path = write(tmp_path, [parameter(0, "2"), result(1)], "0:0>1:0")
    path.with_suffix(".bin").unlink()
    assert ow.evaluate(ow.load(path), [1, 2])[0].tolist() == [1, 2]


def test_layers_may_come_in_any_order_and_any_number(tmp_path):
    count = 3000
    layers = [layer(i, "Negative", inputs=1) for i in range(count, 0, -1)]
    edges = " ".join(f"{i}:{min(i, 1)}>{i + 1}:0" for i in range(count + 1))
    graph = ow.load(write(tmp_path, [result(count + 1), *layers, parameter(0, "")], edges))
    assert len(ow.load(saved(graph, tmp_path)).nodes) == count + 1
    assert described(pickle.loads(pickle.dumps(graph))) == described(graph)


def test_shapes_can_be_fixed_or_freed(tmp_path):
    path = scaling(tmp_path)
    assert str(ow.load(path, shapes={"x": ["n", 2]}).outputs[0].shape) == "[n,2]"
    with pytest.raises(ow.ValidationError, match=r"no input 'z'; the inputs are \['x'\]"):
        ow.load(path, shapes={"z": [1]})
    with pytest.raises(ow.ValidationError, match=r"hand\.xml: Multiply-1 'product'"):
        ow.load(path, shapes={"x": [1, 3]})


def test_a_converter_builds_a_layer_that_we_do_not_know(tmp_path):
    path = edit(scaling(tmp_path), 'type="Multiply"', 'type="Blend"')
    edit(path, 'auto_broadcast="numpy"', 'bias="10"')

    def blend(inputs, data):
        return inputs[0] * inputs[1] + float(data["bias"])

    graph = ow.load(path, custom_ops={"Blend": blend})
    assert ow.evaluate(graph, [[1, 1]])["y"].tolist() == [[12, 7]]
    assert graph.nodes[-2].name == "product"
    with pytest.raises(ow.ValidationError, match=r"'product'.*must return 1 values"):
        ow.load(path, custom_ops={"Blend": lambda inputs, data: None})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_parser_decodes_the_file(encoding, tmp_path):
    path = edit(scaling(tmp_path), 'name="x"', 'name="größe"')
    path.write_bytes(path.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    assert ow.load(path).inputs[0].name == "größe"
