import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import taut
from taut import embedding
from taut.features.monomials import Monomials


def oracle(X, degree, distinct=False):
    return PolynomialFeatures(degree, interaction_only=distinct, include_bias=False).fit_transform(
        X
    )


@pytest.fixture(name="X")
def some_zeros():
    random = np.random.default_rng(0)
    return random.normal(size=(40, 7)) * (random.random((40, 7)) < 0.6)


@pytest.mark.parametrize("degree", [1, 2, 4, 9])
@pytest.mark.parametrize("distinct", [False, True])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_every_product_of_the_map_is_the_written_out_one(X, degree, distinct, storage):
    fitted, Z = taut.Polynomial(degree, distinct).fit(storage(X)), oracle(X, degree, distinct)
    made = fitted.transform(storage(X))
    assert sparse.issparse(made) == (storage is not np.asarray)
    np.testing.assert_allclose(sparse.csr_array(made).toarray(), Z, rtol=1e-13)
    products, random = fitted.columns_.features.map, np.random.default_rng(1)
    W, R = random.normal(size=(2, Z.shape[1])), random.normal(size=(2, len(X)))
    for got, expected in [
        (products.times(X, W), W @ Z.T),
        (products.transposed_times(X, R), R @ Z),
        (products.transposed_times(X, R, 2), R @ Z**2),
        (products.kernel(X[:5], X), Z[:5] @ Z.T),
    ]:
        np.testing.assert_allclose(got, expected, atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize(("inputs", "degree"), [(1, 6), (4, 4), (17, 3), (30, 2)])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_the_gram_matrix_from_its_distinct_entries(inputs, degree, storage):
    random = np.random.default_rng(0)
    X, weights, Y = random.normal(size=(50, inputs)), random.random(50), random.normal(size=(2, 50))
    products = taut.Polynomial(degree).fit(storage(X)).columns_.features.map
    shortcut, Z = products.gram_shortcut(10**6), np.column_stack([np.ones(50), oracle(X, degree)])
    gram, cross = shortcut.written_out(shortcut.sums(storage(X), weights, Y))
    np.testing.assert_allclose(gram, Z.T * weights @ Z, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(cross, Y * weights @ Z, rtol=1e-12, atol=1e-12)
    np.testing.assert_array_equal(gram, gram.T)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
@pytest.mark.parametrize("shift", [0, 1e4])
def test_a_long_fit_is_the_same_if_its_products_are_not_written_out(monkeypatch, penalty, shift):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(15_000, 4)), random.integers(0, 4, 15_000)
    y = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=len(X))
    X[:, 3] += shift
    model = taut.Regressor(features=taut.Polynomial(), penalty=penalty, alpha=[0.1, 0.01], cv=2)
    expected, errors = model.fit(X, y, sample_weight=weights).predict(X), model.cv_.mean
    monkeypatch.setattr(embedding, "SMALL_BYTES", 0)
    np.testing.assert_allclose(
        model.fit(X, y, sample_weight=weights).predict(X), expected, atol=1e-8
    )
    np.testing.assert_allclose(model.cv_.mean, errors, rtol=1e-6)


def test_names():
    names = taut.Polynomial(3).fit(np.eye(2)).get_feature_names_out(["m", "v"])
    assert names.tolist() == ["m", "v", "m^2", "m*v", "v^2", "m^3", "m^2*v", "m*v^2", "v^3"]


@pytest.mark.parametrize("distinct", [False, True])
def test_positions_past_32_bits(distinct):
    terms = Monomials(2_000_000, 3, distinct)
    factors = np.sort(np.random.default_rng(0).integers(0, terms.inputs, (3, 1000)), axis=0)
    np.testing.assert_array_equal(terms.factors(terms.positions(factors)), factors)
    last = terms.inputs - 1 - np.array([[2], [1], [0]]) * distinct
    assert terms.positions(last) == terms.size - 1 > 2**60


