import io
import re
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import taut
from taut import progress, summary
from taut.records import History
from taut.summary.notebook import short_table


def figure(pattern, text):
    return float(re.search(pattern, text).group(1))


def test_the_figures_are_the_models(example):
    model = taut.Regressor(penalty="lasso", alpha=[1.0, 0.5]).fit(example.X, example.y)
    text = model.summary()
    rmse = np.sqrt(np.mean((model.predict(example.X) - example.y) ** 2))
    assert "200 rows, 5 columns (3 used)" in text
    assert "0.5, chosen from 2 by 5-fold cross-validation" in text
    assert "2 columns with coefficient 0" in text
    assert figure(r"Training +RMSE ([\d.]+)", text) == pytest.approx(rmse, rel=1e-3)
    assert figure(r"([\d.]+)% of", text) == round(100 * model.score(example.X, example.y), 1)
    assert figure(r"x1 +(\S+)", text) == pytest.approx(model.coef_[1], rel=1e-5)


def test_the_error_of_several_targets_is_per_target(example):
    y = np.c_[example.y, example.y**2]
    model = taut.Regressor(alpha=1.0).fit(example.X, y)
    rmse = np.sqrt(np.mean((model.predict(example.X) - y) ** 2))
    assert figure(r"RMSE ([\d.]+)", model.summary()) == pytest.approx(rmse, rel=1e-3)


def test_classes_head_their_coefficients(example):
    text = taut.Classifier(alpha=0.1).fit(example.X, example.species).summary()
    assert re.search(r"Column +ash +birch +cedar", text)
    assert "log loss" in text


def test_it_says_whether_columns_were_standardised(example):
    mostly_zero = sparse.random_array((200, 50), density=0.02, rng=0)
    assert "columns standardised" in taut.Regressor().fit(example.X, example.y).summary()
    assert "over 95% zeros" in taut.Regressor().fit(mostly_zero, example.y).summary()


def test_dependent_columns_are_named(example):
    table = pd.DataFrame(example.X, columns=list("abcde")).assign(shifted=example.X[:, 0] + 2)
    text = taut.Regressor(penalty="none").fit(table, example.y).summary()
    assert "linearly dependent: 'a', 'shifted'." in text


FALLING = np.array([4.0, 2.0, 1.0])
PLAIN = History(FALLING, None, FALLING, 2)
STOPPED = History(FALLING, np.array([3.0, 2.0, 2.5]), FALLING, 1)


@pytest.mark.parametrize(
    ("solver", "history", "outcome"),
    [
        (taut.SGD(epochs=3), PLAIN, "ran 3 epochs, as asked"),
        (taut.GD(iterations=3), PLAIN, "ran 3 iterations, as asked"),
        (taut.GD(iterations=9, gradient_tol=0.1), PLAIN, "ran 3 iterations"),
        (taut.SGD(early_stopping=True), STOPPED, "early stopping kept epoch 2 of 3"),
        (taut.SGD(), None, "3 calls of partial_fit"),
    ],
)
def test_a_fit_that_sought_no_certificate_has_not_failed(example, solver, history, outcome):
    model = taut.Regressor(alpha=1.0).fit(example.X, example.y).model_
    result = replace(model.fit.result, converged=False, gap=None)
    fit = replace(model.fit, result=result, history=history, iterations=3)
    model = replace(model, fit=fit, parameters=replace(model.parameters, solver=solver))
    for text in (summary.summary(model), short_table(model)):
        assert f"{outcome}; no certificate" in text
        assert "converged" not in text.lower()
        assert ("RMSE 2 on the rows that chose the epoch" in text) == (history is STOPPED)
    assert summary.description(model)["gap"] is None


def test_calls_of_partial_fit_are_counted(example):
    model = taut.Regressor(alpha=0.1, solver=taut.SGD())
    model.partial_fit(example.X, example.y).partial_fit(example.X, example.y)
    assert "2 calls of partial_fit; no certificate" in model.summary()


def test_a_wide_model_stays_short():
    random = np.random.default_rng(0)
    model = taut.Regressor(alpha=1.0).fit(random.random((20, 500)), random.random((20, 9)))
    assert len(model.summary().splitlines()) < 45
    assert "25 largest effects of 500" in model.summary()


