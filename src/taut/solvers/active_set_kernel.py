"""An exact active-set method for a quadratic plus `sum(l1 |w| + l2 w**2 / 2)`.

The quadratic has Hessian `H`, and a known `gradient` at the point `base`.

The non-zero coordinates `order[:count]` have a Cholesky factor `L`, updated in O(count**2) as
each joins or leaves. A round solves on their signs, stopping to drop any that reaches zero; the
next admits those that violate optimality. The objective falls in every round.

`L` factors `H + diag(extra)`, where `extra` is at least `l2`, plus a little that keeps dependent
columns solvable. Each round starts from the true residual, so `extra` does not bias the answer.
"""

import numpy as np

from taut.arrays import Floats, Integers
from taut.compiled import inlined, kernel

RUNNING, SOLVED = 0, 1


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
def _extend(H: Floats, extra: Floats, L: Floats, order: Integers, old: int, count: int) -> None:
    """Add rows `old:count` to the factor, reading each earlier row once for all of them."""
    for i in range(count):
        earlier = _row(L, i)
        for new in range(max(i, old), count):
            row = _row(L, new)
            rest = H[order[new], order[i]] - _dot(row, earlier, i)
            if new > i:
                row[i] = rest / earlier[i]
            else:
                row[i] = np.sqrt(max(rest, 0.0) + extra[order[i]])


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


@kernel
def _solve_on_signs(
    L: Floats, order: Integers, count: int, w: Floats, signs: Floats, scratch: Floats
) -> int:
    """Move towards `(L L')^-1 scratch[0]`, dropping what reaches zero. Returns the new count."""
    y, move = scratch[0], scratch[1]
    for i in range(count):
        y[i] = (y[i] - _dot(_row(L, i), y, i)) / _row(L, i)[i]
    while True:
        for i in range(count):
            move[i] = y[i]
        for i in range(count - 1, -1, -1):
            move[i] /= _row(L, i)[i]
            _subtract(move, move[i], _row(L, i), i)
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
    size, previous = len(w), np.inf
    while True:
        old = count = state[0]
        for j in range(size):
            residual[j] = -gradient[j] - l2[j] * w[j]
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
                best = 0
                for j in range(size):
                    if urge[j] > urge[best]:
                        best = j
                if urge[best] == 0:
                    break
                order[count], urge[best] = best, 0.0
                count += 1
        if count == old and (worst <= 1 or worst > 0.95 * previous):
            return SOLVED
        if state[1] >= until:
            return RUNNING
        if count > old:
            _extend(H, extra, L, order, old, count)
        for i in range(count):
            scratch[0, i] = residual[order[i]]
        state[0] = _solve_on_signs(L, order, count, w, signs, scratch)
        state[1] += 1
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
