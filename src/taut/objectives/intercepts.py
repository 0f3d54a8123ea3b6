"""The best intercepts: alone, or beside coefficients that stay as they are."""

import numpy as np
from scipy.linalg import lapack

from taut.arrays import Floats
from taut.losses import Loss, RowHessian
from taut.objectives.data import Data
from taut.shards.values import summed

# Over such a change in eta, a likelihood's curvature changes by about as small a share.
_TRUSTED = 0.1


def null_model(loss: Loss, data: Data, has_intercept: bool) -> tuple[Floats, float]:
    """Its intercepts and its mean loss. Where there is no closed form, Newton's method finds it."""
    rows = loss, data.targets, data.weights, data.offset
    intercepts = np.zeros(len(data.targets))
    if has_intercept:
        intercepts = loss.null_intercept(*data.typical_targets)
    if has_intercept and data.offset is not None:
        # A huge offset may rule a class out, but never on that class's own rows.
        own = data.targets * data.weights if loss.exclusive else data.weights
        intercepts = intercepts - (data.offset * own).sum(axis=-1) / own.sum(axis=-1)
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
    return (intercept_hessian(loss.hessian(y, _eta(y, offset, intercepts)), weights),)


def intercept_hessian(per_row: RowHessian, weights: Floats) -> Floats:
    """The intercepts' Hessian, over any leading axes.

    Softmax has no slope along moving them all alike, so curving that way too changes no step.
    """
    diagonal, coupling = per_row
    identity = np.eye(diagonal.shape[-2])
    if coupling is None:
        return np.asarray((diagonal @ weights)[..., None] * identity)
    # A class's own curvature is summed from the others', which keep their digits.
    mixed = (diagonal * weights) @ coupling.mT * (1 - identity)
    own = mixed.sum(axis=-1, keepdims=True)
    return np.asarray(own * identity - mixed + own.mean(axis=-2, keepdims=True) / len(identity))


def settle(loss: Loss, data: Data, raw: Floats, eta: Floats, unit: float) -> Floats:
    """Newton's step for the intercepts alone, if it is short enough to trust; or else zeros.

    `eta`, whose `unit` is given, is set to the predictions after it. For rows in memory.
    """

    def sums(rows: slice) -> tuple[Floats, Floats]:
        y, weights = data.targets[:, rows], data.weights[rows]
        eta[:, rows] = own = data.eta(raw, rows)
        per_row = loss.hessian(y, own)
        hessian, shares = intercept_hessian(per_row, weights), per_row.coupling
        if shares is None:
            return loss.terms(y, own).gradient @ weights, hessian
        wrong = np.where(y, 0, shares)
        return wrong @ weights - y @ (weights * wrong.sum(axis=0)), hessian

    slope, hessian = data.total(sums, len(raw), share=0.5)
    *_, step, failed = lapack.dposv(hessian, -slope)
    if failed or not np.abs(step).max() < _TRUSTED * unit:
        return np.zeros(len(raw))
    eta += step[:, None]
    return np.asarray(step)
