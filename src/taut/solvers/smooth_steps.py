"""Newton steps under a ridge penalty: by a Cholesky factor, or by conjugate gradients."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import lapack

from taut import parallel
from taut.arrays import Floats
from taut.objectives.base import Evaluation, Hessian, Objective
from taut.objectives.rows import DataHessian, RowObjective
from taut.objectives.thinning import first_hessian
from taut.penalties import ElasticNet
from taut.shards.values import is_sharded
from taut.solvers.base import allowance
from taut.solvers.class_blocks import ClassBlocks, between_classes
from taut.solvers.eigen import damped_factor

if TYPE_CHECKING:
    from taut.objectives.coarse import CoarseRows

_MOST_PRODUCTS = 500
# The entries of X from which a 16-bit copy repays loading its kernels.
_WORTH_ROUNDING = 500_000


def hessian_precision(objective: Objective, coordinates: int, precise: bool) -> Any:
    """A Hessian that only proposes steps can be multiplied in single precision, where that pays."""
    if precise or objective.quadratic or objective.block_cost(coordinates) <= 1e6:
        return np.float64
    return np.float32 if objective.scaling.suits_single else np.float64


def lifted(rows: Floats, dtype: Any) -> Floats:
    """Raise the diagonal of a Hessian's last rows above rounding, to keep it definite."""
    count, size = rows.shape
    if dtype is not np.float64:
        rows[np.arange(count), np.arange(size - count, size)] *= 1 + 20 * float(np.finfo(dtype).eps)
    return rows


class CholeskyStep:
    """For few columns. The outputs of a quadratic loss share one factor."""

    name = "cholesky"

    def __init__(self, objective: Objective, thin: Objective | None = None) -> None:
        """`thin` is the same on fewer rows, whose Hessians serve until a precise one is needed."""
        self._objective, self._thin = objective, thin
        self._thin_at: Floats | float = np.inf
        self._coupled = 1 if objective.quadratic else len(objective.start)
        self._live = objective.scaling.live(self._coupled)
        self._columns = self._live % objective.start.shape[1]
        self._least = 1e-6 * objective.scaling.spread[self._columns] ** 2
        self._hessian: Floats | None = None
        self._alpha = np.inf
        self.refresh_cost = (
            0.0 if objective.quadratic else objective.block_cost(len(self._live)) / 2
        )

    def covers(self, subgradient: Floats) -> bool:
        return self._hessian is not None

    def refresh(self, at: Evaluation, penalty: ElasticNet, precise: bool) -> None:
        if self._hessian is None or not self._objective.quadratic:
            # Near where they were last measured, the same few rows would say the same.
            is_far = self._thin and np.linalg.norm(at.w - self._thin_at) > 0.02 * np.linalg.norm(
                at.w
            )
            thin = self._thin if is_far and not precise else None
            source, self._thin_at = thin or self._objective, at.w
            dtype = hessian_precision(source, len(self._live), precise)
            is_first = self._hessian is None and not (thin or precise or source.has_straights)
            block = first_hessian(source, at, self._live, dtype) if is_first else None
            if block is None:
                hessian = source.hessian(source.evaluate(at.w) if thin else at)
                block = hessian.block(self._live, dtype)
            self._hessian = lifted(block, dtype)
            self._alpha = np.inf

    def step(self, w: Floats, gradient: Floats, penalty: ElasticNet, reduction: float) -> Floats:
        return w - self.solve(gradient + penalty.l2 * w, penalty)

    def solve(self, slopes: Floats, penalty: ElasticNet) -> Floats:
        """With the Hessian of loss and penalty, over any leading axes."""
        stretch = 1.7 if len(self._live) > 300 and self.refresh_cost else 1.0
        if not penalty.alpha <= self._alpha <= stretch * penalty.alpha:
            self._factorise(penalty)
        flat = slopes.reshape(-1, self._coupled * slopes.shape[-1])
        moves = np.zeros(flat.shape)
        if len(self._live):
            moves[:, self._live] = lapack.dpotrs(self._upper, flat.take(self._live, 1).T)[0].T
        return moves.reshape(slopes.shape)

    def _factorise(self, penalty: ElasticNet) -> None:
        assert self._hessian is not None
        ridge = penalty.l2.take(self._columns)
        lift = np.maximum(self._hessian.diagonal(), self._least)
        # Softmax intercepts, and dependent columns under a tiny alpha, leave it singular.
        least = 1e-14 if self._coupled == 1 else 1e-10
        self._upper = damped_factor(self._hessian, ridge, lift, least)
        self._alpha = float(penalty.alpha)


