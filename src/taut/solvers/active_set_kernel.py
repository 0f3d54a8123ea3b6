"""The exact minimum of a quadratic plus `sum(l1 |w| + l2 w**2 / 2)` in a box, on one factor.

The quadratic has the Hessian `H`, and a known `gradient` at the point `base`.
"""

import numpy as np

from taut.arrays import Floats, Integers
from taut.compiled import kernel
from taut.solvers.factor_kernel import (
    HIGH,
    LOW,
    dot,
    extend,
    largest,
    next_corners,
    row_of,
    solve_between_corners,
)

RUNNING, SOLVED = 0, 1
# The last two rows of `terms`.
LOWER, UPPER = 6, 7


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

    `terms` are `base`, `gradient`, `l1`, `l2`, `extra`, the violation that each may keep, and the
    lower and upper bounds.
    """
    base, gradient, l1, l2 = terms[0], terms[1], terms[2], terms[3]
    extra, slack, lower, upper = terms[4], terms[5], terms[LOWER], terms[UPPER]
    residual, rests, urge = scratch[4], scratch[5], scratch[6]
    size, previous, is_settled = len(w), np.inf, False
    while True:
        old = count = state[0]
        for j in range(size):
            residual[j] = -gradient[j] - l2[j] * w[j]
        if is_settled and 3 * count > 2 * size:
            # Only the resting coordinates can be off, and theirs are the fewer rows to read.
            for j in range(size):
                urge[j], rests[j] = w[j] - base[j], True
            for i in range(count):
                rests[order[i]] = w[order[i]] == 0
            for j in range(size):
                held = l1[j] * np.sign(w[j])
                residual[j] = residual[j] - dot(H[j], urge, size) if rests[j] else held
        else:
            _subtract_product(residual, H, w, base)
        for j in range(size):
            residual[j], beyond, scratch[LOW, j], scratch[HIGH, j] = next_corners(
                w[j], residual[j], l1[j], lower[j], upper[j]
            )
            urge[j] = beyond * beyond / (H[j, j] + extra[j]) if beyond > slack[j] else 0.0
        worst = 0.0
        for i in range(count):
            worst = max(worst, abs(residual[order[i]]) / slack[order[i]])
            urge[order[i]] = 0.0

        # At a new alpha most violations vanish once the active coordinates have moved.
        if worst <= 1 or state[1] > 0:
            for _ in range(24 + old // 16):
                best = largest(urge, size)
                if urge[best] == 0:
                    break
                order[count], urge[best] = best, 0.0
                count += 1
        if count == old and (worst <= 1 or worst > 0.95 * previous):
            return SOLVED
        if state[1] >= until:
            return RUNNING
        for i in range(old, count):
            row, source = row_of(L, i), H[order[i]]
            for j in range(i + 1):
                row[j] = source[order[j]]
        extend(L, extra, order, old, count)
        for i in range(count):
            scratch[0, i] = residual[order[i]]
        for j in range(size):
            urge[j] = w[j]
        state[0] = solve_between_corners(L, order, count, w, scratch)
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
