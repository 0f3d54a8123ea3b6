"""Tables read in shards are the tables that are read whole."""

import csv
import gzip
import io
import pickle
import re
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from test_reading import EUROPEAN, HOUSES, PLAIN, RESAVINGS, parquet

import taut
from taut.reading import Options, read_table
from taut.shards import cache

# More than the lines that settle a file's conventions, and than the block in which they end.
ROWS = 9_000


def numbered(cell="x", separator=",", rows=ROWS):
    lines = (separator.join([cell, f"{k % 7}", f"{k * k % 1013 - 500}.25"]) for k in range(rows))
    return separator.join("abc") + "\n" + "\n".join(lines) + "\n"


def written(rows):
    stream = io.StringIO()
    csv.writer(stream).writerows([["a", "b", "c"], *rows])
    return stream.getvalue()


@pytest.fixture
def scanned(tmp_path):
    def scanned(*contents, memory=1000, keep=False, **options):
        files = [tmp_path / f"{letter}[1].csv" for letter in "abc"[: len(contents)]]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        return replace(taut.scan(files, memory, **options), keep_empty_rows=keep)

    return scanned


def shards_of(scan):
    with scan.opened() as opened:
        shards = list(opened.rows.each())
        assert [len(shard or ()) for shard in shards] == np.diff(opened.edges).tolist()
        last = opened.locate(int(opened.edges[-1]) - 1)
    shards = [pickle.loads(pickle.dumps(shard)) for shard in shards if shard is not None]
    assert last == shards[-1].locate(len(shards[-1]) - 1)
    return shards


def assert_as_whole(scan, least=1):
    whole, expected_notes = read_table(scan.files, scan.options, (), scan.keep_empty_rows)
    notes = []
    shards = shards_of(replace(scan, on_note=notes.append))
    assert len(shards) >= least
    assert (
        pl.concat(shard.frame for shard in shards).fill_null("").equals(whole.frame.fill_null(""))
    )
    places = [shard.locate(row) for shard in shards for row in range(len(shard))]
    assert places == [whole.locate(row) for row in range(len(whole))]
    conventions = {(shard.name, shard.decimal, shard.date_order) for shard in shards}
    assert conventions == {(whole.name, whole.decimal, whole.date_order)}
    assert sorted(notes) == sorted(expected_notes)


@pytest.mark.parametrize("memory", [1000, 7000, 1e9])
@pytest.mark.parametrize("kind", RESAVINGS)
def test_awkward_files(scanned, kind, memory):
    is_cut = memory == 1000 and kind not in ("parquet", "xlsx")
    assert_as_whole(scanned(RESAVINGS[kind][0], memory=memory), least=2 if is_cut else 1)


def total_of(text):
    return pl.read_csv(text.encode()).drop("a").sum().row(0)


LONG = {
    "gzip": gzip.compress(numbered().encode()),
    "utf-16": numbered("é").encode("utf-16"),
    "late cp1252": ("a,b,c\nÃ©,1,2\n" + numbered()[6:] + "é,1,2\n").encode("cp1252"),
    "cr": numbered().replace("\n", "\r"),
    "cr cr lf": numbered().replace("\n", "\r\r\n"),
    "early decimal commas": "a;b;c\n1,5;1;13/01/2024\n" + "1.200;1;01/02/2024\n" * ROWS,
    "late tall cells": numbered() + 'x,"1\n2",3\n' * 3000,
    "unquoted tabs": 'a\tb\tc\nx\t1\t5" nail\n' + 'x\t2\t"so"\n' * ROWS,
    "a quote left open": 'a,b,c\n"x,1,2\n' + numbered()[6:],
    "empty lines at the end": numbered() + ",,\n\n" * 9000,
    "total": numbered() + "Total,{},{}\n\n".format(*total_of(numbered())),
    "unlabelled total": numbered() + ",{},{}\n".format(*total_of(numbered())),
    "a level called total": "a,b,c\nTotal,1,2\n" + numbered()[6:] + "Total,1,2\n",
    "parquet": parquet({"a": range(ROWS), "b": ["1,5"] * ROWS}),
}


@pytest.mark.parametrize("kind", LONG)
def test_files_that_go_on_below_their_top(scanned, kind):
    assert_as_whole(scanned(LONG[kind], memory="3MB"), least=1 if "open" in kind else 3)


@pytest.mark.parametrize("cell", ["1", "0.123456789012"])
def test_a_shard_s_numbers_fill_much_of_three_shards_room_and_it_is_open_alone(scanned, cell):
    rows = f"{cell},{cell},{cell}\n" * 50_000
    with scanned("a,b,c\n" + rows, memory=64 * 100_000).opened() as opened:
        assert 3 * 40_000 < 8 * 3 * np.diff(opened.edges).max() <= 3 * 100_100
        assert opened.rows.runner.at_once == 1


