"""A user's NumPy array, of any real type and layout, converted only a chunk at a time."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from taut import parallel
from taut.arrays import EVERY, Array2D, Floats, Selection
from taut.matrices.base import BLOCK_ENTRIES, Matrix, cut, origin_of, row_blocks, typical_rows
from taut.matrices.products import times
from taut.shards.values import spaced_rows

# A copy in single precision of up to this many entries is within any fit's allowance.
_LARGEST_COPY = 25_000_000


class Dense(Matrix):
    def __init__(
        self,
        array: Array2D,
        weights: Floats | None,
        origin: Floats | None = None,
        precision: Any = np.float64,
    ) -> None:
        """A shard is given its `origin`. Products are summed in this `precision`."""
        self._array, self._precision = np.asarray(array), precision
        self.shape: tuple[int, int] = array.shape
        self._width = 1.0 if precision is np.float64 else 0.5
        self.origin = np.zeros(self.shape[1]) if origin is None else origin
        if weights is not None:
            self.origin = self._origin(weights)
        self._shifted, self._is_far = bool(np.count_nonzero(self.origin)), False
        if self._shifted:
            # Subtracting it after a product loses as many digits as it is spreads from zero.
            few = slice(None, None, len(array) // 8 + 1)
            rows = few if weights is None else typical_rows(weights, self.shape[1])
            ranges = np.ptp(self._array[rows].astype(np.float64), axis=0)
            self._is_far = bool((np.abs(self.origin) > 100 * ranges).any())
        packed = self._array.flags.aligned and self._array.itemsize in self._array.strides
        self._fit_for_blas = array.dtype == precision and packed and not self._is_far
        self._last = threading.local()
        self._single: Dense | None = None
        self._copying = threading.Lock()

    def _origin(self, weights: Floats) -> Floats:
        """Of many columns most are near zero, which shows in their range over any three rows."""
        if self.shape[1] <= 100:
            return origin_of(self._array[typical_rows(weights, self.shape[1])])
        threes = (
            self._array[spaced_rows(weights, 9)].astype(np.float64, copy=False).reshape(3, 3, -1)
        )
        highest, origin = threes.max(axis=0), np.zeros(self.shape[1])
        is_narrow = highest - threes.min(axis=0) < np.abs(highest) / 3
        if len(doubted := is_narrow.any(axis=0).nonzero()[0]):
            rows = typical_rows(weights, len(doubted))
            origin[doubted] = origin_of(self._array[rows[:, None], doubted])
        return origin

    @property
    def suits_kernels(self) -> bool:
        array = self._array
        is_packed = array.flags.c_contiguous and array.flags.aligned
        return is_packed and array.dtype in (np.float32, np.float64) and not self._is_far

    @property
    def stored(self) -> int:
        return self._array.size

    @property
    def nbytes(self) -> int:
        return self._array.nbytes

    @property
    def product_cost(self) -> float:
        return self.stored * (0.15 if self._takes_whole else 0.5) * self._width

    def blocks(self, threads: int) -> list[slice]:
        entries = int(BLOCK_ENTRIES / self._width**2)
        return row_blocks(self, threads, max(entries // max(self.shape[1], 1), 512))

    def matmul(self, W: Floats, rows: slice) -> Floats:
        if not self._takes_whole:
            return np.asarray(
                sum(times(W[:, columns], chunk.T) for columns, chunk in self._chunks(rows))
            )
        product = self._times(W, rows)
        return product - (W @ self.origin)[:, None] if self._shifted else product

    def rmatmul(self, R: Floats, rows: slice) -> Floats:
        if not self._takes_whole:
            return np.hstack([times(R, chunk) for _, chunk in self._chunks(rows)])
        product = self._transposed_times(R, rows)
        return product - np.outer(R.sum(axis=1), self.origin) if self._shifted else product

    @property
    def _takes_whole(self) -> bool:
        """Whether products need no conversion, and may leave the origin until afterwards."""
        return self._fit_for_blas

    def _times(self, W: Floats, rows: slice) -> Floats:
        product = times(W.astype(self._precision, copy=False), self._array[rows].T)
        return product.astype(np.float64, copy=False)

    def _transposed_times(self, R: Floats, rows: slice) -> Floats:
        product = times(R.astype(self._precision, copy=False), self._array[rows])
        return product.astype(np.float64, copy=False)

    def squares(self, R: Floats, rows: slice) -> Floats:
        chunks = (chunk for _, chunk in self._chunks(rows))
        if len(R) == 1 and R.min() == R.max():
            return np.hstack([R[:, :1] * np.einsum("ij,ij->j", chunk, chunk) for chunk in chunks])
        return np.hstack([times(R, np.square(chunk)) for chunk in chunks])

    def in_single(self) -> Matrix:
        """Folds share one copy."""
        array = self._array
        if array.dtype == np.float32 and array.flags.forc and not self._shifted:
            return self._in_single(array)
        with self._copying:
            if self._single is None and array.size <= _LARGEST_COPY:
                copy = np.empty(self.shape, np.float32)
                parallel.each(
                    lambda rows: np.copyto(copy[rows], self.read_as_stored(rows, EVERY)),
                    self.blocks(parallel.count()),
                )
                self._single = self._in_single(copy)
        return self._single or self

    def _in_single(self, array: Array2D) -> Dense:
        single = Dense(array, None, None, np.float32)
        single.compiles_loss = self.compiles_loss
        return single

    def in_place(self) -> Array2D | None:
        flags = self._array.flags
        is_ready = self._array.dtype == np.float64 and flags.c_contiguous and flags.aligned
        return self._array if is_ready else None

    def read(self, rows: Selection, columns: Selection) -> Floats:
        piece: Floats = self.read_as_stored(rows, columns)
        return piece.astype(np.float64, copy=False)

    def read_as_stored(self, rows: Selection, columns: Selection) -> Array2D:
        if isinstance(columns, slice):
            piece = self._array[rows, columns]
        elif not self._array.flags.c_contiguous:
            piece = self._array[rows if isinstance(rows, slice) else rows[:, None], columns]
        elif isinstance(rows, slice):
            piece = self._array[rows].take(columns, axis=1)
        else:
            piece = self._array.take(rows[:, None].astype(np.intp) * self.shape[1] + columns)
        if self._shifted and self.origin[columns].any():
            return np.asarray(np.subtract(piece, self.origin[columns], dtype=np.float64))
        return piece

    def _chunks(self, rows: slice) -> Iterator[tuple[slice, Floats]]:
        """A block's two products follow one another, so each thread keeps its last conversion."""
        spans = cut(self.shape[1], round(self._array[rows].size / BLOCK_ENTRIES))
        if len(spans) > 1 or self._fit_for_blas:
            yield from ((columns, self.read(rows, columns)) for columns in spans)
            return
        last = self._last
        if getattr(last, "rows", None) != rows:
            # Freed first, its memory is used again while it is still in the cache.
            last.rows = last.chunk = None
            last.rows, last.chunk = rows, self.read(rows, spans[0])
        yield spans[0], last.chunk