def test_names_cannot_steer_a_terminal(example):
    table = pd.DataFrame(example.X, columns=["\x1b[2Ja", "[red]b[/red]", "c\nd", "\u202ee", "é"])
    labels = pd.Series(np.where(example.labels, "\x1b]0;x\a", "no"), name="\x9by")
    text = taut.Classifier(alpha=0.1).fit(table, labels).summary()
    assert all(line.isprintable() for line in text.split("\n"))
    assert all(name in text for name in (r"\x1b[2Ja", "[red]b[/red]", r"c\nd", "é"))


@pytest.mark.parametrize(
    ("is_terminal", "verbose", "quiet_seconds", "is_drawn"),
    [
        (True, True, 0, True),
        (True, False, 0, False),
        (False, True, 0, False),
        (True, True, 99, False),
    ],
)
def test_the_progress_bar_is_for_long_work_in_a_terminal(
    example, monkeypatch, is_terminal, verbose, quiet_seconds, is_drawn
):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    taut.Classifier(verbose=verbose).fit(example.X, example.labels)
    assert ("Fitting [" in screen.getvalue()) == is_drawn
    assert screen.getvalue().endswith(" \r") == is_drawn


@pytest.mark.parametrize(
    ("options", "features", "scaling"),
    [
        ({"features": taut.Polynomial()}, "polynomial of degree 2 in 5", "columns centred and"),
        (
            {"features": taut.Polynomial(), "penalty": "lasso"},
            "polynomial",
            "products standardised",
        ),
        (
            {"features": taut.chain(taut.Polynomial(), taut.RandomFeatures(7))},
            "polynomial of degree 2 in 5 columns, then 7 random relu features of 20 columns",
            "random features keep their own scale",
        ),
    ],
)
def test_an_embedding_is_described(example, options, features, scaling):
    model = taut.Regressor(alpha=0.01, **options).fit(example.X, example.y)
    facts = dict(summary.facts.facts(model.model_))
    assert f"5 columns embedded as {len(model.coef_)} features" in facts["Data"]
    assert facts["Features"].startswith(features)
    assert facts["Scaling"].startswith(scaling)
    assert figure(r"\(intercept\) +(\S+)", model.summary()) == pytest.approx(model.intercept_, 1e-5)


def test_json_keeps_features_that_share_a_name(example):
    model = taut.Regressor(features=[taut.RandomFeatures(3), taut.RandomFeatures(3)], alpha=0.1)
    shown = summary.description(model.fit(example.X, example.y).model_)
    assert list(shown["coef"].values()) == model.coef_.tolist()


def test_ngram_names_stay_text():
    model = taut.Regressor(features=taut.Ngrams(words=None, chars=3), alpha=0.1)
    model.fit(["<i>\u202e", "<b>\x1b[1m"], [0, 1])
    assert "[<b>]" in model.summary()
    assert model.summary().replace("\n", "").isprintable()
    assert "[&lt;b&gt;]" in short_table(model.model_)
    assert len(summary.description(model.model_)["coef"]) < 20


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"loss": "gamma"}, "mean gamma deviance .* of the deviance explained"),
        ({"loss": "huber", "threshold": 2}, "2, as given.*Huber loss"),
        ({"bounds": (0, [1, 2, None, 3, 4])}, "lower 0; upper 1 to 4, by column"),
        ({"penalty_factor": {"x0": 0}}, "penalty times 0 for"),
        ({"penalty": "group", "feature_groups": list("aabbc")}, "Groups.*3, as given"),
        ({"penalty": "elasticnet", "l1_ratio": [0.2, 0.9]}, r"l1_ratio 0\.[29].*chosen from 0.2"),
        ({"penalty": "lasso", "relax": True}, "% of the way to an unpenalised refit"),
        ({"scoring": "neg_mean_absolute_error"}, "Held out.*mean absolute error"),
        ({"cv": "time"}, "time-ordered cross-validation"),
        ({"alpha": "evidence"}, "by the evidence.*prior .*; noise "),
    ],
)
def test_each_option_is_described(example, tmp_path, options, expected):
    model = taut.Regressor(**options).fit(example.X, example.y + 20, offset=example.X[:, 0] / 9)
    model.save(tmp_path / "m")
    assert taut.load(tmp_path / "m").summary() == model.summary()
    for text in (model.summary(), short_table(model.model_)):
        assert re.search(expected, text, re.DOTALL)
        assert "pass offset= to predict" in text
