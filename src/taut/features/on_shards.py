"""A map's output on shards, in the form that the engine fits.

It can be far larger than the shard it comes from, so it is made a block of rows at a time.
"""

from collections.abc import Iterator

import numpy as np

from taut.arrays import Array2D, Integers
from taut.features.base import BLOCK_ENTRIES, Map, Source, require_room, spans
from taut.features.learnt import Features, filled_columns, worth_keeping
from taut.features.numbers import sparse_row
from taut.features.sources import derived_rows, output, shard_room, unwritten
from taut.features.spool import joined_dense, joined_sparse
from taut.shards.values import ShardedRows, summed

_LEAST_AT_ONCE, _MOST_AT_ONCE = 1 << 14, 2 * BLOCK_ENTRIES


def dense_output(embedding: Map, source: ShardedRows, room: float) -> ShardedRows:
    """Kept if it takes no more than `room` bytes in all, and otherwise made in each pass."""
    width = embedding.width
    size = 8.0 * source.shape[0] * width
    rows: ShardedRows = unwritten(embedding, source)
    if size <= room:
        rows = derived_rows(_dense, source, width, embedding, shard_room(source)).kept(size)
    return rows


def sparse_output(
    embedding: Map, source: ShardedRows, like: Features | None
) -> tuple[Features, ShardedRows]:
    """Kept, on the columns that it occupies, or on those of `like`."""
    if like:
        (entries,) = summed(_entries, source, embedding)
        features = Features(embedding, like.occupied)
    else:
        entries, filled = summed(_entries_and_columns, source, embedding, shard_room(source))
        occupied = worth_keeping(filled.indices.astype(np.intp), embedding.width)
        features = Features(embedding, occupied)
    rows = derived_rows(_sparse, source, features.size, features, shard_room(source))
    return features, rows.kept(12 * entries + 4 * source.shape[0])


def _entries_at_once(room: float) -> int:
    """Making a block takes several times the room that it then fills."""
    return int(min(max(room / 12, _LEAST_AT_ONCE), _MOST_AT_ONCE))


def _dense(piece: Source, embedding: Map, room: float) -> Array2D:
    each = max(_entries_at_once(room) // embedding.width, 1)
    blocks = (output(embedding, piece[rows], np.inf) for rows in spans(piece.shape[0], each))
    return joined_dense(blocks, embedding.width, room)


def _sparse(piece: Source, features: Features, room: float) -> Array2D:
    blocks = _sparse_blocks(piece, features.map, *_entries(piece, features.map), room)
    return joined_sparse(map(features.narrowed, blocks), features.size, room)


def _entries(piece: Source, embedding: Map) -> tuple[float]:
    entries = float(embedding.entries(piece) or 0)
    require_room(
        f"The {entries:,.0f} non-zero features of one block of {piece.shape[0]:,} rows",
        12 * entries,
        "Make fewer features, or smaller blocks: a lower memory budget, or more Dask partitions.",
    )
    return (entries,)


def _entries_and_columns(piece: Source, embedding: Map, room: float) -> tuple[float, Array2D]:
    (entries,) = _entries(piece, embedding)

    def marked(columns: Integers) -> Array2D:
        return sparse_row(np.ones(len(columns), bool), columns, embedding.width)

    marks = map(marked, map(filled_columns, _sparse_blocks(piece, embedding, entries, room)))
    return entries, sum(marks, next(marks))


def _sparse_blocks(piece: Source, embedding: Map, entries: float, room: float) -> Iterator[Array2D]:
    count, at_once = piece.shape[0], _entries_at_once(room)
    if entries <= at_once:
        yield embedding.apply(piece)
        return
    for rows in spans(count, int(count * at_once / entries) + 1):
        yield embedding.apply(piece[rows])
