"""Fits on a category of many levels, against the optimality conditions and the other solvers."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import taut
from taut.matrices import as_matrix
from taut.matrices.base import Matrix
from taut.matrices.levels import others, widest_diagonal, widest_run
from taut.objectives.rows import RowObjective
from taut.solvers import choice
from taut.solvers.level_paths import LevelPath, SummedLevelPath

ROWS, LEVELS = 26_000, 2400


def indicators(codes, width):
    return sparse.csr_array(
        (np.ones(len(codes)), (np.arange(len(codes)), codes)), (len(codes), width)
    )


@pytest.fixture(scope="module")
def fleet():
    """Each plane has one owner and one size, so those columns are sums of the planes'."""
    random = np.random.default_rng(0)
    planes, days = random.integers(0, LEVELS, ROWS), random.integers(0, 7, ROWS)
    x = random.normal(size=ROWS)
    numbers = np.column_stack([np.ones(ROWS), x, x, 50 + random.normal(size=ROWS), planes % 97])
    blocks = indicators(planes % 5, 5), indicators(planes, LEVELS), numbers, indicators(days, 7)
    effects = random.normal(size=LEVELS)
    y = 3 + x + planes % 5 + effects[planes] + days / 7 + random.normal(size=ROWS)
    return sparse.hstack(blocks, "csr"), y, random.uniform(0, 2, ROWS).round(1)


@pytest.fixture
def eliminations(monkeypatch):
    made, solve = [], SummedLevelPath.solve
    monkeypatch.setattr(
        SummedLevelPath, "solve", lambda *given: made.append(given[0]) or solve(*given)
    )
    return made


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@pytest.mark.parametrize("has_factors", [False, True])
@pytest.mark.parametrize("tol", [1e-4, 1e-10])
def test_every_model_is_optimal(fleet, eliminations, fit_intercept, l1_ratio, has_factors, tol):
    X, y, weights = fleet
    factors = np.resize([1.0, 0.0, 2.0] + [1.0] * 50, X.shape[1]) if has_factors else None
    alphas = np.append(np.geomspace(1, 1e-5, 25), 1e-7)
    path = taut.path(
        *(X, y),
        penalty="elasticnet",
        l1_ratio=l1_ratio,
        alphas=alphas,
        sample_weight=weights,
        penalty_factor=factors,
        fit_intercept=fit_intercept,
        standardize=False,
        tol=tol,
    )
    assert eliminations
    W = path.coefs.toarray()
    residuals = (y - W @ X.T - path.intercepts[:, None]) * weights / weights.sum()
    strengths = alphas[:, None] * (factors if has_factors else np.ones(X.shape[1]))
    pull, l1 = residuals @ X - (1 - l1_ratio) * strengths * W, l1_ratio * strengths
    off = np.where(W == 0, np.abs(pull) - l1, np.abs(pull - l1 * np.sign(W)))
    assert (off.max(axis=1) <= tol * alphas + 1e-9).all()
    assert not fit_intercept or np.abs(residuals.sum(axis=1)).max() < 1e-10


