"""A table's new rows, encoded as the training rows were. Columns are matched by name."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from taut.applying.surprises import Surprise, Surprises, report
from taut.arrays import Array2D, Floats
from taut.tables.cells import READERS, Typed, as_levels, ready
from taut.tables.coded import Coded
from taut.tables.encoding import Column, Encoding
from taut.tables.matrix import (
    Entry,
    assembled,
    beside,
    entries_of,
    free_texts,
    is_dense,
    row_blocks,
)
from taut.tables.table import Table
from taut.text import quote

if TYPE_CHECKING:
    from taut.inputs.frames import Frame


def predict(encoding: Encoding, table: Frame | Table, coef: Floats) -> Floats:
    """`matrix @ coef.T`, without writing the matrix out."""
    eta, blocks = np.zeros((len(table), len(coef))), row_blocks(len(table), len(coef))
    for entry in _new_entries(encoding, table):
        at, values, codes = entry.positions, entry.values[:, None], entry.codes
        if codes is not None:
            effects = values * coef.T[at]
            for rows in blocks:
                eta[rows] += effects.take(codes[rows], axis=0)
        else:
            for rows in blocks:
                eta[rows] += values[rows] * coef.T[at if isinstance(at, int) else at[rows]]
    return eta


def encode(encoding: Encoding, table: Frame | Table) -> Array2D:
    entries, shape = list(_new_entries(encoding, table)), (len(table), encoding.size)
    numbers = assembled(entries, shape, is_dense(shape, len(entries)))
    names = [column.name for column in encoding.columns if column.kind == "text"]
    return beside(numbers, free_texts(_as_table(table, names), names)) if names else numbers


def _as_table(source: Frame | Table, names: list[str]) -> Table:
    """With at least these columns."""
    return source if isinstance(source, Table) else source.select(names).table()


def _read(columns: list[Column], source: Frame | Table) -> Iterator[Typed | Floats]:
    """An array is of numbers that neither have a gap nor had one in training."""
    plain = {c.name: c.kind for c in columns if not (c.has_value and c.missing)}
    at_hand = {} if isinstance(source, Table) else source.at_hand(plain)
    if others := [column.name for column in columns if column.name not in at_hand]:
        table = _as_table(source, others)
    for column in columns:
        if (cells := at_hand.get(column.name)) is None:
            yield ready(READERS[column.kind](table, column.name))
        else:
            yield as_levels(cells) if isinstance(cells, Coded) else cells


def _new_entries(encoding: Encoding, table: Frame | Table) -> Iterator[Entry]:
    found: Surprises = {}
    used = {s: c for c, s in zip(encoding.columns, encoding.starts, strict=False) if c.size}
    for (start, column), series in zip(used.items(), _read([*used.values()], table), strict=True):
        if isinstance(series, np.ndarray):
            yield Entry(start, series)
            continue
        entries = entries_of(column, series, start)
        yield from entries
        if surprise := _surprise(column, series, entries[0]):
            found[start] = surprise
    report(found)


def _surprise(column: Column, series: Typed, entry: Entry) -> Surprise | None:
    """Of the rows that hold a level or a gap that training never met."""
    new_gaps = 0 if column.missing else series.null_count()
    if not isinstance(series, Coded):
        return Surprise(column.name, new_gaps, None) if new_gaps else None
    # The last value is that of a gap.
    if not new_gaps and entry.values[:-1].all():
        return None
    unseen = np.flatnonzero(~entry.values.take(series.codes))
    if not len(unseen):
        return None
    cell = series[unseen[:1]].text()[0]
    return Surprise(column.name, len(unseen), "an empty cell" if cell is None else quote(cell))
