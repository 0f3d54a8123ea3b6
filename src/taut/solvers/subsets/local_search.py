"""Good subsets of each size, each from the last: hard thresholding, then swaps until none helps."""

from typing import NamedTuple

import numpy as np

from taut import parallel
from taut.arrays import Booleans, Floats, Integers
from taut.objectives.base import Evaluation, Objective
from taut.objectives.quadratic import Quadratic
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet
from taut.solvers.refits import refit, restricted
from taut.solvers.subsets.exchange import Exchange
from taut.solvers.subsets.floors import trials
from taut.solvers.subsets.pairs import best_swap

# Where the quadratic is only a guide, this many of its best moves are tried by an exact fit.
_TRIED, _TRIED_IF_SMALL, _SMALL = 6, 60, 220_000
# A Hessian serves until the model has grown by this factor.
_HESSIAN_LIFE = 1.15
# The entries of an X that the cache can still help with.
_CACHED = 8e6


class Subset(NamedTuple):
    """`w` is on the ascending `columns`, the intercept first. `value` includes the ridge term."""

    columns: Integers
    w: Floats
    loss: float
    value: float


class LocalSearch:
    """`ridge` holds the ridge term and any bounds. The `forced` columns never leave.

    Hessian rows may take `memory` bytes. If whole ones would not fit, the search keeps to a pool of
    the columns with the largest gradients, which is drawn again as the model grows.
    """

    def __init__(
        self, objective: Objective, ridge: ElasticNet, forced: Booleans, memory: float
    ) -> None:
        self._objective, self._ridge, self._forced, self._memory = objective, ridge, forced, memory
        self.is_exact = objective.quadratic and ridge.box is None
        self._blur = 1e-13 * objective.null_value
        columns = np.flatnonzero(forced)
        self.best = self.fitted(columns, None)
        self._serves_until, self._pool, self._stays = -1, np.arange(len(forced)), forced

    @property
    def is_pooled(self) -> bool:
        return len(self._pool) < len(self._forced)

    @property
    def size(self) -> int:
        return len(self.best.columns) - 1

    def fitted(self, columns: Integers, near: Subset | None) -> Subset:
        """The exact fit on some columns."""
        w, ridge = self._objective.start[:, columns], self._ridge.on(columns)
        if near is not None:
            shared = np.isin(columns, near.columns)
            w[:, shared] = near.w[:, np.isin(near.columns, columns)]
        part = restricted(self._objective, columns)
        w, loss = refit(part, ridge.box, w, l2=ridge.l2[0])
        return Subset(columns, w, loss, loss + float(ridge.value(w)))

    def adopt(self, subset: Subset) -> None:
        self.best = subset
        if not np.isin(subset.columns, self._pool).all():
            self._serves_until = -1
        if self.is_exact and self.size <= self._serves_until:
            self._exchange.move_to(self._local)
        else:
            self._aim(self.size)

    def grow(self, size: int) -> bool:
        """False if the columns span fewer dimensions than `size`."""
        if size > self._serves_until:
            self._aim(size)
        while self.size < size:
            gains = self._exchange.gains()
            gains[self._local] = -1
            if gains.max() < 0:
                return False
            order = _best(gains, 1 if self.is_exact else self._tries)
            moves = [np.append(self._local, j) for j in order if gains[j] >= 0]
            if self._ridge.box is not None:
                allowed = np.where(self._may_enter(), gains, np.minimum(gains, 0))
                moves.append(np.append(self._local, allowed.argmax()))
            before = self.size
            self._take(moves, must=True)
            if self.size == before:
                return False
        self._improve()
        return True

    def shrink(self, to_beat: float) -> bool:
        """Drop the cheapest column, if the model is then still below `to_beat`."""
        exchange = self._exchange
        losses = np.where(self._stays[exchange.chosen], np.inf, exchange.losses())
        if not self.best.value + losses.min(initial=np.inf) < to_beat - 100 * self._blur:
            return False
        self._take([np.setdiff1d(self._local, exchange.chosen[losses.argmin()])], must=True)
        self._improve()
        return True

    def detour(self, subset: Subset) -> Subset:
        """A recent subset, or a better one by a swap of two. The search stays where it was."""
        if not self.is_exact or not len(move := self._two_swapped(subset)):
            return subset
        start = self.best
        self._take([move], must=True)
        self._improve()
        found = self.best
        self.adopt(start)
        is_whole = len(found.columns) == len(subset.columns)
        return found if is_whole and found.value < subset.value else subset

    def _two_swapped(self, subset: Subset) -> Integers:
        """Empty unless that gains. Only rows at hand are read, so it never takes a pass."""
        local = np.searchsorted(self._pool, subset.columns)
        if not np.array_equal(self._pool.take(local, mode="clip"), subset.columns):
            return local[:0]
        known, count, gram, slope = self._exchange.at_hand(local)
        swap = best_swap(gram, slope, count, np.flatnonzero(~self._stays[known[:count]]))
        if swap is None or swap.gain <= 100 * self._blur:
            return local[:0]
        return np.append(np.setdiff1d(local, known[swap.out]), known[swap.into])

    def _improve(self) -> None:
        while self._threshold() or self._swap():
            parallel.stop_if_cancelled()

    @property
    def _local(self) -> Integers:
        """The best model's columns, by their places in the pool."""
        columns = self.best.columns
        return np.searchsorted(self._pool, columns) if self.is_pooled else columns

    @property
    def _tries(self) -> int:
        return _TRIED_IF_SMALL if self._objective.evaluation_cost < _SMALL else _TRIED

    def _may_enter(self) -> Booleans:
        assert self._ridge.box is not None
        lower, upper = self._ridge.box[:, self._pool]
        return np.asarray(np.where(self._exchange.gradient < 0, upper > 0, lower < 0).any(axis=0))

    def _threshold(self) -> bool:
        """A gradient step, of which only the largest coefficients are kept."""
        exchange = self._exchange
        own = np.square(exchange.w).sum(axis=0) * exchange.diagonal[exchange.chosen]
        # A change of one column is left to the swaps, which judge it exactly.
        least = own[~self._stays[exchange.chosen]].min(initial=np.inf)
        if np.count_nonzero(exchange.pulls >= least) < 2:
            return False
        sizes = exchange.pulls * exchange.is_open
        sizes[exchange.chosen], sizes[self._stays] = own, np.inf
        if np.count_nonzero(sizes >= sizes[self._local].min()) <= self.size + 2:
            return False
        return self._take([_best(sizes, self.size + 1)])

    def _swap(self) -> bool:
        """With bounds, the quadratic's free minimum is below any fit, so no good swap is missed."""
        least = self._blur if self.is_exact else self._slack
        box = None if self._ridge.box is None else self._ridge.box[:, self._pool]
        out, into, gains = self._exchange.swaps(~self._stays, least, box)
        if not len(gains):
            return False
        local, tries = self._local, self._tries
        if self._objective.quadratic:
            tries = 1 if self.is_exact else _TRIED_IF_SMALL
        # The quadratic passes over a dependent column of the model, and so may offer it again.
        offers = np.flatnonzero(local.take(np.searchsorted(local, into), mode="clip") != into)
        order = offers[_best(gains[offers], tries)]
        return self._take([np.append(local[local != out[at]], into[at]) for at in order])

    @property
    def _slack(self) -> float:
        """What a swap must gain on the quadratic to be worth an exact fit."""
        exchange = self._exchange
        if not self._objective.quadratic:
            if self._tries == _TRIED_IF_SMALL:
                return -np.inf
            return -0.3 * float(exchange.losses()[1:].min(initial=np.inf))
        return self._blur + min(self._at_zero + exchange.value - self.best.value, 0)

    def _take(self, moves: list[Integers], must: bool = False) -> bool:
        """Go to the best of some subsets of the pool, if that is better or it `must`."""
        if not moves:
            return False
        before = self.best
        if self.is_exact:
            self._exchange.move_to(np.append(moves[0], 0))
            found = self._from_exchange()
        else:
            found = self._best_fitted(moves, must)
        if must or (
            found.value < before.value - self._blur / 2
            and len(found.columns) == len(before.columns)
        ):
            self.best = found
            if not self.is_exact:
                self._aim(self.size)
            return True
        if self.is_exact:
            self._exchange.move_to(self._local)
        return False

    def _best_fitted(self, moves: list[Integers], must: bool) -> Subset:
        """Unless it `must` move, the first that clearly gains will do."""
        before = self.best
        distinct = dict.fromkeys(tuple(np.sort(move).tolist()) for move in moves)
        subsets = [self._pool[list(local)] for local in distinct]
        offers = trials(self._objective, self._ridge, before.columns, before.w, subsets)
        found = before._replace(value=np.inf) if must else before
        for floor, columns, w in sorted(offers, key=lambda offer: offer.floor) if must else offers:
            if floor >= found.value:
                continue
            fit = self.fitted(
                columns, before if w is None else before._replace(columns=columns, w=w)
            )
            found = fit if fit.value < found.value else found
            if not must and found.value < before.value - 100 * self._blur:
                break
        return found

    def _from_exchange(self) -> Subset:
        exchange = self._exchange
        is_in = self._stays.copy()
        is_in[exchange.chosen] = True
        local = np.flatnonzero(is_in)
        w = np.zeros((len(exchange.w), len(local)))
        w[:, np.searchsorted(local, exchange.chosen)] = exchange.w
        columns, value = self._pool[local], max(self._at_zero + exchange.value, 0)
        ridge = float(np.vdot(w * self._ridge.l2[:, columns], w)) / 2
        return Subset(columns, w, max(value - ridge, 0), value)

    def _aim(self, size: int) -> None:
        """Fit the quadratic to the loss at the best model, with a new Hessian if one is due."""
        objective, best = self._objective, self.best
        w = np.zeros_like(objective.start)
        w[:, best.columns] = best.w
        at = objective.evaluate(w)
        if size > self._serves_until:
            self._renew(at, size)
        self._exchange.aim(self._local, best.w, at.gradient[:, self._pool])
        # The quadratic's minimum is this far below the model, which bounds may hold back.
        exchange = self._exchange
        slope = at.gradient[:, best.columns] + self._ridge.l2[:, best.columns] * best.w
        places = np.searchsorted(self._local, exchange.chosen)
        fall = float(np.vdot(slope[:, places], best.w[:, places] - exchange.w)) / 2
        self._at_zero = best.value - fall - exchange.value

    def _renew(self, at: Evaluation, size: int) -> None:
        objective, width = self._objective, at.w.shape[1]
        room = int(self._memory / (8 * width))
        self._serves_until, self._pool = room, np.arange(width)
        if room < size + 16:
            self._serves_until = int(1.5 * size) + 16
            pull = np.square(at.gradient * objective.scaling.per_spread).sum(axis=0)
            count = max(int(self._memory / (8 * self._serves_until)), 4 * self._serves_until)
            self._pool = np.union1d(self.best.columns, _best(pull, count))
        if not objective.quadratic:
            self._serves_until = min(self._serves_until, int(_HESSIAN_LIFE * size))
        self._stays = self._forced[self._pool]
        self._exchange = _exchange_for(objective, at, self._pool, self._ridge.l2[0, self._pool])


