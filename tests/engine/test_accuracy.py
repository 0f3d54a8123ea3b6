"""Answers against published figures and scikit-learn, and gaps against the true excess."""

import json
import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracle import KINDS, Reference, draw, estimator, path_of
from scipy import sparse
from sklearn import datasets, linear_model

import taut
from taut.errors import ConvergenceWarning


@pytest.fixture
def published(public_tables):
    return json.loads((public_tables.parent / "published.json").read_text())


def test_least_squares_on_prostate(public_tables, published):
    book = published["esl_table_3_3"]["published"]["least_squares"]
    table = pl.read_csv(public_tables / "prostate.csv", infer_schema_length=None)
    X, y = table[list(book["coef"])[1:]].to_numpy(), table["lpsa"].to_numpy()
    X, train = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1), (table["train"] == "T").to_numpy()
    model = taut.Regressor(penalty="none").fit(X[train], y[train])
    assert_allclose([model.intercept_, *model.coef_], list(book["coef"].values()), 0, 5e-4)
    error = np.mean((model.predict(X[~train]) - y[~train]) ** 2)
    assert error == pytest.approx(book["test_mse"], abs=5e-4)


def test_logistic_regression_on_saheart(public_tables, published):
    book = published["esl_table_4_2"]["published"]
    table = pl.read_csv(public_tables / "saheart.csv").with_columns(pl.col("famhist") == "Present")
    X = table[list(book["coef"])[1:]].cast(pl.Float64).to_numpy()
    model = taut.Classifier(penalty="none").fit(X, table["chd"].to_numpy())
    assert_allclose([*model.intercept_, *model.coef_[0]], list(book["coef"].values()), 0, 1e-7)
    assert 2 * len(X) * model.result_.objective == pytest.approx(book["deviance"], abs=5e-3)


def test_order_of_entry_on_diabetes(public_tables, published):
    table = pl.read_csv(public_tables / "diabetes.csv", infer_schema_length=None).to_numpy()
    active = taut.path(table[:, :-1], table[:, -1], alphas=2000).coefs.toarray() != 0
    changes = np.diff(active.astype(int), axis=0)
    actions = [changes[i, j] * (j + 1) for i, j in np.argwhere(changes)]
    assert actions == published["lars_diabetes"]["published"]["lasso_actions"]


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elasticnet"])
def test_iris_classifies(penalty):
    X, y = datasets.load_iris(return_X_y=True)
    model = taut.Classifier(penalty=penalty).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) >= 0.93
    assert abs(model.intercept_.sum()) < 1e-9


def peer_minimum(reference, y, alpha):
    """scikit-learn's objective at a tight tolerance, on the standardised columns."""
    ratio, rows = reference.l1_ratio, len(y)
    if reference.kind in KINDS[2:]:
        peer = linear_model.LogisticRegression(
            alpha=rows * alpha,
            l1_ratio=ratio,
            solver="saga" if ratio else "newton-cg",
            tol=1e-8 if ratio else 1e-10,
            max_iter=100_000,
            random_state=0,
        )
    elif ratio:
        peer = linear_model.ElasticNet(alpha, l1_ratio=ratio, tol=1e-12, max_iter=100_000)
    else:
        peer = linear_model.Ridge(alpha * rows, solver="svd")
        peer = peer if alpha else linear_model.LinearRegression()
    peer.fit(reference.Z, y, sample_weight=reference.weights * rows)
    coef = np.atleast_2d(peer.coef_) / reference.scale
    return reference.objective(alpha, coef, peer.intercept_ - coef @ reference.mean)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("kind", "penalty", "shape"),
    [
        (kind, penalty, shape)
        for kind in KINDS
        for penalty in ("ridge", "lasso", "elasticnet", "none")
        for shape in ((200, 12), (40, 230))
        # Classes in more dimensions than rows are separable.
        if not (penalty == "none" and kind in KINDS[2:] and shape[1] > shape[0])
    ],
    ids=str,
)
def test_objectives_match_scikit_learn(kind, penalty, shape, weighted, record_property):
    X, y = draw(kind, *shape, density=0.4)
    weights = np.random.default_rng(1).uniform(0.2, 2, len(X)) if weighted else None
    reference = Reference(kind, X, y, penalty, weights)
    alpha = 0.0 if penalty == "none" else 0.2 * reference.largest_slope()
    best = peer_minimum(reference, y, alpha)
    for stored in (X, sparse.csr_array(X)):
        model = estimator(kind, penalty=penalty, alpha=alpha).fit(stored, y, weights)
        found = [(model.coef_, model.intercept_, model.result_.gap)]
        if alpha:
            # A path's models are not taken on to rounding error.
            alphas = alpha * np.geomspace(4, 1, 6)
            path = path_of(kind, stored, y, penalty=penalty, alphas=alphas, sample_weight=weights)
            found.append((path.coefs[[-1]], path.intercepts[-1], path.gaps[-1]))
        for name, (coef, intercept, gap) in zip(("fit", "path"), found, strict=False):
            excess = (reference.objective(alpha, coef, intercept) - best) / reference.null
            record_property(name, float(excess))
            assert abs(excess) <= 1e-6
            assert excess <= gap + 1e-13


