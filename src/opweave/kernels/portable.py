"""The portable body of every kernel, in Array API calls alone."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Literal

from opweave.kernels.library import Library
from opweave.kernels.types import Array, Branch, Combine, Step, Window


class Kernels(Library):
    """What an op computes with: the namespace `xp`, and the routines that it lacks.

    Kernels carry no op semantics. Padding rules, index wrapping, rounding and tie-breaking are
    the op's business, so an override can change how fast a result comes but not what it means.
    """

    def pad(self, x: Array, widths: Sequence[tuple[int, int]], fill: Array | float = 0) -> Array:
        """Add `(before, after)` elements equal to `fill` on each axis. A negative width crops."""
        xp = self.xp
        fill = self.like(fill, x)
        for axis, (before, after) in enumerate(widths):
            if before == after == 0:
                continue
            head, tail = (
                xp.broadcast_to(fill, (*x.shape[:axis], max(n, 0), *x.shape[axis + 1 :]))
                for n in (before, after)
            )
            x = xp.concat([head, x, tail], axis=axis)
            kept = slice(max(-before, 0), x.shape[axis] - max(-after, 0))
            x = x[(*[slice(None)] * axis, kept, ...)]
        return x

    def multiply(self, a: Array, b: Array) -> Array:
        """`a * b`, rounded there and then. A compiler must not fuse it with a sum."""
        return a * b

    def divide(self, a: Array, b: Array) -> Array:
        """`a / b`, correctly rounded. A compiler must not multiply by the reciprocal instead."""
        return a / b

    def matmul(self, a: Array, b: Array) -> Array:
        """`a @ b`, for operands of rank 2 or more."""
        return a @ b

    def linear(self, x: Array, weights: Array) -> Array:
        """`x @ weights.mT`, for weights that are stored with a row for each output."""
        return self.matmul(x, weights.mT)

    def convolve(self, x: Array, filters: Array, window: Window) -> Array:
        """Correlate `[batch, *spatial, groups * inputs]` with `[*window, inputs, groups, outputs]`.

        The result is `[batch, *positions, groups * outputs]`.
        """
        xp = self.xp
        *_, inputs, groups, outputs = filters.shape
        padded = self.pad(x, window.widths)
        taps = [padded[tap] for tap in window.taps(padded.shape)]
        positions = taps[0].shape[:-1]
        filters = xp.reshape(filters, (len(taps), inputs, groups, outputs))
        if inputs == 1 and groups > 1:
            # Depthwise: there is nothing to contract, so weigh each tap where it lies.
            terms = (tap[..., None] * filters[i, 0, ...] for i, tap in enumerate(taps))
            return xp.reshape(functools.reduce(xp.add, terms), (*positions, groups * outputs))
        rows, depth = math.prod(positions), len(taps) * inputs
        taps = [xp.reshape(tap, (*positions, groups, inputs)) for tap in taps]
        patches = xp.reshape(xp.concat(taps, axis=-1), (rows, groups, depth))
        filters = xp.reshape(filters, (depth, groups, outputs))
        products = self.matmul(*(xp.permute_dims(each, (1, 0, 2)) for each in (patches, filters)))
        return xp.reshape(xp.permute_dims(products, (1, 0, 2)), (*positions, groups * outputs))

    def reduce_window(
        self, x: Array, window: Window, combine: Literal["add", "maximum"], identity: float
    ) -> Array:
        """Combine what lies under each position of the window. Padding counts as `identity`."""
        xp = self.xp
        x = self.pad(x, window.widths, identity)
        # One axis at a time: the cost is the sum of the window's sides, not their product.
        for axis, size in enumerate(window.shape, start=1):
            if size == x.shape[axis]:
                whole = xp.sum if combine == "add" else functools.partial(self.extreme, "max")
                x = whole(x, axis=axis, keepdims=True)
            else:
                before = [slice(None)] * axis
                taps = [x[(*before, tap, ...)] for tap in window.taps_along(axis, x.shape[axis])]
                x = functools.reduce(getattr(xp, combine), taps)
        return x

    def extreme(
        self, end: Literal["min", "max"], x: Array, axis: int | tuple[int, ...], keepdims: bool
    ) -> Array:
        """The least or the greatest along axes that are not empty. NaN if there is one."""
        return getattr(self.xp, end)(x, axis=axis, keepdims=keepdims)

    def tile(self, x: Array, counts: tuple[int, ...]) -> Array:
        """Repeat `x` a positive number of times along each of its one or more axes."""
        return self.xp.tile(x, counts)

    def take(self, x: Array, index: Array, axis: int) -> Array:
        """The slices along `axis` at a vector of indices, which all lie in `0..size-1`."""
        return self.xp.take(x, index, axis=axis)

    def scatter(self, data: Array, rows: Array, updates: Array, combine: Combine | None) -> Array:
        """Combine `updates[i]` into `data[rows[i]]`, for matrices `data` and `updates`.

        Rows equal to `len(data)` are dropped. Without `combine` an update replaces its row, and
        no other row may be named twice.
        """
        xp = self.xp
        count = rows.shape[0]
        if count == 0:
            return data
        order = xp.argsort(rows, stable=True)
        rows, updates = xp.take(rows, order), xp.take(updates, order, axis=0)
        # A scan by doubling, which leaves the total of each run of equal rows at the run's end.
        step = 1
        while combine and step < count:
            later, earlier = updates[step:, :], updates[:-step, :]
            in_run = (rows[step:] == rows[:-step])[:, None]
            later = xp.where(in_run, getattr(xp, combine)(earlier, later), later)
            updates = xp.concat([updates[:step, :], later], axis=0)
            step *= 2
        targets = xp.arange(data.shape[0], dtype=rows.dtype, device=self.device)
        ends = self.clip(xp.searchsorted(rows, targets, side="right") - 1, 0, None)
        totals = xp.take(updates, ends, axis=0)
        if combine:
            totals = getattr(xp, combine)(data, totals)
        return xp.where((xp.take(rows, ends) == targets)[:, None], totals, data)

    def top_k(self, x: Array, count: int) -> Array:
        """Where the `count` largest of the last axis are, in the order of a stable sort."""
        return self.xp.argsort(x, axis=-1, descending=True, stable=True)[..., :count]

    def clip(self, x: Array, low: float | None, high: float | None) -> Array:
        """Limit `x` to a range. NaN stays NaN, and the derivative at a limit is zero."""
        if low is not None:
            x = self.xp.where(x <= low, self.like(low, x), x)
        if high is not None:
            x = self.xp.where(x >= high, self.like(high, x), x)
        return x

    def logistic(self, x: Array) -> Array:
        """`1 / (1 + exp(-x))`, without overflow in the value or in its derivative."""
        xp = self.xp
        small = xp.exp(xp.where(x < 0, x, -x))
        return xp.where(x < 0, small, self.like(1, x)) / (1 + small)

    def softmax(self, x: Array, axis: int) -> Array:
        """`exp(x)` over its sum along an axis that is not empty, without overflow."""
        terms = self.xp.exp(x - self.xp.max(x, axis=axis, keepdims=True))
        return terms / self.xp.sum(terms, axis=axis, keepdims=True)

    def erf(self, x: Array) -> Array:
        """The error function."""
        xp = self.xp
        # The series in 2x^2 has only positive terms. Past `limit`, erf rounds to one.
        limit, terms = (6.0, 100) if x.dtype == xp.float64 else (4.0, 48)
        x = self.clip(x, -limit, limit)
        square, series = x * x, xp.ones_like(x)
        for n in range(terms, 0, -1):
            series = 1 + series * square / (n + 0.5)
        inner = self.clip(x * xp.exp(-square) * series * (2 / math.sqrt(math.pi)), -1, 1)
        return xp.where(xp.abs(x) >= limit, xp.sign(x), inner)

    def branch(self, condition: Array, then: Branch, otherwise: Branch) -> list[Array]:
        """Run just one of two functions, as a boolean scalar says."""
        return then() if self.to_host(condition) else otherwise()

    def scan(
        self, step: Step, carry: list[Array], rows: list[Array], length: int
    ) -> tuple[list[Array], list[Array]]:
        """Call `step(carry, row)` for each of `length >= 1` rows, and stack what it emits.

        It returns the next carry, in unchanged shapes, and the arrays to emit.
        """
        emitted = []
        for i in range(length):
            carry, emits = step(carry, [each[i, ...] for each in rows])
            emitted.append(emits)
        columns = zip(*emitted, strict=True)
        return carry, [self.xp.stack([self.place(each) for each in column]) for column in columns]

    def repeat_while(
        self, step: Callable[[list[Array]], list[Array]], carry: list[Array]
    ) -> list[Array]:
        """Apply `step`, which keeps shapes, for as long as the scalar `carry[0]` is true."""
        while self.to_host(carry[0]):
            carry = step(carry)
        return carry

    def stop_gradient(self, x: Array) -> Array:
        """`x`, for uses whose derivative is known to cancel. Skipping it only saves work."""
        return x

    def straight_through(self, value: Array, surrogate: Array) -> Array:
        """Exactly `value`, with the derivative of `surrogate`, which has the same type."""
        if not getattr(surrogate, "requires_grad", False):
            return value
        # The library is recording a tape, as torch does.
        zero = surrogate.detach() - surrogate
        return value.detach() - self.xp.where(self.xp.isnan(zero), 0.0, zero)
