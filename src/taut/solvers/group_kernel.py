"""Passes over dense columns in groups, which are held as 16-bit multiples of their units.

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


class Groups(NamedTuple):
    """`edges` cut `order` into each group's places in the flattened coefficients, output by output.

    `weights` are each output's curvatures in the rows. Under them, a group's Hessian has an
    eigenvalue in `values` for each coefficient, and that one's vector in `vectors` at `places`.
    """

    pool: NDArray[np.int16]
    units: Floats
    spread: Floats
    factors: Floats
    order: Integers
    edges: Integers
    outputs: Integers
    weights: NDArray[np.float32]
    values: Floats
    vectors: Floats
    places: Integers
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
def _products(
    many: NDArray[Any], starts: Any, one: NDArray[Any], start: Any, like: NDArray[Any], out: Floats
) -> None:
    """Of six vectors with one, all as long as `like`."""
    sums = lanes.zeros(like, starts)
    for i in range(0, len(like), lanes.count(like)):
        here = lanes.load(one, (start,), i, like)[0]
        sums = lanes.plus(sums, here, lanes.load(many, starts, i, like))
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
def _slopes_of(groups: Groups, columns: Integers, moved: NDArray[Any], out: Floats) -> None:
    """The products of `moved` with some columns, output by output, and not yet in their units."""
    pool, weights, sums = groups.pool, groups.weights[0], groups.scratch[-1]
    width, count, length = pool.shape[1], len(columns), len(weights)
    if len(moved) == length:
        for a in range(0, count, 6):
            _products(pool, _six(columns, a, width), moved, np.intp(0), weights, out[a:])
        return
    outputs = groups.outputs
    for a, j in enumerate(columns):
        for k in range(0, len(outputs), 6):
            _products(moved, _six(outputs, k, length), pool, j * width, weights, sums)
            for b in range(min(6, len(outputs) - k)):
                out[(k + b) * count + a] = sums[b]


@kernel
def _move_by(
    groups: Groups, columns: Integers, multiples: Floats, moved: NDArray[Any], then: Integers
) -> None:
    """`multiples` of some columns, output by output. Those of `then` are wanted next."""
    pool, weights = groups.pool, groups.weights[0]
    width, count, length = pool.shape[1], len(columns), len(weights)
    if len(moved) == length:
        for a in range(count, count + 5):
            multiples[a] = 0.0
        for a in range(0, count, 6):
            ahead = then[min(a, len(then) - 1)] * width
            _move(pool, _six(columns, a, width), multiples[a:], weights, moved, ahead)
        return
    for a, j in enumerate(columns):
        for k in range(len(groups.outputs)):
            multiple, own, x = np.float32(multiples[k * count + a]), moved[k * length :], pool[j]
            weights = groups.weights[k]
            for i in range(np.uint64(length)):
                own[i] += multiple * weights[i] * np.float32(x[i])


@inlined
def _columns_of(groups: Groups, members: Integers) -> Integers:
    return members[: len(members) // len(groups.outputs)]


@kernel
def add_products(groups: Groups, moved: NDArray[Any], gradient: Floats) -> None:
    sums = groups.scratch[0]
    for group in range(len(groups.edges) - 1):
        members = members_of(groups, group)
        _slopes_of(groups, _columns_of(groups, members), moved, sums)
        for a, j in enumerate(members):
            gradient[j] += groups.units[j] * sums[a]


@kernel
def move_group(
    groups: Groups, group: int, new: Floats, w: Floats, moved: NDArray[Any], following: int
) -> None:
    """Give its members these `new` values."""
    members, multiples, has_moved = members_of(groups, group), groups.scratch[0], False
    for a, j in enumerate(members):
        value = new[a] if groups.spread[j] else 0.0
        multiples[a], has_moved = (value - w[j]) * groups.units[j], has_moved or value != w[j]
        w[j] = value
    if has_moved:
        then = _columns_of(groups, members_of(groups, following))
        _move_by(groups, _columns_of(groups, members), multiples, moved, then)


@kernel
def sweep(
    groups: Groups,
    playing: Integers,
    alpha: float,
    gradient: Floats,
    w: Floats,
    moved: NDArray[Any],
) -> float:
    """Solve for each `playing` group in turn. Returns the changes' size, by the Hessian."""
    scratch, removed = groups.scratch, 0.0
    slope, new, curvature, old, pull = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for turn, group in enumerate(playing):
        members = members_of(groups, group)
        columns, l1 = _columns_of(groups, members), alpha * groups.factors[members[0]]
        count, size, pressure = len(columns), 0.0, 0.0
        _slopes_of(groups, columns, moved, slope)
        for a, j in enumerate(members):
            slope[a], new[a] = gradient[j] + groups.units[j] * slope[a], w[j]
            size, pressure = size + w[j] ** 2, pressure + slope[a] ** 2
        if size == 0 and pressure <= l1 * l1:
            continue

        # Along the eigenvectors, only the group's norm ties its coefficients together.
        for first in range(0, len(members), count):
            for e, j in enumerate(members[first : first + count]):
                vector, at, along, across = groups.vectors[groups.places[j] :], first + e, 0.0, 0.0
                for a in range(np.uint64(count)):
                    along += vector[a] * new[np.uint64(first) + a]
                    across += vector[a] * slope[np.uint64(first) + a]
                curvature[at], old[at] = groups.values[j], along
                pull[at] = curvature[at] * along - across
        size = _new_norm(pull[: len(members)], curvature, l1, math.sqrt(size))
        for first in range(0, len(members), count):
            for a in range(count):
                new[first + a] = 0.0
            for e, j in enumerate(members[first : first + count]):
                vector, at = groups.vectors[groups.places[j] :], first + e
                along = pull[at] * size / (curvature[at] * size + l1)
                removed += curvature[at] * (along - old[at]) ** 2
                for a in range(np.uint64(count)):
                    new[np.uint64(first) + a] += along * vector[a]
        move_group(groups, group, new, w, moved, playing[min(turn + 1, len(playing) - 1)])
    return math.sqrt(removed)


@inlined
def _new_norm(pull: Floats, curvature: Floats, l1: float, size: float) -> float:
    """The `size` at which `pull / (curvature * size + l1)` has length one, or else zero.

    One over that length is concave and nearly straight, so Newton's method is quick and safe.
    """
    if l1 == 0:
        return 1.0
    for _ in range(50):
        square, fall = 1e-300, 1e-300
        for e in range(len(pull)):
            per = 1 / (curvature[e] * size + l1)
            term = (pull[e] * per) ** 2
            square, fall = square + term, fall + term * curvature[e] * per
        last, size = size, max(size + (math.sqrt(square) - 1) * square / fall, 0.0)
        if not abs(size - last) > 1e-4 * size:
            break
    return size
