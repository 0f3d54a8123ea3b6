"""The jobs, their peers and their targets."""

from dataclasses import dataclass, replace

import peers
from contenders import Contender
from problem import Loss, Task


@dataclass(frozen=True)
class Row:
    number: int
    job: str
    task: Task
    taut: Contender
    peers: tuple[Contender, ...]  # likely winner first: its time limits the others'
    reference: Contender | None  # run once, untimed and tight; None if no optimum is needed
    target: float
    floor: Contender | None = None
    # Then no accuracy is required, but taut's objective must be no higher than the fastest peer's.
    has_fixed_epochs: bool = False
    memory_share: float | None = None  # the most of the fastest peer's peak that taut may use


def tight(peer: Contender, tol: float) -> Contender:
    return replace(peer, options={**peer.options, "tol": tol})


def _lasso(workload: str, loss: Loss = "squared") -> Task:
    last_over_first = {"wide": 1e-2, "tall": 1e-4, "shirts": 1e-3, "text": 1e-2, "small": 1e-4}
    return Task(workload, loss, "lasso", last_over_first=last_over_first[workload])


def _ridge_grid(workload: str) -> Task:
    return Task(workload, "squared", "ridge", first_alpha=1e3, last_over_first=1e-8)


def _sgd(number: int, task: Task, epochs: int, peer: str, target: float) -> Row:
    job = f"SGD, {epochs} epochs, {task.loss}, {task.workload}"
    taut = Contender("taut", "with_taut.sgd", {"epochs": epochs})
    rivals = peers.sklearn_sgd(peer, epochs)
    return Row(number, job, task, taut, rivals, None, target, has_fixed_epochs=True)


PATH = Contender("taut", "with_taut.path")
SINGLE = Contender("taut", "with_taut.single")
SUBSETS = Contender("taut", "with_taut.subsets")
K_FOLD = Contender("taut", "with_taut.k_fold")
LEAVE_ONE_OUT = Contender("taut", "with_taut.leave_one_out")
COLUMN_GRAM = Contender("X.T @ X", "floors.column_gram")
ROW_GRAM = Contender("X @ X.T", "floors.row_gram")

ADELIE_FIRST = (peers.ADELIE_2, peers.ADELIE, peers.GLMNET)
GLMNET_FIRST = (peers.GLMNET, peers.ADELIE_2, peers.ADELIE)
GRAM_FIRST = (
    *(peers.SKLEARN_GRAM, peers.GLMNET_COVARIANCE, peers.GLMNET_NAIVE),
    *(peers.ADELIE_2, peers.ADELIE),
)
OTHER_L1_LOGISTIC = (peers.GLMNET_BOUND, *peers.L1_LOGISTIC_ONE_ALPHA_AT_A_TIME)
NARROW_L1_LOGISTIC = (peers.NEWTON_CD_GRAM, *OTHER_L1_LOGISTIC)
FOLD_LOOPS = (peers.ADELIE_CV, peers.GLMNET_CV)
GRAM_LASSO_CVS = tuple(peers.lasso_cv(jobs, peers.SKLEARN_GRAM) for jobs in (-1, 1))
RIDGE_CVS = (peers.RIDGE_CV, peers.RIDGE_CV_SVD)

TIGHT_ADELIE = tight(peers.ADELIE_2, 1e-12)
TIGHT_GLMNET = tight(peers.GLMNET, 1e-11)
TIGHT_GRAM = tight(peers.SKLEARN_GRAM, 1e-9)
TIGHT_NEWTON = tight(peers.NEWTON_CG, 1e-10)

