"""Ridge at every alpha from one eigendecomposition: of the columns' Gram matrix, or the rows'."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve

from taut import parallel
from taut.arrays import EVERY, Floats
from taut.matrices import products
from taut.matrices.base import BLOCK_ENTRIES, cut, mirror
from taut.objectives.quadratic import Quadratic
from taut.objectives.rows import RowObjective
from taut.solvers.eigen import LEAN_ORDER, eigen, upper_factor

# An eigenvalue this small beside the largest is rounding error.
_NEGLIGIBLE = 1e-15
# A category's levels give many equal eigenvalues, so columns are spared the lean routine longer.
_LEAN_COLUMNS = 5000


class ColumnSpectrum:
    """`Z' S Z = V diag(values) V'`, for the live scaled columns `Z` and row weights `S`."""

    name = "normal equations"

    def __init__(self, objective: Quadratic) -> None:
        self.objective = objective
        live = objective.scaling.live()
        self.live = live[live > 0]
        gram, spread = objective.gram[1:, 1:], objective.scaling.spread[self.live]
        if len(self.live) < len(gram):
            gram = objective.rows(self.live, 0)
        if spread.max(initial=0) <= 100 * spread.min(initial=np.inf):
            values, self.vectors = eigen(gram, _LEAN_COLUMNS)
            self.values: Floats = np.maximum(values, 0)
            return
        # Eigenvalues are accurate only beside the largest; a square root has half the range.
        values, vectors = eigen(gram / np.outer(spread, spread), _LEAN_COLUMNS, overwrite=True)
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
        scale, shift = scaling.scale[1:], scaling.shift[1:] * scaling.scale[1:]
        count = len(self.rows)
        kernel, with_shift = np.zeros((count, count)), np.full(count, -(shift @ shift) / 2)
        for columns in cut(len(shift), data.matrix.stored // (3 * BLOCK_ENTRIES)):
            piece = data.matrix.read(rows, columns)
            if (scale[columns] != 1).any():
                piece = piece * scale[columns]
            products.add_lower_kernel(kernel, piece)
            with_shift += piece @ shift[columns]
        mirror(kernel)
        data.tally.passes.append(1.0)
        # Rounding leaves errors of this size in its products with a unit vector.
        self._blur = 1e-14 * float(kernel.diagonal() @ self.roots**2)
        kernel -= with_shift
        kernel -= with_shift[:, None]
        self.lift = (2 * kernel.diagonal() @ self.roots**2 or 1.0) * scaling.scale[0]
        kernel += self.lift
        kernel *= self.roots
        kernel *= self.roots[:, None]
        self._kernel: Floats = kernel
        self._duals = np.empty(0)

    @cached_property
    def eigen(self) -> tuple[Floats, Floats]:
        """Ascending values, with those that are rounding error at zero, and their vectors."""
        values, vectors = eigen(self._kernel, LEAN_ORDER, overwrite=True)
        if len(values) >= LEAN_ORDER:
            self._kernel = np.empty((0, 0))
        return np.where(values > _NEGLIGIBLE * values[-1], values, 0.0), vectors

    @cached_property
    def residuals(self) -> Floats:
        """Of the intercept-only model, times `roots`."""
        objective = self.objective
        return (objective.data.targets[:, self.rows] - objective.start[:, :1]) * self.roots

    def propose(self, alphas: Floats) -> Floats:
        """For squared loss."""
        upper = None
        is_first = len(alphas) == 1 and "eigen" not in vars(self)
        if is_first and alphas[0] > 1e-9 * self._kernel.trace():
            system = self._kernel.copy()
            system.flat[:: len(system) + 1] += alphas[0]
            upper = upper_factor(system)
        if upper is not None:
            duals = cho_solve((upper, False), self.residuals.T, check_finite=False).T[None]
        else:
            values, vectors = self.eigen
            shrunk = (self.residuals @ vectors) / np.where(
                values > 0, values + alphas[:, None, None], np.inf
            )
            duals = (np.concatenate(shrunk) @ vectors.T).reshape(shrunk.shape)
        multiples = np.zeros((*duals.shape[:-1], len(self.objective.data.weights)))
        multiples[..., self.rows], self._duals = duals * self.roots, duals
        return from_rows(self.objective, multiples, self.objective.start[:, 0])

    def measured(self, alphas: Floats) -> tuple[Floats, Floats, Floats] | None:
        """The loss, objective and gap of the last proposals, if the kernel can spare a pass.

        At the dual point `alpha * dual`, the gap is half its squared distance from the residuals.
        """
        if not len(self._kernel) or len(alphas) == 1:
            return None
        duals, strengths = self._duals, alphas[:, None, None]
        fitted = (np.concatenate(duals) @ self._kernel).reshape(duals.shape)
        left = self.residuals - fitted
        loss, miss, size = (
            np.square(each).sum(axis=(1, 2)) / 2 for each in (left, left - strengths * duals, duals)
        )
        gap = np.square(np.sqrt(miss) + self._blur * np.sqrt(size))
        return loss, loss + (strengths * duals * fitted).sum(axis=(1, 2)) / 2, gap


def from_rows(objective: RowObjective, multiples: Floats, intercepts: Floats | float) -> Floats:
    """The coefficients that are these `multiples` of the scaled rows, summed."""
    W = objective.sums_of(multiples)
    W[..., 0] = intercepts
    return W
