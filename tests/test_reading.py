"""Files as tables."""

import csv
import gzip
import io
import sys
import zipfile
from datetime import date, datetime, time
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taut.errors import InputError
from taut.reading import Options, content_of, read_table
from taut.tables import cells

PUBLIC = Path(__file__).parents[2] / "shared" / "data" / "tables"
PLAIN = "town,area,price\nZoé,1.5,1200\nOld Town,2.25,950\nZoé,4,700\n"
HOUSES = {"town": ["Zoé", "Old Town", "Zoé"], "area": [1.5, 2.25, 4], "price": [1200, 950, 700]}
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",").replace("1200", "1.200")


def values(table):
    return {name: cells.typed(table, name).to_list() for name in table.columns}


@pytest.fixture
def read(tmp_path):
    def read(*contents, expected=(), keep=False, **options):
        files = [tmp_path / f"{letter}[1].csv" for letter in "abc"[: len(contents)]]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table([str(file) for file in files], Options(**options), expected, keep)

    return read


def workbook(**sheets):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return stream.getvalue()


def parquet(columns):
    stream = io.BytesIO()
    pl.DataFrame(columns, strict=False).write_parquet(stream)
    return stream.getvalue()


RESAVINGS = {
    "plain": (PLAIN, None),
    "crlf": (PLAIN.replace("\n", "\r\n"), None),
    "cr": (PLAIN.replace("\n", "\r"), None),
    "unended": (PLAIN.rstrip(), None),
    "bom": (PLAIN.encode("utf-8-sig"), None),
    "utf-16": (PLAIN.encode("utf-16"), "UTF-16"),
    "cp1252": (PLAIN.encode("cp1252"), "cp1252"),
    "gzip": (gzip.compress(PLAIN.encode(), mtime=0), None),
    "tabs": (PLAIN.replace(",", "\t"), "tabs"),
    "pipes": (PLAIN.replace(",", "|"), "'|'"),
    "aligned": (PLAIN.replace("Old Town", '"Old Town"').replace(",", "   "), "spaces"),
    "european": (EUROPEAN, "decimal commas"),
    "sep-line": ("sep=;\n" + EUROPEAN, "semicolons"),
    "spaced": (PLAIN.replace("Old Town", '"Old Town"').replace(",", " , "), None),
    "title": ("Houses, 2024\n\n" + PLAIN, "line 3 is taken as the header"),
    "padded-title": ("Houses,,\n,,\n" + PLAIN, "line 3 is taken as the header"),
    "title-like-a-name": ("Price,,\n" + PLAIN, "line 2 is taken as the header"),
    "details": ("Exported,2024-05-01\nBy,Ann\n\n" + PLAIN, "line 4 is taken as the header"),
    "empty-rows": (PLAIN.replace("\nOld", "\n\n,,\n  \nOld") + ",,\n", "3 empty rows"),
    "trailing-separators": (PLAIN.replace("\n", ",,\n"), None),
    "total": (PLAIN + "Total,7.75,2850\n", "line 5: left out"),
    "row-numbers": (
        "".join(f"{k - 1 if k else ''},{line}\n" for k, line in enumerate(PLAIN.splitlines())),
        "row numbers",
    ),
    "parquet": (parquet(HOUSES), None),
    "xlsx": (workbook(a=[["Houses"], [], HOUSES, *zip(*HOUSES.values(), strict=True)]), "row 3"),
}


