"""L0: which size of model to use, and the best subset of that size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import lgamma

import numpy as np

from taut import progress
from taut.arrays import Floats, Integers
from taut.choosing import Choice, job_for
from taut.errors import InputError
from taut.objectives.base import Objective
from taut.problem import Problem
from taut.records import Curve, Path
from taut.selection import folds as folding
from taut.selection import grid
from taut.selection.search import Search
from taut.settings import Settings
from taut.solvers.base import Solutions
from taut.solvers.choice import Job
from taut.solvers.refits import SEPARATION_GUARD
from taut.solvers.subsets.local_search import Subset
from taut.solvers.subsets.path import FULL_WORK, SubsetPath
from taut.text import count
from taut.tracing import Trace

MOST_COLUMNS_CHOSEN = 2000
# A search ends once this many sizes in a row have been worse than the best.
_PATIENCE = 10
_STAGE = 5


@dataclass(frozen=True)
class _Sizes:
    """The path on all rows."""

    job: Job
    solver: SubsetPath
    trace: Trace

    @classmethod
    def of(cls, problem: Problem, job: Job, objective: Objective) -> _Sizes:
        solver = job.solver(objective)
        assert isinstance(solver, SubsetPath)
        return cls(job, solver, Trace(problem, objective, is_sparse=True))

    @property
    def largest(self) -> int:
        usable = int(np.count_nonzero(self.solver.usable[1:]))
        return max(min(usable, MOST_COLUMNS_CHOSEN), self.solver.least_size)

    def walk(self, sizes: Integers) -> Iterator[Solutions]:
        """Up to the rank."""
        for model in self.solver.solve(sizes.astype(np.float64), self.job.limits):
            if model.alphas[0] > self.solver.rank:
                return
            self.trace.extend([model])
            yield model

    def proven(self, model: Solutions, cutoff: float = np.inf) -> Solutions:
        if model.gap[0] == 0:
            return model
        assert not isinstance(model.columns, slice)
        best = Subset(model.columns, model.w[0], float(model.loss[0]), float(model.objective[0]))
        return self.solver.solutions(
            int(model.alphas[0]), *self.solver.proven(best, FULL_WORK, cutoff)
        )

    def require(self, size: int) -> None:
        least, rank = self.solver.least_size, min(self.solver.rank, self.largest)
        if size < least:
            raise InputError(
                f"n_nonzero is {size}, but it counts the {count(least, 'column')} forced in by a "
                f"penalty_factor of 0 or by bounds. Make it at least {least}."
            )
        if size > MOST_COLUMNS_CHOSEN:
            raise InputError(
                f"n_nonzero is {size:,}, and L0 chooses up to {MOST_COLUMNS_CHOSEN:,} columns. "
                'Use penalty="lasso" for more.'
            )
        if size > rank:
            raise InputError(
                f"n_nonzero is {size:,}, but the rank of X is at most {int(rank):,}: further "
                f"columns are constant, or depend on the others. Ask for {int(rank):,} or fewer."
            )


def _job(problem: Problem, settings: Settings, fits: int = 1) -> Job:
    factors = problem.per_column.factors
    if factors is not None and not np.isin(factors, (0, 1)).all():
        raise InputError(
            "L0 counts columns, so a penalty_factor must be 0 to force one in, 1, or inf to leave "
            f"it out; got {factors[~np.isin(factors, (0, 1))][0]:g}."
        )
    l2 = SEPARATION_GUARD * bool(problem.loss.unbounded) if settings.l2 is None else settings.l2
    # It reads X as a lasso path does.
    job = job_for(problem, replace(settings, alpha=None), 1.0, many_alphas=True, fits=fits)
    return replace(job, l2=l2)


def choose_subset(
    problem: Problem, settings: Settings, splits: Sequence[folding.Split] | None
) -> Choice:
    if splits is not None:
        return _by_folds(problem, settings, splits)
    job = _job(problem, settings)
    path = _Sizes.of(problem, job, folding.on_all_rows(problem, job))
    if settings.n_nonzero is None:
        return _by_price(problem, settings, path)
    path.require(settings.n_nonzero)
    model = next(path.solver.solve(np.array([settings.n_nonzero], np.float64), job.limits))
    path.require(settings.n_nonzero)
    return Choice(job, path.solver, path.proven(model))


def subset_path(problem: Problem, settings: Settings) -> Path:
    job = _job(problem, settings)
    path = _Sizes.of(problem, job, folding.on_all_rows(problem, job))
    if settings.n_nonzero == 0:
        raise InputError("A path has a model of each size from 1, so n_nonzero must be at least 1.")
    if path.largest == 0:
        raise InputError("Every column of X is constant or left out, so there is none to choose.")
    path.solver.work = FULL_WORK
    last = settings.n_nonzero or max(min(path.largest, 100), path.solver.least_size)
    path.require(last)
    for model in path.walk(np.arange(max(path.solver.least_size, 1), last + 1)):
        progress.advance(int(model.alphas[0]), last)
    if settings.n_nonzero:
        path.require(last)
    return by_size(path.trace.path())


def by_size(path: Path) -> Path:
    return replace(path, alphas=np.zeros(len(path.alphas)), sizes=path.alphas.astype(np.intp))


def _by_price(problem: Problem, settings: Settings, path: _Sizes) -> Choice:
    """Each column costs alpha, or what an information criterion charges."""
    least, objective = path.solver.least_size, path.solver.objective
    rows, given = problem.data.count, problem.given_weights
    observations = rows if given is None else max(float(given.sum()), rows)
    candidates, outputs = int(np.count_nonzero(path.solver.usable[1:])), len(objective.start)
    free = np.count_nonzero(path.job.penalty(objective).factors[1:] == 0)

    def price(size: int, value: float) -> float:
        if settings.criterion is None:
            return value + float(settings.alpha) * (size - free)  # type: ignore[arg-type]
        misfit = 2 * value
        if objective.quadratic:
            misfit = outputs * np.log(
                max(2 * value, 1e-13 * objective.null_value, 1e-300) / outputs
            )
        ways = lgamma(candidates + 1) - lgamma(size + 1) - lgamma(max(candidates - size, 0) + 1)
        charge = size * (outputs - problem.loss.exclusive) * np.log(observations)
        return float(observations * misfit + charge + 2 * ways * (settings.criterion == "ebic"))

    # A criterion would reward the perfect fit that comes with a column for each row.
    last = path.largest
    if settings.criterion is not None:
        last = max(min(last, rows // 2), least)
    models, prices = [], []
    for model in path.walk(np.arange(least, last + 1)):
        models.append(model)
        prices.append(price(int(model.alphas[0]), float(model.objective[0])))
        progress.advance(len(models), len(models) + _PATIENCE)
        if len(prices) - np.argmin(prices) > _PATIENCE and not path.solver.is_narrow:
            break
    index = int(np.argmin(prices))
    if settings.criterion is not None:
        sizes = np.arange(least, least + len(prices))
        curve = Curve(np.zeros(len(sizes)), np.array(prices), np.zeros(len(sizes)), sizes)
        found = Search(path.solver, path.trace, curve)
        return Choice(path.job, path.solver, path.proven(models[index]), found, index)

    # Each size need only be shown unable to beat the best price.
    best, lowest = models[index], np.inf
    for model in sorted(models, key=lambda one: abs(one.alphas[0] - best.alphas[0])):
        charge = price(int(model.alphas[0]), 0.0)
        proven = path.proven(model, cutoff=min(prices) - charge)
        prices.append(float(proven.objective[0]) + charge)
        best = proven if prices[-1] <= min(prices) else best
        lowest = np.minimum(lowest, prices[-1] - proven.gap[0])
    if least + len(models) <= last:
        # Sizes past the rank can still help, where bounds hold the other columns back.
        lowest = np.minimum(lowest, price(least + len(models), path.solver.floor()))
    gap = min(prices) - lowest
    gap = 0.0 if gap <= 1e-9 * objective.null_value else gap
    return Choice(
        path.job, path.solver, best._replace(objective=np.array([min(prices)]), gap=np.array([gap]))
    )


def _by_folds(problem: Problem, settings: Settings, splits: Sequence[folding.Split]) -> Choice:
    job = _job(problem, settings, fits=len(splits) + 1)
    objective, folds = folding.prepare(problem, job, splits)
    path = _Sizes.of(problem, job, objective)
    least = path.solver.least_size
    last = max(min(path.largest, min(folding.size(train) for train, _ in splits) - 1), least)
    # Past a few dozen, neighbouring sizes cannot be told apart.
    steps = np.unique(np.geomspace(1, MOST_COLUMNS_CHOSEN, 150).astype(np.intp))
    sizes = np.unique(np.minimum(least + np.append(0, steps), last))
    models: list[Solutions] = []
    for stop in range(_STAGE, len(sizes) + _STAGE, _STAGE):
        models += path.walk(sizes[len(models) : stop])
        reached: Floats = sizes[: len(models)].astype(np.float64)
        folding.side_by_side(job, objective, [partial(f.advance, reached, job) for f in folds])
        folds = folding.usable(folds)
        mean, error, _ = folding.mean_and_error(folds, len(models))
        # Perfect fits differ only by rounding.
        mean = np.maximum(mean, 1e-12 * objective.null_value * (job.scoring is None))
        curve = Curve(0 * reached, mean, error, sizes[: len(models)])
        progress.advance(len(models), min(len(models) + 2 * _PATIENCE, len(sizes)))
        is_past = (
            len(mean) - grid.choose(curve, "min") > (1 if grid.has_turned(curve) else 2) * _PATIENCE
        )
        if is_past or len(models) < stop:
            break
    index = grid.choose(curve, settings.rule)
    found = Search(path.solver, path.trace, curve, folds)
    return Choice(job, path.solver, path.proven(models[index]), found, index)
