"""The model with an intercept alone."""

import numpy as np

from taut.arrays import Floats
from taut.losses import Loss
from taut.objectives.data import Data
from taut.shards.values import summed


def null_model(loss: Loss, data: Data, has_intercept: bool) -> tuple[Floats, float]:
    """Its intercepts and its mean loss. Where there is no closed form, Newton's method finds it."""
    rows = loss, data.targets, data.weights, data.offset
    intercepts = np.zeros(len(data.targets))
    if has_intercept:
        intercepts = loss.null_intercept(*data.typical_targets)
    if has_intercept and data.offset is not None:
        intercepts = intercepts - data.offset @ data.weights
    value, slope = summed(_value_and_slope, *rows, intercepts)
    is_open = (
        has_intercept
        and np.isfinite(value)
        and (data.offset is not None or not loss.has_exact_intercept)
    )
    for _ in range(200 * bool(is_open)):
        (hessian,) = summed(_hessian, *rows, intercepts)
        move = np.linalg.lstsq(hessian, slope, rcond=1e-12)[0]
        # Values run out of digits before slopes do.
        for length in 0.5 ** np.arange(60):
            trial = summed(_value_and_slope, *rows, intercepts - length * move)
            flatter = np.abs(trial[1]).max() < 0.9 * np.abs(slope).max()
            if trial[0] < value * (1 - 1e-13) or (flatter and trial[0] <= value * (1 + 1e-13)):
                break
            if length * slope @ move < 1e-15 * value:
                return intercepts, float(value)
        else:
            break
        intercepts, (value, slope) = intercepts - length * move, trial
    return intercepts, float(value)


def _eta(y: Floats, offset: Floats | None, intercepts: Floats) -> Floats:
    return intercepts[:, None] + (np.zeros(y.shape[1]) if offset is None else offset)


def _value_and_slope(
    loss: Loss, y: Floats, weights: Floats, offset: Floats | None, intercepts: Floats
) -> tuple[Floats, Floats]:
    value, gradient, _ = loss.terms(y, _eta(y, offset, intercepts))
    return value @ weights, gradient @ weights


def _hessian(
    loss: Loss, y: Floats, weights: Floats, offset: Floats | None, intercepts: Floats
) -> tuple[Floats]:
    diagonal, coupling = loss.hessian(y, _eta(y, offset, intercepts))
    hessian = np.diag(diagonal @ weights)
    return (hessian if coupling is None else hessian - (diagonal * weights) @ coupling.T,)
