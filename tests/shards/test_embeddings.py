"""Embeddings learn from shards what they learn in memory, and give the same model."""

import pickle
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from uneven import Uneven

import taut
from taut import embedding
from taut.features import base, counted, ngrams, on_shards
from taut.features.base import Context
from taut.features.by_column import resolved
from taut.features.composition import OnColumns, SideBySide, as_embedding
from taut.features.ngram_counts import Hashing
from taut.features.sources import Mixed
from taut.features.texts import Texts
from taut.shards.checkpoint import Checkpoint
from taut.shards.slices import Sliceable
from taut.shards.values import ShardedRows

ROWS = 300
WEIGHTS = np.random.default_rng(2).integers(0, 4, ROWS) * (np.arange(ROWS) >= 9) * 1.0


@contextmanager
def sharded(X):
    with Uneven(X).opened() as o:
        yield ShardedRows(o.rows, o.edges, o.width, holds_text=o.holds_text)


def data(kind):
    """Sorted by target, so that no shard is typical."""
    random = np.random.default_rng(0)
    if kind == "text":
        picks = random.zipf(1.4, (ROWS, 8)) % 90
        X = np.array([" ".join(f"w{word}x" for word in row) for row in picks], object)
        X[::50] = ""
        eta = 2.0 * np.array([("w2x" in d) - ("w3x" in d) for d in X])
    elif kind == "images":
        X = random.integers(0, 200, (ROWS, 144)).astype(np.uint8)
        eta = 2.0 * (random.random(ROWS) < 0.5)
        X[eta > 0, ::2] //= 2
    else:
        X = random.normal(size=(ROWS, 4 if kind == "numbers" else 30))
        X *= random.random(X.shape) < (1 if kind == "numbers" else 0.04)
        eta = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3:].sum(axis=1)
    y = eta + 0.5 * random.normal(size=ROWS)
    X, y = X[np.argsort(y)], np.sort(y)
    return X.tolist() if kind == "text" else sparse.csr_array(X) if kind == "sparse" else X, y


PATCHES = taut.Patches((12, 12), size=3, references=4, regions=2, stride=3)
CASES = {
    "polynomial": ("numbers", taut.Polynomial(2)),
    "sparse polynomial": ("sparse", taut.Polynomial(2)),
    "polynomial of counts": ("counts", taut.Polynomial(2)),
    "random": ("numbers", taut.RandomFeatures(12, "cos")),
    "random of sparse": ("sparse", taut.RandomFeatures(12)),
    "random of images": ("images", taut.RandomFeatures(12)),
    "patches": ("images", PATCHES),
    "words": ("text", taut.Ngrams()),
    "words and characters": ("text", [taut.Ngrams(1, bits=32), taut.Ngrams(None, 3, idf=False)]),
    "side by side": ("numbers", [None, taut.RandomFeatures(6)]),
    "chain": ("numbers", taut.chain(taut.RandomFeatures(3, "cos"), taut.Polynomial(2))),
    "chain of text": ("text", taut.chain(taut.Ngrams(1, bits=8), taut.RandomFeatures(12))),
    "by column": ("numbers", {(0, 1): taut.Polynomial(2), 2: taut.RandomFeatures(3, "cos")}),
}


def assert_alike(left, right):
    assert type(left) is type(right)
    if is_dataclass(left):
        for field in fields(left):
            assert_alike(getattr(left, field.name), getattr(right, field.name))
    elif isinstance(left, tuple):
        for pair in zip(left, right, strict=True):
            assert_alike(*pair)
    elif isinstance(left, np.ndarray | float):
        np.testing.assert_allclose(left, right, rtol=1e-7, atol=1e-9)
    else:
        assert left == right


def assert_same_map(unlearnt, X, context):
    with sharded(X) as rows:
        learnt = unlearnt.learn(rows, replace(context, weights=rows.spread(context.weights)))
    assert_alike(learnt, unlearnt.learn(Texts(X) if isinstance(X, list) else X, context))


def assert_same_model(kind, X, y, shards=None, given=None, **options):
    memory, files = (
        kind(tol=1e-7, **options).fit(rows, y, **given or {}) for rows in (X, shards or Uneven(X))
    )
    assert files.alpha_ == pytest.approx(memory.alpha_, rel=1e-6)
    if memory.cv_ is not None:
        np.testing.assert_allclose(files.cv_.mean, memory.cv_.mean, rtol=1e-3)
    predict = "predict" if kind is taut.Regressor else "decision_function"
    np.testing.assert_allclose(getattr(files, predict)(X), getattr(memory, predict)(X), atol=2e-3)
    return files


