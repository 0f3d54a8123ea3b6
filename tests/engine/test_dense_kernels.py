"""Our own dense passes and elementary functions, against NumPy's."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_max_ulp

from taut import losses, parallel
from taut.arrays import EVERY
from taut.losses import elementary, series
from taut.matrices.compiled_dense import LEAST_COLUMNS, CompiledDense
from taut.matrices.dense import Dense
from taut.objectives import sums
from taut.objectives.coarse import CoarseRows
from taut.objectives.data import Data
from taut.problem import Problem
from taut.settings import Settings

NARROWEST = [(50, LEAST_COLUMNS), (51, LEAST_COLUMNS + 1), (70, 2 * LEAST_COLUMNS)]
SHAPES = [*NARROWEST, (1, 16), (3, 17), (37, 31), (130, 64), (301, 67), (9, 2100)]
DTYPES = [np.float32, np.float64]


def compiled(shape, dtype):
    """With an origin in one column, and the same in double precision less that."""
    origin = 8.0 * (np.arange(shape[1]) == 3) * (shape[0] > 2)
    X = (np.random.default_rng(0).normal(size=shape) + origin).astype(dtype)
    plain = Dense(X, None, origin)
    assert plain.suits_kernels
    return CompiledDense(plain), X - origin


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
class TestCompiledDense:
    @pytest.mark.parametrize("count", [1, 2, 3, 7])
    def test_products_lose_nothing_unless_single_precision_is_asked_for(self, shape, dtype, count):
        (matrix, X), random = compiled(shape, dtype), np.random.default_rng(1)
        W, R = (random.normal(size=(count, length)) for length in shape[::-1])
        for one, error in (matrix, 1e-11), (matrix.in_single(), 1e-3):
            assert_allclose(one.matmul(W, EVERY), W @ X.T, rtol=0, atol=error)
            assert_allclose(one.rmatmul(R, EVERY), R @ X, rtol=0, atol=error)

    @pytest.mark.parametrize(("precision", "error"), [(np.float64, 1e-11), (np.float32, 1e-3)])
    def test_gram_of_some_rows(self, shape, dtype, precision, error):
        (matrix, X), random = compiled(shape, dtype), np.random.default_rng(1)
        rows = np.flatnonzero(np.arange(len(X)) % 7 != 3)
        weights, beside = random.random(len(rows)), random.normal(size=(2, len(rows)))
        Z = np.column_stack([np.ones(len(rows)), X[rows], beside.T])
        found = matrix.gram(rows, weights, beside, precision)
        assert_allclose(found, Z.T * weights @ Z, rtol=0, atol=error)

    @pytest.mark.parametrize("precision", DTYPES)
    def test_written_columns(self, shape, dtype, precision):
        (matrix, X), columns = compiled(shape, dtype), np.array([shape[1] - 1, 1, 0])
        out, rows = np.full((3, len(X) + 2), 7, precision), slice(len(X) // 3, len(X))
        expected, shift, scale = out.copy(), np.array([1.0, 2, 3]), np.array([4.0, 5, 6])
        expected[:, rows] = ((X[rows, columns] - shift) * scale).T
        matrix.write_columns(rows, columns, shift, scale, out)
        assert_allclose(out, expected, rtol=10 * np.finfo(precision).eps, atol=1e-13)

    @pytest.mark.parametrize("kind", ["logistic", "poisson", "gamma", "huber", "squared_hinge"])
    def test_a_pass_in_one_read_is_that_of_two_products(self, shape, dtype, kind):
        (matrix, X), random, rows = compiled(shape, dtype), np.random.default_rng(1), shape[0]
        y = {"gamma": 1.0, "squared_hinge": -0.5}.get(kind, 0) + np.arange(rows)[None] % 2
        y, (weights, offset) = y * (1.0 + (kind == "squared_hinge")), random.random((2, rows))
        loss = losses.Huber(np.ones(1)) if kind == "huber" else losses.named(kind)
        raw, found = random.normal(size=(1, shape[1] + 1)) / shape[1], []
        for one in Dense(X, None), matrix:
            data, eta = Data(one, y, weights, offset=offset[None]), np.empty((1, rows))
            assert sums.has_round_trip(data, 1) == (one is matrix)
            terms = sums.loss_and_gradient(data, False, loss, raw, eta)
            product = sums.hessian_product(data, y + 2.0, None, raw)
            found.append([*terms, eta, *product, data.moments])
        for usual, ours in zip(*found, strict=True):
            assert np.shape(ours) == np.shape(usual)
            assert_allclose(ours, usual, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_coarse_products_keep_three_digits_in_any_units(layout, fit_intercept):
    random = np.random.default_rng(0)
    X = np.array(random.standard_t(3, size=(203, 45)) + 3, order=layout) * np.logspace(-40, 40, 45)
    weights = random.random(203) * (np.arange(203) != 5)
    X[5], X[:, 7] = 1e100, 2.0
    settings = Settings(loss="logistic", standardize=False, fit_intercept=fit_intercept)
    with parallel.threads(2), np.errstate(all="ignore"):
        problem = Problem.of(X, np.arange(203.0)[None] % 2, weights, settings)
        objective = problem.row_objective(problem.data)
        hessian = objective.hessian(objective.at_start)
        times = CoarseRows(objective).hessian(hessian.per_row.diagonal[0])
        unit = objective.scaling.per_spread
        direction = 1e-60 * random.normal(size=(1, 46)) * unit
        exact, found = hessian.times(direction) * unit, times(direction) * unit
    assert np.linalg.norm(found - exact) < 1e-3 * np.linalg.norm(exact)


SIZES = np.logspace(-300, 2.8, 4001)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("exp", np.r_[SIZES, -SIZES, np.linspace(-700, 700, 4001)]),
        ("expm1", np.r_[SIZES, -SIZES, np.linspace(-3, 3, 4001)]),
        ("log", np.r_[np.logspace(-320, 308, 4001), np.linspace(0.5, 2, 4001)]),
        ("log1p", np.r_[np.logspace(-300, 300, 4001), np.linspace(-0.9, 2, 4001)]),
    ],
)
def test_the_series_have_all_but_the_last_bits(name, numbers):
    function = getattr(elementary, name)
    ours = np.vectorize(numba.njit(**series.STRICT)(lambda x: function(x)))  # noqa: PLW0108
    with np.errstate(all="ignore"):
        assert_array_max_ulp(ours(numbers), getattr(np, name)(numbers), maxulp=4)
        assert np.isnan(ours(np.nan))
        if name.startswith("exp"):
            assert ours([-np.inf, -1e9]).tolist() == [getattr(np, name)(-np.inf)] * 2
