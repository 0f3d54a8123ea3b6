"""From the files of `taut fit` to what the one `fit` takes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from taut import fitting
from taut.cli.column_options import split_names
from taut.cli.messages import note
from taut.cli.request import Request
from taut.cli.sources import Roles, Source
from taut.empty_columns import fit_filled_columns
from taut.errors import InputError
from taut.inputs.numbers import as_weights
from taut.model import Model
from taut.parameters import Parameters, Task
from taut.progress import progress_bar
from taut.reading.libsvm_detection import require_no_options
from taut.shards.opened import Opened
from taut.shards.values import Shards, gathered, mapped
from taut.tables.roles import (
    has_target,
    label_table,
    named,
    read_groups,
    read_offsets,
    read_weights,
    require_labels,
)
from taut.tables.sharded import AnyTable, Reopened, ShardedTable, edges_of, only
from taut.tables.table import require_columns
from taut.text import listing, quote


def fit_files(source: Source, roles: Roles, request: Request) -> Model:
    """The steps are the same for rows in memory and for shards, which a checkpoint needs."""
    in_shards = source.is_streamed or request.checkpoint is not None
    with progress_bar(in_shards):
        if source.is_libsvm():
            _require_no_roles(roles)
            least_width = math.prod(request.features.image_shape or [0])
            with _examples(source, in_shards, least_width) as examples:
                return _fit_libsvm(examples, request)
        listed = [n for n in (*roles.dropped, *roles.categorical, *roles.text) if "," not in n]
        with _table(source, in_shards, [*roles.special, *listed]) as table:
            return _fit_table(table, roles, request)


@contextmanager
def _table(source: Source, in_shards: bool, expected: Sequence[str]) -> Iterator[AnyTable]:
    if not in_shards:
        yield source.table(expected)
        return
    with source.opened(expected) as opened:
        if opened.columns is None:
            raise InputError(
                f"{source.files[0]} is a NumPy array, which has no column to predict. Fit it in "
                "Python, by taut.scan, or save the table as CSV or Parquet."
            )
        yield ShardedTable(opened.rows, opened.edges, opened.columns, as_written=expected)


@contextmanager
def _examples(source: Source, in_shards: bool, least_width: int) -> Iterator[Opened]:
    """`least_width` allows for last pixels that are zero in every image, and so never named."""
    if not in_shards:
        yield source.examples(least_width=least_width)
        return
    require_no_options(source.options)
    with source.opened(least_width=least_width) as opened:
        yield opened


def _fit_table(table: AnyTable, roles: Roles, request: Request) -> Model:
    special = roles.special
    if roles.target is None:
        raise InputError(
            f"Name the column to predict with --target. {table.name} has {listing(table.columns)}."
        )
    known = set(table.columns)
    dropped, categorical = split_names(roles.dropped, known), split_names(roles.categorical, known)
    texts = list(dict.fromkeys(split_names(roles.text, known)))
    require_columns([*special, *dropped, *categorical, *texts], table.columns, table.name)
    if roles.target in (roles.weight, roles.offset, roles.group, *dropped):
        raise InputError(
            f"Column {quote(roles.target)} is the target, so it cannot also be given to "
            "--drop, --weight, --offset or --group."
        )
    others = {*special, *dropped}
    for name in texts:
        if name in others or name in categorical:
            raise InputError(
                f"Column {quote(name)} is given to --text, so it cannot also be given to --target, "
                "--drop, --categorical, --weight, --offset or --group."
            )
    inputs = [name for name in table.columns if name not in others]
    if not inputs:
        raise InputError(f"{table.name} has no column left to predict {quote(roles.target)} from.")

    table = table.declaring(frozenset(categorical))
    task, y = request.target(table, roles.target)
    present = mapped(has_target, y)
    weights = None if roles.weight is None else read_weights(table, roles.weight, present)
    groups = None if roles.group is None else read_groups(table, roles.group, present)
    X = table.select(inputs)
    parameters = _table_parameters(request, task, X, present, weights, texts)
    parameters = request.columns.for_table(parameters, inputs)
    if roles.offset is not None:
        read_offsets(table, roles.offset, present)
        # The fit takes the column by name, so that the model remembers it.
        X = table.select([*inputs, roles.offset])
    rows = Reopened(X.as_opened()) if isinstance(X, ShardedTable) else X
    given = named(y, roles.target), weights, groups, roles.offset
    return fitting.fit(task, parameters, rows, *given, request.robust, request.checkpoint)


def _table_parameters(
    request: Request, task: Task, X: AnyTable, present: Any, weights: Any, texts: list[str]
) -> Parameters:
    """The features are settled on the rows that the fit will keep."""
    if request.features.of_numbers() is None and not texts:
        return request.parameters(task)
    if not any(gathered(np.any, present)):
        return request.parameters(task)  # The fit says what is wrong.
    X = X.where(present, edges_of(present)) if isinstance(X, ShardedTable) else only(X, present)
    if weights is not None:
        weights = mapped(np.asarray, mapped(only, weights, present))
        weights = weights if isinstance(weights, Shards) else as_weights(weights, len(X))
    parameters = request.parameters(task, request.features.of_table(X, texts, weights))
    request.features.require_savable(parameters.settings(task), X, weights)
    return parameters


def _require_no_roles(roles: Roles) -> None:
    if any((roles.weight, roles.offset, roles.group, roles.dropped, roles.categorical, roles.text)):
        raise InputError(
            "A libsvm file has no named columns, so --drop, --categorical, --text, --weight, "
            "--offset and --group do not apply to it."
        )
    if roles.target is not None:
        note("--target is not needed: a libsvm file's target is the first number of each line.")


def _fit_libsvm(examples: Opened, request: Request) -> Model:
    labels = label_table(examples)
    task, y = request.target(labels, labels.columns[0])
    present = mapped(has_target, y)
    require_labels(labels, present)
    labelled = mapped(only, examples.rows, present)
    parameters = request.parameters(task, request.features.of_numbers())
    request.features.require_savable(parameters.settings(task), labelled, None)
    assert examples.index_base is not None
    parameters = request.columns.for_libsvm(parameters, examples.index_base, examples.width)

    def fit(parameters: Parameters, X: Any, width: int) -> Model:
        rows = Reopened(replace(examples, rows=X, width=width))
        given = named(y, ""), None, None, None
        return fitting.fit(task, parameters, rows, *given, request.robust, request.checkpoint)

    return fit_filled_columns(fit, parameters, examples.rows, examples.width)
