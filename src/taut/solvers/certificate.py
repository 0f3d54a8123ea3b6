"""How far a model is from the optimum, from one evaluation.

With `r` the rows' loss gradients, `g = X' r` and the dual point `s r`, the duality gap is

    [loss(eta) + loss*(s r) - s r . eta]  +  [penalty(w) + penalty*(-s g) + s g . w].

The first bracket is at most `(1 - s) * loss`, by convexity of `loss*`, and at most
`(1 - s)**2 * pearson`. Both come from the pass that gave `g`, so a certificate costs no other.

A dual point must also have no gradient on free columns. Solvers drive that towards zero with the
rest, and what remains is charged at first order, over a generous distance to the optimum.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from taut import parallel
from taut.arrays import EVERY, Booleans, Floats
from taut.matrices.base import in_cache
from taut.objectives.base import Evaluation, Objective
from taut.objectives.rows import RowObjective
from taut.objectives.scaling import Scaling
from taut.objectives.sums import weighted_terms
from taut.penalties import ElasticNet
from taut.solvers.base import Limits

# A gradient of this size, in units of its column and of the predictions, is rounding error.
ROUNDING = 1e-14
# Large effects that cancel raise rounding error. Past this factor, a poor model could hide in it.
_MOST_CANCELLATION = 100
_TINY = 1e-150


class Certificate(NamedTuple):
    """`shortfall` is the factor by which the error must still fall: at most one, when certified.

    `noise` is the largest violation of optimality as a multiple of rounding error.
    """

    objective: Floats
    gap: Floats
    shortfall: Floats
    noise: Floats
    subgradient: Floats


def magnitude(w: Floats, scaling: Scaling, null_value: float) -> Floats:
    """The size of the numbers that are summed to make predictions and residuals."""
    effects = w * scaling.spread
    return np.asarray(np.sqrt(2 * null_value + _inner(effects, effects)) + _TINY)


def _inner(left: Floats, right: Floats) -> Any:
    """For each model."""
    flat = (*left.shape[:-2], left.shape[-2] * left.shape[-1])
    return np.vecdot(left.reshape(flat), right.reshape(flat))


def blur_of(size: float, objective: Objective) -> float:
    """A change in the objective that may be rounding error, at a model of this `magnitude`."""
    if objective.has_straights:
        # Rounding in a prediction counts by the slope, which the threshold holds down.
        return 1e-13 * size * float(np.sqrt(2 * objective.null_value))
    if objective.has_units:
        return 1e-13 * size**2
    # A likelihood's slope is at most its value, which is tiny when one class has all the weight.
    return 1e-13 * min(size, 100) * objective.null_value + 4e-15 * objective.curvature


def certify(
    at: Evaluation, penalty: ElasticNet, scaling: Scaling, null_value: float, limits: Limits
) -> Certificate:
    w, gradient, free = at.w, penalty.unabsorbed(at.w, at.gradient), penalty.free
    penalty_value = penalty.value(w)
    objective = at.value + penalty_value
    free_gradient, free_w = gradient.take(free, -1), w.take(free, -1)
    distance = np.abs(free_w) + math.sqrt(2 * null_value) * scaling.per_spread[free]
    gap = penalty_value + _inner(np.abs(free_gradient), distance)
    penalised = _inner(gradient, w) - _inner(free_gradient, free_w)
    if penalty.l1_ratio < 1:
        gap += penalised + penalty.conjugate(gradient)
    else:
        # Its conjugate is zero where the dual norm is at most one, and infinite elsewhere.
        shrinkage = 1 / np.maximum(penalty.dual_norm(gradient), 1)
        lost = 1 - shrinkage
        gap += shrinkage * penalised + lost * np.minimum(at.value, lost * at.pearson)
    gap = np.minimum(np.maximum(gap, 0), objective)

    subgradient = penalty.least_subgradient(w, at.gradient)
    violation = np.abs(subgradient)
    noise = (violation * scaling.per_spread).max(axis=(-2, -1))
    largest = _MOST_CANCELLATION * math.sqrt(2 * null_value) + _TINY
    noise = noise / (ROUNDING * np.minimum(magnitude(w, scaling, null_value), largest))
    if limits.tol == 0:
        return Certificate(objective, gap, noise, noise, subgradient)

    # A lasso's gap is of first order in the error and far above the excess; with a ridge term it
    # is of second order and close to it. Both targets leave an excess of about `tol / 100`.
    shortfall = gap / (limits.tol * null_value + _TINY)
    if penalty.l1_ratio < 1:
        shortfall = np.sqrt(100 * shortfall)
    if penalty.l1_ratio > 0:
        allowed = limits.violation * penalty.l1_ratio * penalty.alpha
        violation /= np.where(penalty.factors > 0, penalty.factors, 1)
        shortfall = np.maximum(shortfall, violation.max(axis=(-2, -1)) / allowed)
    return Certificate(objective, gap, np.minimum(shortfall, noise), noise, subgradient)


def sharpened(
    proof: Certificate, at: Evaluation, penalty: ElasticNet, objective: Objective, limits: Limits
) -> Certificate:
    """A ridge's certificate again, if only the first-order charge for its intercept held it back.

    Shrinking by a share `t` the rows' gradients that have the intercept's sign gives a dual point
    with none on the intercept. That costs `t**2 * pearson` at most, and by Cauchy and Schwarz it
    moves each column's gradient by at most its spread times the length of the change.
    """
    is_ridge = penalty.l1_ratio == 0 and penalty.box is None and len(penalty.free) == 1
    if not (is_ridge and proof.shortfall > 1 and len(at.w) == 1 and isinstance(at.eta, np.ndarray)):
        return proof
    slope, allowed = float(at.gradient[0, 0]), limits.tol / 100 * objective.null_value
    root_gap = math.sqrt(penalty.conjugate(proof.subgradient))
    reach = math.sqrt(penalty.conjugate(objective.scaling.spread[None]))
    # The change is never shorter than the intercept's gradient.
    if not slope or not root_gap + abs(slope) * reach < math.sqrt(allowed):
        return proof
    assert isinstance(objective, RowObjective)
    data = objective.data
    *_, weighted = weighted_terms(data, objective.loss, at.eta, EVERY, data.matrix.compiles_loss)
    pulls = np.maximum(weighted[0] * np.sign(slope), 0)
    t = abs(slope) / max(pulls.sum(), abs(slope))
    length = t * math.sqrt(pulls @ (pulls / (data.weights + 1e-300)))
    gap = t * min(at.value, t * at.pearson) + np.square(root_gap + length * reach)
    if not gap < proof.gap:
        return proof
    shortfall = np.minimum(np.sqrt(gap / allowed), proof.shortfall)
    return proof._replace(gap=np.asarray(gap), shortfall=shortfall)


def certify_many(
    at: Evaluation, penalty: ElasticNet, scaling: Scaling, null_value: float, limits: Limits
) -> Certificate:
    """A stack of models, a few at a time so that they stay in the cache. It has no subgradient."""
    if at.w.size < 1 << 17:
        return certify(at, penalty, scaling, null_value, limits)

    def some(span: slice) -> tuple[Floats, ...]:
        own = penalty.at(np.asarray(penalty.alpha)[span])
        few = Evaluation(at.w[span], at.value[span], at.gradient[span], at.pearson[span])
        return certify(few, own, scaling, null_value, limits)[:-1]

    objective, gap, shortfall, noise = np.hstack(parallel.each(some, in_cache(at.w)))
    return Certificate(objective, gap, shortfall, noise, np.empty(0))


def is_certified(certificate: Certificate) -> Booleans:
    """For a model that a solver has finished with; sums over many rows round more than most."""
    return np.asarray((certificate.shortfall <= 1) | (certificate.noise <= 100))
