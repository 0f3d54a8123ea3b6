"""An input for each kind of fault that the fuzzer looks for and the parsers once had."""

import threading
import time
import tracemalloc
import unicodedata

import fuzz_checkpoint
import fuzz_libsvm
import fuzz_model
import fuzz_ngrams
import fuzz_npy
import fuzz_sparse
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import taut
from taut import parallel
from taut.features import ngram_units
from taut.summary import description


@pytest.mark.parametrize("memory", [1000, None])
@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"1 1:1 2:2 3:3\n\xef\xbb\xbf2 1:1\n", 2),
        (b"1 1:1 2:2 3:3\r\r\n" * 3 + b"x\r\r\n", 4),
    ],
    ids=["a mark within the file", "two carriage returns"],
)
def test_libsvm_faults_do_not_depend_on_the_chunks(tmp_path, content, line, memory):
    (file := tmp_path / "f.svm").write_bytes(content)
    with pytest.raises(taut.InputError, match=f"line {line}: needed a number"):
        fuzz_libsvm.in_chunks([file], memory)


@pytest.mark.parametrize("marks", fuzz_ngrams.MARKS)
def test_long_runs_of_marks_are_normalised_as_python_does(marks):
    text = f"\u1e69{marks * 600} \u1100\u1161 \uff76{marks}"
    assert ngram_units._nfkc(text) == unicodedata.normalize("NFKC", text)


def test_a_long_run_of_marks_takes_linear_time():
    started = time.process_time()
    ngram_units.Block(["a" + "\u0301\u0316" * 60_000], lowercase=True)
    assert time.process_time() - started < 3


def loaded(folder, kind, place, value):
    """With `value`, or what it makes of the old one, at a place such as "fit.alpha"."""
    tree = document = fuzz_model.document_of(kind, folder)
    *path, last = (int(key) if key.isdigit() else key for key in place.split("."))
    for key in path:
        tree = tree[key]
    tree[last] = value(tree[last]) if callable(value) else value
    (file := folder / "model.taut").write_bytes(fuzz_model.sealed(document))
    return taut.load(file)


def nested(value, depth):
    return nested([value], depth - 1) if depth else value


def on_chosen_columns(stage):
    return {"ChosenMap": {"last": stage, "columns": np.arange(7), "text": None}}


FEATURES = "input.features.Features"
MAP = f"{FEATURES}.map"
PARTS = f"{MAP}.Stack.parts.tuple"


@pytest.mark.parametrize(
    ("kind", "place", "value"),
    [
        ("ridge", "fit.alpha", "1"),
        ("ridge", "fit.alpha", np.nan),
        ("ridge", "fit.result", None),
        ("ridge", "fit.null_objective", 10**400),
        ("ridge", "fit.spread", lambda old: old.astype(np.complex64)),
        ("ridge", "fit.curve.se", np.zeros(0)),
        ("ridge", "fit.path.coefs", np.transpose),
        ("ridge", "diagnostics.observed", np.zeros(0)),
        ("ridge", "target.name", 7),
        ("ridge", "parameters.scoring", "other"),
        ("ridge", "parameters.features", nested(None, 200)),
        ("ridge", "parameters.cv", {"$tensor": "fit.coef"}),
        ("ridge", "parameters.tol", {"$float": 10**400}),
        ("huber", "parameters.bounds", [1]),
        ("huber", "parameters.penalty_factor", "other"),
        ("evidence", "fit.evidence.end", "other"),
        ("evidence", "target.is_vector", True),
        ("sgd", "fit.history.kept", 99),
        ("sgd", "fit.stream.rows", 0),
        ("table", "target.classes.dtype", "|S3"),
        ("table", "target.classes.values", ["a", "a", "b"]),
        ("table", "input.columns.1.levels.ends", lambda old: old + 1),
        ("polynomial", f"{FEATURES}.occupied", np.arange(9)),
        ("polynomial", f"{MAP}.PolynomialMap.is_sparse", True),
        ("chain", "input.is_text", True),
        ("chain", f"{MAP}.ChainMap.last", on_chosen_columns),
        ("patches", f"{MAP}.PatchMap.image_shape", {"tuple": [6, 2**40, 1]}),
        ("text", "input.is_text", False),
        ("reviews", f"{PARTS}.1.ChosenMap.text", "review"),
        ("reviews", f"{PARTS}.1.ChosenMap.columns", lambda old: old + 0.5),
    ],
)
def test_a_model_that_could_not_be_used_is_not_loaded(tmp_path, kind, place, value):
    with pytest.raises(taut.InputError, match="is damaged"):
        loaded(tmp_path, kind, place, value)


LONG_AND_MANY = ["0" * 10_000, *map(str, range(1, 10_000))]


@pytest.mark.parametrize(
    ("kind", "place", "value"),
    [
        ("table", "input.columns.1.levels.ends", np.zeros((10**7, 0), np.int64)),
        ("ridge", "fit.dependent_columns", np.zeros((10**7, 0))),
        ("net", "parameters.l1_ratio", np.zeros((10**7, 0))),
        ("table", "target.classes", {"dtype": "<U0", "values": LONG_AND_MANY}),
        ("sgd", "parameters.solver.SGD.start", LONG_AND_MANY),
        ("huber", "parameters.penalty_factor", LONG_AND_MANY),
    ],
    ids=["levels", "columns", "ratios", "classes", "start", "factors"],
)
def test_a_small_file_is_refused_in_little_memory(tmp_path, kind, place, value):
    fuzz_model.document_of(kind, tmp_path)
    tracemalloc.start()
    try:
        with pytest.raises(taut.InputError, match="damaged"):
            loaded(tmp_path, kind, place, value)
        assert tracemalloc.get_traced_memory()[1] < 1e7
    finally:
        tracemalloc.stop()


