"""What solvers may ask of the loss on the data."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from taut.arrays import Floats, Integers
from taut.objectives.scaling import Scaling


class Evaluation(NamedTuple):
    """The mean loss, gradient and `Terms.pearson` at `w`, which is one model or a stack of them.

    `eta` is kept for one model, where the rows are at hand, to spare its Hessian a product.
    """

    w: Floats
    value: Floats
    gradient: Floats
    pearson: Floats
    eta: Floats | None = None
    # For the Hessian here, as in `Loss.damped`.
    damping: float = 1e-3


class Hessian(Protocol):
    def block(self, coordinates: Integers, dtype: Any = np.float64) -> Floats:
        """Among ascending positions in the flattened coefficients."""

    def times(self, direction: Floats) -> Floats: ...

    def diagonal(self) -> Floats: ...


class Objective(Protocol):
    scaling: Scaling
    # The intercept-only model, and its loss: the unit of every gap.
    start: Floats
    null_value: float
    quadratic: bool
    # Those of the loss: whether `eta` has the units of y, whether it can fall without end or
    # slope without curving, and how much it typically curves.
    has_units: bool
    may_diverge: bool
    has_straights: bool
    curvature: float

    @property
    def evaluation_cost(self) -> float: ...

    @property
    def models_at_once(self) -> int:
        """How many to evaluate in one pass, for their predictions to stay small."""

    def block_cost(self, coordinates: int) -> float: ...

    def evaluate(self, w: Floats) -> Evaluation: ...

    @property
    def at_start(self) -> Evaluation: ...

    def hessian(self, at: Evaluation) -> Hessian: ...

    def output(self, index: int) -> Objective:
        """One output's share of an objective that is a sum over them."""
