"""Array-level calls on stored vectors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from taut import parallel
from taut.arrays import Array2D, Floats, Selection
from taut.compiled import plain
from taut.matrices import kernels, layout_kernels
from taut.matrices.base import cut
from taut.matrices.kernels import Vectors
from taut.matrices.lanes import LANES

_FEW_ENTRIES = 1_000_000


def aligned(count: int, length: int, dtype: Any) -> NDArray[Any]:
    """Room for `count` vectors of at least `length`, each at the start of a cache line.

    A vector load that straddles two lines costs double. An odd number of lines between the vectors
    keeps them off the same cache sets.
    """
    per_line = 64 // np.dtype(dtype).itemsize
    width = per_line * (-(-length // per_line) | 1)
    memory = np.empty(count * width + per_line, dtype)
    skipped = -memory.__array_interface__["data"][0] % 64 // memory.itemsize
    return memory[skipped : skipped + count * width].reshape(count, width)


def with_room(pool: NDArray[Any], used: int, needed: int, ample: int = 0) -> NDArray[Any]:
    """An `aligned` pool for `needed` vectors, which starts with those that are `used`."""
    if needed <= len(pool):
        return pool
    # Pages cost nothing until they are written.
    larger = aligned(max(2 * needed, ample), pool.shape[1], pool.dtype)
    larger[:used] = pool[:used]
    return larger


def compressed(array: Array2D) -> Vectors:
    """The rows of a CSR array, or the columns of a CSC array, sharing its memory."""
    edges = array.indptr.astype(np.intp)
    narrow = array.indices.astype(np.int32, copy=False).view(np.uint32)
    positions, values = plain(narrow), plain(array.data)
    slots = np.full(len(edges) - 1, -1)
    return Vectors(np.empty((0, 0)), slots, edges[:-1], edges[1:], positions, values, 0)


def some(vectors: Vectors, chosen: Selection) -> Vectors:
    return vectors._replace(
        slots=vectors.slots[chosen], starts=vectors.starts[chosen], stops=vectors.stops[chosen]
    )


def by_column(csr: Array2D) -> Array2D:
    """A CSC array of the same entries. SciPy's conversion waits on memory for each of them."""
    if csr.nnz < _FEW_ENTRIES:
        return csr.tocsc()
    rows, width = compressed(csr), csr.shape[1]
    spans = cut(len(rows.slots), parallel.count())
    counts = np.zeros((len(spans), width), np.intp)
    parallel.each(
        lambda i: layout_kernels.count(some(rows, spans[i]), counts[i]), range(len(spans))
    )
    edges = np.append(0, counts.sum(axis=0).cumsum())
    ends = edges[:-1] + counts.cumsum(axis=0) - counts
    into = rows._replace(positions=np.empty(edges[-1], np.uint32), values=np.empty(edges[-1]))
    parallel.each(
        lambda i: layout_kernels.transpose(some(rows, spans[i]), spans[i].start, ends[i], into),
        range(len(spans)),
    )
    edges = edges.astype(np.int32) if edges[-1] < 2**31 else edges
    stored = into.values, into.positions.view(np.int32), edges
    return sparse.csc_array(stored, (len(rows.slots), width))


class Windows:
    """Views of the same vectors between two positions, each found once."""

    def __init__(self, vectors: Vectors) -> None:
        self.whole = vectors
        self._found: dict[tuple[int, int], Vectors] = {}

    def __getitem__(self, span: slice) -> Vectors:
        key = span.start, span.stop
        if key not in self._found:
            starts, stops = edges = np.empty((2, len(self.whole.slots)), np.intp)
            for position, edge in zip(key, edges, strict=True):
                layout_kernels.seek(self.whole, position, edge)
            self._found[key] = self.whole._replace(starts=starts, stops=stops, first=span.start)
        return self._found[key]


def dots(vectors: Vectors, V: Floats) -> Floats:
    """`out[k, j] = x_j . V[k]`"""
    return _product(kernels.dots, kernels.lane_dots, vectors, V, len(vectors.slots))


def combine(vectors: Vectors, C: Floats, length: int) -> Floats:
    """`out[k] = sum(C[k, j] * x_j)`"""
    return _product(kernels.combine, kernels.lane_combine, vectors, C, length)


class Places(NamedTuple):
    """The row, or the column, of each entry: one of `length`, from `first` on."""

    numbers: NDArray[np.uint32]
    first: int
    length: int


def scatter(values: Floats, sources: Places, targets: Places, V: Floats) -> Floats:
    """The product of a matrix, given by its entries, with the one row of `V`."""
    out, v = np.zeros((1, targets.length)), plain(V[0])
    kernels.scatter(
        values, sources.numbers, sources.first, targets.numbers, targets.first, v, out[0]
    )
    return out


def square_dots(vectors: Vectors, V: Floats) -> Floats:
    return _one_by_one(kernels.square_dots, vectors, V, len(vectors.slots))


def _one_by_one(loop: Callable[..., None], vectors: Vectors, V: Floats, length: int) -> Floats:
    out = np.zeros((len(V), length))
    loop(vectors, plain(V), out)
    return out


def _product(
    loop: Callable[..., None],
    in_lanes: Callable[..., None],
    vectors: Vectors,
    V: Floats,
    length: int,
) -> Floats:
    """A sparse entry meets `LANES` rows of `V` in about the time of two."""
    if len(V) <= 2 or not len(vectors.positions):
        return _one_by_one(loop, vectors, V, length)
    out = np.empty((len(V), length))
    given, made = (aligned(count, LANES, np.float64) for count in (V.shape[1], length))
    for start in range(0, len(V), LANES):
        some = V[start : start + LANES]
        given[:, : len(some)], given[:, len(some) :], made[:] = some.T, 0, 0
        in_lanes(vectors, given, made)
        out[start : start + LANES] = made.T[: len(some)]
    if len(vectors.dense) and (vectors.slots >= 0).any():
        out += _one_by_one(loop, vectors._replace(stops=vectors.starts), V, length)
    return out


def moments(vectors: Vectors, weights: Floats, length: int) -> Floats:
    ones, others, usual = np.zeros(length, np.uint32), np.zeros((length, 3)), weights.max()
    weights = plain(weights)
    has_others = kernels.moments(vectors, weights, usual, ones, others)
    if not ones.any():
        return np.ascontiguousarray(others.T)
    out: Floats = np.outer(np.array([usual, usual, 1.0]), ones)
    if has_others:
        out += others.T
    return out
