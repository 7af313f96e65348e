"""`write_back` changes the weights that it is given, and nothing else."""

import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave.passes.weights import find_weights
from tests.formats.openvino.maker import const, layer, parameter, result, scaling, write
from tests.formats.openvino.oracle import assert_close, assert_runs_alike, run, saved


def weights_of(path):
    return {name: weight.array() for name, weight in find_weights(ow.load(path)).items()}


def compressed(folder, kind, zero, shared_scale=False):
    """A product with weights `(codes - zero) * scale`, as NNCF writes them."""
    x = ops.parameter([2, 6], name="x")
    codes = ops.constant(np.arange(18).reshape(3, 6) % 7, kind, name="w")
    scale = ops.constant(np.float16([[0.5], [0.25], [-1]]), name="scale")
    centred = ops.convert(codes, "f16") - ops.convert(ops.constant([[zero]] * 3, kind), "f16")
    y = ops.matmul(x, ops.convert(centred * scale, "f32"), False, True)
    return saved(ow.Graph([x], [y, ops.shape_of(scale)][: 1 + shared_scale]), folder)


def test_unchanged_params_give_identical_files(tmp_path):
    source, target = scaling(tmp_path), tmp_path / "new" / "copy.xml"
    for params in weights_of(source), {}, {"w": [2, -3]}:
        ow.write_back(source, params, target)
        for suffix in ".xml", ".bin":
            assert (
                target.with_suffix(suffix).read_bytes() == source.with_suffix(suffix).read_bytes()
            )


def test_a_file_can_be_updated_while_it_is_mapped(tmp_path):
    path = scaling(tmp_path)
    before, text = ow.load(path), path.read_bytes()
    ow.write_back(path, {"w": np.array([5.0, 7.0])}, path)
    assert run(path, [np.ones((1, 2), "f")])[0].tolist() == [[5, 7]]
    assert ow.evaluate(before, [[1, 1]])[0].tolist() == [[2, 0]]
    assert path.read_bytes() == text


@pytest.mark.parametrize("params", [{"a": [5, 6]}, {"b": [5, 6]}, {"a": [5, 6], "b": [7, 8]}])
def test_constants_that_share_their_bytes_are_split(params, tmp_path):
    layers = [parameter(0, "2"), const(1, "2", 0, 8, name="a"), const(2, "2", 0, 8, name="b")]
    layers += [layer(3, "Multiply", inputs=2), layer(4, "Add", inputs=2), result(5)]
    path = write(tmp_path, layers, "0:0>3:0 1:0>3:1 3:2>4:0 2:0>4:1 4:2>5:0", np.float32([1, 2]))
    ow.write_back(path, params, path)
    found = {name: weight.tolist() for name, weight in weights_of(path).items()}
    assert found == {"a": [1, 2], "b": [1, 2]} | params
    assert_runs_alike(path)


def test_a_file_that_is_written_again_keeps_the_sizes_at_its_ports(tmp_path):
    x = ops.parameter([2])
    a, b = ops.constant([1, 2], "f32", name="a"), ops.constant([3, 4], "f32", name="b")
    path = saved(ow.Graph([x], [x * a + b]), tmp_path)
    path.write_text(before := path.read_text().replace('offset="8"', 'offset="0"'))
    ow.write_back(path, {"b": [5, 6]}, path)
    assert path.read_text() != before
    assert path.read_text().count("<dim>2</dim>") == before.count("<dim>2</dim>") > 0


def test_a_weight_in_several_bodies_changes_in_all(tmp_path):
    x, a, w = ops.parameter([2]), ops.parameter([2]), ops.constant([2.0, 3.0], name="w")
    y = ops.if_op(True, [x * w], ow.Graph([a], [a + w]), ow.Graph([a], [a]))
    path = saved(ow.Graph([x], [y]), tmp_path)
    ow.write_back(path, {"w": [10, 20]}, path)
    assert run(path, [np.ones(2, "f")])[0].tolist() == [20, 40]


