"""What every matrix offers, and how it is cut into row blocks and given an origin."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.arrays import Array2D, Floats, Integers, Selection
from taut.shards.values import spaced_rows

if TYPE_CHECKING:
    from taut.losses.loops import Run

# A dense block of this many entries is still in cache for its second product.
BLOCK_ENTRIES = 1 << 19
# A pass of fewer nanoseconds than this ends before a second thread has woken.
_WORTH_A_THREAD = 100_000
_ABOVE = ~np.tri(128, dtype=bool)


class Matrix(ABC):
    """The user's X less `origin`, a row near the centre of any column that lies far from zero.

    Sums of raw products would lose every digit of a column like a timestamp. Around the origin,
    what centring is left can be done after summing, so that X is never copied or densified.

    Several vectors go side by side along the first axis. Costs are rough nanoseconds: they choose
    between methods, and never depend on a clock.
    """

    shape: tuple[int, int]
    origin: Floats
    is_sparse = False
    # Rows are made on demand: reading them costs far more than a product.
    is_implicit = False
    # Whether `matmul` takes listed rows as well as a span.
    takes_any_rows = False
    # Whether its products are our own kernels, and whether the loss between them is compiled.
    is_compiled = compiles_loss = False
    # Whether it has the shortcuts `round_trip` and `gram`.
    has_round_trip = has_own_gram = False

    @property
    @abstractmethod
    def stored(self) -> int:
        """The entries that a product reads."""

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @property
    @abstractmethod
    def product_cost(self) -> float: ...

    @property
    def levels(self) -> range:
        """The most neighbouring columns that are known never to share a row."""
        return range(0)

    @property
    def is_mostly_levels(self) -> bool:
        """Whether a Hessian is best solved by eliminating its `levels`."""
        rows, columns = self.shape
        if not (300 < columns <= 2 * rows and self.stored <= 25 * rows):
            return False
        return repays_eliminating(len(self.levels), self)

    @abstractmethod
    def blocks(self, threads: int) -> list[slice]:
        """Row blocks for a pass."""

    @abstractmethod
    def matmul(self, W: Floats, rows: slice) -> Floats:
        """`W @ X[rows].T`"""

    @abstractmethod
    def rmatmul(self, R: Floats, rows: slice) -> Floats:
        """`R @ X[rows]`"""

    @abstractmethod
    def squares(self, R: Floats, rows: slice) -> Floats:
        """`R @ X[rows]**2`"""

    @abstractmethod
    def read(self, rows: Selection, columns: Selection) -> Array2D:
        """A dense or sparse piece of floats, which the caller must not change."""

    def read_as_stored(self, rows: Selection, columns: Selection) -> Array2D:
        """`read`, in the matrix's own type wherever that loses nothing."""
        return self.read(rows, columns)

    def moments(self, weights: Floats, rows: slice) -> Floats:
        """Each column's weighted sum and sum of squares, and how many rows with weight store it."""
        moments, each = np.empty((3, self.shape[1])), weights[None]
        moments[:1], moments[1:2] = self.rmatmul(each, rows), self.squares(each, rows)
        moments[2] = np.count_nonzero(weights)
        return moments

    def write_columns(
        self, rows: slice, columns: Integers, shift: Floats, scale: Floats, out: Floats
    ) -> None:
        """`out[:, rows] = ((X[rows, columns] - shift) * scale).T`, where X is not sparse."""
        scaled = (self.read(rows, columns) - shift) * scale
        if out.dtype == np.float32:
            # A held-out row may be of any size, and its weight of zero needs it finite.
            scaled.clip(-1e30, 1e30, out=scaled)
        out[: len(columns), rows] = scaled.T

    def in_place(self) -> Array2D | None:
        """All rows, if that takes no copy: CSR, or row-major floats with the origin still in."""
        return None

    def in_single(self) -> Matrix:
        """The same with quicker products in single precision, or else itself."""
        return self

    def round_trip(
        self, raw: Floats, run: Run, eta: Floats, totals: Floats, rows: slice
    ) -> tuple[Floats, Floats]:
        """Add `[1, X[rows]] @ raw` to `eta`, and return `Data.correlate` of the `run`'s multiples.

        It reads X once. Unless `totals` is empty, it gains the sums of `weighted_terms`.
        """
        raise NotImplementedError

    def gram(self, rows: Integers, weights: Floats, beside: Floats, dtype: Any) -> Floats:
        """The weighted Gram matrix of `[1, X[rows], beside.T]`, multiplied in `dtype`."""
        raise NotImplementedError


def repays_eliminating(levels: int, matrix: Matrix) -> bool:
    """The other columns need a dense factor at each alpha, which should cost a few passes at most.

    Grouping the rows takes a table of each level against each of them.
    """
    rest = matrix.shape[1] - levels
    is_quick = rest**2 * (15 + 0.01 * rest) <= 4 * matrix.product_cost + 3e5
    return is_quick and rest <= min(levels / 2, 600, 3e7 / matrix.shape[1])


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
        np.copyto(tile, tile.T, where=_ABOVE[: len(tile), : len(tile)])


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
    sample, middle = sample.astype(np.float64, copy=False), len(sample) // 2
    median = np.sort(sample, axis=0)[middle]
    near = (np.abs(sample - median) < np.abs(median) / far).sum(axis=0)
    return np.where(near > middle, median, 0.0)
