"""What a loss must say. Targets `y` are outputs by rows; `eta` may have leading axes for models."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from taut.arrays import Booleans, Floats

# exp() of this is finite, and so is its square.
LARGEST_EXPONENT = 300.0


class Terms(NamedTuple):
    """Each row's loss, its gradient in `eta`, and what the duality gap needs of its conjugate.

    Shrinking the dual point `gradient` by `1 - t` opens a Fenchel-Young gap of at most
    `t**2 * pearson`. For a likelihood that gap is a KL divergence, which chi-squared bounds.
    """

    value: Floats
    gradient: Floats
    pearson: Floats


class RowHessian(NamedTuple):
    """Each row's Hessian in `eta`: `diag(diagonal) - outer(diagonal, coupling)`."""

    diagonal: Floats
    coupling: Floats | None = None


class Loss(ABC):
    """A convex loss whose infimum is zero."""

    # A quadratic loss has the identity as its Hessian, so a Gram matrix can replace the rows.
    quadratic = False
    # Whether the outputs are shares of one whole. `entry` is then a slope, at their softmax.
    exclusive = False
    # Whether `eta` is in the units of y, so that moving both alike changes nothing.
    has_units = False
    # Whether rows can slope without curving, so that Newton's steps need `damped` curvatures.
    has_straights = False
    # Whether a row's curvature jumps, so that a Hessian says little of a nearby model's.
    has_jumps = False
    # Whether `row_curvature` is one number.
    is_bounded = True
    # Whether `null_intercept` is the best constant itself. If not, Newton's method goes on from it.
    has_exact_intercept = False
    # Whether `mean` is `exp(eta)`.
    has_log_link = False
    # For standard errors: whether the noise has a scale to estimate, and whether every row's
    # expected curvature is 1. With the first alone, only a sandwich holds.
    has_dispersion, has_even_information = True, False
    # What is wrong if `margins` can grow without end, and what y must be.
    unbounded = valid_range = ""
    # What a summary calls its mean. That is doubled under a log link, and an RMSE if quadratic.
    error_name = ""

    @abstractmethod
    def null_intercept(self, y: Floats, weights: Floats) -> Floats:
        """The best constant `eta`, or one near it, under weights that sum to one."""

    @staticmethod
    @abstractmethod
    def entry(y: Any, eta: Any, parameter: Any) -> tuple[Any, Any, Any]:
        """One output's share of the `Terms`, from arrays or, in compiled loops, from numbers."""

    def terms(self, y: Floats, eta: Floats) -> Terms:
        value, gradient, pearson = self.entry(y, eta, self.parameters(len(y))[:, None])
        if len(y) == 1:
            return Terms(value[..., 0, :], gradient, pearson[..., 0, :])
        return Terms(value.sum(axis=-2), gradient, pearson.sum(axis=-2))

    @abstractmethod
    def hessian(self, y: Floats, eta: Floats) -> RowHessian: ...

    @staticmethod
    def row_curvature(y: float, eta: float, parameter: float) -> float:
        """The most that the loss curves between `eta` and its minimum, for compiled loops."""
        return 1.0

    def damped(self, damping: float) -> Loss:
        """The same loss, with a Hessian that is exact at 0 and never overshoots at 1."""
        return self

    def parameters(self, outputs: int) -> Floats:
        return np.zeros(outputs)

    def curvature(self, y: Floats, weights: Floats) -> float:
        """That of a typical row, which sets the length of SGD's steps."""
        return self.row_curvature(0.0, 0.0, 0.0)

    def margins(self, y: Floats, eta: Floats) -> Floats | None:
        """Numbers whose growth lowers a row's loss without end; None if it has a minimum."""
        return None

    def is_valid(self, y: Floats) -> Booleans | None:
        """Which targets are in range; None if all numbers are."""
        return None

    def mean(self, eta: Floats) -> Floats:
        """A regression's prediction."""
        return eta
