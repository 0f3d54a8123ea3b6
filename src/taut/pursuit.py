"""`taut.basis_pursuit`: the limit of the lasso path, as alpha falls to zero."""

from typing import Any

import numpy as np
from scipy.linalg import lstsq

from taut.arrays import EVERY, Floats
from taut.choosing import job_for
from taut.engine import computing
from taut.errors import InputError
from taut.inputs.matrix import checked_matrix
from taut.inputs.targets import numeric_outputs
from taut.objectives.rows import RowObjective
from taut.problem import Problem
from taut.selection import grid
from taut.selection.folds import on_all_rows
from taut.settings import Settings

# A residual of this size beside y is rounding error.
_EXACT = 1e-10


def basis_pursuit(X: Any, y: Any, *, n_jobs: int | None = None) -> Floats:
    """The `w` of least L1 norm with `X @ w = y`. There is no intercept, and nothing is scaled.

    If y is X times a sparse enough vector, this finds that vector from far fewer rows than columns.
    """
    X = checked_matrix(X)
    outputs = numeric_outputs(y, X.shape[0])
    if len(outputs.values) > 1:
        raise InputError(f"y must have one value per row; got shape {outputs.values.T.shape}.")
    settings = Settings(
        penalty="lasso", standardize=False, fit_intercept=False, tol=1e-9, n_jobs=n_jobs
    )
    with computing(settings):
        problem = Problem.of(X, outputs.values, None, settings)
        job = job_for(problem, settings, 1.0, many_alphas=True)
        objective, target = on_all_rows(problem, job), outputs.values[0]
        rows = RowObjective(problem.loss, problem.data, objective.scaling)
        solver, left = job.solver(objective), 1.0
        for alpha in grid.first_alpha(objective, job.penalty(objective)) * 0.03 ** np.arange(1, 10):
            *_, model = solver.solve(np.array([alpha]), job.limits)
            shrunk = model.in_full(objective)[0, 0]
            # On the last stretch of the path, the same columns and signs hold all the way to zero.
            # The lasso's residual over alpha is then the dual point that proves the limit optimal.
            used = np.flatnonzero(shrunk)
            columns = rows.written_out(EVERY, np.append(0, used))[:, 1:]
            w = np.zeros_like(shrunk)
            if len(used):
                w[used] = lstsq(columns, target, lapack_driver="gelsy", check_finite=False)[0]
            effects = np.abs(w) * objective.scaling.spread
            w[effects <= _EXACT * np.sqrt(objective.null_value) / 10] = 0
            residual = target - columns @ w[used]
            left = float(np.linalg.norm(residual) / (np.linalg.norm(target) or 1.0))
            if left <= 10 * _EXACT and (w * shrunk >= 0).all():
                return np.asarray(w[1:])
            pull = np.abs(rows.evaluate(w[None]).gradient * objective.scaling.per_spread).max()
            if left > 10 * _EXACT and pull <= 1e-7 * left * np.sqrt(objective.null_value):
                raise InputError(
                    f"X @ w = y has no solution: the closest fit leaves {left:.2g} of y's length. "
                    'For noisy data, use taut.Regressor(penalty="lasso") or penalty="l0".'
                )
    raise InputError(
        f"X @ w = y could not be solved to rounding error ({left:.2g} of y's length is left), as "
        "X is too nearly singular. Put its columns on like scales, or use a lasso."
    )
