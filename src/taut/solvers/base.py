"""What every path solver takes and returns."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from taut.arrays import EVERY, Booleans, Floats, Integers, Selection
from taut.matrices.base import Matrix
from taut.matrices.sharded import Sharded
from taut.objectives.base import Objective
from taut.penalties import ElasticNet

if TYPE_CHECKING:
    from taut.solvers.newton import Stepper


class Limits(NamedTuple):
    """When to stop. A `tol` of zero asks for rounding error."""

    tol: float
    max_iter: int
    # The share of the L1 strength by which an optimality condition may be off.
    violation: float = 0.01
    # Whether a method's own sign of having settled will do, and then whether to measure the gap.
    is_rough: bool = False
    needs_gap: bool = True


class Solutions(NamedTuple):
    """Models at some alphas, each `w` on `columns` only. A `gap` here is absolute."""

    alphas: Floats
    columns: Selection
    w: Floats
    loss: Floats
    objective: Floats
    gap: Floats
    converged: Booleans
    steps: Integers

    @classmethod
    def single(cls, alpha: float, *fields: Any) -> "Solutions":
        """One model on every column, from its `w` and the fields that follow."""
        stacked: list[Any] = [np.asarray(field)[None] for field in fields]
        return cls(np.array([alpha]), EVERY, *stacked)

    def at(self, models: Selection) -> "Solutions":
        chosen: list[Any] = [field[models] for field in self[2:]]
        return Solutions(self.alphas[models], self.columns, *chosen)

    def in_full(self, objective: Objective) -> Floats:
        """The coefficients of every column."""
        return self.on(np.arange(objective.start.shape[1]))

    def on(self, columns: Selection) -> Floats:
        """The coefficients on ascending `columns`, which include this batch's own."""
        if isinstance(columns, slice) or isinstance(self.columns, slice):
            return self.w
        wider = np.zeros((*self.w.shape[:-1], len(columns)))
        wider[..., np.searchsorted(columns, self.columns)] = self.w
        return wider


def shared_columns(batches: Sequence[Solutions]) -> Selection:
    """The columns of any of one solver's batches."""
    listed = [batch.columns for batch in batches if not isinstance(batch.columns, slice)]
    return np.unique(np.concatenate(listed)) if listed else EVERY


def joined(batches: Sequence[Solutions]) -> Solutions:
    columns = shared_columns(batches)
    alphas, _, _, *rest = zip(*batches, strict=True)
    w = np.concatenate([batch.on(columns) for batch in batches])
    return Solutions(np.concatenate(alphas), columns, w, *map(np.concatenate, rest))


class PathSolver(Protocol):
    """Solves descending alphas, each call going on from where the last one ended."""

    @property
    def objective(self) -> Objective: ...

    @property
    def name(self) -> str: ...

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]: ...

    def restart(self, alpha: float, w: Floats) -> None:
        """Go on from this model, given on every column."""

    def release(self, keep: float) -> None:
        """Free what can be rebuilt, if it takes more than `keep` bytes."""


def allowance(matrix: Matrix) -> float:
    """The bytes that a fit may spend on copies and Gram matrices that only make it faster."""
    if isinstance(matrix, Sharded):
        # Each of several folds may take this much.
        return max(matrix.runner.memory / 8, 4e6)
    return 4e8 if matrix.is_implicit else max(0.6 * matrix.nbytes, 1.6e8)


def extrapolation(alphas: Floats) -> Floats:
    """For each of descending `alphas` past the third: weights for the three before, nearest first.

    They fit a parabola in log alpha, or keep to the nearest where that would reach too far.
    """
    logs = np.log(alphas)
    a, b, c = logs[2:-1] - logs[3:], logs[1:-2] - logs[3:], logs[:-3] - logs[3:]
    mix = np.array([b * c * (c - b), a * c * (a - c), a * b * (b - a)])
    mix /= (b - a) * (c - a) * (c - b)
    mix[:, ~((np.abs(mix).sum(axis=0) <= 12) & (a <= 0.4))] = [[1], [0], [0]]
    return np.asarray(mix.T)


