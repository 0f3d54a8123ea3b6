"""Every way to an answer, shown to be taken and checked against the reference."""

import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import KINDS, Reference, dense, draw, estimator, path_of
from scipy import sparse, special

import taut
from taut.errors import InputError
from taut.objectives.rows import RowObjective
from taut.problem import Problem
from taut.selection import search
from taut.settings import Settings
from taut.solvers import (
    choice,
    chords,
    screening,
    smooth_path,
    smooth_steps,
    unpenalised,
    working_set,
)
from taut.solvers.base import Limits
from taut.solvers.choice import Job
from taut.solvers.dual_ascent import DualAscent
from taut.solvers.lanczos import Lanczos
from taut.solvers.newton import Newton
from taut.solvers.rotated import RotatedProposer
from taut.solvers.side_by_side import SideBySide
from taut.solvers.small_newton import SmallNewton
from taut.solvers.sparse_steps import DiagonalStep, GramStep

STORES = {"dense": np.asarray, "sparse": sparse.csr_array}


def spy(monkeypatch, owner, name):
    """The list of objects on which a method has been called."""
    seen, method = [], getattr(owner, name)

    def recording(self, *arguments, **keywords):
        seen.append(self)
        return method(self, *arguments, **keywords)

    monkeypatch.setattr(owner, name, recording)
    return seen


def check_route(kind, X, y, penalty, solver, *, many, standardize=True, fit_intercept=True):
    """Fit with weights, some of them zero; with `many`, a path of unfinished models too."""
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    reference = Reference(kind, X, y, penalty, weights, standardize, fit_intercept)
    alphas = reference.largest_slope() * np.geomspace(0.9, 0.05, 5)
    shared = {"penalty": penalty, "standardize": standardize, "fit_intercept": fit_intercept}
    model = estimator(kind, alpha=alphas if many else alphas[-1], cv=2, **shared).fit(X, y, weights)
    assert model.result_.solver == solver
    reference.check_fit(model)
    if many:
        reference.check_path(model.path_, [1, 4])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(
    ("kind", "penalty", "shape", "many", "solver"),
    [
        ("squared", "lasso", (150, 30), True, "active set on the Gram matrix"),
        ("targets", "elasticnet", (40, 90), True, "active set on the Gram matrix"),
        ("squared", "lasso", (80, 400), True, "active set on working sets"),
        ("targets", "elasticnet", (80, 300), True, "active set on working sets"),
        ("logistic", "lasso", (100, 300), True, "proximal Newton, active set on working sets"),
        ("softmax", "elasticnet", (150, 20), True, "proximal Newton, active set on working sets"),
        ("targets", "ridge", (150, 30), False, "normal equations"),
        ("targets", "ridge", (150, 30), True, "normal equations"),
        ("targets", "ridge", (60, 300), False, "dual normal equations"),
        ("squared", "ridge", (60, 300), True, "dual normal equations"),
        ("logistic", "ridge", (150, 30), True, "Newton, cholesky"),
        ("softmax", "ridge", (150, 30), True, "nonlinear conjugate gradients"),
        ("logistic", "ridge", (60, 300), True, "Newton in the span of the rows"),
        ("softmax", "ridge", (60, 300), False, "Newton in the span of the rows"),
    ],
    ids=str,
)
def test_routes_chosen_by_shape(kind, penalty, shape, many, solver, store, fit_intercept):
    X, y = draw(kind, *shape, density=0.2)
    X[:, 7] += 20
    check_route(kind, STORES[store](X), y, penalty, solver, many=many, fit_intercept=fit_intercept)


@pytest.mark.parametrize(("store", "fit_intercept"), [("dense", 1), ("sparse", 1), ("sparse", 0)])
@pytest.mark.parametrize("penalty", ["lasso", "elasticnet"])
@pytest.mark.parametrize("kind", ["squared", "logistic", "softmax"])
def test_coordinate_descent(kind, penalty, store, fit_intercept, monkeypatch):
    monkeypatch.setattr(working_set, "LARGEST_GRAM", 0)
    X, y = draw(kind, 120, 220, density=0.15)
    X[:, 7] += 20
    name = "proximal Newton, " * (kind != "squared") + "coordinate descent on working sets"
    X = STORES[store](X)
    check_route(kind, X, y, penalty, name, many=True, fit_intercept=bool(fit_intercept))


