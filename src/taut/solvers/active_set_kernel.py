"""Active-set methods for a loss plus `sum(l1 |w| + l2 w**2 / 2)`, on one updated factor.

The non-zero coordinates `order[:count]` have a Cholesky factor `L` of their Hessian, updated in
O(count**2) as each joins or leaves. A step solves on their signs, stopping to drop any that reaches
zero. `L` factors `H + diag(extra)`, where `extra` is at least `l2`, plus a little that keeps
dependent columns solvable. Steps start from the true residual, so `extra` does not bias the answer.

`run_rounds` is exact, for a quadratic with Hessian `H` and a known `gradient` at the point `base`.
`follow_chords` is for any loss: its gradients come from the rows, and its factor may be old.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats, Integers
from taut.compiled import call_on_run, inlined, kernel, prefetch
from taut.losses.loops import Run

RUNNING, SOLVED = 0, 1
# In `Rows.work`: eta less the offset, weighted slopes and curvatures, and the first of four more.
ETA, SLOPES, CURVATURES, SPARE = range(4)
# In `Factor.state`: the active coordinates, a step's multiple, and the evaluations lost to age.
# Then where a call has got to: the model, its steps so far, and its last error.
COUNT, STRIDE, WASTE, MODEL, STEP, ERROR = range(6)
NEEDS_GRADIENT = -1
Array: TypeAlias = NDArray[Any]


@inlined
def _row(L: Floats, i: int) -> Floats:
    """The factor is lower triangular, with its rows packed end to end."""
    return L[i * (i + 1) // 2 :]


@kernel
def _dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@kernel
def _four_dots(a: Array, b: Array, c: Array, d: Array, v: Array) -> tuple[Any, Any, Any, Any]:
    ta = tb = tc = td = v.dtype.type(0)
    for i in range(len(v)):
        ta, tb, tc, td = ta + a[i] * v[i], tb + b[i] * v[i], tc + c[i] * v[i], td + d[i] * v[i]
    return ta, tb, tc, td


@kernel
def _largest(v: Floats, count: int) -> int:
    best, top = 0, v[0]
    for j in range(count):
        if v[j] > top:
            best, top = j, v[j]
    return best


@kernel
def _subtract(v: Floats, multiple: float, x: Floats, count: int) -> None:
    for i in range(count):
        v[i] -= multiple * x[i]


@kernel
def _subtract_product(v: Floats, H: Floats, w: Floats, base: Floats) -> None:
    """`v -= H (w - base)`, reading only the rows that count, four to a sweep."""
    a = b = c = waiting = 0
    for d in range(len(w)):
        if w[d] == base[d]:
            continue
        if waiting < 3:
            a, b, c, waiting = d, a, b, waiting + 1
            continue
        ma, mb, mc, md = w[a] - base[a], w[b] - base[b], w[c] - base[c], w[d] - base[d]
        for i in range(len(w)):
            v[i] -= ma * H[a, i] + mb * H[b, i] + mc * H[c, i] + md * H[d, i]
        waiting = 0
    for _ in range(waiting):
        _subtract(v, w[a] - base[a], H[a], len(w))
        a, b = b, c


@kernel
def _extend(L: Floats, extra: Floats, order: Integers, old: int, count: int) -> None:
    """Turn rows `old:count` of `L`, which hold the Hessian's, into the factor's.

    Each earlier row is read once for many of them, and held in registers for four.
    """
    for first in range(old, count, 32):
        stop = min(first + 32, count)
        for i in range(stop):
            earlier, new = _row(L, i), max(i + 1, first)
            if i >= first:
                rest = earlier[i] - _dot(earlier, earlier, i)
                earlier[i] = np.sqrt(max(rest, 0.0) + extra[order[i]])
            inverse = 1 / earlier[i]
            while new + 3 < stop:
                a, b, c, d = _row(L, new), _row(L, new + 1), _row(L, new + 2), _row(L, new + 3)
                ta, tb, tc, td = _four_dots(a, b, c, d, earlier[:i])
                a[i], b[i] = (a[i] - ta) * inverse, (b[i] - tb) * inverse
                c[i], d[i] = (c[i] - tc) * inverse, (d[i] - td) * inverse
                new += 4
            for last in range(new, stop):
                row = _row(L, last)
                row[i] = (row[i] - _dot(row, earlier, i)) * inverse


@kernel
def _drop(L: Floats, order: Integers, y: Floats, turns: Floats, gone: int, count: int) -> None:
    """Delete row `gone`, and rotate `L` back to a triangle, keeping `L y` the same."""
    cosines, sines = turns[0], turns[1]
    for i in range(gone, count - 1):
        source, row = _row(L, i + 1), _row(L, i)
        for j in range(gone):
            row[j] = source[j]
        carried = source[gone]
        for j in range(np.uint64(gone), np.uint64(i)):
            beside = source[j + np.uint64(1)]
            row[j] = cosines[j] * carried + sines[j] * beside
            carried = cosines[j] * beside - sines[j] * carried
        row[i] = np.sqrt(carried * carried + source[i + 1] * source[i + 1])
        cosines[i], sines[i] = carried / row[i], source[i + 1] / row[i]
        y[i], y[i + 1] = (
            cosines[i] * y[i] + sines[i] * y[i + 1],
            cosines[i] * y[i + 1] - sines[i] * y[i],
        )
        order[i] = order[i + 1]


@inlined
def _forward(L: Floats, y: Floats, count: int) -> None:
    """`y = L^-1 y`. Four rows at a time share their reads of `y`, and arrive sooner from memory."""
    first = 0
    while first < count and y[first] == 0:
        first += 1
    for i in range(first, count, 4):
        last = min(i + 3, count - 1)
        a, b = _row(L, i)[first:], _row(L, min(i + 1, last))[first:]
        c, d = _row(L, min(i + 2, last))[first:], _row(L, last)[first:]
        sums = _four_dots(a, b, c, d, y[first:i])
        for k in range(i, last + 1):
            row, rest = _row(L, k), y[k] - sums[k - i]
            for j in range(i, k):
                rest -= row[j] * y[j]
            y[k] = rest / row[k]


@inlined
def _backward(L: Floats, x: Floats, count: int) -> None:
    """`x = L'^-1 x`, likewise."""
    for stop in range(count, 0, -4):
        i = max(stop - 4, 0)
        for k in range(stop - 1, i - 1, -1):
            row = _row(L, k)
            x[k] /= row[k]
            for j in range(i, k):
                x[j] -= x[k] * row[j]
        if i:
            a, b, c, d = _row(L, i), _row(L, i + 1), _row(L, i + 2), _row(L, i + 3)
            xa, xb, xc, xd = x[i], x[i + 1], x[i + 2], x[i + 3]
            for j in range(i):
                x[j] -= xa * a[j] + xb * b[j] + xc * c[j] + xd * d[j]


@kernel
def _solve_on_signs(
    L: Floats, order: Integers, count: int, w: Floats, signs: Floats, scratch: Floats
) -> int:
    """Move towards `(L L')^-1 scratch[0]`, dropping what reaches zero. Returns the new count."""
    y, move = scratch[0], scratch[1]
    _forward(L, y, count)
    while True:
        for i in range(count):
            move[i] = y[i]
        _backward(L, move, count)
        length, blocking = 1.0, -1
        for i in range(count):
            if signs[order[i]] * (w[order[i]] + length * move[i]) < 0:
                length, blocking = -w[order[i]] / move[i], i
        for i in range(count):
            w[order[i]] += length * move[i]
            y[i] *= 1 - length
        if blocking < 0:
            return count
        w[order[blocking]] = 0.0
        for i in range(count - 1, -1, -1):
            j = order[i]
            if signs[j] * move[i] < 0 and signs[j] * w[j] <= 0:
                w[j] = 0.0
                _drop(L, order, y, scratch[2:], i, count)
                count -= 1


@kernel
def run_rounds(
    H: Floats,
    terms: Floats,
    w: Floats,
    L: Floats,
    order: Integers,
    state: Integers,
    scratch: Floats,
    until: int,
) -> int:
    """Go on until round `until`. `state` is the count of active coordinates, and the round.

    `terms` are `base`, `gradient`, `l1`, `l2`, `extra`, and the violation that each may keep.
    """
    base, gradient, l1, l2 = terms[0], terms[1], terms[2], terms[3]
    extra, slack = terms[4], terms[5]
    residual, signs, urge = scratch[4], scratch[5], scratch[6]
    size, previous, is_settled = len(w), np.inf, False
    while True:
        old = count = state[0]
        for j in range(size):
            residual[j] = -gradient[j] - l2[j] * w[j]
        if is_settled and 3 * count > 2 * size:
            # Only the idle coordinates can be off, and theirs are the fewer rows to read.
            for j in range(size):
                urge[j] = w[j] - base[j]
            for j in range(size):
                idle = w[j] == 0
                residual[j] = residual[j] - _dot(H[j], urge, size) if idle else l1[j] * signs[j]
        else:
            _subtract_product(residual, H, w, base)
        for j in range(size):
            signs[j] = np.sign(w[j] if w[j] != 0 else residual[j]) if l1[j] > 0 else 0.0
            beyond = abs(residual[j]) - l1[j]
            urge[j] = beyond * beyond / (H[j, j] + extra[j]) if beyond > slack[j] else 0.0
            residual[j] -= l1[j] * signs[j]
        worst = 0.0
        for i in range(count):
            worst = max(worst, abs(residual[order[i]]) / slack[order[i]])
            urge[order[i]] = 0.0

        # At a new alpha most violations vanish once the active coordinates have moved.
        if worst <= 1 or state[1] > 0:
            for _ in range(24 + old // 16):
                best = _largest(urge, size)
                if urge[best] == 0:
                    break
                order[count], urge[best] = best, 0.0
                count += 1
        if count == old and (worst <= 1 or worst > 0.95 * previous):
            return SOLVED
        if state[1] >= until:
            return RUNNING
        for i in range(old, count):
            row, source = _row(L, i), H[order[i]]
            for j in range(i + 1):
                row[j] = source[order[j]]
        _extend(L, extra, order, old, count)
        for i in range(count):
            scratch[0, i] = residual[order[i]]
        for j in range(size):
            urge[j] = w[j]
        state[0] = _solve_on_signs(L, order, count, w, signs, scratch)
        state[1] += 1
        # What `extra` leaves of the residual is known, and rounding leaves far less.
        is_settled = True
        for j in range(size):
            is_settled &= 100 * (extra[j] - l2[j]) * abs(w[j] - urge[j]) <= slack[j]
        previous = worst if count == old and state[0] == old else np.inf


@kernel
def follow_path(
    H: Floats,
    terms: Floats,
    w: Floats,
    L: Floats,
    order: Integers,
    state: Integers,
    scratch: Floats,
    rounds: int,
    l1s: Floats,
    slacks: Floats,
    W: Floats,
    steps: Integers,
) -> None:
    """`run_rounds` for each row of `l1s` and `slacks` in turn."""
    for i in range(len(W)):
        for j in range(len(w)):
            terms[2, j], terms[5, j] = l1s[i, j], slacks[i, j]
        state[1] = 0
        run_rounds(H, terms, w, L, order, state, scratch, rounds)
        steps[i] = state[1]
        for j in range(len(w)):
            W[i, j] = w[j]


class Rows(NamedTuple):
    """The data of `follow_chords`. `columns` and `work` are padded, and in single precision."""

    columns: Array
    run: Run
    offset: Floats
    work: Array
    doubles: Floats


class Factor(NamedTuple):
    """The factor, with a step's `scratch`, its strengths, and the model and gradient before it."""

    L: Floats
    order: Integers
    state: Floats
    scratch: Floats
    l1: Floats
    l2: Floats
    extra: Floats
    before: Floats
    earlier: Floats

    @classmethod
    def of(cls, L: Floats, order: Integers, state: Floats, size: int) -> "Factor":
        return cls(L, order, state, np.zeros((7, size)), *np.zeros((5, size)))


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
            sums = _four_dots(X[j, start:], X[q, start:], X[r, start:], X[s, start:], slopes)
            # Meanwhile the next tile arrives.
            for column in range(s, j + 1 if start + span < length else 0):
                for line in range(0, span, 16):
                    prefetch(X, column * X.shape[1] + start + span + line)
            for back in range(min(4, j + 1)):
                gradient[j - back] += sums[back]
    w[0], gradient[0] = intercept, total


