"""Products with a Hessian from a 16-bit copy of the rows.

Such a product waits on memory, and the step that it serves needs only a few digits.
"""

from collections.abc import Callable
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

type Singles = NDArray[np.float32]
# From a block of rows, their weights and a direction: adds the product to its last argument.
type AddProduct = Callable[[slice, Singles, Singles, Singles], None]


class CoarseRows:
    """The objective's columns at unit spread. Each row is whole multiples of its own unit."""

    def __init__(self, objective: RowObjective) -> None:
        matrix, scaling = objective.data.matrix, objective.scaling
        self._tally, self.spread = objective.data.tally, scaling.spread
        count = matrix.shape[0]
        self.rows = aligned(count + -count % 4, len(self.spread), np.int16)
        self.rows[count:], self._units = 0, np.zeros(count)
        terms = np.array([scaling.shift, scaling.scale * scaling.per_spread])

        def fill(rows: slice) -> None:
            piece = matrix.read_as_stored(rows, EVERY)
            piece = np.require(piece, np.result_type(piece, np.float32), ["C", "A"])
            scratch = np.zeros(self.rows.shape[1], np.float32)
            _round(read_only(piece), terms, scratch, self.rows[rows], self._units[rows])

        parallel.each(fill, matrix.blocks(parallel.count()))
        threads = parallel.count() if matrix.stored * len(objective.start) > _WORTH_SHARING else 1
        fours = cut(len(self.rows) // 4, threads * -(-count // (threads * _ROWS_AT_ONCE)))
        self._blocks = [slice(4 * some.start, 4 * some.stop) for some in fours]
        self._direction = aligned(len(objective.start), self.rows.shape[1], np.float32)
        self._direction[:] = 0

    def hessian(self, curvatures: Floats) -> Callable[[Floats], Floats]:
        """Products with one output's."""
        return self.products(
            curvatures,
            lambda rows, weights, V, out: _product(self.rows[rows], weights, V[0], out[0]),
        )

    def products(self, curvatures: Floats, add: AddProduct) -> Callable[[Floats], Floats]:
        """With a Hessian whose rows have these weights, in the objective's own units."""
        exact = np.where(curvatures > 0, curvatures * self._units**2, 0)
        largest, weights = exact.max() or 1.0, np.zeros(len(self.rows), np.float32)
        # Products with denormal numbers are a hundred times slower, and add nothing.
        weights[: len(exact)] = exact / largest * (exact > 1e-20 * largest)
        V, width, scale = self._direction, len(self.spread), largest * self.spread

        def sums(rows: slice) -> tuple[Singles]:
            out = aligned(len(V), self.rows.shape[1], np.float32)
            out[:] = 0
            add(rows, weights[rows], V, out)
            return (out,)

        def times(direction: Floats) -> Floats:
            self._tally.passes.append(1.0)
            effects = direction * self.spread
            size = np.sqrt(np.vdot(effects, effects)) or 1.0
            np.divide(effects, size, out=V[:, :width])
            return np.asarray(parallel.total(sums, self._blocks)[0][:, :width] * scale * size)

        return times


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
