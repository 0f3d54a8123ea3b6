"""A table's column as numbers, booleans, dates or text, with nulls in its gaps."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from taut.arrays import Floats
from taut.errors import InputError
from taut.tables import date_text, number_text
from taut.tables.coded import Coded
from taut.tables.encoding import Kind
from taut.tables.table import Table
from taut.tables.text_column import (
    CORRECT,
    GAPS,
    QUANTITY_GAPS,
    TRUTHS,
    TextColumn,
    plain_numbers,
    stripped,
    tidied,
)
from taut.text import quote

# A column that has been read: a category, or else Float64, Boolean or Datetime.
type Typed = pl.Series | Coded

# Up to this many different numbers may be a category's levels, as in 0, 1, 2, 3+.
_FEW_NUMBERS = 12
_CODE = "^0[0-9]+$"
_WITH_UNIT = "^-?[0-9][0-9.,]* ?([^-0-9., ][^0-9]{0,11})$"
_WHOLE, _FRACTION = "^-?[0-9]+$", "[0-9][.,][0-9]"
_SEASON = "^[0-9]{4}-(?:1[3-9]|[2-9][0-9]|00)$"


def typed(table: Table, name: str, repeats: pl.Series | None = None) -> pl.Series:
    """The column as what it evidently holds: Float64, Boolean, Datetime or String.

    Each of the table's rows may stand for several, its `repeats`.
    """
    series = _column(table, name)
    if series.dtype == pl.String:
        return _inferred(table, name, series, repeats)
    if series.dtype == pl.Boolean:
        return series
    if series.dtype in (pl.Categorical, pl.Enum):
        return as_text(table, name)
    return as_dates(table, name) if _holds_dates(series) else as_numbers(table, name)


def as_numbers(table: Table, name: str) -> pl.Series:
    """A duration or a time of day is a number of seconds."""
    series = _column(table, name)
    if series.dtype in (pl.String, pl.Categorical, pl.Enum) or _holds_dates(series):
        series = _spelt(series)
        numbers = plain_numbers(table, series)
        return TextColumn(table, name, series).numbers(CORRECT) if numbers is None else numbers
    if series.dtype == pl.Duration:
        return series.dt.total_seconds(fractional=True)
    if series.dtype == pl.Time:
        return series.cast(pl.Int64) / 1e9
    numbers = series.cast(pl.Float64)
    values = numbers.to_numpy()
    if np.isfinite(values).all():
        return numbers
    if np.isinf(values).any():
        table.refuse(name, int(np.isinf(values).argmax()), "a finite number", CORRECT)
    return numbers.fill_nan(None)


def as_booleans(table: Table, name: str) -> pl.Series:
    series = _column(table, name)
    if series.dtype == pl.Boolean:
        return series
    return TextColumn(table, name, _spelt(series)).booleans()


def as_dates(table: Table, name: str) -> pl.Series:
    """A moment with a time zone is given in UTC."""
    series = _column(table, name)
    if _holds_dates(series):
        return _naive(series)
    return TextColumn(table, name, _spelt(series)).dates(CORRECT)


def as_text(table: Table, name: str) -> pl.Series:
    return TextColumn(table, name, _spelt(_column(table, name))).text()


def as_category(table: Table, name: str) -> Coded:
    """The same, coded."""
    return as_levels(as_coded(table, name))


def as_levels(written: Coded) -> Coded:
    return written.renamed(tidied(written.cells))


def as_written(table: Table, name: str) -> pl.Series:
    """Free text, in which even "NA" is a word."""
    return _spelt(_column(table, name))


def as_coded(table: Table, name: str) -> Coded:
    """The same, coded."""
    series = _column(table, name)
    return Coded.of(series if series.dtype in (pl.Categorical, pl.Enum) else _spelt(series))


READERS: dict[Kind, Callable[[Table, str], Typed]] = {
    "number": as_numbers,
    "boolean": as_booleans,
    "date": as_dates,
    "category": as_category,
}


def evident(table: Table, name: str) -> tuple[Kind | None, Floats | None]:
    """What `typed` would find in any of these rows, if that needs no thought, and any numbers.

    Gaps alone are "unused". Nothing is refused, since the column or the row may yet be left out.
    """
    series = table.frame.get_column(name).rename("cells")
    if series.null_count() == len(series):
        return "unused", np.full(len(series), np.nan)
    if series.dtype == pl.Boolean:
        return "boolean", None
    if series.dtype in (pl.Categorical, pl.Enum):
        return "category", None
    if _holds_dates(series):
        return "date", None
    if series.dtype != pl.String:
        try:
            return "number", as_numbers(table, name).to_numpy()
        except InputError:
            return None, None
    if not table.is_file:
        return None, None
    numbers = plain_numbers(table, series)
    if numbers is None:
        top = [cell for cell in series.head(8).to_list() if cell not in GAPS]
        if plain_numbers(table, pl.Series(top, dtype=pl.String)) is not None:
            numbers = plain_numbers(table, series.set(series.is_in(GAPS).fill_null(False), None))
    if numbers is None:
        return None, None
    values = numbers.to_numpy()
    whole = np.flatnonzero(values == np.floor(values))
    has_codes = len(whole) and series[whole].str.contains(_CODE).any()
    return (None, None) if has_codes else ("number", values)


def sorts(written: pl.Series) -> pl.Series:
    """A number for each cell: the same for those that no test of `typed` tells apart."""
    cells = stripped(written)
    digits, lowered = number_text.bare(cells), cells.str.to_lowercase()
    patterns = ("[0-9]", ":", _WHOLE, _CODE, _FRACTION, _SEASON, *date_text.ORDER_SIGNS)
    tests = [
        *(cells.str.contains(pattern) for pattern in patterns),
        *number_text.signs(cells, digits),
        lowered.is_in(QUANTITY_GAPS),
        lowered.is_in(list(TRUTHS)),
        digits.str.contains(_WITH_UNIT),
        date_text.looks_like(cells),
    ]
    return pl.DataFrame({str(place): test for place, test in enumerate(tests)}).hash_rows()


def ready(column: Typed) -> Typed:
    """Text is coded. A series loses its name, as Polars would read one such as * as a pattern."""
    if isinstance(column, Coded):
        return column
    return Coded.of(column.rename("cells")) if column.dtype == pl.String else column.rename("cells")


def is_pattern(name: str) -> bool:
    """Polars takes such a name for a regular expression, in every operation on its column."""
    return name.startswith("^") and name.endswith("$")


def _column(table: Table, name: str) -> pl.Series:
    series = table.frame.get_column(name).rename("cells" if is_pattern(name) else name)
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
        raise InputError(
            f"Column {quote(name)} of {table.name} has the type {series.dtype.base_type()}. A "
            "column must hold numbers, text, booleans or dates: convert it, or leave it out."
        )
    return series


def _holds_dates(series: pl.Series) -> bool:
    return series.dtype in (pl.Date, pl.Datetime)


def _naive(dates: pl.Series) -> pl.Series:
    if isinstance(dates.dtype, pl.Datetime) and dates.dtype.time_zone:
        dates = dates.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return dates.cast(pl.Datetime("us"))


def _spelt(series: pl.Series) -> pl.Series:
    """As a file would have it, so that a value has one name whatever its type."""
    if _holds_dates(series):
        return _naive(series).dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    if series.dtype == pl.Duration:
        series = series.dt.total_seconds(fractional=True)
    if series.dtype.is_float() or series.dtype.is_decimal():
        return series.cast(pl.String).str.replace(r"\.0*$|(\.[0-9]*[1-9])0+$", "${1}")
    return series.cast(pl.String)


def _are_codes(table: Table, cells: pl.Series) -> bool:
    """Whether whole numbers are names: 01234 anywhere, and any that a frame keeps as text."""
    if any(re.search(_FRACTION, cell or "") for cell in cells.head(8)):
        return False
    if not table.is_file and cells.str.contains(_WHOLE).all():
        return True
    return cells.str.contains(_CODE).any() and not cells.str.contains(_FRACTION).any()


def _inferred(table: Table, name: str, series: pl.Series, repeats: pl.Series | None) -> pl.Series:
    numbers = plain_numbers(table, series)
    if numbers is not None and not _are_codes(table, series):
        return numbers
    column = TextColumn(table, name, series)
    values = column.values
    if not values.str.contains("[0-9]").any():
        is_boolean = len(values) and values.str.to_lowercase().is_in(list(TRUTHS)).all()
        return column.booleans() if is_boolean else column.text()
    if _are_codes(table, values):
        return column.text()
    advice = f"{CORRECT} If the column is a category, {table.how_to_declare}."
    is_number = number_text.is_number(column.digits)
    if _prevail(column, is_number, repeats) or not number_text.clock_seconds(values).has_nulls():
        return column.numbers(advice)
    has_unit = column.digits.str.contains(_WITH_UNIT)
    if has_unit.sum() > _FEW_NUMBERS and _prevail(column, has_unit, repeats):
        units = column.digits.str.extract(_WITH_UNIT).drop_nulls()
        # Seats, 12A and 14C, have many endings.
        if units.n_unique() <= 2:
            column.refuse(has_unit, "a number without a unit", advice)
    # Seasons, 2011-12 and 2012-13, are not months.
    if values.str.contains(_SEASON).any():
        return column.text()
    are_dates = _prevail(column, date_text.looks_like(values), repeats)
    return column.dates(advice) if are_dates else column.text()


def _prevail(column: TextColumn, is_quantity: pl.Series, repeats: pl.Series | None) -> bool:
    """Whether the other values are strays in a column of quantities, and not fellow levels."""
    quantities = int(is_quantity.sum())
    words = len(is_quantity) - quantities
    if not quantities or not words:
        return bool(quantities)
    rows = (column.rows_with(chosen) for chosen in (is_quantity, ~is_quantity))
    quantity_rows, word_rows = (
        int((r if repeats is None else repeats.filter(r)).sum()) for r in rows
    )
    if quantities > _FEW_NUMBERS:
        return quantity_rows > word_rows or quantities > 4 * words
    words_are_rare = word_rows <= max(2, words, 0.02 * quantity_rows)
    return quantity_rows > word_rows and words_are_rare
