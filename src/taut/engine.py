"""The one fit and the one path, on arrays that have been checked for shape and type."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

import numpy as np

from taut import parallel
from taut.arrays import Array2D, Floats
from taut.errors import ConvergenceWarning
from taut.problem import Derived, Problem
from taut.records import Fit, Path, Result
from taut.selection import grid, sampling, search
from taut.selection.folds import Split, on_all_rows
from taut.selection.search import Progress
from taut.settings import Settings
from taut.solvers.base import Limits, PathSolver, Solutions
from taut.solvers.choice import Job
from taut.solvers.unpenalised import Unpenalised
from taut.tracing import Trace

# A final model with up to this many non-zero coefficients is solved to rounding error.
_FINISHED_SIZE = 500


def fit(
    X: Array2D,
    targets: Floats,
    weights: Floats | None,
    settings: Settings,
    splits: Sequence[Split] | Literal["loo"] | None,
    progress: Progress | None = None,
    derived: Derived | None = None,
) -> Fit:
    """Fit at `settings.alpha`, or at the alpha that `splits` favour."""
    started = time.perf_counter()
    with _computing(settings):
        problem = Problem.of(X, targets, weights, settings, derived)
        given, report = _given_alphas(settings), progress or (lambda done, total: None)
        found = None
        if splits is None:
            assert given is not None
            job = _job(problem, settings, many_alphas=False)
            solver = job.solver(on_all_rows(problem, job))
            *_, chosen = solver.solve(given, job.limits)
        else:
            if isinstance(splits, str):
                job = _job(problem, settings, many_alphas=True)
                found = search.by_leaving_one_out(problem, job, given, report)
            else:
                job = _job(problem, settings, many_alphas=True, fits=len(splits) + 1)
                found = search.by_folds(problem, job, splits, given, report)
            index = grid.choose(found.curve, settings.rule)
            solver, chosen = found.solver, _model_at(found, index, job.limits)
        name = solver.name
        chosen = _finish(solver, chosen, job)

        objective = solver.objective
        everywhere = chosen._replace(columns=slice(None), w=chosen.in_full(objective))
        coefs, intercepts = problem.in_user_units(objective, everywhere)
        gap = float(chosen.gap[0]) / (objective.null_value or 1.0)
        path = found.trace.path() if found else None
        sample = found and sampling.held_out_sample(problem, found.folds, index)
        raw = objective.scaling.on(chosen.columns).raw(chosen.w[0])
        sample = sample or sampling.training_sample(problem, chosen.columns, raw)
    if not chosen.converged[0]:
        _warn("The fit", gap, settings)
    elif found and found.short is not None:
        _warn("A cross-validation fold", found.short, settings)
    passes, seconds = int(problem.data.tally), time.perf_counter() - started
    return Fit(
        coef=np.ascontiguousarray(coefs[0]) + 0.0,
        intercept=intercepts[0],
        spread=objective.scaling.deviations[1:],
        alpha=float(chosen.alphas[0]),
        iterations=max(int(chosen.steps[0]), 1),
        standardized=problem.rule.standardized,
        dependent_columns=solver.dependent_columns if isinstance(solver, Unpenalised) else (),
        null_objective=objective.null_value,
        training_loss=float(chosen.loss[0]),
        result=Result(
            bool(chosen.converged[0]), gap, float(chosen.objective[0]), name, passes, seconds
        ),
        path=path,
        curve=found.curve if found else None,
        sample=sample,
    )


def path(
    X: Array2D,
    targets: Floats,
    weights: Floats | None,
    settings: Settings,
    progress: Progress | None = None,
    derived: Derived | None = None,
) -> Path:
    """Solve every alpha that is given, or `settings.n_alphas` derived from the data."""
    with _computing(settings):
        problem = Problem.of(X, targets, weights, settings, derived)
        alphas = _given_alphas(settings)
        job = _job(problem, settings, many_alphas=alphas is None or len(alphas) > 3)
        objective = on_all_rows(problem, job)
        if alphas is None:
            penalty = job.penalty(objective)
            alphas = grid.path_grid(
                grid.first_alpha(objective, penalty), penalty, settings.n_alphas
            )
        trace, done = Trace(problem, objective, is_sparse=bool(job.l1_ratio)), 0
        for batch in job.solver(objective).solve(alphas, job.limits):
            trace.extend([batch])
            done += len(batch.alphas)
            if progress:
                progress(done, len(alphas))
        solved = trace.path()
    short = ~trace.every("converged")
    if short.any():
        _warn(f"The path, at {short.sum()} of its alphas,", solved.gaps[short].max(), settings)
    return solved


@contextmanager
def _computing(settings: Settings) -> Iterator[None]:
    # Bad values are found by their effect on sums, and a trial step may overflow harmlessly.
    with parallel.threads(settings.n_jobs), np.errstate(all="ignore"):
        yield


def _given_alphas(settings: Settings) -> Floats | None:
    return None if settings.alpha is None else np.array(settings.alpha, np.float64, ndmin=1)


def _job(problem: Problem, settings: Settings, many_alphas: bool, fits: int = 1) -> Job:
    l1_ratio = {"ridge": 0.0, "lasso": 1.0}.get(settings.penalty, settings.l1_ratio)
    limits = Limits(settings.tol, settings.max_iter)
    return Job(
        problem.data,
        problem.loss,
        None if settings.alpha == 0 else l1_ratio,
        many_alphas,
        fits,
        limits,
    )


def _model_at(found: search.Search, index: int, limits: Limits) -> Solutions:
    chosen = found.trace.model(index)
    if chosen is None:
        found.solver.restart(np.inf, found.solver.objective.start)
        *_, chosen = found.solver.solve(found.curve.alphas[index : index + 1], limits)
    return chosen


def _finish(solver: PathSolver, chosen: Solutions, job: Job) -> Solutions:
    """Take a small model on to rounding error. It was certified already, so this can only help."""
    w = chosen.in_full(solver.objective)[0]
    live = np.count_nonzero(solver.objective.scaling.scale[1:])
    size = np.count_nonzero(w[:, 1:]) if job.l1_ratio else len(w) * live
    if size > _FINISHED_SIZE or not chosen.converged[0] or job.l1_ratio is None:
        return chosen
    solver.restart(float(chosen.alphas[0]), w)
    *_, finished = solver.solve(chosen.alphas, job.limits._replace(tol=0.0))
    if not finished.converged[0] and not finished.gap[0] <= chosen.gap[0]:
        return chosen
    return finished._replace(converged=chosen.converged, steps=chosen.steps + finished.steps)


def _warn(what: str, gap: float, settings: Settings) -> None:
    warnings.warn(
        f"{what} stopped short of its certificate, with a relative gap of {gap:.1e}. Try a larger "
        f"max_iter (now {settings.max_iter}), tol (now {settings.tol:g}) or alpha.",
        ConvergenceWarning,
        stacklevel=2,
    )
