"""The penalised minimum of a quadratic in which most columns never meet, as a category's levels.

Given the other coefficients, each level's is a soft threshold. That leaves a small problem in the
others, with a continuous gradient, whose Hessian is the Schur complement of the non-zero levels.
Like Huber's loss it has straight parts: wherever a column is a sum of such levels.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from taut import parallel
from taut.arrays import Floats, Selection
from taut.matrices import sparse_grams, vectors
from taut.matrices.levels import Arrow, others
from taut.matrices.sparse import Sparse
from taut.objectives.rows import RowObjective
from taut.objectives.scaling import Scaling
from taut.penalties import ElasticNet
from taut.solvers.active_set import ActiveSet
from taut.solvers.damping import Damping, Point
from taut.solvers.eigen import damped_factor

# Of each level's share of the Hessian, this much is kept, so that rounding leaves it definite.
_KEPT = 1e-10
# A Hessian is kept while each step leaves no more than this share of the error.
_RATE = 0.03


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
    """Damped Newton steps on the rest. The intercept stands in for centring the levels."""

    def __init__(self, arrow: Arrow, scaling: Scaling) -> None:
        self._levels = slice(arrow.levels.start, arrow.levels.stop)
        self._rest, own = others(arrow.levels, len(scaling.scale)), scaling.on(self._levels)
        self._scaling, self._means = scaling.on(self._rest), own.shift * own.scale
        # A level's rows may all lie where the loss does not curve.
        self._squares = np.maximum(arrow.squares * own.scale**2, 1e-9 * own.spread**2)
        self._squares += own.scale == 0
        self._block, between = self._scaled(arrow.block.copy()), arrow.between
        values = between.data * np.repeat(own.scale, np.diff(between.indptr))
        self._between = sparse.csr_array((values, between.indices, between.indptr), between.shape)
        self._across, self._by_level = self._between.T, vectors.compressed(self._between)
        self._damping = Damping()
        self._active: ActiveSet | None = None

    def minimise(
        self,
        base: Floats,
        gradient: Floats,
        start: Floats,
        penalty: ElasticNet,
        slack: Floats,
        most_steps: int,
    ) -> tuple[Floats, int]:
        """The quadratic has this `gradient` at `base`. `slack` is the violation that may stay."""
        own, origin, first = self._levels, self._on_rest(base), self._on_rest(start)
        curvature = self._squares + penalty.l2[0, own]
        strengths = _Strengths(penalty.on(self._rest), penalty.l1[0, own], curvature)
        pull = self._squares * base[own] - gradient[own] - self._means * gradient[0]
        if not np.array_equal(first, origin):
            pull -= self._between @ self._scaling.raw(first - origin)

        def gradient_at(model: _Model) -> Floats:
            through_levels = self._scaling.scaled_sums(self._across @ (model.levels - base[own]))
            return gradient[self._rest] + self._block @ (model.rest - origin) + through_levels

        model, steps = self._settled(
            strengths.model(first, pull),
            gradient_at,
            strengths,
            slack[self._rest] + 1e-300,
            most_steps,
        )
        return self._joined(model.rest, model.levels), steps

    def ridge_solver(self, l2: Floats) -> Callable[[Floats], Floats]:
        """What multiplies by the inverse of the Hessian plus this diagonal."""
        own, scaling = self._levels, self._scaling
        inverse = 1 / (self._squares + l2[own])
        ridge = l2[self._rest] + (scaling.scale == 0)
        lift = np.maximum(self._block.diagonal(), 1e-6 * scaling.spread**2)
        upper = damped_factor(self._schur(slice(None), inverse), ridge, lift)

        def solve(right: Floats) -> Floats:
            levels = (right[own] + self._means * right[0]) * inverse
            left = right[self._rest] - scaling.scaled_sums(self._across @ levels)
            rest = lapack.dpotrs(upper, left)[0]
            return self._joined(rest, levels - inverse * (self._between @ scaling.raw(rest)))

        return solve

    def _joined(self, rest: Floats, levels: Floats) -> Floats:
        w = np.empty(len(rest) + len(levels))
        w[self._rest], w[self._levels] = rest, levels
        w[0] += self._means @ levels
        return w

    def _on_rest(self, w: Floats) -> Floats:
        rest = w[self._rest]
        rest[0] -= self._means @ w[self._levels]
        return rest

    def _scaled(self, gram: Floats) -> Floats:
        return self._scaling.scaled_gram(gram, gram[0].copy(), gram[0, 0])

    def _settled(
        self,
        model: _Model,
        gradient_at: Callable[[_Model], Floats],
        strengths: _Strengths,
        slack: Floats,
        most_steps: int,
    ) -> tuple[_Model, int]:
        penalty, last, idle, is_fresh = strengths.rest, math.inf, 0, False
        for steps in range(most_steps):
            parallel.stop_if_cancelled()
            gradient = gradient_at(model)
            error = float((np.abs(penalty.least_subgradient(model.rest, gradient)) / slack).max())
            # Near rounding error, steps stop helping.
            idle += is_fresh and last <= error < 1000
            if error <= 1 or idle == 3:
                return model, steps
            if is_fresh := self._active is None or error > _RATE * last:
                hessian = self._hessian(model, strengths)
                self._active = ActiveSet(hessian, model.rest, self._scaling.spread)
            assert self._active is not None
            self._active.minimise(
                model.rest, gradient, penalty.l1[0], penalty.l2[0], slack / 2, 100
            )
            found = self._descend(model, gradient, self._active.w, strengths)
            if found is None and is_fresh:
                return model, steps
            model, last = found or model, error
        return model, most_steps

    def _hessian(self, model: _Model, strengths: _Strengths) -> Floats:
        """At a damping of one, that of a quadratic which lies above the objective."""
        moving = np.flatnonzero(model.levels)
        damping = self._damping.value * model.held[moving] / model.pull[moving]
        return self._schur(moving, (1 - damping) / strengths.curvature[moving])

    def _schur(self, levels: Selection, weights: Floats) -> Floats:
        rows = vectors.some(self._by_level, levels)
        taken = sparse_grams.narrow_gram(rows, (1 - _KEPT) * weights, len(self._rest))
        return self._block - self._scaled(taken)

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


def eliminating(objective: RowObjective, curvatures: Floats) -> Elimination:
    """For the Hessian of sparse rows in memory, with these weighted `curvatures`."""
    data = objective.data
    assert isinstance(data.matrix, Sparse)
    data.tally.passes.append(1.0)
    return Elimination(data.matrix.arrow(curvatures), objective.scaling)