@pytest.mark.parametrize("alphas", [np.geomspace(10, 1e-5, 61), [1, 1e-3, 9e-4, 1e-6]], ids=len)
@pytest.mark.parametrize("shape", [(150, 4), (60, 95)], ids=str)
@pytest.mark.parametrize("kind", ["logistic", "softmax", "poisson", "gamma"])
def test_small_ridge_paths_need_little_mending(kind, shape, alphas, monkeypatch):
    method = SmallNewton if shape[1] == 4 else SideBySide
    stacks, mended = spy(monkeypatch, method, "propose"), spy(monkeypatch, Newton, "solve")
    X, y = draw(kind if kind in KINDS else "softmax", *shape)
    loss, y = ("logistic", y) if kind in KINDS else (kind, y + (kind == "gamma"))
    path = taut.path(X, y, loss=loss, penalty="ridge", alphas=alphas)
    assert stacks
    assert len(mended) <= 2
    assert path.gaps.max() <= 1e-6
    if kind in KINDS:
        Reference(kind, X, y, "ridge").check_path(path, [0, 1, len(alphas) // 2])


def test_ridge_paths_in_the_span_of_many_rows_need_no_factor(monkeypatch):
    stacks, mended = spy(monkeypatch, SideBySide, "propose"), spy(monkeypatch, Newton, "solve")
    X, y = draw("logistic", 510, 800)
    path = path_of("logistic", X, y, penalty="ridge", alphas=np.geomspace(1, 0.01, 21))
    assert stacks
    assert not mended
    Reference("logistic", X, y, "ridge").check_path(path, [20])


@pytest.mark.parametrize("kind", ["logistic", "softmax"])
def test_a_lone_small_model_is_exact_from_one_evaluation(kind, monkeypatch):
    mended = spy(monkeypatch, Newton, "solve")
    X, y = draw(kind, 100, 6)
    model = taut.Classifier(alpha=0.01).fit(X, y)
    assert not mended
    assert model.result_.gap < 1e-14


@pytest.mark.parametrize("is_hard", [False, True])
def test_a_wide_ridge_path_is_rotated_only_where_its_columns_need_that(is_hard, monkeypatch):
    rotations, random = spy(monkeypatch, RotatedProposer, "propose"), np.random.default_rng(0)
    X = random.normal(size=(700, 1100))
    X = X.cumsum(axis=1) if is_hard else X
    y = (X[:, ::100].sum(axis=1) > 0) ^ (random.random(700) < 0.1)
    path = path_of("logistic", X, y, penalty="ridge", alphas=np.geomspace(10, 1e-3, 41))
    assert bool(rotations) == is_hard
    assert path.gaps.max() <= 1e-6
    Reference("logistic", X, y, "ridge").check_path(path, [40])


@pytest.mark.parametrize(
    ("is_hard", "alpha", "tol", "solver"),
    [
        (False, 0.1, 1e-4, "conjugate gradients"),
        (True, 0.01, 1e-4, "normal equations"),
        (False, 1e-7, 1e-4, "normal equations"),
        (False, 0.1, 1e-8, "normal equations"),
    ],
)
def test_a_large_ridge_is_factorised_unless_a_few_products_do(is_hard, alpha, tol, solver):
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 700))
    X = X.cumsum(axis=1) if is_hard else X
    y = X[:, ::50].sum(axis=1) + random.normal(size=1500)
    model = taut.Regressor(alpha=alpha, tol=tol).fit(X, y)
    assert model.result_.solver == solver
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    hessian = Z.T @ Z / 1500 + alpha * np.eye(700)
    error = model.coef_ * X.std(axis=0) - np.linalg.solve(hessian, Z.T @ y / 1500)
    excess = error @ hessian @ error / y.var()
    assert excess <= (model.result_.gap if "conjugate" in solver else 1e-18)
    assert model.result_.gap <= 1e-6


