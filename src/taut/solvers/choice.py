"""`solver="auto"`: the method for a problem, from its shape and never from a clock."""

from dataclasses import dataclass

import numpy as np

from taut.losses import Loss
from taut.matrices import products
from taut.matrices.base import Matrix
from taut.objectives.base import Objective
from taut.objectives.quadratic import Quadratic
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet
from taut.solvers.base import Limits, PathSolver, allowance
from taut.solvers.each_output import EachOutput
from taut.solvers.smooth_path import DirectPath, NewtonPath, RotatedProposer
from taut.solvers.spectral import ColumnSpectrum, RowSpectrum
from taut.solvers.unpenalised import Unpenalised


@dataclass(frozen=True)
class Job:
    """What is to be solved. `l1_ratio` is None without a penalty; `fits` counts the folds too."""

    matrix: Matrix
    loss: Loss
    l1_ratio: float | None
    many_alphas: bool
    fits: int
    limits: Limits

    @property
    def memory(self) -> float:
        return allowance(self.matrix)

    @property
    def by_gram(self) -> bool:
        """Whether one Gram matrix should stand in for the rows."""
        rows, columns = self.matrix.shape
        if not self.loss.quadratic or self.l1_ratio is None:
            return False
        if columns <= 200:
            return True
        return columns <= rows and self._affords(columns, products.gram_cost(self.matrix, columns))

    @property
    def by_kernel(self) -> bool:
        """Whether ridge should be solved in the span of the rows."""
        rows, columns = self.matrix.shape
        if self.l1_ratio != 0 or columns <= max(rows, 200):
            return False
        return rows <= 200 or self._affords(rows, products.kernel_cost(self.matrix))

    def _affords(self, order: int, cost: float) -> bool:
        if self.many_alphas and self.l1_ratio == 0:
            cost += 0.1 * order**3
        # About the products that an iterative method would need in its place.
        rival = (20 if self.l1_ratio else 200) * (10 if self.many_alphas else 1)
        copies = 4 + 3 * self.fits
        return (
            cost <= rival * (self.matrix.product_cost + 1e5)
            and 8 * copies * order**2 <= self.memory
        )

    def penalty(self, objective: Objective) -> ElasticNet:
        factors = np.ones(objective.start.shape[1])
        factors[0] = 0
        return ElasticNet(1.0, self.l1_ratio or 0.0, factors)

    def solver(self, objective: Objective) -> PathSolver:
        if self.l1_ratio is None:
            assert isinstance(objective, RowObjective)
            return Unpenalised(objective, self.memory)
        if self.l1_ratio == 0:
            return self._ridge(objective)
        if objective.quadratic and len(objective.start) > 1:
            return EachOutput(objective, self.solver, self.memory)
        # Only these need Numba, which is slow to load.
        from taut.solvers.sparse_path import GramPath, WorkingSetPath  # noqa: PLC0415

        if isinstance(objective, Quadratic):
            return GramPath(objective, self.penalty(objective))
        assert isinstance(objective, RowObjective)
        return WorkingSetPath(objective, self.penalty(objective))

    def _ridge(self, objective: Objective) -> PathSolver:
        penalty = self.penalty(objective)
        newton = NewtonPath(objective, penalty, self.memory)
        if isinstance(objective, Quadratic) and self.many_alphas:
            return DirectPath(ColumnSpectrum(objective), newton, penalty)
        if isinstance(objective, RowObjective) and self.by_kernel:
            spectrum = RowSpectrum(objective)
            if objective.quadratic:
                return DirectPath(spectrum, newton, penalty)
            return DirectPath(RotatedProposer(spectrum, self.limits, self.memory), newton, penalty)
        return newton
