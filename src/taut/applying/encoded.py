"""A table's new rows, encoded as the training rows were. Columns are matched by name."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from taut.applying.surprises import Surprise, Surprises, report
from taut.arrays import Array2D, Floats
from taut.tables.cells import READERS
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


def predict(encoding: Encoding, table: Table, coef: Floats) -> Floats:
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


def encode(encoding: Encoding, table: Table) -> Array2D:
    entries, shape = list(_new_entries(encoding, table)), (len(table), encoding.size)
    numbers = assembled(entries, shape, is_dense(shape, len(entries)))
    names = [column.name for column in encoding.columns if column.kind == "text"]
    return beside(numbers, free_texts(table, names)) if names else numbers


def _new_entries(encoding: Encoding, table: Table) -> Iterator[Entry]:
    found: Surprises = {}
    for column, start in zip(encoding.columns, encoding.starts, strict=False):
        if not column.size:
            continue
        series = READERS[column.kind](table, column.name).rename("cells")
        entries = entries_of(column, series, start)
        yield from entries
        if surprise := _surprise(column, series, entries[0]):
            found[start] = surprise
    report(found)


def _surprise(column: Column, series: pl.Series, entry: Entry) -> Surprise | None:
    """Of the rows that hold a level or a gap that training never met."""
    new_gaps = 0 if column.missing else series.null_count()
    if entry.codes is None:
        return Surprise(column.name, new_gaps, None) if new_gaps else None
    # The last value is that of a gap.
    if not new_gaps and entry.values[:-1].all():
        return None
    unseen = np.flatnonzero(~entry.values.take(entry.codes))
    if not len(unseen):
        return None
    cell = series[int(unseen[0])]
    return Surprise(column.name, len(unseen), "an empty cell" if cell is None else quote(cell))