@kernel
def _fill(rows: Rows, L: Floats, order: Integers, old: int, count: int) -> None:
    """Write rows `old:count` of the Hessian into `L`, by tiles of four by four."""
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
            for j in range(0, last + 1, 4):
                a, b = X[order[j], start:], X[order[min(j + 1, last)], start:]
                c, d = X[order[min(j + 2, last)], start:], X[order[min(j + 3, last)], start:]
                pa = pb = pc = pd = qa = qb = qc = qd = np.float32(0)
                ra = rb = rc = rd = sa = sb = sc = sd = np.float32(0)
                for i in range(len(some)):
                    x, y, z, t = a[i], b[i], c[i], d[i]
                    pa, pb, pc, pd = pa + p[i] * x, pb + p[i] * y, pc + p[i] * z, pd + p[i] * t
                    qa, qb, qc, qd = qa + q[i] * x, qb + q[i] * y, qc + q[i] * z, qd + q[i] * t
                    ra, rb, rc, rd = ra + r[i] * x, rb + r[i] * y, rc + r[i] * z, rd + r[i] * t
                    sa, sb, sc, sd = sa + s[i] * x, sb + s[i] * y, sc + s[i] * z, sd + s[i] * t
                tile = (pa, pb, pc, pd, qa, qb, qc, qd, ra, rb, rc, rd, sa, sb, sc, sd)
                for k in range(new, last + 1):
                    for column in range(j, min(j + 4, k + 1)):
                        _row(L, k)[column] += tile[4 * (k - new) + column - j]


