"""What was learnt about each column of a table: all that it takes to encode new rows."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal

import numpy as np

from taut.arrays import Booleans
from taut.text import count, distinct, listing

type Kind = Literal["number", "boolean", "date", "category", "text", "unused"]

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
CYCLES: dict[str, tuple[str, ...]] = {
    "month": MONTHS,
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(f"{hour:02}" for hour in range(24)),
}


@dataclass(frozen=True)
class Column:
    """One input column, which becomes the matrix columns that `labels` names.

    A number, a boolean (0 or 1) or a date (days since 1970) is one column, with `fill` in its gaps.
    A date adds an indicator for each value of its `cycles`. A category is an indicator for each of
    its `levels`. Last, if `missing` cells were met in training, comes an indicator for those.
    Free text has no columns here: an embedding makes them. `note` tells the user of a decision that
    they may want to overrule.
    """

    name: str
    kind: Kind
    fill: float = 0.0
    missing: int = 0
    levels: tuple[str, ...] = ()
    cycles: tuple[str, ...] = ()
    note: str = ""

    @property
    def has_value(self) -> bool:
        return self.kind in ("number", "boolean", "date")

    @property
    def size(self) -> int:
        cycles = sum(len(CYCLES[cycle]) for cycle in self.cycles)
        return self.has_value + cycles + len(self.levels) + (self.missing > 0)

    def labels(self) -> list[str]:
        return [
            *[self.name] * self.has_value,
            *(f"{self.name}.{cycle}={value}" for cycle in self.cycles for value in CYCLES[cycle]),
            *(f"{self.name}={level}" for level in self.levels),
            *[f"{self.name} is missing"] * (self.missing > 0),
        ]

    def treatment(self) -> str:
        """What was done to the column, in a phrase."""
        gaps = count(self.missing, "missing cell")
        if self.kind == "unused":
            return f"left out: {self.note}"
        if self.kind == "text":
            return "free text, as n-grams"
        if self.kind == "category":
            text = f"an indicator for each of {count(len(self.levels), 'level')}"
            text += f" ({listing(self.levels, limit=4)})"
            text += f", and one for {gaps}" * (self.missing > 0)
        else:
            text = {"number": "a number", "boolean": "0 or 1", "date": "days since 1970"}[self.kind]
            text += f", with indicators of {' and '.join(self.cycles)}" * bool(self.cycles)
            text += f"; the mean, {self.fill:.6g}, and an indicator for {gaps}" * (self.missing > 0)
        return f"{text}; {self.note}" if self.note else text


@dataclass(frozen=True)
class Encoding:
    columns: tuple[Column, ...]

    def __reduce__(self) -> tuple[object, ...]:
        # Without what is cached, which would change its digest in a checkpoint.
        return Encoding, (self.columns,)

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """Where each column's part of the matrix starts, and then where the last one ends."""
        return (0, *accumulate(column.size for column in self.columns))

    @property
    def size(self) -> int:
        return self.starts[-1]

    @cached_property
    def is_plain(self) -> bool:
        """Whether the matrix is just the table's own numbers."""
        return all(
            column.kind in ("number", "boolean") and not column.missing for column in self.columns
        )

    @cached_property
    def is_indicator(self) -> Booleans:
        """For each matrix column."""
        found = np.ones(self.size, bool)
        found[[at for c, at in zip(self.columns, self.starts, strict=False) if c.has_value]] = False
        return found

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """A name for each matrix column. A column named like another's indicator gets a number."""
        return tuple(distinct([label for column in self.columns for label in column.labels()]))
