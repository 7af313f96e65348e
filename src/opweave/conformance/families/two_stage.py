"""Cases for the layers of two-stage detectors, and for the rarer kinds of suppression."""

import numpy as np

from opweave.conformance.case import OpCase
from opweave.conformance.families.detection import (
    distinct_scores,
    numbered,
    overlapping_boxes,
    regions_on,
    rotated,
)
from opweave.conformance.generators import OpDraw, generates
from opweave.ops import (
    alignment,
    box_selection,
    class_selection,
    detectron,
    position_sensitive,
    proposals,
)


@generates(alignment.ExperimentalDetectronROIFeatureExtractor)
def roi_feature_extractor(draw: OpDraw) -> OpCase:
    dtype, channels, count = draw.dtype("float"), draw.size(2), draw.integer(1, 3)
    levels = [
        draw.uniform(dtype, [1, channels, *draw.integers(2, 1, 6)], -2, 2) for _ in range(count)
    ]
    rois = overlapping_boxes(draw, [draw.size(4)])
    rois *= draw.rng().choice([100, 400, 700], (len(rois), 1))
    if not draw.smooth and draw.one_in(3):
        rois[:1] = 0  # as a proposal layer pads
    return draw.case(
        rois.astype(dtype),
        *levels,
        output_size=draw.integer(1, 3),
        sampling_ratio=draw.integer(0, 2),
        pyramid_scales=[16, 64, 100, 256][: count + draw.one_in(2)],
    )


@generates(position_sensitive.PositionSensitive)
def position_sensitive_pooling(draw: OpDraw) -> OpCase:
    dtype, mode, scale = draw.dtype("float"), draw.attribute("mode"), draw.choice([1.0, 0.25])
    classes, side, part, down, across = draw.integer(1, 2), *draw.integers(4, 1, 3)
    channels = classes * draw.integer(1, 2)
    maps = channels * (down * across if mode == "bilinear" else side * side)
    data = draw.uniform(dtype, [draw.integer(1, 2), maps, *draw.integers(2, 1, 6)], -2, 2)
    extent = [(1 if mode == "bilinear" else size) / scale for size in data.shape[:1:-1]]
    inputs = [data, numbered(draw, regions_on(draw, data, *extent), len(data))]
    if draw.has("part_size") and not draw.one_in(3):
        inputs.append(draw.uniform(dtype, [len(inputs[1]), 2 * classes, part, part], -1, 1))
    return draw.case(
        *inputs,
        output_dim=channels,
        group_size=side,
        spatial_scale=scale,
        spatial_bins_y=down,
        spatial_bins_x=across,
        part_size=part,
        trans_std=draw.choice([0.1, 0.5]),
    )


@generates(proposals.Proposal0)
def proposal(draw: OpDraw) -> OpCase:
    dtype, images, sizes = draw.dtype("float"), draw.size(2), [draw.size(3) * 2, draw.size(2) * 3]
    ratio, scale = (draw.permutation(x)[: draw.integer(1, 2)] for x in ([1, 0.5, 2.5], [1, 1.5]))
    anchors = len(ratio) * len(scale)
    return draw.case(
        distinct_scores(draw, dtype, [images, 2 * anchors, *sizes]),
        draw.uniform(dtype, [images, 4 * anchors, *sizes], -0.5, 0.5),
        np.array([20.3, 24.6, 1, 1.5][: draw.integer(3, 4)], dtype),
        base_size=draw.choice([8, 5]),
        feat_stride=draw.choice([6, 3]),
        min_size=draw.choice([0, 1, 4]),
        pre_nms_topn=draw.choice([9, 100]),
        post_nms_topn=draw.choice([3, 1, 12]),
        nms_thresh=draw.choice([0.3, 0.6]),
        ratio=ratio,
        scale=scale,
        box_size_scale=draw.choice([1, 5]),
        box_coordinate_scale=draw.choice([1, 10]),
    )


@generates(proposals.GivenAnchors)
def proposals_from_anchors(draw: OpDraw) -> OpCase:
    dtype, batch = draw.dtype("float"), [draw.size(2)] if draw.has("normalized") else []
    count, *sizes = draw.size(2), draw.size(3), draw.size(3)
    info = [14.3, 17.6, 1, 1.5][: draw.integer(3, 3 + len(batch))]
    anchors = overlapping_boxes(draw, [*sizes, count]) * 20
    return draw.case(
        (info * draw.rng().uniform(0.9, 1.1, [*batch, 1])).astype(dtype),
        (anchors if batch else anchors.reshape(-1, 4)).astype(dtype),
        draw.uniform(dtype, [*batch, 4 * count, *sizes], -0.4, 0.4),
        distinct_scores(draw, dtype, [*batch, count, *sizes]),
        min_size=draw.choice([0.1, 0.1, 5.1]),
        nms_threshold=draw.choice([0.3, 0.6]),
        pre_nms_count=draw.choice([5, 100]),
        post_nms_count=draw.choice([3, 1, 8]),
        roi_num_type=draw.index_type(),
    )


