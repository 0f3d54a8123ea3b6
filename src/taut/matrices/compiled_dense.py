"""A large row-major array of floats, whose passes are our own kernels."""

from typing import Any

import numpy as np

from taut.arrays import Array2D, Floats, Integers
from taut.losses.loops import Run
from taut.matrices import dense_kernels, gram_kernel, lanes
from taut.matrices.base import Matrix
from taut.matrices.dense import Dense

# A row must fill a register: this many doubles, or twice as many singles.
LEAST_COLUMNS = lanes.BYTES // 8
# BLAS copies X for two vectors or more, which this many repay, and so do rows shorter than this.
_MANY_VECTORS, _FEW_COLUMNS = 40, 16
# And it is as quick for the Gram matrix of this many columns.
_MANY_COLUMNS = 800


class CompiledDense(Dense):
    is_compiled = True

    def __init__(self, plain: Dense) -> None:
        vars(self).update(vars(plain), compiles_loss=True)
        # A few rows must still be in the cache for their second product.
        self.has_round_trip = self.shape[1] <= 10_000
        self.has_own_gram = self.shape[1] < _MANY_COLUMNS

    def _suits_blas(self, vectors: int) -> bool:
        is_long = self.shape[1] >= _FEW_COLUMNS
        return self._fit_for_blas and not (is_long and 1 < vectors < _MANY_VECTORS)

    def _times(self, W: Floats, rows: slice) -> Floats:
        if self._suits_blas(len(W)):
            return super()._times(W, rows)
        return dense_kernels.matmul(self._array[rows], W, self._precision)

    def _transposed_times(self, R: Floats, rows: slice) -> Floats:
        if self._suits_blas(len(R)):
            return super()._transposed_times(R, rows)
        return dense_kernels.rmatmul(self._array[rows], R, self._precision)

    @property
    def _takes_whole(self) -> bool:
        return True

    def moments(self, weights: Floats, rows: slice) -> Floats:
        sums = dense_kernels.moments(self._array[rows], self.origin, weights)
        return np.vstack([sums, np.full(self.shape[1], np.count_nonzero(weights))])

    def round_trip(
        self, raw: Floats, run: Run, eta: Floats, totals: Floats, rows: slice
    ) -> tuple[Floats, Floats]:
        eta += raw[0] - raw[1:] @ self.origin if self._shifted else raw[0]
        total, sums = dense_kernels.round_trip(
            self._array[rows], raw[1:], run, eta, totals, self._precision
        )
        return np.array([[total]]), sums - total * self.origin if self._shifted else sums

    def gram(self, rows: Integers, weights: Floats, beside: Floats, dtype: Any) -> Floats:
        return gram_kernel.gram(self._array, self.origin, rows, weights, beside, dtype)

    def write_columns(
        self, rows: slice, columns: Integers, shift: Floats, scale: Floats, out: Floats
    ) -> None:
        dense_kernels.transpose(
            self._array, rows, columns, shift + self.origin[columns], scale, out
        )

    def in_single(self) -> Matrix:
        return super().in_single() if self.shape[1] >= 2 * LEAST_COLUMNS else self

    def _in_single(self, array: Array2D) -> Dense:
        return CompiledDense(super()._in_single(array))
