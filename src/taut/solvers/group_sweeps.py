"""Block coordinate descent for the group lasso, on dense columns."""

import numpy as np

from taut import parallel
from taut.arrays import Floats, Integers
from taut.losses.loops import Run
from taut.losses.squared import Squared
from taut.objectives.base import Objective
from taut.objectives.quadratic import Quadratic
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet, GroupLasso
from taut.solvers.base import Limits
from taut.solvers.certificate import certify
from taut.solvers.eigen import damped_factor
from taut.solvers.group_columns import GroupColumns, zeros
from taut.solvers.group_path_kernel import (
    ALPHA,
    DISTANCE,
    EASE,
    ERROR,
    ETA_THEN,
    GAP,
    IMAGES,
    LAG,
    LEFT,
    MEMORY,
    MIX,
    MODEL,
    PAUSED,
    PEARSON,
    SIZE,
    SLOPES_THEN,
    SPARE,
    STATES,
    VIOLATION,
    Rows,
    Work,
    follow_groups,
    slopes_at,
)
from taut.solvers.trail import Trail, extrapolation

_LARGEST_GROUP = 1000
# So many alphas are solved from one exact gradient, and fewer if they need curvatures of their own.
_PER_GRADIENT, _PER_CURVATURES = 50, 12
# Both are cut if rounding leaves the last of them with a shortfall above this.
_DRIFT = 1.1
_MOST_STEPS = 20
# The entries that are swept between two chances for Ctrl-C.
_PER_CALL = 5e8


