"""Cases for the layers of object detectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opweave.conformance.case import OpCase
from opweave.conformance.generators import OpDraw, generates
from opweave.ir import DType
from opweave.ops import alignment, box_selection, detection, priors, regions, sampling, yolo


def _some(draw: OpDraw, options: Sequence[float], least: int = 0) -> list[float]:
    return draw.permutation(options)[: draw.integer(least, 2)]


def _prior_grid(draw: OpDraw, **attributes: Any) -> OpCase:
    sizes = draw.index_array([draw.integers(2, 1, 3), draw.integers(2, 20, 40)])
    variance = draw.choice([[], [0.25], [0.1, 0.1, 0.2, 0.3]])
    return draw.case(*sizes, offset=draw.choice([0.5, 0.0, 0.25]), variance=variance, **attributes)


@generates(priors.PriorBox0)
def prior_box(draw: OpDraw) -> OpCase:
    ratios = _some(draw, [2, 0.5, 3, 1])
    if not draw.attribute("scale_all_sizes"):
        sizes, step = _some(draw, [0.2, 0.35, 0.6], 1), draw.choice([-1, 0.25, 0])
        return _prior_grid(draw, min_size=sizes, aspect_ratio=ratios, step=step)
    sizes, step = _some(draw, [4, 9.5, 15], 1), draw.choice([0, 8, 12.5])
    if draw.one_in(3):
        shapes = {"fixed_ratio": [2.0]} if draw.one_in(2) else {"aspect_ratio": ratios}
        density = draw.integers(len(sizes), 1, 3)
        return _prior_grid(draw, fixed_size=sizes, density=density, step=step, **shapes)
    larger = [] if draw.one_in(3) else [size * 2 for size in sizes]
    return _prior_grid(draw, min_size=sizes, max_size=larger, aspect_ratio=ratios, step=step)


@generates(priors.PriorBoxClustered)
def prior_box_clustered(draw: OpDraw) -> OpCase:
    count = draw.integer(1, 3)
    sides = {name: draw.integers(count, 2, 30) for name in ("width", "height")}
    steps = {name: draw.choice([0, 0, 8, 5.5]) for name in ("step", "step_w", "step_h")}
    return _prior_grid(draw, **sides, **steps)


def overlapping_boxes(draw: OpDraw, shape: Sequence[int]) -> NDArray[Any]:
    """Corners in the unit square, of boxes that often overlap."""
    rng = draw.rng()
    first = rng.uniform(0, 0.4, (*shape, 2))
    return np.concatenate([first, first + rng.uniform(0.2, 0.6, (*shape, 2))], axis=-1)


def distinct_scores(draw: OpDraw, dtype: DType, shape: Sequence[int]) -> NDArray[Any]:
    """Scores that differ in every type."""
    count = int(np.prod(shape))
    return np.asarray((draw.rng().permutation(count) + 0.75) / count).reshape(shape).astype(dtype)


@generates(detection.DetectionOutput8)
def detection_output(draw: OpDraw) -> OpCase:
    dtype, count, classes = draw.dtype("float"), draw.integer(1, 6), draw.integer(2, 3)
    mxnet = draw.one_in(4)
    # In MXNet's mode the CPU plugin mixes up images and classes, and needs the background first.
    images = 1 if mxnet else draw.integer(1, 2)
    sets = draw.choice([1, images])
    boxes = overlapping_boxes(draw, [sets, count])
    if not draw.attribute("normalized"):
        boxes = np.concatenate([np.zeros((sets, count, 1)), boxes * [3, 2, 3, 2]], axis=-1)
    proposals = boxes.reshape(sets, 1, -1)
    if not draw.attribute("variance_encoded_in_target"):
        proposals = np.concatenate([proposals, draw.uniform(dtype, proposals.shape, 0.1, 0.5)], 1)

    located = [images, count * 4 * (1 if draw.attribute("share_location") else classes)]
    inputs = [
        draw.uniform(dtype, located, -0.2, 0.2),
        distinct_scores(draw, dtype, [images, count * classes]),
        proposals.astype(dtype),
    ]
    if draw.one_in(3):
        inputs += [
            distinct_scores(draw, dtype, [images, count * 2]),
            draw.uniform(dtype, located, 0, 0.2),
        ]
    return draw.case(
        *inputs,
        num_classes=classes,
        background_label_id=0 if mxnet else draw.choice([0, -1, 1]),
        decrease_label_id=mxnet,
        top_k=draw.choice([-1, 3, 8]),
        keep_top_k=[draw.choice([4, -1, 2, 20])],
        code_type=f"caffe.PriorBoxParameter.{draw.choice(['CENTER_SIZE', 'CORNER'])}",
        nms_threshold=draw.choice([0.45, 0.2]),
        confidence_threshold=draw.choice([0.01, 0.41]),
        objectness_score=0.31,
        input_width=3,
        input_height=2,
    )


@generates(box_selection.BoxSelection)
def non_max_suppression(draw: OpDraw) -> OpCase:
    dtype, (images, classes, count) = draw.dtype("float"), [draw.size(n) for n in (2, 2, 8)]
    boxes = overlapping_boxes(draw, [images, count])
    if draw.attribute("box_encoding") == "corner" and draw.one_in(3):
        boxes = boxes[..., [2, 1, 0, 3]]  # any two opposite corners will do
    scores = distinct_scores(draw, dtype, [images, classes, count])
    soft = len(draw.op_class.declared_inputs()) == 6 and draw.one_in(3)
    if not (soft or draw.smooth) and draw.one_in(2):
        scores = np.round(scores * 4).astype(dtype) / dtype.type(4)
    numbers = [draw.choice([0.3, 0.6]), draw.choice([0.0, 0.25]), *[0.5] * soft]
    options = [np.array(number, dtype) for number in numbers[: 3 if soft else draw.integer(1, 2)]]
    most, index_type = draw.choice([3, 1, 100]), draw.index_type()
    return draw.case(boxes.astype(dtype), scores, most, *options, output_type=index_type)


@generates(yolo.RegionYolo)
def region_yolo(draw: OpDraw) -> OpCase:
    coords, classes, count = draw.choice([4, 2]), draw.integer(1, 3), draw.integer(1, 2)
    shape = [draw.size(2), count * (coords + 1 + classes), draw.size(3), draw.size(3)]
    axis = draw.integer(0, 2)
    return draw.case(
        draw.array(draw.dtype("float"), shape),
        coords=coords,
        classes=classes,
        num=count if draw.attribute("do_softmax") else 9,
        mask=list(range(count)),
        axis=axis,
        end_axis=draw.either_end(draw.integer(axis, 3), 4),
    )


@generates(yolo.ReorgYolo)
def reorg_yolo(draw: OpDraw) -> OpCase:
    side = draw.choice([2, 1, 3])
    shape = [draw.size(2), draw.integer(1, 2) * side**2, draw.size(2) * side, draw.size(2) * side]
    return draw.case(draw.array(draw.dtype(), shape), stride=[side] * draw.integer(1, 2))


def _some_images(draw: OpDraw) -> NDArray[Any]:
    shape = [draw.integer(1, 2), draw.size(2), *draw.integers(2, 1, 6)]
    return draw.uniform(draw.dtype("float"), shape, -2, 2)


@generates(sampling.GridSample)
def grid_sample(draw: OpDraw) -> OpCase:
    data = _some_images(draw)
    shape, reach = [data.shape[0], draw.size(3), draw.size(3), 2], draw.choice([1.2, 4])
    return draw.case(data, draw.uniform(data.dtype, shape, -reach, reach))


def regions_on(draw: OpDraw, data: NDArray[Any], across: float, down: float) -> NDArray[Any]:
    """Boxes on an image of a size, of which some reach well beyond it."""
    boxes = overlapping_boxes(draw, [draw.size(3)])
    boxes = boxes * 3 - 0.8 if draw.one_in(3) else boxes
    return np.asarray(boxes * ([across, down] * 2)).astype(data.dtype)


def numbered(draw: OpDraw, rois: NDArray[Any], images: int) -> NDArray[Any]:
    """Regions with the number of an image before each."""
    # The number is truncated, so with a fraction it is in general position.
    numbers = draw.indices([len(rois), 1], images, negative=False) + 0.25 * draw.smooth
    return np.concatenate([numbers.astype(rois.dtype), rois], axis=1)


def rotated(draw: OpDraw, corners: NDArray[Any]) -> NDArray[Any]:
    """Boxes with the centres and sides of upright ones, at any angle."""
    low, high = corners[..., :2].astype(float), corners[..., 2:].astype(float)
    angles = draw.rng().uniform(-4, 4, (*corners.shape[:-1], 1))
    return np.concatenate([(low + high) / 2, high - low, angles], axis=-1)


@generates(alignment.ROIAlign3, alignment.ROIAlignRotated)
def roi_align(draw: OpDraw) -> OpCase:
    data, scale = _some_images(draw), draw.choice([1.0, 0.25])
    rois = regions_on(draw, data, data.shape[3] / scale, data.shape[2] / scale)
    if draw.op_class is alignment.ROIAlignRotated:
        rois = rotated(draw, rois).astype(data.dtype)
    return draw.case(
        data,
        rois,
        draw.indices([len(rois)], len(data), negative=False),
        pooled_h=draw.integer(1, 3),
        pooled_w=draw.integer(1, 3),
        sampling_ratio=draw.integer(0, 2),
        spatial_scale=scale,
    )


@generates(regions.ROIPooling)
def roi_pooling(draw: OpDraw) -> OpCase:
    data, scale = _some_images(draw), draw.choice([1.0, 0.25])
    extent = [
        size / scale if draw.attribute("method") == "max" else 1 for size in data.shape[:1:-1]
    ]
    rois = numbered(draw, regions_on(draw, data, *extent), len(data))
    return draw.case(data, rois, output_roi=draw.integers(2, 1, 3), spatial_scale=scale)
