"""Block coordinate descent for one output's group lasso, on dense columns in small groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut import parallel
from taut.arrays import Floats, Integers
from taut.compiled import plain
from taut.losses import Loss
from taut.losses.loops import Run, weighted_terms
from taut.losses.squared import Squared
from taut.matrices.base import cut, in_cache
from taut.matrices.vectors import aligned, with_room
from taut.objectives.base import Objective
from taut.objectives.quadratic import Quadratic
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet, GroupLasso
from taut.solvers.base import Limits
from taut.solvers.eigen import damped_factor
from taut.solvers.group_kernel import LARGEST_GROUP, Groups
from taut.solvers.group_path_kernel import (
    ALPHA,
    CURVED_AT,
    DISTANCE,
    ERROR,
    ETA_THEN,
    GAP,
    IMAGES,
    LEFT,
    MEMORY,
    MIX,
    MODEL,
    PAUSED,
    SIZE,
    SLOPES_THEN,
    SPARE,
    VIOLATION,
    Rows,
    Work,
    follow_groups,
)
from taut.solvers.trail import Trail, extrapolation

# So many alphas are solved from one exact gradient.
_PER_GRADIENT = 12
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
            and len(objective.start) == 1
            and int(np.bincount(penalty.groups).max()) <= LARGEST_GROUP
            # The slopes are in single precision.
            and 1e-20 < objective.null_value < 1e30
        )

    def __init__(self, weights: Floats, loss: Loss | None = None, y: Floats | None = None) -> None:
        """Squared loss needs no `y`: only changes in its slopes count."""
        self._run = Run.of(loss or Squared(), np.zeros(len(weights)) if y is None else y, weights)
        self._is_quadratic, self._has_weight = loss is None, weights > 0
        # With room for the zeros that pad a row of `singles`.
        self._pool, self._units = aligned(0, len(weights) + 32, np.int16), np.empty(0)
        self._singles = aligned(IMAGES + MEMORY + 1, len(weights), np.float32)
        self._singles[:] = 0
        self._blocks = np.zeros((0, LARGEST_GROUP + 1))
        self._state = np.append([1.0, np.inf], np.zeros(LEFT - 1))

    @classmethod
    def of(cls, whole: RowObjective) -> GroupSweeps:
        data = whole.data
        return (
            cls(data.weights) if whole.quadratic else cls(data.weights, whole.loss, data.targets[0])
        )

    @property
    def nbytes(self) -> int:
        return (60 + 2 * len(self._units)) * len(self._has_weight)

    def widen(self, columns: NDArray[Any]) -> None:
        """`columns` are at unit spread, and begin with those that it has."""
        known, length = len(self._units), len(self._has_weight)
        self._pool = with_room(self._pool, known, len(columns), 4 * len(columns))
        for some in in_cache(columns[known:]) if known < len(columns) else ():
            new = np.where(self._has_weight, columns[known:, :length][some], 0)
            units = np.abs(new).max(axis=1) / 32000 + 1e-30
            self._pool[known:, :length][some] = np.rint(new / units[:, None])
            self._units = np.append(self._units, units)
        more = np.zeros((len(columns) - known, LARGEST_GROUP + 1))
        self._blocks = np.vstack([self._blocks, more])

    def follow(
        self, objective: Objective, trail: Trail, penalty: ElasticNet, limits: list[Limits]
    ) -> tuple[Floats, Integers]:
        """The models at the first of `penalty`'s alphas, as far as they settle, and their steps."""
        alphas, distance = np.asarray(penalty.alpha), np.sqrt(2 * objective.null_value)
        goals, tols = np.empty((len(alphas), MIX + 3)), np.array([each.tol for each in limits])
        goals[:, ALPHA], goals[:, ERROR], goals[:, DISTANCE] = alphas, np.inf, distance
        goals[:, GAP], goals[:, SIZE] = tols * objective.null_value, tols * distance
        goals[:, VIOLATION] = [each.violation for each in limits]
        found = np.empty((len(alphas), *objective.start.shape))
        steps = np.full(len(alphas), min(limits[0].max_iter, _MOST_STEPS))
        for some in cut(len(alphas), -(-len(alphas) // _PER_GRADIENT)):
            trail.require_gradient(alphas[some.start], objective)
            known, models, gradients = trail.last_three(alphas[some.start])
            # A whole parabola would multiply the models' own errors by seven.
            goals[some, MIX:] = extrapolation(np.append(known, alphas[some]), bend=0.3)
            start = models[:, 0], gradients[-1, 0]
            W, G, done = self._from(*start, objective, penalty, goals[some], steps[some])
            found[some][:done, 0] = W[:done]
            for index in range(done):
                # The last one's gradient will be measured exactly.
                gradient = G[index, None] if index < done - 1 else None
                trail.add(float(alphas[some][index]), W[index, None], gradient)
            if done < len(W):
                return found[: some.start + done], steps[: some.start + done]
        return found, steps

    def weigh(self, curvatures: Floats) -> None:
        """For `minimise`: the rows' weights in a quadratic."""
        if not np.array_equal(curvatures, self._run.weights):
            self._run, self._state[CURVED_AT] = (
                self._run._replace(weights=plain(curvatures)),
                np.inf,
            )

    def minimise(
        self, x: Floats, slope: Floats, objective: Objective, penalty: ElasticNet, error: float
    ) -> tuple[Floats, Floats]:
        """From `x`, where the gradient is `slope`, towards this `error`. Returns the same two."""
        goal = np.array([[penalty.alpha, np.inf, np.inf, error, error, 0, 1, 0, 0]])
        steps = np.array([_MOST_STEPS])
        return self._from(x.repeat(3, axis=0), slope[0], objective, penalty, goal, steps)[:2]

    def _from(
        self,
        models: Floats,
        gradient: Floats,
        objective: Objective,
        penalty: ElasticNet,
        goals: Floats,
        steps: Integers,
    ) -> tuple[Floats, Floats, int]:
        """From three `models` and the last one's `gradient`: more of both, and how many settled."""
        assert isinstance(penalty, GroupLasso)
        spread, order = plain(objective.scaling.spread), np.argsort(penalty.groups, kind="stable")
        edges = np.flatnonzero(np.diff(penalty.groups[order], prepend=-1, append=-1))
        groups = Groups(
            *(self._pool, self._units * spread, spread, plain(penalty.factors), order, edges),
            *(self._singles[-1], self._blocks, np.zeros((4, LARGEST_GROUP + 8))),
        )
        doubles = np.zeros((SPARE + 1, len(self._has_weight)))
        if not self._is_quadratic:
            assert isinstance(objective, RowObjective)
            doubles[ETA_THEN] = objective.data.etas(objective.raw(models[2:]))[0]
            doubles[SLOPES_THEN] = weighted_terms(self._run, doubles[ETA_THEN])[1]
        rows = Rows(self._run, self._is_quadratic, doubles, self._singles)
        W, G = np.empty((2, len(goals) + 3, len(spread)))
        W[:3], G[2], self._state[MODEL:] = models, gradient, 0
        work, done = Work.of(len(spread), self._state), PAUSED
        while done == PAUSED:
            parallel.stop_if_cancelled()
            self._state[LEFT] = 1 + _PER_CALL // (len(spread) * len(self._has_weight))
            done = follow_groups(groups, rows, work, W, G, goals, steps)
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
        self._sweeps = GroupSweeps(np.ones(len(gram)))
        self._sweeps.widen(np.triu(upper).T * objective.scaling.per_spread[:, None])
        self._trail = Trail(np.inf, objective.start, length=4)

    def propose(self, alphas: Floats) -> Floats:
        penalty, limits = self._penalty.at(alphas), [self._limits] * len(alphas)
        return self._sweeps.follow(self._objective, self._trail, penalty, limits)[0]
