"""What ONNX's node cases leave out, against onnxruntime: old opsets, and onnxruntime's own ops."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

import opweave as ow
from opweave.formats.onnx.registry import CONVERTERS
from opweave_jax import lower
from tests.formats.onnx.oracle import assert_matches, normal, onnxruntime_outputs, saved


def codes(*shape, dtype=np.uint8):
    """Below 64, at which no processor's sums saturate in onnxruntime."""
    return np.random.default_rng(shape).integers(0, 64, shape).astype(dtype)


def scales(*shape):
    return (1 + abs(normal(*shape))) / 200


IMAGE, TOKENS, STEPS = normal(2, 4, 5, 6), normal(2, 3, 8), normal(5, 2, 3)
LENGTHS, F32 = np.int32([5, 3]), np.float32
RECURRENT = {
    gates: [normal(2, 4 * gates, 3), normal(2, 4 * gates, 4), normal(2, 8 * gates), LENGTHS]
    for gates in (1, 3, 4)
}
STEPS_OF = F32(0.1), np.uint8(9)
BOTH_WAYS = 'hidden_size = 4, direction = "bidirectional"'

# The opset, the node, its first input, whose sizes are left open, and its stored inputs.
OLD_OR_RARE = [
    (7, "y = Softmax", IMAGE),
    (11, "y = LogSoftmax<axis = 2>", IMAGE),
    (11, "y = Hardmax", IMAGE),
    (7, "y = Clip<min = -0.5>", IMAGE),
    (7, "y = Slice<starts = [1, -4], ends = [99, -1], axes = [3, 2]>", IMAGE),
    (7, 'y = Pad<pads = [0, 0, 1, 2, 0, 0, 2, 1], mode = "reflect">', IMAGE),
    (7, "y = Pad<pads = [0, 0, 1, -2, 0, 0, 2, 1], value = 3.0>", IMAGE),
    (7, "y, z = Split<axis = 1, split = [1, 3]>", IMAGE),
    (7, "y, z = TopK<k = 2>", IMAGE),
    (7, "y = Unsqueeze<axes = [0, 3]>", IMAGE),
    (7, "y = Squeeze", normal(1, 3, 1)),
    (7, "y = ReduceSum<axes = [1, 3], keepdims = 0>", IMAGE),
    (7, "y = Flatten<axis = 3>", IMAGE),
    (7, "y = Dropout<ratio = 0.5>", IMAGE),
    (7, "y = PRelu", IMAGE, normal(4, 1, 1)),
    (9, "y = PRelu", normal(2, 4, 4), normal(4)),
    (7, "y = BatchNormalization<spatial = 0>", TOKENS, *[scales(3, 8)] * 4),
    (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>", IMAGE),
    (9, 'y = Upsample<mode = "linear">', IMAGE, F32([1, 1, 2, 3])),
    (10, "y = Resize", IMAGE, F32([1, 1, 0.6, 0.7])),
    (10, 'y = Resize<mode = "linear">', IMAGE, F32([1, 1, 0.6, 1.7])),
    (10, 'y = Resize<mode = "linear">', IMAGE, F32([1, 1, 2, 1.1])),
    (11, 'y = Resize<mode = "cubic">', IMAGE, F32([]), F32([]), [2, 4, 7, 3]),
    (9, "y = Scatter<axis = 1>", normal(1, 5), [[3, 0]], normal(1, 2)),
    (9, "y = OneHot", np.int64([0, 2, 5]), 3, F32([-1, 1])),
    (
        7,
        'y = Conv<auto_pad = "SAME_LOWER", strides = [2, 2], group = 2>',
        IMAGE,
        normal(6, 2, 2, 3),
    ),
    (11, "y = ConvTranspose<strides = [2], output_shape = [16]>", TOKENS, normal(3, 2, 3)),
    (11, 'y = ConvTranspose<strides = [2], auto_pad = "SAME_UPPER">', TOKENS, normal(3, 2, 3)),
    (10, "y, z = MaxPool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1>", IMAGE),
    (18, "y = LpPool<kernel_shape = [3], strides = [2], ceil_mode = 1>", TOKENS),
    (7, "y = GlobalLpPool<p = 3>", IMAGE),
    (7, "y = MaxRoiPool<pooled_shape = [2, 2]>", IMAGE, F32([[1, 0, 1, 4, 4]])),
    (7, f"y, z = RNN<{BOTH_WAYS}>", STEPS, *RECURRENT[1]),
    (7, f"y, z = GRU<{BOTH_WAYS}, linear_before_reset = 1>", STEPS, *RECURRENT[3]),
    (7, f"y, z, c = LSTM<{BOTH_WAYS}, clip = 0.5>", STEPS, *RECURRENT[4]),
    (14, f"y, z, c = LSTM<{BOTH_WAYS}>", STEPS, *RECURRENT[4], None, None, normal(2, 12)),
    (11, "y = LayerNormalization<epsilon = 0.1>", TOKENS, *normal(2, 8)),
    (8, "y = ThresholdedRelu<alpha = 0.5>", TOKENS),
    (7, "y = Affine<alpha = 2.0, beta = 0.5>", TOKENS),
    (7, "y = ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0, 4.0]>", IMAGE),
    (7, "y = Crop<border = [1, 2, 3, 0]>", IMAGE),
    (7, "y = Crop<border = [1, 2, 0, 0], scale = [2, 4]>", IMAGE),
    (17, "y = STFT", normal(2, 50, 1), 5, normal(20)),
    (17, "y = STFT", normal(2, 90, 1), 7, normal(64)),
]
OF_ONNXRUNTIME = [
    (17, "y = com.microsoft.BiasGelu", TOKENS, normal(8)),
    (17, "y = com.microsoft.Gelu", TOKENS),
    (17, "y = com.microsoft.FastGelu", TOKENS),
    (17, "y = com.microsoft.QuantizeLinear", TOKENS, *STEPS_OF),
    (17, "y = com.microsoft.DequantizeLinear", codes(3, 8), *STEPS_OF),
    (
        17,
        "y = com.microsoft.QLinearSoftmax<opset = 13>",
        codes(3, 8),
        *STEPS_OF,
        F32(2**-8),
        np.uint8(0),
    ),
    (17, "y = com.microsoft.QuickGelu", TOKENS),
    *(
        (
            *(17, f"y = com.microsoft.FusedConv<pads = [1, 0, 1, 0], activation = {activation}>"),
            *(IMAGE, normal(4, 4, 3, 1), normal(4), normal(2, 4, 5, 6, seed=1)),
        )
        for activation in [
            *('"Relu"', '"Sigmoid"', '"Tanh"', '"HardSwish"'),
            '"LeakyRelu", activation_params = [0.3]',
            '"Clip", activation_params = [0.0, 6.0]',
            '"HardSigmoid", activation_params = [0.1, 0.4]',
        ]
    ),
    (
        *(17, 'y = com.microsoft.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.3>'),
        *(normal(2, 8), normal(8, 5), normal(5)),
    ),
    *(
        (
            *(17, "y, z, total = com.microsoft.EmbedLayerNormalization<epsilon = 0.1>"),
            *(codes(2, 3, dtype=np.int32), np.int32([[0, 1, 1], [1, 0, 0]]), normal(64, 8)),
            *(normal(5, 8), normal(2, 8, seed=1), *normal(2, 8), *mask_and_places),
        )
        for mask_and_places in [(), (np.int32([[1, 1, 1], [1, 0, 0]]), np.int32([[4, 0, 2]]))]
    ),
    (17, "y = com.microsoft.FusedMatMul<alpha = 0.3, transB = 1>", TOKENS, normal(5, 8)),
    (17, "y = com.microsoft.FusedMatMul<transA = 1, transBatchA = 1>", TOKENS, normal(3, 2, 4)),
    (17, "y = SimplifiedLayerNormalization<epsilon = 0.1>", TOKENS, normal(8)),
    (
        *(17, 'y, "", "", z = com.microsoft.SkipLayerNormalization<epsilon = 0.1>'),
        *(TOKENS, normal(2, 3, 8, seed=1), *normal(3, 8)),
    ),
    (
        *(17, 'y, "", "", z = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 0.1>'),
        *(TOKENS, normal(2, 3, 8, seed=1), *normal(2, 8)),
    ),
    (17, "y = com.microsoft.DynamicQuantizeMatMul", TOKENS, codes(8, 4), scales(4), codes(4)),
    (
        *(17, "y = com.microsoft.MatMulIntegerToFloat", codes(3, 8), codes(8, 4, dtype=np.int8)),
        *(F32(0.1), scales(4), np.uint8(9), None, normal(4)),
    ),
    *(
        (
            *(17, f"y, z, c = com.microsoft.DynamicQuantizeLSTM<{BOTH_WAYS}>", STEPS),
            *(codes(2, 3, 16), codes(2, 4, 16), normal(2, 32), None, None, None, None),
            *[scales(*each), np.full(each, 30, np.uint8)] * 2,
        )
        for each in [(2,), (2, 16)]
    ),
    *(
        (
            *(17, f"y = com.microsoft.MatMulNBits<K = 40, N = 5, block_size = 16, bits = {bits}>"),
            *(normal(2, 40), 3 * codes(5, 3, 2 * bits), scales(5, 3), zeros, None, normal(5)),
        )
        for bits, zeros in [(4, None), (4, codes(5, 2)), (4, normal(5, 3)), (8, codes(5, 3))]
    ),
]
CACHE, TABLES = normal(2, 2, 2, 4, 16), [normal(9, 8), normal(9, 8, seed=1)]
QKV = [normal(2, 3, 64), normal(2, 3, 32), normal(2, 3, 32, seed=1)]
NEXT = [each[:, :1] for each in QKV]
GROUPED = "y, k, v = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2{}>".format
MULTI = "y, k, v = com.microsoft.MultiHeadAttention<num_heads = 2{}>".format
ROTARY = "y = com.microsoft.RotaryEmbedding{}".format
I32, PADDING = np.int32, np.int32([[1, 1, 1], [0, 1, 0]])
ATTENTION = [
    (17, ROTARY(""), QKV[0], [[0, 1, 2], [8, 3, 5]], *TABLES),
    (17, ROTARY("<interleaved = 1>"), CACHE[0], [2], *TABLES),
    (17, ROTARY("<num_heads = 2, rotary_embedding_dim = 16>"), QKV[0], [2], *TABLES),
    (17, GROUPED(""), *QKV, *CACHE[:, :, :, :0], I32([2, 2]), I32(3)),
    (17, GROUPED(", scale = 0.1"), *NEXT, *CACHE, I32([4, 4]), I32(5)),
    (17, GROUPED(", do_rotary = 1"), *NEXT, *CACHE, I32([1, 3]), I32(4), *TABLES),
    (
        *(17, GROUPED(", local_window_size = 2, do_rotary = 1, rotary_interleaved = 1")),
        *(np.concatenate(QKV, 2)[:1], None, None, *CACHE[:, :1], I32([6]), I32(7), *TABLES),
    ),
    (17, MULTI(", unidirectional = 1"), normal(2, 3, 32, seed=2), *QKV[1:], *[None] * 3, *CACHE),
    (17, MULTI(""), normal(2, 3, 32, seed=2), *QKV[1:], normal(96), PADDING, normal(1, 2, 3, 3)),
    (17, MULTI("").replace(", k, v", ""), QKV[1], *CACHE, normal(96), I32([4, 2])),
    (17, "y = com.microsoft.Attention<num_heads = 2>", TOKENS, normal(8, 24), normal(24), PADDING),
    (
        *(17, "y, z = com.microsoft.Attention<num_heads = 2, unidirectional = 1>", QKV[1]),
        *(normal(32, 96) / 5, normal(96), None, CACHE),
    ),
]


def single_node(folder, opset, node, x, *stored):
    names = ["" if each is None else f"stored{i}" for i, each in enumerate(stored)]
    kind = {"float32": "float"}.get(x.dtype.name, x.dtype.name)
    types = {"z": "int64"} if re.search("TopK|MaxPool", node) else {}
    types |= {"z": "int32"} if "Embed" in node else {}
    types |= {"y": "uint8"} if re.search(r"\.(QuantizeLinear|QLinear)", node) else {}
    outputs = [f"{types.get(n, 'float')}[] {n}" for n in re.findall(r"\w+", node.split("=")[0])]
    text = f"""g ({kind}[{",".join("?" * x.ndim)}] x) => ({", ".join(outputs)})
        {{ {node}({", ".join(["x", *names])}) }}"""
    if "STFT" in node:
        text = text.replace("?,?,?", "?,?,1")
    return saved(folder, text, opset, **{n: v for n, v in zip(names, stored, strict=True) if n})


def label(case):
    return "{}-{}".format(re.search(r"= ([\w.]+)", case[1])[1], case[0])


@pytest.mark.parametrize("case", OLD_OR_RARE + OF_ONNXRUNTIME + ATTENTION, ids=label)
@pytest.mark.parametrize("lowered", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_operator_matches_onnxruntime(tmp_path, case, lowered):
    path, x = single_node(tmp_path, *case), case[2]
    graph = ow.load(path)
    found = lower(graph)(x) if lowered else ow.evaluate(graph, x)
    assert_matches(found, onnxruntime_outputs(path, x))


def test_the_docs_list_onnxruntimes_operators():
    page = (Path(__file__).parents[3] / "docs/onnx.md").read_text()
    table = page.partition("| family | operators |")[2].partition("\n\n")[0]
    listed = {f"com.microsoft.{name}" for name in re.findall(r"`(\w+)`", table)}
    assert listed == {label for label in CONVERTERS if label.startswith("com.microsoft.")}


def test_a_transform_of_short_frames_has_a_gradient(tmp_path):
    x, step = normal(1, 30, 1), normal(1, 30, 1, seed=1)
    path = single_node(tmp_path, 17, "y = STFT", x, 5, normal(20))
    slope = jax.grad(lambda x: lower(ow.load(path))(x)[0].sum())(x)
    assert np.vdot(slope, step) == pytest.approx(onnxruntime_outputs(path, step)[0].sum(), 1e-4)


def test_a_quantized_lstm_has_its_weights_as_params_and_their_gradients(tmp_path):
    case = next(each for each in OF_ONNXRUNTIME if "LSTM" in each[1])
    model = lower(ow.load(single_node(tmp_path, *case)))
    assert set(model.params) == {"stored0", "stored1", "stored2"}
    found = jax.grad(lambda params: model.apply(params, STEPS)[0].sum())(model.params)

    w, r, b = (model.params[f"stored{i}"] for i in range(3))
    node = f"y = LSTM<{BOTH_WAYS}>"
    real = lower(ow.load(single_node(tmp_path, 17, node, STEPS, w.mT, r.mT, b)))
    expected = jax.grad(lambda params: real.apply(params, STEPS)[0].sum())(real.params)
    for name in "stored0", "stored1":
        assert_matches([found[name].mT], [np.asarray(expected[name])], 0.02)


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("y = RandomNormalLike<mean = 2.0, scale = 3.0, seed = 1.0>", 2, 3),
        ("y = RandomUniformLike<low = 1.0, high = 4.0, seed = 1.0>", 2.5, 0.75**0.5),
        ("y = Bernoulli<seed = 1.0>", 0.2, 0.4),
        ("y = Dropout<seed = 1>", 0.2, 0.1),
    ],
)
def test_random_draws_have_their_distribution(tmp_path, node, mean, deviation):
    x = np.full(40_000, 0.2, np.float32)
    settings = [F32(0.2), True] if "Dropout" in node else []
    (draws,) = ow.evaluate(ow.load(single_node(tmp_path, 21, node, x, *settings)), x)
    assert (draws.mean(), draws.std()) == pytest.approx((mean, deviation), abs=deviation / 50)
