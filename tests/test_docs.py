"""The manual's examples run, its links lead somewhere, and its limits are the source's."""

import gzip
import re
import shlex
import shutil
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection, svm
from sklearn.datasets import dump_svmlight_file
from typer.main import get_command
from typer.testing import CliRunner

import taut
from taut.cli.app import app
from taut.shards.connection import local_cluster

ROOT = Path(__file__).resolve().parents[1]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", read(page), re.DOTALL))


def run_examples(page):
    names = {}
    exec(blocks(page, "python"), names)
    return names


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readme_example_predicts():
    assert run_examples("README.md")["predictions"].shape == (442,)


def test_the_api_examples_run_and_every_parameter_is_listed():
    assert run_examples("docs/python-api.md")["path"].coefs.shape == (20, 4)
    page = read("docs/python-api.md")
    assert [name for name in taut.Regressor().get_params() if f"| `{name}` |" not in page] == []


def test_a_model_file_can_be_read_as_documented():
    names = run_examples("docs/model-format.md")
    assert_allclose(names["eta"][:, 0], taut.load("model.taut").predict(names["X"]))


def test_the_gradient_descent_examples_find_their_minima():
    names = run_examples("docs/gradient-descent.md")
    assert_allclose(names["valley"].x, 1, atol=1e-4)
    assert_allclose(names["line"].x[:3], 1, atol=0.05)


def translations():
    page = read("docs/translating.md")
    table = page.split("| scikit-learn | taut |\n|---|---|\n")[1].split("\n\n")[0]
    return [re.fullmatch(r"\| `(.*)` \| `(.*)` \|", row).groups() for row in table.splitlines()]


@pytest.mark.parametrize(("theirs", "ours"), translations())
def test_a_translated_call_gives_the_same_model(theirs, ours):
    random, n = np.random.default_rng(0), 120
    X = random.normal(size=(n, 6)) * [1, 2, 0.5, 1, 1, 1] + 0.3
    y = np.exp(X[:, :3] @ [0.4, -0.3, 0.5] + random.normal(size=n) / 2)
    if ours.startswith("Classifier"):
        y = y > np.median(y)
    elif theirs.startswith("MultiTask"):
        y = np.column_stack([y, X[:, 0] + random.normal(size=n)])
    names = vars(linear_model) | vars(model_selection) | vars(svm)
    names |= {"a": 0.2, "r": 0.3, "C": 0.1, "e": 1.5, "n": n, "alphas": np.logspace(2, -3, 11)}
    expected = eval(theirs, names)
    tight = {"tol": 1e-10, "max_iter": 100_000, "random_state": 0}
    expected.set_params(**{k: v for k, v in tight.items() if k in expected.get_params()}).fit(X, y)
    names |= vars(expected) | {"Regressor": taut.Regressor, "Classifier": taut.Classifier}
    names["alphas"] = np.logspace(2, -3, 11)
    found = eval(ours, names).set_params(standardize=False).fit(X, y)
    assert np.any(found.coef_)
    assert_allclose(np.ravel(found.coef_), np.ravel(expected.coef_), atol=2e-5)
    assert_allclose(found.intercept_, expected.intercept_, atol=2e-5)


# These pages' examples are run, and their results checked, by tests of their own.
CHECKED = {"python-api", "model-format", "gradient-descent", "report", "onnx"}
CHECKED |= {"guide", "contributing"}


@pytest.mark.parametrize(
    "page", [p for p in PAGES[1:] if blocks(p, "python") and Path(p).stem not in CHECKED]
)
def test_the_examples_of_every_other_page_run(page):
    run_examples(page)


def test_the_guide_gets_what_it_says():
    names = run_examples("docs/guide.md")
    assert list(names["few"].terms()) == ["area", "age"]
    assert names["same"].score(names["new"], "price") > 0.9


def test_the_contributors_loss_has_its_derivatives_and_their_pass_its_mean():
    names = run_examples("docs/contributing.md")
    loss, (y, eta) = names["LogCosh"](), np.random.default_rng(0).normal(size=(2, 1, 30))
    below, at, above = (loss.terms(y, eta + step) for step in (-1e-5, 0, 1e-5))
    assert_allclose(at.gradient[0], (above.value - below.value) / 2e-5, atol=1e-8)
    assert_allclose(loss.hessian(y, eta)[0], (above.gradient - below.gradient) / 2e-5, atol=1e-8)
    assert_allclose(names["mean_absolute_error"](y, eta, np.ones(30)), np.abs(y - eta).mean())


