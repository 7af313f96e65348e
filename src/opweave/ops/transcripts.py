"""Tracing beams back, and scoring a transcript against a recogniser's output."""

import functools
import math

import numpy as np

from opweave.errors import ValidationError
from opweave.ir import Indices, Limit, Op, Shape, TensorType, common_dtype, dims, register
from opweave.kernels import Array, Kernels
from opweave.ops.expectations import expect_shape
from opweave.ops.positions import before_first, count_true, iota, pick, true_first, whole_numbers

# The logarithm of no chance at all. An infinity would put NaN into the gradient.
_NEVER = -1e30


@register("GatherTree", 1)
class GatherTree(Op):
    """Follow `parent_idx` back from the end of each beam of `step_ids [time, batch, beams]`.

    All is `end_token` after a beam's first one, and from `max_seq_len` on.

    >>> ids, parents = [[[1, 2]], [[3, 4]]], [[[0, 0]], [[1, 0]]]
    >>> print(ops.gather_tree(ids, parents, [2], 9).constant[:, 0].T)
    [[2 3]
     [1 4]]
    """

    settings = ("parent_idx", "max_seq_len", "end_token")

    def infer(self, step_ids: TensorType, *others: TensorType) -> TensorType:
        common_dtype("numeric", step_ids=step_ids, **dict(zip(self.settings, others, strict=True)))
        step_ids.expect("step_ids", rank=3)
        expect_shape("parent_idx", others[0], step_ids.shape)
        others[2].expect_single("end_token")
        expect_shape("max_seq_len", others[1], Shape(step_ids.shape[1:2]))
        return step_ids

    def compute(
        self, k: Kernels, step_ids: Array, parent_idx: Array, max_seq_len: Array, end_token: Array
    ) -> Array:
        xp, (steps, batch, beams) = k.xp, step_ids.shape
        if 0 in step_ids.shape:
            return step_ids
        time, own = iota(k, steps)[:, None, None], iota(k, beams)
        running = k.cast(time + 1, np.float32) <= k.cast(max_seq_len, np.float32)[:, None]
        read = running & (time > 0)  # the parents of the first step lead nowhere
        parents = xp.where(read, parent_idx, k.like(0, parent_idx))
        parents = xp.where(read, whole_numbers(k, parents, beams - 1, "parent_idx"), own)

        def step(carry: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
            return [pick(k, row[0], carry[0])], carry

        last = xp.broadcast_to(own, (batch, beams))
        _, (path,) = k.scan(step, [last], [xp.flip(parents, axis=0)], steps)
        tokens = pick(k, step_ids, xp.flip(path, axis=0))
        unended = xp.moveaxis(before_first(k, xp.moveaxis(tokens == end_token, 0, -1)), -1, 0)
        return xp.where(running & unended, tokens, end_token)


@register("CTCLoss", 4)
class CTCLoss(Op):
    """Minus the log of the chance that `logits [batch, time, classes]` spell each row of `labels`.

    The blank is the last class unless `blank_index` says otherwise. First `unique` keeps each
    label's first occurrence only, and `preprocess_collapse_repeated` one of each run. A transcript
    that no path can spell has an infinite loss, and no gradient.

    >>> loss = ops.ctc_loss(np.zeros((1, 2, 2), np.float32), [2], [[0, 0]], [1])
    >>> print(np.exp(-loss.constant).round(3))
    [0.75]
    """

    preprocess_collapse_repeated: bool = False
    ctc_merge_repeated: bool = True
    unique: bool = False

    codomain = (0, None)

    def infer(self, logits: TensorType, *others: TensorType) -> TensorType:
        logits.expect("logits", "float", rank=3)
        batch = logits.shape[0] if logits.shape.rank else dims.UNKNOWN
        if logits.shape.rank and logits.shape[2] == 0:
            raise ValidationError(f"logits must have a class for the blank, but is {logits}")
        for i, each in enumerate(others, start=1):
            each.expect(role := self.input_at(i).name, "integer")
            if role == "blank_index":
                each.expect_single(role)
            else:
                expect_shape(role, each, Shape([batch, None] if role == "labels" else [batch]))
        return logits.with_shape([batch])

    def limits(self, logits: TensorType, *others: TensorType) -> list[Limit]:
        _, steps, classes = logits.shape.static
        mosts = {1: steps, 3: others[1].shape.static[1], 4: classes - 1}
        return [
            Limit(i, 0, most, f"{self.input_at(i).name} must lie in 0..{most}")
            for i, most in mosts.items()
            if i <= len(others)
        ]

    def compute(
        self,
        k: Kernels,
        logits: Array,
        logit_length: Indices,
        labels: Indices,
        label_length: Indices,
        blank_index: Indices | None = None,
    ) -> Array:
        xp, (batch, steps, classes) = k.xp, logits.shape
        if batch == 0:
            return xp.zeros((0,), dtype=logits.dtype, device=k.device)
        labels, length = self._transcript(k, labels, label_length, classes)
        blank = classes - 1 if blank_index is None else k.as_index(blank_index)
        # A path runs through states: a blank, the first label, a blank, the second, and so on.
        state = iota(k, 2 * labels.shape[1] + 1)
        spoken = xp.take(k.pad(labels, [(0, 0), (0, 1)]), state // 2, axis=1)
        is_label = state % 2 == 1
        spoken = xp.where(is_label, spoken, blank)
        # Whether a path may stay in a state, and whether it may skip the blank before it.
        stays, skips = ~is_label | self.ctc_merge_repeated, is_label
        if self.ctc_merge_repeated:
            skips = is_label & (spoken != k.pad(spoken, [(0, 0), (2, -2)]))

        def step(carry: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
            (here,), (gain, running) = carry, row
            one_back, two_back = (k.pad(here, [(0, 0), (n, -n)], _NEVER) for n in (1, 2))
            ways = xp.where(stays, here, _NEVER), one_back, xp.where(skips, two_back, _NEVER)
            return [xp.where(running, _log_sum(k, *ways) + gain, here)], []

        chances = xp.where(xp.zeros_like(spoken) == state, k.like(0, logits), _NEVER)
        if steps:
            running = iota(k, steps)[:, None, None] < k.as_index(logit_length)[:, None]
            gains = _log_softmax(k, xp.where(running, xp.moveaxis(logits, 1, 0), 0.0))
            gains = pick(k, gains, xp.broadcast_to(spoken, (steps, *spoken.shape)))
            (chances,), _ = k.scan(step, [chances], [gains, running], steps)
        ends = k.pad(chances, [(0, 0), (1, 0)], _NEVER)
        total = _log_sum(k, *(pick(k, ends, 2 * length[:, None] + i)[:, 0] for i in (0, 1)))
        return xp.where(total < _NEVER / 2, math.inf, k.clip(-total, 0, None))

    def _transcript(
        self, k: Kernels, labels: Array, length: Array, classes: int
    ) -> tuple[Array, Array]:
        """The labels that count, moved to the front, and how many they are."""
        xp, labels, place = k.xp, k.as_index(labels), iota(k, labels.shape[1])
        kept = place < k.as_index(length)[:, None]
        labels = xp.where(kept, labels, 0)
        k.require(
            (labels >= 0) & (labels < classes), labels, f"labels must lie in 0..{classes - 1}"
        )
        if self.unique:
            earlier = (labels[:, :, None] == labels[:, None, :]) & (place < place[:, None])
            kept = kept & ~xp.any(earlier, axis=-1)
        elif self.preprocess_collapse_repeated:
            kept = kept & (labels != k.pad(labels, [(0, 0), (1, -1)], -1))
        return pick(k, labels, true_first(k, kept)), count_true(k, kept)


def _log_sum(k: Kernels, *terms: Array) -> Array:
    top = k.stop_gradient(functools.reduce(k.xp.maximum, terms))
    return top + k.xp.log(sum(k.xp.exp(term - top) for term in terms))


def _log_softmax(k: Kernels, x: Array) -> Array:
    x = k.clip(x - k.stop_gradient(k.xp.max(x, axis=-1, keepdims=True)), _NEVER, None)
    return x - k.xp.log(k.xp.sum(k.xp.exp(x), axis=-1, keepdims=True))
