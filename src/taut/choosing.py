"""Which alpha, mixing and relaxation to use, and the certified model there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from taut.arrays import EVERY, Floats
from taut.evidence import Maximum, maximised
from taut.methods import SGD
from taut.objectives.quadratic import Quadratic
from taut.problem import Problem
from taut.selection import grid, search
from taut.selection.folds import Split, on_all_rows, weights_of
from taut.selection.held_out import mean_loss
from taut.selection.search import Search
from taut.settings import Settings
from taut.solvers.base import Limits, PathSolver, Solutions
from taut.solvers.choice import Job
from taut.solvers.few_products import by_few_products
from taut.solvers.refits import RELAXATIONS
from taut.solvers.smooth_path import NewtonPath


@dataclass(frozen=True)
class Choice:
    """`model` is at place `index` of the `search`. `relaxation` is a place in `RELAXATIONS`."""

    job: Job
    solver: PathSolver
    model: Solutions
    search: Search | None = None
    index: int = 0
    relaxation: int = 0
    maximum: Maximum | None = None


def choose(
    problem: Problem,
    settings: Settings,
    splits: Sequence[Split] | Literal["loo"] | None,
    watched: Split | None,
) -> Choice:
    if settings.evidence:
        return _by_evidence(problem, settings)
    given = given_alphas(settings)
    if splits is None:
        assert given is not None
        job = job_for(problem, settings, settings.mixings[0], many_alphas=False)
        if quick := _without_a_factor(problem, job, float(given[0])):
            return quick
        solver = _lone_solver(problem, job, watched)
        *_, model = solver.solve(given, job.limits)
        return Choice(job, solver, model, relaxation=(len(RELAXATIONS) - 1) * settings.relax)

    def searched(mixing: float) -> tuple[Job, Search]:
        if isinstance(splits, str):
            job = job_for(problem, settings, mixing, many_alphas=True)
            return job, search.by_leaving_one_out(problem, job, given)
        job = job_for(problem, settings, mixing, many_alphas=True, fits=len(splits) + 1)
        return job, search.by_folds(problem, job, splits, given)

    job, found = min(map(searched, settings.mixings), key=lambda pair: pair[1].curve.mean.min())
    index = grid.choose(found.curve, settings.rule)
    if job.method or found.is_rough:
        solver = _lone_solver(problem, job, watched)
        *_, model = solver.solve(found.curve.alphas[index : index + 1], job.limits)
    else:
        solver, model = found.solver, _model_at(found, index, job.limits)
    relaxation = 0 if found.relaxations is None else int(found.relaxations[index])
    return Choice(job, solver, model, found, index, relaxation)


def _without_a_factor(problem: Problem, job: Job, alpha: float) -> Choice | None:
    if not (cost := job.avoidable_factor_cost):
        return None
    objective = problem.row_objective(problem.data)
    penalty = job.penalty(objective)
    model = by_few_products(objective, penalty.at(alpha), job.limits, cost / 2)
    return model and Choice(job, NewtonPath(objective, penalty, 0.0), model)


def _by_evidence(problem: Problem, settings: Settings) -> Choice:
    maximum, job = maximised(problem), job_for(problem, settings, 0.0, many_alphas=False)
    is_summed = isinstance(maximum.objective, Quadratic)
    solver = job.solver(maximum.objective if is_summed else on_all_rows(problem, job))
    *_, model = solver.solve(np.array([maximum.alpha]), job.limits)
    return Choice(job, solver, model, maximum=maximum)


def given_alphas(settings: Settings) -> Floats | None:
    return None if settings.alpha is None else np.array(settings.alpha, np.float64, ndmin=1)


def job_for(
    problem: Problem, settings: Settings, mixing: float, many_alphas: bool, fits: int = 1
) -> Job:
    limits = Limits(_tolerance(problem, settings, mixing), settings.most_steps)
    return Job(
        problem.data,
        problem.loss,
        None if settings.alpha == 0 else mixing,
        many_alphas,
        fits,
        limits,
        settings.method,
        settings.seed,
        relearns=problem.derived.relearn is not None,
        per_column=problem.per_column,
        scoring=settings.scoring,
        relax=settings.relax,
    )


def _tolerance(problem: Problem, settings: Settings, mixing: float) -> float:
    """Targets share one gap, in which one in large units would hide the others' errors."""
    data, loss = problem.data, problem.loss
    # `EachOutput` gives these a gap each, and SGD does not stop by one.
    are_apart = loss.quadratic and mixing and problem.per_column.groups is None
    is_spared = isinstance(settings.method, SGD) if settings.method else are_apart
    if len(data.targets) == 1 or loss.exclusive or is_spared:
        return settings.tol
    sizes = data.target_sizes(centred=settings.fit_intercept)
    # What is left of a constant target is rounding error.
    sizes = sizes[sizes > 1e-14 * np.abs(np.matmul(*data.typical_targets))]
    if not len(sizes) or 3 * sizes.min() >= sizes.max():
        return settings.tol
    tol = settings.tol * float(3 * sizes.min() / sizes.max()) ** 2
    # A gap has no digits left below this, but a gradient has.
    return tol if tol > 1e-12 else 0.0


def _lone_solver(problem: Problem, job: Job, watched: Split | None) -> PathSolver:
    if watched is None:
        return job.solver(on_all_rows(problem, job))
    train, test = (weights_of(problem, rows) for rows in watched)
    objective = problem.row_objective(problem.weighted(train / train.sum()))
    held_out = problem.weighted(test / test.sum())
    return job.first_order(
        objective, lambda W: mean_loss(objective.loss, held_out, EVERY, objective.raw(W))
    )


def _model_at(found: Search, index: int, limits: Limits) -> Solutions:
    chosen = found.trace.model(index)
    if chosen is None:
        found.solver.restart(np.inf, found.solver.objective.start)
        *_, chosen = found.solver.solve(found.curve.alphas[index : index + 1], limits)
    return chosen
