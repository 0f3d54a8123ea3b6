"""A copy of some of very many rows, on which a first model and Hessians cost little."""

from copy import copy
from dataclasses import replace
from typing import Any, cast

import numpy as np

from taut.arrays import EVERY, Floats, Integers
from taut.matrices import as_matrix
from taut.matrices.base import Matrix
from taut.matrices.sharded import Sharded
from taut.objectives.base import Evaluation, Objective
from taut.objectives.data import Data
from taut.objectives.rows import RowObjective
from taut.shards.values import RowValues, mapped

# A Hessian from this many rows is within a few percent, so that its steps gain nearly as much.
_ROWS_PER_COLUMN, _LEAST_ROWS = 1500, 20_000
_LARGEST_SHARE = 0.2
_FIRST_ROWS_PER_COLUMN = 20


def thinned(objective: Objective, memory: float) -> RowObjective | None:
    """None if the rows are too few, or if those drawn are unlike the rest."""
    if not isinstance(objective, RowObjective) or objective.quadratic or objective.is_partial:
        return None
    data, matrix = objective.data, objective.data.matrix
    wanted = max(_ROWS_PER_COLUMN * objective.start.size, _LEAST_ROWS)
    if wanted > _LARGEST_SHARE * matrix.shape[0] or wanted > _LARGEST_SHARE * data.count:
        return None
    if 8 * matrix.stored * wanted / matrix.shape[0] > memory:
        return None
    thin = RowObjective(
        objective.loss, _some_rows(data, wanted / data.count), objective.scaling, like=objective
    )
    # A rare class, a rare level or a few heavy rows show in one or the other.
    live = objective.scaling.spread[1:] > 0
    ratios = _variances(thin)[live] / objective.scaling.deviations[1:][live] ** 2
    is_alike = abs(thin.at_start.value / objective.null_value - 1) < 0.1
    return thin if is_alike and (np.abs(np.log(ratios)) < 0.3).all() else None


def _variances(objective: RowObjective) -> Floats:
    (mean, square, _), shift = objective.data.moments, objective.scaling.shift[1:]
    return np.asarray(square - shift * (2 * mean - shift))


def _some_rows(data: Data, share: float) -> Data:
    picks = mapped(_picks, data.weights, share)
    if not isinstance(data.matrix, Sharded):
        return data.on_rows(picks, as_matrix(data.matrix.read(picks, EVERY), None))
    picks = picks.kept(8 * share * data.count)
    edges = np.cumsum([0, *(count or 0 for count in mapped(len, picks).each())])

    def taken(values: Any) -> Any:
        kept = mapped(np.take, values, picks, -1).kept(edges[-1] * values.like.nbytes)
        return RowValues(kept, edges, values.like)

    weights = taken(data.weights)
    return replace(
        data,
        matrix=cast(Matrix, data.matrix.on_rows(picks, edges)),
        targets=taken(data.targets),
        weights=weights / weights.sum(),
        offset=None if data.offset is None else taken(data.offset),
    )


def _picks(weights: Floats, share: float) -> Integers | None:
    drawn = np.random.default_rng(0).random(len(weights), np.float32) < share
    rows = np.flatnonzero(drawn & (weights > 0))
    return rows if len(rows) else None


def first_hessian(
    objective: Objective, at: Evaluation, live: Integers, dtype: Any
) -> Floats | None:
    """A block from a few of the rows, if it is at zero. That is too far off to repay them all."""
    if not isinstance(objective, RowObjective) or objective.quadratic or at.w[:, 1:].any():
        return None
    data = objective.data
    # Rows are drawn evenly, so they must count about alike.
    if data.offset is not None or data.weights.max() * data.count > 3:
        return None
    share = _FIRST_ROWS_PER_COLUMN * len(live) / data.count
    is_dear = objective.block_cost(len(live)) > 3 * objective.evaluation_cost
    if (
        data.is_sharded
        or share > 0.4
        or not is_dear
        or (rows := _picks(data.weights, share)) is None
    ):
        return None
    weights = np.zeros(len(data.weights))
    weights[rows] = data.weights[rows] / data.weights[rows].sum()
    few = copy(objective)
    few.data = replace(data, weights=weights)
    hessian = few.hessian(at)
    block = hessian.block(live, dtype)
    # A rare column may have been missed, but its curvature is known without a pass.
    least = 0.7 * np.outer(hessian.own.sum(axis=1), objective.scaling.spread**2).ravel()[live]
    np.fill_diagonal(block, np.maximum(block.diagonal(), least))
    return block