def test_a_lasso_names_a_product_among_billions():
    X = sparse.random_array((2000, 200_000), density=2e-5, rng=0, format="lil")
    X[:, [150_000, 199_999]] = pair = np.random.default_rng(0).normal(size=(2000, 2))
    model = taut.Regressor(features=taut.Polynomial(), penalty="lasso", alpha=0.05)
    assert list(model.fit(X, pair.prod(axis=1)).terms()) == ["x150000*x199999"]
    assert model.coef_.shape == (1, 200_000 * 200_003 // 2)


@pytest.mark.parametrize("small", [0, 1e9])
@pytest.mark.parametrize("distinct", [False, True])
def test_ridge_reports_the_users_own_terms(X, monkeypatch, small, distinct):
    monkeypatch.setattr(embedding, "SMALL_BYTES", small)
    X, y = 3 * X + np.arange(7), X[:, 0] * X[:, 1]
    model = taut.Regressor(features=taut.Polynomial(3, distinct), alpha=[1, 0.1]).fit(X, y)
    Z, at = oracle(X, 3, distinct), model.path_.alphas.tolist().index(model.alpha_)
    np.testing.assert_allclose(Z @ model.coef_ + model.intercept_, model.predict(X), atol=1e-9)
    along = Z @ model.path_.coefs[at] + model.path_.intercepts[at]
    np.testing.assert_allclose(along, model.predict(X), atol=1e-2)


@pytest.mark.parametrize("small", [0, 1e9])
@pytest.mark.parametrize(("penalty", "shift"), [("ridge", 1.7e9), ("lasso", 0)])
def test_units_are_not_part_of_the_model(X, monkeypatch, small, penalty, shift):
    monkeypatch.setattr(embedding, "SMALL_BYTES", small)
    y, other = X[:, 0] * X[:, 1], X * np.logspace(3, -3, 7) + shift * np.eye(7)[0]
    model = taut.Regressor(features=taut.Polynomial(3), penalty=penalty, alpha=0.05)
    np.testing.assert_allclose(
        model.fit(X, y).predict(X), model.fit(other, y).predict(other), atol=1e-6
    )


def test_products_of_a_timestamp_keep_their_digits(X, monkeypatch):
    X[:, 0] += 1e6
    y = X[:, 0] + X[:, 1] * X[:, 2]
    explicit = taut.Regressor(penalty="lasso", alpha=0.05).fit(oracle(X, 2), y)
    monkeypatch.setattr(embedding, "SMALL_BYTES", 0)
    model = taut.Regressor(features=taut.Polynomial(), penalty="lasso", alpha=0.05).fit(X, y)
    assert model.result_.objective == pytest.approx(explicit.result_.objective, rel=1e-6)


def test_a_path_on_products(X):
    y = X[:, 0] * X[:, 1]
    implicit, explicit = taut.path(X, y, features=taut.Polynomial()), taut.path(oracle(X, 2), y)
    np.testing.assert_allclose(implicit.coefs.toarray(), explicit.coefs.toarray(), atol=1e-9)


def test_twenty_million_columns(tmp_path):
    X = np.random.default_rng(0).normal(size=(1000, 500))
    tracemalloc.start()
    model = taut.Regressor(features=taut.Polynomial(3), alpha=1.0).fit(X, X[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e8
    np.testing.assert_allclose(model.predict(X), X[:, 0], atol=1e-3)
    assert not hasattr(model, "coef_")
    with pytest.raises(taut.InputError, match="include_rows=True"):
        model.save(tmp_path / "m")
    model.save(tmp_path / "m", include_rows=True)
    np.testing.assert_array_equal(taut.load(tmp_path / "m").predict(X[:3]), model.predict(X[:3]))
    with pytest.raises(taut.InputError, match=r"21,084,250 features would take 168\.7 GB"):
        taut.Polynomial(3).fit_transform(X)
    with pytest.raises(taut.InputError, match="16,777,216 columns would fit"):
        model.set_params(penalty="lasso").fit(X, X[:, 0])


@pytest.mark.parametrize(
    ("scale", "degree", "message"), [(1e200, 2, "overflow"), (np.nan, 2, r"X\[0, 0\] is NaN")]
)
def test_values_that_cannot_be_multiplied(X, scale, degree, message):
    with pytest.raises(taut.InputError, match=message):
        taut.Regressor(features=taut.Polynomial(degree), penalty="lasso").fit(
            (X + 1) * scale, X[:, 0]
        )


@parametrize_with_checks([taut.Polynomial(), taut.RandomFeatures(5), taut.chain(taut.Polynomial())])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
