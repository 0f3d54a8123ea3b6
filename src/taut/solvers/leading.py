"""A few leading directions among many correlated columns, such as pixels or random features.

They hold the large eigenvalues, which are what slows conjugate gradients. A Hessian is cheap to
factorise along them, and across them its diagonal will do.
"""

from dataclasses import replace

import numpy as np

from taut.arrays import Floats
from taut.matrices import as_matrix
from taut.objectives.data import Tally
from taut.objectives.rows import RowObjective
from taut.objectives.scaling import Scaling
from taut.penalties import ElasticNet
from taut.solvers.base import Solve, allowance

COUNT = 128


class Leading:
    """`objective` and `penalty` are those of the intercept and the directions."""

    @staticmethod
    def suits(whole: RowObjective) -> bool:
        matrix = whole.data.matrix
        if matrix.is_sparse or whole.data.is_sharded:
            return False
        fits = 24 * COUNT * max(matrix.shape) <= allowance(matrix) / 2
        return fits and min(len(whole.scaling.live()), whole.data.count) > 3 * COUNT

    def __init__(self, whole: RowObjective, penalty: ElasticNet, curvatures: Floats) -> None:
        """They are orthonormal in units where every column curves alike, at these `curvatures`."""
        data, spread = whole.data, whole.scaling.spread
        diagonal = curvatures.mean() * spread**2 + penalty.l2[0]
        units = np.where((spread > 0) & (diagonal > 0), diagonal, np.inf) ** -0.5
        units[0] = 0
        self._units = units = units / (units * spread).max()

        def along(basis: Floats) -> Floats:
            """A row without weight may hold anything."""
            return np.where(data.weights > 0, data.predictions(whole.raw(basis * units)), 0)

        # One round of subspace iteration, then turned so that the penalty is a sum over them.
        signs = np.sign(np.random.default_rng(0).random((COUNT, len(spread))) - 0.5)
        basis = _orthonormal(whole.sums_of(along(signs) * data.weights) * units)
        factors, turns = np.linalg.eigh((basis * penalty.factors * units**2) @ basis.T)
        self._basis = turns.T @ basis
        rows = along(self._basis)
        covariance = (rows * data.weights) @ rows.T
        least = max(np.linalg.eigvalsh(covariance)[0], 1e-12 * covariance.trace())
        self._rest = np.minimum(least, (units * spread) ** 2)
        matrix = as_matrix(np.ascontiguousarray(rows.T), None)
        ones = whole.scaling.scale[0]
        scaling = Scaling(
            np.zeros(len(rows) + 1),
            np.append(ones, np.ones(len(rows))),
            np.append(ones, np.sqrt(covariance.diagonal())),
        )
        self.objective = RowObjective(
            whole.loss, replace(data, matrix=matrix, tally=Tally()), scaling, like=whole
        )
        self.penalty = ElasticNet(1.0, 0.0, np.append(0, np.maximum(factors, 0)))

    def widened(self, solve: Solve, curvatures: Floats, penalty: ElasticNet) -> Solve:
        """A preconditioner for all columns, from one for the directions."""
        basis, units = self._basis, self._units
        diagonal = np.outer(curvatures, self._rest) + penalty.l2 * units**2
        scales = 1 / np.where(diagonal > 0, diagonal, np.inf)

        def whole(residual: Floats) -> Floats:
            scaled = residual * units
            along = scaled @ basis.T
            across = (scaled - along @ basis) * scales
            solved = solve(np.hstack([residual[:, :1], along]))
            across += (solved[:, 1:] - across @ basis.T) @ basis
            across *= units
            across[:, 0] = solved[:, 0]
            return np.asarray(across)

        return whole


def _orthonormal(vectors: Floats) -> Floats:
    """Rows that span what these do, as far as their digits show."""
    for _ in range(2):
        values, turns = np.linalg.eigh(vectors @ vectors.T)
        kept = values > 1e-12 * values[-1]
        vectors = (turns[:, kept] / np.sqrt(values[kept])).T @ vectors
    return vectors
