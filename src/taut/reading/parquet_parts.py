"""A Parquet file in slices of rows."""

from dataclasses import dataclass, replace
from itertools import pairwise

import polars as pl

from taut.reading.files import File
from taut.reading.joining import NoRowsError
from taut.reading.limits import check_columns
from taut.reading.options import Options
from taut.reading.parquet import parquet_table, refusing_damage
from taut.reading.parts import Census, Part, Plan, without_rows
from taut.reading.table import check_cell_sizes, with_conventions
from taut.shards.slices import edges_for
from taut.tables.date_text import Order
from taut.tables.number_text import Mark
from taut.tables.table import Table

# As many as `conventions` looks at.
_TOP_ROWS = 2_000


@dataclass(frozen=True)
class _Slice(Part):
    file: File
    start: int
    rows: int
    expected: tuple[str, ...] = ()
    decimal: Mark | None = None
    date_order: Order | None = None

    def table(self) -> Table:
        with self.file.opened(), refusing_damage(self.file.name):
            frame = _scan(self.file).slice(self.start, self.rows).collect()
        table = parquet_table(self.file.name, frame, self.expected, self.start)
        check_cell_sizes(table)
        return replace(table, decimal=self.decimal, date_order=self.date_order)

    def census(self) -> Census:
        # A worker that cannot see the file should say so at once.
        with self.file.opened():
            return Census(self.rows)


def _scan(file: File) -> pl.LazyFrame:
    return pl.scan_parquet(file.path, glob=False, hive_partitioning=False)


def _top(file: File, expected: tuple[str, ...]) -> tuple[Table, int, float]:
    """The first rows, and the number and the bytes in memory of all."""
    with refusing_damage(file.name):
        check_columns(file.name, width := len(_scan(file).collect_schema()))
        rows = _scan(file).select(pl.len()).collect().item()
    top = _Slice(file, 0, min(_TOP_ROWS, 2 + 10**6 // (width + 1)), expected).table()
    # Narrow types are widened to eight bytes when they are used.
    each = max(top.frame.estimated_size() / len(top), 8 * width)
    return top, rows, max(rows * each, file.size)


def parquet_bytes(file: File) -> float:
    try:
        return _top(file, ())[2]
    except NoRowsError:
        return 0


def plan_parquet(
    file: File, shard_bytes: float, options: Options, expected: tuple[str, ...], notes: list[str]
) -> Plan:
    top, rows, nbytes = _top(file, expected)
    top = with_conventions(top, None, options, notes)
    parts = [
        _Slice(file, start, stop - start, expected, top.decimal, top.date_order)
        for start, stop in pairwise(edges_for(rows, nbytes, shard_bytes).tolist())
    ]
    return Plan(without_rows(top), parts)
