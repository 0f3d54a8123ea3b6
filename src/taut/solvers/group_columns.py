"""What the group lasso's sweeps read: 16-bit columns, and each group's Hessian, diagonalised."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats, Integers
from taut.matrices.base import cut, in_cache
from taut.matrices.vectors import aligned, with_room
from taut.penalties import GroupLasso
from taut.solvers.group_kernel import Groups


class GroupColumns:
    """They only grow, by whole groups. `weights` run on to the end of the widest register."""

    def __init__(self, weights: Floats) -> None:
        self._has_weight, length = weights > 0, len(weights) + -len(weights) % 16
        self._pool, self._units = aligned(0, length, np.int16), np.empty(0)
        self.weights: NDArray[np.float32] = aligned(1, length, np.float32)[0, :length]
        self.weights[:] = -1
        self.weigh(weights)

    @property
    def nbytes(self) -> int:
        return 2 * len(self._units) * len(self.weights) + self._vectors.nbytes

    def padded(self, values: Floats) -> Floats:
        """Each output's rows, end to end."""
        whole = np.zeros((*values.shape[:-1], len(self.weights)))
        whole[..., : values.shape[-1]] = values
        return whole.ravel()

    def widen(self, columns: NDArray[Any]) -> None:
        """`columns` are at unit spread, and begin with those that it has."""
        known, length = len(self._units), len(self._has_weight)
        self._pool = with_room(self._pool, known, len(columns), 4 * len(columns))
        self._pool[known : len(columns), length:] = 0
        for some in in_cache(columns[known:]) if known < len(columns) else ():
            new = np.where(self._has_weight, columns[known:, :length][some], 0)
            units = np.abs(new).max(axis=1) / 32000 + 1e-30
            self._pool[known:, :length][some] = np.rint(new / units[:, None])
            self._units = np.append(self._units, units)

    def weigh(self, curvatures: Floats) -> None:
        weights = self.padded(curvatures).astype(np.float32)
        if not np.array_equal(weights, self.weights):
            self.weights[:], self._values, self._vectors = weights, np.empty(0), np.empty(0)

    def grouped(self, penalty: GroupLasso, spread: Floats, outputs: int) -> Groups:
        """For an objective whose columns have this `spread`."""
        sizes, units = np.bincount(penalty.groups), self._units * spread
        own = sizes[penalty.groups]
        places, known = np.cumsum(own) - own, len(self._values)
        if known < len(units):
            self._values = np.append(self._values, np.empty(len(units) - known))
            self._vectors = np.append(self._vectors, np.empty(own[known:].sum()))
            new = known + np.argsort(penalty.groups[known:], kind="stable")
            for size in np.unique(own[known:]).tolist():
                self._measure(new[own[new] == size].reshape(-1, size), units, places)
        return Groups(
            pool=self._pool,
            units=np.tile(units, outputs),
            spread=np.tile(spread, outputs),
            factors=np.tile(penalty.factors, outputs),
            order=np.argsort(np.tile(penalty.groups, outputs), kind="stable"),
            edges=np.append(0, np.cumsum(sizes) * outputs),
            outputs=np.arange(outputs),
            weights=self.weights,
            values=self._values,
            vectors=self._vectors,
            places=places,
            scratch=np.zeros((6, outputs * sizes.max() + 6)),
        )

    def _measure(self, members: Integers, units: Floats, places: Integers) -> None:
        """Some groups of one size."""
        (count, size), roots = members.shape, np.sqrt(self.weights)
        grams = np.zeros((count, size, size))
        for rows in cut(len(roots), len(roots) // 8192):
            for some in cut(count, members.size * (rows.stop - rows.start) >> 16):
                columns = self._pool[members[some], rows] * roots[rows]
                grams[some] += columns @ columns.mT
        # A little more on the diagonal covers rounding, and dependent columns.
        grams *= units[members][..., None] * units[members][:, None] * (1 + 1e-5 * np.eye(size))
        values, vectors = np.linalg.eigh(grams)
        self._values[members] = np.maximum(values, 1e-14 * values[:, -1:] + 1e-100)
        self._vectors[places[members][..., None] + np.arange(size)] = vectors.mT
