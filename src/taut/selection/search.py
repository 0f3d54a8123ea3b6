"""Walk down a grid of alphas, a stage at a time, until the held-out error has shown its minimum."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from taut import parallel
from taut.arrays import Floats
from taut.errors import InputError
from taut.objectives.base import Objective
from taut.problem import Problem
from taut.records import Curve
from taut.selection import folds as folding
from taut.selection import grid, leave_one_out
from taut.solvers.base import PathSolver
from taut.solvers.choice import Job
from taut.solvers.smooth_path import DirectPath, NewtonPath
from taut.solvers.spectral import ColumnSpectrum, RowSpectrum
from taut.tracing import Trace

Progress = Callable[[int, int], None]

_PATH_BYTES = 50e6
_LARGEST_SPECTRUM = 12_000
# From this size of a dense X on, folds run one after another and each frees its copies.
_LARGE_BYTES = 2e8


@dataclass(frozen=True)
class Search:
    """`solver` and `trace` are on all rows. `short` is the worst gap of any uncertified fold."""

    solver: PathSolver
    trace: Trace
    curve: Curve
    short: float | None = None


def by_folds(
    problem: Problem,
    job: Job,
    splits: Sequence[folding.Split],
    given: Floats | None,
    progress: Progress,
) -> Search:
    objective, makers = folding.prepare(problem, job, splits)
    large = not job.by_gram and not job.matrix.is_sparse and job.matrix.nbytes > _LARGE_BYTES
    # Threads gain nothing on tiny folds, whose time goes to Python.
    together = not large and (
        job.matrix.shape[1] > 100 or (not job.by_gram and job.matrix.stored > 100_000)
    )

    def run(tasks: list[Callable[[], Any]]) -> list[Any]:
        return parallel.each(lambda task: task(), tasks) if together else [task() for task in tasks]

    *made, solver = run([*makers, partial(job.solver, objective)])
    folds = folding.usable(made)
    keep = 0.0 if large else 1e9 / job.fits
    trace = Trace(problem, objective, bool(job.l1_ratio), _PATH_BYTES)
    short: list[float] = []

    def on_all_rows(stage: Floats) -> None:
        trace.extend(solver.solve(stage, job.limits))
        solver.release(keep)

    def on_fold(fold: folding.Fold, stage: Floats) -> None:
        own = fold.solver.objective
        for batch in fold.solver.solve(stage, job.limits):
            fold.scores.extend(
                fold.score(batch.columns, own.scaling.on(batch.columns).raw(batch.w))
            )
            short.extend(batch.gap[~batch.converged] / (own.null_value or 1.0))
        fold.solver.release(keep)

    alphas = _alphas(objective, job, given)
    for stop in range(grid.PATIENCE, len(alphas) + grid.PATIENCE, grid.PATIENCE):
        stage = alphas[stop - grid.PATIENCE : stop]
        run([*(partial(on_fold, fold, stage) for fold in folds), partial(on_all_rows, stage)])
        curve = Curve(alphas[:stop], *folding.mean_and_error(folds))
        done = len(curve.alphas)
        progress(done, len(alphas) if given is not None else max(70, done + 2 * grid.PATIENCE))
        if given is None and _has_ended(curve, trace, objective):
            break
    progress(done, done)
    return Search(solver, trace, curve, max(short, default=None))


def by_leaving_one_out(
    problem: Problem, job: Job, given: Floats | None, progress: Progress
) -> Search:
    data = problem.data
    rows, columns = len(data.weighted_rows), job.matrix.shape[1]
    if min(rows, columns) > _LARGEST_SPECTRUM:
        raise InputError(
            f'cv="loo" factorises a square of the rows or of the columns, so one must number '
            f"at most {_LARGEST_SPECTRUM:,}; X has {rows:,} and {columns:,}. Use cv=5."
        )
    if rows < 2:
        raise InputError(
            'cv="loo" needs two rows with weight, but there is one. Give a number for alpha.'
        )
    spectrum: ColumnSpectrum | RowSpectrum
    if columns < rows - 1:
        spectrum = ColumnSpectrum(problem.summary(data).objective(problem.rule))
    else:
        spectrum = RowSpectrum(problem.row_objective(data))
    objective = spectrum.objective
    penalty = job.penalty(objective)
    solver = DirectPath(spectrum, NewtonPath(objective, penalty, job.memory), penalty)
    trace = Trace(problem, objective, is_sparse=False, budget=_PATH_BYTES)

    # A pass scores a hundred alphas for little more than the cost of one.
    alphas, scored = _alphas(objective, job, given), np.empty((2, 0))
    step = grid.PATIENCE if given is None else len(alphas)
    for stop in range(step, len(alphas) + step, step):
        while scored.shape[1] < min(stop, len(alphas)):
            ahead = alphas[scored.shape[1] :][:120]
            scored = np.hstack([scored, leave_one_out.mean_and_error(spectrum, data, ahead)])
        trace.extend(solver.solve(alphas[stop - step : stop], job.limits))
        curve = Curve(alphas[:stop], *scored[:, :stop])
        if given is None and _has_ended(curve, trace, objective):
            break
    progress(len(curve.alphas), len(curve.alphas))
    return Search(solver, trace, curve)


def _alphas(objective: Objective, job: Job, given: Floats | None) -> Floats:
    if given is not None:
        return given
    penalty = job.penalty(objective)
    return grid.search_grid(grid.first_alpha(objective, penalty), penalty)


def _has_ended(curve: Curve, trace: Trace, objective: Objective) -> bool:
    if grid.is_saturated(trace.every("loss"), objective.null_value):
        return True
    if grid.has_turned(curve):
        return True
    return grid.is_level(curve) and grid.has_nothing_left(
        objective, trace.last.in_full(objective)[0]
    )
