"""Least squares."""

import numpy as np

from taut.arrays import Floats
from taut.losses.base import Loss, RowHessian, Terms


class Squared(Loss):
    """`(y - eta)**2 / 2`, summed over the outputs."""

    quadratic = has_units = has_exact_intercept = has_even_information = True
    error_name = "RMSE"

    def null_intercept(self, y: Floats, weights: Floats) -> Floats:
        return y @ weights

    def terms(self, y: Floats, eta: Floats) -> Terms:
        residual = eta - y
        value = 0.5 * np.einsum("...kn,...kn->...n", residual, residual)
        return Terms(value, residual, value)

    def hessian(self, y: Floats, eta: Floats) -> RowHessian:
        return RowHessian(np.ones_like(eta))

    @staticmethod
    def slope(y: float, eta: float, parameter: float) -> float:
        return eta - y
