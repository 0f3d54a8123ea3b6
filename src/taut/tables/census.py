"""A column's different cells, counted over any number of shards in a bounded room."""

from collections.abc import Callable

import numpy as np
import polars as pl

from taut.tables.coded import Coded

_MOST_WAITING = 256


def census_of(text: Coded, start: int = 0) -> pl.DataFrame:
    """Each `cell`, the number of `rows` that hold it, and the `first`, counting from `start`."""
    cells, codes = text.cells, text.codes.astype(np.intp)
    rows = np.bincount(codes, minlength=len(cells))[: len(cells)]
    first, held = np.full(len(cells) + 1, len(codes)), np.flatnonzero(rows)
    np.minimum.at(first, codes, np.arange(len(codes)))
    return pl.DataFrame({"cell": cells[held], "rows": rows[held], "first": start + first[held]})


def is_drawn(most: int) -> pl.Expr:
    """The cells of least hash: a random sample that is the same however the rows are cut."""
    hashes = pl.col("cell").hash()
    return hashes <= hashes.bottom_k(most).max()


def sampled(census: pl.DataFrame, most: int | None) -> pl.DataFrame:
    return census if most is None or len(census) <= most else census.filter(is_drawn(most))


def different_cells(sample: pl.DataFrame, most: int | None) -> int:
    """Exact if the sample is not full; otherwise an estimate, to about 1 / sqrt(most)."""
    if most is None or len(sample) < most:
        return len(sample)
    return max(most, (most - 1) * 2**64 // int(sample["cell"].hash().sort()[-1]))


class Merger:
    """Adds up the shards' censuses. `thin` bounds the sum."""

    def __init__(self, thin: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        self._thin, self._waiting = thin, 0
        self._parts: list[pl.DataFrame] = []

    def add(self, census: pl.DataFrame) -> None:
        self._parts.append(census)
        self._waiting += len(census)
        # Merging only once the cells have doubled keeps the time linear.
        if self._waiting > 2 * len(self._parts[0]) + 1000 or len(self._parts) > _MOST_WAITING:
            self.total()

    def total(self) -> pl.DataFrame:
        if len(self._parts) > 1:
            cells = pl.concat(self._parts).group_by("cell")
            self._parts = [self._thin(cells.agg(pl.col("rows").sum(), pl.col("first").min()))]
        self._waiting = len(self._parts[0])
        return self._parts[0]
