"""The Gram matrix of all monomials up to a degree, from its distinct entries.

With a column of ones as the last input, every term has exactly `degree` factors. An entry is a sum
of products of twice as many, however two terms share them out. So it is enough to pair a term with
those whose first factor is no earlier than its last: a third of the triangle at degree 2, and a
tenth at degree 3.
"""

from collections.abc import Callable
from itertools import accumulate

import numpy as np

from taut.arrays import Floats, Integers
from taut.features.base import Source, spans
from taut.features.monomials import Monomials

# More tiles skip more pairs that repeat others, and fewer multiply faster.
_TILES = 8
_ENTRIES_AT_ONCE = 1 << 15


class MonomialGram:
    """`factors_of` gives a piece's inputs by rows, and last a row of ones."""

    def __init__(self, terms: Monomials, factors_of: Callable[[Source], Floats]) -> None:
        self._factors_of, self._degree = factors_of, terms.degree
        self._padded = Monomials(terms.inputs + 1, terms.degree, distinct=False)
        self._factors = self._padded.of_degree(terms.degree)
        # Where the constant, and then each of the `terms`, is among the padded terms.
        own = self._places(terms.factors(np.arange(terms.size)))
        self._order = np.append(terms.size, own)
        firsts, lasts = self._factors[[0, -1]]
        # Some terms, and the first of those that they are paired with.
        self._tiles = [
            (np.flatnonzero((a.start <= lasts) & (lasts < a.stop)), firsts.searchsorted(a.start))
            for a in spans(terms.inputs + 1, (terms.inputs + 1) // _TILES or 1)
        ]

    def sums(self, piece: Source, weights: Floats, targets: Floats) -> list[Floats]:
        """Those of disjoint rows add."""
        by_column = self._factors_of(piece)
        by_column *= weights ** (0.5 / self._degree)
        terms = _every_product(by_column, self._degree)
        tiles = (np.dot(terms[some], terms[first:].T) for some, first in self._tiles)
        return [np.dot(targets * np.sqrt(weights), terms.T), *tiles]

    def written_out(self, sums: list[Floats]) -> tuple[Floats, Floats]:
        """The products of `[1, terms]` with themselves, and with the targets."""
        cross, *tiles = sums
        distinct, width = np.concatenate(tiles, axis=None), len(self._order)
        # A pair's place in `distinct` is its first term's start, plus its second term.
        starts, ends = np.empty(width, np.intp), accumulate(tile.size for tile in tiles)
        for (some, first), end in zip(self._tiles, ends, strict=True):
            starts[some[::-1]] = end - width - np.arange(len(some)) * (width - first)
        gram, factors = np.empty((width, width)), self._factors[:, self._order]
        for rows in spans(width, _ENTRIES_AT_ONCE // width + 1):
            both = _merged(factors[:, rows, None], factors[:, None, : rows.stop])
            left, right = map(self._places, np.split(both.reshape(len(both), -1), 2))
            gram[rows, : rows.stop] = distinct[starts[left] + right].reshape(both.shape[1:])
            gram[: rows.start, rows] = gram[rows, : rows.start].T
        return gram, cross[:, self._order]

    def _places(self, factors: Integers) -> Integers:
        return self._padded.positions(factors) - self._padded.starts[-2]


def _every_product(by_column: Floats, degree: int) -> Floats:
    """In order: each input times the terms of one degree less that have no earlier input."""
    terms, counts = by_column, np.arange(len(by_column), 0, -1)
    for _ in range(degree - 1):
        lower, terms, done = terms, np.empty((counts.sum(), terms.shape[1])), 0
        for factor, count in zip(by_column, counts.tolist(), strict=True):
            np.multiply(factor, lower[-count:], out=terms[done : done + count])
            done += count
        counts = counts[::-1].cumsum()[::-1]
    return terms


def _merged(one: Integers, other: Integers) -> Integers:
    """Two ascending lists along the first axis, as one. NumPy is slow to sort many short lists."""
    merged = list(one)
    for new in other:
        larger = new
        for place, old in enumerate(merged):
            merged[place], larger = np.minimum(old, larger), np.maximum(old, larger)
        merged.append(larger)
    return np.array(merged)
