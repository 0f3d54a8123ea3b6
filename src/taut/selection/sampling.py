"""Predictions on a sample of the rows, held out where the folds allow, for diagnostics."""

from collections.abc import Sequence

import numpy as np

from taut import parallel
from taut.arrays import Floats, Integers
from taut.matrices.base import BLOCK_ENTRIES, Selection, cut
from taut.problem import Problem
from taut.records import Sample
from taut.selection.folds import Fold, weights_of

_MOST_ROWS = 20_000


def training_sample(problem: Problem, columns: Selection, raw: Floats) -> Sample:
    rows = _some(problem.data.weighted_rows, _MOST_ROWS)
    return Sample(rows, _predict(problem, rows, columns, raw), held_out=False)


def held_out_sample(problem: Problem, folds: Sequence[Fold], index: int) -> Sample | None:
    """At the alpha with this index. None if the folds' models were too large to keep."""
    outputs = len(problem.data.targets)
    # A fold that lacks a class has no prediction for it.
    whole = [fold for fold in folds if fold.models and len(fold.models[index][1]) == outputs]
    if len(whole) < len(folds) - 1 or not whole:
        return None
    parts, etas = [], []
    for fold in whole:
        train, test = fold.split
        parts.append(_some(test[problem.data.weights[test] > 0], max(_MOST_ROWS // len(whole), 1)))
        own = problem.as_learnt_from(weights_of(problem, train)) if problem.relearn else problem
        etas.append(_predict(own, parts[-1], *fold.models[index]))
    return Sample(np.concatenate(parts), np.hstack(etas), held_out=True)


def _some(rows: Integers, most: int) -> Integers:
    """Drawn at random, as even spacing would fall in step with rows that come in cycles."""
    if len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False, shuffle=False))


def _predict(problem: Problem, rows: Integers, columns: Selection, raw: Floats) -> Floats:
    matrix = problem.data.matrix
    pieces = 1 if matrix.is_sparse else len(rows) * raw.shape[-1] // BLOCK_ENTRIES
    etas = parallel.each(
        lambda span: problem.data.predict_rows(rows[span], columns, raw), cut(len(rows), pieces)
    )
    return np.hstack(etas) + problem.target_origin[:, None]
