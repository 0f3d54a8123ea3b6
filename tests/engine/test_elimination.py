"""Lasso paths on a category of thousands of levels, against the optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import taut
from taut.matrices.base import Matrix
from taut.matrices.levels import widest_diagonal, widest_run
from taut.solvers import choice
from taut.solvers.level_paths import SummedLevelPath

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
