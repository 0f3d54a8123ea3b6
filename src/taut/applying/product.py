"""An array's product with coefficients, without a float64 copy of the array."""

import numpy as np

from taut.arrays import Array2D, Floats
from taut.inputs.finite import BLOCK_CELLS


def product(X: Array2D, W: Floats) -> Floats:
    """X @ W in float64, converting X a block at a time if it needs converting."""
    rows, width = X.shape
    is_dense = isinstance(X, np.ndarray)
    if X.dtype == np.float64 and (not is_dense or (X.flags.forc and X.flags.aligned)):
        # A COO array of one row drops that dimension from its product.
        return np.asarray(X @ W).reshape(rows, -1)
    eta = np.zeros((rows, W.shape[1]))
    if not is_dense and X.format == "csc":
        # Each block of columns adds to every row, so it must hold enough cells to repay that.
        for block in _blocks(width, X.nnz, max(BLOCK_CELLS, rows)):
            eta += X[:, block].astype(np.float64) @ W[block]
        return eta
    by_rows = X if is_dense else X.tocsr()
    for block in _blocks(rows, by_rows.size, BLOCK_CELLS):
        eta[block] = by_rows[block].astype(np.float64) @ W
    return eta


def _blocks(lines: int, cells: int, cells_per_block: int) -> list[slice]:
    step = max(1, lines * cells_per_block // max(cells, 1))
    return [slice(start, min(start + step, lines)) for start in range(0, lines, step)]
