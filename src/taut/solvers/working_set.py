"""The lasso on some of the columns, by whichever inner method suits their number and storage."""

from typing import Any

import numpy as np

from taut.arrays import Floats, Integers
from taut.matrices.extract import Extract
from taut.objectives.base import Evaluation, Objective
from taut.objectives.data import Data
from taut.objectives.rows import RowObjective
from taut.objectives.scaling import Scaling
from taut.penalties import ElasticNet
from taut.solvers.active_set import ActiveSet
from taut.solvers.base import Limits, Trail, allowance
from taut.solvers.certificate import ROUNDING
from taut.solvers.newton import Newton
from taut.solvers.sparse_steps import CoordinateStep, GramStep

_LARGEST_GRAM = 4000


def solve_on_gram(
    active: ActiveSet,
    objective: Objective,
    slope: Floats,
    spread: Floats,
    penalty: ElasticNet,
    limits: Limits,
) -> int:
    """For a quadratic loss the model is the objective, and one minimisation is the answer."""
    l1, size = penalty.l1[0], np.sqrt(2 * objective.null_value + objective.start[0, 0] ** 2)
    slack = (ROUNDING / 2 * size) * spread + 1e-300
    slack += min(limits.tol, limits.violation) * 1e-3 * l1
    return active.minimise(-slope, l1, penalty.l2[0], slack, limits.max_iter)


