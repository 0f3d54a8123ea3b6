import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group

from taut.errors import InputError
from taut.features import cosine_kernel
from taut.features import random as module
from taut.features.base import Context
from taut.features.random import RandomFeatures

TWINS = {
    "relu": lambda z: np.maximum(z, 0),
    "cos": np.cos,
    "square": lambda z: z**2,
    "abs": np.abs,
    "sqrt_abs": lambda z: np.abs(z) ** 0.5,
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    np.tanh: np.tanh,
}


class Lazy:
    def __init__(self, X):
        self.shape, self._X = X.shape, X

    def __getitem__(self, rows):
        return self._X[rows]


def table(rows=60, columns=5):
    """Correlated columns, each with its own mean."""
    random = np.random.default_rng(0)
    factors = random.normal(size=(rows, 3)) @ random.normal(size=(3, columns))
    return factors + 0.2 * random.normal(size=(rows, columns)) + random.normal(size=columns)


def learn(X, n_features=40, *, weights=None, **options):
    weights = np.ones(X.shape[0]) if weights is None else weights
    return RandomFeatures(n_features, **options).learn(X, Context(weights))


def embed(X, n_features=40, **options):
    return learn(X, n_features, **options).apply(X)


@pytest.mark.parametrize("activation", TWINS)
def test_features_are_the_activation_of_a_projection(activation):
    X = table()
    found = learn(X, activation=activation)
    z = ((X - found.origin) * found.scale) @ found.directions + found.bias
    assert_allclose(found.apply(X), TWINS[activation](z), atol=1e-12)


def test_other_spellings_are_accepted():
    found = [learn(table(), activation=name).activation for name in ("Cosine", "absolute", "sqrt")]
    assert found == ["cos", "abs", "sqrt_abs"]


@pytest.mark.parametrize(("standardize", "bandwidth"), [(True, 1), (False, 1), (True, 0.5)])
def test_cosines_approach_the_gaussian_kernel(standardize, bandwidth):
    X = table(30) * [1, 2, 3, 4, 5]
    F = embed(X, 40_000, activation="cos", standardize=standardize, bandwidth=bandwidth)
    Z = X / X.std(axis=0) if standardize else X
    kernel = np.exp(-cdist(Z, Z, "sqeuclidean") / (2 * bandwidth**2 * Z.var(axis=0).sum()))
    assert_allclose(2 * F @ F.T / F.shape[1], kernel, atol=0.03)


@pytest.mark.parametrize("columns", [5, 150])
def test_one_shared_scale_is_rotation_invariant(columns):
    X = table(80, columns) * np.geomspace(0.01, 10, columns)
    turned = X @ ortho_group.rvs(columns, random_state=0)
    F, G = (embed(each, 40_000, standardize=False) for each in (X, turned))
    assert np.linalg.norm(F @ F.T - G @ G.T) < 0.03 * np.linalg.norm(F @ F.T)


def test_standardising_follows_the_context_and_spares_columns_with_their_own_scale():
    X, weights = table(), np.ones(60)
    assert np.ptp(RandomFeatures(3).learn(X, Context(weights, standardize=False)).scale) == 0
    scale = RandomFeatures(3).learn(X, Context(weights, own_scale=np.arange(5) < 2)).scale
    assert_allclose(scale / scale[0], [1, 1, *1 / X.std(axis=0)[2:]])


def test_relu_leans_on_the_leading_axes_only_where_the_rest_is_faint():
    X = table(2000, 300)
    noise = np.random.default_rng(1).normal(size=X.shape)
    assert_array_equal(learn(noise).directions, learn(noise, activation="abs").directions)
    found, plain = learn(X, 2000), learn(X, 2000, activation="abs")
    assert 0.15 < np.linalg.norm(found.directions) / np.linalg.norm(plain.directions) < 0.9
    assert_allclose(((X * found.scale) @ found.directions).var(axis=0).mean(), 1, rtol=0.1)


def test_relu_does_not_inflate_a_wide_input_column_that_seldom_moves():
    X = table(500, 150)
    X[:, 0] = np.arange(500) % 100 == 0
    spreads = learn(X).scale * X.std(axis=0)
    assert_allclose(spreads[0] / np.median(spreads), 0.25)


@pytest.mark.parametrize("columns", [5, 150])
def test_units_do_not_matter(columns):
    X = table(60, columns)
    assert_allclose(embed(X * np.geomspace(1e-6, 1e6, columns) + 3), embed(X), atol=1e-7)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_timestamp_keeps_its_digits(store):
    X = np.round(table() * 4)
    assert_allclose(embed(store(X + np.eye(5)[0] * 1e12)), embed(X), atol=1e-4)
    found = learn(X + np.eye(5)[0] * 1e12)
    step = found.apply(store(X + np.eye(5)[0] * 1e12))
    assert_allclose(step, replace(found, origin=found.origin - np.eye(5)[0] * 1e12).apply(X))


