"""Cross-validation: each fold learns its own scales and follows its own path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add

import numpy as np

from taut import losses
from taut.arrays import Floats, Integers
from taut.errors import InputError
from taut.matrices.base import Selection
from taut.objectives.base import Objective
from taut.objectives.data import Data
from taut.objectives.quadratic import Summary
from taut.problem import Problem
from taut.selection import grid
from taut.solvers.base import Limits, PathSolver
from taut.solvers.choice import Job

Split = tuple[Integers, Integers]


@dataclass
class Fold:
    """`score` gives the mean held-out loss of raw coefficients on some columns."""

    solver: PathSolver
    score: Callable[[Selection, Floats], Floats]
    weight: float
    scores: list[float] = field(default_factory=list)
    training_losses: list[float] = field(default_factory=list)
    # The relative gaps of any models that were not certified.
    short: list[float] = field(default_factory=list)

    def advance(self, alphas: Floats, limits: Limits) -> None:
        """Score those of `alphas` that have no score yet."""
        if len(alphas) <= len(self.scores):
            return
        own = self.solver.objective
        for batch in self.solver.solve(alphas[len(self.scores) :], limits):
            self.scores.extend(
                self.score(batch.columns, own.scaling.on(batch.columns).raw(batch.w))
            )
            self.training_losses.extend(batch.loss)
            self.short.extend(batch.gap[~batch.converged] / (own.null_value or 1.0))

    @property
    def saturated(self) -> bool:
        return grid.is_saturated(np.array(self.training_losses), self.solver.objective.null_value)


def prepare(
    problem: Problem, job: Job, splits: Sequence[Split]
) -> tuple[Objective, list[Callable[[], Fold | None]]]:
    """The objective on all rows, and what sets up each fold: None if it has nothing to score."""
    data = problem.data

    def weights(rows: Integers) -> Floats:
        return data.weights * np.bincount(rows, minlength=len(data.weights))

    def by_rows(split: Split) -> Fold | None:
        return _row_fold(problem, job, weights(split[0]), weights(split[1]))

    if not job.by_gram:
        return problem.row_objective(data), [partial(by_rows, split) for split in splits]

    def summary(rows: Integers) -> Summary | None:
        share = weights(rows)
        return problem.summary(problem.weighted(share)) if share.any() else None

    def by_gram(train: Summary | None, test: Summary | None) -> Fold | None:
        if train is None or test is None:
            return None
        return Fold(job.solver(train.objective(problem.rule)), test.mean_loss, test.weight)

    if not _is_partition(splits, len(data.weights)):
        whole = problem.summary(data).objective(problem.rule)
        return whole, [
            partial(lambda s: by_gram(summary(s[0]), summary(s[1])), split) for split in splits
        ]

    # One pass serves every fold. Adding the other parts, unlike subtracting a fold's own from the
    # total, leaves no trace of its rows, however large they are.
    parts = [part for _, test in splits if (part := summary(test))]
    total = reduce(add, parts)

    def without(index: int) -> Fold | None:
        others = parts[:index] + parts[index + 1 :]
        return by_gram(reduce(add, others) if others else None, parts[index])

    return total.objective(problem.rule), [partial(without, index) for index in range(len(parts))]


def _is_partition(splits: Sequence[Split], rows: int) -> bool:
    """Whether each row is held out once, and is in the training set of every other fold."""

    def each_once(*parts: Integers) -> bool:
        seen = np.zeros(rows, bool)
        for part in parts:
            seen[part] = True
        return sum(map(len, parts)) == rows and bool(seen.all())

    return each_once(*(test for _, test in splits)) and all(each_once(*split) for split in splits)


def _row_fold(problem: Problem, job: Job, train: Floats, test: Floats) -> Fold | None:
    targets = problem.data.targets
    # A class that training lacks has probability zero at every alpha, so its rows decide nothing.
    if isinstance(problem.loss, losses.Softmax):
        targets = targets[targets @ train > 0]
        test = test * targets.sum(axis=0)
    if not train.any() or not test.any():
        return None
    if not problem.loss.quadratic and np.ptp(targets[0, train > 0]) == 0:
        return None
    data = replace(problem.data, targets=targets, weights=train / train.sum())
    held_out = replace(data, weights=test / test.sum())
    solver = job.solver(problem.row_objective(data))
    return Fold(solver, partial(_mean_loss, problem.loss, held_out), float(test.sum()))


def _mean_loss(loss: losses.Loss, data: Data, columns: Selection, raw: Floats) -> Floats:
    flat, chosen = raw.reshape(-1, raw.shape[-1]), data.in_matrix(columns)
    slopes = np.ascontiguousarray(flat[:, 1:].T)

    def sums(rows: Selection) -> tuple[Floats]:
        eta = (data.matrix.read(rows, chosen) @ slopes).T + flat[:, :1]
        terms = loss.terms(data.targets[:, rows], eta.reshape(*raw.shape[:-1], -1))
        return (terms.value @ data.weights[rows],)

    return np.asarray(data.total_of_pieces(sums, len(slopes), len(flat))[0])


def mean_and_error(folds: Sequence[Fold], count: int) -> tuple[Floats, Floats]:
    """At the first `count` alphas, over the folds, which count by their held-out weight."""
    weights, scores = (
        [fold.weight for fold in folds],
        np.array([fold.scores[:count] for fold in folds]),
    )
    mean = np.average(scores, axis=0, weights=weights)
    # Losses are squares already: squaring them again in their own units could overflow.
    variance = np.average((scores / np.where(mean > 0, mean, 1) - 1) ** 2, axis=0, weights=weights)
    return mean, mean * np.sqrt(variance / max(len(folds) - 1, 1))


def usable(made: Sequence[Fold | None]) -> list[Fold]:
    folds = [fold for fold in made if fold]
    if not folds:
        raise InputError(
            "Cross-validation needs a fold that holds out some rows and trains on others (of two "
            "classes, for a classifier), but there is none. Give a number for alpha, or more rows."
        )
    return folds