# fmt: off
ROWS = {row.number: row for row in (
    Row(1, "lasso path, wide", _lasso("wide"), PATH,
        (*ADELIE_FIRST, peers.SKLEARN), TIGHT_ADELIE, target=2),
    Row(2, "lasso path, tall", _lasso("tall"), PATH,
        GRAM_FIRST, TIGHT_GRAM, target=2, floor=COLUMN_GRAM),
    Row(3, "lasso path, shirts", _lasso("shirts"), PATH,
        GRAM_FIRST, TIGHT_GRAM, target=2, floor=COLUMN_GRAM),
    Row(4, "lasso path, text", _lasso("text"), PATH,
        (*GLMNET_FIRST, peers.SKLEARN), TIGHT_GLMNET, target=4),
    Row(5, "L1 logistic path, wide", _lasso("wide", "logistic"), PATH,
        ADELIE_FIRST + OTHER_L1_LOGISTIC, TIGHT_ADELIE, target=2),
    Row(6, "L1 logistic path, tall", _lasso("tall", "logistic"), PATH,
        ADELIE_FIRST + NARROW_L1_LOGISTIC, TIGHT_ADELIE, target=3),
    Row(7, "L1 logistic path, shirts", _lasso("shirts", "logistic"), PATH,
        ADELIE_FIRST + NARROW_L1_LOGISTIC, TIGHT_ADELIE, target=4),
    Row(8, "L1 logistic path, text", _lasso("text", "logistic"), PATH,
        GLMNET_FIRST + OTHER_L1_LOGISTIC, TIGHT_GLMNET, target=3),
    Row(9, "10-fold lasso CV, wide", _lasso("wide"), K_FOLD,
        (*FOLD_LOOPS, peers.lasso_cv(-1, peers.SKLEARN)), TIGHT_ADELIE, target=3),
    Row(10, "10-fold lasso CV, tall", _lasso("tall"), K_FOLD,
        (*GRAM_LASSO_CVS, *FOLD_LOOPS), TIGHT_GRAM, target=10),
    Row(11, "ridge, leave-one-out, tall", _ridge_grid("tall"), LEAVE_ONE_OUT,
        RIDGE_CVS, peers.EXACT_RIDGE, target=20),
    Row(12, "ridge, leave-one-out, wide", _ridge_grid("wide"), LEAVE_ONE_OUT,
        RIDGE_CVS, peers.EXACT_RIDGE, target=2, floor=ROW_GRAM),
    Row(13, "L2 logistic, text", Task("text", "logistic", "ridge", first_alpha=1e-6), SINGLE,
        peers.L2_LOGISTIC, TIGHT_NEWTON, target=2),
    Row(14, "L2 logistic, shirts", Task("shirts", "logistic", "ridge", first_alpha=1e-4), SINGLE,
        (peers.NEWTON_CHOLESKY, *peers.L2_LOGISTIC), TIGHT_NEWTON, target=2),
    Row(15, "least squares, tall", Task("tall", "squared", "none", first_alpha=0.0), SINGLE,
        (peers.LINEAR_REGRESSION, peers.RIDGE_AT_ZERO), peers.EXACT_RIDGE, target=4),
    Row(16, "best subsets of sizes 1 to 100, wide", Task("wide", "squared", "l0"), SUBSETS,
        (peers.ABESS, peers.ABESS_2), None, target=2),
    _sgd(17, Task("clicks", "logistic", "ridge", first_alpha=1e-6), 3, "SGDClassifier", target=3),
    _sgd(18, Task("tall", "squared", "ridge", first_alpha=1e-4), 5, "SGDRegressor", target=2),
    Row(19, "quadratic lasso path, 2,000 x 300",
        Task("quadratic", "squared", "lasso", last_over_first=0.05), PATH,
        (peers.ADELIE_2, peers.ADELIE), TIGHT_ADELIE, target=5, memory_share=1 / 3),
    Row(24, "lasso path, 400 x 60", _lasso("small"), PATH,
        (*GRAM_FIRST, peers.SKLEARN), TIGHT_GRAM, target=1),
    Row(25, "softmax ridge, fashion", Task("fashion", "softmax", "ridge", first_alpha=1e-4), SINGLE,
        peers.L2_SOFTMAX, tight(SINGLE, 1e-7), target=2),
    Row(26, "softmax lasso path, classes", Task("classes", "softmax", "lasso", None, 1e-2), PATH,
        (*GLMNET_FIRST, peers.GLMNET_SOFTMAX_BOUND, peers.NEWTON_CD), TIGHT_GLMNET, target=2),
    Row(27, "Poisson lasso path, counts", Task("counts", "poisson", "lasso", None, 1e-2), PATH,
        (*ADELIE_FIRST, peers.GLUM, peers.GLM_CD), TIGHT_ADELIE, target=2),
    Row(28, "group-lasso path, wide", Task("wide", "squared", "group", None, 1e-2), PATH,
        (peers.ADELIE_2, peers.ADELIE), TIGHT_ADELIE, target=2),
    Row(29, "softmax ridge, topics", Task("topics", "softmax", "ridge", first_alpha=1e-5), SINGLE,
        peers.L2_SOFTMAX, tight(SINGLE, 1e-7), target=2),
)}
# fmt: on
