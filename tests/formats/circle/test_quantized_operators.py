"""Generated quantized models of one operator give LiteRT's integers, and real derivatives."""

import functools
from pathlib import Path

import jax
import numpy as np
import pytest

import opweave as ow
from opweave.formats.circle.model import Model
from opweave.formats.circle.quantized import QUANTIZED
from opweave.ir import Constant
from opweave_jax import lower
from tests.formats.circle.frames import OPTIMIZED, REFERENCE, assert_frames_match, litert_frames
from tests.formats.circle.maker import const, member, table
from tests.formats.circle.oracle import litert
from tests.formats.circle.quantized_cases import CASES, Coding, Draw, drawn


def check(name, seed, folder, *runners):
    draw = drawn(name, seed)
    graph = ow.load(draw.save(folder))
    frames = [draw.arrays() for _ in range(3 if graph.sinks else 1)]
    expected = litert_frames(draw.pack(), frames, OPTIMIZED if draw.optimized else REFERENCE)
    for runner in runners:
        assert_frames_match(runner(graph), frames, expected)


def on_numpy(graph):
    return functools.partial(ow.evaluate, graph)


def saved(folder):
    def reloaded(graph):
        ow.save(graph, folder / "saved.xml")
        return on_numpy(ow.load(folder / "saved.xml"))

    return reloaded


@pytest.mark.parametrize("name", CASES)
def test_an_operator_matches_litert_also_when_saved_and_loaded(name, tmp_path):
    check(name, 0, tmp_path, on_numpy)
    check(name, 1, tmp_path, on_numpy, saved(tmp_path))
    check(name, 2, tmp_path, on_numpy)


@pytest.mark.parametrize(
    "name",
    ["CONV_2D-int16", "FULLY_CONNECTED-float32", "RESIZE_BILINEAR-uint8", "LOG_SOFTMAX-int8"],
)
def test_a_lowered_operator_matches_litert(name, tmp_path):
    check(name, 3, tmp_path, lower)


@pytest.mark.parametrize("seed", [5, 67], ids=["tanhf", "erfcf"])
def test_a_16_bit_table_has_the_last_bits_of_the_c_library(seed, tmp_path):
    """In these draws, the correctly rounded functions are a step away from glibc 2.36's."""
    check("GELU-int16", seed, tmp_path, on_numpy)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_an_operator_matches_litert_over_many_draws(name, tmp_path):
    for seed in range(3, 23):
        check(name, seed, tmp_path, on_numpy, *[lower] * (seed < 5))


def in_floats(draw, folder):
    """The same model with every quantized tensor replaced by the reals that it stands for."""
    read = Model(draw.save(folder)).subgraph(0).tensors
    for tensor, entry in zip(read, draw.subgraph.tensors, strict=True):
        if found := tensor.quantization:
            entry.type, entry.quantization = member("TensorType", "FLOAT32"), None
            if tensor.data.size:
                levels = np.asarray(Constant(value=tensor.contents).array, np.float64)
                shape = [-1, *[1] * (levels.ndim - found.axis - 1)]
                reals = (levels - found.zero_point.reshape(shape)) * found.scale.reshape(shape)
                draw.model.buffers[entry.buffer].data = np.float32(reals).ravel().view(np.uint8)
    for operator in draw.subgraph.operators:
        operator.intermediates = None
    return ow.load(draw.save(folder))


def has_gradient(name):
    code = name.partition("-")[0]
    ends = ("EQUAL", "LESS", "GREATER", "ARG_", "ONE_HOT", "QUANTIZE", "blockwise", "many")
    return not any(word in code for word in ends)


