"""`solver="auto"`: the method for a problem, from its shape and never from a clock."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from taut.arrays import Floats, Integers
from taut.losses import Loss
from taut.matrices import products
from taut.matrices.base import Matrix, repays_eliminating
from taut.matrices.sharded import Sharded
from taut.methods import GD, SGD
from taut.objectives.base import Objective
from taut.objectives.data import Data
from taut.objectives.quadratic import Quadratic, SparseQuadratic
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet, GroupLasso
from taut.scaled_penalty import penalty_for
from taut.settings import PerColumn
from taut.solvers.base import Limits, PathSolver, allowance
from taut.solvers.direct_path import DirectPath, Proposer
from taut.solvers.each_output import EachOutput
from taut.solvers.eigen import LEAN_ORDER
from taut.solvers.first_order.paths import GradientPath
from taut.solvers.lanczos import Lanczos
from taut.solvers.least_free import LeastFree
from taut.solvers.refits import base_model
from taut.solvers.rotated import RotatedProposer
from taut.solvers.side_by_side import SideBySide
from taut.solvers.small_newton import SmallNewton
from taut.solvers.smooth_path import NewtonPath
from taut.solvers.spectral import ColumnSpectrum, PartialSpectrum, RowSpectrum
from taut.solvers.subsets.path import SubsetPath
from taut.solvers.unpenalised import Unpenalised, can_factor

LARGEST_IMPLICIT_GRAM = 10_000
# Squared-loss ridge on up to this many rows or columns is never left to an iterative method.
_ALWAYS_EXACT = 500
# From this many levels on, eliminating them from a Gram matrix is quicker than factorising them.
_MANY_LEVELS = 2000


@dataclass(frozen=True)
class Job:
    """What is to be solved. `l1_ratio` is None without a penalty; `fits` counts the folds too.

    If it `relearns`, each fold makes its own X.
    """

    data: Data
    loss: Loss
    l1_ratio: float | None
    many_alphas: bool
    fits: int
    limits: Limits
    method: GD | SGD | None = None
    seed: int = 0
    relearns: bool = False
    per_column: PerColumn = field(default_factory=PerColumn)
    scoring: str | None = None
    relax: bool = False
    # The ridge term of an L0 fit; None under any other penalty.
    l2: float | None = None

    @property
    def matrix(self) -> Matrix:
        return self.data.matrix

    @property
    def memory(self) -> float:
        return allowance(self.matrix)

    @property
    def follows_a_path(self) -> bool:
        """Whether each alpha is solved to its optimum, and cheaply from the last one's."""
        method = self.method
        return method is None or (isinstance(method, GD) and not (method.step or method.rounds))

    @property
    def by_gram(self) -> bool:
        """Whether one Gram matrix should stand in for the rows."""
        if self.method:
            # GD's iterates are the same either way, and a search makes thousands.
            return self.follows_a_path and self.many_alphas and self._by_dense_gram
        return self._by_dense_gram or self.by_sparse_gram

    @property
    def by_sparse_gram(self) -> bool:
        """Long tables of categories have too many columns for a dense one, but few pairs meet."""
        (rows, columns), stored = self.matrix.shape, self.matrix.stored
        if (
            not (self.matrix.is_sparse and self.loss.quadratic and self.many_alphas)
            or self._by_dense_gram
        ):
            return False
        if stored > 25 * rows:
            return False
        if self.l1_ratio and self._spares_the_levels_block:
            return True
        # Any other L1 path writes its working set's block out, whatever size that reaches.
        return rows >= 10 * columns and (self.l1_ratio == 0 or columns <= 5000)

    @property
    def _spares_the_levels_block(self) -> bool:
        """Whether a path will eliminate them, and nothing else will write their Gram matrix out."""
        given, matrix = self.per_column, self.matrix
        is_plain = given.bounds is None and given.groups is None and given.factors is None
        if not is_plain or self.relax or self.l2 is not None:
            return False
        return matrix.is_mostly_levels and len(matrix.levels) >= _MANY_LEVELS

    @property
    def _by_dense_gram(self) -> bool:
        rows, columns = self.matrix.shape
        if not self.loss.quadratic:
            return False
        if isinstance(self.matrix, Sharded):
            # One pass, against dozens.
            room = self.matrix.runner.memory / (8 * (4 + 5 * self.fits))
            return columns <= 500 or (columns <= rows and columns**2 <= room)
        if self.matrix.is_implicit and self.matrix.product_cost > self.matrix.stored:
            # Making the rows again for each of many products would cost far more.
            return columns <= min(rows, LARGEST_IMPLICIT_GRAM)
        if self.l1_ratio is None and self.per_column.bounds is None:
            return can_factor(columns, self.data.count, self.memory)
        if columns <= 200:
            return True
        return columns <= rows and self._affords(
            columns, products.gram_cost(self.matrix, columns), 4 + 3 * self.fits
        )

    @property
    def one_at_a_time(self) -> bool:
        """Whether X is so large that only one fold at a time should hold its working copies."""
        matrix = self.matrix
        if self.data.is_sharded:
            return False
        if matrix.is_implicit:
            return matrix.stored > 1e8 and (self.relearns or not (self.by_gram or self.method))
        if self.relearns and matrix.nbytes * (2.5 if self.l1_ratio else 1) * self.fits > 8e8:
            return True
        return not (matrix.is_sparse or self.by_gram or self.method) and matrix.nbytes > 2e8

    @property
    def by_kernel(self) -> bool:
        """Whether ridge should be solved in the span of the rows."""
        rows, columns = self.matrix.shape
        is_at_hand = not (self.matrix.is_implicit or self.data.is_sharded)
        if self.l1_ratio != 0 or columns <= max(rows, 200) or not is_at_hand:
            return False
        # Squares for an eigendecomposition, and for what the allocator holds on to from the folds.
        alone = (4 if rows >= LEAN_ORDER else 6) + 3 * (self.fits > 1)
        copies = alone if self.one_at_a_time else 3 + 0.7 * self.fits
        return rows <= 200 or self._affords(rows, products.kernel_cost(self.matrix), copies)

    @property
    def avoidable_factor_cost(self) -> float:
        """Of one ridge model's exact factor, if conjugate gradients may be tried first; or zero."""
        matrix, given = self.matrix, self.per_column
        is_plain = given.bounds is None and given.factors is None and not self.method
        is_array = not (matrix.is_sparse or matrix.is_implicit or self.data.is_sharded)
        if not (self.loss.quadratic and self.l1_ratio == 0 and is_plain and is_array):
            return 0.0
        if min(matrix.shape) <= _ALWAYS_EXACT or self.limits.tol < 1e-6:
            return 0.0
        if self.by_gram:
            return products.gram_cost(matrix, matrix.shape[1])
        return products.kernel_cost(matrix) if self.by_kernel else 0.0

    def _affords(self, order: int, cost: float, copies: float) -> bool:
        """Whether a factorisation that holds this many squares is the quicker way, and fits."""
        if self.many_alphas and self.l1_ratio == 0:
            cost += 0.1 * order**3
        # About the products that an iterative method would need in its place.
        rival = 20 if self.l1_ratio else 200
        if self.many_alphas and (self.l1_ratio or not self.loss.quadratic):
            rival *= 10
        return (
            cost <= rival * (self.matrix.product_cost + 1e5)
            and 8 * copies * order**2 <= 1.25 * self.memory
        )

    @property
    def solves_outputs_apart(self) -> bool:
        """Whether outputs that share nothing but alpha gain more by that than by shared passes."""
        loss, is_in_memory = self.loss, not self.data.is_sharded
        if self.method or self.l1_ratio is None or self.per_column.groups is not None:
            return False
        if loss.quadratic:
            return self.l1_ratio > 0
        # Huber's outputs each have a threshold of their own.
        is_separable = not (loss.exclusive or loss.has_straights)
        if self.l1_ratio:
            repays = self.matrix.shape[1] > 200 or self.matrix.stored > 50_000
        else:
            repays = self.matrix.shape[1] > 200 and self.matrix.is_sparse
        return is_separable and is_in_memory and repays

    def penalty(self, objective: Objective) -> ElasticNet:
        return penalty_for(objective.scaling, self.l1_ratio, self.per_column)

    def solver(self, objective: Objective) -> PathSolver:
        if self.method:
            return self.first_order(objective)
        penalty = self.penalty(objective)
        if self.l2 is not None:
            return SubsetPath(objective, penalty, self.l2, 2e8 / min(self.fits, 4))
        if self.l1_ratio is None and penalty.is_plain:
            summed = objective if isinstance(objective, Quadratic) else None
            rows = RowObjective(self.loss, self.data, objective.scaling) if summed else objective
            assert isinstance(rows, RowObjective)
            return Unpenalised(rows, self.memory, summed)
        if len(objective.start) > 1 and self.solves_outputs_apart:
            return EachOutput(objective, self.solver, self.memory)
        return LeastFree.around(self._penalised(objective, penalty), penalty)

    def _penalised(self, objective: Objective, penalty: ElasticNet) -> PathSolver:
        if isinstance(objective, RowObjective) and penalty.is_plain and self._by_levels(objective):
            from taut.solvers.level_paths import LevelPath

            return LevelPath(objective, penalty, self.memory)
        # Bounds alone repay an active set only over a path, as it must load Numba.
        is_bounded = self.many_alphas and penalty.box is not None and len(objective.start) == 1
        if not (self.l1_ratio or (is_bounded and type(objective) is Quadratic)):
            return self._smooth(objective, penalty)
        if isinstance(objective, Quadratic) and isinstance(penalty, GroupLasso):
            return self._summed_groups(objective, penalty)
        return _from_the_base(self._sparse(objective, penalty), penalty)

    def _by_levels(self, objective: RowObjective) -> bool:
        # For ridge, conjugate gradients are as quick at one alpha, and Lanczos under squared loss.
        repays = bool(self.l1_ratio) or (self.many_alphas and not objective.quadratic)
        return repays and len(objective.start) == 1 and objective.data.matrix.is_mostly_levels

    def _summed_groups(self, objective: Quadratic, penalty: ElasticNet) -> PathSolver:
        newton = _from_the_base(NewtonPath(objective, penalty, self.memory), penalty)
        # Only a path repays loading Numba, and tight limits are beyond 16 bits.
        if self.many_alphas and self.limits.tol >= 1e-6 and type(objective) is Quadratic:
            from taut.solvers.group_sweeps import GroupSweeps, SummedGroups

            if GroupSweeps.suit(objective, penalty):
                make = partial(SummedGroups, objective, penalty, self.limits)
                return DirectPath([make], newton, penalty)
        return newton

    def _sparse(self, objective: Objective, penalty: ElasticNet) -> PathSolver:
        # Only these need Numba, which is slow to load.
        from taut.solvers.level_paths import SummedLevelPath, levels_in_gram
        from taut.solvers.sparse_path import GramPath, WorkingSetPath

        if isinstance(objective, SparseQuadratic):
            levels = levels_in_gram(objective)
            repays = len(levels) >= _MANY_LEVELS and repays_eliminating(len(levels), self.matrix)
            if repays and penalty.is_plain:
                return SummedLevelPath(objective, penalty, levels)
        elif isinstance(objective, Quadratic):
            return GramPath(objective, penalty)
        return WorkingSetPath(objective, penalty)

    def first_order(
        self, objective: Objective, held_out: Callable[[Floats], Floats] | None = None
    ) -> PathSolver:
        """The solver for `method`. `held_out` scores models for early stopping."""
        method, scale, start = self.method, objective.scaling.scale, objective.start.copy()
        assert method is not None
        if objective.scaling.is_literal:
            start[:] = 0
        # A fold that lacks a class has fewer outputs, and starts from zero.
        if method.start is not None and method.start.size == start[:, 1:].size:
            start[:, 1:] = method.start.reshape(len(start), -1) / np.where(scale, scale, np.inf)[1:]
        penalty = self.penalty(objective)
        common = penalty, penalty.feasible(start), self.memory
        if isinstance(method, GD):
            return GradientPath(objective, *common, method=method)
        from taut.solvers.first_order.stochastic_path import StochasticPath

        assert isinstance(objective, RowObjective)
        return StochasticPath(objective, *common, method=method, seed=self.seed, held_out=held_out)

    def _smooth(self, objective: Objective, penalty: ElasticNet) -> PathSolver:
        newton = NewtonPath(objective, penalty, self.memory)
        factors = self.per_column.factors
        if not penalty.is_plain or (factors is not None and not np.isin(factors, (0, 1)).all()):
            return newton
        if len(free := penalty.free[1:][objective.scaling.spread[penalty.free[1:]] > 0]):
            make = self._proposer_beside(objective, free)
            return DirectPath([make], newton, penalty) if make else newton
        makers = [make] if (make := self._proposer(objective, newton.factored)) else []
        if steps := self._steps_without_a_factor(objective, newton.factored):
            assert isinstance(objective, RowObjective)
            makers.insert(0, partial(SideBySide, objective, penalty, self.limits, steps))
        return DirectPath(makers, newton, penalty) if makers else newton

    def _steps_without_a_factor(self, objective: Objective, factored: bool) -> int:
        """The most that a stack of alphas may take on well-conditioned columns, or else zero."""
        matrix, width = self.matrix, objective.start.shape[1]
        is_array = not (matrix.is_sparse or matrix.is_implicit or self.data.is_sharded)
        is_curved = not (objective.quadratic or objective.has_straights)
        if not (self.many_alphas and is_array and is_curved and len(objective.start) == 1):
            return 0
        step = 6 * matrix.product_cost + 100 * matrix.shape[0] + 2e5
        # Over some eight stacks, what a factor or a rotation and its own steps would cost.
        rival = 4 * products.gram_cost(matrix, width) / 8 + 6 * step
        if self.by_kernel and width > 500:
            rival = (products.kernel_cost(matrix) + 0.15 * matrix.shape[0] ** 3) / 8
            rival += 8 * step * matrix.shape[0] / width
        elif width > 500:
            # One alpha at a time, each with a few passes of its own.
            rival += 20 * objective.evaluation_cost * (1 if factored else 3)
        steps = min(int(2 * rival / step), 60)
        return steps if steps >= 20 else 0

    def _proposer(self, objective: Objective, factored: bool) -> Callable[[], Proposer] | None:
        """What makes a way to ridge's answers that is quicker than Newton's, if there is one."""
        if isinstance(objective, SparseQuadratic):
            return partial(Lanczos, objective, self.limits)
        if isinstance(objective, Quadratic):
            return partial(ColumnSpectrum, objective) if self.many_alphas else None
        assert isinstance(objective, RowObjective)
        if SmallNewton.suits(objective):
            return partial(SmallNewton, objective, self.penalty(objective), self.limits)
        is_wide = self.by_kernel and 2 * self.matrix.shape[1] > 3 * self.matrix.shape[0]
        if self.many_alphas and SideBySide.suits(objective) and not is_wide:
            return partial(SideBySide, objective, self.penalty(objective), self.limits)
        may_ascend = not factored and self.loss.is_bounded and self._by_dual_ascent(objective)
        if self.by_kernel and (objective.quadratic or self.many_alphas or not may_ascend):
            return self._by_rows(objective, np.empty(0, np.intp))
        if objective.quadratic and self.many_alphas:
            return partial(Lanczos, objective, self.limits)
        if may_ascend:
            from taut.solvers.dual_ascent import DualAscent

            return partial(DualAscent, objective, self.limits)
        return None

    def _proposer_beside(
        self, objective: Objective, free: Integers
    ) -> Callable[[], Proposer] | None:
        """The same where some columns are `free` of the penalty."""
        if isinstance(objective, Quadratic):
            repays = self.many_alphas and not isinstance(objective, SparseQuadratic)
            return partial(PartialSpectrum, objective, free) if repays else None
        assert isinstance(objective, RowObjective)
        is_few = 2 * len(free) < objective.data.count
        return self._by_rows(objective, free) if self.by_kernel and is_few else None

    def _by_rows(self, objective: RowObjective, free: Integers) -> Callable[[], Proposer]:
        if objective.quadratic:
            return partial(RowSpectrum, objective, free)
        return partial(RotatedProposer, objective, free, self.limits, self.memory / self.fits)

    def _by_dual_ascent(self, objective: Objective) -> bool:
        rows, columns = self.matrix.shape
        absorbs_shifts = objective.scaling.scale[0] or not objective.scaling.shift.any()
        return bool(
            self.matrix.is_sparse
            and not self.data.is_sharded
            and columns >= rows
            and (len(objective.start) == 1 or self.loss.exclusive)
            and absorbs_shifts
        )


def _from_the_base[Solver: PathSolver](solver: Solver, penalty: ElasticNet) -> Solver:
    """Free columns and bounds make a path begin elsewhere than at the intercept alone."""
    if len(penalty.free) > 1 or penalty.box is not None:
        base = base_model(solver.objective, penalty)
        solver.restart(float(penalty.dual_norm(base.gradient)), base.w)
    return solver