@pytest.mark.parametrize("is_smooth", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_same_map_is_learnt(case, is_smooth):
    kind, features = CASES[case]
    context = Context(WEIGHTS, is_smooth=is_smooth, is_counts=kind == "counts")
    assert_same_map(resolved(features, 4, None), data(kind)[0], context)


def test_the_same_map_is_learnt_from_text_beside_numbers():
    X = Mixed(data("numbers")[0], {"note": Texts(data("text")[0])})
    parts = [
        OnColumns(taut.Ngrams(), np.arange(0), "note"),
        OnColumns(taut.Polynomial(2), np.arange(2)),
        OnColumns(as_embedding(None), np.arange(2, 4)),
    ]
    assert_same_map(SideBySide(parts), X, Context(WEIGHTS, is_smooth=True))
    with sharded(X) as rows:
        some = rows[np.array([250, 3, 200])]
    np.testing.assert_array_equal(some.numbers, X.numbers[[250, 3, 200]])
    assert some.texts["note"].documents == X.texts["note"][[250, 3, 200]].documents


@pytest.mark.parametrize(("loss", "penalty"), [("squared", "lasso"), ("logistic", "ridge")])
@pytest.mark.parametrize("case", CASES)
def test_the_same_model_and_alpha_with_weights(case, loss, penalty):
    (X, y), features = data(CASES[case][0]), CASES[case][1]
    kind, y = (taut.Regressor, y) if loss == "squared" else (taut.Classifier, y > 0.5)
    options = {"features": features, "penalty": penalty, "alpha": [0.1, 0.02], "cv": 2}
    assert_same_model(kind, X, y, given={"sample_weight": WEIGHTS}, **options)


@pytest.mark.parametrize(("loss", "penalty"), [("squared", "ridge"), ("logistic", "lasso")])
@pytest.mark.parametrize("case", ["polynomial", "random", "chain of text", "by column"])
def test_features_that_are_made_in_each_pass(monkeypatch, case, loss, penalty):
    monkeypatch.setattr(embedding, "SMALL_BYTES", 0)
    monkeypatch.setattr(embedding, "KEPT_BYTES", 0)
    (X, y), features = data(CASES[case][0]), CASES[case][1]
    kind, y = (taut.Regressor, y) if loss == "squared" else (taut.Classifier, y > 0.5)
    alpha = "cv" if loss == "squared" else 0.01
    assert_same_model(kind, X, y, features=features, penalty=penalty, alpha=alpha, cv=2)


@pytest.mark.parametrize("case", ["random", "sparse polynomial", "words and characters"])
def test_a_large_output_is_made_in_blocks_and_joined_on_disk(monkeypatch, case):
    monkeypatch.setattr(on_shards, "_MOST_AT_ONCE", 200)
    monkeypatch.setattr(counted, "_CHARACTERS_AT_ONCE", 900)
    (X, y), features = data(CASES[case][0]), CASES[case][1]
    assert_same_model(taut.Regressor, X, y, Uneven(X, memory=1e5), features=features, alpha=0.05)


def test_the_size_limit_is_for_each_shard(monkeypatch):
    X, y = data("text")
    model = taut.Regressor(features=taut.Ngrams(), alpha=0.1)
    expected = model.fit(X, y).predict(X)
    with monkeypatch.context() as patch:
        patch.setattr(base, "MOST_BYTES", 20_000)
        with pytest.raises(taut.InputError, match=r"one block of 193 rows.*lower memory"):
            model.fit(Uneven(X), y)
        model.fit(Uneven(X, sizes=(50,) * 6), y)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-3)


def test_text_is_hashed_once_and_named_from_its_first_rows(monkeypatch):
    X, y = data("text")
    hashed, count = [], Hashing.count
    monkeypatch.setattr(ngrams, "_FIRST_ROWS", 100)
    monkeypatch.setattr(
        Hashing, "count", lambda h, docs: hashed.append(len(docs)) or count(h, docs)
    )
    model = taut.Regressor(features=taut.Ngrams(1), penalty="lasso", alpha=[0.1, 0.05], cv=3)
    model.fit(Sliceable(X, memory=2e5), y)
    assert sum(hashed) == ROWS + 100
    assert "w3x" in str(model.summary())


