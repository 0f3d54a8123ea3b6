"""SGD on a matrix: the textbook method with the user's step, and the one that sets its own."""

from functools import partial
from typing import Any

import numpy as np

from taut import parallel
from taut.arrays import Floats, Integers
from taut.matrices.base import cut
from taut.penalties import ElasticNet
from taut.solvers.first_order.adaptive_kernel import adaptive_epoch, merge
from taut.solvers.first_order.epochs import Anchor, Order
from taut.solvers.first_order.rates import Plan
from taut.solvers.first_order.readings import Reading
from taut.solvers.first_order.row_kernels import GAP, RATE, SHARED, LaneTerms
from taut.solvers.first_order.rows import Rows
from taut.solvers.first_order.textbook_kernel import textbook_epoch

# From this many entries on, halves of an epoch run side by side and are then merged.
_TO_SHARE = 1 << 21


class _Table:
    """`penalty` has an alpha for each lane, and `start` is one model for all of them."""

    def __init__(
        self,
        rows: Rows,
        penalty: ElasticNet,
        start: Floats,
        fields: list[str],
        dtype: Any = np.float64,
    ) -> None:
        self._rows, self._penalty, self._alphas = rows, penalty, np.asarray(penalty.alpha)
        self._limits = np.empty((0, 3))
        if penalty.box is not None or (penalty.factors[1:] != 1).any():
            box = penalty.feasible(np.tile([[-np.inf], [np.inf]], len(penalty.factors)))
            self._limits = np.column_stack([penalty.factors, *box])
        self._outputs, self._units = len(start), len(start) * len(self._alphas)
        fields = ["w", *fields, *["owed"] * bool(penalty.l1_ratio)]
        self._starts = {name: SHARED + i * self._units for i, name in enumerate(fields)}
        self._table = rows.table(len(fields) * self._units, dtype)
        if start[:, 1:].any():
            self.field("w")[:] = rows.to_kernel(start)
        else:
            self.field("w")[..., 0] = start[:, 0]

    def field(self, name: str) -> Floats:
        """A view: lanes by outputs by columns."""
        start = self._starts[name]
        return self._table[start : start + self._units].reshape(-1, self._outputs, self._width)

    @property
    def _width(self) -> int:
        return len(self._rows.shares)

    def _terms(self, lanes: Integers, pace: Floats) -> LaneTerms:
        ratio = self._penalty.l1_ratio
        starts = (self._starts.get(name, 0) for name in LaneTerms._fields[5:])
        return LaneTerms(
            lanes, ratio * self._alphas, (1 - ratio) * self._alphas, pace, self._limits, *starts
        )

    def observe(self, lane: int, reading: Reading) -> None:
        """Only variance reduction learns from readings."""


class Textbook(_Table):
    name = "SGD with a fixed step"

    def __init__(
        self, rows: Rows, penalty: ElasticNet, start: Floats, step: Floats | float
    ) -> None:
        super().__init__(rows, penalty, start, [])
        self._steps = np.full(len(self._alphas), step)

    def epoch(self, order: Order, lanes: Integers) -> Floats:
        terms = self._terms(lanes, self._steps)
        self._rows.change(self._table, partial(self._visit, order, terms), order, terms)
        return self._rows.from_kernel(self.field("w")[lanes])

    def _visit(self, order: Order, terms: LaneTerms) -> None:
        rows, left = self._rows, len(order)
        sizes, debts = np.ones_like(self._steps), np.zeros_like(self._steps)
        for block, positions, scratch, columns in rows.blocks(order, len(sizes)):
            left -= len(block.order)
            textbook_epoch(
                *(block, positions, rows.slope, self._table, terms, scratch, columns),
                *(sizes, debts, left == 0),
            )


