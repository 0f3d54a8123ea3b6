"""No penalty: Newton's method with the minimum-norm step, which copes with dependent columns."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import cho_solve, lapack

from taut import parallel
from taut.arrays import Floats, Integers
from taut.errors import InputError
from taut.losses import Loss, RowHessian
from taut.objectives.base import Evaluation, Hessian
from taut.objectives.data import Data
from taut.objectives.quadratic import Quadratic
from taut.objectives.rows import DataHessian, RowObjective
from taut.penalties import ElasticNet
from taut.shards.values import gathered
from taut.solvers.base import Limits, Solutions
from taut.solvers.certificate import ROUNDING, blur_of, magnitude
from taut.solvers.damping import Damping, Point
from taut.solvers.smooth_path import NewtonPath
from taut.solvers.smooth_steps import conjugate_gradients
from taut.solvers.spectral import RowSpectrum

# Eigenvalues of a correlation matrix: below the first, a Gram matrix has too few digits of one;
# below the second, so has X itself, and the columns are dependent.
_BLURRED, _DEPENDENT = 1e-9, 1e-25
# Up to this condition number of the Hessian, the normal equations keep ten digits by themselves.
SAFE_CONDITION = 1e6


def can_factor(order: int, other_side: int, memory: float) -> bool:
    """Whether to factorise a Gram matrix: only that is exact, so it gets extra memory."""
    return order <= 500 or (order <= other_side and 40 * order**2 <= max(memory, 7e8))


class PseudoInverse:
    """Of a Hessian, on `coupled` outputs at a time. `null` spans what it cannot see.

    `condition` is the condition number of what it can see, with columns of one length.
    """

    def __init__(
        self,
        objective: RowObjective,
        hessian: Hessian,
        coupled: int,
        summed: Hessian | None = None,
        earlier: PseudoInverse | None = None,
    ) -> None:
        """What an `earlier` Hessian of the same rows could not see, this one is unlikely to."""
        self._objective, self._hessian, self._coupled = objective, hessian, coupled
        self._live = objective.scaling.live(coupled)
        self._units = np.tile(objective.scaling.spread, coupled)[self._live]
        self.block = (summed or hessian).block(self._live)
        block = self.block / np.outer(self._units, self._units)
        # Softmax is blind to adding the same to every class; curvature there keeps sums at zero.
        is_blind = coupled > 1 and objective.loss.exclusive
        self._pinning = block.diagonal().max(initial=0) * is_blind / coupled
        block += np.kron(np.full((coupled, coupled), self._pinning), np.eye(len(block) // coupled))
        self.null: Floats = np.empty((len(block), 0))
        self._root: Floats | None = None
        self._unseen = self.null
        if earlier and earlier.null.size and self._is_blind_as(earlier, block):
            return
        if not self._factorise(block):
            self._decompose(block)

    def _factorise(self, block: Floats) -> bool:
        """False if a Cholesky factor would have too few digits."""
        upper, failed = lapack.dpotrf(block)
        reciprocal = 0.0 if failed else 1.0
        if len(block) and not failed:
            reciprocal = lapack.dpocon(upper, np.abs(block).sum(axis=0).max())[0]
        if reciprocal > _BLURRED:
            self._upper, self.condition = upper, 1 / reciprocal
        return bool(reciprocal > _BLURRED)

    def _is_blind_as(self, earlier: PseudoInverse, block: Floats) -> bool:
        """If so, curvature along its null space leaves a Hessian that has a factor."""
        null, unit = earlier.null, block.diagonal().max()
        if null.shape[1] > len(block) / 8 or np.vdot(null, self._times(null)) > 1e-18 * unit:
            return False
        if not self._factorise(block + unit * null @ null.T):
            return False
        self.null, self._unseen = null, earlier._unseen
        return True

    def _decompose(self, block: Floats) -> None:
        """Measure the weak directions again, by products with the rows, which square nothing."""
        values, vectors = parallel.factorise(np.linalg.eigh, block)
        clear = values > _BLURRED * values[-1]
        root, weak = vectors[:, clear] / np.sqrt(values[clear]), vectors[:, ~clear]
        for _ in range(2):
            weak -= root @ (root.T @ self._times(weak))
        small, turns = np.linalg.eigh(weak.T @ self._times(weak))
        real = small > max(_DEPENDENT * values[-1], 1e-15 * small.max(initial=0))
        self.condition = values[-1] / np.append(values[clear], small[real]).min(initial=np.inf)
        weak = weak @ turns
        self._root = np.hstack([root, weak[:, real] / np.sqrt(small[real])])
        self.null = weak[:, ~real]
        # Rounding error here would be magnified wherever the columns' units differ widely.
        self.null[np.linalg.norm(self.null, axis=1) < 1e-9] = 0
        self._unseen = np.linalg.qr(self.null / self._units[:, None])[0]

    def _times(self, directions: Floats) -> Floats:
        images = np.empty_like(directions)
        for start in range(0, directions.shape[1], 16):
            some = directions[:, start : start + 16].T
            stack = np.zeros((len(some), self._coupled * self._objective.start.shape[1]))
            stack[:, self._live] = some / self._units
            image = self._hessian.times(stack.reshape(len(some), self._coupled, -1))
            pinned = np.tile(some.reshape(len(some), self._coupled, -1).sum(axis=1), self._coupled)
            image = image.reshape(len(some), -1)[:, self._live] / self._units
            images[:, start : start + 16] = (image + self._pinning * pinned).T
        return images

    def solve(self, gradient: Floats) -> Floats:
        flat = gradient.reshape(len(gradient) // self._coupled, -1)
        right, move = (flat[:, self._live] / self._units).T, np.zeros_like(flat)
        if self._root is not None:
            solved = self._root @ (self._root.T @ right)
        else:
            solved = cho_solve((self._upper, False), right) if len(right) else right
        solved = solved / self._units[:, None]
        move[:, self._live] = (solved - self._unseen @ (self._unseen.T @ solved)).T
        return move.reshape(gradient.shape)

    @property
    def dependent_columns(self) -> Integers:
        involved = self._live[np.linalg.norm(self.null, axis=1) > 1e-6]
        columns: Integers = np.unique(involved % self._objective.start.shape[1])
        return columns[columns > 0] - 1


class Unpenalised:
    """The gap is estimated by the Newton decrement, `g' H^+ g / 2`.

    Where neither the columns' nor the rows' Gram matrix fits, steps are by conjugate gradients.
    Without a preconditioner these stay in the span of the rows, and so reach the minimum norm too.
    But they are blind to columns in small units, so the last word goes to preconditioned ones.
    """

    def __init__(
        self, objective: RowObjective, memory: float, summed: Quadratic | None = None
    ) -> None:
        """`summed` is the same objective from its Gram matrix, which spares two passes."""
        self.objective, self.summed, self._memory = objective, summed, memory
        self._coupled = 1 if objective.quadratic else len(objective.start)
        self._w = objective.start
        self._inverse: PseudoInverse | None = None
        self._damping = Damping()
        # The predictions of the last Hessian. While they move by under 1%, so do its weights.
        self._factored_at: Floats | float = np.inf
        self._is_current = objective.quadratic
        size, rows = len(objective.scaling.live(self._coupled)), objective.data.count
        self._factored = bool(summed) or can_factor(size, self._coupled * rows, memory)
        self._dual = objective.quadratic and not self._factored and can_factor(rows, size, memory)
        self._dual &= not objective.data.is_sharded
        method = "normal equations" if self._factored else "conjugate gradients"
        self.name = RowSpectrum.name if self._dual else method
        if not objective.quadratic:
            self.name = "Newton, cholesky" if self._factored else "Newton, conjugate gradients"

    @property
    def dependent_columns(self) -> tuple[int, ...]:
        return tuple(self._inverse.dependent_columns.tolist()) if self._inverse else ()

    @property
    def condition(self) -> float:
        """Of the last Hessian, leaving out dependent directions; infinite if none was factored."""
        return float(self._inverse.condition) if self._inverse else np.inf

    @property
    def last_hessian(self) -> Floats | None:
        """On the live columns, if it is that of every output at the solution, to six digits."""
        return self._inverse.block if self._inverse and self._is_current else None

    def restart(self, alpha: float, w: Floats) -> None:
        self._w = w

    def release(self, keep: float) -> None:
        """There is one alpha, and so no pause in which to free anything."""

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        objective, scaling = self.objective, self.objective.scaling
        if self._dual and self._w is objective.start:
            self._w = RowSpectrum(objective).propose(alphas)[0]
        if self.summed and self._w is objective.start:
            self._w = self.summed.start - self._newton_step(self.summed.at_start)
        if self.summed and objective.data.is_sharded and self.condition <= SAFE_CONDITION:
            # Another pass would only confirm the Gram matrix's digits, unless the loss cancels.
            at = self.summed.evaluate(self._w)
            if at.value * SAFE_CONDITION > self.summed.null_value:
                gap = max(float(np.vdot(at.gradient, self._newton_step(at))) / 2, 0.0)
                yield Solutions.single(0.0, at.w, at.value, at.value, gap, True, 0)
                return
        at = self._first_model(limits)
        # With a factor, more digits cost a step or two, and they tell separable classes apart.
        goal = (0.0 if self._factored else limits.tol / 1000) * objective.null_value
        gap, steps = np.inf, 0
        # Between columns of one size, the preconditioner would change nothing.
        spreads = scaling.spread[1:][scaling.scale[1:] > 0]
        alike = spreads.max(initial=0) <= (1 + 1e-9) * spreads.min(initial=np.inf)
        preconditioned = bool(self._factored or alike)
        while True:
            move = -self._newton_step(at._replace(damping=self._damping.value), preconditioned)
            gap, previous = max(-float(np.vdot(at.gradient, move)) / 2, 0.0), gap
            size = float(magnitude(at.w, scaling, objective.null_value))
            resting = np.abs(move * scaling.spread).max() <= ROUNDING * size
            blur = blur_of(size, objective)
            blurred = previous / 2 < gap <= blur / 10
            drifting = self._refuse_if_separable(at, move, gap)
            done = resting or blurred or (gap <= goal and not drifting) or steps == limits.max_iter
            trial = None if done else self._descend(at, move, gap, blur)
            if trial is not None:
                at, steps = trial, steps + 1
            elif preconditioned:
                break
            else:
                preconditioned, gap = True, np.inf
        self._w = at.w
        if len(at.w) == 1 and not (objective.quadratic or objective.has_straights):
            assert at.eta is not None
            self._is_current = self._factored and np.abs(at.eta - self._factored_at).max() < 1e-6
        converged = resting or gap <= max(limits.tol / 100 * objective.null_value, 1e-24 * size**2)
        gap = min(gap, float(at.value))
        yield Solutions.single(0.0, at.w, at.value, at.value, gap, converged, steps)

    def _first_model(self, limits: Limits) -> Evaluation:
        """Where Hessians are dear, a faint ridge comes close on a few rough ones."""
        objective, size = self.objective, self._coupled * self.objective.start.shape[1]
        is_dear = objective.block_cost(size) > max(2 * objective.evaluation_cost, 5e6)
        is_plain = self._factored and self._coupled == 1 and not objective.quadratic
        if self._w is objective.start and is_plain and is_dear and not objective.has_straights:
            factors = np.append(0, objective.scaling.spread[1:] ** 2) * objective.curvature
            rough = NewtonPath(objective, ElasticNet(1.0, 0.0, factors), self._memory)
            # So close that the one exact Hessian also serves for the standard errors.
            (near,) = rough.solve(np.array([1e-9]), Limits(1e-7, min(limits.max_iter, 25)))
            at = objective.evaluate(near.w[0])
            self._newton_step(at)
            # It may have strayed along what the rows cannot see, which no later step would undo.
            if near.converged[0] and not self.dependent_columns:
                return at
        return objective.evaluate(self._w)

    def decrement(self, at: Evaluation) -> float:
        """The estimated gap of a model from elsewhere."""
        move = -self._newton_step(at)
        gap = max(-float(np.vdot(at.gradient, move)) / 2, 0.0)
        self._refuse_if_separable(at, move, gap)
        return min(gap, float(at.value))

    def _newton_step(self, at: Evaluation, preconditioned: bool = True) -> Floats:
        objective = self.objective
        if not self._factored:
            scales = objective.scaling.per_spread**2
            if not preconditioned:
                # The intercept is outside the norm, so it alone may be put on the columns' scale.
                scales = np.ones_like(scales)
                scales[0] = (objective.scaling.spread[1:] ** 2).max()
            noise = ROUNDING * magnitude(at.w, objective.scaling, objective.null_value)
            if np.abs(at.gradient * objective.scaling.per_spread).max() <= noise:
                return np.zeros_like(at.w)
            reduction = 1e-5 if objective.quadratic else 1e-2
            return conjugate_gradients(objective.hessian(at).times, at.gradient, scales, reduction)
        if not objective.quadratic:
            assert at.eta is not None
            if objective.has_straights or not np.abs(at.eta - self._factored_at).max() < 0.01:
                self._inverse = PseudoInverse(
                    objective, objective.hessian(at), self._coupled, earlier=self._inverse
                )
                self._factored_at = at.eta
            assert self._inverse is not None
        elif self._inverse is None:
            one = objective.output(0)
            hessian = DataHessian(one, RowHessian(one.data.weights[None]))
            self._inverse = PseudoInverse(one, hessian, 1, self.summed)
        return self._inverse.solve(at.gradient)

    def _descend(self, at: Evaluation, move: Floats, gap: float, blur: float) -> Evaluation | None:
        def probe(length: float) -> Point[Evaluation]:
            trial = self.objective.evaluate(at.w + length * move)
            return Point(trial, float(trial.value), float(np.vdot(trial.gradient, move)))

        if self.objective.has_straights:
            return self._damping.descend(Point(at, float(at.value), -2 * gap), probe, blur)
        for length in 0.5 ** np.arange(40):
            trial = probe(length)
            if trial.value <= at.value - 1e-4 * length * gap + blur:
                return trial.model
        return None

    def _refuse_if_separable(self, at: Evaluation, move: Floats, gap: float) -> bool:
        """A direction that helps some rows and hurts none proves that there is no optimum.

        If every row can be got right, the model itself becomes one. If only some can, the Newton
        step does: it stays long while the gain from it vanishes. Returns whether the step is
        like that but proves nothing yet, as an inexact one may not.
        """
        objective, data = self.objective, self.objective.data
        assert at.eta is not None
        if not objective.may_diverge:
            return False
        directions = [at.eta if data.offset is None else at.eta - data.offset]
        if gap < 1e-6 * objective.null_value and self._may_shift_a_margin(move):
            directions.append(data.predictions(objective.raw(move)))
        for eta in directions:
            least, most = margin_range(objective.loss, data, eta)
            if most > 0.1 and least >= -1e-9 * min(most, 10):
                raise InputError(objective.loss.unbounded)
        return len(directions) > 1 and most > 0.1

    def _may_shift_a_margin(self, move: Floats) -> bool:
        """By 0.1. No entry is above its column's spread over the root of its row's weight."""
        data, effects = self.objective.data, np.abs(move * self.objective.scaling.spread).sum()
        return data.is_sharded or not effects < 0.1 * np.sqrt(
            data.weights[data.weighted_rows].min()
        )


def margin_range(loss: Loss, data: Data, eta: Floats) -> tuple[float, float]:
    """Over the rows with weight."""
    ends = np.array(gathered(_margin_range, loss, data.targets, eta, data.weights))
    return float(ends.min()), float(ends.max())


def _margin_range(loss: Loss, y: Floats, eta: Floats, weights: Floats) -> tuple[float, float]:
    margins = loss.margins(y, eta)
    assert margins is not None
    margins = margins[:, weights > 0]
    return margins.min(), margins.max()
