"""The user's X, y and weights, checked and made into what the engine fits."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from taut.arrays import Array2D, Floats, Integers
from taut.columns import Columns
from taut.engine import computing
from taut.errors import InputError
from taut.inputs.gaps import Kept, without_gaps
from taut.inputs.matrix import as_tabular, resolve_offset, resolve_target
from taut.inputs.numbers import as_weights
from taut.inputs.rows import Inputs, given_rows
from taut.inputs.targets import (
    Outputs,
    as_offset,
    class_outputs,
    known_class_outputs,
    numeric_outputs,
    require_in_range,
    target_name,
)
from taut.parameters import Task
from taut.per_column import per_column
from taut.problem import Derived
from taut.settings import Settings
from taut.shards.values import copies
from taut.text import count, listing

if TYPE_CHECKING:
    from taut.embedding import Embedded
    from taut.model import Model


class Given(NamedTuple):
    """What the user gave for each row, beside X. For a table, each may be a column's name."""

    y: Any
    sample_weight: Any = None
    offset: Any = None
    groups: Any = None


@dataclass(frozen=True)
class Training:
    """`settings` has any choice settled that had to precede an embedding.

    `groups` are still labels. `left_out` counts the rows that had no target.
    """

    X: Array2D
    columns: Columns
    derived: Derived | None
    settings: Settings
    outputs: Outputs
    weights: Floats | None
    kept: Kept | None
    offset: Floats | None
    groups: Any = None
    left_out: int = 0
    embedded: Embedded | None = None


def prepare(
    task: Task,
    settings: Settings,
    X: Any,
    given: Given,
    like: Model | None = None,
    classes: Any = None,
) -> Training:
    """A later batch is encoded `like` an earlier model's rows. `classes` may exceed those in y."""
    y, sample_weight, offset, groups = given
    if offset is None and like and isinstance(like.target.offset, str):
        offset = like.target.offset
    name, kept, dropped = (
        target_name(y),
        None,
        [v for v in given._replace(offset=offset) if isinstance(v, str)],
    )
    offset_kind = offset if isinstance(offset, str) else offset is not None
    y, offset = resolve_target(X, y), resolve_offset(X, offset)
    sample_weight = resolve_offset(X, sample_weight, "sample_weight")
    groups = resolve_target(X, groups, "groups") if isinstance(groups, str) else groups
    X = given_rows(X, like.columns.features if like else settings.features, dropped)
    if (table := as_tabular(X)) is not None:
        y, kept = without_gaps(y, len(table))
        if kept:
            X, sample_weight = table.take(kept.rows), kept.of(sample_weight, "sample_weight")
            offset, groups = kept.of(offset, "offset"), kept.of(groups, "groups")
    rows = X.shape[0] if table is None else len(X)
    left_out = kept.total - rows if kept else 0

    weights = as_weights(sample_weight, rows)
    if task == "regression":
        outputs = numeric_outputs(y, rows, name)
        require_in_range(outputs, settings.loss)
    elif like or classes is not None:
        known = like.target.classes if like and classes is None else classes
        outputs = known_class_outputs(y, rows, known, settings.loss, name)
    else:
        outputs = class_outputs(y, rows, weights, settings.loss, name)
    if offset is not None:
        outputs = replace(outputs, target=replace(outputs.target, offset=offset_kind))
        offset = as_offset(offset, rows, len(outputs.values))
    if like:
        _require_same_target(outputs, like)
        outputs = replace(outputs, target=like.target)
        X, columns, derived = _as_before(X, like, settings)
        settings = replace(settings, per_column=per_column(settings, columns))
        return Training(
            X, columns, derived, settings, outputs, weights, kept, offset, None, left_out
        )
    inputs = Inputs.of(X, weights, settings.features, has_reference_levels(settings))
    data = for_the_engine(settings, inputs, outputs, weights, offset, groups)
    return replace(data, kept=kept, left_out=left_out) if kept else data


def has_reference_levels(settings: Settings) -> bool:
    return bool(settings.alpha == 0 and settings.fit_intercept)


def for_the_engine(
    settings: Settings,
    inputs: Inputs,
    outputs: Outputs,
    weights: Floats | None,
    offset: Floats | None,
    groups: Any,
) -> Training:
    derived = _of_a_table(inputs, weights)
    plain = Training(
        inputs.source, inputs.columns, derived, settings, outputs, weights, None, offset, groups
    )
    data = plain if settings.features is None else _embedded(plain, inputs)
    columns = (
        replace(data.columns, features=data.embedded.features) if data.embedded else data.columns
    )
    each = per_column(settings, columns)
    if all(values is None for values in vars(each).values()):
        # New settings are checked anew.
        return data
    return replace(data, settings=replace(data.settings, per_column=each))


def _of_a_table(inputs: Inputs, weights: Floats | None) -> Derived | None:
    own, refilled = inputs.own_scale, inputs.refilled

    def relearn(rows: Integers) -> tuple[Array2D, Derived]:
        assert refilled is not None
        counts = copies(rows, inputs.source.shape[0])
        return refilled(counts * (1.0 if weights is None else weights)), Derived(own, None)

    return None if own is False else Derived(own, relearn if refilled else None)


def _embedded(plain: Training, inputs: Inputs) -> Training:
    from taut.embedding import embed
    from taut.features.by_column import resolved

    settings, columns = plain.settings, plain.columns
    context = replace(
        inputs.context(plain.weights, settings.standardize),
        seed=(settings.seed,),
        fit_intercept=settings.fit_intercept,
        is_smooth=settings.is_ridge,
    )
    settings = replace(settings, standardize=context.standardize)
    embedding, outputs = (
        resolved(inputs.features, columns.width, columns.encoding),
        len(plain.outputs.values),
    )
    with computing(settings):
        whole, derived = embed(
            embedding, inputs.source, inputs.refilled, context, settings, outputs
        )
    return replace(plain, X=whole.X, derived=derived, settings=settings, embedded=whole)


def _as_before(X: Any, like: Model, settings: Settings) -> tuple[Array2D, Columns, Derived | None]:
    columns, source = like.columns, like.columns.source(X, like.name)
    if columns.features is None:
        encoding = columns.encoding
        return source, columns, Derived(encoding.is_indicator, None) if encoding else None
    from taut.embedding import extended

    with computing(settings):
        features, made = extended(columns.features, source)
    derived = Derived(features.map.own_scale(features.positions()), None)
    return made, replace(columns, features=features), derived


def _require_same_target(outputs: Outputs, like: Model) -> None:
    old, new = like.target.classes, outputs.target.classes
    if old is not None and new is not None and old.tolist() != new.tolist():
        raise InputError(
            f"classes must stay {listing(old.tolist())}, as in the first call; got "
            f"{listing(new.tolist())}. To change them, fit a new model."
        )
    if len(outputs.values) != len(like.fit.coef):
        raise InputError(
            f"y has {count(len(outputs.values), 'target')}, but the model has {len(like.fit.coef)}."
        )


def require_start(settings: Settings, outputs: int, width: int) -> None:
    start = settings.method.start if settings.method else None
    if start is not None and np.atleast_2d(start).shape != (outputs, width):
        raise InputError(
            f"start must be shaped as coef_, {(outputs, width) if outputs > 1 else (width,)}, with "
            f"no intercept; got shape {start.shape}."
        )