class ConjugateGradientStep:
    """For many columns: it needs only products with the Hessian, and those need few digits."""

    name = "conjugate gradients"
    refresh_cost = 0.0
    _hessian: Hessian
    _times: Callable[[Floats], Floats]

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._coarse: CoarseRows | None = None
        self._diagonal: Floats | None = None
        self._measured_at: Any = np.inf
        self._blocks, self._is_reusable = ClassBlocks(), False
        self.products_left = np.inf

    def covers(self, subgradient: Floats) -> bool:
        return self._is_reusable

    def refresh(self, at: Evaluation, penalty: ElasticNet, precise: bool) -> None:
        objective = self._objective
        self._hessian = objective.hessian(at)
        self._is_reusable = isinstance(objective, RowObjective) and not objective.loss.has_jumps
        self._times = self._hessian.times
        # A diagonal is only a guide, so one that takes a pass is kept while eta stays near.
        is_dear = isinstance(self._hessian, DataHessian) and self._hessian.has_dear_diagonal
        if not is_dear or is_sharded(at.eta) or not np.abs(at.eta - self._measured_at).max() < 0.3:
            self._diagonal, self._measured_at = None, at.eta
        if not (isinstance(self._hessian, DataHessian) and isinstance(objective, RowObjective)):
            return
        if not precise:
            self._times = self._rough_product(objective, self._hessian)
        if not objective.quadratic:
            self._blocks.refresh(objective, self._hessian, at.w, penalty)

    def _rough_product(
        self, objective: RowObjective, hessian: DataHessian
    ) -> Callable[[Floats], Floats]:
        matrix, per_row = objective.data.matrix, hessian.per_row
        is_whole = not (matrix.is_sparse or objective.data.is_sharded or objective.is_partial)
        fits = _WORTH_ROUNDING <= matrix.stored <= allowance(matrix) / 2
        if is_whole and fits and (len(objective.start) == 1 or objective.loss.exclusive):
            from taut.objectives.coarse import CoarseRows
            from taut.objectives.coarse_classes import softmax_hessian

            self._coarse = self._coarse or CoarseRows(objective)
            if per_row.coupling is None:
                return self._coarse.hessian(per_row.diagonal[0])
            if times := softmax_hessian(self._coarse, hessian, objective.row_sizes):
                return times
        return DataHessian(objective.in_single, per_row).times

    def step(self, w: Floats, gradient: Floats, penalty: ElasticNet, reduction: float) -> Floats:
        scales = self._blocks.solve
        if scales is None:
            if self._diagonal is None:
                self._diagonal = self._hessian.diagonal()
            diagonal = self._diagonal + penalty.l2
            scales = partial(np.multiply, 1 / np.where(diagonal > 0, diagonal, np.inf))
        if isinstance(self._objective, RowObjective) and self._objective.loss.exclusive:
            scales = between_classes(scales, penalty.l2[0])

        def times(v: Floats) -> Floats:
            self._blocks.age += 1
            self.products_left -= 1
            return self._times(v) + penalty.l2 * v

        slope = gradient + penalty.l2 * w
        if not self._objective.quadratic:
            # A Newton step's model is worth no more.
            reduction = max(reduction, 0.2)
        limit = int(np.clip(self.products_left, 10, _MOST_PRODUCTS))
        # Whatever the units of y, directions must be within the range of single precision.
        size = np.abs(slope).max() or 1.0
        return w - size * conjugate_gradients(times, slope / size, scales, reduction, limit)


class PatientStep:
    """Conjugate gradients, until their products would have paid for a factor.

    A path needs a new factor now and then, so each further alpha earns `more` products.
    """

    def __init__(self, objective: Objective, products: float, more: float) -> None:
        self._objective, self._first = objective, ConjugateGradientStep(objective)
        self._first.products_left = self._most = products
        self._more, self._alpha = more, np.inf
        self._current: ConjugateGradientStep | CholeskyStep = self._first
        self.name = self._first.name

    @property
    def refresh_cost(self) -> float:
        return self._current.refresh_cost

    def covers(self, subgradient: Floats) -> bool:
        return self._current.covers(subgradient)

    def refresh(self, at: Evaluation, penalty: ElasticNet, precise: bool) -> None:
        if penalty.alpha != self._alpha:
            self._first.products_left = min(self._first.products_left + self._more, self._most)
            self._alpha = float(penalty.alpha)
        if self._current is self._first and self._first.products_left <= 0:
            self._current, self.name = CholeskyStep(self._objective), CholeskyStep.name
        self._current.refresh(at, penalty, precise)

    def step(self, w: Floats, gradient: Floats, penalty: ElasticNet, reduction: float) -> Floats:
        return self._current.step(w, gradient, penalty, reduction)


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    right: Floats,
    scales: Floats | Callable[[Floats], Floats],
    reduction: float,
    limit: int = _MOST_PRODUCTS,
) -> Floats:
    """Solve `times(x) = right` with a preconditioner or its diagonal, whose zeros `x` keeps."""
    precondition = scales if callable(scales) else partial(np.multiply, scales)
    x, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    size = np.vdot(residual, direction)
    goal = reduction**2 * size
    for _ in range(limit):
        if size <= goal:
            break
        parallel.stop_if_cancelled()
        image = times(direction)
        curvature = np.vdot(direction, image)
        # A row without weight can overflow single precision, and so give a NaN.
        if not curvature > 0:
            break
        length = float(size / curvature)
        x += length * direction
        residual -= length * image
        scaled = precondition(residual)
        size, previous = np.vdot(residual, scaled), size
        direction *= size / previous
        direction += scaled
    return x
