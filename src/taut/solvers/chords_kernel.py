"""An L1 path for any loss: its gradients come from the rows, and its factor may be old."""

from typing import NamedTuple

import numpy as np

from taut.arrays import Floats, Integers
from taut.compiled import call_on_run, inlined, kernel, prefetch
from taut.losses.loops import Run
from taut.solvers.factor_kernel import (
    HIGH,
    LOW,
    SCRATCH_ROWS,
    Array,
    dot,
    drop,
    extend,
    four_dots,
    largest,
    next_corners,
    row_of,
    solve_between_corners,
)

# In `Rows.work`: eta less the offset, weighted slopes and curvatures, and the first of four more.
ETA, SLOPES, CURVATURES, SPARE = range(4)
# In `Factor.state`: the active coordinates, a step's multiple, and the evaluations lost to age.
# Then where a call has got to: the model, its steps so far, and its last error.
# `order[COUNT:USED]` are the coordinates that are not active, yet not zero, as on a bound.
COUNT, STRIDE, WASTE, MODEL, STEP, ERROR, USED = range(7)
NEEDS_GRADIENT = -1


class Rows(NamedTuple):
    """The data of `follow_chords`. `columns` and `work` are padded, and in single precision."""

    columns: Array
    run: Run
    # Curvatures are secants over this distance each way.
    reach: float
    offset: Floats
    work: Array
    doubles: Floats


class Factor(NamedTuple):
    """The factor, with a step's `scratch`, its penalty, and the model and gradient before it."""

    L: Floats
    order: Integers
    state: Floats
    scratch: Floats
    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats
    extra: Floats
    before: Floats
    earlier: Floats

    @classmethod
    def of(cls, L: Floats, order: Integers, state: Floats, size: int) -> Factor:
        return cls(L, order, state, np.zeros((SCRATCH_ROWS, size)), *np.zeros((7, size)))


@inlined
def _multiples(rows: Rows, start: int, stop: int, plus: float, room: Floats) -> Floats:
    """Each row's weighted slope at its eta `plus` a number, in the second half of `room`."""
    run, eta, offset = rows.run, rows.work[ETA, start:], rows.offset[start:]
    moved, multiples = room[: stop - start], room[stop - start :]
    for i in range(len(moved)):
        moved[i] = offset[i] + eta[i] + plus
    y, weights = run.y[start:], run.weights[start:]
    call_on_run(run.loop, run.parameter, y, weights, moved, multiples, room[:0])
    return multiples


