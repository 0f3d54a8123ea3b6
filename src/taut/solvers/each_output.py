"""Several targets, or classes each against the rest, which share nothing but alpha."""

from collections.abc import Callable, Iterator

import numpy as np

from taut import parallel
from taut.arrays import Floats
from taut.objectives.base import Objective
from taut.solvers.base import Limits, PathSolver, Solutions, joined, shared_columns


class EachOutput:
    """One solver an output. Their gaps add up, as do the intercept-only losses they answer to."""

    def __init__(
        self, objective: Objective, solver_for: Callable[[Objective], PathSolver], keep: float
    ) -> None:
        self.objective, self._keep = objective, keep
        self._solvers = [solver_for(objective.output(k)) for k in range(len(objective.start))]

    @property
    def name(self) -> str:
        return self._solvers[0].name

    def restart(self, alpha: float, w: Floats) -> None:
        for solver, row in zip(self._solvers, w, strict=True):
            solver.restart(alpha, row[None])

    def release(self, keep: float) -> None:
        for solver in self._solvers:
            solver.release(keep / len(self._solvers))

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        parts = []
        for solver in self._solvers:
            parallel.stop_if_cancelled()
            parts.append(joined(list(solver.solve(alphas, limits))))
            solver.release(self._keep / len(self._solvers))
        columns = shared_columns(parts)
        yield Solutions(
            alphas,
            columns,
            np.concatenate([part.on(columns) for part in parts], axis=1),
            np.sum([part.loss for part in parts], axis=0),
            np.sum([part.objective for part in parts], axis=0),
            np.sum([part.gap for part in parts], axis=0),
            np.all([part.converged for part in parts], axis=0),
            np.array([part.steps for part in parts]).max(axis=0),
        )
