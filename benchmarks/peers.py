"""Each peer in each setting that might be its fastest."""

from dataclasses import replace

import peer_environment
from contenders import Contender

ADELIE = Contender("adelie, 1 thread", "with_adelie.path", {"threads": 1}, -7, blas_threads=1)
ADELIE_2 = Contender("adelie, 2 threads", "with_adelie.path", {"threads": 2}, -7)
GLMNET = Contender("glmnet", "with_glmnet.path", {}, -6)
GLMNET_COVARIANCE = Contender("glmnet, covariance", "with_glmnet.path", {"covariance": True}, -6)
GLMNET_NAIVE = Contender("glmnet, naive", "with_glmnet.path", {"covariance": False}, -6)
GLMNET_BOUND = Contender(
    "glmnet, modified Newton", "with_glmnet.path", {"modified_newton": True}, -6
)
GLMNET_SOFTMAX_BOUND = Contender(
    "glmnet, modified Newton", "with_glmnet.path", {"type_logistic": "modified_Newton"}, -7
)
GLUM = Contender("glum", "with_glum.path", {}, -2, extras=peer_environment.GLUM)
ABESS = Contender("abess, 1 thread", "with_abess.subsets", extras=peer_environment.ABESS)
ABESS_2 = replace(ABESS, name="abess, 2 threads", options={"thread": 2}, tuned_as=ABESS)
SKLEARN = Contender("scikit-learn", "with_sklearn.lasso_path", {}, -3)
SKLEARN_GRAM = Contender("scikit-learn, Gram", "with_sklearn.lasso_path", {"precompute": True}, -3)

ADELIE_CV = Contender(
    "adelie, folds in parallel",
    "with_adelie.k_fold",
    environment={"OMP_PROC_BIND": "FALSE"},  # or importing adelie pins every fold to one core
    tuned_as=ADELIE,
)
GLMNET_CV = Contender("glmnet, folds in parallel", "with_glmnet.k_fold", tuned_as=GLMNET)

RIDGE_CV = Contender("RidgeCV", "with_sklearn.ridge_cv", {"gcv_mode": "auto"})
RIDGE_CV_SVD = Contender("RidgeCV, svd", "with_sklearn.ridge_cv", {"gcv_mode": "svd"})
LINEAR_REGRESSION = Contender("LinearRegression", "with_sklearn.least_squares")
RIDGE_AT_ZERO = Contender("Ridge(0), cholesky", "with_sklearn.ridge", {"solver": "cholesky"})
EXACT_RIDGE = Contender("closed form", "exact.ridge_path")
HUBER = Contender("SciPy L-BFGS", "with_scipy.huber", {}, -3)


def lasso_cv(jobs: int, tuned_as: Contender) -> Contender:
    name = f"LassoCV, n_jobs={jobs}"
    return Contender(name, "with_sklearn.lasso_cv", {"jobs": jobs}, tuned_as=tuned_as)


def logistic_cv(solver: str) -> Contender:
    name, path = f"LogisticRegressionCV, {solver}", sklearn_logistic(solver, -4)
    return Contender(name, "with_sklearn.logistic_cv", {"solver": solver}, tuned_as=path)


def sklearn_ridge(solver: str, first_exponent: int | None = None) -> Contender:
    return Contender(f"Ridge, {solver}", "with_sklearn.ridge", {"solver": solver}, first_exponent)


def sklearn_glm(solver: str, first_exponent: int) -> Contender:
    name = f"scikit-learn {solver}"
    return Contender(name, "with_sklearn.glm", {"solver": solver}, first_exponent)


def linear_svc(dual: bool, first_exponent: int) -> Contender:
    name = f"LinearSVC, dual={dual}"
    return Contender(name, "with_sklearn.linear_svc", {"dual": dual}, first_exponent)


def sklearn_logistic(
    solver: str, first_exponent: int, blas_threads: int | None = None, **options: object
) -> Contender:
    details = [f"{key}={value}" for key, value in options.items()]
    if blas_threads:
        details.append(f"{blas_threads} BLAS thread")
    name = ", ".join([f"scikit-learn {solver}", *details])
    options = {"solver": solver, **options}
    return Contender(name, "with_sklearn.logistic", options, first_exponent, blas_threads)


def sklearn_sgd(name: str, epochs: int) -> tuple[Contender, ...]:
    return tuple(
        Contender(label, "with_sklearn.ridge_sgd", {"epochs": epochs, "average": average})
        for label, average in ((name, False), (f"{name}, averaged", True))
    )


def cyanure(solver: str, first_exponent: int, threads: int = -1, **options: object) -> Contender:
    name = f"cyanure {solver}" + (", 1 thread" if threads == 1 else "")
    name += "".join(f", {key}={value}" for key, value in options.items())
    options = {"solver": solver, "threads": threads, **options}
    return Contender(name, "with_cyanure.logistic", options, first_exponent)


NEWTON_CD, NEWTON_CD_GRAM = (sklearn_logistic(s, -4) for s in ("newton-cd", "newton-cd-gram"))
GLM_CD = sklearn_glm("newton-cd", -4)
# liblinear penalises the intercept; a large scaling makes that penalty small.
L1_LOGISTIC_ONE_ALPHA_AT_A_TIME = (
    NEWTON_CD,
    sklearn_logistic("liblinear", -1, intercept_scaling=100),
    sklearn_logistic("saga", -1),
    cyanure("auto", -1),
)
NEWTON_CG = sklearn_logistic("newton-cg", -5)
NEWTON_CHOLESKY = sklearn_logistic("newton-cholesky", -3)
L2_LOGISTIC = (
    sklearn_logistic("liblinear", -1, dual=True),
    cyanure("auto", -3),
    cyanure("auto", -3, threads=1),
    cyanure("miso", -3),
    cyanure("catalyst-miso", -3),
    NEWTON_CG,
    NEWTON_CD,
    sklearn_logistic("newton-cg", -5, blas_threads=1),
    sklearn_logistic("lbfgs", -5),
    sklearn_logistic("lbfgs", -5, blas_threads=1),
    sklearn_logistic("liblinear", -3, intercept_scaling=10),
    sklearn_logistic("sag", -2),
    sklearn_logistic("saga", -2),
)
L2_SOFTMAX = (
    cyanure("auto", -2, dtype="float32"),
    cyanure("auto", -2),
    sklearn_logistic("newton-cg", -5, dtype="float32"),
    sklearn_logistic("lbfgs", -5, dtype="float32"),
    sklearn_logistic("newton-cg", -5),
    sklearn_logistic("lbfgs", -5),
)
