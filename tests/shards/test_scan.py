"""`taut.scan`: finding files, and reading .npy and libsvm ones."""

import gzip
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import taut
from taut.reading import libsvm
from taut.scanning import parse_memory
from taut.shards.values import stacked

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("value", "size"),
    [(None, 2e9), (5000, 5000), ("500MB", 5e8), (" 2 gb", 2e9), ("1.5GiB", 3 << 29), ("4k", 4000)],
)
def test_sizes(value, size):
    assert parse_memory(value) == size


@pytest.mark.parametrize("value", ["", "lots", "-1GB", "1.2.3GB", "1e999", 2, "2", True, np.nan])
def test_bad_sizes(value):
    with pytest.raises(taut.InputError, match=r"memory must be .*'500MB'"):
        parse_memory(value)


def test_finding_files():
    Path("d").mkdir()
    for name in ("p10.csv", "p2.csv", "p[1].csv", "p1.csv", "_SUCCESS", ".hidden"):
        Path("d", name).touch()

    def names(files):
        return [Path(file).stem for file in taut.scan(files).files]

    assert names("d") == names("d/*.csv") == ["p1", "p2", "p10", "p[1]"]
    assert names(["d/p[1].csv", Path("d/p[2].csv"), "d/p1.csv"]) == ["p[1]", "p2", "p1"]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ("absent-*.csv", {}, r"no file at absent-\*.csv"),
        (".", {}, "no file at"),
        ([], {}, "files must be"),
        (3, {}, "files must be"),
        ("a", {"seperator": ";"}, "Did you mean 'separator'"),
        ("a", {"client": "address"}, "distributed.Client"),
        (np.ones((2, 2)), {"decimal": ","}, "for files"),
    ],
)
def test_bad_arguments(files, options, message):
    with pytest.raises(taut.InputError, match=message):
        taut.scan(files, **options)


def problem():
    random = np.random.default_rng(0)
    X = random.integers(0, 200, (300, 2, 3))
    return X, X[:, 0, 1] - 2.0 * X[:, 1, 0] + random.normal(size=300)


def assert_same_fit(X, y, *scans):
    memory = taut.Regressor(alpha=0.1).fit(X, y)
    np.testing.assert_allclose(taut.Regressor(alpha=0.1).fit(*scans).coef_, memory.coef_, atol=1e-6)


@pytest.mark.parametrize("memory", ["10KB", None])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["u1", "f2", ">f8"])
def test_npy_files_give_the_fit_in_memory(dtype, order, memory):
    X, y = problem()
    for number, part in enumerate(np.split(X, [7, 7, 200]), start=8):
        np.save(f"X-{number}.npy", part.astype(dtype, order=order))
    for number, part in enumerate(np.split(y, [101])):
        np.save(f"y-{number}.npy", part)
    scan = taut.scan("X-*.npy", memory)
    assert (scan.kind, scan.fits) == ("npy", memory is None)
    assert_same_fit(X.reshape(300, 6), y, scan, taut.scan("y-*.npy"))


@pytest.mark.parametrize("memory", ["10KB", None])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_arrays(form, memory):
    X, y = problem()
    scan = taut.scan(form(X := X.reshape(300, 6)), memory)
    assert (scan.whole() is None) == (memory is not None)
    assert_same_fit(X, y, scan, taut.scan(y))


def test_npy_shards_are_mapped_and_follow_the_budget():
    np.save("X.npy", np.ones((10_000, 100), np.uint8))
    with taut.scan("X.npy", "1MB").opened() as opened:
        for shard in opened.rows.each():
            assert (shard.dtype, shard.flags.owndata) == (np.uint8, False)
            assert 10_000 < shard.nbytes < 20_000


@pytest.mark.parametrize(
    ("second", "rows", "message"),
    [
        (np.ones((40, 3)), 80, r"b.npy has shape \(40, 3\), but a.npy has \(40, 2\)"),
        (np.ones((40, 2), complex), 80, "b.npy holds complex128"),
        (np.ones((40, 2), object), 80, "b.npy cannot be mapped"),
        (np.where(np.arange(80).reshape(40, 2) == 61, np.nan, 1), 80, "b.npy, row 31"),
        (np.ones((40, 2)), 79, "79"),
    ],
)
def test_bad_npy_files(second, rows, message):
    np.save("a.npy", np.ones((40, 2)))
    np.save("b.npy", second)
    np.save("y.npy", np.arange(rows))
    with pytest.raises(taut.InputError, match=message):
        taut.Regressor().fit(taut.scan("[ab].npy", 1000), taut.scan("y.npy"))


