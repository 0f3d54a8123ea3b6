"""Squared loss that outliers cannot dominate."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from taut.arrays import Floats
from taut.losses.base import Loss, RowHessian

# Past the threshold the conjugate's gap is of first order, so only the loss itself bounds it.
_NO_BOUND = 1e200


@dataclass(frozen=True)
class Huber(Loss):
    """Squared within each output's threshold, and linear beyond. None is yet to be learnt."""

    thresholds: Floats | None = None
    # Rows past the threshold keep this share of the curvature that reweighted least squares would
    # give them, so that a Newton step always exists.
    damping: float = 1e-3
    has_units = has_straights = has_jumps = True
    error_name = "Huber loss"

    def null_intercept(self, y: Floats, weights: Floats) -> Floats:
        return medians(y, weights)

    @staticmethod
    def entry(y: Any, eta: Any, parameter: Any) -> tuple[Any, Any, Any]:
        residual = eta - y
        slope = np.minimum(np.maximum(residual, -parameter), parameter)
        value = slope * (residual - slope / 2)
        # Arithmetic is several times faster than a choice that cannot be foreseen.
        return value, slope, value + _NO_BOUND * (slope != residual)

    def hessian(self, y: Floats, eta: Floats) -> RowHessian:
        sizes = np.abs(eta - y) / self.parameters(len(y))[:, None]
        return RowHessian(np.maximum(sizes <= 1, self.damping / np.maximum(sizes, 1)))

    def damped(self, damping: float) -> Huber:
        return replace(self, damping=damping)

    def parameters(self, outputs: int) -> Floats:
        assert self.thresholds is not None
        return self.thresholds


def medians(values: Floats, weights: Floats) -> Floats:
    """Of each row of `values`. The margin makes weights pick what repeated values would."""
    order = np.argsort(values, axis=1)
    middle = (np.cumsum(weights[order], axis=1) >= weights.sum() * (0.5 - 1e-9)).argmax(axis=1)
    each = np.arange(len(values))
    return np.asarray(values[each, order[each, middle]])
