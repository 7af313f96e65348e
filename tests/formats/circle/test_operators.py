"""Each builtin means what LiteRT takes it to mean."""

import copy
import functools
import math
import random
import re

import numpy as np
import pytest

import opweave as ow
from opweave.formats.circle.registry import CONVERTERS
from opweave_jax import lower
from tests.formats.circle import control_cases, rare_cases, recurrent_cases  # noqa: F401
from tests.formats.circle.cases import CASES, real, weights
from tests.formats.circle.frames import (
    OPTIMIZED,
    REFERENCE,
    XNNPACK,
    assert_frames_match,
    in_pairs,
    litert_frames,
)
from tests.formats.circle.maker import Maker, const, single, table
from tests.formats.circle.oracle import assert_matches, litert
from tests.formats.circle.test_formulas import BY_FORMULA

every_builtin = pytest.mark.parametrize("code", sorted(CASES))


ONLY_COMPLEX = ["RFFT2D", "REAL", "IMAG", "COMPLEX_ABS"]
KERNELS = {
    "LOCAL_RESPONSE_NORMALIZATION": OPTIMIZED,  # the reference one leaves out the last neighbour
    "CUSTOM 'Convolution2DTransposeBias'": XNNPACK,
    "CUSTOM 'MaxPoolingWithArgmax2D'": XNNPACK,
    "CUSTOM 'MaxUnpooling2D'": XNNPACK,
}


def judged(code, maker, arrays, graph):
    """One frame of inputs, or three if the model has state, and LiteRT's outputs for each."""
    frames = [arrays, [x[::-1] if x.ndim and x.dtype.kind == "f" else x for x in arrays], arrays]
    frames = frames if graph.sinks else frames[:1]
    return frames, litert_frames(maker.pack(), frames, KERNELS.get(code, REFERENCE))


@every_builtin
def test_a_builtin_matches_litert_in_both_formats_and_with_unknown_sizes(code, tmp_path):
    for number, make in enumerate(CASES[code]):
        print("case", number)
        maker, arrays = make()
        graph = ow.load(maker.save(tmp_path))
        frames, expected = judged(code, maker, arrays, graph)
        assert_frames_match(functools.partial(ow.evaluate, graph), frames, expected)
        for value, result in zip(graph.outputs, expected[0], strict=True):
            assert value.shape.admits(in_pairs(result).shape)

        # Vectors of integers keep their lengths, which decide ranks. A hash needs its key's.
        freed = {
            value.name: [None] * array.ndim
            for value, array in zip(graph.inputs, arrays, strict=True)
            if array.dtype.kind == "f" and code != "LSH_PROJECTION"
        }
        graph = ow.load(maker.save(tmp_path, "circle"), shapes=freed)
        assert_frames_match(functools.partial(ow.evaluate, graph), frames, expected)


@pytest.mark.parametrize(
    ("code", "chosen"),
    [
        *(pytest.param(code, np.s_[-1:], id=code) for code in sorted(CASES)),
        *(
            pytest.param(code, np.s_[:-1], id=f"{code}-others", marks=pytest.mark.slow)
            for code in sorted(CASES)
            if CASES[code][:-1]
        ),
    ],
)
def test_a_builtin_matches_litert_when_lowered(code, chosen, tmp_path):
    for number, make in enumerate(CASES[code][chosen]):
        print("case", number)
        maker, arrays = make()
        graph = ow.load(maker.save(tmp_path))
        assert_frames_match(lower(graph), *judged(code, maker, arrays, graph))


def spoil(maker, rng):
    """Change one tensor's shape or type, or one option."""
    subgraph = rng.choice([each for each in maker.model.subgraphs if each.operators])
    options = rng.choice(subgraph.operators)
    options = options.builtinOptions or options.builtinOptions2
    tensor = rng.choice(subgraph.tensors)
    if options and rng.random() < 0.4:
        field, old = rng.choice(sorted(vars(options).items()))
        if old is None or isinstance(old, list):
            setattr(options, field, [rng.randint(-2, 5) for _ in range(rng.randint(0, 4))])
        else:
            setattr(options, field, type(old)(rng.choice([-9, -1, 0, 1, 7])))
    elif rng.random() < 0.3:
        tensor.type = rng.choice([0, 2, 3, 4, 6, 18])
    else:
        tensor.shape = [rng.randint(0, 3) for _ in range(rng.randint(0, 5))]
        if tensor.buffer:
            count = math.prod(tensor.shape)
            words = np.array([rng.randint(-2, 5) for _ in range(count)], np.int32)
            maker.model.buffers[tensor.buffer].data = words.view(np.uint8)
        else:
            tensor.shapeSignature = [rng.choice([size, size, -1]) for size in tensor.shape]


