"""Many folds, many shards and narrow rows stay within the threads, files and memory at hand."""

import threading
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from test_same_model import assert_same, problem
from uneven import Uneven

import taut
from taut import parallel
from taut.selection import sampling
from taut.shards.runner import Threads
from taut.shards.slices import Sliceable
from taut.shards.values import Rowwise, mapped, rows_at


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_hundreds_of_folds():
    X, y = problem("squared")
    assert_same("squared", X, y, Uneven(X, (150, 150)), alpha=[1, 0.1], cv=300, n_jobs=2)


def test_work_that_waits_for_other_work_always_gets_its_threads():
    everyone = threading.Barrier(300, timeout=20)
    with parallel.threads(300):
        parallel.each(lambda _: everyone.wait(), range(300))


def test_small_cached_shards_hold_no_open_files():
    psutil = pytest.importorskip("psutil")
    with Threads(200, 1e6) as runner:
        before = psutil.Process().num_fds()
        held = list(mapped(np.ones, runner.given([5] * 200)).kept().each())
        assert psutil.Process().num_fds() < before + 10
        assert np.sum(held) == 1000


@pytest.mark.parametrize("given_folds", [False, True])
def test_narrow_rows_stay_within_the_budget(given_folds):
    random, rows, memory = np.random.default_rng(0), 1_000_000, 6e7
    X = random.integers(0, 255, (rows, 1), np.uint8)
    y, cv = random.random(rows) < 0.5, np.arange(rows) % 5 if given_folds else 5
    model = taut.Classifier(alpha=[10, 9], cv=cv)
    assert peak_of(lambda: model.fit(Sliceable(X, memory), y)) < memory


def test_a_share_of_the_weight_never_falls_in_a_shard_without_any():
    for seed in range(50):
        weights = np.random.default_rng(seed).random(6) * [1, 1, 0, 1, 0, 1]
        with Threads(6, 1e6) as runner:
            spread = Rowwise(runner.given([None] * 6), np.arange(7)).spread(weights)
            assert weights[rows_at(spread, np.cumsum(weights)[:-1] / weights.sum())].all()


@pytest.mark.parametrize("kind", ["array", "table", "libsvm"])
@pytest.mark.parametrize("rows", [12_000, 32_000], ids=["small enough to load", "in shards"])
def test_many_classes_stay_within_the_budget(rows, kind, tmp_path, monkeypatch):
    # The diagnostics' sample has a size of its own.
    monkeypatch.setattr(sampling, "_MOST_ROWS", 1000)
    random, memory = np.random.default_rng(0), 1.6e7
    y = random.integers(0, 100, rows)
    X = (y + random.integers(1, 9, rows))[:, None].astype(np.uint8)
    source, target = tmp_path / "rows", None
    if kind == "array":
        source, target = X, y
    elif kind == "table":
        np.savetxt(source, np.c_[X, y], "%d", ",", header="x,y", comments="")
        target = "y"
    else:
        np.savetxt(source, np.c_[y, X], "%d 1:%d")
    model = taut.Classifier(alpha=10, solver=taut.GD(iterations=2), n_jobs=2)
    whole = model.fit(X, y).coef_
    model.fit(taut.scan(source, memory), target)
    np.testing.assert_allclose(model.coef_, whole, atol=1e-9)
    assert peak_of(lambda: model.fit(taut.scan(source, memory), target)) < memory


@pytest.mark.parametrize("rows", [15_000, 25_000], ids=["small enough to load", "in shards"])
def test_a_sparse_polynomial_stays_within_the_budget(rows):
    random, memory = np.random.default_rng(0), 4e7
    columns = 15 * np.arange(20) + random.integers(0, 15, (rows, 20))
    X = sparse.csr_array((random.random(20 * rows), columns.ravel(), 20 * np.arange(rows + 1)))
    products = taut.Polynomial(2, center=False)
    y, model = random.random(rows), taut.Regressor(features=products, alpha=100, n_jobs=2)
    model.set_params(solver=taut.GD(iterations=2)).fit(taut.scan(X, memory), y)
    assert peak_of(lambda: model.fit(taut.scan(X, memory), y)) < memory
    np.testing.assert_allclose(model.coef_, model.fit(X, y).coef_, atol=1e-12)
