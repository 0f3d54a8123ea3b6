import csv
import gzip
import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, mean_poisson_deviance, root_mean_squared_error
from typer.testing import CliRunner

import taut
from taut.cli.app import app

INPUTS = list("abcde")


def run(command, stdin=None):
    return CliRunner().invoke(app, shlex.split(command), input=stdin, catch_exceptions=False)


def output(command, stdin=None):
    result = run(command, stdin)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def refusal(command):
    result = run(command)
    assert (result.exit_code, result.stdout) == (2, "")
    *notes, line = result.stderr.splitlines()
    assert all(note.startswith("Note: ") for note in notes)
    assert line.startswith("Error: ")
    return line


def fitted(arguments, stdin=None):
    return json.loads(output(f"fit {arguments} -o m.taut --json", stdin))


def predictions(arguments, stdin=None):
    return pd.read_csv(io.StringIO(output(f"predict m.taut {arguments}", stdin)))


def write(table, y):
    table[INPUTS].assign(y=y).to_csv("data.csv", index=False)


@pytest.fixture(autouse=True)
def table(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(example.X, columns=INPUTS).assign(y=example.y)
    table.to_csv("data.csv", index=False)
    return table


def test_regression_from_fit_to_score(table):
    printed = output("fit data.csv --target y --penalty lasso -o m.taut --json")
    expected = taut.Regressor(penalty="lasso").fit(table, "y")
    shown = json.loads(printed)
    assert printed == output("show m.taut --json")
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


@pytest.mark.parametrize(
    ("flags", "solver", "outcome"),
    [
        ("sgd --epochs 5", taut.SGD(epochs=5), "ran 5 epochs, as asked"),
        ("sgd --epochs 2 --batch-size 8 --step 0.05", taut.SGD(2, 8, 0.05), "ran 2 epochs"),
        ("sgd --early-stopping", taut.SGD(early_stopping=True), "early stopping kept epoch"),
        ("gd --epochs 7 --step 0.1", taut.GD(0.1, 7), "ran 7 iterations, as asked"),
    ],
)
def test_solver_options_reach_the_fit(table, flags, solver, outcome):
    result = run(f"fit data.csv --target y --alpha 0.1 --seed 3 -o m.taut --solver {flags}")
    assert (result.exit_code, result.stderr) == (0, "")
    assert outcome in result.stdout
    assert output("show m.taut") == result.stdout
    expected = taut.Regressor(alpha=0.1, solver=solver, random_state=3).fit(table, "y")
    assert taut.load("m.taut").get_params() == expected.get_params()
    shown = json.loads(output("show m.taut --json"))
    assert (shown["converged"], shown["gap"]) == (False, None)
    assert_allclose(list(shown["coef"].values()), expected.coef_)


def test_gradient_descent_without_epochs_is_certified():
    shown = fitted("data.csv --target y --alpha 0.1 --solver gd")
    assert shown["converged"]
    assert shown["gap"] <= 1e-4


def test_the_seed_shuffles_the_folds(table):
    output("fit data.csv --target y --alpha 1,0.1 --seed 3 -o m.taut")
    expected = taut.Regressor(alpha=[1, 0.1], random_state=3).fit(table, "y")
    assert_allclose(taut.load("m.taut").cv_.mean, expected.cv_.mean)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--solver SGD", "Did you mean 'sgd'?"),
        ("--epochs 5", "--epochs needs --solver sgd or --solver gd"),
        ("--step 0.1", "--step needs --solver sgd or --solver gd"),
        ("--early-stopping", "--early-stopping needs --solver sgd;"),
        ("--solver gd --batch-size 8", "--batch-size needs --solver sgd;"),
        ("--solver gd --epochs 0", "--epochs must be"),
        ("--solver sgd --batch-size 0", "--batch-size must be"),
        ("--solver sgd --step 0", "--step must be"),
        ("--solver sgd --step nan", "--step must be"),
        ("--seed -1", "--seed must be"),
    ],
)
def test_solver_options_are_refused_by_name_before_reading(flags, message):
    assert message in refusal(f"fit absent.csv --target y {flags}")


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
    lines = output("predict x[1].taut x[1].csv").split()[1:]
    assert [float(line) for line in lines] == pytest.approx([3, 5, 9])


