import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.model_selection import GridSearchCV

import taut

SLOPES = {
    "squared": lambda Y, eta: eta - Y,
    "logistic": lambda Y, eta: expit(eta) - Y,
    "softmax": lambda Y, eta: softmax(eta, axis=1) - Y,
}
STORAGES = {
    "dense": np.asarray,
    "by column": np.asfortranarray,
    "sparse": sparse.csr_array,
}
PENALTIES = {"none": (0, 0), "ridge": (0.1, 0), "lasso": (0.03, 1), "elasticnet": (0.1, 0.5)}


def problem(loss, rows=120):
    """With a full column, a constant one, one far from zero, a rare one and an empty row."""
    random = np.random.default_rng(1)
    X = random.normal(size=(rows, 8)) * (random.random((rows, 8)) < [1, 0.7, *[0.2] * 5, 0.02])
    score = X[:, :3] @ [2, -1, 1] + random.normal(size=rows)
    X[:, 4], X[:, 5], X[7, :4] = 0.5, 1 + 0.1 * X[:, 0] ** 2, 0
    if loss == "squared":
        return taut.Regressor, X, score + 20, (score + 20)[:, None]
    if loss == "logistic":
        return taut.Classifier, X, score > 0, (score > 0)[:, None] * 1.0
    classes = np.digitize(score, [-1, 1])
    return taut.Classifier, X, classes, np.eye(3)[classes]


def by_hand(X, Y, loss, alpha, ratio, step, batch, rounds, start):
    W, b = start.T.copy(), np.zeros(Y.shape[1])
    for rows in np.split(np.arange(len(X)), range(batch, len(X), batch)) * rounds:
        slope = SLOPES[loss](Y[rows], X[rows] @ W + b) / len(rows)
        W, b = W - step * (X[rows].T @ slope + alpha * (1 - ratio) * W), b - step * slope.sum(0)
        W = np.sign(W) * np.maximum(np.abs(W) - step * alpha * ratio, 0)
    return W.T, b


def excess(model, exact):
    return (model.result_.objective - exact.result_.objective) / exact.model_.fit.null_objective


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("batch", [1, 32, "GD"])
def test_a_given_step_is_the_textbook_method(storage, loss, penalty, batch):
    kind, X, y, Y = problem(loss)
    start = np.random.default_rng(2).normal(size=(Y.shape[1], 8))
    solver = (
        taut.SGD(3, batch, 0.05, False, start) if batch != "GD" else taut.GD(0.05, 3, None, start)
    )
    alpha, ratio = PENALTIES[penalty]
    model = kind(penalty=penalty, alpha=alpha, standardize=False, solver=solver)
    model.fit(STORAGES[storage](X), y)
    W, b = by_hand(X, Y, loss, alpha, ratio, 0.05, len(X) if batch == "GD" else batch, 3, start)
    np.testing.assert_allclose(np.atleast_2d(model.coef_), W, rtol=0, atol=1e-12)
    np.testing.assert_allclose(model.intercept_, b.squeeze(), rtol=0, atol=1e-12)
    assert ((np.atleast_2d(model.coef_) == 0) == (W == 0)).all()
    assert model.result_.gap is None


