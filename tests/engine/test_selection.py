"""Grids, cross-validation and leave-one-out, against loops that refit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import KINDS, Reference, dense, draw, estimator, path_of
from scipy import sparse
from sklearn.model_selection import PredefinedSplit, ShuffleSplit

import taut
from taut.records import Curve
from taut.selection import grid


@pytest.mark.parametrize("partition", [True, False])
@pytest.mark.parametrize("columns", [6, 210])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_curve_is_that_of_separate_fits(kind, penalty, columns, partition):
    X, y = draw(kind, 75, columns)
    X[3, 0] = 40
    weights, alphas = np.random.default_rng(1).integers(0, 4, 75), [0.3, 0.1, 0.03]
    splitter = PredefinedSplit(np.arange(75) % 3)
    splitter = (
        splitter if partition else ShuffleSplit(3, train_size=45, test_size=20, random_state=0)
    )
    splits, reference = list(splitter.split(X)), Reference(kind, X, y, penalty)
    scores = np.empty((3, 3))
    for i, (train, test) in enumerate(splits):
        for j, alpha in enumerate(alphas):
            fit = estimator(kind, penalty=penalty, alpha=alpha, tol=1e-12)
            fit.fit(X[train], y[train], weights[train])
            eta = X[test] @ np.atleast_2d(fit.coef_).T + fit.intercept_
            losses, _ = reference.losses(reference.Y[test], eta)
            scores[i, j] = np.average(losses, weights=weights[test])
    shares = [weights[test].sum() for _, test in splits]
    mean = np.average(scores, axis=0, weights=shares)
    se = np.sqrt(np.average((scores - mean) ** 2, axis=0, weights=shares) / 2)
    model = estimator(kind, penalty=penalty, alpha=alphas, cv=splits, tol=1e-12).fit(X, y, weights)
    assert_allclose(model.cv_.mean, mean, rtol=1e-5)
    assert_allclose(model.cv_.se, se, atol=1e-5)
    assert model.alpha_ == alphas[mean.argmin()]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("columns", [5, 28, 29, 60])
def test_leave_one_out_is_that_of_refits(columns, store, weighted, fit_intercept):
    X, y = draw("targets", 30, columns, density=0.7)
    weights = np.random.default_rng(1).integers(0, 5, 30) if weighted else np.ones(30)
    reference = Reference("targets", X, y, "ridge", weights, fit_intercept=fit_intercept)
    Z, shares, alphas = np.c_[np.ones(30), reference.Z], reference.weights, [10, 0.1, 1e-4]
    ridge = np.diag(np.r_[0, np.ones(columns)])
    if not fit_intercept:
        Z, ridge = Z[:, 1:], ridge[1:, 1:]
    expected = np.zeros(3)
    for row in range(30):
        others = Z.T * shares * (np.arange(30) != row)
        for j, alpha in enumerate(alphas):
            w = np.linalg.solve(others @ Z + alpha * ridge, others @ y)
            expected[j] += shares[row] * ((Z[row] @ w - y[row]) ** 2).sum() / 2
    model = taut.Regressor(alpha=alphas, cv="loo", fit_intercept=fit_intercept)
    model.fit(store(X), y, weights)
    assert model.result_.solver.startswith("dual") == (columns >= np.count_nonzero(weights) - 1)
    assert_allclose(model.cv_.mean, expected, rtol=1e-7)
    reference.check_fit(model)


def test_the_one_standard_error_rule():
    model = taut.Regressor(penalty="lasso", rule="1se").fit(*draw("squared", 100, 20))
    curve, best = model.cv_, model.cv_.mean.argmin()
    assert model.alpha_ == curve.alphas[curve.mean <= curve.mean[best] + curve.se[best]].max()
    assert model.alpha_ > curve.alphas[best]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("columns", [6, 210])
@pytest.mark.parametrize("penalty", ["lasso", "elasticnet"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_first_alpha_is_where_the_first_column_enters(kind, penalty, columns, fit_intercept):
    X, y = draw(kind, 60, columns)
    weights = np.random.default_rng(1).random(60)
    options = {"penalty": penalty, "sample_weight": weights, "fit_intercept": fit_intercept}
    path = path_of(kind, X, y, alphas=1, **options)
    assert not dense(path.coefs).any()
    assert dense(path_of(kind, X, y, alphas=path.alphas * (1 - 1e-6), **options).coefs).any()


@pytest.mark.parametrize("cv", [5, "loo"])
@pytest.mark.parametrize("standardize", [True, False])
def test_the_ridge_grid_follows_the_data(example, standardize, cv):
    X, y = example.X[:20] * 1e3, np.random.default_rng(5).normal(size=20)
    model = taut.Regressor(standardize=standardize, cv=cv).fit(X, y)
    sweep = taut.Regressor(standardize=standardize, cv=cv, alpha=np.logspace(-6, 14, 200)).fit(X, y)
    assert model.cv_.mean.min() <= 1.002 * sweep.cv_.mean.min()


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_the_grid_crosses_a_terrace_to_reach_a_column_in_small_units(example, penalty):
    X = example.X * [1e-5, 1, 1, 1, 1]
    model = taut.Regressor(penalty=penalty, standardize=False).fit(X, example.y)
    assert model.score(X, example.y) > 0.998


def test_the_grid_ends_when_its_gains_are_far_below_the_standard_error():
    alphas = 10.0 ** -np.arange(10)
    creeping = 0.45 + 1e-4 * np.arange(10)[::-1]
    assert grid.is_level(Curve(alphas, creeping, np.full(10, 0.13)))
    assert not grid.is_level(Curve(alphas, creeping, np.full(10, 0.01)))


@pytest.mark.parametrize("columns", [5, 210])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_a_held_out_outlier_leaves_its_folds_model_alone(kind, penalty, columns):
    X, y = draw(kind, 90, columns)
    # Row 0 is neither trained on nor scored, so the score shows the fold's model alone.
    split = [(np.arange(30, 90), np.arange(1, 30))]
    model = estimator(kind, penalty=penalty, alpha=[0.2, 0.05], cv=split, tol=1e-10)
    before = model.fit(X, y).cv_.mean
    X[0, 0] = 1e4
    assert_allclose(model.fit(X, y).cv_.mean, before, rtol=1e-6)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_class_with_one_row_scores_finitely(example, classes, penalty):
    y = example.labels * (classes - 2)
    y[17] = 5
    model = taut.Classifier(penalty=penalty).fit(example.X, y)
    assert np.isfinite([model.cv_.mean, model.cv_.se]).all()
    assert len(model.classes_) == classes
    assert model.score(example.X, y) > 0.85


def test_rows_sorted_by_the_target_score_like_any_others():
    X, y = draw("squared", 400, 5)
    order = np.argsort(y)
    shuffled, ordered = (taut.Regressor().fit(X[o], y[o]).cv_.mean.min() for o in (..., order))
    assert ordered == pytest.approx(shuffled, rel=0.05)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
@pytest.mark.parametrize(("cv", "columns"), [(5, 5), ("loo", 5), ("loo", 60)])
def test_standard_errors_follow_the_units_of_the_target(cv, columns, unit):
    X, y = draw("squared", 50, columns)
    plain, scaled = (taut.Regressor(cv=cv, rule="1se").fit(X, y * u) for u in (1, unit))
    assert_allclose(scaled.cv_.se / unit**2, plain.cv_.se, rtol=1e-6)
    assert scaled.alpha_ == pytest.approx(plain.alpha_)
