"""Cross-validation for peers whose own cannot take the given folds and alphas on all cores."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed

from problem import FOLDS, Fit, Problem


def cross_validate(problem: Problem, path: Callable[[Problem], Fit]) -> Fit:
    """A path per fold and one of all the rows, as R's cv.glmnet does, shared among the cores."""
    held_out = [problem.fold_of_row == fold for fold in range(FOLDS)]
    jobs = [delayed(_held_out_error)(problem, path, rows) for rows in held_out]
    # Copy-on-write: the peers' bindings refuse the read-only arrays that joblib shares by default.
    fit, *errors = Parallel(n_jobs=-1, mmap_mode="c")([delayed(path)(problem), *jobs])
    return replace(fit, chosen_alpha=problem.alphas[np.sum(errors, axis=0).argmin()])


def _held_out_error(
    problem: Problem, path: Callable[[Problem], Fit], held_out: np.ndarray
) -> np.ndarray:
    training = copy(problem)
    training.X, training.y = problem.X[~held_out], problem.y[~held_out]
    training.targets = problem.targets[~held_out]  # or the copy keeps those cached for all rows
    fit = path(training)
    predictions = problem.X[held_out] @ fit.coefs.T + fit.intercepts
    return np.square(problem.y[held_out, None] - predictions).sum(axis=0)
