"""A table whose rows are spread over shards, and calls that treat it as they do one in memory."""

import copy
import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from operator import attrgetter, methodcaller
from typing import Any, NoReturn, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from taut.arrays import Booleans, Floats, Integers
from taut.errors import InputError
from taut.shards.opened import Opened, Scanned
from taut.shards.values import Rowwise, Shards, gathered, mapped
from taut.tables import cells
from taut.tables.census import Merger, census_of
from taut.tables.coded import Coded, as_enum
from taut.tables.encoding import Kind
from taut.tables.readings import Reading, reading_of, thinned
from taut.tables.table import Table, require_columns

_TOP_CELLS = 256


class ShardedTable(Rowwise):
    """Each shard is a `Table`, which may have more than these `columns`.

    Making one is a pass, after which a file need seldom be parsed again: it keeps the columns that
    are plainly numbers as such, and as cells the others and those wanted `as_written`.
    `outline` is the first shard without its cells.
    """

    def __init__(
        self,
        shards: Shards,
        edges: Integers,
        columns: Sequence[str],
        as_written: Sequence[str] = (),
    ) -> None:
        super().__init__(shards, edges)
        self.columns = list(columns)
        parsed = mapped(_parsed, shards, self.columns, list(as_written))
        # Only a pass could tell its size, as that of text is unknown.
        parsed = parsed.kept()
        self._numbers: Shards = mapped(attrgetter("numbers"), parsed)
        self._cells: Shards = mapped(methodcaller("table"), parsed)
        self._kinds: dict[str, set[Kind | None]] = {name: set() for name in columns}
        self._kept = set(columns)
        outlines: list[Table] = []
        summaries = mapped(attrgetter("kinds", "kept", "outline"), parsed).each()
        for done, found in enumerate(summaries, start=1):
            self.runner.report(done)
            if found is not None:
                kinds, kept, outline = found
                self._kept.intersection_update(kept)
                outlines = outlines or [outline]
                for name, kind in zip(columns, kinds, strict=True):
                    self._kinds[name] |= {kind} - {"unused"}
        self.outline: Table = outlines[0]
        self.name, self.is_file = self.outline.name, self.outline.is_file
        self.categorical, self.is_named = self.outline.categorical, self.outline.is_named

    def __len__(self) -> int:
        return int(self.edges[-1])

    def select(self, columns: Sequence[str]) -> Self:
        require_columns(columns, self.columns, self.name)
        other = copy.copy(self)
        other.columns = list(columns)
        return other

    def declaring(self, categorical: frozenset[str]) -> Self:
        other = copy.copy(self)
        other.categorical = categorical
        return other

    def where(self, chosen: Shards, edges: Integers) -> Self:
        """The `chosen` rows, which have these `edges`."""
        other = self._with(mapped(only, self, chosen).step)
        other.edges, other._numbers = edges, mapped(only, self._numbers, chosen)
        other._cells = mapped(only, self._cells, chosen)
        return other

    def written(self, names: Iterable[str]) -> Shards:
        """Tables that have these columns' cells, but may not know where their rows are from."""
        return self._cells if self._kept.issuperset(names) else self

    def as_opened(self) -> Opened:
        return Opened(self, self.edges, len(self.columns), tuple(self.columns), locate=self.locate)

    def locate(self, row: int) -> str:
        return str(self.at_rows(np.array([row]), _located)[0])

    def refuse(self, column: str, row: int, needed: str, advice: str) -> NoReturn:
        self.at_rows(np.array([row]), _refuse, column, needed, advice)
        raise AssertionError

    def holds(self, name: str) -> Kind | None:
        """What the column is in every shard, if that is evident."""
        kinds = self._kinds[name] or {"number"}
        return next(iter(kinds)) if len(kinds) == 1 else None

    def read(self, kinds: Mapping[str, Kind | None]) -> Shards:
        readings, unsure = {}, {}
        for name, kind in kinds.items():
            held = self.holds(name)
            if kind != "category" and (held is None or kind not in (None, held)):
                unsure[name] = kind
            elif (settled := kind or held) and settled != "number":
                readings[name] = Reading(settled)
        if unsure:
            readings |= self._readings(unsure)
        rest: Any = self._converted(readings) if readings else {}
        columns: Shards = mapped(_joined, self._numbers, rest, list(kinds))
        return columns

    def _converted(self, readings: dict[str, Reading]) -> Shards:
        converted: Shards = mapped(_converted, self.written(readings), readings)
        converted = converted.kept(24.0 * len(self) * len(readings))
        if all(reading.kind == "category" for reading in readings.values()):
            # Any cell can be a level.
            return converted
        try:
            gathered(len, converted)
        except InputError:
            # The file itself can name the line.
            gathered(len, mapped(_converted, self, readings))
            raise
        return converted

    def _readings(self, kinds: Mapping[str, Kind | None]) -> dict[str, Reading]:
        mergers = [Merger(thinned) for _ in kinds]
        starts = self.runner.given(self.edges[:-1].tolist())
        for censuses in mapped(_censuses, self.written(kinds), list(kinds), starts).each():
            for merger, census in zip(mergers, censuses or (), strict=False):
                merger.add(census)
        return {
            name: reading_of(self.outline, name, kind, merger.total(), self.locate)
            for (name, kind), merger in zip(kinds.items(), mergers, strict=True)
        }


