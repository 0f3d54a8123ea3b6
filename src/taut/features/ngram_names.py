"""The n-grams behind some buckets, from a few of the documents that hold each."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from taut.arrays import Integers
from taut.features import ngram_kernels as kernels
from taut.features.ngram_counts import Counts, Hashing, hashed, places_among
from taut.text import printable, shorten

# About this many documents are read, within these limits for each bucket.
_DOCUMENTS, _LEAST_EACH, _MOST_EACH = 2000, 2, 8
# A bucket is the top of a hash, and this much of the hash tells its n-grams apart.
_LONG_BITS = 47
_SIEVE = (1 << 18) - 1
# A colliding n-gram is shown if it is at least this common beside the commonest.
_LEAST_SHARE = 0.25
_LONGEST = 60


def labels(
    hashing: Hashing, documents: list[str], counts: Counts, buckets: Integers
) -> dict[int, str]:
    """A label for each of the ascending `buckets` that some document holds."""
    known, slots = counts.slots()
    wanted, chosen = np.zeros(len(known) + 1, np.uint8), np.zeros(len(documents), bool)
    each = _DOCUMENTS // max(len(buckets), 1)
    wanted[places_among(known, buckets)] = min(max(each, _LEAST_EACH), _MOST_EACH)
    kernels.first_holders(counts.starts, slots, wanted, int(wanted[:-1].sum()), chosen)
    sample = [documents[row] for row in np.flatnonzero(chosen).tolist()]
    sieve = np.zeros(_SIEVE + 1, bool)
    sieve[buckets & _SIEVE] = True
    drop = _LONG_BITS - hashing.bits
    spellings: dict[int, str] = {}

    def scan(block: list[str]) -> Any:
        found = []
        for cut, (low, high) in hashing.cut(block):
            for size in range(low, high + 1):
                keys = hashed([(cut, (size, size))], _LONG_BITS, np.uint64).view(np.int64)
                at = np.flatnonzero(sieve[keys >> drop & (_SIEVE & counts.shape[1] - 1)])
                hashes = keys[at] & (1 << _LONG_BITS) - 1
                is_wanted = places_among(buckets, hashes >> drop) < len(buckets)
                found.append(hashes[is_wanted])
                distinct, first = np.unique(found[-1], return_index=True)
                at = at[is_wanted][first]
                rows = keys[at] >> _LONG_BITS
                units = cut.rows[rows] + at - np.searchsorted(keys >> _LONG_BITS, rows)
                for key, row, unit in np.column_stack([distinct, rows, units]).tolist():
                    if key not in spellings:
                        spellings[key] = cut.spell(row, unit, size)
        return np.concatenate(found)

    # On one thread, so that an n-gram is always spelt as at its first use.
    hashes = np.concatenate([scan(block) for block in hashing.blocks(sample)])
    uses: dict[int, Counter[str]] = defaultdict(Counter)
    for key, times in np.column_stack(np.unique(hashes, return_counts=True)).tolist():
        uses[key >> drop][spellings[key]] += times
    return {bucket: _label(grams) for bucket, grams in uses.items()}


def _label(grams: Counter[str]) -> str:
    ranked = grams.most_common(3)
    shown = [shorten(printable(g), _LONGEST) for g, n in ranked if n >= _LEAST_SHARE * ranked[0][1]]
    return " | ".join(shown if len(shown) < 3 else [*shown[:2], "..."])
