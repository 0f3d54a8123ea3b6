"""Ridge's kernel form: its optimum is in the span of the training rows, whatever the loss."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from taut import parallel
from taut.arrays import Floats, Integers
from taut.errors import InputError
from taut.features.base import OVERFLOW, Map, Source, spans

MOST_ROWS = 15_000
_ROWS_EACH = 400


@dataclass(frozen=True)
class Span:
    """`coordinates` are all rows' features, in an orthonormal basis of the training rows' span.

    That basis comes from the rows `pivots` by Gram and Schmidt, so a pivoted Cholesky factor of the
    training rows' kernel holds their coordinates. Lengths are kept, and so is the penalty.
    """

    coordinates: Floats
    pivots: Integers

    @classmethod
    def of(cls, embedding: Map, source: Source, weights: Floats) -> Span:
        train, others = np.flatnonzero(weights), np.flatnonzero(weights == 0)
        coordinates, order = _factorised(embedding, source, train, len(weights))
        span = cls(coordinates, order[: coordinates.shape[1]])
        if len(others):
            factor, basis = span._factor(), source[span.pivots]

            def project(rows: slice) -> None:
                across = embedding.kernel(source[others[rows]], basis).T
                solved = solve_triangular(factor, across, lower=True, check_finite=False)
                coordinates[others[rows]] = solved.T

            parallel.each(project, spans(len(others), _ROWS_EACH // 2))
        return span

    def _factor(self) -> Floats:
        factor = self.coordinates[self.pivots]
        # Where every feature is zero, so is the only coordinate.
        factor[0, 0] = factor[0, 0] or 1.0
        return factor

    def duals(self, coef: Floats) -> Floats:
        """The multiples of the `pivots`' features that add up to these coefficients."""
        return np.asarray(solve_triangular(self._factor(), coef.T, lower=True, trans="T").T)


def _factorised(
    embedding: Map, source: Source, train: Integers, count: int
) -> tuple[Floats, Integers]:
    """Coordinates with room for `count` rows, filled in for those in `train`, and their order."""
    kernel, blocks = np.zeros((len(train), len(train))), spans(len(train), _ROWS_EACH)

    def fill(rows: slice) -> None:
        earlier = source[train[: rows.stop]]
        kernel[rows, : rows.stop] = embedding.kernel(source[train[rows]], earlier)

    # Dealt alternately, as later blocks are longer.
    parallel.each(fill, blocks[::2] + blocks[1::2])
    if not np.isfinite(kernel.diagonal()).all():
        raise InputError(OVERFLOW)
    # Each row's remainder is judged against its own length, as lengths may differ widely.
    lengths = np.sqrt(kernel.diagonal()) + 1e-150
    kernel /= lengths
    kernel /= lengths[:, None]
    upper, order, rank, _ = lapack.dpstrf(kernel.T, tol=1e-13, overwrite_a=True)
    order, coordinates = order - 1, np.empty((count, max(rank, 1)))
    for rows in blocks:
        lower = np.tril(upper.T[rows, : coordinates.shape[1]], rows.start)
        coordinates[train[order[rows]]] = lower * lengths[order[rows], None]
    return coordinates, train[order]