@pytest.mark.parametrize("limits", [{"tol": 0.3}, {"tol": 1e-2}, {"max_iter": 1}], ids=str)
@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elasticnet"])
@pytest.mark.parametrize("kind", ["squared", "logistic", "softmax"])
def test_the_gap_bounds_the_excess_of_rough_models(kind, penalty, limits):
    X, y = draw(kind, 60, 210, density=0.3)
    reference = Reference(kind, X, y, penalty)
    alphas = reference.largest_slope() * np.array([0.5, 0.1, 0.01])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if "max_iter" in limits else "error", ConvergenceWarning)
        path = path_of(kind, sparse.csr_array(X), y, penalty=penalty, alphas=alphas, **limits)
    for i, alpha in enumerate(alphas):
        assert reference.excess(alpha, path.coefs[[i]], path.intercepts[i]) <= path.gaps[i] + 1e-12
    assert path.gaps.max() <= limits.get("tol", np.inf)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_fit_that_falls_short_warns_with_a_true_gap(penalty):
    X, y = draw("logistic", 200, 40, noise=0.2)
    with pytest.warns(ConvergenceWarning, match="gap of .* larger max_iter"):
        model = taut.Classifier(penalty=penalty, alpha=1e-4, max_iter=1).fit(X, y)
    excess = Reference("logistic", X, y, penalty).excess(1e-4, model.coef_, model.intercept_)
    assert not model.result_.converged
    assert 0 < excess <= model.result_.gap


def test_a_fold_that_falls_short_warns():
    X, y = draw("logistic", 100, 20)
    with pytest.warns(ConvergenceWarning, match="cross-validation fold"):
        taut.Classifier(alpha=[1e6, 1e-6], max_iter=2).fit(X, np.roll(y, 7))


@pytest.mark.parametrize(
    ("kind", "penalty", "share"),
    [("squared", "lasso", 0.004), ("logistic", "elasticnet", 0.004), ("logistic", "ridge", 0.1)],
)
def test_models_too_large_to_finish_are_certified(kind, penalty, share):
    X, y = draw(kind, 900, 1000, density=0.2, noise=3)
    reference = Reference(kind, X, y, penalty)
    alpha = share * reference.largest_slope()
    model = estimator(kind, penalty=penalty, alpha=alpha).fit(X, y)
    assert np.count_nonzero(model.coef_) > 500
    reference.check_fit(model)


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elasticnet"])
@pytest.mark.parametrize("kind", KINDS)
def test_small_models_are_finished_to_rounding_error(kind, penalty):
    X, y = draw(kind, 100, 30)
    model = estimator(kind, penalty=penalty, alpha=0.01, tol=0.1).fit(X, y)
    assert Reference(kind, X, y, penalty).violation(0.01, model.coef_, model.intercept_) < 1e-11
