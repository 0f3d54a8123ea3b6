"""The loss, gradient and Hessian from passes over the rows."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, cast

import numpy as np

from taut import parallel
from taut.arrays import Floats, Integers, Selection
from taut.losses import Loss, RowHessian
from taut.matrices import products
from taut.matrices.base import Matrix, in_cache
from taut.matrices.sharded import Sharded
from taut.objectives import sums
from taut.objectives.base import Evaluation
from taut.objectives.data import Data
from taut.objectives.intercepts import null_model, settle
from taut.objectives.scaling import Scaling
from taut.shards.values import per_row, summed

# What Python itself spends on one step of a solver, in nanoseconds.
STEP_OVERHEAD = 200_000.0
# The entries of X from which single precision saves more than its conversions cost.
_WORTH_A_COPY = 100_000


class RowObjective:
    """The mean loss over `data`, whose weights sum to one.

    With `columns`, it is a function of those columns alone, and `scaling` describes just them.
    """

    def __init__(
        self,
        loss: Loss,
        data: Data,
        scaling: Scaling,
        columns: Integers | None = None,
        like: RowObjective | None = None,
    ) -> None:
        self.loss, self.data, self.scaling, self._columns = loss, data, scaling, columns
        self.quadratic, self.has_units = loss.quadratic, loss.has_units
        self.may_diverge, self.has_straights = bool(loss.unbounded), loss.has_straights
        self.curvature: float = like.curvature if like else loss.curvature(*data.typical_targets)
        # The raw coefficients of the last lone evaluation in memory, and its eta.
        self._latest: tuple[Floats, Floats] | None = None
        self.start: Floats = np.zeros((len(data.targets), len(scaling.scale)))
        if like is not None:
            self.start[:, 0] = like.start[:, 0]
            self.null_value: float = like.null_value
        else:
            self.start[:, 0], self.null_value = null_model(loss, data, bool(scaling.scale[0]))

    @property
    def is_partial(self) -> bool:
        """Whether its matrix has other columns too."""
        return self._columns is not None

    @property
    def evaluation_cost(self) -> float:
        matrix = self.data.matrix
        reads = 1 if sums.has_round_trip(self.data, len(self.start)) else 2
        per_output = reads * matrix.product_cost + 8 * len(self.data.weights)
        latency = matrix.runner.latency if isinstance(matrix, Sharded) else 0.0
        return per_output * math.pow(len(self.start), 0.7) + STEP_OVERHEAD + latency

    @property
    def models_at_once(self) -> int:
        if self.data.is_sharded:
            return 1
        rows = self.data.matrix.blocks(1)[0]
        return min((1 << 17) // ((rows.stop - rows.start) * len(self.start)), 128)

    def block_cost(self, coordinates: int) -> float:
        if len(self.start) > 1 and not self.quadratic:
            return min(self.coupled_costs(coordinates)) + coordinates**3 / 150
        return products.gram_cost(self.data.matrix, coordinates)

    def coupled_costs(self, coordinates: int) -> tuple[float, float]:
        """Of several outputs' Hessian: from rows written out, and a pair of outputs at a time."""
        matrix, (outputs, width) = self.data.matrix, self.start.shape
        at_once = len(self.data.weights) * coordinates * (3 + 0.02 * coordinates)
        if not matrix.is_sparse or self.data.is_sharded:
            return at_once, math.inf
        each = 20 * min(coordinates, width) ** 2 + 5 * STEP_OVERHEAD
        each += matrix.stored * (10 + matrix.stored / matrix.shape[0])
        return at_once, each * outputs * (outputs + 1) / 2

    def output(self, index: int) -> RowObjective:
        one, offset = slice(index, index + 1), self.data.offset
        offset = None if offset is None else offset[one]
        data = replace(self.data, targets=self.data.targets[one], offset=offset)
        return RowObjective(self.loss, data, self.scaling, self._columns)

    def on(self, columns: Integers) -> RowObjective:
        """The same objective with all other columns held at zero. It still reads them all."""
        return RowObjective(self.loss, self.data, self.scaling.on(columns), columns, like=self)

    def narrowed(self, columns: Integers) -> RowObjective:
        """The same for shards, on a copy of the columns where that is far quicker to read."""
        matrix, (rows, _) = self.data.matrix, self.data.matrix.shape
        assert isinstance(matrix, Sharded)
        places, stored = self._in_matrix(columns), rows * (len(columns) - 1)
        if matrix.is_sparse:
            stored = int(self.data.moments[2, places].sum() * rows / self.data.count)
        is_small = 8 * stored <= max(matrix.nbytes / 2, matrix.runner.memory / 8)
        if len(columns) == 1 or not (
            is_small or (matrix.is_sparse and 2 * len(columns) < matrix.shape[1])
        ):
            return self.on(columns)
        narrow = cast(Matrix, matrix.narrowed(places, len(columns) - 1, stored))
        data = replace(self.data, matrix=narrow)
        return RowObjective(self.loss, data, self.scaling.on(columns), like=self)

    @cached_property
    def in_single(self) -> RowObjective:
        """The same with products in single precision, where they are quicker and in range."""
        matrix = self.data.matrix
        if self.data.is_sharded or matrix.stored < _WORTH_A_COPY or not self.scaling.suits_single:
            return copy(self)
        data = replace(self.data, matrix=matrix.in_single())
        return RowObjective(self.loss, data, self.scaling, self._columns, like=self)

    @cached_property
    def row_sizes(self) -> Floats:
        """Roughly each row's mean square at unit spread, from a few random sums of its entries.

        A sample of rows must favour the large ones, which alone say how rare columns curve.
        """
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (12, len(self.scaling.scale)))
        raw = self.raw(signs * self.scaling.per_spread / math.sqrt(signs.size))
        return cast(
            Floats, per_row(_size, self.data.predictions(raw), self.data.weights, keep=True)
        )

    def raw(self, w: Floats) -> Floats:
        """Coefficients for `Data.predict`."""
        if self._columns is None:
            return self.scaling.raw(w)
        raw = np.zeros((*w.shape[:-1], self.data.matrix.shape[1] + 1))
        raw[..., self._columns] = self.scaling.raw(w)
        return raw

    def joined(self, parts: Sequence[Floats], leading: tuple[int, ...]) -> Floats:
        """Join the two parts of `Data.correlate`, on this objective's columns."""
        joined = np.concatenate(parts, axis=1)
        if self._columns is not None:
            joined = joined.take(self._columns, axis=1)
        return joined.reshape(*leading, -1)

    def sums_of(self, multiples: Floats) -> Floats:
        """The scaled rows times these `multiples`, summed. For rows in memory."""
        data, leading = self.data, multiples.shape[:-1]
        parts = data.total(lambda rows: data.correlate(multiples[..., rows], rows))
        return self.scaling.scaled_sums(self.joined(parts, leading))

    def evaluate(self, w: Floats, through: RowObjective | None = None) -> Evaluation:
        """`through` is a part of this objective that `w` belongs to, and predicts more cheaply."""
        data, predictor = self.data, through or self
        raw, is_lone = predictor.raw(w), w.ndim == 2
        is_kept = w[..., 0].size == len(self.start) and not data.is_sharded
        eta = np.empty(data.targets.shape) if is_kept else None
        source = predictor.data is not data and predictor.data.parts
        totals = summed(sums.loss_and_gradient, data.parts, source, self.loss, raw, eta)
        if is_lone and data.is_sharded:
            eta = predictor.data.etas(raw)
        elif eta is not None and through is None:
            self._latest = raw.reshape(len(eta), -1), eta
        return self._evaluation(w, eta, *totals)

    def settled(self, w: Floats) -> Evaluation:
        """`evaluate`, for rows in memory, with a step for the intercepts between its products."""
        eta, w = np.empty(self.data.targets.shape), w.copy()
        unit = math.sqrt(2 * self.null_value) if self.has_units else 1.0
        w[:, 0] += settle(self.loss, self.data, self.raw(w), eta, unit)
        self._latest = self.raw(w), eta
        return self._evaluation(w, eta, *sums.from_etas(self.data, self.loss, eta))

    def _evaluation(
        self, w: Floats, eta: Floats | None, value: Floats, pearson: Floats, *correlations: Floats
    ) -> Evaluation:
        gradient = self.scaling.scaled_sums(self.joined(correlations, w.shape[:-1]))
        return Evaluation(w, value, gradient, pearson, eta)

    def known_etas(self, raw: Floats) -> Floats | None:
        """`Data.etas`, if that was the last model to be evaluated."""
        return self._latest[1] if self._latest and np.array_equal(raw, self._latest[0]) else None

    @cached_property
    def at_start(self) -> Evaluation:
        return self.evaluate(self.start)

    def hessian(self, at: Evaluation) -> DataHessian:
        assert at.eta is not None
        data = self.data
        # A quadratic loss curves alike everywhere, so no shard need predict.
        eta = data.targets if self.quadratic else at.eta
        rows = self.loss.damped(at.damping), data.targets, eta, data.weights
        return DataHessian(self, per_row(_weighted_hessian, *rows, keep=not self.quadratic))

    def gram(self, weights: Floats, columns: Integers, known: int, dtype: Any) -> Floats:
        """Rows `known:` of the weighted Gram matrix of `columns`, the intercept first."""
        weight, column_sums, inner = self._gram_sums(weights, columns, max(known - 1, 0), dtype)
        first = np.append(weight, column_sums)
        gram = np.empty((len(columns) - known, len(columns)))
        gram[0], gram[:, 0] = first, first[known:]
        gram[len(gram) - len(inner) :, 1:] = inner
        return self.scaling.on(columns).scaled_gram(gram, first, first[0], slice(known, None))

    def _gram_sums(self, weights: Floats, columns: Integers, skipped: int, dtype: Any) -> Any:
        which = self._in_matrix(columns), len(columns), skipped
        return summed(sums.gram, self.data.parts, weights, *which, dtype)

    def gram_rows(self, weights: Floats, columns: Integers) -> Floats:
        """The rows of any `columns` in the weighted Gram matrix of all."""
        chosen = self.chosen(np.append(0, columns[columns > 0]))
        picks = np.where(columns > 0, np.cumsum(columns > 0), 0)
        parts = summed(sums.with_every_column, self.data.parts, weights, chosen, picks)
        return self.scaling.scaled_sums(self.joined(parts, (len(columns),)))

    def chosen(self, columns: Integers) -> sums.Chosen:
        return sums.Chosen(self._in_matrix(columns), self.scaling.on(columns))

    def written_out(self, rows: Selection, columns: Integers) -> Floats:
        """The scaled `columns` themselves, the intercept first."""
        return self.chosen(columns).written_out(self.data.matrix, rows)

    def _in_matrix(self, columns: Integers) -> Selection:
        return self.data.in_matrix(columns if self._columns is None else self._columns[columns])


