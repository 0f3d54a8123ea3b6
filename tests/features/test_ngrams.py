import os
import pickle
import re
import subprocess
import sys
import tracemalloc
import unicodedata
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from taut import parallel
from taut.errors import InputError
from taut.features import ngram_counts, ngram_units
from taut.features.base import Context
from taut.features.ngrams import Ngrams
from taut.features.texts import as_texts

PAGE = Path(__file__).resolve().parents[2] / "docs/text.md"
DOCUMENTS = [
    *("Not good, not GOOD at all!", "", "a very good film", "Don't pay £5: call 08712300220"),
    *("Straße, café ❤️ 好看", " \t", "no " * 300, "a film \ud800 at 10"),
]
UNSPACED = [
    *((0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3005, 0x3007), (0x3040, 0x312F)),
    *((0x31F0, 0x31FF), (0x3400, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF)),
]


def kind(c):
    """With the next three functions, a plain reading of the manual."""
    category = unicodedata.category(c)
    if c.isspace() or c == "\u200b" or category in ("Cc", "Cs"):
        return " "
    if category == "Cf" or "\ufe00" <= c <= "\ufe0f" or "\U000e0100" <= c <= "\U000e01ef":
        return "i"
    if category[0] in "LN" or c == "_":
        is_unspaced = any(low <= ord(c) <= high for low, high in UNSPACED)
        return "a" if is_unspaced else "d" if c in "0123456789" else "l"
    if category in ("Sc", "So", "Cn", "Co") or c in "!?":
        return "a"
    return "m" if category[0] == "M" else "."


def units(text, lowercase):
    text = unicodedata.normalize("NFKC", text)
    text = unicodedata.normalize("NFKC", text.casefold()) if lowercase else text
    kinds = re.sub("d{5,}", lambda run: "a" * len(run[0]), "".join(map(kind, text)))
    text = "".join(" " if k == " " else c for c, k in zip(text, kinds, strict=True) if k != "i")
    spans = re.finditer("[ld][ldm]*|am*", kinds.replace("i", ""))
    words = [word_hash(text[span.start() : span.end()]) for span in spans]
    return words, [ord(c) for c in f" {' '.join(text.split())} "] if text.strip() else []


def word_hash(word):
    h = 0
    for c in word:
        h = (h ^ ord(c)) * 0x9E3779B97F4A7C15 % 2**64
    return h


def twin(text, words=(1, 2), chars=None, bits=20, lowercase=True):
    counts = Counter()
    for seed, sizes, run in zip((1, 2), (words, chars), units(text, lowercase), strict=True):
        for size in range(sizes[0], sizes[1] + 1) if sizes else ():
            for first in range(len(run) - size + 1):
                h = seed
                for unit in run[first : first + size]:
                    h = (h ^ unit) * 0xBF58476D1CE4E5B9 % 2**64
                    h ^= h >> 32
                counts[h * 0xBF58476D1CE4E5B9 % 2**64 >> 64 - bits] += 1
    return counts


def learnt(documents, weights=None, **options):
    texts = as_texts(documents)
    weights = np.ones(len(texts)) if weights is None else np.asarray(weights, float)
    return Ngrams(**options).learn(texts, Context(weights)), texts


def assert_matches_twin(documents, **options):
    embedding, texts = learnt(documents, idf=False, **options)
    X = embedding.apply(texts)
    for row, text in enumerate(documents):
        counts = sorted(twin(text, **options).items())
        span = slice(*X.indptr[row : row + 2])
        assert X.indices[span].tolist() == [bucket for bucket, _ in counts]
        tf = 1 + np.log([count for _, count in counts])
        assert_allclose(X.data[span], tf / np.linalg.norm(tf))


def assert_same(left, right):
    assert_array_equal(left.indptr, right.indptr)
    assert_array_equal(left.indices, right.indices)
    assert_allclose(left.data, right.data)


def names(documents, column="", **options):
    embedding, texts = learnt(documents, **options)
    columns = np.unique(embedding.apply(texts).indices)
    return embedding.explained(texts, columns).names(columns, lambda _: [column])


@pytest.mark.parametrize("bits", [1, 8, 20, 26, 27, 31, 32])
@pytest.mark.parametrize("options", [{}, {"words": (2, 3), "chars": (1, 4), "lowercase": False}])
def test_counts_follow_the_documented_hash(bits, options):
    assert_matches_twin(DOCUMENTS, bits=bits, **options)


AWKWARD = [*"aZ _'!\0ßİ好ก\u0e31\u0301\u200d\ufe0f\ud800😀²", "12", "345"]
ANY_TEXT = st.text(st.characters()) | st.lists(st.sampled_from(AWKWARD)).map("".join)


