"""What the readers of each kind of table file hand to `table_shards`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from taut.reading.places import Parts
from taut.shards.slices import edges_for
from taut.shards.visits import SHARDS_AT_ONCE
from taut.tables.table import Table


@dataclass(frozen=True)
class Census:
    """A part's rows, its empty rows that were left out, and whether one is labelled as a total."""

    rows: int
    empty: int = 0
    has_total: bool = False


class Part(ABC):
    """Some of a file's rows, in a form that a cluster can be sent."""

    @abstractmethod
    def table(self) -> Table: ...

    @abstractmethod
    def census(self) -> Census:
        """At less cost than the table."""


@dataclass(frozen=True)
class Plan:
    """A file in `parts`. `top` has no rows, only the file's columns and conventions.

    The budget allows for so many of the parts `at_once`.
    """

    top: Table
    parts: Sequence[Part]
    at_once: int = SHARDS_AT_ONCE

    def finished(self, counts: list[Census], notes: list[str]) -> list[tuple[Part, int]]:
        """The parts, and the number of rows in each, once all of them have been counted."""
        return [(part, count.rows) for part, count in zip(self.parts, counts, strict=True)]


@dataclass(frozen=True)
class Held(Part):
    rows: Table

    def table(self) -> Table:
        return self.rows

    def census(self) -> Census:
        return Census(len(self.rows))


def without_rows(table: Table) -> Table:
    return replace(table, frame=table.frame.clear())


def plan_in_memory(table: Table, shard_bytes: float) -> Plan:
    """For a file that can only be read whole."""
    edges = edges_for(len(table), table.frame.estimated_size(), shard_bytes).tolist()
    parts = [
        Held(replace(table, frame=table.frame[a:b], locate=Parts([-a], [table.locate])))
        for a, b in pairwise(edges)
    ]
    return Plan(without_rows(table), parts)
