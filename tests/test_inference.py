"""The evidence, predictive deviations and standard errors, against independent calculations."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import taut
from taut import covariance, evidence
from taut.summary import description


def drawn(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns)) * random.uniform(0.2, 2, columns) + 1
    return X, 3 + X @ random.normal(size=columns) * 2 / columns**0.5 + 2 * random.normal(size=rows)


def minus_log_evidence(logs, kernel, y):
    """Of the contrasts of y, which a flat intercept leaves."""
    basis = np.linalg.svd(np.ones((len(y), 1)))[0][:, 1:]
    C = np.exp(logs[0]) * basis.T @ kernel @ basis + np.exp(logs[1]) * np.eye(len(y) - 1)
    return np.linalg.slogdet(C)[1] + (y @ basis) @ np.linalg.solve(C, y @ basis)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(80, 6), (70, 90)])
def test_evidence_agrees_with_a_direct_maximisation(shape, storage, tmp_path):
    X, y = drawn(shape[0] + 5, shape[1])
    new, X, y = X[:5], X[5:], y[5:]
    factors, offset = np.linspace(0.5, 2, shape[1]), np.sin(y)
    model = taut.Regressor(alpha="evidence", penalty_factor=factors)
    model.fit(storage(X), y + offset, offset=offset).save(tmp_path / "m")
    model = taut.load(tmp_path / "m")
    Z, N = ((A - X.mean(0)) / X.std(0) / np.sqrt(factors) for A in (X, new))
    options = {"xatol": 1e-8, "fatol": 1e-12}
    best = optimize.minimize(
        minus_log_evidence, [0, 0], (Z @ Z.T, y), "Nelder-Mead", options=options
    )
    prior, noise = np.exp(best.x)
    assert_allclose([model.prior_variance_, model.noise_variance_], [prior, noise], rtol=1e-5)
    assert_allclose(model.alpha_, noise / prior / len(y), rtol=1e-5)
    S = np.linalg.inv(Z.T @ Z / noise + np.eye(shape[1]) / prior)
    mean, std = model.predict(storage(new), offset=0, return_std=True)
    assert_allclose(mean, y.mean() + N @ S @ Z.T @ y / noise, rtol=1e-5)
    assert_allclose(std**2, noise * (1 + 1 / len(y)) + (N @ S * N).sum(1), rtol=1e-5)


@pytest.mark.parametrize("shape", [(100, 10), (150, 200)])
def test_intervals_cover_data_drawn_from_the_prior(shape):
    hits = []
    for seed in range(40):
        X, y = drawn(shape[0] + 200, shape[1], seed)
        model = taut.Regressor(alpha="evidence", standardize=False).fit(X[200:], y[200:])
        mean, std = model.predict(X[:200], return_std=True)
        hits.append(np.abs(y[:200] - mean) < 1.96 * std)
    assert 0.93 <= np.mean(hits) <= 0.97


@pytest.mark.parametrize("shape", [(40, 4), (20, 50)])
def test_evidence_takes_weights_as_rows_and_targets_in_any_units(shape):
    X, y = drawn(*shape)
    copies = np.arange(len(y)) % 3
    one = taut.Regressor(alpha="evidence").fit(X.repeat(copies, 0), y.repeat(copies))
    two = taut.Regressor(alpha="evidence").fit(X, np.c_[y, 10 * y], copies)
    std = one.predict(X, return_std=True)[1]
    assert_allclose(two.predict(X, return_std=True)[1], np.c_[std, 10 * std], 1e-6, 1e-5)


def test_the_kernel_form_agrees_with_features_written_out(monkeypatch):
    X, y = drawn(70, 12)
    from taut import embedding

    def fitted():
        model = taut.Regressor(alpha="evidence", features=taut.Polynomial(2)).fit(X[5:], y[5:])
        return model.predict(X[:5], return_std=True)

    plain = fitted()
    monkeypatch.setattr(embedding, "SMALL_BYTES", 0)
    monkeypatch.setattr(embedding, "KEPT_BYTES", 0)
    assert_allclose(fitted(), plain, rtol=1e-6)


def test_the_maximum_may_be_at_either_end():
    X, y = drawn(30, 3)
    ones = np.c_[np.ones(30), X]
    for noise in (y - ones @ np.linalg.lstsq(ones, y)[0], np.ones(30)):
        model = taut.Regressor(alpha="evidence").fit(X, noise)
        assert np.abs(model.coef_).max() < 1e-8
        assert "no effects at all" in model.summary()
    exact = taut.Regressor(alpha="evidence").fit(X, X @ [1, 2, 3])
    assert_allclose(exact.coef_, [1, 2, 3], rtol=1e-10)
    wide = drawn(20, 60)[0]
    top = np.linalg.svd(wide - wide.mean(0))[0][:, 0]
    model = taut.Regressor(alpha="evidence", standardize=False).fit(wide, top)
    assert "no noise at all" in model.summary()
    assert_allclose(model.predict(wide), top, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"loss": "huber"}, "loss is 'huber'"),
        ({"penalty": "lasso"}, "penalty is 'lasso'"),
        ({"penalty": "none"}, "penalty is 'none'"),
        ({"bounds": (0, None)}, "bounds"),
        ({"penalty_factor": [0, 1, 1]}, "penalty_factor of 0"),
        ({"solver": taut.SGD()}, "solver"),
    ],
)
def test_evidence_is_refused_with_the_reason(options, reason):
    with pytest.raises(taut.InputError, match=reason):
        taut.Regressor(alpha="evidence", **options).fit(*drawn(30, 3))


def test_return_std_is_refused_with_the_reason(monkeypatch):
    X, y = drawn(30, 3)
    monkeypatch.setattr(evidence, "MOST_POSTERIOR", 8)
    for alpha, reason in (("evidence", "keeps at most"), (1.0, "needs squared loss")):
        with pytest.raises(taut.InputError, match=reason):
            taut.Regressor(alpha=alpha).fit(X, y).predict(X, return_std=True)


@pytest.mark.parametrize("by_gram", [False, True])
@pytest.mark.parametrize("loss", ["squared", "gamma", "poisson", "logistic"])
def test_errors_agree_with_statsmodels(loss, by_gram, tmp_path, monkeypatch):
    sm = pytest.importorskip("statsmodels.api")
    if by_gram:
        monkeypatch.setattr(covariance, "_SMALL_ENTRIES", 0)
    X, y = drawn(150, 4)
    y, family = {
        "squared": (y, sm.families.Gaussian()),
        "gamma": (np.exp(y / 5), sm.families.Gamma(sm.families.links.Log())),
        "poisson": (np.round(np.exp(y / 5)), sm.families.Poisson()),
        "logistic": (1.0 * (y > np.median(y)), sm.families.Binomial()),
    }[loss]
    copies, offset, is_t = np.arange(150) % 3, np.sin(X[:, 0]) / 4, loss in ("squared", "gamma")
    kind = taut.Classifier if loss == "logistic" else taut.Regressor
    kind(loss=loss, penalty="none").fit(X, y, copies, offset).save(tmp_path / "m")
    model, rows = taut.load(tmp_path / "m"), np.arange(150).repeat(copies)
    oracle = sm.GLM(y[rows], sm.add_constant(X[rows]), family, offset=offset[rows])
    right, found = oracle.fit(tol=1e-14, use_t=is_t), model.inference()
    assert_allclose(found.se, right.bse, rtol=1e-6)
    assert_allclose(found.p_value, right.pvalues, rtol=1e-4)
    assert_allclose(np.c_[found.lower, found.upper], right.conf_int(), atol=1e-6)
    sandwich = oracle.fit(tol=1e-14, cov_type="HC0").bse * (150 / 145) ** (is_t / 2)
    assert_allclose(model.inference(robust=True).se, sandwich, rtol=1e-6)
    assert f"{found.se[1]:.6g}" in model.summary()
    shown = json.loads(json.dumps(description(model.model_, robust=True), allow_nan=False))
    assert shown["inference"]["coef"]["x0"]["se"] == pytest.approx(sandwich[1])


def test_softmax_errors_are_those_of_centred_coefficients(example):
    sm = pytest.importorskip("statsmodels.api")
    X, labels = example.X[:, 1:3], example.species
    model = taut.Classifier(penalty="none").fit(X, labels)
    oracle = sm.MNLogit(np.unique(labels, return_inverse=True)[1], sm.add_constant(X))
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(3))
    for robust, kind in ((False, "nonrobust"), (True, "HC0")):
        right = centring @ oracle.fit(disp=0, cov_type=kind).cov_params() @ centring.T
        assert_allclose(model.inference(robust).se.ravel() ** 2, right.diagonal(), rtol=1e-6)
    assert model.summary().count("Std. error") == 3


def test_huber_errors_are_a_sandwich():
    X, y = drawn(100, 3)
    model = taut.Regressor(loss="huber", penalty="none").fit(X, y)
    A, residuals, reach = np.c_[np.ones(100), X], y - model.predict(X), model.threshold_
    inside = A[np.abs(residuals) <= reach]
    half = np.linalg.solve(inside.T @ inside, A.T * np.clip(residuals, -reach, reach))
    assert_allclose(model.inference().se ** 2, (half**2).sum(1) * 100 / 96, rtol=1e-8)


def test_least_squares_predicts_a_deviation_for_each_target():
    sm = pytest.importorskip("statsmodels.api")
    X, y = drawn(40, 3)
    model = taut.Regressor(penalty="none").fit(X, np.c_[y**2, y])
    right = sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(model.predict(X, return_std=True)[1][:, 1], right.get_prediction().se_obs)
    assert_allclose(model.inference(robust=True).se[1], right.HC1_se)


def test_a_centred_polynomial_has_the_errors_of_its_shown_terms():
    X, y = drawn(40, 2)
    models = [
        taut.Regressor(penalty="none", features=taut.Polynomial(2, center=center)).fit(X, y)
        for center in (True, False)
    ]
    assert_allclose(*(model.inference().se for model in models))


def test_published_errors(public_tables):
    published = json.loads((public_tables.parent / "published.json").read_text())
    right = published["esl_table_4_2"]
    heart = pd.read_csv(public_tables / "saheart.csv").drop(columns=["adiposity", "typea"])
    heart["famhist"] = 1.0 * (heart["famhist"] == "Present")
    found = taut.Classifier(penalty="none").fit(heart, "chd").inference()
    assert_allclose(found.se, list(right["reproduced"]["se"].values()), rtol=1e-7)
    assert_allclose(found.se, list(right["published"]["se"].values()), rtol=1e-4)

    right = published["insurance_poisson"]["reproduced"]
    table = pd.read_csv(public_tables / "insurance.csv", dtype={"District": str})
    X = pd.get_dummies(table[["District", "Group", "Age"]], drop_first=True, dtype=float)
    model = taut.Regressor(loss="poisson", penalty="none")
    found = model.fit(X, table["Claims"], offset=np.log(table["Holders"])).inference()
    assert_allclose(found.coef, [right["coef"][name] for name in ("const", *X)], rtol=1e-7)
    assert f"mean Poisson deviance {right['deviance'] / 64:.4g}" in model.summary()


NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", "Wampler3", "Wampler5"]


@pytest.mark.parametrize("name", NIST)
def test_certified_errors(public_tables, name):
    folder = public_tables.parent / "nist"
    right = json.loads((folder / "certified.json").read_text())[name]
    table = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1)
    X = table[:, 1:] ** np.arange(1, (right.get("degree") or 1) + 1)
    model = taut.Regressor(penalty="none", fit_intercept=right["intercept"]).fit(X, table[:, 0])
    found, certified = model.inference().se[int(not right["intercept"]) :], right["coef_sd"]
    assert_allclose(found, np.array(certified, float), rtol=1e-6 if name == "Filip" else 1e-11)


@pytest.mark.parametrize(
    ("options", "columns", "reason"),
    [
        ({"penalty": "lasso"}, [0, 1], "mislead after a penalty"),
        ({"penalty": "none", "bounds": (0, None)}, [0, 1], "bound"),
        ({"penalty": "none", "solver": taut.SGD(epochs=2)}, [0, 1], "exact optimum"),
        ({"penalty": "none"}, [0, 1, 1], "linearly dependent"),
    ],
)
def test_no_errors_come_with_the_reason(example, options, columns, reason):
    model = taut.Regressor(**options).fit(example.X[:, columns], example.y)
    assert "Std. error" not in model.summary()
    assert reason in model.summary(robust=True)
    assert reason in description(model.model_)["no_inference"]
    with pytest.raises(taut.InputError, match=reason):
        model.inference()


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_errors_of_a_fit_that_starts_from_a_faint_ridge(loss, monkeypatch):
    import statsmodels.api as sm

    X, eta = drawn(40_000, 130)
    y = np.random.default_rng(1).poisson(np.exp(eta / 8)) + (loss == "gamma")
    family = (
        sm.families.Gamma(sm.families.links.Log()) if loss == "gamma" else sm.families.Poisson()
    )
    right = sm.GLM(y, sm.add_constant(X), family).fit().bse
    monkeypatch.setattr(covariance, "ROBUST_WORK", 0)
    if loss == "poisson":
        # The solver's own Hessian must do.
        monkeypatch.delattr(covariance._Design, "gram")
    model = taut.Regressor(loss=loss, penalty="none").fit(X, y)
    assert_allclose(model.inference().se, right, rtol=2e-6)
    assert "robust_errors=True" in model.summary(robust=True)


def test_a_large_fit_computes_robust_errors_on_request(example, monkeypatch):
    model = taut.Regressor(penalty="none")
    right = model.fit(example.X, example.y).inference(robust=True).se
    monkeypatch.setattr(covariance, "ROBUST_WORK", 0)
    assert "robust_errors=True" in model.fit(example.X, example.y).summary(robust=True)
    assert "Std. error" in model.summary()
    assert_allclose(model.fit(example.X, example.y, robust_errors=True).inference(True).se, right)
