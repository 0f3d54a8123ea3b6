"""Ridge in closed form, as a reference for the judge."""

import numpy as np

from problem import Fit, Problem


def ridge_path(problem: Problem) -> Fit:
    means, y = problem.X.mean(axis=0), problem.y
    left, singular, right = np.linalg.svd(problem.X - means, full_matrices=False)
    shrunk = singular / (singular**2 + len(y) * problem.alphas[:, None])
    coefs = (shrunk * (left.T @ (y - y.mean()))) @ right
    return Fit(problem.alphas, coefs, y.mean() - coefs @ means)
