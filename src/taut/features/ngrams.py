"""Text as hashed word and character n-grams, weighted by tf-idf."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from taut import parallel
from taut.arrays import EVERY, Array2D, Floats, Integers, Selection
from taut.checks import flag, is_integer, is_number, refuse
from taut.errors import InputError
from taut.features import ngram_kernels as kernels
from taut.features import ngram_names
from taut.features.base import Context, Embedding, Map, Namer, Reading, Source, listed
from taut.features.counted import Counted
from taut.features.ngram_counts import Counts, Hashing, Sizes, places_among
from taut.features.numbers import sparse_row
from taut.features.texts import Texts
from taut.shards.values import ShardedRows, summed

MOST_BITS = 32
LONGEST_GRAM = 16
_TF = 1 + np.log(np.maximum(np.arange(256), 1))
_ENTRIES_PER_TASK = 1 << 18
# On shards, names are looked for in this many rows, and then in ever longer runs of them.
_FIRST_ROWS = 4096


@dataclass(repr=False, eq=False)
class Ngrams(Embedding):
    """Runs of `words` and of `chars`, each a size or (shortest, longest), in 2**bits columns."""

    words: int | tuple[int, int] | None = (1, 2)
    chars: int | tuple[int, int] | None = None
    bits: int = 20
    idf: bool = True
    lowercase: bool = True

    @property
    def reads_text(self) -> bool:
        return True

    def readings(self) -> list[Reading]:
        return [(None, _hashing(self.words, self.chars, self.bits, self.lowercase))]

    def learn(self, source: Source, context: Context) -> NgramMap:
        hashing = _hashing(self.words, self.chars, self.bits, self.lowercase)
        plain = NgramMap(hashing.words, hashing.chars, hashing.bits, hashing.lowercase)
        _require_text(source)
        if not flag("idf", self.idf, "True or False"):
            return plain
        seen, total = summed(_frequencies, source, context.weights, plain)
        unseen = 1 + float(np.log1p(total))
        idf = unseen - np.log1p(seen.data)
        return replace(plain, buckets=seen.indices.astype(np.uint32), idf=idf, unseen_idf=unseen)


@dataclass(frozen=True, eq=False)
class NgramMap(Map):
    """`idf` belongs to the ascending `buckets`, and `labels` to the ascending `labelled`."""

    words: Sizes
    chars: Sizes
    bits: int
    lowercase: bool
    buckets: Any = field(default_factory=lambda: np.zeros(0, np.uint32))
    idf: Floats = field(default_factory=lambda: np.zeros(0))
    unseen_idf: float = 1.0
    labelled: Any = field(default_factory=lambda: np.zeros(0, np.uint32))
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _hashing(self.words, self.chars, self.bits, self.lowercase)
        if not (
            _are_buckets(self.buckets, self.width)
            and isinstance(self.idf, np.ndarray)
            and self.idf.shape == self.buckets.shape
            and is_number(self.unseen_idf)
            and self.unseen_idf > 0
            and np.all((self.idf > 0) & (self.idf < np.inf))
        ):
            raise ValueError("the n-grams' buckets and their idf do not fit together")
        if not (
            _are_buckets(self.labelled, self.width)
            and isinstance(self.labels, tuple)
            and len(self.labels) == len(self.labelled)
            and all(isinstance(label, str) for label in self.labels)
        ):
            raise ValueError("the n-grams' buckets and their labels do not fit together")

    def takes(self, width: int, texts: frozenset[str]) -> bool:
        return False

    @property
    def takes_text(self) -> bool:
        return True

    @property
    def width(self) -> int:
        return 1 << self.bits

    @property
    def row_cost(self) -> float:
        return 2000.0

    @property
    def hashing(self) -> Hashing:
        return _hashing(self.words, self.chars, self.bits, self.lowercase)

    def counts(self, source: Source) -> Counts:
        hashing = self.hashing
        counts: Counts = _require_text(source).cached(hashing, hashing.count)
        return counts

    @property
    def is_dense(self) -> bool:
        return False

    def entries(self, source: Source) -> float:
        return len(self.counts(source).indices)

    def apply(self, piece: Source, columns: Selection = EVERY) -> Array2D:
        counts = self.counts(piece)
        data = self._values(counts)
        if isinstance(columns, slice) and columns.indices(self.width) == (0, self.width, 1):
            return counts.holding(data)
        # SciPy's choice of columns allocates for the whole width, so choose among the slots.
        buckets, slots = counts.slots()
        shape = (counts.shape[0], len(buckets) + 1)
        narrow = sparse.csr_array((data, slots, counts.starts), shape=shape)
        chosen = narrow[:, places_among(buckets, listed(columns, self.width))]
        chosen.sort_indices()
        return chosen

    def times(self, piece: Source, W: Floats) -> Floats:
        X = self.apply(piece)
        # One output at a time, as a product with W.T would copy all of W.
        return np.array([X @ w for w in W]).reshape(len(W), X.shape[0])

    def kernel(self, left: Source, right: Source) -> Floats:
        columns, _ = self.counts(left).slots()
        product = self.apply(left, columns) @ self.apply(right, columns).T
        return np.asarray(product.toarray())

    def explained(self, source: Source, columns: Integers) -> Self:
        wanted = np.unique(columns).astype(np.int64)
        if isinstance(source, ShardedRows):
            found = _first_labels(source, self.hashing, wanted)
        else:
            found = _labels(_require_text(source), EVERY, self.hashing, wanted)
        found = dict(zip(self.labelled.tolist(), self.labels, strict=True)) | found
        order = sorted(found)
        labels = tuple(found[bucket] for bucket in order)
        return replace(self, labelled=np.array(order, np.uint32), labels=labels)

    def names(self, columns: Integers, inputs: Namer) -> list[str]:
        column = inputs(np.array([0]))[0]
        prefix = f"{column}: " if column else ""
        known = dict(zip(self.labelled.tolist(), self.labels, strict=True))
        return [prefix + (known.get(bucket) or f"#{bucket}") for bucket in columns.tolist()]

    def _values(self, counts: Counts) -> Floats:
        slots, idf = counts.indices, np.zeros(0)
        if len(self.buckets):
            buckets, slots = counts.slots()
            if len(buckets) >= len(self.buckets):
                idf = np.full(len(buckets) + 1, self.unseen_idf, np.float64)
                idf[places_among(buckets, self.buckets)] = self.idf
            else:
                places = places_among(self.buckets, buckets)
                idf = self.idf.take(places, mode="clip").astype(np.float64, copy=False)
                idf[places == len(self.buckets)] = self.unseen_idf
        data = np.empty(len(slots))

        def weigh(rows: tuple[int, int]) -> None:
            starts = counts.starts[rows[0] : rows[1] + 1]
            kernels.weigh(starts, slots, counts.counts, _TF, idf, data)

        tasks = 1 + len(data) // _ENTRIES_PER_TASK
        cuts = [counts.shape[0] * task // tasks for task in range(tasks + 1)]
        parallel.each(weigh, list(pairwise(cuts)))
        return data


def _frequencies(piece: Source, weights: Floats, plain: NgramMap) -> tuple[Array2D, float]:
    """The weight of the documents that hold each bucket, and of all."""
    counts, weights = plain.counts(piece), np.array(weights, np.float64)
    if weights.shape != counts.shape[:1]:
        raise InputError(f"There are {counts.shape[0]:,} documents but {len(weights):,} weights.")
    buckets, slots = counts.slots()
    frequencies = np.zeros(len(buckets))
    kernels.add_frequencies(counts.starts, slots, weights, frequencies)
    seen = np.flatnonzero(frequencies)
    return sparse_row(frequencies[seen], buckets[seen], plain.width), weights.sum()


def _labels(piece: Texts, rows: slice, hashing: Hashing, wanted: Integers) -> dict[int, str]:
    texts = piece[rows]
    counts = texts.cached(hashing, hashing.count)
    return ngram_names.labels(hashing, texts.documents, counts, wanted)


def _first_labels(source: ShardedRows, hashing: Hashing, wanted: Integers) -> dict[int, str]:
    """Each bucket's label from the first rows that hold it."""
    found: dict[int, str] = {}
    start = 0
    while len(wanted) and start < source.shape[0]:
        stop = start + min(start + _FIRST_ROWS, 16 * _FIRST_ROWS)
        for more in source.at_rows(slice(start, stop), _labels, hashing, wanted):
            found = more | found
        start, wanted = stop, wanted[~np.isin(wanted, list(found))]
    return found


