"""The best subset of each size, as a path solver whose alphas are sizes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from taut.arrays import Booleans, Floats
from taut.objectives.base import Objective
from taut.objectives.quadratic import Quadratic
from taut.penalties import ElasticNet
from taut.solvers.base import Limits, Solutions
from taut.solvers.subsets.local_search import LocalSearch, Subset

# Work is counted in table entries, so that the outcome never depends on a clock. A final model gets
# some seconds' worth, and one that is only being compared a hundredth of a second's.
FULL_WORK, QUICK_WORK = 1.2e10, 2e7
# Past the first number of columns few proofs could end, and past the second none is begun.
_NARROW, _WIDEST = 64, 200
_AHEAD = 4


def forced_columns(penalty: ElasticNet) -> Booleans:
    """With the intercept: those that are not counted against, or whose bounds leave out zero."""
    return np.asarray((penalty.factors == 0) | (penalty.feasible(0 * penalty.factors) != 0))


class SubsetPath:
    """Sizes must ascend. A `gap` is the distance to a lower bound, or NaN where there is none.

    Beyond `rank`, which is known once it is met, every size gets the model of that size.
    """

    def __init__(self, objective: Objective, penalty: ElasticNet, l2: float, memory: float) -> None:
        self.objective = objective
        self._ridge, self._forced = penalty.at(l2), forced_columns(penalty)
        self.usable = self._forced | (objective.scaling.spread > 0)
        self._search = LocalSearch(
            objective, replace(self._ridge, l1_ratio=0.0), self._forced, memory
        )
        self.least_size, self.rank = self._search.size, np.inf
        self._found = {self.least_size: self._search.best}
        self.work = QUICK_WORK
        live = np.count_nonzero(objective.scaling.spread[1:])
        self.is_narrow = (
            isinstance(objective, Quadratic) and len(objective.start) == 1 and live <= _WIDEST
        )
        self._patience = 1.0 if live <= _NARROW else 0.02
        self.name = "branch and bound" if self.is_narrow else "hard thresholding and swaps"

    def restart(self, alpha: float, w: Floats) -> None:
        raise NotImplementedError("Subsets are found from the smallest up.")

    def release(self, keep: float) -> None:
        """Its memory is limited from the start."""

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        # Where a step is cheap, a few larger models are searched first for what they teach.
        ahead = _AHEAD * self._search.is_exact
        for size in alphas.astype(int).tolist():
            self._float_to(size + ahead)
            reached = int(min(max(size, self.least_size), self.rank))
            self._found[reached], lower = self.proven(self._polished(reached), self.work)
            yield self.solutions(size, self._found[reached], lower)

    def _polished(self, size: int) -> Subset:
        """The search does not go on from it: a better subset need not grow into better ones."""
        polished = self._search.detour(found := self._found[size])
        if polished is not found and polished.value < self._found.get(size + 1, polished).value:
            # Unless the loss would rise with the size.
            self._search.adopt(polished)
        return polished

    def _float_to(self, size: int) -> None:
        """Grow, and step back whenever dropping a column beats the best smaller model so far."""
        search, found = self._search, self._found
        while search.size < min(size, self.rank):
            if not search.grow(search.size + 1):
                self.rank = search.size
                return
            known = found.setdefault(search.size, search.best)
            if known.value < search.best.value:
                search.adopt(known)
            found[search.size] = search.best
            while search.is_exact and search.shrink(
                to_beat=found.get(search.size - 1, search.best).value
            ):
                found[search.size] = search.best

    @staticmethod
    def solutions(size: int, best: Subset, lower: float) -> Solutions:
        gap = max(best.value - lower, 0.0) if np.isfinite(lower) else np.nan
        one = Solutions.single(size, best.w, best.loss, best.value, gap, True, size)
        return one._replace(columns=best.columns)

    def floor(self) -> float:
        """A value that no subset of any size is below."""
        if not self.is_narrow:
            return -np.inf
        return self._search.fitted(np.flatnonzero(self.usable), self._search.best).value

    def proven(self, best: Subset, work: float, cutoff: float = np.inf) -> tuple[Subset, float]:
        """A subset as large and no worse, and a lower bound. None above `cutoff` is sought."""
        objective, count = self.objective, len(best.columns) - 1 - self.least_size
        # The first step tries every column, unless forced ones make some look dependent.
        is_first = count == 1 and self.least_size == 0
        if count == 0 or (is_first and self._search.is_exact and not self._search.is_pooled):
            return best, best.value
        if not self.is_narrow:
            return best, -np.inf
        from taut.solvers.subsets import branching

        assert isinstance(objective, Quadratic)
        live = objective.scaling.spread > 0
        columns = np.append(
            np.flatnonzero(live & ~self._forced), np.flatnonzero(live & self._forced)
        )
        gram = objective.rows(columns, 0) + np.diag(self._ridge.strength[0, columns])
        lengths, box = np.sqrt(gram.diagonal()), self._ridge.box
        whole = branching.Boxed(
            gram / np.outer(lengths, lengths),
            objective.slope[0, columns] / lengths,
            np.empty((0, 0)) if box is None else np.ascontiguousarray(box[:, columns] * lengths),
            int(np.count_nonzero(live & self._forced)),
        )
        at_zero = float(objective.evaluate(0 * objective.start).value)
        # A constant column adds only its ridge term, where its bounds hold it.
        resting = self._ridge.feasible(np.zeros(len(live))) * ~live
        at_zero += float(self._ridge.strength[0] @ resting**2) / 2
        blur = 1e-11 * objective.null_value
        to_beat = min(best.value, cutoff) - at_zero
        proof = branching.search(whole, count, to_beat, blur, work * self._patience)
        if proof.columns is not None:
            found = self._search.fitted(
                np.union1d(np.flatnonzero(self._forced), columns[proof.columns]), best
            )
            best = found if found.value < best.value else best
        lower = proof.lower + at_zero
        if lower >= best.value - 100 * blur:
            return best, best.value
        return best, max(lower, 0.0) if np.isfinite(lower) else -np.inf
