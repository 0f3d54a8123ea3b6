"""Lasso and elastic-net paths, and ridge paths within bounds."""

import math
from collections.abc import Iterator

import numpy as np

from taut import progress
from taut.arrays import EVERY, Booleans, Floats, Integers
from taut.matrices.base import in_cache
from taut.objectives.base import Evaluation, Objective
from taut.objectives.quadratic import Quadratic
from taut.penalties import ElasticNet, GroupLasso
from taut.solvers.active_set import ActiveSet
from taut.solvers.base import Limits, Solutions
from taut.solvers.certificate import certify_many, is_certified
from taut.solvers.screening import Check
from taut.solvers.working_set import working_set

# Far below the last alpha, most columns look as if they would enter; steps of this ratio do not.
_LONGEST_STEP = 0.6
# A column joins the working set when its gradient is forecast to come this close to entering.
_NEAR = 0.96


def _with_stepping_stones(start: float, alphas: Floats) -> tuple[Floats, Booleans]:
    """`alphas` with others filled into the long steps, and which were asked for."""
    above = np.minimum(np.concatenate([[start], alphas[:-1]]), start)
    route, is_far = [alphas], alphas < _LONGEST_STEP * above
    if not is_far.any():
        return alphas, ~is_far
    for high, low in zip(above[is_far], alphas[is_far], strict=True):
        count = int(min(np.log(low / high) / np.log(_LONGEST_STEP), 60))
        route.append(np.geomspace(high, low, count + 2)[1:-1])
    merged = np.concatenate(route)
    order = np.argsort(-merged, kind="stable")
    return merged[order], order < len(alphas)


class GramPath:
    """Squared loss on the Gram matrix of every column. `penalty` is at an alpha of one."""

    name = "active set on the Gram matrix"

    def __init__(self, objective: Quadratic, penalty: ElasticNet) -> None:
        self.objective, self._penalty = objective, penalty
        self.restart(float(penalty.dual_norm(objective.slope)), objective.start)

    def restart(self, alpha: float, w: Floats) -> None:
        self._alpha = alpha
        self._active = ActiveSet(self.objective.gram, w[0], self.objective.scaling.spread)

    def release(self, keep: float) -> None:
        """The Gram matrix is the data, and little else is held."""

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        objective, scaling = self.objective, self.objective.scaling
        route, wanted = alphas, np.ones(len(alphas), bool)
        if self._penalty.l1_ratio:
            route, wanted = _with_stepping_stones(self._alpha, alphas)
        size = math.sqrt(2 * objective.null_value + objective.start[0, 0] ** 2)
        penalty = self._penalty.at(route)
        W, steps = self._follow(penalty, size, limits)
        if len(route) > len(alphas):
            W, steps, penalty = W[wanted], steps[wanted], penalty.at(alphas)
        self._alpha = min(self._alpha, route[-1])
        at = objective.evaluate(W[:, None])
        proof = certify_many(at, penalty, scaling, objective.null_value, limits)
        yield Solutions(
            alphas,
            EVERY,
            at.w,
            at.value,
            proof.objective,
            proof.gap,
            is_certified(proof),
            steps,
        )

    def _follow(self, penalty: ElasticNet, size: float, limits: Limits) -> tuple[Floats, Integers]:
        """The model and the steps at each of `penalty`'s alphas. `size` is that of the targets."""
        return self._active.solve_least_squares(self.objective.slope[0], size, penalty, limits)


