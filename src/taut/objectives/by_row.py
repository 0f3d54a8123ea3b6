"""Some sparse columns copied by row, which makes their Gram matrix cheap to extend."""

from dataclasses import replace
from typing import Any

from scipy import sparse

from taut.arrays import EVERY, Floats, Integers
from taut.matrices import vectors
from taut.matrices.sparse import Transient
from taut.objectives.data import Tally
from taut.objectives.rows import RowObjective


class ByRow(RowObjective):
    """`whole` on `columns`. An `earlier` one holds the first of them."""

    def __init__(self, whole: RowObjective, columns: Integers, earlier: "ByRow | None") -> None:
        self._source, self._places = whole.data.matrix, columns[1:] - 1
        held = [earlier.data.matrix.in_place()] if earlier else []
        new = self._source.read(EVERY, self._places[len(earlier._places) if earlier else 0 :])
        self._copy = Transient(sparse.hstack([*held, new.tocsr()], format="csr"))
        data = replace(whole.data, matrix=self._copy, tally=Tally())
        super().__init__(whole.loss, data, whole.scaling.on(columns), like=whole)

    def _gram_sums(self, weights: Floats, columns: Integers, skipped: int, dtype: Any) -> Any:
        count, copy = len(columns) - 1, self._copy
        if skipped == count or not isinstance(self._in_matrix(columns), slice):
            return super()._gram_sums(weights, columns, skipped, dtype)
        (sums,) = self.data.total(lambda rows: (copy.rmatmul(weights[None, rows], rows),))
        left = self._source.read(EVERY, self._places[skipped:count])
        return weights.sum(), sums[0, :count], vectors.gram(left, copy.by_row, weights, skipped)
