"""Gradients along a path from fewer products, exact wherever they could matter.

A column whose gradient is bounded inside its L1 strength adds nothing to a gap.
"""

from typing import NamedTuple

import numpy as np

from taut import parallel
from taut.arrays import EVERY, Floats, Integers, Selection
from taut.matrices.base import cut
from taut.matrices.sparse import Sparse
from taut.objectives.base import Evaluation
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet

# The most that a typical column's gradient may be off, as a share of its L1 strength.
_SLACK = 0.12
# Columns that come within this share of entering are wanted for the next forecast.
_IN_SIGHT = 0.5


class Check(NamedTuple):
    """Models, with their gradients on the ascending columns `seen`. No other can enter."""

    at: Evaluation
    seen: Selection = EVERY

    def on(self, columns: Integers) -> Floats:
        """The gradients on any columns, and zeros on those that were not seen."""
        if isinstance(self.seen, slice):
            return self.at.gradient.take(columns, axis=-1)
        places = np.full(self.seen[-1] + 2, -1)
        places[self.seen] = np.arange(len(self.seen))
        places = places.take(columns, mode="clip")
        return np.asarray(self.at.gradient.take(places, axis=-1) * (places >= 0))

    def in_full(self, model: int, like: Floats) -> Floats:
        gradient = np.zeros(like.shape)
        gradient[:, self.seen] = self.at.gradient[model]
        return gradient


class RareColumns:
    """Most columns of text have too few entries to enter, whatever the residuals.

    A gradient is at most the steepest row's slope times the column's weighted absolute sum, which
    is bounded in turn by its sum of squares and the weight of the rows that store it.
    """

    def __init__(self, whole: RowObjective, penalty: ElasticNet) -> None:
        self._whole, scaling = whole, whole.scaling
        _, squares, counts = whole.data.moments
        sums = np.append(1.0, np.sqrt(squares * counts * whole.data.weights.max()))
        self._reach = np.maximum(sums, np.abs(scaling.shift)) * scaling.scale / penalty.factors

    def check(self, part: RowObjective, columns: Integers, W: Floats, penalty: ElasticNet) -> Check:
        """At models `W` on `columns`, where `part` is the whole, with an alpha for each."""
        whole, data, raw = self._whole, self._whole.data, part.raw(W)
        matrix, (models, outputs, _) = data.matrix, W.shape
        assert isinstance(matrix, Sparse)
        residuals = np.empty((models, *data.targets.shape))

        def of_rows(rows: slice) -> tuple[Floats, Floats, Floats]:
            weights = data.weights[rows]
            terms = whole.loss.terms(data.targets[:, rows], part.data.eta(raw, rows))
            residuals[..., rows] = terms.gradient * weights
            steepest = np.abs(terms.gradient * (weights > 0)).max(axis=(1, 2))
            return terms.value @ weights, terms.pearson @ weights, steepest

        value, pearson, steepest = np.stack(
            parallel.each(of_rows, matrix.blocks(parallel.count())), axis=1
        )
        totals = residuals.sum(axis=2)
        bound = steepest.max(axis=0) + np.abs(totals).max(axis=1)
        is_seen = self._reach > _IN_SIGHT * np.min(penalty.l1_ratio * penalty.alpha / bound)
        is_seen[columns] = True
        seen, flat = np.flatnonzero(is_seen), residuals.reshape(models * outputs, -1)
        (sums,) = data.total(lambda rows: (matrix.rmatmul_on(flat[:, rows], rows, seen[1:] - 1),))
        sums = np.hstack([totals.reshape(-1, 1), sums]).reshape(models, outputs, -1)
        gradient = whole.scaling.on(seen).scaled_sums(sums)
        return Check(Evaluation(W, value.sum(axis=0), gradient, pearson.sum(axis=0)), seen)


def from_few_products(
    whole: RowObjective, part: RowObjective, columns: Integers, W: Floats, penalty: ElasticNet
) -> Check:
    """The same where a product is dear. The residuals of neighbouring alphas are nearly dependent.

    So a few combinations of them give every gradient roughly. By Cauchy and Schwarz, a column's is
    off by at most its spread times the length of what the combinations miss.
    """
    data, scaling, count = whole.data, whole.scaling, W.shape[0] * W.shape[1]
    everything = slice(0, len(data.weights))
    value, slopes, pearson = whole.loss.terms(data.targets, part.data.eta(part.raw(W), everything))
    residuals, roots = slopes.reshape(count, -1) * data.weights, np.sqrt(data.weights)
    whitened = slopes.reshape(count, -1) * roots
    squares, vectors = np.linalg.eigh(whitened @ whitened.T)
    # `missed[i, k]` is what residual `i` loses with the `k + 1` weakest combinations.
    missed = np.sqrt(np.cumsum(vectors**2 * np.abs(squares), axis=1) + 1e-14 * squares[-1])
    strengths = np.repeat(penalty.l1_ratio * np.asarray(penalty.alpha), W.shape[1])[:, None]
    is_slight = missed * scaling.spread[columns].mean() <= _SLACK * strengths
    dropped = min(int(is_slight.all(axis=0).sum()), count - 1)
    basis = vectors[:, dropped:]
    combined = basis.T @ residuals
    sums = whole.sums_of(combined)

    relative, spans = basis / strengths, cut(sums.shape[1], count * sums.shape[1] >> 16)
    reach = np.concatenate([penalty.on(span).pressure(relative @ sums[:, span]) for span in spans])
    reach += scaling.spread * (missed[:, dropped - 1, None] / strengths).max() * bool(dropped)
    reach[columns] = np.inf
    seen = np.flatnonzero(reach > _IN_SIGHT * penalty.factors)
    gradient = basis @ sums.take(seen, axis=1)
    if dropped:
        reach[columns[1:]] = 0
        near = np.flatnonzero(reach > penalty.factors)

        def exactly(rows: Selection) -> tuple[Floats]:
            return (residuals[:, rows] @ whole.written_out(rows, near),)

        gradient[:, np.searchsorted(seen, near)] = data.total_of_pieces(exactly, len(near))[0]
        gradient[:, np.searchsorted(seen, columns)] = part.sums_of(residuals)
    gradient = gradient.reshape(*W.shape[:-1], -1)
    return Check(Evaluation(W, value @ data.weights, gradient, pearson @ data.weights), seen)
