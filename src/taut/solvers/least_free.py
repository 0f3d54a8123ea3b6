"""Unpenalised columns that depend on each other, as a category's levels do, have many optima.

Rounding carries a solver among them without changing a prediction. The shortest one is reported.
"""

from collections.abc import Iterator

import numpy as np

from taut.arrays import Floats, Integers
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet
from taut.solvers.base import Limits, PathSolver, Solutions

_MOST_FREE = 2000


class LeastFree:
    """The rows of `null` are orthonormal, on the `free` columns at unit spread."""

    @classmethod
    def around(cls, solver: PathSolver, penalty: ElasticNet) -> PathSolver:
        """`solver` itself, unless its free columns are dependent."""
        objective, free = solver.objective, penalty.free[1:]
        if not (1 < len(free) <= _MOST_FREE and isinstance(objective, RowObjective)):
            return solver
        free = free[objective.scaling.spread[free] > 0]
        if penalty.box is not None:
            free = free[np.isinf(penalty.box[:, free]).all(axis=0)]
        gram = objective.gram(objective.data.weights, np.append(0, free), 0, np.float64)[1:, 1:]
        spread = objective.scaling.spread[free]
        values, vectors = np.linalg.eigh(gram / np.outer(spread, spread))
        null = vectors.T[values < 1e-14 * len(free)]
        return cls(solver, free, null) if len(null) else solver

    def __init__(self, solver: PathSolver, free: Integers, null: Floats) -> None:
        self._solver, self._free, self._null = solver, free, null
        self.objective = solver.objective
        self.restart, self.release = solver.restart, solver.release

    @property
    def name(self) -> str:
        return self._solver.name

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        spread = self.objective.scaling.spread
        for batch in self._solver.solve(alphas, limits):
            columns, w = np.arange(len(spread))[batch.columns], batch.w.copy()
            order = np.argsort(columns)
            places = order[np.searchsorted(columns, self._free, sorter=order)]
            along = (w[..., places] * spread[self._free]) @ self._null.T
            w[..., places] -= along @ self._null / spread[self._free]
            yield batch._replace(w=w)