def _best(values: Floats, count: int) -> Integers:
    """The places of the largest, from the largest down."""
    if count == 1 and len(values):
        return np.array([values.argmax()])
    some = (
        np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    )
    return some[np.argsort(-values[some], kind="stable")]


def _exchange_for(objective: Objective, at: Evaluation, pool: Integers, ridge: Floats) -> Exchange:
    """Outputs share one Hessian, from the mean of their rows' curvatures."""
    scaling, width = objective.scaling, at.w.shape[1]
    ridge = ridge * (scaling.spread[pool] > 0)
    if isinstance(objective, Quadratic):

        def gram_rows(places: Integers) -> Floats:
            units = np.zeros((len(places), width))
            units[np.arange(len(places)), pool[places]] = 1
            return objective.times(units)[:, pool]

        return Exchange(gram_rows, objective.diagonal()[0, pool], ridge, batch=1)

    assert isinstance(objective, RowObjective)
    data, outputs = objective.data, len(at.w)
    weights = objective.hessian(at).own.sum(axis=0) / (outputs - objective.loss.exclusive)
    diagonal = scaling.spread**2
    if not objective.quadratic:
        sums = data.moments_under(weights)
        shift, total = scaling.shift[1:], weights.sum()
        centred = sums[1] - shift * (2 * sums[0] - total * shift)
        diagonal = np.append(total, np.maximum(centred, 0)) * scaling.scale**2

    def rows_of(places: Integers) -> Floats:
        made = []
        for some in np.array_split(pool[places], len(places) * width // 4_000_000 + 1):
            rows = objective.gram_rows(weights, some)
            made.append(rows if len(pool) == width else rows[:, pool])
        return np.concatenate(made) if len(made) > 1 else made[0]

    # A dense X that outgrows the cache takes as long to read as to multiply by some thirty rows.
    is_dear = objective.quadratic and not data.matrix.is_sparse and data.matrix.stored > _CACHED
    return Exchange(rows_of, diagonal[pool], ridge, batch=32 if is_dear else 16)
