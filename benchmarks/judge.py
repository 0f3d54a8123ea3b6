"""Accuracy, computed from coefficients alone: no contender's own figure is trusted."""

import numpy as np
from scipy import optimize, sparse, special

from problem import GROUP_SIZE, HUBER_THRESHOLD, Fit, Problem, root_mean_squares

TAUT_LIMIT = 1e-6
PEER_LIMIT = 1e-5
SAME_RSS = 1 + 1e-9  # a ratio up to this is rounding


def objectives(problem: Problem, fit: Fit) -> np.ndarray:
    """The objective at each of the problem's alphas: inf if bad or missing, NaN if not owed.

    A contender that picks an alpha owes a model only there; any other owes the whole path.
    """
    values = np.full(len(problem.alphas), np.inf if fit.chosen_alpha is None else np.nan)
    if fit.chosen_alpha is not None:
        values[position(problem, fit.chosen_alpha)] = np.inf
    coefs = sparse.csr_array(fit.coefs, dtype=float)
    by_output = coefs.reshape(fit.intercepts.size, -1).tocsr()
    used = np.unique(by_output.indices)
    etas = (problem.columns(used) @ by_output[:, used].toarray().T).T
    etas = np.ascontiguousarray(etas) + fit.intercepts.reshape(-1, 1)
    etas = etas.reshape(len(fit.alphas), *problem.targets.T.shape)
    for alpha, w, eta in zip(fit.alphas, coefs, etas, strict=True):
        k = position(problem, alpha)
        value = _mean_loss(problem, eta) + problem.alphas[k] * _penalty(problem, w.toarray(), k)
        values[k] = value if np.isfinite(value) else np.inf
    return values


def worst_excess(problem: Problem, values: np.ndarray, best: np.ndarray) -> float:
    """The largest excess over the best known, relative to the intercept-only objective."""
    return max(0.0, float(np.nanmax(values - best))) / intercept_only_objective(problem)


def intercept_only_objective(problem: Problem) -> float:
    if problem.loss in ("huber", "squared_hinge"):
        return float(optimize.minimize_scalar(lambda eta: _mean_loss(problem, eta)).fun)
    link = {"squared": np.positive, "logistic": special.logit}.get(problem.loss, np.log)
    intercept = link(problem.targets.mean(axis=0))
    return _mean_loss(problem, np.add.outer(intercept, np.zeros(len(problem.y))))


def position(problem: Problem, alpha: float) -> int:
    """Where `alpha` is in the grid, allowing for a contender's rescaling there and back."""
    return int(np.abs(problem.alphas - alpha).argmin())


def _mean_loss(problem: Problem, eta: np.ndarray) -> float:
    """Half the mean deviance. Under softmax, `eta` is classes by rows."""
    if problem.loss == "softmax":
        return float(-np.mean(special.log_softmax(eta, axis=0)[problem.y, range(len(problem.y))]))
    if problem.loss == "poisson":
        return float(np.mean(special.kl_div(problem.y, np.exp(eta))))
    if problem.loss == "gamma":
        return float(np.mean(problem.y * np.exp(-eta) - np.log(problem.y) + eta - 1))
    if problem.loss == "huber":
        return float(np.mean(special.huber(HUBER_THRESHOLD, problem.y - eta)))
    if problem.loss == "squared_hinge":
        return float(np.mean(np.maximum(1 - (2 * problem.y - 1) * eta, 0) ** 2) / 2)
    if problem.loss == "logistic":
        return float(np.mean(np.logaddexp(0, eta) - problem.y * eta))
    return float(np.mean((problem.y - eta) ** 2) / 2)


def _penalty(problem: Problem, w: np.ndarray, k: int) -> float:
    if problem.penalty == "l0":
        return 0.0 if np.count_nonzero(w) <= problem.alphas[k] else np.inf
    if problem.penalty == "group":
        return GROUP_SIZE * root_mean_squares(w).sum()  # sqrt(size) * norm, summed
    if problem.penalty == "positive" and w.min() < 0:
        return np.inf
    if problem.penalty == "none":
        return 0.0
    return problem.l1_ratio * np.abs(w).sum() + (1 - problem.l1_ratio) * np.square(w).sum() / 2