@kernel
def gradient_of(
    rows: Rows, first: int | np.intp, length: int, w: Floats, active: Integers, gradient: Floats
) -> None:
    """From the rows `first:length`. `w` is changed meanwhile."""
    X = rows.columns
    # Many rows are taken a tile at a time, which is still in the cache for the second product.
    span = length if length <= 4096 else max(98304 // len(w) // 64 * 64, 512)
    for j in range(len(w)):
        gradient[j] = 0.0
    # The intercept's rounding would be the same in every row, and so would not average out.
    intercept, w[0], total = w[0], 0.0, 0.0
    for start in range(first, length, span):
        eta, slopes = rows.work[ETA, start : min(start + span, length)], rows.work[SLOPES]
        slopes = slopes[first : first + len(eta)]
        for i in range(len(eta)):
            eta[i] = 0
        last = len(active) - 1
        for k in range(0, last + 1, 4):
            p, q = active[k], active[min(k + 1, last)]
            r, s = active[min(k + 2, last)], active[min(k + 3, last)]
            a, b, c, d = X[p, start:], X[q, start:], X[r, start:], X[s, start:]
            wa, wb = np.float32(w[p]), np.float32(w[q] * (k + 1 <= last))
            wc, wd = np.float32(w[r] * (k + 2 <= last)), np.float32(w[s] * (k + 3 <= last))
            for i in range(len(eta)):
                eta[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
        multiples = _multiples(rows, start, start + len(eta), intercept, rows.doubles[2 * first :])
        for i in range(len(eta)):
            slopes[i], total = multiples[i], total + multiples[i]
            eta[i] += intercept
        for j in range(len(w) - 1, -1, -4):
            q, r, s = max(j - 1, 0), max(j - 2, 0), max(j - 3, 0)
            sums = four_dots(X[j, start:], X[q, start:], X[r, start:], X[s, start:], slopes)
            # Meanwhile the next tile arrives.
            for column in range(s, j + 1 if start + span < length else 0):
                for line in range(0, span, 16):
                    prefetch(X, column * X.shape[1] + start + span + line)
            for back in range(min(4, j + 1)):
                gradient[j - back] += sums[back]
    w[0], gradient[0] = intercept, total


@kernel
def _fill(rows: Rows, L: Floats, order: Integers, old: int, count: int) -> None:
    """Write rows `old:count` of the Hessian into `L`, by tiles of four by two."""
    X, curvatures, weighted = (
        rows.columns,
        rows.work[CURVATURES, : len(rows.offset)],
        rows.work[SPARE:],
    )
    for at in range(old * (old + 1) // 2, count * (count + 1) // 2):
        L[at] = 0.0
    for start in range(0, len(curvatures), 2048):
        some = curvatures[start : start + 2048]
        for new in range(old, count, 4):
            for k in range(4):
                x, target = X[order[min(new + k, count - 1)], start:], weighted[k]
                for i in range(len(some)):
                    target[i] = some[i] * x[i]
            p, q, r, s = weighted[0], weighted[1], weighted[2], weighted[3]
            last = min(new + 3, count - 1)
            for j in range(0, last + 1, 2):
                a, b = X[order[j], start:], X[order[min(j + 1, last)], start:]
                pa = pb = qa = qb = ra = rb = sa = sb = np.float32(0)
                for i in range(len(some)):
                    x, y = a[i], b[i]
                    pa, pb, qa, qb = pa + p[i] * x, pb + p[i] * y, qa + q[i] * x, qb + q[i] * y
                    ra, rb, sa, sb = ra + r[i] * x, rb + r[i] * y, sa + s[i] * x, sb + s[i] * y
                tile = (pa, pb, qa, qb, ra, rb, sa, sb)
                for k in range(new, last + 1):
                    for column in range(j, min(j + 2, k + 1)):
                        row_of(L, k)[column] += tile[2 * (k - new) + column - j]


@inlined
def _step(rows: Rows, factor: Factor, w: Floats, gradient: Floats, kept: int) -> None:
    """Settle who is active, make the factor anew past its first `kept` rows, and move `w`."""
    L, order, state, scratch, l1, l2, lower, upper, extra, _, _ = factor
    pull, urge, count = scratch[4], scratch[6], int(state[COUNT])
    for j in range(len(w)):
        pull[j], urge[j], scratch[LOW, j], scratch[HIGH, j] = next_corners(
            w[j], -gradient[j] - l2[j] * w[j], l1[j], lower[j], upper[j]
        )
        if w[j] != 0 and lower[j] < w[j] < upper[j]:
            urge[j] = np.inf
    noise = 0.0
    for i in range(count - 1, -1, -1):
        j = order[i]
        if urge[j] > 0:
            noise += pull[j] ** 2 / state[COUNT]
        else:
            if i < kept:
                drop(L, order, scratch[0], scratch[2:], i, kept)
            gap, kept = max(i, kept - 1), kept - (i < kept)
            for later in range(gap, count - 1):
                order[later] = order[later + 1]
            count -= 1
        urge[j] = 0.0
    # A violation no larger than the active coordinates' own will likely vanish with them.
    room, noise = 24 + count // 16, 1.5 * np.sqrt(noise)
    while True:
        best = largest(urge, len(w))
        room -= urge[best] < np.inf
        if not urge[best] > noise or room < 0:
            break
        order[count], urge[best] = best, 0.0
        count += 1
    _fill(rows, L, order, kept, count)
    for i in range(kept, count):
        # Rounding in single precision must not leave it indefinite.
        extra[order[i]] = l2[order[i]] + 3e-6 * row_of(L, i)[i] + 1e-30
    extend(L, extra, order, kept, count)
    for i in range(count):
        scratch[0, i] = state[STRIDE] * pull[order[i]]
    state[COUNT] = count = solve_between_corners(L, order, count, w, scratch)
    for j in range(len(w)):
        urge[j] = w[j]
    for i in range(count):
        urge[order[i]] = 0.0
    for j in range(len(w)):
        if urge[j] != 0:
            order[count], count = j, count + 1
    state[USED] = count


@inlined
def _shortfall(w: Floats, gradient: Floats, factor: Factor, units: Floats, goal: Floats) -> float:
    """About what a certificate will find.

    `goal` is alpha, the gap, the violation, a distance, and Pearson's chi-squared.
    """
    l1, l2 = factor.l1, factor.l2
    gap = worst = beyond = penalty = 0.0
    for j in range(len(w)):
        pull = gradient[j] + l2[j] * w[j]
        off = next_corners(w[j], -pull, l1[j], factor.lower[j], factor.upper[j])[1]
        if off == 0:
            # A bound may take up the rest.
            pull = -l1[j] * np.sign(w[j])
        worst = max(worst, off * units[j])
        if l1[j] == 0:
            gap += 2 * off * (abs(w[j]) + goal[3])
        elif l2[j] > 0:
            gap += off * off / (2 * l2[j])
        else:
            gap += w[j] * pull + l1[j] * abs(w[j])
            penalty += l1[j] * abs(w[j])
            beyond = max(beyond, abs(pull) / l1[j] - 1)
    gap += beyond * (penalty + min(beyond * goal[4], goal[3] ** 2 / 2))
    return float(max(gap / goal[1], worst / (goal[0] * goal[2])))


@inlined
def _overshoot(w: Floats, gradient: Floats, factor: Factor) -> float:
    """The last step over the best one along its line, from the gradients at its two ends."""
    l1, l2, before, earlier = factor.l1, factor.l2, factor.before, factor.earlier
    promised = curved = 0.0
    for j in range(len(w)):
        move = w[j] - before[j]
        if move != 0:
            promised -= move * (earlier[j] + l2[j] * before[j] + l1[j] * np.sign(w[j] + before[j]))
            curved += move * (gradient[j] - earlier[j] + l2[j] * move)
    return curved / promised if promised > 0 and curved > 0 else 1.0


@inlined
def _guess(
    factor: Factor, W: Floats, G: Floats, model: int, goal: Floats, strengths: Floats
) -> None:
    """Extrapolate a model and its gradient from the three before."""
    alpha, mix, w, gradient = goal[0], goal[5:], W[model + 3], G[model + 3]
    for j in range(len(w)):
        factor.l1[j], factor.l2[j] = alpha * strengths[0, j], alpha * strengths[1, j]
        w[j] = gradient[j] = 0.0
        for back in range(3):
            w[j] += mix[back] * W[model + 2 - back, j]
            gradient[j] += mix[back] * G[model + 2 - back, j]
        if strengths[0, j] > 0 and w[j] * W[model + 2, j] <= 0:
            w[j] = 0.0
        last, lower, upper = W[model + 2, j], factor.lower[j], factor.upper[j]
        w[j] = min(max(w[j], lower), upper) if lower < last < upper else last


@inlined
def _rows_to_keep(rows: Rows, state: Floats, size: int) -> int:
    """A new factor is bought when the evaluations lost to age would have paid for it."""
    kept, length = int(state[COUNT]), len(rows.offset)
    if state[WASTE] <= 0.05 * kept**2 * (1 + kept / length) / (size + kept + 100):
        return kept
    curvatures, weights = rows.work[CURVATURES], rows.run.weights
    for i in range(length):
        curvatures[i] = 1e-12 * weights[i]
    for start in range(0, length, 2048):
        stop = min(start + 2048, length)
        below = _multiples(rows, start, stop, -rows.reach, rows.doubles[2 * (stop - start) :])
        above = _multiples(rows, start, stop, rows.reach, rows.doubles)
        for i in range(stop - start):
            curvatures[start + i] += (above[i] - below[i]) / (2 * rows.reach)
    state[STRIDE], state[WASTE] = 1.0, 0.0
    return 0


@kernel
def follow_chords(
    rows: Rows,
    factor: Factor,
    W: Floats,
    G: Floats,
    terms: Floats,
    strengths: Floats,
    steps: Integers,
    pauses: bool,
) -> int:
    """Fill the models `W` and gradients `G` past their first three. Returns how many settled.

    A model's `terms` are its goal, then the weights that extrapolate it; `steps` come as limits.
    `strengths` are each column's L1 and L2 at an alpha of one, and its unit of violation.
    If it `pauses`, it returns `NEEDS_GRADIENT` for each, and goes on at the next call.
    """
    state = factor.state
    while state[MODEL] < len(terms):
        model, step = int(state[MODEL]), int(state[STEP])
        w, gradient = W[model + 3], G[model + 3]
        if step == 0:
            _guess(factor, W, G, model, terms[model], strengths)
        else:
            error = _shortfall(w, gradient, factor, strengths[2], terms[model])
            is_spent = error > 1 and step >= steps[model]
            if is_spent or not np.isfinite(dot(gradient, gradient, len(w))):
                return model
            if step > 1:
                state[STRIDE] = min(max(state[STRIDE] / _overshoot(w, gradient, factor), 0.3), 3.0)
                # A step on a new factor would have cut the error thirtyfold.
                state[WASTE] += min(max(1 + np.log(error / state[ERROR]) / np.log(30), 0.0), 3.0)
            state[ERROR] = error
            if not error > 1:
                steps[model], state[MODEL], state[STEP] = step, model + 1, 0
                continue
        for j in range(len(w)):
            factor.before[j], factor.earlier[j] = w[j], gradient[j]
        _step(rows, factor, w, gradient, _rows_to_keep(rows, state, len(w)))
        state[STEP] = step + 1
        if pauses:
            return NEEDS_GRADIENT
        active = factor.order[: int(state[USED])]
        gradient_of(rows, np.intp(0), len(rows.offset), w, active, gradient)
    return len(terms)