@dataclass(frozen=True)
class Reopened(Scanned):
    """Rows that the caller has opened, and will close."""

    contents: Opened

    def opened(self) -> AbstractContextManager[Opened]:
        return nullcontext(self.contents)

    def whole(self) -> Opened | None:
        return None if isinstance(self.contents.rows, Shards) else self.contents


type AnyTable = Table | ShardedTable


def read_columns(table: AnyTable, kinds: Mapping[str, Kind | None]) -> Any:
    """For each shard, the columns by name: as these kinds, or else as what they evidently hold.

    Text is `Coded`.
    """
    require_columns(list(kinds), table.columns, table.name)
    if isinstance(table, ShardedTable):
        return table.read(kinds)
    return {
        name: cells.ready((cells.READERS[kind] if kind else cells.typed)(table, name))
        for name, kind in kinds.items()
    }


def read_column(table: AnyTable, name: str, kind: Kind | None) -> Any:
    """Text is a String."""
    return mapped(_uncoded, read_columns(table, {name: kind}), name)


def refuse_any(table: AnyTable, is_bad: Any, column: str, needed: str, advice: str) -> None:
    """`is_bad` is a series for each shard."""
    firsts = mapped(_first, is_bad)
    found = [(0, firsts)]
    if isinstance(table, ShardedTable):
        found = list(zip(table.edges.tolist(), firsts.each(), strict=False))
    for start, first in found:
        if first is not None:
            table.refuse(column, start + first, needed, advice)


def only(piece: Any, chosen: Booleans) -> Any:
    """Some rows of a shard of any kind, or None if that is none."""
    if not chosen.any():
        return None
    if chosen.all():
        return piece
    rows = np.flatnonzero(chosen)
    if isinstance(piece, dict):
        return {name: values[rows] for name, values in piece.items()}
    return piece.take(rows) if isinstance(piece, Table) else piece[rows]


def edges_of(chosen: Shards) -> Integers:
    return np.cumsum([0, *(count or 0 for count in mapped(np.count_nonzero, chosen).each())])


@dataclass(frozen=True)
class _Parsed:
    """`cells` are the `kept` columns in Arrow's format, which only a pass that needs them reads."""

    outline: Table
    kinds: list[Kind | None]
    numbers: dict[str, Floats]
    kept: list[str]
    cells: NDArray[np.uint8]

    def table(self) -> Table:
        frame = pl.read_ipc_stream(self.cells.tobytes()) if self.kept else pl.DataFrame()
        return replace(self.outline, frame=frame)


def _parsed(table: Table, names: list[str], as_written: list[str]) -> _Parsed:
    numbers, kinds, kept, stream = {}, [], [], io.BytesIO()
    for name in names:
        kind, values = cells.evident(table, name)
        kinds.append(kind)
        if values is not None:
            numbers[name] = values
        if table.is_file and (kind != "number" or name in as_written):
            kept.append(name)
    if kept:
        frame = pl.DataFrame({name: _compact(table.column(name).rename("cells")) for name in kept})
        # The oldest format has no views, which would bring the whole file's text along.
        frame.write_ipc_stream(stream, compat_level=pl.CompatLevel.oldest())
    outline = replace(table, frame=pl.DataFrame(), locate=str)
    return _Parsed(outline, kinds, numbers, kept, np.frombuffer(stream.getbuffer(), np.uint8))


def _compact(series: pl.Series) -> pl.Series:
    """Text that repeats itself is coded once, for all the passes to come."""
    if series.dtype != pl.String:
        return series
    top = series.head(_TOP_CELLS).to_list()
    return as_enum(series) if 2 * len(set(top)) <= len(top) else series


def _censuses(table: Table, names: list[str], start: int) -> list[pl.DataFrame]:
    return [thinned(census_of(cells.as_coded(table, name), start)) for name in names]


def _converted(table: Table, readings: dict[str, Reading]) -> dict[str, cells.Typed]:
    return {name: cells.ready(reading.of(table, name)) for name, reading in readings.items()}


def _joined(
    numbers: dict[str, Floats], rest: dict[str, cells.Typed], names: list[str]
) -> dict[str, cells.Typed]:
    return {
        name: rest[name] if name in rest else pl.Series("cells", numbers[name], nan_to_null=True)
        for name in names
    }


def _uncoded(columns: dict[str, cells.Typed], name: str) -> pl.Series:
    series = columns[name]
    return series.text() if isinstance(series, Coded) else series


def _first(is_bad: pl.Series) -> int | None:
    return int(is_bad.arg_true()[0]) if is_bad.any() else None


def _located(table: Table, rows: Integers) -> str:
    return table.locate(int(rows[0]))


def _refuse(table: Table, rows: Integers, column: str, needed: str, advice: str) -> NoReturn:
    table.refuse(column, int(rows[0]), needed, advice)
