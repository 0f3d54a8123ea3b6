"""Proximal Newton: minimise a quadratic model of the loss plus the penalty, then check the step.

A `Stepper` owns the model. Where its Hessian is dear, it is kept across steps and alphas, and
the last few gradients correct for its age.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from taut import parallel, progress
from taut.arrays import Floats
from taut.objectives.base import Evaluation, Objective
from taut.penalties import ElasticNet
from taut.solvers.base import Limits
from taut.solvers.certificate import Certificate, blur_of, certify, magnitude, sharpened
from taut.solvers.damping import Damping, Point

# How much a step on a new Hessian is expected to cut the error by.
_FRESH_RATE = 0.03
_SECANTS = 8
# The shortfall from which the next step may be the last.
_WITHIN_A_STEP = 30


class Stepper(Protocol):
    name: str

    @property
    def refresh_cost(self) -> float:
        """Nanoseconds for a new Hessian; zero if every step should have one."""

    def refresh(self, at: Evaluation, penalty: ElasticNet, precise: bool) -> None: ...

    def covers(self, subgradient: Floats) -> bool:
        """Whether there is a Hessian, on every coordinate that needs to move."""

    def step(self, w: Floats, gradient: Floats, penalty: ElasticNet, reduction: float) -> Floats:
        """Where the model is least, or at least has `reduction` times the error at `w`."""


class Iterate(NamedTuple):
    at: Evaluation
    certificate: Certificate
    error: float


class Newton:
    def __init__(
        self,
        objective: Objective,
        stepper: Stepper,
        settled: Callable[[Floats], Evaluation] | None = None,
    ) -> None:
        """`settled` evaluates and also puts the intercepts right, for a step that may be last."""
        self.objective, self.stepper, self._settled = objective, stepper, settled
        # Time lost to the Hessian's age. A new one is bought when this would have paid for it.
        self._waste = 0.0
        self._precise = False
        self._damping = Damping()
        self._last: Evaluation | None = None
        self._past: deque[Evaluation] = deque(maxlen=_SECANTS)

    def solve(self, penalty: ElasticNet, w: Floats, limits: Limits) -> tuple[Iterate, int]:
        """The last iterate from `w`, and the number of steps."""
        objective, stepper = self.objective, self.stepper
        settled, may_end = self._settled if limits.tol else None, bool(w[:, 1:].any())

        def visit(w: Floats) -> Iterate:
            nonlocal may_end
            parallel.stop_if_cancelled()
            w, at = penalty.feasible(w), self._last
            # A model is often taken up again, to be finished.
            if at is None or at.w.shape != w.shape or not (at.w == w).all():
                self._last = at = (settled if settled and may_end else objective.evaluate)(w.copy())
            # Backtracking must stay on its line.
            may_end = False
            certificate = certify(at, penalty, objective.scaling, objective.null_value, limits)
            certificate = sharpened(certificate, at, penalty, objective, limits)
            progress.note(gap=float(certificate.gap) / (objective.null_value or 1.0))
            error = certificate.subgradient * objective.scaling.per_spread
            return Iterate(at, certificate, math.sqrt(np.vdot(error, error)))

        left_off, current = self._last, visit(w)
        if current.at is not left_off:
            self._past.clear()
        past = self._past
        least_error, idle, slow = current.error, 0, 0
        for steps in range(limits.max_iter):
            at, certificate, _ = current
            if idle >= 4 or self._done(current, penalty, steps):
                return current, steps
            may_end = bool(certificate.shortfall < _WITHIN_A_STEP)
            fresh = self._waste >= stepper.refresh_cost or not stepper.covers(
                certificate.subgradient
            )
            if fresh:
                stepper.refresh(at._replace(damping=self._damping.value), penalty, self._precise)
                self._waste = 0.0
                past.clear()

            reduction = min(0.5 / float(certificate.shortfall), 0.5)
            reduction = max(reduction, 1e-8 if objective.quadratic else 0.05)
            base, slope = best_on_secants(at, certificate.subgradient, past, penalty)
            if past and penalty.l1_ratio:
                # Interpolating lifts coefficients off zero, which is no error to be measured by.
                there = np.abs(penalty.least_subgradient(base, slope)).max()
                reduction *= min(np.abs(certificate.subgradient).max() / (there or np.inf), 1) or 1
            target = stepper.step(base, slope, penalty, reduction)
            size = float(magnitude(at.w, objective.scaling, objective.null_value))
            blur = blur_of(size, objective)
            if fresh and objective.has_straights:
                trial = _to_line_minimum(visit, current, target, blur, self._damping)
            else:
                trial = _descend(visit, current, target, penalty, blur, tries=40 if fresh else 1)
            if trial is None:
                idle += fresh
                self._precise |= fresh
                self._waste = np.inf
                continue

            rate = max(trial.error / current.error, _FRESH_RATE)
            self._waste += objective.evaluation_cost * (1 - math.log(rate, _FRESH_RATE))
            slow = (slow + 1 if rate > 0.7 else 0) if fresh else slow
            self._precise |= slow >= 2
            gained = certificate.objective - trial.certificate.objective > blur
            idle = 0 if gained or trial.error < 0.9 * least_error else idle + 1
            if idle >= 2:
                self._waste = np.inf
            least_error = min(least_error, trial.error)
            if stepper.refresh_cost:
                past.append(at._replace(eta=None))
            current = trial
        return current, limits.max_iter

    @staticmethod
    def _done(current: Iterate, penalty: ElasticNet, steps: int) -> bool:
        at, certificate, _ = current
        if certificate.shortfall > 1:
            return False
        # A column that has only just earned its place is within tolerance at zero, yet belongs in.
        waiting = np.abs(certificate.subgradient) > 1e-10 * penalty.l1
        overdue = penalty.l1_ratio and steps == 0 and waiting[at.w == 0].any()
        return bool(certificate.noise <= 1 or not overdue)


def best_on_secants(
    at: Evaluation, subgradient: Floats, past: Sequence[Evaluation], penalty: ElasticNet
) -> tuple[Floats, Floats]:
    """The best point in the span of recent steps, and its gradient, both by interpolation.

    Differences of gradients are products with the true Hessian. Stepping on from here makes an old
    Hessian act as the preconditioner of conjugate gradients.
    """
    w, gradient = at.w, at.gradient
    if not past:
        return w, gradient
    moves = np.array([old.w for old in past]) - w
    changes = np.array([old.gradient for old in past]) - gradient
    images = changes + moves * penalty.l2
    moves, changes, images = (each.reshape(len(past), -1) for each in (moves, changes, images))
    curvature = moves @ images.T
    sizes = np.sqrt(np.abs(curvature.diagonal())) + 1e-150
    values, vectors, _ = lapack.dsyev((curvature + curvature.T) / (2 * sizes[:, None] * sizes))
    # The Hessian drifts between the points, so only well-measured directions are trusted.
    trusted = values > max(1e-6, -10 * values[0])
    basis = vectors[:, trusted] / sizes[:, None]
    slope = moves @ subgradient.ravel()
    mix = -basis @ ((slope @ basis) / values[trusted])
    return w + (mix @ moves).reshape(w.shape), gradient + (mix @ changes).reshape(w.shape)


def _to_line_minimum(
    visit: Callable[[Floats], Iterate],
    current: Iterate,
    target: Floats,
    blur: float,
    damping: Damping,
) -> Iterate | None:
    move = target - current.at.w

    def point(iterate: Iterate) -> Point[Iterate]:
        proof = iterate.certificate
        return Point(iterate, float(proof.objective), float(np.vdot(proof.subgradient, move)))

    return damping.descend(
        point(current), lambda length: point(visit(target - (1 - length) * move)), blur
    )


def _descend(
    visit: Callable[[Floats], Iterate],
    current: Iterate,
    target: Floats,
    penalty: ElasticNet,
    blur: float,
    tries: int,
) -> Iterate | None:
    """Backtrack from `target` until the objective falls, as far as rounding (`blur`) can tell."""
    at, before = current.at, current.certificate.objective
    move = target - at.w
    promised = float(np.vdot(at.gradient, move) + penalty.value(target) - (before - at.value))
    promised = min(promised, 0.0)
    length = 1.0
    for _ in range(tries):
        trial = visit(at.w + length * move if length < 1 else target)
        change = float(trial.certificate.objective - before)
        if change <= 1e-4 * length * promised + blur:
            return trial
        # The minimum of the parabola through what is known, held to a sensible cut.
        cut = -length * promised / (2 * (change - length * promised))
        length *= min(cut, 0.5) if cut > 0.1 else 0.1
    return None