class DataHessian:
    """The Hessian at one point, from `per_row`: the rows' own Hessians times their weights."""

    def __init__(self, objective: RowObjective, per_row: RowHessian) -> None:
        self._objective, self.per_row = objective, per_row

    def times(self, direction: Floats) -> Floats:
        objective, raw = self._objective, self._objective.raw(direction)
        parts = summed(sums.hessian_product, objective.data.parts, *self.per_row, raw)
        return objective.scaling.scaled_sums(objective.joined(parts, direction.shape[:-1]))

    @cached_property
    def own(self) -> Floats:
        """The diagonals of the rows' Hessians."""
        diagonal, coupling = self.per_row
        return diagonal if coupling is None else per_row(_own, diagonal, coupling)

    def diagonal(self) -> Floats:
        """Roughly. Taking each column's curvature as even over the rows costs no pass.

        That fails where a sparse column's few rows may curve without bound.
        """
        if self.has_dear_diagonal:
            return self.exact_diagonal()
        return np.outer(self.own.sum(axis=1), self._objective.scaling.spread**2)

    @property
    def has_dear_diagonal(self) -> bool:
        return self._objective.data.matrix.is_sparse and not self._objective.loss.is_bounded

    def exact_diagonal(self) -> Floats:
        objective, totals = self._objective, self.own.sum(axis=1)
        scaling, by_output = objective.scaling, summed(sums.moments, objective.data.parts, self.own)
        first, second = (
            objective.joined([totals[:, None], each], totals.shape) for each in by_output
        )
        centred = second - scaling.shift * (2 * first - np.outer(totals, scaling.shift))
        return np.asarray(np.maximum(centred, 1e-12 * second) * scaling.scale**2)

    def block(self, coordinates: Integers, dtype: Any = np.float64) -> Floats:
        objective, (diagonal, coupling) = self._objective, self.per_row
        if len(diagonal) == 1:
            if len(coordinates) and coordinates[0] == 0:
                return objective.gram(diagonal[0], coordinates, 0, dtype)
            return objective.gram(diagonal[0], np.append(0, coordinates), 0, dtype)[1:, 1:].copy()
        outputs, columns = np.divmod(coordinates, objective.start.shape[1])
        needed = np.union1d(0, columns)
        places = np.searchsorted(needed, columns)
        edges = np.searchsorted(outputs, np.arange(len(diagonal) + 1))
        at_once, in_pairs = objective.coupled_costs(len(coordinates))
        if in_pairs < at_once:
            return self._in_pairs(needed, places, list(starmap(slice, pairwise(edges))))
        rows, chosen = (
            (objective.data.parts, self.own, diagonal, coupling),
            objective.chosen(needed),
        )
        return np.asarray(summed(sums.coupled_block, *rows, chosen, places, edges, dtype)[0])

    def _in_pairs(self, columns: Integers, places: Integers, spans: list[slice]) -> Floats:
        """Each output has a span of `places` among `columns`. Sparse rows stay so."""
        (diagonal, coupling), block = self.per_row, np.zeros((len(places), len(places)))

        def part(weights: Floats, down: slice, across: slice) -> Floats:
            gram = self._objective.gram(weights, columns, 0, np.float64)
            return gram[places[down]].take(places[across], axis=1)

        for k, span in enumerate(spans):
            block[span, span] = part(self.own[k], span, span)
            if coupling is None:
                continue
            for other, earlier in enumerate(spans[:k]):
                block[span, earlier] = -part(diagonal[k] * coupling[other], span, earlier)
                block[earlier, span] = block[span, earlier].T
        return block


