"""Passes over a large row-major array, with sums in double precision whatever its own type.

BLAS cannot mix precisions, and reads the array once for each product. Rows are taken from several
distant places at once, since memory serves many streams nearly twice as fast as one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats
from taut.compiled import Callback, call, inlined, kernel

# A tile of this many columns stays in the first cache for every vector.
_COLUMNS = 256


class Slopes(NamedTuple):
    """What turns a row's eta into its multiple: `weight * slope(y, eta, parameter)`."""

    slope: Callback
    parameter: float
    y: Floats
    weights: Floats


def _read_only(X: NDArray[Any]) -> NDArray[Any]:
    """Whatever the user's array is: Numba would compile for each."""
    view = X.view()
    view.flags.writeable = False
    return view


def _padded(R: Floats) -> Floats:
    padded = np.zeros((len(R), R.shape[1] + -R.shape[1] % 8))
    padded[:, : R.shape[1]] = R
    return padded


def matmul(X: NDArray[Any], W: Floats) -> Floats:
    """`W @ X.T`"""
    out = np.zeros((len(W), len(X) + -len(X) % 8))
    _matmul(_read_only(X), np.array(W, order="C"), out)
    return out[:, : len(X)]


def rmatmul(X: NDArray[Any], R: Floats) -> Floats:
    """`R @ X`"""
    out = np.zeros((len(R), X.shape[1]))
    _rmatmul(_read_only(X), _padded(R), out)
    return out


def round_trip(X: NDArray[Any], w: Floats, slopes: Slopes, eta: Floats) -> tuple[float, Floats]:
    """Add `X @ w` to `eta`. Returns the sum of the rows' multiples, and of the rows times them."""
    sums = np.zeros(len(w))
    return _round_trip(_read_only(X), np.array(w), slopes, eta, sums), sums


def moments(X: NDArray[Any], origin: Floats, weights: Floats) -> Floats:
    """Each column's weighted sum and sum of squares, around its `origin`."""
    out = np.zeros((2, X.shape[1]))
    _moments(_read_only(X), np.array(origin), _padded(weights[None])[0], out)
    return out


@inlined
def _four(X: NDArray[Any], i: int, apart: int, start: int) -> Any:
    """Past the last row, it is repeated."""
    last = len(X) - 1
    return (
        X[min(i, last), start:],
        X[min(i + apart, last), start:],
        X[min(i + 2 * apart, last), start:],
        X[min(i + 3 * apart, last), start:],
    )


@kernel
def _matmul(X: NDArray[Any], W: Floats, out: Floats) -> None:
    apart = out.shape[1] // 8
    for i in range(apart):
        for start in range(0, X.shape[1], _COLUMNS):
            a, b, c, d = _four(X, i, apart, start)
            e, f, g, h = _four(X, i + 4 * apart, apart, start)
            for k in range(len(W)):
                w = W[k, start : start + _COLUMNS]
                ta = tb = tc = td = te = tf = tg = th = 0.0
                for j in range(len(w)):
                    x = w[j]
                    ta, tb, tc, td = ta + a[j] * x, tb + b[j] * x, tc + c[j] * x, td + d[j] * x
                    te, tf, tg, th = te + e[j] * x, tf + f[j] * x, tg + g[j] * x, th + h[j] * x
                for row, total in enumerate((ta, tb, tc, td, te, tf, tg, th)):
                    out[k, i + row * apart] += total


@kernel
def _rmatmul(X: NDArray[Any], R: Floats, out: Floats) -> None:
    apart = R.shape[1] // 8
    for i in range(apart):
        for start in range(0, X.shape[1], _COLUMNS):
            a, b, c, d = _four(X, i, apart, start)
            e, f, g, h = _four(X, i + 4 * apart, apart, start)
            for k in range(len(R)):
                r, v = R[k, i::apart], out[k, start : start + _COLUMNS]
                ra, rb, rc, rd, re, rf, rg, rh = r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7]
                for j in range(len(v)):
                    first = ra * a[j] + rb * b[j] + rc * c[j] + rd * d[j]
                    v[j] += first + re * e[j] + rf * f[j] + rg * g[j] + rh * h[j]


@inlined
def _multiple(slopes: Slopes, eta: Floats, i: int, product: float) -> float:
    if i >= len(eta):
        return 0.0
    eta[i] += product
    return float(slopes.weights[i] * call(slopes.slope, slopes.y[i], eta[i], slopes.parameter))


@kernel
def _round_trip(X: NDArray[Any], w: Floats, slopes: Slopes, eta: Floats, sums: Floats) -> float:
    apart, total = (len(X) + 3) // 4, 0.0
    for i in range(apart):
        a, b, c, d = _four(X, i, apart, 0)
        ta = tb = tc = td = 0.0
        for j in range(len(w)):
            ta, tb, tc, td = ta + a[j] * w[j], tb + b[j] * w[j], tc + c[j] * w[j], td + d[j] * w[j]
        ra, rb = _multiple(slopes, eta, i, ta), _multiple(slopes, eta, i + apart, tb)
        rc, rd = (
            _multiple(slopes, eta, i + 2 * apart, tc),
            _multiple(slopes, eta, i + 3 * apart, td),
        )
        total += ra + rb + rc + rd
        for j in range(len(w)):
            sums[j] += ra * a[j] + rb * b[j] + rc * c[j] + rd * d[j]
    return total


@kernel
def _moments(X: NDArray[Any], origin: Floats, weights: Floats, out: Floats) -> None:
    apart, sums, squares = len(weights) // 4, out[0], out[1]
    for i in range(apart):
        (a, b, c, d), r = _four(X, i, apart, 0), weights[i::apart]
        ra, rb, rc, rd = r[0], r[1], r[2], r[3]
        for j in range(len(origin)):
            p, q, s, t = a[j] - origin[j], b[j] - origin[j], c[j] - origin[j], d[j] - origin[j]
            sums[j] += ra * p + rb * q + rc * s + rd * t
            squares[j] += ra * p * p + rb * q * q + rc * s * s + rd * t * t
