"""Cross-validation: each fold learns its own scales and follows its own path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from operator import add, call
from typing import NamedTuple

import numpy as np

from taut import parallel
from taut.arrays import Floats, Integers, Selection
from taut.errors import InputError
from taut.objectives.base import Objective
from taut.objectives.data import Data
from taut.objectives.summary import Summary
from taut.problem import Problem
from taut.records import Sample
from taut.selection import grid
from taut.selection.held_out import mean_loss, scored
from taut.selection.sampling import predicted, sample_of
from taut.shards.values import copies, is_sharded
from taut.solvers.base import PathSolver
from taut.solvers.choice import Job
from taut.solvers.refits import Relaxer

# Training rows and held-out rows: their positions, or for shards each row's copies, as `RowValues`.
type Split = tuple[Integers, Integers]
# The vectors of coefficients that a fold holds during a pass for several alphas.
_VECTORS_EACH = 100


class Workings(NamedTuple):
    """`score` gives the mean held-out loss of raw coefficients on some columns.

    `weight` is that of the held-out rows, and `data` holds them as this fold encodes them.
    """

    solver: PathSolver
    score: Callable[[Selection, Floats], Floats]
    weight: float
    data: Data


@dataclass
class Fold:
    """`make` gives None if there is nothing to score. `etas` give predictions on `sample`.

    At each alpha, there is a score and a prediction for each degree of relaxation.
    """

    make: Callable[[Job], Workings | None]
    held_out: int
    sample: Integers
    weight: float = 0.0
    null_value: float = 0.0
    scores: list[Floats] = field(default_factory=list)
    training_losses: list[float] = field(default_factory=list)
    # The relative gaps of any models that were not certified.
    short: list[float] = field(default_factory=list)
    etas: list[Callable[[], Floats]] = field(default_factory=list)
    _workings: Workings | None = None

    def advance(self, alphas: Floats, job: Job) -> None:
        """Score those of `alphas` that have no score yet."""
        if len(alphas) <= len(self.scores):
            return
        self._workings = self._workings or self.make(job)
        if self._workings is None:
            return
        solver, score, self.weight, data = self._workings
        objective, relaxer = solver.objective, None
        self.null_value = objective.null_value
        if job.relax:
            relaxer = Relaxer(objective, job.penalty(objective), len(data.weights) - self.held_out)
        for batch in solver.solve(alphas[len(self.scores) :], job.limits):
            W, columns = batch.w[:, None], batch.columns
            if relaxer:
                listed = np.arange(objective.start.shape[1])[columns]
                W = np.array([relaxer.blends(listed, w) for w in batch.w])
            raw = objective.scaling.on(columns).raw(W)
            self.scores.extend(score(columns, np.concatenate(raw)).reshape(W.shape[:2]))
            self.training_losses.extend(batch.loss)
            self.short.extend(batch.gap[~batch.converged] / (self.null_value or 1.0))
            is_small = raw.shape[-1] <= len(self.sample) or raw[0].size <= 3000
            if is_small and not job.relearns:
                # Only one alpha's are ever wanted, and its model takes little room.
                self.etas.extend(partial(predicted, data, self.sample, columns, one) for one in raw)
            else:
                self.etas.extend(eta.view for eta in predicted(data, self.sample, columns, raw))

    def release(self, keep: float, with_rows: bool) -> None:
        """`with_rows`, its own encoding of them goes too, and is made again if it is needed."""
        if with_rows:
            self._workings = None
        elif self._workings:
            self._workings.solver.release(keep)

    @property
    def saturated(self) -> bool:
        return grid.is_saturated(np.array(self.training_losses), self.null_value)


def on_all_rows(problem: Problem, job: Job) -> Objective:
    if job.by_gram:
        return problem.summary(problem.data, job.by_sparse_gram).objective(problem.rule)
    return problem.row_objective(problem.data)


def prepare(problem: Problem, job: Job, splits: Sequence[Split]) -> tuple[Objective, list[Fold]]:
    """The objective on all rows, and the folds, which set themselves up when first advanced."""
    data = problem.data
    samples = [sample_of(data, weights_of(problem, test), len(splits)) for _, test in splits]
    if (
        not job.by_gram
        or job.relearns
        or job.scoring
        or not _is_partition(splits, len(data.weights))
    ):
        make = partial(_lone_gram_fold if job.by_gram else _row_fold, problem)
        folds = [
            Fold(partial(make, s), size(s[1]), sample)
            for s, sample in zip(splits, samples, strict=True)
        ]
        return on_all_rows(problem, job), folds

    # One pass serves every fold. Adding the other parts, unlike subtracting a fold's own from the
    # total, leaves no trace of its rows, however large they are.
    summaries = data.together([partial(_summary, problem, job, test) for _, test in splits])
    parts: dict[int, Summary] = {number: part for number, part in enumerate(summaries) if part}

    def without(number: int, job: Job) -> Workings | None:
        others = [part for other, part in parts.items() if other != number]
        train = reduce(add, others) if others else None
        return _gram_fold(problem, job, train, parts[number])

    return reduce(add, parts.values()).objective(problem.rule), [
        Fold(partial(without, number), size(splits[number][1]), samples[number]) for number in parts
    ]


def side_by_side(job: Job, objective: Objective, tasks: Sequence[Callable[[], None]]) -> None:
    """Folds on shards share their passes, and those in memory share out the threads."""
    # Threads gain nothing on tiny folds, whose time goes to Python unless it goes to L0's proofs.
    is_tiny = job.matrix.shape[1] <= 100 and (job.by_gram or job.matrix.stored <= 100_000)
    if job.data.is_sharded or (is_tiny and job.l2 is None):
        job.data.together(tasks, _VECTORS_EACH * objective.start.nbytes)
    else:
        parallel.each(call, tasks)


def weights_of(problem: Problem, rows: Integers) -> Floats:
    weights: Floats = problem.data.weights * copies(rows, len(problem.data.weights))
    return weights


def size(rows: Integers) -> int:
    return int(rows.sum()) if is_sharded(rows) else len(rows)


def _summary(problem: Problem, job: Job, rows: Integers) -> Summary | None:
    weights = weights_of(problem, rows)
    return problem.summary(problem.weighted(weights), job.by_sparse_gram) if weights.any() else None


def _gram_fold(
    problem: Problem, job: Job, train: Summary | None, test: Summary | None
) -> Workings | None:
    if train is None or test is None:
        return None
    return Workings(
        job.solver(train.objective(problem.rule)), test.mean_loss, test.weight, problem.data
    )


def _lone_gram_fold(problem: Problem, split: Split, job: Job) -> Workings | None:
    own = problem.as_learnt_from(split[0])
    train, weight = _summary(own, job, split[0]), float(weights_of(own, split[1]).sum())
    if train is None or not weight:
        return None
    # Made at the first score, by when the solver has freed its largest arrays.
    test = cache(lambda: own.summary(own.weighted(weights_of(own, split[1])), job.by_sparse_gram))
    solver = job.solver(train.objective(own.rule))
    if job.scoring:
        held_out = own.weighted(weights_of(own, split[1]) / weight)
        return Workings(solver, partial(scored, job.scoring, own.loss, held_out), weight, own.data)
    return Workings(solver, lambda *model: test().mean_loss(*model), weight, own.data)


def _is_partition(splits: Sequence[Split], rows: int) -> bool:
    """Whether each row is held out once, and is in the training set of every other fold."""

    def each_once(*parts: Integers) -> bool:
        return bool((sum(copies(part, rows) for part in parts) == 1).all())  # type: ignore[union-attr]

    return each_once(*(test for _, test in splits)) and all(each_once(*split) for split in splits)


def _row_fold(problem: Problem, split: Split, job: Job) -> Workings | None:
    train, test = (weights_of(problem, rows) for rows in split)
    targets = problem.data.targets
    # A class that training lacks has probability zero at every alpha, so its rows decide nothing.
    offset = problem.data.offset
    if problem.loss.exclusive:
        present = targets @ train > 0
        targets, offset = targets[present], None if offset is None else offset[present]
        test = test * targets.sum(axis=0)
    if not train.any() or not test.any():
        return None
    data = replace(problem.data, targets=targets, offset=offset, weights=train / train.sum())
    null = problem.loss.null_intercept(*data.typical_targets)
    if not np.isfinite(null).all() or (problem.loss.exclusive and len(targets) < 2):
        return None
    problem = problem.as_learnt_from(split[0])
    data = replace(data, matrix=problem.data.matrix)
    held_out = replace(data, weights=test / test.sum())
    objective = problem.row_objective(data)
    measure = partial(scored, job.scoring) if job.scoring else mean_loss
    score = partial(measure, objective.loss, held_out)
    return Workings(replace(job, data=data).solver(objective), score, float(test.sum()), data)


def mean_and_error(folds: Sequence[Fold], count: int) -> tuple[Floats, Floats, Integers]:
    """At the first `count` alphas, each at its best relaxation, which comes last.

    Folds count by their held-out weight.
    """
    weights = [fold.weight for fold in folds]
    scores = np.array([fold.scores[:count] for fold in folds])
    means = np.average(scores, axis=0, weights=weights)
    best = means.argmin(axis=1)
    mean, scores = means[np.arange(count), best], scores[:, np.arange(count), best]
    # Losses are squares already: squaring them again in their own units could overflow.
    variance = np.average((scores / np.where(mean > 0, mean, 1) - 1) ** 2, axis=0, weights=weights)
    return mean, mean * np.sqrt(variance / max(len(folds) - 1, 1)), best


def held_out_sample(
    problem: Problem, folds: Sequence[Fold], index: int, relaxation: int
) -> Sample | None:
    """At the alpha with this index. A fold that lacks a class has no prediction for it."""
    etas = problem.data.together([fold.etas[index] for fold in folds])
    each = [(fold.sample, eta[relaxation]) for fold, eta in zip(folds, etas, strict=True)]
    whole = [(rows, eta) for rows, eta in each if len(eta) == len(problem.data.targets)]
    if len(whole) < len(folds) - 1 or not whole:
        return None
    rows, eta = (np.concatenate(field, axis=-1) for field in zip(*whole, strict=True))
    return Sample(rows, eta + problem.target_origin[:, None], held_out=True)


def usable(made: Sequence[Fold]) -> list[Fold]:
    folds = [fold for fold in made if fold.scores]
    if not folds:
        raise InputError(
            "Cross-validation needs a fold that holds out some rows and trains on others (of two "
            "classes, for a classifier), but there is none. Give a number for alpha, or more rows."
        )
    return folds
