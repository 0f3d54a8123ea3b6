"""Ridge on so little data that only Python takes time: plain Newton, for many alphas at once."""

import numpy as np

from taut.arrays import EVERY, Floats
from taut.matrices.base import cut
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet
from taut.solvers.base import Limits

# The multiplications in a Hessian.
_MOST_WORK = 500_000
_MOST_STEPS = 30


class SmallNewton:
    name = "Newton, cholesky"

    @staticmethod
    def suits(objective: RowObjective) -> bool:
        work = len(objective.data.weights) * (objective.start.size**2 + 100)
        is_curved = not (objective.quadratic or objective.has_straights)
        return is_curved and work <= _MOST_WORK and not objective.data.is_sharded

    def __init__(self, objective: RowObjective, penalty: ElasticNet, limits: Limits) -> None:
        data, self._loss, self._w = objective.data, objective.loss, objective.start
        kept = data.weighted_rows if data.count < len(data.weights) else EVERY
        self._y, self._weights = data.targets[:, kept], data.weights[kept]
        self._offset = 0.0 if data.offset is None else data.offset[:, kept]
        self._Z = Z = objective.written_out(kept, np.arange(self._w.shape[1]))
        self._products = (Z[:, :, None] * Z[:, None, :]).reshape(len(Z), -1)
        self._factors, self._tally = penalty.factors, data.tally
        # Softmax intercepts, and columns that play no part, leave the Hessian singular.
        self._lift = (1e-10 * (len(self._w) > 1) + 1e-14) * objective.scaling.spread**2 + 1e-300
        self._null_value, self._steps = objective.null_value, min(limits.max_iter, _MOST_STEPS)

    def propose(self, alphas: Floats) -> Floats:
        held = len(alphas) * (self._y.size * len(self._y) + self._w.size**2)
        return np.concatenate([self._solve(alphas[some]) for some in cut(len(alphas), held >> 18)])

    def _solve(self, alphas: Floats) -> Floats:
        """A lone model is taken to rounding error, which it would need next."""
        W, l2 = self._w[None].repeat(len(alphas), 0), alphas[:, None, None] * self._factors
        goal = (1e-18 if len(alphas) == 1 else 1e-9) * self._null_value
        least, move = np.full(len(W), np.inf), np.zeros(W.shape, np.float64)
        for _ in range(self._steps):
            self._tally.passes.append(1.0)
            eta, pull = W @ self._Z.T + self._offset, l2 * W
            values, slopes, _ = self._loss.terms(self._y, eta)
            values = values @ self._weights + (pull * W).sum(axis=(1, 2)) / 2
            if not (has_fallen := values <= least + 1e-12 * self._null_value).all():
                move *= ~has_fallen[:, None, None] / 2
                W += move
                continue
            least, gradient = values, (slopes * self._weights) @ self._Z + pull
            try:
                solved = np.linalg.solve(self._hessians(eta, l2), gradient.reshape(len(W), -1, 1))
            except np.linalg.LinAlgError:
                break
            move[:] = solved.reshape(W.shape)
            W -= move
            if not np.vdot(gradient, move) > goal:
                break
        self._w = W[-1]
        return W

    def _hessians(self, eta: Floats, l2: Floats) -> Floats:
        (models, outputs, _), width = eta.shape, self._Z.shape[1]
        diagonal, coupling = self._loss.hessian(self._y, eta)
        by_row = diagonal * self._weights
        if outputs > 1:
            shares = np.eye(outputs)[..., None] - (0 if coupling is None else coupling[:, None])
            by_row = by_row[:, :, None] * shares
        blocks = by_row.reshape(-1, len(self._Z)) @ self._products
        blocks = blocks.reshape(models, outputs, outputs, width, width).swapaxes(2, 3)
        flat = blocks.reshape(models, -1)
        flat[:, :: outputs * width + 1] += (l2 + self._lift).repeat(outputs, 1).reshape(models, -1)
        return flat.reshape(models, outputs * width, -1)