@inlined
def _step(rows: Rows, factor: Factor, w: Floats, gradient: Floats, kept: int) -> None:
    """Settle who is active, make the factor anew past its first `kept` rows, and move `w`."""
    L, order, state, scratch, l1, l2, extra, _, _ = factor
    pull, signs, urge, count = scratch[4], scratch[5], scratch[6], int(state[COUNT])
    for j in range(len(w)):
        signs[j] = np.sign(w[j] if w[j] != 0 else -gradient[j])
        pull[j] = -gradient[j] - l2[j] * w[j] - l1[j] * signs[j]
        urge[j] = np.inf if w[j] != 0 else pull[j] * signs[j]
        signs[j] *= l1[j] > 0
    noise = 0.0
    for i in range(count - 1, -1, -1):
        j = order[i]
        if urge[j] > 0:
            noise += pull[j] ** 2 / state[COUNT]
        else:
            if i < kept:
                _drop(L, order, scratch[0], scratch[2:], i, kept)
            gap, kept = max(i, kept - 1), kept - (i < kept)
            for later in range(gap, count - 1):
                order[later] = order[later + 1]
            count -= 1
        urge[j] = 0.0
    # A violation no larger than the active coordinates' own will likely vanish with them.
    room, noise = 24 + count // 16, 1.5 * np.sqrt(noise)
    while True:
        best = _largest(urge, len(w))
        room -= w[best] == 0
        if not urge[best] > noise or room < 0:
            break
        order[count], urge[best] = best, 0.0
        count += 1
    _fill(rows, L, order, kept, count)
    for i in range(kept, count):
        # Rounding in single precision must not leave it indefinite.
        extra[order[i]] = l2[order[i]] + 3e-6 * _row(L, i)[i] + 1e-30
    _extend(L, extra, order, kept, count)
    for i in range(count):
        scratch[0, i] = state[STRIDE] * pull[order[i]]
    state[COUNT] = _solve_on_signs(L, order, count, w, signs, scratch)


