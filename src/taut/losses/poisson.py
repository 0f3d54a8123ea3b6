"""Counts and rates."""

import math

import numpy as np

from taut.arrays import Booleans, Floats
from taut.losses.base import LARGEST_EXPONENT, Loss, RowHessian, Terms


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

    def terms(self, y: Floats, eta: Floats) -> Terms:
        mean = np.exp(np.clip(eta, -LARGEST_EXPONENT, LARGEST_EXPONENT))
        excess = mean - y
        value = y * (np.log(y + (y == 0)) - eta) + excess
        return Terms(value.sum(axis=-2), excess, (excess * excess / mean).sum(axis=-2))

    def hessian(self, y: Floats, eta: Floats) -> RowHessian:
        return RowHessian(np.exp(np.minimum(eta, LARGEST_EXPONENT)))

    @staticmethod
    def slope(y: float, eta: float, parameter: float) -> float:
        return math.exp(min(eta, LARGEST_EXPONENT)) - y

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
