"""A user's SciPy sparse array, read by row and, once a solver asks for columns, by column too."""

import threading
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from taut.arrays import EVERY, Array2D, Floats, Integers, Selection
from taut.matrices import vectors
from taut.matrices.base import Matrix, origin_of, row_blocks, typical_rows
from taut.matrices.levels import Arrow, LevelRows, widest_run
from taut.matrices.tabular import Tabular, as_tabular

# Keeps a block's predictions and residuals in cache, and a block's work short enough for Ctrl-C.
ROWS_EACH = 1 << 16
# Up to this many columns, several sums for each of them stay in the cache.
NARROW = 1 << 15
# Rows of up to this many entries are multiplied sooner with no loop of their own.
_SHORT = 12
# More vectors than this are multiplied sooner side by side, an entry at a time.
_FEW_VECTORS = 4


class Sparse(Matrix):
    is_sparse = is_compiled = compiles_loss = takes_any_rows = True

    def __init__(self, array: Array2D, weights: Floats | None) -> None:
        self.shape: tuple[int, int] = array.shape
        csr, self.origin = canonical(array), np.zeros(self.shape[1])
        if weights is not None:
            self.origin = sparse_origin(csr[typical_rows(weights, columns=1)])
        self._hold(less_origin(csr, self.origin) if self.origin.any() else csr)
        self._has_short_rows = self.stored <= _SHORT * self.shape[0]

    def _hold(self, csr: Array2D) -> None:
        self._csr = csr
        self.by_row = vectors.compressed(csr)
        self._transposed: tuple[Array2D, vectors.Windows] | None = None
        self._level_rows: LevelRows | None = None
        self._rearranging = threading.Lock()

    @property
    def stored(self) -> int:
        return int(self._csr.nnz)

    @property
    def nbytes(self) -> int:
        return 12 * self.stored

    @property
    def product_cost(self) -> float:
        return 0.6 * self.stored + 2.0 * sum(self.shape)

    @cached_property
    def levels(self) -> range:
        return widest_run(self._csr, self.origin != 0)

    def arrow(self, weights: Floats) -> Arrow:
        """The weighted Gram matrix of `[1, X]`."""
        with self._rearranging:
            self._level_rows = self._level_rows or LevelRows(self._csr, self.levels)
        return self._level_rows.arrow(weights)

    def blocks(self, threads: int) -> list[slice]:
        # Each block returns a number for every column, which must stay small beside its work.
        rows_to_match = 8 * self.shape[1] * self.shape[0] // max(self.stored, 1)
        return row_blocks(self, threads, max(ROWS_EACH, rows_to_match))

    def matmul(self, W: Floats, rows: Selection) -> Floats:
        if isinstance(rows, slice) and len(W) <= _FEW_VECTORS and self._tabular:
            return self._tabular.matmul(W, rows)
        if self._has_short_rows and len(W) == 1 and isinstance(rows, slice):
            values, own_rows, columns = self._entries(rows)
            return vectors.scatter(values, columns, own_rows, W)
        return vectors.dots(vectors.some(self.by_row, rows), W)

    def rmatmul(self, R: Floats, rows: slice) -> Floats:
        if len(R) <= _FEW_VECTORS and self._tabular:
            return self._tabular.rmatmul(R, rows)
        if self._has_short_rows and len(R) == 1:
            return vectors.scatter(*self._entries(rows), R)
        if len(R) <= 2 or self.shape[1] <= NARROW:
            return vectors.combine(vectors.some(self.by_row, rows), R, self.shape[1])
        return vectors.dots(self._by_column()[1][rows], R)

    def rmatmul_on(self, R: Floats, rows: slice, columns: Integers) -> Floats:
        """`R @ X[rows, columns]`"""
        return vectors.dots(vectors.some(self._by_column()[1][rows], columns), R)

    def squares(self, R: Floats, rows: slice) -> Floats:
        block = vectors.some(self.by_row, rows)
        start, stop = block.starts[0], block.stops[-1]
        squared = block._replace(
            starts=block.starts - start,
            stops=block.stops - start,
            positions=block.positions[start:stop],
            values=np.square(block.values[start:stop]),
        )
        return vectors.combine(squared, R, self.shape[1])

    def moments(self, weights: Floats, rows: slice) -> Floats:
        return vectors.moments(vectors.some(self.by_row, rows), weights, self.shape[1])

    def in_place(self) -> Array2D:
        return self._csr

    def read(self, rows: Selection, columns: Selection) -> Array2D:
        if columns is EVERY:
            return _rows_of(self._csr, rows)
        piece = self._by_column()[0][:, columns]
        return piece if rows is EVERY else piece[rows]

    @cached_property
    def _tabular(self) -> Tabular | None:
        return as_tabular(self._csr, self.by_row)

    @cached_property
    def _entry_rows(self) -> NDArray[np.uint32]:
        return np.repeat(np.arange(self.shape[0], dtype=np.uint32), np.diff(self._csr.indptr))

    def _entries(self, rows: slice) -> tuple[Floats, vectors.Places, vectors.Places]:
        """A block's values, with the row and the column of each."""
        first, edges, span = _span_of(self._csr, rows)
        own_rows = vectors.Places(self._entry_rows[span], first, len(edges) - 1)
        columns = vectors.Places(self.by_row.positions[span], 0, self.shape[1])
        return self.by_row.values[span], own_rows, columns

    def _by_column(self) -> tuple[Array2D, vectors.Windows]:
        with self._rearranging:
            if self._transposed is None:
                csc = vectors.by_column(self._csr)
                self._transposed = csc, vectors.Windows(vectors.compressed(csc))
            return self._transposed


