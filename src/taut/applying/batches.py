"""New rows with what goes with them: one `Batch` in memory, or one for each shard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taut.applying.surprises import Surprises, held_back, merged, report
from taut.errors import InputError
from taut.inputs.finite import require_finite_cells
from taut.inputs.matrix import require_cells
from taut.inputs.numbers import rows_from
from taut.inputs.targets import Target
from taut.keywords import in_keywords
from taut.model import Model, RowOverflowError
from taut.parameters import Parameters
from taut.shards.opened import Opened, Scanned
from taut.shards.values import Rowwise, ShardedRows, Shards, mapped


class Batch(NamedTuple):
    """`first` is its first row's place among all rows. `left_out` counts those taken out of it.

    `offset`, `y` and `weights` are each None, values, a column's name, or a `Table` of one.
    """

    X: Any
    offset: Any = None
    y: Any = None
    weights: Any = None
    first: int = 0
    left_out: int = 0


def batches_of(
    model: Model, opened: Opened, offset: Any, y: Any = None, weights: Any = None
) -> Any:
    """A libsvm file's own labels stand in for a y of None."""
    from taut.inputs.aligning import aligned

    X = Rowwise(opened.rows, opened.edges)
    offset, weights = aligned(offset, X, "offset"), aligned(weights, X, "sample_weight")
    y = aligned(y, X, "y", may_have_gaps=opened.columns is not None)
    y = opened.labels if y is None else y
    return mapped(batch_of, model.target, opened.rows, firsts_of(opened), offset, y, weights)


def firsts_of(opened: Opened) -> Any:
    rows = opened.rows
    return rows.runner.given(opened.edges[:-1].tolist()) if isinstance(rows, Shards) else 0


def batch_of(
    target: Target, X: Any, first: int, offset: Any, y: Any = None, weights: Any = None
) -> Batch:
    """With the columns of a `Table` in place of their names. A frame's y keeps its own type."""
    if not hasattr(X, "is_file"):
        return Batch(X, offset, y, weights, first)
    if offset is None and isinstance(target.offset, str):
        offset = target.offset
    offset, weights = (X.select([v]) if isinstance(v, str) else v for v in (offset, weights))
    y = X.select([y]) if X.is_file and isinstance(y, str) else y
    return Batch(X, offset, y, weights, first)


def numbers_of(values: Any, are_weights: bool = False) -> Any:
    """Of a batch's `offset` or `weights`."""
    if not hasattr(values, "is_file"):
        return values
    from taut.tables.roles import read_offsets, read_weights

    read = read_weights if are_weights else read_offsets
    return read(values, values.columns[0], True).to_numpy()


def results(function: Callable[..., Any], batches: Any, *arguments: Any) -> Iterator[Any]:
    """`function(batch, *arguments)` for each in order, and then any warning about them all."""
    made = mapped(on_a_batch, function, batches, *arguments)
    found: Surprises = {}
    for outcome in made.each() if isinstance(made, Shards) else [made]:
        if outcome is not None:
            found = merged([found, outcome[1]])
            yield outcome[0]
    report(found)


def on_a_batch(
    function: Callable[..., Any], batch: Batch, *arguments: Any
) -> tuple[Any, Surprises]:
    try:
        with rows_from(batch.first), held_back() as found:
            return function(batch, *arguments), found
    except RowOverflowError as error:
        locate = getattr(batch.X, "locate", None)
        raise RowOverflowError(batch.first + error.row, locate and locate(error.row)) from None


def lean(model: Model, with_std: bool = False) -> Model:
    """Only what prediction reads, since it may travel to workers."""
    fit = replace(
        model.fit,
        spread=np.empty(0),
        posterior=model.fit.posterior if with_std else None,
        **dict.fromkeys(("path", "curve", "history", "stream", "sample", "errors")),  # type: ignore[arg-type]
    )
    return replace(model, parameters=Parameters(loss=model.parameters.loss), fit=fit)


@contextmanager
def opened_for(model: Model, scanned: Scanned, keep_empty_rows: bool) -> Iterator[Opened]:
    """With a file read as the model needs it, and with every core at work."""
    from taut import parallel

    with (
        in_keywords(scanned),
        parallel.threads(None),
        _suited(model, scanned, keep_empty_rows).opened() as opened,
    ):
        require_cells((int(opened.edges[-1]), opened.width))
        try:
            yield opened
        except InputError as error:
            _name_the_file(error, opened)
            raise


def _name_the_file(error: InputError, opened: Opened) -> None:
    """A shard that is an array does not know where it came from."""
    if opened.locate is None or opened.columns is not None:
        return
    if isinstance(error, RowOverflowError):
        raise RowOverflowError(error.row, opened.locate(error.row)) from None
    if str(error).startswith("X["):
        require_finite_cells(ShardedRows(opened.rows, opened.edges, opened.width, opened.locate))


def _suited(model: Model, scanned: Scanned, keep_empty_rows: bool) -> Scanned:
    from taut.scanning import Scan

    if not isinstance(scanned, Scan):
        return scanned
    if scanned.kind != "libsvm":
        expected = scanned.expected or tuple(model.columns.used)
        return replace(scanned, expected=expected, keep_empty_rows=keep_empty_rows)
    base = model.columns.libsvm_base(scanned.index_base)
    return replace(scanned, index_base=base, width=model.columns.width)
