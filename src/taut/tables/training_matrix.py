"""The matrix of a training table, and the same with its gaps filled from one fold's rows."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from taut.arrays import Array2D, Floats
from taut.shards.values import ShardedRows, gathered, mapped
from taut.tables.cells import Typed
from taut.tables.coded import Coded
from taut.tables.encoding import Column, Encoding
from taut.tables.matrix import (
    Entry,
    assembled,
    beside,
    entries_of,
    free_texts,
    is_dense,
    mean_and_weight,
    pooled_mean,
    values_of,
)
from taut.tables.sharded import AnyTable, ShardedTable

# For a column with gaps: its entry among a row's, its place in the matrix, and its values.
type Gappy = tuple[int, int, Floats]


class TrainingMatrix:
    """`source` is the matrix, beside the table's free text if it has any.

    With `reference_levels`, the first level of each category and cycle has an empty column. An
    unpenalised fit then gives the usual contrasts with that level.
    """

    def __init__(
        self, encoding: Encoding, table: AnyTable, typed: Any, weights: Any, reference_levels: bool
    ) -> None:
        self._width, columns = encoding.size, encoding.columns
        self._table = table if isinstance(table, ShardedTable) else None
        gappy = sum(column.has_value and column.missing > 0 for column in columns)
        self.has_gaps = gappy > 0
        firsts = None
        if reference_levels:
            firsts = np.min(gathered(_first_positions, encoding, typed, weights), axis=0).tolist()
        entries = sum(map(_entry_count, columns))
        as_dense = is_dense((len(table), encoding.size), entries)
        rows: Any = len(table)
        if self._table is not None:
            rows = self._table.runner.given(
                [n or None for n in np.diff(self._table.edges).tolist()]
            )
        made = mapped(_matrix, encoding, typed, rows, firsts, as_dense)
        if self._table is not None:
            made = made.kept(
                len(table) * (8 * gappy + (8 * self._width if as_dense else 12 * entries))
            )
        self._X, self._gappy = mapped(itemgetter(0), made), mapped(itemgetter(1), made)
        names = [column.name for column in columns if column.kind == "text"]
        written = table if self._table is None else self._table.written(names)
        self._texts = mapped(free_texts, written, names) if names else None
        self.source = self._as_source(self._X)

    def refilled(self, weights: Any) -> Any:
        if self._table is not None and isinstance(weights, np.ndarray):
            weights = self._table.spread(weights)
        means = zip(*gathered(_means, self._gappy, weights), strict=True)
        fills = [pooled_mean(parts)[0] for parts in means]
        return self._as_source(mapped(_filled, self._X, self._gappy, fills))

    def _as_source(self, X: Any) -> Any:
        holds_text = self._texts is not None
        source = mapped(beside, X, self._texts) if holds_text else X
        if self._table is None:
            return source
        return ShardedRows(source, self._table.edges, self._width, self._table.locate, holds_text)


def _entry_count(column: Column) -> int:
    if column.has_value:
        return 1 + len(column.cycles) + (column.missing > 0)
    return int(column.size > 0)


def _parts(
    encoding: Encoding, typed: dict[str, Typed]
) -> Iterator[tuple[Column, int, list[Entry]]]:
    for column, start in zip(encoding.columns, encoding.starts, strict=False):
        if column.size:
            entries = entries_of(column, typed[column.name], start)
            yield column, start, [entry.by_row() for entry in entries]


def _first_positions(
    encoding: Encoding, typed: dict[str, Typed], weights: Floats | None
) -> list[int]:
    """For each entry, the least position that a row with weight gives it."""
    counted = True if weights is None else weights > 0
    return [
        entry.positions
        if isinstance(entry.positions, int)
        else entry.positions[entry.values & counted].min(initial=encoding.size)
        for _, _, entries in _parts(encoding, typed)
        for entry in entries
    ]


def _matrix(
    encoding: Encoding,
    typed: dict[str, Typed],
    rows: int,
    firsts: list[int] | None,
    as_dense: bool,
) -> tuple[Array2D, list[Gappy]]:
    entries: list[Entry] = []
    gappy = []
    for column, start, own in _parts(encoding, typed):
        if column.missing and not isinstance(series := typed[column.name], Coded):
            gappy.append((len(entries), start, values_of(series)))
        entries += own
    if firsts is not None:
        entries = list(map(_without_level, entries, firsts, strict=True))
    return assembled(entries, (rows, encoding.size), as_dense), gappy


def _without_level(entry: Entry, first: int) -> Entry:
    if isinstance(entry.positions, int):
        return entry
    return Entry(entry.positions, entry.values & (entry.positions > first))


def _means(gappy: Sequence[Gappy], weights: Floats) -> list[tuple[float, float]]:
    return [mean_and_weight(values, weights) for _, _, values in gappy]


def _filled(X: Array2D, gappy: Sequence[Gappy], fills: Sequence[float]) -> Array2D:
    X = X.copy()
    for (entry, position, values), fill in zip(gappy, fills, strict=True):
        is_array = isinstance(X, np.ndarray)
        filled = X[:, position] if is_array else X.data.reshape(len(values), -1)[:, entry]
        filled[np.isnan(values)] = fill
    return X
