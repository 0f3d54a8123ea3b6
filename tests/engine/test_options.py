"""Offsets, factors, bounds, groups, relaxing, scores and folds in time."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracle import draw
from scipy.optimize import minimize_scalar, nnls
from scipy.special import expit
from scipy.stats import median_abs_deviation
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit

import taut
from taut.solvers import class_blocks
from taut.solvers.group_sweeps import GroupSweeps
from taut.solvers.projected_steps import ProjectedStep

LOSSES = ["squared", "huber", "poisson", "gamma", "logistic", "softmax", "squared_hinge"]


def drawn(loss, rows=120, columns=12):
    random = np.random.default_rng(2)
    X = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1))
    eta, noise = X[:, :4] @ [0.6, -0.5, 0.4, 0.3], random.normal(size=rows)
    y = {
        "poisson": random.poisson(np.exp(eta)),
        "gamma": random.gamma(2, np.exp(eta)),
        "logistic": eta + noise > 0,
        "squared_hinge": eta + noise > 0,
        "softmax": np.digitize(eta + noise, [-0.5, 0.5]),
    }.get(loss, eta + noise)
    offset = 0.3 * random.normal(size=(rows, 3) if loss == "softmax" else rows)
    kind = taut.Classifier if y.dtype == bool or loss == "softmax" else taut.Regressor
    return kind(loss="logistic" if loss == "softmax" else loss), X, y, offset


def options(penalty, columns=12):
    factors = np.repeat(np.append([0, 2], np.ones(columns)), 2)[:columns]
    groups = np.arange(columns) // 2 if penalty == "group" else None
    return {"penalty": penalty, "penalty_factor": factors, "feature_groups": groups}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", ["lasso", "elasticnet", "group"])
@pytest.mark.parametrize("bounds", [None, (0, None)])
@pytest.mark.parametrize("columns", [12, 300])
def test_the_first_alpha_is_just_enough(loss, penalty, bounds, columns):
    model, X, y, offset = drawn(loss, columns=columns)
    given = options(penalty, columns) | {"loss": model.loss, "offset": offset, "bounds": bounds}
    given["sample_weight"] = np.arange(len(X)) % 3
    first = taut.path(X, y, alphas=1, **given).alphas[0]
    coefs = taut.path(X, y, alphas=[first, 0.99 * first], **given).coefs.toarray()
    coefs = coefs.reshape(2, -1, columns)
    assert coefs[0, :, :2].any()
    assert not coefs[0, :, 2:].any()
    assert coefs[1, :, 2:].any()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", ["ridge", "lasso", "group"])
def test_weights_are_repeated_rows_with_every_option(loss, penalty):
    model, X, y, offset = drawn(loss)
    weights, folds = 1 + np.arange(len(X)) % 3, np.arange(len(X)) % 4
    model.set_params(**options(penalty), bounds=(-0.3, 0.5), tol=1e-7)
    weighted = clone(model).set_params(cv=folds).fit(X, y, weights, offset)
    rows = np.repeat(np.arange(len(X)), weights)
    repeated = model.set_params(cv=folds[rows]).fit(X[rows], y[rows], offset=offset[rows])
    np.testing.assert_allclose(weighted.cv_.alphas, repeated.cv_.alphas, rtol=1e-6)
    np.testing.assert_allclose(weighted.cv_.mean, repeated.cv_.mean, rtol=1e-4)
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", ["ridge", "lasso", "group"])
@pytest.mark.parametrize("bounds", [None, (0, None)])
def test_wide_data_with_default_settings(loss, penalty, bounds):
    model, X, y, _ = drawn(loss, rows=60, columns=250)
    groups = np.arange(250) // 5 if penalty == "group" else None
    assert (
        model.set_params(penalty=penalty, bounds=bounds, feature_groups=groups)
        .fit(X, y)
        .result_.converged
    )


@pytest.mark.parametrize("loss", ["huber", "poisson", "gamma"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("solver", ["auto", taut.SGD(), taut.GD()], ids=str)
def test_the_units_of_y_do_not_matter(loss, unit, solver):
    model, X, y, _ = drawn(loss)
    plain = model.set_params(alpha=0.01).fit(X, y).predict(X)
    model.set_params(alpha=0.01 * (unit if loss == "poisson" else 1), solver=solver)
    np.testing.assert_allclose(
        model.fit(X, unit * y).predict(X) / unit, plain, rtol=0.02, atol=0.02
    )


@pytest.mark.parametrize("shape", [(200, 30), (30, 80)])
def test_non_negative_least_squares(shape):
    random = np.random.default_rng(0)
    X = np.cumsum(random.random(shape), axis=1)
    y = X[:, ::7].sum(axis=1) + random.normal(size=len(X))
    model = taut.Regressor(penalty="none", bounds=(0, None), fit_intercept=False).fit(X, y)
    np.testing.assert_allclose(model.coef_, nnls(X, y)[0], atol=1e-7)


def test_a_constant_column_obeys_its_bounds(example):
    example.X[:, 2] = 3
    free = taut.Regressor(alpha=0.01).fit(example.X, example.y)
    model = taut.Regressor(alpha=0.01, bounds=({2: 1.5}, None)).fit(example.X, example.y)
    assert model.coef_[2] == 1.5
    np.testing.assert_allclose(model.predict(example.X), free.predict(example.X), atol=1e-9)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize(
    ("options", "charge"),
    [
        ({"alpha": 0.1}, 0.1 * 1.5**2 / 2),
        ({"alpha": 0.1, "penalty_factor": {2: 4}}, 0.4 * 1.5**2 / 2),
        ({"alpha": 0.1, "solver": taut.GD()}, 0.1 * 1.5**2 / 2),
        ({"alpha": 0.1, "solver": taut.SGD()}, 0.1 * 1.5**2 / 2),
        ({"alpha": 0.1, "penalty": "lasso"}, 0.1 * 1.5),
        ({"alpha": [0.1], "penalty": "lasso", "relax": True}, 0.1 * 1.5),
        ({"alpha": 0.1, "penalty": "elasticnet"}, 0.05 * (1.5 + 1.5**2 / 2)),
        ({"penalty": "none"}, 0),
    ],
)
def test_a_constant_column_that_is_held_off_zero_is_penalised(
    example, options, charge, loss, standardize
):
    X, y = example.X, np.exp(example.y / 5)
    X[:, 2] = 3
    free = taut.Regressor(loss=loss, standardize=standardize, **options).fit(X, y)
    held = taut.Regressor(**free.get_params(deep=False) | {"bounds": ({2: 1.5}, None)}).fit(X, y)
    assert held.coef_[2] == 1.5
    assert held.result_.converged
    # Standardising multiplies the coefficient by its column's deviation, which is zero.
    expected = free.result_.objective + (0 if standardize else charge)
    assert held.result_.objective == pytest.approx(expected, abs=1e-6)


def test_a_held_constant_column_counts_in_its_groups_norm(example):
    X, y = example.X[:, :2].copy(), example.y
    X[:, 1] = 3
    options = {"bounds": ({1: 4}, None), "feature_groups": [0, 0], "standardize": False}
    model = taut.Regressor(penalty="group", alpha=1.0, **options).fit(X, y)
    best = minimize_scalar(lambda w: np.var(y - w * X[:, 0]) / 2 + np.sqrt(2) * np.hypot(w, 4))
    np.testing.assert_allclose(model.coef_, [best.x, 4], rtol=1e-6)
    assert model.result_.objective == pytest.approx(best.fun)


def test_a_held_constant_column_is_one_of_a_subset(example):
    example.X[:, 2] = 3
    options = {"bounds": ({2: 1.5}, None), "standardize": False, "l2": 0.1}
    held = taut.Regressor(penalty="l0", n_nonzero=3, **options).fit(example.X, example.y)
    rest = taut.Regressor(alpha=0.1, standardize=False).fit(example.X[:, :2], example.y)
    assert np.flatnonzero(held.coef_).tolist() == [0, 1, 2]
    assert held.result_.objective == pytest.approx(rest.result_.objective + 0.1 * 1.5**2 / 2)


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "none"])
def test_an_infinite_factor_leaves_its_column_out(example, penalty):
    model = taut.Regressor(penalty=penalty, penalty_factor=[np.inf, 1, 2, 1, 1])
    without = taut.Regressor(penalty=penalty, penalty_factor=[1, 2, 1, 1])
    expected = np.append(0, without.fit(example.X[:, 1:], example.y).coef_)
    np.testing.assert_allclose(model.fit(example.X, example.y).coef_, expected, atol=1e-9)


def test_a_tables_levels_are_one_group_and_options_go_by_name():
    random = np.random.default_rng(0)
    real, idle = random.choice(list("abcd"), (2, 400))
    size, years = random.normal(size=400), random.uniform(1, 9, 400)
    claims = random.poisson(years * np.exp(0.3 * size + (real == "a")))
    table = pl.DataFrame(
        {"real": real, "idle": idle, "size": size, "log": np.log(years), "n": claims}
    )
    model = taut.Regressor(loss="poisson", penalty="group", alpha=0.3)
    model.set_params(penalty_factor={"size": 0}, bounds=(None, {"size": 0.2}))
    terms = model.fit(table, "n", offset="log").terms()
    assert sorted(terms) == ["real=a", "real=b", "real=c", "real=d", "size"]
    assert terms["size"] == pytest.approx(0.2, abs=1e-15)
    np.testing.assert_allclose(model.predict(table), years * model.predict(table, offset=0))
    assert model.predict(table).mean() == pytest.approx(claims.mean())


@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic"])
@pytest.mark.parametrize("columns", [12, 300])
def test_relaxing_at_one_alpha_is_the_refit(loss, columns):
    model, X, y, offset = drawn(loss, columns=columns)
    refit = clone(model).set_params(penalty="none")
    model.set_params(penalty="lasso", alpha=0.1, relax=True).fit(X, y, offset=offset)
    used = np.flatnonzero(model.coef_)
    refit.fit(X[:, used], y, offset=offset)
    np.testing.assert_allclose(model.coef_.ravel()[used], refit.coef_.ravel(), atol=1e-4)
    assert model.relax_ == 1


def test_relaxing_is_chosen_in_the_same_folds():
    random = np.random.default_rng(0)
    X = random.normal(size=(90, 300))
    y, folds = X[:, :3] @ [3, 2, 2] + random.normal(size=90), np.arange(90) % 3
    plain = taut.Regressor(penalty="lasso", cv=folds).fit(X, y)
    model = clone(plain).set_params(relax=True).fit(X, y)
    assert np.flatnonzero(model.coef_).tolist() == [0, 1, 2]
    errors = []
    for test in (folds == fold for fold in range(3)):
        own = (taut.Regressor(penalty="lasso", alpha=model.alpha_, relax=r) for r in (False, True))
        shrunk, refit = (one.fit(X[~test], y[~test]).predict(X[test]) for one in own)
        errors.append(np.mean((shrunk + model.relax_ * (refit - shrunk) - y[test]) ** 2) / 2)
    assert model.cv_.mean.min() == pytest.approx(np.mean(errors), rel=1e-6)
    assert model.cv_.mean.min() < plain.cv_.mean.min()


@pytest.mark.parametrize("alpha", ["cv", 0.05])
def test_a_list_of_mixings_shares_its_folds(alpha):
    model, X, y, _ = drawn("squared")
    model.set_params(penalty="elasticnet", alpha=alpha, l1_ratio=[0, 0.5, 1]).fit(X, y)
    each = {
        ratio: taut.Regressor(
            penalty="elasticnet", l1_ratio=ratio, alpha=[alpha] if alpha != "cv" else alpha
        ).fit(X, y)
        for ratio in (0, 0.5, 1)
    }
    assert model.l1_ratio_ == min(each, key=lambda ratio: each[ratio].cv_.mean.min())
    np.testing.assert_array_equal(model.coef_, each[model.l1_ratio_].coef_)


@pytest.mark.parametrize(
    ("loss", "scoring", "oracle", "method"),
    [
        ("squared", "mae", metrics.mean_absolute_error, "predict"),
        ("poisson", "neg_mean_squared_error", metrics.mean_squared_error, "predict"),
        ("huber", "rmse", metrics.root_mean_squared_error, "predict"),
        ("poisson", None, lambda *pair: metrics.mean_poisson_deviance(*pair) / 2, "predict"),
        ("gamma", None, lambda *pair: metrics.mean_gamma_deviance(*pair) / 2, "predict"),
        ("softmax", "accuracy", metrics.zero_one_loss, "predict"),
        ("squared_hinge", "auc", lambda *p: 1 - metrics.roc_auc_score(*p), "decision_function"),
        (
            "softmax",
            "auc",
            lambda *p: 1 - metrics.roc_auc_score(*p, multi_class="ovr"),
            "predict_proba",
        ),
        ("softmax", "brier", metrics.brier_score_loss, "predict_proba"),
    ],
)
def test_scores(loss, scoring, oracle, method):
    model, X, y, offset = drawn(loss)
    folds, scores = np.arange(len(X)) % 3, []
    for test in (folds == fold for fold in range(3)):
        own = clone(model).set_params(alpha=0.1).fit(X[~test], y[~test], offset=offset[~test])
        scores.append(oracle(y[test], getattr(own, method)(X[test], offset[test])))
    model.set_params(alpha=[0.1], cv=folds, scoring=scoring, tol=1e-10).fit(X, y, offset=offset)
    assert model.cv_.mean[0] == pytest.approx(np.mean(scores), rel=1e-5)


def test_folds_in_time_never_train_on_the_future(example):
    X, y = example.X, example.y
    ours, theirs = (taut.Regressor(cv=cv).fit(X, y).cv_.mean for cv in ("time", TimeSeriesSplit(5)))
    np.testing.assert_allclose(ours, theirs)
    assert taut.Regressor(cv="time").fit(X, y, groups=np.arange(200) // 70).model_.folds == 2
    with pytest.raises(taut.InputError, match="Sort the rows by time"):
        taut.Regressor(cv="time").fit(X, y, groups=np.arange(200) % 7)


def test_huber_shrugs_off_outliers():
    errors = np.zeros(2)
    for seed in range(50):
        random = np.random.default_rng(seed)
        X, slopes = random.normal(size=(1000, 10)), random.normal(size=10)
        clean = X @ slopes + random.normal(size=1000)
        dirty = clean + (np.arange(1000) < 50) * random.choice([-50, 50], 1000) * clean.std()
        robust = taut.Regressor(loss="huber", penalty="none").fit(X, dirty)
        best = taut.Regressor(penalty="none").fit(X, clean)
        errors += [np.linalg.norm(model.coef_ - slopes) for model in (robust, best)]
        assert 1.2 < robust.threshold_ < 1.65
    assert errors[0] < 1.5 * errors[1]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_stream_with_offsets_and_bounds(loss):
    model, X, y, offset = drawn(loss, rows=4000)
    model.set_params(alpha=0.01, bounds=(-0.3, None))
    exact = clone(model).fit(X, y, offset=offset)
    model.set_params(solver=taut.SGD())
    for rows in np.split(np.arange(4000), 8) * 3:
        model.partial_fit(X[rows], y[rows], offset=offset[rows])
    assert model.coef_.min() >= -0.3
    # Only the weak penalty settles what is added to all classes alike.
    apart = model.coef_ - exact.coef_
    assert np.abs(apart - (loss == "softmax") * apart.mean(axis=0)).max() < 0.08


@pytest.mark.parametrize(
    "given",
    [
        {"loss": "squared_hinge", "penalty": "none"},
        {"penalty": "none", "bounds": (0, None)},
        {"penalty": "lasso", "penalty_factor": [0, 1, 1, 1, 1]},
        {"penalty_factor": [0, 1, 1, 1, 1], "alpha": 0.1},
    ],
    ids=str,
)
def test_separable_classes_with_nothing_to_hold_them(example, given):
    with pytest.raises(taut.InputError, match="separable"):
        taut.Classifier(**given).fit(example.X, example.X[:, 0] > 0)


@pytest.mark.parametrize("penalty", ["ridge", "lasso", "group"])
@pytest.mark.parametrize("columns", [12, 300])
def test_free_softmax_coefficients_sum_to_zero(penalty, columns):
    model, X, y, _ = drawn("softmax", columns=columns)
    model.set_params(**options(penalty, columns), alpha=0.02).fit(X, y)
    assert model.coef_[:, :2].all()
    np.testing.assert_allclose(model.coef_[:, :2].sum(axis=0), 0, atol=1e-14)
    assert model.intercept_.sum() == pytest.approx(0, abs=1e-14)


def test_bounds_can_hold_separable_classes(example):
    model = taut.Classifier(penalty="none", bounds=(-2, 2)).fit(example.X, example.X[:, 0] > 0)
    assert model.coef_[0, 0] == 2


@pytest.mark.parametrize(
    ("given", "y", "message"),
    [
        ({"loss": "poisson"}, [1, 2, -1, 3], r"0 or more, but y\[2\] is -1"),
        ({"loss": "gamma"}, [1, 0, 1, 3], r"above 0, but y\[1\] is 0"),
        ({"loss": "poisson"}, [0, 0, 0, 0], "Every y is 0"),
        ({"loss": "poisson", "penalty": "none"}, [0, 0, 2, 3], "counts are all zero"),
        ({"bounds": ([0, 2], 1)}, None, "bounds of 'x1' are crossed"),
        ({"bounds": 0}, None, r"\(lower, upper\)"),
        ({"penalty_factor": [1, -1]}, None, "penalty_factor of 'x1' must be 0 or more"),
        ({"penalty_factor": [1]}, None, "each of the 2 columns"),
        ({"penalty_factor": {"z": 1}}, None, "names 'z'"),
        ({"feature_groups": [0, 0]}, None, "'group'"),
        ({"penalty": "group", "feature_groups": [0, 0], "penalty_factor": [1, 2]}, None, "same"),
        ({"penalty": "group", "solver": taut.SGD()}, None, "group's norm"),
        ({"relax": True}, None, "sparse penalty"),
        ({"scoring": "auc"}, None, "scoring for regression"),
        ({"threshold": 1}, None, "'huber'"),
        ({"bounds": (0, 1), "features": taut.Polynomial()}, None, "center=False"),
    ],
    ids=str,
)
def test_bad_options(given, y, message):
    X = np.array([[0, 1], [0, 2], [1, 1], [1, 2.5]])
    with pytest.raises(taut.InputError, match=message):
        taut.Regressor(**given).fit(X, y or [1, 2, 3, 5])


@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic"])
@pytest.mark.parametrize("shared", [0, 30])
def test_many_small_groups_meet_their_optimality_conditions(loss, shared):
    """Sweeps suffice for loosely related columns, and hand over to Newton for closely related."""
    _, X, y, _ = drawn(loss, rows=150, columns=600)
    X += shared * np.repeat(np.random.default_rng(0).normal(size=(150, 20)), 30, axis=1)
    check_group_path(loss, X, y, 3, alphas=20)


def with_a_shared_factor(rows, columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns)) + 0.4 * random.normal(size=(rows, 1))
    return X, X[:, :60].sum(axis=1) / 25 + random.normal(size=rows)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_groups_that_share_a_factor_settle_in_few_steps(loss):
    X, y = with_a_shared_factor(300, 900)
    check_group_path(loss, X, y if loss == "squared" else 1 * (y > 0), 6, alphas=8, max_iter=20)


def test_sweeps_that_make_headway_are_kept_though_their_goal_is_out_of_reach(monkeypatch):
    calls, minimise = [], GroupSweeps.minimise

    def with_no_goal(self, *arguments):
        calls.append(self)
        return minimise(self, *arguments[:-1], 1e-300)

    monkeypatch.setattr(GroupSweeps, "minimise", with_no_goal)
    monkeypatch.setattr(ProjectedStep, "_proximal_step", lambda *_: pytest.fail("They gave up."))
    check_group_path("squared", *with_a_shared_factor(500, 600), 6, alphas=[0.05, 0.03], tol=1e-7)
    assert calls


def check_group_path(loss, X, y, size, **given):
    groups = np.arange(X.shape[1]) // size
    path = taut.path(
        X, y, loss=loss, penalty="group", feature_groups=groups, standardize=False, **given
    )
    assert path.gaps.max() <= 1e-4
    for alpha, coef, b in zip(path.alphas, path.coefs.toarray(), path.intercepts, strict=True):
        eta = X @ coef + b
        mean = {"poisson": np.exp, "logistic": expit}.get(loss, np.positive)(eta)
        pull = (X.T @ (y - mean) / (len(y) * np.sqrt(size) * alpha)).reshape(-1, size)
        w = coef.reshape(-1, size)
        assert np.linalg.norm(pull, axis=1).max() < 1.02
        used = w.any(axis=1)
        units = w[used] / np.linalg.norm(w[used], axis=1, keepdims=True)
        np.testing.assert_allclose(pull[used], units, atol=0.011)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_many_classes_on_correlated_columns_take_few_passes(loss, monkeypatch):
    random = np.random.default_rng(0)
    X = np.cumsum(random.normal(size=(4000, 120)), axis=1)
    y = (X @ random.normal(size=(120, 30)) / 60 + random.gumbel(size=(4000, 30))).argmax(axis=1)
    result = taut.Classifier(loss=loss, alpha=1e-4).fit(X, y).result_
    monkeypatch.setattr(class_blocks, "_MOST_COLUMNS", 0)
    plain = taut.Classifier(loss=loss, alpha=1e-4).fit(X, y).result_
    assert result.objective == pytest.approx(plain.objective, rel=1e-5)
    assert 2 * result.passes < plain.passes


def test_an_infinite_factor_cannot_meet_bounds_that_leave_out_zero():
    model, X, y, _ = drawn("squared")
    model.set_params(penalty_factor={3: np.inf}, bounds=(0.2, 1))
    with pytest.raises(taut.InputError, match="at 0, which is outside its bounds"):
        model.fit(X, y)


def test_rare_levels_do_not_stall_the_pilot_of_hubers_threshold():
    random = np.random.default_rng(0)
    X = np.hstack([random.normal(size=(1500, 10)), random.random((1500, 150)) < 0.002])
    y = 1e4 * (X @ random.normal(size=160) + 0.1 * random.standard_t(3, 1500))
    threshold = taut.Regressor(loss="huber", alpha=1e-7).fit(X, y).threshold_
    model = taut.Regressor(loss="huber", alpha=1e-9, threshold=threshold).fit(X, y)
    scale = median_abs_deviation(y - model.predict(X), scale="normal")
    assert threshold == pytest.approx(1.345 * scale, rel=0.02)


def test_unpenalised_huber_takes_few_steps_on_rare_levels():
    random = np.random.default_rng(0)
    X = np.hstack([random.normal(size=(1500, 10)), random.random((1500, 150)) < 0.002])
    y = X @ random.normal(size=160) + random.standard_t(2, 1500)
    model = taut.Regressor(loss="huber", penalty="none").fit(X, y)
    slopes = np.clip(y - model.predict(X), -model.threshold_, model.threshold_)
    np.testing.assert_allclose(slopes @ X, 0, atol=1e-7)
    assert model.n_iter_ < 100


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("penalty", ["lasso", "group"])
def test_a_wide_path_keeps_a_constant_column_within_its_bounds(loss, penalty):
    X, y = draw(loss, 80, 600)
    X[:, 300], lower = 2.0, np.where(np.arange(600) == 300, 0.5, -np.inf)
    groups = {"feature_groups": np.arange(600) // 2} if penalty == "group" else {}
    options = {"loss": loss, "penalty": penalty, "alphas": [0.2, 0.1], **groups}
    held, free = taut.path(X, y, bounds=(lower, None), **options), taut.path(X, y, **options)
    assert_allclose(held.coefs[:, [300]].toarray(), 0.5)
    assert_allclose(
        held.coefs @ X.T + held.intercepts[:, None],
        free.coefs @ X.T + free.intercepts[:, None],
        atol=0.01,
    )
