"""Ridge on wide sparse data by dual coordinate ascent: one row at a time, in random order.

A sweep costs one Hessian product, and gains as much as about ten steps of conjugate gradients,
because a few large eigenvalues do not slow it.
"""

from itertools import takewhile

import numpy as np

from taut import parallel
from taut.arrays import Floats, Integers
from taut.losses.loops import slope_of
from taut.matrices import vectors
from taut.matrices.lanes import LANES
from taut.matrices.sparse import Sparse
from taut.matrices.sweeps import dual_sweep
from taut.objectives.rows import RowObjective
from taut.solvers.base import Limits

_MOST_SWEEPS = 40
# `unsettled` is twice the certificate's gap as it was a sweep ago, and so may be this far above the
# goal, which is a hundredth of the gap allowed.
_LEEWAY = 300
# From an alpha this near, Newton's method extrapolates a smooth loss in fewer passes.
_CLOSE = 0.7
# It stops if its rate over four sweeps would leave it this far above the goal.
_HOPELESS = 1000
_ROWS_PER_CALL = 1 << 18


class DualAscent:
    """The intercept is one more column, whose penalty is centred anew after every sweep."""

    name = "dual coordinate ascent"

    def __init__(self, objective: RowObjective, limits: Limits) -> None:
        assert isinstance(objective.data.matrix, Sparse)
        rows = objective.data.matrix.by_row
        self._objective, self._rows, self._limits = objective, rows, limits
        data, scale = objective.data, objective.scaling.scale
        squares = scale[1:] ** 2
        # Columns that are constant get a share too, which the intercept takes back.
        self._scales = squares[:0] if np.isin(squares, (0, 1)).all() else squares
        lengths = vectors.square_dots(
            rows, (squares if len(self._scales) else np.ones_like(squares))[None]
        )[0]
        outputs, width = objective.start.shape
        offset = np.zeros(data.targets.shape) if data.offset is None else data.offset
        target = data.targets[0] if outputs == 1 else data.targets.argmax(axis=0)
        self._terms: Floats = np.column_stack(
            [target, data.weights, lengths, np.ascontiguousarray(offset.T)]
        )
        self._intercept_scale = float(scale[0] * 0.1 * (lengths @ data.weights))
        self._duals = np.zeros((len(lengths), outputs))
        # Columns by outputs, with room for whole registers of classes.
        padded = outputs + -outputs % LANES if outputs > 1 else 1
        self._room = vectors.aligned(1, width * padded, np.float64)[0, : width * padded]
        self._room[:] = 0
        self._raw = self._room.reshape(width, padded)[:, :outputs]
        self._raw[0] = objective.start[:, 0]
        self._alpha = np.inf
        self._random = np.random.default_rng(0)

    def propose(self, alphas: Floats) -> Floats:
        """It stops short at an alpha close to the last, and is then not asked again."""
        self.has_settled = True
        nearest = 1.0 if self._objective.loss.has_jumps else _CLOSE
        far = takewhile(lambda alpha: alpha < nearest * self._alpha, alphas)
        return np.array([self._ascend(alpha) for alpha in far])

    def _ascend(self, alpha: float) -> Floats:
        objective, data, scaling = self._objective, self._objective.data, self._objective.scaling
        # Shrinking the duals with alpha keeps the model where it was.
        self._duals *= alpha / self._alpha
        self._alpha, self._terms[:, 1] = alpha, data.weights / alpha
        goal = (0.01 if self._limits.is_rough else 1e-4) * self._limits.tol * objective.null_value
        moved, history = 0.0, []
        for left in reversed(range(_MOST_SWEEPS)):
            # Most rows' changes are far below the mean, and making one costs as much as finding it.
            least = 0.08 * moved / (alpha * data.count)
            order, sums = self._random.permutation(data.weighted_rows), np.zeros(2)
            for start in range(0, len(order), _ROWS_PER_CALL):
                parallel.stop_if_cancelled()
                sums += self._sweep(order[start : start + _ROWS_PER_CALL], least)
            data.tally.passes.append(1.0)
            moved, unsettled = alpha * sums
            # At a small alpha the dual settles long before the primal's gradient can certify it.
            if moved <= goal and (self._limits.is_rough or unsettled <= _LEEWAY * goal):
                break
            history.append(moved)
            if not left or _creeps(history, left, goal):
                self.has_settled = False
                break
            # Moving the intercept's centre to where it is moves it as far again.
            self._raw[0] -= self._intercept_scale * (self._terms[:, 1] @ self._duals)
        w = np.divide(self._raw.T, np.where(scaling.scale > 0, scaling.scale, np.inf), order="C")
        w[:, 0] = scaling.scale[0] * (self._raw[0] + scaling.shift @ self._raw)
        return np.asarray(w)

    def _sweep(self, order: Integers, least: float) -> tuple[float, float]:
        loss, common = self._objective.loss, (self._terms, self._scales)
        rest = self._intercept_scale, least
        if loss.exclusive:
            from taut.matrices.class_sweep import class_sweep

            raw = self._room.reshape(len(self._raw), -1)
            scratch = np.zeros((6, raw.shape[1]))
            return class_sweep(self._rows, order, *common, self._duals, raw, *rest, scratch)
        slope = slope_of(loss), float(loss.parameters(1)[0])
        return dual_sweep(
            self._rows, order, *slope, *common, self._duals.ravel(), self._room, *rest
        )


def _creeps(moves: list[float], sweeps_left: int, goal: float) -> bool:
    """A few columns in large units cause this, and do not hinder Newton's method."""
    if len(moves) <= 6:
        return False
    return bool(moves[-1] * min(moves[-1] / moves[-5], 1) ** (sweeps_left / 4) > _HOPELESS * goal)
