"""Factors of ridge's Hessian `Z' S Z + diag(l2)`: from its Gram matrix, or from the rows."""

import numpy as np
from scipy.linalg import cho_solve, lapack

from taut import parallel
from taut.arrays import Floats
from taut.matrices.base import BLOCK_ENTRIES
from taut.objectives.quadratic import Quadratic
from taut.objectives.scaling import Scaling
from taut.solvers.user_rows import UserRows

# A singular value this small beside the largest is within the rounding error of X itself.
_DEPENDENT = 3e-13


class Factor:
    """`upper' upper` is the Hessian on the `live` columns, each divided by its length in `units`.

    Where that is singular, `root root'` is its pseudo-inverse, and `null` spans the rest.
    `condition` is the Hessian's, leaving that span out.
    """

    def __init__(self, scaling: Scaling, l2: Floats) -> None:
        self.live, self._width = scaling.live(), len(l2)
        self.units = np.sqrt(scaling.spread**2 + l2)[self.live]
        self.null: Floats = np.empty((len(self.live), 0))
        self.condition = np.inf
        self._upper: Floats = np.empty((0, 0))
        self._root: Floats | None = None
        self._unseen = self.null

    @classmethod
    def by_cholesky(cls, objective: Quadratic, l2: Floats) -> Factor:
        """The condition is infinite if the factorisation breaks down."""
        self = cls(objective.scaling, l2)
        block = objective.rows(self.live, 0)
        block[np.diag_indices_from(block)] += l2[self.live]
        block /= self.units
        block /= self.units[:, None]
        norm = lapack.dlange("1", block.T)
        self._upper, failed = lapack.dpotrf(block.T, overwrite_a=True)
        if not failed and (reciprocal := lapack.dpocon(self._upper, norm)[0]) > 0:
            self.condition = 1 / reciprocal
        return self

    @classmethod
    def by_qr(cls, rows: UserRows, l2: Floats) -> Factor:
        """Householder reflections fold each block of rows into one triangle, squaring nothing."""
        self = cls(rows.scaling, l2)
        upper = np.asfortranarray(np.diag(np.sqrt(l2[self.live]) / self.units))
        for some in rows.blocks(max(BLOCK_ENTRIES // 4 // len(l2), 256)):
            block = rows.written_out(some, self.live) / self.units
            upper = lapack.dtpqrt(0, min(len(upper), 16), upper, block, overwrite_a=True)[0]
        self._upper = upper
        # The estimate is in another norm, which may differ by the order.
        reciprocal = lapack.dtrcon(upper)[0]
        if reciprocal > 10 * len(upper) * _DEPENDENT:
            self.condition = reciprocal**-2
            return self
        _, values, vectors = parallel.factorise(np.linalg.svd, upper)
        real = values > _DEPENDENT * values[0]
        self._root, self.null = vectors[real].T / values[real], vectors[~real].T
        self.condition = float(values[0] / values[real][-1]) ** 2
        return self

    @property
    def null_moves(self) -> Floats:
        """`null` as changes to the coefficients, one in each row."""
        moves = np.zeros((self.null.shape[1], self._width))
        moves[:, self.live] = self.null.T / self.units
        return moves

    def exclude(self, null_moves: Floats) -> None:
        """Keep every later step orthogonal to these, so that steps add up to the minimum norm."""
        self.null = (null_moves[:, self.live] * self.units).T
        # Rounding error here would be magnified wherever the columns' units differ widely.
        self.null[np.linalg.norm(self.null, axis=1) < _DEPENDENT] = 0
        # Reflections keep the digits of small rows only if the large ones come first.
        moves = self.null / self.units[:, None]
        order = np.argsort(-np.linalg.norm(moves, axis=1))
        self._unseen = np.linalg.qr(moves[order])[0][np.argsort(order)]

    def solve(self, gradient: Floats) -> Floats:
        right, move = (gradient[:, self.live] / self.units).T, np.zeros_like(gradient)
        if self._root is None:
            solved = cho_solve((self._upper, False), right, check_finite=False)
        else:
            solved = self._root @ (self._root.T @ right)
        solved /= self.units[:, None]
        move[:, self.live] = (solved - self._unseen @ (self._unseen.T @ solved)).T
        return move

    @property
    def dependent_columns(self) -> tuple[int, ...]:
        involved = self.live[np.linalg.norm(self.null, axis=1) > 1e-6]
        return tuple((involved[involved > 0] - 1).tolist())
