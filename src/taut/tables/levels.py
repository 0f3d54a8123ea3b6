"""A category's levels: finding them in training, and matching new cells to them by name."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from taut.arrays import Integers
from taut.tables.coded import Coded

MISSING, UNSEEN = -1, -2


def _key(text: pl.Expr) -> pl.Expr:
    """What is left of a name after the ways in which retyping or re-saving changes it."""
    plain = text.str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    return plain.str.replace(r"^(-?\d+)[.,]0+$", "${1}")


def levels_of(census: pl.DataFrame, merge_spellings: bool) -> tuple[tuple[str, ...], list[str]]:
    """The sorted levels, and the spellings of one level that was written in several ways.

    Such a level takes its commonest spelling.
    """
    counts = census.select("rows", level="cell", key=_key(pl.col("cell")))
    counts = counts.sort(["key", "rows", "level"], descending=[False, True, False])
    if not merge_spellings or counts["key"].n_unique() == len(counts):
        return tuple(counts["level"].to_list()), []
    repeated = counts.filter(pl.col("key").is_duplicated())
    example = repeated.filter(pl.col("key") == repeated["key"][0])["level"]
    return tuple(counts.filter(pl.col("key").is_first_distinct())["level"]), example.to_list()


def codes_of(text: pl.Series, levels: Sequence[str]) -> Integers:
    """Each row's position among `levels`, or MISSING or UNSEEN."""
    coded = Coded.of(text)
    return matched(coded.cells, levels).take(coded.codes)


def matched(cells: pl.Series, levels: Sequence[str]) -> Integers:
    """Each cell's position among `levels`: by its exact name, or else by the one that is alike.

    Last comes MISSING, for the code of a gap.
    """
    exact = dict(zip(levels, range(len(levels)), strict=True))
    found = np.array([*(exact.get(cell, UNSEEN) for cell in cells.to_list()), MISSING], np.intp)
    if len(others := np.flatnonzero(found == UNSEEN)):
        key = _key(pl.col("level"))
        known = pl.Series("level", levels, pl.String).to_frame().select(key).with_row_index("place")
        alike = known.filter(pl.col("level").is_unique())
        keys = cells[others].to_frame("level").select(key)
        places = keys.join(alike, on="level", how="left", maintain_order="left")["place"]
        found[others] = places.cast(pl.Int64).fill_null(UNSEEN).to_numpy()
    return found
