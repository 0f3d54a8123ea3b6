"""Products with softmax's Hessian, from 16-bit rows and the few classes that each may be.

A row curves only among classes with some share of it. Small shares are drawn in proportion to their
size, and raised to stand for those left out, so that the Hessian stays right on average.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats, Integers
from taut.compiled import kernel, plain, prefetch
from taut.matrices import lanes
from taut.objectives.coarse import CoarseRows, Singles
from taut.objectives.rows import DataHessian

# For each class and column, so many draws leave the curvature within about a tenth.
_DRAWS = 30
_ALWAYS_KEPT = 0.05
# A kept pair costs more than its part of a dense product, and as much again as this many columns.
_MOST_KEPT, _COLUMNS_PER_PAIR = 0.7, 150
_GOLDEN = 0.6180339887498949


def softmax_hessian(
    coarse: CoarseRows, hessian: DataHessian, row_sizes: Floats
) -> Callable[[Floats], Floats] | None:
    """Its products, or None if so many classes are in doubt that dense ones are quicker."""
    diagonal, shares = hessian.per_row
    assert shares is not None
    totals = np.maximum(hessian.own @ row_sizes, 1e-300)
    weights, width = diagonal.sum(axis=0), len(coarse.spread)
    most = int(shares.size * _MOST_KEPT * width / (width + _COLUMNS_PER_PAIR))
    classes, kept = np.empty(most, np.int32), np.empty(most, np.float32)
    starts = np.zeros(len(coarse.rows) + 1, np.intp)
    if not _draw(
        plain(shares), weights * row_sizes, _DRAWS * width / totals, starts, classes, kept
    ):
        return None

    def add(rows: slice, weights: Singles, V: Singles, out: Singles) -> None:
        pairs, changes = (starts[rows.start :], classes, kept), np.empty(len(V) + 1, np.float32)
        _product(coarse.rows[rows], weights, *pairs, V, changes, out)

    return coarse.products(weights, add)


@kernel
def _draw(
    shares: Floats,
    weights: Floats,
    rates: Floats,
    starts: Integers,
    classes: NDArray[np.int32],
    kept: Singles,
) -> bool:
    """A class is drawn when the row's running sum of chances passes a whole number.

    Returns whether there was room for them all.
    """
    stop = 0
    for i in range(len(weights)):
        if stop + len(shares) > len(kept):
            return False
        start, running, total = stop, i * _GOLDEN % 1, 0.0
        for k in range(len(shares) if weights[i] > 0 else 0):
            share = shares[k, i]
            chance = min(share * max(weights[i] * rates[k], 1 / _ALWAYS_KEPT), 1.0)
            running += chance
            if running >= 1:
                running -= 1
                classes[stop], kept[stop] = k, max(share / chance, 1e-12)
                stop, total = stop + 1, total + share / chance
        stop = stop if stop > start + 1 else start
        for at in range(start, stop):
            kept[at] /= total
        starts[i + 1] = stop
    for i in range(len(weights), len(starts)):
        starts[i] = stop
    return True


@kernel
def _product(
    X: NDArray[Any],
    weights: Singles,
    starts: Integers,
    classes: NDArray[np.int32],
    shares: Singles,
    V: Singles,
    changes: Singles,
    out: Singles,
) -> None:
    """Two classes at a time meet two registers of a row, while the next row arrives.

    `aligned` pads a 16-bit row to whole cache lines, which is a whole number of such pairs.
    """
    width, step, apart = X.shape[1], lanes.count(V), V.shape[1]
    two = (0, step)
    for i in range(len(X)):
        first, count, mean = starts[i], starts[i + 1] - starts[i], np.float32(0)
        later = i + 1
        while count and later + 1 < len(X) and starts[later] == starts[later + 1]:
            later += 1
        for c in range(0, count, 2):
            both = (classes[first + c] * apart, classes[first + min(c + 1, count - 1)] * apart)
            a = b = lanes.zeros(V, two)
            for j in range(0, width, 2 * step):
                prefetch(X, later * width + j)
                x = lanes.load(X, two, i * width + j, V)
                a = lanes.plus(a, x[0], lanes.load(V, both, j, V))
                b = lanes.plus(b, x[1], lanes.load(V, both, j + step, V))
            a = lanes.plus(a, np.float32(1), b)
            changes[c], changes[c + 1] = lanes.total(a[0]), lanes.total(a[1])
        for c in range(count):
            mean += shares[first + c] * changes[c]
        for c in range(count):
            multiple = weights[i] * shares[first + c] * (changes[c] - mean)
            at = classes[first + c] * apart
            for j in range(0, width, 2 * step):
                x = lanes.load(X, two, i * width + j, V)
                lanes.add_to(out, two, at + j, lanes.plus(lanes.zeros(V, two), multiple, x))
