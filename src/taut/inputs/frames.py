"""pandas, Polars and Arrow tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.exceptions import DuplicateError

from taut.arrays import Array2D, Integers
from taut.errors import InputError
from taut.tables.table import Table, require_columns
from taut.text import printable


@dataclass(frozen=True)
class Frame:
    """A table. `is_named` is false for pandas' default labels 0, 1, ..., which name nothing."""

    data: nw.DataFrame[Any]
    columns: tuple[str, ...]
    is_named: bool

    def __len__(self) -> int:
        return len(self.data)

    def take(self, rows: Integers) -> "Table":
        return self.table().take(rows)

    def column(self, name: str) -> Any:
        return self.data[:, self._positions([name])[0]].to_native()

    def select(self, names: Sequence[str]) -> "Frame":
        if tuple(names) == self.columns:
            return self
        return Frame(self.data[:, self._positions(names)], tuple(names), self.is_named)

    def numbers(self) -> Array2D | None:
        """The table as one array, and a view if it is one already; None unless all is numbers."""
        if not all(dtype.is_numeric() for dtype in self.data.schema.dtypes()):
            return None
        matrix = self.data.to_numpy()
        # Decimals and nullable columns share no NumPy type with the others.
        return None if matrix.dtype == object else matrix

    def table(self) -> Table:
        series = dict(zip(self.columns, map(_in_polars, self.data.iter_columns()), strict=True))
        types = zip(self.columns, self.data.schema.dtypes(), strict=True)
        declared = frozenset(name for name, dtype in types if dtype in (nw.Categorical, nw.Enum))
        return Table(pl.DataFrame(series), "X", lambda row: f"X, row {row}", False, declared)

    def _positions(self, names: Sequence[str]) -> list[int]:
        require_columns(names, self.columns, "X")
        positions = {name: position for position, name in enumerate(self.columns)}
        return [positions[name] for name in names]


def _in_polars(column: nw.Series[Any]) -> pl.Series:
    if not column.implementation.is_pandas_like():
        return column.to_polars()
    # By way of NumPy, since pandas may be installed without Arrow.
    native = column.to_native()
    if isinstance(column.dtype, nw.Datetime) and column.dtype.time_zone:
        native = native.dt.tz_convert(None)
    if isinstance(native.dtype, np.dtype) and native.dtype.kind != "O":
        unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(native.dtype.kind)
        return pl.Series(native.to_numpy(unit))
    codes, distinct = native.factorize()
    values = [
        value.item() if isinstance(value, np.generic) else value for value in distinct.tolist()
    ]
    kinds = {type(value) for value in values}
    if len(kinds) > 1 and not kinds <= {int, float}:
        values = [str(value) for value in values]
    # A gap's code is -1, which is the last place.
    return pl.Series([*values, None], strict=False).gather(codes)


def as_frame(X: Any) -> Frame | None:
    """X as a table, or None if it is not one."""
    try:
        table = nw.from_native(X, pass_through=True)
    except DuplicateError as error:
        repeats = printable(" ".join(str(error).split()))
        raise InputError(f"Each column of X needs a name of its own. {repeats}") from None
    if isinstance(table, nw.LazyFrame):
        raise InputError("X must be a table in memory; got a lazy one. Collect it first.")
    if not isinstance(table, nw.DataFrame):
        return None
    labels: list[Any] = table.columns
    names = tuple(str(label) for label in labels)
    return Frame(table, names, is_named=any(isinstance(label, str) for label in labels))
