"""Greedy suppression of overlapping boxes, which every kind of detector ends with."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from opweave.kernels import Array, Kernels
from opweave.ops.overlaps import Boxes, Overlap, upright_overlap
from opweave.ops.positions import count_true, iota, pick

# Under a trace, this many boxes or more get a second, shorter contest for when few are eligible.
_MANY = 256


class Survivors(NamedTuple):
    """What suppression leaves in each row, best first. The places left over come last."""

    box: Array
    score: Array
    """Minus infinity in a place that is left over."""

    @property
    def found(self) -> Array:
        return self.score > -math.inf


Play: TypeAlias = Callable[[Boxes, Array, int], Survivors]
"""Fills some number of places from boxes and their scores. Minus infinity rules a box out."""


def suppress(
    k: Kernels,
    corners: Boxes,
    scores: Array,
    eligible: Array,
    most: int,
    iou_threshold: Array | float,
    *,
    overlap: Overlap = upright_overlap,
    inclusive: bool = False,
    candidates: int | None = None,
    eta: float = 1,
    sigma: float = 0,
    floor: Array | float = -math.inf,
) -> Survivors:
    """Take the best box, drop those that overlap it by more than `iou_threshold`, and repeat.

    Each row of `scores` is a contest of its own among its `eligible` boxes, or among the best
    `candidates` of those. Of equal scores the first wins. `corners` are the coordinates that
    `overlap` takes, each of which broadcasts to `scores`. If `inclusive`, an overlap equal to the
    threshold is too much. Each box that is taken multiplies a threshold above a half by `eta`.
    With a `sigma`, overlap also lowers a score, as in Soft-NMS, and a box drops out once it is no
    longer above `floor`.

    Rows have `min(most, boxes, candidates)` places. A round takes time and memory in proportion
    to `scores`, and the scores that come back are differentiable.
    """
    contest = _Contest(k, overlap, iou_threshold, inclusive)
    if sigma > 0:
        play: Play = functools.partial(contest.play_soft, sigma, floor)
    else:
        play = functools.partial(contest.play_hard, eta)
    return among_the_best(k, corners, scores, eligible, most, candidates, play, in_order=sigma <= 0)


def among_the_best(
    k: Kernels,
    corners: Boxes,
    scores: Array,
    eligible: Array,
    most: int,
    candidates: int | None,
    play: Play,
    in_order: bool = False,
) -> Survivors:
    """`play` on the best `candidates` of each row's `eligible` boxes, and on few others.

    `in_order` says that `play` takes boxes by their first scores, so the best may fill all places.
    """
    xp, total = k.xp, scores.shape[-1]
    count = total if candidates is None else min(total, candidates)
    places = min(most, count)
    scores = xp.where(eligible, scores, -math.inf)

    def among(count: int, scores: Array = scores) -> list[Array]:
        rounds = min(places, count)
        if rounds == 0:
            nothing = xp.full((*scores.shape[:-1], places), 0, dtype=scores.dtype, device=k.device)
            return [k.as_index(k.cast(nothing, "i4")), nothing - math.inf]
        if count == total:
            index, score = play(corners, scores, rounds)
        else:
            order = k.as_index(k.top_k(scores, count))
            index, score = play(
                [pick(k, c, order) for c in corners], pick(k, scores, order), rounds
            )
            index = pick(k, order, index)
        spare = [*[(0, 0)] * (scores.ndim - 1), (0, places - rounds)]
        return [k.pad(index, spare), k.pad(score, spare, -math.inf)]

    if 0 in scores.shape:
        return Survivors(*among(0))
    # As a rule few boxes are eligible, and the rest need not be carried through every round.
    needed = count_true(k, scores > -math.inf)
    if k.is_known(needed):
        return Survivors(*among(min(count, int(k.to_host(xp.max(needed))))))
    if count < _MANY or places == 0:
        return Survivors(*among(count))
    shortlist = min(count // 4, _MANY)
    early = Survivors(*among(shortlist))
    is_settled = xp.all((needed <= shortlist) | (early.found[..., -1] & in_order))
    # A batched branch runs both of its sides, so the long contest is also left with nothing to do.
    rest = xp.where(is_settled, -math.inf, scores)
    return Survivors(*k.branch(is_settled, lambda: list(early), lambda: among(count, rest)))


class _Contest(NamedTuple):
    k: Kernels
    overlap: Overlap
    iou_threshold: Array | float
    inclusive: bool

    def play_hard(self, eta: float, corners: Boxes, scores: Array, rounds: int) -> Survivors:
        """Scores stay as they are, so the loop needs no gradient and may stop early."""
        k, xp = self.k, self.k.xp
        corners, places = [k.stop_gradient(each) for each in corners], iota(k, rounds)
        threshold = k.stop_gradient(k.like(self.iou_threshold, scores))

        def step(carry: list[Array]) -> list[Array]:
            _, place, standing, *falling, winners = carry
            winner, overlap = self._best(corners, standing)
            limit = threshold
            if falling:  # a lower threshold also holds against the earlier winners
                limit = xp.where(falling[0] > 0.5, falling[0] * eta, falling[0])
                overlap = xp.maximum(overlap, falling[1])
                falling = [limit, overlap]
            standing = self._without(standing, winner, overlap, limit)
            winners = xp.where((places == place) & winner.found, winner.box, winners)
            going = xp.any(standing > -math.inf) & (place + 1 < rounds)
            return [going, place + 1, standing, *falling, winners]

        nobody = xp.broadcast_to(xp.full_like(places, -1), (*scores.shape[:-1], rounds))
        falling = [threshold, xp.zeros_like(scores)] if eta < 1 else []
        start = [xp.any(scores > -math.inf), places[0], k.stop_gradient(scores), *falling, nobody]
        winners = k.repeat_while(step, start)[-1]
        index = k.clip(winners, 0, None)
        return Survivors(index, xp.where(winners < 0, -math.inf, pick(k, scores, index)))

    def play_soft(
        self, sigma: float, floor: Array | float, corners: Boxes, scores: Array, rounds: int
    ) -> Survivors:
        xp = self.k.xp

        def step(carry: list[Array], _: list[Array]) -> tuple[list[Array], list[Array]]:
            winner, overlap = self._best(corners, carry[0])
            gone = carry[0] == -math.inf
            standing = xp.where(gone, 0.0, carry[0]) * xp.exp(-0.5 / sigma * overlap * overlap)
            standing = xp.where(gone | (standing <= floor), -math.inf, standing)
            standing = self._without(standing, winner, overlap, self.iou_threshold)
            return [standing], [each[..., 0] for each in winner]

        _, winners = self.k.scan(step, [scores], [], rounds)
        return Survivors(*(xp.moveaxis(each, 0, -1) for each in winners))

    def _best(self, corners: Boxes, standing: Array) -> tuple[Survivors, Array]:
        """Each row's best box, and how much every box of the row overlaps it."""
        k = self.k
        best = k.as_index(k.top_k(standing, 1))
        overlap = self.overlap(k, corners, [pick(k, each, best) for each in corners])
        return Survivors(best, pick(k, standing, best)), overlap

    def _without(
        self, standing: Array, winner: Survivors, overlap: Array, limit: Array | float
    ) -> Array:
        out = overlap >= limit if self.inclusive else overlap > limit
        out = out | (iota(self.k, standing.shape[-1]) == winner.box)
        return self.k.xp.where(out, -math.inf, standing)
