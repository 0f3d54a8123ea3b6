"""Which of a grid's first rows is its header."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from taut.errors import InputError
from taut.reading.grid import Grid
from taut.reading.names import key_of
from taut.tables.text_column import GAPS

_QUANTITY = re.compile(r"[-+\u2212($€£]*[.,]?[0-9][-0-9.,/:' ]*(?:[eE][-+]?[0-9]+)?[%)]?")
_MOST_ROWS, _MOST_CELLS = 60, 200_000


class Top:
    """The first rows that hold anything. `positions` are their places in the grid."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        count = min(_MOST_ROWS, max(4, _MOST_CELLS // grid.cells.width))
        self.positions = np.flatnonzero(grid.is_filled)[:count]
        self.rows = [[(c or "").strip() for c in row] for row in grid.cells[self.positions].rows()]
        self._filled = [len(row) - row.count("") for row in self.rows]

    def first_row(self, expected: Sequence[str]) -> int:
        """Where the table starts, below any title."""
        later = self._filled[len(self.rows) // 2 :]
        usual = sorted(later)[len(later) // 2]
        is_wide = [filled > usual / 2 for filled in self._filled]
        first = is_wide.index(True)
        matches = [self._matches(row, expected) for row in range(len(self.rows))]
        best = max(range(len(self.rows)), key=lambda row: (matches[row], is_wide[row]))
        is_plausible = best <= first or self._starts_table(best) or self._precedes_numbers(best)
        if matches[best] > 1 or (matches[best] and is_plausible):
            # A title may be just the name of a column.
            is_title = best < first and self._filled[best] == 1 and self._starts_table(first)
            return first if is_title else best
        return next((r for r in range(first, len(self.rows)) if self._starts_table(r)), first)

    def _matches(self, row: int, expected: Sequence[str]) -> int:
        if not expected:
            return 0
        # Small numbers are the names of columns that have none, and common as values.
        keys = {key_of(name) for name in expected if not (name.isdecimal() and len(name) < 4)}
        return len(keys.intersection(key_of(cell) for cell in self.rows[row]))

    def _starts_table(self, row: int) -> bool:
        """Whether this is a row of words over numbers, with nothing like a row of data above it."""
        if row + 1 == len(self.rows) or self._has_numbers(row) or not self._has_numbers(row + 1):
            return False
        if self._filled[row] < self._filled[row + 1] - 1 or any(
            c in GAPS[1:] for c in self.rows[row]
        ):
            return False
        if row == 0 or max(self._filled[:row]) < self._filled[row]:
            return True
        # Pairs such as "Exported,2024-05-01" above a gap.
        is_set_off = self.positions[row] > self.positions[row - 1] + 1
        return bool(is_set_off and max(self._filled[:row]) <= 2)

    def _precedes_numbers(self, row: int) -> bool:
        """Whether the first numbers of the file are in the next row."""
        return next(filter(self._has_numbers, range(len(self.rows))), None) == row + 1

    def _has_numbers(self, row: int) -> bool:
        return any(map(_QUANTITY.fullmatch, self.rows[row]))

    def require_header(self, row: int, expected: Sequence[str]) -> None:
        """Refuse a first row that is evidently one more row of data."""
        header, below = self.rows[row], self.rows[row + 1 :]
        counting = ([str(k + start) for k in range(len(header))] for start in (0, 1))
        if self._matches(row, expected) or header in counting or not below:
            return
        alike = False
        for name, cells in zip(header, zip(*below, strict=True), strict=True):
            values = Counter(cell for cell in cells if cell not in GAPS)
            if name in GAPS or not values:
                continue
            if all(map(_QUANTITY.fullmatch, values)):
                if not _QUANTITY.fullmatch(name):
                    return
                alike = True
            alike |= values[name] > 1
        if alike:
            raise InputError(
                f"{self.grid.locate(self.positions[row])} looks like data, not like column names. "
                "Give --no-header to name the columns 1, 2, ...; or, if it is the header, "
                f"--skip-rows {self.grid.lines[self.positions[row]] - 1}."
            )