@pytest.mark.parametrize("shrinkage", [0.5, 1.0, 1.5])
def test_lazy_shrinking_survives_a_ridge_term_that_wipes_the_model(shrinkage):
    _, X, y, Y = problem("logistic")
    alpha, solver = 2 * shrinkage / 0.1, taut.SGD(2, 1, 0.1, False)
    model = taut.Classifier(penalty="elasticnet", l1_ratio=0.001, alpha=alpha / 2, solver=solver)
    model.set_params(standardize=False).fit(sparse.csr_array(X), y)
    W, _ = by_hand(X, Y, "logistic", alpha / 2, 0.001, 0.1, 1, 2, np.zeros((1, 8)))
    np.testing.assert_allclose(model.coef_, W, rtol=0, atol=1e-12)


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("solver", [taut.GD(), taut.SGD(), taut.SGD(batch_size=16)], ids=repr)
@pytest.mark.parametrize("options", [{}, {"standardize": False}, {"fit_intercept": False}], ids=str)
def test_left_alone_they_reach_the_certified_optimum(storage, loss, penalty, solver, options):
    kind, X, y, _ = problem(loss, rows=400)
    weights = np.random.default_rng(3).integers(0, 4, len(X))
    options = {"penalty": penalty, "alpha": PENALTIES[penalty][0], **options}
    exact = kind(**options).fit(X[:, :7], y, weights)
    model = kind(**options, solver=solver).fit(STORAGES[storage](X[:, :7]), y, weights)
    assert model.result_.converged
    assert -1e-12 < excess(model, exact) <= min(1.2 * model.result_.gap + 1e-12, 1e-5)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("batch", [None, 128])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_five_epochs_are_close_in_any_units(standardize, batch, task):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 20)) + 0.5 * random.normal(size=(20_000, 1))
    y = 1e6 * (X @ random.normal(size=20) + 2 * random.normal(size=20_000))
    kind, y = (taut.Regressor, y) if task == "regression" else (taut.Classifier, y > 0)
    X = (X + 3) * np.logspace(-4, 4, 20)
    exact = kind(alpha=1e-6, standardize=standardize).fit(X, y)
    model = kind(alpha=1e-6, standardize=standardize, solver=taut.SGD(5, batch)).fit(X, y)
    assert model.result_.objective / exact.result_.objective == pytest.approx(1, abs=0.005)
    assert model.result_.gap is None
    assert model.result_.passes <= 5 + 2


