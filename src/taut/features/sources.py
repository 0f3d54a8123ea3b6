"""Sources that are not plain arrays, and writing one out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from taut import parallel
from taut.arrays import EVERY, Array2D, Floats, Selection
from taut.errors import InputError
from taut.features.allowance import spend
from taut.features.base import BLOCK_ENTRIES, OVERFLOW, Map, Source, require_room, spans
from taut.shards.values import ShardedRows, Shards, mapped, stacked, summed

# What is made from one shard may take this share of the budget, before it goes to a file.
_MADE_SHARE = 1 / 64


@dataclass(frozen=True)
class Mixed:
    """A table's encoded columns, and its columns of free text by name."""

    numbers: Array2D
    texts: Mapping[str, Source]
    holds_text = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape  # type: ignore[no-any-return]

    def __getitem__(self, rows: Selection) -> Mixed:
        return Mixed(self.numbers[rows], {name: text[rows] for name, text in self.texts.items()})

    @staticmethod
    def stacked(pieces: Sequence[Mixed]) -> Mixed:
        texts = {name: stacked([piece.texts[name] for piece in pieces]) for name in pieces[0].texts}
        return Mixed(stacked([piece.numbers for piece in pieces]), texts)


@dataclass(frozen=True)
class Lazy:
    """A map's dense output, of which rows are made when they are asked for."""

    map: Map
    source: Source

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape[0], self.map.width

    @property
    def nbytes(self) -> int:
        """If it were written out."""
        return 8 * self.shape[0] * self.shape[1]

    def __getitem__(self, rows: Selection) -> Floats:
        return np.asarray(self.map.apply(self.source[rows], EVERY))


def derived_rows(
    function: Callable[..., Source],
    source: Source,
    width: int,
    *arguments: Any,
    holds_text: bool = False,
) -> Source:
    """`function(source, *arguments)`, which has the same rows; on shards, as each is needed."""
    made = mapped(function, source, *arguments)
    if not isinstance(made, Shards):
        return made
    return ShardedRows(made, source.edges, width, source.locate, holds_text)


def shard_room(source: ShardedRows) -> float:
    return _MADE_SHARE * source.runner.memory


def entries_of(embedding: Map, source: Source) -> float | None:
    """`embedding.entries(source)`, over all shards."""
    return None if embedding.is_dense else float(summed(_entries, source, embedding)[0])


def _entries(piece: Source, embedding: Map) -> tuple[float | None]:
    return (embedding.entries(piece),)


def unwritten(embedding: Map, source: ShardedRows) -> ShardedRows:
    """The output, made again in each pass."""
    rows: ShardedRows = derived_rows(_unwritten, source, embedding.width, embedding)
    return rows


def _unwritten(piece: Source, embedding: Map) -> Source:
    return output(embedding, piece, 0)


def output(embedding: Map, source: Source, room: float) -> Source:
    """Written out if it is sparse, or takes no more than `room` bytes."""
    rows, entries = source.shape[0], embedding.entries(source)
    if entries is not None:
        spend(12 * entries)
        advice = "Make fewer features, or use fewer rows."
        require_room(f"The {entries:,.0f} non-zero features of {rows:,} rows", 12 * entries, advice)
        return embedding.apply(source)
    lazy = Lazy(embedding, source)
    if lazy.nbytes > room:
        return lazy
    whole = np.empty(lazy.shape)

    def write(span: slice) -> None:
        whole[span] = lazy[span]
        if not np.isfinite(whole[span]).all():
            raise InputError(OVERFLOW)

    with np.errstate(over="ignore", invalid="ignore"):
        parallel.each(write, spans(rows, max(BLOCK_ENTRIES // embedding.width, 1)))
    return whole
