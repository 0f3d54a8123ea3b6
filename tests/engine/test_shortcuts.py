"""Routes that only save time: each gives the model of a plainer one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import taut
from taut.matrices import as_matrix
from taut.objectives.rows import RowObjective
from taut.solvers import choice, newton
from taut.solvers.base import Limits
from taut.solvers.certificate import certify, sharpened
from taut.solvers.smooth_path import NewtonPath
from taut.solvers.unpenalised import PseudoInverse


def posed(monkeypatch, model, *data):
    """The job and the objective of its fit."""
    seen, solver = [], choice.Job.solver
    monkeypatch.setattr(choice.Job, "solver", lambda *given: seen.append(given) or solver(*given))
    model.fit(*data)
    return seen[0]


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "poisson", "gamma", "huber"])
@pytest.mark.parametrize("alpha", [1e-3, 1.0])
def test_a_sharper_gap_still_bounds_the_excess(monkeypatch, loss, alpha):
    random = np.random.default_rng(0)
    X, weights = random.lognormal(size=(600, 4)), random.uniform(0, 2, 600).round(1)
    y = np.exp(np.log(X[:, 0]) + random.normal(size=600))
    is_class = loss in ("logistic", "squared_hinge")
    kind = taut.Classifier if is_class else taut.Regressor
    model = kind(loss=loss, alpha=alpha, penalty_factor=[1, 2, 0.5, 1])
    job, objective = posed(monkeypatch, model, X, y > 3 if is_class else y, weights)
    penalty, limits, sharper = job.penalty(objective).at(alpha), Limits(1e-2, 100), 0
    (best,) = NewtonPath(objective, penalty, 1e8).solve(np.array([alpha]), Limits(0.0, 100))
    for size in np.geomspace(1e-5, 1e-1, 60):
        at = objective.evaluate(best.w[0] + size * random.normal(size=5) * [1, 0.01, 0.01, 0, 0])
        plain = certify(at, penalty, objective.scaling, objective.null_value, limits)
        proof = sharpened(plain, at, penalty, objective, limits)
        assert proof.objective - best.objective[0] <= proof.gap <= plain.gap
        sharper += proof.gap < plain.gap
    assert sharper or loss == "huber"


@pytest.mark.parametrize("loss", ["squared_hinge", "logistic"])
@pytest.mark.parametrize("alpha", [1e-6, 1e-9])
def test_dual_ascent_settles_at_a_tiny_alpha(loss, alpha):
    random = np.random.default_rng(0)
    X = sparse.random_array((1500, 20_000), density=0.003, format="csr", rng=random)
    y = random.choice([-1, 1], 1500)
    model = taut.Classifier(loss=loss, alpha=alpha).fit(X, y)
    margins = y * model.decision_function(X)
    pulls = 1 / (1 + np.exp(margins)) if loss == "logistic" else np.maximum(1 - margins, 0)
    gradient = alpha * model.coef_[0] - (y * pulls) @ X / len(y)
    assert gradient @ gradient / (2 * alpha) < 1e-6
    assert model.result_.solver == "dual coordinate ascent"
    assert model.result_.passes < 60


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_many_classes_have_one_hessian_in_pairs_or_at_once(monkeypatch, loss):
    random = np.random.default_rng(0)
    X = sparse.random_array((400, 12), density=0.3, format="csr", rng=random)
    y, weights = random.integers(0, 4, 400), random.uniform(0, 2, 400)
    _, objective = posed(monkeypatch, taut.Classifier(loss=loss, alpha=0.1), X, y, weights)
    hessian = objective.hessian(objective.evaluate(random.normal(size=(4, 13))))
    products = hessian.times(np.eye(52).reshape(52, 4, 13)).reshape(52, 52)
    # One class has no coordinates, and another has no intercept.
    some = np.r_[0:5, 15:20, 39:52]
    for costs in (0, 1), (1, 0):
        monkeypatch.setattr(RowObjective, "coupled_costs", lambda *_, costs=costs: costs)
        assert_allclose(hessian.block(some), products[np.ix_(some, some)], atol=1e-13)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_targets_that_are_solved_apart_keep_their_own_offsets(monkeypatch, penalty):
    random = np.random.default_rng(0)
    X = sparse.random_array((400, 210), density=0.02, format="csr", rng=random)
    offset = random.normal(size=(400, 3))
    Y = random.poisson(np.exp(offset + X @ random.normal(size=(210, 3))))
    model = taut.Regressor(loss="poisson", penalty=penalty, alpha=0.01, tol=1e-18)
    job, _ = posed(monkeypatch, model, X, Y, None, offset)
    assert job.solves_outputs_apart
    apart = model.coef_
    monkeypatch.setattr(choice.Job, "solves_outputs_apart", False)
    assert_allclose(apart, model.fit(X, Y, offset=offset).coef_, atol=1e-9)


def test_dependent_columns_are_found_once_and_share_their_effect(monkeypatch):
    random, calls, decompose = np.random.default_rng(0), [], PseudoInverse._decompose
    monkeypatch.setattr(PseudoInverse, "_decompose", lambda *a: calls.append(1) or decompose(*a))
    X = random.normal(size=(500, 20))
    y = random.poisson(np.exp(X[:, 0]))
    plain = taut.Regressor(loss="poisson", penalty="none").fit(X, y).coef_
    twice = taut.Regressor(loss="poisson", penalty="none").fit(np.c_[X, 1e3 * X[:, 0]], y)
    assert_allclose(twice.coef_, np.r_[plain[0] / 2, plain[1:], plain[0] / 2e3], rtol=1e-8)
    assert len(calls) == 1 < twice.n_iter_


def test_a_relaxed_model_on_sparse_columns_is_the_one_on_dense():
    random = np.random.default_rng(0)
    X = sparse.random_array((1500, 80), density=0.03, format="csr", rng=random)
    y = X @ random.normal(0, 3, 80) + random.logistic(size=1500) > 0
    model = taut.Classifier(penalty="lasso", alpha=[1e-3, 5e-4], cv=2, relax=True, tol=1e-10)
    coef, mean = model.fit(X, y).coef_, model.cv_.mean
    model.fit(X.toarray(), y)
    assert np.count_nonzero(coef) > 30
    assert_allclose(coef, model.coef_, atol=1e-6)
    assert_allclose(mean, model.cv_.mean, rtol=1e-6)


@pytest.mark.parametrize(
    "case", ["even", "rare flag", "gaps", "no numbers", "no ones", "stray value"]
)
def test_a_table_has_the_same_products_in_its_own_layout(case):
    random, rows = np.random.default_rng(0), 6000
    X = np.hstack([np.eye(7)[random.integers(0, 7, rows)], random.normal(size=(rows, 3))])
    X = np.hstack([X, np.eye(30)[random.integers(0, 30, rows)], np.zeros((rows, 1))])
    if case == "gaps":
        X *= random.random(X.shape) < 0.9
    X[1, -1] = {"rare flag": 1, "stray value": 2}.get(case, 0)
    X = X[:, {"no numbers": slice(7), "no ones": slice(7, 10)}.get(case, slice(None))]
    matrix, some = as_matrix(sparse.csr_array(X), None), slice(1, 4000)
    W, R = random.normal(size=(2, X.shape[1])), random.normal(size=(2, rows))[:, some]
    assert_allclose(matrix.matmul(W, some), W @ X[some].T, atol=1e-12)
    assert_allclose(matrix.rmatmul(R, some), R @ X[some], atol=1e-11)
    assert (matrix._tabular is None) == (case == "stray value")


def test_a_vanishing_alpha_overflows_no_gap():
    X = np.random.default_rng(0).normal(size=(200, 5))
    model = taut.Regressor(loss="huber", alpha=1e-300).fit(X, 2e5 * np.exp(X[:, 0]))
    assert model.result_.converged


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "poisson", "huber"])
def test_a_settled_evaluation_is_that_of_its_own_model(monkeypatch, loss):
    random = np.random.default_rng(0)
    X, weights = random.lognormal(size=(600, 4)), random.uniform(0, 2, 600).round(1)
    y = np.digitize(np.log(X[:, 0]) + random.normal(size=600), [-1, 0, 1])
    kind = taut.Classifier if loss in ("logistic", "squared_hinge") else taut.Regressor
    job, objective = posed(monkeypatch, kind(loss=loss, alpha=0.01), X, y, weights)
    ridge = job.penalty(objective)
    (best,) = NewtonPath(objective, ridge, 1e8).solve(np.array([0.01]), Limits(0.0, 100))
    near = best.w[0] + 1e-3 * random.normal(size=best.w[0].shape)
    settled = objective.settled(near)
    for found, wanted in zip(settled[:5], objective.evaluate(settled.w), strict=False):
        assert_allclose(found, wanted, rtol=1e-10, atol=1e-14)
    assert np.array_equal(settled.w[:, 1:], near[:, 1:])
    before, after = (np.abs(at.gradient[:, 0]).max() for at in (objective.evaluate(near), settled))
    assert after < before / 100


@pytest.mark.parametrize(("loss", "columns"), [("logistic", 200), ("poisson", 1500)])
def test_a_ridge_path_takes_under_two_evaluations_an_alpha(monkeypatch, loss, columns):
    random = np.random.default_rng(0)
    X = sparse.random_array((3000, columns), density=10 / columns, format="csr", rng=random)
    y = (X @ random.normal(size=(columns, 4)) + random.gumbel(size=(3000, 4))).argmax(axis=1)
    seen, visit = [], newton.certify
    monkeypatch.setattr(newton, "certify", lambda *given: seen.append(1) or visit(*given))
    path = taut.path(X, y, loss=loss, penalty="ridge", alphas=np.logspace(0, -4, 41))
    assert path.gaps.max() <= 1e-6
    assert 41 <= len(seen) < 2 * 41
