"""Huber's loss by L-BFGS, as in `HuberRegressor`, which cannot be given a fixed threshold."""

import numpy as np
from scipy import optimize

from problem import HUBER_THRESHOLD, Fit, Problem


def huber(problem: Problem, tol: float) -> Fit:
    X, y, alpha = problem.X, problem.y, problem.alphas[0]

    def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        w = point[:-1]
        residual = X @ w + point[-1] - y
        slope = residual.clip(-HUBER_THRESHOLD, HUBER_THRESHOLD)
        value = slope @ (residual - slope / 2) / len(y) + alpha * w @ w / 2
        return value, np.append(slope @ X / len(y) + alpha * w, slope.mean())

    start, options = np.zeros(X.shape[1] + 1), {"gtol": tol, "ftol": 0}
    point = optimize.minimize(
        value_and_gradient, start, method="L-BFGS-B", jac=True, options=options
    ).x
    return Fit.single(alpha, point[:-1], point[-1])
