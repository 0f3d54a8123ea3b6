"""Positive amounts whose spread grows with their size."""

import math

import numpy as np

from taut.arrays import Booleans, Floats
from taut.losses.base import LARGEST_EXPONENT, Loss, RowHessian, Terms


def _log_ratio(y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    logs = np.log(y) - eta
    return logs, np.expm1(np.minimum(logs, LARGEST_EXPONENT))


class Gamma(Loss):
    """`y / mean - log(y / mean) - 1`, where the mean is `exp(eta)`."""

    has_exact_intercept = has_log_link = has_even_information = True
    is_bounded = False
    valid_range = "above 0"
    error_name = "mean gamma deviance"

    def null_intercept(self, y: Floats, weights: Floats) -> Floats:
        return np.asarray(np.log(y @ weights))

    def terms(self, y: Floats, eta: Floats) -> Terms:
        logs, above = _log_ratio(y, eta)
        pearson = above * above / np.maximum(above + 1, 1e-150)
        value = np.maximum(above - np.minimum(logs, LARGEST_EXPONENT), 0)
        return Terms(value.sum(axis=-2), -above, pearson.sum(axis=-2))

    def hessian(self, y: Floats, eta: Floats) -> RowHessian:
        return RowHessian(_log_ratio(y, eta)[1] + (1 + 1e-12))

    @staticmethod
    def slope(y: float, eta: float, parameter: float) -> float:
        return 1 - y * math.exp(min(-eta, LARGEST_EXPONENT))

    @staticmethod
    def row_curvature(y: float, eta: float, parameter: float) -> float:
        return max(y * math.exp(min(-eta, LARGEST_EXPONENT)), 1.0)

    def is_valid(self, y: Floats) -> Booleans:
        return y > 0

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)
