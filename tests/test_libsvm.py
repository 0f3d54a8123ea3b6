import gzip
import json
import math
import re
from decimal import Decimal, localcontext
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from typer.testing import CliRunner

import taut
from taut.cli.app import app
from taut.reading import libsvm
from taut.reading.libsvm_detection import looks_like_libsvm

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content):
    Path("f.svm").write_bytes(content)
    return libsvm.read_libsvm(["f.svm"])


def dense(examples):
    return examples.matrix(*libsvm.extent_of(examples.name, *examples.bounds()))[0].toarray()


def run(command, stdin=None, status=0):
    result = CliRunner().invoke(app, command.split(), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def predicted(stdin, options=""):
    lines = run(f"predict m.taut - {options}", stdin).stdout.split()[1:]
    return [float(line) for line in lines]


@pytest.mark.parametrize("block_bytes", [1, 20, 1 << 22])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_everything_that_the_format_allows(monkeypatch, block_bytes, line_end):
    monkeypatch.setattr(libsvm, "BLOCK_BYTES", block_bytes)
    lines = [b"\xef\xbb\xbf# made: 9:30", b"+1 qid:7 3:.5 1:-2e0 # 2:9 \xff", b"", b" \t", b"-1"]
    examples = read(line_end.join([*lines, b"3:1#x", b" 2.5\t03:4.  2:+1E+1 "]))
    assert_array_equal(examples.labels, [1, -1, np.nan, 2.5])
    assert_array_equal(dense(examples), [[-2, 0, 0.5], [0, 0, 0], [0, 0, 1], [0, 10, 4]])


def test_a_file_of_many_blocks_reads_as_in_scikit_learn(monkeypatch):
    monkeypatch.setattr(libsvm, "BLOCK_BYTES", 5000)
    X = sparse.random_array((500, 300), density=0.1, rng=0).toarray()
    dump_svmlight_file(X, np.arange(500) / 7, "f.svm", comment="a: b", query_id=np.arange(500))
    expected, y = load_svmlight_file("f.svm")
    examples = libsvm.read_libsvm(["f.svm"])
    assert_array_equal(dense(examples), expected.toarray())
    assert_array_equal(examples.labels, y)


def test_numbers_are_rounded_as_python_rounds_them():
    random = np.random.default_rng(0)
    any_size = random.integers(0, 0x7FE << 52, 20_000).view(np.float64).tolist()
    ordinary = (random.normal(size=20_000) * 10.0 ** random.integers(-9, 22, 20_000)).tolist()
    forms = ("", ".3g", ".16g", ".18e", ".30e", "f")
    spelt = [format(x, form) for x in any_size + ordinary for form in forms]
    with localcontext(prec=1200):
        for x in any_size[:500] + ordinary[:10_000]:
            tie = (Decimal(x) + Decimal(math.nextafter(x, math.inf))) / 2
            spelt += [str(tie), format(tie, ".18e"), format(tie, ".25e")]
    spelt += ["9007199254740993", "9007199254740995", "1e23", "4.9e-324", "2e-324", "1e-999"]
    spelt += ["2.2250738585072011e-308", "1.7976931348623157e308", "0e999", "0.99999999999999999"]
    spelt += ["0." + "0" * 400 + "1e401", "9" * 19, "9" * 20, "1e-" + "9" * 30]
    examples = read("".join(f"{text} 1:{text}\n" for text in spelt).encode())
    assert_array_equal(examples.values, [float(text) for text in spelt])
    assert_array_equal(examples.labels, examples.values)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"yes 1:1", "needed a number as the label, found 'yes'"),
        (b"1,2 1:1", "found '1,2'"),
        (b"1 2", "needed index:value"),
        (b"1 2:", "found '2:'"),
        (b"1 :2", "found ':2'"),
        (b"1 -2:1", "found '-2:1'"),
        (b"1 2:1:3", "found '2:1:3'"),
        (b"1 2:1e", "found '2:1e'"),
        (b"1 2:nan", "found '2:nan'"),
        (b"1 2:1\x00", r"found '2:1\x00'"),
        (b"1 2:1e999", "needed a finite number, found '1e999'"),
        (b"1 2:1 2:1", "index 2 occurs twice"),
        (b"1 5:1 2:1 5:3", "index 5 occurs twice"),
        (b"1 99999999999:1", "needed an index of at most 16,777,216"),
        (b"1 18446744073709551617:1", "needed an index of at most"),
    ],
)
def test_junk_is_refused_with_its_file_and_line(monkeypatch, line, message):
    monkeypatch.setattr(libsvm, "BLOCK_BYTES", 4)
    with pytest.raises(taut.InputError, match=f"^f.svm, line 4: .*{re.escape(message)}"):
        read(b"# note\r\n1 2:1\n\n" + line)


def rows_by_definition(content):
    """Each row's label and pairs, or None for a file that must be refused."""
    rows = []
    for line in re.split("[\r\n]", content.decode("latin-1")):
        fields = re.findall(r"[^ \t]+", line.partition("#")[0])
        if not fields:
            continue
        label = float(fields.pop(0)) if re.fullmatch(NUMBER, fields[0]) else None
        found = [re.fullmatch(f"([0-9]+|qid):({NUMBER})", field) for field in fields]
        if not all(found):
            return None
        pairs = sorted((int(pair[1]), float(pair[2])) for pair in found if pair[1] != "qid")
        if len(dict(pairs)) < len(pairs) or any(index > 2**24 for index, _ in pairs):
            return None
        if not np.isfinite([label or 0, *dict(pairs).values()]).all():
            return None
        rows.append((label, pairs))
    return rows or None


