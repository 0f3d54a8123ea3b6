"""Text as its different cells and a code for each row, so that each cell is worked on once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from taut.arrays import Selection


@dataclass(frozen=True)
class Coded:
    """Each row's position among `cells`, which may be more than rows hold. A gap's is past them."""

    cells: pl.Series
    codes: NDArray[Any]

    @classmethod
    def of(cls, text: pl.Series) -> Coded:
        text = as_enum(text)
        dtype, codes = text.dtype, text.to_physical()
        assert isinstance(dtype, pl.Enum)
        if codes.has_nulls():
            codes = codes.cast(pl.UInt32).fill_null(len(dtype.categories))
        return cls(dtype.categories, codes.to_numpy())

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Selection) -> Coded:
        return Coded(self.cells, self.codes[rows])

    def null_count(self) -> int:
        return int(np.count_nonzero(self.codes == len(self.cells)))

    def text(self) -> pl.Series:
        return gathered(self._with_a_gap, self.codes)

    def as_enum(self) -> pl.Series:
        return gathered(self._with_a_gap.cast(pl.Enum(self.cells)), self.codes)

    @property
    def _with_a_gap(self) -> pl.Series:
        return self.cells.rename("cells").append(self.cells.clear(1)).rechunk()

    def renamed(self, cells: pl.Series) -> Coded:
        """With one of these in place of each cell. They may repeat, or be null."""
        if cells.equals(self.cells):
            return self
        new = Coded.of(cells)
        return Coded(new.cells, np.append(new.codes, np.uint32(len(new.cells))).take(self.codes))


def gathered(values: pl.Series, codes: NDArray[Any]) -> pl.Series:
    """Polars is fastest with unsigned positions."""
    return values[pl.Series(codes.astype(np.uint32, copy=False))]


def as_enum(text: pl.Series) -> pl.Series:
    if text.dtype == pl.Enum:
        return text
    different = text.unique().cast(pl.String)
    return text.cast(pl.Enum(different.drop_nulls() if text.has_nulls() else different))
