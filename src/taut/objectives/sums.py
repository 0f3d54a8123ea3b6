"""What each pass of a `RowObjective` sums over rows that are in memory: all, or one shard's."""

from functools import cache
from itertools import pairwise, starmap
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from taut.arrays import EVERY, Floats, Integers, Selection
from taut.losses import Loss
from taut.losses.squared import Squared
from taut.matrices import products
from taut.matrices.base import Matrix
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
    if source is data and has_round_trip(data, raw[..., 0].size):
        return _loss_in_one_read(data, loss, raw, kept)
    is_null = raw.ndim == 2 and not raw[:, 1:].any()

    def sums(rows: slice) -> tuple[Floats, ...]:
        if is_null:
            eta = data.with_offset(raw[:, :1].repeat(rows.stop - rows.start, axis=1), rows)
        else:
            eta = source.eta(raw, rows)
        if kept is not None:
            kept[:, rows] = eta
        value, pearson, multiples = weighted_terms(
            data, loss, eta, rows, source.matrix.compiles_loss
        )
        return value, pearson, *data.correlate(multiples, rows)

    return data.total(sums, raw[..., 0].size)


def from_etas(data: Data, loss: Loss, eta: Floats) -> list[Any]:
    """`loss_and_gradient` for one model whose predictions are known."""

    def sums(rows: slice) -> tuple[Floats, ...]:
        *totals, multiples = weighted_terms(
            data, loss, eta[:, rows], rows, data.matrix.compiles_loss
        )
        return *totals, *data.correlate(multiples, rows)

    return data.total(sums, len(eta), share=0.5)


def weighted_terms(
    data: Data, loss: Loss, eta: Floats, rows: Selection, is_compiled: bool
) -> tuple[Floats, Floats, Floats]:
    """The weighted sums of the losses and of `pearson`, and the slopes times the weights."""
    y, weights = data.targets[:, rows], data.weights[rows]
    if is_compiled and len(y) == 1:
        totals, multiples = _loops().weighted_terms(_loops().Run.of(loss, y[0], weights), eta)
        value, pearson = totals.T.reshape(2, *eta.shape[:-2])
        return value, pearson, multiples
    value, gradient, pearson = loss.terms(y, eta)
    return value @ weights, pearson @ weights, gradient * weights


@cache
def _loops() -> ModuleType:
    """Small fits need not load Numba."""
    from taut.losses import loops

    return loops


def has_round_trip(data: Data, vectors: int) -> bool:
    """Whether both products of a pass take one read of X."""
    return vectors == 1 and data.matrix.has_round_trip


def _loss_in_one_read(data: Data, loss: Loss, raw: Floats, kept: Floats | None) -> list[Any]:
    eta = np.empty(data.targets.shape) if kept is None else kept
    eta[:] = 0 if data.offset is None else data.offset

    def sums(rows: slice) -> tuple[Floats, ...]:
        run, totals = _loops().Run.of(loss, data.targets[0, rows], data.weights[rows]), np.zeros(2)
        correlations = data.matrix.round_trip(raw.ravel(), run, eta[0, rows], totals, rows)
        return *totals.reshape(2, *raw.shape[:-2]), *correlations

    return data.total_at_once(sums)


def hessian_product(
    data: Data, diagonal: Floats, coupling: Floats | None, raw: Floats
) -> list[Any]:
    def in_one_read(rows: slice) -> tuple[Floats, Floats]:
        zeros, change = np.zeros((2, rows.stop - rows.start))
        run = _loops().Run.of(Squared(), zeros, diagonal[0, rows])
        return data.matrix.round_trip(raw.ravel(), run, change, zeros[:0], rows)

    if coupling is None and has_round_trip(data, raw[..., 0].size):
        return data.total_at_once(in_one_read)

    def sums(rows: slice) -> tuple[Floats, Floats]:
        change = data.predict(raw, rows)
        if coupling is not None:
            change -= np.einsum("kn,...kn->...n", coupling[:, rows], change)[..., None, :]
        change *= diagonal[:, rows]
        return data.correlate(change, rows)

    return data.total(sums, raw[..., 0].size)


def moments(data: Data, weights: Floats) -> list[Any]:
    """The columns' sums and sums of squares, under each output's `weights`."""
    if len(weights) == 1:
        return list(data.moments_under(weights[0])[:2, None])
    matrix = data.matrix
    return data.total(
        lambda rows: (
            matrix.rmatmul(weights[:, rows], rows),
            matrix.squares(weights[:, rows], rows),
        ),
        len(weights),
    )


def gram(
    data: Data, weights: Floats, places: Selection, count: int, skipped: int, dtype: Any
) -> list[Any]:
    """The weight, the `count` columns' sums, and their Gram matrix less its first rows."""
    matrix = data.matrix
    if matrix.has_own_gram and places is EVERY and not skipped:
        whole = data.gram(weights, np.empty((0, len(weights))), dtype)
        return [weights.sum(), whole[0, 1:], whole[1:, 1:]]

    def sums(rows: Selection) -> tuple[Floats, Floats]:
        piece, share = matrix.read_as_stored(rows, places), weights[rows]
        if piece.dtype != dtype:
            piece = piece.astype(np.float64, copy=False)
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
    dtype: Any,
) -> list[Any]:
    """The Hessian among `picks` of the chosen columns, which `edges` cut into each output's."""
    spans = list(enumerate(starmap(slice, pairwise(edges))))

    def sums(rows: Selection) -> tuple[Floats]:
        Z = chosen.written_out(data.matrix, rows).astype(dtype, copy=False).take(picks, axis=1)
        squares = [products.gram(Z[:, span], own[k, rows], dtype=dtype) for k, span in spans]
        block = np.zeros((len(picks), len(picks)))
        if coupling is not None:
            # `diagonal` is `coupling` times the row's weight, so this splits evenly.
            roots = np.sqrt(diagonal[:, rows] * coupling[:, rows])
            largest = roots.max() or 1.0
            roots = products.without_denormals(roots / largest, dtype)
            for output, span in spans:
                Z[:, span] *= roots[output, :, None]
            block -= largest**2 * (Z.T @ Z).astype(np.float64, copy=False)
        for (_, span), square in zip(spans, squares, strict=True):
            block[span, span] = square
        return (block,)

    return data.total_of_pieces(sums, len(chosen.scaling.scale), len(picks))
