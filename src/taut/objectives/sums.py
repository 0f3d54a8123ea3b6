"""What each pass of a `RowObjective` sums over rows that are in memory: all, or one shard's."""

from typing import Any, NamedTuple

import numpy as np

from taut.arrays import EVERY, Floats, Integers, Selection
from taut.losses import Loss
from taut.matrices import products
from taut.matrices.base import Matrix
from taut.matrices.dense import Dense
from taut.objectives.data import Data
from taut.objectives.scaling import Scaling


class Chosen(NamedTuple):
    """Some columns, the intercept first: the others' places in the matrix, and their `scaling`."""

    places: Selection
    scaling: Scaling

    def written_out(self, matrix: Matrix, rows: Selection) -> Floats:
        piece = products.dense(matrix.read(rows, self.places))
        out = np.ones((len(piece), len(self.scaling.scale)))
        np.subtract(piece, self.scaling.shift[1:], out=out[:, 1:])
        out *= self.scaling.scale
        return out


def loss_and_gradient(
    data: Data, predictor: Data | bool, loss: Loss, raw: Floats, kept: Floats | None
) -> list[Any]:
    """`raw` is on the columns of `predictor`, if there is one. `eta` is written to `kept`."""
    source = predictor if isinstance(predictor, Data) else data

    def sums(rows: slice) -> tuple[Floats, ...]:
        eta, weights = source.eta(raw, rows), data.weights[rows]
        if kept is not None:
            kept[:, rows] = eta
        value, gradient, pearson = loss.terms(data.targets[:, rows], eta)
        return value @ weights, pearson @ weights, *data.correlate(gradient * weights, rows)

    return data.total(sums, raw[..., 0].size)


def hessian_product(
    data: Data, diagonal: Floats, coupling: Floats | None, raw: Floats
) -> list[Any]:
    def sums(rows: slice) -> tuple[Floats, Floats]:
        change = data.predict(raw, rows)
        if coupling is not None:
            change -= (coupling[:, rows] * change).sum(axis=-2, keepdims=True)
        return data.correlate(diagonal[:, rows] * change, rows)

    return data.total(sums, raw[..., 0].size)


def gram(
    data: Data, weights: Floats, places: Selection, count: int, skipped: int, dtype: Any
) -> list[Any]:
    """The weight, the `count` columns' sums, and their Gram matrix less its first rows."""
    matrix, read = data.matrix, data.matrix.read
    if dtype is np.float32 and isinstance(matrix, Dense) and matrix.dtype == dtype:
        read = matrix.read_as_stored

    def sums(rows: Selection) -> tuple[Floats, Floats]:
        piece, share = read(rows, places), weights[rows]
        column_sums = products.times(share.astype(piece.dtype), piece) + np.zeros(1)
        return column_sums, products.gram(piece, share, skipped, dtype, start_up=1e6)

    return [weights.sum(), *data.total_of_pieces(sums, count)]


def with_every_column(data: Data, weights: Floats, chosen: Chosen, picks: Integers) -> list[Any]:
    """The products of some `picks` among the chosen columns with the whole matrix."""
    weighted = chosen.written_out(data.matrix, EVERY).T[picks] * weights
    return data.total(lambda rows: data.correlate(weighted[:, rows], rows))


def coupled_block(
    data: Data,
    own: Floats,
    diagonal: Floats,
    coupling: Floats | None,
    chosen: Chosen,
    picks: Integers,
    edges: Integers,
) -> list[Any]:
    """The Hessian among `picks` of the chosen columns, which `edges` cut into each output's."""
    spans = list(enumerate(map(slice, edges, edges[1:])))

    def sums(rows: Selection) -> tuple[Floats]:
        Z = chosen.written_out(data.matrix, rows).take(picks, axis=1)
        squares = [products.gram(Z[:, span], own[output, rows]) for output, span in spans]
        block = np.zeros((len(picks), len(picks)))
        if coupling is not None:
            # `diagonal` is `coupling` times the row's weight, so this splits evenly.
            for output, span in spans:
                Z[:, span] *= np.sqrt(diagonal[output, rows] * coupling[output, rows])[:, None]
            block -= Z.T @ Z
        for (_, span), square in zip(spans, squares, strict=True):
            block[span, span] = square
        return (block,)

    return data.total_of_pieces(sums, len(chosen.scaling.scale), len(picks))
