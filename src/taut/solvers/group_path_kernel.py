"""A group lasso's path, by block coordinate descent in one compiled loop.

A sweep reads each column once, and gains as much as several products of conjugate gradients.
Anderson's extrapolation over the last few sweeps makes up for its creeping.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats, Integers
from taut.compiled import call_on_run, inlined, kernel
from taut.losses import series  # noqa: F401  It compiles the elementary functions.
from taut.losses.elementary import exp
from taut.losses.loops import Run
from taut.solvers.factor_kernel import dot
from taut.solvers.group_kernel import Groups, add_products, length_of, members_of, move_group, sweep

MEMORY = 6
# Columns that share a factor make sweeps in a fixed order creep. After so many, each is shuffled.
_IN_ORDER = 8
PAUSED = -1
# In `Rows.doubles`: eta and the weighted slopes at the last gradient, the same now, and a spare.
ETA_THEN, SLOPES_THEN, ETA, SLOPES, SPARE = range(5)
# In `Rows.singles`: `moved`, the part of it that a parabola would not give, one over the curvature,
# a trial, and the parabola's part after the last few sweeps.
MOVED, BENT, EASE, TRIAL, IMAGES = range(5)
# In `Work.state`: a shortfall over what the sweep before it removed. Then where a call has got to:
# the model, its steps and sweeps, this step's sweeps, the groups in play, and sweeps until a pause.
LAG, MODEL, STEP, SWEEPS, TURN, PLAYING, LEFT, STATES = range(8)
# A model's goals are the gap, the violation over alpha, and the size of the least subgradient.
# `SIZE` is that of a gradient which would about meet them, and `MIX` extrapolates the model.
ALPHA, GAP, VIOLATION, ERROR, SIZE, DISTANCE, PEARSON, MIX = range(8)


class Rows(NamedTuple):
    """Each output's, padded alike and end to end. If `exclusive`, the loss is softmax."""

    run: Run
    is_quadratic: bool
    exclusive: bool
    doubles: Floats
    singles: NDArray[np.float32]


class Work(NamedTuple):
    """The last few sweeps' `models`, their `changes`, and the products of those; and scratch."""

    models: Floats
    changes: Floats
    products: Floats
    system: Floats
    trial: Floats
    playing: Integers
    state: Floats

    @classmethod
    def of(cls, size: int, state: Floats) -> Work:
        models, changes = np.zeros((2, MEMORY, size))
        products, system = np.zeros((MEMORY, MEMORY)), np.zeros((MEMORY + 1, MEMORY))
        return cls(
            models, changes, products, system, np.zeros(size), np.zeros(size, np.intp), state
        )


@kernel
def slopes_at(rows: Rows, eta: Floats, out: Floats, length: int) -> None:
    """Weighted. Each output has `length` rows."""
    run, top, total = rows.run, rows.doubles[SPARE, :length], rows.doubles[SPARE, length:]
    if not rows.exclusive:
        call_on_run(run.loop, run.parameter, run.y, run.weights, eta, out, out[:0])
        return
    for i in range(length):
        top[i], total[i] = -np.inf, 0.0
    for first in range(0, len(eta), length):
        own = eta[first:]
        for i in range(length):
            top[i] = max(top[i], own[i])
    for first in range(0, len(eta), length):
        own, shares = eta[first:], out[first:]
        for i in range(length):
            shares[i] = exp(own[i] - top[i])
            total[i] += shares[i]
    for first in range(0, len(eta), length):
        y, shares = run.y[first:], out[first:]
        for i in range(length):
            shares[i] = run.weights[i] * (shares[i] / total[i] - y[i])


@kernel
def _catch_up(groups: Groups, rows: Rows) -> None:
    """Bring eta to the model, and correct `moved` for the loss's not being a parabola."""
    doubles, moved, bent = rows.doubles, rows.singles[MOVED], rows.singles[BENT]
    for i in range(len(moved)):
        moved[i] -= bent[i]
        doubles[ETA, i] = doubles[ETA_THEN, i] + moved[i] * rows.singles[EASE, i]
    slopes_at(rows, doubles[ETA], doubles[SLOPES], groups.weights.shape[1])
    for i in range(len(moved)):
        bent[i] = doubles[SLOPES, i] - doubles[SLOPES_THEN, i] - moved[i]
        moved[i] += bent[i]


