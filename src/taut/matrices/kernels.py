"""Compiled loops over stored vectors: the rows or columns of a matrix, each dense or sparse."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats, Integers
from taut.compiled import inlined, kernel, prefetch
from taut.matrices import lanes
from taut.matrices.lanes import LANES, LINE

# A longer vector's entries are asked for ahead of their use.
_IN_CACHE = 1 << 19


class Vectors(NamedTuple):
    """Vector `j` is `dense[slots[j]]`, or, if that slot is negative, `values[starts[j]:stops[j]]`.

    A dense one has no `values`. Only positions from `first` on are in view. Sparse positions
    ascend, and are unsigned so that indexing needs no test for wrapping.
    """

    dense: NDArray[Any]
    slots: Integers
    starts: Integers
    stops: Integers
    positions: NDArray[np.uint32]
    values: Floats
    first: int


@kernel
def _dense_dot(x: Floats, v: Floats) -> float:
    total = 0.0
    for i in range(len(v)):
        total += x[i] * v[i]
    return total


@inlined
def _near_dot(vectors: Vectors, j: int, v: Floats) -> float:
    total, first = 0.0, np.uint64(vectors.first)
    for at in range(np.uint64(vectors.starts[j]), np.uint64(vectors.stops[j])):
        total += vectors.values[at] * v[vectors.positions[at] - first]
    return total


@inlined
def dot(vectors: Vectors, j: int, v: Floats) -> float:
    """`x_j . v`"""
    if vectors.slots[j] >= 0:
        return _dense_dot(vectors.dense[vectors.slots[j], vectors.first :], v)
    return _near_dot(vectors, j, v)


@inlined
def _far_dot(vectors: Vectors, j: int, v: Floats) -> float:
    """The same for a sparse `x_j` and a `v` too long for the cache."""
    total, first, last = 0.0, np.uint64(vectors.first), np.uint64(len(vectors.positions) - 1)
    for at in range(np.uint64(vectors.starts[j]), np.uint64(vectors.stops[j])):
        prefetch(v, np.intp(vectors.positions[min(at + np.uint64(128), last)] - first))
        total += vectors.values[at] * v[vectors.positions[at] - first]
    return total


@inlined
def _add_sparse(vectors: Vectors, j: int, multiple: float, v: Floats) -> None:
    first = np.uint64(vectors.first)
    for at in range(np.uint64(vectors.starts[j]), np.uint64(vectors.stops[j])):
        v[vectors.positions[at] - first] += multiple * vectors.values[at]


@inlined
def add(vectors: Vectors, j: int, multiple: float, v: Floats) -> None:
    """`v += multiple * x_j`"""
    if vectors.slots[j] >= 0:
        x = vectors.dense[vectors.slots[j], vectors.first :]
        for i in range(len(v)):
            v[i] += multiple * x[i]
    else:
        _add_sparse(vectors, j, multiple, v)


@inlined
def weighted_dot(vectors: Vectors, j: int, weights: Floats, v: Floats) -> float:
    """`(weights * x_j) . v`, with whole vectors in view."""
    total = 0.0
    if vectors.slots[j] >= 0:
        x = vectors.dense[vectors.slots[j]]
        for i in range(len(v)):
            total += x[i] * weights[i] * v[i]
    else:
        for at in range(np.uint64(vectors.starts[j]), np.uint64(vectors.stops[j])):
            row = vectors.positions[at]
            total += vectors.values[at] * weights[row] * v[row]
    return total


@inlined
def add_weighted(vectors: Vectors, j: int, multiple: float, weights: Floats, v: Floats) -> None:
    """`v += multiple * weights * x_j`, with whole vectors in view."""
    if vectors.slots[j] >= 0:
        x = vectors.dense[vectors.slots[j]]
        for i in range(len(v)):
            v[i] += multiple * weights[i] * x[i]
    else:
        for at in range(np.uint64(vectors.starts[j]), np.uint64(vectors.stops[j])):
            row = vectors.positions[at]
            v[row] += multiple * weights[row] * vectors.values[at]


@inlined
def _four_dense(vectors: Vectors, j: int) -> bool:
    """Dense slots are filled in order, so the two ends tell."""
    slots = vectors.slots
    return bool(j + 3 < len(slots) and slots[j] >= 0 and slots[j + 3] == slots[j] + 3)


@inlined
def _four(vectors: Vectors, j: int) -> tuple[Floats, Floats, Floats, Floats]:
    pool, slot, first = vectors.dense, vectors.slots[j], vectors.first
    return (
        pool[slot, first:],
        pool[slot + 1, first:],
        pool[slot + 2, first:],
        pool[slot + 3, first:],
    )


@inlined
def _fetch_ahead(vectors: Vectors, j: int) -> None:
    """Ask for the first entries of a later sparse vector, which need not follow this one's."""
    start = vectors.starts[min(j + 4, len(vectors.slots) - 1)]
    for at in range(start, start + 64, 16):
        prefetch(vectors.positions, at)
        prefetch(vectors.values, at)
        prefetch(vectors.values, at + 8)


@kernel
def dots(vectors: Vectors, V: Floats, out: Floats) -> None:
    """`out[k, j] = x_j . V[k]`. Four dense vectors share each read of `V`."""
    for k in range(len(V) if len(vectors.positions) else 0):
        v = V[k]
        for j in range(len(vectors.slots)):
            _fetch_ahead(vectors, j)
            out[k, j] = _far_dot(vectors, j, v) if len(v) > _IN_CACHE else _near_dot(vectors, j, v)
    j = 0
    while j < len(vectors.slots) and len(vectors.dense):
        wide = _four_dense(vectors, j)
        for k in range(len(V) if vectors.slots[j] >= 0 else 0):
            v = V[k]
            if wide:
                a, b, c, d = _four(vectors, j)
                ta = tb = tc = td = 0.0
                for i in range(len(v)):
                    ta, tb, tc, td = (
                        ta + a[i] * v[i],
                        tb + b[i] * v[i],
                        tc + c[i] * v[i],
                        td + d[i] * v[i],
                    )
                out[k, j], out[k, j + 1], out[k, j + 2], out[k, j + 3] = ta, tb, tc, td
            else:
                out[k, j] = _dense_dot(vectors.dense[vectors.slots[j], vectors.first :], v)
        j += 4 if wide else 1