class Averaged(_Table):
    """`seen` counts the rows so far. The model is the average, but zero where the iterate is."""

    name = "averaged SGD"
    _fields: tuple[str, ...] = ("lag",)
    _is_quiet = False

    def __init__(
        self, rows: Rows, penalty: ElasticNet, start: Floats, plan: Plan, can_share: bool
    ) -> None:
        super().__init__(rows, penalty, start, list(self._fields), self._precision(rows, plan))
        self._plan, self._patience, self.seen = plan, plan.patience(self._alphas), 0.0
        self._table[RATE] = plan.rates
        np.divide(1, plan.shares, out=self._table[GAP], casting="same_kind")
        self._tables = [self._table]
        if can_share and len(self._alphas) == 1 and rows.objective.data.matrix.stored > _TO_SHARE:
            self._tables.append(rows.table(len(self._table) - SHARED, self._table.dtype))
            self._publish()

    def epoch(self, order: Order, lanes: Integers) -> Floats:
        if "owed" in self._starts and self.seen:
            self._forgive(self.seen / (self.seen + len(order)))
        self._visit(order, lanes)
        some = slice(None) if len(lanes) == len(self._alphas) else lanes
        iterate = self.iterate()[some]
        W = np.add(iterate, self.field("lag")[some], dtype=np.float64, order="C")
        if "owed" in self._starts:
            W[..., 1:] *= iterate[..., 1:] != 0
        if self._penalty.box is not None:
            # An average never quite reaches a bound that the iterate rests on, once noise is gone.
            lower, upper = self._penalty.box
            for bound in (lower, upper) if self._is_quiet else ():
                W = np.where(np.isclose(iterate, bound, rtol=1e-12, atol=0), bound, W)
            W = self._penalty.feasible(W)
        return self._rows.from_kernel(W)

    def state(self) -> tuple[Floats, Floats, Floats | None]:
        """Of the first lane: the iterate, its lag, and any L1 thresholds with what they offset."""
        iterate, lag = (np.array(f[0], np.float64) for f in (self.iterate(), self.field("lag")))
        owed = None
        if "owed" in self._starts:
            owed = np.array([self.field("owed")[0], self.field("w")[0] - iterate])
        return self._rows.from_kernel(iterate), self._rows.from_kernel(lag), owed

    def resume(self, seen: float, lag: Floats | None, owed: Floats | None) -> None:
        """Take up a `state`, whose iterate was the start."""
        self.seen = seen
        if lag is not None:
            self.field("lag")[0] = self._rows.to_kernel(lag)
        if owed is not None and "owed" in self._starts:
            self.field("owed")[0] = owed[0]
            self.field("w")[0] += owed[1]
        self._publish()

    def iterate(self) -> Floats:
        if "owed" not in self._starts:
            return self.field("w")
        return self.field("w") - np.clip(self.field("w"), -self.field("owed"), self.field("owed"))

    @staticmethod
    def _precision(rows: Rows, plan: Plan) -> Any:
        """A table too large for the cache is twice as fast in single precision."""
        is_large = rows.objective.data.matrix.is_sparse and len(plan.rates) > 30_000
        return np.float32 if is_large and plan.is_in_single_range else np.float64

    def _forgive(self, share: float) -> None:
        """Keep only a share of the thresholds, and the same model: early gradients are stale."""
        u, owed = self.field("w"), self.field("owed")
        u -= (1 - share) * np.clip(u, -owed, owed)
        owed *= share
        self._publish()

    def _publish(self) -> None:
        def copy(span: slice) -> None:
            self._tables[1][:, span] = self._table[:, span]

        parallel.each(copy, cut(self._table.shape[1], 2) * len(self._tables[1:]))

    def _pace(self, seen: float) -> Floats:
        return np.minimum(1 / np.sqrt(1 + seen / self._patience), self._plan.top_pace)

    def _visit(self, order: Order, lanes: Integers) -> None:
        tables, spans = self._tables, cut(len(order), len(self._tables))
        shared = np.empty((len(self._table) - SHARED, self._width), self._table.dtype)
        for name in self._starts.keys() & {"w", "owed"} if len(tables) > 1 else ():
            start = self._starts[name]
            shared[start - SHARED :][: self._units] = self._table[start:][: self._units]
        depends_on = self._terms(lanes, self._pace(self.seen)), self.seen

        def visit(half: int) -> None:
            table, own = tables[half], order[spans[half]]
            self._rows.change(table, partial(self._visit_share, lanes, table, own), own, depends_on)

        parallel.each(visit, range(len(spans)))
        if len(tables) > 1:
            steps = self._pace(self.seen / 2 + len(order) / 4) * len(order) / 2
            terms, curvatures = self._terms(lanes, steps), self._plan.curvatures
            join = partial(merge, tables[0], tables[1], shared, terms, curvatures)
            parallel.each(lambda s: join(np.array([s.start, s.stop])), cut(self._width, 2))
        self.seen += len(order)

    def _visit_share(self, lanes: Integers, table: Floats, order: Order) -> None:
        rows, seen, held = self._rows, self.seen / len(self._tables), np.empty(self._outputs)
        for block, positions, scratch, columns in rows.blocks(
            order, len(self._alphas), table.dtype
        ):
            midway = seen + len(block.order) / 2
            terms, recency = self._terms(lanes, self._pace(midway)), 3 / midway
            adaptive_epoch(
                *(block, positions, rows.slope, table, terms, scratch, columns),
                *(held, rows.curves, recency),
            )
            seen += len(block.order)


class VarianceReduced(Averaged):
    """After a first plain epoch, the gradient that certifies a model also anchors the next."""

    name = "variance-reduced SGD"
    _fields = ("lag", "anchor", "drift")
    _is_quiet = True

    def __init__(
        self, rows: Rows, penalty: ElasticNet, start: Floats, plan: Plan, can_share: bool
    ) -> None:
        # Merging blurs an epoch's last digits, unless every column has settled in each half.
        can_share &= rows.count >= 100 * len(plan.rates)
        super().__init__(rows, penalty, start, plan, can_share)
        self._anchors: dict[int, Anchor] = {}

    @staticmethod
    def _precision(rows: Rows, plan: Plan) -> Any:
        return np.float64

    def observe(self, lane: int, reading: Reading) -> None:
        if lane in self._anchors:
            self._anchors[lane].observe(reading)
        else:
            self._anchors[lane] = Anchor(self._penalty.at(self._alphas[lane]), reading)
        anchor, rows = self._anchors[lane], self._rows
        gradient = anchor.at.gradient
        self.field("w")[lane], self.field("lag")[lane] = rows.to_kernel(anchor.start), 0
        self.field("anchor")[lane] = rows.to_kernel(anchor.at.w)
        self.field("drift")[lane] = gradient + gradient[:, :1] * rows.leftover
        if "owed" in self._starts:
            self.field("owed")[lane] = 0
        self.seen = 0.0
        self._publish()

    def _terms(self, lanes: Integers, pace: Floats) -> LaneTerms:
        terms = super()._terms(lanes, pace)
        return terms if self._anchors else terms._replace(anchor=0, drift=0)

    def _pace(self, seen: float) -> Floats:
        if not self._anchors:
            return super()._pace(seen)
        # The noise falls with the error, so the steps need not.
        own = [anchor.pace for anchor in self._anchors.values()]
        return np.asarray(np.array(own) * self._plan.top_pace)