def _require_text(source: Source) -> Source:
    is_sharded_text = isinstance(source, ShardedRows) and source.holds_text
    if not (is_sharded_text or isinstance(source, Texts | Counted)):
        raise InputError(
            "Ngrams takes one column of text, but was given other data. Pass a list of strings, "
            'or name a table\'s column, as in features={"review": taut.Ngrams()}.'
        )
    return source


def _hashing(words: Any, chars: Any, bits: Any, lowercase: Any) -> Hashing:
    if words is None and chars is None:
        raise InputError("Ngrams needs words or chars, but both are None. Try words=(1, 2).")
    if not (is_integer(bits) and 1 <= bits <= MOST_BITS):
        refuse("bits", f"a whole number from 1 to {MOST_BITS}", bits, " There are 2**bits columns.")
    lowercase = flag("lowercase", lowercase, "True or False")
    return Hashing(_sizes("words", words), _sizes("chars", chars), int(bits), lowercase)


def _sizes(name: str, value: Any) -> Sizes:
    if value is None:
        return None
    pair = value if isinstance(value, tuple | list) else (value, value)
    is_pair = len(pair) == 2 and all(map(is_integer, pair))
    if not (is_pair and 1 <= pair[0] <= pair[1] <= LONGEST_GRAM):
        refuse(name, f"None, a size from 1 to {LONGEST_GRAM}, or (shortest, longest)", value)
    return int(pair[0]), int(pair[1])


def _are_buckets(values: Any, width: int) -> bool:
    return bool(
        isinstance(values, np.ndarray)
        and values.ndim == 1
        and values.dtype.kind in "iu"
        and np.all(values[1:] > values[:-1])
        and (not len(values) or 0 <= int(values[0]) <= int(values[-1]) < width)
    )