@pytest.mark.parametrize("columns", [5, 150])
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array, Lazy])
def test_storage_does_not_matter(store, columns):
    X = (table(60, columns) * 20).clip(0, 255).astype(np.uint8)
    X.flags.writeable = False
    assert_allclose(embed(store(X)), embed(X.astype(float)), atol=1e-9)


@pytest.mark.parametrize("columns", [5, 150])
def test_weights_are_repeated_rows(columns):
    X, weights = table(60, columns), np.arange(60) % 4
    repeated = learn(np.repeat(X, weights, axis=0))
    spoilt = np.where(weights[:, None], X, 1e9)
    assert_allclose(learn(spoilt, weights=weights * 1.0).apply(X), repeated.apply(X), atol=1e-9)


@pytest.mark.parametrize("standardize", [True, False])
def test_constant_input_gives_constant_features(standardize):
    F = embed(np.full((9, 150), 0.1), standardize=standardize)
    assert_allclose(F, np.tile(F[0], (9, 1)), equal_nan=False)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("columns", [slice(None), slice(3, 30), np.array([7, 2]), np.arange(0)])
def test_blocks_and_chosen_columns_agree_with_the_whole(store, columns, monkeypatch):
    X = table()
    found, whole = learn(X), embed(X)
    monkeypatch.setattr(module, "BLOCK_ENTRIES", 12)
    assert_allclose(found.apply(store(X), columns), whole[:, columns], atol=1e-12)
    assert found.apply(store(X[:0])).shape == (0, 40)


def test_sparse_input_stays_sparse():
    X = sparse.random_array((5000, 20_000), density=1e-4, format="csr", rng=0)
    tracemalloc.start()
    embed(X, 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize("state", [None, 3, np.random.default_rng(3), np.random.RandomState(3)])
def test_every_fold_has_the_same_draws(state):
    X = table()
    first, second = (learn(part, random_state=state).directions for part in (X[:30], X[30:]))
    assert_array_equal(first, second)
    other = RandomFeatures(40, random_state=state).learn(X, Context(np.ones(60), seed=(1,)))
    assert np.array_equal(other.directions, first) == (state is not None)


def test_draws_differ_from_data_simulated_with_the_same_seed():
    X = np.random.default_rng(0).standard_normal((5, 5))
    assert not np.isin(learn(X, random_state=0).directions, X).any()


@pytest.mark.parametrize("activation", ["relu", np.nan_to_num])
def test_a_missing_value_reaches_the_result(activation):
    X = table()
    found = learn(X, activation=activation)
    X[1, 2] = np.nan
    assert np.flatnonzero(np.isnan(found.apply(X)).all(axis=1)).tolist() == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_features": 0}, "n_features must be a whole number"),
        ({"n_features": 10**12}, "At most 16,777,216 features would fit"),
        ({"n_features": 2**24 + 1}, "at most 16,777,216"),
        ({"activation": "rellu"}, "Did you mean 'relu'"),
        ({"activation": None}, "or a function of an array"),
        ({"bandwidth": 0}, "bandwidth must be a number above 0"),
        ({"standardize": "yes"}, "standardize must be True, False or None"),
        ({"random_state": -1}, "random_state must be"),
        ({"activation": np.log}, "'log' must return finite numbers"),
        ({"activation": np.sum}, "'sum' must keep the shape"),
        ({"activation": lambda z: None}, "real numbers; it returned None"),
        ({"activation": lambda z: z * 1j}, "real numbers"),
        ({"activation": lambda z: max(z, 0)}, "must work on each entry"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        embed(table(), **options)


@pytest.mark.parametrize("damage", [{"bias": np.ones(3)}, {"scale": None}, {"activation": "x"}])
def test_a_damaged_map_is_refused(damage):
    with pytest.raises(ValueError, match=r"random features|no activation"):
        replace(learn(table()), **damage)


def test_importing_loads_nothing_heavy():
    code = "import sys, taut.features.random, taut.features.patches; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "scipy", "sklearn"} & set(loaded)


@pytest.mark.parametrize("size", [1e-9, 1, 30, 1e6])
def test_compiled_cosines_are_numpy_s_to_the_rounding_of_their_angles(size):
    angles = np.append(
        np.random.default_rng(0).normal(size=5001) * size, np.arange(-8, 9) * np.pi / 2
    )
    found = angles.copy()
    cosine_kernel.overwrite(found)
    assert (np.abs(found - np.cos(angles)) <= 5e-16 * (1 + np.abs(angles))).all()
