"""Embeddings side by side, in sequence, and on chosen columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from taut.arrays import Integers
from taut.checks import refuse
from taut.features.base import (
    Context,
    Embedding,
    Map,
    Reading,
    Source,
)
from taut.features.composed import ChainMap, ChosenMap, Stack, Unchanged, chosen_rows
from taut.features.numbers import holds_sparse, is_sparse, require_numbers
from taut.features.sources import entries_of, output, unwritten
from taut.shards.values import is_sharded

# An earlier stage is written out while a later one learns from it, if it takes no more than this.
_STAGE_BYTES = 2e8


def as_embedding(features: Any) -> Embedding:
    """One embedding, or a list of them side by side. None leaves columns as they are."""
    if features is None:
        return Passthrough()
    if isinstance(features, list | tuple) and features:
        return SideBySide([as_embedding(part) for part in features])
    if not isinstance(features, Embedding):
        advice = " Call it, as in Polynomial(2)." * isinstance(features, type)
        needed = "an embedding such as taut.Polynomial(2), a list of them, or a dict by column"
        refuse("features", needed, features, advice)
    return features


@dataclass(repr=False, eq=False)
class Chain(Embedding):
    """Embeddings in sequence, each on what the last one made. A step may be a list."""

    steps: tuple[Any, ...]

    @property
    def reads_text(self) -> bool:
        return bool(self.steps) and as_embedding(self.steps[0]).reads_text

    def readings(self) -> list[Reading]:
        return as_embedding(self.steps[0]).readings() if self.steps else []

    def learn(self, source: Source, context: Context) -> Map:
        if not self.steps:
            refuse("A chain", "at least one embedding long", self.steps)
        head, *rest = self.steps
        first = as_embedding(head).learn(source, context)
        if not rest:
            return first
        if is_sharded(source):
            made, entries = unwritten(first, source), entries_of(first, source)
        else:
            made = output(first, source, _STAGE_BYTES)
            entries = made.nnz if is_sparse(made) else None
        later = replace(
            context,
            seed=(*context.seed, 1, 1),
            own_scale=first.own_scale(np.arange(first.width)) if first.width < 2**24 else True,
            is_counts=entries is not None and entries < 0.05 * made.shape[0] * made.shape[1],
        )
        return ChainMap(Chain(tuple(rest)).learn(made, later), first)


@dataclass
class SideBySide(Embedding):
    parts: list[Embedding]

    @property
    def reads_text(self) -> bool:
        return any(part.reads_text for part in self.parts)

    def readings(self) -> list[Reading]:
        return [reading for part in self.parts for reading in part.readings()]

    def learn(self, source: Source, context: Context) -> Map:
        maps = tuple(
            part.learn(
                source, replace(context, seed=(*context.seed, 2, place) if place else context.seed)
            )
            for place, part in enumerate(self.parts)
        )
        if len(maps) == 1:
            return maps[0]
        rows, counts = source.shape[0], [entries_of(part, source) for part in maps]
        stored = sum(rows * m.width if n is None else n for m, n in zip(maps, counts, strict=True))
        return Stack(maps, stored < 0.3 * rows * sum(m.width for m in maps))


@dataclass
class OnColumns(Embedding):
    """On some encoded `columns`, or on the column of `text` with this name."""

    embedding: Embedding
    columns: Integers
    text: str | None = None

    def readings(self) -> list[Reading]:
        return [(self.text, hashing) for _, hashing in self.embedding.readings()]

    def learn(self, source: Source, context: Context) -> Map:
        own = np.broadcast_to(context.own_scale, source.shape[1])[self.columns]
        chosen = chosen_rows(source, self.columns, self.text)
        return ChosenMap(
            self.embedding.learn(chosen, replace(context, own_scale=own)), self.columns, self.text
        )


class Passthrough(Embedding):
    def learn(self, source: Source, context: Context) -> Map:
        require_numbers(source, "A linear model")
        own = np.broadcast_to(context.own_scale, source.shape[1]).copy()
        return Unchanged(own, holds_sparse(source))