@inlined
def _shortfall(w: Floats, gradient: Floats, factor: Factor, units: Floats, goal: Floats) -> float:
    """About what a certificate will find. `goal` is alpha, the gap, the violation, a distance."""
    l1, l2 = factor.l1, factor.l2
    gap = worst = beyond = penalty = 0.0
    for j in range(len(w)):
        pull = gradient[j] + l2[j] * w[j]
        off = abs(pull + l1[j] * np.sign(w[j])) if w[j] != 0 else max(abs(pull) - l1[j], 0.0)
        worst = max(worst, off * units[j])
        if l1[j] == 0:
            gap += 2 * off * (abs(w[j]) + goal[3])
        elif l2[j] > 0:
            gap += off * off / (2 * l2[j])
        else:
            gap += w[j] * pull + l1[j] * abs(w[j])
            penalty += l1[j] * abs(w[j])
            beyond = max(beyond, abs(pull) / l1[j] - 1)
    gap += beyond * (penalty + beyond * goal[3] ** 2)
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
    alpha, mix, w, gradient = goal[0], goal[4:], W[model + 3], G[model + 3]
    for j in range(len(w)):
        factor.l1[j], factor.l2[j] = alpha * strengths[0, j], alpha * strengths[1, j]
        w[j] = gradient[j] = 0.0
        for back in range(3):
            w[j] += mix[back] * W[model + 2 - back, j]
            gradient[j] += mix[back] * G[model + 2 - back, j]
        if strengths[0, j] > 0 and w[j] * W[model + 2, j] <= 0:
            w[j] = 0.0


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
        below = _multiples(rows, start, stop, -0.1, rows.doubles[2 * (stop - start) :])
        above = _multiples(rows, start, stop, 0.1, rows.doubles)
        for i in range(stop - start):
            curvatures[start + i] += 5 * (above[i] - below[i])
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
            if is_spent or not np.isfinite(_dot(gradient, gradient, len(w))):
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
        active = factor.order[: int(state[COUNT])]
        gradient_of(rows, np.intp(0), len(rows.offset), w, active, gradient)
    return len(terms)
