"""Walk down a grid of alphas, a stage at a time, until the held-out error has shown its minimum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from taut import progress
from taut.arrays import Floats, Integers
from taut.errors import InputError
from taut.objectives.base import Objective
from taut.problem import Problem
from taut.records import Curve
from taut.selection import folds as folding
from taut.selection import grid, leave_one_out
from taut.solvers.base import PathSolver
from taut.solvers.choice import Job
from taut.solvers.direct_path import DirectPath
from taut.solvers.smooth_path import NewtonPath
from taut.solvers.spectral import ColumnSpectrum, RowSpectrum
from taut.tracing import PATH_BYTES, Trace

_MANY_COLUMNS = 10_000
_LARGEST_SPECTRUM = 12_000
# What all the folds together may hold on to between stages.
_KEPT_BYTES = 1e9


@dataclass(frozen=True)
class Search:
    """`solver` and `trace` are on all rows. If it `is_rough`, no model is yet within `tol`."""

    solver: PathSolver
    trace: Trace
    curve: Curve
    folds: Sequence[folding.Fold] = ()
    is_rough: bool = False
    relaxations: Integers | None = None

    @property
    def short(self) -> float | None:
        """The worst gap of any fold's model that was not certified."""
        return max((gap for fold in self.folds for gap in fold.short), default=None)