@pytest.mark.parametrize("copies", [1, 12])
def test_halves_of_a_large_sparse_epoch_merge_well(copies):
    """Copies of a rare column settle together far sooner than any one's own size suggests."""
    random = np.random.default_rng(0)
    rows, each = 40_000, 60 // copies
    columns = random.integers(0, 40_000 // copies, (rows, each))
    X = sparse.csr_array((np.ones(rows * each), columns.ravel(), np.arange(rows + 1) * each))
    y = X @ random.normal(size=X.shape[1]) + random.normal(size=rows)
    X = sparse.hstack([X] * copies, format="csr")
    exact = taut.Regressor(alpha=1e-4).fit(X, y)
    models = [
        taut.Regressor(alpha=1e-4, solver=taut.SGD(10), n_jobs=n).fit(X, y) for n in (1, 2, 2)
    ]
    assert excess(models[0], exact) < 0.02
    np.testing.assert_array_equal(models[1].coef_, models[2].coef_)
    np.testing.assert_allclose(models[0].coef_, models[1].coef_, atol=1e-3)


@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_a_few_epochs_of_lasso_give_exact_zeros(storage):
    random = np.random.default_rng(0)
    X = random.normal(size=(5000, 50)) * (random.random((5000, 50)) < 0.3)
    y = X[:, :5].sum(axis=1) + random.normal(size=5000)
    model = taut.Regressor(penalty="lasso", alpha=0.08, solver=taut.SGD(5))
    assert np.flatnonzero(model.fit(STORAGES[storage](X), y).coef_).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("solver", [taut.SGD(), taut.SGD(10), taut.GD()], ids=repr)
def test_alpha_by_cross_validation(example, solver):
    model = taut.Classifier(solver=solver).fit(example.X, example.labels)
    exact = taut.Classifier().fit(example.X, example.labels)
    assert model.cv_.mean.min() == pytest.approx(exact.cv_.mean.min(), rel=0.05)
    assert model.alpha_ in model.cv_.alphas


def test_alphas_share_their_passes_and_match_lone_fits(example):
    alphas, solver = [1, 0.1, 0.01, 0.001], taut.SGD(20)
    model = taut.Regressor(alpha=alphas, solver=solver).fit(example.X, example.y)
    assert model.result_.passes < 7 * 22
    for alpha, coef in zip(alphas, model.path_.coefs, strict=True):
        lone = taut.Regressor(alpha=alpha, solver=solver).fit(example.X, example.y)
        np.testing.assert_allclose(coef, lone.coef_, atol=1e-12)


def test_large_values_and_offsets(example):
    X, y = example.X * 1e3 + 1e4, example.y
    exact = taut.Regressor(penalty="none").fit(X, y)
    for solver in taut.SGD(), taut.SGD(5):
        model = taut.Regressor(solver=solver).fit(X, y)
        assert np.abs(model.predict(X) - exact.predict(X)).max() < 0.05


def test_sparse_storage_learns_a_far_intercept(example):
    dense, stored = (
        taut.Regressor(alpha=1e-3, solver=taut.SGD(5)).fit(X, example.y + 100)
        for X in (example.X, sparse.csr_array(example.X))
    )
    assert stored.intercept_ == pytest.approx(100, abs=0.05)
    np.testing.assert_allclose(stored.coef_, dense.coef_, atol=1e-10)


@pytest.mark.parametrize("solver", [taut.GD(), taut.SGD()], ids=repr)
@pytest.mark.parametrize("alpha", [1e-2, 1e-6, 0])
@pytest.mark.parametrize("standardize", [True, False])
def test_outliers_leave_one_optimum(example, solver, alpha, standardize):
    example.X[:3, 0] = 900 * (2 * example.labels[:3] - 1)
    exact, model = (
        taut.Classifier(alpha=alpha, solver=s, standardize=standardize).fit(
            example.X, example.labels
        )
        for s in ("auto", solver)
    )
    assert abs(excess(model, exact)) < 2e-6


@pytest.mark.parametrize("solver", [taut.GD(), taut.SGD()], ids=repr)
def test_separable_classes_are_refused(example, solver):
    with pytest.raises(taut.InputError, match="separable"):
        taut.Classifier(penalty="none", solver=solver).fit(example.X, example.X[:, 0] > 0)


@pytest.mark.parametrize("method", [taut.GD, taut.SGD])
@pytest.mark.parametrize("rounds", [None, 5])
@pytest.mark.parametrize("kind", [taut.Regressor, taut.Classifier])
def test_a_step_that_diverges_is_refused_with_one_that_works(example, method, rounds, kind):
    X, y = example.X * 1e3 + 1e4, example.y if kind is taut.Regressor else example.labels
    name = "iterations" if method is taut.GD else "epochs"
    model = kind(alpha=1e-3, standardize=False, solver=method(step=0.01, **{name: rounds}))
    with pytest.raises(taut.InputError, match="too long") as refusal:
        model.fit(X, y)
    step = float(re.search(r"A step of (\S+) is", str(refusal.value))[1])
    objectives = (
        model.set_params(solver=method(step=step, **{name: 30})).fit(X, y).history_.objective
    )
    assert objectives[-1] < objectives[0]


def test_gradient_tol_and_iterations(example):
    X, y = example.X, example.y
    solver = taut.GD(step=0.1, gradient_tol=1e-9)
    model = taut.Regressor(alpha=0.1, standardize=False, solver=solver).fit(X, y)
    residual = model.predict(X) - y
    gradient = np.append(residual.mean(), X.T @ residual / len(X) + 0.1 * model.coef_)
    assert 5e-10 < np.linalg.norm(gradient) <= 1e-9
    assert model.result_.converged
    assert (np.diff(model.history_.objective) < 1e-14).all()
    assert model.set_params(solver=taut.GD(iterations=7)).fit(X, y).n_iter_ == 7


@pytest.mark.parametrize("solver", [taut.GD(), taut.SGD()], ids=repr)
def test_too_few_rounds_warn_with_the_gap(example, solver):
    with pytest.warns(taut.ConvergenceWarning, match="relative gap"):
        taut.Classifier(alpha=1e-4, solver=solver, max_iter=2).fit(example.X, example.labels)


@pytest.mark.parametrize("solver", [taut.SGD(300, step=0.004), taut.GD()], ids=repr)
def test_from_zero_wide_rows_give_the_minimum_norm(solver):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(100, 200)) * np.linspace(0.5, 1.2, 200), random.normal(size=100)
    options = {"standardize": False, "fit_intercept": False, "tol": 1e-12}
    model = taut.Regressor(penalty="none", solver=solver, **options).fit(X, y)
    np.testing.assert_allclose(model.coef_, np.linalg.pinv(X) @ y, atol=1e-5)


