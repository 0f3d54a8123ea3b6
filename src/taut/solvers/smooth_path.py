"""Paths on all columns at once: ridge for any loss, and bounds or groups on few columns."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import numpy as np

from taut.arrays import EVERY, Floats
from taut.matrices import as_matrix
from taut.matrices.base import cut
from taut.objectives.base import Objective
from taut.objectives.rows import RowObjective
from taut.objectives.scaling import Scaling
from taut.objectives.thinning import thinned
from taut.penalties import ElasticNet
from taut.solvers.base import Limits, PathSolver, Solutions, joined
from taut.solvers.certificate import certify_many, is_certified
from taut.solvers.newton import Newton
from taut.solvers.projected_steps import ProjectedStep
from taut.solvers.side_by_side import SideBySide
from taut.solvers.smooth_steps import CholeskyStep, ConjugateGradientStep, PatientStep
from taut.solvers.spectral import RowSpectrum, from_rows
from taut.solvers.trail import Trail


class NewtonPath:
    """One alpha after another, each from an extrapolation of the last few."""

    def __init__(
        self, objective: Objective, penalty: ElasticNet, memory: float, may_thin: bool = True
    ) -> None:
        """If it `may_thin` the rows, its steps depend on a sample, though their end does not."""
        self.objective, self._penalty, self._may_thin = objective, penalty, may_thin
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
            return Newton(objective, ProjectedStep(objective))
        if not self.factored:
            patience = (
                (1.5 if objective.quadratic else 3) * self._factor_cost if self._fits else np.inf
            )
            return Newton(objective, PatientStep(objective, patience))
        self._thin = thinned(objective, self.memory) if self._may_thin else None
        return Newton(objective, CholeskyStep(objective, self._thin))

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        for alpha in alphas:
            self._newton = self._newton or self._begun()
            guess = self._trail.start_for(self._penalty.at(alpha), self._newton.stepper)
            if self._thin and not guess[:, 1:].any():
                rough = Newton(self._thin, CholeskyStep(self._thin))
                guess = rough.solve(self._penalty.at(alpha), guess, Limits(1.0, 10))[0].at.w
            (at, proof, _), steps = self._newton.solve(self._penalty.at(alpha), guess, limits)
            self._trail.add(alpha, at.w, at.gradient)
            fields = at.value, proof.objective, proof.gap, is_certified(proof), steps
            yield Solutions.single(alpha, at.w, *fields)


class Proposer(Protocol):
    name: str

    def propose(self, alphas: Floats) -> Floats:
        """Models that are optimal, unless rounding has spoilt them."""


class DirectPath:
    """Certify what a quicker method proposes, and let Newton mend any model that falls short."""

    def __init__(
        self, make: Callable[[], Proposer], mender: NewtonPath, penalty: ElasticNet
    ) -> None:
        self._make, self._mender, self._penalty = make, mender, penalty
        self._proposer: Proposer | None = None
        self.objective, self.name = mender.objective, mender.name
        self._restarted = False

    def restart(self, alpha: float, w: Floats) -> None:
        self._mender.restart(alpha, w)
        self._restarted = alpha < np.inf

    def release(self, keep: float) -> None:
        self._mender.release(keep)
        if keep == 0:
            self._proposer = None

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        if self._restarted:
            yield from self._mender.solve(alphas, limits)
            return
        objective, proposer = self.objective, self._proposer or self._make()
        self._proposer, self.name = proposer, proposer.name
        # A batch is held several times over while it is certified.
        at_once = max(self._mender.memory / 80, 700_000)
        for span in cut(len(alphas), math.ceil(len(alphas) * objective.start.size / at_once)):
            W = proposer.propose(alphas[span])
            steps = np.ones(len(W), np.intp)
            will_do = np.full(len(W), limits.is_rough and getattr(proposer, "has_settled", False))
            if will_do.all() and not limits.needs_gap:
                unknown = np.full(len(W), np.nan)
                yield Solutions(alphas[span], EVERY, W, unknown, unknown, unknown, will_do, steps)
                continue
            at = objective.evaluate(W)
            proof = certify_many(
                at, self._penalty.at(alphas[span]), objective.scaling, objective.null_value, limits
            )
            batch = Solutions(
                alphas[span],
                EVERY,
                at.w,
                at.value,
                proof.objective,
                proof.gap,
                will_do | (proof.shortfall <= 1),
                steps,
            )
            if batch.converged.all():
                yield batch
                continue
            for i, alpha in enumerate(batch.alphas):
                if batch.objective[i] <= objective.null_value:
                    self._mender.restart(alpha, at.w[i])
                one = batch.at(slice(i, i + 1))
                yield from [one] if batch.converged[i] else self._mender.solve(one.alphas, limits)


class RotatedProposer:
    """Ridge is the same in any orthonormal basis, and the rows span one of few dimensions."""

    name = "Newton in the span of the rows"

    def __init__(self, whole: RowObjective, limits: Limits, memory: float) -> None:
        spectrum = RowSpectrum(whole)
        values, vectors = spectrum.eigen
        kept = np.flatnonzero(values[:-1] if spectrum.lift else values)
        lengths = np.sqrt(values[kept])
        self._whole, self._rows = whole, spectrum.rows
        self._limits = limits._replace(tol=limits.tol / 2)

        weights, ones = whole.data.weights[spectrum.rows], whole.scaling.scale[0]
        self._rotated = np.multiply(vectors[:, kept], lengths / spectrum.roots[:, None], order="C")
        self._values = values[kept]
        matrix = as_matrix(self._rotated, weights, 4.0 if whole.data.matrix.is_compiled else 1.0)
        data = whole.data.on_rows(spectrum.rows, matrix)
        scaling = Scaling(
            np.append(0, -matrix.origin), np.append(ones, lengths > 0), np.append(ones, lengths)
        )
        ridge = ElasticNet(1.0, 0.0, np.append(0.0, lengths > 0))
        rotated = RowObjective(whole.loss, data, scaling)
        newton = NewtonPath(rotated, ridge, memory)
        self._path: PathSolver = newton
        if SideBySide.suits(rotated, is_orthogonal=True):
            self._path = DirectPath(
                partial(SideBySide, rotated, ridge, self._limits), newton, ridge
            )

    def propose(self, alphas: Floats) -> Floats:
        W = joined(list(self._path.solve(alphas, self._limits))).w
        data = self._whole.data
        multiples = np.zeros((*W.shape[:-1], len(data.weights)))
        along = np.concatenate(W[..., 1:] / self._values) @ self._rotated.T
        multiples[..., self._rows] = along.reshape(*W.shape[:-1], -1)
        return from_rows(self._whole, multiples * data.weights, W[..., 0])
