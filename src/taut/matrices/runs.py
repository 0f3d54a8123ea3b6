"""Neighbouring columns of which no two share a row, as the levels of one category do not."""

import numpy as np

from taut.arrays import Array2D, Integers


def widest_run(csr: Array2D) -> slice:
    """Of an array whose positions ascend. Only each entry and the next in its row matter."""
    following = np.append(csr.indices[1:], 0)
    following[csr.indptr[csr.indptr > 0] - 1] = csr.shape[1]
    return _between(csr.indices, following[: csr.nnz], csr.shape[1])


def widest_diagonal(gram: Array2D) -> slice:
    """The same, from their Gram matrix in CSR."""
    width = gram.shape[0]
    rows = np.repeat(np.arange(width), np.diff(gram.indptr))
    return _between(rows, np.where(gram.indices > rows, gram.indices, width), width)


def _between(columns: Integers, later: Integers, width: int) -> slice:
    """Each of `columns` meets a `later` one, or none if that is `width`."""
    nearest = np.full(width, width, later.dtype)
    np.minimum.at(nearest, columns, later)
    stops = np.minimum.accumulate(nearest[::-1])[::-1]
    start = int((stops - np.arange(width)).argmax())
    return slice(start, int(stops[start]))
