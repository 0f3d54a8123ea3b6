"""A table from any source, which can say where each of its rows came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

import polars as pl

from taut.arrays import Integers
from taut.errors import InputError
from taut.tables.date_text import Order
from taut.tables.number_text import Mark
from taut.text import listing, quote, suggestion


@dataclass(frozen=True)
class Table:
    """Text cells are as they were written; `taut.tables.cells` reads them.

    `locate` turns a row's position into words, such as "houses.csv, line 12". `categorical` names
    the columns that the user declared to be categories. `decimal` and `date_order` are None unless
    the user or the file has settled them. `is_named` is as for a `Frame`. A file is `in_python` if
    `taut.scan` read it, and not a command.
    """

    frame: pl.DataFrame
    name: str
    locate: Callable[[int], str]
    is_file: bool
    categorical: frozenset[str] = frozenset()
    decimal: Mark | None = None
    date_order: Order | None = None
    is_named: bool = True
    in_python: bool = False

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    @property
    def how_to_declare(self) -> str:
        """What the user does to make a column a category."""
        if not self.is_file:
            return "give it a categorical type"
        return "name it in " + ("scan's categorical" if self.in_python else "--categorical")

    @property
    def how_to_embed(self) -> str:
        is_command = self.is_file and not self.in_python
        return "name it in --text" if is_command else "give it taut.Ngrams() in features"

    def __len__(self) -> int:
        return self.frame.height

    def column(self, name: str) -> pl.Series:
        require_columns([name], self.columns, self.name)
        return self.frame.get_column(name)

    def select(self, columns: Sequence[str]) -> Table:
        require_columns(columns, self.columns, self.name)
        # By name, Polars would read one such as * or ^a$ as a pattern.
        return replace(
            self, frame=pl.DataFrame({name: self.frame.get_column(name) for name in columns})
        )

    def take(self, rows: Integers) -> Table:
        return replace(self, frame=self.frame[rows], locate=partial(_among, self.locate, rows))

    def declaring(self, categorical: frozenset[str]) -> Table:
        return replace(self, categorical=categorical)

    def refuse(self, column: str, row: int, needed: str, advice: str) -> NoReturn:
        cell = self.frame.get_column(column)[row]
        found = "an empty cell" if cell is None or cell == "" else quote(cell)
        raise InputError(
            f"{self.locate(row)}, column {quote(column)}: needed {needed}, found {found}. {advice}"
        )


def _among(locate: Callable[[int], str], rows: Integers, row: int) -> str:
    return locate(int(rows[row]))


def require_columns(wanted: Sequence[str], present: Sequence[str], source: str) -> None:
    known = set(present)
    missing = [name for name in wanted if name not in known]
    if missing:
        unused = known.difference(wanted)
        raise InputError(
            f"{source} has no column{'s' * (len(missing) > 1)} {listing(missing)}. "
            f"It has {listing(present) or 'no columns'}.{suggestion(missing[0], unused)}"
        )