@pytest.mark.parametrize("standardize", [True, False])
def test_a_search_chooses_what_it_would_on_the_rows(fleet, monkeypatch, standardize):
    X, y, weights = fleet
    Y, alphas = np.column_stack([y, y[::-1]]), [1e-1, 1e-2, 1e-3, 5e-4]
    model = taut.Regressor(penalty="lasso", alpha=alphas, cv=2, standardize=standardize, tol=1e-8)
    mean, result = model.fit(X, Y, weights).cv_.mean, model.result_
    monkeypatch.setattr(choice.Job, "by_sparse_gram", False)
    monkeypatch.setattr(Matrix, "is_mostly_levels", False)
    model.fit(X, Y, weights)
    assert result.solver == SummedLevelPath.name != model.result_.solver
    assert_allclose(mean, model.cv_.mean, rtol=1e-5)
    assert result.objective == pytest.approx(model.result_.objective, rel=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_the_widest_run_is_the_one_that_a_search_of_all_finds(seed):
    random = np.random.default_rng(seed)
    filled = random.random((8, 12)) < seed / 100
    barred = random.random(12) < 0.1
    runs = [range(a, b) for a in range(12) for b in range(a + 1, 13) if not barred[a:b].any()]
    apart = [run for run in runs if filled[:, run].sum(axis=1).max() <= 1]
    widest, X = max(apart, key=len), sparse.csr_array(1.0 * filled)
    assert widest_run(X, barred) == widest_diagonal(sparse.csr_array(X.T @ X), barred) == widest


def shops(loss, rows=3000, levels=400):
    """Regions are sums of shops. Some rows have no shop, and a shop's entries are not all ones."""
    random = np.random.default_rng(1)
    shop, x = random.integers(0, levels, rows), random.normal(size=rows)
    own = sparse.diags_array(random.choice([0.0, 1, 1, 1, 2], rows)) @ indicators(shop, levels)
    numbers = np.column_stack([x, 1e6 + random.normal(size=rows)])
    X = sparse.hstack([numbers, own, indicators(shop % 6, 6), np.ones((rows, 1))], "csr")
    noisy = x + random.normal(size=levels)[shop] + shop % 6 / 3 + random.normal(size=rows)
    y = {
        "poisson": random.poisson(np.exp(noisy / 3)),
        "gamma": np.exp(noisy / 3),
        "logistic": noisy > 1,
        "squared_hinge": noisy > 1,
        "softmax": np.digitize(noisy, [0, 2]),
    }.get(loss, noisy)
    return X, y, random.uniform(0, 2, rows).round(1)


def fitted(loss, X, y, weights, **options):
    kind = taut.Classifier if loss in ("logistic", "squared_hinge", "softmax") else taut.Regressor
    return kind(loss=loss.replace("softmax", "logistic"), **options).fit(X, y, weights)


CURVED = ["huber", "poisson", "gamma", "logistic", "squared_hinge"]


@pytest.mark.parametrize(
    ("loss", "penalty"),
    [*product(["squared", *CURVED], ["lasso", "elasticnet"]), *product(CURVED, ["ridge"])],
)
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"fit_intercept": False}])
def test_any_loss_reaches_the_optimum_of_the_other_solvers(monkeypatch, loss, penalty, options):
    X, y, weights = shops(loss)
    X = X if options.get("fit_intercept", True) else X[:, 2:]
    options = {"penalty": penalty, "alpha": 3e-4, "tol": 1e-7, "standardize": False} | options
    options |= {"alpha": [1e-3, 3e-4], "cv": 2} if penalty == "ridge" else {}
    monkeypatch.setattr(choice.Job, "by_gram", False)
    found = fitted(loss, X, y, weights, **options).result_
    monkeypatch.setattr(Matrix, "is_mostly_levels", False)
    expected = fitted(loss, X, y, weights, **options).result_
    assert found.solver == LevelPath.name != expected.solver
    assert found.objective == pytest.approx(expected.objective, rel=1e-7)


def test_many_classes_take_few_passes_however_the_categories_nest(monkeypatch):
    monkeypatch.setattr(RowObjective, "block_cost", lambda *_: np.inf)
    found = fitted("softmax", *shops("softmax"), alpha=1e-5, standardize=False).result_
    monkeypatch.setattr(Matrix, "is_mostly_levels", False)
    expected = fitted("softmax", *shops("softmax"), alpha=1e-5, standardize=False).result_
    assert found.objective == pytest.approx(expected.objective, rel=1e-5)
    assert found.passes < expected.passes


def test_an_arrow_holds_the_whole_gram_matrix():
    X, _, weights = shops("squared")
    matrix = as_matrix(X, None)
    arrow, Z = matrix.arrow(weights), np.column_stack([np.ones(len(weights)), X.toarray()])
    gram, rest = (Z.T * weights) @ Z, others(arrow.levels, Z.shape[1])
    assert arrow.levels == range(3, 403)
    assert_allclose(gram[np.ix_(arrow.levels, arrow.levels)], np.diag(arrow.squares))
    assert_allclose(gram[np.ix_(arrow.levels, rest)], arrow.between.toarray())
    assert_allclose(gram[np.ix_(rest, rest)], arrow.block)