@pytest.mark.parametrize("are_alike", [False, True])
def test_long_sparse_columns_take_diagonal_steps_unless_they_are_alike(are_alike, monkeypatch):
    random = np.random.default_rng(0)
    X = sparse.random_array((12_000, 60), density=0.005, rng=0, format="csr")
    if are_alike:
        X = sparse.hstack([X, X.multiply(random.uniform(0.9, 1.1, X.shape))], format="csr")
    y = random.logistic(X @ random.normal(0, 4, X.shape[1])) > 0
    steps = [spy(monkeypatch, kind, "step") for kind in (DiagonalStep, GramStep)]
    path = path_of("logistic", X, y, alphas=np.geomspace(1e-3, 2e-6, 20), standardize=False)
    assert steps[0]
    assert (len(steps[1]) > len(steps[0])) == are_alike
    Reference("logistic", X, y, "lasso", standardize=False).check_path(path, [10, 19])


def test_a_released_rotation_is_freed_without_the_garbage_collector():
    X, y = draw("logistic", 30, 300)
    problem = Problem.of(X, 1.0 * y[None], None, Settings(loss="logistic"))
    objective = problem.row_objective(problem.data)
    held = weakref.ref(RotatedProposer(objective, np.empty(0, int), Limits(1e-4, 100), 1e8))
    assert held() is None


@pytest.mark.parametrize("threads", [1, 3])
def test_the_compiled_path_shares_out_long_columns(threads, monkeypatch):
    monkeypatch.setattr(chords, "_WORTH_SHARING", 0)
    pauses, mended = spy(monkeypatch, chords.Chords, "_gradient"), spy(monkeypatch, Newton, "solve")
    X, y = draw("logistic", 5003, 20)
    path = path_of("logistic", X, y, alphas=np.geomspace(0.1, 0.002, 12), n_jobs=threads)
    assert pauses
    assert not mended
    Reference("logistic", X, y, "lasso").check_path(path, [5, 11])


@pytest.mark.parametrize("kind", ["squared", "logistic", "softmax"])
def test_a_wide_dense_path_is_checked_from_few_products(kind, monkeypatch):
    checks = spy(monkeypatch, working_set, "from_few_products")
    X, y = draw(kind, 100, 41_000)
    reference = Reference(kind, X, y, "lasso")
    alphas = reference.largest_slope() * np.geomspace(1, 0.1, 50)
    found = path_of(kind, X, y, alphas=alphas)
    assert checks
    monkeypatch.setattr(screening, "_SLACK", 0)
    exact = path_of(kind, X, y, alphas=alphas, tol=1e-7)
    assert abs(found.coefs - exact.coefs).max() <= 0.01 * abs(exact.coefs).max()


def test_a_polynomial_path_on_many_rows_is_checked_from_few_products(monkeypatch):
    checks = spy(monkeypatch, working_set, "from_few_products")
    X = np.random.default_rng(0).normal(size=(1600, 160))
    y = X[:, 0] * X[:, 1] + np.random.default_rng(1).normal(size=1600)
    path = taut.path(X, y, features=taut.Polynomial(2), alphas=np.geomspace(1, 0.1, 20))
    assert checks
    assert path.gaps.max() <= 1e-4


@pytest.mark.parametrize("by_sweeps", [False, True])
def test_a_single_precision_working_copy(by_sweeps, monkeypatch):
    if by_sweeps:
        monkeypatch.setattr(working_set, "LARGEST_GRAM", 0)
    stores = spy(monkeypatch, working_set.Store, "hold")
    X, y = draw("logistic", 22_000, 100)
    path = path_of("logistic", X, y, alphas=[0.1, 0.01, 0.002])
    assert stores[-1].dtype is np.float32
    Reference("logistic", X, y, "lasso").check_path(path, [2])


@pytest.mark.parametrize("kind", ["squared", "logistic", "softmax"])
def test_columns_read_in_place(kind, monkeypatch):
    monkeypatch.setattr(working_set, "allowance", lambda matrix: 0)
    stores = spy(monkeypatch, working_set.Store, "hold")
    name = "proximal Newton, " * (kind != "squared") + "active set on working sets"
    check_route(kind, *draw(kind, 90, 220), "lasso", name, many=True)
    assert stores
    assert all(store.extract is None for store in stores)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_folds_one_at_a_time_give_the_same_search(kind, penalty, monkeypatch):
    X, y = draw(kind, 70, 210)
    together = estimator(kind, penalty=penalty, cv=3).fit(X, y)
    monkeypatch.setattr(Job, "one_at_a_time", True)
    scouts = spy(monkeypatch, search, "_scout")
    alone = estimator(kind, penalty=penalty, cv=3).fit(X, y)
    assert scouts
    assert alone.alpha_ == together.alpha_
    assert_allclose(alone.cv_.mean, together.cv_.mean, rtol=5e-3)
    Reference(kind, X, y, penalty).check_fit(alone)


