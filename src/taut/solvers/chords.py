"""An L1 path's Newton steps in one compiled loop, for one output on a few dense columns.

Only the active columns' Hessian is made, straight into its factor, and it is kept as it ages.
Nothing guards a step: where the loop does not settle, `Newton` takes over.
"""

from functools import cached_property

import numpy as np

from taut import parallel
from taut.arrays import EVERY, Floats, Integers
from taut.compiled import plain
from taut.losses.loops import Run
from taut.matrices.base import cut
from taut.matrices.extract import Extract
from taut.matrices.vectors import aligned, with_room
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet, GroupLasso
from taut.solvers.active_set import factor_with_room
from taut.solvers.base import Limits
from taut.solvers.chords_kernel import (
    COUNT,
    ETA,
    MODEL,
    NEEDS_GRADIENT,
    STEP,
    USED,
    WASTE,
    Factor,
    Rows,
    follow_chords,
    gradient_of,
)
from taut.solvers.trail import Trail, extrapolation

_MOST_STEPS = 40
# Past this many coefficients, LAPACK's threads make a factor sooner.
_LARGEST_SUPPORT = 2000
# The entries of a copy of the columns that is made for the loop alone.
_LARGEST_COPY = 1 << 23
# A pass over this many entries of long columns repays threads, and a pause for Ctrl-C.
_WORTH_SHARING = 2_000_000


