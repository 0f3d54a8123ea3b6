"""The log-likelihoods of two classes, and of more."""

from typing import Any

import numpy as np

from taut.arrays import Floats
from taut.losses.base import LARGEST_EXPONENT, Loss, RowHessian, Terms
from taut.losses.elementary import exp, log1p

SEPARABLE = (
    "The classes are separable: a linear rule gets some or all of the rows right with certainty, "
    "so without a penalty the coefficients grow without end. Use a penalty, such as "
    'penalty="ridge".'
)


class Logistic(Loss):
    """`log(1 + exp(eta)) - y * eta`, for one output of zeros and ones."""

    has_exact_intercept, has_dispersion = True, False
    error_name = "log loss"
    unbounded = SEPARABLE

    def null_intercept(self, y: Floats, weights: Floats) -> Floats:
        return np.asarray(np.log(y @ weights) - np.log((1 - y) @ weights))

    @staticmethod
    def entry(y: Any, eta: Any, parameter: Any) -> tuple[Any, Any, Any]:
        wrong_way = 1 - 2 * y
        log_odds_against = wrong_way * eta
        odds = exp(np.minimum(log_odds_against, LARGEST_EXPONENT))
        return np.maximum(log1p(odds), log_odds_against), wrong_way * odds / (1 + odds), odds

    def hessian(self, y: Floats, eta: Floats) -> RowHessian:
        odds = np.exp(-np.abs(eta))
        return RowHessian(odds / (1 + odds) ** 2)

    @staticmethod
    def row_curvature(y: float, eta: float, parameter: float) -> float:
        return 0.25

    def margins(self, y: Floats, eta: Floats) -> Floats:
        return (2 * y - 1) * eta


class Softmax(Loss):
    """`log(sum(exp(eta))) - y . eta`, for one indicator output a class."""

    exclusive = has_exact_intercept = True
    has_dispersion = False
    error_name = Logistic.error_name
    unbounded = SEPARABLE

    def null_intercept(self, y: Floats, weights: Floats) -> Floats:
        log_shares = np.log(y @ weights)
        return np.asarray(log_shares - log_shares.mean())

    def terms(self, y: Floats, eta: Floats) -> Terms:
        shares = eta - eta.max(axis=-2, keepdims=True)
        own = np.einsum("kn,...kn->...n", y, shares)
        total = np.exp(shares, out=shares).sum(axis=-2)
        # From the other classes' shares, which keep their digits when the right one's is near 1.
        spare = shares * y
        gradient = np.subtract(shares, spare, out=shares)
        others = gradient.sum(axis=-2)
        value = np.log1p(np.where(own == 0, others, total - 1)) - own
        gradient -= np.multiply(y, others[..., None, :], out=spare)
        gradient *= 1 / total[..., None, :]
        return Terms(value, gradient, np.expm1(np.minimum(value, LARGEST_EXPONENT)))

    def hessian(self, y: Floats, eta: Floats) -> RowHessian:
        shares = probabilities(eta)
        return RowHessian(shares, shares)

    @staticmethod
    def entry(y: Any, eta: Any, parameter: Any) -> tuple[Any, Any, Any]:
        return np.nan, eta - y, np.nan

    @staticmethod
    def row_curvature(y: float, eta: float, parameter: float) -> float:
        return 0.5

    def margins(self, y: Floats, eta: Floats) -> Floats:
        return np.asarray((y * eta).sum(axis=0) - eta)


def probabilities(eta: Floats) -> Floats:
    """Classes by rows, from `eta` with one output (for two classes) or one a class."""
    if eta.shape[-2] == 1:
        eta = np.concatenate([np.zeros_like(eta), eta], axis=-2)
    shares: Floats = eta - eta.max(axis=-2, keepdims=True)
    shares /= np.exp(shares, out=shares).sum(axis=-2, keepdims=True)
    return shares