def test_several_files_and_standard_input_are_one_table(table):
    whole = fitted("data.csv --target y")
    table[:50].to_parquet("first.parquet")
    table[50:120].to_csv("second.tsv.gz", sep="\t", index=False)
    rest = gzip.compress(table[120:].to_csv(index=False).encode())
    assert fitted("first.parquet second.tsv.gz - --target y", rest)["coef"] == whole["coef"]
    assert predictions("first.parquet second.tsv.gz -", rest).equals(predictions("data.csv -o -"))
    assert "model.taut" in run("fit - --target y", rest).stderr
    assert "second.taut" in run("fit second.tsv.gz --target y").stderr


def test_reading_options_reach_every_command():
    rows = [f"{k},500|0{k}/01/2024|{2 * k + 1}|é" for k in range(1, 10)]
    Path("odd.txt").write_text("\n".join(["1|2|3|4", *rows]), encoding="cp850")
    flags = "--separator | --encoding cp850 --no-header --skip-rows 1 --decimal , --date-order dmy"
    shown = fitted(f"odd.txt --target 3 --drop 2,4 --penalty none {flags}")
    assert (shown["rows"], shown["intercept"]) == (9, pytest.approx(0, abs=1e-9))
    assert fitted(f"odd.txt --target 3 --alpha 1e-9 {flags}")["coef"]["2"] == pytest.approx(1, 1e-3)
    assert_allclose(predictions(f"odd.txt {flags}")["prediction"], range(3, 20, 2), atol=1e-6)
    assert json.loads(output(f"score m.taut odd.txt --json {flags}"))["rmse"] < 1e-6


def test_a_sheet_can_be_chosen(table):
    with pd.ExcelWriter("book.xlsx") as book:
        table.to_excel(book, sheet_name="all", index=False)
        table[:30].to_excel(book, sheet_name="some", index=False)
    assert fitted("book.xlsx --target y --sheet some")["rows"] == 30


def test_codes_become_categories_and_unseen_ones_are_counted(table):
    table.assign(zone=np.arange(200) % 3).to_csv("data.csv", index=False)
    assert "zone=2" in fitted("data.csv --target y --categorical zone")["coef"]
    table[:4].assign(zone=[0, 7, 7, 1]).to_csv("new.csv", index=False)
    result = run("predict m.taut new.csv")
    assert len(result.stdout.splitlines()) == 5
    assert result.stderr.startswith("Warning: ")
    assert "2 rows" in result.stderr
    assert fitted("data.csv --target zone --categorical zone")["classes"] == [0, 1, 2]


def test_a_name_with_a_comma_can_be_dropped(table):
    table.rename(columns={"a": "area, m2"}).to_csv("data.csv", index=False)
    assert list(fitted("data.csv --target y --drop 'area, m2' --drop b,c")["coef"]) == ["d", "e"]


def test_a_row_of_gaps_keeps_its_place_in_the_predictions():
    Path("line.csv").write_text("x,z,y\n1,0,3\n2,1,5\n3,0,7\n")
    fitted("line.csv --target y --penalty none")
    predicted = predictions("-", "z,x\n0,10\n,\n0,20\n")["prediction"]
    assert_allclose(predicted, [21, 5, 41])


