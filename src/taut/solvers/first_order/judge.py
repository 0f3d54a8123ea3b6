"""How a first-order solver's models are measured."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from taut import progress
from taut.arrays import EVERY, Floats
from taut.losses import Loss
from taut.matrices import as_matrix
from taut.objectives.base import Evaluation, Objective
from taut.objectives.data import Data, Tally
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet
from taut.shards.values import drawn, summed
from taut.solvers.base import Limits
from taut.solvers.certificate import certify
from taut.solvers.first_order.readings import Reading
from taut.solvers.unpenalised import Unpenalised

# A sample has about this many entries, and at least this many rows.
_SAMPLE_ENTRIES, _SAMPLE_ROWS = 1 << 19, 1000
# A relative gap that only rounding error in the gradient leaves.
_ROUNDED_GAP = 1e-22


class Judge:
    """Certificates, from gradients that the solver has anyway."""

    def __init__(self, objective: Objective, limits: Limits, memory: float) -> None:
        self._objective, self._limits, self._memory = objective, limits, memory
        self._optimism = 1.0

    def __call__(self, at: Evaluation, penalty: ElasticNet) -> Reading:
        objective = self._objective
        if (penalty.alpha > 0 or not penalty.is_plain) and np.isfinite(at.value):
            proof = certify(at, penalty, objective.scaling, objective.null_value, self._limits)
            progress.note(gap=float(proof.gap) / (objective.null_value or 1.0))
            return Reading(at, float(proof.objective), float(proof.gap), bool(proof.shortfall <= 1))
        # Newton's decrement is dear, so it waits until the diagonal's guess at it is small.
        goal = max(self._limits.tol / 100, _ROUNDED_GAP) * objective.null_value
        guess = float(np.square(at.gradient * objective.scaling.per_spread).sum()) / 2
        if not min(self._optimism * guess, float(at.value)) <= goal:
            return Reading(at, float(at.value))
        gap = self.decrement(at)
        self._optimism = max(gap / (guess + 1e-300), 2 * self._optimism)
        return Reading(at, float(at.value), gap, gap <= goal)

    def decrement(self, at: Evaluation) -> float:
        """The estimated gap without a penalty."""
        return self._newton.decrement(at if at.eta is not None else self._objective.evaluate(at.w))

    @cached_property
    def _newton(self) -> Unpenalised:
        assert isinstance(self._objective, RowObjective)
        return Unpenalised(self._objective, self._memory)


def mean_loss(objective: RowObjective, W: Floats) -> Floats:
    """From predictions alone, which is half the work of an evaluation."""
    data, scaling = objective.data, objective.scaling
    # As `Scaling.raw`, but millions of unscaled columns are not copied.
    raw = W * scaling.scale if scaling.rescales else W
    centring = (raw @ scaling.shift)[..., None]
    return np.asarray(summed(_loss, data.parts, objective.loss, raw, centring)[0])


def _loss(data: Data, loss: Loss, raw: Floats, centring: Floats) -> list[Floats]:
    def sums(rows: slice) -> tuple[Floats]:
        terms = loss.terms(data.targets[:, rows], data.eta(raw, rows) - centring)
        return (terms.value @ data.weights[rows],)

    return data.total(sums)


def on_a_sample(objective: RowObjective, count: int | None = None) -> RowObjective:
    """The same objective on `count` rows, or few enough to measure after every epoch."""
    data = objective.data
    quick = _SAMPLE_ENTRIES * len(data.weights) // max(data.matrix.stored, 1)
    count = count or max(quick, _SAMPLE_ROWS)
    if data.count <= 2 * count:
        return RowObjective(
            objective.loss, replace(data, tally=Tally()), objective.scaling, like=objective
        )
    rows = drawn(data.weights, count)
    few = data.on_rows(rows, as_matrix(data.matrix.read(rows, EVERY), None))
    return RowObjective(objective.loss, few, objective.scaling, like=objective)