@settings(deadline=None, max_examples=200)
@given(st.lists(ANY_TEXT, min_size=1, max_size=4), st.booleans())
def test_any_text_follows_it(documents, lowercase):
    assert_matches_twin(documents, chars=(2, 3), lowercase=lowercase)
    assert not any(re.fullmatch(r"#\d+", name) for name in names(documents, chars=2))


def test_blocks_and_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(ngram_counts, "_BLOCK_CHARACTERS", 40)
    with parallel.threads(3):
        assert_matches_twin(DOCUMENTS * 5 + [""] * 200 + ["end"], bits=26)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I don't, x_1?", "i don t x_1 ?"),
        ("STRASSE Straße \uff21b", "strasse ab"),
        ("caf\xe9 cafe\u0301 ca\xadfé", "café"),
        ("好看😀😀ok $5", "好 看 😀 ok $ 5"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("mp3 1999 56789", "mp3 1999 5 6 7 8 9"),
    ],
)
def test_what_a_word_is(text, words):
    assert sorted(names([text], words=1)) == sorted(words.split())


@pytest.mark.parametrize("bits", [4, 12])
def test_idf_is_scikit_learns_and_weights_are_repeated_rows(bits):
    weights = [2, 1, 0, 3, 0, 1, 1, 0]
    counts = sparse.lil_array((len(DOCUMENTS), 2**bits))
    for row, text in enumerate(DOCUMENTS):
        for bucket, count in twin(text, bits=bits).items():
            counts[row, bucket] = count
    counts = counts.tocsr()
    peer = TfidfTransformer(sublinear_tf=True).fit(counts[np.repeat(range(8), weights)])
    embedding, texts = learnt(DOCUMENTS, weights, bits=bits)
    assert_same(embedding.apply(texts), peer.transform(counts))
    assert_same(embedding.apply(as_texts(DOCUMENTS[2:3])), peer.transform(counts[[2]]))
    assert_array_equal(embedding.buckets, np.unique(counts[np.flatnonzero(weights)].indices))


def test_texts_are_hashed_once_for_all_folds_threads_and_subsets(monkeypatch):
    calls, count = [], ngram_counts.Hashing.count
    monkeypatch.setattr(ngram_counts.Hashing, "count", lambda *a: calls.append(a) or count(*a))
    texts = as_texts(DOCUMENTS)
    with ThreadPoolExecutor(4) as pool:
        maps = list(pool.map(lambda weights: learnt(texts, weights)[0], 1 - np.eye(8)))
    first, X = maps[0].apply(texts), maps[1].apply(texts[:])
    assert np.shares_memory(first.indices, X.indices)
    assert np.shares_memory(first.indptr, X.indptr)
    assert (X.indices.dtype, maps[1].entries(texts)) == (np.int32, X.nnz)
    for rows in (slice(2, 5), slice(0, 0), np.array([6, 0, 6, -1])):
        assert_same(maps[1].apply(texts[rows]), X[rows])
    assert_same(maps[1].apply(texts[2:][np.array([1])]), X[[3]])
    assert len(calls) == 1
    assert pickle.loads(pickle.dumps(texts)).documents == DOCUMENTS


@pytest.mark.parametrize("bits", [3, 10])
def test_columns_and_products(bits):
    embedding, texts = learnt(DOCUMENTS, bits=bits)
    X, random = embedding.apply(texts).toarray(), np.random.default_rng(0)
    for columns in (slice(2, 700), random.integers(2**bits, size=900), np.zeros(0, int)):
        assert_same(embedding.apply(texts, columns), sparse.csr_array(X[:, columns]))
    W = random.standard_normal((3, 2**bits))
    assert_allclose(embedding.times(texts, W), W @ X.T)
    assert_allclose(embedding.kernel(texts[:3], texts), X[:3] @ X.T)


@pytest.mark.parametrize("bits", [30, 32])
def test_empty_buckets_take_no_memory(bits):
    def work():
        embedding, texts = learnt(DOCUMENTS, bits=bits)
        columns = embedding.buckets[::-3].astype(np.intp)
        assert embedding.apply(texts, columns).nnz
        assert embedding.kernel(texts, texts)[0, 0] == pytest.approx(1)
        assert len(embedding.explained(texts, columns).labels) == len(columns)

    work()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


