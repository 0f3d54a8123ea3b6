"""Room for a working set's Gram matrix."""

from collections.abc import Callable

import numpy as np

from taut.arrays import Floats

_PANEL_ENTRIES = 600_000


class GrowingSquare:
    """A square that grows in place, in memory that costs nothing until it is written."""

    def __init__(self) -> None:
        self._memory, self._square = np.empty(0), np.empty((0, 0))

    def extended(self, known: int, size: int, rows: Callable[[int, int], Floats]) -> Floats:
        """Fill in from `known` on. `rows(start, stop)` gives those rows up to column `stop`."""
        square, panel = self._resized(size, known), max(_PANEL_ENTRIES // size, 128)
        for start in range(known, size, panel):
            stop = min(start + panel, size)
            square[start:stop, :stop] = new = rows(start, stop)
            square[:start, start:stop] = new[:, :start].T
        return square

    def _resized(self, size: int, kept: int) -> Floats:
        """A square of at least `size`, with the leading `kept` rows and columns as they were."""
        old = self._square
        if len(old) < size:
            # An odd width keeps the rows from falling on the same cache sets.
            width = (size + size // 8 + 64) | 1
            if len(self._memory) < width**2:
                self._memory = np.empty((width if width < 500 else max(width, 4600)) ** 2)
            self._square = self._memory[: width**2].reshape(width, width)
            for row in reversed(range(kept)):
                self._square[row, :kept] = old[row, :kept]
        return self._square
