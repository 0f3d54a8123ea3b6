"""The minimum of a quadratic whose Hessian is written out, under an L1 penalty or bounds."""

import numpy as np

from taut import parallel
from taut.arrays import Floats, Integers
from taut.penalties import ElasticNet
from taut.solvers.active_set_kernel import LOWER, SOLVED, UPPER, follow_path, run_rounds
from taut.solvers.base import Limits
from taut.solvers.certificate import ROUNDING
from taut.solvers.eigen import upper_factor
from taut.solvers.factor_kernel import SCRATCH_ROWS

# Added to the factor's diagonal, relative to the Hessian's, so that dependent columns can enter.
_DAMPING = 1e-12


def factor_with_room(
    factor: Floats, order: Integers, count: int, size: int
) -> tuple[Floats, Integers]:
    """A packed factor of `count` coordinates and their order, with room for `size`."""
    if len(order) >= size:
        return factor, order
    # Only the pages that the active coordinates reach are ever touched.
    room, used = 2 * size, count * (count + 1) // 2
    larger, longer = np.empty(room * (room + 1) // 2), np.empty(room, np.intp)
    larger[:used], longer[:count] = factor[:used], order[:count]
    return larger, longer


class ActiveSet:
    """Keeps its last solution `w` and that solution's factor, so the next problem is cheap.

    `hessian` may be a larger buffer, of which the leading `len(w)` rows and columns count.
    """

    def __init__(self, hessian: Floats, w: Floats, spread: Floats) -> None:
        self.w = w.copy()
        self._factor = np.empty(0)
        self._order = np.empty(0, np.intp)
        self._state = np.zeros(2, np.intp)
        self._factored_ridge = -1.0
        self.grow(hessian, spread)

    def grow(self, hessian: Floats, spread: Floats) -> None:
        """Take on new coordinates, at zero."""
        size = len(spread)
        self._factor, self._order = factor_with_room(
            self._factor, self._order, self._state[0], size
        )
        self.hessian, self._spread = hessian, spread
        self.w = np.concatenate([self.w, np.zeros(size - len(self.w))])
        self._scratch, self._terms = np.empty((SCRATCH_ROWS, size)), np.empty((8, size))
        self._terms[LOWER], self._terms[UPPER] = -np.inf, np.inf
        self._damping = _DAMPING * np.maximum(hessian.diagonal()[:size], 1e-6 * spread**2) + 1e-300

    def minimise(
        self,
        base: Floats | float,
        gradient: Floats,
        l1: Floats,
        l2: Floats,
        slack: Floats,
        rounds: int,
        box: Floats | None = None,
    ) -> int:
        """Update `w` for the quadratic with this `gradient` at `base`. Returns the rounds taken."""
        terms, state = self._terms, self._state
        terms[2], terms[5], state[1] = l1, slack, 0
        self._pose(base, gradient, l2, box)
        per_call = max(20_000_000 // len(self.w) ** 2, 2)
        while state[1] < rounds:
            parallel.stop_if_cancelled()
            until = int(min(state[1] + per_call, rounds))
            if run_rounds(*self._arrays, until) == SOLVED:
                break
        return int(state[1])

    def _pose(self, base: Floats | float, gradient: Floats, l2: Floats, box: Floats | None) -> None:
        """The smooth part of a problem with its bounds, and a factor to match."""
        terms, ridge = self._terms, l2.max()
        terms[0], terms[1], terms[3] = base, gradient, l2
        if box is not None:
            terms[LOWER], terms[UPPER] = box
        # A factor with a slightly larger ridge term still gives steps that converge quickly.
        stretch = 1.3 if self._state[0] > 200 else 1.0
        if not ridge <= self._factored_ridge <= stretch * ridge:
            self._refactor(l2)
            self._factored_ridge = ridge
        terms[4] = self._damping + (l2 * (self._factored_ridge / ridge) if ridge else 0.0)

    def solve_least_squares(
        self, slope: Floats, size: float, penalty: ElasticNet, limits: Limits
    ) -> tuple[Floats, Integers]:
        """The model and the rounds at each of `penalty`'s alphas. `size` is that of the targets.

        For squared loss the quadratic is the objective.
        """
        l1s = penalty.l1.reshape(-1, len(self.w))
        slacks = min(limits.tol, limits.violation) * 1e-3 * l1s
        slacks += (ROUNDING / 2 * size) * self._spread + 1e-300
        W, steps = np.empty(l1s.shape), np.empty(len(l1s), np.intp)
        if penalty.l1_ratio < 1 or len(self.w) > 600:
            for i, l2 in enumerate(penalty.l2.reshape(l1s.shape)):
                steps[i] = self.minimise(
                    0.0, slope, l1s[i], l2, slacks[i], limits.max_iter, penalty.box
                )
                W[i] = self.w
            return W, steps
        # A small lasso keeps its factor throughout, and each alpha takes less time than a call.
        self._pose(0.0, slope, np.zeros(len(self.w)), penalty.box)
        for start in range(0, len(W), 100):
            parallel.stop_if_cancelled()
            some = slice(start, start + 100)
            follow_path(
                *self._arrays, limits.max_iter, l1s[some], slacks[some], W[some], steps[some]
            )
        return W, steps

    @property
    def _arrays(self) -> tuple[Floats, Floats, Floats, Floats, Integers, Integers, Floats]:
        return (
            self.hessian,
            self._terms,
            self.w,
            self._factor,
            self._order,
            self._state,
            self._scratch,
        )

    def _refactor(self, l2: Floats) -> None:
        w, lower, upper, self._state[0] = self.w, self._terms[LOWER], self._terms[UPPER], 0
        if not np.count_nonzero(w[1:]):
            # A lone coordinate is found again sooner than it is factorised.
            w[0] = min(max(lower[0], 0), upper[0])
            return
        # The smallest effects are the likeliest to leave, and the last rows the cheapest to drop.
        active = np.flatnonzero((w != 0) & (lower < w) & (w < upper))
        active = active[np.argsort(-np.abs(w[active]) * self._spread[active], kind="stable")]
        nearest = np.minimum(np.maximum(lower[active], 0), upper[active])
        if not len(active):
            return
        block = self.hessian[active, : len(self.w)].take(active, axis=1)
        block.flat[:: len(active) + 1] += (l2 + self._damping)[active]
        if (factor := upper_factor(block)) is None:
            # These columns are dependent; from zero, the method picks an independent set.
            w[active] = nearest
            return
        packed = factor.T[np.tri(len(active), dtype=bool)]
        self._factor[: len(packed)] = packed
        self._order[: len(active)], self._state[0] = active, len(active)
