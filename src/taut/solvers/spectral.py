"""Ridge at every alpha from one eigendecomposition: of the columns' Gram matrix, or the rows'."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve

from taut import parallel
from taut.arrays import EVERY, Floats, Integers
from taut.matrices import products
from taut.matrices.base import BLOCK_ENTRIES, cut, mirror
from taut.objectives.quadratic import Quadratic
from taut.objectives.rows import RowObjective
from taut.solvers.eigen import LEAN_ORDER, eigen, upper_factor

# An eigenvalue this small beside the largest is rounding error.
_NEGLIGIBLE = 1e-15
# A category's levels give many equal eigenvalues, so columns are spared the lean routine longer.
_LEAN_COLUMNS = 5000
_NONE: Integers = np.empty(0, np.intp)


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


class PartialSpectrum:
    """The same for what is left of the other columns, once the `free` ones have explained them."""

    name = ColumnSpectrum.name

    def __init__(self, objective: Quadratic, free: Integers) -> None:
        scaling, self._free = objective.scaling, free
        self._root = _inverse_root(objective.rows(free, 0))
        self._cross = self._root.T @ objective.gram[free]
        self._pulls = objective.slope[:, free] @ self._root
        left = Quadratic(
            objective.gram - self._cross.T @ self._cross,
            objective.slope - self._pulls @ self._cross,
            np.zeros(len(objective.start)),
            replace(scaling, scale=_without(scaling.scale, free)),
        )
        self._spectrum = ColumnSpectrum(left)

    def propose(self, alphas: Floats) -> Floats:
        W = self._spectrum.propose(alphas)
        W[..., self._free] = -(self._pulls + W @ self._cross.T) @ self._root.T
        return W


def _inverse_root(gram: Floats) -> Floats:
    """Multiples of some columns that make an orthonormal basis of their span."""
    units = gram.diagonal() ** -0.5
    values, vectors = np.linalg.eigh(gram * np.outer(units, units))
    kept = values > 1e-12 * values[-1]
    return np.asarray(units[:, None] * vectors[:, kept] / np.sqrt(values[kept]))


def _without(scale: Floats, columns: Integers) -> Floats:
    if len(columns):
        scale = scale.copy()
        scale[columns] = 0
    return scale


class RowSpectrum:
    """`kernel = R Z Z' R`, for the rows that have weight and the roots `R` of their weights.

    Whatever the loss, ridge coefficients are `Z' R dual`. Centring leaves `roots` in the kernel's
    null space; it is given the largest eigenvalue instead, as the unpenalised intercept deserves.
    So is the span of any `free` columns, of which `beside` is an orthonormal basis.
    """

    name = "dual normal equations"

    def __init__(self, objective: RowObjective, free: Integers = _NONE) -> None:
        self.objective = objective
        data, scaling = objective.data, objective.scaling
        self.rows = data.weighted_rows
        self.roots = np.sqrt(data.weights[self.rows])
        rows = self.rows if len(self.rows) < len(data.weights) else EVERY
        scale = _without(scaling.scale, free)[1:]
        shift = scaling.shift[1:] * scale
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
        lift = 2 * kernel.diagonal() @ self.roots**2 or 1.0
        kernel += lift * scaling.scale[0]
        kernel *= self.roots
        kernel *= self.roots[:, None]
        self._kernel: Floats = kernel
        self._duals, self._free, self.beside = np.empty(0), free, np.empty((count, 0))
        if len(free):
            self._set_apart(lift)
        # How many of the largest eigenvalues stand for what is not penalised.
        self.lifted = int(scaling.scale[0]) + self.beside.shape[1]

    def _set_apart(self, lift: float) -> None:
        written = self.objective.written_out(self.rows, np.append(0, self._free))[:, 1:]
        written *= self.roots[:, None]
        self._root = _inverse_root(written.T @ written)
        self.beside = Q = written @ self._root
        self._cross = self._kernel @ Q
        # With `P = 1 - Q Q'`, this leaves `P kernel P + lift Q Q'`.
        half = self._cross - Q @ (Q.T @ self._cross + lift * np.eye(Q.shape[1])) / 2
        self._kernel -= np.hstack([Q, half]) @ np.hstack([half, Q]).T

    @cached_property
    def eigen(self) -> tuple[Floats, Floats]:
        """Ascending values, with those that are rounding error at zero, and their vectors."""
        values, vectors = eigen(self._kernel, LEAN_ORDER, overwrite=True)
        if len(values) >= LEAN_ORDER:
            self._kernel = np.empty((0, 0))
        return np.where(values > _NEGLIGIBLE * values[-1], values, 0.0), vectors

    @cached_property
    def residuals(self) -> Floats:
        """Of the model with nothing penalised in it, times `roots`."""
        return self._targets - self._targets @ self.beside @ self.beside.T

    @cached_property
    def _targets(self) -> Floats:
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
        self._duals = duals
        return self.models(duals, self.objective.start[:, 0], self._targets @ self.beside)

    def models(self, duals: Floats, intercepts: Floats, fitted: Floats) -> Floats:
        """The coefficients of some `duals`, whose predictions are to be `fitted` along `beside`."""
        multiples = np.zeros((*duals.shape[:-1], len(self.objective.data.weights)))
        multiples[..., self.rows] = duals * self.roots
        W = from_rows(self.objective, multiples, intercepts)
        if len(self._free):
            W[..., self._free] = (fitted - duals @ self._cross) @ self._root.T
        return W

    def release(self) -> None:
        """Free the squares. `models` does not need them."""
        self._kernel = np.empty((0, 0))
        del self.eigen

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