@every_builtin
def test_a_spoilt_operator_loads_or_raises_one_of_our_errors(code, tmp_path):
    rng = random.Random(0)
    for _ in range(20):
        maker, _ = rng.choice(CASES[code])()
        maker = copy.deepcopy(maker)
        spoil(maker, rng)
        try:
            outcome = ow.load(maker.save(tmp_path))
        except (ow.FormatError, ow.UnsupportedError) as error:
            outcome = error
        assert isinstance(outcome, ow.Graph) or re.search(
            r"(operator|tensor|subgraph) -?\d", str(outcome)
        )


@pytest.mark.parametrize(("type_name", "least"), [("INT4", -8), ("BFLOAT16", -255 * 2.0**120)])
def test_an_empty_segment_has_the_least_number_of_a_type_that_numpy_lacks(
    type_name, least, tmp_path
):
    maker = Maker()
    inputs = [maker.input([1], type_name), const([0]), const([2])]
    maker.returns(maker.operator("UNSORTED_SEGMENT_MAX", inputs, [maker.tensor([2], type_name)]))
    graph = ow.load(maker.save(tmp_path))
    (y,) = ow.evaluate(graph, np.ones(1, graph.inputs[0].dtype))
    assert y.astype(float).tolist() == [1, least]


def test_every_converter_is_checked_against_litert_or_a_formula():
    elsewhere = {"DENSIFY", "INSTANCE_NORM", "RMS_NORM", "ROPE", *BY_FORMULA, *ONLY_COMPLEX}
    assert set(CONVERTERS) - set(CASES) - {"QUANTIZE"} == elsewhere  # it has quantized tests


@pytest.mark.parametrize("code", ONLY_COMPLEX)
def test_an_operator_on_complex_numbers_refuses_real_ones(code, tmp_path):
    with pytest.raises(ow.FormatError, match=rf"\({code}\).*needs a complex input or output"):
        ow.load(single(code, [real(3, 2)])[0].save(tmp_path))


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("centres", [False, True])
def test_nearest_resize_breaks_ties_as_litert_does(corners, centres, tmp_path):
    options = table("ResizeNearestNeighborOptions", alignCorners=corners, halfPixelCenters=centres)
    image = np.arange(14 * 26, dtype=np.float32).reshape(1, 14, 26, 1)
    maker, _ = single("RESIZE_NEAREST_NEIGHBOR", [image, np.zeros(2, np.int32)], options)
    graph, packed = ow.load(maker.save(tmp_path)), maker.pack()
    for side in range(1, 100):
        arrays = [image, np.array([side, side], np.int32)]
        assert_matches(ow.evaluate(graph, *arrays), litert(packed, arrays), 0)


def test_a_transposed_convolution_s_output_shape_must_suit_its_input(tmp_path):
    options = table("TransposeConvOptions", strideH=2, strideW=2)
    inputs = [const([1, 9, 9, 2]), weights(2, 4, 4, 3), real(1, 4, 4, 3)]
    maker, _ = single("TRANSPOSE_CONV", inputs, options)
    with pytest.raises(ow.FormatError, match="an output size of 9 needs 5 inputs, not 4"):
        ow.load(maker.save(tmp_path))


