"""A user's NumPy array, of any real type and layout, converted only a chunk at a time."""

import threading
from collections.abc import Iterator

import numpy as np

from taut.arrays import Array2D, Floats, Selection
from taut.matrices.base import (
    BLOCK_ENTRIES,
    cut,
    dense_moments,
    origin_of,
    row_blocks,
    typical_rows,
)
from taut.matrices.products import times

# For more vectors than this, BLAS repays a conversion.
_FEW = 8


class Dense:
    is_sparse = is_implicit = False

    def __init__(
        self, array: Array2D, weights: Floats | None, origin: Floats | None = None
    ) -> None:
        """A shard is given its `origin`."""
        self._array = np.asarray(array)
        self.shape: tuple[int, int] = array.shape
        self.dtype = self._array.dtype
        sample = np.zeros((1, self.shape[1]))
        if weights is not None:
            sample = self._array[typical_rows(weights, self.shape[1])].astype(np.float64)
        elif origin is not None and origin.any():
            sample = self._array[:: len(array) // 8 + 1].astype(np.float64)
        self.origin = origin_of(sample) if origin is None else origin
        if origin is None and weights is not None and len(doubted := np.flatnonzero(self.origin)):
            # Among very many columns, a few rows make some look far from zero by chance.
            more = self._array[np.ix_(typical_rows(weights, len(doubted)), doubted)]
            self.origin[doubted] = origin_of(more.astype(np.float64))
        self._shifted = bool(self.origin.any())
        # Subtracting the origin after a product loses as many digits as it is spreads from zero.
        far = self._shifted and (np.abs(self.origin) > 100 * np.ptp(sample, axis=0)).any()
        packed = self._array.flags.aligned and self._array.itemsize in self._array.strides
        self._fit_for_blas = array.dtype == np.float64 and packed and not far
        # Loading the kernels takes as long as a few passes over this many entries.
        self._fit_for_kernels = (
            array.dtype == np.float32
            and self._array.flags.c_contiguous
            and self._array.flags.aligned
            and self._array.size >= 1 << 23
            and self.shape[1] >= 32
            and not far
        )
        self._last = threading.local()

    @property
    def stored(self) -> int:
        return self._array.size

    @property
    def nbytes(self) -> int:
        return self._array.nbytes

    @property
    def product_cost(self) -> float:
        return self.stored * (0.15 if self._fit_for_blas or self._fit_for_kernels else 0.5)

    def blocks(self, threads: int) -> list[slice]:
        return row_blocks(self, threads, max(BLOCK_ENTRIES // max(self.shape[1], 1), 512))

    def matmul(self, W: Floats, rows: slice) -> Floats:
        if self._fit_for_blas:
            product: Floats = times(W, self._array[rows].T)
        elif self._fit_for_kernels and len(W) <= _FEW:
            from taut.matrices.single_kernels import matmul

            product = matmul(self._array[rows], W)
        else:
            return np.asarray(
                sum(times(W[:, columns], chunk.T) for columns, chunk in self._chunks(rows))
            )
        return product - (W @ self.origin)[:, None] if self._shifted else product

    def rmatmul(self, R: Floats, rows: slice) -> Floats:
        if self._fit_for_blas:
            product: Floats = times(R, self._array[rows])
        elif self._fit_for_kernels and len(R) <= _FEW:
            from taut.matrices.single_kernels import rmatmul

            product = rmatmul(self._array[rows], R)
        else:
            return np.hstack([times(R, chunk) for _, chunk in self._chunks(rows)])
        return product - np.outer(R.sum(axis=1), self.origin) if self._shifted else product

    def squares(self, R: Floats, rows: slice) -> Floats:
        chunks = (chunk for _, chunk in self._chunks(rows))
        if len(R) == 1 and R.min() == R.max():
            return np.hstack([R[:, :1] * np.einsum("ij,ij->j", chunk, chunk) for chunk in chunks])
        return np.hstack([times(R, np.square(chunk)) for chunk in chunks])

    moments = dense_moments

    def in_place(self) -> Array2D | None:
        flags = self._array.flags
        is_ready = self._array.dtype == np.float64 and flags.c_contiguous and flags.aligned
        return self._array if is_ready else None

    def read(self, rows: Selection, columns: Selection) -> Floats:
        piece = self.read_as_stored(rows, columns)
        return piece if self._fit_for_blas else piece.astype(np.float64, copy=False)

    def read_as_stored(self, rows: Selection, columns: Selection) -> Array2D:
        """`read`, in the array's own type wherever that loses nothing."""
        if isinstance(columns, slice):
            piece = self._array[rows, columns]
        elif not isinstance(rows, slice):
            piece = self._array[np.ix_(rows, columns)]
        elif self._array.flags.c_contiguous:
            piece = self._array[rows].take(columns, axis=1)
        else:
            piece = self._array[rows, columns]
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
