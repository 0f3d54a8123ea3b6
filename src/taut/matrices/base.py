"""What every matrix offers, and how it is cut into row blocks and given an origin."""

from itertools import pairwise
from typing import Protocol

import numpy as np

from taut.arrays import Array2D, Floats, Integers, Selection
from taut.shards.values import spaced_rows

# A dense block of this many entries is still in cache for its second product.
BLOCK_ENTRIES = 1 << 19
# A pass of fewer nanoseconds than this ends before a second thread has woken.
_WORTH_A_THREAD = 100_000


class Matrix(Protocol):
    """The user's X less `origin`, a row near the centre of any column that lies far from zero.

    Sums of raw products would lose every digit of a column like a timestamp. Around the origin,
    what centring is left can be done after summing, so that X is never copied or densified.

    Several vectors go side by side along the first axis. Costs are rough nanoseconds: they choose
    between methods, and never depend on a clock.
    """

    shape: tuple[int, int]
    origin: Floats
    is_sparse: bool
    # Rows are made on demand: reading them costs far more than a product, which takes any rows.
    is_implicit: bool

    @property
    def stored(self) -> int:
        """The entries that a product reads."""

    @property
    def nbytes(self) -> int: ...

    @property
    def product_cost(self) -> float: ...

    def blocks(self, threads: int) -> list[slice]:
        """Row blocks for a pass."""

    def matmul(self, W: Floats, rows: slice) -> Floats:
        """`W @ X[rows].T`"""

    def rmatmul(self, R: Floats, rows: slice) -> Floats:
        """`R @ X[rows]`"""

    def squares(self, R: Floats, rows: slice) -> Floats:
        """`R @ X[rows]**2`"""

    def moments(self, weights: Floats, rows: slice) -> Floats:
        """Each column's weighted sum and sum of squares, and how many rows with weight store it."""

    def in_place(self) -> Array2D | None:
        """All rows, if that takes no copy: CSR, or row-major floats with the origin still in."""

    def read(self, rows: Selection, columns: Selection) -> Array2D:
        """A dense or sparse piece of floats, which the caller must not change."""


def dense_moments(matrix: Matrix, weights: Floats, rows: slice) -> Floats:
    """`Matrix.moments`, where every entry is stored."""
    counts = np.full((1, matrix.shape[1]), np.count_nonzero(weights))
    return np.vstack(
        [matrix.rmatmul(weights[None], rows), matrix.squares(weights[None], rows), counts]
    )


def cut(length: int, pieces: int) -> list[slice]:
    """Nearly equal slices, none empty."""
    if (pieces := min(pieces, length)) <= 1:
        return [slice(0, length)]
    return [slice(a, b) for a, b in pairwise(i * length // pieces for i in range(pieces + 1))]


def in_cache(array: Floats) -> list[slice]:
    """Spans of its first axis whose temporaries stay in the cache."""
    return cut(len(array), array.size >> 15)


def mirror(square: Floats) -> None:
    """Copy its lower triangle over its upper, in tiles that stay in the cache."""
    for span in cut(len(square), -(-len(square) // 128)):
        square[: span.start, span] = square[span, : span.start].T
        tile = square[span, span]
        np.copyto(tile, tile.T, where=~np.tri(len(tile), dtype=bool))


def row_blocks(matrix: Matrix, threads: int, rows_each: int) -> list[slice]:
    """Blocks of at most about `rows_each` rows, the same number for each thread."""
    rows = matrix.shape[0]
    if matrix.product_cost < _WORTH_A_THREAD:
        threads = 1
    return cut(rows, threads * -(-rows // (threads * rows_each)))


def typical_rows(weights: Floats, columns: int) -> Integers:
    """An odd number of rows, evenly spaced by weight; fewer if they are long, or few."""
    count = min(max(100_000 // max(columns, 1), 7), max(len(weights) // 8, 7), 63) | 1
    return spaced_rows(weights, count)


def origin_of(sample: Array2D, far: float = 6) -> Floats:
    """Each column's median where that is `far` spreads from zero, and zero elsewhere.

    The median is one of the column's own values, so a constant column becomes exactly zero.
    """
    middle = len(sample) // 2
    median = np.sort(sample, axis=0)[middle]
    near = (np.abs(sample - median) < np.abs(median) / far).sum(axis=0)
    return np.where(near > middle, median, 0.0)
