"""Array-level calls on stored vectors."""

from collections.abc import Callable

import numpy as np

from taut.arrays import Array2D, Floats
from taut.matrices import kernels
from taut.matrices.kernels import LANES, Vectors


def compressed(array: Array2D) -> Vectors:
    """The rows of a CSR array, or the columns of a CSC array, sharing its memory."""
    edges = array.indptr.astype(np.intp)
    narrow = array.indices.astype(np.int32, copy=False).view(np.uint32)
    # Numba compiles afresh for read-only arrays: copying one is cheaper.
    positions, values = (
        np.require(part, requirements=["C", "A", "W"]) for part in (narrow, array.data)
    )
    slots = np.full(len(edges) - 1, -1)
    return Vectors(np.empty((0, 0)), slots, edges[:-1], edges[1:], positions, values, 0)


def some(vectors: Vectors, chosen: slice) -> Vectors:
    return vectors._replace(
        slots=vectors.slots[chosen], starts=vectors.starts[chosen], stops=vectors.stops[chosen]
    )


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
                kernels.seek(self.whole, position, edge)
            self._found[key] = self.whole._replace(starts=starts, stops=stops, first=span.start)
        return self._found[key]


def _per_vector(loop: Callable[..., None], vectors: Vectors, V: Floats) -> Floats:
    out = np.empty((len(V), len(vectors.slots)))
    loop(vectors, np.require(V, requirements=["C", "W"]), out)
    return out


def dots(vectors: Vectors, V: Floats) -> Floats:
    return _per_vector(kernels.dots, vectors, V)


def square_dots(vectors: Vectors, V: Floats) -> Floats:
    return _per_vector(kernels.square_dots, vectors, V)


def sparse_dots(vectors: Vectors, V: Floats) -> Floats:
    """`dots`, faster for many `V` when every vector is sparse."""
    if len(V) <= 2:
        return dots(vectors, V)
    out = np.empty((len(V), len(vectors.slots)))
    interleaved = np.zeros((V.shape[1], LANES))
    for start in range(0, len(V), LANES):
        lanes = V[start : start + LANES]
        interleaved[:, : len(lanes)] = lanes.T
        kernels.lane_dots(vectors, interleaved, out[start : start + LANES])
    return out


def combine(vectors: Vectors, C: Floats, length: int) -> Floats:
    out = np.zeros((len(C), length))
    kernels.combine(vectors, np.require(C, requirements=["C", "W"]), out)
    return out


def sparse_combine(vectors: Vectors, C: Floats, length: int) -> Floats:
    """`combine`, faster for many `C` when every vector is sparse."""
    if len(C) <= 2:
        return combine(vectors, C, length)
    out, interleaved = np.empty((len(C), length)), np.zeros((C.shape[1], LANES))
    for start in range(0, len(C), LANES):
        lanes, sums = C[start : start + LANES], np.zeros((length, LANES))
        interleaved[:, : len(lanes)] = lanes.T
        kernels.lane_combine(vectors, interleaved, sums)
        out[start : start + LANES] = sums.T[: len(lanes)]
    return out


def moments(vectors: Vectors, weights: Floats, length: int) -> Floats:
    ones, others, usual = np.zeros(length, np.uint32), np.zeros((length, 3)), weights.max()
    weights = np.require(weights, requirements=["C", "W"])
    has_others = kernels.moments(vectors, weights, usual, ones, others)
    if not ones.any():
        return np.ascontiguousarray(others.T)
    out = np.outer([usual, usual, 1.0], ones)
    if has_others:
        out += others.T
    return out


def gram(left: Array2D, right: Array2D, weights: Floats) -> Floats:
    """`left.T @ diag(weights) @ right` as a dense array, from CSC and CSR."""
    out = np.zeros((left.shape[1], right.shape[1]))
    weights = np.require(weights, requirements=["C", "W"])
    kernels.sparse_gram(compressed(left), compressed(right), weights, out)
    return out