@pytest.mark.parametrize("kind", ["y", "species", "labels"])
def test_rows_without_a_target_are_left_out_and_counted(example, table, kind):
    full = table.assign(y=getattr(example, kind), w=1.0, site=np.arange(200) // 10).astype(object)
    full[7:].to_csv("rest.csv", index=False)
    full.loc[:6, ["y", "w", "site"]] = None
    full.to_csv("data.csv", index=False)
    expected = fitted("rest.csv --target y --weight w --group site")
    shown = fitted("data.csv --target y --weight w --group site")
    assert (shown["rows"], shown["rows_left_out"]) == (193, 7)
    assert shown["alpha"] == pytest.approx(expected["alpha"])
    result = run("score m.taut data.csv")
    assert result.stdout == output("score m.taut rest.csv")
    assert "left out 7 rows without a target" in result.stderr
    assert len(predictions("data.csv")) == 200


def test_labels_that_differ_in_case_are_one_class(example, table):
    labels = np.where(example.labels, "yes", "no")
    write(table, labels)
    expected, scores = fitted("data.csv --target y"), output("score m.taut data.csv")
    write(table, np.where(np.arange(200) % 5, labels, np.char.upper(labels)))
    assert fitted("data.csv --target y") == expected
    assert output("score m.taut data.csv") == scores


@pytest.mark.parametrize("values", [2, 200])
def test_a_stray_word_in_the_target_is_an_error(table, values):
    y = (np.arange(200) % values).astype(object)
    write(table, y)
    fitted("data.csv --target y")
    y[40] = "oops"
    write(table, y)
    assert "line 42, column 'y'" in refusal("fit data.csv --target y")
    assert "line 42, column 'y'" in refusal("score m.taut data.csv")


def test_names_stay_text_and_a_pipe_hears_nothing_else(table):
    table.rename(columns={"a": "[bold]a[/]", "b": "\x1b[2Jb"}).to_parquet("data.parquet")
    result = run("fit data.parquet --target y -o m.taut")
    assert "[bold]a[/]" in result.stdout
    assert "\x1b" not in result.stdout
    assert result.stderr == ""


def test_a_report_is_written_by_fit_and_by_show():
    assert fitted("data.csv --target y --penalty lasso --report fit.html")["rows"] == 200
    output("show m.taut --report show.html")
    # The ids inside a picture differ from one drawing to the next.
    first, second = (
        re.sub(r"base64,[^\"]+", "PICTURE", Path(name).read_text(encoding="utf-8"))
        for name in ("fit.html", "show.html")
    )
    assert "Regression of y" in first
    assert "PICTURE" in first
    assert first == second


def test_export_writes_a_model_that_onnx_runtime_loads():
    import onnxruntime

    fitted("data.csv --target y")
    assert output("export m.taut m.onnx") == ""
    assert onnxruntime.InferenceSession("m.onnx").get_outputs()[0].name == "prediction"


@pytest.mark.parametrize("command", ["", "fit", "predict", "score", "show", "export"])
def test_help_has_an_example(command):
    assert f"taut {command}" in output(f"{command} --help").partition("Example")[2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "bad.csv is empty"),
        (b"x,y\n", "bad.csv has no rows"),
        (b"y\n1\n2\n", "no column left"),
        (b"x,y\n1,2\n2,3\n3,4\n4,inf\n", "line 5, column 'y'"),
        (b"x,y\n1,\n2,NA\n", "The target is empty in every row"),
        (b"x,y\n1,2024-01-01\n2,2024-03-01\n", "holds dates"),
        (b"x,y\n1,a\n2,a\n", "only one class, 'a'"),
        (b"x,y\n1,2\n3,4,5\n", "line 3: 3 cells"),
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
        ("fit data.csv --target y --alpha big", "--alpha must be cv, evidence, a number"),
        ("fit data.csv --target y --loss logistic", "continuous"),
        ("fit data.csv --target y --drop z", "no column 'z'"),
        ("fit data.csv --target y --drop y", "'y' is the target"),
        ("fit data.csv --target y --weight b", "line 2, column 'b': needed a weight of 0 or more"),
        ("fit data.csv --target y -o data.csv", "is also an input"),
        ("fit data.csv --target y -o absent/m.taut", "its folder does not exist"),
        ("fit data.csv --target y -o .", "is a folder"),
        ("fit data.csv", "Name the column to predict with --target. data.csv has 'a'"),
        ("fit data.csv --target yy", "Did you mean 'y'?"),
        ("fit data.csv --target y --categorical a,bb", "Did you mean 'b'?"),
        ("fit data.csv --target y --format svm", "--format must be one of"),
        ("fit data.csv --target y --date-order ymd", "--date-order must be"),
        ("fit data.csv --target y -o -", "cannot go to standard output"),
        ("fit data.csv short.csv --target y -o short.csv", "is also an input"),
        ("fit data.csv --target y --report ./data.csv", "is also an input"),
        ("fit data.csv --target y -o same --report same", "-o and --report both name same"),
        ("fit data.csv --target y --report data.taut", "is the name of a model"),
        ("show m.taut --report m.taut", "is also an input"),
        ("export m.taut m.taut", "is also an input"),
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


def test_an_input_is_recognised_through_a_link_or_a_redirection():
    fitted("data.csv --target y")
    Path("link.csv").symlink_to("data.csv")
    assert "is also an input" in refusal("predict m.taut data.csv -o link.csv")
    with Path("data.csv").open() as stdin:
        command = [sys.executable, "-m", "taut", "predict", "m.taut", "-", "-o", "data.csv"]
        result = subprocess.run(command, stdin=stdin, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "is also an input" in result.stderr


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"numpy"}),
        ("fit data.csv --target y", {"sklearn", "pandas", "matplotlib"}),
        ("fit data.csv --target y --text a --degree 2 --random-features 3", {"sklearn"}),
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


