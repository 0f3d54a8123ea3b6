import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import taut

STORAGES = {
    "rows": np.array,
    "columns": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
}


@pytest.fixture(params=STORAGES)
def storage(request):
    return STORAGES[request.param]


@pytest.fixture(params=[1, 2], ids=["one target", "two targets"])
def model(request, example):
    y = np.c_[example.y, -example.y][:, : request.param]
    return taut.Regressor(penalty="lasso", alpha=0.5).fit(example.X, y)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32, bool])
@pytest.mark.parametrize("rows", [1, 60_000])
def test_every_storage_predicts_in_float64(model, storage, dtype, rows):
    X = (np.random.default_rng(0).normal(size=(rows, 5)) * 10).astype(dtype)
    expected = X.astype(np.float64) @ model.coef_.T + model.intercept_
    assert_allclose(model.predict(storage(X)), expected, atol=1e-12, strict=True)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_value_is_found_under_a_zero_coefficient(example, model, storage, value, word):
    assert not model.coef_[:, 2].any()
    example.X[[40, 90], 2] = value
    with pytest.raises(taut.InputError, match=rf"X\[40, 2\] is {word}"):
        model.predict(storage(example.X))


def test_overflow_is_an_error(model):
    with pytest.raises(taut.InputError, match="row 1 of X overflows"):
        model.predict([[0] * 5, [1e308, 0, 0, 0, 0]])


def test_the_wrong_width_is_an_error(example, model):
    with pytest.raises(taut.InputError, match="X has 4 features, but Regressor is expecting 5"):
        model.predict(example.X[:, :4])


@pytest.mark.parametrize("name", ["rows", "columns", "strided", "csr", "csc"])
def test_a_large_float32_matrix_is_not_converted_whole(name):
    random = np.random.default_rng(0)
    model = taut.Regressor(alpha=1.0).fit(random.random((20, 100)), random.random(20))
    cells = np.ones((40_000, 100), np.float32)
    X = STORAGES[name](cells)
    tracemalloc.start()
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cells.nbytes / 2


def test_extreme_scores_give_finite_probabilities(example):
    model = taut.Classifier(alpha=0.01).fit(example.X, example.species)
    X = example.X * 1e6
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(model.predict_log_proba(X)).all()


def test_leaving_out_the_offsets_that_training_had_is_warned_of(example):
    X, y = example.X, example.y
    model = taut.Regressor(alpha=0.1).fit(X, y, offset=X[:, 0])
    with warnings.catch_warnings(action="error"):
        at_zero = model.predict(X, offset=0)
    with pytest.warns(taut.DataWarning, match="fitted with offsets") as caught:
        assert (model.predict(X) == at_zero).all()
    assert caught[0].filename == __file__
    with pytest.warns(taut.DataWarning, match="fitted with offsets"):
        model.score(X, y)
