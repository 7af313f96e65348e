"""Detectors' layers match OpenVINO's CPU plugin at real sizes, and on ties and edges."""

import jax
import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave_jax import lower

SSD = {
    "top_k": 400,
    "keep_top_k": [200],
    "nms_threshold": 0.45,
    "confidence_threshold": 0.01,
    "normalized": True,
    "code_type": "caffe.PriorBoxParameter.CENTER_SIZE",
}


def ssd_priors(side):
    attributes = {"min_size": [30], "max_size": [60], "aspect_ratio": [2], "flip": True}
    priors = ops.prior_box([side, side], [300, 300], attributes)
    return ow.evaluate(ow.Graph([], [priors]))[0][None]


def test_an_ssd_with_ten_thousand_priors(assert_matches_the_plugin):
    rng, priors = np.random.default_rng(0), ssd_priors(50)
    offsets = rng.normal(size=(2, 40_000)).astype(np.float32)
    scores = rng.dirichlet([50, *[0.1] * 20], (2, 10_000)).astype(np.float32).reshape(2, -1)
    (found,) = assert_matches_the_plugin("DetectionOutput", [offsets, scores, priors], **SSD)
    assert np.bincount(found[0, 0, :, 0].astype(int)).tolist() == [200, 200]


def test_of_equal_scores_the_earlier_prior_is_kept(assert_matches_the_plugin):
    scores = np.eye(3, dtype=np.float32)[np.random.default_rng(0).integers(0, 3, 64)].reshape(1, -1)
    arrays = [np.zeros((1, 256), np.float32), scores, ssd_priors(4)]
    assert_matches_the_plugin("DetectionOutput", arrays, **SSD | {"keep_top_k": [5]})


def test_the_image_number_minus_one_ends_a_list_of_regions(assert_matches_the_plugin):
    rois = np.float32([[0, 0, 0, 1, 1], [-1, 0, 0, 1, 1], [0, 2, 2, 3, 3]])
    arrays = [np.zeros((1, 12), "f4"), np.full((1, 6), 0.5, "f4"), rois.reshape(1, 1, 15)]
    attributes = {"keep_top_k": [3], "nms_threshold": 0.5, "variance_encoded_in_target": True}
    (found,) = assert_matches_the_plugin("DetectionOutput", arrays, **attributes)
    assert found[0, 0, :, 0].tolist() == [0, -1, 0]
    arrays = [np.ones((1, 1, 4, 4), "f4"), rois]
    (pooled,) = assert_matches_the_plugin("ROIPooling", arrays, output_roi=[1, 1], spatial_scale=1)
    assert pooled.ravel().tolist() == [1, 0, 0]


def test_a_reported_score_and_box_have_gradients_and_the_priors_are_no_weights():
    offsets, scores = ops.parameter([1, 16]), ops.parameter([1, 8])
    found = ops.detection_output(offsets, scores, ssd_priors(1), SSD | {"keep_top_k": [1]})
    model = lower(ow.Graph([offsets, scores], [found]))

    def score_and_left_edge(*inputs):
        return model(*inputs)[0][0, 0, 0, 2:4].sum()

    by_offset, by_score = jax.jit(jax.grad(score_and_left_edge, argnums=(0, 1)))(
        np.zeros((1, 16), np.float32), np.float32([[0.1, 0.9, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5]])
    )
    assert model.params == {}
    assert by_score.tolist() == [[0, 1, 0, 0, 0, 0, 0, 0]]
    np.testing.assert_allclose(by_offset, [[0.01, 0, -0.005, *[0] * 13]], atol=1e-7)


@pytest.mark.parametrize(("threshold", "kept"), [(0, [0]), (0.5, [0, 2]), (0.51, [0, 1, 2])])
def test_an_overlap_equal_to_the_threshold_suppresses(assert_matches_the_plugin, threshold, kept):
    boxes = np.float32([[[0, 0, 1, 1], [0, 0, 1, 2], [5, 5, 6, 6]]])
    arrays = [boxes, np.ones((1, 1, 3), np.float32), 3, np.float32(threshold)]
    assert assert_matches_the_plugin("NonMaxSuppression", arrays)[0][:, 2].tolist() == kept


def test_suppression_of_thousands_of_boxes_with_tied_scores(assert_matches_the_plugin):
    rng = np.random.default_rng(0)
    boxes = rng.uniform([0, 0, 20, 20], [640, 640, 200, 200], (2, 8400, 4)).astype(np.float32)
    scores = np.round(rng.random((2, 3, 8400), np.float32) ** 20 * 32)
    arrays = [boxes, scores, 2**31 - 1, np.float32(0.45), np.float32(8)]
    indices, *_ = assert_matches_the_plugin("NonMaxSuppression", arrays, box_encoding="center")
    assert len(indices) > 1000


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_adaptive_sampling_of_a_region_far_larger_than_the_image(assert_matches_the_plugin, mode):
    image = np.random.default_rng(0).normal(size=(1, 2, 5, 6)).astype(np.float32) * 10
    arrays = [image, np.float32([[-40.2, -33.1, 55.3, 21.7], [1, 1, 1.5, 4]]), [0, 0]]
    sizes = {"pooled_h": 1, "pooled_w": 2, "sampling_ratio": 0, "spatial_scale": 1}
    (pooled,) = assert_matches_the_plugin("ROIAlign", arrays, **sizes, mode=mode)
    assert pooled[0].any()


def test_max_pooling_of_regions_of_every_length(assert_matches_the_plugin):
    ramp = np.arange(128, dtype=np.float32)
    image = np.stack([ramp, -ramp]).reshape(1, 2, 1, 128)  # shows both ends of each bin
    rois = np.float32([[0, 0, 0, last, 0] for last in range(127)])
    assert_matches_the_plugin("ROIPooling", [image, rois], output_roi=[1, 7], spatial_scale=1)


def test_a_shortlist_is_only_trusted_if_it_fills_the_places():
    rng = np.random.default_rng(0)
    scattered = np.tile(rng.uniform(0, 100, (400, 2)), 2) + np.array([0, 0, 2, 2])
    crowded = np.where(np.arange(400)[:, None] < 300, scattered[0], scattered)
    boxes, scores = np.float32([scattered, crowded]), np.linspace(1, 0.5, 400, dtype="f4")[None]
    source = ops.parameter([400, 4])
    graph = ow.Graph([source], ops.rank_boxes(source, scores, 5, 0.5, 0.0)[:1])
    model = lower(graph)
    expected = [ow.evaluate(graph, each)[0].tolist() for each in boxes]
    assert [max(each[0]) > 300 for each in expected] == [False, True]
    assert [model(each)[0].tolist() for each in boxes] == expected
    assert jax.vmap(model)(boxes)[0].tolist() == expected
