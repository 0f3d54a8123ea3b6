"""Paths on a table whose columns are mostly the levels of one category."""

from collections.abc import Callable

import numpy as np

from taut.arrays import Floats, Integers
from taut.matrices.levels import Arrow, widest_diagonal
from taut.objectives.base import Evaluation
from taut.objectives.quadratic import SparseQuadratic
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet
from taut.solvers.base import Limits
from taut.solvers.certificate import ROUNDING
from taut.solvers.elimination import Elimination, eliminating
from taut.solvers.newton import Newton
from taut.solvers.smooth_path import NewtonPath
from taut.solvers.sparse_path import GramPath
from taut.solvers.trail import Trail

_NAME = "Newton, levels eliminated"
_MOST_INNER_STEPS = 30


def levels_in_gram(objective: SparseQuadratic) -> range:
    """Centring would make them meet, so it takes an intercept to stand in for that."""
    barred = (objective.scaling.shift != 0) & (objective.scaling.scale[0] == 0)
    barred[0] = True
    return widest_diagonal(objective.gram, barred)


class SummedLevelPath(GramPath):
    """Squared loss on a sparse Gram matrix."""

    name = _NAME

    def __init__(self, objective: SparseQuadratic, penalty: ElasticNet, levels: range) -> None:
        self._elimination = Elimination(Arrow.of(objective.gram, levels), objective.scaling)
        super().__init__(objective, penalty)

    def restart(self, alpha: float, w: Floats) -> None:
        self._alpha, self._trail = alpha, Trail(np.inf, w)

    def _follow(self, penalty: ElasticNet, size: float, limits: Limits) -> tuple[Floats, Integers]:
        objective, models, steps = self.objective, [], []
        zero, noise = np.zeros(objective.start.size), ROUNDING / 2 * size * objective.scaling.spread
        for alpha in np.ravel(penalty.alpha).tolist():
            own = penalty.at(alpha)
            slack = 0.2 * min(limits.tol, limits.violation) * own.l1[0] + noise
            (start,) = self._trail.guess(alpha)
            w, taken = self._elimination.minimise(
                zero, objective.slope[0], start, own, slack, limits.max_iter
            )
            self._trail.add(alpha, w[None])
            models.append(w)
            steps.append(taken)
        return np.array(models), np.array(steps)


class _LevelStep:
    name = _NAME

    def __init__(self, objective: RowObjective) -> None:
        self._objective, matrix = objective, objective.data.matrix
        self._elimination: Elimination | None = None
        # A ridge's alpha, and what solves with the Hessian there.
        self._factored: tuple[float, Callable[[Floats], Floats]] | None = None
        self.refresh_cost = objective.evaluation_cost * (1 + matrix.stored / matrix.shape[0] / 8)

    def covers(self, subgradient: Floats) -> bool:
        return self._elimination is not None

    def refresh(self, at: Evaluation, penalty: ElasticNet, precise: bool) -> None:
        objective = self._objective
        if self._elimination is None or not objective.quadratic:
            self._elimination = eliminating(objective, objective.hessian(at).own[0])
            self._factored = None

    def step(self, w: Floats, gradient: Floats, penalty: ElasticNet, reduction: float) -> Floats:
        assert self._elimination is not None
        if not penalty.l1_ratio:
            if self._factored is None or self._factored[0] != penalty.alpha:
                self._factored = float(penalty.alpha), self._elimination.ridge_solver(penalty.l2[0])
            return w - self._factored[1]((gradient + penalty.l2 * w)[0])
        scaling = self._objective.scaling
        error = np.abs(penalty.least_subgradient(w, gradient) * scaling.per_spread).max()
        slack = 0.5 * reduction * error * scaling.spread
        found, _ = self._elimination.minimise(
            w[0], gradient[0], w[0], penalty, slack, _MOST_INNER_STEPS
        )
        return found[None]


class LevelPath(NewtonPath):
    """Any loss with one output, on sparse rows in memory."""

    objective: RowObjective

    name = _NAME

    def _begun(self) -> Newton:
        return Newton(self.objective, _LevelStep(self.objective))