@kernel
def _centre(groups: Groups, rows: Rows, w: Floats, start: Floats) -> None:
    """Take off what all classes have gained since `start`. Softmax is blind to it."""
    moved, bent, ease = rows.singles[MOVED], rows.singles[BENT], rows.singles[EASE]
    (outputs, length), mean = groups.weights.shape, rows.singles[TRIAL]
    width = len(w) // outputs
    for j in range(width):
        gain = 0.0
        for k in range(outputs):
            gain += (w[k * width + j] - start[k * width + j]) / outputs
        for k in range(outputs):
            # Rounding must not lift a group off zero.
            w[k * width + j] -= gain if w[k * width + j] else 0.0
    for i in range(length):
        mean[i] = 0
    for k in range(outputs):
        own, less, per = moved[k * length :], bent[k * length :], ease[k * length :]
        for i in range(length):
            mean[i] += (own[i] - less[i]) * per[i] / np.float32(outputs)
    for k in range(outputs):
        own, weights = moved[k * length :], groups.weights[k]
        for i in range(length):
            own[i] -= mean[i] * weights[i]


@kernel
def _anchor(groups: Groups, rows: Rows, gradient: Floats) -> None:
    """Bring the `gradient` to the model, and measure from there."""
    doubles = rows.doubles
    if not rows.is_quadratic:
        _catch_up(groups, rows)
    add_products(groups, rows.singles[MOVED], gradient)
    for i in range(doubles.shape[1]):
        doubles[ETA_THEN, i], doubles[SLOPES_THEN, i] = doubles[ETA, i], doubles[SLOPES, i]
    for i in range(rows.singles.shape[1]):
        rows.singles[MOVED, i] = rows.singles[BENT, i] = 0


@kernel
def _guess(groups: Groups, rows: Rows, work: Work, W: Floats, mix: Floats) -> None:
    """Extrapolate `W[3]` from the three before. A group that would turn round is left at zero."""
    w, last, new, count = W[3], W[2], work.trial, len(groups.edges) - 1
    for group in range(count):
        members, along = members_of(groups, group), 0.0
        for a, j in enumerate(members):
            w[j], new[a] = last[j], mix[0] * last[j] + mix[1] * W[1, j] + mix[2] * W[0, j]
            along += new[a] * last[j]
        for a in range(len(members)):
            new[a] *= along > 0
        move_group(groups, group, new, w, rows.singles[MOVED], min(group + 1, count - 1))


@kernel
def _playing(groups: Groups, w: Floats, gradient: Floats, alpha: float, out: Integers) -> int:
    """List the groups that are not zero, or would not be at this `alpha`."""
    count = 0
    for group in range(len(groups.edges) - 1):
        members, out[count] = members_of(groups, group), group
        pressure = length_of(members, gradient) - alpha * groups.factors[members[0]]
        count += pressure >= 0 or length_of(members, w) > 0
    return count


@kernel
def _shortfall(groups: Groups, w: Floats, gradient: Floats, goal: Floats) -> float:
    """About what a certificate will find."""
    gap = worst = beyond = penalty = error = 0.0
    for group in range(len(groups.edges) - 1):
        members = members_of(groups, group)
        factor, size = groups.factors[members[0]], length_of(members, w)
        l1, pressure = goal[ALPHA] * factor, length_of(members, gradient) + 1e-300
        for j in members:
            held = l1 * w[j] / size if size else -gradient[j] * min(l1 / pressure, 1.0)
            off, spread = abs(gradient[j] + held), groups.spread[j] or np.inf
            worst, error = max(worst, off / (factor or 1.0)), error + (off / spread) ** 2
            gap += w[j] * gradient[j] if l1 else off * (abs(w[j]) + goal[DISTANCE] / spread)
        if l1:
            penalty, beyond = penalty + l1 * size, max(beyond, pressure / l1 - 1)
    gap += penalty + beyond * (penalty + min(beyond * goal[PEARSON], goal[DISTANCE] ** 2 / 2))
    if not math.isfinite(error):
        return np.nan
    violation = worst / (goal[ALPHA] * goal[VIOLATION])
    return float(max(gap / goal[GAP], violation, math.sqrt(error) / goal[ERROR]))


@kernel
def _mix(work: Work, count: int) -> None:
    """The weights of the mean of `count` changes that is shortest, by Gauss and Jordan."""
    system, mix, total = work.system, work.system[-1], 0.0
    for a in range(count):
        for b in range(count):
            system[a, b] = work.products[a, b] * (1 + 1e-9 * (a == b))
        mix[a] = 1.0
    for a in range(count):
        for b in range(count):
            multiple = system[b, a] / system[a, a] * (a != b)
            for c in range(count):
                system[b, c] -= multiple * system[a, c]
            mix[b] -= multiple * mix[a]
    for a in range(count):
        mix[a] /= system[a, a]
        total += mix[a]
    for a in range(count):
        mix[a] /= total


