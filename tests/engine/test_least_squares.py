"""Least squares and ridge against NIST's certified values and exact rational arithmetic."""

import json
import subprocess
import sys
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import taut
from taut.solvers import refinement
from taut.solvers.compensated import Sliced, Twofold

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{number}" for number in range(1, 6)]
STORAGES = {"dense": np.asarray, "sparse": sparse.csr_array, "table": pl.DataFrame}
rational = np.vectorize(Fraction, otypes=[object])


def digits(found, right):
    """Of the worst coefficient."""
    right = np.asarray(right, float)
    return -np.log10(max(np.abs((found - right) / right).max(), 1e-16))


def whole(model):
    return np.append(model.intercept_, model.coef_)


def exact(X, y, weights=None, alpha=0.0):
    """The intercept and slopes of standardised ridge, with no rounding at all."""
    A = rational(np.c_[np.ones(len(y)), X])
    shares = rational(np.ones(len(y)) if weights is None else weights)
    shares /= shares.sum()
    system = (A.T * shares) @ np.c_[A, rational(y)]
    for j in range(1, len(system)):
        system[j, j] += Fraction(alpha) * (system[j, j] - system[0, j] ** 2)
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


def powers(degree, rows=60):
    random = np.random.default_rng(degree)
    x = random.uniform(3, 9, rows)
    return x[:, None] ** np.arange(1, degree + 1), np.sin(x) + 0.1 * random.normal(size=rows)


@pytest.mark.parametrize("written_out", [True, False])
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", NIST)
def test_nist(public_tables, name, storage, written_out):
    folder = public_tables.parent / "nist"
    certified = json.loads((folder / "certified.json").read_text())[name]
    table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    X, y, degree = table[:, 1:], table[:, 0], certified.get("degree") or 1
    if written_out and degree > 1:
        X = X ** np.arange(1, degree + 1)
    model = taut.Regressor(
        penalty="none",
        fit_intercept=certified["intercept"],
        features=None if written_out else taut.Polynomial(degree),
    ).fit(STORAGES[storage](X), y)
    found = whole(model) if certified["intercept"] else model.coef_
    assert digits(found, certified["coef"]) >= (7 if name == "Filip" else 12.5)
    assert model.result_.converged
    assert "dependent" not in str(model.summary())


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("alpha", [0.0, 1e-20, 1e-12, 1e-3])
@pytest.mark.parametrize("degree", [3, 6, 11])
def test_weights_and_several_targets_match_exact_arithmetic(degree, alpha, storage):
    X, y = powers(degree)
    Y = np.c_[y, 1e9 + 1e3 * y[::-1]]
    weights = np.random.default_rng(0).uniform(0, 7, len(y)) * (np.arange(len(y)) % 9 > 0)
    model = taut.Regressor(**({"alpha": alpha} if alpha else {"penalty": "none"}))
    model.fit(STORAGES[storage](X), Y, sample_weight=weights)
    for intercept, coef, target in zip(model.intercept_, model.coef_, Y.T, strict=True):
        right = exact(X, target, weights, alpha)
        assert digits(np.append(intercept, coef), right) >= (12.5 if alpha else 15)


def test_a_distant_column_costs_no_digits(example):
    X = example.X + np.array([1.7e9, 0, 30, -1e13, 0])
    model = taut.Regressor(penalty="none").fit(X, example.y)
    assert digits(whole(model), exact(X, example.y)) >= 15


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize(("degree", "solver"), [(4, "normal equations"), (10, "QR, refined")])
def test_a_large_unsafe_problem_is_noticed(degree, solver, storage):
    X, y = powers(degree)
    model = taut.Regressor(penalty="none").fit(
        STORAGES[storage](np.tile(X, (1000, 1))), np.tile(y, 1000)
    )
    assert model.result_.solver == solver
    assert digits(whole(model), exact(X, y)) >= 15


@pytest.mark.parametrize("settings", [{"penalty": "none"}, {"alpha": 1e-12}, {"alpha": 1.0}])
def test_a_large_safe_problem_is_left_alone(settings, monkeypatch):
    monkeypatch.setattr(refinement, "UserRows", None)
    X = np.random.default_rng(0).normal(size=(20_000, 20))
    assert taut.Regressor(**settings).fit(X, X.sum(axis=1)).coef_ == pytest.approx(
        1 / (1 + settings.get("alpha", 0)), rel=0.05
    )


@pytest.mark.parametrize("degree", [2, 10])
def test_dependent_columns_share_equally_in_standardised_units(degree):
    X, y = powers(degree)
    model = taut.Regressor(penalty="none").fit(np.c_[X, 1024 * X[:, 1]], y)
    right = exact(X, y)
    right[2] /= 2
    assert digits(whole(model), np.append(right, right[2] / 1024)) >= 12.5
    assert model.model_.fit.dependent_columns == (1, degree)


def test_wide_ridge_at_a_tiny_alpha():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(6, 12)), random.normal(size=6)
    model = taut.Regressor(alpha=1e-15).fit(X, y)
    assert digits(whole(model), exact(X, y, alpha=1e-15)) >= 12.5


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_sliced_products_have_twice_the_digits(storage):
    random = np.random.default_rng(0)
    X = random.uniform(0.5, 1, (2000, 3)) * [1e-30, 1, 1e30]
    R, W = random.uniform(0.5, 1, (2, 2000)), random.uniform(0.5, 1, (2, 3)) * [1e30, 1, 1e-30]
    sliced = Sliced(storage(X))
    for found, right in [
        (sliced.rmatmul(Twofold.of(R)), rational(R) @ rational(X)),
        (sliced.matmul(Twofold.of(W)), rational(W) @ rational(X).T),
    ]:
        assert abs((rational(found.high) + rational(found.low)) / right - 1).max() < 1e-31


def test_refining_does_not_load_numba():
    script = (
        "import sys, numpy, taut; x = numpy.linspace(3, 9, 50);"
        "taut.Regressor(penalty='none').fit(x[:, None] ** numpy.arange(1, 11), numpy.sin(x));"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_ridge_on_many_nearly_dependent_columns_is_exact():
    t = np.linspace(0, 1, 1200)
    X = np.exp(-(((t[:, None] - np.linspace(0, 1, 501)) / 0.02) ** 2))
    y = np.sin(40 * t) + 0.1 * np.random.default_rng(0).normal(size=len(t))
    U, values, _ = np.linalg.svd((X - X.mean(axis=0)) / X.std(axis=0), full_matrices=False)
    shrunk = values**2 / (values**2 + len(t) * 1e-18)
    expected = y.mean() + U @ (shrunk * (U.T @ (y - y.mean())))
    predictions = taut.Regressor(alpha=1e-18).fit(X, y).predict(X)
    np.testing.assert_allclose(predictions, expected, atol=1e-5)
