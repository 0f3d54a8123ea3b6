"""The one fit and the one path, on arrays that have been checked for shape and type."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, cast

import numpy as np

from taut import parallel, progress
from taut.arrays import Array2D, Floats
from taut.choosing import choose, given_alphas, job_for
from taut.covariance import Shown, standard_errors
from taut.errors import ConvergenceWarning, InputError
from taut.finishing import Final, finished
from taut.methods import GD, SGD
from taut.objectives.base import Objective
from taut.objectives.rows import RowObjective
from taut.problem import Derived, Problem
from taut.records import Fit, Path, Result, Stream
from taut.selection import grid, sampling
from taut.selection.folds import Split, held_out_sample, on_all_rows
from taut.settings import Settings
from taut.sizing import by_size, choose_subset, subset_path
from taut.solvers.first_order.paths import FirstOrderPath
from taut.solvers.refits import RELAXATIONS
from taut.tracing import Trace


def fit(
    X: Array2D,
    targets: Floats,
    weights: Floats | None,
    settings: Settings,
    splits: Sequence[Split] | Literal["loo"] | None,
    derived: Derived | None = None,
    watched: Split | None = None,
    offset: Floats | None = None,
    shown: Shown | None = None,
) -> Fit:
    """Fit at `settings.alpha`, or at the alpha that `splits` favour.

    Early stopping trains on the first rows of `watched`, and scores the others. Standard errors are
    for the coefficients as `shown`.
    """
    started = time.perf_counter()
    with computing(settings):
        problem = _problem(X, targets, weights, settings, derived, offset)
        is_subset = settings.penalty == "l0"
        if is_subset:
            assert not isinstance(splits, str)
            choice = choose_subset(problem, settings, splits)
        else:
            choice = choose(problem, settings, splits, watched)
        job, solver, found, index = choice.job, choice.solver, choice.search, choice.index
        final, objective = finished(problem, choice), solver.objective
        path = found.trace.path() if found else None
        path = by_size(path) if path and is_subset else path
        sample = found and held_out_sample(problem, found.folds, index, choice.relaxation)
        sample = sample or sampling.training_sample(problem, final.columns, final.raw, objective)
        passes, maximum = int(problem.data.tally), choice.maximum
        errors, posterior = standard_errors(problem, settings, choice, final, shown)
    gap = final.gap / (objective.null_value or 1.0)
    if settings.method:
        _warn_of_first_order(final, gap, settings, job.limits.tol)
    elif not final.converged:
        _warn("The fit", gap, settings, has_stalled=final.steps < settings.most_steps)
    elif found and found.short is not None:
        _warn("A cross-validation fold", found.short, settings)
    seconds = time.perf_counter() - started
    is_streamed = isinstance(settings.method, SGD)
    return Fit(
        coef=np.ascontiguousarray(final.coef) + 0.0,
        intercept=final.intercept,
        spread=objective.scaling.deviations[1:],
        alpha=cast(float, settings.alpha or 0.0) if is_subset else float(choice.model.alphas[0]),
        iterations=max(final.steps, 1),
        standardized=problem.rule.standardized,
        dependent_columns=final.dependent_columns,
        null_objective=objective.null_value,
        training_loss=final.loss,
        result=Result(
            final.converged,
            None if np.isnan(gap) else gap,
            final.objective,
            final.method,
            passes,
            seconds,
            proven=final.gap == 0 if is_subset else None,
            lower_bound=final.objective - final.gap if is_subset and np.isfinite(gap) else None,
        ),
        path=path,
        curve=found.curve if found else None,
        l1_ratio=0.0 if is_subset else job.l1_ratio or 0.0,
        relaxation=float(RELAXATIONS[choice.relaxation]),
        thresholds=getattr(getattr(objective, "loss", None), "thresholds", None),
        history=solver.history if isinstance(solver, FirstOrderPath) else None,
        stream=_stream(objective, weights, final.steps) if is_streamed else None,
        sample=sample,
        evidence=maximum.evidence if maximum else None,
        posterior=maximum.posterior if maximum else posterior,
        errors=errors,
    )


def _problem(*arguments: Any) -> Problem:
    problem = Problem.of(*arguments)
    data = problem.data
    if problem.loss.has_log_link and not (data.targets @ data.weights).all():
        raise InputError(
            "Every y is 0, so its rate has no logarithm. Add rows with a count above 0."
        )
    return problem


def path(
    X: Array2D,
    targets: Floats,
    weights: Floats | None,
    settings: Settings,
    derived: Derived | None = None,
    offset: Floats | None = None,
) -> Path:
    """Solve every alpha that is given, or `settings.n_alphas` derived from the data."""
    with computing(settings):
        problem = _problem(X, targets, weights, settings, derived, offset)
        if settings.penalty == "l0":
            return subset_path(problem, settings)
        alphas = given_alphas(settings)
        job = job_for(
            problem, settings, settings.mixings[0], many_alphas=alphas is None or len(alphas) > 3
        )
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
            progress.advance(done, len(alphas))
        solved = trace.path()
    short = ~trace.every("converged")
    if short.any():
        _warn(f"The path, at {short.sum()} of its alphas,", solved.gaps[short].max(), settings)
    return solved


@contextmanager
def computing(settings: Settings) -> Iterator[None]:
    # Bad values are found by their effect on sums, and a trial step may overflow harmlessly.
    with parallel.threads(settings.n_jobs), np.errstate(all="ignore"):
        yield


def _stream(objective: Objective, weights: Floats | None, epochs: int) -> Stream:
    assert isinstance(objective, RowObjective)
    data, scaling = objective.data, objective.scaling
    rows, origin = data.count, data.matrix.origin
    weight = rows if weights is None else weights @ (data.weights > 0)
    touches = np.where(origin != 0, rows, data.moments[2]) if origin.any() else data.moments[2]
    mean, scale = scaling.shift[1:] + origin, scaling.scale[1:]
    return Stream(float(weight), rows, rows * epochs, touches, mean, scale, objective.null_value)


def _warn_of_first_order(final: Final, gap: float, settings: Settings, tol: float) -> None:
    """SGD may end by ceasing to improve, which is a fault only if that is far from the optimum."""
    method = settings.method
    if final.converged or not gap > tol / 100:
        return
    if isinstance(method, GD) or final.steps >= settings.most_steps:
        _warn("The fit", gap, settings)
    elif gap > 0.01:
        remedy = "a shorter step, or none" if method and method.step else 'solver="auto"'
        message = f"SGD stopped improving at a relative gap of {gap:.1e}. Try {remedy}."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)


def _warn(what: str, gap: float, settings: Settings, has_stalled: bool = False) -> None:
    """More steps are no remedy for a fit that did not use the ones it had."""
    more_steps = "" if has_stalled else f"max_iter (now {settings.most_steps}), "
    warnings.warn(
        f"{what} stopped short of its certificate, with a relative gap of {gap:.1e}. Try a larger "
        f"{more_steps}tol (now {settings.tol:g}) or alpha"
        + (', or solver="auto".' if settings.method else "."),
        ConvergenceWarning,
        stacklevel=2,
    )
