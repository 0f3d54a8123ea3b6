"""What adding, dropping or swapping one column would do to a quadratic's minimum.

With `S` the chosen columns, `A` the inverse of their Hessian block and `C` their Hessian rows, a
column `j` has `remainder[j] = H[j, j] - C[:, j]' A C[:, j]` of its curvature left, and adding it
gains `gradient[j]**2 / remainder[j] / 2`. Dropping `i` loses `w[i]**2 / A[i, i] / 2`, and gives `j`
back `-B[i, j] * w[i] / A[i, i]` of gradient and `B[i, j]**2 / A[i, i]` of curvature, for `B = A C`.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from taut.arrays import Booleans, Floats, Integers

# A column with less than this share of its curvature left depends on those chosen.
DEPENDENT = 1e-10
_CACHE_BYTES, _ROWS_PER_PASS = 4e7, 16
_MOST_AT_HAND = 40


class Exchange:
    """The quadratic is `slope . w + w' H w / 2` for each output, where H includes `ridge`.

    `rows_of` makes rows of H, less the ridge. If that takes a pass, it is asked for several.
    """

    def __init__(
        self,
        rows_of: Callable[[Integers], Floats],
        diagonal: Floats,
        ridge: Floats,
        in_batches: bool,
    ) -> None:
        self._rows_of, self._ridge = rows_of, ridge
        self._batch = _ROWS_PER_PASS if in_batches else 1
        self.diagonal = diagonal + ridge
        self.remainder = self.diagonal.copy()
        self.chosen: Integers = np.empty(0, np.intp)
        self._rows, self._inverse = np.empty((0, len(ridge))), np.empty((0, 0))
        self._cache: dict[int, Floats] = {}
        self._slope = self.gradient = np.zeros((1, len(ridge)))

    def aim(self, columns: Integers, w: Floats, gradient: Floats) -> None:
        """Choose `columns`, and take the quadratic that has this loss `gradient` at `w` on them."""
        self.move_to(columns)
        w = w[:, np.searchsorted(columns, self.chosen)]
        self._slope = gradient - w @ self._rows[: len(self.chosen)]
        self._slope[:, self.chosen] += w * self._ridge[self.chosen]
        self._solve()

    @property
    def value(self) -> float:
        return float(np.vdot(self._slope[:, self.chosen], self.w)) / 2

    @property
    def is_open(self) -> Booleans:
        return self.remainder > DEPENDENT * self.diagonal

    def gains(self) -> Floats:
        """Of adding each column; -1 for one that adds no new direction."""
        squares = np.einsum("kp,kp->p", self.gradient, self.gradient)
        return np.where(self.is_open, squares / (2 * self.remainder), -1.0)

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
        # What a column gets back is at most what all the chosen columns took from it.
        taken = np.sqrt(np.maximum(self.diagonal - self.remainder, 0))
        needed = np.sqrt(2 * self.losses()[places].min()) * (np.sqrt(self.diagonal) - taken)
        is_near = np.einsum("kp,kp->p", self.gradient, self.gradient) >= needed**2
        is_near |= least < 0
        is_near[self.chosen] = False
        near = np.flatnonzero(is_near & (self.diagonal > 0))
        B = self._inverse[places] @ self._rows[: len(self.chosen)].take(near, axis=1)
        gains, curvature = swap_gains(inverse, B, w, self.gradient[:, near], self.remainder[near])
        if box is not None and len(w) == 1:
            is_pulled_up = self.gradient[0, near] < B * (w[0] / inverse)[:, None]
            gains[~np.where(is_pulled_up, box[1, near] > 0, box[0, near] < 0)] = -np.inf
        out, into = np.nonzero((gains > least) & (curvature > DEPENDENT * self.diagonal[near]))
        return self.chosen[places[out]], near[into], gains[out, into]

    def at_hand(self, first: Integers) -> tuple[Integers, int, Floats, Floats]:
        """Columns whose rows are held: so many of `first`, then the latest others; H and slope."""
        held = self._cache | dict(zip(self.chosen.tolist(), self._rows, strict=False))
        own = {j: held.pop(j) for j in first.tolist() if j in held}
        rows = own | {j: held[j] for j in [*held][-_MOST_AT_HAND:]}
        known = np.array([*rows], np.intp)
        gram = np.array([row.take(known) for row in rows.values()])
        return known, len(own), gram, self._slope[:, known]

    def move_to(self, columns: Integers) -> None:
        """A column that depends on the others is passed over."""
        now, wanted = set(self.chosen.tolist()), set(columns.tolist())
        for column in sorted(now - wanted):
            self._drop(column)
        self._fetch(sorted(wanted - now))
        for column in sorted(wanted - now):
            self._add(column)
        self._solve()

    def _solve(self) -> None:
        self.w: Floats = -self._slope[:, self.chosen] @ self._inverse
        self.gradient = self._slope + self.w @ self._rows[: len(self.chosen)]

    def _fetch(self, columns: list[int]) -> None:
        """The likeliest next columns share the pass."""
        missing = [column for column in columns if column not in self._cache]
        if not missing:
            return
        if len(missing) < self._batch < len(self.diagonal):
            gains = self.gains()
            gains[[*self._cache, *missing]] = -1
            spare = self._batch - len(missing)
            missing += [j for j in np.argpartition(-gains, spare)[:spare].tolist() if gains[j] > 0]
        room = max(int(_CACHE_BYTES // self.diagonal.nbytes), 2 * self._batch)
        for old in [j for j in self._cache if j not in columns][: max(len(self._cache) - room, 0)]:
            del self._cache[old]
        for column, row in zip(missing, self._rows_of(np.array(missing)), strict=True):
            self._cache[column] = row.copy()
            self._cache[column][column] += self._ridge[column]

    def _add(self, column: int) -> None:
        count, row = len(self.chosen), self._cache.pop(column)
        if count == len(self._rows):
            self._rows = np.concatenate([self._rows, np.empty((count // 2 + 16, len(row)))])
        unique = row - (row[self.chosen] @ self._inverse) @ self._rows[:count]
        if not unique[column] > DEPENDENT * row[column] / 10:
            return
        self.remainder -= unique * unique / unique[column]
        self._rows[count] = row
        self._choose(np.append(self.chosen, column))

    def _drop(self, column: int) -> None:
        count, place = len(self.chosen), int((self.chosen == column).argmax())
        unique = self._inverse[place] @ self._rows[:count]
        self.remainder += unique * unique / self._inverse[place, place]
        self._cache[column] = self._rows[place].copy()
        chosen = self.chosen.copy()
        chosen[place], self._rows[place] = chosen[-1], self._rows[count - 1]
        self._choose(chosen[:-1])

    def _choose(self, chosen: Integers) -> None:
        """The inverse is made afresh, so that rounding never builds up in it."""
        self.chosen, self.remainder[chosen] = chosen, 0
        block = self._rows[: len(chosen)].take(chosen, axis=1)
        upper, failed = lapack.dpotrf(block) if len(chosen) else (block, 1)
        if failed:
            self._inverse = np.asarray(np.linalg.pinv(block, hermitian=True), np.float64)
            return
        half = lapack.dpotri(upper, overwrite_c=True)[0]
        self._inverse = half + half.T - np.diag(half.diagonal())


def swap_gains(
    inverse: Floats, B: Floats, w: Floats, gradient: Floats, remainder: Floats
) -> tuple[Floats, Floats]:
    """Columns out by columns in: each swap's gain, and the curvature of the one that comes in."""
    back = B / inverse[:, None]
    curvature = B * back + remainder
    squares = sum(np.square(g - back * own[:, None]) for own, g in zip(w, gradient, strict=True))
    losses = np.square(w).sum(axis=0) / (2 * inverse)
    return squares / (2 * curvature) - losses[:, None], curvature
