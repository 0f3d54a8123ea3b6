"""Squared loss on the user's own doubles, with no origin, centring or scaling to round them."""

import numpy as np

from taut import parallel
from taut.arrays import EVERY, Floats, Integers, Selection
from taut.matrices import as_matrix, products
from taut.matrices.base import cut
from taut.objectives.scaling import Scaling
from taut.problem import Problem
from taut.solvers.compensated import Sliced, Twofold, power_above

# A block's slices stay in cache together.
_ENTRIES_EACH = 1 << 17
_INTERCEPT, _SLOPES = slice(1), slice(1, None)


class UserRows:
    """Models here are on the user's `[1, X]`. Gradients and moves are in the solvers' units."""

    def __init__(self, problem: Problem, scaling: Scaling) -> None:
        self._data, self.scaling = problem.data, scaling
        held = problem.data.matrix
        self._matrix = as_matrix(problem.X, None) if held.origin.any() else held
        self._centre = Twofold.sum(held.origin[None], scaling.shift[None, 1:])
        self.count = held.shape[0]
        given = np.ones(self.count) if problem.given_weights is None else problem.given_weights
        self._weights = given / power_above(given.max())
        self._total = self._weights.sum()

    def blocks(self, rows_each: int) -> list[Integers]:
        """For one pass over the rows that have weight."""
        kept = self._data.weighted_rows
        self._data.tally.passes.append(len(kept) / self.count)
        return [kept[span] for span in cut(len(kept), -(-len(kept) // rows_each))]

    def written_out(self, rows: Integers, columns: Selection) -> Floats:
        """Scaled `columns` of `[1, X]`, times the roots of the rows' shares of the weight."""
        whole = np.ones((len(rows), len(self.scaling.scale)))
        whole[:, 1:] = products.dense(self._matrix.read(rows, EVERY)) - self._centre.high
        whole[:, 1:] -= self._centre.low
        whole *= self.scaling.scale
        whole *= np.sqrt(self._weights[rows, None] / self._total)
        return whole[:, columns]

    def mean_squares(self) -> Floats:
        """Of the scaled columns, which are centred first and summed pairwise."""

        def sums(rows: Integers) -> tuple[Floats]:
            return (np.square(self.written_out(rows, EVERY).T, order="C").sum(axis=1),)

        each = max(_ENTRIES_EACH // len(self.scaling.scale), 256)
        return np.asarray(parallel.total(sums, self.blocks(each))[0])

    def in_user_units(self, move: Floats) -> Twofold:
        raw = Twofold.of(move * self.scaling.scale)
        slopes = raw.columns(_SLOPES)
        return raw.columns(_INTERCEPT).minus(slopes.times(self._centre).row_sums()).beside(slopes)

    def evaluate(self, model: Twofold, targets: Floats) -> tuple[Floats, Floats]:
        """Each output's mean loss, and the gradient, which is rounded only once it is centred."""
        count, width = self._matrix.shape
        each = max(_ENTRIES_EACH // max(self._matrix.stored // count, 8 * len(targets)), 256)
        if self._matrix.is_sparse:
            each = max(each, width)

        def sums(blocks: list[Integers]) -> tuple[Floats, Twofold]:
            squares, total = np.zeros(len(targets)), Twofold.of(np.zeros_like(model.high))
            for rows in blocks:
                parallel.stop_if_cancelled()
                piece = Sliced(self._matrix.read(rows, EVERY))
                eta = piece.matmul(model.columns(_SLOPES)).plus(model.columns(_INTERCEPT))
                errors = eta.minus(Twofold.of(targets[:, rows]))
                weighted = errors.times(Twofold.of(self._weights[rows]))
                squares += (weighted.high * errors.high).sum(axis=1)
                total = total.plus(weighted.row_sums().beside(piece.rmatmul(weighted)))
            return squares, total

        blocks = self.blocks(each)
        shares = [blocks[span] for span in cut(len(blocks), parallel.count())]
        (squares, total), *others = parallel.each(sums, shares)
        for more_squares, more in others:
            squares, total = squares + more_squares, total.plus(more)
        ones = total.columns(_INTERCEPT)
        centred = ones.beside(total.columns(_SLOPES).minus(ones.times(self._centre)))
        return squares / (2 * self._total), centred.high * self.scaling.scale / self._total
