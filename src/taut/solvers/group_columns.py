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
    """They only grow, by whole groups. Their `length` runs on to the end of the widest register."""

    def __init__(self, weights: Floats, outputs: int) -> None:
        self._has_weight, self.length = weights > 0, len(weights) + -len(weights) % 16
        self._pool, self._units = aligned(0, self.length, np.int16), np.empty(0)
        self._weights = zeros(outputs, self.length)
        self._weights[:] = -1
        self.weigh(weights[None])

    @property
    def nbytes(self) -> int:
        return 2 * len(self._units) * self.length + self._vectors.nbytes

    def padded(self, values: Floats) -> Floats:
        """Each output's rows, end to end."""
        whole = np.zeros((*values.shape[:-1], self.length))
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
        """Each output's, or one row for all."""
        weights = self.padded(curvatures).astype(np.float32).reshape(len(curvatures), -1)
        if (weights != self._weights).any():
            self._weights[:], self._values = weights, np.empty((len(weights), 0))
            self._vectors = self._values

    def grouped(self, penalty: GroupLasso, spread: Floats) -> Groups:
        """For an objective whose columns have this `spread`."""
        # The free columns are solved as one, so that any dependence among them shows.
        numbers = np.unique((penalty.groups + 1) * (penalty.factors > 0), return_inverse=True)[1]
        sizes, units = np.bincount(numbers), self._units * spread
        own, outputs, (kinds, known) = sizes[numbers], len(self._weights), self._values.shape
        places = np.cumsum(own) - own
        if known < len(units):
            self._values = np.hstack([self._values, np.empty((kinds, len(units) - known))])
            self._vectors = np.hstack([self._vectors, np.empty((kinds, own[known:].sum()))])
            new = known + np.argsort(numbers[known:], kind="stable")
            for size in np.unique(own[known:]).tolist():
                self._measure(new[own[new] == size].reshape(-1, size), units, places)
        kind = np.arange(outputs) % kinds
        return Groups(
            pool=self._pool,
            units=np.tile(units, outputs),
            spread=np.tile(spread, outputs),
            factors=np.tile(penalty.factors, outputs),
            order=np.argsort(np.tile(numbers, outputs), kind="stable"),
            edges=np.append(0, np.cumsum(sizes) * outputs),
            outputs=np.arange(outputs),
            weights=self._weights,
            values=self._values[kind].ravel(),
            vectors=self._vectors.ravel(),
            places=np.add.outer(kind * self._vectors.shape[1], places).ravel(),
            scratch=np.zeros((6, outputs * sizes.max() + 6)),
        )

    def _measure(self, members: Integers, units: Floats, places: Integers) -> None:
        """Some groups of one size."""
        (count, size), roots = (
            members.shape,
            np.sqrt(self._weights[: len(self._values), None, None]),
        )
        grams = np.zeros((len(roots), count, size, size))
        for rows in cut(self.length, self.length // 8192):
            for some in cut(count, len(roots) * members.size * (rows.stop - rows.start) >> 16):
                columns = self._pool[members[some], rows] * roots[..., rows]
                grams[:, some] += columns @ columns.mT
        # A little more on the diagonal covers rounding, and dependent columns.
        grams *= units[members][..., None] * units[members][:, None] * (1 + 1e-5 * np.eye(size))
        values, vectors = np.linalg.eigh(grams)
        if members[0, 0] == 0:
            # Nothing else holds the free columns along a direction that only rounding curves.
            usual = np.vecmat(np.einsum("kaa->ka", grams[:, 0]), vectors[:, 0] ** 2)
            values[:, 0] = np.where(values[:, 0] < 2e-5 * usual, usual, values[:, 0])
        self._values[:, members] = np.maximum(values, 1e-14 * values[..., -1:] + 1e-100)
        self._vectors[:, places[members][..., None] + np.arange(size)] = vectors.mT


def zeros(count: int, length: int) -> NDArray[np.float32]:
    """Rows that lie end to end from the start of a cache line."""
    flat = aligned(1, count * length, np.float32)[0, : count * length]
    flat[:] = 0
    return flat.reshape(count, length)
