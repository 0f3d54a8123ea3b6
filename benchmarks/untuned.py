"""Rows on shapes that nothing was tuned to. The aim is to be behind on none."""

from collections.abc import Iterator
from itertools import chain, count

import peers
import untuned_jobs
from contenders import Contender
from problem import Loss, Task
from rows import (
    FOLD_LOOPS,
    GRAM_LASSO_CVS,
    K_FOLD,
    LEAVE_ONE_OUT,
    PATH,
    RIDGE_CVS,
    SINGLE,
    SUBSETS,
    TIGHT_ADELIE,
    TIGHT_GLMNET,
    TIGHT_GRAM,
    TIGHT_NEWTON,
    Row,
    tight,
)

FIRST_NUMBER = 101

_PATHS = (peers.ADELIE_2, peers.GLMNET)
_WITH_GRAM = (peers.SKLEARN_GRAM, peers.GLMNET_COVARIANCE)
_RIDGE = (
    peers.sklearn_logistic("lbfgs", -5),
    peers.NEWTON_CG,
    peers.cyanure("auto", -3),
    peers.NEWTON_CD,
)
_BY_NEWTON = (peers.NEWTON_CD_GRAM, peers.NEWTON_CD)
_DUAL = peers.sklearn_logistic("liblinear", -1, dual=True)

_Job = tuple[str, Task, Contender, tuple[Contender, ...], Contender | None]


def _path(workload: str, loss: Loss, last: float, rivals: tuple[Contender, ...] = _PATHS) -> _Job:
    reference = TIGHT_GRAM if rivals is _WITH_GRAM else TIGHT_GLMNET
    return f"lasso path, {loss}", Task(workload, loss, "lasso", None, last), PATH, rivals, reference


def _ridge(workload: str, alpha: float, *first: Contender, loss: Loss = "logistic") -> _Job:
    reference = TIGHT_NEWTON if loss == "logistic" else tight(SINGLE, 1e-7)
    return f"ridge, {loss}", Task(workload, loss, "ridge", alpha), SINGLE, first + _RIDGE, reference


def _lassos_and_logistic_ridges() -> Iterator[_Job]:
    yield _path("tiny", "squared", 1e-3, _WITH_GRAM)
    yield _path("tiny", "logistic", 1e-2, _PATHS + _BY_NEWTON)
    yield _ridge("tiny", 1e-2, peers.NEWTON_CHOLESKY, peers.sklearn_logistic("liblinear", -3))
    yield _path("square", "squared", 1e-2)
    yield _path("square", "logistic", 2e-2, _PATHS + _BY_NEWTON)
    yield _ridge("square", 1e-2)
    yield _path("widest", "squared", 2e-2)
    yield _path("widest", "logistic", 2e-2, (*_PATHS, peers.NEWTON_CD))  # no room for a Hessian
    yield _ridge("widest", 1e-1)
    yield _path("twins", "squared", 1e-3, _WITH_GRAM)
    yield _path("twins", "logistic", 1e-2, _PATHS + _BY_NEWTON)
    yield _ridge("twins", 1e-3, peers.NEWTON_CHOLESKY)
    yield _path("single", "squared", 1e-3, _WITH_GRAM)
    yield _path("single", "logistic", 1e-2, _PATHS + _BY_NEWTON)
    yield _ridge("single", 1e-4, peers.sklearn_logistic("lbfgs", -5, dtype="float32"))
    yield _path("long", "squared", 1e-2, _PATHS[::-1])
    yield _path("long", "logistic", 1e-2, _PATHS[::-1] + _BY_NEWTON)
    yield _ridge("long", 1e-6)
    yield _path("crowded", "squared", 5e-2, _PATHS[::-1])
    yield _ridge("crowded", 1e-5, _DUAL)
    yield _ridge("hundred", 1e-3, loss="softmax")


def _other_losses() -> Iterator[_Job]:
    def ridge(workload: str, loss: Loss, alpha: float, *rivals: Contender) -> _Job:
        task = Task(workload, loss, "ridge", alpha)
        return f"ridge, {loss.replace('_', ' ')}", task, SINGLE, rivals, tight(rivals[0], 1e-9)

    lbfgs, newton = peers.sklearn_glm("lbfgs", -4), peers.sklearn_glm("newton-cholesky", -2)
    svcs = peers.linear_svc(False, -2), peers.linear_svc(True, -1)
    iterative = peers.sklearn_ridge("lsqr", -4), peers.sklearn_ridge("sparse_cg", -3)
    yield ridge("square", "squared", 1e-2, *iterative, peers.sklearn_ridge("cholesky"))
    yield ridge("drawn1-outliers", "huber", 1e-3, peers.HUBER)
    yield ridge("long-counts", "poisson", 1e-5, lbfgs, peers.GLUM, newton)
    yield ridge("twins-amounts", "gamma", 1e-3, newton, peers.GLUM, lbfgs)
    yield ridge("crowded", "squared_hinge", 1e-4, *svcs, peers.cyanure("auto", -4))
    yield _path("drawn3-counts", "poisson", 1e-2, (*_PATHS, peers.ADELIE, peers.GLUM, peers.GLM_CD))


