"""Bounds, free columns and groups keep to the quick solvers, and meet the optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import lsq_linear
from scipy.special import expit, softmax

import taut
from taut.solvers import group_sweeps, working_set
from taut.solvers.newton import Newton

MEANS = {"squared": np.positive, "logistic": expit, "poisson": np.exp}
BOXES = [(0, np.inf), (-np.inf, 0), (-0.05, 0.1), (0.002, 0.2)]


def drawn(loss, rows, columns):
    random = np.random.default_rng(3)
    X = random.normal(size=(rows, columns)) + 0.6 * random.normal(size=(rows, 1))
    X *= random.uniform(0.5, 2, columns)
    eta = X[:, :8] @ np.tile([0.3, -0.25], 4)
    noisy = {
        "squared": eta + random.normal(size=rows),
        "logistic": 1.0 * (random.random(rows) < expit(2 * eta)),
        "poisson": random.poisson(np.exp(eta)),
    }
    return X, noisy[loss]


def along(path, loss, X, y):
    """Each model, and the loss's downhill gradient there."""
    coefs = path.coefs.toarray() if sparse.issparse(path.coefs) else path.coefs
    for alpha, w, b in zip(path.alphas, coefs, path.intercepts, strict=True):
        yield alpha, w, X.T @ (y - MEANS[loss](X @ w + b)) / len(y)


@pytest.fixture
def without_newton(monkeypatch):
    """It would mend whatever a quicker method got wrong."""
    monkeypatch.setattr(Newton, "solve", lambda *_: pytest.fail("Newton's method took over."))


def check_bounded_lasso(path, loss, X, y, box):
    on_a_bound = 0
    for alpha, w, pull in along(path, loss, X, y):
        at_lower, at_upper = (np.isclose(w, bound, rtol=1e-14, atol=0) for bound in box)
        assert (np.clip(w, *box) == w).all()
        assert (pull < alpha * (np.where(w < 0, -1, 1) + 0.02))[~at_upper].all()
        assert (pull > alpha * (np.where(w > 0, 1, -1) - 0.02))[~at_lower].all()
        on_a_bound += np.count_nonzero((at_lower | at_upper) & (abs(pull) > 1.1 * alpha))
    assert on_a_bound


@pytest.mark.parametrize("loss", MEANS)
@pytest.mark.parametrize("shape", [(400, 30), (80, 1200)])
@pytest.mark.parametrize("box", BOXES[:3])
def test_a_bounded_lasso_needs_no_other_solver(without_newton, loss, shape, box):
    X, y = drawn(loss, *shape)
    alphas = np.geomspace(0.5, 0.03, 40)
    path = taut.path(X, y, loss=loss, penalty="lasso", bounds=box, standardize=False, alphas=alphas)
    check_bounded_lasso(path, loss, X, y, box)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("box", BOXES)
def test_coordinate_descent_keeps_to_bounds(monkeypatch, loss, box):
    monkeypatch.setattr(working_set, "LARGEST_GRAM", 0)
    X, y = drawn(loss, 150, 400)
    X *= np.random.default_rng(0).random(X.shape) < 0.3
    options = {"loss": loss, "penalty": "lasso", "bounds": box, "standardize": False}
    path = taut.path(sparse.csr_array(X), y, alphas=np.geomspace(0.1, 0.01, 8), **options)
    check_bounded_lasso(path, loss, X, y, box)


@pytest.mark.parametrize("box", BOXES)
def test_a_bounded_ridge_path_is_bounded_least_squares(box):
    X, y = drawn("squared", 200, 25)
    path = taut.path(X, y, penalty="ridge", bounds=box, standardize=False, alphas=12)
    for alpha, w, _ in along(path, "squared", X, y):
        rows = np.vstack([X - X.mean(axis=0), np.sqrt(200 * alpha) * np.eye(25)])
        wanted = lsq_linear(rows, np.append(y - y.mean(), np.zeros(25)), box, "bvls", tol=1e-14)
        assert_allclose(w, wanted.x, atol=1e-9)


