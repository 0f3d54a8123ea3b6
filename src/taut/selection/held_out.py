"""Scoring a stack of models on held-out rows, whose weights sum to one."""

import numpy as np

from taut.arrays import Floats, Selection
from taut.losses import Loss
from taut.objectives.data import Data
from taut.objectives.sums import weighted_terms
from taut.selection.sampling import predicted
from taut.selection.scores import SCORES, misordered, ranked_by
from taut.shards.values import drawn, summed

# No process holds every shard's scores, so each is ranked among those of a sample of this size.
_RANKS = 4096


def mean_loss(loss: Loss, data: Data, columns: Selection, raw: Floats) -> Floats:
    return np.asarray(summed(_loss, data.parts, loss, columns, raw)[0])


def scored(name: str, loss: Loss, data: Data, columns: Selection, raw: Floats) -> Floats:
    if name == "auc" and data.is_sharded:
        rows = drawn(data.weights, _RANKS)
        scores = np.sort(
            ranked_by(loss, data.with_offset(predicted(data, rows, columns, raw), rows))
        )
        edges = (scores[..., :-1] + scores[..., 1:]) / 2
        hits, misses = summed(_by_rank, data.parts, loss, columns, raw, edges)
        return np.asarray(misordered(hits, misses).mean(axis=-1))
    (mean,) = summed(_score, data.parts, name, loss, columns, raw)
    return np.asarray(np.sqrt(mean) if name == "rmse" else mean)


def _loss(data: Data, loss: Loss, columns: Selection, raw: Floats) -> list[Floats]:
    def sums(rows: Selection) -> tuple[Floats, ...]:
        eta = data.with_offset(data.predict_rows(rows, columns, raw), rows)
        return weighted_terms(data, loss, eta, rows, data.matrix.compiles_loss)[:1]

    return data.total_of_pieces(sums, data.columns_read(columns), raw[..., 0].size)


def _rows(data: Data, columns: Selection, raw: Floats) -> tuple[Floats, Floats, Floats]:
    rows = data.weighted_rows
    eta = data.with_offset(predicted(data, rows, columns, raw), rows)
    return data.targets[:, rows], eta, data.weights[rows]


def _score(data: Data, name: str, loss: Loss, columns: Selection, raw: Floats) -> tuple[Floats]:
    return (SCORES[name].measure(loss, *_rows(data, columns, raw)),)


def _by_rank(
    data: Data, loss: Loss, columns: Selection, raw: Floats, edges: Floats
) -> list[Floats]:
    """The weight of each class's own rows, and of the others, between each pair of `edges`."""
    y, eta, weights = _rows(data, columns, raw)
    scores, bins = ranked_by(loss, eta), edges.shape[-1] + 1
    hits, misses = np.empty((2, *scores.shape[:-1], bins))
    for index in np.ndindex(scores.shape[:-1]):
        ranks, inside = np.searchsorted(edges[index], scores[index]), y[index[-1]] > 0
        hits[index] = np.bincount(ranks, weights * inside, bins)
        misses[index] = np.bincount(ranks, weights * ~inside, bins)
    return [hits, misses]
