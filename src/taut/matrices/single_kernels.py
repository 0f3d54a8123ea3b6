"""Products of a row-major array in single precision with a few vectors in double precision.

BLAS cannot mix the two, and converting costs more than multiplying. Here a tile stays in the first
cache for every vector, while the next tile is fetched.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats
from taut.compiled import inlined, kernel, prefetch

_ROWS, _COLUMNS = 8, 256


@inlined
def _fetch(X: NDArray[Any], i: int, start: int, turn: int, turns: int) -> None:
    """This turn's share of the tile after the one at row `i` and column `start`."""
    width = X.shape[1]
    i, start = (i, start + _COLUMNS) if start + _COLUMNS < width else (i + _ROWS, 0)
    for row in range(i + turn * _ROWS // turns, i + (turn + 1) * _ROWS // turns):
        for j in range(start, min(start + _COLUMNS, width), 64 // X.itemsize):
            prefetch(X, row * width + j)


@inlined
def _tile(X: NDArray[Any], i: int, start: int) -> Any:
    """Past the last row, it is repeated."""
    last = len(X) - 1
    return (
        X[i, start:],
        X[min(i + 1, last), start:],
        X[min(i + 2, last), start:],
        X[min(i + 3, last), start:],
        X[min(i + 4, last), start:],
        X[min(i + 5, last), start:],
        X[min(i + 6, last), start:],
        X[min(i + 7, last), start:],
    )


def _read_only(X: NDArray[Any]) -> NDArray[Any]:
    """Whatever the user's array is: Numba would compile for each."""
    return np.broadcast_to(X, X.shape)


def matmul(X: NDArray[Any], W: Floats) -> Floats:
    """`W @ X.T`"""
    out = np.zeros((len(W), len(X) + -len(X) % _ROWS))
    _matmul(_read_only(X), np.array(W, order="C"), out)
    return out[:, : len(X)]


def rmatmul(X: NDArray[Any], R: Floats) -> Floats:
    """`R @ X`"""
    padded, out = np.zeros((len(R), len(X) + -len(X) % _ROWS)), np.zeros((len(R), X.shape[1]))
    padded[:, : len(X)] = R
    _rmatmul(_read_only(X), padded, out)
    return out


@kernel
def _matmul(X: NDArray[Any], W: Floats, out: Floats) -> None:
    for i in range(0, len(X), _ROWS):
        for start in range(0, X.shape[1], _COLUMNS):
            a, b, c, d, e, f, g, h = _tile(X, i, start)
            for k in range(len(W)):
                _fetch(X, i, start, k, len(W))
                w = W[k, start : start + _COLUMNS]
                ta = tb = tc = td = te = tf = tg = th = 0.0
                for j in range(len(w)):
                    x = w[j]
                    ta, tb, tc, td = ta + a[j] * x, tb + b[j] * x, tc + c[j] * x, td + d[j] * x
                    te, tf, tg, th = te + e[j] * x, tf + f[j] * x, tg + g[j] * x, th + h[j] * x
                for row, total in enumerate((ta, tb, tc, td, te, tf, tg, th)):
                    out[k, i + row] += total


@kernel
def _rmatmul(X: NDArray[Any], R: Floats, out: Floats) -> None:
    for i in range(0, len(X), _ROWS):
        for start in range(0, X.shape[1], _COLUMNS):
            a, b, c, d, e, f, g, h = _tile(X, i, start)
            for k in range(len(R)):
                _fetch(X, i, start, k, len(R))
                r, v = R[k, i:], out[k, start : start + _COLUMNS]
                ra, rb, rc, rd, re, rf, rg, rh = r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7]
                for j in range(len(v)):
                    first = ra * a[j] + rb * b[j] + rc * c[j] + rd * d[j]
                    v[j] += first + re * e[j] + rf * f[j] + rg * g[j] + rh * h[j]
