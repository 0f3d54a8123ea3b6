"""Numbers and dates that one shard might read otherwise than the whole column does.

Whether 1,234 is over a thousand, or 03/04/2024 is in March, depends on the column's other cells.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from taut.applying.batches import Batch
from taut.model import Model
from taut.shards.values import Shards, gathered, mapped
from taut.tables import cells, date_text
from taut.tables.census import Merger, census_of
from taut.tables.encoding import Kind
from taut.tables.readings import Reading, reading_of, thinned
from taut.tables.table import Table
from taut.tables.text_column import TextColumn, plain_numbers


class Quantity(NamedTuple):
    """A column of the table in one `field` of each batch."""

    field: str
    name: str
    kind: Kind


type Readings = dict[Quantity, Reading]


def quantities(model: Model, batch: Batch) -> list[Quantity]:
    """The columns whose cells the model takes for numbers or dates."""
    classes, encoding = model.target.classes, model.columns.encoding
    holds_numbers = {
        "y": classes is None or classes.dtype.kind in "iuf",
        "X": encoding is None and not model.columns.is_text,
        "offset": True,
        "weights": True,
    }
    found = [
        Quantity(field, name, "number")
        for field, wanted in holds_numbers.items()
        if wanted and isinstance(table := getattr(batch, field), Table)
        for name in table.columns
    ]
    if encoding and isinstance(batch.X, Table):
        present = set(batch.X.columns)
        columns = (c for c in encoding.columns if c.kind in ("number", "date"))
        found += [Quantity("X", c.name, c.kind) for c in columns if c.name in present]
    return found


def unsettled(model: Model, batches: Shards) -> list[Quantity]:
    """Those that some shard does not spell plainly. Finding them takes a pass."""
    found = gathered(_not_plain, batches, model)
    return list(dict.fromkeys(column for columns in found for column in columns))


def settled(batches: Shards, columns: list[Quantity]) -> Shards:
    """With these columns converted. If there are any, this takes a pass."""
    return mapped(converted, batches, readings(batches, columns)) if columns else batches


def readings(batches: Shards, columns: list[Quantity]) -> Readings:
    mergers = {column: Merger(thinned) for column in columns}
    outlines: dict[Quantity, Table] = {}
    for found in mapped(_censuses, batches, columns).each() if columns else ():
        for column, (outline, census) in (found or {}).items():
            outlines.setdefault(column, outline)
            mergers[column].add(census)
    return {
        c: reading_of(
            outline, c.name, c.kind, mergers[c].total(), partial(_locate, batches, c.field)
        )
        for c, outline in outlines.items()
    }


def converted(batch: Batch, known: Readings) -> Batch:
    fields = batch._asdict()
    for (field, name, _), reading in known.items():
        table = fields[field]
        columns = table.frame.to_dict() | {name: reading.of(table, name)}
        fields[field] = replace(table, frame=pl.DataFrame(columns))
    return Batch(**fields)


def _not_plain(batch: Batch, model: Model) -> list[Quantity]:
    columns = quantities(model, batch)
    return [c for c in columns if not _is_plain(getattr(batch, c.field), c.name, c.kind)]


def _is_plain(table: Table, name: str, kind: Kind) -> bool:
    if table.column(name).dtype not in (pl.String, pl.Categorical, pl.Enum):
        return True
    series = cells.as_written(table, name)
    if kind == "number" and plain_numbers(table, series) is not None:
        return True
    values = TextColumn(table, name, series).values
    if values.is_empty():
        return True
    read = plain_numbers(table, values) if kind == "number" else date_text.plain(values)
    return read is not None


def _censuses(batch: Batch, columns: list[Quantity]) -> dict[Quantity, tuple[Table, pl.DataFrame]]:
    """With each, its table without the cells."""
    found = {}
    for column in columns:
        table = getattr(batch, column.field)
        census = thinned(census_of(cells.as_coded(table, column.name), batch.first))
        found[column] = replace(table, frame=pl.DataFrame(), locate=str), census
    return found


def _locate(batches: Shards, field: str, row: int) -> str:
    return str(gathered(_place, batches, field, row)[0])


def _place(batch: Batch, field: str, row: int) -> str | None:
    table: Table = getattr(batch, field)
    return table.locate(row - batch.first) if 0 <= row - batch.first < len(table) else None
