"""Some sparse columns copied by row, which makes their Gram matrix cheap to extend."""

from typing import Any

import numpy as np

from taut import parallel
from taut.arrays import EVERY, Floats, Integers
from taut.matrices import kernels, layout_kernels, products, sparse_grams, vectors
from taut.matrices.base import cut
from taut.objectives.rows import RowObjective


class ByRow(RowObjective):
    """`whole` on `columns`. An `earlier` one holds the first of them."""

    def __init__(self, whole: RowObjective, columns: Integers, earlier: ByRow | None) -> None:
        super().__init__(whole.loss, whole.data, whole.scaling.on(columns), columns, like=whole)
        self._places, known = columns[1:] - 1, len(earlier._places) if earlier else 0
        new = self._read(slice(known, None))
        lengths = np.bincount(new.indices, minlength=new.shape[0])
        if earlier:
            lengths += earlier._rows.stops - earlier._rows.starts
        self._stored, starts = int(lengths.sum()), lengths.cumsum() - lengths
        room = np.zeros(self._stored, np.uint32), np.empty(self._stored)
        windows = vectors.Windows(vectors.compressed(new))
        self._rows: kernels.Vectors = kernels.Vectors(
            windows.whole.dense, np.full(len(starts), -1), starts, starts.copy(), *room, 0
        )

        def fill(rows: slice) -> None:
            if earlier:
                layout_kernels.append(
                    vectors.some(earlier._rows, rows), vectors.some(self._rows, rows)
                )
            if new.nnz:
                layout_kernels.transpose(windows[rows], known, self._rows.stops, self._rows)

        parallel.each(fill, self._shares)

    @property
    def nbytes(self) -> int:
        return 12 * self._stored

    @property
    def _shares(self) -> list[slice]:
        return cut(len(self.data.weights), parallel.count())

    def _read(self, some: slice) -> Any:
        return self.data.matrix.read(EVERY, self._places[some])

    def block_cost(self, coordinates: int) -> float:
        shape = len(self.data.weights), len(self._places)
        return products.square_cost(coordinates, shape[0], self._stored, shape)

    def _gram_sums(self, weights: Floats, columns: Integers, skipped: int, dtype: Any) -> Any:
        count = len(columns) - 1
        if skipped == count or not np.array_equal(columns, np.arange(count + 1)):
            return super()._gram_sums(weights, columns, skipped, dtype)

        def sums(rows: slice) -> tuple[Floats]:
            some = vectors.some(self._rows, rows)
            return (vectors.combine(some, weights[None, rows], len(self._places)),)

        inner = sparse_grams.gram(self._read(slice(skipped, count)), self._rows, weights, skipped)
        return weights.sum(), parallel.total(sums, self._shares)[0][0, :count], inner