PIECES = [bytes([byte]) for byte in b"019 \t\r\n:#.e+-q\x00\xff"] + [b" 1:2", b" 3:4", b"qid:"]


@settings(deadline=None, max_examples=500, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join))
def test_any_bytes_are_read_by_the_grammar_or_refused(content):
    expected = rows_by_definition(content)
    if expected is None:
        with pytest.raises(taut.InputError):
            read(content)
        return
    examples = read(content)
    assert examples.label_table().column("label").to_list() == [label for label, _ in expected]
    assert examples.lengths.tolist() == [len(pairs) for _, pairs in expected]
    entries = list(zip(examples.indices, examples.values, strict=True))
    assert entries == [pair for _, pairs in expected for pair in pairs]


@pytest.mark.parametrize(
    ("content", "is_libsvm"),
    [
        (b"# note\n-1\n+1 qid:2 3:0.5 4:1\n", True),
        (gzip.compress(b"1\t2:5\n", mtime=0), True),
        (b"1\n2\n", False),
        (b"1,9:30\n", False),
        (b"day\ttime\n1\t9:30\n", False),
        (b"", False),
    ],
)
def test_evident_content(content, is_libsvm):
    Path("data").write_bytes(content)
    assert looks_like_libsvm("data") == is_libsvm


@pytest.mark.parametrize("base", [0, 1])
def test_the_model_keeps_the_index_base_and_width(base):
    first, last = base, base + 2
    Path("a.svm").write_text(f"1 {first}:1\n0\n{last}:9\n")
    Path("b.svm.gz").write_bytes(gzip.compress(f"51 {first}:1 {last}:5\n20 {last}:2\n".encode()))
    shown = json.loads(run("fit a.svm b.svm.gz --penalty none -o m.taut --json").stdout)
    assert shown["coef"] == pytest.approx({str(first): 1, str(first + 1): 0, str(last): 10})
    assert (shown["rows"], shown["rows_left_out"]) == (4, 1)
    assert_allclose(predicted(f"1 {last}:5\n"), [50])
    wider = f"0 {last + 1}:7 {last}:1\n{first}:3 900:1\n"
    assert_allclose(predicted(wider), [10, 3])
    result = run("score m.taut - --json", wider)
    assert json.loads(result.stdout)["rmse"] == pytest.approx(10)
    assert "ignored 2 values" in result.stderr
    assert "left out 1 row without a target" in result.stderr
    assert_allclose(predicted("1 0:4\n"), [0 if base else 4], atol=1e-9)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_empty_columns_do_not_change_the_model(example, penalty):
    X = np.zeros((200, 300))
    X[:, [0, 7, 100, 101, 299]] = example.X
    y = np.unique(example.species, return_inverse=True)[1]
    dump_svmlight_file(X, y, "f.svm")
    run(f"fit f.svm --task classification --penalty {penalty} --alpha 0.1,0.01 -o m.taut")
    model = taut.load("m.taut")
    expected = taut.Classifier(penalty=penalty, alpha=[0.1, 0.01]).fit(sparse.csr_array(X), y)
    assert model.get_params() == expected.get_params()
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    paths = [sparse.csr_array(m.path_.coefs).toarray() for m in (model, expected)]
    assert_allclose(*paths, atol=1e-2)


def test_a_model_of_an_array_never_guesses_the_base(example):
    model = taut.Regressor(alpha=0.1).fit(example.X, example.y)
    model.save("m.taut")
    first, second, *_, last = model.predict(np.eye(5))
    assert_allclose(predicted("1 0:1\n") + predicted("1 5:1\n"), [first, last])
    assert "--index-base" in run("predict m.taut -", "1 2:1\n", status=2).stderr
    assert_allclose(predicted("1 2:1\n", "--index-base 1"), [second])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("f.svm --drop 1", "no named columns"),
        ("f.svm --separator ;", "do not apply to libsvm"),
        ("f.svm t.csv", "does not look like one"),
        ("t.csv --format libsvm", "t.csv, line 1: needed a number as the label"),
        ("labels.svm", "no index:value pairs"),
        ("pairs.svm", "has no labels"),
    ],
)
def test_what_cannot_be_fitted_is_refused(arguments, message):
    files = {"f.svm": "1 1:1", "t.csv": "x,y\n1,2", "labels.svm": "1\n2", "pairs.svm": "1:1"}
    for name, text in files.items():
        Path(name).write_text(text)
    assert message in run(f"fit {arguments}", status=2).stderr


def test_heart_scale_gives_the_model_of_its_array(public_tables):
    Path("heart.libsvm").symlink_to(public_tables / "heart_scale.libsvm")
    X, y = load_svmlight_file("heart.libsvm")
    expected = taut.Classifier().fit(X, y)
    shown = json.loads(run("fit heart.libsvm -o m.taut --json").stdout)
    assert_allclose(list(shown["coef"].values()), expected.coef_[0])
    assert run("predict m.taut heart.libsvm").stdout.startswith("prediction,p_-1,p_1\n")
    scores = json.loads(run("score m.taut heart.libsvm --json").stdout)
    assert scores["accuracy"] == pytest.approx(expected.score(X, y))
