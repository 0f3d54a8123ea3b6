"""Huber's threshold, from the residuals of a fit that is itself robust."""

from dataclasses import replace

import numpy as np

from taut.arrays import Floats
from taut.losses.huber import Huber, medians
from taut.objectives.data import Data
from taut.objectives.rows import RowObjective
from taut.objectives.scaling import Scaling
from taut.penalties import ElasticNet
from taut.shards.medians import sharded_medians
from taut.shards.values import gathered, is_sharded
from taut.solvers.base import Limits, allowance
from taut.solvers.smooth_path import NewtonPath

# This many standard deviations lose 5% of least squares' efficiency on Gaussian noise.
_DEVIATIONS = 1.345
_DEVIATIONS_PER_MEDIAN = 1.482602218505602


def huber_thresholds(data: Data, scaling: Scaling) -> Floats:
    """Each output's is what it would have alone. `scaling` must standardise."""
    outputs = (replace(data, targets=data.targets[k : k + 1]) for k in range(len(data.targets)))
    return np.concatenate([_threshold(one, scaling) for one in outputs])


def _threshold(data: Data, scaling: Scaling) -> Floats:
    """Fit and measure by turns until the scale settles."""
    ridge = ElasticNet(1.0, 0.0, np.append(0.0, np.ones(len(scaling.scale) - 1)))
    thresholds, w = _from_residuals(data.targets, data.weights, floor=np.zeros(1)), None
    floor = 1e-6 * thresholds
    columns = int(np.count_nonzero(scaling.scale[1:]))
    rows = _distinct_rows(data, scaling, float(thresholds[0]), enough=3 * columns + 1)
    # With few rows to spare, ridge keeps the pilot's freedom under a quarter of them.
    alpha = np.array([1e-9 if rows >= 3 * columns else 4 * columns / rows])
    objective = None
    for _ in range(50):
        # A first step is fully damped: reweighted least squares, which cannot overshoot.
        objective = RowObjective(Huber(thresholds), data, scaling, like=objective)
        solver = NewtonPath(objective, ridge, allowance(data.matrix), only_ends=False)
        solver.restart(alpha[0], objective.start if w is None else w)
        w = next(solver.solve(alpha, Limits(1e-4, 1))).w[0]
        eta = data.etas(objective.raw(w))
        thresholds, last = _from_residuals(data.targets - eta, data.weights, floor), thresholds
        if np.allclose(thresholds, last, rtol=1e-3, atol=0):
            break
    return thresholds


def _distinct_rows(data: Data, scaling: Scaling, unit: float, enough: int) -> int:
    """Exact up to `enough`, by a random projection. A copy of a row is only a weight."""
    direction = np.random.default_rng(0).normal(size=(1, len(scaling.scale)))
    rows = data.predictions(scaling.raw(direction)), data.targets, data.weights
    return len(_distinct(np.concatenate(gathered(_marks, *rows, unit, enough))))


def _marks(projected: Floats, y: Floats, weights: Floats, unit: float, enough: int) -> Floats:
    return _distinct((projected[0] + y[0] / unit)[weights > 0])[:enough]


def _distinct(values: Floats) -> Floats:
    """Ascending, and as far as rounding can tell."""
    values = np.sort(values)
    return np.asarray(values[np.diff(values, prepend=-np.inf) > 1e-10 * (1 + np.abs(values))])


def _from_residuals(residuals: Floats, weights: Floats, floor: Floats) -> Floats:
    middle = sharded_medians if is_sharded(weights) else medians
    apart = np.abs(residuals - middle(residuals, weights)[:, None])
    scale = _DEVIATIONS_PER_MEDIAN * middle(apart, weights)
    # Where over half of the values are alike, the median says nothing of the rest.
    if not floor.any():
        scale = np.where(scale > 0, scale, apart @ weights + (apart.sum(axis=1) == 0))
    return np.asarray(np.maximum(_DEVIATIONS * scale, floor))
