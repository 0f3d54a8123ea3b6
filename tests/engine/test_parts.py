"""One contract for each kind of part: losses, the penalty, matrices and objectives."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import KINDS, Reference, dense, draw
from scipy import sparse, special

from taut import losses, parallel
from taut.arrays import EVERY
from taut.losses import loops
from taut.matrices import as_matrix, products, sparse_grams, vectors
from taut.matrices.extract import Extract
from taut.objectives.data import Data
from taut.objectives.intercepts import null_model
from taut.penalties import ElasticNet
from taut.problem import Problem
from taut.settings import Settings
from taut.solvers import eigen
from taut.solvers.factor_kernel import extend


def slope_along(function, x, direction, step=1e-5):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


LOSSES = [(name, outputs) for name in losses.FOR_NUMBERS | losses.FOR_CLASSES for outputs in (1, 3)]


@pytest.mark.parametrize(("name", "outputs"), LOSSES)
class TestLoss:
    @pytest.fixture(autouse=True)
    def _rows(self, name, outputs):
        random = np.random.default_rng(1)
        self.loss = losses.named(name, outputs)
        self.y = random.gamma(2, size=(outputs, 60)).round(name != "poisson") + (name == "gamma")
        if name == "huber":
            self.loss = losses.Huber(np.linspace(1, 2, outputs))
        elif name not in losses.FOR_NUMBERS:
            indicators = np.eye(max(outputs, 2))[-outputs:, random.integers(0, max(outputs, 2), 60)]
            self.y = indicators if name == "logistic" else 2 * indicators - 1
        self.eta, self.direction = 2 * random.normal(size=(2, *self.y.shape))

    def terms(self, eta):
        return self.loss.terms(self.y, eta)

    def test_every_term_is_finite_at_extremes(self):
        assert all(np.isfinite(term.sum()) for term in self.terms(1e4 * self.eta))

    def test_the_least_value_is_zero(self, name):
        with np.errstate(divide="ignore"):
            best = {
                "logistic": 100 * (self.y - 0.5),
                "poisson": np.log(self.y + 1e-30) if name == "poisson" else None,
                "gamma": np.log(self.y) if name == "gamma" else None,
            }.get(name, self.y)
        assert_allclose(self.terms(best).value, 0, atol=1e-13)
        assert (self.terms(self.eta).value >= 0).all()

    def test_the_compiled_slope_is_the_gradient(self):
        eta = losses.probabilities(self.eta) if self.loss.exclusive else self.eta
        slope = np.vectorize(ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(loops.slope_of(self.loss)))
        slopes = slope(self.y, eta, self.loss.parameters(len(eta))[:, None])
        assert_allclose(slopes, self.terms(self.eta).gradient, atol=1e-13)
        most = np.vectorize(self.loss.row_curvature)(self.y, self.eta, 0.0)
        diagonal, coupling = self.loss.hessian(self.y, self.eta)
        assert (diagonal * (1 if coupling is None else 1 - coupling) <= most + 1e-9).all()

    def test_gradient_is_the_derivative(self):
        numeric = slope_along(lambda eta: self.terms(eta).value, self.eta, self.direction)
        exact = (self.terms(self.eta).gradient * self.direction).sum(axis=0)
        assert_allclose(exact, numeric, rtol=1e-6, atol=1e-6)

    def test_hessian_is_the_second_derivative(self, name):
        diagonal, coupling = self.loss.hessian(self.y, self.eta)
        shared = 0 if coupling is None else (coupling * self.direction).sum(axis=0)
        numeric = slope_along(lambda eta: self.terms(eta).gradient, self.eta, self.direction)
        # Where these two are flat, they keep a trace of curvature.
        trace = {"huber": 1e-2, "squared_hinge": 1e-7}.get(name, 1e-8)
        assert_allclose(diagonal * (self.direction - shared), numeric, atol=trace)

    @pytest.mark.parametrize("t", [0.01, 0.5, 0.9, 0.999])
    def test_the_exact_fenchel_young_gap_is_within_both_bounds(self, name, t):
        value, gradient, pearson = self.terms(self.eta)
        dual = t * gradient
        if name == "poisson":
            conjugate = (
                special.xlogy(self.y + dual, self.y + dual) - special.xlogy(self.y, self.y) - dual
            ).sum(axis=0)
        elif name == "gamma":
            conjugate = (special.xlogy(1 - dual, 1 - dual) + dual * (1 + np.log(self.y))).sum(
                axis=0
            )
        elif name != "logistic":
            conjugate = (dual**2 / 2 + dual * self.y).sum(axis=0)
        else:
            shares = self.y + dual
            shares = np.vstack([shares, 1 - shares]) if len(shares) == 1 else shares
            conjugate = special.xlogy(shares, shares).sum(axis=0)
        gap = value + conjugate - (dual * self.eta).sum(axis=0)
        assert (gap >= -1e-11).all()
        assert (gap <= np.minimum((1 - t) ** 2 * pearson, (1 - t) * value) + 1e-11).all()

    def test_null_intercept_has_no_gradient(self):
        weights = np.random.default_rng(2).dirichlet(np.ones(60))
        for offset in None, self.eta:
            data = Data(None, self.y, weights, offset=offset)
            eta = data.with_offset(
                np.tile(null_model(self.loss, data, True)[0][:, None], 60), EVERY
            )
            assert_allclose(self.terms(eta).gradient @ weights, 0, atol=1e-12)

    def test_stacked_models_are_independent(self):
        stacked = self.terms(np.array([self.direction, self.eta]))
        for together, alone in zip(stacked, self.terms(self.eta), strict=True):
            assert_allclose(together[1], alone)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.3, 1.0])
class TestPenalty:
    @pytest.fixture(autouse=True)
    def _point(self, l1_ratio):
        factors = np.array([0, 1, 2, 0.5, 1])
        self.penalty = ElasticNet(0.7, l1_ratio, factors)
        self.l1, self.l2 = 0.7 * l1_ratio * factors, 0.7 * (1 - l1_ratio) * factors
        self.w = np.array([[5.0, 0, -1, 2, 0], [1, 0.5, 0, 0, -3]])
        self.gradient = np.random.default_rng(0).normal(size=(2, 5))

    def test_value_at_one_alpha_or_several(self):
        value = (self.l1 * abs(self.w) + self.l2 / 2 * self.w**2).sum()
        assert self.penalty.value(self.w) == pytest.approx(value)
        both = self.penalty.at(np.array([0.7, 1.4])).value(np.array([self.w, self.w]))
        assert_allclose(both, [value, 2 * value])

    def test_least_subgradient_is_the_nearest_to_zero(self):
        smooth = self.gradient + self.l2 * self.w
        low = smooth + np.where(self.w > 0, self.l1, -self.l1)
        high = smooth + np.where(self.w < 0, -self.l1, self.l1)
        least = self.penalty.least_subgradient(self.w, self.gradient)
        assert_allclose(least, np.clip(0, low, high), atol=1e-15)

    def test_conjugate_is_the_supremum_at_the_shrunk_gradient(self, l1_ratio):
        dual = self.gradient
        if self.penalty.l1_ratio == 1:
            dual = dual / max(self.penalty.dual_norm(dual), 1)
        w = np.linspace(-20, 20, 40_001)[:, None, None]
        best = (dual * w - self.l1 * abs(w) - self.l2 / 2 * w**2).max(axis=0)[:, 1:].sum()
        assert self.penalty.conjugate(dual) == pytest.approx(best, abs=1e-5)
        if l1_ratio == 1:
            assert (abs(dual[:, 1:]) / self.l1[1:]).max() == pytest.approx(1)


def extract_of(source, dtype):
    """Every column, added in two steps so that the copy has to grow."""
    extract = Extract(as_matrix(source, np.ones(source.shape[0])), dtype)
    for chosen in np.split(np.arange(source.shape[1]), [3]):
        ones = np.ones(len(chosen))
        extract.append(chosen, 0 * ones, ones, ones == 0)
    return extract


STORAGES = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1].copy()[::-1],
    **{name: lambda X, name=name: X.astype(name) for name in ("f2", "f4", ">f8", "g", "i8", "u1")},
    "bool": lambda X: X > 3,
    "F float32": lambda X: np.asfortranarray(X, np.float32),
    "timestamp": lambda X: X + 1.7e9 * (np.arange(X.shape[1]) == 2),
    "sparse timestamp": lambda X: sparse.csr_array(X + 1.7e9 * (np.arange(X.shape[1]) == 2)),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo of bytes": lambda X: sparse.coo_array(X.astype("u1")),
}
EXTRACTS = {"dense": ("C", np.float64), "single": ("C", np.float32), "mixed": ("csr", np.float64)}


def counts():
    """Small whole numbers: full columns, one of them far from zero, and then thin ones."""
    random = np.random.default_rng(0)
    X = random.integers(1, 9, (70, 13)) * (random.random((70, 13)) < np.repeat([1, 0.1], [6, 7]))
    X[:, 1] += 100
    return X * 1.0


def check_products(matrix, expected):
    random = np.random.default_rng(1)
    assert matrix.shape == expected.shape
    blocks = matrix.blocks(2)
    assert_array_equal(np.concatenate([np.arange(70)[rows] for rows in blocks]), np.arange(70))
    for rows in (slice(0, 70), slice(11, 38), slice(69, 70)):
        for count in (1, 3, 11):
            piece = expected[rows]
            W, R = random.normal(size=(count, 13)), random.normal(size=(count, len(piece)))
            assert_allclose(matrix.matmul(W, rows), W @ piece.T, atol=1e-10)
            assert_allclose(matrix.rmatmul(R, rows), R @ piece, atol=1e-10)
            assert_allclose(matrix.squares(R, rows), R @ piece**2, atol=1e-10)


@pytest.mark.parametrize("storage", STORAGES)
def test_a_matrix_is_its_array_less_the_origin(storage):
    stored = STORAGES[storage](counts())
    matrix = as_matrix(stored, np.ones(70))
    expected = dense(stored).astype(np.float64) - matrix.origin
    assert abs(expected).max() < 10
    check_products(matrix, expected)
    for rows in (EVERY, slice(5, 20), np.array([0, 4, 69])):
        for columns in (EVERY, slice(1, 4), np.array([7, 1, 2]), np.array([], int)):
            assert_array_equal(dense(matrix.read(rows, columns)), expected[rows][:, columns])


@pytest.mark.parametrize("name", EXTRACTS)
def test_an_extract_is_the_columns_of_its_source(name):
    storage, dtype = EXTRACTS[name]
    stored = STORAGES[storage](counts())
    extract = extract_of(stored, dtype)
    assert extract.is_sparse == (name == "mixed")
    check_products(extract, counts() - as_matrix(stored, np.ones(70)).origin)


@pytest.mark.parametrize("known", [0, 5])
@pytest.mark.parametrize("route", ["dense", "densified", "compiled"])
def test_gram_blocks(route, known, monkeypatch):
    X, weights = counts(), np.arange(70.0)
    if route == "compiled":
        monkeypatch.setattr(products, "_DENSE_TERM", 1e9)
    gram = products.gram(X if route == "dense" else sparse.csr_array(X), weights, known)
    assert_allclose(gram, X[:, known:].T * weights @ X)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_tiles_cover_the_lower_kernel(store):
    X, kernel = draw("squared", 1100, 9, 0.4)[0], np.ones((1100, 1100))
    products.add_lower_kernel(kernel, store(X))
    assert_allclose(np.tril(kernel), np.tril(1 + X @ X.T), atol=1e-12)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("standardize", "intercept"), [(True, True), (False, True), (True, False)])
@pytest.mark.parametrize(
    ("kind", "by_gram"), [*((kind, False) for kind in KINDS), ("squared", True), ("targets", True)]
)
def test_objectives_agree_with_the_written_out_loss(kind, by_gram, standardize, intercept, store):
    X, y = draw(kind, 80, 6, 0.6)
    X[:, 1] += 30
    random = np.random.default_rng(1)
    weights = random.integers(0, 4, 80) * 1.0
    reference = Reference(kind, X, y, "none", weights, standardize, intercept)
    loss = "squared" if kind in KINDS[:2] else "logistic"
    settings = Settings(loss=loss, standardize=standardize, fit_intercept=intercept)
    problem = Problem.of(store(X), reference.Y.T.copy(), weights, settings)
    objective = (
        problem.summary(problem.data).objective(problem.rule)
        if by_gram
        else problem.row_objective(problem.data)
    )
    assert objective.null_value == pytest.approx(reference.null, rel=1e-12)
    assert objective.at_start.value == pytest.approx(reference.null, rel=1e-12)

    w, direction = random.normal(size=(2, *objective.start.shape)) * (objective.scaling.scale > 0)
    at = objective.evaluate(w)
    value, slope, free = reference.smooth(0, w[:, 1:], w[:, 0] + problem.target_origin)
    assert at.value == pytest.approx(value, rel=1e-12)
    assert_allclose(at.gradient, np.column_stack([free, slope]), atol=1e-11)
    assert_allclose(objective.evaluate(np.array([direction, w])).gradient[1], at.gradient, 0, 1e-11)

    hessian = objective.hessian(at)
    image = hessian.times(direction)
    numeric = slope_along(lambda x: objective.evaluate(x).gradient, w, direction)
    assert_allclose(image, numeric, atol=1e-7)
    block = hessian.block(np.arange(w.size))
    assert_allclose(block @ direction.ravel(), image.ravel(), atol=1e-11)
    some = np.arange(1, w.size, 2)
    assert_allclose(hessian.block(some), block[np.ix_(some, some)], atol=1e-11)


@pytest.mark.parametrize("step", [1, 3, 4, 5, 7, 18, 33, 70])
def test_a_factor_extended_in_steps_is_choleskys(step):
    random, lower = np.random.default_rng(0), np.tri(70, dtype=bool)
    root, extra, order = random.normal(size=(70, 90)), random.random(70), random.permutation(70)
    packed = (root @ root.T)[lower]
    for old in range(0, 70, step):
        extend(packed, extra, order, old, min(old + step, 70))
    expected = np.linalg.cholesky(root @ root.T + np.diag(extra[order]))
    assert_allclose(packed, expected[lower], atol=1e-12)


def test_the_lean_eigendecomposition():
    X = np.random.default_rng(0).normal(size=(30, 50))
    square = X.T @ X
    values, vectors = eigen.eigen(square, lean_order=1)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(square), atol=1e-12)
    np.testing.assert_allclose(vectors * values @ vectors.T, square, atol=1e-11)


def test_products_and_moments_of_very_wide_sparse_rows():
    random = np.random.default_rng(0)
    X = sparse.random_array((300, 2**20), density=1e-4, format="csr", rng=random)
    W, weights, rows = random.standard_normal((2, 2**20)), random.random(300), slice(0, 300)
    matrix = as_matrix(X, None)
    np.testing.assert_allclose(matrix.matmul(W, rows), (X @ W.T).T, atol=1e-12)
    expected = weights @ X, weights @ X**2, (X != 0).sum(axis=0)
    np.testing.assert_allclose(matrix.moments(weights, rows), expected, atol=1e-12)


def test_a_sparse_gram_matrix_longer_than_one_buffer():
    X = sparse.random_array((300, 1000), density=0.1, rng=0, format="csr")
    whole = sparse_grams.compressed_gram(X, np.ones(300))
    assert whole.nnz > 1 << 19
    assert_allclose(whole[1:, 1:].toarray(), (X.T @ X).toarray())


@pytest.mark.parametrize("threads", [1, 3])
def test_the_threaded_transpose_and_gram_matrix_equal_scipys(threads, monkeypatch):
    monkeypatch.setattr(vectors, "_FEW_ENTRIES", 0)
    X = sparse.random_array((50, 40), density=0.1, rng=0, format="csr")
    weights, rows = np.arange(50.0), vectors.compressed(X)
    with parallel.threads(threads):
        by_column = vectors.by_column(X)
        gram = sparse_grams.gram(by_column[:, 7:30], rows, weights, 7)
        whole = sparse_grams.compressed_gram(X, weights)
    design = np.column_stack([np.ones(50), X.toarray()])
    assert_allclose(whole.toarray(), design.T * weights @ design)
    assert whole.nnz <= np.count_nonzero(design.T @ design) + 80
    assert by_column.has_canonical_format
    assert (by_column != X).nnz == 0
    assert_allclose(gram, ((X.T * weights) @ X).toarray()[7:30, :30])
    assert_allclose(sparse_grams.narrow_gram(rows, weights, 40), ((X.T * weights) @ X).toarray())