def _other_penalties() -> Iterator[_Job]:
    adelies = peers.ADELIE_2, peers.ADELIE
    task = Task("drawn4", "squared", "elasticnet", None, 1e-2)
    rivals = peers.GLMNET, *adelies, peers.SKLEARN
    yield "elastic-net path, squared", task, PATH, rivals, TIGHT_ADELIE
    task = Task("drawn2", "logistic", "group", None, 1e-2)
    yield "group-lasso path, logistic", task, PATH, adelies, TIGHT_ADELIE
    task = Task("twins", "squared", "l0", 20)
    yield "best subsets of sizes 1 to 20", task, SUBSETS, (peers.ABESS, peers.ABESS_2), None
    task = Task("single", "logistic", "none", 0.0)
    solvers = ("lbfgs", "newton-cg", "newton-cholesky")
    rivals = tuple(peers.sklearn_logistic(solver, -4, dtype="float32") for solver in solvers)
    yield "no penalty, logistic", task, SINGLE, rivals, TIGHT_NEWTON


def _cross_validations() -> Iterator[_Job]:
    task = Task("drawn2", "squared", "lasso", None, 1e-3)
    yield "10-fold lasso CV", task, K_FOLD, (*GRAM_LASSO_CVS, *FOLD_LOOPS), TIGHT_GRAM
    task = Task("drawn4", "squared", "ridge", 1e3, 1e-6)
    yield "ridge, leave-one-out", task, LEAVE_ONE_OUT, RIDGE_CVS, peers.EXACT_RIDGE
    task = Task("drawn3", "logistic", "ridge", 1e1, 1e-4)
    rivals = peers.logistic_cv("lbfgs"), peers.logistic_cv("newton-cg")
    yield "10-fold logistic ridge CV", task, K_FOLD, rivals, TIGHT_NEWTON


def _later_draws(first: int) -> Iterator[_Job]:
    """Each job was given its shape before that was known."""
    shapes = (f"drawn{number}" for number in count(first))
    yield _path(next(shapes), "squared", 1e-2, (*_PATHS, *_WITH_GRAM))
    yield _path(next(shapes), "logistic", 2e-2, _PATHS + _BY_NEWTON)
    yield _ridge(next(shapes), 1e-3, peers.NEWTON_CHOLESKY)
    yield _path(next(shapes), "logistic", 2e-2, _PATHS + _BY_NEWTON)
    task = Task(next(shapes), "squared", "ridge", 1e-2)
    rivals = peers.sklearn_ridge("cholesky"), peers.sklearn_ridge("sparse_cg", -3)
    yield "ridge, squared", task, SINGLE, rivals, peers.EXACT_RIDGE
    task = Task(next(shapes), "logistic", "ridge", 1e1, 1e-4)
    rivals = peers.logistic_cv("lbfgs"), peers.logistic_cv("newton-cg")
    yield "10-fold logistic ridge CV", task, K_FOLD, rivals, TIGHT_NEWTON


def _bounds_and_groups(first: int) -> Iterator[_Job]:
    """Likewise."""
    shapes, adelies = (f"drawn{number}" for number in count(first)), (peers.ADELIE_2, peers.ADELIE)
    losses: tuple[Loss, ...] = ("squared", "logistic", "squared")
    for loss in losses:
        others = (peers.SKLEARN, *_WITH_GRAM) if loss == "squared" else ()
        task = Task(next(shapes), loss, "positive", None, 1e-2)
        yield f"non-negative lasso path, {loss}", task, PATH, (peers.GLMNET, *others), TIGHT_GLMNET
    for loss in losses:
        task = Task(next(shapes), loss, "group", None, 1e-2)
        yield f"group-lasso path, {loss}", task, PATH, adelies, TIGHT_ADELIE


def _numbered(first: int, *jobs: Iterator[_Job]) -> dict[int, Row]:
    return {
        number: Row(number, f"{job}, {task.workload}", task, *contenders, target=1)
        for number, (job, task, *contenders) in enumerate(chain(*jobs), first)
    }


ROWS = _numbered(
    FIRST_NUMBER,
    *(_lassos_and_logistic_ridges(), _other_losses(), _other_penalties(), _cross_validations()),
)
JOBS = {str(number): job for number, job in enumerate(untuned_jobs.JOBS, max(ROWS) + 1)}
ROWS |= _numbered(max(ROWS) + len(JOBS) + 1, _later_draws(5), _later_draws(11))
JOBS |= {str(number): job for number, job in enumerate(untuned_jobs.LATER_JOBS, max(ROWS) + 1)}
ROWS |= _numbered(max(map(int, JOBS)) + 1, _bounds_and_groups(17))
NAMES = sorted([*map(str, ROWS), *JOBS])
