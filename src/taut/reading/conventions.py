"""A file's decimal mark and date order: one column may settle what another leaves open."""

from dataclasses import replace

import polars as pl

from taut.tables import date_text, number_text
from taut.tables.table import Table
from taut.tables.text_column import GAPS, SPACES, TextColumn

_MOST_ROWS, _MOST_CELLS = 2_000, 100_000


def settled(table: Table, separator: str) -> Table:
    """Columns that still disagree, or that show their hand only later, each go their own way.

    A file without a separator is treated as one with commas, where a point is the rule.
    """
    top = table.frame.head(min(_MOST_ROWS, max(2, _MOST_CELLS // table.frame.width)))
    columns = [column for column in top if column.dtype == pl.String]
    if not columns:
        return table
    cells = pl.concat(columns, rechunk=True).str.strip_chars(SPACES)
    if table.date_order is None:
        table = replace(table, date_order=_date_order(cells))
    if table.decimal is None:
        if separator != ";" and not cells.str.contains("[0-9],[0-9]").any():
            return table
        sample = cells.to_frame("cell").with_columns(column=pl.int_range(pl.len()) // top.height)
        table = replace(table, decimal=_decimal(table, sample, separator))
    return table


def _date_order(cells: pl.Series) -> date_text.Order | None:
    dates = cells.filter(cells.str.contains("^[0-9]{1,2}[-/][0-9]{1,2}[-/][0-9]{2}"))
    if dates.is_empty():
        return None
    votes = date_text.evidence(date_text.parts_of(dates.unique()))
    orders = [order for order in votes if votes[order]]
    return orders[0] if len(orders) == 1 else None


def _decimal(table: Table, sample: pl.DataFrame, separator: str) -> number_text.Mark | None:
    sample = sample.filter(~pl.col("cell").is_in(GAPS)).unique()
    digits = number_text.bare(sample["cell"])
    sample = sample.with_columns(digits=digits, fits=number_text.is_number(digits))
    sample = sample.filter(pl.col("fits").mean().over("column") > 0.7)
    votes = number_text.evidence(sample["cell"], sample["digits"], one_column=False)
    if votes["."] and (separator == "," or not votes[","]):
        return None if votes[","] else "."
    if votes[","] and not votes["."] and separator != ",":
        return ","
    if separator != ";" and not votes[","]:
        return None
    # Elsewhere 1.234 is taken at face value, but this file may come from where it is 1234.
    dotted = sample.filter(number_text.is_ambiguous(sample["digits"], "."))
    for position in dotted["column"].unique().sort():
        series = table.frame.to_series(position)
        column = TextColumn(table, series.name, series)
        if not any(number_text.evidence(column.values, column.digits).values()):
            column.refuse_ambiguous(".")
    return "," if votes[","] and not votes["."] else None
