"""What adding, dropping or swapping one column would do to a quadratic's minimum.

With `S` the chosen columns, `A` the inverse of their Hessian block and `C` their Hessian rows, a
column `j` has `remainder[j] = H[j, j] - C[:, j]' A C[:, j]` of its curvature left, and adding it
gains `gradient[j]**2 / remainder[j] / 2`. Dropping `i` loses `w[i]**2 / A[i, i] / 2`, and gives `j`
back `-B[i, j] * w[i] / A[i, i]` of gradient and `B[i, j]**2 / A[i, i]` of curvature, for `B = A C`.
"""

from collections.abc import Callable
from functools import reduce
from itertools import chain

import numpy as np
from scipy.linalg import lapack

from taut.arrays import Booleans, Floats, Integers
from taut.solvers.subsets.held_rows import HeldRows

# A column with less than this share of its curvature left depends on those chosen.
DEPENDENT = 1e-10
_LEAST_AT_HAND = 40


class Exchange:
    """The quadratic is `slope . w + w' H w / 2` for each output, where H includes `ridge`.

    `rows_of` makes rows of H, less the ridge. It is asked for a `batch` at a time.
    """

    def __init__(
        self, rows_of: Callable[[Integers], Floats], diagonal: Floats, ridge: Floats, batch: int
    ) -> None:
        self._held, self._ridge, self._batch = HeldRows(rows_of, ridge), ridge, batch
        self.diagonal = diagonal + ridge
        self.remainder, self._least = self.diagonal.copy(), DEPENDENT * self.diagonal
        self._per_diagonal = 1 / np.where(self.diagonal > 0, self.diagonal, np.inf)
        self.chosen: Integers = np.empty(0, np.intp)
        self._inverse = np.empty((0, 0))
        self._slope = np.zeros((1, len(ridge)))
        self._solve()

    def aim(self, columns: Integers, w: Floats, gradient: Floats) -> None:
        """Choose `columns`, and take the quadratic that has this loss `gradient` at `w` on them."""
        self.move_to(columns)
        w = w[:, np.searchsorted(columns, self.chosen)]
        self._slope = gradient - self._held.combined((w, self.chosen))[0]
        self._slope[:, self.chosen] += w * self._ridge[self.chosen]
        self._solve()

    @property
    def value(self) -> float:
        return float(np.vdot(self._slope[:, self.chosen], self.w)) / 2

    @property
    def is_open(self) -> Booleans:
        return self.remainder > self._least

    def gains(self) -> Floats:
        """Of adding each column; -1 for one that adds no new direction."""
        return np.where(self.is_open, self._squares / (2 * self.remainder), -1.0)

    def losses(self) -> Floats:
        """Of dropping each chosen column."""
        return np.asarray(np.square(self.w).sum(axis=0) / (2 * self._inverse.diagonal()))

    def swaps(
        self, may_leave: Booleans, least: float, box: Floats | None
    ) -> tuple[Integers, Integers, Floats]:
        """The columns out and in, and the gain, of each swap that gains over `least`.

        A column comes in only if its `box` lets it move the way that it is pulled.
        """
        places = np.flatnonzero(may_leave[self.chosen])
        if not len(places):
            return places, places, np.empty(0)
        inverse, w = self._inverse.diagonal()[places], self.w[:, places]
        # A column gets back at most the share `t**2 = 1 - left` that the chosen ones took from it,
        # so its pull must be `(1 - t)**2` of twice the loss. That is at least `left - 1 / 2`.
        needs = np.square(w).sum(axis=0) / inverse * (least >= 0)
        needed, left = needs.min(), self.remainder * self._per_diagonal
        is_near = self.pulls >= needed * (left - 0.5)
        is_near[self.chosen] = False
        near = is_near.nonzero()[0]
        reach = self.pulls[near] / np.maximum(1 - np.sqrt(np.abs(1 - left[near])), DEPENDENT) ** 2
        near = near[(reach >= needed) & (self.diagonal[near] > 0)]
        if not len(near):
            return near, near, np.empty(0)
        may_lose = needs <= reach.max()
        places, inverse, w = places[may_lose], inverse[may_lose], w[:, may_lose]
        B = self._inverse[places] @ self._held.entries(self.chosen, near)
        gains, curvature = swap_gains(inverse, B, w, self.gradient[:, near], self.remainder[near])
        if box is not None and len(w) == 1:
            is_pulled_up = self.gradient[0, near] < B * (w[0] / inverse)[:, None]
            gains[~np.where(is_pulled_up, box[1, near] > 0, box[0, near] < 0)] = -np.inf
        out, into = np.nonzero((gains > least) & (curvature > self._least[near]))
        return self.chosen[places[out]], near[into], gains[out, into]

    def at_hand(self, first: Integers) -> tuple[Integers, int, Floats, Floats]:
        """Columns whose rows are held: so many of `first`, then the latest others; H and slope."""
        held = dict.fromkeys([*self._held.spare, *self.chosen.tolist()], True)
        own = [j for j in first.tolist() if held.pop(j, False)]
        others = max(_LEAST_AT_HAND, 5 * self._batch // 2)
        known = np.array(own + [*held][-others:], np.intp)
        return known, len(own), self._held.block(known), self._slope[:, known]

    def move_to(self, columns: Integers) -> None:
        """A column that depends on the others is passed over."""
        held, old, wanted = self._held, self.chosen.tolist(), set(columns.tolist())
        stay, new = [j for j in old if j in wanted], sorted(wanted.difference(old))
        if len(stay) == len(old) and not new:
            return
        self._fetch(new)
        self.chosen, root = self._factored(stay + new)
        self._inverse, now = root @ root.T, set(self.chosen.tolist())
        new, out = sorted(now.difference(old)), sorted(set(old) - now)
        for column in new:
            held.use(column)
        # With some columns last, the end of the root gives the orthonormal directions they add.
        count = len(now) - len(new)
        turns = [(root.T[count:], self.chosen)]
        if out:
            before, root = self._factored(self.chosen[:count].tolist() + out)
            turns.append((root.T[count:], before))
        gained, *lost = self._solve(*turns)
        for direction in gained:
            self.remainder -= np.square(direction, out=direction)
        for direction in chain(*lost):
            self.remainder += np.square(direction, out=direction)
        self.remainder[self.chosen] = 0
        for column in out:
            held.set_aside(column)

    def _solve(self, *others: tuple[Floats, Integers]) -> list[Floats]:
        """Find the minimum. `others` are multiples of rows, which share its read of them."""
        self.w: Floats = -self._slope[:, self.chosen] @ self._inverse
        self.gradient, *combined = self._held.combined((self.w, self.chosen), *others)
        self.gradient += self._slope
        self._squares = reduce(np.add, map(np.square, self.gradient))
        # Each column's squared gradient, as if its curvature were 1.
        self.pulls: Floats = self._squares * self._per_diagonal
        return combined

    def _factored(self, wanted: list[int]) -> tuple[Integers, Floats]:
        """The columns that do not depend on earlier ones, and their root: an inverse factor.

        It is made afresh at every move, so that rounding never builds up in it.
        """
        columns = np.array(wanted, np.intp)
        while len(columns):
            upper, failed = lapack.dpotrf(self._held.block(columns).T, overwrite_a=True)
            is_sound = upper.diagonal() ** 2 > self._least[columns] / 10
            if failed:
                is_sound[failed - 1] = False
            if is_sound.all():
                return columns, lapack.dtrtri(upper, overwrite_c=True)[0]
            columns = np.delete(columns, is_sound.argmin())
        return columns, np.empty((0, 0))

    def _fetch(self, columns: list[int]) -> None:
        """The likeliest next columns share the pass."""
        missing = [column for column in columns if column not in self._held.spare]
        if not missing:
            return
        if len(missing) < self._batch < len(self.diagonal):
            gains = self.gains()
            gains[[*self._held.spare, *missing]] = -1
            spare = self._batch - len(missing)
            missing += [j for j in np.argpartition(-gains, spare)[:spare].tolist() if gains[j] > 0]
        self._held.make(missing, columns)


def swap_gains(
    inverse: Floats, B: Floats, w: Floats, gradient: Floats, remainder: Floats
) -> tuple[Floats, Floats]:
    """Columns out by columns in: each swap's gain, and the curvature of the one that comes in."""
    back = B / inverse[:, None]
    curvature = B * back + remainder
    squares = sum(np.square(g - back * own[:, None]) for own, g in zip(w, gradient, strict=True))
    losses = np.square(w).sum(axis=0) / (2 * inverse)
    return squares / (2 * curvature) - losses[:, None], curvature
