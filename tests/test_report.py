"""The HTML report, its pictures and the notebook's table."""

import subprocess
import sys
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from io import BytesIO
from xml.etree import ElementTree as ET

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from sklearn import metrics
from sklearn.utils import get_tags
from test_docs import run_examples

import taut
from taut.columns import Columns
from taut.losses import FOR_NUMBERS
from taut.parameters import LOSSES
from taut.records import History
from taut.report import pictures, write_report
from taut.report.scores import scores
from taut.summary.notebook import short_table
from taut.text import number

matplotlib = pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")

# Matplotlib reports a missing glyph or a collapsed layout as a warning.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

WITHOUT_PATH = ["Largest effects", "Residuals", "Convergence"]
ALL = ["Largest effects", "Residuals", "Cross-validation", "Coefficient path", "Convergence"]
AWKWARD = [
    "<script>alert(1)</script>",
    r"$\nosuch{$",
    "_hidden",
    "東京\U00013000\x1b[1m",
    "w" * 500,
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.pictures, self.text = [], [], [], ""
        self.size = len(html)
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.tags.append(tag)
        self.addresses += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            self.pictures.append(attributes["alt"])
            assert ET.fromstring(b64decode(attributes["src"].split(",")[1])).tag.endswith("svg")

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def report(tmp_path):
    def written(model):
        write_report(getattr(model, "model_", model), tmp_path / "report.html")
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return written


@pytest.fixture
def lasso(example):
    return taut.Regressor(penalty="lasso").fit(example.X, example.y)


def altered(estimator, **fields):
    return replace(estimator.model_, fit=replace(estimator.model_.fit, **fields))


def test_a_loaded_model_gives_a_whole_page_that_fetches_nothing(example, report, tmp_path):
    table = pl.DataFrame(example.X[:, :2], schema=["a", "b"]).with_columns(
        tree=pl.Series(example.species), price=pl.Series([None, *example.y[1:].tolist()])
    )
    taut.Regressor(penalty="lasso").fit(table, "price").save(tmp_path / "model.taut")
    settings = dict(dict.items(matplotlib.rcParams))
    page = report(taut.load(tmp_path / "model.taut"))
    assert dict(dict.items(matplotlib.rcParams)) == settings
    assert page.pictures == ALL
    assert all(address.startswith("data:image/svg+xml") for address in page.addresses)
    assert not {"script", "link", "iframe"} & set(page.tags)
    for text in ("Held-out RMSE", "199 held-out rows", "1 row without a target", "3 levels"):
        assert text in page.text


@pytest.mark.parametrize("parameters", [{"alpha": 0.1}, {"penalty": "none"}])
def test_training_scores_are_not_called_held_out(example, report, parameters):
    page = report(taut.Regressor(**parameters).fit(example.X, example.y))
    assert page.pictures == WITHOUT_PATH
    assert "Training RMSE" in page.text
    assert "held-out" not in page.text.lower()


def test_scores_are_those_of_predictions(example):
    model = taut.Regressor(alpha=1.0).fit(example.X, example.y)
    rmse, explained, _ = scores(model.model_)
    assert rmse.value == f"{np.std(model.predict(example.X) - example.y):.4g}"
    assert explained.value == f"{model.score(example.X, example.y):.1%}"


def test_held_out_accuracy_is_that_of_the_folds(example):
    X, y, folds = example.X, example.species, np.arange(200) % 4
    model = taut.Classifier(alpha=[0.3, 0.2], cv=folds).fit(X, y)
    fixed = taut.Classifier(alpha=model.alpha_)
    right = [fixed.fit(X[folds != k], y[folds != k]).score(X[k::4], y[k::4]) for k in range(4)]
    accuracy = scores(model.model_)[0]
    assert (accuracy.name, accuracy.value) == ("Held-out accuracy", f"{np.mean(right):.1%}")


def test_a_sample_is_called_one(lasso, report):
    assert "a sample of 200 held-out rows" in report(replace(lasso.model_, rows=10**6)).text


@pytest.mark.parametrize(
    ("loss", "title"), [("logistic", "Calibration"), ("squared", "Scores and outcomes")]
)
def test_many_classes(example, report, loss, title):
    y = np.argsort(np.argsort(example.y)) % 200 // 17
    page = report(taut.Classifier(loss=loss, alpha=[1, 0.1]).fit(example.X, y))
    assert page.pictures == [title if name == "Residuals" else name for name in ALL]
    assert "2 further outputs" in page.text


@pytest.mark.parametrize("unit", [1e-119, 1e119])
def test_several_targets_in_extreme_units(example, report, unit):
    y = unit * np.column_stack([example.y, example.X[:, 3]])
    page = report(taut.Regressor(fit_intercept=False).fit(example.X, y))
    assert page.pictures == ALL
    assert "of the first target" in page.text
    assert "(intercept)" not in page.text


def test_a_constant_target_and_too_few_rows(example, report):
    page = report(taut.Regressor(penalty="lasso").fit(example.X[:6], np.ones(6)))
    assert page.pictures == ["Cross-validation", "Convergence"]
    assert "Every coefficient is 0" in page.text
    assert "too few rows" in page.text


def test_a_dropped_path_and_a_failure_to_converge_are_stated(lasso, report):
    result = replace(lasso.result_, converged=False, gap=np.inf)
    page = report(altered(lasso, path=replace(lasso.path_, coefs=None), result=result))
    assert "too large to keep" in page.text
    assert "did not converge" in page.text


def with_history(estimator, length, kept=None):
    noise = np.random.default_rng(0).random(length)
    objective = 1 / np.arange(1, length + 1) + 0.01 * noise
    held_out = None if kept is None else objective + 1
    history = History(objective, held_out, 2 - objective, length - 1 if kept is None else kept)
    result = replace(estimator.result_, converged=False, gap=None)
    return altered(estimator, result=result, history=history, path=None, curve=None)


@pytest.mark.parametrize(("length", "kept"), [(1, None), (1, 0), (30, 11), (100_000, None)])
def test_a_history_of_any_length_makes_a_small_page_with_no_warning(lasso, report, length, kept):
    page = report(with_history(lasso, length, kept))
    assert page.pictures == ["Largest effects", "Residuals", "History"]
    assert page.size < 600_000
    assert "did not converge" not in page.text
    assert ("No rows were held out" in page.text) == (kept is None)


def test_the_history_shows_the_recorded_values_and_the_kept_epoch(lasso):
    model = with_history(lasso, 30, kept=11)
    found, panels = model.fit.history, pictures.history(model).axes
    expected = found.objective, np.sqrt(2 * found.held_out), found.norm
    for axes, values in zip(panels, expected, strict=True):
        assert_allclose(axes.lines[0].get_xydata(), np.c_[np.arange(1, 31), values])
    assert_allclose(panels[1].lines[-1].get_xydata(), [[12, expected[1][11]]])
    with pytest.raises(pictures.NothingToDrawError, match="no certificate"):
        pictures.convergence(model)
    with pytest.raises(pictures.NothingToDrawError, match="keeps a history"):
        pictures.history(lasso)


@pytest.mark.parametrize(
    ("solver", "last"),
    [
        (taut.GD(), ["Convergence", "History"]),
        (taut.SGD(epochs=3), ["History"]),
        (taut.SGD(early_stopping=True), ["History"]),
    ],
)
def test_a_loaded_first_order_fit_has_its_history(example, report, tmp_path, solver, last):
    taut.Regressor(alpha=[1, 0.1], solver=solver).fit(example.X, example.y).save(tmp_path / "m")
    assert report(taut.load(tmp_path / "m")).pictures == ALL[:-1] + last


def test_a_million_columns_make_a_small_page(lasso, report):
    coef = np.random.default_rng(0).normal(size=(1, 10**6))
    model = altered(lasso, coef=coef, spread=np.ones(10**6), path=None, curve=None)
    model = replace(model, columns=Columns(10**6))
    page = report(model)
    assert page.size < 600_000
    assert "999,000 smaller effects" in page.text
    assert f"x{np.abs(coef).argmax()}" in page.text
    assert Page(short_table(model)).tags.count("tr") < 25


def test_names_and_labels_stay_text(example, report):
    table = pl.DataFrame(example.X, schema=AWKWARD)
    y = pl.Series("<i>$a$</i>", np.where(example.labels, "_<u>$^$\n", "<img src=x>"))
    model = taut.Classifier(alpha=[1, 0.1]).fit(table, y)
    for page in (report(model), Page(model._repr_html_())):
        assert not {"script", "i", "u"} & set(page.tags)
        assert "x" not in page.addresses
        assert "\x1b" not in page.text
        assert all(name in page.text for name in [*AWKWARD[:3], "東京", y.name])
    figure = pictures.coefficient_path(model)
    assert set(AWKWARD[:3]) <= {text.get_text() for text in figure.legends[0].get_texts()}
    figure.savefig(BytesIO(), format="png")
    assert figure.legends[0].get_window_extent().width < figure.bbox.width


def test_effects_do_not_depend_on_units(example):
    X = example.X * [1e6, 1, 1, 1, 1e-6]
    model = taut.Regressor(alpha=0.01).fit(X, example.y)
    (axes,) = pictures.largest_effects(model, limit=3).axes
    assert [text.get_text() for text in axes.texts] == ["x0", "x1", "x4"]
    expected = (model.coef_ * X.std(axis=0))[[0, 1, 4]]
    assert_allclose([bar.get_width() for bar in axes.patches], expected)


def test_the_curve_and_the_path_show_the_fitted_values(example, lasso):
    curve, chosen, _ = pictures.cv_curve(lasso).axes[0].lines
    assert_allclose(curve.get_ydata(), np.sqrt(2 * lasso.cv_.mean))
    assert list(chosen.get_xdata()) == [lasso.alpha_]
    first = pictures.coefficient_path(lasso).axes[0].lines[0]
    assert_allclose(first.get_ydata(), lasso.path_.coefs.toarray()[:, 0] * example.X[:, 0].std())


def test_a_picture_that_cannot_be_drawn_says_why(lasso):
    with pytest.raises(taut.InputError, match="Call fit first"):
        pictures.cv_curve(taut.Regressor())
    with pytest.raises(pictures.NothingToDrawError, match="draw its residuals"):
        pictures.calibration(lasso)
    with pytest.raises(taut.InputError, match="at least 1"):
        pictures.largest_effects(lasso, limit=0)


@pytest.mark.parametrize("module", ["matplotlib", "jinja2"])
def test_a_missing_extra_is_named(lasso, report, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    for attempt in (report, pictures.cv_curve):
        with pytest.raises(taut.InputError, match=rf"{module}.*\.\[plot\]"):
            attempt(lasso)


def test_imports_need_no_extra_and_never_load_pyplot():
    code = (
        "import sys, taut.export, taut.summary.notebook, taut.report.pictures\n"
        "print({'matplotlib', 'jinja2', 'onnx'} & set(sys.modules))\n"
        "import taut.report.page\n"
        "print('matplotlib.pyplot' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["set()", "False"]


def test_the_documented_examples_write_a_page_and_a_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("docs/report.md")
    assert Page((tmp_path / "diabetes.html").read_text(encoding="utf-8")).pictures == ALL
    assert (tmp_path / "effects.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", ["text", "table", "kernel"])
def test_a_report_of_an_embedding(kind, tmp_path):
    numbers = np.random.default_rng(0).normal(size=(30, 150))
    texts = ["<i>$good$" if value > 0 else "<q>bad" for value in numbers[:, 0]]
    grams = taut.Ngrams(words=None, chars=3)
    features, X, expected = {
        "text": (grams, texts, "[&lt;q&gt;]"),
        "table": (
            {"t": grams, "a": taut.Polynomial()},
            pl.DataFrame({"t": texts, "a": numbers[:, 1]}),
            "a^2",
        ),
        "kernel": (taut.Polynomial(4), numbers, "Rows kept"),
    }[kind]
    taut.Regressor(features=features, alpha=[1, 0.1]).fit(X, numbers[:, 0]).report(tmp_path / "r")
    page = (tmp_path / "r").read_text(encoding="utf-8")
    assert expected in page
    assert "<q>" not in page
    assert "likeness" not in page


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_a_log_link_is_scored_by_deviance_on_the_scale_of_y(loss, example, report):
    X, offset = example.X, example.X[::-1, 1] / 4
    y = np.exp(3 + X[:, 0] / 2 + offset + X[::-1, 2] / 4)
    model = taut.Regressor(loss=loss, alpha=0.01).fit(X, y, offset=offset)
    predicted = model.predict(X, offset)
    error, explained, _ = scores(model.model_)
    assert error.value == number(getattr(metrics, f"mean_{loss}_deviance")(y, predicted))
    assert "deviance" in error.name
    assert "offset" in explained.detail
    drawn = pictures.residuals(model).axes[0].lines[-1].get_xdata()
    assert drawn.mean() == pytest.approx(predicted.mean())
    assert pictures.largest_effects(model).axes[0].get_xlabel() == "change in log of mean y"
    text = report(model).text
    assert "log scale" in text
    assert "RMSE" not in text


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({"loss": "huber"}, "Huber loss"),
        ({"scoring": "neg_mean_absolute_error", "cv": "time"}, "mean absolute error"),
        ({"scoring": "rmse", "penalty": "elasticnet", "l1_ratio": [0.5, 1], "relax": True}, "RMSE"),
        ({"loss": "squared_hinge"}, "squared hinge loss"),
        ({"loss": "logistic", "scoring": "auc", "penalty": "group"}, "1 - AUC"),
    ],
)
def test_the_curve_is_what_the_folds_compared(options, label, example, report):
    if options.get("loss") in ("logistic", "squared_hinge"):
        model = taut.Classifier(**options).fit(example.X, example.y > np.median(example.y))
    else:
        model = taut.Regressor(**options).fit(example.X, example.y)
    axes = pictures.cv_curve(model).axes[0]
    assert axes.get_ylabel() == f"held-out {label}"
    assert_allclose(axes.lines[0].get_ydata(), model.cv_.mean)
    if "hinge" not in label:
        cards = {card.name: card.value for card in scores(model.model_)}
        assert cards[f"Held-out {label}"] == number(model.cv_.mean.min())
    assert ("earlier rows only" in report(model).text) == ("cv" in options)


def register(monkeypatch, name, kind):
    monkeypatch.setitem(FOR_NUMBERS, name, kind)
    monkeypatch.setitem(LOSSES, "regression", tuple(FOR_NUMBERS))


def test_the_contributors_loss_is_fitted_and_described(example, report, monkeypatch):
    register(monkeypatch, "log_cosh", run_examples("docs/contributing.md")["LogCosh"])
    X, y = example.X, example.y
    model = taut.Regressor(loss="log_cosh", alpha=0.01).fit(X, y)
    error = np.log(np.cosh(model.predict(X) - y)).mean()
    null = minimize_scalar(lambda constant: np.log(np.cosh(constant - y)).mean()).fun
    said = f"log-cosh loss {number(error)}, {1 - error / null:.1%} of the loss explained"
    assert said in model.summary()
    text = report(model).text
    assert said in text
    assert f"the best constant has log-cosh loss {number(null)}" in text
    assert "deviance" not in text
    assert not get_tags(model).target_tags.positive_only


def test_a_new_loss_with_a_log_link_is_scored_by_its_deviance(example, report, monkeypatch):
    class Unnamed(FOR_NUMBERS["gamma"]):
        error_name = ""

    register(monkeypatch, "new", Unnamed)
    X, y = example.X, np.exp(example.y / 9)
    model = taut.Regressor(loss="new", alpha=0.01).fit(X, y)
    deviance = metrics.mean_gamma_deviance(y, model.predict(X))
    assert f"mean deviance {number(deviance)}" in report(model).text
    assert get_tags(model).target_tags.positive_only


def test_without_an_intercept_no_variance_is_explained(example):
    X, y = example.X, example.y + 5
    model = taut.Regressor(alpha=0.01, fit_intercept=False).fit(X, y)
    share = 1 - np.square(model.predict(X) - y).sum() / np.square(y).sum()
    assert f"{share:.1%} of the squares explained" in model.summary()
