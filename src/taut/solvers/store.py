"""Where a working set's columns are held."""

from typing import Any

import numpy as np

from taut.arrays import Integers
from taut.matrices.extract import Extract
from taut.objectives.data import Data
from taut.objectives.rows import RowObjective
from taut.objectives.scaling import Scaling


class Store:
    """`objective` is `whole` on some columns: on a copy of them in `dtype`, or read in place."""

    def __init__(self, whole: RowObjective, dtype: Any) -> None:
        self._whole, self.dtype = whole, dtype
        is_copied = dtype is not None and not whole.data.is_sharded
        self.extract = Extract(whole.data.matrix, dtype) if is_copied else None
        self._narrowed: RowObjective | None = None
        self._shift = np.zeros(1)

    def hold(self, columns: Integers) -> RowObjective:
        """`columns` must begin with those of the last call."""
        whole, scaling = self._whole, self._whole.scaling.on(columns)
        if self.dtype is None:
            return whole.on(columns)
        if self.extract is None:
            if self._narrowed is None or self._narrowed.start.shape[1] < len(columns):
                self._narrowed = whole.narrowed(columns)
            return self._narrowed
        if len(self._shift) < len(columns):
            new = slice(len(self._shift), None)
            shift, unit = scaling.shift[new], (scaling.scale * scaling.per_spread)[new]
            # Without an intercept, nothing could absorb a shift that was left out.
            centre = (shift != 0) & (scaling.scale[0] == 0)
            centred = self.extract.append(columns[new] - 1, shift, unit, centre)
            self._shift = np.append(self._shift, np.where(centred, 0.0, shift * unit))
        data = Data(self.extract, whole.data.targets, whole.data.weights, offset=whole.data.offset)
        stored = Scaling(self._shift, scaling.spread, scaling.spread)
        return RowObjective(whole.loss, data, stored, like=whole)
