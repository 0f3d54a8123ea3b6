"""taut, through its public API at its default accuracy."""

from copy import copy
from typing import Any

import numpy as np

import taut
from problem import GROUP_SIZE, HUBER_THRESHOLD, Fit, Problem


def path(problem: Problem) -> Fit:
    options: dict[str, Any] = {"features": taut.Polynomial(2)} if problem.is_quadratic else {}
    if problem.penalty == "group":
        options["feature_groups"] = np.arange(problem.X.shape[1]) // GROUP_SIZE
    if problem.penalty == "elasticnet":
        options["l1_ratio"] = problem.l1_ratio
    if problem.penalty == "positive":
        options["bounds"] = (0, None)
    result = taut.path(
        problem.X,
        problem.y,
        loss="logistic" if problem.loss == "softmax" else problem.loss,
        penalty="lasso" if problem.penalty == "positive" else problem.penalty,
        alphas=problem.alphas,
        standardize=False,
        **options,
    )
    return Fit(result.alphas, result.coefs, result.intercepts)


def subsets(problem: Problem) -> Fit:
    largest = len(problem.alphas)
    result = taut.path(problem.X, problem.y, penalty="l0", n_nonzero=largest, standardize=False)
    return Fit(result.sizes, result.coefs, result.intercepts)


def single(problem: Problem, **options: Any) -> Fit:
    alpha = float(problem.alphas[0])
    strength = {} if problem.penalty == "none" else {"alpha": alpha}
    model = _fit(problem, standardize=False, **strength, **options)
    return Fit.single(alpha, model.coef_, model.intercept_)


def sgd(problem: Problem, **options: Any) -> Fit:
    alpha = float(problem.alphas[0])
    model = _fit(problem, alpha=alpha, standardize=False, solver=taut.SGD(**options))
    return Fit.single(alpha, model.coef_, model.intercept_)


def k_fold(problem: Problem) -> Fit:
    return _choose(problem, cv=problem.fold_of_row)


def leave_one_out(problem: Problem) -> Fit:
    return _choose(problem, cv="loo")


def default_path(problem: Problem, stride: int = 1) -> None:
    problem = _thinned(problem, stride)
    taut.path(problem.X, problem.y, loss=problem.loss, penalty=problem.penalty)


def default_cv(problem: Problem, stride: int = 1) -> None:
    _fit(_thinned(problem, stride))


def _thinned(problem: Problem, stride: int) -> Problem:
    """Every `stride`-th row and column; at 1, the same arrays and no copy."""
    thinned = copy(problem)
    thinned.X = np.ascontiguousarray(problem.X[::stride, ::stride])
    thinned.y = np.ascontiguousarray(problem.y[::stride])
    return thinned


def _choose(problem: Problem, cv: str | np.ndarray) -> Fit:
    model = _fit(problem, alpha=problem.alphas, cv=cv, standardize=False)
    return Fit.single(model.alpha_, model.coef_, model.intercept_, chosen=True)


def _fit(problem: Problem, **parameters: Any) -> Any:
    loss = "logistic" if problem.loss == "softmax" else problem.loss
    if loss == "huber":
        parameters["threshold"] = HUBER_THRESHOLD
    estimator = taut.Classifier if loss in ("logistic", "squared_hinge") else taut.Regressor
    return estimator(loss=loss, penalty=problem.penalty, **parameters).fit(problem.X, problem.y)
