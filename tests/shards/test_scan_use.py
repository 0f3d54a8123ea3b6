"""Scans as users meet them: their words, their odd files, and a disk that fills up."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file
from typer.testing import CliRunner

import taut
from taut import scanned
from taut.cli.app import app

both_ways = pytest.mark.parametrize("memory", ["50KB", "1GB"])


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch, example):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(example.X, columns=list("abcde"))
    table = table.assign(code=np.arange(200) % 3, y=example.y)
    table.to_csv("data.csv", index=False)
    return table


def run(command):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)


def fitted(X, *others, **options):
    return taut.Regressor(alpha=0.1).fit(X, *others, **options)


@pytest.mark.parametrize("has_gap", [False, True])
def test_an_unnamed_frame_stays_unnamed(example, table, has_gap):
    frame, y = pd.DataFrame(example.X), pd.Series(example.y)
    y[3] = np.nan if has_gap else 0
    memory = fitted(frame, y)
    for model in (
        memory,
        fitted(frame, y, checkpoint="log"),
        fitted(taut.scan(frame, "20KB"), y),
        fitted(taut.scan(frame), y),
    ):
        assert not hasattr(model, "feature_names_in_")
        assert model.get_feature_names_out()[0] == "x0"
        assert_allclose(model.predict(table[list("abcde")]), memory.predict(example.X))
    named = fitted(table[list("abcde")], y)
    assert_allclose(named.predict(taut.scan(frame, "20KB")), named.predict(frame))


@both_ways
def test_libsvm_needs_no_y_and_takes_an_index_base(example, memory):
    dump_svmlight_file(example.X, example.y, "data.svm", zero_based=False)
    expected = fitted(example.X, example.y)
    assert_allclose(fitted(taut.scan("data.svm", memory)).coef_, expected.coef_)
    Path("new.svm").write_text("1 2:1\n")
    with pytest.raises(taut.InputError, match="Say which with scan's index_base"):
        expected.predict(taut.scan("new.svm", memory))
    for base in (0, 1):
        found = expected.predict(taut.scan("new.svm", memory, index_base=base))
        assert_allclose(found, expected.intercept_ + expected.coef_[2 - base])
    dump_svmlight_file(example.X, example.y, "data.svm", zero_based=True)
    with pytest.warns(taut.DataWarning, match="ignored 200 values"):
        fitted(taut.scan("data.svm", memory, index_base=1))
    for X in (example.X, taut.scan("data.csv", memory)):
        with pytest.raises(taut.InputError, match="requires y"):
            fitted(X)


@both_ways
def test_a_scan_declares_categories(table, memory):
    model = fitted(taut.scan("data.csv", memory, categorical="code"), "y")
    assert_allclose(model.coef_, fitted(table.astype({"code": "category"}), "y").coef_)
    with pytest.raises(taut.InputError, match="no column 'cod'"):
        fitted(taut.scan("data.csv", memory, categorical=["cod"]), "y")
    table.assign(id=[f"k{row}" for row in range(200)]).to_csv("data.csv", index=False)
    assert "--" not in fitted(taut.scan("data.csv", memory), "y").summary().replace("---", "")


@pytest.mark.parametrize("memory", ["1KB", "1GB"])
@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,y\n", {}, "give header=False"),
        ("a,y\n" + "01/02/2024,1\n03/04/2024,2\n" * 9, {}, "date_order='dmy' if"),
        ("a,y\n" + "1,2\n" * 99 + "soon,1\n", {}, "scan's categorical"),
        ("a,y\n1,2\n", {"encoding": "morse"}, "scan's encoding 'morse' is unknown"),
        ("", {"skip_rows": -1}, "scan's skip_rows must be 0 or more"),
        ("", {"skip_rows": "1"}, "skip_rows must be a number"),
        ("", {"separator": 9}, "separator must be text"),
        ("", {"header": None}, "header must be True or False"),
        ("", {"index_base": 2}, "index_base must be 0 or 1"),
        ("", {"categorical": [0]}, "categorical must be"),
    ],
)
def test_errors_name_the_keywords_of_scan(content, options, message, memory):
    Path("bad.csv").write_text(content)
    with pytest.raises(taut.InputError, match=message) as caught:
        fitted(taut.scan("bad.csv", memory, **options), "y")
    assert "--" not in str(caught.value)


@both_ways
def test_files_without_rows_among_others(table, memory):
    Path("0.csv").touch()
    table[:0].to_csv("1.csv", index=False)
    table[:0].to_parquet("2.parquet")
    files = ["0.csv", "1.csv", "data.csv", "2.parquet"]
    model, scan = fitted(table, "y"), taut.scan(files, memory)
    assert_allclose(fitted(scan, "y").coef_, model.coef_)
    assert_allclose(model.predict(scan), model.predict(table))
    result = run(f"fit {' '.join(files)} --target y --alpha 1 --memory {memory}")
    assert (result.exit_code, result.stderr.count("has no rows")) == (0, 3)
    Path("1.csv").write_text("p,q,r,s,t,u,v\n")
    with pytest.raises(taut.InputError, match=r"1\.csv has no rows below"):
        fitted(scan, "y")


@both_ways
def test_an_empty_file_among_libsvm_files(example, memory):
    Path("part-0").touch()
    dump_svmlight_file(example.X, example.y, "part-1")
    assert fitted(taut.scan("part-*", memory)).model_.rows == 200


@pytest.mark.parametrize("options", [{"categorical": "a"}, {"skip_rows": 1}])
def test_the_options_of_tables_are_refused_for_other_files(example, options):
    np.save("X.npy", example.X)
    dump_svmlight_file(example.X, example.y, "X.svm")
    for file in ("X.npy", "X.svm"):
        with pytest.raises(taut.InputError, match="are for tables"):
            fitted(taut.scan(file, **options), example.y)


def test_scanned_values_serve_rows_in_memory(example):
    np.save("y.npy", example.y)
    X, y = example.X, taut.scan("y.npy")
    model = fitted(X, y)
    assert_allclose(model.predict(X, y), fitted(X, example.y).predict(X, example.y))


@both_ways
def test_one_weight_and_offset_serve_a_target_with_gaps(table, memory):
    table.loc[::7, "y"] = np.nan
    table.to_csv("data.csv", index=False)
    expected = fitted(table, "y").intercept_ - 1
    for X in (table, taut.scan("data.csv", memory)):
        assert fitted(X, "y", 2.0, 1.0).intercept_ == pytest.approx(expected)


def test_a_negative_weight_in_a_score_is_located(table):
    model = fitted(table, "y")
    table.assign(w=np.where(table.index == 150, -1, 1)).to_csv("data.csv", index=False)
    with pytest.raises(taut.InputError, match="line 152, column 'w'"):
        model.score(taut.scan("data.csv", "50KB"), "y", "w")


def test_a_large_memmap_is_predicted_in_shards(example, monkeypatch):
    pixels = np.lib.format.open_memmap("X.npy", "w+", np.uint8, (200, 5))
    pixels[:] = 100 + 20 * example.X
    model = fitted(pixels, example.y)
    expected = model.predict(pixels), model.score(pixels, example.y)
    monkeypatch.setattr(scanned, "DEFAULT_MEMORY", 100)
    assert scanned.as_scanned(pixels)
    assert_allclose(model.predict(pixels), expected[0])
    assert model.score(pixels, example.y) == pytest.approx(expected[1])


@pytest.mark.parametrize("file", ["images.csv --target y", "images.svm"])
def test_images_are_streamed(file):
    pixels = np.random.default_rng(0).integers(0, 256, (120, 64))
    pixels[:, -1], y = 0, pixels[:, :20].sum(axis=1)
    pd.DataFrame(pixels).add_prefix("p").assign(y=y).to_csv("images.csv", index=False)
    dump_svmlight_file(pixels, y, "images.svm")
    command = f"fit {file} --image 8x8 --alpha 1 --json -o m.taut"
    memory, streamed = run(command), run(f"{command} --memory 300KB")
    assert "streamed" in streamed.stderr
    expected, found = (json.loads(result.stdout)["coef"] for result in (memory, streamed))
    assert found == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_features_that_need_the_rows_are_refused_on_shards():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 150))).add_prefix("c")
    wide.to_csv("wide.csv", index=False)
    result = run("fit wide.csv --target c0 --degree 4 --memory 100KB")
    assert (result.exit_code, "raise the memory budget" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit long.csv --target y --alpha 1 --memory 1MB -o new.taut", "set TMPDIR"),
        ("predict m.taut long.csv --memory 1MB -o data.csv", "data.csv: File too large"),
    ],
)
def test_a_full_disk_leaves_nothing_behind(table, command, message):
    pytest.importorskip("resource")
    pd.concat([table] * 10).to_csv("long.csv", index=False)
    fitted(table, "y").save("m.taut")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    program = (
        "import resource; from taut.cli.app import app; "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)); app()"
    )
    result = subprocess.run(
        [sys.executable, "-B", "-c", program, *command.split()],
        env=os.environ | {"TMPDIR": str(Path.cwd())},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 2
    assert message in result.stderr.splitlines()[-1]
    assert {file: file.read_bytes() for file in Path().iterdir()} == before