def test_measuring_a_file_does_not_import_the_streaming_code(table):
    taut.Regressor(alpha=1).fit(table, "y").save("m.taut")
    command = ["-m", "taut", "predict", "m.taut", "data.csv", "--memory", "1GB"]
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *command], capture_output=True, text=True, check=True
    )
    assert "taut.scanning" in run.stderr
    assert "scipy" not in run.stderr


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


PUBLIC_CSVS = {
    "ames.csv": ("--target price --drop Order,PID", 2930, "r2", 0.85),
    "diabetes.csv": ("--target y", 442, "r2", 0.5),
    "hitters.csv": ("--target Salary --drop Player", 263, "r2", 0.4),
    "insurance.csv": ("--target Claims", 64, "r2", 0.9),
    "prostate.csv": ("--target lpsa", 97, "r2", 0.6),
    "saheart.csv": ("--target chd", 462, "accuracy", 0.7),
    "winequality-red.csv": ("--target quality", 1599, "r2", 0.35),
}


def test_every_public_csv_fits_as_it_stands(public_tables):
    assert {file.name for file in public_tables.glob("*.csv")} == set(PUBLIC_CSVS)
    for name, (options, rows, measure, least) in PUBLIC_CSVS.items():
        Path(name).symlink_to(public_tables / name)
        shown = fitted(f"{name} {options}")
        assert (shown["rows"], shown["converged"]) == (rows, True), name
        assert json.loads(output(f"score m.taut {name} --json"))[measure] > least, name
        assert len(predictions(name)) == rows + shown["rows_left_out"], name


@pytest.fixture
def reviews(table):
    words = np.where(table.y > table.y.median(), "good", "bad")
    said = [f'Well, it is "{word}";\n' + "so,\n" * (k % 70) for k, word in enumerate(words)]
    ids = [f"id{k}" for k in range(len(table))]
    frame = table[["a", "b"]].assign(id=ids, said=said, town=["ely", "rye"] * 100, y=words)
    frame.to_csv("reviews.csv", index=False)
    return frame


