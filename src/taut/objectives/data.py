"""Rows with their targets and weights, and the pass: a sum over blocks of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np

from taut import parallel
from taut.arrays import EVERY, Floats, Integers, Selection
from taut.matrices.base import BLOCK_ENTRIES, Matrix, cut, row_blocks
from taut.matrices.sharded import Sharded
from taut.shards.values import RowValues, mapped, positives, summed

# The bytes that a task holds in a pass for each output of a row.
_ROW_STATE = 32
# Nanoseconds for a product. In shorter passes, threads lose more by waiting for the interpreter.
_WORTH_SHARING = 400_000


@dataclass
class Tally:
    """Passes over all of X, shared by a fit's folds. Threads can append to a list with no lock."""

    passes: list[float] = field(default_factory=list)

    def __int__(self) -> int:
        return round(sum(self.passes))


@dataclass(frozen=True)
class Data:
    """`targets` and any `offset` are outputs by rows. A fold only has other weights.

    If it `is_sharded`, they and the weights are `RowValues`, and only `parts` have rows at hand.
    """

    matrix: Matrix
    targets: Floats
    weights: Floats
    tally: Tally = field(default_factory=Tally)
    offset: Floats | None = None

    @property
    def is_sharded(self) -> bool:
        return isinstance(self.matrix, Sharded)

    @property
    def parts(self) -> Any:
        """For `summed`: itself, or a `Data` in memory for each shard that has weight."""
        if not isinstance(self.matrix, Sharded):
            return self
        return mapped(_part, self.matrix.parts, self.targets, self.weights, self.offset)

    @cached_property
    def count(self) -> int:
        """Of the rows with weight."""
        return positives(self.weights)

    @cached_property
    def typical_targets(self) -> tuple[Floats, Floats]:
        """Targets and weights with the same mean as these: themselves, or that mean alone."""
        if not self.is_sharded:
            return self.targets, self.weights
        (sums,) = summed(_weighted_sums, self.targets, self.weights)
        return sums[1:, None] / sums[0], np.ones(1)

    def target_sizes(self, centred: bool) -> Floats:
        """Each output's mean square over its mean size, which is 1 for any class's indicator."""
        targets, weights = self.typical_targets
        squares, sizes = summed(
            _deviations, self.targets, self.weights, centred * targets @ weights
        )
        return np.asarray(squares / np.where(sizes > 0, sizes, np.inf))

    @cached_property
    def moments(self) -> Floats:
        return self.moments_under(self.weights)

    def moments_under(self, weights: Floats) -> Floats:
        """Each column's weighted sum and sum of squares, and how many rows with weight store it."""
        return np.asarray(summed(_moments, self.parts, weights)[0])

    def predictions(self, raw: Floats) -> Floats:
        """Of one model on every row, with no offset. Shards make theirs when they are needed."""
        made = mapped(_predictions, self.parts, raw)
        if not isinstance(self.targets, RowValues):
            return np.asarray(made)
        kept = made.kept(8 * len(raw) * len(self.weights))
        return cast(Floats, RowValues(kept, self.targets.edges, np.ones((len(raw), 1))))

    def etas(self, raw: Floats) -> Floats:
        predictions = self.predictions(raw)
        return predictions if self.offset is None else predictions + self.offset

    def together(self, tasks: Sequence[Callable[[], Any]], bytes_each: float = 0.0) -> list[Any]:
        """The tasks' results. Those on shards share their passes; others just take turns."""
        if isinstance(self.matrix, Sharded):
            rows = int(np.diff(self.matrix.parts.edges).max()) * self.matrix.runner.at_once
            bytes_each += _ROW_STATE * rows * (len(self.targets) + 1)
            return self.matrix.runner.together(tasks, bytes_each)
        return [task() for task in tasks]

    # The rest is for rows in memory.

    @cached_property
    def weighted_rows(self) -> Integers:
        return np.flatnonzero(self.weights != 0)

    def total(
        self, function: Callable[[slice], Sequence[Any]], vectors: int = 0, share: float = 1.0
    ) -> list[Any]:
        """A pass, or a `share` of one, for products with this many `vectors` if that is known."""
        self.tally.passes.append(share)
        matrix, threads, (rows, columns) = self.matrix, parallel.count(), self.matrix.shape
        if vectors and (matrix.product_cost + 4 * rows) * vectors**0.7 < _WORTH_SHARING:
            threads = 1
        blocks = matrix.blocks(threads)
        if len(blocks) > 1:
            threads = parallel.count()
            blocks = matrix.blocks(threads)
        if vectors > 1 and not matrix.is_implicit:
            # A block's predictions must stay in the cache too, unless its sums are far larger.
            rows_each = max(BLOCK_ENTRIES // (4 * vectors), 4 * columns, 256)
            if rows > rows_each * len(blocks):
                blocks = cut(rows, threads * -(-rows // (threads * rows_each)))
        return parallel.total(function, blocks)

    def total_at_once(self, function: Callable[[slice], Sequence[Any]]) -> list[Any]:
        """A pass that reads each row once, so that its blocks need not fit in the cache."""
        self.tally.passes.append(1.0)
        rows_each = min(max((1 << 26) // self.matrix.shape[1], 4), 1 << 15)
        return parallel.total(function, row_blocks(self.matrix, parallel.count(), rows_each))

    def total_of_pieces(
        self, function: Callable[[Selection], Sequence[Any]], columns: int, made: int = 0
    ) -> list[Any]:
        """A pass that reads `columns` of each row with weight, and holds `made` numbers for it."""
        (count, width), kept = self.matrix.shape, self.weighted_rows
        # A block's Gram matrix costs as much to add up as a few hundred rows do to multiply.
        cached = max(BLOCK_ENTRIES // max(columns, made, 1), 1)
        rows_each = max(cached, min(2 * columns, 1024, 4 * cached))
        if self.matrix.is_sparse:
            rows_each = max(8 * BLOCK_ENTRIES // max(self.matrix.stored // count, 8 * made, 1), 256)
        blocks: Sequence[Selection] = row_blocks(
            self.matrix, parallel.count(), rows_each * count // len(kept)
        )
        if len(kept) < count:
            blocks = np.array_split(kept, min(len(blocks), len(kept)))
        self.tally.passes.append(len(kept) / count * min(columns / max(width, 1), 1))
        return parallel.total(function, blocks)

    def gram(self, weights: Floats, beside: Floats, dtype: Any) -> Floats:
        """`Matrix.gram`, over the rows with weight."""
        kept, matrix = self.weighted_rows, self.matrix
        self.tally.passes.append(len(kept) / matrix.shape[0])
        threads = parallel.count() if len(kept) * matrix.shape[1] ** 2 > 3e7 else 1

        def sums(span: slice) -> tuple[Floats]:
            rows = kept[span]
            return (matrix.gram(rows, weights[rows], beside.take(rows, axis=1), dtype),)

        # Few enough rows for sums in single precision.
        spans = cut(len(kept), threads * -(-len(kept) // (threads * 8192)))
        return np.asarray(parallel.total(sums, spans)[0])

    def predict(self, raw: Floats, rows: slice) -> Floats:
        """`raw @ [1, X[rows]].T`, over any leading axes."""
        flat = raw.reshape(-1, raw.shape[-1])
        eta = self.matrix.matmul(flat[:, 1:], rows)
        eta += flat[:, :1]
        return eta.reshape(*raw.shape[:-1], -1)

    def eta(self, raw: Floats, rows: slice) -> Floats:
        return self.with_offset(self.predict(raw, rows), rows)

    def with_offset(self, predictions: Floats, rows: Selection) -> Floats:
        return predictions if self.offset is None else predictions + self.offset[:, rows]

    def on_rows(self, rows: Integers, matrix: Matrix) -> Data:
        """Some rows, which `matrix` stands for."""
        offset = None if self.offset is None else self.offset[:, rows]
        weights = self.weights[rows] / self.weights[rows].sum()
        return Data(matrix, self.targets[:, rows], weights, offset=offset)

    def predict_rows(self, rows: Selection, columns: Selection, raw: Floats) -> Floats:
        """`predict` for any rows, with `raw` on some `columns` that start with the intercept."""
        if self.matrix.takes_any_rows and isinstance(columns, slice):
            return self.predict(raw, cast(slice, rows))
        flat = raw.reshape(-1, raw.shape[-1])
        eta = (self.matrix.read(rows, self.in_matrix(columns)) @ flat[:, 1:].T).T + flat[:, :1]
        return np.asarray(eta.reshape(*raw.shape[:-1], -1))

    def correlate(self, residuals: Floats, rows: slice) -> tuple[Floats, Floats]:
        """`residuals @ [1, X[rows]]` in two parts, with the leading axes flattened."""
        flat = residuals.reshape(-1, residuals.shape[-1])
        return flat.sum(axis=1, keepdims=True), self.matrix.rmatmul(flat, rows)

    def columns_read(self, columns: Selection) -> int:
        """How many `predict_rows` writes out for each row."""
        if not isinstance(columns, slice):
            return len(columns) - 1
        return min(self.matrix.shape[1], 256) if self.matrix.is_implicit else self.matrix.shape[1]

    def in_matrix(self, columns: Selection) -> Selection:
        """The matrix's own columns among `columns`, which start with the intercept."""
        if isinstance(columns, slice):
            return EVERY
        own = columns[1:] - 1
        if np.count_nonzero(own != np.arange(len(own))):
            return own
        return EVERY if len(own) == self.matrix.shape[1] else slice(0, len(own))


def _part(matrix: Matrix, targets: Floats, weights: Floats, offset: Floats | None) -> Data | None:
    return Data(matrix, targets, weights, offset=offset) if weights.any() else None


def _weighted_sums(targets: Floats, weights: Floats) -> tuple[Floats]:
    """In one call, so that targets that are all 1 sum to exactly the weight."""
    return (np.vstack([weights, weights * targets]).sum(axis=1),)


def _deviations(targets: Floats, weights: Floats, centres: Floats) -> tuple[Floats, Floats]:
    sizes = np.abs(targets - centres[:, None]) * (weights > 0)
    return sizes**2 @ weights, sizes @ weights


def _moments(data: Data, weights: Floats) -> list[Any]:
    total = (
        data.total_at_once if data.matrix.is_compiled and not data.matrix.is_sparse else data.total
    )
    return total(lambda rows: (data.matrix.moments(weights[rows], rows),))


def _predictions(data: Data, raw: Floats) -> Floats:
    blocks = data.matrix.blocks(parallel.count())
    return np.concatenate(parallel.each(lambda rows: data.predict(raw, rows), blocks), axis=-1)
