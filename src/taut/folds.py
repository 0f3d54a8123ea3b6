"""Which rows are held out together.

Folds depend on the seed and on each row's position, group and class. They never depend on the
values or storage of X, on the weights, or on how the groups are spelt.
"""

from itertools import pairwise
from typing import Any, Literal

import numpy as np

from taut.arrays import Array2D, Floats, Integers
from taut.checks import is_integer
from taut.errors import InputError
from taut.fold_checks import checked_fold_numbers, checked_pairs, require_whole_groups
from taut.inputs.gaps import Kept
from taut.inputs.labels import as_labels, encode
from taut.inputs.numbers import require_vector
from taut.inputs.targets import Outputs
from taut.matrices.base import cut
from taut.selection.folds import Split
from taut.shards.values import RowValues, is_sharded
from taut.text import printable

NEVER_HELD_OUT = -1
_TIME_FOLDS = 5
# Rows are dealt this many at a time, so that any number of them take a byte each.
_WINDOW = 1 << 20
_FIX_ALPHA = "or give alpha a number"


def group_codes(groups: Any, rows: int) -> Integers | None:
    """Each row's group, numbered in the sorted order of the labels."""
    if groups is None:
        return None
    labels = as_labels(groups, "groups")
    require_vector(labels, "groups", rows)
    return encode(labels, "groups")[1]


def make_splits(
    cv: Any,
    X: Array2D,
    outputs: Outputs,
    weights: Floats | None,
    groups: Integers | None,
    seed: Any,
    kept: Kept | None = None,
) -> list[Split] | Literal["loo"]:
    """The (train, test) rows that `cv` stands for. Given folds count all rows, `kept` or not."""
    rows = X.shape[0]
    if (rows if weights is None else (weights > 0).sum()) < 2:
        raise InputError(
            "Choosing alpha by cross-validation needs at least 2 rows with weight; got 1 sample. "
            f"Add rows, {_FIX_ALPHA}."
        )
    if isinstance(cv, str) and cv == "time":
        splits = _time_splits(rows, groups)
    elif isinstance(cv, str):
        if groups is not None:
            raise InputError("cv='loo' cannot keep groups whole. Use a number of folds.")
        return "loo"
    elif is_integer(cv):
        splits = _splits_of(assign_folds(rows, int(cv), seed, outputs.strata, groups), outputs)
    else:
        splits = _given_splits(cv, X, outputs, groups, kept)
        if groups is not None:
            require_whole_groups(splits, groups)
    splits = [_for_these_rows(split, outputs) for split in splits]
    if not any(
        _has_weight(train, weights) and _has_weight(test, weights) for train, test in splits
    ):
        raise InputError(
            "No fold has both training rows and held-out rows with a positive weight. "
            f"Use other folds, {_FIX_ALPHA}."
        )
    return splits


def _for_these_rows(split: Split, outputs: Outputs) -> Split:
    """Shards take each row's copies in place of a list of rows."""
    values: Any = outputs.values
    if not is_sharded(values) or is_sharded(*split):
        return split
    counts = (np.bincount(rows, minlength=values.shape[1]) for rows in split)
    train, test = (values.spread(own.astype(np.min_scalar_type(own.max()))) for own in counts)
    return train, test


