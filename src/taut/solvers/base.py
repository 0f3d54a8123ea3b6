"""What every path solver takes and returns."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from taut.arrays import EVERY, Booleans, Floats, Integers, Selection
from taut.matrices.base import Matrix
from taut.matrices.sharded import Sharded
from taut.objectives.base import Objective

# Applies the inverse of a Hessian, or of a likeness of it.
type Solve = Callable[[Floats], Floats]


class Limits(NamedTuple):
    """When to stop. A `tol` of zero asks for rounding error."""

    tol: float
    max_iter: int
    # The share of the L1 strength by which an optimality condition may be off.
    violation: float = 0.01
    # Whether a method's own sign of having settled will do, and then whether to measure the gap.
    is_rough: bool = False
    needs_gap: bool = True


class Solutions(NamedTuple):
    """Models at some alphas, each `w` on `columns` only. A `gap` here is absolute."""

    alphas: Floats
    columns: Selection
    w: Floats
    loss: Floats
    objective: Floats
    gap: Floats
    converged: Booleans
    steps: Integers

    @classmethod
    def single(cls, alpha: float, *fields: Any) -> Solutions:
        """One model on every column, from its `w` and the fields that follow."""
        stacked: list[Any] = [np.asarray(field)[None] for field in fields]
        return cls(np.array([alpha]), EVERY, *stacked)

    def at(self, models: Selection) -> Solutions:
        chosen: list[Any] = [field[models] for field in self[2:]]
        return Solutions(self.alphas[models], self.columns, *chosen)

    def in_full(self, objective: Objective) -> Floats:
        """The coefficients of every column."""
        return self.w if self.columns is EVERY else self.on(np.arange(objective.start.shape[1]))

    def on(self, columns: Selection) -> Floats:
        """The coefficients on ascending `columns`, which include this batch's own."""
        if isinstance(columns, slice) or isinstance(self.columns, slice):
            return self.w
        wider = np.zeros((*self.w.shape[:-1], len(columns)))
        wider[..., np.searchsorted(columns, self.columns)] = self.w
        return wider


def shared_columns(batches: Sequence[Solutions]) -> Selection:
    """The columns of any of one solver's batches."""
    listed = [batch.columns for batch in batches if not isinstance(batch.columns, slice)]
    return np.unique(np.concatenate(listed)) if listed else EVERY


def joined(batches: Sequence[Solutions]) -> Solutions:
    columns = shared_columns(batches)
    alphas, _, _, *rest = zip(*batches, strict=True)
    w = np.concatenate([batch.on(columns) for batch in batches])
    return Solutions(np.concatenate(alphas), columns, w, *map(np.concatenate, rest))


class PathSolver(Protocol):
    """Solves descending alphas, each call going on from where the last one ended."""

    @property
    def objective(self) -> Objective: ...

    @property
    def name(self) -> str: ...

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]: ...

    def restart(self, alpha: float, w: Floats) -> None:
        """Go on from this model, given on every column."""

    def release(self, keep: float) -> None:
        """Free what can be rebuilt, if it takes more than `keep` bytes."""


def allowance(matrix: Matrix) -> float:
    """The bytes that a fit may spend on copies and Gram matrices that only make it faster."""
    if isinstance(matrix, Sharded):
        # Each of several folds may take this much.
        return max(matrix.runner.memory / 8, 4e6)
    return 4e8 if matrix.is_implicit else max(0.6 * matrix.nbytes, 1.6e8)
