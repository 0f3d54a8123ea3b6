"""A growing copy of some columns of another matrix, stored column by column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from taut import parallel
from taut.arrays import EVERY, Array2D, Booleans, Floats, Integers, Selection
from taut.matrices import vectors
from taut.matrices.base import BLOCK_ENTRIES, Matrix, row_blocks
from taut.matrices.kernels import Vectors
from taut.matrices.sparse import ROWS_EACH
from taut.matrices.vectors import aligned

# From this share of non-zeros on, a vectorised loop over every row beats an indexed one.
_DENSE_SHARE = 0.25


class Extract(Matrix):
    """Columns that are each dense and centred, or sparse and left as they are.

    `columns.whole` has a column of ones first, for coordinate descent on the intercept.
    """

    is_compiled = compiles_loss = True

    def __init__(self, source: Matrix, dtype: type[np.floating[Any]]) -> None:
        self._source = source
        self.shape = (source.shape[0], 0)
        self.origin = np.zeros(0)
        self._slots_used = 1
        ones, zero = aligned(1, self.shape[0], dtype), np.zeros(1, np.intp)
        ones[:] = 1
        self._keep(Vectors(ones, zero, zero, zero, np.empty(0, np.uint32), np.empty(0), 0))

    def _keep(self, columns: Vectors) -> None:
        self.columns = vectors.Windows(columns)
        self._without_ones = vectors.Windows(vectors.some(columns, slice(1, None)))
        self._sparse_entries = int(columns.stops[-1])

    def append(self, chosen: Integers, shift: Floats, scale: Floats, centre: Booleans) -> Booleans:
        """Add the source's `chosen` columns times `scale`.

        Returns which of them lost their `shift` first: those in `centre`, and any that are dense.
        """
        rows, old = self.shape[0], self.columns.whole
        counts = np.zeros(len(chosen), np.intp)
        dense = np.ones(len(chosen), bool)
        positions, values = old.positions, old.values
        if self._source.is_sparse:
            piece = sparse.csc_array(self._source.read(EVERY, chosen))
            dense = centre | (np.diff(piece.indptr) >= _DENSE_SHARE * rows)
            thin = piece[:, ~dense]
            counts[~dense] = np.diff(thin.indptr)
            positions = _appended(positions, self._sparse_entries, thin.indices)
            scaled = thin.data * np.repeat(scale, counts)
            values = _appended(values, self._sparse_entries, scaled)
            self.is_sparse |= not dense.all()

        slots = np.where(dense, self._slots_used + np.cumsum(dense) - 1, -1)
        used, needed = self._slots_used, self._slots_used + int(dense.sum())
        every = 0 if self._source.is_sparse else min(self._source.shape[1] + 1, (1 << 28) // rows)
        pool = vectors.with_room(old.dense, used, needed, every)
        target = pool[used:needed, :rows]
        if self._source.is_sparse:
            target[:] = (piece[:, dense].T.toarray() - shift[dense, None]) * scale[dense, None]
        else:
            source, rows_each = self._source, max(BLOCK_ENTRIES // (8 * len(chosen)), 64)
            parallel.each(
                lambda block: source.write_columns(block, chosen, shift, scale, pool[used:needed]),
                row_blocks(source, parallel.count(), rows_each * (64 if source.is_compiled else 1)),
            )

        stops = self._sparse_entries + np.cumsum(counts)
        places = zip(old[1:4], (slots, stops - counts, stops), strict=True)
        slots, starts, stops = (np.concatenate(pair) for pair in places)
        self._keep(Vectors(pool, slots, starts, stops, positions, values, 0))
        self._slots_used += len(target)
        self.shape = (rows, len(slots) - 1)
        self.origin = np.zeros(self.shape[1])
        return dense

    @property
    def stored(self) -> int:
        return (self._slots_used - 1) * self.shape[0] + self._sparse_entries

    @property
    def nbytes(self) -> int:
        return self.columns.whole.dense[: self._slots_used].nbytes + 12 * self._sparse_entries

    @property
    def product_cost(self) -> float:
        dense_bytes = self.nbytes - 12 * self._sparse_entries
        return 0.02 * dense_bytes + 0.6 * self._sparse_entries + 2.0 * sum(self.shape)

    def blocks(self, threads: int) -> list[slice]:
        in_cache = max(4 * BLOCK_ENTRIES // max(self.shape[1], 1), 2048)
        return row_blocks(self, threads, ROWS_EACH if self.is_sparse else min(in_cache, ROWS_EACH))

    def matmul(self, W: Floats, rows: slice) -> Floats:
        return vectors.combine(self._without_ones[rows], W, rows.stop - rows.start)

    def rmatmul(self, R: Floats, rows: slice) -> Floats:
        return vectors.dots(self._without_ones[rows], R)

    def squares(self, R: Floats, rows: slice) -> Floats:
        return vectors.square_dots(self._without_ones[rows], R)

    def read(self, rows: Selection, columns: Selection) -> Array2D:
        """Only for dense columns: sparse ones are better read from their source."""
        assert not self.is_sparse
        return self.columns.whole.dense[1 : self._slots_used, : self.shape[0]][:, rows][columns].T


def _appended(array: NDArray[Any], used: int, new: NDArray[Any]) -> NDArray[Any]:
    if used + len(new) > len(array):
        array, old = np.empty(2 * (used + len(new)), array.dtype), array
        array[:used] = old[:used]
    array[used : used + len(new)] = new
    return array