class Transient(Sparse):
    """A shard in `canonical` form. It lasts for one pass, which would repay no other layout."""

    def __init__(self, csr: Array2D) -> None:
        self.shape, self.origin = csr.shape, np.zeros(csr.shape[1])
        self._has_short_rows, self._tabular = False, None
        self._hold(csr)

    def rmatmul(self, R: Floats, rows: slice) -> Floats:
        return vectors.combine(vectors.some(self.by_row, rows), R, self.shape[1])

    def read(self, rows: Selection, columns: Selection) -> Array2D:
        piece = _rows_of(self._csr, rows)
        return piece if _is_all(columns, self.shape[1]) else piece[:, columns]


def _rows_of(csr: Array2D, rows: Selection) -> Array2D:
    """SciPy would copy a span of rows an entry at a time."""
    if _is_all(rows, csr.shape[0]):
        return csr
    if not isinstance(rows, slice):
        return csr[rows]
    _, edges, span = _span_of(csr, rows)
    piece = sparse.csr_array((len(edges) - 1, csr.shape[1]))
    piece.data, piece.indices, piece.indptr = csr.data[span], csr.indices[span], edges - edges[0]
    piece.has_canonical_format = True
    return piece


def _span_of(csr: Array2D, rows: slice) -> tuple[int, Integers, slice]:
    """The first of some rows, where each one's entries start, and all of those entries."""
    first, stop, _ = rows.indices(csr.shape[0])
    edges = csr.indptr[first : stop + 1]
    return first, edges, slice(edges[0], edges[-1])


def _is_all(some: Selection, length: int) -> bool:
    return isinstance(some, slice) and some.indices(length) == (0, length, 1)


def canonical(array: Array2D) -> Array2D:
    """CSR of floats, with ascending positions that do not repeat."""
    csr = sparse.csr_array(array.astype(np.float64, copy=False))
    # A new array looks at its entries again. The user's may have changed since it last did.
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr


def less_origin(csr: Array2D, origin: Floats) -> Array2D:
    """Only columns that are mostly non-zero have an origin, so this adds few entries."""
    ones = sparse.csr_array(np.ones((csr.shape[0], 1)))
    return csr - (ones @ sparse.csr_array(origin[None])).sorted_indices()


def sparse_origin(sample: Array2D) -> Floats:
    columns, counts = np.unique(sample.indices, return_counts=True)
    # A column with zeros among its values is never many deviations from zero.
    mostly_set = columns[counts == sample.shape[0]]
    origin = np.zeros(sample.shape[1])
    # An origin costs a copy of the array, which the weight of a common word would not repay.
    origin[mostly_set] = origin_of(sample[:, mostly_set].toarray(), far=50)
    return origin
