"""Guesses at a path's next model."""

import math

import numpy as np

from taut.arrays import Floats
from taut.objectives.base import Objective
from taut.penalties import ElasticNet
from taut.solvers.newton import Stepper


def extrapolation(alphas: Floats, bend: float = 1.0) -> Floats:
    """For each of descending `alphas` past the third: weights for the three before, nearest first.

    They fit a parabola in log alpha, or keep to the nearest where that would reach too far. With
    less `bend` than one, it is blended with the line through the nearest two.
    """
    logs = np.log(alphas)
    a, b, c = logs[2:-1] - logs[3:], logs[1:-2] - logs[3:], logs[:-3] - logs[3:]
    mix = np.array([b * c * (c - b), a * c * (a - c), a * b * (b - a)])
    mix /= (b - a) * (c - a) * (c - b)
    if bend < 1:
        mix += (1 - bend) * (np.array([b, -a, 0 * a]) / (b - a) - mix)
    mix[:, ~((np.abs(mix).sum(axis=0) <= 12) & (a <= 0.4))] = [[1], [0], [0]]
    return np.asarray(mix.T)


class Trail:
    """The last few models of a path, from which the next is guessed."""

    def __init__(self, alpha: float, w: Floats, length: int = 3) -> None:
        self._models = {alpha: w}
        self._gradients: dict[float, Floats] = {}
        self.length = length
        # The largest that a certificate has met. One outlying row can raise it a thousandfold.
        self.pearson = 0.0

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

    def pearson_ahead(self, null_value: float) -> float:
        """What the next models should allow for, if they are to be certified."""
        return max(2 * null_value, min(4 * self.pearson, 1e100))

    def forget_gradients(self) -> None:
        self._gradients = {}

    def widen(self, width: int, gradients: dict[float, Floats]) -> None:
        """Give every model zeros for new columns. Some have their `gradients` on all of them."""
        self._gradients = gradients
        for alpha, w in self._models.items():
            self._models[alpha] = np.concatenate([w, np.zeros((len(w), width - w.shape[1]))], 1)

    def _above(self, alpha: float) -> list[float]:
        return sorted(known for known in self._models if known >= alpha)[:3] or [max(self._models)]

    def require_gradient(self, alpha: float, objective: Objective) -> None:
        """At the model that leads to `alpha`."""
        if (known := self._above(alpha)[0]) not in self._gradients:
            self._gradients[known] = objective.evaluate(self._models[known]).gradient

    def last_three(self, alpha: float) -> tuple[Floats, Floats, Floats]:
        """The alphas, models and gradients that lead to `alpha`; the first may be repeated."""
        above = [known for known in self._above(alpha) if known in self._gradients]
        above = (above + above[-1:] * 2)[2::-1]
        models, gradients = ([each[a] for a in above] for each in (self._models, self._gradients))
        return np.array(above), np.array(models), np.array(gradients)

    def start_for(
        self, penalty: ElasticNet, stepper: Stepper, reduction: float = 0.01, ridge_gap: float = 0.0
    ) -> Floats:
        """A step from a model and a gradient that are both extrapolated, which spares a pass.

        The loss's gradient is smooth in the model, so the two agree even where the path has a kink.
        The step need go no further than to this `ridge_gap`.
        """
        alpha = float(penalty.alpha)
        nearest = self._above(alpha)[0]
        if not (nearest >= alpha > 0 and nearest in self._gradients):
            return self.guess_for(penalty)
        known, models, gradients = self.last_three(alpha)
        (mix,) = extrapolation(np.append(known, alpha))
        if mix[0] == 1 and nearest != alpha:
            return self.guess_for(penalty)
        w, gradient = (np.einsum("m,mkp->kp", mix[::-1], each) for each in (models, gradients))
        if not stepper.covers(subgradient := penalty.least_subgradient(w, gradient)):
            return self.guess_for(penalty)
        if ridge_gap and not penalty.l1_ratio:
            reduction = max(
                reduction, math.sqrt(ridge_gap / (penalty.conjugate(subgradient) + 1e-300))
            )
        return stepper.step(w, gradient, penalty, reduction)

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
