"""Passes over dense columns in small groups, which are held as 16-bit multiples of their units.

Such a pass waits on memory, not on digits. It only ever measures a change from an exact gradient,
so rounding costs a share of that change. `moved` is the change in the rows' weighted slopes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats, Integers
from taut.compiled import inlined, kernel, prefetch, specialised
from taut.matrices import lanes

LARGEST_GROUP = 24


class Groups(NamedTuple):
    """`edges` cut `order` into each group's columns. `weights` are the rows' curvatures.

    A column's `blocks` are its row of its group's Hessian, then a bound on its eigenvalues.
    """

    pool: NDArray[np.int16]
    units: Floats
    spread: Floats
    factors: Floats
    order: Integers
    edges: Integers
    weights: NDArray[np.float32]
    blocks: Floats
    scratch: Floats


@inlined
def members_of(groups: Groups, group: int) -> Integers:
    return groups.order[groups.edges[group] : groups.edges[group + 1]]


@kernel
def length_of(members: Integers, values: Floats) -> float:
    total = 0.0
    for j in members:
        total += values[j] * values[j]
    return math.sqrt(total)


@inlined
def _six(members: Integers, first: int, width: int) -> tuple[int, ...]:
    """Where the columns start. The last stands in for any that are missing."""
    some, last = members[first:], len(members) - first - 1
    a, b, c = some[0] * width, some[min(1, last)] * width, some[min(2, last)] * width
    d, e, f = some[min(3, last)] * width, some[min(4, last)] * width, some[min(5, last)] * width
    return a, b, c, d, e, f


@specialised
def _products(pool: NDArray[Any], starts: Any, moved: NDArray[Any], out: Floats) -> None:
    sums = lanes.zeros(moved, starts)
    for i in range(0, len(moved), lanes.count(moved)):
        here = lanes.load(moved, (0,), i, moved)[0]
        sums = lanes.plus(sums, here, lanes.load(pool, starts, i, moved))
    for k in range(6):
        out[k] = lanes.total(sums[k])


@specialised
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
def add_products(groups: Groups, moved: NDArray[Any], gradient: Floats) -> None:
    order, sums = groups.order, groups.scratch[0]
    for first in range(0, len(order), 6):
        _products(groups.pool, _six(order, first, groups.pool.shape[1]), moved, sums)
        for a, j in enumerate(order[first : first + 6]):
            gradient[j] += groups.units[j] * sums[a]


@kernel
def add_moves(groups: Groups, columns: Integers, change: Floats, moved: NDArray[Any]) -> None:
    width, multiples = groups.pool.shape[1], groups.scratch[0]
    for first in range(0, len(columns), 6):
        for a in range(6):
            j = columns[min(first + a, len(columns) - 1)]
            multiples[a] = change[j] * groups.units[j] if first + a < len(columns) else 0.0
        ahead = columns[min(first + 6, len(columns) - 1)] * width
        _move(groups.pool, _six(columns, first, width), multiples, groups.weights, moved, ahead)


@kernel
def sweep(
    groups: Groups,
    playing: Integers,
    alpha: float,
    gradient: Floats,
    w: Floats,
    moved: NDArray[Any],
) -> float:
    """Solve for each `playing` group in turn. Returns the size of the gradients removed."""
    pool, units, spread, factors, order, edges, weights, blocks, scratch = groups
    slope, new, trial, changes = scratch[0], scratch[1], scratch[2], scratch[3]
    width, removed = pool.shape[1], 0.0
    for turn, group in enumerate(playing):
        members = members_of(groups, group)
        size = len(members)
        if blocks[members[0], -1] == 0:
            _measure(pool, weights, members, units, blocks)
        for a in range(0, size, 6):
            _products(pool, _six(members, a, width), moved, slope[a:])
        for a, j in enumerate(members):
            slope[a], new[a] = gradient[j] + units[j] * slope[a], w[j]

        # A few proximal steps on the group's own small Hessian cost less than reading a column.
        step = 1 / blocks[members[0], -1]
        for _ in range(3 if size > 1 else 1):
            length = 0.0
            for a in range(size):
                trial[a] = new[a] - step * slope[a]
                length += trial[a] ** 2
            kept = max(1 - step * alpha * factors[members[0]] / (math.sqrt(length) + 1e-300), 0.0)
            for b, k in enumerate(members):
                change, new[b] = kept * trial[b] - new[b], kept * trial[b]
                for a in range(0, size, lanes.count(slope)):
                    row = lanes.load(blocks, (0,), k * blocks.shape[1] + a, blocks)
                    lanes.add_to(slope, (0,), a, lanes.plus(lanes.zeros(slope, (0,)), change, row))

        has_moved = False
        for a, j in enumerate(members):
            change = new[a] - w[j]
            w[j], changes[a], has_moved = new[a], change * units[j], has_moved or change != 0
            removed += (change * blocks[j, a] / spread[j]) ** 2 if spread[j] else 0.0
        for a in range(size, size + 5):
            changes[a] = 0.0
        following = edges[playing[min(turn + 1, len(playing) - 1)]]
        for a in range(0, size * has_moved, 6):
            ahead = order[min(following + a, len(order) - 1)] * width
            _move(pool, _six(members, a, width), changes[a:], weights, moved, ahead)
    return math.sqrt(removed)


@kernel
def _measure(
    pool: NDArray[Any], weights: NDArray[Any], members: Integers, units: Floats, blocks: Floats
) -> None:
    """A group's Hessian, and Gershgorin's bound on its eigenvalues."""
    for a, j in enumerate(members):
        for b, k in enumerate(members[: a + 1]):
            total = np.float32(0)
            for i in range(np.uint64(len(weights))):
                total += weights[i] * np.float32(pool[j, i]) * np.float32(pool[k, i])
            blocks[j, b] = blocks[k, a] = total * units[j] * units[k]
    largest = 1e-300
    for j in members:
        reach = 0.0
        for b in range(len(members)):
            reach += abs(blocks[j, b])
        largest = max(largest, reach)
    blocks[members[0], -1] = largest
