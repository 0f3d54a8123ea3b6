"""The Cholesky factor of an active set, for kernels to update and to step with.

A coordinate's penalty has corners at its bounds, and at zero if it has an L1 term. Those that are
between corners, `order[:count]`, have a factor `L` of their Hessian, updated in O(count**2) as each
joins or leaves. A step solves for them, stopping to drop any that reaches a corner. `L` factors
`H + diag(extra)`, where `extra` is at least `l2`, plus a little that keeps dependent columns
solvable. Steps start from the true residual, so `extra` does not bias the answer.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats, Integers
from taut.compiled import inlined, kernel

type Array = NDArray[Any]

# A step's scratch has so many rows. Two hold the corners that each coordinate moves between.
LOW, HIGH, SCRATCH_ROWS = 7, 8, 9


@inlined
def row_of(L: Floats, i: int) -> Floats:
    """The factor is lower triangular, with its rows packed end to end."""
    return L[i * (i + 1) // 2 :]


@kernel
def dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@kernel
def four_dots(a: Array, b: Array, c: Array, d: Array, v: Array) -> tuple[Any, Any, Any, Any]:
    ta = tb = tc = td = v.dtype.type(0)
    for i in range(len(v)):
        ta, tb, tc, td = ta + a[i] * v[i], tb + b[i] * v[i], tc + c[i] * v[i], td + d[i] * v[i]
    return ta, tb, tc, td


@kernel
def largest(v: Floats, count: int) -> int:
    best, top = 0, v[0]
    for j in range(count):
        if v[j] > top:
            best, top = j, v[j]
    return best


@inlined
def _entry(L: Floats, new: int, i: int) -> None:
    row, earlier = row_of(L, new), row_of(L, i)
    row[i] = (row[i] - dot(row, earlier, i)) / earlier[i]


@kernel
def _tile(L: Floats, new: int, i: int) -> None:
    """Entries `i:i + 3` of four rows from `new`. Their twelve sums share seven reads."""
    a, b, c, d = row_of(L, new), row_of(L, new + 1), row_of(L, new + 2), row_of(L, new + 3)
    p, q, r = row_of(L, i), row_of(L, i + 1), row_of(L, i + 2)
    ap = aq = ar = bp = bq = br = cp = cq = cr = dp = dq = dr = 0.0
    for j in range(np.uint64(i)):
        x, y, z = p[j], q[j], r[j]
        ap, aq, ar = ap + a[j] * x, aq + a[j] * y, ar + a[j] * z
        bp, bq, br = bp + b[j] * x, bq + b[j] * y, br + b[j] * z
        cp, cq, cr = cp + c[j] * x, cq + c[j] * y, cr + c[j] * z
        dp, dq, dr = dp + d[j] * x, dq + d[j] * y, dr + d[j] * z
    for k, sums in enumerate(((ap, aq, ar), (bp, bq, br), (cp, cq, cr), (dp, dq, dr))):
        row = row_of(L, new + k)
        row[i] = (row[i] - sums[0]) / p[i]
        row[i + 1] = (row[i + 1] - sums[1] - row[i] * q[i]) / q[i + 1]
        row[i + 2] = (row[i + 2] - sums[2] - row[i] * r[i] - row[i + 1] * r[i + 1]) / r[i + 2]


@kernel
def extend(L: Floats, extra: Floats, order: Integers, old: int, count: int) -> None:
    """Turn rows `old:count` of `L`, which hold the Hessian's, into the factor's.

    Each earlier row is read once for many of them.
    """
    for first in range(old, count, 32):
        stop = min(first + 32, count)
        fours = stop - (stop - first) % 4
        for i in range(stop):
            earlier, corner = row_of(L, i), i - i % 3
            if i >= first:
                rest = earlier[i] - dot(earlier, earlier, i)
                earlier[i] = np.sqrt(max(rest, 0.0) + extra[order[i]])
            # Rows `tiled:fours` lie wholly below these three, and wait until all three are done.
            tiled = min(first + (max(corner + 3 - first, 0) + 3) // 4 * 4, fours)
            for new in range(max(i + 1, first), tiled):
                _entry(L, new, i)
            if i == corner + 2:
                for new in range(tiled, fours, 4):
                    _tile(L, new, corner)
            for new in range(max(i + 1, fours), stop):
                _entry(L, new, i)


@inlined
def _four_rows_up(
    L: Floats, cosines: Floats, sines: Floats, gone: int, first: int, last: int
) -> tuple[float, float, float, float]:
    """Move them into the rows from `first`, with the turns before it. Returns what each carries.

    Each turn waits for the one before, so the rows take them side by side. `last` may be repeated:
    what is written to it is never read.
    """
    for i in range(first, min(first + 4, last)):
        source, row = row_of(L, i + 1), row_of(L, i)
        for j in range(gone):
            row[j] = source[j]
    top, a, b = row_of(L, first), row_of(L, first + 1), row_of(L, min(first + 2, last))
    c, d = row_of(L, min(first + 3, last)), row_of(L, min(first + 4, last))
    p, q, r, s = a[gone], b[gone], c[gone], d[gone]
    for j in range(np.uint64(gone), np.uint64(first)):
        cos, sin, k = cosines[j], sines[j], j + np.uint64(1)
        ak, bk, ck, dk = a[k], b[k], c[k], d[k]
        top[j], a[j] = cos * p + sin * ak, cos * q + sin * bk
        b[j], c[j] = cos * r + sin * ck, cos * s + sin * dk
        p, q, r, s = cos * ak - sin * p, cos * bk - sin * q, cos * ck - sin * r, cos * dk - sin * s
    return p, q, r, s


@kernel
def drop(L: Floats, order: Integers, y: Floats, turns: Floats, gone: int, count: int) -> None:
    """Delete row `gone`, and rotate `L` back to a triangle, keeping `L y` the same."""
    cosines, sines = turns[0], turns[1]
    first, carries = gone, (0.0, 0.0, 0.0, 0.0)
    for i in range(gone, count - 1):
        if i == first + 4 or i == gone:
            first = i
            carries = _four_rows_up(L, cosines, sines, gone, i, count - 1)
        source, row, carried = row_of(L, i + 1), row_of(L, i), carries[i - first]
        for j in range(first, i):
            beside = source[j + 1]
            row[j] = cosines[j] * carried + sines[j] * beside
            carried = cosines[j] * beside - sines[j] * carried
        row[i] = np.sqrt(carried * carried + source[i + 1] * source[i + 1])
        cosines[i], sines[i] = carried / row[i], source[i + 1] / row[i]
        y[i], y[i + 1] = (
            cosines[i] * y[i] + sines[i] * y[i + 1],
            cosines[i] * y[i + 1] - sines[i] * y[i],
        )
        order[i] = order[i + 1]


@inlined
def _forward(L: Floats, y: Floats, count: int) -> None:
    """`y = L^-1 y`. Four rows at a time share their reads of `y`, and arrive sooner from memory."""
    first = 0
    while first < count and y[first] == 0:
        first += 1
    for i in range(first, count, 4):
        last = min(i + 3, count - 1)
        a, b = row_of(L, i)[first:], row_of(L, min(i + 1, last))[first:]
        c, d = row_of(L, min(i + 2, last))[first:], row_of(L, last)[first:]
        sums = four_dots(a, b, c, d, y[first:i])
        for k in range(i, last + 1):
            row, rest = row_of(L, k), y[k] - sums[k - i]
            for j in range(i, k):
                rest -= row[j] * y[j]
            y[k] = rest / row[k]


@inlined
def _backward(L: Floats, x: Floats, count: int) -> None:
    """`x = L'^-1 x`, likewise."""
    for stop in range(count, 0, -4):
        i = max(stop - 4, 0)
        for k in range(stop - 1, i - 1, -1):
            row = row_of(L, k)
            x[k] /= row[k]
            for j in range(i, k):
                x[j] -= x[k] * row[j]
        if i:
            a, b, c, d = row_of(L, i), row_of(L, i + 1), row_of(L, i + 2), row_of(L, i + 3)
            xa, xb, xc, xd = x[i], x[i + 1], x[i + 2], x[i + 3]
            for j in range(i):
                x[j] -= xa * a[j] + xb * b[j] + xc * c[j] + xd * d[j]


@inlined
def next_corners(
    w: float, force: float, l1: float, lower: float, upper: float
) -> tuple[float, float, float, float]:
    """`force` is the smooth part's, downhill. Returns the whole pull, its urge, and the corners.

    The urge is the pull's size, or zero where a corner holds `w` against it.
    """
    side = np.sign(w if w != 0 else force) if l1 > 0 else 0.0
    low = max(lower, 0.0) if side > 0 else lower
    high = min(upper, 0.0) if side < 0 else upper
    pull = force - l1 * side
    return pull, abs(pull) if (w < high if pull > 0 else w > low) else 0.0, low, high


@kernel
def solve_between_corners(
    L: Floats, order: Integers, count: int, w: Floats, scratch: Floats
) -> int:
    """Move towards `(L L')^-1 scratch[0]`, dropping what meets a corner. Returns the new count."""
    y, move = scratch[0], scratch[1]
    _forward(L, y, count)
    while True:
        for i in range(count):
            move[i] = y[i]
        _backward(L, move, count)
        length, blocking = 1.0, -1
        for i in range(count):
            j = order[i]
            reached = w[j] + length * move[i]
            if reached < scratch[LOW, j] or reached > scratch[HIGH, j]:
                length, blocking = (scratch[HIGH if move[i] > 0 else LOW, j] - w[j]) / move[i], i
        for i in range(count):
            w[order[i]] += length * move[i]
            y[i] *= 1 - length
        if blocking < 0:
            return count
        for i in range(count - 1, -1, -1):
            j = order[i]
            corner = scratch[HIGH if move[i] > 0 else LOW, j]
            w[j] = min(max(w[j], scratch[LOW, j]), scratch[HIGH, j])
            if i == blocking or (move[i] != 0 and w[j] == corner):
                w[j] = corner
                drop(L, order, y, scratch[2:], i, count)
                count -= 1
