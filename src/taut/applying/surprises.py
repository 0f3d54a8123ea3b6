"""How new rows differ from training's: one warning, however many shards hold them."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from taut.errors import DataWarning
from taut.inputs.targets import Target
from taut.text import count, quote

_MOST_SHOWN = 5


class Surprise(NamedTuple):
    """In so many `rows` of a column. `example` is the first, for a category."""

    column: str
    rows: int
    example: str | None

    def __str__(self) -> str:
        column, rows = quote(self.column), count(self.rows, "row")
        if self.example is None:
            return f"Column {column} is empty in {rows}; the training mean stands in."
        return (
            f"Column {column} has a level that training never saw in {rows}, such as "
            f"{self.example}; it has no effect."
        )


# By the column's place among the model's.
type Surprises = dict[int, Surprise]

_held: ContextVar[Surprises | None] = ContextVar("held", default=None)


@contextmanager
def held_back() -> Iterator[Surprises]:
    """Gather one shard's in place of warning. Rows that are encoded twice count once."""
    found: Surprises = {}
    token = _held.set(found)
    try:
        yield found
    finally:
        _held.reset(token)


def report(found: Surprises) -> None:
    if (held := _held.get()) is not None:
        held.update(found)
    elif found:
        warnings.warn(described(found), DataWarning, stacklevel=2)


def described(found: Surprises) -> str:
    lines = [str(found[place]) for place in sorted(found)[:_MOST_SHOWN]]
    if len(found) > _MOST_SHOWN:
        lines.append(f"So too in {count(len(found) - _MOST_SHOWN, 'other column')}.")
    return " ".join(lines)


def merged(shards: Iterable[Surprises]) -> Surprises:
    total: Surprises = {}
    for found in shards:
        for place, new in found.items():
            old = total.get(place)
            total[place] = new if old is None else old._replace(rows=old.rows + new.rows)
    return total


def warn_of_no_offset(target: Target, offset: Any) -> None:
    if offset is None and target.offset is True:
        warnings.warn(
            "The model was fitted with offsets, and these rows get 0. Pass theirs as offset=, or "
            "offset=0 if that is meant.",
            DataWarning,
            stacklevel=4,
        )