@pytest.mark.parametrize("memory", [1000, 5000, 9000, 17_000])
def test_quoted_line_breaks_at_any_edge(scanned, memory):
    random = np.random.default_rng(memory)
    texts = ["".join(random.choice(list('ab ,"\né'), size)) for size in random.integers(0, 12, 50)]
    assert_as_whole(
        scanned(written([text, k, text] for k, text in enumerate(texts)), memory=memory), 5
    )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b\n,\n1,2\n\n,\n3,4\n,\n", {"keep": True}),
        ("a\n1\n\n\n\n\n\n\n\n2\n\n", {"keep": True}),
        (",\n1,2\n3,4\n", {"keep": True, "header": False}),
        ('a,b\n1,x\n2,"\n3,"\n4,"\n5,"\n', {}),
        ('ham\t"Hi\nspam\t5" nails\nham\tbye"\nham\t"so"\n', {"header": False}),
        ('a,b\n5" nails,1\n"x,y",2\n"so" there,3\n', {}),
        (
            "a:b\n1:2\nж:x\n1.234:5\n".encode("koi8-r"),
            {"encoding": "koi8-r", "skip_rows": 2, "separator": ":"},
        ),
        (PLAIN.encode("utf-16-le"), {"encoding": "utf-16-le", "decimal": "."}),
    ],
)
def test_options_and_stray_quotes(scanned, content, options):
    assert_as_whole(scanned(content, **options))


def test_several_files_are_matched_by_name(scanned):
    reordered = parquet(dict(reversed(HOUSES.items())))
    assert_as_whole(
        scanned(PLAIN + "Total,7.75,2850\n", EUROPEAN.replace("town", "Town"), reordered)
    )


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(PLAIN.encode()))))
    assert_as_whole(taut.scan("-", 1000), least=2)


FAULTS = {
    "long row": [numbered() + "x,1,2,3\n" + numbered()[6:]],
    "short row": [gzip.compress((numbered() + "x,1\n" + numbered()[6:]).encode())],
    "nul": [numbered() + "x,1,\0\n"],
    "not text": [numbered().encode() + b"x,1,\x81\x8d\n"],
    "subtotal": [numbered() + "Subtotal,1,2\n" + numbered()[6:]],
    "wrong total": [numbered() + "Total,1,2\n"],
    "other columns": [PLAIN, PLAIN.replace("area", "size")],
    "other dates": ["a\n13/01/2024\n", "a\n01/13/2024\n"],
    "cut gzip": [gzip.compress(numbered().encode())[:-9]],
    "cut parquet": [parquet(HOUSES)[:-20]],
    "empty": [""],
    "no rows": ["a,b\n"],
    "pdf": ["%PDF-1.4"],
}


@pytest.mark.parametrize("kind", FAULTS)
def test_faults_are_named_as_in_memory(scanned, kind):
    scan = scanned(*FAULTS[kind], memory="5MB")
    with pytest.raises(taut.InputError) as whole:
        read_table(scan.files, Options())
    with pytest.raises(taut.InputError, match=re.escape(str(whole.value))):
        shards_of(scan)


def test_a_late_value_in_a_column_that_was_left_out_is_refused(scanned):
    with pytest.raises(taut.InputError, match="line 20002: a value in column 2"):
        shards_of(scanned("a,,c\n" + "10,,20\n" * 20_000 + "1,5,2\n", memory="5MB"))


def test_a_file_that_changes_or_goes_is_refused(scanned, tmp_path):
    with scanned(PLAIN).opened() as opened:
        (tmp_path / "a[1].csv").write_text(PLAIN + "x,1,2\n")
        with pytest.raises(taut.InputError, match=r"a\[1\].csv changed"):
            list(opened.rows.each())
        (tmp_path / "a[1].csv").unlink()
        with pytest.raises(taut.InputError, match="every worker must see it"):
            opened.locate(0)


def test_a_cache_that_cannot_be_written(scanned, tmp_path, monkeypatch):
    monkeypatch.setattr(cache.tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(taut.InputError, match="TMPDIR"):
        shards_of(scanned(gzip.compress(PLAIN.encode())))


def test_only_what_is_small_when_unpacked_is_read_whole(scanned):
    packed = gzip.compress(numbered().encode())
    assert len(scanned(packed, memory="10MB").whole().rows) == ROWS
    assert scanned(packed, memory="1MB").whole() is None
    assert scanned(parquet({"a": [0] * 10**6}), memory="10MB").whole() is None