class GroupSweeps:
    """The loop of `follow_groups`, on a copy of some columns that only grow."""

    name = "block coordinate descent"

    @staticmethod
    def suit(objective: Objective, penalty: ElasticNet) -> bool:
        return (
            isinstance(penalty, GroupLasso)
            and penalty.box is None
            and max(int(np.bincount(penalty.groups).max()), len(penalty.free)) <= _LARGEST_GROUP
            # The slopes are in single precision.
            and 1e-20 < objective.null_value < 1e30
        )

    def __init__(self, weights: Floats, outputs: int) -> None:
        """It is for squared loss with these `weights`, until an objective has another."""
        self.columns, self._state = GroupColumns(weights, outputs), np.zeros(STATES)
        self._singles = zeros(IMAGES + MEMORY, outputs * self.columns.length)
        self._state[LAG], self._per_gradient = 1.0, _PER_GRADIENT

    @property
    def nbytes(self) -> int:
        return self.columns.nbytes + self._singles.nbytes

    def follow(
        self, objective: Objective, trail: Trail, penalty: ElasticNet, limits: list[Limits]
    ) -> tuple[Floats, Integers]:
        """The models at the first of `penalty`'s alphas, as far as they settle, and their steps."""
        alphas, distance = np.asarray(penalty.alpha), np.sqrt(2 * objective.null_value)
        goals, tols = np.empty((len(alphas), MIX + 3)), np.array([each.tol for each in limits])
        goals[:, ALPHA], goals[:, ERROR], goals[:, DISTANCE] = alphas, np.inf, distance
        goals[:, GAP], goals[:, SIZE] = tols * objective.null_value, tols * distance
        goals[:, VIOLATION] = [each.violation for each in limits]
        steps = np.empty(len(alphas), np.intp)
        found, done = np.empty((len(alphas), *objective.start.shape)), 0
        while done < len(alphas):
            most = _PER_GRADIENT if objective.quadratic else _PER_CURVATURES
            some = slice(done, done + min(self._per_gradient, most))
            trail.require_gradient(alphas[done], objective)
            known, models, gradients = trail.last_three(alphas[done])
            # A whole parabola would multiply the models' own errors by seven.
            goals[some, MIX:] = extrapolation(np.append(known, alphas[some]), bend=0.3)
            goals[some, PEARSON] = trail.pearson_ahead(objective.null_value)
            steps[some] = min(limits[0].max_iter, _MOST_STEPS)
            start = self._rows_at(models[-1], objective), models, gradients[-1]
            W, G, count = self._from(*start, objective, penalty, goals[some], steps[some])
            if count == len(W):
                at, last = objective.evaluate(W[-1]), done + count - 1
                G[-1], own = at.gradient, penalty.at(alphas[last])
                proof = certify(at, own, objective.scaling, objective.null_value, limits[last])
                trail.pearson = max(trail.pearson, float(at.pearson))
                if proof.shortfall > _DRIFT and count > 1:
                    self._per_gradient = max(count // 3, 1)
                    continue
            for index in range(count):
                trail.add(float(alphas[done + index]), W[index], G[index])
            found[some][:count], done = W[:count], done + count
            if count == 0 or (count < len(W) and objective.quadratic):
                # The gradients are too rough for Newton's method to extrapolate.
                trail.forget_gradients()
                break
            if count < len(W):
                # Curvatures that have since grown make the sweeps overshoot.
                self._per_gradient = max(count // 2, 1)
        return found[:done], steps[:done]

    def minimise(
        self, x: Floats, slope: Floats, objective: Objective, penalty: ElasticNet, error: float
    ) -> tuple[Floats, Floats]:
        """On the parabola with this `slope` at `x`, towards an `error`. Returns the same two."""
        goal = np.zeros((1, MIX + 3))
        goal[0, [GAP, VIOLATION]], goal[0, [ERROR, SIZE]] = np.inf, error
        goal[0, ALPHA], goal[0, MIX] = penalty.alpha, 1
        start = self._parabola(), np.array([x] * 3), slope
        W, G, _ = self._from(*start, objective, penalty, goal, np.array([_MOST_STEPS]))
        return W[0], G[0]

    def _parabola(self) -> Rows:
        """The change in its slopes is all that counts, and `moved` is just that."""
        unused = np.empty(0)
        run = Run.of(Squared(), unused, unused)
        return Rows(run, True, False, np.empty((SPARE + 1, 0)), self._singles)

    def _rows_at(self, w: Floats, objective: Objective) -> Rows:
        if objective.quadratic:
            return self._parabola()
        assert isinstance(objective, RowObjective)
        data, loss, padded = objective.data, objective.loss, self.columns.padded
        eta = np.where(data.weights > 0, data.etas(objective.raw(w)), 0)
        diagonal, shares = loss.hessian(data.targets, eta)
        # Twice softmax's diagonal would bound its Hessian, and steps may be up to twice too long.
        curvatures = diagonal if shares is None else 1.4 * diagonal * (1 - shares)
        # Eta is found by dividing by them, so none may be far below their mean.
        least = 0.01 * curvatures @ data.weights
        self.columns.weigh(np.maximum(curvatures, least[:, None]) * data.weights)
        weights = np.broadcast_to(data.weights, eta.shape)
        # Softmax has no loop over single entries, and `slopes_at` calls none.
        run = Run.of(Squared() if loss.exclusive else loss, padded(data.targets), padded(weights))
        doubles = np.zeros((SPARE + 1, len(run.y)))
        doubles[ETA_THEN] = padded(eta)
        rows = Rows(run, False, loss.exclusive, doubles, self._singles)
        slopes_at(rows, doubles[ETA_THEN], doubles[SLOPES_THEN], self.columns.length)
        return rows

    def _from(
        self,
        rows: Rows,
        models: Floats,
        gradient: Floats,
        objective: Objective,
        penalty: ElasticNet,
        goals: Floats,
        steps: Integers,
    ) -> tuple[Floats, Floats, int]:
        """From three `models` and the last one's `gradient`: more of both, and how many settled."""
        assert isinstance(penalty, GroupLasso)
        groups = self.columns.grouped(penalty, objective.scaling.spread)
        rows.singles[EASE] = 1 / np.where(groups.weights > 1e-36, groups.weights, np.inf).ravel()
        W, G = np.empty((2, len(goals) + 3, *gradient.shape))
        W[:3], G[2], self._state[MODEL:] = models, gradient, 0
        work, done = Work.of(gradient.size, self._state), PAUSED
        flat = W.reshape(len(W), -1), G.reshape(len(G), -1)
        while done == PAUSED:
            parallel.stop_if_cancelled()
            self._state[LEFT] = 1 + _PER_CALL // (gradient.size * self.columns.length)
            done = follow_groups(groups, rows, work, *flat, goals, steps)
        return W[3:], G[3:], done


class SummedGroups:
    """Proposes for squared loss, whose Gram matrix has a factor to stand for the rows."""

    name = GroupSweeps.name

    def __init__(self, objective: Quadratic, penalty: ElasticNet, limits: Limits) -> None:
        self._objective, self._penalty, gram = objective, penalty, objective.gram
        # Aiming a little inside the limits leaves room for rounding.
        self._limits = limits._replace(tol=0.9 * limits.tol, violation=0.9 * limits.violation)
        lift = np.where(gram.diagonal() > 0, gram.diagonal(), 1)
        upper = damped_factor(gram, np.zeros(len(gram)), lift, least=1e-11)
        self._sweeps = GroupSweeps(np.ones(len(gram)), len(objective.start))
        self._sweeps.columns.widen(np.triu(upper).T * objective.scaling.per_spread[:, None])
        self._trail = Trail(np.inf, objective.start, length=4)

    def propose(self, alphas: Floats) -> Floats:
        penalty, limits = self._penalty.at(alphas), [self._limits] * len(alphas)
        return self._sweeps.follow(self._objective, self._trail, penalty, limits)[0]
