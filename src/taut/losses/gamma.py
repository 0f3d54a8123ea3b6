"""Positive amounts whose spread grows with their size."""

import math
from typing import Any

import numpy as np

from taut.arrays import Booleans, Floats
from taut.losses.base import LARGEST_EXPONENT, Loss, RowHessian
from taut.losses.elementary import expm1, log


class Gamma(Loss):
    """`y / mean - log(y / mean) - 1`, where the mean is `exp(eta)`."""

    has_exact_intercept = has_log_link = has_even_information = True
    is_bounded = False
    valid_range = "above 0"
    error_name = "mean gamma deviance"

    def null_intercept(self, y: Floats, weights: Floats) -> Floats:
        return np.asarray(np.log(y @ weights))

    @staticmethod
    def entry(y: Any, eta: Any, parameter: Any) -> tuple[Any, Any, Any]:
        log_ratio = np.minimum(log(y) - eta, LARGEST_EXPONENT)
        above = expm1(log_ratio)
        pearson = above * above / np.maximum(above + 1, 1e-150)
        return np.maximum(above - log_ratio, 0.0), -above, pearson

    def hessian(self, y: Floats, eta: Floats) -> RowHessian:
        return RowHessian(np.exp(np.minimum(np.log(y) - eta, LARGEST_EXPONENT)) + 1e-12)

    @staticmethod
    def row_curvature(y: float, eta: float, parameter: float) -> float:
        return max(y * math.exp(min(-eta, LARGEST_EXPONENT)), 1.0)

    def is_valid(self, y: Floats) -> Booleans:
        return y > 0

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)
