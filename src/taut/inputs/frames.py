"""pandas, Polars and Arrow tables of numeric columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
from narwhals.exceptions import DuplicateError

from taut.arrays import Array2D
from taut.errors import InputError
from taut.text import listing, printable, quote, suggestion

# Such columns may still hold numbers, which is checked cell by cell as for an array.
_UNTYPED = (nw.Object, nw.Unknown)


@dataclass(frozen=True)
class Frame:
    """A table. `is_named` is false for pandas' default labels 0, 1, ..., which name nothing."""

    table: nw.DataFrame[Any]
    names: tuple[str, ...]
    is_named: bool

    def column(self, name: str) -> Any:
        return self.table[:, self._positions([name])[0]].to_native()

    def matrix(self, names: Sequence[str]) -> Array2D:
        """The named columns in that order; a view where the table is one block of numbers."""
        table = self.table
        if tuple(names) != self.names:
            table = table[:, self._positions(names)]
        types = table.schema.dtypes()
        for name, dtype in zip(names, types, strict=True):
            if not (dtype.is_numeric() or dtype == nw.Boolean or isinstance(dtype, _UNTYPED)):
                raise InputError(
                    f"Column {quote(name)} of X must hold numbers; its type is "
                    f"{printable(str(dtype.base_type()))}. Convert it to numbers or drop it."
                )
        matrix = table.to_numpy()
        if matrix.dtype == object and not any(isinstance(dtype, _UNTYPED) for dtype in types):
            # Booleans beside numbers, decimals and nullable columns share no NumPy type.
            return table.select(nw.all().cast(nw.Float64)).to_numpy()
        return matrix

    def _positions(self, names: Sequence[str]) -> list[int]:
        require_columns(names, self.names, "X")
        positions = {name: position for position, name in enumerate(self.names)}
        return [positions[name] for name in names]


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


def require_columns(wanted: Sequence[str], present: Sequence[str], source: str) -> None:
    known = set(present)
    missing = [name for name in wanted if name not in known]
    if missing:
        unused = known.difference(wanted)
        raise InputError(
            f"{source} has no column{'s' * (len(missing) > 1)} {listing(missing)}. "
            f"It has {listing(present) or 'no columns'}.{suggestion(missing[0], unused)}"
        )
