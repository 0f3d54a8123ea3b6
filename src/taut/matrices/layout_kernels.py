"""Compiled loops that find and move the entries of sparse vectors."""

import numpy as np

from taut.arrays import Integers
from taut.compiled import kernel, prefetch
from taut.matrices.kernels import Vectors


@kernel
def count(vectors: Vectors, out: Integers) -> None:
    """Add one for each entry of sparse vectors, at its position."""
    for at in range(np.uint64(vectors.starts[0]), np.uint64(vectors.stops[-1])):
        out[vectors.positions[at]] += 1


@kernel
def transpose(vectors: Vectors, first: int, ends: Integers, into: Vectors) -> None:
    """Append the entries of sparse vectors, numbered from `first`, at the `ends` of `into`."""
    last = np.uint64(len(vectors.positions) - 1)
    for j in range(len(vectors.slots)):
        for at in range(np.uint64(vectors.starts[j]), np.uint64(vectors.stops[j])):
            prefetch(ends, vectors.positions[min(at + np.uint64(48), last)])
            later = ends[vectors.positions[min(at + np.uint64(24), last)]]
            prefetch(into.positions, later)
            prefetch(into.values, later)
            end = np.uint64(ends[vectors.positions[at]])
            into.positions[end], into.values[end] = first + j, vectors.values[at]
            ends[vectors.positions[at]] += 1


@kernel
def append(vectors: Vectors, into: Vectors) -> None:
    """Copy each sparse vector's entries to where one of `into` stops."""
    for j in range(len(vectors.slots)):
        end = np.uint64(into.stops[j])
        for at in range(np.uint64(vectors.starts[j]), np.uint64(vectors.stops[j])):
            into.positions[end], into.values[end] = vectors.positions[at], vectors.values[at]
            end += np.uint64(1)
        into.stops[j] = end


@kernel
def seek(vectors: Vectors, position: int, out: Integers) -> None:
    """Where each sparse vector's entries reach `position`."""
    for j in range(len(vectors.slots)):
        low, high = vectors.starts[j], vectors.stops[j]
        while low < high:
            middle = (low + high) // 2
            if vectors.positions[middle] < position:
                low = middle + 1
            else:
                high = middle
        out[j] = low
