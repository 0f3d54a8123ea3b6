"""Several files as one table."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import polars as pl

from taut.errors import InputError
from taut.tables import cells, number_text
from taut.tables.table import Table
from taut.tables.text_column import TextColumn
from taut.text import count, listing


def joined(tables: Sequence[Table]) -> Table:
    first = tables[0]
    for table in tables[1:]:
        _require_same_columns(first, table)
    marks = {table.decimal for table in tables}
    orders = {table.date_order for table in tables} - {None}
    if len(orders) > 1:
        day, month = (next(t.name for t in tables if t.date_order == o) for o in ("dmy", "mdy"))
        raise InputError(
            f"Dates have the day first in {day}, but the month first in {month}. Save both alike."
        )
    frames = [table.frame for table in tables]
    types = [frame.schema for frame in frames]
    mixed = [name for name in first.columns if len({schema[name] for schema in types}) > 1]
    # Numbers with decimal commas cannot share a column with any others.
    respell = "," in marks and (len(marks) > 1 or bool(mixed))
    if respell:
        frames = [_with_points(t) if t.decimal == "," else t.frame for t in tables]
    for number, table in enumerate(tables):
        frames[number] = frames[number].with_columns(
            cells.as_text(table, name) for name in mixed if types[number][name] != pl.String
        )
    starts = [0, *accumulate(len(table) for table in tables)]

    def locate(row: int) -> str:
        number = bisect_right(starts, row) - 1
        return tables[number].locate(row - starts[number])

    return Table(
        pl.concat([frame[first.columns] for frame in frames], rechunk=True),
        f"{first.name} (with {count(len(tables) - 1, 'other file')})",
        locate,
        is_file=True,
        decimal="." if respell else next(iter(marks - {None}), None),
        date_order=next(iter(orders), None),
    )


def _require_same_columns(first: Table, other: Table) -> None:
    for has, lacks in ((first, other), (other, first)):
        present = set(lacks.columns)
        missing = [name for name in has.columns if name not in present]
        if missing:
            raise InputError(
                f"{lacks.name} lacks {listing(missing)}, which {has.name} has. Files that make up "
                "one table need the same columns, in any order."
            )


def _with_points(table: Table) -> pl.DataFrame:
    columns = []
    for series in table.frame:
        if series.dtype == pl.String:
            column = TextColumn(table, series.name, series)
            spelling = number_text.with_point(column.digits, ",")
            if not spelling.has_nulls():
                columns.append(column.complete(spelling, "a number", ""))
    return table.frame.with_columns(columns)
