"""The target, weights and the like of a scanned table or libsvm file, from among its cells."""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from taut.arrays import Booleans, Integers
from taut.inputs.aligning import aligned
from taut.inputs.gaps import Kept, NoTargetError, split_at_gaps, without_gaps
from taut.inputs.matrix import require_cells, require_target
from taut.inputs.targets import target_name
from taut.parameters import Task
from taut.row_values import as_opened, require_no_names
from taut.settings import Settings
from taut.shards.opened import Opened
from taut.shards.values import ShardedRows, Shards, mapped
from taut.tables import roles
from taut.tables.sharded import AnyTable, ShardedTable, edges_of, only, read_column
from taut.tables.table import Table, require_columns
from taut.tables.targets import read_target, require_in_range
from taut.training import Given, Training, prepare


def in_memory(task: Task, settings: Settings, opened: Opened, given: Given) -> Training:
    X = opened.rows
    if opened.columns is not None:
        # `prepare` takes the offset by name, so that the model remembers it.
        names = {name for name in given if isinstance(name, str)}
        names -= {given.offset} if isinstance(given.offset, str) else set()
        own = _read(task, settings.loss, X, given)._replace(offset=given.offset)
        return prepare(task, settings, X.select([c for c in X.columns if c not in names]), own)
    given = _with_labels(task, settings.loss, opened, given)
    name, (y, kept) = target_name(given.y), without_gaps(given.y, X.shape[0])
    if kept:
        X, given = X[kept.rows], Given(y, *map(kept.of, given[1:], given._fields[1:], strict=True))
    data = prepare(task, settings, X, given)
    outputs = replace(data.outputs, target=replace(data.outputs.target, name=name))
    return as_opened(replace(data, outputs=outputs), opened, kept)


def in_shards(
    task: Task, loss: str, opened: Opened, X: Any, given: Given
) -> tuple[Any, Given, str | None, Kept | None]:
    """The rows that have a target, their values cut alike, its name, and which they are."""
    if opened.columns is None:
        given = _with_labels(task, loss, opened, given)
    else:
        names, table = [name for name in given if isinstance(name, str)], opened.rows
        if not isinstance(table, ShardedTable):
            labels = given.groups, given.y if task == "classification" else None
            as_written = [name for name in labels if isinstance(name, str)]
            table = ShardedTable(table, opened.edges, opened.columns, as_written)
        given = _read(task, loss, table, given)
        X = table.select([column for column in table.columns if column not in names])
        require_cells((len(X), len(X.columns)))
    X, own, kept = _with_a_target(X, given)
    return X, own, target_name(given.y), kept


def _target(task: Task, loss: str, table: AnyTable, name: str) -> Any:
    _, y = read_target(table, name, task)
    if task == "regression":
        require_in_range(table, name, y, loss)
    return y


def _with_labels(task: Task, loss: str, opened: Opened, given: Given) -> Given:
    require_no_names(given)
    if given.y is not None:
        return given
    labels = roles.label_table(opened)
    y = _target(task, loss, labels, labels.columns[0])
    roles.require_labels(labels, mapped(roles.has_target, y))
    return given._replace(y=roles.named(y, ""))


def _read(task: Task, loss: str, table: AnyTable, given: Given) -> Given:
    """With the columns in place of their names. Only a file's cells need to be made sense of."""
    y = given.y
    require_target(y)
    require_columns([name for name in given if isinstance(name, str)], table.columns, table.name)
    present: Any = False
    if isinstance(y, str) and table.is_file:
        y = roles.named(_target(task, loss, table, y), y)
        present = mapped(roles.has_target, y)
    elif isinstance(y, str):
        y = roles.named(mapped(Table.column, table, y), y)

    def read(values: Any, reader: Callable[[AnyTable, str, Any], Any]) -> Any:
        if not isinstance(values, str):
            return values
        if table.is_file:
            return reader(table, values, present)
        if reader is roles.read_groups:
            return mapped(Table.column, table, values)
        return read_column(table, values, "number")

    readers = roles.read_weights, roles.read_offsets, roles.read_groups
    return Given(y, *map(read, given[1:], readers, strict=True))


def _with_a_target(X: Any, given: Given) -> tuple[Any, Given, Kept | None]:
    """The rows that have one, and their values, cut alike."""
    own = Given(
        None, *(aligned(v, X, n) for n, v in zip(given._fields[1:], given[1:], strict=True))
    )
    y = aligned(given.y, X, "y", may_have_gaps=True)
    split = mapped(_split_at_gaps, y).kept(9.0 * X.edges[-1])
    y, present = mapped(itemgetter(0), split), mapped(itemgetter(1), split)
    edges = edges_of(present)
    if edges[-1] == X.edges[-1]:
        return X, own._replace(y=y), None
    if not edges[-1]:
        raise NoTargetError
    places = zip(X.edges, mapped(np.flatnonzero, present).each(), strict=False)
    rows = np.concatenate([start + some for start, some in places if some is not None])
    kept = Kept(rows, int(X.edges[-1]))
    X = _only(X, present, edges, kept)
    X.runner.edges = edges
    others = (None if values is None else mapped(only, values, present) for values in own[1:])
    return X, Given(y, *others), kept


def _split_at_gaps(y: Any) -> tuple[Any, Booleans]:
    values, present = split_at_gaps(y, len(y))
    return np.asarray(values) if present.any() else None, present


def _only(X: Any, present: Shards, edges: Integers, kept: Kept) -> Any:
    if isinstance(X, ShardedTable):
        return X.where(present, edges)
    locate = X.locate and (lambda row: X.locate(int(kept.rows[row])))
    return ShardedRows(mapped(_only_examples, X, present).kept(), edges, X.shape[1], locate)


def _only_examples(X: Any, present: Booleans) -> Any:
    if (some := only(X, present)) is not None:
        some.has_canonical_format = X.has_canonical_format
    return some
