import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import taut


@parametrize_with_checks(
    [
        taut.Regressor(),
        taut.Regressor(penalty="lasso"),
        taut.Classifier(),
        taut.Classifier(penalty="elasticnet", alpha=0.01),
        taut.Classifier(loss="squared"),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("targets", [(), (1,), (3,)])
def test_regression_attributes_are_shaped_as_in_scikit_learn(example, targets):
    y = np.multiply.outer(example.y, np.arange(1, np.prod(targets) + 1).reshape(targets))
    ours = taut.Regressor(penalty="none").fit(example.X, y)
    theirs = LinearRegression().fit(example.X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-10, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-10, strict=True)
    assert_allclose(ours.predict(example.X), theirs.predict(example.X), atol=1e-10, strict=True)
    assert ours.alpha_ == 0
    assert ours.cv_ is None


@pytest.mark.parametrize("target", ["labels", "species"])
def test_logistic_loss_matches_scikit_learn(example, target):
    X, y = example.X, getattr(example, target)
    ours = taut.Classifier(alpha=0.05, standardize=False).fit(X, y)
    theirs = LogisticRegression(alpha=200 * 0.05, solver="newton-cg", tol=1e-12).fit(X, y)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7, strict=True)
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-6)


@pytest.mark.parametrize("target", ["labels", "species"])
def test_squared_loss_matches_the_ridge_classifier(example, target):
    X, y = example.X, getattr(example, target)
    ours = taut.Classifier(loss="squared", alpha=0.05, standardize=False).fit(X, y)
    theirs = RidgeClassifier(200 * 0.05).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-10)
    assert not hasattr(ours, "predict_proba")


def test_a_list_of_alphas_is_chosen_from(example):
    model = taut.Regressor(alpha=[0.001, 10, 1]).fit(example.X, example.y)
    assert model.alpha_ == 0.001
    assert_array_equal(model.cv_.alphas, [10, 1, 0.001])


def test_iris_classifies():
    X, y = load_iris(return_X_y=True)
    assert cross_val_score(taut.Classifier(), X, y, cv=3).mean() > 0.94


def test_a_pipeline_can_be_searched_and_pickled(example):
    y = example.X[:, 0] * example.X[:, 1] + 0.1 * example.y
    pipeline = make_pipeline(PolynomialFeatures(), taut.Regressor())
    grid = {"polynomialfeatures__degree": [1, 2], "regressor__penalty": ["ridge", "lasso"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(example.X, y)
    assert search.best_params_["polynomialfeatures__degree"] == 2
    assert search.best_score_ > 0.99
    copy = pickle.loads(pickle.dumps(search))
    assert_array_equal(copy.predict(example.X), search.predict(example.X))


def test_an_unfitted_model_says_so(tmp_path):
    model = taut.Regressor()
    assert not hasattr(model, "coef_")
    for use in (model.summary, lambda: model.save(tmp_path / "m.taut")):
        with pytest.raises(NotFittedError, match="Call fit first"):
            use()


def test_input_features_must_match(example):
    model = taut.Regressor().fit(example.X, example.y)
    assert model.get_feature_names_out(list("abcde")).tolist() == list("abcde")
    with pytest.raises(taut.InputError, match="input_features must name"):
        model.get_feature_names_out(["a"])


def spread_over(X, width):
    places = np.linspace(3, width - 1, X.shape[1]).astype(np.int32)
    narrow = sparse.csr_array(X)
    return sparse.csr_array(
        (narrow.data, places[narrow.indices], narrow.indptr), (len(X), width)
    ), places


@pytest.mark.parametrize("standardize", ["auto", True])
@pytest.mark.parametrize("penalty", ["ridge", "lasso", "none"])
def test_empty_columns_cost_little_and_change_nothing(example, penalty, standardize):
    wide, places = spread_over(example.X, 2**22)
    right = taut.Regressor(penalty=penalty, standardize=standardize is True)
    right.fit(sparse.csr_array(example.X), example.y)
    tracemalloc.start()
    try:
        model = taut.Regressor(penalty=penalty, standardize=standardize).fit(wide, example.y)
        assert tracemalloc.get_traced_memory()[1] < 40 * 2**22
    finally:
        tracemalloc.stop()
    assert_allclose(model.coef_[places], right.coef_)
    assert model.n_nonzero_ == right.n_nonzero_
    assert_allclose(model.predict(wide), right.predict(example.X))


@pytest.mark.parametrize("standardize", ["auto", True])
@pytest.mark.parametrize(
    ("penalty", "loss"), [("ridge", "squared"), ("lasso", "logistic"), ("l0", "squared")]
)
def test_empty_columns_cost_a_path_little_and_change_nothing(example, penalty, loss, standardize):
    wide, places = spread_over(example.X, 2**22)
    y = np.digitize(example.y, np.quantile(example.y, [0.3, 0.6]))
    given = {"penalty": penalty, "loss": loss, "alphas": 5}
    right = taut.path(sparse.csr_array(example.X), y, standardize=standardize is True, **given)
    tracemalloc.start()
    try:
        path = taut.path(wide, y, standardize=standardize, **given)
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**22
    finally:
        tracemalloc.stop()
    coefs = sparse.csr_array(right.coefs)
    outputs = np.arange(coefs.shape[1] // len(places))
    assert path.coefs.shape == (5, len(outputs) * 2**22)
    assert path.coefs.nnz == coefs.nnz
    filled = (2**22 * outputs[:, None] + places).ravel()
    assert_allclose(path.coefs[:, filled].toarray(), coefs.toarray())
    assert_allclose(path.intercepts, right.intercepts)
    assert_allclose(path.alphas, right.alphas)


def test_a_fault_among_empty_columns_is_named_by_its_own_column(example):
    example.X[7, 4] = np.nan
    with pytest.raises(taut.InputError, match=r"X\[7, 4194303\] is NaN"):
        taut.Regressor().fit(spread_over(example.X, 2**22)[0], example.y)
