"""Block coordinate descent for one output's group lasso, on dense columns in small groups.

A sweep reads each column once, and gains as much as several products of conjugate gradients.
Anderson's extrapolation over the last few sweeps makes up for its creeping.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut import parallel
from taut.arrays import Floats, Integers
from taut.compiled import inlined, kernel, prefetch
from taut.matrices import lanes
from taut.matrices.base import in_cache
from taut.matrices.vectors import aligned, with_room
from taut.penalties import GroupLasso

LARGEST_GROUP = 24
_MEMORY = 5
# Sweeps that cut the error to this share are worth going on with, even if the goal is further.
_HEADWAY = 0.1


class GroupSweeps:
    """On 16-bit multiples of each column's unit. A sweep waits on memory, not on digits."""

    def __init__(self, weights: Floats) -> None:
        self._has_weight = weights > 0
        self._pool, self._units = aligned(0, len(weights), np.int16), np.empty(0)
        self._weights: NDArray[Any] = np.empty(0)
        # For each column: its row of its group's Hessian, and that Hessian's largest eigenvalue.
        self._blocks = np.zeros((0, LARGEST_GROUP + 1))
        self._alpha = np.inf

    def widen(self, columns: NDArray[Any], scale: Floats) -> None:
        """`columns` begin with those that it has. The objective sees them times `scale`."""
        known, length = len(self._units), len(self._has_weight)
        self._scale, self._dtype = scale, columns.dtype
        self._pool = with_room(self._pool, known, len(columns), 4 * len(columns))
        for some in in_cache(columns[known:]) if known < len(columns) else ():
            new = columns[known:, :length][some] * self._has_weight
            units = np.abs(new).max(axis=1) / 32000 + 1e-30
            self._pool[known:, :length][some] = np.rint(new / units[:, None])
            self._units = np.append(self._units, units)

    def weigh(self, curvatures: Floats) -> None:
        weights = self._padded(curvatures)
        if not np.array_equal(weights, self._weights):
            self._weights, self._blocks = weights, self._blocks[:0]

    def _padded(self, values: Floats) -> NDArray[Any]:
        """With zeros to the end of the widest register."""
        length = len(self._has_weight)
        padded = aligned(1, length + 16, self._dtype)[0, : length + -length % 16]
        padded[: len(values)], padded[len(values) :] = values, 0
        return padded

    def minimise(
        self, x: Floats, slope: Floats, penalty: GroupLasso, goal: float
    ) -> tuple[Floats, bool]:
        """From `x`, where the gradient is `slope`. Says whether sweeps are making headway.

        They stop when one removes no more than `goal`. Where columns share a factor, a sweep
        removes far less than the error that is left, and so meets any goal at once. So at an alpha
        that needs another step, they go on until one removes a `share` of what the first did.
        """
        pool, units, scale = self._pool, self._units, self._scale
        share, self._alpha = 0.3 if penalty.alpha == self._alpha else 1.0, float(penalty.alpha)
        if missing := len(scale) - len(self._blocks):
            self._blocks = np.vstack([self._blocks, np.zeros((missing, LARGEST_GROUP + 1))])
        l1 = penalty.l1[0]
        playing = np.flatnonzero((penalty.sizes(x)[0] > 0) | (penalty.pressure(slope) >= 0.95 * l1))
        order = playing[np.argsort(penalty.groups[playing], kind="stable")]
        edges = np.flatnonzero(np.diff(penalty.groups[order], prepend=-1, append=-1))
        w, moved = x[0].copy(), self._padded(np.empty(0))
        terms, scratch = (
            np.array([scale * units, slope[0], l1, scale]),
            np.empty((4, LARGEST_GROUP + 5)),
        )
        models, images, first = [], [], 0.0
        # About as many as would have paid for a factor.
        for _ in range(min(60 + len(order) // 6, 600)):
            parallel.stop_if_cancelled()
            error = _sweep(
                pool, self._weights, order, edges, terms, self._blocks, w, moved, scratch
            )
            first = first or error
            if error <= min(goal, share * first):
                break
            models.append(w.copy())
            images.append(moved.copy())
            if len(models) == _MEMORY:
                w, moved = self._extrapolated(np.array(models), np.array(images), x, slope, penalty)
                models, images = [], []
        return w[None], error <= max(goal, _HEADWAY * first)

    def _extrapolated(
        self, models: Floats, images: Floats, x: Floats, slope: Floats, penalty: GroupLasso
    ) -> tuple[Floats, Floats]:
        """The mean of the models whose changes most nearly cancel, if it is the better one."""
        changes = np.diff(models, axis=0)
        mix = np.linalg.lstsq(changes @ changes.T, np.ones(len(changes)), rcond=1e-12)[0]
        mix /= mix.sum()
        pair, moves = (
            np.array([models[-1], mix @ models[1:]]),
            np.array([images[-1], mix @ images[1:]]),
        )
        curved = np.square(moves) @ (1 / np.where(self._weights > 0, self._weights, np.inf))
        values = (pair - x) @ slope[0] + curved / 2 + penalty.value(pair[:, None])
        better = int(values[1] < values[0])
        return pair[better], self._padded(moves[better])


@inlined
def _six(members: Integers, first: int, width: int) -> tuple[int, ...]:
    """Where the columns start. The last stands in for any that are missing."""
    some, last = members[first:], len(members) - first - 1
    a, b, c = some[0] * width, some[min(1, last)] * width, some[min(2, last)] * width
    d, e, f = some[min(3, last)] * width, some[min(4, last)] * width, some[min(5, last)] * width
    return a, b, c, d, e, f


@inlined
def _products(pool: NDArray[Any], starts: Any, moved: NDArray[Any], out: Floats) -> None:
    sums = lanes.zeros(moved, starts)
    for i in range(0, len(moved), lanes.count(moved)):
        here = lanes.load(moved, (0,), i, moved)[0]
        sums = lanes.plus(sums, here, lanes.load(pool, starts, i, moved))
    for k in range(6):
        out[k] = lanes.total(sums[k])


@inlined
def _move(
    pool: NDArray[Any],
    starts: Any,
    multiples: Floats,
    weights: NDArray[Any],
    moved: NDArray[Any],
    ahead: int,
) -> None:
    """Meanwhile six columns from `ahead` on arrive from memory."""
    real, nothing = moved.dtype.type, lanes.zeros(moved, (0,))
    a, b, c = real(multiples[0]), real(multiples[1]), real(multiples[2])
    d, e, f = real(multiples[3]), real(multiples[4]), real(multiples[5])
    for i in range(0, len(moved), lanes.count(moved)):
        prefetch(pool, ahead + 6 * i)
        prefetch(pool, ahead + 6 * i + 3 * lanes.count(moved))
        p, q, r, s, t, u = lanes.load(pool, starts, i, moved)
        sum_ = lanes.plus(lanes.plus(lanes.plus(nothing, a, (p,)), b, (q,)), c, (r,))
        sum_ = lanes.plus(lanes.plus(lanes.plus(sum_, d, (s,)), e, (t,)), f, (u,))
        weight = lanes.load(weights, (0,), i, moved)[0]
        lanes.add_to(moved, (0,), i, lanes.plus(nothing, weight, sum_))


@kernel
def _sweep(
    pool: NDArray[Any],
    weights: NDArray[Any],
    order: Integers,
    edges: Integers,
    terms: Floats,
    blocks: Floats,
    w: Floats,
    moved: NDArray[Any],
    scratch: Floats,
) -> float:
    """`moved` is `weights` times the change in eta. Returns the size of the gradients removed."""
    scale, start_slope, l1 = terms[0], terms[1], terms[2]
    slope, new, trial, multiples = scratch[0], scratch[1], scratch[2], scratch[3]
    width, removed = pool.shape[1], 0.0
    for group in range(len(edges) - 1):
        members = order[edges[group] : edges[group + 1]]
        size = len(members)
        if blocks[members[0], -1] == 0:
            _measure(pool, weights, members, scale, blocks)
        for a in range(0, size, 6):
            _products(pool, _six(members, a, width), moved, slope[a:])
        for a, j in enumerate(members):
            slope[a], new[a] = start_slope[j] + scale[j] * slope[a], w[j]

        # A few proximal steps on the group's own small Hessian cost less than reading a column.
        step = 1 / blocks[members[0], -1]
        for _ in range(3 if size > 1 else 1):
            length = 0.0
            for a, j in enumerate(members):
                pull = slope[a]
                for b, k in enumerate(members):
                    pull += blocks[j, b] * (new[b] - w[k])
                trial[a] = new[a] - step * pull
                length += trial[a] ** 2
            kept = max(1 - step * l1[members[0]] / (math.sqrt(length) + 1e-300), 0.0)
            for a in range(size):
                new[a] = kept * trial[a]

        has_moved = False
        for a, j in enumerate(members):
            change = new[a] - w[j]
            w[j], multiples[a], has_moved = new[a], change * scale[j], has_moved or change != 0
            removed += (change * blocks[j, a] / terms[3, j]) ** 2 if scale[j] else 0.0
        for a in range(size, size + 5):
            multiples[a] = 0.0
        for a in range(0, size * has_moved, 6):
            ahead = order[min(edges[group + 1] + a, len(order) - 1)] * width
            _move(pool, _six(members, a, width), multiples[a:], weights, moved, ahead)
    return math.sqrt(removed)


@kernel
def _measure(
    pool: NDArray[Any], weights: NDArray[Any], members: Integers, scale: Floats, blocks: Floats
) -> None:
    """A group's Hessian, and Gershgorin's bound on its eigenvalues."""
    largest, real = 1e-300, weights.dtype.type
    for j in members:
        reach = 0.0
        for b, k in enumerate(members):
            total = real(0)
            for i in range(np.uint64(len(weights))):
                total += weights[i] * real(pool[j, i]) * real(pool[k, i])
            blocks[j, b] = total * scale[j] * scale[k]
            reach += abs(blocks[j, b])
        largest = max(largest, reach)
    blocks[members[0], -1] = largest
