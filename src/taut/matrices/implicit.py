"""An embedding's output, which is never written out."""

from typing import TYPE_CHECKING

import numpy as np

from taut.arrays import Floats, Selection
from taut.features.sources import Lazy
from taut.matrices.base import Matrix, row_blocks, typical_rows

if TYPE_CHECKING:
    from taut.features.monomial_gram import MonomialGram


class Implicit(Matrix):
    """Products use the map's own structure, except on the few columns that have an origin."""

    is_implicit = takes_any_rows = True

    def __init__(self, lazy: Lazy, weights: Floats | None, origin: Floats | None = None) -> None:
        """A shard is given its `origin`."""
        self._map, self.source, self.shape = lazy.map, lazy.source, lazy.shape
        self.origin = np.zeros(self.shape[1]) if origin is None else origin
        if weights is not None:
            self.origin = far_origin(lazy[typical_rows(weights, self.shape[1])])
        self._far = np.flatnonzero(self.origin)

    @property
    def stored(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def nbytes(self) -> int:
        return 0

    @property
    def product_cost(self) -> float:
        return self.shape[0] * self._map.row_cost

    def blocks(self, threads: int) -> list[slice]:
        return row_blocks(self, threads, 4096)

    def matmul(self, W: Floats, rows: Selection) -> Floats:
        if not len(self._far):
            return self._map.times(self.source[rows], W)
        near = W.copy()
        near[:, self._far] = 0
        eta = self._map.times(self.source[rows], near)
        for some in self._far_columns(eta.shape[1]):
            eta += W[:, some] @ self.read(rows, some).T
        return eta

    def rmatmul(self, R: Floats, rows: slice, power: int = 1) -> Floats:
        total = self._map.transposed_times(self.source[rows], R, power)
        for some in self._far_columns(R.shape[1]):
            total[:, some] = R @ self.read(rows, some) ** power
        return total

    def squares(self, R: Floats, rows: slice) -> Floats:
        return self.rmatmul(R, rows, power=2)

    def gram_shortcut(self, rows: int) -> MonomialGram | None:
        """It takes pieces of `source`."""
        return None if len(self._far) else self._map.gram_shortcut(rows)

    def read(self, rows: Selection, columns: Selection) -> Floats:
        piece = np.asarray(self._map.apply(self.source[rows], columns))
        return piece - self.origin[columns] if len(self._far) else piece

    def _far_columns(self, rows: int) -> list[Selection]:
        each = (1 << 21) // rows + 1
        return [self._far[start : start + each] for start in range(0, len(self._far), each)]


def far_origin(sample: Floats) -> Floats:
    middle = sample[len(sample) // 2]
    return np.where(np.abs(middle) > 100 * np.ptp(sample, axis=0), middle, 0.0)
