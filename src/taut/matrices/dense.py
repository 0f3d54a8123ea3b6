"""A user's NumPy array, of any real type and layout, converted only a chunk at a time."""

import threading
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from taut.matrices.dense_kernels import Slopes

# Over this many entries, a search's passes soon repay loading the kernels.
_WORTH_LOADING = 1 << 21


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
        self.is_compiled = (
            array.dtype in (np.float32, np.float64)
            and self._array.flags.c_contiguous
            and self._array.flags.aligned
            and self._array.size >= _WORTH_LOADING
            and self.shape[1] >= 16
            and not far
        )
        # Four rows must still be in the cache for their second product.
        self.has_round_trip = self.is_compiled and self.shape[1] <= 20_000
        self._last = threading.local()

    @property
    def stored(self) -> int:
        return self._array.size

    @property
    def nbytes(self) -> int:
        return self._array.nbytes

    @property
    def product_cost(self) -> float:
        return self.stored * (0.15 if self._fit_for_blas or self.is_compiled else 0.5)

    def blocks(self, threads: int) -> list[slice]:
        return row_blocks(self, threads, max(BLOCK_ENTRIES // max(self.shape[1], 1), 512))

    def matmul(self, W: Floats, rows: slice) -> Floats:
        if self._by_kernel(len(W)):
            product: Floats = _kernels().matmul(self._array[rows], W)
        elif self._fit_for_blas:
            product = times(W, self._array[rows].T)
        else:
            return np.asarray(
                sum(times(W[:, columns], chunk.T) for columns, chunk in self._chunks(rows))
            )
        return product - (W @ self.origin)[:, None] if self._shifted else product

    def rmatmul(self, R: Floats, rows: slice) -> Floats:
        if self._by_kernel(len(R)):
            product: Floats = _kernels().rmatmul(self._array[rows], R)
        elif self._fit_for_blas:
            product = times(R, self._array[rows])
        else:
            return np.hstack([times(R, chunk) for _, chunk in self._chunks(rows)])
        return product - np.outer(R.sum(axis=1), self.origin) if self._shifted else product

    def _by_kernel(self, vectors: int) -> bool:
        """BLAS copies X for two vectors or more, which only many repay."""
        fewest, most = (2, 6) if self._fit_for_blas else (1, 8)
        return self.is_compiled and fewest <= vectors <= most

    def squares(self, R: Floats, rows: slice) -> Floats:
        chunks = (chunk for _, chunk in self._chunks(rows))
        if len(R) == 1 and R.min() == R.max():
            return np.hstack([R[:, :1] * np.einsum("ij,ij->j", chunk, chunk) for chunk in chunks])
        return np.hstack([times(R, np.square(chunk)) for chunk in chunks])

    def moments(self, weights: Floats, rows: slice) -> Floats:
        if not self.is_compiled:
            return dense_moments(self, weights, rows)
        sums = _kernels().moments(self._array[rows], self.origin, weights)
        return np.vstack([sums, np.full(self.shape[1], np.count_nonzero(weights))])

    def round_trip(
        self, raw: Floats, slopes: "Slopes", eta: Floats, rows: slice
    ) -> tuple[Floats, Floats]:
        """Add `[1, X[rows]] @ raw` to `eta`, and return `Data.correlate` of its `slopes`."""
        eta += raw[0] - raw[1:] @ self.origin
        total, sums = _kernels().round_trip(self._array[rows], raw[1:], slopes, eta)
        return np.array([[total]]), (sums - total * self.origin)[None]

    def in_place(self) -> Array2D | None:
        flags = self._array.flags
        is_ready = self._array.dtype == np.float64 and flags.c_contiguous and flags.aligned
        return self._array if is_ready else None

    def read(self, rows: Selection, columns: Selection) -> Floats:
        piece: Floats = self.read_as_stored(rows, columns)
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


def _kernels() -> ModuleType:
    """Small fits need not load Numba."""
    from taut.matrices import dense_kernels

    return dense_kernels
