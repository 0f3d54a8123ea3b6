import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, root_mean_squared_error
from typer.testing import CliRunner

import taut
from taut.cli.app import app

INPUTS = list("abcde")


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def output(command):
    result = run(command)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def refusal(command):
    result = run(command)
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    return line


def write(table, y):
    table[INPUTS].assign(y=y).to_csv("data.csv", index=False)


@pytest.fixture(autouse=True)
def table(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(example.X, columns=INPUTS).assign(y=example.y)
    table.to_csv("data.csv", index=False)
    return table


def test_regression_from_fit_to_score(table):
    fitted = output("fit data.csv --target y --penalty lasso -o m.taut --json")
    expected = taut.Regressor(penalty="lasso").fit(table, "y")
    shown = json.loads(fitted)
    assert fitted == output("show m.taut --json")
    assert shown["coef"] == pytest.approx(dict(zip(INPUTS, expected.coef_, strict=True)))
    assert shown["intercept"] == pytest.approx(expected.intercept_)
    assert shown["alpha"] == pytest.approx(expected.alpha_)
    assert (shown["rows"], shown["converged"]) == (200, True)
    assert shown["gap"] <= 1e-4
    assert output("show m.taut") == taut.load("m.taut").summary() + "\n"

    table[["e", "d", "c", "b", "a"]].assign(note="text").to_csv("new.csv", index=False)
    assert output("predict m.taut new.csv -o out.csv") == ""
    assert Path("out.csv").read_text() == output("predict m.taut data.csv")
    predicted = pd.read_csv("out.csv")["prediction"]
    assert_allclose(predicted, expected.predict(table), atol=1e-9)

    rmse, r2 = root_mean_squared_error(table["y"], predicted), expected.score(table, "y")
    scores = json.loads(output("score m.taut data.csv --json"))
    assert scores == pytest.approx({"rmse": rmse, "r2": r2})
    assert output("score m.taut data.csv").split()[::2] == ["rmse", "r2"]


@pytest.mark.parametrize(
    "names", [["no", "yes"], ["-1", "1"], ["0.5", "1.5"], ["01", "02"], ["ash", "birch", "cedar"]]
)
def test_text_or_two_values_mean_classification(example, table, names):
    labels = example.species if len(names) == 3 else np.take(names, example.labels)
    write(table, labels)
    output("fit data.csv --target y --alpha 0.01 -o m.taut")
    predicted = pd.read_csv(io.StringIO(output("predict m.taut data.csv")), dtype={0: str})
    chances = taut.load("m.taut").predict_proba(table)
    assert list(predicted) == ["prediction", *(f"p_{name}" for name in names)]
    assert_allclose(predicted.iloc[:, 1:], chances, atol=1e-12)
    assert predicted["prediction"].tolist() == np.take(names, chances.argmax(axis=1)).tolist()
    accuracy = np.mean(predicted["prediction"] == labels)
    scores = json.loads(output("score m.taut data.csv --json"))
    assert scores == pytest.approx({"accuracy": accuracy, "log_loss": log_loss(labels, chances)})


def test_the_task_can_be_stated(table):
    write(table, np.arange(200) % 2)
    assert "Regression" in output("fit data.csv --target y --task regression")
    write(table, np.arange(200) % 3)
    assert "Regression" in output("fit data.csv --target y")
    assert "Classes       0, 1, 2" in output("fit data.csv --target y --task classification")


def test_options_reach_the_fit(table):
    weights, sites = np.arange(200) % 4, np.arange(200) // 10
    table.assign(w=weights, site=sites, note="text").to_csv("data.csv", index=False)
    output(
        "fit data.csv --target y -o m.taut --penalty elasticnet --l1-ratio 0.9 --alpha 1,0.1,0.01 "
        "--rule 1se --no-standardize --drop note,c --drop d --weight w --group site"
    )
    expected = taut.Regressor(
        penalty="elasticnet", l1_ratio=0.9, alpha=[1, 0.1, 0.01], rule="1se", standardize=False
    ).fit(table[["a", "b", "e"]], table["y"], weights, groups=sites)
    model = taut.load("m.taut")
    assert model.get_params() == expected.get_params()
    assert_allclose(model.cv_.mean, expected.cv_.mean)
    assert_allclose(model.coef_, expected.coef_)


def test_a_model_from_python_works_by_position(example, table):
    model = taut.Classifier(loss="squared").fit(example.X, example.labels)
    model.save("m.taut")
    write(table, example.labels)
    assert "Name its column with --target" in refusal("score m.taut data.csv")
    assert "5 columns without names, but data.csv has 6" in refusal("predict m.taut data.csv")
    scores = json.loads(output("score m.taut data.csv --target y --json"))
    assert scores == {"accuracy": model.score(example.X, example.labels), "log_loss": None}


def test_an_unseen_label_counts_as_wrong(example, table):
    write(table, example.species)
    output("fit data.csv --target y --alpha 0.1 -o m.taut")
    write(table, "yew")
    result = run("score m.taut data.csv --json")
    assert json.loads(result.stdout) == {"accuracy": 0, "log_loss": None}
    assert "never saw the label of 200 rows" in result.stderr


def test_without_an_output_name_nothing_is_overwritten():
    Path("data.taut").write_text("precious")
    assert "data-2.taut" in run("fit data.csv --target y").stderr
    assert Path("data.taut").read_text() == "precious"
    assert taut.load("data-2.taut").n_features_in_ == 5


def test_dependent_columns_are_noted_beside_json(table):
    table.assign(twin=table["a"]).to_csv("data.csv", index=False)
    result = run("fit data.csv --target y --penalty none --json")
    assert "dependent: 'a', 'twin'" in result.stderr
    assert json.loads(result.stdout)["coef"]["twin"] == pytest.approx(1.5, abs=0.01)


def test_labels_are_never_formulas(example, table):
    write(table, np.where(example.labels, "=1+1", '@SUM(A1),"x"'))
    output("fit data.csv --target y --alpha 0.1 -o m.taut")
    header, *rows = csv.reader(io.StringIO(output("predict m.taut data.csv")))
    assert header == ["prediction", "p_=1+1", 'p_@SUM(A1),"x"']
    assert {row[0] for row in rows} == {"'=1+1", '\'@SUM(A1),"x"'}


def test_ordinary_untidiness_is_read():
    Path("x[1].csv").write_bytes(b'\xef\xbb\xbfx , y\r\n1, 3\r\n\r\n"2",5\r\n4e0,9\r\n,\r\n')
    shown = json.loads(output("fit x[1].csv --target y --penalty none --json"))
    assert (shown["rows"], shown["coef"]) == (3, pytest.approx({"x": 2}))
    result = run("predict x[1].taut x[1].csv")
    assert [float(line) for line in result.stdout.split()[1:]] == pytest.approx([3, 5, 9])
    assert "no prediction was written for 1 empty row" in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "bad.csv is empty"),
        (b"x,y\n", "bad.csv has no rows"),
        (b"y\n1\n2\n", "no column left"),
        (b"x,Y\n1,2\n", "bad.csv has no column 'y'. It has 'x', 'Y'. Did you mean 'Y'?"),
        (b"x,x,y\n1,2,3\n", "2 columns named 'x'"),
        (b"x;y\n1;2\n", "must be separated by commas"),
        (b"x,y\n1,2\n,3\n", "line 3, column 'x': needed a finite number, found an empty cell"),
        (b"x,y\n1,2\nNaN,3\n", "line 3, column 'x': needed a finite number, found 'NaN'"),
        (b"x,y\n1,2\n2,3\n3,4\n4,inf\n", "line 5, column 'y': needed a finite number, found 'inf'"),
        (b"x,y\n1,2\n2,3\n3,4\n4,NA\n", "line 5, column 'y'"),
        (b"x,y\n1,a\n2\n", "line 3, column 'y': needed a value"),
        (
            b'\nx,y\n1,"a\nb"\n\n\x1b[2J,c\n',
            r"line 6, column 'x': needed a finite number, found '\x1b",
        ),
        (b"x,y\n1,a\n2,a\n", "only one class, 'a'"),
        (b"x,y\n1,2\n3,4,5\n", "line 3: 3 cells, but the header has 2"),
        (b'x,y\n1,2\n"3,4\n5,6\n', "line 3: unexpected end of data"),
        (b"x,y\n1,caf\xe9\n", "line 2: not UTF-8"),
    ],
)
def test_a_bad_file_gets_one_message_and_spares_the_old_model(content, message):
    Path("bad.csv").write_bytes(content)
    Path("m.taut").write_text("precious")
    assert message in refusal("fit bad.csv --target y -o m.taut")
    assert Path("m.taut").read_text() == "precious"


