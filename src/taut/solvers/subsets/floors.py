"""Which of several neighbouring subsets deserve an exact fit, from a few steps taken together."""

from typing import NamedTuple

import numpy as np

from taut.arrays import Floats, Integers
from taut.objectives.base import Objective
from taut.penalties import ElasticNet
from taut.solvers.refits import restricted

_STEPS, _MOST_COEFFICIENTS, _MOST_ENTRIES = 4, 500, 4e6
# Once a step promises under `_RATE` of what the last did, `_MARGIN` such promises cover the rest.
_RATE, _MARGIN = 0.25, 10.0


class Trial(NamedTuple):
    """A fit on `columns` is not expected to go below `floor`, even without its bounds."""

    floor: float
    columns: Integers
    # Where its steps have got to, if they were settling.
    w: Floats | None = None


def trials(
    objective: Objective, ridge: ElasticNet, columns: Integers, w: Floats, subsets: list[Integers]
) -> list[Trial]:
    """Newton's steps for all the `subsets`, on the one Hessian at `w`, which is on `columns`."""
    size = len(w) * len(columns)
    unknown = [Trial(-np.inf, subset) for subset in subsets]
    is_dear = size > _MOST_COEFFICIENTS or len(subsets) * size**2 > _MOST_ENTRIES
    if objective.quadratic or len(subsets) == 1 or is_dear:
        return unknown
    union = np.unique(np.concatenate([columns, *subsets]))
    part, ridge = restricted(objective, union), ridge.on(union)
    start = np.zeros((len(w), len(union)))
    start[:, np.searchsorted(union, columns)] = w
    at = part.evaluate(start)
    hessian = part.hessian(at).block(np.arange(start.size))

    # Each subset's places among the flattened coefficients.
    places = np.searchsorted(union, subsets)[:, None] + len(union) * np.arange(len(w))[:, None]
    places, each = places.reshape(len(subsets), -1), np.arange(len(subsets))[:, None]
    l2 = np.tile(ridge.l2[0], len(w))
    # Dependent columns, and the intercepts of a softmax, would leave it singular.
    lift = l2 + 1e-10 * (hessian.diagonal() + hessian.diagonal().mean())
    try:
        inverses = np.linalg.inv((hessian + np.diag(lift))[places[:, :, None], places[:, None]])
    except np.linalg.LinAlgError:
        return unknown

    W = np.zeros((len(subsets), start.size))
    W[each, places] = start.ravel()[places]
    gradient, promises = at.gradient.ravel() + (W - start.ravel()) @ hessian, []
    for step in range(_STEPS):
        if step:
            at = part.evaluate(W.reshape(-1, *start.shape).copy())
            gradient = at.gradient.reshape(W.shape)
        slope = (gradient + l2 * W)[each, places]
        move = (inverses @ slope[..., None])[..., 0]
        promises.append(np.abs(np.einsum("tp,tp->t", slope, move)) / 2)
        W[each, places] -= move
    *_, first, second, last = promises
    floors, blur = at.value + ridge.value(at.w) - _MARGIN * last, 1e-15 * objective.null_value
    # Promises also fall on the way back from an overshoot, but only after they have risen.
    has_settled = (last <= _RATE * second + blur) & (second <= first + blur)
    reached = W[each, places].reshape(len(subsets), len(w), -1)
    return [
        Trial(float(floors[k]), subset, reached[k]) if has_settled[k] else unknown[k]
        for k, subset in enumerate(subsets)
    ]