@kernel
def combine(vectors: Vectors, C: Floats, out: Floats) -> None:
    """`out[k] += sum(C[k, j] * x_j)`. Four dense vectors share each write of `out`."""
    for k in range(len(C) if len(vectors.positions) else 0):
        v = out[k]
        for j in range(len(vectors.slots)):
            _fetch_ahead(vectors, j)
            if C[k, j] != 0:
                _add_sparse(vectors, j, C[k, j], v)
    j = 0
    while j < len(vectors.slots) and len(vectors.dense):
        wide = _four_dense(vectors, j)
        for k in range(len(C) if vectors.slots[j] >= 0 else 0):
            v = out[k]
            if wide:
                a, b, c, d = _four(vectors, j)
                ca, cb, cc, cd = C[k, j], C[k, j + 1], C[k, j + 2], C[k, j + 3]
                if ca != 0 or cb != 0 or cc != 0 or cd != 0:
                    for i in range(len(v)):
                        v[i] += ca * a[i] + cb * b[i] + cc * c[i] + cd * d[i]
            elif C[k, j] != 0:
                add(vectors, j, C[k, j], v)
        j += 4 if wide else 1


@kernel
def scatter(
    values: Floats,
    sources: NDArray[np.uint32],
    first_source: int,
    targets: NDArray[np.uint32],
    first_target: int,
    v: Floats,
    out: Floats,
) -> None:
    """`out[targets] += values * v[sources]`, an entry at a time from four distant places.

    The end of a short vector is a branch that cannot be foreseen, and here there are none.
    """
    apart, source, target = (
        np.uint64(len(values) // 4),
        np.uint64(first_source),
        np.uint64(first_target),
    )
    for first in range(apart):
        for stream in range(4):
            at = first + np.uint64(stream) * apart
            out[targets[at] - target] += values[at] * v[sources[at] - source]
    for rest in range(np.uint64(4) * apart, np.uint64(len(values))):
        out[targets[rest] - target] += values[rest] * v[sources[rest] - source]


@kernel
def square_dots(vectors: Vectors, V: Floats, out: Floats) -> None:
    """`out[k, j] = x_j**2 . V[k]`"""
    first = np.uint64(vectors.first)
    for k in range(len(V)):
        v = V[k]
        for j in range(len(vectors.slots)):
            total = 0.0
            if vectors.slots[j] >= 0:
                x = vectors.dense[vectors.slots[j], vectors.first :]
                for i in range(len(v)):
                    total += x[i] * (x[i] * v[i])
            else:
                for at in range(np.uint64(vectors.starts[j]), np.uint64(vectors.stops[j])):
                    total += vectors.values[at] ** 2 * v[vectors.positions[at] - first]
            out[k, j] = total


@kernel
def moments(
    vectors: Vectors, weights: Floats, usual: float, ones: NDArray[Any], out: Floats
) -> int:
    """For each position of sparse vectors: the weighted sum, the sum of squares and the count.

    A one with the `usual` weight is only counted, in a table small enough to stay in the cache.
    Returns the number of other entries.
    """
    last, others = np.uint64(len(vectors.positions) - 1), 0
    for j in range(len(weights)):
        weight = weights[j]
        for at in range(np.uint64(vectors.starts[j]), np.uint64(vectors.stops[j] * (weight > 0))):
            i, x = vectors.positions[at], vectors.values[at]
            later = np.intp(vectors.positions[min(at + np.uint64(128), last)])
            if x == 1 and weight == usual:
                prefetch(ones, later)
                ones[i] += 1
            else:
                # A quarter of the triples lie in two cache lines.
                prefetch(out, 3 * later)
                prefetch(out, 3 * later + 2)
                out[i, 0] += weight * x
                out[i, 1] += weight * x * x
                out[i, 2] += 1
                others += 1
    return others


@kernel
def lane_dots(vectors: Vectors, V: Floats, out: Floats) -> None:
    """`out[j, k] = x_j . V[:, k]` for sparse vectors: each entry meets `LANES` in a cache line."""
    for j in range(len(vectors.slots)):
        _fetch_ahead(vectors, j)
        total = lanes.zeros(V, LINE)
        for at in range(np.uint64(vectors.starts[j]), np.uint64(vectors.stops[j])):
            met = lanes.load(V, LINE, LANES * (vectors.positions[at] - vectors.first), V)
            total = lanes.plus(total, vectors.values[at], met)
        lanes.add_to(out, LINE, LANES * j, total)


@kernel
def lane_combine(vectors: Vectors, C: Floats, out: Floats) -> None:
    """`out[:, k] += sum(C[j, k] * x_j)` for sparse vectors, `LANES` at a time."""
    for j in range(len(vectors.slots)):
        _fetch_ahead(vectors, j)
        multiples = lanes.load(C, LINE, LANES * j, C)
        for at in range(np.uint64(vectors.starts[j]), np.uint64(vectors.stops[j])):
            share = lanes.plus(lanes.zeros(C, LINE), vectors.values[at], multiples)
            lanes.add_to(out, LINE, LANES * (vectors.positions[at] - vectors.first), share)
