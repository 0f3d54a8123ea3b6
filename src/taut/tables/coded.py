"""Text as its different cells and a code for each row, so that each cell is worked on once."""

from typing import Any

import polars as pl
from numpy.typing import NDArray


def coded(text: pl.Series) -> pl.Series:
    """As an Enum. One that was an Enum already may have categories that no row holds."""
    if text.dtype == pl.Enum:
        return text
    different = text.unique().cast(pl.String)
    return text.cast(pl.Enum(different.drop_nulls() if text.has_nulls() else different))


def cells_of(text: pl.Series) -> pl.Series:
    """Of `coded` text."""
    dtype = text.dtype
    assert isinstance(dtype, pl.Enum)
    return dtype.categories


def cells_and_codes(text: pl.Series) -> tuple[pl.Series, NDArray[Any]]:
    """The different cells, and each row's position among them. A gap's is one past the last."""
    text = coded(text)
    cells, codes = cells_of(text), text.to_physical()
    if codes.has_nulls():
        codes = codes.cast(pl.UInt32).fill_null(len(cells))
    return cells, codes.to_numpy()
