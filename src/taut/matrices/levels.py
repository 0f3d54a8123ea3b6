"""Levels: neighbouring columns of which no two share a row, like those that encode one category."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from taut.arrays import Array2D, Booleans, Floats, Integers
from taut.matrices import sparse_grams, vectors


def widest_run(csr: Array2D, barred: Booleans) -> range:
    """Of an array whose positions ascend. Only each entry and the next in its row matter."""
    following = np.append(csr.indices[1:], 0)
    following[csr.indptr[csr.indptr > 0] - 1] = csr.shape[1]
    return _between(csr.indices, following[: csr.nnz], barred)


def widest_diagonal(gram: Array2D, barred: Booleans) -> range:
    """The same, from their Gram matrix in CSR."""
    rows = np.repeat(np.arange(len(barred)), np.diff(gram.indptr))
    return _between(rows, np.where(gram.indices > rows, gram.indices, len(barred)), barred)


def _between(columns: Integers, later: Integers, barred: Booleans) -> range:
    """Each of `columns` meets a `later` one, unless that is past the last."""
    every = np.arange(len(barred), dtype=later.dtype)
    nearest = np.where(barred, every, len(barred))
    np.minimum.at(nearest, columns, later)
    stops = np.minimum.accumulate(nearest[::-1])[::-1]
    start = int((stops - every).argmax())
    return range(start, stops[start])


class Arrow(NamedTuple):
    """A Gram matrix of `[1, X]` that is diagonal among `levels`, where it has these `squares`.

    `block` is among the other columns, and `between` has a sparse row for each level.
    """

    levels: range
    squares: Floats
    between: Array2D
    block: Floats

    @classmethod
    def of(cls, gram: Array2D, levels: range) -> Arrow:
        own, rest = slice(levels.start, levels.stop), others(levels, gram.shape[0])
        on_rest = gram[:, rest]
        between = on_rest[own].sorted_indices()
        return cls(levels, gram.diagonal()[own], between, on_rest[rest].toarray())


def others(levels: range, width: int) -> Integers:
    return np.concatenate([np.arange(levels.start), np.arange(levels.stop, width)])


class LevelRows:
    """Rows split into their level and the rest, so that an `Arrow` takes about two passes."""

    def __init__(self, csr: Array2D, run: range) -> None:
        count, own = csr.shape[0], csr[:, run.start : run.stop]
        self._levels, has_one = range(run.start + 1, run.stop + 1), np.diff(own.indptr) > 0
        self._level, self._value = np.zeros(count, np.intp), np.zeros(count)
        self._level[has_one], self._value[has_one] = own.indices, own.data
        ones = sparse.csr_array(np.ones((count, 1)))
        rest = sparse.hstack([ones, csr[:, : run.start], csr[:, run.stop :]], "csr")
        self._rest, self._shape = vectors.compressed(rest), (len(run), rest.shape[1])

        rows = np.repeat(np.arange(count, dtype=np.uint32), np.diff(rest.indptr))
        pairs = (self._level * rest.shape[1])[rows] + rest.indices
        places = np.zeros(len(run) * rest.shape[1], np.uint32)
        places[pairs] = 1
        met = np.flatnonzero(places)
        places[met] = np.arange(len(met))
        self._rows = vectors.Places(rows, 0, count)
        self._places = vectors.Places(places[pairs], 0, len(met))
        edges = np.searchsorted(met, np.arange(len(run) + 1) * rest.shape[1])
        self._pattern = (met % rest.shape[1]).astype(np.int32), edges.astype(np.int32)

    def arrow(self, weights: Floats) -> Arrow:
        weighted, (count, width) = weights * self._value, self._shape
        (sums,) = vectors.scatter(self._rest.values, self._rows, self._places, weighted[None])
        return Arrow(
            self._levels,
            np.bincount(self._level, weighted * self._value, count),
            sparse.csr_array((sums, *self._pattern), self._shape),
            sparse_grams.narrow_gram(self._rest, weights, width),
        )
