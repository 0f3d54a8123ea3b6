"""A column of text, judged and converted by way of its distinct cells."""

from functools import cached_property
from typing import NoReturn

import numpy as np
import polars as pl

from taut.tables import date_text, number_text
from taut.tables.table import Table

# Gaps in any column. Letter case counts, as "Na" and "Nan" are names.
GAPS = ("", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
# Among numbers, booleans or dates these are gaps too, in any case; in a category they are levels.
QUANTITY_GAPS = (
    *(gap.lower() for gap in GAPS),
    *("none", "nil", "n.a.", "#nv", "(null)", "-nan", "-", "--", "\u2013", "\u2014", "?", "."),
)
TRUTHS = {"true": True, "wahr": True, "vrai": True, "verdadero": True}
TRUTHS |= {"false": False, "falsch": False, "faux": False, "falso": False}
_LOOSE_TRUTHS = TRUTHS | dict.fromkeys(("t", "yes", "y", "1", "1.0"), True)
_LOOSE_TRUTHS |= dict.fromkeys(("f", "no", "n", "0", "0.0"), False)
# No-break and zero-width spaces come with text that was pasted from a page.
SPACES = " \t\r\n\u00a0\u202f\u2009\u200b\u3000\ufeff"
# Python looks through this many cells in the time that Polars takes to start a query.
_FEW_CELLS = 2_000
CORRECT = "Correct it, or leave the cell empty."


def plain_numbers(table: Table, text: pl.Series) -> pl.Series | None:
    """The numbers, if each cell is null or written as a program would write it."""
    if table.decimal == ",":
        if text.str.contains(".", literal=True).any():
            return None
        text = text.str.replace(",", ".", literal=True)
    if text.head(8).cast(pl.Float64, strict=False).null_count() > text.head(8).null_count():
        return None
    numbers = text.cast(pl.Float64, strict=False)
    is_complete = np.isfinite(numbers.to_numpy()).sum() == len(text) - text.null_count()
    return numbers if is_complete else None


def stripped(written: pl.Series) -> pl.Series:
    if not written.str.contains("^ | $|[^ -~]").any():
        return written
    cells = written.str.strip_chars(SPACES).str.normalize("NFC")
    return cells.str.replace_all("\u00a0", " ", literal=True)


def tidied(written: pl.Series) -> pl.Series:
    """Stripped, and with a null for each of the `GAPS`. `written` has no nulls."""
    if len(written) <= _FEW_CELLS:
        few = written.to_list()
        if set(GAPS).isdisjoint(few) and all(c.isascii() and c == c.strip() for c in few):
            return written
    return _with_nulls(stripped(written))


def _with_nulls(cells: pl.Series) -> pl.Series:
    is_gap = cells.is_in(GAPS)
    return cells.set(is_gap, None) if is_gap.any() else cells


class TextColumn:
    """`written` holds each distinct cell once, and `cells` the same ones stripped.

    `values` are those of `cells` that are no kind of gap.
    """

    def __init__(self, table: Table, name: str, series: pl.Series) -> None:
        self.table, self.name, self.series = table, name, series
        self.written = series.unique().drop_nulls()
        self.cells = stripped(self.written)

    @cached_property
    def _is_value(self) -> pl.Series:
        return ~self.cells.str.to_lowercase().is_in(QUANTITY_GAPS)

    @cached_property
    def values(self) -> pl.Series:
        return self.cells.filter(self._is_value)

    @cached_property
    def digits(self) -> pl.Series:
        return number_text.bare(self.values)

    def rows_with(self, chosen: pl.Series) -> pl.Series:
        """Which rows hold one of the chosen `values`."""
        written = self.written.filter(self._is_value).filter(chosen)
        return self.series.is_in(written.implode()).fill_null(False)

    def refuse(self, is_bad: pl.Series, needed: str, advice: str) -> NoReturn:
        self.table.refuse(self.name, self.rows_with(is_bad).arg_true()[0], needed, advice)

    def text(self) -> pl.Series:
        cells = _with_nulls(self.cells)
        return self.series if cells.equals(self.written) else self._spread(self.written, cells)

    def booleans(self) -> pl.Series:
        truths = self.values.str.to_lowercase().replace_strict(
            _LOOSE_TRUTHS, default=None, return_dtype=pl.Boolean
        )
        return self.complete(truths, "true or false", CORRECT)

    def numbers(self, advice: str) -> pl.Series:
        if self.values.str.contains(":", literal=True).all():
            return self.complete(number_text.clock_seconds(self.values), "a number", advice)
        numbers = plain_numbers(self.table, self.values)
        if numbers is not None:
            return self.complete(numbers, "a number", advice)
        mark = self.decimal_mark()
        numbers = number_text.with_point(self.digits, mark).cast(pl.Float64)
        if numbers.has_nulls():
            other = numbers.is_null() & number_text.fits(self.digits, "," if mark == "." else ".")
            if other.any():
                needed = f"a number with a decimal {'point' if mark == '.' else 'comma'}"
                option = "--decimal sets the mark. " * self.table.is_file
                self.refuse(other, needed, option + advice)
        currencies = number_text.currencies(self.values).set(numbers.is_null(), None)
        if currencies.drop_nulls().n_unique() > 1:
            usual = currencies.drop_nulls().mode().sort()[0]
            self.refuse(currencies != usual, f"an amount in {usual}", "Use one currency.")
        is_infinite = numbers.is_infinite() | self.digits.str.contains("(?i)^[+-]?inf(?:inity)?$")
        if is_infinite.any():
            self.refuse(is_infinite, "a finite number", CORRECT)
        return self.complete(numbers, "a number", advice)

    def decimal_mark(self) -> number_text.Mark:
        if self.table.decimal:
            return self.table.decimal
        votes = number_text.evidence(self.values, self.digits)
        if any(votes.values()):
            return "." if votes["."] >= votes[","] else ","
        self.refuse_ambiguous(",")
        return "."

    def refuse_ambiguous(self, mark: number_text.Mark) -> None:
        unsure = number_text.is_ambiguous(self.digits, mark)
        if unsure.any():
            word, other = ("point", ",") if mark == "." else ("comma", ".")
            advice = f"Give --decimal '{mark}' if it marks decimals, or '{other}' if thousands."
            advice = advice if self.table.is_file else "Convert the column to numbers."
            self.refuse(unsure, f"a number whose {word} has one meaning", advice)

    def dates(self, advice: str) -> pl.Series:
        if self.values.is_empty():
            return self.complete(self.values.cast(pl.Int64).cast(pl.Datetime("us")), "", "")
        dates = date_text.plain(self.values)
        if dates is not None:
            return self.complete(dates, "a date", advice)
        parts, order = self._date_parts, self.date_order()
        dates = date_text.assemble(parts, order)
        if (dates.is_null() & parts["either_order"]).any():
            needed = f"a date with the {'day' if order == 'dmy' else 'month'} first"
            option = "--date-order sets the order. " * self.table.is_file
            self.refuse(dates.is_null() & parts["either_order"], needed, option + advice)
        return self.complete(dates, "a date", advice)

    @cached_property
    def _date_parts(self) -> pl.DataFrame:
        compact = "^((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})$"
        return date_text.parts_of(self.values.str.replace(compact, "${1}-${2}-${3}"))

    def date_order(self) -> date_text.Order:
        if self.table.date_order:
            return self.table.date_order
        parts = self._date_parts
        votes, unsure = date_text.evidence(parts), date_text.is_ambiguous(parts)
        if not any(votes.values()) and unsure.any():
            advice = "Convert the column to dates."
            if self.table.is_file:
                advice = "Give --date-order dmy if the day comes first, or --date-order mdy."
            self.refuse(unsure, "a date whose day can be told from its month", advice)
        return "dmy" if votes["dmy"] >= votes["mdy"] else "mdy"

    def complete(self, converted: pl.Series, needed: str, advice: str) -> pl.Series:
        """The whole column, given each of `values` converted."""
        if converted.has_nulls():
            self.refuse(converted.is_null(), needed, advice)
        return self._spread(self.written.filter(self._is_value), converted)

    def _spread(self, old: pl.Series, new: pl.Series) -> pl.Series:
        if old.is_empty():
            return new.clear(len(self.series)).rename(self.name)
        return self.series.replace_strict(old, new, default=None, return_dtype=new.dtype)
