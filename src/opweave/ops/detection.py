"""The last layer of a single-shot detector."""

import math
from typing import Any

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import Dim, Op, Shape, TensorType, common_dtype, dims, register
from opweave.kernels import Array, Kernels
from opweave.ops.expectations import expect_at_least
from opweave.ops.positions import (
    before_first,
    best_first,
    count_true,
    inverse_order,
    iota,
    pick,
    true_first,
)
from opweave.ops.proposals import moved
from opweave.ops.suppression import Survivors, suppress

_CORNER, _CENTER_SIZE = "caffe.PriorBoxParameter.CORNER", "caffe.PriorBoxParameter.CENTER_SIZE"


@register("DetectionOutput", 8)
class DetectionOutput8(Op):
    """Move prior boxes by predicted offsets, suppress overlaps within each class, list the best.

    Each row is `image, class, score, x0, y0, x1, y1`, ordered by image, class and falling score.
    The first row that is left over has the image -1, and all else is zero. The aux inputs are
    RefineDet's first stage, which moves the priors and rules out those below `objectness_score`.
    Scores and boxes are differentiable.

    >>> priors = [[[0, 0, 0.5, 0.5, 0, 0, 0.5, 0.6], [0.1] * 8]]
    >>> settings = {"keep_top_k": [2], "nms_threshold": 0.5, "normalized": True}
    >>> found = ops.detection_output([[0] * 8], [[0.3, 0.7, 0.1, 0.9]], priors, settings)
    >>> print(found.constant[0, 0])
    [[ 0.   1.   0.9  0.   0.   0.5  0.6]
     [-1.   0.   0.   0.   0.   0.   0. ]]
    """

    keep_top_k: tuple[int, ...]
    nms_threshold: float
    background_label_id: int = 0
    top_k: int = -1
    confidence_threshold: float = 0.0
    code_type: str = _CORNER
    variance_encoded_in_target: bool = False
    share_location: bool = True
    clip_before_nms: bool = False
    clip_after_nms: bool = False
    decrease_label_id: bool = False
    normalized: bool = False
    input_height: int = 1
    input_width: int = 1
    objectness_score: float = 0.0

    signature = "box_logits, class_preds, proposals, attrs, aux_class_preds, aux_box_preds"
    settings = ("proposals",)

    def infer(self, *inputs: TensorType) -> TensorType:
        named = {self.input_at(i).name: each for i, each in enumerate(inputs)}
        dtype = common_dtype("float", **named)
        for role, each in named.items():
            each.expect(role, rank=3 if role == "proposals" else 2)
        if len(inputs) == 4:
            raise ValidationError("aux_class_preds and aux_box_preds must be given together")
        if self.code_type.lower() not in (_CORNER.lower(), _CENTER_SIZE.lower()):
            raise ValidationError(
                f"code_type must be {_CORNER} or {_CENTER_SIZE}, but is {self.code_type!r}"
            )
        if not self.keep_top_k:
            raise ValidationError("keep_top_k must not be empty")

        box_logits, class_preds, proposals = inputs[:3]
        images, priors = box_logits.shape[0], proposals.shape[2] // self._prior_size
        if priors == 0:
            raise ValidationError(f"proposals must hold at least one box, but is {proposals}")
        classes = self._classes(class_preds.shape[1], priors)
        offsets = [images, priors * (1 if self.share_location else classes) * 4]
        sets = 1 if dims.compatible(proposals.shape[0], 1) else images
        rows = 1 if self.variance_encoded_in_target else 2
        layout = [sets, rows, priors * self._prior_size]
        expected = offsets, [images, priors * classes], layout, [images, priors * 2], offsets
        for (role, each), shape in zip(named.items(), expected, strict=False):
            if not each.shape.admits(shape):
                raise ValidationError(
                    f"{role} must have shape {Shape(shape)} ({priors} priors, {classes} classes), "
                    f"but has {each.shape}"
                )
        return TensorType(dtype, [1, 1, images * self._rows_per_image(classes, priors), 7])

    def infer_unranked(self, *inputs: TensorType) -> TensorType:
        return inputs[0].with_shape([1, 1, None, 7])

    def compute(
        self,
        k: Kernels,
        box_logits: Array,
        class_preds: Array,
        proposals: Array,
        aux_class_preds: Array | None = None,
        aux_box_preds: Array | None = None,
    ) -> Array:
        xp, images, priors = k.xp, box_logits.shape[0], proposals.shape[2] // self._prior_size
        classes = class_preds.shape[1] // priors
        room = images * self._rows_per_image(classes, priors)
        if images * classes == 0:
            return k.like(np.zeros((1, 1, room, 7)), box_logits)

        # From here on, everything broadcasts to [images, classes, priors].
        scores = xp.reshape(class_preds, (images, priors, classes)).mT
        if aux_class_preds is not None:
            scores = xp.where(aux_class_preds[:, None, 1::2] < self.objectness_score, 0.0, scores)
        corners = [proposals[:, :1, self._prior_size - 4 + i :: self._prior_size] for i in range(4)]
        for offsets in aux_box_preds, box_logits:
            if offsets is not None:
                corners = self._moved(k, corners, offsets, proposals)

        keep = self.keep_top_k[0]
        survivors = suppress(
            k,
            corners,
            scores,
            self._eligible(k, scores, proposals),
            priors if keep < 0 else keep,
            self.nms_threshold,
            candidates=None if self.top_k < 0 else self.top_k,
        )
        if self.clip_after_nms:
            corners = [k.clip(each, 0, 1) for each in corners]
        return self._table(k, survivors, corners, room)[None, None, ...]

    @property
    def _prior_size(self) -> int:
        """Priors in pixels come from a proposal layer, which puts the image's number first."""
        return 4 if self.normalized else 5

    def _classes(self, scores: Dim, priors: Dim) -> Dim:
        return scores // priors

    def _rows_per_image(self, classes: Any, priors: Any) -> Any:
        if self.keep_top_k[0] > 0:
            return self.keep_top_k[0]
        return classes * (self.top_k if self.keep_top_k[0] == -1 and self.top_k > 0 else priors)

    def _moved(self, k: Kernels, boxes: list[Array], offsets: Array, proposals: Array) -> Any:
        xp, priors = k.xp, boxes[0].shape[-1]
        offsets = xp.reshape(offsets, (offsets.shape[0], priors, -1, 4))
        moves = [offsets[..., i].mT for i in range(4)]
        if not self.variance_encoded_in_target:
            moves = [proposals[:, 1:, i : 4 * priors : 4] * move for i, move in enumerate(moves)]
        if not self.normalized:
            extents = (self.input_width, self.input_height) * 2
            boxes = [each / extent for each, extent in zip(boxes, extents, strict=True)]

        if self.code_type.lower() == _CORNER.lower():
            boxes = [each + move for each, move in zip(boxes, moves, strict=True)]
        else:
            boxes = [*moved(k, boxes, moves, pixel=0)]
        return [k.clip(each, 0, 1) for each in boxes] if self.clip_before_nms else boxes

    def _eligible(self, k: Kernels, scores: Array, proposals: Array) -> Array:
        xp, labels = k.xp, iota(k, scores.shape[1])[:, None]
        allowed = labels != self.background_label_id
        if not self.normalized:
            # The image number -1 ends a list of proposals.
            allowed = allowed & before_first(k, proposals[:, :1, ::5] == -1)
        if not self.decrease_label_id:
            return allowed & (scores > self.confidence_threshold)

        # As in MXNet: a prior stands for its best class alone, and `top_k` counts over all classes.
        allowed = allowed & (labels > 0) & (scores >= self.confidence_threshold)
        scores = xp.where(allowed, k.stop_gradient(scores), -math.inf)
        allowed = allowed & (labels == k.as_index(k.top_k(scores.mT, 1)).mT)
        if self.top_k < 0:
            return allowed
        order = k.top_k(xp.max(scores, axis=1, keepdims=True), scores.shape[-1])
        return allowed & (inverse_order(k, order) < self.top_k)

    def _table(self, k: Kernels, survivors: Survivors, corners: list[Array], room: int) -> Array:
        """The rows of the best survivors of each image."""
        xp, (images, classes, places) = k.xp, survivors.box.shape
        per_image = classes * places
        chosen = xp.broadcast_to(iota(k, per_image), (images, per_image))
        if 0 < self.keep_top_k[0] < per_image:
            index, score = (xp.reshape(each, (images, per_image)) for each in survivors)
            chosen = xp.sort(best_first(k, score, index)[:, : self.keep_top_k[0]], axis=-1)
        chosen = xp.reshape(chosen + per_image * iota(k, images)[:, None], (-1,))

        def at_chosen(column: Array) -> Array:
            return xp.take(xp.reshape(column, (images * per_image,)), chosen)

        found = at_chosen(survivors.found)
        chosen = xp.take(chosen, true_first(k, found))
        contest = chosen // max(places, 1)
        numbers = contest // classes, contest % classes - int(self.decrease_label_id)
        reals = survivors.score, *(pick(k, each, survivors.box) for each in corners)
        dtype = k.element_type(survivors.score)
        table = xp.stack([*(k.cast(n, dtype) for n in numbers), *map(at_chosen, reals)], axis=1)

        table = k.pad(table, [(0, room - table.shape[0]), (0, 0)])
        row, count = iota(k, room)[:, None], count_true(k, found)
        marker = xp.where(row == count, k.like(np.array([-1, 0, 0, 0, 0, 0, 0]), table), 0.0)
        return xp.where(row < count, table, marker)


@register("DetectionOutput", 0)
class DetectionOutput0(DetectionOutput8):
    num_classes: int  # later versions read it off the shapes

    def _classes(self, scores: Dim, priors: Dim) -> Dim:
        expect_at_least(1, self, "num_classes")
        return self.num_classes
