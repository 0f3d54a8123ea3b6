"""pandas, Polars and Arrow tables."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.dtypes import DType
from narwhals.exceptions import DuplicateError
from polars.exceptions import PolarsError

from taut.arrays import Array2D, Floats, Integers
from taut.errors import InputError
from taut.tables.coded import Coded, gathered
from taut.tables.encoding import Kind
from taut.tables.table import Table, require_columns
from taut.text import listing, printable, quote

# Converting this many categories that no row holds costs less than finding those that one does.
_FEW = 1_000
_UNREADABLE = TypeError, ValueError, OverflowError, NotImplementedError, PolarsError


@dataclass(frozen=True)
class Frame:
    """A table. `is_named` is false for pandas' default labels 0, 1, ..., which name nothing."""

    data: nw.DataFrame[Any]
    columns: tuple[str, ...]
    is_named: bool

    def __len__(self) -> int:
        return len(self.data)

    def take(self, rows: Integers) -> Table:
        return self.table().take(rows)

    def column(self, name: str) -> Any:
        return self.data[:, self._positions([name])[0]].to_native()

    def select(self, names: Sequence[str]) -> Frame:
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

    def at_hand(self, kinds: Mapping[str, Kind]) -> dict[str, Floats | Coded]:
        """Of columns wanted as these `kinds`, pandas' finite numbers and its categories of text.

        These need not go through Polars, which would take most of a prediction's time.
        """
        found: dict[str, Floats | Coded | None] = {}
        if not self.data.implementation.is_pandas():
            return {}
        pd = nw.get_native_namespace(self.data)
        for name, (_, column) in zip(self.columns, self.data.to_native().items(), strict=True):
            kind, dtype = kinds.get(name), column.dtype
            if kind == "number" and isinstance(dtype, np.dtype) and np.can_cast(dtype, float):
                if np.isfinite(values := column.values).all():
                    found[name] = values.astype(np.float64, copy=False)
            elif kind == "category":
                # `table` says what is wrong.
                with suppress(*_UNREADABLE):
                    found[name] = _coded(pd, column)
        return {name: cells for name, cells in found.items() if cells is not None}

    def table(self) -> Table:
        types, series = dict(zip(self.columns, self.data.schema.dtypes(), strict=True)), {}
        in_polars = _from_pandas if self.data.implementation.is_pandas_like() else _from_others
        columns = in_polars(self.data, list(types.values()))
        for name in self.columns:
            try:
                series[name] = next(columns)
            except _UNREADABLE as error:
                raise InputError(
                    f"Column {quote(name)} of X cannot be read ({printable(str(error))}). A column "
                    "must hold numbers, text, booleans or dates: convert it, or leave it out."
                ) from None
        declared = frozenset(n for n, t in types.items() if isinstance(t, nw.Categorical | nw.Enum))
        frame, locate = pl.DataFrame(series), "X, row {}".format
        return Table(frame, "X", locate, False, declared, is_named=self.is_named)

    def _positions(self, names: Sequence[str]) -> list[int]:
        require_columns(names, self.columns, "X")
        positions = {name: position for position, name in enumerate(self.columns)}
        return [positions[name] for name in names]


def _from_others(data: nw.DataFrame[Any], _: list[DType]) -> Iterator[pl.Series]:
    for column in data.iter_columns():
        # Polars panics at some of Arrow's types, and prints a trace that cannot be held back.
        stored = str(column.to_native().type) if column.implementation.is_pyarrow() else ""
        if stored.startswith("decimal256"):
            yield column.cast(nw.Float64).to_polars()
        elif stored.startswith("run_end_encoded"):
            yield pl.Series(column.to_list())
        else:
            yield column.to_polars()


def _from_pandas(data: nw.DataFrame[Any], types: list[DType]) -> Iterator[pl.Series]:
    """By way of NumPy, since pandas may be installed without Arrow."""
    pd = nw.get_native_namespace(data)
    for (_, column), dtype in zip(data.to_native().items(), types, strict=True):
        if isinstance(column.dtype, pd.PeriodDtype):
            yield _from_series(pd, column.dt.start_time)
        elif isinstance(dtype, nw.Datetime) and dtype.time_zone:
            yield _from_series(pd, column.dt.tz_convert(None))
        else:
            yield _from_series(pd, column)


def _from_series(pd: Any, native: Any) -> pl.Series:
    dtype = native.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(dtype.kind)
        return pl.Series(native.to_numpy(unit))
    if (coded := _coded(pd, native)) is not None:
        return coded.text() if isinstance(dtype, pd.StringDtype) else coded.as_enum()
    codes, distinct = native.factorize()
    values = [_plain(value) for value in distinct.tolist()]
    kinds = {type(value) for value in values}
    if kinds == {int, float} or (kinds == {int} and max(map(abs, values)) >= 2**127):
        # Polars would take the type of the first, and make gaps of those that do not fit it.
        values = [float(value) for value in values]
    elif len(kinds) > 1 or kinds & {pd.Interval, pd.Period}:
        values = [str(value) for value in values]
    return gathered(pl.Series([*values, None], strict=False), _gaps_last(codes, len(values)))


def _coded(pd: Any, native: Any) -> Coded | None:
    """If its type is one for text."""
    dtype = native.dtype
    if isinstance(dtype, pd.StringDtype):
        codes, distinct = native.array.factorize()
    elif isinstance(dtype, pd.CategoricalDtype) and len(dtype.categories) <= len(native) + _FEW:
        codes, distinct = native.array.codes, dtype.categories
    else:
        return None
    names = np.asarray(distinct, object).tolist()
    if not all(type(name) is str for name in names):
        return None
    return Coded(pl.Series(names, dtype=pl.String), _gaps_last(codes, len(names)))


def _gaps_last(codes: Integers, cells: int) -> Integers:
    """pandas gives a gap the code -1."""
    return np.where(codes < 0, np.intp(cells), codes) if codes.min(initial=0) < 0 else codes


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        # In nanoseconds, either would come out as an integer.
        return value.astype(f"{value.dtype.char}8[us]").item()
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).replace(tzinfo=None)
    return value.item() if isinstance(value, np.generic) else value


def as_frame(X: Any) -> Frame | None:
    """X as a table, or None if it is not one."""
    if isinstance(X, Frame):
        return X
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
    if alike := [name for name, uses in Counter(names).items() if uses > 1]:
        raise InputError(f"Each column of X needs a name of its own; several are {listing(alike)}.")
    return Frame(table, names, is_named=any(isinstance(label, str | tuple) for label in labels))
