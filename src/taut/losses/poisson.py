"""Counts and rates."""

import math
from typing import Any

import numpy as np

from taut.arrays import Booleans, Floats
from taut.losses.base import LARGEST_EXPONENT, Loss, RowHessian
from taut.losses.elementary import exp, log


class Poisson(Loss):
    """`y * log(y / mean) - y + mean`, where the mean is `exp(eta)`."""

    has_exact_intercept = has_log_link = True
    is_bounded = has_dispersion = False
    valid_range = "0 or more"
    error_name = "mean Poisson deviance"
    unbounded = (
        "A linear rule picks out rows whose counts are all zero, so without a penalty their rate "
        'falls without end. Use a penalty, such as penalty="ridge", or merge the rare levels.'
    )

    def null_intercept(self, y: Floats, weights: Floats) -> Floats:
        return np.asarray(np.log(y @ weights))

    @staticmethod
    def entry(y: Any, eta: Any, parameter: Any) -> tuple[Any, Any, Any]:
        mean = exp(np.minimum(np.maximum(eta, -LARGEST_EXPONENT), LARGEST_EXPONENT))
        excess = mean - y
        return y * (log(y + (y == 0)) - eta) + excess, excess, excess * excess / mean

    def hessian(self, y: Floats, eta: Floats) -> RowHessian:
        return RowHessian(np.exp(np.minimum(eta, LARGEST_EXPONENT)))

    @staticmethod
    def row_curvature(y: float, eta: float, parameter: float) -> float:
        return max(math.exp(min(eta, LARGEST_EXPONENT)), y)

    def curvature(self, y: Floats, weights: Floats) -> float:
        return float((y @ weights).max()) or 1.0

    def margins(self, y: Floats, eta: Floats) -> Floats:
        return np.where(y == 0, -eta, -np.abs(eta))

    def is_valid(self, y: Floats) -> Booleans:
        return y >= 0

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)
