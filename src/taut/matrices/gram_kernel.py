"""The weighted Gram matrix of a row-major array's rows.

BLAS would want a copy that is gathered, shifted, weighted and of one type, and would then copy
that. Here a few rows at a time are made ready in the cache, and multiplied from there.
"""

from typing import Any

import numpy as np

from taut.arrays import Floats, Integers
from taut.compiled import inlined, kernel, plain, prefetch
from taut.matrices import lanes
from taut.matrices.dense_kernels import Array, read_only, zeros

_ROWS = 128


def gram(
    X: Array, origin: Floats, rows: Integers, weights: Floats, beside: Floats, dtype: Any
) -> Floats:
    """Of the columns `[1, X[rows] - origin, beside.T]`, multiplied in `dtype`."""
    size, largest = 1 + X.shape[1] + len(beside), weights.max(initial=0.0) or 1.0
    roots = np.sqrt(weights / largest)
    # Products with denormal numbers are a hundred times slower, and add nothing.
    roots[roots < np.finfo(dtype).tiny ** 0.25] = 0
    ready, out = zeros(_ROWS, size, dtype), zeros(size + 5, size, dtype)
    _gram(read_only(X), plain(origin), rows, roots, np.ascontiguousarray(beside), ready, out)
    product = np.empty((size, size))
    _mirrored(out, float(largest), product)
    return product


@inlined
def _prepare(x: Array, origin: Floats, root: float, out: Array) -> None:
    """`out = (x - origin) * root`. The last register overlaps the one before."""
    step, nothing = lanes.count(origin), lanes.zeros(origin, (0,))
    for j in range(0, len(x), step):
        at = min(j, len(x) - step)
        values, centres = lanes.load(x, (0,), at, origin), lanes.load(origin, (0,), at, origin)
        lanes.store(out, at, lanes.plus(nothing, root, lanes.plus(values, -1.0, centres))[0])


@kernel
def _gram(
    X: Array,
    origin: Floats,
    rows: Integers,
    roots: Floats,
    beside: Floats,
    ready: Array,
    out: Array,
) -> None:
    """Its lower triangle, in tiles of six rows by two registers, while the next rows arrive."""
    width, step, line = X.shape[1], lanes.count(out), 64 // X.itemsize
    size, pair = 1 + width + len(beside), (0, step)
    for first in range(0, len(rows), _ROWS):
        count = min(_ROWS, len(rows) - first)
        for r in range(count):
            x, root, target = X[rows[first + r]], roots[first + r], ready[r, 1:]
            ready[r, 0] = root
            _prepare(x, origin, root, target)
            for j in range(len(beside)):
                target[width + j] = beside[j, first + r] * root
        later = first + count
        for j in range(0, size, 2 * step):
            for k in range(j, size, 6):
                at, stop = (rows[later] * width, count) if later < len(rows) else (0, 0)
                later += 1 if later < first + 2 * count else len(rows)
                a = b = c = d = e = f = lanes.zeros(out, pair)
                for r in range(count):
                    if r * line < min(width + line, stop * line):
                        prefetch(X, at + r * line)
                    z, u = lanes.load(ready, pair, r * ready.shape[1] + j, out), ready[r, k:]
                    a, b = lanes.plus(a, u[0], z), lanes.plus(b, u[1], z)
                    c, d = lanes.plus(c, u[2], z), lanes.plus(d, u[3], z)
                    e, f = lanes.plus(e, u[4], z), lanes.plus(f, u[5], z)
                lanes.add_to(out[k], pair, j, a)
                lanes.add_to(out[k + 1], pair, j, b)
                lanes.add_to(out[k + 2], pair, j, c)
                lanes.add_to(out[k + 3], pair, j, d)
                lanes.add_to(out[k + 4], pair, j, e)
                lanes.add_to(out[k + 5], pair, j, f)


@kernel
def _mirrored(lower: Array, multiple: float, out: Floats) -> None:
    for i in range(len(out)):
        for j in range(i + 1):
            out[i, j] = out[j, i] = multiple * lower[i, j]
