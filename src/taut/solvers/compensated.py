"""Sums and matrix products in twice the working precision, from NumPy and BLAS alone.

A product is made exact by cutting both factors into slices of so few bits, on a common grid, that
no sum of their products rounds, in whatever order it is taken.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from taut.arrays import Array2D, Floats

# Three slices on a grid and what they leave: some 60 bits beyond a double's 53.
_SLICES = 4


class Twofold(NamedTuple):
    """The number `high + low`, of which `high` is the nearest double."""

    high: Floats
    low: Floats

    @classmethod
    def of(cls, value: Floats) -> Twofold:
        return cls(value, np.zeros_like(value))

    @classmethod
    def sum(cls, a: Floats, b: Floats) -> Twofold:
        """Exactly, by Knuth's two-sum."""
        high = a + b
        from_b = high - a
        return cls(high, (a - (high - from_b)) + (b - from_b))

    def plus(self, other: Twofold) -> Twofold:
        high, low = Twofold.sum(self.high, other.high)
        return Twofold.sum(high, low + (self.low + other.low))

    def minus(self, other: Twofold) -> Twofold:
        return self.plus(Twofold(-other.high, -other.low))

    def times(self, other: Twofold) -> Twofold:
        """By Dekker's product: halves of 26 bits multiply without rounding."""
        (a, b), (c, d) = _halves(self.high), _halves(other.high)
        high = self.high * other.high
        low = ((a * c - high) + a * d + b * c) + b * d
        return Twofold.sum(high, low + (self.high * other.low + self.low * other.high))

    def scaled(self, powers_of_two: Floats) -> Twofold:
        return Twofold(self.high * powers_of_two, self.low * powers_of_two)

    def columns(self, chosen: slice) -> Twofold:
        return Twofold(self.high[:, chosen], self.low[:, chosen])

    def beside(self, other: Twofold) -> Twofold:
        return Twofold(np.hstack([self.high, other.high]), np.hstack([self.low, other.low]))

    def row_sums(self) -> Twofold:
        return Sliced(np.ones((self.high.shape[1], 1))).rmatmul(self)


class Sliced:
    """A dense or sparse piece of a matrix, ready for products on either side."""

    def __init__(self, piece: Array2D) -> None:
        # A sum has up to three products of two slices for each entry along the longer side.
        self._bits = (53 - (3 * max(piece.shape)).bit_length()) // 2
        if not sparse.issparse(piece):
            self._units = power_above(np.maximum(piece.max(axis=0), -piece.min(axis=0)))
            self._slices: list[Array2D] = _cut(piece / self._units, self._bits)
            return
        piece, largest = sparse.csr_array(piece), np.zeros(piece.shape[1])
        np.maximum.at(largest, piece.indices, np.abs(piece.data))
        self._units = power_above(largest)
        self._slices = [
            sparse.csr_array((values, piece.indices, piece.indptr), piece.shape)
            for values in _cut(piece.data / self._units[piece.indices], self._bits)
        ]

    def matmul(self, W: Twofold) -> Twofold:
        """`W @ piece.T`"""
        return self._product(W.scaled(self._units), [part.T for part in self._slices])

    def rmatmul(self, R: Twofold) -> Twofold:
        """`R @ piece`"""
        return self._product(R, self._slices).scaled(self._units)

    def _product(self, vectors: Twofold, slices: list[Array2D]) -> Twofold:
        units = power_above(np.abs(vectors.high).max(axis=1, keepdims=True))
        parts = _cut(vectors.high / units, self._bits)
        parts[-1] += vectors.low / units
        stacked = np.vstack(parts)
        # Slices i and j multiply onto grid i + j, so these sums are exact too, but for the last.
        by_grid = np.zeros((_SLICES, len(units), slices[0].shape[1]))
        for i, part in enumerate(slices):
            for j, product in enumerate((stacked @ part).reshape(by_grid.shape)):
                by_grid[min(i + j, _SLICES - 1)] += product
        return Twofold.sum(*by_grid[:2]).plus(Twofold.sum(*by_grid[2:])).scaled(units)


def power_above(sizes: Floats | float) -> Floats:
    """Powers of two, by which it is exact to divide."""
    return np.asarray(np.ldexp(1.0, np.minimum(np.frexp(sizes)[1], 1023)))


def _halves(value: Floats) -> tuple[Floats, Floats]:
    stretched = value * (2.0**27 + 1)
    high = stretched - (stretched - value)
    return high, value - high


def _cut(rest: Floats, bits: int) -> list[Floats]:
    """Overwrites `rest`, which is below one. Adding a large number rounds to its last place."""
    slices = []
    for level in range(1, _SLICES):
        large = 1.5 * 2.0 ** (52 - level * bits)
        part = rest + large
        part -= large
        rest -= part
        slices.append(part)
    return [*slices, rest]