def test_text_is_mixed_with_the_other_columns(reviews):
    shown = fitted("reviews.csv --target y --text said --alpha 0.001")
    expected = taut.Classifier(features={"said": taut.Ngrams()}, alpha=0.001).fit(reviews, "y")
    assert shown["rows"] == 200
    assert shown["coef"] == pytest.approx(expected.terms())
    assert_allclose(predictions("reviews.csv").p_good, expected.predict_proba(reviews)[:, 1])
    assert json.loads(output("score m.taut reviews.csv --json"))["accuracy"] > 0.95
    assert "only input is one text" in refusal("predict m.taut reviews.csv --text said")
    assert "ONNX" in refusal("export m.taut m.onnx")
    assert not Path("m.onnx").exists()


def test_other_embeddings_go_side_by_side_on_what_is_not_text(reviews):
    shown = fitted("reviews.csv --target y --text said --degree 2 --random-features 5 --alpha 0.1")
    assert {"said: good", "a*b", "a*town=rye", "relu4"} <= set(shown["coef"])
    assert len(predictions("reviews.csv")) == 200


def test_a_polynomial_is_shown_in_the_users_units(table):
    shown = fitted("data.csv --target y --degree 2 --alpha 0.1")
    terms = sum(
        value * table.eval(name.replace("^", "**")) for name, value in shown["coef"].items()
    )
    assert_allclose(predictions("data.csv").prediction, shown["intercept"] + terms)


@pytest.mark.parametrize("option", ["--degree 2", "--random-features 9", "--image 8x8"])
def test_embeddings_of_a_libsvm_file(option):
    X = np.random.default_rng(0).random((40, 60))
    lines = (f"{row[0]} " + " ".join(f"{k + 1}:{v}" for k, v in enumerate(row)) for row in X)
    Path("data.svm").write_text("\n".join(lines))
    assert fitted(f"data.svm {option} --alpha 0.01")["features"]["kept_rows"] == 0
    assert json.loads(output("score m.taut data.svm --json"))["r2"] > 0


def test_models_from_python_on_bare_text_and_arrays(reviews, table):
    model = taut.Classifier(features=taut.Ngrams(), alpha=0.01)
    model.fit(reviews.said.tolist(), reviews.y.tolist()).save("m.taut")
    reviews[["said"]].to_csv("said.csv", index=False)
    for arguments in ("said.csv", "reviews.csv --text said"):
        assert_allclose(predictions(arguments).p_good, model.predict_proba(reviews.said)[:, 1])
    assert "with --text" in refusal("predict m.taut reviews.csv")
    assert "accuracy" in output("score m.taut reviews.csv --text said --target y")
    model.fit(reviews[["said"]], reviews.y).save("m.taut")
    assert predictions("- --no-header --text 1", "good\nbad\n").prediction.tolist() == [
        "good",
        "bad",
    ]
    X = table[INPUTS].to_numpy()
    model = taut.Regressor(features=taut.RandomFeatures(8), alpha=0.1).fit(X, table.y)
    model.save("m.taut")
    assert_allclose(predictions("data.csv").prediction, model.predict(X))


def test_keeping_rows_is_refused_before_the_fit(monkeypatch):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 150))).add_prefix("c")
    wide.to_csv("wide.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr("taut.fitting.fit", lambda *_: pytest.fail("the fit began"))
        assert "--include-rows" in refusal("fit wide.csv --target c0 --degree 4")
    shown = fitted("wide.csv --target c0 --degree 4 --alpha 1 --include-rows")
    assert (shown["coef"], shown["features"]["kept_rows"]) == ({}, 20)
    assert "too many features to name" in output("show m.taut")
    assert_allclose(predictions("wide.csv").prediction, wide.c0, atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--degree 0", "--degree must be"),
        ("--random-features -1", "--random-features must be"),
        ("--image 28", "such as 28x28"),
        ("--image 28x28", "784"),
        ("--text y", "cannot also be given"),
        ("--text nope", "no column 'nope'"),
        ("--text a,b,c,d,e --degree 2", "not text"),
    ],
)
def test_bad_feature_options(options, message):
    assert message in refusal(f"fit data.csv --target y {options}")


