"""What a typed column's rows add up to: all that learning its encoding needs."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from taut.arrays import Floats
from taut.shards.values import Shards, mapped
from taut.tables.cells import Typed
from taut.tables.census import Merger, census_of, different_cells, sampled
from taut.tables.coded import Coded
from taut.tables.encoding import Kind
from taut.tables.matrix import CYCLE_CODES, mean_and_weight, pooled_mean, values_of

# Whether a column is free text is judged from this many of its cells.
_FIRST_CELLS = 200


@dataclass
class Tally:
    """Of the rows with weight. Each of `means` is a mean and its weight.

    A date has its `extremes` and the `codes` met in each cycle. Text has a census of up to `most`
    of its cells, and the `spaces` in each of its first.
    """

    kind: Kind
    most: int | None
    present: int
    missing: int
    means: list[tuple[float, float]] = field(default_factory=list)
    extremes: list[float] = field(default_factory=list)
    codes: dict[str, set[int]] = field(default_factory=dict)
    spaces: list[int] = field(default_factory=list)
    cells: Merger | None = None

    @property
    def census(self) -> pl.DataFrame:
        assert self.cells is not None
        return self.cells.total()

    @property
    def different(self) -> int:
        return different_cells(self.census, self.most)

    @property
    def is_complete(self) -> bool:
        return self.most is None or len(self.census) < self.most

    def add(self, later: Tally) -> None:
        self.present += later.present
        self.missing += later.missing
        self.means += later.means
        if len(self.means) > 64:
            self.means = [pooled_mean(self.means)]
        ends = sorted(self.extremes + later.extremes)
        self.extremes = ends[:1] + ends[-1:]
        for cycle, codes in later.codes.items():
            self.codes.setdefault(cycle, set()).update(codes)
        self.spaces = (self.spaces + later.spaces)[:_FIRST_CELLS]
        if self.cells is not None:
            self.cells.add(later.census)


def tallied(typed: Any, weights: Any, names: list[str], most: int) -> dict[str, Tally]:
    """A pass. Columns in memory have all their cells counted, whatever `most` is."""
    if not isinstance(typed, Shards):
        return _tallies(typed, weights, names, None)
    total: dict[str, Tally] = {}
    for own in mapped(_tallies, typed, weights, names, most).each():
        for name, tally in (own or {}).items():
            if total.setdefault(name, tally) is not tally:
                total[name].add(tally)
    return total


def _tallies(
    typed: dict[str, Typed], weights: Floats | None, names: list[str], most: int | None
) -> dict[str, Tally]:
    if weights is None or weights.all():
        return {name: _tally(typed[name], weights, most) for name in names}
    # A row of weight zero is no row: it brings no level and no gap.
    rows = np.flatnonzero(weights)
    return {name: _tally(typed[name][rows], weights[rows], most) for name in names}


def _tally(series: Typed, weights: Floats | None, most: int | None) -> Tally:
    missing = series.null_count()
    tally = Tally("number", most, len(series) - missing, missing)
    if isinstance(series, Coded):
        tally.kind, tally.cells = "category", Merger(partial(sampled, most=most))
        tally.cells.add(sampled(census_of(series), most))
        codes = series.codes[series.codes < len(series.cells)] if missing else series.codes
        tally.spaces = [cell.count(" ") for cell in series.cells[codes[:_FIRST_CELLS]].to_list()]
        return tally
    values = values_of(series)
    tally.means = [mean_and_weight(values, weights)]
    if series.dtype == pl.Boolean:
        tally.kind = "boolean"
    elif series.dtype.is_temporal():
        tally.kind, dates = "date", series.drop_nulls()
        tally.extremes = [np.nanmin(values), np.nanmax(values)] if len(dates) else []
        tally.codes = {cycle: set(codes(dates).unique()) for cycle, codes in CYCLE_CODES.items()}
    return tally