def by_folds(
    problem: Problem,
    job: Job,
    splits: Sequence[folding.Split],
    given: Floats | None,
) -> Search:
    objective, folds = folding.prepare(problem, job, splits)
    alphas, keep, stride = _alphas(objective, job, given), _KEPT_BYTES / job.fits, grid.EXACT
    if given is None and _is_coarse(problem, job, objective):
        stride, alphas = grid.COARSE, alphas[:: grid.COARSE.skip]
        # Every digit is paid for, and telling alphas this far apart takes few.
        job = replace(
            job,
            limits=job.limits._replace(tol=max(job.limits.tol, 0.02), violation=1.0, is_rough=True),
        )
    for_folds = replace(job, limits=job.limits._replace(needs_gap=False))
    solver, trace = job.solver(objective), Trace(problem, objective, bool(job.l1_ratio), PATH_BYTES)

    def advance(fold: folding.Fold, stop: int) -> None:
        fold.advance(alphas[:stop], for_folds)
        fold.release(
            0 if job.one_at_a_time else keep,
            job.one_at_a_time and (job.relearns or job.matrix.is_implicit),
        )

    def on_all_rows(stage: Floats) -> None:
        trace.extend(solver.solve(stage, job.limits))

    def one_by_one(stop: int) -> None:
        solver.release(0)
        reach = (
            len(alphas) if given is not None else _scout(folds[0], alphas, stop, for_folds, stride)
        )
        for number, fold in enumerate(folds):
            advance(fold, reach)
            progress.advance(reach * (number + 1) // job.fits, reach)

    for start in range(0, len(alphas), stride.stage):
        stop = min(start + stride.stage, len(alphas))
        stage = partial(on_all_rows, alphas[start:stop])
        if job.one_at_a_time:
            if len(folds[0].scores) < stop:
                one_by_one(stop)
            stage()
        else:
            tasks = [stage, *(partial(advance, fold, stop) for fold in folds)]
            folding.side_by_side(job, objective, tasks)
            ahead = max(7 * stride.stage, stop + 2 * stride.stage)
            progress.advance(stop, len(alphas) if given is not None else ahead)
        folds = folding.usable(folds)
        mean, error, relaxations = folding.mean_and_error(folds, stop)
        curve = Curve(alphas[:stop], mean, error)
        if given is None and _has_ended(curve, trace, objective, job, stride):
            break
    progress.advance(stop, stop)
    return Search(solver, trace, curve, folds, stride is grid.COARSE, relaxations)


def _is_coarse(problem: Problem, job: Job, objective: Objective) -> bool:
    """Whether each alpha costs about a whole fit. That must not depend on how X is stored."""
    columns = problem.derived.stands_for or np.count_nonzero(objective.scaling.scale)
    is_dear = job.l1_ratio == 0 and not job.loss.quadratic and columns > _MANY_COLUMNS
    return bool(is_dear or not job.follows_a_path)


def _scout(fold: folding.Fold, alphas: Floats, stop: int, job: Job, stride: grid.Stride) -> int:
    """How far one fold's own curve suggests going, so that the others need start only once."""
    while True:
        fold.advance(alphas[:stop], job)
        if stop >= len(alphas) or not fold.scores:
            return stop
        scores = np.min(fold.scores, axis=1)
        own, patience = Curve(alphas[:stop], scores, 0.01 * scores), stride.patience
        if grid.has_turned(own, patience) or grid.is_level(own, patience) or fold.saturated:
            # Further alphas of a quadratic ridge are nearly free, and starting again is not.
            is_free = job.l1_ratio == 0 and job.loss.quadratic and stride is grid.EXACT
            return min(stop + 3 * stride.stage * is_free, len(alphas))
        stop += stride.stage


def by_leaving_one_out(problem: Problem, job: Job, given: Floats | None) -> Search:
    data = problem.data
    rows, columns = data.count, job.matrix.shape[1]
    if data.is_sharded and columns > _LARGEST_SPECTRUM:
        raise InputError(
            f'On rows that are not in memory, cv="loo" takes up to {_LARGEST_SPECTRUM:,} columns; '
            f"X has {columns:,}. Use cv=5."
        )
    if min(rows, columns) > _LARGEST_SPECTRUM:
        raise InputError(
            f'cv="loo" factorises a square of the rows or of the columns, so one must number '
            f"at most {_LARGEST_SPECTRUM:,}; X has {rows:,} and {columns:,}. Use cv=5."
        )
    if job.per_column.factors is not None:
        raise InputError('cv="loo" needs every column penalised, but a factor is 0. Use cv=10.')
    if rows < 2:
        raise InputError(
            'cv="loo" needs two rows with weight, but there is one. Give a number for alpha.'
        )
    spectrum: ColumnSpectrum | RowSpectrum
    if columns < rows - 1 or data.is_sharded:
        spectrum = ColumnSpectrum(problem.summary(data).objective(problem.rule))
    else:
        spectrum = RowSpectrum(problem.row_objective(data))
    objective = spectrum.objective
    penalty = job.penalty(objective)
    solver = DirectPath([lambda: spectrum], NewtonPath(objective, penalty, job.memory), penalty)
    trace = Trace(problem, objective, is_sparse=False, budget=PATH_BYTES)

    # A pass scores a hundred alphas for little more than the cost of one.
    alphas, scored = _alphas(objective, job, given), np.empty((2, 0))
    step = grid.EXACT.stage if given is None else len(alphas)
    for stop in range(step, len(alphas) + step, step):
        while scored.shape[1] < min(stop, len(alphas)):
            ahead = alphas[scored.shape[1] :][:120]
            scored = np.hstack([scored, leave_one_out.mean_and_error(spectrum, data, ahead)])
        trace.extend(solver.solve(alphas[stop - step : stop], job.limits))
        curve = Curve(alphas[:stop], *scored[:, :stop])
        if given is None and _has_ended(curve, trace, objective, job, grid.EXACT):
            break
    progress.advance(len(curve.alphas), len(curve.alphas))
    return Search(solver, trace, curve)


def _alphas(objective: Objective, job: Job, given: Floats | None) -> Floats:
    if given is not None:
        return given
    penalty = job.penalty(objective)
    return grid.search_grid(grid.first_alpha(objective, penalty), penalty)


def _has_ended(
    curve: Curve, trace: Trace, objective: Objective, job: Job, stride: grid.Stride
) -> bool:
    if grid.is_saturated(trace.every("loss"), objective.null_value, stride.patience):
        return True
    if grid.has_turned(curve, stride.patience):
        return True
    if stride is grid.COARSE:
        return grid.has_slowed(curve, stride.patience)
    return grid.is_level(curve) and grid.has_nothing_left(
        objective, job.penalty(objective), trace.last.in_full(objective)[0]
    )