def test_a_path_too_large_to_keep_still_gives_its_model(monkeypatch):
    X, y = draw("logistic", 60, 520)
    monkeypatch.setattr(search, "PATH_BYTES", 1000)
    model = taut.Classifier(cv=3).fit(X, y)
    assert model.path_.coefs is None
    assert model.alpha_ == model.cv_.alphas[model.cv_.mean.argmin()]
    Reference("logistic", X, y, "ridge").check_fit(model)


@pytest.fixture
def no_squares(monkeypatch):
    """As if X were too large for any Gram matrix."""
    monkeypatch.setattr(choice, "allowance", lambda matrix: 0)


@pytest.mark.usefixtures("no_squares")
class TestWithoutGramMatrices:
    @pytest.mark.parametrize("kind", KINDS)
    def test_conjugate_gradients(self, kind):
        name = "Newton, " * (kind in KINDS[2:]) + "conjugate gradients"
        check_route(kind, *draw(kind, 320, 510), "ridge", name, many=False)

    @pytest.mark.parametrize("fit_intercept", [True, False])
    @pytest.mark.parametrize("kind", KINDS[:2])
    @pytest.mark.parametrize("shape", [(220, 300), (300, 220)])
    def test_lanczos(self, shape, kind, fit_intercept, monkeypatch):
        proposers = spy(monkeypatch, Lanczos, "propose")
        mended = spy(monkeypatch, smooth_path.NewtonPath, "solve")
        X, y = draw(kind, *shape, density=0.3)
        weights = np.random.default_rng(1).integers(0, 4, len(y))
        shared = {"penalty": "ridge", "fit_intercept": fit_intercept}
        path = path_of(kind, X, y, alphas=[10, 1, 0.3, 0.1], sample_weight=weights, **shared)
        assert bool(proposers[0]._by_rows) == (shape[0] < shape[1])
        assert not mended
        Reference(kind, X, y, weights=weights, **shared).check_path(path, [0, 3])

    @pytest.mark.parametrize(("standardize", "fit_intercept"), [(1, 1), (0, 1), (0, 0)])
    @pytest.mark.parametrize("kind", ["squared", "logistic", "softmax"])
    def test_dual_ascent(self, kind, standardize, fit_intercept):
        X, y = draw(kind, 250, 700, density=0.03)
        options = {"standardize": bool(standardize), "fit_intercept": bool(fit_intercept)}
        name, many = "dual coordinate ascent", kind != "squared"
        check_route(kind, sparse.csr_array(X), y, "ridge", name, many=many, **options)

    @pytest.mark.parametrize("kind", ["squared", "logistic"])
    def test_dual_ascent_comes_close_before_any_mending(self, kind):
        X, y = draw(kind, 250, 700, density=0.03)
        problem = Problem.of(sparse.csr_array(X), y[None] * 1.0, None, Settings(loss=kind))
        objective = problem.row_objective(problem.data)
        (w,) = DualAscent(objective, Limits(1e-4, 1000)).propose(np.array([0.05]))
        raw = objective.raw(w)
        reference = Reference(kind, X, y, "ridge", standardize=False)
        assert reference.excess(0.05, raw[:, 1:], raw[:, 0] + problem.target_origin) <= 1e-6


@pytest.mark.parametrize("shape", [(100, 8), (30, 210)])
def test_ridge_on_columns_in_very_different_units(shape):
    X, y = draw("squared", *shape)
    X *= np.geomspace(1e-3, 1e3, shape[1])
    path = taut.path(X, y, penalty="ridge", alphas=[1e3, 1, 1e-3, 1e-6], standardize=False)
    U, singular, V = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    reference = Reference("squared", X, y, "ridge", standardize=False)
    for alpha, coef, intercept in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        exact = (y - y.mean()) @ U * singular / (singular**2 + len(X) * alpha) @ V
        best = reference.objective(alpha, exact, y.mean() - exact @ X.mean(axis=0))
        assert reference.objective(alpha, coef, intercept) - best <= 1e-6 * reference.null