QUICK = ["CONV_2D-int8", "SOFTMAX-int8", "ADD-uint8", "FULLY_CONNECTED-float32"]


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
        for name in filter(has_gradient, CASES)
    ],
)
def test_the_derivative_is_that_of_the_float_operator_where_nothing_saturates(name, tmp_path):
    draw = drawn(name, 0)
    graph, arrays = ow.load(draw.save(tmp_path)), draw.arrays()
    codings = [draw.subgraph.tensors[i].quantization for i in draw.subgraph.inputs]
    if name.startswith(("LOG-", "SQRT", "RSQRT")):  # these have no derivative at zero
        (x,), (q,) = arrays, codings
        arrays = [np.maximum(x, int(q.zeroPoint[0]) + np.iinfo(x.dtype).max // 16)]
    reals = [
        np.float32(q.scale[0] * (x - q.zeroPoint[0])) if q else x
        for x, q in zip(arrays, codings, strict=True)
    ]
    levels, model = ow.evaluate(graph, *arrays)[0], lower(graph, float_io=True)
    twin = lower(in_floats(draw, tmp_path))
    weights = draw.rng.normal(size=levels.shape).astype(np.float32)
    # At a limit, or at an activation's, rounding decides whether the result has saturated.
    both = [ow.evaluate(each.graph, *reals)[0] for each in (model, twin)]
    low, high = max(y.min() for y in both), min(y.max() for y in both)
    for y in both:
        weights *= (low < y) & (y < high)

    def gradients(model):
        def loss(params, reals):
            return (model.apply(params, *reals)[0] * weights).sum()

        found = jax.grad(loss, (0, 1), allow_int=True)(model.params, reals)
        return [each for each in jax.tree.leaves(found) if each.dtype == np.float32]

    assert model.params.keys() == twin.params.keys()
    found, expected = (np.concatenate([*map(np.ravel, gradients(m))]) for m in (model, twin))
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)


def test_the_derivative_of_a_table_is_zero_where_it_saturates(tmp_path):
    draw = Draw(0, "int8")
    draw.apply("EXP", [draw.fed([3], Coding(1 / 16))], Coding(1 / 16))
    model = lower(ow.load(draw.save(tmp_path)), float_io=True)
    slopes = jax.grad(lambda x: model(x)[0].sum())(np.float32([0, 1, 3]))
    np.testing.assert_allclose(slopes, [1, np.e, 0], rtol=1e-6)


def test_each_column_of_a_batch_matmul_has_its_own_scale(tmp_path):
    """LiteRT reads only a tensor's single scale, so it is given one column at a time."""

    def product(columns, scales):
        draw = Draw(0, "int16")
        inputs = [draw.fed([5, 8], Coding(1e-4)), draw.stored(columns, Coding(scales, 0, 1))]
        draw.apply("BATCH_MATMUL", inputs, Coding(3e-4), table("BatchMatMulOptions"))
        return draw

    weights, scales = np.int8(np.arange(24).reshape(8, 3) * 9 - 100), [0.001, 0.003, 0.005]
    arrays = (whole := product(weights, scales)).arrays()
    parts = [litert(product(weights[:, [i]], scales[i]).pack(), arrays)[0] for i in range(3)]
    (found,) = ow.evaluate(ow.load(whole.save(tmp_path)), *arrays)
    np.testing.assert_array_equal(found, np.hstack(parts))


def test_rows_that_are_quantized_afresh_get_litert_s_scales_to_the_last_bit(tmp_path):
    draw, options = Draw(0, "float32"), table("FullyConnectedOptions", asymmetricQuantizeInputs=1)
    inputs = [draw.fed([99, 32], None), draw.stored(np.eye(32, dtype=np.int8), Coding(1))]
    draw.apply("FULLY_CONNECTED", inputs, None, options)
    (found,) = ow.evaluate(ow.load(draw.save(tmp_path)), *(arrays := draw.arrays()))
    np.testing.assert_array_equal(found, litert(draw.pack(), arrays)[0])


def test_a_mean_divides_by_the_count_that_each_call_has(tmp_path):
    draw = Draw(0, "int8")
    inputs = [draw.input([1, -1, 4], np.int8, quantization=draw.coding().table), const([1])]
    draw.apply("MEAN", inputs, draw.coding(), table("ReducerOptions"))
    graph = ow.load(draw.save(tmp_path))
    for length in 3, 49:
        x = draw.levels([1, length, 4], np.int8)
        np.testing.assert_array_equal(ow.evaluate(graph, x)[0], litert(draw.pack(), [x])[0])


def test_the_manual_lists_every_quantized_operator():
    manual = (Path(__file__).parents[3] / "docs/quantization.md").read_text()
    assert [
        label for label in QUANTIZED if f"`{label.split()[-1].strip(chr(39))}`" not in manual
    ] == []


def test_unsigned_weights_for_floats_are_refused(tmp_path):
    draw = Draw(0, "float32")
    inputs = [draw.fed([1, 2], None), draw.stored(np.uint8([[1, 255]]), Coding(1), "w")]
    draw.apply("FULLY_CONNECTED", inputs, None)
    with pytest.raises(ow.UnsupportedError, match="UINT8 weights such as 'w'"):
        ow.load(draw.save(tmp_path))


def test_an_operator_without_integer_arithmetic_is_refused(tmp_path):
    draw = Draw(0, "int8")
    draw.apply("FLOOR_MOD", [draw.fed([1], Coding(0.5))] * 2, Coding(0.5))
    with pytest.raises(ow.UnsupportedError, match="unsupported operators: quantized FLOOR_MOD"):
        ow.load(draw.save(tmp_path))


def test_one_error_lists_inconsistent_parameters_beside_what_is_unsupported(tmp_path):
    draw = Draw(0, "int8")
    lopsided = table("QuantizationParameters", scale=[1, 1, 1], zeroPoint=[0, 0])
    codings = Coding(-1), Coding(1, 300), Coding([1, 2], 0, 1)
    parts = [
        draw.input([1, 3], np.int8, quantization=q) for q in (*(c.table for c in codings), lopsided)
    ]
    draw.apply("CONCATENATION", parts, Coding(1))
    faults = (
        r"inconsistent quantization: tensor 't0' has the scale -1.0, "
        r"tensor 't1' has the zero point 300, outside -128..127, "
        r"tensor 't2' has 2 scales along axis 1 of \[1, 3\], "
        r"tensor 't3' has 3 scales and 2 zero points"
    )
    with pytest.raises(ow.FormatError, match=faults):
        ow.load(draw.save(tmp_path))
    draw.operator("CUSTOM", [draw.input([1], "STRING", "text")], [draw.tensor()], custom="FlexX")
    with pytest.raises(ow.UnsupportedError, match=rf"'FlexX' \(operator 1\).*'text'.*{faults}"):
        ow.load(draw.save(tmp_path))


@pytest.mark.parametrize(
    ("code", "codings", "error", "message"),
    [
        ("ADD", [Coding(1), None], ow.FormatError, "INT8 tensor 't1' must be quantized"),
        ("MUL", [Coding([1, 2]), Coding(1)], ow.UnsupportedError, "'t0' must have one scale"),
        ("CONCATENATION", [Coding(1), Coding(2)], ow.FormatError, "'t1' must have the output's"),
        ("SOFTMAX", [Coding(1)], ow.FormatError, "must have the scale 0.00390625 and the zero"),
        ("LOG_SOFTMAX", [Coding(1)], ow.FormatError, "must have the scale 0.0625 and the zero"),
    ],
)
def test_scales_that_do_not_suit_an_operator_are_refused(code, codings, error, message, tmp_path):
    draw = Draw(0, "int8")
    draw.apply(code, [draw.fed([2], each) for each in codings], Coding(1))
    with pytest.raises(error, match=rf"operator 0 \({code}\).*{message}"):
        ow.load(draw.save(tmp_path))


def test_an_absurd_scale_is_refused_or_saturates(tmp_path):
    draw = Draw(0, "int8")
    draw.apply("RSQRT", [draw.fed([1], Coding(0.01))], Coding(1e-45))
    with pytest.raises(ow.FormatError, match="the scales are too far apart"):
        ow.load(draw.save(tmp_path))
    draw = Draw(0, "int16")
    draw.apply("TANH", [draw.fed([2], Coding(3e38))], Coding(2**-15))
    (y,) = ow.evaluate(ow.load(draw.save(tmp_path)), np.int16([-1, 1]))
    assert y.tolist() == [-32767, 32767]


def test_a_bias_on_another_scale_than_its_sums_is_refused(tmp_path):
    draw = Draw(0, "int8")
    weights, bias = draw.stored(np.int8([[1]]), Coding(0.5)), draw.stored(np.int32([1]), Coding(2))
    draw.apply("FULLY_CONNECTED", [draw.fed([1, 1], Coding(0.5)), weights, bias], Coding(1))
    with pytest.raises(ow.FormatError, match=r"the bias 't1' must have the scale 0\.25"):
        ow.load(draw.save(tmp_path))


def test_integers_and_their_gradient_pass_through_a_while(tmp_path):
    """Three rounds of `x = x + x`."""
    draw, coding, number = Draw(0, "int8"), Coding(0.25, 3), np.int32
    operands = [const(0), draw.fed([2], coding)]
    results = [draw.tensor([], number), draw.result(coding, shape=[2])]
    options = table("WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    draw.operator("WHILE", operands, results, options)
    draw.returns(results[1]).begin_subgraph()
    count, _ = draw.input([], number), draw.fed([2], coding)
    draw.returns(draw.operator("LESS", [count, const(3)], [draw.tensor([], bool)])).begin_subgraph()
    count, x, add = draw.input([], number), draw.fed([2], coding), table("AddOptions")
    count = draw.operator("ADD", [count, const(1)], [draw.tensor([], number)], add)
    draw.returns(count, draw.operator("ADD", [x, x], [draw.result(coding, shape=[2])], add))
    graph, levels = ow.load(draw.save(tmp_path)), np.int8([7, 43])
    np.testing.assert_array_equal(ow.evaluate(graph, levels)[0], litert(draw.pack(), [levels])[0])
    model = lower(graph, float_io=True, max_iterations=3)
    np.testing.assert_allclose(jax.grad(lambda x: model(x)[0].sum())(np.float32([1, 10])), [8, 0])


def test_the_root_of_a_negative_number_is_an_error(tmp_path):
    draw = Draw(0, "int8")
    draw.apply("RSQRT", [draw.fed([2], Coding(1, 5))], Coding(0.01))
    with pytest.raises(ow.EvaluationError, match="found -1"):
        ow.evaluate(ow.load(draw.save(tmp_path)), np.int8([9, 4]))