@pytest.mark.parametrize("shape", [(300, 40), (60, 500)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_beside_free_columns_has_a_closed_form(without_newton, shape, fit_intercept):
    X, y = drawn("squared", *shape)
    X[:, 1], X[:, 2], X[:, 5] = 2 * X[:, 0], 1e3 * X[:, 2] + 5, X[:, 0] - X[:, 3]
    factors = np.append(np.zeros(4), np.linspace(0.5, 2, shape[1] - 4))
    weights, Y = np.arange(len(y)) % 3, np.column_stack([y, X[:, 9] - y])
    options = {"penalty_factor": factors, "standardize": False, "fit_intercept": fit_intercept}
    alphas = np.geomspace(10, 1e-3, 5)
    path = taut.path(X, Y, sample_weight=weights, penalty="ridge", alphas=alphas, **options)
    Z, roots = (
        np.column_stack([X, np.full(len(X), fit_intercept)]),
        np.sqrt(weights / weights.sum()),
    )
    for alpha, w, b in zip(alphas, path.coefs, path.intercepts, strict=True):
        rows = np.vstack([Z * roots[:, None], np.diag(np.sqrt(alpha * np.append(factors, 0)))])
        right = np.vstack([Y * roots[:, None], np.zeros((Z.shape[1], 2))])
        wanted = Z @ np.linalg.lstsq(rows, right, rcond=1e-12)[0]
        assert_allclose(X @ w.reshape(2, -1).T + b, wanted, atol=1e-7)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_wide_ridge_beside_free_columns_takes_few_passes(loss):
    X, y = drawn(loss, 90, 900)
    factors = np.append(np.zeros(3), np.ones(897))
    kind = taut.Classifier if loss == "logistic" else taut.Regressor
    model = kind(loss=loss, penalty_factor=factors, standardize=False).fit(X, y)
    w = model.coef_.ravel()
    pull = X.T @ (y - MEANS[loss](X @ w + model.intercept_)) / len(y)
    assert np.abs(pull[:3]).max() < 1e-5
    assert np.square(pull - model.alpha_ * w)[3:].sum() / (2 * model.alpha_) < 1e-6
    assert model.result_.passes < 200


@pytest.mark.parametrize("loss", MEANS)
@pytest.mark.parametrize("shape", [(600, 60), (100, 900)])
@pytest.mark.parametrize("pauses", [False, True])
def test_a_group_path_needs_no_other_solver(monkeypatch, without_newton, loss, shape, pauses):
    if pauses:
        monkeypatch.setattr(group_sweeps, "_PER_CALL", 0)
    X, y = drawn(loss, *shape)
    # Groups of every size up to nine, whose columns lie apart.
    groups = np.repeat(np.arange(shape[1]), np.arange(shape[1]) % 9 + 1)[: shape[1]]
    groups = np.random.default_rng(0).permutation(groups)
    options = {"loss": loss, "penalty": "group", "feature_groups": groups, "standardize": False}
    path = taut.path(X, y, alphas=np.geomspace(0.5, 0.02, 40), **options)
    for alpha, w, pull in along(path, loss, X, y):
        l1 = alpha * np.sqrt(np.bincount(groups))[groups]
        size, pressure = (np.sqrt(np.bincount(groups, v**2))[groups] for v in (w, pull))
        assert (pressure < 1.02 * l1).all()
        assert_allclose((pull / l1)[size > 0], w[size > 0] / size[size > 0], atol=0.02)
    assert np.count_nonzero(w) > 20


@pytest.mark.parametrize("loss", ["squared", "softmax"])
@pytest.mark.parametrize(("shape", "size"), [((500, 80), 1), ((500, 80), 40), ((120, 600), 3)])
def test_groups_across_outputs_need_no_other_solver(without_newton, loss, shape, size):
    X, _ = drawn("squared", *shape)
    random = np.random.default_rng(0)
    Y = X[:, :5] @ random.normal(size=(5, 7)) / 2 + random.gumbel(size=(len(X), 7))
    y, weights = Y, np.arange(len(X)) % 3
    if loss == "softmax":
        y, Y = Y.argmax(axis=1), np.eye(7)[Y.argmax(axis=1)]
    path = taut.path(
        *(X, y),
        sample_weight=weights,
        loss="logistic" if loss == "softmax" else loss,
        penalty="group",
        feature_groups=np.arange(shape[1]) // size,
        standardize=False,
        alphas=np.geomspace(0.6, 0.02, 40),
    )
    for alpha, coef, b in zip(path.alphas, path.coefs.toarray(), path.intercepts, strict=True):
        eta = X @ coef.reshape(7, -1).T + b
        residuals = Y - (softmax(eta, axis=1) if loss == "softmax" else eta)
        pull = (X.T * weights) @ residuals / (weights.sum() * alpha * np.sqrt(size))
        pull, w = pull.reshape(-1, size * 7), coef.reshape(7, -1).T.reshape(-1, size * 7)
        norms = np.linalg.norm(w, axis=1)
        assert np.linalg.norm(pull, axis=1).max() < 1.02
        assert_allclose(pull[norms > 0], w[norms > 0] / norms[norms > 0, None], atol=0.02)
    assert norms.any()


def test_nested_categories_need_no_other_solver(without_newton):
    """Rounding to 16 bits adds up here, and the sweeps must take exact gradients more often."""
    random = np.random.default_rng(0)
    shop = random.choice(300, 6000, p=random.dirichlet(np.full(300, 2)))
    X = np.hstack([np.eye(300)[shop], np.eye(10)[shop % 10]])
    y = X @ random.normal(size=310) + random.normal(size=6000)
    groups, alphas = np.arange(310) // 300, np.geomspace(0.02, 2e-6, 100)
    path = taut.path(X, y, penalty="group", feature_groups=groups, standardize=False, alphas=alphas)
    assert path.gaps.max() <= 1e-4


@pytest.mark.parametrize("shape", [(400, 30), (150, 1200)])
def test_a_huber_lasso_needs_no_other_solver(without_newton, shape):
    X, y = drawn("squared", *shape)
    y[::20] += 50
    options = {"loss": "huber", "threshold": 1.3, "penalty": "lasso", "standardize": False}
    path = taut.path(X, y, alphas=np.geomspace(0.5, 0.1, 30), **options)
    for alpha, w, b in zip(path.alphas, path.coefs.toarray(), path.intercepts, strict=True):
        pull = X.T @ np.clip(y - X @ w - b, -1.3, 1.3) / (len(y) * alpha)
        assert np.abs(pull).max() < 1.02
        assert_allclose(pull[w != 0], np.sign(w[w != 0]), atol=0.02)


@pytest.mark.parametrize("penalty", ["lasso", "group"])
def test_an_outlying_row_needs_no_other_solver(without_newton, penalty):
    """Its odds make the certificate ask for more than the loops first expect."""
    X, y = drawn("logistic", 5000, 12)
    X[0], y[0] = 0, 0
    X[0, 0] = 60
    groups = np.arange(12) // 2 if penalty == "group" else None
    alphas = np.geomspace(0.2, 0.005, 40)
    options = {"penalty": penalty, "feature_groups": groups, "standardize": False}
    path = taut.path(X, y, loss="logistic", alphas=alphas, **options)
    assert path.gaps.max() <= 1e-4


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("tol", [1e-4, 1e-8])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_dependent_free_groups_do_not_drift(seed, tol, loss):
    random = np.random.default_rng(seed)
    X, shop = random.normal(size=(400, 6)), random.integers(0, 8, 400)
    y = X[:, 0] + random.normal(size=400)
    X = np.hstack([X, np.eye(8)[shop], np.eye(2)[shop % 2]])
    groups = np.repeat(np.arange(5), [2, 2, 2, 8, 2])
    options = {"penalty": "group", "feature_groups": groups, "penalty_factor": 1.0 * (groups < 3)}
    path = taut.path(X, y if loss == "squared" else y > 0, loss=loss, tol=tol, **options)
    assert np.abs(path.coefs).max() < 5


@pytest.mark.parametrize("loss", ["huber", "logistic", "poisson"])
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_free_category_gets_its_smallest_coefficients(loss, penalty):
    random = np.random.default_rng(2)
    X, levels = random.normal(size=(200, 6)), np.eye(7)[random.integers(0, 7, 200)]
    y = X[:, 0] + random.standard_t(2, 200)
    y = {"huber": y, "logistic": y > 0, "poisson": np.abs(y).round().clip(0, 9)}[loss]
    kind = taut.Classifier if loss == "logistic" else taut.Regressor
    model = kind(loss=loss, penalty=penalty, penalty_factor=[1] * 6 + [0] * 7, standardize=True)
    model.fit(np.hstack([X, levels]), y)
    # Adding a constant to every level changes nothing, and would lengthen these.
    assert abs(model.coef_.ravel()[6:] @ levels.var(axis=0)) < 1e-9
