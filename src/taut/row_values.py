"""What is given for each row beside a sharded X: cut as X is, and checked on each shard."""

from collections.abc import Callable
from dataclasses import replace
from operator import getitem, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats, Integers
from taut.inputs.gaps import Kept
from taut.inputs.labels import encode
from taut.inputs.matrix import not_a_table
from taut.inputs.numbers import checked_weights, rows_from, with_a_sum
from taut.inputs.targets import (
    Outputs,
    Target,
    as_offset,
    class_codes,
    indicated,
    numeric_outputs,
    require_few_classes,
    require_in_range,
)
from taut.parameters import Task
from taut.shards.opened import Opened
from taut.shards.values import RowValues, Rowwise, Shards, gathered, mapped
from taut.training import Given, Training


def require_no_names(given: Given) -> None:
    for name, values in zip(given._fields, given, strict=True):
        if isinstance(values, str):
            raise not_a_table(name, values)


def _checked(check: Callable[..., Any], values: Shards, X: Rowwise, *options: Any) -> Shards:
    """`check(values, rows, *options)` on each shard, once. Errors count rows as X does."""
    spans = X.runner.given(list(zip(X.edges.tolist(), np.diff(X.edges).tolist(), strict=False)))
    made: Shards = mapped(_check_a_shard, check, values, spans, *options)
    return made.kept()


def _check_a_shard(
    check: Callable[..., Any], values: Any, span: tuple[int, int], *options: Any
) -> Any:
    with rows_from(span[0]):
        return check(values, span[1], *options)


def weights_of(values: Shards | None, X: Rowwise) -> Any:
    if values is None:
        return None
    weights: Any = RowValues(_checked(checked_weights, values, X), X.edges, np.ones(1))
    return with_a_sum(weights)


def groups_of(values: Shards | None) -> NDArray[Any] | None:
    """Folds are dealt from every row's group, in this process."""
    return None if values is None else np.concatenate(gathered(np.asarray, values))


def outputs_of(
    task: Task, loss: str, own: Given, X: Rowwise, weights: Floats | None, name: str | None
) -> tuple[Outputs, Any]:
    """And the offset, from `aligned` values."""
    if task == "regression":
        checked = _checked(_numbers, own.y, X, loss)
        is_vector, count = gathered(_kind_of, checked)[0]
        values: Any = RowValues(mapped(getitem, checked, 1), X.edges, np.ones((count, 1)))
        outputs = Outputs(Target(name, is_vector=is_vector), values)
    else:
        outputs = indicated(*_classes(_checked(class_codes, own.y, X), X), weights, loss, name)
    count, offset = len(outputs.values), None
    if own.offset is not None:
        offset = RowValues(_checked(as_offset, own.offset, X, count), X.edges, np.zeros((count, 1)))
        # A fault in it should not wait for the first pass.
        offset.max()
    return outputs, offset


def as_opened(data: Training, opened: Opened, kept: Kept | None) -> Training:
    """With a libsvm file's first index, and the rows that were `kept` for having a target."""
    columns = replace(data.columns, index_base=opened.index_base)
    left_out = kept.total - len(kept.rows) if kept else 0
    return replace(data, columns=columns, kept=kept, left_out=left_out)


def _numbers(y: Any, rows: int, loss: str) -> tuple[bool, Floats]:
    outputs = numeric_outputs(y, rows)
    require_in_range(outputs, loss)
    return outputs.target.is_vector, outputs.values


def _kind_of(checked: tuple[bool, Floats]) -> tuple[bool, int]:
    return checked[0], len(checked[1])


def _classes(coded: Shards, X: Rowwise) -> tuple[NDArray[Any], Any]:
    """All shards' labels, and each row's place among them."""
    classes = None
    for own in mapped(itemgetter(0), coded).each():
        if own is not None:
            classes = encode(own if classes is None else np.concatenate([classes, own]), "y")[0]
            require_few_classes(len(classes), int(X.edges[-1]))
    assert classes is not None
    classes = class_codes(classes, len(classes))[0]
    codes = mapped(_among, coded, classes.tolist()).kept()
    return classes, RowValues(codes, X.edges, np.zeros(1, np.intp))


def _among(coded: tuple[NDArray[Any], Integers], classes: list[Any]) -> Integers:
    places = {label: place for place, label in enumerate(classes)}
    own = [places[label] for label in coded[0].tolist()]
    return np.array(own, np.min_scalar_type(len(classes))).take(coded[1])