class TestUnpenalised:
    @pytest.fixture
    def unfactored(self, monkeypatch):
        for module in (choice, unpenalised):
            monkeypatch.setattr(module, "can_factor", lambda *sizes: False)

    @pytest.mark.parametrize("store", STORES)
    @pytest.mark.parametrize(
        ("columns", "solver"), [(90, "normal equations"), (600, "dual normal equations")]
    )
    def test_wide_least_squares_has_the_least_norm(self, columns, solver, store):
        X, y = draw("targets", 40, columns, density=0.4)
        model = taut.Regressor(penalty="none").fit(STORES[store](X), y)
        assert model.result_.solver == solver
        reference = Reference("targets", X, y, "none")
        least = np.linalg.pinv(reference.Z, rcond=1e-10) @ y
        assert_allclose(model.coef_ * reference.scale, least.T, atol=1e-9)

    @pytest.mark.parametrize("kind", KINDS)
    def test_dependent_columns_share_their_effect(self, kind):
        X, y = draw(kind, 200, 4)
        alone = estimator(kind, penalty="none").fit(X, y)
        model = estimator(kind, penalty="none").fit(np.c_[X, 1 - 2 * X[:, 1]], y)
        Reference(kind, X, y, "none").check_fit(alone)
        assert model.model_.fit.dependent_columns == (1, 4)
        assert_allclose(model.coef_[..., 1], alone.coef_[..., 1] / 2, atol=1e-8)
        assert_allclose(model.coef_[..., 4], alone.coef_[..., 1] / -4, atol=1e-8)
        if kind == "softmax":
            assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-9)

    def test_nearly_dependent_columns_are_told_apart(self):
        X, _ = draw("squared", 100, 3)
        X[:, 2] = X[:, 1] + 1e-7 * X[:, 2]
        model = taut.Regressor(penalty="none").fit(X, X @ [1, 2, 3])
        assert_allclose(model.coef_, [1, 2, 3], atol=1e-6)

    @pytest.mark.usefixtures("unfactored")
    @pytest.mark.parametrize("kind", KINDS)
    def test_conjugate_gradients(self, kind):
        X, y = draw(kind, 300, 20, density=0.5)
        model = estimator(kind, penalty="none").fit(sparse.csr_array(X), y)
        assert model.result_.solver.endswith("conjugate gradients")
        Reference(kind, X, y, "none").check_fit(model)

    @pytest.mark.usefixtures("unfactored")
    @pytest.mark.parametrize("kind", ["squared", "logistic"])
    @pytest.mark.parametrize("unit", [1e-4, 1e-9, 1e-14, 1e9])
    def test_conjugate_gradients_do_not_overlook_columns_in_small_units(self, kind, unit):
        X, y = draw(kind, 300, 20)
        X[:, :3] *= unit
        model = estimator(kind, penalty="none", standardize=False).fit(X, y)
        Reference(kind, X, y, "none").check_fit(model)

    @pytest.mark.usefixtures("unfactored")
    def test_conjugate_gradients_reach_the_least_norm(self):
        X, y = draw("squared", 40, 90)
        model = taut.Regressor(penalty="none", standardize=False).fit(X, y)
        assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ y, atol=1e-4)

    @pytest.mark.parametrize("factored", [True, False])
    @pytest.mark.parametrize("kind", KINDS[2:])
    @pytest.mark.parametrize("how", ["wholly", "partly", "widely"])
    def test_separable_classes_are_refused(self, how, kind, factored, request):
        if not factored:
            request.getfixturevalue("unfactored")
        X, y = draw(kind, 120, 150 if how == "widely" else 4)
        if how != "widely":
            X[:, 3] = y + 0.1 * np.tanh(X[:, 3]) if how == "wholly" else (y == 1) & (X[:, 3] > 0)
        with pytest.raises(InputError, match=r"separable.*penalty"):
            taut.Classifier(penalty="none").fit(X, y)

    def test_one_row_on_the_wrong_side_is_enough_for_an_optimum(self):
        x = np.linspace(-1, 1, 200)
        y = (x > 0) ^ (np.arange(200) == 98)
        model = taut.Classifier(penalty="none").fit(x[:, None], y)
        residuals = special.expit(model.decision_function(x[:, None])) - y
        assert_allclose([residuals.sum(), residuals @ x], 0, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "penalty"), [("squared", "lasso"), ("logistic", "lasso"), ("softmax", "ridge")]
)
@pytest.mark.parametrize("store", STORES)
def test_row_blocks_on_several_threads(kind, penalty, store, monkeypatch):
    monkeypatch.setattr("taut.matrices.base._WORTH_A_THREAD", 0)
    X, y = draw(kind, 230, 240, density=0.15)
    path = path_of(kind, STORES[store](X), y, penalty=penalty, alphas=[0.1, 0.05, 0.02], n_jobs=3)
    assert dense(path.coefs).any()
    Reference(kind, X, y, penalty).check_path(path, [0, 2])