class Trail:
    """The last few models of a path, from which the next is guessed."""

    def __init__(self, alpha: float, w: Floats, length: int = 3) -> None:
        self._models = {alpha: w}
        self._gradients: dict[float, Floats] = {}
        self.length = length

    @property
    def latest(self) -> Floats:
        return self._models[min(self._models)]

    def add(self, alpha: float, w: Floats, gradient: Floats | None = None) -> None:
        self._models[alpha] = w
        self._gradients.pop(alpha, None)
        if gradient is not None:
            self._gradients[alpha] = gradient
        if len(self._models) > self.length:
            self._gradients.pop(max(self._models), None)
            del self._models[max(self._models)]

    def widen(self, width: int, gradients: dict[float, Floats]) -> None:
        """Give every model zeros for new columns. Some have their `gradients` on all of them."""
        self._gradients = gradients
        for alpha, w in self._models.items():
            self._models[alpha] = np.hstack([w, np.zeros((len(w), width - w.shape[1]))])

    def _above(self, alpha: float) -> list[float]:
        return sorted(known for known in self._models if known >= alpha)[:3] or [max(self._models)]

    def last_three(
        self, alpha: float, objective: Objective | None
    ) -> tuple[Floats, Floats, Floats]:
        """The alphas, models and gradients that lead to `alpha`; the first may be repeated."""
        above = self._above(alpha)
        if objective and above[0] not in self._gradients:
            self._gradients[above[0]] = objective.evaluate(self._models[above[0]]).gradient
        above = [known for known in above if known in self._gradients]
        above = (above + above[-1:] * 2)[2::-1]
        return np.array(above), *(
            np.array([each[known] for known in above]) for each in (self._models, self._gradients)
        )

    def start_for(self, penalty: ElasticNet, stepper: "Stepper") -> Floats:
        """A step from a model and a gradient that are both extrapolated, which spares a pass.

        The loss's gradient is smooth in the model, so the two agree even where the path has a kink.
        """
        alpha = float(penalty.alpha)
        above = self._above(alpha)
        above = above[:1] if above[0] == alpha else above
        if not (alpha > 0 and above[0] >= alpha and set(above) <= self._gradients.keys()):
            return self.guess_for(penalty)
        if len(above) < 3 and above[0] != alpha:
            return self.guess_for(penalty)
        known, models, gradients = self.last_three(alpha, None)
        (mix,) = extrapolation(np.append(known, alpha))
        if mix[0] == 1 and above[0] != alpha:
            return self.guess_for(penalty)
        w, gradient = (np.einsum("m,mkp->kp", mix[::-1], each) for each in (models, gradients))
        if not stepper.covers(penalty.least_subgradient(w, gradient)):
            return self.guess_for(penalty)
        return stepper.step(w, gradient, penalty, 0.01)

    def guess_for(self, penalty: ElasticNet) -> Floats:
        """The `guess` at its alpha, stopped at any corner of the penalty."""
        alpha = float(penalty.alpha)
        return penalty.kept_on_side(self.guess(alpha), self._models[self._above(alpha)[0]])

    def guess(self, alpha: float) -> Floats:
        """Extend the last step, in log alpha, at the rate at which steps have been shrinking."""
        above = self._above(alpha)
        last = self._models[above[0]]
        if len(above) < 2 or above[0] == alpha or not np.isfinite(above[1]):
            return last
        spans = np.diff(np.log([alpha, *above]))
        if spans[0] > min(2 * spans[1], 1.0):
            return last
        rate = (last - self._models[above[1]]) / spans[1]
        trend = 1.0
        if len(above) == 3 and np.isfinite(above[2]):
            earlier = (self._models[above[1]] - self._models[above[2]]) / spans[2]
            if size := np.vdot(earlier, earlier):
                trend = min(np.sqrt(np.vdot(rate, rate) / size), 1.25)
        return np.asarray(last + trend * spans[0] * rate)
