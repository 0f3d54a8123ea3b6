"""The files of `taut predict` and `taut score`, matched to a model's columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from taut.applying.batches import Batch, firsts_of, opened_for
from taut.cli.sources import Source
from taut.errors import InputError
from taut.model import Model
from taut.shards.opened import Opened
from taut.shards.values import mapped
from taut.tables.table import Table, require_columns
from taut.text import count, listing


@dataclass(frozen=True)
class Wanted:
    """The columns that options or the model name. The target is read only if `is_labelled`."""

    target: str | None
    text: str | None
    offset: str | None
    is_labelled: bool

    @property
    def needed(self) -> list[str]:
        names = self.target if self.is_labelled else None, self.offset
        return [name for name in names if name is not None]


@contextmanager
def new_rows(source: Source, model: Model, wanted: Wanted) -> Iterator[tuple[Opened, Any]]:
    """The rows and their batches: one in memory, or one for each shard."""
    with _opened(source, model, wanted) as opened:
        if opened.columns is not None:
            yield opened, mapped(_from_table, opened.rows, firsts_of(opened), model, wanted)
            return
        kind = "An .npy file" if opened.labels is None else "A libsvm file"
        if wanted.offset is not None:
            raise InputError(f"{kind} has no column of offsets. Give the model a table.")
        if wanted.is_labelled and opened.labels is None:
            raise InputError(f"{kind} has no target. Score it in Python, by taut.load.")
        labels = opened.labels if wanted.is_labelled else None
        yield opened, mapped(Batch, opened.rows, None, labels, None, firsts_of(opened))


@contextmanager
def _opened(source: Source, model: Model, wanted: Wanted) -> Iterator[Opened]:
    is_libsvm, expected = source.is_libsvm(), []
    if not is_libsvm:
        if wanted.is_labelled and wanted.target is None:
            raise InputError("This model's target had no name. Name its column with --target.")
        expected = [*_used_columns(model, wanted.text), *wanted.needed]
    keep_empty_rows = not wanted.is_labelled
    if source.is_streamed:
        with source.scan(expected) as scan, opened_for(model, scan, keep_empty_rows) as opened:
            yield opened
    elif is_libsvm:
        base = model.columns.libsvm_base(source.index_base)
        yield source.examples(index_base=base, width=model.columns.width)
    else:
        table = source.table(expected, keep_empty_rows)
        yield Opened(table, np.array([0, len(table)]), len(table.columns), tuple(table.columns))


def _from_table(table: Table, first: int, model: Model, wanted: Wanted) -> Batch:
    require_columns(wanted.needed, table.columns, table.name)
    X = _table_inputs(table, model, (wanted.target, wanted.offset), wanted.text)
    offset = None if wanted.offset is None else table.select([wanted.offset])
    y = table.select(wanted.needed[:1]) if wanted.is_labelled else None
    return Batch(X, offset, y, first=first)


def _used_columns(model: Model, text: str | None) -> list[str]:
    """`text` is the column that --text names."""
    if text is not None:
        kinds = [c.kind for c in model.columns.encoded if c.kind != "unused"]
        if not (model.columns.is_text or kinds == ["text"]):
            raise InputError("--text is for a model whose only input is one text. Leave it out.")
        return [text]
    return model.columns.used


def _table_inputs(
    table: Table, model: Model, others: Sequence[str | None], text: str | None
) -> Table:
    """The model's columns by name or, if it has no names, all but the `others` in order."""
    if text is not None:
        (name,) = model.columns.used or [text]
        return replace(table, frame=table.column(text).rename(name).to_frame())
    if model.columns.encoding:
        return table.select(model.columns.used)
    columns = [name for name in table.columns if name not in others]
    if model.columns.is_text and len(columns) != 1:
        raise InputError(
            f"The model was fitted on text without a name, and {table.name} has the columns "
            f"{listing(table.columns)}. Say which holds the text with --text."
        )
    if len(columns) != model.columns.width:
        raise InputError(
            f"The model was fitted on {count(model.columns.width, 'column')} without names, but "
            f"{table.name} has {len(columns):,}. Give it just those columns, in the same order."
        )
    return table.select(columns)
