"""Newton steps under an L1 penalty: on a Gram block, or by coordinate descent on the columns."""

import numpy as np

from taut import parallel
from taut.arrays import Booleans, Floats
from taut.matrices.extract import Extract
from taut.matrices.sweeps import coordinate_sweep
from taut.objectives.base import Evaluation
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet
from taut.solvers.active_set import ActiveSet
from taut.solvers.growing_square import GrowingSquare
from taut.solvers.smooth_steps import conjugate_gradients, hessian_precision, lifted

LARGEST_GRAM = 4000
_SWEEPS = 25
# Successive over-relaxation: any factor under 2 converges, and this one spares a tenth or so.
_OVERSHOOT = 1.2


def _in_play(w: Floats, gradient: Floats, penalty: ElasticNet, share: float) -> Booleans:
    """Coordinates that are non-zero, or whose gradient has reached `share` of the L1 strength."""
    return np.asarray((w != 0) | (np.abs(penalty.inwards(gradient)) >= share * penalty.l1))


class GramStep:
    """The Hessian is written out, and its L1-penalised minimum found exactly."""

    name = "active set"
    active: ActiveSet

    def __init__(self, objective: RowObjective) -> None:
        self._objective = objective
        self._covered = np.zeros(objective.start.shape, bool)
        self._square = GrowingSquare()

    @property
    def refresh_cost(self) -> float:
        return 0.5 * self._objective.block_cost(int(self._covered.sum()))

    def covers(self, subgradient: Floats) -> bool:
        return bool(self._covered.any()) and not subgradient[~self._covered].any()

    def refresh(self, at: Evaluation, penalty: ElasticNet, precise: bool) -> None:
        objective = self._objective
        # A column is in the working set for one class, and of no interest to most others.
        self._covered = _in_play(at.w, at.gradient, penalty, 0.7 if len(at.w) > 1 else 0.0)
        coordinates, hessian = np.flatnonzero(self._covered), objective.hessian(at)
        self._dtype = hessian_precision(objective, len(coordinates), precise)
        if len(at.w) == 1:
            self._row_weights = hessian.per_row.diagonal[0]
            block = self._fill(known=0)
        else:
            block = lifted(hessian.block(coordinates, self._dtype), self._dtype)
        self.active = ActiveSet(block, at.w[self._covered], self._pick(objective.scaling.spread))

    def widen(self, objective: RowObjective) -> None:
        """Go on with more columns. One output's Hessian gains their rows, as old as its others."""
        known = self._covered.size
        extendable = len(objective.start) == 1 and self._covered.all()
        self._objective, self._covered = objective, np.full(objective.start.shape, extendable)
        if extendable:
            self.active.grow(self._fill(known), objective.scaling.spread)

    def _fill(self, known: int) -> Floats:
        """One output's Hessian beyond its first `known` columns."""
        weights, dtype = self._row_weights, self._dtype
        return self._square.extended(
            known,
            self._covered.size,
            lambda start, stop: lifted(
                self._objective.gram(weights, np.arange(stop), start, dtype), dtype
            ),
        )

    def step(self, w: Floats, gradient: Floats, penalty: ElasticNet, reduction: float) -> Floats:
        pick, scaling = self._pick, self._objective.scaling
        error = np.abs(penalty.least_subgradient(w, gradient) * scaling.per_spread).max()
        slack = 0.02 * reduction * error * pick(scaling.spread) + 1e-300
        base, start = pick(w), self.active.w
        # Starting at `w` wherever no corner is near spares a product with the Hessian.
        box, is_alike = None, start * base > 0
        if penalty.box is not None:
            box = np.array([pick(bound) for bound in penalty.box])
            is_alike &= (box[0] < np.minimum(start, base)) & (np.maximum(start, base) < box[1])
        np.copyto(start, base, where=is_alike)
        strengths = pick(penalty.l1), pick(penalty.l2)
        self.active.minimise(base, pick(gradient), *strengths, slack, 100, box)
        target = np.zeros_like(w)
        target[self._covered] = self.active.w
        return target

    def _pick(self, values: Floats) -> Floats:
        if len(self._covered) == 1:
            return values.ravel()
        return np.broadcast_to(values, self._covered.shape)[self._covered]


