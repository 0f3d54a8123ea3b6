"""Several files as one table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import polars as pl

from taut.errors import InputError
from taut.reading.names import key_of
from taut.reading.places import Parts, name_of_all
from taut.tables import cells, number_text
from taut.tables.date_text import Order
from taut.tables.number_text import Mark
from taut.tables.table import Table
from taut.tables.text_column import TextColumn
from taut.text import listing


class NoRowsError(InputError):
    """The file `name` holds nothing, or only a `header`."""

    def __init__(self, message: str, name: str = "", header: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.name, self.header = name, header


def each_with_rows[File, Read](
    files: Sequence[File],
    read: Callable[[File, tuple[str, ...]], Read],
    top_of: Callable[[Read], Table],
    expected: Sequence[str],
    notes: list[str],
) -> list[Read]:
    """`read(file, expected)`, where the first file's columns are expected of the others."""
    found: list[Read] = []
    empty: list[NoRowsError] = []
    columns: list[str] = []
    for file in files:
        try:
            found.append(read(file, (*columns, *expected)))
        except NoRowsError as error:
            empty.append(error)
            continue
        columns = top_of(found[0]).columns
        # Columns that differ should not wait for the other files to be read.
        agreement_of([top_of(found[0]), top_of(found[-1])])
    for fault in empty:
        # A line that is not the others' header may be a row, which must not be lost.
        if not found or set(map(key_of, fault.header)) - {"", *map(key_of, columns)}:
            raise fault
        notes.append(f"{fault.name} has no rows.")
    return found


@dataclass(frozen=True)
class Agreement:
    """What makes the rows of several files alike. Columns of `mixed` types become text."""

    name: str
    columns: tuple[str, ...]
    mixed: tuple[str, ...]
    respell: bool
    decimal: Mark | None
    date_order: Order | None

    def applied(self, table: Table) -> Table:
        frame = _with_points(table) if self.respell and table.decimal == "," else table.frame
        typed = [name for name in self.mixed if table.column(name).dtype != pl.String]
        if typed:
            frame = frame.with_columns(cells.as_text(table, name) for name in typed)
        if tuple(frame.columns) != self.columns:
            frame = replace(table, frame=frame).select(self.columns).frame
        return replace(
            table, frame=frame, name=self.name, decimal=self.decimal, date_order=self.date_order
        )


def joined(tables: Sequence[Table]) -> Table:
    alike = list(map(agreement_of(tables).applied, tables))
    starts = [0, *accumulate(len(table) for table in tables[:-1])]
    frame = pl.concat([table.frame for table in alike], rechunk=True)
    return replace(alike[0], frame=frame, locate=Parts(starts, [t.locate for t in tables]))


def agreement_of(tables: Sequence[Table]) -> Agreement:
    """Their rows play no part in it."""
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
    types = [table.frame.schema for table in tables]
    mixed = [name for name in first.columns if len({schema[name] for schema in types}) > 1]
    # Numbers with decimal commas cannot share a column with any others.
    respell = "," in marks and (len(marks) > 1 or bool(mixed))
    return Agreement(
        name_of_all([table.name for table in tables], "{} (with {})"),
        tuple(first.columns),
        tuple(mixed),
        respell,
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
