"""An epoch's order on shards: pools of rows that fit in memory, each from all over the data.

Shuffling whole shards would leave rows that are sorted by class in long runs of one class.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise

import numpy as np

from taut.arrays import EVERY, Array2D, Floats, Integers
from taut.matrices import as_matrix
from taut.matrices.base import Matrix
from taut.matrices.sharded import Sharded
from taut.objectives.data import Data
from taut.shards.opened import SHARD_SHARE
from taut.shards.values import RowValues, rows_at, stacked
from taut.solvers.first_order import epochs

# A pool takes a run of rows from each of this many stretches of the data, or more for many classes.
_STRETCHES = 16
_LEAST_ROWS = 1024


@dataclass(frozen=True)
class Pools:
    """Stands for an array of `size` rows in order. No `seed` leaves them as they come.

    It holds the pools from the first to the second of the `shares` of an epoch.
    """

    size: int
    seed: tuple[int, ...] | None
    shares: tuple[float, float] = (0.0, 1.0)

    def __len__(self) -> int:
        return round(self.size * (self.shares[1] - self.shares[0]))

    def __getitem__(self, span: slice) -> Pools:
        return replace(self, shares=(span.start / self.size, span.stop / self.size))

    def of(self, data: Data, batch_size: int) -> Iterator[tuple[Data, Integers]]:
        """Each pool, whose matrix is less the origin, and the order of its rows."""
        matrix = data.matrix
        assert isinstance(matrix, Sharded)
        assert isinstance(data.weights, RowValues)
        room = SHARD_SHARE * matrix.runner.memory / (12 * matrix.stored / matrix.shape[0] + 50)
        rows_each = -(-max(int(room), _LEAST_ROWS) // batch_size) * batch_size
        spans = (
            self._in_turn(data, rows_each) if self.seed is None else self._dealt(data, rows_each)
        )
        first, last = (round(share * len(spans)) for share in self.shares)
        for number, runs in list(enumerate(spans))[first:last]:
            rows = np.concatenate([np.arange(*run) for run in runs])
            if not len(rows):
                continue
            given = data.targets, data.weights, data.offset
            taken = matrix.parts.at_rows(rows, _taken, *given)
            pieces, targets, weights, offsets = zip(*taken, strict=True)
            offset = None if data.offset is None else np.hstack(offsets)
            pool = Data(
                as_matrix(stacked(pieces), None),
                np.hstack(targets),
                np.hstack(weights),
                offset=offset,
            )
            del taken, pieces
            if pool.count:
                seed = [*(self.seed or ()), number]
                yield pool, next(epochs.orders(pool.weighted_rows, self.seed is not None, seed))

    def _in_turn(self, data: Data, rows_each: int) -> list[Sequence[tuple[int, int]]]:
        """Cut between whole batches of the rows that have weight."""
        return [[run] for run in pairwise(self._edges(data, np.arange(0, self.size, rows_each)))]

    def _dealt(self, data: Data, rows_each: int) -> list[Sequence[tuple[int, int]]]:
        stretches = max(_STRETCHES, 4 * len(data.targets))
        # An even number, for the two halves of an epoch that run side by side.
        pools = min(2 * -(-self.size // (2 * rows_each)), len(data.weights))
        runs = np.arange(pools * stretches).reshape(stretches, pools)
        edges = self._edges(data, runs.ravel() * self.size // runs.size)
        dealt = np.random.default_rng(self.seed).permuted(runs, axis=1).T
        return [list(zip(edges[own], edges[own + 1], strict=True)) for own in dealt]

    def _edges(self, data: Data, ranks: Integers) -> Integers:
        """Of runs that start at these `ranks` among the rows with weight."""
        rows = len(data.weights)
        firsts = (
            ranks if self.size == rows else rows_at(data.weights > 0, (ranks + 0.5) / self.size)
        )
        return np.append(firsts, rows)


def _taken(
    matrix: Matrix, rows: Integers, targets: Floats, weights: Floats, offset: Floats | None
) -> tuple[Array2D, Floats, Floats, Floats | None]:
    rows = rows[weights[rows] > 0]
    own = None if offset is None else offset[:, rows]
    return matrix.read(rows, EVERY), targets[:, rows], weights[rows], own


def orders(data: Data, shuffle: bool, seed: int) -> Iterator[Integers | Pools]:
    """One for each epoch."""
    if not data.is_sharded:
        return epochs.orders(data.weighted_rows, shuffle, seed)
    return (Pools(data.count, (seed, epoch) if shuffle else None) for epoch in count())
