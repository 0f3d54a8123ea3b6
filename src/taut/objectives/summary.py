"""The sums of products that stand in for the rows under squared loss."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from taut import parallel
from taut.arrays import EVERY, Array2D, Floats, Integers, Selection
from taut.matrices import products
from taut.matrices.base import cut, mirror
from taut.matrices.implicit import Implicit
from taut.objectives.data import Data
from taut.objectives.quadratic import Quadratic, SparseQuadratic
from taut.objectives.scaling import ScalingRule
from taut.shards.values import summed

_SHARED_SQUARE, _ROWS_AT_ONCE = 1000, 1024


@dataclass(frozen=True)
class Summary:
    """Weighted sums of the products of `[1, X]` and `y`. Those of disjoint rows add."""

    gram: Array2D
    cross: Floats
    squares: Floats

    @classmethod
    def of(cls, data: Data, keep_sparse: bool) -> Summary:
        return cls(*summed(_sums, data.parts, keep_sparse, data.is_sharded))

    def __add__(self, other: Summary) -> Summary:
        return Summary(
            self.gram + other.gram, self.cross + other.cross, self.squares + other.squares
        )

    @property
    def weight(self) -> float:
        return float(self.gram[0, 0])

    def moments(self) -> tuple[Floats, Floats]:
        return products.dense(self.gram[:1])[0, 1:] / self.weight, self.gram.diagonal()[
            1:
        ] / self.weight

    def objective(self, rule: ScalingRule) -> Quadratic:
        scaling, gram = rule.learn(*self.moments()), self.gram / self.weight
        slope, at_zero = (
            scaling.scaled_sums(self.cross / -self.weight),
            self.squares / (2 * self.weight),
        )
        if sparse.issparse(gram):
            return SparseQuadratic(gram, slope, at_zero, scaling)
        return Quadratic(scaling.scaled_gram(gram, gram[0].copy(), 1.0), slope, at_zero, scaling)

    def mean_loss(self, columns: Selection, raw: Floats) -> Floats:
        """Of each model in a stack of coefficients on some `columns` of `[1, X]`."""
        models = np.zeros((raw[..., 0].size, self.gram.shape[0]))
        models[:, columns] = raw.reshape(len(models), -1)
        fitted = (self.gram @ models.T).T[:, columns].reshape(raw.shape)
        change = ((fitted - 2 * self.cross[:, columns]) * raw).sum(axis=(1, 2))
        return np.asarray(np.maximum(self.squares.sum() + change, 0) / (2 * self.weight))


def _sums(data: Data, keep_sparse: bool, is_shard: bool) -> tuple[Array2D, Floats, Floats]:
    if isinstance(matrix := data.matrix, Implicit) and (short := matrix.gram_shortcut(data.count)):
        distinct = data.total_of_pieces(
            lambda rows: short.sums(matrix.source[rows], data.weights[rows], data.targets[:, rows]),
            matrix.shape[1],
        )
        return *short.written_out(distinct), _squares(data)
    if data.matrix.is_implicit and data.matrix.shape[1] > _SHARED_SQUARE:
        return _in_one_square(data)
    if keep_sparse:
        return _sparse_sums(data)
    if matrix.has_own_gram and len(data.targets) <= 20:
        whole, size = data.gram(data.weights, data.targets, np.float64), matrix.shape[1] + 1
        return whole[:size, :size], whole[size:, :size], whole.diagonal()[size:].copy()

    def sums(rows: Selection) -> tuple[Array2D, ...]:
        piece, weights = data.matrix.read(rows, EVERY), data.weights[rows]
        both = np.concatenate([weights[None], weights * data.targets[:, rows]])
        # What one shard would not repay, all of them do.
        gram = (
            products.gram(piece, weights, start_up=0) if is_shard else products.gram(piece, weights)
        )
        return gram, both.sum(axis=1), products.times(both, piece)

    inner, totals, cross = data.total_of_pieces(sums, data.matrix.shape[1])
    gram, cross = np.empty((len(inner) + 1,) * 2), np.concatenate([totals[:, None], cross], 1)
    gram[0], gram[:, 0], gram[1:, 1:] = cross[0], cross[0], inner
    return gram, cross[1:], _squares(data)


def _squares(data: Data) -> Floats:
    """A row without weight may hold anything."""
    return np.asarray(np.square(data.targets * (data.weights > 0)) @ data.weights)


def _sparse_sums(data: Data) -> tuple[Array2D, Floats, Floats]:
    from taut.matrices import sparse_grams

    kept = data.weighted_rows
    rows = kept if len(kept) < len(data.weights) else EVERY
    piece, weights = data.matrix.read(rows, EVERY), data.weights[rows]
    data.tally.passes.append(len(kept) / len(data.weights))
    weighted = weights * data.targets[:, rows]
    cross = np.column_stack([weighted.sum(axis=1), weighted @ piece])
    return sparse_grams.compressed_gram(piece, weights), cross, _squares(data)


def _in_one_square(data: Data) -> tuple[Array2D, Floats, Floats]:
    """Threads share out the tiles of one square, where one each would take too much memory."""
    width, kept = data.matrix.shape[1] + 1, data.weighted_rows
    gram, cross = np.zeros((width, width)), np.zeros((len(data.targets), width))
    buffer = np.empty((min(_ROWS_AT_ONCE, len(kept)), width))

    def fill(rows: Integers, span: slice) -> None:
        roots = np.sqrt(data.weights[rows[span], None])
        buffer[span, :1] = roots
        np.multiply(data.matrix.read(rows[span], EVERY), roots, out=buffer[span, 1:])

    for span in cut(len(kept), -(-len(kept) // _ROWS_AT_ONCE)):
        rows, block = kept[span], buffer[: span.stop - span.start]
        parallel.each(partial(fill, rows), cut(len(rows), 4))
        products.add_lower_kernel(gram, block.T)
        cross += (data.targets[:, rows] * block[:, 0]) @ block
    mirror(gram)
    data.tally.passes.append(len(kept) / len(data.weights))
    return gram, cross, _squares(data)