def test_labels_are_not_padded_to_a_huge_length(tmp_path):
    classes = loaded(tmp_path, "table", "target.classes.dtype", "<U50000000").classes_
    assert classes.tolist() == ["ash", "birch", "cedar"]
    assert classes.nbytes < 1000


def test_a_whole_number_may_stand_for_a_float(tmp_path):
    model = loaded(tmp_path, "least squares", "fit.posterior.at_centre", 0)
    assert (model.predict(fuzz_model.PLAIN, return_std=True)[1] > 0).all()


def test_terms_that_overflow_are_null_in_json(tmp_path):
    model = loaded(tmp_path, "polynomial", f"{MAP}.PolynomialMap.scale", np.full(3, 1e300))
    with np.errstate(all="ignore"):
        assert description(model.model_)["coef"]["x0^2"] is None


def test_a_polynomial_of_high_degree_is_summarised_promptly(tmp_path):
    model = loaded(tmp_path, "reviews", f"{PARTS}.1.ChosenMap.last.PolynomialMap.degree", 45)
    started = time.process_time()
    assert "degree 45" in model.summary()
    assert time.process_time() - started < 2.5


def test_sparse_products_are_counted_before_they_are_made(tmp_path):
    place, sparsely = f"{MAP}.KernelMap.inner.PolynomialMap", {"shift": None, "scale": None}
    model = loaded(tmp_path, "kernel", place, lambda old: old | sparsely | {"is_sparse": True})
    with pytest.raises(taut.InputError, match="would take"):
        model.predict(fuzz_model.WIDE)


def test_a_numpy_flag_for_standardize_is_summarised():
    model = taut.Regressor(alpha=0.1, standardize=np.False_).fit(fuzz_model.X, fuzz_model.Y)
    assert "columns not standardised\n" in model.summary()


def changed(storage, part, change):
    X = storage(fuzz_sparse.DENSE)
    setattr(X, part, change(getattr(X, part)))
    return X


def longer_first(lists):
    lists[0] = [1.0] * 100_000
    return lists


@pytest.mark.parametrize(
    ("storage", "part", "change"),
    [
        (sparse.lil_array, "data", longer_first),
        (sparse.lil_array, "rows", lambda old: np.tile(old, 2)),
        (sparse.dia_array, "offsets", lambda old: old[1:]),
        (sparse.dia_array, "offsets", lambda old: old.astype(np.int64) + 2**32),
        (sparse.bsr_array, "data", np.ravel),
        (sparse.csr_array, "data", list),
        (sparse.csr_array, "data", lambda old: old.astype(str)),
    ],
)
def test_a_malformed_sparse_array_is_refused_before_scipy_converts_it(storage, part, change):
    with pytest.raises(taut.InputError, match="X is not a valid"):
        fuzz_sparse.model().predict(changed(storage, part, change))


@pytest.mark.parametrize(
    ("part", "dtype"), [("data", ">f8"), ("data", "f2"), ("indices", "i1"), ("indptr", ">i8")]
)
def test_sparse_parts_of_unusual_types_are_converted(part, dtype):
    X = changed(sparse.csr_array, part, lambda old: old.astype(dtype))
    model = taut.Regressor(alpha=0.1).fit(X, fuzz_sparse.Y)
    assert_allclose(model.coef_, fuzz_sparse.model().coef_, atol=0.01)
    assert getattr(X, part).dtype == dtype


@pytest.mark.parametrize(
    "header",
    [
        {"descr": "f8,,"},
        {"descr": ()},
        {"descr": "|V0", "shape": (-1,)},
        {"descr": "<U0", "shape": (2**50,)},
        {"descr": "<U2"},
        {"descr": "|b1"},
        {"shape": (2**64,)},
        {1: 2},
    ],
    ids=str,
)
def test_a_malformed_npy_header_is_refused(tmp_path, header):
    fields = {"descr": "<f8", "fortran_order": False, "shape": (40,)} | header
    (file := tmp_path / "y.npy").write_bytes(
        fuzz_npy.npy(repr(fields).encode(), fuzz_npy.Y.tobytes())
    )
    with pytest.raises(taut.InputError, match="cannot be mapped"):
        taut.Classifier(alpha=1.0).fit(fuzz_npy.X, taut.scan(file))


def test_npy_files_of_numbers_and_of_dates_are_not_joined(tmp_path):
    np.save(tmp_path / "0.npy", np.zeros(20))
    np.save(tmp_path / "1.npy", np.zeros(20, "M8[D]"))
    with pytest.raises(taut.InputError, match="all numbers or all text"):
        taut.Regressor(alpha=1.0).fit(fuzz_npy.X, taut.scan(tmp_path))


def test_no_shard_is_still_being_read_once_another_is_refused():
    started, ended = threading.Event(), threading.Event()

    def read(shard):
        if shard == 0:
            started.wait(10)
            raise taut.InputError
        started.set()
        time.sleep(0.05)
        ended.set()

    with pytest.raises(taut.InputError):
        list(parallel.in_order(read, range(2), at_once=2))
    assert ended.is_set()


def test_a_checkpoint_record_is_checked_beyond_its_crc(tmp_path):
    (expected, content), file = fuzz_checkpoint.finished(), tmp_path / "log"
    records = list(fuzz_checkpoint.records_of(content))
    file.write_bytes(fuzz_checkpoint.sealed((key, 999, body) for key, _, body in records))
    assert_array_equal(fuzz_checkpoint.fit(file), expected)
    file.write_bytes(fuzz_checkpoint.sealed((key, done, b"") for key, done, _ in records))
    with pytest.raises(taut.InputError, match="is damaged"):
        fuzz_checkpoint.fit(file)
