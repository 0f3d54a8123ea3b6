"""The matrix that stands for a table. A category takes one entry a row, whatever its levels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from taut.arrays import Array2D, Floats, Integers
from taut.tables import cells
from taut.tables.coded import Coded
from taut.tables.encoding import CYCLES, Column
from taut.tables.levels import MISSING, UNSEEN, matched
from taut.tables.table import Table

CYCLE_CODES: dict[str, Callable[[pl.Series], pl.Series]] = {
    "month": lambda dates: dates.dt.month() - 1,
    "weekday": lambda dates: dates.dt.weekday() - 1,
    "hour": lambda dates: dates.dt.hour(),
}
# Up to this many cells, dense arithmetic ends before sparse kernels would have loaded.
_SMALL = 2_000_000
# Up to this width for each entry of a row, dense storage is no more than twice as large.
_WIDTH_PER_ENTRY = 3
_BLOCK_CELLS, _LEAST_ROWS = 1 << 15, 1 << 11


@dataclass(frozen=True)
class Entry:
    """What each row puts into the matrix for a part of one column: `values`, at `positions`.

    With `codes`, those two are for each different cell, and `codes` says which a row holds.
    """

    positions: Integers | int
    values: NDArray[Any]
    codes: NDArray[Any] | None = None

    def by_row(self) -> Entry:
        if self.codes is None:
            return self
        return Entry(np.take(self.positions, self.codes), self.values.take(self.codes))


def values_of(series: pl.Series) -> Floats:
    """Numbers, with NaN in the gaps."""
    if series.dtype.is_temporal():
        return np.asarray(series.dt.epoch("us").cast(pl.Float64).to_numpy() / 86_400e6)
    return series.cast(pl.Float64).to_numpy()


def mean_and_weight(values: Floats, weights: Floats | None) -> tuple[float, float]:
    """Of the values that are present. The mean is exactly their value, if they have but one."""
    present = ~np.isnan(values) if weights is None else ~np.isnan(values) & (weights > 0)
    if not present.all():
        values, weights = values[present], None if weights is None else weights[present]
    if not len(values):
        return 0.0, 0.0
    shifts, weight = values - values[0], len(values) if weights is None else weights.sum()
    total = (shifts if weights is None else shifts * weights).sum()
    return float(values[0] + total / weight), float(weight)


def pooled_mean(parts: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """`mean_and_weight` of a whole, from that of each part."""
    return parts[0] if len(parts) == 1 else mean_and_weight(*np.array(parts).T)


def entries_of(column: Column, series: cells.Typed, start: int) -> list[Entry]:
    last = start + column.size - 1
    if isinstance(series, Coded):
        levels, codes = matched(series.cells, column.levels), series.codes
        known = levels != UNSEEN if column.missing else levels >= 0
        return [Entry(np.where(levels == MISSING, last, start + levels * known), known, codes)]
    values = values_of(series)
    if not (series.has_nulls() or column.cycles or column.missing):
        return [Entry(start, values)]
    gaps = np.isnan(values)
    entries = [Entry(start, np.where(gaps, column.fill, values))]
    for cycle in column.cycles:
        codes = CYCLE_CODES[cycle](series).fill_null(0).to_numpy().astype(np.intp)
        entries.append(Entry(start + 1 + codes, ~gaps))
        start += len(CYCLES[cycle])
    return [*entries, Entry(last, gaps)] if column.missing else entries


def free_texts(table: Table, names: Sequence[str]) -> dict[str, Any]:
    from taut.features.texts import as_texts

    return {name: as_texts(cells.as_written(table, name)) for name in names}


def beside(numbers: Array2D, texts: dict[str, Any]) -> Any:
    from taut.features.sources import Mixed

    return Mixed(numbers, texts)


def numbers(table: Table) -> Floats:
    """A table as an array, for a model that was fitted on one and so cannot fill a gap."""
    columns = [cells.as_numbers(table, name) for name in table.columns]
    for name, column in zip(table.columns, columns, strict=True):
        if column.has_nulls():
            table.refuse(name, column.is_null().arg_true()[0], "a number", "Fill it in.")
    return np.column_stack([column.to_numpy() for column in columns])


def is_dense(shape: tuple[int, int], entries: int) -> bool:
    """For a matrix with this many entries in each row."""
    return shape[0] * shape[1] <= _SMALL or shape[1] <= _WIDTH_PER_ENTRY * entries


def row_blocks(rows: int, width: int) -> list[slice]:
    """Blocks that stay in the cache, unless they would be too short to repay their calls."""
    each = max(_BLOCK_CELLS // max(width, 1), _LEAST_ROWS)
    return [slice(start, start + each) for start in range(0, rows, each)]


def assembled(entries: Sequence[Entry], shape: tuple[int, int], as_dense: bool) -> Array2D:
    rows, width = shape
    entries = [entry.by_row() for entry in entries]
    if as_dense:
        X, every = np.zeros((rows, width), order="F"), np.arange(rows)
        for entry in entries:
            X[slice(None) if isinstance(entry.positions, int) else every, entry.positions] = (
                entry.values
            )
        return X
    from scipy.sparse import csr_array

    index = np.int32 if rows * len(entries) < 2**31 else np.int64
    positions, values = np.empty((rows, len(entries)), index), np.empty((rows, len(entries)))
    # A column at a time would bring every row into the cache again for each entry.
    for block in row_blocks(rows, len(entries)):
        for number, entry in enumerate(entries):
            at = entry.positions
            positions[block, number] = at if isinstance(at, int) else at[block]
            values[block, number] = entry.values[block]
    edges = np.arange(rows + 1, dtype=index) * len(entries)
    X = csr_array((values.ravel(), positions.ravel(), edges), (rows, width))
    # Each row's positions ascend. Saying so spares a check whenever it is read from the cache.
    X.has_canonical_format = True
    return X