@pytest.fixture
def claims(table):
    counts = np.random.default_rng(0).poisson(np.exp(table.a / 2 + table.e / 4))
    claims = table.assign(y=counts, e=table.e / 4)
    claims.to_csv("data.csv", index=False)
    return claims


def test_counts_with_an_offset_from_fit_to_score(claims):
    shown = fitted("data.csv --target y --loss poisson --offset e")
    expected = taut.Regressor(loss="poisson").fit(claims, "y", offset="e").predict(claims)
    assert list(shown["coef"]) == list("abcd")
    assert_allclose(predictions("data.csv").prediction, expected, rtol=1e-6)
    scores = json.loads(output("score m.taut data.csv --json"))
    assert scores["rmse"] == pytest.approx(root_mean_squared_error(claims.y, expected))
    assert scores["deviance"] == pytest.approx(mean_poisson_deviance(claims.y, expected))
    claims.rename(columns={"e": "time"}).to_csv("new.csv", index=False)
    for command in ("predict", "score"):
        assert "no column 'e'" in refusal(f"{command} m.taut new.csv")
    assert_allclose(predictions("new.csv --offset time").prediction, expected, rtol=1e-6)


def test_a_bad_offset_or_count_is_located(claims):
    fit = "fit new.csv --target y --loss poisson --offset e --alpha 1 -o other.taut"
    fitted("data.csv --target y --loss poisson --offset e --alpha 1")
    gap = claims.assign(e=claims.e.mask(claims.index == 3))
    gap.to_csv("new.csv", index=False)
    for command in (fit, "predict m.taut new.csv", "score m.taut new.csv"):
        assert "new.csv, line 5, column 'e': needed an offset" in refusal(command)
    claims.assign(y=claims.y.mask(claims.index == 3, -1)).to_csv("new.csv", index=False)
    for command in (fit, "score m.taut new.csv"):
        assert "new.csv, line 5, column 'y': needed a target that is 0 or" in refusal(command)
    gap.assign(y=claims.y.mask(claims.index == 3)).to_csv("new.csv", index=False)
    output(fit)
    output("score m.taut new.csv")


def test_offsets_that_were_values_need_a_column(claims):
    X, offset = claims[list("abcd")].to_numpy(), claims.e.to_numpy()
    model = taut.Regressor(loss="poisson", alpha=0.1).fit(X, claims.y, offset=offset)
    model.save("m.taut")
    assert_allclose(predictions("data.csv --offset e").prediction, model.predict(X, offset))
    claims.drop(columns="e").to_csv("new.csv", index=False)
    assert "these rows get 0" in run("predict m.taut new.csv").stderr


def test_a_loss_settles_the_task(table):
    write(table, (table.y > table.y.median()).astype(int))
    assert fitted("data.csv --target y --loss poisson --alpha 1")["task"] == "regression"
    assert fitted("data.csv --target y --scoring auc")["task"] == "classification"
    write(table, table.index % 3)
    assert fitted("data.csv --target y --loss squared_hinge --alpha 1")["classes"] == [0, 1, 2]
    assert list(predictions("data.csv")) == ["prediction"]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--loss huber --threshold 0.3 --cv 3", {"loss": "huber", "threshold": 0.3, "cv": 3}),
        ("--cv time --scoring mae", {"cv": "time", "scoring": "mae"}),
        ("--cv loo", {"cv": "loo"}),
        (
            "--penalty elasticnet --l1-ratio 0.2,1 --relax",
            {"penalty": "elasticnet", "l1_ratio": [0.2, 1], "relax": True},
        ),
        (
            "--penalty group --feature-group a,c --feature-group d,e",
            {"penalty": "group", "feature_groups": [0, 1, 0, 2, 2]},
        ),
        (
            "--alpha 1 --penalty-factor a,b=0,c=3 --penalty-factor d=inf",
            {"alpha": 1, "penalty_factor": [0, 0, 3, np.inf, 1]},
        ),
        (
            "--penalty none --lower b=-inf --lower 0.1 --upper a=0.2",
            {"penalty": "none", "bounds": ([0.1, None, 0.1, 0.1, 0.1], {"a": 0.2})},
        ),
        ("--alpha 1 --upper 0", {"alpha": 1, "bounds": (None, 0)}),
    ],
)
def test_the_objective_is_that_of_python(flags, options, table):
    shown = fitted(f"data.csv --target y {flags}")
    expected = taut.Regressor(**options).fit(table, "y")
    assert shown["alpha"] == pytest.approx(expected.alpha_)
    assert_allclose(list(shown["coef"].values()), expected.coef_, atol=1e-8)


