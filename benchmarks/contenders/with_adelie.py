"""adelie minimises the mean loss plus `lmda * |w|`, so its `lmda` is alpha.

Its softmax loss is divided by the number of classes, so `lmda` is too.
"""

from dataclasses import dataclass
from functools import partial

import adelie
import numpy as np
from scipy import sparse

from contenders.folds import cross_validate
from problem import GROUP_SIZE, Fit, Problem

FAMILIES = {
    "squared": adelie.glm.gaussian,
    "logistic": adelie.glm.binomial,
    "softmax": adelie.glm.multinomial,
    "poisson": adelie.glm.poisson,
}


@dataclass(frozen=True)
class Ungrouped:
    """A group for every coefficient of every class.

    adelie's solver takes any groups, but `grpnet` multiplies their starts by the number of
    classes, so an array can only ask for a column's classes to be one group.
    """

    columns: int

    def __mul__(self, classes: int) -> np.ndarray:
        return np.arange(self.columns * classes)


def path(problem: Problem, tol: float, threads: int = 1) -> Fit:
    if problem.is_quadratic:
        X = expanded(problem.X)
    elif isinstance(problem.X, np.ndarray):
        X = np.asfortranarray(problem.X)
    else:
        X = adelie.matrix.sparse(sparse.csc_matrix(problem.X), n_threads=threads)
    outputs, width = problem.targets[0].size, X.shape[1]
    starts = np.arange(0, width, GROUP_SIZE if problem.penalty == "group" else 1)
    state = adelie.grpnet(
        X,
        FAMILIES[problem.loss](problem.targets.astype(problem.X.dtype, copy=False)),
        groups=Ungrouped(width) if outputs > 1 else starts,
        lmda_path=problem.alphas / outputs,
        alpha=problem.l1_ratio,
        tol=tol,
        irls_tol=tol,
        max_iters=10**7,
        early_exit=False,
        n_threads=threads,
        progress_bar=False,
    )
    coefs = state.betas
    if outputs > 1:
        coefs = coefs[:, np.arange(width * outputs).reshape(width, outputs).T.ravel()]
    return Fit(outputs * np.array(state.lmdas), coefs, np.array(state.intercepts))


def expanded(X: np.ndarray) -> np.ndarray:
    """X and its products, written once and in the column-major order that adelie wants."""
    rows, width = X.shape
    by_column = np.empty((width * (width + 3) // 2, rows))
    by_column[:width], at = X.T, width
    for j in range(width):
        np.multiply(by_column[j], by_column[j:width], out=by_column[at : at + width - j])
        at += width - j
    return by_column.T


def k_fold(problem: Problem, tol: float) -> Fit:
    return cross_validate(problem, partial(path, tol=tol))
