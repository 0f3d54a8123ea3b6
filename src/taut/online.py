"""`partial_fit`: one epoch of SGD on each batch of rows, from where the last one ended."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from taut import engine
from taut.arrays import EVERY, Floats
from taut.checks import refuse
from taut.errors import InputError
from taut.fitting import assembled
from taut.methods import SGD
from taut.model import Model
from taut.objectives.rows import RowObjective
from taut.objectives.scaling import Scaling
from taut.parameters import Parameters, Task
from taut.problem import Problem
from taut.records import Fit, Result, Stream
from taut.scaled_penalty import penalty_for
from taut.scanned import as_scanned
from taut.selection.sampling import training_sample
from taut.settings import Settings
from taut.solvers.first_order import epochs
from taut.solvers.first_order.judge import mean_loss
from taut.solvers.first_order.rows import Rows
from taut.solvers.first_order.steppers import Averaged, Textbook
from taut.solvers.first_order.stochastic_path import plan_for, too_long
from taut.training import Given, prepare, require_start
from taut.widening import widened_fit

# One batch may be unlucky, so only a loss this many times the usual is divergence.
_DIVERGED = 1000


def partial_fit(
    task: Task,
    parameters: Parameters,
    earlier: Model | None,
    X: Any,
    y: Any,
    classes: Any,
    sample_weight: Any,
    offset: Any,
) -> Model:
    """A new model. The `earlier` one is never changed, so a failure leaves it as it was."""
    settings, before = parameters.settings(task), earlier.fit if earlier else None
    if before:
        alpha = settings.alpha if isinstance(settings.alpha, float) else before.alpha
        settings = replace(settings, alpha=alpha, standardize=before.standardized)
        if settings.threshold is None and settings.loss == "huber":
            settings = replace(settings, threshold=before.thresholds)
        if len(settings.mixings) > 1:
            settings = replace(settings, l1_ratio=before.l1_ratio)
    elif settings.needs_choosing:
        refuse("l1_ratio for partial_fit", "one number", settings.l1_ratio)
    if as_scanned(X):
        raise InputError(
            "partial_fit takes one batch that is in memory. To stream files or a Dask collection, "
            "call fit with solver=taut.SGD()."
        )
    batch = prepare(task, settings, X, Given(y, sample_weight, offset), earlier, classes)
    targets, settings, features = batch.outputs.values, batch.settings, batch.columns.features
    if earlier and before and features and features.occupied is not None:
        assert earlier.columns.features is not None
        places = np.searchsorted(features.occupied, earlier.columns.features.positions())
        before = widened_fit(replace(before, path=None), places, features.size)
    require_start(settings, len(targets), batch.X.shape[1])
    weight = batch.X.shape[0] if batch.weights is None else batch.weights.sum()
    with engine.computing(settings):
        problem = Problem.of(batch.X, targets, batch.weights, settings, batch.derived, batch.offset)
        model = assembled(parameters, batch, _one_epoch(problem, float(weight), settings, before))
    if earlier is None:
        return model
    return replace(
        model, rows=earlier.rows + model.rows, left_out=earlier.left_out + model.left_out
    )


def _one_epoch(problem: Problem, weight: float, settings: Settings, before: Fit | None) -> Fit:
    started, method, data = time.perf_counter(), settings.method, problem.data
    assert isinstance(method, SGD)
    assert isinstance(settings.alpha, float)
    alone = problem.row_objective(data)
    stream, scaling = _pooled(problem, alone.scaling, weight, before)
    objective = RowObjective(alone.loss, data, scaling)
    rows = Rows(objective, method.batch_size, stream.touches / stream.rows)
    rows.heaviness = (weight / rows.count) / (stream.weight / stream.rows)
    (mixing,) = settings.mixings
    penalty = penalty_for(scaling, mixing, problem.per_column).at(np.array([settings.alpha]))
    units = _Units(problem, scaling)

    if before:
        stored = np.column_stack([before.intercept, before.coef])
        start = units.from_user(stored if stream.iterate is None else stream.iterate)
    else:
        # A batch may lack a class, and then has no finite intercept of its own.
        start = np.nan_to_num(objective.start, posinf=0, neginf=0) * (not scaling.is_literal)
        if method.start is not None:
            start[:, 1:] = method.start.reshape(len(start), -1) * units.per_scale[1:]
    start = penalty.feasible(start)
    calls = before.iterations if before else 0
    order = next(epochs.orders(data.weighted_rows, method.shuffle, [settings.seed, calls]))
    lane = np.zeros(1, np.intp)

    stepper: Textbook | Averaged
    if method.step:
        stepper = Textbook(rows, penalty, start, method.step)
        (w,) = stepper.epoch(order, lane)
        stream = replace(stream, iterate=None, lag=None, owed=None)
    else:
        plan = plan_for(rows, stream.rows)
        stepper = Averaged(rows, penalty, start, plan, can_share=method.shuffle)
        lag = None if stream.lag is None else units.from_user(stream.lag, is_change=True)
        # Thresholds from another alpha would hold its zeros for a long time.
        same_alpha = before and before.alpha == settings.alpha
        stepper.resume(stream.seen, lag, stream.owed if same_alpha else None)
        (w,) = stepper.epoch(order, lane)
        iterate, lag, owed = stepper.state()
        lag = units.to_user(lag, is_change=True)
        stream = replace(stream, iterate=units.to_user(iterate), lag=lag, owed=owed)

    loss, at_zero = mean_loss(objective, np.array([w, 0 * w]))
    usual = stream.usual_loss + (at_zero - stream.usual_loss) * weight / stream.weight
    if not before:
        usual = max(usual, float(mean_loss(objective, start)))
    is_wild = method.step and not loss <= _DIVERGED * max(usual, at_zero)
    if is_wild and (error := too_long(float(method.step or 0), rows, penalty)):
        raise error
    value = float(loss + penalty.value(w[None])[0])
    user = units.within(units.to_user(w), problem.per_column.bounds)
    passes = int(data.tally) + (before.result.passes if before else 0)
    return Fit(
        coef=np.ascontiguousarray(user[:, 1:]) + 0.0,
        intercept=user[:, 0].copy(),
        spread=scaling.deviations[1:],
        alpha=settings.alpha,
        iterations=calls + 1,
        standardized=problem.rule.standardized,
        dependent_columns=(),
        null_objective=float(np.nan_to_num(objective.null_value)),
        training_loss=float(loss),
        result=Result(False, None, value, stepper.name, passes, time.perf_counter() - started),
        path=None,
        curve=None,
        l1_ratio=mixing,
        thresholds=getattr(objective.loss, "thresholds", None),
        stream=replace(stream, seen=stream.seen + rows.count, usual_loss=float(usual)),
        sample=training_sample(problem, EVERY, scaling.raw(w)),
    )


def _pooled(
    problem: Problem, own: Scaling, weight: float, before: Fit | None
) -> tuple[Stream, Scaling]:
    """The columns' moments over every batch so far. A scale is fixed once its column has varied."""
    rule, data = problem.rule, problem.data
    count, origin = data.count, rule.origin
    touches = np.where(origin != 0, count, data.moments[2])
    mean, scale = own.shift[1:] + origin, own.scale[1:]
    if before is None:
        return Stream(weight, count, 0, touches, mean, scale), own

    # A model from another solver has left only its columns' spreads.
    known = rule.scales(before.spread)
    old = before.stream or Stream(weight, count, 1 << 16, touches, mean, known)
    share, apart = weight / (old.weight + weight), mean - old.mean
    variance = (1 - share) * (before.spread**2 + share * apart**2) + share * own.deviations[1:] ** 2
    mean, spread = old.mean + share * apart, np.sqrt(variance)
    scale = np.where(old.scale > 0, old.scale, rule.scales(spread))
    ones = own.scale[0]
    scaling = Scaling(
        np.append(0.0, mean - origin),
        np.append(ones, scale),
        np.append(ones, spread * scale),
        own.is_literal,
    )
    pooled = replace(old, weight=old.weight + weight, rows=old.rows + count, mean=mean, scale=scale)
    return replace(pooled, touches=old.touches + touches), scaling


class _Units:
    """Between a batch's scaled coefficients and the user's, which have the intercept first."""

    def __init__(self, problem: Problem, scaling: Scaling) -> None:
        self._scale, self._target_origin = scaling.scale, problem.target_origin
        self._centre = scaling.shift + np.append(0.0, problem.rule.origin)
        self.per_scale: Floats = 1 / np.where(self._scale > 0, self._scale, np.inf)

    def to_user(self, w: Floats, is_change: bool = False) -> Floats:
        user = w * self._scale
        user[:, 0] += self._target_origin * (not is_change) - user @ self._centre
        return user

    def within(self, user: Floats, bounds: Floats | None) -> Floats:
        """Past rounding, only a constant column can be outside. The intercept makes up for it."""
        if bounds is None:
            return user
        inside = np.clip(user[:, 1:], *bounds)
        # Without an intercept, its scale is zero.
        shift = (inside - user[:, 1:]) @ self._centre[1:] * self._scale[0]
        return np.column_stack([user[:, 0] - shift, inside])

    def from_user(self, user: Floats, is_change: bool = False) -> Floats:
        w = user.copy()
        w[:, 0] += user @ self._centre - self._target_origin * (not is_change)
        return w * self.per_scale
