"""The lasso on some of the columns, by whichever inner method suits their number and storage."""

from typing import Any

import numpy as np

from taut.arrays import Floats, Integers
from taut.matrices.extract import Extract
from taut.matrices.sparse import NARROW, Sparse
from taut.objectives.base import Evaluation, Objective
from taut.objectives.by_row import ByRow
from taut.objectives.quadratic import Quadratic
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet, GroupLasso
from taut.solvers.active_set import ActiveSet
from taut.solvers.base import Limits, allowance
from taut.solvers.certificate import magnitude
from taut.solvers.chords import Chords
from taut.solvers.group_sweeps import GroupSweeps
from taut.solvers.growing_square import GrowingSquare
from taut.solvers.newton import Newton
from taut.solvers.projected_steps import ProjectedStep
from taut.solvers.screening import Check, RareColumns, from_few_products
from taut.solvers.sparse_steps import LARGEST_GRAM, CoordinateStep, DiagonalStep, GramStep
from taut.solvers.store import Store
from taut.solvers.trail import Trail

# Coordinate descent is judged after this many Newton steps, and may be replaced.
_TRIAL_STEPS = 4


class WorkingSet:
    """`columns` only grow. They start with the intercept; `w` is on them, in their order.

    Unless `exact`, a large copy of the columns is held in single precision.
    """

    def __init__(
        self, whole: RowObjective, penalty: ElasticNet, w: Floats, gradient: Floats, exact: bool
    ) -> None:
        self._whole, self._exact = whole, exact
        self._is_separable = not isinstance(penalty, GroupLasso)
        is_at_hand = not (whole.data.matrix.is_sparse or whole.data.is_sharded)
        self._can_sweep = is_at_hand and GroupSweeps.suit(whole, penalty)
        self.columns = _first_columns(penalty, w)
        self._trail = Trail(float(penalty.alpha), w[:, self.columns], length=12)
        self._store, self._part = Store(whole, None), whole
        self._newton: Newton | None = None
        self._most_sweeps, self._may_be_diagonal = 0, not whole.quadratic and len(w) == 1
        # A compiled loop over several alphas, until it gives up.
        self._loop: Chords | GroupSweeps | None = None
        if not exact and Chords.suit(whole, penalty):
            self._loop = Chords(whole)
        elif not exact and self._can_sweep and not whole.has_straights:
            self._loop = GroupSweeps(whole.data.weights, len(w))
        self._by_row: ByRow | None = None
        self._rare: RareColumns | None = None
        # The last check, after its alphas.
        unknown = np.full(1, np.nan)
        self._checked = (
            [float(penalty.alpha)],
            Check(Evaluation(w[None], unknown, gradient[None], unknown)),
        )
        # Implicit and sharded matrices are there to save memory, and this block is the most of it.
        self._largest_gram = LARGEST_GRAM * (5 if whole.data.matrix.is_implicit else 8) // 8
        if whole.data.is_sharded:
            self._largest_gram = min(int((allowance(whole.data.matrix) / 16) ** 0.5), LARGEST_GRAM)

    @property
    def name(self) -> str:
        return self._newton.stepper.name if self._newton else (self._loop or GramStep).name

    @property
    def spare(self) -> int:
        """Idle columns to bear. A Hessian that is rebuilt now and then pays each time for them."""
        return 1000 if self._loop or self._whole.quadratic else 250

    @property
    def alphas_per_pass(self) -> int:
        """More need more idle columns, to cover a longer forecast."""
        is_wide = len(self._whole.scaling.scale) > 50 * (len(self.columns) + 100)
        return (12 if self._loop or self._can_sweep else 8) * (1 + is_wide)

    @property
    def wants_every_column(self) -> bool:
        """Whether they would cost less than finding out which are needed."""
        rows, columns = self._whole.data.matrix.shape
        return bool(self._loop) and columns <= 1000 and rows * columns <= 2e6

    @property
    def nbytes(self) -> int:
        has_gram = self.name not in (CoordinateStep.name, GroupSweeps.name)
        gram = 16 * self._coordinates**2 * has_gram
        copies = self._store.extract, self._loop, self._by_row
        return gram + sum(copy.nbytes for copy in copies if copy)

    def grow(self, new: Integers) -> None:
        self.columns = np.concatenate([self.columns, new])
        alphas, check = self._checked
        gradients = dict(zip(alphas[-12:], check.on(self.columns)[-12:], strict=True))
        self._trail.widen(len(self.columns), gradients)
        dtype = self._precision()
        if dtype is not self._store.dtype:
            self._newton, self._part = None, self._whole
            self._store = Store(self._whole, dtype)
        self._part = self._store.hold(self.columns)
        if not self._widen_loop():
            self._choose_method()

    def _widen_loop(self) -> bool:
        loop, extract = self._loop, self._store.extract
        if loop is None or extract is None:
            return False
        if isinstance(loop, GroupSweeps):
            loop.columns.widen(extract.columns.whole.dense[: len(self.columns)])
            return True
        is_small = self._coordinates <= self._largest_gram
        return is_small and loop.widen(self.columns, extract, self._trail)

    def solve(self, penalty: ElasticNet, limits: list[Limits]) -> tuple[Floats, Integers]:
        """The model and the steps at each of `penalty`'s alphas. It is on `columns`."""
        W = np.empty((len(limits), *self._part.start.shape))
        steps, done = np.empty(len(limits), np.intp), 0
        if self._loop:
            found, taken = self._loop.follow(self._part, self._trail, penalty, limits)
            done = len(found)
            W[:done], steps[:done] = found, taken
            if done < len(limits):
                self._choose_method()
        for i, alpha in list(enumerate(np.ravel(penalty.alpha)))[done:]:
            W[i], steps[i] = self._solve(penalty.at(alpha), limits[i])
        return W, steps

    def _solve(self, penalty: ElasticNet, limits: Limits) -> tuple[Floats, int]:
        alpha, steps = float(penalty.alpha), 0
        while True:
            assert self._newton is not None
            stepper, left = self._newton.stepper, limits._replace(max_iter=limits.max_iter - steps)
            if isinstance(stepper, GramStep) and self._whole.quadratic:
                w, taken = self._solve_on_gram(stepper, penalty, left)
                self._trail.add(alpha, w)
                return w, steps + taken
            reduction = 0.01
            if isinstance(stepper, CoordinateStep):
                # Squared loss's extrapolated gradient is exact, so one step can go all the way.
                stepper.sweeps, reduction = 0, 1e-4 if self._whole.quadratic else reduction
                left = left._replace(max_iter=min(max(_TRIAL_STEPS, steps), left.max_iter))
            elif isinstance(stepper, DiagonalStep):
                left = left._replace(max_iter=min(2 * _TRIAL_STEPS, left.max_iter))
            start = self._trail.start_for(penalty, stepper, reduction)
            last, taken = self._newton.solve(penalty, start, left)
            self._trail.add(alpha, last.at.w, last.at.gradient)
            if isinstance(stepper, CoordinateStep):
                self._most_sweeps = max(self._most_sweeps, stepper.sweeps)
            steps += taken
            if taken < left.max_iter or steps >= limits.max_iter or last.certificate.shortfall <= 1:
                return last.at.w, steps
            self._may_be_diagonal = False
            self._choose_method()

    def check(self, W: Floats, penalty: ElasticNet) -> Check:
        """The gradient on every column, at models on `columns`: exact where `penalty` cares."""
        whole, matrix = self._whole, self._whole.data.matrix
        exact = self._part if self._store.dtype is np.float64 else whole.on(self.columns)
        may_screen = self._is_separable and exact is self._part and self._store.extract is not None
        if may_screen and self._has_dear_products and len(W) > 2:
            check = from_few_products(whole, exact, self.columns, W, penalty)
        elif may_screen and isinstance(matrix, Sparse) and matrix.shape[1] > NARROW:
            self._rare = self._rare or RareColumns(whole, penalty)
            check = self._rare.check(exact, self.columns, W, penalty)
        else:
            check = Check(whole.evaluate(W, through=exact))
        self._trail.pearson = float(np.fmax.reduce(check.at.pearson, initial=self._trail.pearson))
        self._checked = np.ravel(penalty.alpha).tolist(), check
        return check

    def _solve_on_gram(
        self, gram: GramStep, penalty: ElasticNet, limits: Limits
    ) -> tuple[Floats, int]:
        whole = self._whole
        if not gram.covers(np.zeros_like(self._part.start)):
            gram.refresh(self._part.evaluate(self._trail.latest), penalty, precise=True)
        size = float(magnitude(self._part.start, self._part.scaling, whole.null_value))
        slope = whole.at_start.gradient[0, self.columns]
        slope[0] -= whole.start[0, 0]
        w, rounds = gram.active.solve_least_squares(slope, size, penalty, limits)
        return w, int(rounds[0])

    @property
    def _coordinates(self) -> int:
        """About how many coefficients a Gram block would cover."""
        columns, support = len(self.columns), int(np.count_nonzero(self._trail.latest))
        return min(columns * len(self._whole.start), columns + 2 * support)

    @property
    def _has_dear_products(self) -> bool:
        """Whether checks should be screened, which takes an exact copy of the columns."""
        matrix = self._whole.data.matrix
        (rows, width), size = matrix.shape, len(self.columns)
        is_wide = not matrix.is_sparse and matrix.stored > 4e6 and width > max(5 * size, rows)
        return self._is_separable and (matrix.is_implicit or is_wide)

    def _precision(self) -> Any:
        """The type in which to copy the columns, or None to read them in place."""
        matrix, needs_columns = self._whole.data.matrix, self._coordinates > self._largest_gram
        if self._whole.data.is_sharded:
            # A Gram block of squared loss reads each column once, and then needs no rows.
            is_summed = self._whole.quadratic and self._is_separable and not needs_columns
            return None if is_summed else np.float64
        if matrix.is_sparse:
            return np.float64
        rows = matrix.shape[0]
        is_summed = self._whole.quadratic and self._is_separable and not self._loop
        is_screened = self._has_dear_products and rows * len(self.columns) <= 1 << 22
        rough = not (self._exact or is_screened) and (needs_columns or not is_summed)
        # A lasso has at most a coefficient for each row, and groups several.
        reach = min(rows * (1 if self._is_separable else 4), matrix.shape[1])
        dtype = np.float32 if rough and rows * reach > 1 << 21 else np.float64
        # A search holds some 40 numbers for each row besides.
        room = min(allowance(matrix), 1.25 * allowance(matrix) - 320 * rows)
        fits = np.dtype(dtype).itemsize * rows * len(self.columns) <= room
        return dtype if fits or needs_columns else None

    def _choose_method(self) -> None:
        """One of Newton's steppers, from now on."""
        part, extract, self._loop = self._part, self._store.extract, None
        # Coordinate descent would take a pass over the shards for each coordinate.
        is_too_many = part.data.is_sharded and self._coordinates > self._largest_gram
        if is_too_many or not self._is_separable:
            stepper, source = self._newton.stepper if self._newton else None, self._gram_source()
            if not isinstance(stepper, ProjectedStep):
                stepper = ProjectedStep(part, source)
            may_sweep = self._can_sweep and (part.quadratic or len(part.start) == 1)
            stepper.widen(part, source, extract if may_sweep else None)
            self._newton = Newton(part, stepper)
            return
        if self._may_be_diagonal and extract and _seldom_meet(extract):
            self._newton = Newton(part, DiagonalStep(part))
            return
        if extract is not None:
            # One output's Gram block is extended, not rebuilt, and so serves many alphas.
            expected = 1000 * part.evaluation_cost
            if len(part.start) > 1:
                expected = 10 * part.evaluation_cost
            elif extract.is_sparse:
                expected = 350 * extract.product_cost
            by_sweeps = max(expected, 3 * self._most_sweeps * part.evaluation_cost)
            if (
                self._coordinates > self._largest_gram
                or part.block_cost(self._coordinates) > by_sweeps
            ):
                self._newton = Newton(part, CoordinateStep(part, extract))
                return
        if self._newton and isinstance(self._newton.stepper, GramStep):
            self._newton.objective = part
            self._newton.stepper.widen(self._gram_source())
        else:
            self._newton = Newton(part, GramStep(self._gram_source()))

    def _gram_source(self) -> RowObjective:
        """The objective on `columns`, with them stored as suits their Gram matrix."""
        whole, extract, matrix = self._whole, self._store.extract, self._whole.data.matrix
        if not (extract and extract.is_sparse):
            return self._part
        is_thin = extract.stored < 0.3 * extract.shape[0] * extract.shape[1]
        if not (isinstance(matrix, Sparse) and is_thin) or len(whole.start) > 1:
            return whole.on(self.columns)
        self._by_row = ByRow(whole, self.columns, self._by_row)
        return self._by_row


