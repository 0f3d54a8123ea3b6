"""scikit-learn's lasso alpha is ours; that of its ridge and logistic models is `n * alpha`.

The alpha of its SGD estimators is ours, whatever the penalty.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.model_selection import PredefinedSplit

from problem import Fit, Problem

MAX_ITER = 1_000_000


def lasso_path(problem: Problem, tol: float, precompute: bool = False) -> Fit:
    # enet_path fits no intercept, so the columns are centred for it, as Lasso does.
    means, y = problem.X.mean(axis=0).astype(np.float64), problem.y - problem.y.mean()
    options: dict[str, Any]
    if sparse.issparse(problem.X):
        X = problem.X.tocsc()
        options = {"precompute": False, "X_offset": means, "X_scale": np.ones_like(means)}
    elif precompute:
        # Handing over the Gram matrix, unchecked, spares it a column-major copy.
        X = np.subtract(problem.X, means, dtype=np.float64)
        options = {"precompute": X.T @ X, "Xy": X.T @ y, "check_input": False}
    else:
        X = np.subtract(problem.X, means, order="F")
        options = {"precompute": False, "check_input": False}
    alphas, coefs, _ = linear_model.enet_path(
        X,
        y,
        l1_ratio=problem.l1_ratio,
        alphas=problem.alphas,
        tol=tol,
        max_iter=MAX_ITER,
        copy_X=False,
        positive=problem.penalty == "positive",
        **options,
    )
    return Fit(alphas, coefs.T, problem.y.mean() - means @ coefs)


def lasso_cv(problem: Problem, tol: float, jobs: int) -> Fit:
    folds = PredefinedSplit(problem.fold_of_row)
    model = linear_model.LassoCV(
        alphas=problem.alphas, cv=folds, tol=tol, max_iter=MAX_ITER, n_jobs=jobs
    ).fit(problem.X, problem.y)
    return Fit.single(model.alpha_, model.coef_, model.intercept_, chosen=True)


def ridge_cv(problem: Problem, gcv_mode: str) -> Fit:
    rows = len(problem.y)
    model = linear_model.RidgeCV(rows * problem.alphas, gcv_mode=gcv_mode).fit(problem.X, problem.y)
    return Fit.single(model.alpha_ / rows, model.coef_, model.intercept_, chosen=True)


def ridge(problem: Problem, **options: Any) -> Fit:
    alpha = problem.alphas[0]
    model = linear_model.Ridge(len(problem.y) * alpha, **options).fit(problem.X, problem.y)
    return Fit.single(alpha, model.coef_, model.intercept_)


def glm(problem: Problem, tol: float, solver: str) -> Fit:
    kind = {"poisson": linear_model.PoissonRegressor, "gamma": linear_model.GammaRegressor}
    model = kind[problem.loss](
        l1_ratio=problem.l1_ratio, solver=solver, tol=tol, max_iter=MAX_ITER, warm_start=True
    )
    return _one_by_one(model, problem.X, problem, alpha_unit=1)


def linear_svc(problem: Problem, tol: float, dual: bool) -> Fit:
    alpha = problem.alphas[0]
    C = 1 / (2 * len(problem.y) * alpha)  # its loss is not halved
    model = svm.LinearSVC(C=C, dual=dual, tol=tol, max_iter=MAX_ITER, random_state=0)
    model.fit(problem.X, problem.y)
    return Fit.single(alpha, model.coef_, model.intercept_)


def least_squares(problem: Problem) -> Fit:
    model = linear_model.LinearRegression().fit(problem.X, problem.y)
    return Fit.single(0.0, model.coef_, model.intercept_)


def logistic(problem: Problem, tol: float, dtype: str = "float64", **options: Any) -> Fit:
    X = problem.X.astype(dtype, copy=False)
    model = linear_model.LogisticRegression(
        l1_ratio=1.0 if problem.penalty == "lasso" else 0.0,
        tol=tol,
        max_iter=MAX_ITER,
        warm_start=True,
        random_state=0,
        **options,
    )
    return _one_by_one(model, X, problem, alpha_unit=len(problem.y))


def _one_by_one(model: Any, X: Any, problem: Problem, alpha_unit: float) -> Fit:
    coefs, intercepts = [], []
    for alpha in problem.alphas:
        model.set_params(alpha=alpha_unit * alpha).fit(X, problem.y)
        coefs.append(model.coef_.flatten())
        intercepts.append(np.squeeze(model.intercept_).copy())
    return Fit(problem.alphas, np.array(coefs), np.array(intercepts))


def logistic_cv(problem: Problem, tol: float, solver: str) -> Fit:
    rows = len(problem.y)
    model = linear_model.LogisticRegressionCV(
        alphas=rows * problem.alphas,
        l1_ratios=(problem.l1_ratio,),
        cv=PredefinedSplit(problem.fold_of_row),
        scoring="neg_log_loss",
        solver=solver,
        tol=tol,
        max_iter=MAX_ITER,
        n_jobs=-1,
    ).fit(problem.X, problem.y)
    return Fit.single(model.alpha_ / rows, model.coef_, model.intercept_, chosen=True)


def ridge_sgd(problem: Problem, epochs: int, average: bool) -> Fit:
    alpha = problem.alphas[0]
    options = {"alpha": alpha, "max_iter": epochs, "tol": None, "average": average}
    if problem.loss == "logistic":
        model = linear_model.SGDClassifier(loss="log_loss", random_state=0, **options)
    else:
        model = linear_model.SGDRegressor(random_state=0, **options)
    model.fit(problem.X, problem.y)
    return Fit.single(alpha, model.coef_, model.intercept_)
