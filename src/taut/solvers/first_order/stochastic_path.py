"""`taut.SGD` as a path solver: several alphas are trained in the same passes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from taut.arrays import Floats, Integers
from taut.errors import InputError
from taut.matrices.base import cut
from taut.methods import SGD
from taut.objectives.base import Evaluation
from taut.objectives.rows import RowObjective
from taut.penalties import ElasticNet
from taut.solvers.base import Limits, Solutions
from taut.solvers.first_order import epochs, pools
from taut.solvers.first_order.judge import Judge, mean_loss, on_a_sample
from taut.solvers.first_order.paths import FirstOrderPath
from taut.solvers.first_order.rates import QUIET_TURNOVER, TURNOVER, Plan
from taut.solvers.first_order.readings import Reading, Run, Stopping, diverged
from taut.solvers.first_order.rows import Rows
from taut.solvers.first_order.steppers import Averaged, Textbook, VarianceReduced

_PATIENCE = 5
# Variance reduction halves its steps after a harmful epoch, and very heavy rows need many halvings.
_HALVINGS = 20
_TRIAL_BATCH = 128
# Past the first number of rows, even the final objective is measured on a sample of the second.
_MEASURED_WHOLE, _FINAL_SAMPLE = 250_000, 50_000
_NO_GRADIENT = np.empty(0)


@dataclass(kw_only=True)
class StochasticPath(FirstOrderPath[RowObjective]):
    """`held_out` gives models' losses on the rows that early stopping watches."""

    method: SGD
    seed: int
    held_out: Callable[[Floats], Floats] | None = None

    def solve(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        self.is_on_grid |= len(alphas) > 1
        # A lane holds a few models; certifying holds a dozen more.
        copies = 20 if self._certifies else 5
        at_once = max(int(2 * self.memory // (copies * self.start.nbytes)), 1)
        for span in cut(len(alphas), -(-len(alphas) // at_once)):
            yield from self._train(alphas[span], limits)

    @property
    def _certifies(self) -> bool:
        return not (self.method.epochs or self.held_out)

    @cached_property
    def _sample(self) -> RowObjective:
        """A lone epoch's model is final, and would be measured on all rows next."""
        is_final = self.method.epochs == 1 and not self.method.step
        if is_final and self.objective.data.count <= _MEASURED_WHOLE:
            return self.objective
        return on_a_sample(self.objective)

    def _train(self, alphas: Floats, limits: Limits) -> Iterator[Solutions]:
        objective, method, penalty = self.objective, self.method, self.penalty.at(alphas)
        rows = Rows(objective, method.batch_size)
        stepper: Textbook | Averaged
        if method.step:
            steps, l2 = np.full(len(alphas), method.step), (1 - penalty.l1_ratio) * alphas
            if self.is_on_grid:
                steps /= np.maximum(steps * l2, 1)
            stepper = Textbook(rows, penalty, self.start, steps)
        else:
            kind = VarianceReduced if self._certifies else Averaged
            plan = plan_for(rows, rows.count, QUIET_TURNOVER if self._certifies else TURNOVER)
            stepper = kind(rows, penalty, self.start, plan, can_share=method.shuffle)
        self.name = stepper.name

        least_gain, patience = limits.tol / 100, _PATIENCE
        if isinstance(stepper, VarianceReduced):
            least_gain, patience = limits.tol / 1e6, _HALVINGS
        # An epoch of few rows is few steps.
        patience = max(patience, min(2000 * rows.batch_size // rows.count, 50))
        stopping = Stopping(
            method.epochs, limits.max_iter, patience, least_gain * objective.null_value
        )
        runs = [self._run(stopping, self.penalty.at(alpha), rows) for alpha in alphas]
        judge = Judge(objective, limits, self.memory) if self._certifies else None
        read = partial(self._certified, judge, alphas) if judge else partial(self._rough, alphas)
        order = pools.orders(objective.data, method.shuffle, self.seed)
        epochs.train(stepper, order, read, runs)
        if judge and not method.step:
            self.start = runs[-1].kept.at.w
        solved = [self._solutions(a, run, judge) for a, run in zip(alphas, runs, strict=True)]
        yield from solved if judge else self._on_all_rows(solved)

    def _run(self, stopping: Stopping, penalty: ElasticNet, rows: Rows) -> Run:
        if not self.method.step:
            return Run(stopping)
        first = float(mean_loss(self._sample, self.start) + penalty.value(self.start))
        # A stable step leaves noise of about the size of the loss itself.
        ceiling = 3 * max(first, self.objective.null_value)
        if self.is_on_grid:
            penalty = penalty.at(0.0)
        return Run(stopping, ceiling, partial(too_long, self.method.step, rows, penalty))

    def _certified(self, judge: Judge, alphas: Floats, W: Floats, lanes: Integers) -> list[Reading]:
        at = self.objective.evaluate(W)
        each = (Evaluation(*(field[i] for field in at[:4])) for i in range(len(W)))
        return [judge(one, self.penalty.at(a)) for one, a in zip(each, alphas[lanes], strict=True)]

    def _rough(self, alphas: Floats, W: Floats, lanes: Integers) -> list[Reading]:
        losses, penalties = mean_loss(self._sample, W), self.penalty.at(alphas[lanes]).value(W)
        scores = self.held_out(W).tolist() if self.held_out else [None] * len(W)
        return [
            Reading(Evaluation(w, loss, _NO_GRADIENT, loss), loss + penalty, held_out=score)
            for w, loss, penalty, score in zip(W, losses, penalties, scores, strict=True)
        ]

    def _on_all_rows(self, solved: Sequence[Solutions]) -> Iterator[Solutions]:
        """The kept models' losses were a small sample's. The history is rescaled to match."""
        if self._sample.data.matrix is self.objective.data.matrix:
            yield from solved
            return
        larger = self.objective
        if larger.data.count > _MEASURED_WHOLE and not larger.data.is_sharded:
            larger = on_a_sample(larger, _FINAL_SAMPLE)
        losses = mean_loss(larger, np.concatenate([one.w for one in solved]))
        for one, loss in zip(solved, losses[:, None], strict=True):
            yield (true := one._replace(loss=loss, objective=one.objective - one.loss + loss))
        assert self.history is not None
        factor = true.objective[0] / one.objective[0] if one.objective[0] else 1.0
        self.history = replace(self.history, objective=self.history.objective * factor)


def plan_for(rows: Rows, count: int, turnover: float = TURNOVER) -> Plan:
    """`count` is the number of rows that the columns' moments stand for."""
    squares = np.square(rows.leftover)
    squares += np.square(rows.objective.scaling.spread)
    plan = Plan(rows.objective.curvature, squares, rows.shares, count / turnover)
    if rows.batch_size > 1:
        # A batch's rows all step from one model, so along any direction they share, steps add up.
        reach = plan.curvature * rows.overlaps(plan.rates, _TRIAL_BATCH)
        damped = 1 / np.sqrt(np.maximum(reach.diagonal(), 1))
        shared = np.linalg.eigvalsh(reach * np.outer(damped, damped))[-1]
        own = float(np.minimum(reach.diagonal(), 1).mean())
        together = own + max(shared - own, 0) * (rows.batch_size - 1) / max(len(reach) - 1, 1)
        plan.top_pace = 1 / max(together, 1.0)
    return plan


def too_long(step: float, rows: Rows, penalty: ElasticNet) -> InputError | None:
    """At `safe`, no row's step overshoots. A step no longer than that did not diverge.

    The one suggested is shorter still, as steps that long leave much noise.
    """
    safe = 1 / (rows.objective.curvature * rows.longest() + float(penalty.l2.max()))
    return diverged(step, safe / 10) if step > safe else None
