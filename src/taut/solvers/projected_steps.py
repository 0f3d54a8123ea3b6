"""Newton steps where the penalty has corners other than a lone coefficient's zero: bounds, groups.

The quadratic model is minimised by turns. A proximal gradient step finds which corners to rest in.
Newton steps then move what is between corners, and stop at any that they meet.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import lapack

from taut import parallel
from taut.arrays import Booleans, Floats
from taut.objectives.base import Evaluation, Objective
from taut.objectives.rows import DataHessian, RowObjective
from taut.penalties import ElasticNet, GroupLasso
from taut.solvers.eigen import upper_factor
from taut.solvers.growing_square import GrowingSquare
from taut.solvers.smooth_steps import conjugate_gradients

if TYPE_CHECKING:
    from taut.matrices.extract import Extract
    from taut.solvers.group_sweeps import GroupSweeps

LARGEST_BLOCK = 3000
# Up to this many coordinates, a factorisation costs less than the Python around a few products.
_ALWAYS_FACTORED = 200
_TURNS, _CORNERS = 30, 4
# This share of their curvature keeps dependent free columns from following rounding error.
_HOLD = 1e-9
# Sweeps that cut the error to this share are worth going on with, even if the goal is further.
_HEADWAY = 0.1


class ProjectedStep:
    """The Hessian is written out if that is affordable. Outputs that are alike share one square."""

    name = "projected Newton"

    def __init__(self, objective: Objective, source: RowObjective | None = None) -> None:
        """`source` is the same objective, on a matrix that is better for Gram blocks."""
        self._square: Floats | None = None
        self._growing, self._length, self._is_hard = GrowingSquare(), 1.0, False
        self._order = 0
        self._sweeps: GroupSweeps | None = None
        self._row_weights: Floats | None = None
        self.widen(objective, source)

    def widen(
        self, objective: Objective, source: RowObjective | None, extract: Extract | None = None
    ) -> None:
        """Go on with more columns. A shared square gains their rows, as old as its others.

        With an `extract` of them, `GroupSweeps` is tried first, for as long as it suffices.
        """
        known = 0 if self._square is None else self._order
        # Sweeps read every row, and a square of few columns is far smaller than that.
        is_wide = extract and objective.start.size > max(_ALWAYS_FACTORED, extract.shape[0] / 20)
        if extract and is_wide and not self._is_hard:
            from taut.solvers.group_sweeps import GroupSweeps

            assert isinstance(objective, RowObjective)
            self._sweeps = self._sweeps or GroupSweeps(objective.data.weights, len(objective.start))
            self._sweeps.columns.widen(extract.columns.whole.dense[: objective.start.shape[1]])
        self._objective, self._source = objective, source or objective
        self._is_shared = objective.quadratic or len(objective.start) == 1
        self._order = objective.start[: 1 if self._is_shared else None].size
        is_cheap = self._source.block_cost(self._order) <= 300 * objective.evaluation_cost
        # A product with a block that is larger than the rows would only be slower.
        is_cheap &= 0.2 * self._order**2 <= objective.evaluation_cost
        self._is_cheap = self._order <= 500 or is_cheap
        if not (known and self._is_shared and self._is_written):
            self._square = None
        elif known < self._order:
            self._fill(known)

    @property
    def _is_written(self) -> bool:
        if self._order > LARGEST_BLOCK or self._sweeps:
            return False
        return self._is_cheap or self._is_hard

    @property
    def refresh_cost(self) -> float:
        return 0.5 * self._source.block_cost(self._order) if self._is_written else 0.0

    def covers(self, subgradient: Floats) -> bool:
        return self._square is not None

    def refresh(self, at: Evaluation, penalty: ElasticNet, precise: bool) -> None:
        if self._square is not None and self._objective.quadratic:
            return
        self._hessian = self._objective.hessian(at)
        if self._sweeps:
            assert isinstance(self._hessian, DataHessian)
            self._sweeps.columns.weigh(self._hessian.per_row.diagonal[:1])
        if not self._is_written:
            return
        if isinstance(self._source, RowObjective) and self._is_shared:
            self._row_weights = self._source.hessian(at).per_row.diagonal[0]
            self._fill(known=0)
        else:
            self._square = self._source.hessian(at).block(np.arange(self._order))

    def _fill(self, known: int) -> None:
        source, weights = self._source, self._row_weights
        assert isinstance(source, RowObjective)
        assert weights is not None
        self._square = self._growing.extended(
            known,
            self._order,
            lambda start, stop: source.gram(weights, np.arange(stop), start, np.float64),
        )[: self._order, : self._order]

    def _times(self, direction: Floats) -> Floats:
        if self._square is None:
            return self._hessian.times(direction)
        return np.reshape(direction.reshape(-1, self._order) @ self._square, direction.shape)

    def step(self, w: Floats, gradient: Floats, penalty: ElasticNet, reduction: float) -> Floats:
        scaling = self._objective.scaling

        def error(x: Floats, slope: Floats) -> float:
            return float(np.linalg.norm(penalty.least_subgradient(x, slope) * scaling.per_spread))

        x = penalty.feasible(w)
        slope = gradient if np.array_equal(x, w) else gradient + self._times(x - w)
        first, least = error(x, slope), np.inf
        goal = reduction * first
        if self._sweeps:
            # Their 16-bit columns are good for no more.
            goal = max(goal, 1e-4 * first)
            swept, there = self._sweeps.minimise(x, slope, self._objective, penalty, goal)
            if error(swept, there) <= max(goal, _HEADWAY * first):
                return swept
            self._sweeps, self._is_hard = None, True
            x, slope = swept, slope + self._times(swept - x)
        own = self._hessian.diagonal() if self._square is None else self._square.diagonal()
        own = own.reshape(-1, w.shape[1]).max(axis=0)
        curvature = penalty.evened(np.maximum(own, 1e-9 * scaling.spread**2) + penalty.l2[0])
        curvature = np.where(curvature > 0, curvature, np.inf)
        for _ in range(_TURNS):
            x, slope = self._proximal_step(x, slope, penalty, curvature)
            # Groups near zero stop each step short, and a proximal step clears many at once.
            for _ in range(_CORNERS if isinstance(penalty, GroupLasso) else x.size):
                parallel.stop_if_cancelled()
                x, slope, met_a_corner = self._newton_step(x, slope, penalty, curvature, reduction)
                if self._is_written and self._square is None:
                    return x
                if not met_a_corner:
                    break
            reached = error(x, slope)
            if reached <= goal or reached == least:
                break
            least = reached
        return x

    def _proximal_step(
        self, x: Floats, slope: Floats, penalty: ElasticNet, curvature: Floats
    ) -> tuple[Floats, Floats]:
        self._length = min(2 * self._length, 1.0)
        while True:
            new = penalty.stepped(x, slope, self._length / curvature)
            move = new - x
            image = self._times(move)
            curved = np.vdot(move, image + penalty.l2 * move)
            allowed = np.vdot(move, move * np.where(move == 0, 0, curvature)) / self._length
            if not curved > 1.8 * allowed:
                return new, slope + image
            self._length *= min(allowed / curved, 0.5)

    def _newton_step(
        self, x: Floats, slope: Floats, penalty: ElasticNet, curvature: Floats, reduction: float
    ) -> tuple[Floats, Floats, bool]:
        moving = penalty.is_between_corners(x) & (self._objective.scaling.spread > 0)
        residual = penalty.least_subgradient(x, slope) * moving
        if not residual.any():
            return x, slope, False
        move = -self._solve(x, residual, moving, penalty, curvature, reduction)
        corner = _first_corner(x, move, penalty)
        lengths = [length for length in (1.0, 0.3, 0.1) if length > corner]
        before = penalty.value(x)
        for length in [*lengths, *(min(corner, 1) * 0.3 ** np.arange(12))]:
            # A hair past the corner, so that rounding cannot stop short of it.
            trial = penalty.kept_on_side(x + length * (1 + 1e-12 * (length == corner)) * move, x)
            image = self._times(trial - x)
            change = np.vdot(slope + image / 2, trial - x) + penalty.value(trial) - before
            if change <= 1e-14 * before:
                return trial, slope + image, bool(length >= corner)
        return x, slope, False

    def _solve(
        self,
        x: Floats,
        residual: Floats,
        moving: Booleans,
        penalty: ElasticNet,
        curvature: Floats,
        reduction: float,
    ) -> Floats:
        """A group's norm curves by `bend` across its own direction, `unit`, and not along it."""
        sizes = penalty.sizes(x) + 1e-150
        bend, unit = penalty.l1 / sizes * isinstance(penalty, GroupLasso), x / sizes * moving
        is_free = (penalty.factors == 0) & (curvature < np.inf)
        count, l2 = int(moving.sum()), penalty.l2 + _HOLD * np.where(is_free, curvature, 0)
        can_factor = self._square is not None and count <= LARGEST_BLOCK
        if can_factor and (count <= _ALWAYS_FACTORED or self._is_hard):
            return self._factored(residual, moving, penalty, l2, bend, unit)
        products = 0

        def times(v: Floats) -> Floats:
            nonlocal products
            products += 1
            across = v - unit * penalty.inner(unit, v)
            return np.asarray((self._times(v) + l2 * v + bend * across) * moving)

        def precondition(v: Floats) -> Floats:
            along = bend / curvature * unit * penalty.inner(unit, v)
            return np.asarray((v + along) / (curvature + bend))

        solved = conjugate_gradients(times, residual, precondition, max(0.7 * reduction, 1e-3), 300)
        self._is_hard |= products > 20 + count // 12
        return solved

    def _factored(
        self,
        residual: Floats,
        moving: Booleans,
        penalty: ElasticNet,
        l2: Floats,
        bend: Floats,
        unit: Floats,
    ) -> Floats:
        assert self._square is not None
        (outputs, columns), spread = moving.nonzero(), self._objective.scaling.spread
        shares, places = np.divmod(outputs * moving.shape[1] + columns, self._order)
        system = np.asarray(self._square.take(places, axis=0).take(places, axis=1))
        if shares[-1]:
            system *= shares[:, None] == shares
        lift = np.maximum(system.diagonal(), 1e-6 * spread[columns] ** 2)
        bends, units = bend[0, columns], unit[moving]
        if isinstance(penalty, GroupLasso):
            groups = penalty.groups[columns]
            system -= np.outer(bends * units, units) * (groups[:, None] == groups)
        diagonal, move = system.diagonal() + bends + l2[0, columns], np.zeros(moving.shape)
        # Dependent columns leave it singular.
        for damping in (1e-13, 1e-10, 1e-7, 1e-3):
            np.fill_diagonal(system, diagonal + damping * (lift + bends))
            if (upper := upper_factor(system.copy())) is not None:
                move[moving] = lapack.dpotrs(upper, residual[moving])[0]
                break
        return move


def _first_corner(x: Floats, move: Floats, penalty: ElasticNet) -> float:
    """How far along `move` a coefficient first meets a bound, or its part of the L1 term zero."""
    closing = -penalty.inner(x, move) * (penalty.l1 > 0)
    reach = np.where(closing > 0, penalty.inner(x, x) / closing, np.inf).min()
    if penalty.box is not None:
        room = np.where(move > 0, penalty.box[1], penalty.box[0]) - x
        reach = min(reach, np.where(move != 0, room / move, np.inf).min())
    return float(reach)
