"""One contract for every embedding: a fit through it is the fit on its written-out features."""

import pickle
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import taut
from taut import embedding
from taut.features.learnt import occupied_by

ROWS = 90
WORDS = ["red", "green", "blue", "fish", "bird", "über", "cat", "dog", "sun", "rain"]


def numbers(columns, density=1.0):
    random = np.random.default_rng(0)
    X = (random.normal(size=(ROWS, columns)) + 0.5) * (random.random((ROWS, columns)) < density)
    return X, X[:, 0] * X[:, 1] + X[:, 2] + 0.5 * random.normal(size=ROWS)


def texts():
    random = np.random.default_rng(0)
    rows = [" ".join(random.choice(WORDS, random.integers(0, 9))) for _ in range(ROWS)]
    return rows, np.array([t.count("cat") - t.count("sun") for t in rows]) + random.normal(
        size=ROWS
    )


def stored_sparse(columns, density):
    X, y = numbers(columns, density)
    return sparse.csr_array(X), y


# The embedding, its data, and whether its columns are standardised.
CASES = {
    "products": (taut.Polynomial(3, center=False), numbers(4), True),
    "centred": (taut.Polynomial(2, center=True), numbers(5), False),
    "wide centred": (taut.Polynomial(3, center=True), numbers(9), False),
    "interactions": (taut.Polynomial(3, True, center=True), numbers(10), False),
    "sparse products": (taut.Polynomial(2, center=False), stored_sparse(20, 0.2), True),
    "sparse centred": (taut.Polynomial(2, center=True), stored_sparse(15, 0.3), False),
    "random": (taut.RandomFeatures(30), numbers(5), False),
    "wide random": (taut.RandomFeatures(150, "cos"), stored_sparse(5, 0.6), False),
    "patches": (taut.Patches((6, 6), size=3, references=4), numbers(36), None),
    "words": (taut.Ngrams(bits=10), texts(), False),
    "chain": (taut.chain(taut.RandomFeatures(6), taut.Polynomial(center=True)), numbers(5), False),
}
LOSSES = ["squared", "logistic", "softmax"]


@pytest.fixture
def never_written_out(monkeypatch):
    monkeypatch.setattr(embedding, "SMALL_BYTES", 0)
    monkeypatch.setattr(embedding, "KEPT_BYTES", 0)


def estimator(loss, y, **options):
    if loss == "squared":
        return taut.Regressor(**options), y
    cuts = np.quantile(y, [0.5] if loss == "logistic" else [0.33, 0.67])
    return taut.Classifier(**options), np.digitize(y, cuts)


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def written_out(case, weights=None):
    features, (X, _), standardize = CASES[case]
    fitted = clone(features).fit(X, sample_weight=weights)
    if standardize is None:
        standardize = not fitted.columns_.features.map.own_scale(np.zeros(1, int))[0]
    return fitted.transform(X), standardize


@pytest.mark.usefixtures("never_written_out")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", ["ridge", "lasso", "elasticnet"])
def test_the_implicit_fit_is_the_explicit_one(case, loss, penalty):
    features, (X, y), _ = CASES[case]
    weights = np.random.default_rng(1).integers(0, 3, ROWS)
    Z, standardize = written_out(case, weights)
    model, y = estimator(loss, y, penalty=penalty, alpha=0.02, tol=1e-9)
    explicit = clone(model).set_params(standardize=standardize).fit(Z, y, weights)
    model.set_params(features=features).fit(X, y, weights)
    assert model.result_.objective == pytest.approx(explicit.result_.objective, rel=1e-7)
    counted = weights > 0
    np.testing.assert_allclose(outputs(model, X)[counted], outputs(explicit, Z)[counted], atol=2e-4)
    assert model.coef_.shape == explicit.coef_.shape


