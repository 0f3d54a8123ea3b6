"""How often each document holds each bucket."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from taut import parallel
from taut.arrays import Selection
from taut.features import ngram_kernels as kernels
from taut.features.ngram_units import Block, Characters, Words

type Sizes = tuple[int, int] | None

# A block's text, hashes and keys should stay in one core's cache.
_BLOCK_CHARACTERS = 1 << 17
# Up to here a key has room for the rows of a block in 32 bits, which sort twice as fast as 64.
_MOST_SHORT_BITS = 26


@dataclass(frozen=True)
class Hashing:
    """The options that decide the counts."""

    words: Sizes
    chars: Sizes
    bits: int
    lowercase: bool

    def blocks(self, documents: list[str]) -> list[list[str]]:
        if len(documents) <= 1:
            return [documents]
        most_rows = 1 << (32 - self.bits if 16 < self.bits <= _MOST_SHORT_BITS else 16)
        return [
            documents[first : min(first + most_rows, stop)]
            for start, stop in stretches(documents, _BLOCK_CHARACTERS)
            for first in range(start, stop, most_rows)
        ]

    def cut(self, documents: list[str]) -> list[tuple[Words | Characters, tuple[int, int]]]:
        block = Block(documents, self.lowercase)
        kinds = ((Words, self.words), (Characters, self.chars))
        return [(kind(block), sizes) for kind, sizes in kinds if sizes]

    def count(self, documents: list[str]) -> Counts:
        blocks = self.blocks(documents)
        keys, sizes = zip(*parallel.each(self._sorted_keys, blocks), strict=True)
        offsets = [0, *accumulate(sizes)]
        rows = [1, *(1 + row for row in accumulate(map(len, blocks)))]
        index = np.int32 if max(offsets[-1], 1 << self.bits) < 1 << 31 else np.int64
        starts = np.zeros(len(documents) + 1, index)
        indices, counts = np.empty(offsets[-1], index), np.empty(offsets[-1], np.uint32)

        def tally(k: int) -> None:
            at, ends = offsets[k], starts[rows[k] : rows[k + 1]]
            kernels.tally(keys[k], self.bits, ends, indices[at:], counts[at:], at)

        parallel.each(tally, range(len(blocks)))
        return Counts(starts, indices, counts, 1 << self.bits)

    def _sorted_keys(self, documents: list[str]) -> tuple[Any, int]:
        """`row << bits | bucket` for every n-gram, and how many differ."""
        kind = np.uint32 if self.bits <= _MOST_SHORT_BITS else np.uint64
        keys = hashed(self.cut(documents), self.bits, kind)
        keys.sort()
        return keys, int(np.count_nonzero(keys[1:] != keys[:-1])) + min(len(keys), 1)


def stretches(documents: list[str], characters: int) -> Iterator[tuple[int, int]]:
    """The starts and stops of runs of documents with about this many characters each."""
    stretch = np.cumsum(list(map(len, documents))) // characters
    return pairwise([0, *(np.flatnonzero(np.diff(stretch)) + 1).tolist(), len(documents)])


def hashed(cuts: list[tuple[Words | Characters, tuple[int, int]]], bits: int, kind: Any) -> Any:
    """Keys in order of kind of unit, size, row and place."""
    keys = np.empty(sum(cut.rows[-1] * (high - low + 1) for cut, (low, high) in cuts), kind)
    n = 0
    for cut, (low, high) in cuts:
        states = np.full(cut.rows[-1], cut.seed, np.uint64)
        for size in range(1, high + 1):
            out = keys[n:] if size >= low else keys[:0]
            n += kernels.grams(cut.units, cut.rows, states, size, bits, out)
    return keys[:n]


class Counts:
    """The parts of a canonical CSR array, which its users share and must not change."""

    def __init__(
        self, starts: Any, indices: Any, counts: Any, width: int, slots: Any = None
    ) -> None:
        self.starts, self.indices, self.counts = starts, indices, counts
        self.shape = (len(starts) - 1, width)
        self._slots: tuple[Any, Any] | None = slots
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Counts, (self.starts, self.indices, self.counts, self.shape[1], self._slots)

    def __getitem__(self, rows: Selection) -> Counts:
        some = self.holding(self.counts)[rows]
        return Counts(some.indptr, some.indices, some.data, self.shape[1])

    def holding(self, data: Any) -> Any:
        matrix = sparse.csr_array((data, self.indices, self.starts), shape=self.shape)
        matrix.has_canonical_format = True
        return matrix

    def slots(self) -> tuple[Any, Any]:
        """Ascending buckets that include all occupied ones, and each entry's place among them.

        A table with a value for each of these is never much larger than the counts.
        """
        with self._lock:
            if self._slots is None:
                self._slots = self._number()
            return self._slots

    def _number(self) -> tuple[Any, Any]:
        size, index = len(self.indices), self.indices.dtype
        if self.shape[1] <= 2 * size or size >= 1 << 32:
            return np.arange(self.shape[1], dtype=index), self.indices
        # Sorting buckets packed with their places is several times faster than an argsort.
        packed = self.indices.astype(np.uint64)
        packed <<= np.uint64(32)
        packed |= np.arange(size, dtype=np.uint32)
        packed.sort()
        places = packed.astype(np.uint32)
        packed >>= np.uint64(32)
        is_new = np.ones(size, bool)
        is_new[1:] = packed[1:] != packed[:-1]
        slots = np.empty(size, index)
        slots[places] = np.cumsum(is_new, dtype=index) - 1
        return packed[is_new].astype(index), slots


def places_among(buckets: Any, wanted: Any) -> Any:
    """Where each of `wanted` is in the ascending `buckets`, or `len(buckets)` if it is absent."""
    if not len(buckets):
        return np.zeros(len(wanted), np.intp)
    if buckets[-1] == len(buckets) - 1:
        return np.minimum(wanted, len(buckets))
    # With unequal types, the search would first copy all the buckets.
    places = np.searchsorted(buckets, wanted.astype(buckets.dtype, copy=False))
    return np.where(buckets.take(places, mode="clip") == wanted, places, len(buckets))
