"""Squared loss from sums of products: after one pass, nothing touches the rows."""

from typing import Any

import numpy as np

from taut.arrays import Array2D, Floats, Integers
from taut.objectives.base import Evaluation
from taut.objectives.rows import STEP_OVERHEAD
from taut.objectives.scaling import Scaling


class Quadratic:
    """`sum(at_zero + slope . w + w' gram w / 2)` over the outputs. It is its own Hessian."""

    quadratic = has_units = True
    models_at_once = 32
    may_diverge, has_straights, curvature = False, False, 1.0

    def __init__(self, gram: Array2D, slope: Floats, at_zero: Floats, scaling: Scaling) -> None:
        self.gram, self.slope, self._at_zero, self.scaling = gram, slope, at_zero, scaling
        self.start: Floats = np.zeros(slope.shape)
        self.start[:, 0] = -slope[:, 0]
        self.null_value = max(float((at_zero - slope[:, 0] ** 2 / 2).sum()), 0.0)

    @property
    def evaluation_cost(self) -> float:
        return 0.2 * int(self.gram.size) + STEP_OVERHEAD

    def block_cost(self, coordinates: int) -> float:
        return 0.006 * coordinates**3

    def output(self, index: int) -> Quadratic:
        one = slice(index, index + 1)
        return type(self)(self.gram, self.slope[one], self._at_zero[one], self.scaling)

    def on(self, columns: Integers) -> Quadratic:
        """With all other columns held at zero."""
        gram, scaling = self.rows(columns, 0), self.scaling.on(columns)
        return Quadratic(gram, self.slope[:, columns], self._at_zero, scaling)

    def evaluate(self, w: Floats) -> Evaluation:
        gradient = self.slope + self.times(w)
        value = self._at_zero.sum() + np.vecdot(self.slope + gradient, w).sum(axis=-1) / 2
        value = np.maximum(value, 0)
        return Evaluation(w, value, gradient, value)

    @property
    def at_start(self) -> Evaluation:
        return self.evaluate(self.start)

    def hessian(self, at: Evaluation) -> Quadratic:
        return self

    def times(self, direction: Floats) -> Floats:
        return np.asarray(direction.reshape(-1, self.gram.shape[0]) @ self.gram).reshape(
            direction.shape
        )

    def diagonal(self) -> Floats:
        return np.broadcast_to(self.gram.diagonal(), self.slope.shape)

    def block(self, coordinates: Integers, dtype: Any = np.float64) -> Floats:
        if isinstance(self.gram, np.ndarray) and np.array_equal(coordinates, range(len(self.gram))):
            return self.gram.copy()
        outputs, columns = np.divmod(coordinates, self.gram.shape[0])
        return np.asarray(self.rows(columns, 0) * (outputs[:, None] == outputs))

    def rows(self, columns: Integers, known: int) -> Floats:
        """Rows `known:` of the Gram matrix of `columns`."""
        return np.asarray(self.gram[np.ix_(columns[known:], columns)])


class SparseQuadratic(Quadratic):
    """`gram` is of `[1, X]` itself, in CSR: centring would fill it in, so each use does that."""

    def times(self, direction: Floats) -> Floats:
        raw = self.scaling.raw(direction).reshape(-1, self.gram.shape[0])
        used = np.flatnonzero(raw.any(axis=0)) if len(raw) > 1 else np.arange(raw.shape[1])
        if len(used) < raw.shape[1] - 1:
            # Only an L1 path has so many zeros, and it has loaded Numba already.
            from taut.matrices import vectors

            rows = vectors.some(vectors.compressed(self.gram), used)
            sums = vectors.combine(rows, raw[:, used], raw.shape[1])
        else:
            sums = np.ascontiguousarray((self.gram @ raw.T).T)
        return self.scaling.scaled_sums(sums).reshape(direction.shape)

    def diagonal(self) -> Floats:
        return np.broadcast_to(self.scaling.spread**2, self.slope.shape)

    def rows(self, columns: Integers, known: int) -> Floats:
        sums = self.gram[:1].toarray()[0]
        block = self.gram[columns[known:]][:, columns].toarray()
        return self.scaling.on(columns).scaled_gram(
            block, sums[columns], sums[0], slice(known, None)
        )
