"""The best swap of two columns for two others, which can help where no swap of one does.

The formulas are those of `exchange`, with a 2 by 2 block of `A` in place of its diagonal entry.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from taut.arrays import Floats, Integers
from taut.solvers.subsets.exchange import DEPENDENT, swap_gains

# Pairs are made from this many chosen columns and this many others: those best at single swaps.
_LEAVING, _ENTERING = 8, 12


class Swap(NamedTuple):
    out: Integers
    into: Integers
    gain: float


def best_swap(gram: Floats, slope: Floats, count: int, places: Integers) -> Swap | None:
    """The quadratic's first `count` columns are chosen, and those at `places` may leave."""
    if min(len(places), len(gram) - count) < 2:
        return None
    upper, failed = lapack.dpotrf(gram[:count, :count])
    if failed:
        return None
    root = lapack.dtrtri(upper, overwrite_c=True)[0]
    A, C, diagonal = root @ root.T, gram[:count, count:], gram.diagonal()[count:]
    B, w = A @ C, -slope[:, :count] @ A
    gradient = slope[:, count:] + w @ C
    remainder = np.maximum(diagonal - np.einsum("ij,ij->j", C, B), DEPENDENT * diagonal)
    singly, _ = swap_gains(A.diagonal()[places], B[places], w[:, places], gradient, remainder)
    places = places[np.argsort(-singly.max(axis=1))[:_LEAVING]]
    some = np.argsort(-singly.max(axis=0))[:_ENTERING]

    # The first axis is now the pair that leaves.
    out = places[_pairs(len(places))]
    back, freed = _whitened(A, out, B[:, some]), _whitened(A, out, w.T)
    curvature = gram[count + some][:, count + some] - C[:, some].T @ B[:, some] + back.mT @ back
    gradient = gradient[:, some] - freed.mT @ back
    squares, (i, j) = gradient.mT @ gradient, _pairs(len(some))
    first, second, across = curvature[:, i, i], curvature[:, j, j], curvature[:, i, j]
    area = first * second - across**2
    area[area <= DEPENDENT * diagonal[some[i]] * diagonal[some[j]]] = np.inf
    gains = squares[:, i, i] * second + squares[:, j, j] * first - 2 * squares[:, i, j] * across
    gains = (gains / area - np.square(freed).sum(axis=(1, 2))[:, None]) / 2
    pair, into = np.unravel_index(gains.argmax(), gains.shape)
    return Swap(out[:, pair], count + some[[i[into], j[into]]], float(gains[pair, into]))


def _whitened(A: Floats, pairs: Integers, rows: Floats) -> Floats:
    """For each pair of places, its two `rows` over the Cholesky factor of its block of `A`."""
    first, second = pairs
    own, across = A.diagonal()[:, None], A[first, second][:, None]
    multiple = across / own[first]
    rest = np.maximum(own[second] - multiple * across, DEPENDENT * own[second])
    scaled = rows[first] / own[first] ** 0.5, (rows[second] - multiple * rows[first]) / rest**0.5
    return np.stack(scaled, axis=1)


@cache
def _pairs(count: int) -> Integers:
    return np.array(np.triu_indices(count, 1))