@pytest.fixture(scope="module")
def data_files(tmp_path_factory):
    """Every file that a shell example reads. The tables all have the same columns."""
    folder, random, rows = tmp_path_factory.mktemp("manual"), np.random.default_rng(0), 120
    inputs = ["age", "length", "width", "height", "log_years"]
    targets = ["price", "units", "outcome", "energy", "progression"]
    X = random.normal(size=(rows, len(inputs)))
    y = X[:, :2].sum(axis=1) + random.normal(size=(len(targets), rows))
    table = pl.DataFrame(np.vstack([X.T, y]).T, inputs + targets, orient="row").with_columns(
        id=np.arange(rows),
        sex=random.choice(["f", "m"], rows),
        claims=random.poisson(np.exp(X[:, 0] / 2)),
        clicked=(y[0] + random.normal(size=rows) > 0) * 1,
    )
    (folder / "logs").mkdir()
    for name in [
        "houses",
        "new",
        "held-out",
        "claims",
        "sales",
        "trial",
        "cars",
        "runs",
        "diabetes",
        "logs/1",
        "logs/2",
    ]:
        table.write_csv(folder / f"{name}.csv")
    for name in ("clicks", "logs/1", "logs/2", "sales-1", "sales-2"):
        table.write_parquet(folder / f"{name}.parquet")
    messages = (f"ham\tsee you at {n}\nspam\twin {n} prizes now\n" for n in range(30))
    (folder / "SMSSpamCollection.tsv").write_text("".join(messages))
    for name in ("genes", "train", "test"):
        dump_svmlight_file(X, y[0] > 0, str(folder / f"{name}.libsvm"))
    (folder / "train.libsvm.gz").write_bytes(gzip.compress((folder / "train.libsvm").read_bytes()))
    pixels = random.integers(1, 256, (30, 28 * 28))
    dump_svmlight_file(pixels, np.arange(30) % 3, str(folder / "digits.libsvm"))
    taut.Regressor(alpha=0.1).fit(table, "price").save(folder / "price.taut")
    return folder


@pytest.fixture(scope="module")
def scheduler():
    with local_cluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp"
    ) as cluster:
        yield cluster.scheduler_address


def on_loopback(text, scheduler):
    """With this test's own cluster and folder in place of the manual's."""
    return re.sub(r"\w+://[\w.]+:\d+", scheduler, text).replace("/shared/", "")


def commands(page):
    return re.findall(r"^taut .*", blocks(page, "sh"), re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_shell_examples_run(page, data_files, scheduler):
    shutil.copytree(data_files, ".", dirs_exist_ok=True)
    for command in commands(page):
        _, *arguments = shlex.split(on_loopback(command, scheduler), comments=True)
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"{command}\n{result.stderr}"


def test_a_scan_and_a_frame_on_a_cluster_give_the_model_from_memory(data_files, scheduler):
    shutil.copytree(data_files, ".", dirs_exist_ok=True)
    names = {}
    try:
        exec(on_loopback(blocks("docs/cluster.md", "py"), scheduler), names)
    finally:
        if "client" in names:
            names["client"].close()
    expected = taut.Regressor().fit(pl.read_parquet("sales-*.parquet"), "price")
    for name in ("from_files", "from_frame"):
        assert_allclose(names[name].coef_, expected.coef_, atol=1e-6)


def test_every_option_of_the_command_line_is_documented():
    known = set(re.findall(r"--?[a-z][\w-]*", read("docs/command-line.md") + read("docs/files.md")))
    for command in get_command(app).commands.values():
        options = [each.opts for each in command.params if each.opts[0].startswith("-")]
        assert [names for names in options if known.isdisjoint(names)] == []


LIMITS = {
    "Random features": "features.base.MOST_COLUMNS",
    "A derived grid": "settings.MOST_ALPHAS",
    "Classes": "inputs.targets.MANY_CLASSES",
    "The columns of X": "inputs.matrix.MOST_COLUMNS",
    "The rows of a sparse X": "inputs.matrix.MOST_SPARSE_ROWS",
    "A category's levels": "tables.learning.MOST_LEVELS",
    "A table's columns": "reading.limits.MOST_COLUMNS",
    "A cell": "reading.limits.LARGEST_CELL",
    "A gzip": "reading.limits.MOST_EXPANSION",
    "A sheet": "reading.workbook._MOST_CELLS",
    "A libsvm index": "reading.libsvm_kernel.MAX_INDEX",
    "Dense features": "features.base.MOST_COLUMNS",
    "Their coefficients": "embedding._MOST_COEFFICIENTS",
    "The [kernel form]": "features.span.MOST_ROWS",
    "A polynomial's degree": "features.polynomial.MOST_DEGREE",
    "An n-gram": "features.ngrams.LONGEST_GRAM",
    "The hash": "features.ngrams.MOST_BITS",
    '`cv="loo"`': "selection.search._LARGEST_SPECTRUM",
    '`alpha="evidence"`': "evidence.MOST_ORDER",
    "Standard errors": "covariance.MOST_COEFFICIENTS",
    "`return_std` after `alpha": "records.MOST_POSTERIOR",
    "`return_std` after least": "records.MOST_FOR_LEAST_SQUARES",
    "The size of a subset": "sizing.MOST_COLUMNS_CHOSEN",
    "A [proof]": "solvers.subsets.path._WIDEST",
}


@pytest.mark.parametrize(("row", "constant"), LIMITS.items())
def test_a_stated_limit_is_the_one_in_the_source(row, constant):
    (stated,) = re.findall(rf"\n\| {re.escape(row)}[^|]*\| ([\d,]+)", read("docs/limits.md"))
    assert int(stated.replace(",", "")) == resolve_name(f"taut.{constant}")


def anchors(file):
    headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", read(page)):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page}) |" not in read("README.md")] == []