def test_f16_weights_are_rounded_but_never_overflow(tmp_path):
    x = ops.parameter([2])
    w = ops.convert(ops.constant(np.float16([1, 2]), name="w"), "f32")
    path = saved(ow.Graph([x], [x * w]), tmp_path)
    ow.write_back(path, {"w": [0.1, 3]}, path)
    assert weights_of(path)["w"].tolist() == np.float16([0.1, 3]).tolist()
    with pytest.raises(ow.ValidationError, match=r"params\['w'\].*70000 do not fit in f16"):
        ow.write_back(path, {"w": [0, 7e4]}, path)


@pytest.mark.parametrize(("kind", "zero"), [("i8", 0), ("u8", 3), ("i4", -1), ("u4", 8)])
def test_integer_weights_are_encoded_again(kind, zero, tmp_path):
    path = compressed(tmp_path, kind, zero)
    wanted = weights_of(path)["w"][:, ::-1]
    ow.write_back(path, {"w": wanted + 0.05}, path)
    assert_close([weights_of(path)["w"]], [wanted], 0)
    assert_runs_alike(path, tolerance=1e-3)


@pytest.mark.parametrize(("kind", "zero", "steps"), [("i8", 0, 127), ("u4", 8, 7)])
@pytest.mark.parametrize("row", [0, 2])
def test_a_scale_grows_to_make_room_in_its_own_row(kind, zero, steps, row, tmp_path):
    path = compressed(tmp_path, kind, zero)
    wanted = weights_of(path)["w"].copy()
    wanted[row, :2] = 300, -200
    ow.write_back(path, {"w": wanted}, path)
    error = abs(weights_of(path)["w"] - wanted).max(axis=1)
    assert error[row] <= 0.55 * 300 / steps
    assert not np.delete(error, row).any()


@pytest.mark.parametrize(("kind", "value", "shared"), [("u8", -5, False), ("i8", 500, True)])
def test_a_value_for_which_no_room_can_be_made_is_refused(kind, value, shared, tmp_path):
    path = compressed(tmp_path, kind, 0, shared)
    wanted = weights_of(path)["w"].copy()
    wanted[0, 1] = value
    with pytest.raises(ow.ValidationError, match=rf"{value} at \[0, 1\] .* not fit in {kind}"):
        ow.write_back(path, {"w": wanted}, tmp_path / "new.xml")
    assert not (tmp_path / "new.xml").exists()


def test_dequantized_weights_are_encoded_again(tmp_path):
    x, codes = ops.parameter([2]), ops.constant(np.int8([1, 2]), name="w")
    path = saved(ow.Graph([x], [x * ops.dequantize(codes, 0.5, np.int8(3))]), tmp_path)
    ow.write_back(path, {"w": [4.1, -7]}, path)
    assert run(path, [np.ones(2, "f")])[0].tolist() == [4, -7]


def test_nf4_weights_take_the_nearest_level(tmp_path):
    layers = [parameter(0, "2"), const(1, "2", 0, 1, "nf4", name="w")]
    layers += [
        layer(2, "Convert", 'destination_type="f32"', 1),
        layer(3, "Add", inputs=2),
        result(4),
    ]
    path = write(tmp_path, layers, "0:0>3:0 1:0>2:0 2:1>3:1 3:2>4:0", b"\x77")
    ow.write_back(path, {"w": [-0.95, 0.99]}, path)
    assert path.with_suffix(".bin").read_bytes() == b"\xf0"
    with pytest.raises(ow.ValidationError, match=r"'w'.*nf4 holds -1 to 1"):
        ow.write_back(path, {"w": [0, 2]}, path)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"v": [1, 2]}, "'v', which is not a weight"),
        ({"w": [1, 2, 3]}, r"params\['w'\]: must have shape \[2\], but has \[3\]"),
        ({"w": "text"}, "real numbers"),
        ({"w": [1, 1e300]}, "do not fit in f32"),
        ([1, 2], "params must be a dict"),
    ],
)
def test_params_must_suit_the_model(params, message, tmp_path):
    with pytest.raises(ow.ValidationError, match=rf"hand\.xml: .*{message}"):
        ow.write_back(scaling(tmp_path), params, tmp_path / "new.xml")