class DiagonalStep:
    """For long sparse columns that seldom meet, so that the Hessian is nearly its diagonal."""

    name = "diagonal steps"

    def __init__(self, objective: RowObjective) -> None:
        self._objective, self.refresh_cost = objective, 2 * objective.evaluation_cost
        self._lengths: Floats | None = None

    def covers(self, subgradient: Floats) -> bool:
        return self._lengths is not None

    def refresh(self, at: Evaluation, penalty: ElasticNet, precise: bool) -> None:
        diagonal = self._objective.hessian(at).exact_diagonal()
        self._lengths = 1 / np.where(diagonal > 0, diagonal + penalty.l2, np.inf)

    def step(self, w: Floats, gradient: Floats, penalty: ElasticNet, reduction: float) -> Floats:
        assert self._lengths is not None
        return penalty.stepped(w, gradient, self._lengths)


class CoordinateStep:
    """Sweeps in the units of the stored columns; the intercept absorbs their means.

    Sweeps find the signs quickly but creep along correlated directions, which conjugate gradients
    on those signs then finish.
    """

    name = "coordinate descent"
    refresh_cost = 0.0

    def __init__(self, objective: RowObjective, extract: Extract) -> None:
        self._objective, self._extract = objective, extract
        self._curvature: Floats | None = None
        self.sweeps = 0

    def covers(self, subgradient: Floats) -> bool:
        return self._curvature is not None

    def refresh(self, at: Evaluation, penalty: ElasticNet, precise: bool) -> None:
        if self._curvature is not None and self._objective.quadratic:
            return
        self._hessian = self._objective.hessian(at)
        own, data = self._hessian.own, self._objective.data
        (squares,) = data.total(lambda rows: (data.matrix.squares(own[:, rows], rows),))
        self._curvature = np.column_stack([own.sum(axis=1), squares]) + 1e-12

    def step(self, w: Floats, gradient: Floats, penalty: ElasticNet, reduction: float) -> Floats:
        target, settled = self._sweep(w, gradient, penalty, reduction)
        return target if settled else self._on_signs(w, gradient, target, penalty)

    def _sweep(
        self, w: Floats, gradient: Floats, penalty: ElasticNet, reduction: float
    ) -> tuple[Floats, bool]:
        assert self._curvature is not None
        scaling, (diagonal, coupling) = self._objective.scaling, self._hessian.per_row
        playing = _in_play(w, gradient, penalty, 0.9) & (scaling.scale > 0)
        # The intercepts come last, so that every sweep leaves them at their best.
        turn = -np.count_nonzero(playing[:, 0])
        columns, outputs = (np.roll(index, turn) for index in np.nonzero(playing.T))
        scale, raw = scaling.scale[columns], scaling.raw(w)
        terms = np.column_stack(
            [
                gradient[outputs, columns] / scale + scaling.shift[columns] * gradient[outputs, 0],
                self._curvature[outputs, columns] / np.where(columns > 0, _OVERSHOOT, 1),
                penalty.l1[0, columns] / scale,
                penalty.l2[0, columns] / scale**2,
                scale * (columns > 0),
                *penalty.on(columns).box_in(scale),
            ]
        )
        goal = reduction * np.abs(penalty.least_subgradient(w, gradient)[:, 1:]).max(initial=0)
        values, moved = raw[outputs, columns], np.zeros((len(w) + 1, diagonal.shape[1]))
        coordinates = np.column_stack([outputs, columns])
        if coupling is None and diagonal.min() == diagonal.max():
            diagonal = diagonal[:, :1].copy()
        coupling = np.empty((0, 0)) if coupling is None else coupling
        settled = False
        for _ in range(_SWEEPS):
            parallel.stop_if_cancelled()
            self.sweeps += 1
            stored = self._extract.columns.whole
            worst = coordinate_sweep(stored, coordinates, diagonal, coupling, terms, values, moved)
            if settled := worst <= 2 * goal:
                break
        raw[outputs, columns] = values
        raw[:, 0] += raw @ scaling.shift
        return penalty.from_units(raw, scaling.scale), settled

    def _on_signs(self, w: Floats, gradient: Floats, swept: Floats, penalty: ElasticNet) -> Floats:
        times = self._hessian.times
        gradient = gradient + times(swept - w)
        diagonal = self._hessian.diagonal() + penalty.l2
        scales = 1 / np.where(penalty.is_between_corners(swept) & (diagonal > 0), diagonal, np.inf)

        def product(v: Floats) -> Floats:
            self.sweeps += 1
            return times(v) + penalty.l2 * v

        move = conjugate_gradients(
            product, penalty.least_subgradient(swept, gradient), scales, 0.03, 100
        )
        for length in 0.3 ** np.arange(6):
            trial = penalty.kept_on_side(swept - length * move, swept)
            change = trial - swept
            if np.vdot(gradient + times(change) / 2, change) < penalty.value(swept) - penalty.value(
                trial
            ):
                return trial
        return swept