def _weighted_hessian(loss: Loss, y: Floats, eta: Floats, weights: Floats) -> RowHessian:
    if eta.size < 1 << 17:
        diagonal, coupling = loss.hessian(y, eta)
        return RowHessian(diagonal * weights, coupling)
    whole = RowHessian(np.empty(eta.shape), np.empty(eta.shape) if loss.exclusive else None)

    def fill(rows: slice) -> None:
        diagonal, coupling = loss.hessian(y[:, rows], eta[:, rows])
        np.multiply(diagonal, weights[rows], out=whole.diagonal[:, rows])
        if whole.coupling is not None:
            whole.coupling[:, rows] = coupling

    parallel.each(fill, in_cache(eta.T))
    return whole


def _size(probes: Floats, weights: Floats) -> Floats:
    """A row without weight may hold anything, and no other should seem empty by chance."""
    return np.where(weights > 0, 0.2 + np.square(probes).sum(axis=0), 0)


def _own(diagonal: Floats, coupling: Floats) -> Floats:
    # One less a share near 1 has no digits left, but the sum of the other shares has.
    rest, (outputs, rows) = 1 - coupling, np.nonzero(coupling > 0.99)
    others = coupling[:, rows]
    rest[outputs, rows] = (others * (others <= 0.99)).sum(axis=0)
    return np.multiply(diagonal, rest, out=rest)
