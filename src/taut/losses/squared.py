"""Least squares."""

from typing import Any

import numpy as np

from taut.arrays import Floats
from taut.losses.base import Loss, RowHessian


class Squared(Loss):
    """`(y - eta)**2 / 2`, summed over the outputs."""

    quadratic = has_units = has_exact_intercept = has_even_information = True
    error_name = "RMSE"

    def null_intercept(self, y: Floats, weights: Floats) -> Floats:
        return y @ weights

    @staticmethod
    def entry(y: Any, eta: Any, parameter: Any) -> tuple[Any, Any, Any]:
        residual = eta - y
        value = 0.5 * residual * residual
        return value, residual, value

    def hessian(self, y: Floats, eta: Floats) -> RowHessian:
        return RowHessian(np.ones_like(eta))
