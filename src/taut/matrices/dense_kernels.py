"""Passes over a large row-major array, with sums in the precision of the vectors that meet it.

BLAS cannot mix precisions, copies the array for a few vectors, and reads it once for each product.
A row's last register overlaps the one before, so vectors are `_laid_out` to match.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats, Integers
from taut.compiled import call_on_run, inlined, kernel, plain, prefetch
from taut.losses.loops import Run
from taut.matrices import lanes
from taut.matrices.vectors import aligned

type Array = NDArray[Any]

# This many columns of several vectors stay in the cache.
_COLUMNS = 2048
# And so do this many rows, or this many entries of narrow ones.
_ROWS, _ENTRIES, _NARROW = 16, 2048, 512
# Registers of columns, whose sums for four vectors take half of those that the machine has.
_TILE = 4 if lanes.BYTES == 64 else 2
_PER_LINE = 64 // lanes.BYTES


def read_only(X: Array) -> Array:
    """Whatever the user's array is: Numba would compile for each."""
    view = X.view()
    view.flags.writeable = False
    return view


def zeros(count: int, length: int, dtype: Any) -> Array:
    """With three registers to spare after each vector."""
    room = aligned(count, length + 3 * lanes.BYTES // 4, dtype)
    room.fill(0)
    return room


def _last_register(width: int, dtype: Any) -> tuple[int, slice]:
    """How many columns fill whole registers, and where the others lie once laid out."""
    step = lanes.BYTES // np.dtype(dtype).itemsize
    whole = width - width % step
    return whole, slice(whole + step - width % step, whole + step)


def _laid_out(W: Floats, count: int, dtype: Any) -> Array:
    (whole, rest), room = _last_register(W.shape[1], dtype), zeros(count, W.shape[1], dtype)
    room[: len(W), :whole], room[: len(W), rest] = W[:, :whole], W[:, whole:]
    return room


def _in_order(sums: Array, width: int) -> Floats:
    whole, rest = _last_register(width, sums.dtype)
    sums[:, whole:width] = sums[:, rest]
    return sums[:, :width].astype(np.float64)


def matmul(X: Array, W: Floats, dtype: Any) -> Floats:
    """`W @ X.T`"""
    out = np.zeros((len(W) + -len(W) % 3, len(X) + -len(X) % 4))
    _matmul(read_only(X), _laid_out(W, len(out), dtype), len(W), out)
    return out[: len(W), : len(X)]


def rmatmul(X: Array, R: Floats, dtype: Any) -> Floats:
    """`R @ X`"""
    out = zeros(len(R) + -len(R) % 4, X.shape[1], dtype)
    rows = max(_ENTRIES // X.shape[1], 2 * _ROWS if len(R) > 4 or X.shape[1] <= _NARROW else 8)
    _rmatmul(read_only(X), plain(R), np.zeros((len(out) // 4, 4 * rows), dtype), out)
    return _in_order(out[: len(R)], X.shape[1])


def round_trip(
    X: Array, w: Floats, run: Run, eta: Floats, totals: Floats, dtype: Any
) -> tuple[float, Floats]:
    """Add `X @ w` to `eta`. Returns the sum of the rows' multiples, and of the rows times them.

    Unless `totals` is empty, it gains the sums of `weighted_terms`.
    """
    both = _laid_out(w[None], 2, dtype)
    rows = max(
        _ENTRIES // len(w) // 32 * 32, 32 if len(w) <= _NARROW else 8 if len(w) <= 4096 else 4
    )
    total = _round_trip(read_only(X), both, run, eta, np.empty(rows), totals)
    return total, _in_order(both[1:], len(w))


def moments(X: Array, origin: Floats, weights: Floats) -> Floats:
    """Each column's weighted sum and sum of squares, around its `origin`."""
    out = np.zeros((2, X.shape[1]))
    _moments(read_only(X), np.array(origin), np.append(weights, np.zeros(-len(X) % 4)), out)
    return out


def transpose(
    X: Array, rows: slice, columns: Integers, shift: Floats, scale: Floats, out: Array
) -> None:
    """`out[:, rows] = ((X[rows, columns] - shift) * scale).T`, held within `out`'s range."""
    _transpose(read_only(X), rows.start, rows.stop, columns, np.array([shift, scale]), out)


@inlined
def _four(first: int, step: int, last: int, unit: int) -> tuple[int, int, int, int]:
    """Places `step` apart, in this `unit`. Past the `last`, it is repeated."""
    return (
        min(first, last) * unit,
        min(first + step, last) * unit,
        min(first + 2 * step, last) * unit,
        min(first + 3 * step, last) * unit,
    )


@inlined
def _totals(sums: Any) -> tuple[float, float, float, float]:
    return lanes.total(sums[0]), lanes.total(sums[1]), lanes.total(sums[2]), lanes.total(sums[3])


@inlined
def _fetch(X: Array, at: int, slots: Any) -> None:
    """A test or a counted loop here would halve the speed of the loop around it."""
    for slot in slots[::_PER_LINE]:
        prefetch(X, at + slot)


@kernel
def _matmul(X: Array, W: Array, count: int, out: Floats) -> None:
    """Four rows meet three vectors at a time. One row is held at once: AVX2 has 16 registers."""
    (length, width), step, apart = X.shape, lanes.count(W), W.shape[1]
    vectors = (0, apart, 2 * apart)
    for start in range(0, width, _COLUMNS):
        stop = min(start + _COLUMNS, width)
        for i in range(0, length, 4):
            rows, later = _four(i, 1, length - 1, width), _four(i + 4, 1, length - 1, width)
            for k in range(0, count, 3):
                a = b = c = d = lanes.zeros(W, vectors)
                ahead = later[2:] if k % 2 else later[:2]
                for j in range(start, stop, step):
                    prefetch(X, ahead[0] + j)
                    prefetch(X, ahead[1] + j)
                    u, at = lanes.load(W, vectors, k * apart + j, W), min(j, width - step)
                    a = lanes.plus(a, lanes.load(X, (rows[0],), at, W)[0], u)
                    b = lanes.plus(b, lanes.load(X, (rows[1],), at, W)[0], u)
                    c = lanes.plus(c, lanes.load(X, (rows[2],), at, W)[0], u)
                    d = lanes.plus(d, lanes.load(X, (rows[3],), at, W)[0], u)
                for v in range(3):
                    each = _totals((a[v], b[v], c[v], d[v]))
                    for row in range(4):
                        out[k + v, i + row] += each[row]


@kernel
def _rmatmul(X: Array, R: Floats, ready: Array, out: Array) -> None:
    """A tile of columns meets four vectors at a time, while later entries arrive."""
    (length, width), step, block = X.shape, lanes.count(out), ready.shape[1] // 4
    slots = (0, step, 2 * step, 3 * step)[:_TILE]
    ahead = block * width if width <= _NARROW else 8 * step
    for start in range(0, width, 4 * _COLUMNS):
        for first in range(0, length, block):
            count = min(block, length - first)
            for k in range(len(R)):
                for i in range(count):
                    ready[k // 4, 4 * i + k % 4] = R[k, first + i]
            for j in range(start, min(start + 4 * _COLUMNS, width), _TILE * step):
                columns = _four(j, step, width - step, 1)[:_TILE]
                for k in range(0, len(R), 4):
                    a = b = c = d = lanes.zeros(out, slots)
                    at, u = first * width, ready[k // 4]
                    for i in range(count):
                        _fetch(X, at + j + ahead, slots)
                        x, at = lanes.load(X, columns, at, out), at + width
                        a, b = lanes.plus(a, u[4 * i], x), lanes.plus(b, u[4 * i + 1], x)
                        c, d = lanes.plus(c, u[4 * i + 2], x), lanes.plus(d, u[4 * i + 3], x)
                    lanes.add_to(out[k], slots, j, a)
                    lanes.add_to(out[k + 1], slots, j, b)
                    lanes.add_to(out[k + 2], slots, j, c)
                    lanes.add_to(out[k + 3], slots, j, d)


@kernel
def _round_trip(
    X: Array, both: Array, run: Run, eta: Floats, multiples: Floats, totals: Floats
) -> float:
    """`both` are the model and the sums. The next rows arrive during a block's second product."""
    (length, width), step, total = X.shape, lanes.count(both), 0.0
    slots = (0, step, 2 * step, 3 * step)
    for first in range(0, length, len(multiples)):
        stop = min(first + len(multiples), length)
        for i in range(first, stop, 4):
            rows, sums = _four(i, 1, stop - 1, width), lanes.zeros(both, slots)
            for j in range(0, width, step):
                x = lanes.load(X, rows, min(j, width - step), both)
                sums = lanes.plus(sums, lanes.load(both, (0,), j, both)[0], x)
            each = _totals(sums)
            for row in range(4):
                if i + row < stop:
                    eta[i + row] += each[row]
        y, weights = run.y[first:], run.weights[first:]
        call_on_run(run.loop, run.parameter, y, weights, eta[first:stop], multiples, totals)
        for i in range(stop - first):
            total += multiples[i]
        ahead = stop * width
        for j in range(0, width, 4 * step):
            columns, sums = _four(j, step, width - step, 1), lanes.zeros(both, slots)
            for i in range(stop - first):
                _fetch(X, ahead, slots)
                ahead += 4 * step
                x = lanes.load(X, columns, (first + i) * width, both)
                sums = lanes.plus(sums, both.dtype.type(multiples[i]), x)
            lanes.add_to(both[1], slots, j, sums)
    return total


@kernel
def _moments(X: Array, origin: Floats, weights: Floats, out: Floats) -> None:
    """Rows come from distant places, since memory serves many streams faster than one."""
    apart, sums, squares = len(weights) // 4, out[0], out[1]
    for i in range(apart):
        rows, r = _four(i, apart, len(X) - 1, 1), weights[i::apart]
        a, b, c, d = X[rows[0]], X[rows[1]], X[rows[2]], X[rows[3]]
        ra, rb, rc, rd = r[0], r[1], r[2], r[3]
        for j in range(len(origin)):
            p, q, s, t = a[j] - origin[j], b[j] - origin[j], c[j] - origin[j], d[j] - origin[j]
            sums[j] += ra * p + rb * q + rc * s + rd * t
            squares[j] += ra * p * p + rb * q * q + rc * s * s + rd * t * t


@kernel
def _transpose(
    X: Array, start: int, stop: int, columns: Integers, terms: Floats, out: Array
) -> None:
    largest = 1e30 if out.itemsize == 4 else np.inf
    for first in range(start, stop, _ROWS):
        some = X[first : min(first + _ROWS, stop)]
        for k in range(len(columns)):
            j, shift, scale, target = (
                np.uint64(columns[k]),
                terms[0, k],
                terms[1, k],
                out[k, first:],
            )
            prefetch(out, k * out.shape[1] + first + _ROWS)
            for i in range(len(some)):
                target[i] = min(max((some[i, j] - shift) * scale, -largest), largest)
