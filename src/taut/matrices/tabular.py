"""Sparse rows that are a few numbers and a few ones, as a table's are, laid out for quick products.

Neither kind needs both a position and a value, so a product reads a third of the bytes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Array2D, Floats, Integers
from taut.compiled import kernel, plain
from taut.matrices.kernels import Vectors

_SAMPLE_ROWS, _LONGEST_ROW = 256, 40
# Fewer rows would not repay the copy, and more columns would not stay in the cache.
_LEAST_ROWS, _MOST_COLUMNS = 5000, 100_000


class Tabular(NamedTuple):
    """`numbers` are the columns `filled`, written out. `ones` are the other entries' positions.

    Rows with fewer of those are padded with the position `width`, which is one past the last.
    """

    filled: Integers
    numbers: Floats
    ones: NDArray[np.uint32]
    width: int

    def matmul(self, W: Floats, rows: slice) -> Floats:
        ones, padded = self.ones[rows], np.zeros((len(W), self.width + 1))
        padded[:, :-1], out = W, np.zeros((len(W), len(ones)))
        _gather(self._replace(ones=ones), rows.start or 0, padded, out)
        return out

    def rmatmul(self, R: Floats, rows: slice) -> Floats:
        out = np.zeros((len(R), self.width + 1))
        _spread(self._replace(ones=self.ones[rows]), rows.start or 0, plain(R), out)
        return out[:, :-1]


def as_tabular(csr: Array2D, rows: Vectors) -> Tabular | None:
    """None unless its `rows` are of that kind, and all of about one length."""
    count, width = csr.shape
    if count < _LEAST_ROWS or width > _MOST_COLUMNS:
        return None
    longest = int((rows.stops - rows.starts).max())
    if longest > min(_LONGEST_ROW, 1.5 * csr.nnz / count):
        return None
    sample = csr[:: count // _SAMPLE_ROWS + 1]
    filled = np.unique(sample.indices[(sample.data != 1) & (sample.data != 0)]).astype(np.intp)
    if len(filled) > longest:
        return None
    places = np.full(width, -1, np.int8)
    places[filled] = np.arange(len(filled))
    numbers, room = np.zeros((len(filled), count)), longest - len(filled)
    while 0 <= room <= longest:
        ones = np.full((count, room), width, np.uint32)
        if (room := _split(rows, places, numbers, ones)) == ones.shape[1]:
            return Tabular(filled, numbers, ones, width)
    return None


@kernel
def _split(
    rows: Vectors, places: NDArray[np.int8], numbers: Floats, ones: NDArray[np.uint32]
) -> int:
    """Returns the room that `ones` needs for a row, or -1 if an entry is of neither kind."""
    room = ones.shape[1]
    for i in range(len(ones)):
        count = 0
        for at in range(np.uint64(rows.starts[i]), np.uint64(rows.stops[i])):
            j, value = rows.positions[at], rows.values[at]
            if places[j] >= 0:
                numbers[places[j], i] = value
            elif value == 1:
                if count < ones.shape[1]:
                    ones[i, count] = j
                count += 1
            elif value != 0:
                return -1
        room = max(room, count)
    return int(room)


@kernel
def _gather(table: Tabular, first: int, V: Floats, out: Floats) -> None:
    """`table.ones` are those of the rows from `first` on."""
    ones = table.ones
    for k in range(len(V)):
        v, sums = V[k], out[k]
        for i in range(len(sums)):
            for place in range(ones.shape[1]):
                sums[i] += v[ones[i, place]]
        for place, j in enumerate(table.filled):
            x, multiple = table.numbers[place, first:], v[j]
            for i in range(len(sums)):
                sums[i] += multiple * x[i]


@kernel
def _spread(table: Tabular, first: int, R: Floats, out: Floats) -> None:
    ones = table.ones
    for k in range(len(R)):
        r, sums = R[k], out[k]
        for place, j in enumerate(table.filled):
            x, total = table.numbers[place, first:], 0.0
            for i in range(len(r)):
                total += r[i] * x[i]
            sums[j] = total
        for i in range(len(r)):
            multiple = r[i]
            for place in range(ones.shape[1]):
                sums[ones[i, place]] += multiple
