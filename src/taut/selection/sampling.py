"""Predictions on a sample of the rows, for diagnostics."""

import numpy as np

from taut import parallel
from taut.arrays import EVERY, Floats, Integers, Selection
from taut.matrices.base import BLOCK_ENTRIES, Matrix, cut
from taut.matrices.sharded import Sharded
from taut.objectives.base import Objective
from taut.objectives.data import Data
from taut.objectives.rows import RowObjective
from taut.problem import Problem
from taut.records import Sample
from taut.shards.values import drawn

_MOST_ROWS, _MOST_PREDICTIONS = 20_000, 2_000_000
# Long rows, and those that must be made first, are dear.
_MOST_ENTRIES, _LEAST_ROWS = 4_000_000, 5000


def training_sample(
    problem: Problem, columns: Selection, raw: Floats, objective: Objective | None = None
) -> Sample:
    """An `objective` may know the predictions already."""
    data, rows = problem.data, sample_of(problem.data, problem.data.weights)
    is_plain = columns is EVERY and data.offset is None
    known = objective.known_etas(raw) if is_plain and isinstance(objective, RowObjective) else None
    eta = predicted(data, rows, columns, raw) if known is None else known[:, rows]
    return Sample(rows, eta + problem.target_origin[:, None], held_out=False)


def sample_of(data: Data, weights: Floats, shares: int = 1) -> Integers:
    """One of some `shares` of a sample of the rows with weight."""
    affordable = int(_MOST_ENTRIES * len(data.weights) / (1 + data.matrix.product_cost / 0.15))
    most = min(max(affordable, _LEAST_ROWS), _MOST_ROWS, _MOST_PREDICTIONS // len(data.targets))
    return drawn(weights, max(most // shares, 1))


def predicted(data: Data, rows: Integers, columns: Selection, raw: Floats) -> Floats:
    """On ascending `rows`."""
    if isinstance(data.matrix, Sharded):
        etas = data.matrix.parts.at_rows(rows, _predicted, columns, raw)
        return np.concatenate([raw[..., :0], *etas], axis=-1)
    # For one model, multiplying all of an array's rows can cost less than gathering some.
    is_plain = raw.ndim == 2 and not data.matrix.takes_any_rows
    gathering = 0.5 * len(rows) * data.matrix.shape[1] * is_plain
    if columns is EVERY and (
        len(rows) == data.matrix.shape[0] or data.matrix.product_cost < gathering
    ):
        return data.predictions(raw).take(rows, axis=-1)
    entries_each = data.columns_read(columns)
    if data.matrix.is_sparse:
        # Chosen columns would be cut out again for each piece.
        entries_each = data.matrix.stored // data.matrix.shape[0] * (columns is EVERY)
    pieces = -(-len(rows) * entries_each // BLOCK_ENTRIES)
    etas = parallel.each(
        lambda span: data.predict_rows(rows[span], columns, raw), cut(len(rows), pieces)
    )
    return np.concatenate(etas, axis=-1)


def _predicted(matrix: Matrix, rows: Integers, columns: Selection, raw: Floats) -> Floats:
    return predicted(Data(matrix, np.empty((0, 0)), np.empty(0)), rows, columns, raw)