class Chords:
    """The loop sees each column centred and at unit spread, in single precision."""

    name = "active set"

    @staticmethod
    def suit(whole: RowObjective, penalty: ElasticNet) -> bool:
        matrix = whole.data.matrix
        return (
            not isinstance(penalty, GroupLasso)
            # A constant column has no unit in which to hold it off zero.
            and not penalty.feasible(0 * whole.start)[:, whole.scaling.spread == 0].any()
            and len(whole.start) == 1
            and not whole.data.is_sharded
            # Free columns may be dependent, and would then drift too far for Huber's stricter gap.
            and not (whole.has_straights and len(penalty.free) > 2)
            and not (matrix.is_sparse and matrix.shape[0] > 4000)
            # The slopes are in single precision too.
            and 1e-12 < whole.null_value < 1e12
        )

    def __init__(self, whole: RowObjective) -> None:
        self._whole, self._copied = whole, 0
        self._factor = Factor.of(
            np.empty(0), np.empty(0, np.intp), np.array([0, 1, np.inf, 0, 0, 0, 0]), 0
        )

    @cached_property
    def _rows(self) -> Rows:
        """Not before they are needed: a fold that waits its turn should hold nothing."""
        data = self._whole.data
        offset = np.zeros(len(data.weights)) if data.offset is None else data.offset[0]
        work = aligned(7, len(offset), np.float32)
        run = Run.of(self._whole.loss, data.targets[0], data.weights)
        # Huber's curvature jumps at its threshold, and a long secant smooths that.
        reach = 0.3 * run.parameter if self._whole.has_straights else 0.1
        return Rows(work[:0], run, reach, plain(offset), work, np.empty(2 * len(offset) + 4096))

    @property
    def nbytes(self) -> int:
        """Beside the extract and the factor."""
        return (44 + 4 * self._copied) * len(self._whole.data.weights)

    def widen(self, columns: Integers, extract: Extract, trail: Trail) -> bool:
        """Take on the `columns`, of which `extract` is a copy. False if they are too many."""
        size, length = len(columns), len(self._rows.offset)
        if np.count_nonzero(trail.latest) > _LARGEST_SUPPORT:
            return False
        pool = extract.columns.whole.dense
        if pool.dtype != np.float32:
            if size * length > _LARGEST_COPY:
                return False
            pool = self._in_single(columns, extract)
        self._rows = self._rows._replace(columns=pool)
        L, order, state, *_ = self._factor
        self._factor = Factor.of(*factor_with_room(L, order, int(state[COUNT]), size), state, size)
        return True

    def _in_single(self, columns: Integers, extract: Extract) -> Floats:
        size, known, length = len(columns), self._copied, len(self._rows.offset)
        pool = with_room(self._rows.columns, known, size, 4 * size)
        if extract.is_sparse:
            new = np.append(0, columns[max(known, 1) :])
            written = self._whole.written_out(EVERY, new) * self._whole.scaling.per_spread[new]
            pool[known:size, :length] = written.T[bool(known) :].clip(-1e30, 1e30)
        else:
            pool[known:size, :length] = extract.columns.whole.dense[known:size, :length].clip(
                -1e30, 1e30
            )
        self._copied = size
        return pool

    def follow(
        self, part: RowObjective, trail: Trail, penalty: ElasticNet, limits: list[Limits]
    ) -> tuple[Floats, Integers]:
        """The models at the first of `penalty`'s alphas, as far as they settle, and their steps."""
        alphas, rows = np.asarray(penalty.alpha), self._rows
        spread, per_spread = part.scaling.spread, part.scaling.per_spread
        trail.require_gradient(alphas[0], part)
        known, models, gradients = trail.last_three(alphas[0])
        W, G = np.empty((2, len(alphas) + 3, len(spread)))
        W[:3], G[:3] = models[:, 0] * spread, gradients[:, 0] * per_spread
        if self._factor.state[WASTE] == np.inf:
            # The first curvatures are measured here.
            rows.work[ETA] = W[2].astype(np.float32) @ rows.columns[: len(spread)]

        ratio, factors = penalty.l1_ratio, penalty.factors
        l1 = np.where(spread > 0, ratio * factors * per_spread, 1e200)
        l2 = (1 - ratio) * factors * per_spread**2
        strengths = np.array([l1, l2, spread / (ratio * np.where(factors > 0, factors, 1))])
        self._factor.lower[:], self._factor.upper[:] = penalty.box_in(spread)
        terms = np.empty((len(alphas), 8))
        terms[:, 0], terms[:, 3] = alphas, np.sqrt(2 * part.null_value)
        terms[:, 1:3] = [(each.tol, each.violation) for each in limits]
        # With a ridge term the certificate asks for a hundredth.
        terms[:, 1] *= part.null_value / (1 if ratio == 1 else 100)
        terms[:, 4] = 1e100 if part.has_straights else trail.pearson_ahead(part.null_value)
        terms[:, 5:] = extrapolation(np.append(known, alphas))
        steps = np.full(len(alphas), min(limits[0].max_iter, _MOST_STEPS))

        state = self._factor.state
        state[MODEL] = state[STEP] = 0
        pauses = len(rows.offset) > 4096 and len(rows.offset) * len(spread) > _WORTH_SHARING
        arguments = rows, self._factor, W, G, terms, strengths, steps, pauses
        while (done := follow_chords(*arguments)) == NEEDS_GRADIENT:
            G[3 + int(state[MODEL])] = self._gradient(W[3 + int(state[MODEL])])
        W, G = penalty.from_units(W[3 : 3 + done, None], spread), G[3 : 3 + done, None] * spread
        for index in range(done)[-trail.length :]:
            trail.add(float(alphas[index]), W[index], G[index])
        return W, steps[:done]

    def _gradient(self, w: Floats) -> Floats:
        rows, active = self._rows, self._factor.order[: int(self._factor.state[USED])]

        def of_lines(span: slice) -> tuple[Floats]:
            gradient, stop = np.empty_like(w), min(16 * span.stop, len(rows.offset))
            gradient_of(rows, 16 * span.start, stop, w.copy(), active, gradient)
            return (gradient,)

        parallel.stop_if_cancelled()
        # Each share starts on a cache line.
        return np.asarray(
            parallel.total(of_lines, cut(-(-len(rows.offset) // 16), parallel.count()))[0]
        )
