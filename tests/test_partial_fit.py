import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import taut


def stream(rows=6000):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 12)) * (random.random((rows, 12)) < np.linspace(1, 0.1, 12))
    score = X[:, [0, 1, 8]] @ [2, -1, 3] + random.normal(size=rows)
    X[:, 0] = 1.7e9 + 1e3 * X[:, 0]
    return X, score


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [3, 500])
@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_stream_comes_close_to_the_whole_fit(storage, size, classes, penalty):
    X, y = stream(2400)
    kind, y = (
        (taut.Classifier, np.digitize(y, [0, 2][: classes - 1]))
        if classes
        else (taut.Regressor, y + 100)
    )
    exact = kind(penalty=penalty, alpha=0.01).fit(X, y)
    model = kind(penalty=penalty, alpha=0.01, solver=taut.SGD())
    for rows in np.split(np.arange(len(X)), range(200, len(X), size)):
        model.partial_fit(storage(X[rows]), y[rows])
    assert model.score(X, y) == pytest.approx(exact.score(X, y), abs=0.012)
    assert model.model_.rows == len(X)


def test_single_rows_from_the_very_first():
    X, y = stream(1500)
    model = taut.Classifier(alpha=1e-4, solver=taut.SGD())
    for i in range(len(X)):
        model.partial_fit(X[i : i + 1], [["no", "yes"][int(y[i] > 0)]], classes=["yes", "no"])
    assert (model.predict(X) == np.where(y > 0, "yes", "no")).mean() > 0.83


def test_with_a_step_the_calls_make_one_textbook_run(example):
    options = {"penalty": "elasticnet", "alpha": 0.1, "standardize": False}
    solver = taut.SGD(1, step=0.02, shuffle=False, start=np.ones(5))
    whole = taut.Regressor(**options, solver=solver).fit(example.X, example.y + 50)
    model = taut.Regressor(**options, solver=solver)
    for rows in np.split(np.arange(200), [1, 2, 90]):
        model.partial_fit(example.X[rows], example.y[rows] + 50)
    np.testing.assert_allclose(model.coef_, whole.coef_, atol=1e-12)
    assert model.intercept_ == pytest.approx(whole.intercept_, abs=1e-12)


def test_a_new_process_goes_on_as_if_never_stopped(tmp_path):
    X, y = stream(900)
    model = taut.Classifier(penalty="elasticnet", alpha=0.01, solver=taut.SGD())
    model.partial_fit(X[:300], y[:300] > 0).partial_fit(X[300:600], y[300:600] > 0)
    model.save(tmp_path / "m")
    np.savez(tmp_path / "rest", X=X[600:], y=y[600:] > 0)
    code = "import taut, numpy; taut.load('m').partial_fit(**numpy.load('rest.npz')).save('m')"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    model.partial_fit(X[600:], y[600:] > 0)
    np.testing.assert_array_equal(taut.load(tmp_path / "m").coef_, model.coef_)


@pytest.mark.parametrize("first", ["auto", taut.SGD(5)], ids=str)
def test_it_goes_on_from_a_fit_with_its_alpha(first):
    X, y = stream()
    model = taut.Regressor(solver=first).fit(X[:5000], y[:5000])
    alpha, score = model.alpha_, model.score(X, y)
    model.set_params(solver=taut.SGD())
    for row in range(5000, 5020):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    assert model.alpha_ == alpha
    assert model.score(X, y) == pytest.approx(score, abs=0.002)


def test_a_column_may_first_vary_in_a_later_batch():
    X, y = stream()
    late = np.argsort(X[:, 8] != 0, kind="stable")[:100]
    model = taut.Regressor(alpha=1e-4, solver=taut.SGD()).partial_fit(X[late], y[late])
    assert model.coef_[8] == 0
    assert model.partial_fit(X, y).coef_[8] == pytest.approx(3, abs=0.1)


def test_a_table_keeps_its_first_encoding():
    random = np.random.default_rng(0)
    town, size = random.choice(["a", "b", "c"], 3000), random.normal(size=3000)
    table = pl.DataFrame({"town": town, "size": size, "y": 2 * size + 3 * (town == "b")})
    model = taut.Regressor(alpha=1e-5, solver=taut.SGD()).partial_fit(table[:100], "y")
    model.partial_fit(table[100:].select("y", "size", "town"), "y")
    assert model.score(table, "y") > 0.999
    with pytest.warns(taut.DataWarning, match="never saw"):
        model.partial_fit(table[:5].with_columns(town=pl.lit("d")), "y")


def test_a_failed_call_changes_nothing(example):
    X, y = example.X, example.species
    model = taut.Classifier(alpha=0.01, standardize=False, solver=taut.SGD(step=0.01))
    before = model.partial_fit(X, y).model_
    coef = model.coef_.copy()
    for arguments, message in [
        ((X[:, :4], y), "expecting 5 features"),
        ((np.where(X > 2, np.nan, X), y), "NaN"),
        ((X[:1], ["oak"]), "the classes are"),
        ((X, y, [*np.unique(y), "oak"]), "classes must stay"),
        ((X * 1e5, y), "too long"),
    ]:
        with pytest.raises(taut.InputError, match=message):
            model.partial_fit(*arguments)
        assert model.model_ is before
    np.testing.assert_array_equal(model.coef_, coef)


def test_it_exists_only_where_it_can_work():
    assert not hasattr(taut.Regressor(alpha=1.0), "partial_fit")
    assert not hasattr(taut.Regressor(solver=taut.SGD()), "partial_fit")
    assert hasattr(taut.Regressor(penalty="none", solver=taut.SGD()), "partial_fit")


def test_a_weaker_lasso_frees_the_zeros_of_a_stronger():
    X, y = stream(3000)
    model = taut.Regressor(penalty="lasso", solver=taut.SGD())
    for first in range(0, 3000, 100):
        model.set_params(alpha=10.0 if first < 1000 else 1e-3)
        model.partial_fit(X[first : first + 100], y[first : first + 100])
    exact = taut.Regressor(penalty="lasso", alpha=1e-3).fit(X, y)
    assert model.score(X, y) > exact.score(X, y) - 0.02


def test_a_constant_column_obeys_its_bounds(example):
    example.X[:, 2] = 3
    free, held = (
        taut.Regressor(alpha=0.01, solver=taut.SGD(), bounds=({2: least}, None))
        for least in (-1, 1.5)
    )
    for model in (free, held, free, held):
        model.partial_fit(example.X, example.y)
    assert held.coef_[2] == 1.5
    np.testing.assert_allclose(held.predict(example.X), free.predict(example.X), atol=1e-9)
