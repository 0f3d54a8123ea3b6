"""Leaving out a table's rows that have no target."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.arrays import Booleans, Integers
from taut.errors import InputError
from taut.inputs.numbers import as_array, require_length


class NoTargetError(InputError):
    def __init__(self, *_: object) -> None:
        super().__init__("The target is empty in every row. Check that it is the right column.")


@dataclass(frozen=True)
class Kept:
    """The rows that have a target, out of the `total` that were passed."""

    rows: Integers
    total: int

    def of(self, values: Any, name: str) -> Any:
        """The same rows of something else that has one value for each."""
        if values is None:
            return None
        array = as_array(values, name)
        if array.ndim == 0:
            return array
        require_length(array, name, self.total)
        return array[self.rows]

    def among(self, rows: Integers) -> Integers:
        """The new positions of those of `rows` that were kept."""
        return np.searchsorted(self.rows, rows[np.isin(rows, self.rows)])


def split_at_gaps(y: Any, rows: int) -> tuple[Any, Booleans]:
    """A shard's targets, and which of its rows have one. None need, as other shards may."""
    has_target = np.zeros(rows, bool)
    try:
        y, kept = without_gaps(y, rows)
    except NoTargetError:
        return np.empty(0), has_target
    has_target[kept.rows if kept else slice(None)] = True
    return y, has_target


def without_gaps(y: Any, rows: int) -> tuple[Any, Kept | None]:
    """A table's own column may have gaps. In an array they are a fault, which is found later."""
    import narwhals as nw

    series = nw.from_native(y, allow_series=True, pass_through=True)
    if not isinstance(series, nw.Series) or len(series) != rows:
        return y, None
    # Polars would read a name such as * as a pattern.
    series = series.alias("y")
    if series.dtype.is_float():
        # A null comes out as NaN.
        gaps = np.isnan(series.to_numpy())
    else:
        gaps = series.is_null().to_numpy().astype(bool)
    if series.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object):
        # Arrow's CSV reader, for one, gives an empty cell of text as "".
        cells = series.to_list()
        gaps |= [isinstance(cell, str) and not cell.strip() for cell in cells]
    if gaps.all():
        raise NoTargetError
    if not gaps.any():
        return y, None
    kept = Kept(np.flatnonzero(~gaps), rows)
    present = series[kept.rows].to_native()
    # pandas keeps booleans that have gaps as objects.
    return present.infer_objects() if series.dtype == nw.Object else present, kept
