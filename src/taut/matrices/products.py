"""Products of the dense or sparse pieces that `Matrix.read` returns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from taut import parallel
from taut.arrays import Array2D, Floats
from taut.matrices.base import BLOCK_ENTRIES, Matrix, cut

# Nanoseconds for one term of a product. They tie where a piece is a tenth full.
_DENSE_TERM, _SPARSE_TERM = 0.008, 0.7
_LOADING_NUMBA = 2e7


def gram_cost(matrix: Matrix, columns: int) -> float:
    """Of a Gram matrix on `columns` columns, and of its Cholesky factor."""
    return square_cost(columns, matrix.shape[0], matrix.stored, matrix.shape)


def kernel_cost(matrix: Matrix) -> float:
    """The same for the rows."""
    return square_cost(*matrix.shape, matrix.stored, matrix.shape)


def square_cost(order: int, length: int, stored: int, shape: tuple[int, int]) -> float:
    """The same for `order` vectors of this `length`, from a matrix with `stored` entries."""
    fullness = stored / max(shape[0] * shape[1], 1)
    per_term = min(_DENSE_TERM, _SPARSE_TERM * fullness**2)
    return order**2 * (length * per_term + 0.006 * order + 4) + stored / 2


def dense(piece: Array2D) -> NDArray[Any]:
    return np.asarray(piece.toarray() if sparse.issparse(piece) else piece)


def times(vectors: NDArray[Any], piece: Array2D) -> Floats:
    """`vectors @ piece`. NumPy's own `@` keeps other threads waiting if its result is small."""
    is_packed = isinstance(piece, np.ndarray) and piece.flags.forc
    return np.asarray(np.dot(vectors, piece) if is_packed else vectors @ piece)


def gram(
    piece: Array2D,
    weights: Floats,
    known: int = 0,
    dtype: Any = np.float64,
    start_up: float = _LOADING_NUMBA,
) -> Floats:
    """`piece[:, known:].T @ diag(weights) @ piece`, multiplied in `dtype`.

    `start_up` is what a compiled loop costs before its first term.
    """
    rows, columns = piece.shape
    if not sparse.issparse(piece) or columns == known:
        return _dense_gram(dense(piece), weights, known, dtype)
    by_row = sparse.csr_array(piece)
    in_dense = _DENSE_TERM * rows * columns * (columns - known + 100)
    if in_dense <= max(_SPARSE_TERM * piece.nnz**2 / rows * (1 - known / columns), start_up):
        chunks = cut(rows, rows // max(BLOCK_ENTRIES // columns, columns))
        return np.asarray(
            sum(_dense_gram(dense(by_row[c]), weights[c], known, dtype) for c in chunks)
        )
    from taut.matrices import sparse_grams, vectors

    by_row = by_row if by_row.has_sorted_indices else by_row.sorted_indices()
    if not known and columns <= 400:
        return sparse_grams.narrow_gram(vectors.compressed(by_row), weights, columns)
    left = sparse.csc_array(piece)[:, known:]
    return sparse_grams.gram(left, vectors.compressed(by_row), weights, known)


def add_lower_kernel(kernel: Floats, piece: Array2D) -> None:
    """`kernel += piece @ piece.T` on and below the diagonal, a tile at a time."""
    piece = sparse.csr_array(piece) if sparse.issparse(piece) else piece
    spans, ones = cut(len(kernel), -(-len(kernel) // 512)), np.ones(piece.shape[1])

    if len(spans) == 1 and not sparse.issparse(piece):
        # One tile leaves only its columns to share out.
        shares = cut(len(ones), parallel.count() if piece.size * len(kernel) > 2e7 else 1)
        kernel += parallel.total(lambda some: (gram(piece[:, some].T, ones[some]),), shares)[0]
        return

    def add(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        if rows == columns:
            kernel[tile] += gram(piece[rows].T, ones)
        else:
            kernel[tile] += dense(piece[rows] @ piece[columns].T)

    # Each tile below the diagonal is cut in two, so that all are about the same work.
    tiles = [(rows, rows) for rows in spans]
    for index, rows in enumerate(spans):
        middle = (rows.start + rows.stop) // 2
        halves = slice(rows.start, middle), slice(middle, rows.stop)
        tiles += [(half, columns) for columns in spans[:index] for half in halves]
    parallel.each(add, tiles)


def without_denormals(shares: Floats, dtype: Any) -> NDArray[Any]:
    """Products with denormal numbers are a hundred times slower, and add nothing."""
    return np.where(shares < np.finfo(dtype).tiny ** 0.25, 0, shares).astype(dtype, copy=False)


def _dense_gram(piece: NDArray[Any], weights: Floats, known: int, dtype: Any) -> Floats:
    largest = weights.max(initial=0.0)
    if largest == weights.min(initial=largest):
        piece = piece.astype(dtype, copy=False)
    else:
        roots = without_denormals(np.sqrt(weights / largest), dtype)
        piece = np.multiply(piece, roots[:, None], dtype=dtype)
    product: Floats = (piece[:, known:].T @ piece if known else times(piece.T, piece)).astype(
        np.float64, copy=False
    )
    product *= largest
    return product
