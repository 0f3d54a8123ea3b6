"""Products with one output's Hessian from a 16-bit copy of the rows.

Such a product waits on memory, and the step that it serves needs only a few digits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut import parallel
from taut.arrays import EVERY, Floats
from taut.compiled import kernel, prefetch
from taut.matrices import lanes
from taut.matrices.base import cut
from taut.matrices.dense_kernels import read_only
from taut.matrices.vectors import aligned
from taut.objectives.rows import RowObjective

# A product with fewer entries ends before a second thread has repaid waking it.
_WORTH_SHARING = 6_000_000
_ROWS_AT_ONCE = 1 << 15


class CoarseRows:
    """The objective's columns at unit spread. Each row is whole multiples of its own unit."""

    def __init__(self, objective: RowObjective) -> None:
        matrix, scaling = objective.data.matrix, objective.scaling
        self._tally, self._spread = objective.data.tally, scaling.spread
        count = matrix.shape[0]
        self._rows = aligned(count + -count % 4, len(self._spread), np.int16)
        self._rows[count:], self._units = 0, np.zeros(count)
        terms = np.array([scaling.shift, scaling.scale * scaling.per_spread])

        def fill(rows: slice) -> None:
            piece = matrix.read_as_stored(rows, EVERY)
            piece = np.require(piece, np.result_type(piece, np.float32), ["C", "A"])
            scratch = np.zeros(self._rows.shape[1], np.float32)
            _round(read_only(piece), terms, scratch, self._rows[rows], self._units[rows])

        parallel.each(fill, matrix.blocks(parallel.count()))
        threads = parallel.count() if matrix.stored > _WORTH_SHARING else 1
        fours = cut(len(self._rows) // 4, threads * -(-count // (threads * _ROWS_AT_ONCE)))
        self._blocks = [slice(4 * some.start, 4 * some.stop) for some in fours]
        self._direction = aligned(1, self._rows.shape[1], np.float32)[0]
        self._direction[:] = 0
        self._weights = np.zeros(len(self._rows), np.float32)

    def weigh(self, curvatures: Floats) -> None:
        weights = np.where(curvatures > 0, curvatures * self._units**2, 0)
        largest = weights.max() or 1.0
        # Products with denormal numbers are a hundred times slower, and add nothing.
        self._weights[: len(weights)] = weights / largest * (weights > 1e-20 * largest)
        self._scale = largest * self._spread

    def times(self, direction: Floats) -> Floats:
        self._tally.passes.append(1.0)
        width, effects = len(self._spread), direction[0] * self._spread
        size = np.sqrt(effects @ effects) or 1.0
        np.divide(effects, size, out=self._direction[:width])

        def sums(rows: slice) -> tuple[NDArray[Any]]:
            out = np.zeros(self._rows.shape[1], np.float32)
            _product(self._rows[rows], self._weights[rows], self._direction, out)
            return (out,)

        return np.asarray(parallel.total(sums, self._blocks)[0][None, :width] * self._scale * size)


@kernel
def _round(
    X: NDArray[Any], terms: Floats, scratch: NDArray[Any], out: NDArray[Any], units: Floats
) -> None:
    """`terms` are the shifts and the scales of `[1, X]`."""
    shift, scale, rest, bits = terms[0, 1:], terms[1, 1:], scratch[1:], scratch.view(np.int32)
    scratch[0] = terms[1, 0]
    for i in range(len(X)):
        x, target, top = X[i], out[i], np.int32(1 << 23)
        for j in range(len(x)):
            rest[j] = (x[j] - shift[j]) * scale[j]
        # Sizes are in the order of their bits, and whole numbers' largest is found in registers.
        for j in range(len(bits)):
            top = max(top, np.int32(bits[j] & 0x7FFFFFFF))
        units[i] = np.maximum(np.int32(top).view(np.float32), 1e-10) / 32000
        per_unit = np.float32(1 / units[i])
        for j in range(len(scratch)):
            target[j] = np.int32(np.rint(scratch[j] * per_unit))


@kernel
def _product(X: NDArray[Any], weights: NDArray[Any], v: NDArray[Any], out: NDArray[Any]) -> None:
    """`out += X' (weights * X v)`, four rows at a time while the next four arrive."""
    width, step = X.shape[1], lanes.count(v)
    rows = (0, width, 2 * width, 3 * width)
    for i in range(0, len(X), 4):
        sums = lanes.zeros(v, rows)
        for j in range(0, width, step):
            prefetch(X, (i + 4) * width + 2 * j)
            sums = lanes.plus(
                sums, lanes.load(v, (0,), j, v)[0], lanes.load(X, rows, i * width + j, v)
            )
        a, b = weights[i] * lanes.total(sums[0]), weights[i + 1] * lanes.total(sums[1])
        c, d = weights[i + 2] * lanes.total(sums[2]), weights[i + 3] * lanes.total(sums[3])
        for j in range(0, width, step):
            prefetch(X, (i + 6) * width + 2 * j)
            p, q, r, s = lanes.load(X, rows, i * width + j, v)
            sum_ = lanes.plus(lanes.plus(lanes.zeros(v, (0,)), a, (p,)), b, (q,))
            lanes.add_to(out, (0,), j, lanes.plus(lanes.plus(sum_, c, (r,)), d, (s,)))
