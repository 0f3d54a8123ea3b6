"""Numeric sources: their pieces, moments and typical rows."""

from typing import Any, NoReturn

import numpy as np

from taut.arrays import Array2D, Floats, Integers
from taut.errors import InputError
from taut.features.base import BLOCK_ENTRIES, Context, Source, spans
from taut.inputs.finite import require_finite_cells
from taut.shards.values import is_sharded, rows_at, summed


def require_numbers(source: Source, name: str) -> None:
    if getattr(source, "holds_text", False):
        raise InputError(
            f"{name} takes numbers, but X holds text. Pass text to taut.Ngrams, as in "
            'features={"review": taut.Ngrams()}.'
        )


def is_sparse(piece: Any) -> bool:
    return hasattr(type(piece), "tocsr")


def holds_sparse(source: Source) -> bool:
    return is_sparse(source[:1] if is_sharded(source) else source)


def sparse_row(values: Any, columns: Integers, width: int) -> Array2D:
    """For sums over shards that are too wide to write out. `columns` ascend."""
    from scipy.sparse import csr_array

    return csr_array((values, columns, [0, len(columns)]), (1, width))


def dense(piece: Array2D) -> Floats:
    return np.asarray(piece.toarray() if is_sparse(piece) else piece, np.float64)


def refuse_overflow(source: Source) -> NoReturn:
    require_finite_cells(source if is_sharded(source) else source[:])
    raise InputError("X has values whose squares overflow. Rescale it.")


def moments(source: Source, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's weighted mean and standard deviation, which is exactly 0 if it is constant."""
    # Around one of its own rows, the first with weight, a column like a timestamp keeps its digits.
    origin = dense(source[rows_at(weights > 0, np.array([1e-18]))])[0]
    mean, square = summed(_moments_about, source, weights, weights.sum(), origin)
    if not (np.isfinite(mean).all() and np.isfinite(square).all()):
        refuse_overflow(source)
    return origin + mean, np.sqrt(np.maximum(square - mean**2, 0))


def _moments_about(
    source: Source, weights: Floats, total: float, origin: Floats
) -> tuple[Floats, Floats]:
    rows, shares, width = np.flatnonzero(weights), weights / total, source.shape[1]
    mean, square = np.zeros(width), np.zeros(width)
    stored = source.nnz // source.shape[0] if is_sparse(source) else width
    moved = np.flatnonzero(origin) if is_sparse(source) else slice(None)
    each = max(BLOCK_ENTRIES // max(stored + origin[moved].size, 1), 1)
    if isinstance(source, np.ndarray):
        # Its pieces cost nothing to set up, so they can be small enough for the cache.
        each = min(each, max(each // 16, 16))
    for some in (rows[span] for span in spans(len(rows), each)):
        piece, share = source[some], shares[some]
        sums = np.empty((2, width))
        if is_sparse(piece):
            piece = piece.astype(np.float64)
            sums[:] = share @ piece, share @ piece.power(2)
        apart = dense(piece[:, moved]) - origin[moved]
        sums[:, moved] = share @ apart, share @ np.square(apart, out=apart)
        mean += sums[0]
        square += sums[1]
    return mean, square


def unit_scales(spread: Floats, context: Context) -> Floats:
    """What standardises each column: 1 for one that keeps its own scale, 0 for a constant one."""
    return np.asarray((spread > 0) / np.where((spread == 0) | context.own_scale, 1.0, spread))
