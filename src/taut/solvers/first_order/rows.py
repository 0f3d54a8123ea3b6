"""An objective's rows as SGD's kernels take them: a block at a time, in any order."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from taut import parallel, progress
from taut.arrays import EVERY, Array2D, Floats, Integers
from taut.compiled import callback
from taut.losses.loops import slope_of
from taut.matrices import products
from taut.matrices.base import BLOCK_ENTRIES
from taut.matrices.sharded import Sharded
from taut.objectives.data import Data
from taut.objectives.rows import RowObjective
from taut.shards.values import drawn
from taut.solvers.first_order.pools import Pools, orders
from taut.solvers.first_order.row_kernels import SHARED, Places, RowBlock, RowScratch, longest_row

# A call ends within a few milliseconds for each model, so that Ctrl-C is seen.
_ENTRIES_PER_CALL = 1 << 21
_LINE = 64

_Call = tuple[RowBlock, Places, RowScratch, Places]
_Flat = tuple[Floats, Integers, Places, int]


class Rows:
    """Centring a sparse column would fill it in, so only those that are mostly non-zero are.

    The others keep a mean, `leftover`, and the kernels' intercept differs from the objective's by
    what they add. `shares` are those of the rows that touch each column, by default among these
    rows. `heaviness` is their mean weight, relative to that of all rows.
    """

    def __init__(
        self, objective: RowObjective, batch_size: int | None, shares: Floats | None = None
    ) -> None:
        self.objective, data, scaling = objective, objective.data, objective.scaling
        matrix, self.count = data.matrix, data.count
        self.slope = slope_of(objective.loss)
        self.curves = callback(objective.loss.row_curvature)
        self.batch_size, self.heaviness = min(batch_size or 1, self.count), 1.0
        self._is_even = data.weights.max() * self.count < 1 + 1e-12
        moved = np.flatnonzero(matrix.origin != 0)
        self.shares: Floats = np.append(1.0, data.moments[2] if shares is None else shares)
        if shares is None:
            np.maximum(self.shares, 1, out=self.shares)
            self.shares[1:] /= self.count
            self.shares[moved + 1] = 1
        else:
            np.maximum(self.shares, 1e-12, out=self.shares)
        centred = np.flatnonzero(self.shares[1:] > (0.5 if matrix.is_sparse else 0))
        self.shares[centred + 1] = 1

        self._shift = np.zeros(matrix.shape[1])
        self._shift[moved] = -matrix.origin[moved]
        self._shift[centred] = scaling.shift[centred + 1]
        self._shifted = np.append(shifted := np.union1d(moved, centred), matrix.shape[1])
        self.leftover: Floats = scaling.shift * scaling.scale
        self.leftover[shifted + 1] -= self._shift[shifted] * scaling.scale[shifted + 1]
        self._scale = scaling.scale[1:] if scaling.rescales or not matrix.is_sparse else np.empty(0)
        in_place = None if data.is_sharded else matrix.in_place()
        self._whole = None if in_place is None else _flat(in_place)
        self._subtracts_origin = bool(self._whole and not matrix.is_sparse)
        if self._subtracts_origin:
            self._shift += matrix.origin

    def table(self, fields: int, dtype: Any) -> Floats:
        """Zeros, with the shared fields and this many more, that start on a cache line."""
        shape = SHARED + fields, len(self.shares)
        size = shape[0] * shape[1] * np.dtype(dtype).itemsize
        memory = np.zeros(size + _LINE, np.uint8)
        flat = memory[-memory.ctypes.data % _LINE :][:size].view(dtype)
        return np.reshape(flat, shape, order="F" if self.objective.data.matrix.is_sparse else "C")

    def to_kernel(self, W: Floats) -> Floats:
        W = W.copy()
        W[..., 0] -= W @ self.leftover
        return W

    def from_kernel(self, W: Floats) -> Floats:
        """In place."""
        W[..., 0] += W @ self.leftover
        return W

    def overlaps(self, rates: Floats, count: int) -> Floats:
        """`Z diag(rates) Z'` for up to `count` random rows `Z`, as the kernels see them."""
        data, scaling = self.objective.data, self.objective.scaling
        count = min(count, self.batch_size)
        chosen = drawn(data.weights, count)
        piece, metric = data.matrix.read(chosen, EVERY), rates[1:] * scaling.scale[1:] ** 2
        shift = self._shift - data.matrix.origin * self._subtracts_origin
        pull = metric * shift
        cross = piece @ pull - (shift @ pull + rates[0]) / 2
        return np.asarray(products.gram(piece.T, metric) - cross - cross[:, None])

    def longest(self) -> float:
        """The largest squared length of a row, times its relative weight."""
        order = next(orders(self.objective.data, shuffle=False, seed=0))
        return max(
            longest_row(block, positions, scratch.z, columns)
            for block, positions, scratch, columns in self.blocks(order, lanes=1)
        )

    def change(self, table: Floats, visit: Callable[[], None], *depends_on: Any) -> None:
        """Let `visit` change `table`, unless a checkpoint knows how it would."""
        data = self.objective.data
        if not isinstance(data.matrix, Sharded):
            visit()
            return

        def changed() -> Floats:
            visit()
            return table

        rows = data.parts, self.batch_size, self._shift, self.objective.scaling.scale
        table[:] = data.matrix.runner.remembered(changed, table, rows, depends_on)

    def blocks(
        self, order: Integers | Pools, lanes: int, dtype: Any = np.float64
    ) -> Iterator[_Call]:
        """For each call of a kernel: whole batches of `order`, and scratch that holds any one."""
        data = self.objective.data
        if isinstance(order, Pools):
            done = 0
            for pool, own in order.of(data, self.batch_size):
                whole = pool.matrix.in_place()
                yield from self._calls(
                    pool, None if whole is None else _flat(whole), own, lanes, dtype
                )
                done += len(own)
                progress.note(rows=(done, len(order)), passes=int(data.tally) + 1)
        else:
            yield from self._calls(data, self._whole, order, lanes, dtype)
        data.tally.passes.append(len(order) / data.matrix.shape[0])

    def _calls(
        self, data: Data, whole: _Flat | None, order: Integers, lanes: int, dtype: Any
    ) -> Iterator[_Call]:
        objective, batch = self.objective, self.batch_size
        matrix, outputs = data.matrix, len(data.targets)
        entries = _ENTRIES_PER_CALL if whole else BLOCK_ENTRIES // 4
        # Short calls also let the step fall smoothly on a small table.
        each = min(entries * matrix.shape[0] // max(matrix.stored, 1), max(self.count // 8, 2048))
        each = max(each // batch, 1) * batch
        pulls, ends = np.empty((batch, lanes, outputs)), np.empty(batch, np.intp)
        summed = np.empty((0 if matrix.is_sparse else lanes * outputs, len(self.shares)), dtype)
        for start in range(0, len(order), each):
            parallel.stop_if_cancelled()
            chosen = order[start : start + each]
            values, edges, positions, longest = whole or _flat(matrix.read(chosen, EVERY))
            block = RowBlock(
                values,
                edges,
                chosen if whole else np.arange(len(chosen)),
                np.ascontiguousarray(data.targets.take(chosen, axis=1).T),
                np.empty((0, 0)) if data.offset is None else data.offset.T[chosen].copy(),
                objective.loss.parameters(outputs),
                self._weights(data, chosen),
                float(objective.scaling.scale[0]),
                self._shift,
                self._scale,
                self._shifted,
                objective.loss.exclusive,
            )
            room, columns = len(self.shares), None
            if positions is not None:
                room = min(batch * longest, len(values)) + batch * len(self._shifted)
                columns = np.empty(room, np.uint32)
            yield block, positions, RowScratch(np.empty(room, dtype), ends, pulls, summed), columns

    def _weights(self, data: Data, chosen: Integers) -> Floats:
        if self._is_even:
            return np.full(len(chosen), self.heaviness)
        return data.weights.take(chosen) * (self.count * self.heaviness)


def _flat(piece: Array2D) -> _Flat:
    """Values, the rows' edges, any positions, and the longest row. Read-only, to compile once."""
    if isinstance(piece, np.ndarray):
        values, positions = np.ascontiguousarray(piece, np.float64).reshape(-1), None
        edges = np.arange(len(piece) + 1) * piece.shape[1]
    else:
        values, edges = np.ascontiguousarray(piece.data).view(), piece.indptr.astype(np.intp)
        positions = np.ascontiguousarray(piece.indices, np.int32).view(np.uint32)
        positions.flags.writeable = False
    values.flags.writeable = False
    return values, edges, positions, int(np.diff(edges).max())