def test_early_stopping_keeps_the_best_epoch_and_beats_running_on():
    random = np.random.default_rng(0)
    X = random.normal(size=(1400, 380))
    y = X @ random.normal(size=380) / 20 + random.normal(size=1400)
    stopped, finished = (
        taut.Regressor(penalty="none", solver=taut.SGD(200, step=5e-4, early_stopping=early))
        for early in (0.2, False)
    )
    history = stopped.fit(X[:400], y[:400]).history_
    assert history.kept == history.held_out.argmin() < len(history.held_out) - 1 < 100
    assert history.norm[history.kept] == pytest.approx(
        np.linalg.norm(stopped.coef_ * stopped.model_.fit.spread)
    )
    assert stopped.result_.objective == pytest.approx(history.objective[history.kept])
    finished.fit(X[:400], y[:400])
    assert stopped.score(X[400:], y[400:]) > finished.score(X[400:], y[400:]) + 0.1


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        ("sgd", r"taut.SGD\(\)"),
        (taut.SGD(epochs=0), "epochs must be"),
        (taut.SGD(batch_size=2.5), "batch_size must be"),
        (taut.SGD(early_stopping=0.9), "early_stopping must be"),
        (taut.GD(step=-1), "step must be"),
        (taut.GD(start=[1, 2]), r"start must be shaped as coef_, \(5,\)"),
        (taut.GD(start=[1, 2, 3, np.nan, 5]), r"start\[3\] is NaN"),
    ],
)
def test_bad_solvers(example, solver, message):
    with pytest.raises(taut.InputError, match=message):
        taut.Regressor(solver=solver).fit(example.X, example.y)


def test_a_search_reaches_the_solver_and_a_file_keeps_it(example, tmp_path):
    model = taut.Regressor(alpha=1e-3, solver=taut.GD(step=0.1, start=np.ones(5)))
    search = GridSearchCV(model, {"solver__iterations": [1, 50]}).fit(example.X, example.y)
    search.best_estimator_.save(tmp_path / "m")
    loaded = taut.load(tmp_path / "m")
    assert loaded.solver == taut.GD(0.1, 50, start=np.ones(5))
    np.testing.assert_array_equal(loaded.history_.norm, search.best_estimator_.history_.norm)


@pytest.mark.parametrize("solver", [taut.SGD(10, step=0.01), taut.GD(0.1), taut.GD(0.9, 50)])
@pytest.mark.parametrize("penalty", ["ridge", "elasticnet"])
def test_a_stable_step_survives_the_strongest_alphas_of_a_grid(example, solver, penalty):
    model = taut.Regressor(penalty=penalty, solver=solver).fit(example.X, example.y)
    assert model.score(example.X, example.y) > 0.99


@pytest.mark.parametrize("solver", [taut.SGD(10, step=5), taut.GD(5)])
def test_the_step_suggested_on_a_grid_is_not_needlessly_short(example, solver):
    with pytest.raises(taut.InputError, match=r"A step of \de-0[123] is stable"):
        taut.Regressor(solver=solver).fit(example.X, example.y)


def test_sgd_certifies_despite_a_few_very_heavy_rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 10))
    y, weights = X[:, :3] @ [3, -2, 1] + random.normal(size=2000), np.ones(2000)
    weights[:5] = 1e4
    assert taut.Regressor(alpha=0.01, solver=taut.SGD()).fit(X, y, weights).result_.converged


def two_targets():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 12)) + 0.7 * rng.normal(size=(300, 1))
    return X, X @ rng.normal(size=(12, 2)) + rng.normal(size=(300, 2))


def test_gd_without_a_penalty_converges_on_targets_far_apart_in_size():
    X, Y = two_targets()
    model = taut.Regressor(penalty="none", solver=taut.GD()).fit(X, Y * [1, 1e-5])
    exact = np.linalg.lstsq(np.c_[X, np.ones(len(X))], Y[:, 1] * 1e-5)[0]
    assert model.result_.converged
    assert_allclose(model.coef_[1], exact[:-1], atol=1e-9)


def test_gd_warns_if_only_the_smaller_target_is_unfinished():
    X, Y = two_targets()
    with pytest.warns(taut.errors.ConvergenceWarning, match="stopped short"):
        model = taut.Regressor(alpha=0.1, solver=taut.GD(), max_iter=25).fit(X, Y * [1, 1e-5])
    assert model.result_.gap < 1e-6


def test_a_row_without_weight_does_not_loosen_a_small_target_s_fit():
    (X, Y), weights = two_targets(), np.r_[0, np.ones(299)]
    Y[:, 1] *= 1e-3
    model = taut.Regressor(alpha=0.1, solver=taut.GD())
    expected = model.fit(X, Y, weights).coef_
    Y[0] = 1e15
    assert_allclose(model.fit(X, Y, weights).coef_, expected, rtol=1e-7)