def test_a_level_can_be_bounded_by_its_name(table):
    table.assign(town=np.where(table.a > 0, "York", "Leeds")).to_csv("data.csv", index=False)
    name = next(n for n in fitted("data.csv --target y --alpha 1")["coef"] if "York" in n)
    shown = fitted(f"data.csv --target y --alpha 1 --lower 0 --lower '{name}=7'")
    assert shown["coef"][name] == pytest.approx(7)


def test_libsvm_columns_are_named_by_index_even_if_empty():
    Path("f.svm").write_text("1 1:1\n2 1:2 90:1\n4 90:3\n")
    coef = fitted("f.svm --alpha 1 --upper 9 --upper 90=0.1 --penalty-factor 1=inf")["coef"]
    assert (coef["1"], coef["90"]) == (0, pytest.approx(0.1))
    assert "from 1 to 90" in refusal("fit f.svm --lower 0=1")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--loss poison", "--loss must be"),
        ("--loss poisson --task classification", "loss for classification"),
        ("--cv 1", "--cv must be"),
        ("--l1-ratio a", "--l1-ratio must be a number"),
        ("--lower a", "--lower must be a number or NAME=NUMBER"),
        ("--penalty-factor a=nan", "--penalty-factor must be"),
        ("--penalty-factor z=1", "'z'"),
        ("--lower 1 --upper b=0", "'b' are crossed"),
        ("--feature-group a,b", "needs --penalty group"),
        ("--penalty group --feature-group a,b --feature-group b,c", "cannot overlap"),
        ("--offset y", "is the target"),
        ("--relax", "sparse penalty"),
    ],
)
def test_a_faulty_objective_is_refused(flags, message):
    assert message in refusal(f"fit data.csv --target y {flags}")


def test_the_evidence_gives_a_predictive_deviation(table):
    fitted("data.csv --target y --alpha evidence")
    expected = taut.Regressor(alpha="evidence").fit(table, "y").predict(table, return_std=True)
    assert_allclose(predictions("data.csv --std")[["prediction", "std"]].T, expected)
    fitted("data.csv --target y --alpha 1")
    assert "evidence" in refusal("predict m.taut data.csv --std")


def test_robust_errors_are_printed_by_fit_and_show():
    printed = output("fit data.csv --target y --penalty none --robust -o m.taut")
    assert printed == output("show m.taut --robust") != output("show m.taut")
    assert printed == taut.load("m.taut").summary(robust=True) + "\n"
    assert output("show m.taut --robust --json") != output("show m.taut --json")


@pytest.mark.parametrize("flags", ["--alpha evidence", "--penalty none"])
def test_uncertainty_survives_a_libsvm_files_empty_columns(flags):
    Path("f.svm").write_text("".join(f"{i % 7} 1:{i % 5} 90:{i % 7 + i % 3}\n" for i in range(30)))
    fitted(f"f.svm {flags}")
    assert (predictions("f.svm --std")["std"] > 0).all()
