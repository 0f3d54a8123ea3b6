"""How every shard is to read a column of text, decided from a census of all of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from taut.tables import cells, date_text, number_text
from taut.tables.census import is_drawn
from taut.tables.coded import Coded
from taut.tables.encoding import Kind
from taut.tables.table import Table
from taut.tables.text_column import TextColumn

MOST_CELLS = 4096
# More than a category may have of numbers.
_OF_EACH_SORT = 16


@dataclass(frozen=True)
class Reading:
    """`decimal` and `date_order` are for a shard whose file has not settled them."""

    kind: Kind
    decimal: number_text.Mark | None = None
    date_order: date_text.Order | None = None

    def of(self, table: Table, name: str) -> cells.Typed:
        decimal, order = table.decimal or self.decimal, table.date_order or self.date_order
        return cells.READERS[self.kind](replace(table, decimal=decimal, date_order=order), name)


def reading_of(
    outline: Table, name: str, kind: Kind | None, census: pl.DataFrame, locate: Callable[[int], str]
) -> Reading:
    """Faults are raised as for all rows, which `locate` finds. `outline` needs no cells."""
    census = census.sort("first")
    frame, repeats = pl.DataFrame({name: census["cell"]}), census["rows"]
    different = replace(outline, frame=frame, locate=lambda row: locate(census["first"][row]))
    read = cells.READERS[kind](different, name) if kind else cells.typed(different, name, repeats)
    if isinstance(read, Coded) or read.dtype == pl.String:
        return Reading("category")
    column = TextColumn(different, name, different.column(name).rename("cells"))
    if read.dtype == pl.Float64:
        return Reading("number", decimal=column.decimal_mark())
    if read.dtype == pl.Datetime:
        return Reading("date", date_order=column.date_order())
    return Reading("boolean")


def thinned(census: pl.DataFrame) -> pl.DataFrame:
    """A sample, and the first few cells of each sort, so that a single odd cell is never lost.

    The rows of the cells that go are added to those of the first of their sort.
    """
    if len(census) <= MOST_CELLS:
        return census
    census = census.sort("first")
    census = census.with_columns(sort=cells.sorts(census["cell"]))
    place = pl.int_range(pl.len()).over("sort")
    census = census.with_columns(place=place, stays=(place < _OF_EACH_SORT) | is_drawn(MOST_CELLS))
    lost = (pl.col("rows") * ~pl.col("stays")).sum().over("sort") * (pl.col("place") == 0)
    return (
        census.with_columns(pl.col("rows") + lost).filter("stays").select("cell", "rows", "first")
    )
