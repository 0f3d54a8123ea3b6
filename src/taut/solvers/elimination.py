"""The lasso on a sparse Gram matrix in which most columns never meet, as a category's levels do.

Given the other coefficients, each level's is a soft threshold. That leaves a small problem in the
others, with a continuous gradient, whose Hessian is the Schur complement of the non-zero levels.
Like Huber's loss it has straight parts: wherever a column is a sum of such levels.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from taut import parallel
from taut.arrays import Booleans, Floats, Integers
from taut.matrices import sparse_grams, vectors
from taut.matrices.runs import widest_diagonal
from taut.objectives.quadratic import SparseQuadratic
from taut.penalties import ElasticNet
from taut.solvers.active_set import ActiveSet
from taut.solvers.base import Limits
from taut.solvers.certificate import ROUNDING
from taut.solvers.damping import Damping, Point
from taut.solvers.trail import Trail

# Of each level's share of the Hessian, this much is kept, so that rounding leaves it definite.
_KEPT = 1e-10
# A Hessian is kept while each step leaves no more than this share of the error.
_RATE = 0.03


def levels_of(objective: SparseQuadratic) -> Booleans:
    """Columns of which no two share a row."""
    scaling, is_level = objective.scaling, np.zeros(objective.gram.shape[0], bool)
    is_level[widest_diagonal(objective.gram)] = True
    # Centring would make them meet, so the intercept must take it over.
    is_level &= (scaling.scale > 0) & ((scaling.shift == 0) | (scaling.scale[0] > 0))
    is_level[0] = False
    return is_level


class _Model(NamedTuple):
    """`rest` are the other columns' coefficients, and `pull` is what they leave to each level.

    The L1 term takes up `held` of that, and the remainder gives `levels`.
    """

    rest: Floats
    pull: Floats
    held: Floats
    levels: Floats


@dataclass(frozen=True)
class _Strengths:
    """One alpha's penalty on the rest, and the levels' L1 strength and curvature."""

    rest: ElasticNet
    l1: Floats
    curvature: Floats

    def model(self, rest: Floats, pull: Floats) -> _Model:
        held = np.minimum(np.maximum(pull, -self.l1), self.l1)
        return _Model(rest, pull, held, (pull - held) / self.curvature)


class Elimination:
    """Damped Newton steps on the rest. It keeps its last few models, to guess the next."""

    def __init__(self, objective: SparseQuadratic, is_level: Booleans, w: Floats) -> None:
        gram, scaling = objective.gram, objective.scaling
        is_other = ~is_level & (scaling.scale > 0)
        is_other[0] = True
        self._levels, self._rest = np.flatnonzero(is_level), np.flatnonzero(is_other)
        self._scaling, scale = scaling.on(self._rest), scaling.scale[self._levels]
        self._means = scaling.shift[self._levels] * scale
        self._squares = gram.diagonal()[self._levels] * scale**2
        self._block = objective.rows(self._rest, 0)
        between = gram[self._levels][:, self._rest].multiply(scale[:, None]).tocsr()
        between.sort_indices()
        self._between, self._across = between, between.T.tocsr()
        self._by_level = vectors.compressed(between)
        rest = w[self._rest]
        rest[0] -= self._means @ w[self._levels]
        self._trail, self._damping = Trail(np.inf, rest[None]), Damping()
        self._active: ActiveSet | None = None

    def solve_least_squares(
        self, slope: Floats, size: float, penalty: ElasticNet, limits: Limits
    ) -> tuple[Floats, Integers]:
        """As `ActiveSet` does."""
        alphas, spread = np.ravel(penalty.alpha), self._scaling.spread
        W, steps = np.zeros((len(alphas), len(slope))), np.zeros(len(alphas), np.intp)
        on_rest, factors = penalty.on(self._rest), penalty.factors[self._levels]
        pull = -(slope[self._levels] + self._means * slope[0])
        for i, alpha in enumerate(alphas.tolist()):
            l1 = penalty.l1_ratio * alpha
            strengths = _Strengths(
                on_rest.at(alpha), l1 * factors, self._squares + (alpha - l1) * factors
            )
            slack = min(limits.tol, limits.violation) * 0.2 * strengths.rest.l1[0]
            slack += (ROUNDING / 2 * size) * spread + 1e-300
            start = self._trail.guess_for(strengths.rest)[0]
            model = strengths.model(start, pull - self._between @ self._scaling.raw(start))
            model, steps[i] = self._minimise(model, slope[self._rest], strengths, slack, limits)
            self._trail.add(alpha, model.rest[None])
            W[i, self._rest], W[i, self._levels] = model.rest, model.levels
            W[i, 0] += self._means @ model.levels
        return W, steps

    def _minimise(
        self, model: _Model, slope: Floats, strengths: _Strengths, slack: Floats, limits: Limits
    ) -> tuple[_Model, int]:
        penalty, scaling, last, idle = strengths.rest, self._scaling, math.inf, 0
        is_fresh = False
        for steps in range(limits.max_iter):
            parallel.stop_if_cancelled()
            gradient = slope + self._block @ model.rest
            gradient += scaling.scaled_sums(self._across @ model.levels)
            error = float((np.abs(penalty.least_subgradient(model.rest, gradient)) / slack).max())
            # Near rounding error, steps stop helping.
            idle += is_fresh and last <= error < 1000
            if error <= 1 or idle == 3:
                return model, steps
            if is_fresh := self._active is None or error > _RATE * last:
                self._active = ActiveSet(
                    self._hessian(model, strengths), model.rest, scaling.spread
                )
            assert self._active is not None
            self._active.minimise(
                model.rest, gradient, penalty.l1[0], penalty.l2[0], slack / 2, 100
            )
            found = self._descend(model, gradient, self._active.w, strengths)
            if found is None and is_fresh:
                return model, steps
            model, last = found or model, error
        return model, limits.max_iter

    def _hessian(self, model: _Model, strengths: _Strengths) -> Floats:
        """At a damping of one, that of a quadratic which lies above the objective."""
        moving = np.flatnonzero(model.levels)
        kept = self._damping.value * model.held[moving] / model.pull[moving]
        weights = (1 - _KEPT) * (1 - kept) / strengths.curvature[moving]
        taken = sparse_grams.narrow_gram(
            vectors.some(self._by_level, moving), weights, len(self._rest)
        )
        return self._block - self._scaling.scaled_gram(taken, taken[0].copy(), taken[0, 0])

    def _descend(
        self, model: _Model, gradient: Floats, target: Floats, strengths: _Strengths
    ) -> _Model | None:
        """The objective's change is summed from small terms, so that rounding cannot hide it."""
        move, l1, l2 = target - model.rest, strengths.rest.l1[0], strengths.rest.l2[0]
        drop = self._between @ self._scaling.raw(move)
        rate = (gradient + l2 * model.rest) @ move
        bend = move @ (self._block @ move + l2 * move)

        def probe(length: float) -> Point[_Model]:
            new = strengths.model(target - (1 - length) * move, model.pull - length * drop)
            change = new.levels - model.levels
            value = length * (rate + length * bend / 2) - change**2 @ strengths.curvature / 2
            value += model.levels @ (new.held - model.held)
            value += l1 @ (np.abs(new.rest) - np.abs(model.rest))
            # A coefficient at zero has the sign that it leaves with, or came with.
            signs = np.sign(np.where(new.rest != 0, new.rest, target + model.rest))
            return Point(new, value, rate + length * bend + change @ drop + l1 @ (signs * move))

        signs = np.sign(np.where(model.rest != 0, model.rest, target))
        start = Point(model, 0.0, rate + l1 @ (signs * move))
        return self._damping.descend(start, probe, 1e-15 * (l1 @ np.abs(model.rest)))
