"""Paths on all columns at once: ridge for any loss, and bounds or groups on few columns."""

from collections.abc import Callable, Iterator

import numpy as np

from taut.arrays import Floats
from taut.objectives.base import Evaluation, Objective
from taut.objectives.rows import RowObjective
from taut.objectives.thinning import thinned
from taut.penalties import ElasticNet
from taut.solvers.base import Limits, Solutions, joined
from taut.solvers.certificate import is_certified
from taut.solvers.newton import Newton
from taut.solvers.projected_steps import ProjectedStep
from taut.solvers.smooth_steps import CholeskyStep, ConjugateGradientStep, PatientStep
from taut.solvers.trail import Trail


class NewtonPath:
    """One alpha after another, each from an extrapolation of the last few."""

    def __init__(
        self, objective: Objective, penalty: ElasticNet, memory: float, only_ends: bool = True
    ) -> None:
        """If `only_ends` matter, the steps to them may depend on a sample and on the storage."""
        self.objective, self._penalty, self._only_ends = objective, penalty, only_ends
        size = len(objective.scaling.live(1 if objective.quadratic else len(objective.start)))
        # Conjugate gradients take a hundred products or so; a Hessian is built a few times.
        self._factor_cost = objective.block_cost(size) / objective.evaluation_cost
        self._fits = size <= 500 or 48 * size**2 <= memory
        self.factored = size <= 500 or (self._factor_cost <= 60 and self._fits)
        self.memory = memory
        self.restart(np.inf, objective.start)
        self.release(0)

    @property
    def name(self) -> str:
        if not self._penalty.is_plain:
            return ProjectedStep.name
        name = (CholeskyStep if self.factored else ConjugateGradientStep).name
        name = self._newton.stepper.name if self._newton else name
        if not self.objective.quadratic:
            return f"Newton, {name}"
        return "normal equations" if name == CholeskyStep.name else name

    def restart(self, alpha: float, w: Floats) -> None:
        self._trail = Trail(alpha, w)

    def release(self, keep: float) -> None:
        if keep < (16 * self.objective.start.size**2 if self._fits else 1):
            self._newton: Newton | None = None
            self._thin: RowObjective | None = None

    def _begun(self) -> Newton:
        objective, self._thin = self.objective, None
        if not self._penalty.is_plain:
            return Newton(objective, ProjectedStep(objective), self._settled)
        if not self.factored:
            patience = (
                (1.5 if objective.quadratic else 3) * self._factor_cost if self._fits else np.inf
            )
            more = 0.0 if objective.quadratic else self._factor_cost / 8
            return Newton(objective, PatientStep(objective, patience, more), self._settled)
        self._thin = thinned(objective, self.memory) if self._only_ends else None
        return Newton(objective, CholeskyStep(objective, self._thin), self._settled)

    @property
    def _settled(self) -> Callable[[Floats], Evaluation] | None:
        """A ridge's gap is of second order in all but the intercepts, which cost it a step or two.

        Where a step is little more than a pass, one smooth output does better with `sharpened`.
        """
        objective, outputs = self.objective, len(self.objective.start)
        is_held_back = self._only_ends and self._penalty.l1_ratio < 1 and objective.scaling.scale[0]
        if objective.quadratic or not (is_held_back and isinstance(objective, RowObjective)):
            return None
        data, repays = objective.data, outputs > 1 or objective.has_straights or not self.factored
        # Their Hessian takes a product for each pair of outputs.
        is_cheap = outputs * data.matrix.shape[0] < 20 * data.matrix.product_cost
        return objective.settled if repays and is_cheap and not data.is_sharded else None

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        # Small models are scored and stored far sooner together.
        at_once = 10 if self.objective.start.size <= 10_000 else 1
        for start in range(0, len(alphas), at_once):
            models = list(self._each(alphas[start : start + at_once], limits))
            yield joined(models) if len(models) > 1 else models[0]

    def _each(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        # Under half of the gap that is allowed: the extrapolated gradient has an error too.
        goal = 0.4 * limits.tol / 100 * self.objective.null_value
        for alpha in alphas:
            self._newton = self._newton or self._begun()
            guess = self._trail.start_for(
                self._penalty.at(alpha), self._newton.stepper, ridge_gap=goal
            )
            if self._thin and not guess[:, 1:].any():
                rough = Newton(self._thin, CholeskyStep(self._thin))
                guess = rough.solve(self._penalty.at(alpha), guess, Limits(1.0, 10))[0].at.w
            (at, proof, _), steps = self._newton.solve(self._penalty.at(alpha), guess, limits)
            self._trail.add(alpha, at.w, at.gradient)
            fields = at.value, proof.objective, proof.gap, is_certified(proof), steps
            yield Solutions.single(alpha, at.w, *fields)
