"""The best objectives that anyone has found for a task, in this run or an earlier one."""

import numpy as np

import cache
import judge
import peer_environment
from contenders import Contender
from problem import Fit, Problem, Task
from process import ContenderError, Process

REFERENCE_LIMIT_SECONDS = 900


class Standard:
    def __init__(self, task: Task, reference: Contender | None) -> None:
        self.problem = Problem(task)
        # The objective tells whether the data are still those that the figures were found on.
        self._key = ("best", task, f"{judge.intercept_only_objective(self.problem):.10e}")
        self._best = np.array(cache.recall(*self._key) or self._solve_tightly(task, reference))
        self._save()

    def excess(self, fit: Fit | None) -> float:
        """Judge a fit, and raise the standard wherever it is the best yet."""
        assert fit is not None
        values = judge.objectives(self.problem, fit)
        self._best = np.fmin(self._best, values)
        self._save()
        return judge.worst_excess(self.problem, values, self._best)

    def _solve_tightly(self, task: Task, reference: Contender | None) -> np.ndarray:
        if reference is None:
            return np.full(len(self.problem.alphas), np.nan)
        peer_environment.ensure_installed()
        with Process(task, reference) as process:
            fit = process.run(REFERENCE_LIMIT_SECONDS).fit
        assert fit is not None
        values = judge.objectives(self.problem, fit)
        if not np.isfinite(values).all():
            raise ContenderError(f"the reference, {reference.name}, did not solve every alpha")
        return values

    def _save(self) -> None:
        cache.remember(self._best.tolist(), *self._key)