@kernel
def _extrapolate(
    groups: Groups, rows: Rows, work: Work, mix: Floats, alpha: float, w: Floats, gradient: Floats
) -> bool:
    """Move to this mean of the last few sweeps' models, if that is lower."""
    trial, moved, image = work.trial, rows.singles[MOVED], rows.singles[TRIAL]
    bent = rows.singles[BENT]
    for j in range(len(w)):
        trial[j] = w[j]
    for i in range(len(moved)):
        image[i] = 0
    for k, share in enumerate(mix):
        for j in range(len(w)):
            trial[j] += share * (work.models[k, j] - w[j])
        for i in range(len(moved)):
            image[i] += np.float32(share) * (rows.singles[IMAGES + k, i] - (moved[i] - bent[i]))
    rise = dot(trial, gradient, len(w)) - dot(w, gradient, len(w))
    for i in range(len(moved)):
        rise += image[i] * rows.singles[EASE, i] * (moved[i] + image[i] / 2)
    for group in range(len(groups.edges) - 1):
        members = members_of(groups, group)
        growth = length_of(members, trial) - length_of(members, w)
        rise += alpha * groups.factors[members[0]] * growth
    if not rise < 0:
        return False
    for j in range(len(w)):
        w[j] = trial[j]
    for i in range(len(moved)):
        moved[i] += image[i]
    return True


@kernel
def _shuffle(values: Integers, seed: float) -> None:
    """By Fisher and Yates, with Knuth's linear congruence."""
    state, half = np.uint64(seed), np.uint64(32)
    for a in range(1, len(values)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        b = np.intp((state >> half) * np.uint64(a + 1) >> half)
        values[a], values[b] = values[b], values[a]


@kernel
def _sweep_until(
    groups: Groups, rows: Rows, work: Work, alpha: float, w: Floats, gradient: Floats, goal: float
) -> float:
    """Until one removes no more than `goal`. Returns what the last removed, or `PAUSED`."""
    moved, state = rows.singles[MOVED], work.state
    if state[TURN] == 0:
        state[PLAYING] = _playing(groups, w, gradient, 0.98 * alpha, work.playing)
    playing = work.playing[: int(state[PLAYING])]
    while True:
        turn = int(state[TURN])
        slot, count = turn % MEMORY, min(turn + 1, MEMORY)
        change = work.changes[slot]
        for j in range(len(w)):
            change[j] = w[j]
        if not rows.is_quadratic:
            _catch_up(groups, rows)
        if state[SWEEPS] >= _IN_ORDER:
            _shuffle(playing, state[SWEEPS])
        removed = sweep(groups, playing, alpha, gradient, w, moved)
        if rows.exclusive:
            _centre(groups, rows, w, change)
        state[SWEEPS], state[TURN], state[LEFT] = state[SWEEPS] + 1, turn + 1, state[LEFT] - 1
        if not removed > goal or state[SWEEPS] >= _most_sweeps(w):
            state[TURN] = 0
            return removed
        for j in range(len(w)):
            work.models[slot, j], change[j] = w[j], (w[j] - change[j]) * groups.spread[j]
        for i in range(len(moved)):
            rows.singles[IMAGES + slot, i] = moved[i] - rows.singles[BENT, i]
        for k in range(count):
            work.products[k, slot] = work.products[slot, k] = dot(change, work.changes[k], len(w))
        if count > 1:
            _mix(work, count)
            _extrapolate(groups, rows, work, work.system[-1, :count], alpha, w, gradient)
        if state[LEFT] <= 0:
            return PAUSED


@inlined
def _most_sweeps(w: Floats) -> int:
    """About as many as would have paid for a factor."""
    return min(200 + len(w) // 6, 600)


@kernel
def follow_groups(
    groups: Groups, rows: Rows, work: Work, W: Floats, G: Floats, goals: Floats, steps: Integers
) -> int:
    """Fill the models `W` and gradients `G` past their first three. Returns how many settled.

    `steps` come as limits. If it returns `PAUSED`, it goes on at the next call.
    """
    state = work.state
    while state[MODEL] < len(goals):
        model = int(state[MODEL])
        w, gradient, goal = W[model + 3], G[model + 3], goals[model]
        if state[LEFT] <= 0:
            return PAUSED
        if state[SWEEPS] == 0:
            for j in range(len(w)):
                gradient[j] = G[model + 2, j]
            _guess(groups, rows, work, W[model:], goal[MIX:])
        enough = 0.7 * goal[SIZE] / state[LAG]
        removed = _sweep_until(groups, rows, work, goal[ALPHA], w, gradient, enough)
        if removed == PAUSED:
            return PAUSED
        _anchor(groups, rows, gradient)
        shortfall = _shortfall(groups, w, gradient, goal)
        lag = shortfall * goal[SIZE] / (removed + 1e-300)
        state[LAG] = max(min(max(lag, 0.5 * state[LAG]), 3 * state[LAG]), 0.01)
        state[STEP] += 1
        if shortfall <= 1:
            steps[model] = state[STEP]
            state[MODEL], state[STEP], state[SWEEPS] = model + 1, 0, 0
        elif not (shortfall > 1 and state[STEP] < steps[model] and state[SWEEPS] < _most_sweeps(w)):
            return model
    return len(goals)
