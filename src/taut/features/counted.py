"""Shards of text, hashed once for all the passes and folds of a fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from taut.arrays import Selection
from taut.features.base import Reading, Source
from taut.features.ngram_counts import Counts, Hashing, stretches
from taut.features.sources import Mixed, derived_rows, shard_room
from taut.features.spool import joined_sparse
from taut.features.texts import Texts
from taut.shards.values import ShardedRows

# Hashing holds several numbers for each character and size of n-gram.
_CHARACTERS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Counted:
    """Stands in for `Texts`, with their counts and without the documents."""

    counts: Mapping[Hashing, Counts]
    shape: tuple[int, int]
    holds_text = True

    def __getitem__(self, rows: Selection) -> Counted:
        total = self.shape[0]
        size = len(range(total)[rows]) if isinstance(rows, slice) else len(rows)
        if isinstance(rows, slice) and rows.indices(total) == (0, total, 1):
            return self
        return Counted({key: counts[rows] for key, counts in self.counts.items()}, (size, 1))

    def cached(self, key: Hashing, make: Callable[[list[str]], Counts]) -> Counts:
        return self.counts[key]


def counted(source: ShardedRows, readings: Sequence[Reading]) -> ShardedRows:
    """In the block cache, with `Counted` in place of the text."""
    options = tuple(readings), shard_room(source)
    rows: ShardedRows = derived_rows(_counted, source, source.shape[1], *options, holds_text=True)
    return rows.kept()


def with_counts(source: ShardedRows, known: ShardedRows) -> ShardedRows:
    """A table's numbers from `source`, beside the text that `known` has counted."""
    rows: ShardedRows = derived_rows(_with_counts, source, source.shape[1], known, holds_text=True)
    return rows


def _with_counts(piece: Mixed, known: Mixed) -> Mixed:
    return Mixed(piece.numbers, known.texts)


def _counted(piece: Source, readings: Sequence[Reading], room: float) -> Source:
    def column(name: str | None, texts: Texts) -> Counted:
        hashings = dict.fromkeys(hashing for own, hashing in readings if own == name)
        return Counted({h: _counts(h, texts.documents, room) for h in hashings}, texts.shape)

    if isinstance(piece, Mixed):
        return Mixed(piece.numbers, {name: column(name, t) for name, t in piece.texts.items()})
    return column(None, piece)


def _counts(hashing: Hashing, documents: list[str], room: float) -> Counts:
    parts = (hashing.count(documents[a:b]) for a, b in stretches(documents, _CHARACTERS_AT_ONCE))
    width = 1 << hashing.bits
    whole: Any = joined_sparse((part.holding(part.counts) for part in parts), width, room)
    counts = Counts(whole.indptr, whole.indices, whole.data, width)
    # Numbered now, so that the cache holds that too.
    counts.slots()
    return counts