@generates(detectron.ExperimentalDetectronPriorGridGenerator)
def prior_grid(draw: OpDraw) -> OpCase:
    dtype, height, width = draw.dtype("float"), draw.size(3), draw.size(3)
    shapes = [draw.size(3), 4], [1, 1, height, width], [1, 1, *draw.integers(2, 3, 7)]
    return draw.case(
        *(draw.uniform(dtype, shape, -9, 9) for shape in shapes),
        h=draw.choice([0, height, draw.integer(0, height)]),
        w=draw.choice([0, width, draw.integer(0, width)]),
        stride_x=draw.choice([0, 4]),
        stride_y=draw.choice([0, 2.5]),
    )


@generates(detectron.ExperimentalDetectronTopKROIs)
def top_k_rois(draw: OpDraw) -> OpCase:
    dtype, count = draw.dtype("float"), draw.size(6)
    rois = overlapping_boxes(draw, [count]).astype(dtype)
    return draw.case(rois, distinct_scores(draw, dtype, [count]), max_rois=draw.size(5))


@generates(detectron.ExperimentalDetectronDetectionOutput)
def detectron_output(draw: OpDraw) -> OpCase:
    dtype, count, classes = draw.dtype("float"), draw.size(6), draw.integer(2, 4)
    rois = overlapping_boxes(draw, [count]) * 20
    if not draw.smooth and draw.one_in(3):
        rois[-1:] = 0  # as a proposal layer pads
    return draw.case(
        rois.astype(dtype),
        draw.uniform(dtype, [count, 4 * classes], -2, 2),
        distinct_scores(draw, dtype, [count, classes]),
        np.array([[16, 18, 1]], dtype),
        score_threshold=draw.choice([0.01, 0.41]),
        nms_threshold=draw.choice([0.3, 0.6]),
        max_delta_log_wh=draw.choice([4.1, 0.1]),
        num_classes=classes,
        post_nms_count=draw.choice([100, 2]),
        max_detections_per_image=draw.choice([3, 1, 12]),
        deltas_weights=draw.choice([[10, 10, 5, 5], [4, 8, 3, 6]]),
    )


@generates(box_selection.NMSRotated)
def nms_rotated(draw: OpDraw) -> OpCase:
    dtype, (images, classes, count) = draw.dtype("float"), [draw.size(n) for n in (2, 2, 8)]
    return draw.case(
        rotated(draw, overlapping_boxes(draw, [images, count])).astype(dtype),
        distinct_scores(draw, dtype, [images, classes, count]),
        draw.choice([3, 1, 100]),
        np.array(draw.choice([0.3, 0.1, 0.0]), dtype),
        np.array(draw.choice([0.0, 0.25]), dtype),
        output_type=draw.index_type(),
    )


@generates(class_selection.ClassSelection)
def selection_by_class(draw: OpDraw) -> OpCase:
    dtype, (images, classes, count) = draw.dtype("float"), [draw.size(n) for n in (2, 3, 8)]
    own_boxes = len(draw.op_class.declared_inputs()) == 3 and draw.one_in(2)
    boxes = overlapping_boxes(draw, [classes if own_boxes else images, count])
    boxes *= 1 if draw.attribute("normalized") else 12
    scores = distinct_scores(draw, dtype, [images, classes, count][own_boxes:])
    ends = np.sort(draw.rng().integers(0, count + 1, images))
    return draw.case(
        boxes.astype(dtype),
        scores,
        *[np.diff(ends, prepend=0).tolist()] * own_boxes,
        output_type=draw.index_type(),
        score_threshold=draw.choice([0.0, 0.26]),
        nms_top_k=draw.choice([-1, 4]),
        keep_top_k=draw.choice([-1, 3]),
        background_class=draw.choice([-1, -1, 0, 1]),
        iou_threshold=draw.choice([0.3, 0.7]),
        nms_eta=draw.choice([1.0, 0.8, 0.3]),
        gaussian_sigma=draw.choice([2.0, 0.5]),
        post_threshold=draw.choice([0.0, 0.21]),
    )
