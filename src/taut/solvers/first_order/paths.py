"""What the first-order path solvers share, and `taut.GD` as one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from taut.arrays import Floats
from taut.errors import InputError
from taut.methods import GD
from taut.objectives.base import Evaluation, Objective
from taut.penalties import ElasticNet
from taut.records import History
from taut.solvers.base import Limits, Solutions
from taut.solvers.first_order import gradient
from taut.solvers.first_order.judge import Judge
from taut.solvers.first_order.readings import DivergenceError, Reading, Run, Stopping, diverged


@dataclass
class FirstOrderPath[Smooth: Objective](ABC):
    """`start` is where every alpha starts, unless its result would not depend on that."""

    objective: Smooth
    penalty: ElasticNet
    start: Floats
    memory: float
    name: str = ""
    history: History | None = None
    # A grid's strongest ridge terms are unstable at a step that suits the rest, and get a shorter.
    is_on_grid: bool = False

    @abstractmethod
    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]: ...

    def restart(self, alpha: float, w: Floats) -> None:
        self.start = w

    def release(self, keep: float) -> None:  # noqa: B027
        """Nothing outlives a call of `solve`."""

    def _solutions(self, alpha: float, run: Run, judge: Judge | None) -> Solutions:
        at, objective, gap, certified, _ = run.kept
        if judge and np.isnan(gap):
            gap = judge.decrement(at)
        self.history = run.history()
        return Solutions.single(alpha, at.w, at.value, objective, gap, certified, len(run))


@dataclass(kw_only=True)
class GradientPath(FirstOrderPath[Objective]):
    method: GD

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        self.name = gradient.name_of(self.method)
        self.is_on_grid |= len(alphas) > 1
        for alpha in alphas:
            try:
                solved = self._descend(alpha, self.method, limits)
            except DivergenceError:
                step, l2 = self.method.step, float(self.penalty.at(alpha).l2.max())
                if not (self.is_on_grid and step and l2 and step * self._sharpest() < 2):
                    raise
                shorter = replace(self.method, step=1 / (self._sharpest() + l2))
                solved = self._descend(alpha, shorter, limits)
            yield solved

    def _descend(self, alpha: float, method: GD, limits: Limits) -> Solutions:
        objective = self.objective
        stopping = Stopping(method.iterations, limits.max_iter, 200, 0.0)
        penalty, first = self.penalty.at(alpha), objective.evaluate(self.start)
        judge = None if method.iterations else Judge(objective, limits, self.memory)
        run = Run(stopping)
        if method.step:
            # A stable step never raises a convex objective.
            ceiling = (1 + 1e-9) * float(first.value + penalty.value(first.w))
            ceiling += 1e-20 * objective.null_value
            run = Run(stopping, ceiling, partial(self._too_long, penalty))
        rates = 1.0 if method.step else self._rates(first, penalty)
        read = partial(judge or _uncertified, penalty=penalty)
        gradient.descend(objective.evaluate, penalty, first, method, rates, read, run)
        if not (method.iterations or method.step):
            self.start = run.kept.at.w
        return self._solutions(alpha, run, judge)

    def _rates(self, at: Evaluation, penalty: ElasticNet) -> Floats:
        """Without a penalty, equal rates keep wide rows' answer the one of least norm."""
        diagonal = self.objective.hessian(self.objective.at_start).diagonal().mean(axis=0)
        live = self.objective.scaling.scale > 0
        if not penalty.alpha and at.eta is not None and at.eta.shape[1] < live.sum():
            diagonal[1:] = diagonal[1:].max()
        diagonal = penalty.evened(diagonal + penalty.l2[0])
        return np.asarray((diagonal > 0) / np.where(diagonal > 0, diagonal, 1.0))

    def _sharpest(self) -> float:
        objective = self.objective
        hessian = objective.hessian(objective.evaluate(np.zeros_like(self.start)))
        return gradient.sharpest_curvature(hessian.times, self.start)

    def _too_long(self, penalty: ElasticNet) -> InputError:
        sharpest = self._sharpest()
        if not self.is_on_grid:
            sharpest += penalty.l2.max()
        return diverged(float(self.method.step or 0), 1 / sharpest)


def _uncertified(at: Evaluation, penalty: ElasticNet) -> Reading:
    return Reading(at, float(at.value + penalty.value(at.w)))
