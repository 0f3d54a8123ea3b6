"""Ridge at every alpha from one eigendecomposition: of the columns' Gram matrix, or the rows'."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve

from taut import parallel
from taut.arrays import Floats
from taut.matrices import products
from taut.matrices.base import BLOCK_ENTRIES, EVERY, cut
from taut.objectives.quadratic import Quadratic
from taut.objectives.rows import RowObjective

# An eigenvalue this small beside the largest is rounding error.
_NEGLIGIBLE = 1e-15


class ColumnSpectrum:
    """`Z' S Z = V diag(values) V'`, for the live scaled columns `Z` and row weights `S`."""

    name = "normal equations"

    def __init__(self, objective: Quadratic) -> None:
        self.objective = objective
        live = objective.scaling.live()
        self.live = live[live > 0]
        gram, spread = objective.block(self.live), objective.scaling.spread[self.live]
        if spread.max(initial=0) <= 100 * spread.min(initial=np.inf):
            values, self.vectors = parallel.factorise(np.linalg.eigh, gram)
            self.values: Floats = np.maximum(values, 0)
            return
        # Eigenvalues are accurate only beside the largest; a square root has half the range.
        values, vectors = parallel.factorise(np.linalg.eigh, gram / np.outer(spread, spread))
        root = spread[:, None] * vectors * np.sqrt(np.maximum(values, 0))
        self.vectors, singular, _ = parallel.factorise(np.linalg.svd, root)
        self.values = singular**2

    def propose(self, alphas: Floats) -> Floats:
        along = -self.objective.slope[:, self.live] @ self.vectors
        shrunk = along / (self.values + alphas[:, None, None])
        W = np.tile(self.objective.start, (len(alphas), 1, 1))
        W[..., self.live] = (np.concatenate(shrunk) @ self.vectors.T).reshape(shrunk.shape)
        return W


class RowSpectrum:
    """`kernel = R Z Z' R`, for the rows that have weight and the roots `R` of their weights.

    Whatever the loss, ridge coefficients are `Z' R dual`. Centring leaves `roots` in the kernel's
    null space; it is given the largest eigenvalue instead, as the unpenalised intercept deserves.
    """

    name = "dual normal equations"

    def __init__(self, objective: RowObjective) -> None:
        self.objective = objective
        data, scaling = objective.data, objective.scaling
        self.rows = data.weighted_rows
        self.roots = np.sqrt(data.weights[self.rows])
        rows = self.rows if len(self.rows) < len(data.weights) else EVERY
        squares, shift = scaling.scale[1:] ** 2, scaling.shift[1:]

        def sums(columns: slice) -> tuple[Floats, Floats]:
            piece = data.matrix.read(rows, columns)
            return products.gram(piece.T, squares[columns]), piece @ (squares * shift)[columns]

        count, threads = len(self.rows), parallel.count()
        pieces = data.matrix.stored // max(4 * BLOCK_ENTRIES, count**2)
        kernel, with_shift = parallel.total(
            sums, cut(len(shift), threads * (pieces // threads + 1))
        )
        data.tally.passes.append(1.0)
        with_shift -= squares @ shift**2 / 2
        kernel -= with_shift
        kernel -= with_shift[:, None]
        kernel *= self.roots
        kernel *= self.roots[:, None]
        self.lift = (2 * kernel.trace() or 1.0) * scaling.scale[0]
        kernel += np.outer(self.lift * self.roots, self.roots)
        self._kernel: Floats = kernel

    @cached_property
    def eigen(self) -> tuple[Floats, Floats]:
        """Ascending values, with those that are rounding error at zero, and their vectors."""
        values, vectors = parallel.factorise(np.linalg.eigh, self._kernel)
        self._kernel = np.empty((0, 0))
        return np.where(values > _NEGLIGIBLE * values[-1], values, 0.0), vectors

    @cached_property
    def residuals(self) -> Floats:
        """Of the intercept-only model, times `roots`."""
        objective = self.objective
        return (objective.data.targets[:, self.rows] - objective.start[:, :1]) * self.roots

    def propose(self, alphas: Floats) -> Floats:
        """For squared loss."""
        if len(alphas) == 1 and len(self._kernel) and alphas[0] > 1e-9 * self._kernel.trace():
            system = self._kernel + alphas[0] * np.eye(len(self._kernel))
            upper = parallel.factorise(np.linalg.cholesky, system.T).T
            duals = cho_solve((upper, False), self.residuals.T, check_finite=False).T[None]
        else:
            values, vectors = self.eigen
            shrunk = (self.residuals @ vectors) / np.where(
                values > 0, values + alphas[:, None, None], np.inf
            )
            duals = (np.concatenate(shrunk) @ vectors.T).reshape(shrunk.shape)
        return self.coefficients(duals, self.objective.start[:, 0])

    def coefficients(self, duals: Floats, intercepts: Floats) -> Floats:
        objective, data = self.objective, self.objective.data
        spread_out = np.zeros((*duals.shape[:-1], len(data.weights)))
        spread_out[..., self.rows] = duals * self.roots
        sums = data.total(lambda rows: data.correlate(spread_out[..., rows], rows))
        W = objective.scaling.scaled_sums(objective.joined(sums, duals.shape[:-1]))
        W[..., 0] = intercepts
        return W