@pytest.mark.parametrize(
    ("begin", "end", "masks", "subscript"),
    [
        ([1, -2], [2, 1], {"shrinkAxisMask": 2}, np.s_[1:3, -2]),
        ([1, 0, -4], [2, 0, 3], {"ellipsisMask": 2}, np.s_[1:3, ..., 1:4]),
        ([0, 1, 0, -3], [0, 2, 0, 2], {"newAxisMask": 5}, np.s_[None, 1:3, None, 1:3]),
        ([2, 1], [2, 1], {"beginMask": 1, "endMask": 2}, np.s_[:2, 1:]),
    ],
)
def test_an_offset_counts_from_the_start_under_every_mask(begin, end, masks, subscript, tmp_path):
    # LiteRT sizes its output wrongly for these, and may write beyond it.
    x, options = real(3, 4, 5), table("StridedSliceOptions", offset=True, **masks)
    inputs = [x, const(begin), const(end), const([1] * len(begin))]
    assert_matches(run_circle(tmp_path, "STRIDED_SLICE", inputs, options), [x[subscript]], 0)


@pytest.mark.parametrize(("indices", "vector_axis"), [([2, 9, -1], 1), ([[2, 9, -1]], 0)])
def test_stablehlo_gather_finds_the_index_vector_on_any_axis(indices, vector_axis, tmp_path):
    x, fields = real(2, 4), {"offsetDims": [0], "collapsedSliceDims": [1], "startIndexMap": [1]}
    options = table(
        "StablehloGatherOptions", sliceSizes=[2, 1], indexVectorDim=vector_axis, **fields
    )
    found = run_circle(tmp_path, "STABLEHLO_GATHER", [x, const(indices)], options)
    assert_matches(found, [x[:, [2, 3, 0]]], 0)


def run_circle(folder, code, inputs, options):
    maker, arrays = single(code, inputs, options)
    return ow.evaluate(ow.load(maker.save(folder, "circle")), *arrays)


@pytest.mark.parametrize(
    ("shape", "axes", "along"), [((2, 4, 5, 3), (1, 2), (3,)), ((2, 3, 7), (2,), (3, 1))]
)
def test_instance_norm_standardizes_each_channel_of_each_image(shape, axes, along, tmp_path):
    x, gamma, beta = real(*shape), real(3), real(3)
    options = table("InstanceNormOptions", epsilon=0.5, fusedActivationFunction=1)
    normal = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.5)
    expected = np.maximum(normal * gamma.reshape(along) + beta.reshape(along), 0)
    assert_matches(run_circle(tmp_path, "INSTANCE_NORM", [x, gamma, beta], options), [expected])


@pytest.mark.parametrize("length", [1, 4])
def test_rms_norm_scales_the_last_axis(length, tmp_path):
    x, gamma, beta = real(2, 3, 4), real(length), real(length)
    options = table("RmsNormOptions", epsilon=0.5)
    expected = gamma * x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5)
    assert_matches(run_circle(tmp_path, "RMS_NORM", [x, gamma], options), [expected])
    assert_matches(run_circle(tmp_path, "RMS_NORM", [x, gamma, beta], options), [expected + beta])


def test_rope_turns_pairs_that_lie_half_a_head_apart(tmp_path):
    x, angles = real(1, 2, 3, 4), real(1, 1, 3, 2)
    turned = (x[..., :2] + 1j * x[..., 2:]) * np.exp(1j * angles)
    inputs = [x, np.tile(np.sin(angles), 2), np.tile(np.cos(angles), 2)]
    expected = np.concatenate([turned.real, turned.imag], -1)
    assert_matches(run_circle(tmp_path, "ROPE", inputs, table("RoPEOptions")), [expected])


def test_shuffled_weights_hold_each_block_of_16_rows_column_by_column(tmp_path):
    x, w = real(2, 5), real(32, 5)
    stored = np.concatenate([w[:16].T.ravel(), w[16:].T.ravel()]).reshape(w.shape)
    options = table("FullyConnectedOptions", weightsFormat=127)
    assert_matches(run_circle(tmp_path, "FULLY_CONNECTED", [x, const(stored)], options), [x @ w.T])


def test_a_fused_tanh_is_applied_and_half_precision_weights_are_widened(tmp_path):
    x, w = real(2, 5) / 9, real(3, 5).astype(np.float16)
    options = table("FullyConnectedOptions", fusedActivationFunction=4)
    found = run_circle(tmp_path, "FULLY_CONNECTED", [x, const(w)], options)
    assert_matches(found, [np.tanh(x @ w.T)])
