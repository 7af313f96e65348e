"""Suppression with a fixed number of places, as detectors for small devices have it."""

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import Indices, Op, Static, TensorType, common_dtype, dims, dtypes, register
from opweave.kernels import Array, Kernels
from opweave.ops.expectations import expect_shape
from opweave.ops.suppression import suppress


@register("RankBoxes")
class RankBoxes(Op):
    """For each row of `scores`, the best `places` of `boxes` that no better one overlaps too much.

    `boxes [count, 4]` hold two lower and two upper coordinates. The results are `[rows, places]`:
    each place's box and score, or -1 and 0 if it is left over. A box needs a score above
    `score_threshold`, and an overlap that reaches `iou_threshold` suppresses it. If `lenient`, a
    tie with either threshold lets it stay. A positive `sigma` also makes overlap lower a score.

    >>> boxes = [[0.0, 0, 2, 2], [0, 0, 2, 3], [5, 5, 6, 6]]
    >>> print(ops.rank_boxes(boxes, [[0.8, 0.9, 0.7]], 3, 0.5, 0.0)[0].constant)
    [[ 1  2 -1]]
    """

    lenient: bool = False
    sigma: float = 0.0

    settings = ("iou_threshold", "score_threshold")

    def infer(
        self, boxes: TensorType, scores: TensorType, places: TensorType, *thresholds: TensorType
    ) -> list[TensorType]:
        common_dtype("float", boxes=boxes, scores=scores)
        scores.expect("scores", rank=2)
        places.expect_single("places", "integer")
        for role, threshold in zip(self.settings, thresholds, strict=True):
            threshold.expect_single(role, "float")
        expect_shape("boxes", boxes, [scores.shape[1], 4])
        (count,) = places.sizes
        if dims.upper(count) < 0 or self.sigma < 0:
            raise ValidationError("places and sigma must not be negative")
        ranked = scores.with_shape([scores.shape[0], dims.maximum(count, 0)])
        return [ranked.with_dtype(dtypes.i32), ranked]

    def infer_unranked(self, *inputs: TensorType) -> list[TensorType]:
        return [TensorType(dtype, [None, None]) for dtype in (dtypes.i32, inputs[1].dtype)]

    def compute(
        self,
        k: Kernels,
        boxes: Array,
        scores: Array,
        places: Static,
        iou_threshold: Indices,
        score_threshold: Indices,
    ) -> list[Array]:
        xp, dtype = k.xp, k.element_type(scores)
        overlap, floor = (
            xp.reshape(k.cast(x, dtype), ()) for x in (iou_threshold, score_threshold)
        )
        best = suppress(
            k,
            [boxes[None, :, i] for i in range(4)],
            scores,
            scores >= floor if self.lenient else scores > floor,
            places[0],
            overlap,
            inclusive=not self.lenient,
            sigma=self.sigma,
            floor=floor,
        )
        box = k.cast(xp.where(best.found, best.box, -1), np.int32)
        spare = [(0, 0), (0, places[0] - box.shape[1])]
        return [k.pad(box, spare, -1), k.pad(xp.where(best.found, best.score, 0.0), spare)]