@pytest.mark.parametrize("expected", [(), ("price",)])
@pytest.mark.parametrize("kind", RESAVINGS)
def test_resavings_give_the_same_table(read, kind, expected):
    content, note = RESAVINGS[kind]
    table, notes = read(content, expected=expected)
    assert values(table) == HOUSES
    assert note in " ".join(notes) if note else notes == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        ("a,b\n", "no rows"),
        ("^a$,b\n1,2\n", "line 1: .*Rename"),
        ("a,a\n1,2\n", "2 columns are named 'a'"),
        (PLAIN + "Old, Town,1,2\n", "line 5: 4 cells, but line 1 has 3"),
        (PLAIN + "Total,2850\n", "line 5: 2 cells"),
        (PLAIN.replace("\n", ",\n") + "Old, Town,1,2\n", "line 5: 4 cells"),
        ("a,b,c\nx,1,2\ny,3,4\nz,1,5,\n", "line 4: 4 cells"),
        (PLAIN + "Total,1,2\n", "line 5 looks like a row of totals"),
        (PLAIN.split("\n", 1)[1], "line 1 looks like data.*--no-header"),
        ("ham\thi\nspam\twin\nham\tok\nham\tno\n", "--no-header"),
        ("a;b\n1.234;5\n2.345;6\n", "line 2, column 'a'.*--decimal"),
        ('a,b\n1.234,"1,5"\n2.345,"2,5"\n', "line 2, column 'a'.*--decimal"),
        (gzip.compress(PLAIN.encode())[:-9], "damaged or incomplete gzip"),
        (parquet(HOUSES)[:-20], "damaged or incomplete Parquet"),
        (workbook(a=[["a"], [1]])[:-50], "not an xlsx workbook"),
        (workbook(a=[]), "is empty"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected"),
        (b"a,b\n1,\x81\x8d\n", "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding utf-16-le"),
        ("a," * 100_000 + "a\n", "100,001 columns"),
        ("a,b\n1," + "x" * 1_000_001, "line 2, column 'b'.*1 MB"),
        ("a,b\n" + "1,2\n" * 5000 + "," * 50_000, "line 5002: 50,001 cells"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_decompression_bomb_is_refused(read):
    with pytest.raises(InputError, match="unpacks to over 100 MB"):
        read(gzip.compress(b"0" * 10**7) * 1000)


@pytest.mark.parametrize("declared", [b"A1:XFD1000000", b"A1:B2", b"A1"])
def test_a_sheet_with_a_far_cell_is_refused(read, declared):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1000000", 1)
    changed = io.BytesIO()
    with zipfile.ZipFile(stream) as old, zipfile.ZipFile(changed, "w") as new:
        for part in old.namelist():
            new.writestr(part, old.read(part).replace(b"A1:XFD1000000", declared))
    with pytest.raises(InputError, match="reaches cell XFD1000000"):
        read(changed.getvalue())


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent\.csv"):
        read_table([str(tmp_path / "absent.csv")], Options())


@pytest.mark.parametrize(
    "options", [{"separator": "ab"}, {"skip_rows": -1}, {"encoding": "x"}, {"decimal": ";"}]
)
def test_bad_options_are_named(read, options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        read(PLAIN, **options)


def test_a_short_utf8_file_is_not_taken_for_cp1252(read):
    assert read("a,b\n½,0\n€5,1\n")[0].frame["a"].to_list() == ["½", "€5"]


def test_options_overrule(read):
    text = "a:b\n1:2\nжизнь:x\n1.234:01/02/2024\n".encode("koi8-r")
    options = {"separator": ":", "skip_rows": 2, "decimal": ",", "date_order": "mdy"}
    table, _ = read(text, encoding="koi8-r", **options)
    assert values(table) == {"жизнь": [1234], "x": [datetime(2024, 1, 2)]}
    assert table.locate(0).endswith("line 4")


def test_one_column_settles_another(read):
    table, _ = read('a,b,c,d\n"1,234",0.5,01/02/2024,25/12/2024\n')
    assert (values(table)["a"], values(table)["c"]) == ([1234], [datetime(2024, 2, 1)])


def test_a_lone_column_of_decimal_commas(read):
    assert values(read("x\n1,5\n2,25\n3\n")[0]) == {"x": [1.5, 2.25, 3]}


def test_lines_are_counted_through_titles_gaps_and_long_cells(read):
    table, _ = read('Title\n\na,b\n1,"x,\ny"\n\n2,z\noops,z\n')
    assert table.frame["b"][0] == "x,\ny"
    with pytest.raises(InputError, match="line 8, column 'a'"):
        values(table)


def test_stray_quotes_are_text(read):
    table, _ = read('ham\t"Hi\nspam\t5" nails\nham\tbye"\nham\t"so"\n', header=False)
    assert table.frame["2"].to_list() == ['"Hi', '5" nails', 'bye"', '"so"']
    table, _ = read('a,b\n5" nails,1\n"x,y",2\n"so" there,3\n')
    assert table.frame["a"].to_list() == ['5" nails', "x,y", '"so" there']


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(st.lists(st.text('ab ,;"\né', max_size=6), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_writes_is_read_back(read, texts, separator):
    stream = io.StringIO()
    rows = [[text, str(k), text] for k, text in enumerate(texts)]
    csv.writer(stream, delimiter=separator).writerows([["x", "y", "z"], *rows])
    table, _ = read(stream.getvalue(), expected=["y"])
    assert [list(row) for row in table.frame.fill_null("").rows()] == rows


@pytest.mark.parametrize(
    "text", ["good\nfilm, really", 'a, "good"\nfilm', "a; b|c\td\n" * 80 + "e"]
)
@pytest.mark.parametrize("order", [1, -1])
def test_documents_of_several_lines_stay_whole(read, text, order):
    rows = [["ab"[k % 2], f"{text} {k}"][::order] for k in range(9)]
    stream = io.StringIO()
    csv.writer(stream).writerows([["y", "t"][::order], *rows])
    assert [list(row) for row in read(stream.getvalue())[0].frame.rows()] == rows


def test_ditto_marks_do_not_join_rows(read):
    assert len(read('a,b\n1,x\n2,"\n3,"\n4,"\n5,"\n')[0]) == 5


def test_rows_of_gaps_are_kept_on_request(read):
    assert values(read("a,b\n,\n1,2\n\n,\n3,4\n,\n", keep=True)[0])["a"] == [None, 1, None, 3]
    assert values(read("a\n1\n\n2\n\n", keep=True)[0]) == {"a": [1, None, 2]}
    assert values(read(",\n1,2\n", keep=True, header=False)[0])["2"] == [None, 2]


def test_names(read):
    assert read("Title\nx\n1\n2\n", expected=["x"])[0].columns == ["x"]
    assert read("*,b\n1,2\n2,3\n4,4\n")[0].columns == ["*", "b"]
    assert read(" Sale  PRICE ,x\n1,2\n", expected=["sale price"])[0].columns == ["sale price", "x"]
    assert read("x,X\n1,2\n", expected=["X"])[0].columns == ["x", "X"]
    assert read("a,,c\n1,2,3\n")[0].columns == ["a", "2", "c"]
    assert read("0,1,2\n5,6,7\n")[0].columns == ["0", "1", "2"]
    assert read("town,2023,2024\na,1,2\n", expected=["2024"])[0].columns[1] == "2023"
    assert read("5,6,\n", header=False, expected=["3"])[0].columns == ["1", "2", "3"]


def test_a_level_called_total_is_data(read):
    assert len(read("loss,x\nTotal,1\nPart,2\nPart,4\nTotal,5\n")[0]) == 4


def test_an_unlabelled_total_is_left_out(read):
    table, notes = read("a,b\n" + "".join(f"{k},{2 * k}\n" for k in range(1, 7)) + "21,42\n")
    assert len(table) == 6
    assert "line 8: left out" in notes[0]


def test_standard_input_is_read_once(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(PLAIN.encode()))))
    assert content_of("-") == PLAIN.encode()
    table, _ = read_table(["-"], Options())
    assert (values(table), table.locate(0)) == (HOUSES, "standard input, line 2")


def test_a_workbook_keeps_digits_dates_and_codes(read):
    row = [1.23456789012345, 1e-12, date(2024, 1, 2), time(9, 30), True, "01234"]
    table, _ = read(workbook(a=[list("abcdef"), row]))
    found = [column[0] for column in values(table).values()]
    assert found == [*row[:2], datetime(2024, 1, 2), 34200, True, "01234"]


def test_a_workbook_tells_true_numbers_from_typed_ones(read):
    table, _ = read(workbook(a=[["a", "b"], [1.234, "1.234"], [2.5, "2,5"]]))
    assert values(table) == {"a": [1.234, 2.5], "b": [1234, 2.5]}


def test_a_late_word_in_a_workbook_is_not_lost(read):
    table, _ = read(workbook(a=[["x"], *([k] for k in range(1500)), ["oops"]]))
    with pytest.raises(InputError, match="sheet 'a', row 1502, column 'x'"):
        values(table)


def test_choosing_a_sheet(read):
    book = workbook(notes=[["By", "Ann"], ["On", "Monday"]], data=[["x", "y"], [1, 2]])
    table, notes = read(book, expected=["y"])
    assert table.columns == ["x", "y"]
    assert "read sheet 'data'" in notes[0]
    assert read(book, sheet="2")[0].columns == read(book, sheet="data")[0].columns == ["x", "y"]
    with pytest.raises(InputError, match="Did you mean 'data'"):
        read(book, sheet="Data")


def test_several_files_are_matched_by_name(read):
    reordered = parquet(dict(reversed(HOUSES.items())))
    table, _ = read(PLAIN, EUROPEAN.replace("town", "Town"), reordered)
    assert values(table) == {name: column * 3 for name, column in HOUSES.items()}
    assert table.locate(4).endswith("b[1].csv, line 3")
    assert table.locate(6).endswith("c[1].csv, row 1")


def test_files_with_different_types_are_joined(read):
    table, _ = read(parquet({"a": [1], "b": [date(2024, 1, 2)]}), "a,b\n1.5,13/01/2024\n")
    assert values(table) == {"a": [1, 1.5], "b": [datetime(2024, 1, 2), datetime(2024, 1, 13)]}
    with pytest.raises(InputError, match=r"a\[1\].csv, row 1.*finite"):
        values(read(parquet({"a": [float("inf")]}), "a\n1\n2\n")[0])


def test_files_that_disagree_are_refused(read):
    with pytest.raises(InputError, match=r"b\[1\].csv lacks 'b'"):
        read("a,b\n1,2\n", "a,c\n1,2\n")
    with pytest.raises(InputError, match="day first in"):
        read("a\n13/01/2024\n", "a\n01/13/2024\n")


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public data is absent")
@pytest.mark.parametrize(
    ("file", "shape", "texts"),
    [
        ("ames.csv", (2930, 82), 43),
        ("diabetes.csv", (442, 11), 0),
        ("hitters.csv", (322, 21), 4),
        ("insurance.csv", (64, 5), 2),
        ("prostate.csv", (97, 10), 1),
        ("saheart.csv", (462, 10), 1),
        ("winequality-red.csv", (1599, 12), 0),
        ("SMSSpamCollection.tsv", (5574, 2), 2),
    ],
)
def test_public_tables(file, shape, texts):
    table, _ = read_table([str(PUBLIC / file)], Options(header=file.endswith(".csv")))
    assert table.frame.shape == shape
    assert sum(cells.typed(table, name).dtype == pl.String for name in table.columns) == texts
