"""The path on all rows as it is solved, kept as compactly as its penalty allows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from taut.arrays import Array2D, Floats
from taut.objectives.base import Objective
from taut.problem import Problem
from taut.records import Path
from taut.solvers.base import Solutions

# A fitted model keeps its path's dense coefficients while they take no more than this.
PATH_BYTES = 50e6


class Trace:
    """Dense coefficients are given up once they pass `budget` bytes."""

    def __init__(
        self, problem: Problem, objective: Objective, is_sparse: bool, budget: float = np.inf
    ) -> None:
        self._problem, self._objective, self._is_sparse = problem, objective, is_sparse
        self._budget = np.inf if is_sparse else budget
        self._batches: list[Solutions] = []
        self._intercepts: list[Floats] = []

    def extend(self, batches: Iterable[Solutions]) -> None:
        for batch in batches:
            self._batches.append(batch)
            self._latest, self._budget = batch, self._budget - batch.w.nbytes
            if self._budget < 0:
                self._latest = batch.at(np.array([-1]))
                for index in range(len(self._intercepts), len(self._batches)):
                    self._taken(index)

    @property
    def last(self) -> Solutions:
        return self._latest.at(slice(-1, None))

    def _taken(self, index: int) -> Floats:
        """A batch's coefficients in the user's units, of which only the intercepts are kept."""
        batch = self._batches[index]
        coefs, intercepts = self._problem.in_user_units(self._objective, batch)
        self._batches[index] = batch._replace(w=np.empty((len(batch.w), 0, 0)))
        self._intercepts.append(intercepts)
        return coefs

    def every(self, field: str) -> NDArray[Any]:
        """One of the fields of `Solutions`, at every alpha so far."""
        return np.concatenate([getattr(batch, field) for batch in self._batches])

    def model(self, index: int) -> Solutions | None:
        """The solution at one alpha, unless its coefficients were given up."""
        for batch in self._batches if self._budget >= 0 else ():
            if index < len(batch.alphas):
                return batch.at(slice(index, index + 1))
            index -= len(batch.alphas)
        return None

    def path(self) -> Path:
        """Coefficients move into the path, so that they are never held twice: call this last."""
        alphas, coefs = self.every("alphas"), None
        if self._is_sparse:
            each = [self._compressed(index) for index in range(len(self._batches))]
            coefs = each[0] if len(each) == 1 else sparse.vstack(each, format="csr")
        elif self._budget >= 0:
            coefs, done = np.empty((len(alphas), self._objective.start[:, 1:].size)), 0
            for index in range(len(self._batches)):
                some = self._taken(index)
                coefs[done : done + len(some)] = some.reshape(len(some), -1)
                done += len(some)
        intercepts = np.concatenate(self._intercepts)
        gaps = self.every("gap") / (self._objective.null_value or 1.0)
        return Path(
            alphas,
            coefs,
            intercepts[:, 0] if intercepts.shape[1] == 1 else intercepts,
            gaps,
        )

    def _compressed(self, index: int) -> Array2D:
        coefs, batch = self._taken(index), self._batches[index]
        width = self._objective.start.shape[1] - 1
        (models, outputs, _), columns = coefs.shape, batch.columns
        columns = np.arange(width) if isinstance(columns, slice) else columns[1:] - 1
        order = np.argsort(columns)
        columns, coefs = columns[order], coefs.take(order, axis=-1)
        # 32-bit indices where they suffice: scikit-learn refuses wider ones.
        kind = np.int32 if outputs * width < 2**31 else np.int64
        positions = np.empty(coefs.shape, kind)
        positions[:], is_stored = width * np.arange(outputs)[:, None] + columns, coefs != 0
        edges = np.zeros(models + 1, kind)
        edges[1:] = is_stored.sum(axis=(1, 2)).cumsum()
        stored = coefs[is_stored], positions[is_stored], edges
        return sparse.csr_array(stored, (models, outputs * width))