def settled_shares(monkeypatch):
    """For each call of the compiled path, the share of its alphas that it settled."""
    shares, follow = [], chords.follow_chords

    def recording(*arguments):
        done = follow(*arguments)
        shares.append(done / len(arguments[-2]))
        return done

    monkeypatch.setattr(chords, "follow_chords", recording)
    return shares


@pytest.mark.parametrize(("store", "fit_intercept"), [("dense", 1), ("dense", 0), ("sparse", 1)])
@pytest.mark.parametrize("penalty", ["lasso", "elasticnet"])
@pytest.mark.parametrize("kind", ["squared", "logistic"])
def test_the_compiled_path_needs_no_help(kind, penalty, store, fit_intercept, monkeypatch):
    shares, newtons = (
        settled_shares(monkeypatch),
        spy(monkeypatch, working_set.WorkingSet, "_solve"),
    )
    X, y = draw(kind, 90, 1100, density=0.2)
    X[:, 7] += 20
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    reference = Reference(kind, X, y, penalty, weights, True, bool(fit_intercept))
    alphas = reference.largest_slope() * np.geomspace(0.9, 0.05, 40)
    options = {"penalty": penalty, "sample_weight": weights, "fit_intercept": bool(fit_intercept)}
    path = path_of(kind, STORES[store](X), y, alphas=alphas, standardize=True, **options)
    assert set(shares) == {1}
    assert not newtons
    reference.check_path(path, [5, 39])


def test_newton_takes_over_where_the_compiled_path_does_not_settle(monkeypatch):
    monkeypatch.setattr(chords, "_MOST_STEPS", 1)
    shares = settled_shares(monkeypatch)
    X, y = draw("logistic", 90, 300)
    path = path_of("logistic", X, y, alphas=[0.15, 0.1, 0.03, 0.01])
    assert shares[-1] < 1
    Reference("logistic", X, y, "lasso").check_path(path, [1, 3])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["squared", "logistic", "softmax"])
def test_rare_columns_are_passed_over_only_if_they_cannot_enter(kind, fit_intercept, monkeypatch):
    monkeypatch.setattr(working_set, "NARROW", 0)
    monkeypatch.setattr(chords.Chords, "suit", lambda *_: False)
    checks, check = [], screening.RareColumns.check

    def recording(self, part, columns, W, penalty):
        found = check(self, part, columns, W, penalty)
        checks.append((found, self._whole.evaluate(W, through=part).gradient, penalty))
        return found

    monkeypatch.setattr(screening.RareColumns, "check", recording)
    X, y = draw(kind, 300, 600)
    X *= np.random.default_rng(0).random(X.shape) < 0.5 / np.arange(1, 601) ** 0.8
    X[:, 7] += 20
    reference = Reference(kind, X, y, "lasso", None, False, fit_intercept)
    alphas = reference.largest_slope() * np.geomspace(0.9, 0.02, 20)
    options = {"standardize": False, "fit_intercept": fit_intercept}
    reference.check_path(path_of(kind, sparse.csr_array(X), y, alphas=alphas, **options), [19])
    assert min(len(found.seen) for found, _, _ in checks) < 500
    for found, gradient, penalty in checks:
        assert_allclose(found.at.gradient, gradient[..., found.seen], atol=1e-12)
        assert (penalty.alpha > np.delete(np.abs(gradient), found.seen, axis=-1).T).all()


