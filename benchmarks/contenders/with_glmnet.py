"""glmnet minimises the mean loss plus `lambda * |w|`, so its `lambda` is alpha.

Under squared loss it divides an elastic net's ridge term by the deviation of y, which is undone.
"""

from functools import partial

import numpy as np
from glmnet import FishNet, GaussNet, LogNet, MultiClassNet
from glmnet.paths.fastnet import FastNetControl
from scipy import sparse

from contenders.folds import cross_validate
from problem import Fit, Problem

NETS = {"squared": GaussNet, "logistic": LogNet, "softmax": MultiClassNet, "poisson": FishNet}


def path(problem: Problem, tol: float, **options: bool | str) -> Fit:
    net = NETS[problem.loss]
    control = FastNetControl(fdev=0, devmax=1, thresh=tol, maxit=10**7)
    stretch = 1.0
    if problem.penalty == "elasticnet" and problem.loss == "squared":
        stretch = problem.l1_ratio + (1 - problem.l1_ratio) * problem.y.std()
    model = net(
        lambda_values=stretch * problem.alphas,
        alpha=problem.l1_ratio / stretch,
        standardize=False,
        lower_limits=0.0 if problem.penalty == "positive" else -np.inf,
        control=control,
        **options,
    )
    model.fit(problem.X.tocsc() if sparse.issparse(problem.X) else problem.X, problem.y)
    coefs = model.coefs_.swapaxes(1, -1).reshape(len(model.coefs_), -1)  # classes come last
    return Fit(model.lambda_values_ / stretch, coefs, model.intercepts_)


def k_fold(problem: Problem, tol: float) -> Fit:
    return cross_validate(problem, partial(path, tol=tol))