def test_names():
    assert {"review: not good", "review: don't"} <= set(names(DOCUMENTS, "review"))
    assert set(names(["Ab"], words=None, chars=3)) == {"[ ab]", "[ab ]"}

    common, rare = [w for w in "abcdefgh" if next(iter(twin(w, bits=1))) == 0][:2]
    assert names([f"{rare} {common} {common}"], words=1, bits=1) == [f"{common} | {rare}"]
    assert names([rare + f" {common}" * 9], words=1, bits=1) == [common]
    embedding, texts = learnt(DOCUMENTS)
    for columns in (np.array([7]), np.zeros(0, int)):
        shown = embedding.explained(texts, columns).names(columns, lambda _: [""])
        assert shown == ["#7"] * len(columns)


@pytest.mark.parametrize(
    "container",
    [
        *(list, tuple, pd.Series, pl.Series, pa.array),
        lambda cells: np.array(cells, object)[:, None],
        lambda cells: np.array([cell or "" for cell in cells]),
        lambda cells: [np.str_(cell) if cell else np.nan for cell in cells],
        lambda cells: pd.Series(cells, dtype="string"),
        lambda cells: pd.Series(cells, dtype="category"),
        lambda cells: pl.Series(cells, dtype=pl.Categorical),
        lambda cells: pa.chunked_array([cells]),
    ],
)
def test_containers_of_text(container):
    assert as_texts(container(["a b", None, "é"])).documents == ["a b", "", "é"]


@pytest.mark.parametrize(
    "X",
    [
        *([], [1, 2.5], [np.nan], [["a", "b"]], np.ones(3), np.array([["a", "b"]]), None),
        *(pd.DataFrame({"a": ["x"]}), pl.DataFrame({"a": ["x"]}), pa.table({"a": ["x"]})),
        *(pd.Series([1]), pl.Series([1]), pa.array([1]), sparse.eye_array(2)),
    ],
)
def test_other_data_is_not_text(X):
    assert as_texts(X) is None


def test_missing_text_is_a_row_of_zeros():
    embedding, texts = learnt([None, None], chars=1)
    assert embedding.apply(texts).nnz == 0
    assert embedding.apply(as_texts(["new"])).power(2).sum() == pytest.approx(1)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="single string"):
        as_texts("a review")
    with pytest.raises(InputError, match="position 2 holds 7"):
        as_texts(["a", None, 7])
    with pytest.raises(InputError, match="one column of text"):
        Ngrams(idf=False).learn(np.ones((2, 1)), Context(np.ones(2)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("words", value) for value in (None, 0, (2, 1), (1, 2, 3), "12", True, 10**9)),
        *(("bits", value) for value in (0, 33, 2.0)),
        *(("chars", 1.5), ("idf", "no"), ("lowercase", None)),
    ],
)
def test_bad_options_are_refused(name, value):
    with pytest.raises(InputError, match=name):
        learnt(["a"], **{name: value})


def test_a_damaged_map_is_refused():
    embedding, _ = learnt(DOCUMENTS)
    buckets, idf = embedding.buckets, embedding.idf
    damage = {"bits": 4, "buckets": buckets[::-1], "idf": idf * np.nan, "labels": ("a",)}
    for name, value in damage.items():
        with pytest.raises(ValueError, match="do not fit"):
            replace(embedding, **{name: value})


def test_texts_load_no_heavy_library():
    heavy = {"numba", "polars", "sklearn"}
    script = f"import sys, taut.features.texts; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_kernels_stay_in_bounds_on_any_bytes(tmp_path):
    script = """
import numpy as np
from taut.features.ngram_counts import hashed
from taut.features.ngram_units import Block, Characters, Words

random = np.random.default_rng(0)
for alphabet in (range(256), b"!", b"1", b"a ", b"\\xf4\\xff\\xe0\\xcc\\x81\\x80a1"):
    for size in range(60):
        block = Block([], True)
        block.text = np.frombuffer(bytes(random.choice(list(alphabet), size).tolist()), np.uint8)
        block.bounds = np.sort([0, *random.integers(size + 1, size=size % 4), size])
        hashed([(Words(block), (1, 3)), (Characters(block), (2, 5))], 20, np.uint32)
"""
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | checked, timeout=120
    )


def test_the_manual_runs_and_its_hash_is_ours():
    found = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)), found)
    assert found["predictions"].tolist() == ["bad", "good"]
    assert [found["column"]] == list(twin("not good", words=(2, 2)))
    assert f"# {found['column']}\n" in PAGE.read_text("utf-8")


def test_text_that_skips_normalising_would_not_change():
    settled = sorted(ngram_units._SETTLED) + list("ae1 <=")
    pairs = "".join(first + second for first in settled for second in settled)
    assert {"\xe9", "\u2019"} < {*settled}
    assert ngram_units._nfkc(ngram_units._nfkc(pairs).casefold()) == pairs
