"""Squared-loss ridge at one alpha, where a few dozen products may cost far less than a factor."""

import math

from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet
from taut.solvers.base import Limits, Solutions
from taut.solvers.certificate import is_certified
from taut.solvers.newton import Newton
from taut.solvers.smooth_steps import ConjugateGradientStep
from taut.solvers.unpenalised import SAFE_CONDITION

# Python's share of a product, in nanoseconds.
_OVERHEAD = 30_000


def by_few_products(
    objective: RowObjective, penalty: ElasticNet, limits: Limits, budget: float
) -> Solutions | None:
    """The certified model, if conjugate gradients reach it within a `budget` of nanoseconds."""
    (outputs, _), matrix = objective.start.shape, objective.data.matrix
    alpha, variances = float(penalty.alpha), objective.scaling.spread[1:] ** 2
    most = budget / (matrix.product_cost / 3 * outputs + _OVERHEAD)
    # Independent columns are the best case: their eigenvalues have Marchenko and Pastur's range.
    root, unit = math.sqrt(matrix.shape[1] / objective.data.count), variances.mean()
    condition = (unit * (1 + root) ** 2 + alpha) / (unit * (1 - root) ** 2 + alpha)
    least = math.sqrt(condition) / 4 * math.log(100 * (1 + unit / alpha) / min(limits.tol, 1))
    if least > most or variances.sum() > SAFE_CONDITION * alpha:
        return None
    stepper = ConjugateGradientStep(objective)
    stepper.products_left = most
    newton, w, steps = Newton(objective, stepper), objective.start, 0
    while stepper.products_left >= 1 and steps < min(limits.max_iter, 3):
        (at, proof, _), _ = newton.solve(penalty, w, limits._replace(max_iter=1))
        w, steps = at.w, steps + 1
        if is_certified(proof):
            return Solutions.single(alpha, w, at.value, proof.objective, proof.gap, True, steps)
    return None
