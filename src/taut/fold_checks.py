"""Checks of the folds that a user gives as `cv`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from taut.arrays import Integers
from taut.errors import InputError
from taut.inputs.numbers import as_array, require_vector
from taut.selection.folds import Split
from taut.text import count, quote


def checked_fold_numbers(cv: Any, rows: int) -> Integers:
    numbers = as_array(cv, "cv")
    require_vector(numbers, "cv", rows)
    if numbers.dtype.kind not in "biuf":
        raise InputError(
            f"cv must hold a whole number for each row, but cv[0] is {quote(numbers.item(0))}. "
            "To keep labelled rows together, pass the labels as groups."
        )
    with np.errstate(invalid="ignore"):
        folds = numbers.astype(np.intp)
    if (folds != numbers).any():
        first = int((folds != numbers).argmax())
        raise InputError(f"cv must hold whole numbers, but cv[{first}] is {numbers[first]}.")
    return folds


def checked_pairs(pairs: Iterable[Any], rows: int) -> list[Split]:
    splits = []
    for number, pair in enumerate(pairs):
        try:
            train, test = pair
        except TypeError, ValueError:
            raise InputError(
                f"cv[{number}] must be a (train, test) pair of row numbers; got {quote(pair)}."
            ) from None
        train = _checked_rows(train, f"The training rows of cv[{number}]", rows)
        test = _checked_rows(test, f"The test rows of cv[{number}]", rows)
        shared = _first_shared(train, test, rows)
        if shared is not None:
            raise InputError(
                f"cv[{number}] both trains and tests on row {shared}. A held-out row must be "
                "left out of training."
            )
        splits.append((train, test))
    return splits


def _checked_rows(given: Any, name: str, rows: int) -> Integers:
    positions = as_array(given, name)
    if positions.dtype == bool and positions.shape == (rows,):
        return np.flatnonzero(positions)
    if positions.ndim != 1 or (len(positions) and positions.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a list of row numbers; got {quote(given)}.")
    outside = (positions < 0) | (positions >= rows)
    if outside.any():
        raise InputError(
            f"{name} include {positions[outside.argmax()]}, but X has {count(rows, 'row')}, "
            "numbered from 0."
        )
    return positions.astype(np.intp)


def require_whole_groups(splits: list[Split], groups: Integers) -> None:
    for number, (train, test) in enumerate(splits):
        shared = _first_shared(groups[train], groups[test], len(groups))
        if shared is not None:
            raise InputError(
                f"Fold {number} of cv both trains and tests on the group of row "
                f"{(groups == shared).argmax()}. Use a number of folds or a splitter that keeps "
                "groups whole, or leave out groups."
            )


def _first_shared(train: Integers, test: Integers, size: int) -> int | None:
    in_training = np.zeros(size, bool)
    in_training[train] = True
    shared = test[in_training[test]]
    return int(shared[0]) if len(shared) else None
