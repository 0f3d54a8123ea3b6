"""glmnet minimises the mean loss plus `lambda * |w|`, so its `lambda` is alpha."""

from functools import partial

from glmnet import GaussNet, LogNet
from glmnet.paths.fastnet import FastNetControl
from scipy import sparse

from contenders.folds import cross_validate
from problem import Fit, Problem


def path(problem: Problem, tol: float, **options: bool) -> Fit:
    net = LogNet if problem.loss == "logistic" else GaussNet
    control = FastNetControl(fdev=0, devmax=1, thresh=tol, maxit=10**7)
    model = net(lambda_values=problem.alphas.copy(), standardize=False, control=control, **options)
    model.fit(problem.X.tocsc() if sparse.issparse(problem.X) else problem.X, problem.y)
    return Fit(model.lambda_values_, model.coefs_, model.intercepts_)


def k_fold(problem: Problem, tol: float) -> Fit:
    return cross_validate(problem, partial(path, tol=tol))
