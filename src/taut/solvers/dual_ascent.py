"""Ridge on wide sparse data by dual coordinate ascent: one row at a time, in random order.

A sweep costs one Hessian product, and gains as much as about ten steps of conjugate gradients,
because a few large eigenvalues do not slow it.
"""

import numpy as np

from taut import parallel
from taut.arrays import Floats
from taut.losses.loops import slope_of
from taut.matrices import vectors
from taut.matrices.sparse import Sparse
from taut.matrices.sweeps import dual_sweep
from taut.objectives.rows import RowObjective
from taut.solvers.base import Limits

_MOST_SWEEPS = 40
# `unsettled` is twice the certificate's gap as it was a sweep ago, and so may be this far above the
# goal, which is a hundredth of the gap allowed.
_LEEWAY = 300
_ROWS_PER_CALL = 1 << 18


class DualAscent:
    """The intercept is one more column, whose penalty is centred anew after every sweep."""

    name = "dual coordinate ascent"

    def __init__(self, objective: RowObjective, limits: Limits) -> None:
        assert isinstance(objective.data.matrix, Sparse)
        rows = objective.data.matrix.by_row
        self._objective, self._rows, self._limits = objective, rows, limits
        self._slope = slope_of(objective.loss)
        data, scale = objective.data, objective.scaling.scale
        squares = scale[1:] ** 2
        # Columns that are constant get a share too, which the intercept takes back.
        self._scales = squares[:0] if np.isin(squares, (0, 1)).all() else squares
        lengths = vectors.square_dots(
            rows, (squares if len(self._scales) else np.ones_like(squares))[None]
        )[0]
        offset = np.zeros_like(lengths) if data.offset is None else data.offset[0]
        self._terms = np.column_stack([data.targets[0], data.weights, lengths, offset])
        self._parameter = float(objective.loss.parameters(1)[0])
        self._intercept_scale = float(scale[0] * 0.1 * (lengths @ data.weights))
        self._duals, self._raw = np.zeros(len(lengths)), objective.start[0].copy()
        self._alpha = np.inf
        self._random = np.random.default_rng(0)

    def propose(self, alphas: Floats) -> Floats:
        self.has_settled = True
        return np.array([self._ascend(alpha) for alpha in alphas])

    def _ascend(self, alpha: float) -> Floats:
        objective, data, scaling = self._objective, self._objective.data, self._objective.scaling
        # Shrinking the duals with alpha keeps the model where it was.
        self._duals *= alpha / self._alpha
        self._alpha, self._terms[:, 1] = alpha, data.weights / alpha
        goal = (0.01 if self._limits.is_rough else 1e-4) * self._limits.tol * objective.null_value
        moved = 0.0
        for _ in range(_MOST_SWEEPS):
            # Most rows' changes are far below the mean, and making one costs as much as finding it.
            least = 0.08 * moved / (alpha * data.count)
            order, sums = self._random.permutation(data.weighted_rows), np.zeros(2)
            for start in range(0, len(order), _ROWS_PER_CALL):
                parallel.stop_if_cancelled()
                sums += dual_sweep(
                    self._rows,
                    order[start : start + _ROWS_PER_CALL],
                    self._slope,
                    self._parameter,
                    self._terms,
                    self._scales,
                    self._duals,
                    self._raw,
                    self._intercept_scale,
                    least,
                )
            data.tally.passes.append(1.0)
            moved, unsettled = alpha * sums
            # At a small alpha the dual settles long before the primal's gradient can certify it.
            if moved <= goal and (self._limits.is_rough or unsettled <= _LEEWAY * goal):
                break
            # Moving the intercept's centre to where it is moves it as far again.
            self._raw[0] -= self._intercept_scale * (self._duals @ self._terms[:, 1])
        else:
            self.has_settled = False
        w = self._raw / np.where(scaling.scale > 0, scaling.scale, np.inf)
        w[0] = scaling.scale[0] * (self._raw[0] + self._raw @ scaling.shift)
        return np.asarray(w[None])
