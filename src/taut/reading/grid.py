"""The cells of a text file or a sheet, before any row has been taken for the header."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from taut.arrays import Booleans, Integers


@dataclass(frozen=True)
class Grid:
    """For each row: the line on which it starts, its number of cells, and whether any is filled.

    A blank line has no cells. `place` is what stands before a line's number in a message.
    `separator` is None for a sheet. `decimal` is the mark with which a sheet's true numbers have
    been spelt, if that is not a point.
    """

    cells: pl.DataFrame
    lines: Integers
    widths: Integers
    is_filled: Booleans
    name: str
    place: str
    separator: str | None
    decimal: Literal[","] | None = None

    def locate(self, row: int) -> str:
        return f"{self.place} {self.lines[row]}"