def test_kinds_cannot_be_mixed():
    np.save("a.npy", np.ones((4, 2)))
    Path("b.csv").write_text("a,b\n1,2\n")
    Path("c.txt").write_text("1 1:2\n")
    for files, message in (("[ab].*", "a.npy is a .npy"), ("[bc].*", "c.txt is a libsvm")):
        with pytest.raises(taut.InputError, match=message):
            taut.scan(files).whole()


LINES = "".join(f"{k % 3} {k % 5 + 4}:{k}.5 {k % 3 + 1}:-1\n" for k in range(60))
LIBSVM = {
    "plain": [LINES],
    "late zero": [LINES, "1 0:3\n"],
    "early zero": ["1 0:3\n" + LINES],
    "gaps": ["\ufeff# note\n" + "\n" * 50 + LINES + "1\n2:5", "", "# nothing\n", LINES],
    "cr": [LINES.replace("\n", "\r")],
    "gzip": [gzip.compress(LINES.encode()), LINES.replace("\n", "\r\n")],
}


def libsvm_scan(contents, memory, **fields):
    for number, content in enumerate(contents):
        Path(f"{number}.svm").write_bytes(content.encode() if isinstance(content, str) else content)
    return replace(taut.scan("*.svm", memory), **fields)


@pytest.mark.parametrize("fields", [{}, {"least_width": 20}, {"index_base": 1, "width": 5}])
@pytest.mark.parametrize("memory", [1000, 20_000, 1e9])
@pytest.mark.parametrize("kind", LIBSVM)
def test_libsvm_shards_are_the_rows_in_memory(kind, memory, fields):
    notes = []
    scan = libsvm_scan(LIBSVM[kind], memory, on_note=notes.append, **fields)
    examples = libsvm.read_libsvm(scan.files)
    base, width = libsvm.extent_of(examples.name, *examples.bounds())
    base, width = (
        fields.get("index_base", base),
        fields.get("width", fields.get("least_width", width)),
    )
    X, outside = examples.matrix(base, width)
    with scan.opened() as opened:
        shards = [shard for shard in opened.rows.each() if shard is not None]
        labels = [pickle.loads(pickle.dumps(table)) for table in opened.labels.each() if table]
    assert (opened.index_base, opened.width, opened.edges[-1]) == (base, width, X.shape[0])
    assert len(shards) > 3 or memory == 1e9
    np.testing.assert_array_equal(stacked(shards).toarray(), X.toarray())
    np.testing.assert_array_equal(
        np.concatenate([t.frame["label"] for t in labels]), examples.labels
    )
    last = libsvm.read_libsvm(scan.files[-1:]).label_table()
    assert labels[-1].locate(len(labels[-1]) - 1) == last.locate(len(last) - 1)
    assert opened.locate(X.shape[0] - 1) == last.locate(len(last) - 1)
    assert notes == ([libsvm.ignored(examples.name, outside, base, width)] if outside else [])
    assert (replace(scan, memory=1e9).whole().rows != X).nnz == 0


def is_mapped(array):
    return is_mapped(array.base) if isinstance(array, np.ndarray) else isinstance(array, memoryview)


def test_libsvm_is_parsed_once_and_then_only_mapped(monkeypatch):
    with libsvm_scan([LINES * 20], "50KB").opened() as opened:
        monkeypatch.delattr(libsvm, "examples_in")
        assert sum(map(len, opened.labels.each())) == 1200
        for shard in opened.rows.each():
            assert all(map(is_mapped, (shard.data, shard.indices, shard.indptr)))
    assert [file.name for file in Path().iterdir()] == ["0.svm"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("line", "fault"), [("1 2:x", "'2:x'"), ("1 2:1 2:3", "occurs twice")])
def test_a_bad_libsvm_line_is_named(line, fault, end, pack):
    content = pack(f"{LINES}{line}\n{LINES}".replace("\n", end).encode())
    scan = libsvm_scan([LINES, content], 9000)
    with pytest.raises(taut.InputError, match=f"1.svm, line 61: .*{fault}"), scan.opened():
        pass


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        ("", {}, "no rows"),
        ("# a\n", {}, "no rows"),
        ("1\n", {}, "no columns"),
        (LINES, {"width": 30}, "index 0 or 1"),
    ],
)
def test_libsvm_files_that_settle_too_little(content, fields, message):
    scan = libsvm_scan([content], 1000, **fields)
    with pytest.raises(taut.InputError, match=message), scan.opened():
        pass
