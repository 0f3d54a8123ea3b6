"""glum minimises half the mean deviance plus `alpha * |w|`, so its alpha is ours."""

import numpy as np
from glum import GeneralizedLinearRegressor
from scipy import sparse

from problem import Fit, Problem


def path(problem: Problem, tol: float) -> Fit:
    X = sparse.csc_matrix(problem.X) if sparse.issparse(problem.X) else np.asfortranarray(problem.X)
    model = GeneralizedLinearRegressor(
        family="binomial" if problem.loss == "logistic" else problem.loss,
        l1_ratio=problem.l1_ratio,
        alpha=list(problem.alphas),
        alpha_search=True,
        gradient_tol=tol,
        max_iter=10_000,
    ).fit(X, problem.y)
    return Fit(problem.alphas, model.coef_path_, np.asarray(model.intercept_path_))
