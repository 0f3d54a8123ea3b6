"""Weighted Gram matrices of sparse columns: written out, or themselves sparse."""

from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from taut import parallel
from taut.arrays import Array2D, Floats, Integers
from taut.compiled import inlined, kernel, plain, prefetch
from taut.matrices.base import cut, mirror
from taut.matrices.kernels import Vectors
from taut.matrices.vectors import by_column, combine, compressed, some


def gram(left: Array2D, rows: Vectors, weights: Floats, known: int) -> Floats:
    """Rows `known:` of the Gram matrix of `rows`, as far as their CSC columns `left` go."""
    columns, count = compressed(left), left.shape[1]
    out, weights = np.zeros((count, known + count)), plain(weights)

    def fill(spans: list[slice]) -> None:
        for span in spans:
            _sparse_gram(some(columns, span), rows, weights, known + span.start, out[span])

    # Dealt in turn, since later rows of a triangle are longer.
    spans = cut(count, 8 * parallel.count())
    parallel.each(fill, [spans[i :: parallel.count()] for i in range(parallel.count())])
    mirror(out[:, known:])
    return out


def narrow_gram(rows: Vectors, weights: Floats, width: int) -> Floats:
    out = np.zeros((width, width))
    _row_gram(rows, plain(weights), out)
    mirror(out)
    return out


def compressed_gram(csr: Array2D, weights: Floats) -> Array2D:
    """The weighted Gram matrix of `[1, csr]`, in CSR."""
    rows, columns, width = compressed(csr), compressed(by_column(csr)), csr.shape[1]
    weights = plain(weights)

    def pieces(span: tuple[int, int]) -> list[tuple[NDArray[Any], ...]]:
        (start, stop), room = span, max(4 * width, 1 << 19)
        made: list[tuple[NDArray[Any], ...]] = []
        while start < stop:
            left, stops = some(columns, slice(start, stop)), np.empty(stop - start, np.intp)
            out = left._replace(
                stops=stops, positions=np.empty(room, np.uint32), values=np.empty(room)
            )
            done = _compressed_gram(
                left, rows, weights, np.zeros(width), np.zeros(width, np.intp), out
            )
            start, end = start + done, stops[done - 1]
            made.append((out.values[:end], out.positions[:end], np.diff(stops[:done], prepend=0)))
        return made

    # Threads share out the product's rows: sparse matrices are as slow to add as to make.
    shares = np.linspace(0, csr.nnz, parallel.count() + 1)[1:-1]
    spans = list(pairwise([0, *np.searchsorted(columns.starts, shares), width]))
    sums = np.append(weights.sum(), combine(rows, weights[None], width))
    first = sums, np.arange(width + 1, dtype=np.uint32), [0, width + 1]
    every = chain([first], *parallel.each(pieces, spans))
    values, positions, lengths = map(np.concatenate, zip(*every, strict=True))
    edges = lengths.cumsum(dtype=np.int32 if len(values) < 2**31 else np.intp)
    return sparse.csr_array((values, positions.view(np.int32), edges), (width + 1, width + 1))


@inlined
def _fetch_rows(columns: Vectors, at: Any, rows: Vectors, weights: Floats) -> None:
    """Ask for the rows that the entries of `columns` after `at` lie in."""
    final = np.uint64(len(columns.positions) - 1)
    far = columns.positions[min(at + np.uint64(16), final)]
    prefetch(rows.starts, far)
    prefetch(weights, far)
    near = rows.starts[columns.positions[min(at + np.uint64(8), final)]]
    prefetch(rows.positions, near)
    prefetch(rows.values, near)


@kernel
def _sparse_gram(columns: Vectors, rows: Vectors, weights: Floats, first: int, out: Floats) -> None:
    """`out[j] += sum(weights[i] * columns[j][i] * rows[i])`, as far as position `first + j`."""
    for j in range(len(out)):
        v, last = out[j], np.uint64(first + j)
        for at in range(np.uint64(columns.starts[j]), np.uint64(columns.stops[j])):
            _fetch_rows(columns, at, rows, weights)
            i = columns.positions[at]
            multiple = weights[i] * columns.values[at]
            for beside in range(np.uint64(rows.starts[i]), np.uint64(rows.stops[i])):
                if rows.positions[beside] > last:
                    break
                v[rows.positions[beside]] += multiple * rows.values[beside]


@kernel
def _compressed_gram(
    columns: Vectors, rows: Vectors, weights: Floats, v: Floats, met: Integers, out: Vectors
) -> int:
    """The same in full, as sparse vectors with a one before each of `rows`. Returns how many fit.

    `v` and `met` have a zero for each position.
    """
    end = 0
    for j in range(len(columns.slots)):
        start, total = end, 0.0
        if start + len(v) + 2 > len(out.values):
            return j
        end += 1
        for at in range(np.uint64(columns.starts[j]), np.uint64(columns.stops[j])):
            _fetch_rows(columns, at, rows, weights)
            i = columns.positions[at]
            multiple = weights[i] * columns.values[at]
            total += multiple
            for beside in range(np.uint64(rows.starts[i]), np.uint64(rows.stops[i])):
                k = rows.positions[beside]
                v[k] += multiple * rows.values[beside]
                # It is kept only if it is new, with no branch to foresee.
                out.positions[np.uint64(end)] = k + 1
                end += met[k] != j + 1
                met[k] = j + 1
        out.positions[start], out.values[start], out.stops[j] = 0, total, end
        for place in range(np.uint64(start + 1), np.uint64(end)):
            column = np.uint64(out.positions[place] - 1)
            out.values[place], v[column] = v[column], 0.0
    return len(columns.slots)


@kernel
def _row_gram(rows: Vectors, weights: Floats, out: Floats) -> None:
    """The same lower triangle a row at a time, for an `out` that stays in the cache."""
    for i in range(len(weights)):
        start = np.uint64(rows.starts[i])
        for at in range(start, np.uint64(rows.stops[i])):
            v, multiple = out[rows.positions[at]], weights[i] * rows.values[at]
            for beside in range(start, at + np.uint64(1)):
                v[rows.positions[beside]] += multiple * rows.values[beside]
