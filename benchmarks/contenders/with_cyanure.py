"""cyanure minimises the mean loss plus `lambda_1` times `|w|` or `w**2 / 2`: alpha again."""

import numpy as np
from cyanure.estimators import Classifier
from scipy import sparse

from problem import Fit, Problem

LOSSES = {"logistic": "logistic", "softmax": "multiclass-logistic", "squared_hinge": "sqhinge"}


def logistic(
    problem: Problem, tol: float, solver: str = "auto", threads: int = -1, dtype: str = "float64"
) -> Fit:
    X = sparse.csr_matrix(problem.X) if sparse.issparse(problem.X) else problem.X
    X = X.astype(dtype, copy=False)
    model = Classifier(
        loss=LOSSES[problem.loss],
        penalty="l1" if problem.penalty == "lasso" else "l2",
        solver=solver,
        tol=tol,
        max_iter=5_000,
        warm_start=len(problem.alphas) > 1,
        n_threads=threads,
        verbose=False,
    )
    coefs, intercepts = [], []
    for alpha in problem.alphas:
        model.set_params(lambda_1=alpha).fit(X, problem.y)
        coefs.append(model.coef_.T.flatten())
        intercepts.append(model.intercept_.squeeze().copy())
    return Fit(problem.alphas, np.array(coefs), np.array(intercepts))
