"""How well predictions match the targets, from a few numbers for each shard."""

from typing import Any

import numpy as np

from taut.applying.batches import Batch, batches_of, lean, numbers_of, opened_for, results
from taut.applying.settling import settled
from taut.applying.surprises import warn_of_no_offset
from taut.applying.tallies import Codes, Errors, Hits, errors_of, hits_of
from taut.arrays import Booleans, Floats
from taut.errors import InputError
from taut.inputs.gaps import NoTargetError, split_at_gaps
from taut.inputs.matrix import as_tabular, resolve_offset, resolve_target
from taut.inputs.numbers import (
    as_array,
    checked_weights,
    require_finite,
    require_length,
    rows_from,
    with_a_sum,
)
from taut.inputs.targets import class_codes, numeric_outputs
from taut.model import Model
from taut.scanned import as_scanned, computed
from taut.shards.opened import Opened
from taut.shards.values import mapped
from taut.text import count, listing, quote


def score(model: Model, X: Any, y: Any, weights: Any, offset: Any) -> float:
    """R², averaged over the targets, or accuracy."""
    warn_of_no_offset(model.target, offset)
    scanned = as_scanned(X)
    if scanned is None:
        offset, y, weights = map(computed, (offset, y, weights))
        tally, _ = tallied(model, None, Batch(X, offset, y, weights))
    else:
        with opened_for(model, scanned, keep_empty_rows=False) as opened:
            batches = batches_of(model, opened, offset, y, weights)
            tally, _ = tallied(lean(model), opened, batches)
    if tally is None:
        raise NoTargetError
    with_a_sum(np.array([tally.weight]))
    return tally.accuracy if isinstance(tally, Hits) else tally.r2


def tallied(
    model: Model, opened: Opened | None, batches: Any, with_loss: bool = False
) -> tuple[Errors | Hits | None, int]:
    """Over the rows that have a target, if any do; and how many have none."""
    kept = settled(model, opened, batches, lambda every: mapped(_labelled, every, model, with_loss))
    total, left_out = None, 0
    for tally, lacking in results(_tally, kept, model, with_loss):
        if tally is not None:
            total = tally if total is None else total + tally
        left_out += lacking
    return total, left_out


def _labelled(batch: Batch, model: Model, with_loss: bool) -> Batch:
    """Without the rows that have no target. A file's y becomes numbers, or `Codes`."""
    has_target: Booleans | None
    if hasattr(batch.y, "is_file"):
        from taut.applying.file_targets import targets_in

        y, has_target = targets_in(batch.y, model, with_loss)
    else:
        y, has_target = _from_values(batch)
    if has_target is None or has_target.all():
        return batch._replace(y=y)
    rows, X = np.flatnonzero(has_target), batch.X
    table = as_tabular(X)
    with rows_from(batch.first):
        offset = _kept(batch.offset, has_target, "offset")
        weights = _kept(batch.weights, has_target, "sample_weight")
    X = X[rows] if table is None else table.take(rows)
    return Batch(X, offset, y, weights, batch.first, len(has_target) - len(rows))


def _from_values(batch: Batch) -> tuple[Any, Booleans | None]:
    """Only a table's rows may lack a target."""
    y, table = resolve_target(batch.X, batch.y), as_tabular(batch.X)
    return (y, None) if table is None else split_at_gaps(y, len(table))


def _kept(values: Any, has_target: Booleans, name: str) -> Any:
    if values is None or np.isscalar(values):
        return values
    if hasattr(values, "is_file"):
        return values.take(np.flatnonzero(has_target))
    array = as_array(values, name)
    if array.ndim == 0:
        return array
    require_length(array, name, len(has_target))
    if array.dtype.kind in "if":
        # Checked while an error can still count the rows as the user does.
        in_place = np.where(has_target, array.T, 0).T
        if name == "offset":
            require_finite(in_place, name)
        else:
            checked_weights(in_place, len(array))
    return array[has_target]


def _tally(batch: Batch, model: Model, with_loss: bool) -> tuple[Errors | Hits | None, int]:
    if batch.left_out and not len(batch.y):
        return None, batch.left_out
    eta, weights = model.eta(batch.X, numbers_of(batch.offset)), np.ones(1)
    if batch.weights is not None:
        given = numbers_of(batch.weights, are_weights=True)
        weights = checked_weights(resolve_offset(batch.X, given, "sample_weight"), len(eta))
    weights = np.broadcast_to(weights, len(eta))
    if model.task == "classification":
        codes = batch.y if isinstance(batch.y, Codes) else _codes(model, batch.y, len(eta))
        return hits_of(model, codes, eta, weights, with_loss), batch.left_out
    return errors_of(model, _numbers(batch.y, eta), eta, weights, with_loss), batch.left_out


def _numbers(y: Any, eta: Floats) -> Floats:
    values = numeric_outputs(y, len(eta)).values
    if len(values) != eta.shape[1]:
        raise InputError(
            f"The model predicts {count(eta.shape[1], 'target')}, but y has {len(values):,}. "
            "Give y a column for each."
        )
    return values


def _codes(model: Model, y: Any, rows: int) -> Codes:
    labels, strata = class_codes(y, rows)
    classes = np.asarray(model.target.classes).tolist()
    if isinstance(labels.item(0), str) != isinstance(classes[0], str):
        raise InputError(
            f"y holds {quote(labels.item(0))}, but the classes are {listing(classes)}. Give it "
            "labels of the same type."
        )
    places = {label: place for place, label in enumerate(classes)}
    return Codes(np.array([places.get(label, -1) for label in labels.tolist()])[strata])