class WorkingSet:
    """`columns` only grow. They start with the intercept; `w` is on them, in their order.

    Unless `exact`, a large copy of the columns is held in single precision.
    """

    def __init__(self, whole: RowObjective, alpha: float, w: Floats, exact: bool) -> None:
        self._whole, self.exact = whole, exact
        self.columns: Integers = np.union1d(0, np.flatnonzero(w.any(axis=0)))
        self._trail = Trail(alpha, w[:, self.columns], length=12)
        self._support = int(np.count_nonzero(w))
        self._extract: Extract | None = None
        self._dtype: Any = None
        self._newton: Newton | None = None
        self._active: ActiveSet | None = None
        self._part: RowObjective | None = None
        self._sweeps_per_alpha = 0.0

    @property
    def name(self) -> str:
        return self._newton.stepper.name if self._newton else GramStep.name

    @property
    def nbytes(self) -> int:
        gram = 16 * len(self.columns) ** 2 if self.name == GramStep.name else 0
        return gram + (self._extract.nbytes if self._extract else 0)

    def grow(self, new: Integers) -> None:
        if (
            self._part is not None
            and not len(new)
            and self._wants_gram() == (self.name == GramStep.name)
        ):
            return
        self.columns = np.concatenate([self.columns, new])
        self._trail.widen(len(self.columns))
        # Costs can be judged only once the columns are stored, and may then change the storage.
        self._store(needs_columns=self._coordinates > _LARGEST_GRAM)
        assert self._part is not None
        if self._extract is not None and not self._wants_gram():
            self._active, self._newton = (
                None,
                Newton(self._part, CoordinateStep(self._part, self._extract)),
            )
        elif self._whole.quadratic:
            self._newton = None
            self._extend_gram()
        else:
            self._newton = Newton(self._part, GramStep(self._part))

    def solve(self, penalty: ElasticNet, limits: Limits) -> tuple[Floats, int]:
        """The model at `penalty`, which is on `columns`, and the steps that it took."""
        alpha = float(penalty.alpha)
        if self._newton is None:
            assert self._active is not None
            spread = self._whole.scaling.spread[self.columns]
            steps = solve_on_gram(self._active, self._whole, self._slope, spread, penalty, limits)
            w = self._active.w[None].copy()
        else:
            stepper = self._newton.stepper
            before = getattr(stepper, "sweeps", 0)
            last, steps = self._newton.solve(
                penalty, self._trail.guess(alpha, keep_signs=True), limits
            )
            self._sweeps_per_alpha = max(
                self._sweeps_per_alpha, getattr(stepper, "sweeps", 0) - before
            )
            w = last.at.w
        self._trail.add(alpha, w)
        self._support = int(np.count_nonzero(w))
        return w, steps

    def evaluate_whole(self, W: Floats) -> Evaluation:
        """The gradient on every column, in double precision, at models on `columns`."""
        exact = self._part if self._dtype is np.float64 else self._whole.on(self.columns)
        return self._whole.evaluate(W, through=exact)

    @property
    def _coordinates(self) -> int:
        """About how many coefficients a Gram block would cover."""
        return min(
            len(self.columns) * len(self._whole.start), len(self.columns) + 2 * self._support
        )

    def _wants_gram(self) -> bool:
        if self._extract is None or self._part is None:
            return True
        if self._coordinates > _LARGEST_GRAM:
            return False
        # Dense columns tend to be correlated, which slows sweeps and not the active-set method.
        expected = 10 if self._extract.is_sparse or len(self._whole.start) > 1 else 300
        sweeps = max(expected, 3 * self._sweeps_per_alpha)
        return self._part.block_cost(self._coordinates) <= sweeps * self._part.evaluation_cost

    def _precision(self, needs_columns: bool) -> Any:
        """The type in which to copy the columns, or None to read them in place."""
        matrix = self._whole.data.matrix
        if matrix.is_sparse:
            return np.float64
        rows = matrix.shape[0]
        rough = not self.exact and (needs_columns or not self._whole.quadratic)
        large = rows * min(matrix.shape) > 1 << 21
        dtype = np.float32 if rough and large else np.float64
        fits = np.dtype(dtype).itemsize * rows * len(self.columns) <= allowance(matrix)
        return dtype if fits or needs_columns else None

    def _store(self, needs_columns: bool) -> None:
        whole, scaling = self._whole, self._whole.scaling.on(self.columns)
        dtype = self._precision(needs_columns)
        if dtype is not self._dtype:
            self._newton = self._part = self._extract = None
            self._dtype, self._shift = dtype, np.zeros(1)
        if dtype is None:
            self._part = whole.on(self.columns)
            return
        self._extract = self._extract or Extract(whole.data.matrix, dtype)
        if len(self._shift) < len(self.columns):
            new = slice(len(self._shift), None)
            shift, unit = scaling.shift[new], (scaling.scale * scaling.per_spread)[new]
            # Without an intercept, nothing could absorb a shift that was left out.
            centre = (shift != 0) & (scaling.scale[0] == 0)
            centred = self._extract.append(self.columns[new] - 1, shift, unit, centre)
            self._shift = np.append(self._shift, np.where(centred, 0.0, shift * unit))
        data = Data(self._extract, whole.data.targets, whole.data.weights)
        stored = Scaling(self._shift, scaling.spread, scaling.spread)
        self._part = RowObjective(whole.loss, data, stored, like=whole)

    def _extend_gram(self) -> None:
        assert self._part is not None
        size, part, active = len(self.columns), self._part, self._active
        known, gram = (len(active.w), active.hessian) if active else (0, np.empty((0, 0)))
        if len(gram) < size:
            # An odd width keeps the rows from falling on the same cache sets.
            room = min(3 * size + 256, _LARGEST_GRAM + 1, len(self._whole.scaling.scale))
            larger = np.empty((max(room, size) | 1,) * 2)
            larger[:known, :known] = gram[:known, :known]
            gram = larger
        if known < size:
            rows = part.gram(part.data.weights, np.arange(size), known, np.float64)
            gram[known:size, :size], gram[:known, known:size] = rows, rows[:, :known].T
        self._slope = part.evaluate(np.zeros_like(part.start)).gradient[0]
        if active:
            active.grow(gram, part.scaling.spread)
        else:
            self._active = ActiveSet(gram, self._trail.latest[0], part.scaling.spread)