def test_conjugate_gradients_give_way_to_a_factor_when_they_are_slow(monkeypatch):
    monkeypatch.setattr(RowObjective, "block_cost", lambda self, _: 61 * self.evaluation_cost)
    monkeypatch.setattr(Job, "by_gram", False)
    X, y = draw("squared", 700, 520)
    easy = estimator("squared", alpha=10.0).fit(X, y)
    X = X.cumsum(axis=1)
    hard = estimator("squared", alpha=1e-7).fit(X, y)
    assert (easy.result_.solver, hard.result_.solver) == ("conjugate gradients", "normal equations")
    Reference("squared", X, y, "ridge").check_fit(hard)


@pytest.mark.parametrize("twin", [False, True])
def test_a_large_fit_without_a_penalty_has_the_least_norm(twin, monkeypatch):
    X, y = draw("logistic", 400, 12)
    if twin:
        X[:, 3] = X[:, 2]
    small = estimator("logistic", penalty="none").fit(X, y)
    monkeypatch.setattr(RowObjective, "block_cost", lambda *_: 1e7)
    rough = spy(monkeypatch, smooth_path.NewtonPath, "solve")
    large = estimator("logistic", penalty="none").fit(X, y)
    assert rough
    assert_allclose(large.coef_, small.coef_, rtol=1e-10)


@pytest.mark.parametrize("ratio", [1e3, 1e8])
@pytest.mark.parametrize(
    ("shape", "store", "options"),
    [
        ((2000, 600), "dense", {}),
        ((600, 2000), "dense", {}),
        ((3000, 2500), "sparse", {}),
        ((600, 260), "dense", {"loss": "huber"}),
        ((400, 30), "dense", {"loss": "huber", "penalty": "lasso"}),
    ],
)
def test_a_target_in_small_units_is_fitted_as_it_would_be_alone(shape, store, options, ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) + rng.normal(size=(shape[0], 1))
    if store == "sparse":
        X = sparse.csr_array(X * (rng.random(shape) < 0.02) * rng.random((shape[0], 1)) ** 2)
    large, small = X @ np.ones(shape[1]), X @ rng.normal(size=shape[1])
    large, small = (y / y.std() + 0.01 * rng.normal(size=len(y)) for y in (large, small))
    both = taut.Regressor(alpha=1e-2, **options).fit(X, np.c_[ratio * large, small])
    alone = taut.Regressor(alpha=1e-2, tol=1e-8, **options).fit(X, small)
    assert np.std(both.predict(X)[:, 1] - alone.predict(X)) < 2e-3


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_many_alphas_on_few_columns_are_not_all_held_for_each_row():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 2)), rng.integers(2, size=4000)
    peak = peak_bytes(lambda: taut.path(X, y, loss="logistic", penalty="ridge", alphas=2000))
    assert peak < 8 * 4000 * 2000


def test_folds_of_many_targets_do_not_keep_every_model():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(60, 2900)), rng.normal(size=(60, 20))
    model = taut.Regressor(alpha=np.geomspace(100, 1, 60), cv=10, n_jobs=1)
    assert peak_bytes(lambda: model.fit(X, Y)) < 8 * 2900 * 20 * 60 * 10 / 2


@pytest.mark.parametrize("penalty", ["ridge", "none"])
def test_a_first_hessian_from_few_rows_survives_columns_that_they_miss(monkeypatch, penalty):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 200))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    X[:, -20:] = 0
    for column in range(-20, 0):
        X[[*rng.choice(np.flatnonzero(y), 2), rng.choice(np.flatnonzero(~y))], column] = 1
    blocks, first = [], smooth_steps.first_hessian
    monkeypatch.setattr(
        smooth_steps, "first_hessian", lambda *given: blocks.append(first(*given)) or blocks[-1]
    )
    alpha = 1e-6 * (penalty == "ridge")
    model = taut.Classifier(penalty=penalty, **({"alpha": alpha} if alpha else {})).fit(X, y)
    assert blocks[0] is not None
    slopes = model.predict_proba(X)[:, 1] - y
    assert_allclose(slopes @ X / len(X), -alpha * X.var(axis=0) * model.coef_[0], atol=1e-12)