class SummedWorkingSet:
    """The same for squared loss whose rows are already summed, so that there is nothing to copy."""

    name, spare, alphas_per_pass, wants_every_column = GramStep.name, 1000, 8, False

    def __init__(self, whole: Quadratic, penalty: ElasticNet, w: Floats) -> None:
        self._whole, self._square = whole, GrowingSquare()
        self.columns = _first_columns(penalty, w)
        self._active = ActiveSet(
            self._gram(0), w[0, self.columns], whole.scaling.spread[self.columns]
        )

    @property
    def nbytes(self) -> int:
        return 12 * len(self.columns) ** 2

    def grow(self, new: Integers) -> None:
        self.columns = np.concatenate([self.columns, new])
        self._active.grow(self._gram(len(self._active.w)), self._whole.scaling.spread[self.columns])

    def solve(self, penalty: ElasticNet, limits: list[Limits]) -> tuple[Floats, Integers]:
        whole = self._whole
        size = float(magnitude(whole.start, whole.scaling, whole.null_value))
        W, steps = self._active.solve_least_squares(
            whole.slope[0, self.columns], size, penalty, min(limits)
        )
        return W[:, None], steps

    def check(self, W: Floats, penalty: ElasticNet) -> Check:
        full = np.zeros((len(W), *self._whole.start.shape))
        full[..., self.columns] = W
        return Check(self._whole.evaluate(full)._replace(w=W))

    def _gram(self, known: int) -> Floats:
        columns = self.columns
        return self._square.extended(
            known, len(columns), lambda start, stop: self._whole.rows(columns[:stop], start)
        )


def _seldom_meet(extract: Extract) -> bool:
    """If unrelated, their correlations' eigenvalues are within `2 sqrt(columns / rows)` of one."""
    rows, columns = extract.shape
    return extract.stored < 0.02 * rows * columns and rows > 50 * columns


def _first_columns(penalty: ElasticNet, w: Floats) -> Integers:
    return penalty.closed(((penalty.factors == 0) | w.any(axis=0)).nonzero()[0])


def working_set(
    whole: Objective, penalty: ElasticNet, w: Floats, gradient: Floats, exact: bool
) -> WorkingSet | SummedWorkingSet:
    """One that starts from the model `w`, at `penalty`'s alpha, with about this gradient."""
    if isinstance(whole, Quadratic):
        return SummedWorkingSet(whole, penalty, w)
    assert isinstance(whole, RowObjective)
    return WorkingSet(whole, penalty, w, gradient, exact)