def test_a_late_fraction_is_kept_and_a_late_word_is_located():
    rows = "x,y\n" + "0,0\n1,2\n" * 25_000
    Path("late.csv").write_text(rows + "1.5,3\n")
    shown = json.loads(output("fit late.csv --target y --penalty none --json"))
    assert shown["coef"]["x"] == pytest.approx(2, abs=1e-10)
    Path("late.csv").write_text(rows + "many,3\n")
    assert "late.csv, line 50002, column 'x'" in refusal("fit late.csv --target y")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv --target y", "absent.csv: No such file"),
        ("fit data.csv --target y --penalty laso", "Did you mean 'lasso'?"),
        ("fit data.csv --target y --task ranking", "--task must be one of"),
        ("fit data.csv --target y --alpha big", "--alpha must be cv, a number"),
        ("fit data.csv --target y --loss logistic", "continuous"),
        ("fit data.csv --target y --drop z", "no column 'z'"),
        ("fit data.csv --target y --drop y", "'y' is the target"),
        ("fit data.csv --target y --weight b", "line 2, column 'b': needed a weight of 0 or more"),
        ("fit data.csv --target y -o data.csv", "is also an input"),
        ("fit data.csv --target y -o absent/m.taut", "its folder does not exist"),
        ("fit data.csv --target y -o .", "is a folder"),
        ("show absent.taut", "absent.taut: No such file"),
        ("show data.csv", "is not a taut model file"),
        ("predict m.taut short.csv", "short.csv has no column 'c'"),
        ("predict m.taut data.csv -o m.taut", "is also an input"),
        ("score m.taut data.csv --target z", "no column 'z'"),
    ],
)
def test_a_bad_command_gets_one_message_and_writes_nothing(table, command, message):
    taut.Regressor(alpha=1.0).fit(table, "y").save("m.taut")
    table.drop(columns="c").to_csv("short.csv", index=False)
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert message in refusal(command)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"numpy"}),
        ("fit data.csv --target y", {"sklearn", "pandas"}),
        ("predict m.taut data.csv", {"sklearn", "pandas", "numba", "scipy"}),
    ],
)
def test_a_command_imports_only_what_it_needs(table, command, unwanted):
    taut.Regressor(penalty="lasso").fit(table, "y").save("m.taut")
    arguments = [sys.executable, "-X", "importtime", "-m", "taut", *command.split()]
    log = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_ctrl_c_ends_a_long_fit_promptly_and_saves_nothing():
    random = np.random.default_rng(0)
    X = random.normal(size=(3000, 300)).round(2)
    classes = X[:, :30].argmax(axis=1)
    pd.DataFrame(X).assign(y=[f"c{k}" for k in classes]).to_csv("long.csv", index=False)
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "taut", "fit", "long.csv", "--target=y", "--penalty=lasso"]
    with subprocess.Popen(command, stderr=terminal) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"Fitting [" not in shown:
                shown += os.read(screen, 1024)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=2) == 130
        finally:
            process.kill()
            os.close(screen)
    assert not list(Path().glob("*.taut"))


def test_the_diabetes_table_fits_as_it_stands(public_tables):
    Path("diabetes.csv").symlink_to(public_tables / "diabetes.csv")
    assert "442 rows, 10 columns" in output("fit diabetes.csv --target y --penalty lasso -o m.taut")
    assert json.loads(output("score m.taut diabetes.csv --json"))["r2"] > 0.5
