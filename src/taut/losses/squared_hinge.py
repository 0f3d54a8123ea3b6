"""The loss of a linear support vector machine."""

from typing import Any

import numpy as np

from taut.arrays import Floats
from taut.losses.base import Loss, RowHessian

# Rows past the margin keep a trace of curvature, so that a Newton step always exists.
_TRACE = 1e-8


class SquaredHinge(Loss):
    """`max(1 - y * eta, 0)**2 / 2` for y of -1 and 1, and each class against the rest."""

    has_exact_intercept = has_jumps = True
    error_name = "squared hinge loss"
    unbounded = (
        "The classes are separable: a linear rule gets every row right, so without a penalty many "
        'rules fit equally well. Use a penalty, such as penalty="ridge".'
    )

    def null_intercept(self, y: Floats, weights: Floats) -> Floats:
        return y @ weights

    @staticmethod
    def entry(y: Any, eta: Any, parameter: Any) -> tuple[Any, Any, Any]:
        short = np.maximum(1 - y * eta, 0.0)
        value = 0.5 * short * short
        return value, -y * short, value

    def hessian(self, y: Floats, eta: Floats) -> RowHessian:
        return RowHessian(np.where(y * eta < 1, 1.0, _TRACE))

    def margins(self, y: Floats, eta: Floats) -> Floats:
        return y * eta