def _time_splits(rows: int, groups: Integers | None) -> list[Split]:
    """Each of the last five sixths is tested after training on all that came before it."""
    # A cut may fall only where no group has rows on both sides.
    reached = np.arange(rows)
    if groups is not None:
        last = np.zeros(groups.max() + 1, np.intp)
        last[groups] = reached
        reached = np.maximum.accumulate(last[groups])
    allowed = np.flatnonzero(reached == np.arange(rows)) + 1
    wanted = rows - max(rows // (_TIME_FOLDS + 1), 1) * np.arange(_TIME_FOLDS + 1)
    cuts = np.unique(allowed[np.searchsorted(allowed, wanted)])
    if len(cuts) < 2:
        raise InputError(
            "cv='time' found no row before which every group has ended. Sort the rows by time, "
            "with each group's together, or leave out groups."
        )
    return [(np.arange(start), np.arange(start, stop)) for start, stop in pairwise(cuts)]


def early_stopping_split(
    share: float, outputs: Outputs, weights: Floats | None, groups: Integers | None, seed: int
) -> Split:
    """The rows to train on, and about this share of them to watch. Every class is trained on."""
    rows, parts = outputs.values.shape[1], 100
    counted = np.arange(rows) if weights is None else np.flatnonzero((weights > 0)[:])
    strata, groups = (None if v is None else v[counted] for v in (outputs.strata, groups))
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
    dealt = assign_folds(len(counted), parts, seed, strata, groups)
    # Evenly spaced among the parts, as neighbours in the deal are of one class.
    watched = np.floor((dealt + 1) * share) > np.floor(dealt * share)
    if strata is not None:
        watched &= np.isin(strata, strata[~watched])
    if not watched.any():
        raise InputError(
            f"Early stopping holds out {share:.0%} of the rows or groups, and of "
            f"{len(counted) if groups is None else groups.max() + 1:,} that is none. "
            "Add rows, or turn it off."
        )
    return _for_these_rows((counted[~watched], counted[watched]), outputs)


def assign_folds(
    rows: int, folds: int, seed: Any, strata: Integers | None, groups: Integers | None
) -> Integers:
    """A fold number for each row: shuffle, sort by class, and deal out like cards."""
    if groups is None:
        random, assigned = np.random.default_rng(seed), np.empty(rows, np.min_scalar_type(-folds))
        for turn, window in enumerate(cut(rows, -(-rows // _WINDOW))):
            keys = [] if strata is None else [strata[window]]
            assigned[window] = (
                _deal(window.stop - window.start, folds, random, keys) + turn
            ) % folds
        return assigned
    groups = _by_first_appearance(groups)
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise InputError(
            f"Cross-validation needs at least 2 groups; got 1. Leave out groups, {_FIX_ALPHA}."
        )
    # Dealing the largest groups first keeps the folds close in size.
    keys = [sizes.max() - sizes]
    if strata is not None:
        keys.append(_rarest_class(groups, len(sizes), strata[:]))
    return _deal(len(sizes), folds, seed, keys)[groups]


def _deal(items: int, folds: int, seed: Any, keys: list[Integers]) -> Integers:
    """Shuffle, sort by each key in turn, and give the folds one item at a time."""
    order = np.random.default_rng(seed).permutation(items)
    for key in keys:
        # NumPy sorts narrow integers by radix, in linear time.
        narrow = key.astype(np.min_scalar_type(key.max()))
        order = order[np.argsort(narrow[order], kind="stable")]
    assigned = np.empty(items, np.intp)
    assigned[order] = np.arange(items) % min(folds, items)
    return assigned


def _by_first_appearance(groups: Integers) -> Integers:
    first_row = np.full(groups.max() + 1, len(groups))
    np.minimum.at(first_row, groups, np.arange(len(groups)))
    return _ranks(first_row)[groups]


def _rarest_class(groups: Integers, n_groups: int, strata: Integers) -> Integers:
    """A group counts as the rarest class in it, so that rare classes reach many folds."""
    rarity = _ranks(np.bincount(strata))
    rarest = np.full(n_groups, len(rarity))
    np.minimum.at(rarest, groups, rarity[strata])
    return rarest


def _ranks(values: Integers) -> Integers:
    ranks = np.empty(len(values), np.intp)
    ranks[np.argsort(values, kind="stable")] = np.arange(len(values))
    return ranks


def _splits_of(fold_of_row: Integers, outputs: Outputs | None = None) -> list[Split]:
    folds = [fold for fold in np.unique(fold_of_row) if fold != NEVER_HELD_OUT]
    if outputs and isinstance(outputs.values, RowValues):
        spread = outputs.values.spread(fold_of_row)
        return [(spread != fold, spread == fold) for fold in folds]
    masks = (fold_of_row == fold for fold in folds)
    return [(np.flatnonzero(~held_out), np.flatnonzero(held_out)) for held_out in masks]


def _given_splits(
    cv: Any, X: Array2D, outputs: Outputs, groups: Integers | None, kept: Kept | None
) -> list[Split]:
    rows = X.shape[0]
    if hasattr(cv, "split"):
        y = outputs.values[:, :].T.squeeze() if outputs.strata is None else outputs.strata[:]
        try:
            pairs = list(cv.split(X if hasattr(X, "dtype") else np.zeros((rows, 1)), y, groups))
        except ValueError as error:
            raise InputError(f"cv could not split the rows: {printable(str(error))}") from error
        return checked_pairs(pairs, rows)
    entries = np.asarray(cv) if hasattr(cv, "__array__") else list(cv)
    if len(entries) == 0:
        raise InputError("cv holds no folds. A generator works only once: make it a list.")
    if np.iterable(entries[0]) and not isinstance(entries[0], str):
        splits = checked_pairs(entries, kept.total if kept else rows)
    else:
        numbers = checked_fold_numbers(entries, kept.total if kept else rows)
        # Lists of rows grow with the rows, and only the checks that follow need them.
        splits = _splits_of(numbers, None if kept or groups is not None else outputs)
    return [(kept.among(train), kept.among(test)) for train, test in splits] if kept else splits


def _has_weight(rows: Integers, weights: Floats | None) -> bool:
    if is_sharded(rows):
        return bool((rows if weights is None else rows * weights).any())
    return len(rows) > 0 and (weights is None or bool(weights[rows].any()))
