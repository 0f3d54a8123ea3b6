"""The loss of a linear support vector machine."""

import numpy as np

from taut.arrays import Floats
from taut.losses.base import Loss, RowHessian, Terms

# Rows past the margin keep a trace of curvature, so that a Newton step always exists.
_TRACE = 1e-8


class SquaredHinge(Loss):
    """`max(1 - y * eta, 0)**2 / 2` for y of -1 and 1, and each class against the rest."""

    has_exact_intercept = True
    error_name = "squared hinge loss"
    unbounded = (
        "The classes are separable: a linear rule gets every row right, so without a penalty many "
        'rules fit equally well. Use a penalty, such as penalty="ridge".'
    )

    def null_intercept(self, y: Floats, weights: Floats) -> Floats:
        return y @ weights

    def terms(self, y: Floats, eta: Floats) -> Terms:
        short = np.maximum(1 - y * eta, 0)
        value = 0.5 * np.einsum("...kn,...kn->...n", short, short)
        return Terms(value, -y * short, value)

    def hessian(self, y: Floats, eta: Floats) -> RowHessian:
        return RowHessian(np.where(y * eta < 1, 1.0, _TRACE))

    @staticmethod
    def slope(y: float, eta: float, parameter: float) -> float:
        return -y * max(1 - y * eta, 0.0)

    def margins(self, y: Floats, eta: Floats) -> Floats:
        return y * eta
