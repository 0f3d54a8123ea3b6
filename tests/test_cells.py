"""Cells as numbers, booleans, dates and text."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taut.errors import InputError
from taut.tables import cells
from taut.tables.table import Table

MANY = [str(k) for k in range(100)]


def column(values, is_file=True, **settled):
    frame = pl.DataFrame({"x": values})
    return Table(frame, "a.csv", lambda row: f"a.csv, line {row + 2}", is_file, **settled), "x"


@pytest.mark.parametrize(
    ("written", "numbers"),
    [
        (["1", " 2.5 ", "1e3", "+4", ".5"], [1, 2.5, 1000, 4, 0.5]),
        (["1", "", "NA", "n/a", "#N/A", "NaN", "None", "-", "?", None], [1, *[None] * 9]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,234", "1,234.5", "12,34,567"], [1234, 1234.5, 1234567]),
        (["1.234", "1.234,5", "0,25"], [1234, 1234.5, 0.25]),
        (["1,234", "1,5"], [1.234, 1.5]),
        (["12,500", "1,234", "950"], [12500, 1234, 950]),
        (["1\u00a0234,5", "1 000", "2\u2019000"], [1234.5, 1000, 2000]),
        (["\u22121.5", "(2)", "3-", "\uff14"], [-1.5, -2, -3, 4]),
        (["$1,234", "-$5", "($6.50)"], [1234, -5, -6.5]),
        (["12,50 €", "€3"], [12.5, 3]),
        (["7%", "12.5 %"], [0.07, 0.125]),
        (["9:30", "00:00:01.5"], [34200, 1.5]),
    ],
)
def test_spellings_of_numbers(written, numbers):
    for read in (cells.typed, cells.as_numbers):
        series = read(*column(written))
        assert (series.dtype, series.to_list()) == (pl.Float64, numbers)


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=6), st.booleans())
def test_amounts_survive_either_convention(cents, is_european):
    written = [f"{Decimal(amount) / 100:,.2f}" for amount in cents]
    if is_european:
        written = [cell.translate(str.maketrans(",.", ".,")) for cell in written]
    assert cells.typed(*column(written)).to_list() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    "written",
    [
        "2024-01-31",
        "2024/1/31",
        "31/01/2024",
        "1/31/24",
        "31.01.2024",
        "31-Jan-24",
        "31JAN2024",
        "Wednesday, January 31st, 2024",
        "2024-01-31T00:00:00Z",
        "2024-01-31 01:30:00+01:30",
        "1/31/2024 12:00 AM",
    ],
)
def test_spellings_of_dates(written):
    series = cells.typed(*column([written, "NA"]))
    assert (series.dtype, series.to_list()) == (pl.Datetime("us"), [datetime(2024, 1, 31), None])


def test_one_date_settles_the_order_of_the_others():
    dates = cells.typed(*column(["1/2/2024 3:04:05.25 pm", "1/13/2024"]))
    assert dates[0] == datetime(2024, 1, 2, 15, 4, 5, 250_000)


def test_options_settle_ambiguity():
    assert cells.typed(*column(["1,234"], decimal="."))[0] == 1234
    assert cells.typed(*column(["1,234"], decimal=","))[0] == 1.234
    assert cells.typed(*column(["1.234"], decimal=","))[0] == 1234
    assert cells.typed(*column(["01/02/2024"], date_order="dmy"))[0].month == 2
    assert cells.typed(*column(["01/02/2024"], date_order="mdy"))[0].month == 1


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ([*MANY * 500, "oops"], "line 50002, column 'x'.*'oops'.*--categorical"),
        ([*["0", "1"] * 50, "oops"], "line 102.*--categorical"),
        ([*MANY, *["unknown"] * 300], "line 102.*--categorical"),
        (["1", "2", "#DIV/0!"], "line 4.*needed a number"),
        (["1", "2", "-inf"], "line 4.*finite"),
        (["1", "1e999"], "line 3.*finite"),
        (["1,234", "2,345"], "line 2.*--decimal"),
        (["1.5", "2.5", "3,5"], "line 4.*decimal point"),
        (["$1", "$2", "€3"], "line 4.*one currency"),
        ([f"{k} kg" for k in MANY], "line 2.*without a unit.*--categorical"),
        (["01/02/2024", "03/04/2024"], "line 2.*--date-order"),
        (["13/02/2024", "14/02/2024", "02/15/2024"], "line 4.*day first"),
        (["2024-01-01", "2024-01-02", "soon"], "line 4.*needed a date.*--categorical"),
        (["2024-01-01", "2024-02-31"], "line 3.*needed a date"),
        ([1.0, float("inf")], "line 3.*finite"),
        ([[1], [2]], "'x' of a.csv has the type List"),
        ([b"a"], "type Binary"),
    ],
)
def test_refusals_name_the_cell(written, message):
    with pytest.raises(InputError, match=message):
        cells.typed(*column(written))


@pytest.mark.parametrize(
    "written",
    [
        ["01234", "90210"],
        ["0", "1", "2", "3+"] * 10,
        ["<25", "25-29", "30-35", ">35"],
        ["1Fam", "2fmCon", "Duplex"],
        ["None", "Stone", "-"],
        ["N14228", "N24211", "12345"],
        ["1.2.10", "1.3.11"],
        ["2011-12", "2012-13"],
        ["Jan", "Feb"],
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABCD"],
    ],
)
def test_categories_stay_text(written):
    assert cells.typed(*column(written)).to_list() == written


def test_text_is_tidied():
    written = [" a ", "NA", "", "Zoe\u0301", "b\u00a0c"]
    assert cells.typed(*column(written)).to_list() == ["a", None, None, "Zo\u00e9", "b c"]


def test_a_frame_keeps_integers_that_were_made_text():
    assert cells.typed(*column(["1", "2", None], is_file=False)).to_list() == ["1", "2", None]
    assert cells.typed(*column(["1.5", "2"], is_file=False)).to_list() == [1.5, 2]
    with pytest.raises(InputError, match="categorical type"):
        cells.typed(*column([*MANY, "oops"], is_file=False))


def test_booleans():
    assert cells.typed(*column(["TRUE", " false", "NA"])).to_list() == [True, False, None]
    assert cells.as_booleans(*column(["1", "no"])).to_list() == [True, False]
    assert cells.as_booleans(*column([1.0, 0.0, float("nan")])).to_list() == [True, False, None]
    with pytest.raises(InputError, match=r"line 3.*true or false"):
        cells.as_booleans(*column([1, 2]))


@pytest.mark.parametrize(
    ("series", "value", "text"),
    [
        (pl.Series([3], dtype=pl.UInt8), 3.0, "3"),
        (pl.Series([30.0]), 30.0, "30"),
        (pl.Series([float("nan")]), None, None),
        (pl.Series([Decimal("1.50")]), 1.5, "1.5"),
        (pl.Series([True]), True, "true"),
        (pl.Series([date(2024, 1, 2)]), datetime(2024, 1, 2), "2024-01-02"),
        (
            pl.Series([datetime(2024, 1, 2, 3, tzinfo=UTC)]).dt.convert_time_zone("Asia/Tokyo"),
            datetime(2024, 1, 2, 3),
            "2024-01-02 03:00:00",
        ),
        (pl.Series([timedelta(minutes=2)]), 120.0, "120"),
        (pl.Series([time(1, 0)]), 3600.0, "01:00:00"),
        (pl.Series(["1.5"], dtype=pl.Categorical), "1.5", "1.5"),
        (pl.Series(["1"], dtype=pl.Enum(["2", "1"])), "1", "1"),
    ],
)
def test_typed_columns(series, value, text):
    assert cells.typed(*column(series)).to_list() == [value]
    assert cells.as_text(*column(series)).to_list() == [text]


@pytest.mark.parametrize("gaps", [[None], ["NA"], [""], [float("nan")]])
@pytest.mark.parametrize(
    ("read", "dtype"),
    [
        (cells.as_numbers, pl.Float64),
        (cells.as_booleans, pl.Boolean),
        (cells.as_dates, pl.Datetime("us")),
        (cells.as_text, pl.String),
    ],
)
def test_a_column_of_gaps_has_any_kind(gaps, read, dtype):
    series = read(*column(gaps))
    assert (series.dtype, series.to_list()) == (dtype, [None])


def test_a_known_kind_is_not_guessed_again():
    assert cells.as_numbers(*column(["007"])).to_list() == [7]
    assert cells.as_dates(*column([20240131])).to_list() == [datetime(2024, 1, 31)]
    with pytest.raises(InputError, match="needed a number"):
        cells.as_numbers(*column([date(2024, 1, 2)]))
    with pytest.raises(InputError, match="needed a date"):
        cells.as_dates(*column([45000]))
