"""Ridge at neighbouring alphas in one array, so that they share products and Python.

Each model has its own nonlinear conjugate gradients. The middle one's Hessian preconditions all,
unless there are too many coefficients to factorise it: then its diagonal must do.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from taut import parallel
from taut.arrays import EVERY, Floats
from taut.objectives.base import Evaluation
from taut.objectives.intercepts import intercept_hessian
from taut.objectives.rows import RowObjective
from taut.objectives.sums import weighted_terms
from taut.penalties import ElasticNet
from taut.solvers.base import Limits
from taut.solvers.smooth_steps import CholeskyStep

# The least alpha of a stack over its largest.
_SPAN = 0.3
_MOST_FACTORED = 500
_MOST_STEPS, _STEPS_PER_HESSIAN = 60, 12


class SideBySide:
    name = "nonlinear conjugate gradients"

    @staticmethod
    def suits(objective: RowObjective, is_orthogonal: bool = False) -> bool:
        """Columns that are orthogonal to each other need no factor."""
        data, width = objective.data, objective.start.shape[1]
        if objective.quadratic or objective.has_straights or data.is_sharded:
            return False
        if objective.start.size > _MOST_FACTORED:
            return is_orthogonal and len(objective.start) == 1
        return bool(data.targets.size * (1000 + width) <= 4e6)

    def __init__(
        self, objective: RowObjective, penalty: ElasticNet, limits: Limits, patience: int = 0
    ) -> None:
        """With `patience` it makes no factor, and gives up at a stack that takes so many steps."""
        self._patience = patience
        self._objective, self._penalty = objective.in_single, penalty
        self._stepper = None
        if objective.start.size <= _MOST_FACTORED and not patience:
            self._stepper = CholeskyStep(self._objective)
        self._goal = limits.tol / 200 * objective.null_value
        self._steps = min(limits.max_iter, patience or _MOST_STEPS)
        # The last model, and its change with log alpha over some span of that.
        self._alpha, self._w = np.inf, objective.start
        self._rate, self._span = np.zeros_like(self._w), 0.0

    def propose(self, alphas: Floats) -> Floats:
        W, done = np.empty((len(alphas), *self._w.shape)), 0
        while done < len(alphas):
            some = alphas[done:][alphas[done:] >= _SPAN * alphas[done]][:16]
            ahead = np.minimum(np.log(self._alpha / some), 3 * self._span)
            models = W[done : done + len(some)]
            models[:] = self._w + ahead[:, None, None] * self._rate
            if not self._descend(models, self._penalty.at(some)) and self._patience:
                break
            middle, done = (len(some) - 1) // 2, done + len(some)
            alpha, w = (some[middle], models[middle]) if len(some) > 2 else (self._alpha, self._w)
            self._alpha, self._w, self._span = some[-1], models[-1], np.log(alpha / some[-1])
            self._rate = (self._w - w) / (self._span or np.inf)
            self._span = min(self._span, 1.0)
        return W[:done]

    def _descend(self, W: Floats, penalty: ElasticNet) -> bool:
        """In place. Returns whether they settled."""
        objective, data, l2 = self._objective, self._objective.data, penalty.l2
        loss, y, weights = objective.loss, data.targets, data.weights
        eta = data.etas(objective.raw(W))
        least, (direction, move) = np.full(len(W), np.inf), np.zeros((2, *W.shape))
        change, floor = np.zeros_like(eta), 1e-12 * objective.curvature * np.eye(W.shape[1])
        for step in range(self._steps):
            parallel.stop_if_cancelled()
            values, _, multiples = weighted_terms(data, loss, eta, EVERY, data.matrix.compiles_loss)
            values = values + penalty.value(W)
            if (has_risen := ~(values <= least + 1e-3 * self._goal)).any():
                move *= has_risen[:, None, None] / 2
                change *= has_risen[:, None, None] / 2
                W -= move
                eta -= change
                continue
            least, gradient = values, objective.sums_of(multiples) + l2 * W
            # About the certificate's gap, in which the free columns count at first order.
            gaps = penalty.conjugate(gradient) + 4 * np.abs(gradient[..., penalty.free]).sum((1, 2))
            if not gaps.max() > self._goal:
                return True
            diagonal, coupling = per_row = loss.hessian(y, eta)
            if step % (_STEPS_PER_HESSIAN if self._stepper else _MOST_STEPS) == 0:
                precondition = self._preconditioner(W, eta, diagonal @ weights, penalty)
                earlier, size = gradient, np.full((len(W), 1, 1), np.inf)
            scaled = precondition(gradient)
            direction = (
                np.maximum(_inner(scaled, gradient - earlier) / size, 0) * direction - scaled
            )
            earlier, size = gradient, _inner(scaled, gradient) + 1e-300

            change = data.predictions(objective.raw(direction))
            own = change if coupling is None else change - (coupling * change).sum(1, keepdims=True)
            pulls = diagonal * weights * own
            curved = _inner(pulls, change) + _inner(l2 * direction, direction)
            # The intercepts are solved for along with the length, so that they hold no gap open.
            right = np.stack([pulls.sum(axis=-1), gradient[..., 0]], axis=-1)
            solved = np.linalg.solve(intercept_hessian(per_row, weights) + floor, right)
            solved *= objective.scaling.scale[0]
            following, settling = solved[..., :1], solved[..., 1:]
            direction[..., :1] -= following
            curved = np.maximum(curved - _inner(right[..., :1], following), 1e-12 * curved)
            lengths = -_inner(gradient, direction) / (curved + 1e-300)
            move = lengths * direction
            move[..., :1] -= settling
            change *= lengths
            change -= lengths * following + settling
            W += move
            eta += change
        return False

    def _preconditioner(
        self, W: Floats, eta: Floats, curvatures: Floats, penalty: ElasticNet
    ) -> Callable[[Floats], Floats]:
        if self._stepper is None:
            diagonal = curvatures[..., None] * self._objective.scaling.spread**2 + penalty.l2
            return partial(np.multiply, 1 / np.where(diagonal > 0, diagonal, np.inf))
        middle, unused = len(W) // 2, np.empty(0)
        own = penalty.at(float(np.asarray(penalty.alpha)[middle]))
        self._stepper.refresh(
            Evaluation(W[middle], unused, unused, unused, eta[middle]), own, False
        )
        return partial(self._stepper.solve, penalty=own)


def _inner(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("akp,akp->a", left, right))[:, None, None]