class WorkingSetPath:
    """Solve several alphas on a working set, then check them all in one pass over X."""

    def __init__(self, objective: Objective, penalty: ElasticNet) -> None:
        self.objective, self._penalty = objective, penalty
        self._exact = False
        self.restart(np.inf, objective.start)

    @property
    def name(self) -> str:
        method = "" if self.objective.quadratic else "proximal Newton, "
        return f"{method}{self._working.name} on working sets"

    def restart(self, alpha: float, w: Floats) -> None:
        at = self.objective.at_start if w is self.objective.start else self.objective.evaluate(w)
        if alpha == np.inf:
            alpha = float(self._penalty.at(1.0).dual_norm(at.gradient))
        # The last certified alpha, its gradient, and how the gradient was changing with alpha.
        self._alpha, self._gradient = alpha, at.gradient
        self._drift: Floats | float = 0.0
        self._begin(w)
        self._last = self._working.columns, w[:, self._working.columns]

    def _begin(self, w: Floats) -> None:
        penalty = self._penalty.at(self._alpha or np.inf)
        self._working = working_set(self.objective, penalty, w, self._gradient, self._exact)

    def release(self, keep: float) -> None:
        if self._working.nbytes > keep:
            self._rebuild()

    def _rebuild(self) -> None:
        columns, w = self._last
        full = np.zeros_like(self.objective.start)
        full[:, columns] = w
        self._begin(full)

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        if limits.tol < 1e-6 and not self._exact:
            self._exact = True
            self._rebuild()
        route, wanted = _with_stepping_stones(self._alpha, alphas)
        rough = Limits(max(limits.tol, 0.03), limits.max_iter, violation=0.1)
        # Aiming a little inside the limits leaves room for the working copy's rounding.
        inner = limits._replace(tol=0.9 * limits.tol, violation=0.9 * limits.violation)
        missed, spent = np.empty(0, np.intp), 0
        while len(route):
            count, new = self._plan(route, missed)
            working = self._working
            working.grow(new)
            models, steps = working.solve(
                self._penalty.on(working.columns).at(route[:count]),
                [inner if asked else rough for asked in wanted[:count]],
            )
            check = working.check(models, self._penalty.at(route[:count]))
            batch, violators = self._certify(check, route[:count], steps, limits)
            batch.steps[0] += spent

            # A model stands if it is certified, or if nothing that could be changed would help.
            stands: Booleans = batch.converged | ~wanted[:count] | (batch.steps >= limits.max_iter)
            if not len(violators) and self._exact:
                stands = np.ones(count, bool)
            done = count if stands.all() else int(stands.argmin())
            is_stuck = done == 0 and spent > 0 and not len(violators)
            spent = 0 if done == count else int(batch.steps[done]) + 1
            missed = violators
            if done:
                self._advance(check, route, done)
                if wanted[:done].any():
                    yield batch.at(np.flatnonzero(wanted[:done]))
            # A model that fell short gets a second try, from nearer and with what the check showed.
            if is_stuck:
                self._exact = True
                self._rebuild()
            elif done == count and self._is_crowded(models[-1]):
                self._rebuild()
            route, wanted = route[done:], wanted[done:]

    def _is_crowded(self, w: Floats) -> bool:
        return bool(len(self._working.columns) > self._working.spare + 1.3 * np.count_nonzero(w))

    def _outside(self) -> Booleans:
        is_outside = np.ones(self._gradient.shape[1], bool)
        is_outside[self._working.columns] = False
        return is_outside

    def _near_entering(self, gradient: Floats, alpha: float) -> Integers:
        """Columns outside the working set whose `gradient` is close to their L1 strength."""
        near: Booleans = self._penalty.pressure(gradient) > _NEAR * self._penalty.at(alpha).l1[0]
        near[self._working.columns] = False
        return np.flatnonzero(near)

    def _plan(self, alphas: Floats, missed: Integers) -> tuple[int, Integers]:
        """How many of `alphas` to solve before the next pass, and the columns to add for them."""
        size, width = len(self._working.columns), self._gradient.shape[1]
        if self._working.wants_every_column or size == width:
            # No column can be missed, so only the memory for predictions limits a batch.
            count = max(self.objective.models_at_once, self._working.alphas_per_pass)
            return min(count, len(alphas)), self._outside().nonzero()[0]
        room = max(min(size, 700), size // 4, 250)
        room *= 3 if isinstance(self._penalty, GroupLasso) else 1
        count = min(len(alphas), self._working.alphas_per_pass)
        while True:
            alpha = alphas[count - 1]
            forecast = self._gradient + min(alpha - self._alpha, 0) * self._drift
            new = self._near_entering(forecast, alpha)
            if len(new) <= room or count == 1:
                break
            count = (count + 1) // 2 if count > 2 else 1
        if len(new) > room:
            urgency = self._penalty.pressure(forecast)[new] / self._penalty.factors[new]
            new = new[np.argpartition(-urgency, room)[:room]]
        is_new = np.zeros(width, bool)
        is_new[new] = is_new[missed] = True
        is_new[self._working.columns] = False
        return count, self._penalty.closed(np.flatnonzero(is_new))

    def _certify(
        self, check: Check, alphas: Floats, steps: Integers, limits: Limits
    ) -> tuple[Solutions, Integers]:
        """Certify on the working set and the violators outside it: no others add to a gap."""
        (at, seen), columns = check, self._working.columns
        on_seen = self._penalty if isinstance(seen, slice) else self._penalty.on(seen)
        pressures = np.zeros(at.gradient.shape[-1])
        for some in in_cache(at.gradient):
            each = on_seen.pressure(at.gradient[some]) / alphas[some, None]
            np.maximum(pressures, each.max(axis=0), out=pressures)
        beyond = np.zeros(self._gradient.shape[1])
        beyond[seen] = pressures - on_seen.at(1.0).l1[0]
        beyond[columns] = 0
        violators = np.flatnonzero(beyond > 0)
        relevant = np.concatenate([columns, violators])
        w = np.concatenate([at.w, np.zeros((*at.w.shape[:-1], len(violators)))], axis=-1)
        narrow = Evaluation(w, at.value, check.on(relevant), at.pearson)
        penalty, scaling = (
            self._penalty.on(relevant).at(alphas),
            self.objective.scaling.on(relevant),
        )
        proof = certify_many(narrow, penalty, scaling, self.objective.null_value, limits)
        progress.note(gap=float(proof.gap.max()) / (self.objective.null_value or 1.0))
        batch = Solutions(
            alphas, columns, at.w, at.value, proof.objective, proof.gap, is_certified(proof), steps
        )
        return batch, violators[np.argsort(-beyond[violators])[: max(len(columns), 250)]]

    def _advance(self, check: Check, alphas: Floats, done: int) -> None:
        before, earlier = self._alpha, self._gradient
        alpha, gradient = min(alphas[done - 1], before), check.in_full(done - 1, earlier)
        if done > 2:
            before, earlier = alphas[done - 3], check.in_full(done - 3, earlier)
        if alpha < 0.99 * before:
            self._drift = (gradient - earlier) / (alpha - before)
        self._alpha, self._gradient = alpha, gradient
        self._last = self._working.columns, check.at.w[done - 1]
