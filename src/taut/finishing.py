"""From the chosen model to the one that the user gets."""

from dataclasses import dataclass, replace

import numpy as np

from taut.arrays import EVERY, Floats, Selection
from taut.choosing import Choice
from taut.penalties import ElasticNet
from taut.problem import Problem
from taut.solvers.base import PathSolver, Solutions
from taut.solvers.choice import Job
from taut.solvers.refinement import refined
from taut.solvers.refits import Relaxer, require_an_optimum
from taut.solvers.unpenalised import Unpenalised

# A final model with up to this many non-zero coefficients is solved to rounding error.
_FINISHED_SIZE = 500


@dataclass(frozen=True)
class Final:
    """`coef` and `intercept` are in the user's units, and `raw` is for `Data`, on `columns`.

    A relaxed model's `objective` and `gap` are those of the fit that chose its columns.
    """

    coef: Floats
    intercept: Floats
    columns: Selection
    raw: Floats
    loss: float
    objective: float
    gap: float
    converged: bool
    steps: int
    method: str
    dependent_columns: tuple[int, ...]


def finished(problem: Problem, choice: Choice) -> Final:
    job, solver, objective = choice.job, choice.solver, choice.solver.objective
    name, penalty = solver.name, job.penalty(objective).at(float(choice.model.alphas[0]))
    model = _to_rounding(solver, choice.model, job) if job.l2 is None else choice.model
    w, columns, loss = model.in_full(objective)[0], model.columns, float(model.loss[0])
    if job.l2 == 0:
        # Nothing shrinks the columns that were chosen.
        unchosen = ~w.any(axis=0)
        require_an_optimum(objective, replace(penalty, factors=unchosen * penalty.factors), w)
    elif job.l2 or not _has_been_checked(job, penalty, model):
        require_an_optimum(objective, penalty, w)
    if choice.relaxation:
        relaxer = Relaxer(objective, penalty, problem.data.count)
        w = relaxer.blends(np.arange(w.shape[1]), w)[choice.relaxation]
        loss = float(objective.evaluate(w).value)
    (coef,), (intercept,) = problem.in_user_units(
        objective, model._replace(columns=EVERY, w=w[None])
    )
    final = Final(
        *(coef, intercept, columns, objective.scaling.on(columns).raw(w[:, columns])),
        *(loss, float(model.objective[0]), float(model.gap[0])),
        converged=bool(model.converged[0]),
        steps=int(model.steps[0]),
        method=name,
        dependent_columns=solver.dependent_columns if isinstance(solver, Unpenalised) else (),
    )
    if objective.quadratic and not (job.l1_ratio or job.method) and penalty.is_plain:
        better = refined(problem, objective, solver, model, penalty)
        return replace(final, **better._asdict(), converged=True) if better else final
    return final


def _has_been_checked(job: Job, penalty: ElasticNet, model: Solutions) -> bool:
    """With no penalty or bounds, the gap's own estimate refuses separable classes.

    A fixed number of epochs claims no optimum.
    """
    return (job.l1_ratio is None and penalty.is_plain) or bool(np.isnan(model.gap[0]))


def _to_rounding(solver: PathSolver, chosen: Solutions, job: Job) -> Solutions:
    """Take a small model on to rounding error. It was certified already, so this can only help."""
    w = chosen.in_full(solver.objective)[0]
    live = np.count_nonzero(solver.objective.scaling.scale[1:])
    size = np.count_nonzero(w[:, 1:]) if job.l1_ratio else len(w) * live
    if (
        size > _FINISHED_SIZE
        or not chosen.converged[0]
        or isinstance(solver, Unpenalised)
        or job.method
    ):
        return chosen
    solver.restart(float(chosen.alphas[0]), w)
    *_, finished = solver.solve(chosen.alphas, job.limits._replace(tol=0.0))
    if not finished.converged[0] and not finished.gap[0] <= chosen.gap[0]:
        return chosen
    return finished._replace(converged=chosen.converged, steps=chosen.steps + finished.steps)