def test_ngrams_that_only_the_last_shard_holds_are_named_and_saved(monkeypatch, tmp_path):
    monkeypatch.setattr(ngrams, "_FIRST_ROWS", 10)
    X, y = data("text")
    X[-5:], y[-5:] = ["jackpot"] * 5, 30
    model = taut.Regressor(features=taut.Ngrams(1), alpha=0.01).fit(Uneven(X), y)
    model.save(tmp_path / "model.taut")
    loaded = taut.load(tmp_path / "model.taut")
    assert "jackpot" in str(loaded.summary())
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("case", ["polynomial", "random", "words"])
def test_sgd(monkeypatch, case):
    monkeypatch.setattr(embedding, "SMALL_BYTES", 0)
    (X, y), features = data(CASES[case][0]), CASES[case][1]
    exact = taut.Classifier(features=features, alpha=0.01).fit(X, y > 0.5)
    model = taut.Classifier(features=features, alpha=0.01, solver=taut.SGD(epochs=30))
    objective = model.fit(Uneven(X), y > 0.5).result_.objective
    assert objective == pytest.approx(exact.result_.objective, rel=0.01)


@pytest.mark.parametrize("case", ["by column", "words"])
def test_a_checkpoint_resumes_without_repeating_its_passes(monkeypatch, tmp_path, case):
    (X, y), features = data(CASES[case][0]), CASES[case][1]
    model, file = taut.Classifier(features=features, alpha=[0.1, 0.01], cv=2), tmp_path / "fit"
    keys, record, most = [], Checkpoint.record, np.inf

    def recording(self, key, *rest):
        if len(keys) >= most:
            raise InterruptedError
        keys.append(key)
        record(self, key, *rest)

    monkeypatch.setattr(Checkpoint, "record", recording)
    expected = model.fit(X, y > 0.5, checkpoint=file).decision_function(X)
    total, most = len(keys), len(keys) // 2
    keys.clear()
    with pytest.raises(InterruptedError):
        model.fit(X, y > 0.5, checkpoint=file)
    most = np.inf
    model.fit(X, y > 0.5, checkpoint=file)
    assert len(keys) <= total
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-9)


def test_a_map_pickles_alike_once_it_has_been_used():
    X = data("numbers")[0]
    learnt = taut.Polynomial(2).learn(X, Context(WEIGHTS))
    before = pickle.dumps(learnt)
    learnt.apply(X)
    assert pickle.dumps(learnt) == before


def test_the_kernel_form_is_refused_with_advice():
    X, y = data("images")
    with pytest.raises(taut.InputError, match="raise the memory budget"):
        taut.Regressor(features=taut.Polynomial(4), alpha=1.0).fit(Uneven(X), y)


def test_input_of_the_wrong_kind_is_refused():
    (X, y), (documents, _) = data("numbers"), data("text")
    with pytest.raises(taut.InputError, match="Ngrams takes one column of text"):
        taut.Regressor(features=taut.Ngrams()).fit(Uneven(X), y)
    with pytest.raises(taut.InputError, match="Polynomial takes numbers"):
        taut.Regressor(features=[taut.Ngrams(), taut.Polynomial()]).fit(Uneven(documents), y)


def test_a_transformer_refuses_rows_that_are_not_in_memory():
    X = data("numbers")[0]
    fitted = taut.Polynomial().fit(X)
    for method in (fitted.fit, fitted.transform, fitted.fit_transform):
        with pytest.raises(taut.InputError, match="Pass it as features= to a model"):
            method(Uneven(X))


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_table_with_text_and_gaps(penalty):
    documents, y = data("text")
    size = y + np.random.default_rng(3).normal(size=ROWS)
    size[::7] = np.nan
    table = pl.DataFrame({"size": size, "note": documents, "kind": list("abc") * 100})
    features = {"note": taut.Ngrams(1), "size": taut.Polynomial(2)}
    options = {"features": features, "penalty": penalty, "alpha": [0.03, 0.01], "cv": 3}
    model = assert_same_model(taut.Regressor, table, y, Sliceable(table, memory=1e5), **options)
    assert "note: w3x" in model.get_feature_names_out()