@pytest.mark.usefixtures("never_written_out")
@pytest.mark.parametrize("case", ["products", "centred", "random", "chain"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_without_a_penalty(case, loss):
    features, (X, y), _ = CASES[case]
    Z, _ = written_out(case)
    model, y = estimator(loss, y, penalty="none")
    if loss == "logistic":
        X, Z, y = np.vstack([X, X]), np.vstack([Z, Z]), np.append(y, 1 - y)
    weights = np.repeat([3, 1], ROWS)[: len(y)]
    explicit = clone(model).fit(Z, y, weights)
    model.set_params(features=features).fit(X, y, weights)
    np.testing.assert_allclose(outputs(model, X), outputs(explicit, Z), atol=1e-4)


@pytest.mark.parametrize("is_implicit", [False, True])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_each_fold_learns_its_own_embedding(request, is_implicit, case, penalty):
    if is_implicit:
        request.getfixturevalue("never_written_out")
    features, (X, y), _ = CASES[case]
    folds, alphas, losses = np.arange(ROWS) % 3, [0.3, 0.03], np.zeros(2)
    model = taut.Regressor(features=features, penalty=penalty, alpha=alphas, cv=folds, tol=1e-9)
    X = np.array(X) if isinstance(X, list) else X
    for fold in range(3):
        for at, alpha in enumerate(alphas):
            own = clone(model).set_params(alpha=alpha).fit(X[folds != fold], y[folds != fold])
            losses[at] += np.mean((own.predict(X[folds == fold]) - y[folds == fold]) ** 2) / 6
    np.testing.assert_allclose(model.fit(X, y).cv_.mean, losses, rtol=2e-4)


@pytest.mark.usefixtures("never_written_out")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("solver", [taut.SGD(), taut.GD()], ids=repr)
def test_first_order_solvers(case, solver):
    features, (X, y), _ = CASES[case]
    model, y = estimator("logistic", y, features=features, alpha=0.05)
    exact = clone(model).fit(X, y).result_.objective
    assert model.set_params(solver=solver).fit(X, y).result_.objective == pytest.approx(exact, 1e-5)


@pytest.mark.parametrize("case", CASES)
def test_save_load_pickle_and_go_on(case, tmp_path):
    features, (X, y), _ = CASES[case]
    model = taut.Regressor(features=features, alpha=0.01, solver=taut.SGD(3)).fit(X[:10], y[:10])
    model.save(tmp_path / "m")
    loaded = taut.load(tmp_path / "m")
    assert repr(loaded) == repr(model)
    assert loaded.summary() == model.summary()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    before = model.score(X, y)
    for _ in range(5):
        model.partial_fit(X, y), loaded.partial_fit(X, y)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert model.score(X, y) > before


@pytest.mark.parametrize("case", CASES)
def test_as_a_step_of_a_pipeline(case):
    features, (X, y), _ = CASES[case]
    pipeline = make_pipeline(clone(features), taut.Regressor(alpha=0.1)).fit(X, y)
    names = pipeline[0].get_feature_names_out()
    assert len(names) == len(set(names)) == pipeline[0].transform(X).shape[1]
    assert pipeline.score(X, y) > 0


@pytest.mark.parametrize("is_implicit", [False, True])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_side_by_side(request, is_implicit, penalty):
    if is_implicit:
        request.getfixturevalue("never_written_out")
    X, y = numbers(12)
    parts = [taut.Polynomial(center=True), taut.RandomFeatures(40, random_state=3)]
    Z = np.hstack([clone(part).fit_transform(X) for part in parts])
    explicit = taut.Regressor(penalty=penalty, alpha=0.05, standardize=False).fit(Z, y)
    model = taut.Regressor(features=parts, penalty=penalty, alpha=0.05).fit(X, y)
    np.testing.assert_allclose(model.predict(X), explicit.predict(Z), atol=1e-7)


def test_like_embeddings_side_by_side_draw_apart():
    X, _ = numbers(3)
    Z = taut.chain([taut.RandomFeatures(4), taut.RandomFeatures(4)]).fit_transform(X)
    assert not np.allclose(Z[:, :4], Z[:, 4:])


@pytest.fixture
def table():
    random, rows = np.random.default_rng(0), 600
    mass, speed, height = random.uniform(1, 3, (3, rows))
    note = [" ".join(random.choice(WORDS, 4)) for _ in range(rows)]
    town = random.choice(["ely", "rye"], rows)
    y = mass * speed**2 / 2 + height + (town == "rye") + 2 * np.char.count(note, "cat").clip(0, 1)
    height[:5], note[5] = np.nan, None
    columns = {"mass": mass, "note": note, "speed": speed, "town": town, "height": height}
    return pl.DataFrame(columns | {"y": y + 0.01 * random.normal(size=rows)})


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_table_mixes_embeddings_and_plain_columns(table, penalty, tmp_path):
    features = {"note": taut.Ngrams(words=1), ("mass", "speed"): taut.Polynomial(3)}
    model = taut.Regressor(features=features, penalty=penalty).fit(table, "y")
    assert model.score(table, "y") > 0.99
    terms = model.terms()
    assert terms["mass*speed^2"] == pytest.approx(0.5, abs=0.15)
    assert terms["height"] == pytest.approx(1, abs=0.1)
    assert terms["note: cat"] > 1
    model.save(tmp_path / "m")
    turned = table.select(reversed(table.columns))
    np.testing.assert_array_equal(taut.load(tmp_path / "m").predict(turned), model.predict(table))


def test_one_column_of_text_in_any_container(table):
    y, notes = table["y"], table["note"]
    models = [
        taut.Regressor(features=taut.Ngrams(), alpha=0.01).fit(X, y)
        for X in (notes.to_list(), notes, table.select("note"))
    ]
    for model in models:
        for X in notes.to_list(), table.select("note"):
            np.testing.assert_allclose(model.predict(X), models[0].predict(notes), atol=1e-9)


def test_a_billion_buckets_store_only_the_occupied():
    X, y = texts()
    model = taut.Regressor(features=taut.Ngrams(bits=30), penalty="lasso").fit(X, y)
    assert sparse.issparse(model.coef_)
    assert model.coef_.shape == (1, 2**30)
    assert model.path_.coefs.shape[1] == 2**30
    Z = taut.Ngrams(bits=30).fit(X).transform(["a cat in the sun", ""])
    eta = [row.multiply(model.coef_).sum() + model.intercept_ for row in (Z[[0]], Z[[1]])]
    np.testing.assert_allclose(model.predict(["a cat in the sun", ""]), eta)


def test_a_search_reaches_the_embedding():
    X, y = numbers(3)
    model = taut.Regressor(features=taut.Polynomial(), alpha=0.01)
    assert GridSearchCV(model, {"features__degree": [1, 2]}).fit(X, y).best_params_ == {
        "features__degree": 2
    }


def test_a_users_function_fits_but_is_not_saved(tmp_path):
    model = taut.Regressor(features=taut.RandomFeatures(20, np.tanh)).fit(*numbers(3))
    with pytest.raises(taut.InputError, match="your function tanh"):
        model.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("poly", "features must be an embedding"),
        (taut.Polynomial, "Call it"),
        ({"masse": taut.Polynomial()}, "Did you mean 'mass'"),
        (taut.Ngrams(), "Say which holds the text"),
        ({"note": taut.Polynomial()}, "gives features no numbers"),
        (taut.Polynomial(0), "degree must be"),
        (taut.chain(), "at least one"),
    ],
    ids=str,
)
def test_bad_features(table, features, message):
    with pytest.raises(taut.InputError, match=message):
        taut.Regressor(features=features).fit(table, "y")


def test_text_and_numbers_are_not_confused():
    with pytest.raises(taut.InputError, match="takes numbers"):
        taut.Regressor(features=taut.Polynomial()).fit(*texts())
    with pytest.raises(taut.InputError, match="fitted on text"):
        taut.Regressor(features=taut.Ngrams(), alpha=1).fit(*texts()).predict(np.ones((2, 1)))


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_largest_of_many_effects_are_named(outputs):
    random = np.random.default_rng(0)
    coef, spread = random.standard_normal((outputs, 40_000)), random.random(40_000)
    named = embedding._worth_naming(SimpleNamespace(coef=coef, spread=spread))
    largest = np.argsort(np.abs(coef).max(axis=0) * spread)[-300:]
    assert named.tolist() == sorted(largest)


@pytest.mark.parametrize("filled", [400, 600])
def test_unoccupied_columns_are_dropped_if_they_are_most(filled):
    columns = np.append(np.zeros(200_000, int), np.arange(filled))
    made = sparse.csr_array(
        (columns + 1.0, columns, np.arange(len(columns) + 1)), (len(columns), 1000)
    )
    occupied = occupied_by(made)
    assert occupied is None if filled > 500 else occupied.tolist() == [*range(filled)]
