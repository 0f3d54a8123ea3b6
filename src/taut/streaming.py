"""`training.prepare` for rows that are not in memory. The same checks run on each shard."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from taut.arrays import Floats, Integers
from taut.columns import Columns
from taut.engine import computing
from taut.errors import InputError
from taut.features.allowance import allowance
from taut.inputs.aligning import aligned
from taut.inputs.finite import require_finite_cells
from taut.inputs.gaps import Kept
from taut.inputs.matrix import require_cells, require_target
from taut.inputs.rows import Inputs
from taut.inputs.targets import Outputs, target_name
from taut.keywords import in_keywords
from taut.parameters import Task
from taut.row_values import as_opened, groups_of, outputs_of, require_no_names, weights_of
from taut.scanned import computed
from taut.settings import Settings
from taut.shards.opened import SHARD_SHARE, WHOLE_SHARE, Opened, Scanned
from taut.shards.values import ShardedRows
from taut.training import Given, Training, for_the_engine, has_reference_levels, prepare

# A fit holds a dozen numbers for each output of a row. One number for each may take this share of
# the budget in a shard, and the second in rows that are read whole.
_OUTPUTS_SHARE, _WHOLE_OUTPUTS_SHARE = 1 / 128, 1 / 16
# A fit in memory takes about three times the room of its sparse features.
_FEATURES_SHARE = 1 / 4


class _Labelled(NamedTuple):
    """Shards with their checked values for each row. Nothing has been learnt from X yet."""

    X: Any
    outputs: Outputs
    weights: Floats | None
    offset: Floats | None
    groups: Any
    kept: Kept | None


@contextmanager
def streamed(
    task: Task, settings: Settings, scanned: Scanned, given: Given, may_load: bool
) -> Iterator[Training]:
    """Unless it `may_load` them, even a few rows are worked on as shards."""
    with in_keywords(scanned):
        finer = None
        if may_load and (whole := scanned.whole()):
            given = Given(*map(computed, given))
            loaded = _if_it_fits(task, settings, scanned, whole, given)
            if isinstance(loaded, Training):
                yield loaded
                return
            finer, whole = loaded, None
        shards = partial(_in_shards, task, settings.loss, given, scanned)
        with computing(settings), ExitStack() as stack:
            opened, rows = stack.enter_context(shards(finer))
            # Only now are the classes known.
            if finer := _recut(scanned, opened.edges, len(rows.outputs.values), 2 * _OUTPUTS_SHARE):
                stack.close()
                opened, rows = stack.enter_context(shards(finer))
            yield _training(settings, opened, rows)


def _has_cells(opened: Opened) -> bool:
    """Whether y may be among them."""
    return opened.columns is not None or opened.labels is not None


def _if_it_fits(
    task: Task, settings: Settings, scanned: Scanned, whole: Opened, given: Given
) -> Training | Scanned:
    """Few rows can still have too many classes or features, and must then be cut after all."""
    classes = _classes_seen(whole, given.y) if task == "classification" else 1
    finer = _recut(scanned, whole.edges, classes, _WHOLE_OUTPUTS_SHARE)
    if finer is not None:
        return finer
    if settings.features is None or not (finer := scanned.recut(round(WHOLE_SHARE / SHARD_SHARE))):
        return _in_memory(task, settings, whole, given)
    with allowance(_FEATURES_SHARE * scanned.memory):
        return _in_memory(task, settings, whole, given)
    return finer


def _in_memory(task: Task, settings: Settings, whole: Opened, given: Given) -> Training:
    if _has_cells(whole):
        from taut.streamed_tables import in_memory

        return in_memory(task, settings, whole, given)
    return prepare(task, settings, whole.rows, given)


def _classes_seen(whole: Opened, y: Any) -> int:
    """In a sample of y, which is still unchecked."""
    if y is None and whole.labels is not None:
        y = whole.labels.column(whole.labels.columns[0])
    elif isinstance(y, str) and y in (whole.columns or ()):
        y = whole.rows.column(y)
    try:
        return len({str(label) for part in (y[:2000], y[:: len(y) // 2000 + 1]) for label in part})
    except TypeError, LookupError:
        return 1


def _recut(scanned: Scanned, edges: Integers, outputs: int, share: float) -> Scanned | None:
    """In smaller shards, if these have too many rows for so many outputs."""
    each = 8.0 * outputs / scanned.memory
    if outputs <= 2 or each * np.diff(edges).max() <= share:
        return None
    return scanned.recut(math.ceil(each * edges[-1] / _OUTPUTS_SHARE))


@contextmanager
def _in_shards(
    task: Task, loss: str, given: Given, scanned: Scanned, finer: Scanned | None
) -> Iterator[tuple[Opened, _Labelled]]:
    with (finer or scanned).opened() as opened:
        opened.rows.runner.edges = opened.edges
        if finer:
            # Its own budget served only to size the shards.
            opened.rows.runner.memory = scanned.memory
        require_cells((int(opened.edges[-1]), opened.width))
        yield opened, _labelled(task, loss, opened, given)


def _labelled(task: Task, loss: str, opened: Opened, given: Given) -> _Labelled:
    X = ShardedRows(opened.rows, opened.edges, opened.width, opened.locate, opened.holds_text)
    offset_kind = given.offset if isinstance(given.offset, str) else given.offset is not None
    if _has_cells(opened):
        from taut.streamed_tables import in_shards

        X, own, name, kept = in_shards(task, loss, opened, X, given)
    else:
        require_no_names(given)
        require_target(given.y)
        own = Given(*(aligned(v, X, name) for name, v in zip(given._fields, given, strict=True)))
        name, kept = target_name(given.y), None
    weights = weights_of(own.sample_weight, X)
    outputs, offset = outputs_of(task, loss, own, X, weights, name)
    outputs = replace(outputs, target=replace(outputs.target, offset=offset_kind))
    return _Labelled(X, outputs, weights, offset, own.groups, kept)


def _training(settings: Settings, opened: Opened, rows: _Labelled) -> Training:
    X, outputs, weights, offset, groups, kept = rows
    if opened.columns is not None:
        inputs = Inputs.of(X, weights, settings.features, has_reference_levels(settings))
    else:
        if settings.features is not None:
            require_finite_cells(X)
        elif opened.holds_text:
            raise InputError("X holds text. Give it features=taut.Ngrams().")
        inputs = Inputs(X, Columns(opened.width, is_text=opened.holds_text), settings.features)
    data = for_the_engine(settings, inputs, outputs, weights, offset, groups_of(groups))
    return as_opened(data, opened, kept)
