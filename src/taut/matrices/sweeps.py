"""Compiled sweeps that solve for one stored vector at a time: a column, or a row's dual."""

import numpy as np

from taut.arrays import Floats, Integers
from taut.compiled import Callback, call, inlined, kernel, prefetch
from taut.matrices.kernels import Vectors, add, add_weighted, dot, weighted_dot


@kernel
def coordinate_sweep(
    columns: Vectors,
    coordinates: Integers,
    diagonal: Floats,
    coupling: Floats,
    terms: Floats,
    w: Floats,
    moved: Floats,
) -> float:
    """Minimise a penalised quadratic in each (output, column) of `coordinates` in turn.

    The rows' Hessians are `diag(diagonal) - outer(diagonal, coupling)`; `coupling` may be empty.
    A coordinate's `terms` are its gradient at the start, curvature, L1 and L2 strengths, unit of
    violation, and bounds. With `d` the change in eta so far, `moved` holds `diagonal * d` for each
    output, then `sum(coupling * d)`. Returns the largest violation met. Without a coupling, one
    column of `diagonal` may stand for all.
    """
    worst = 0.0
    shared = moved[-1]
    for c in range(len(w)):
        k, j = coordinates[c, 0], coordinates[c, 1]
        slope, curvature, l1, l2 = terms[c, 0], terms[c, 1], terms[c, 2], terms[c, 3]
        own = moved[k]
        slope += dot(columns, j, own)
        if len(coupling):
            slope -= weighted_dot(columns, j, diagonal[k], shared)
        pull = curvature * w[c] - slope
        best = np.sign(pull) * max(abs(pull) - l1, 0.0) / (curvature + l2)
        best = min(max(best, terms[c, 5]), terms[c, 6])
        change = best - w[c]
        if change != 0:
            w[c] = best
            worst = max(worst, abs(change) * (curvature + l2) * terms[c, 4])
            if diagonal.shape[1] == 1:
                add(columns, j, change * diagonal[k, 0], own)
            else:
                add_weighted(columns, j, change, diagonal[k], own)
            if len(coupling):
                add_weighted(columns, j, change, coupling[k], shared)
    return worst


@inlined
def ask_for(vectors: Vectors, j: int) -> None:
    """Start a sparse vector on its way to the cache."""
    for at in range(vectors.starts[j], min(vectors.stops[j], vectors.starts[j] + 512), 8):
        prefetch(vectors.values, at)
        prefetch(vectors.positions, at)


@inlined
def _add_looking_ahead(vectors: Vectors, j: int, multiple: float, v: Floats, then: int) -> None:
    """`add` for a sparse vector, which meanwhile asks for the entries of `v` that `then` meets."""
    ahead, last = np.uint64(vectors.starts[then]), np.uint64(len(vectors.positions) - 1)
    for at in range(np.uint64(vectors.starts[j]), np.uint64(vectors.stops[j])):
        prefetch(v, vectors.positions[min(ahead, last)])
        v[vectors.positions[at]] += multiple * vectors.values[at]
        ahead += np.uint64(1)


@kernel
def dual_sweep(
    rows: Vectors,
    order: Integers,
    slope: Callback,
    parameter: float,
    terms: Floats,
    column_scales: Floats,
    duals: Floats,
    raw: Floats,
    intercept_scale: float,
    least: float,
) -> tuple[float, float]:
    """Maximise ridge's dual in each row's own variable, the loss's `slope` at the optimum.

    A row's `terms` are its target, its weight over alpha, its squared length and its offset.
    Lowering its dual by one adds weight over alpha times the row, times any `column_scales`, to
    `raw`. Returns weighted sums of squares: of the changes, of which one below `least` is not worth
    making, and of what each row added to the primal's gradient before its change.
    """
    total, unsettled, slopes = 0.0, 0.0, raw[1:]
    for visit in range(len(order)):
        i = order[visit]
        ask_for(rows, order[min(visit + 2, len(order) - 1)])
        y, pull = terms[i, 0], terms[i, 1]
        reach = pull * (terms[i, 2] + intercept_scale)
        eta = terms[i, 3] + raw[0] + dot(rows, i, slopes)
        # The change c solves c = slope(y, eta - reach * c) - dual. Regula falsi, with halving.
        near, miss_near = 0.0, duals[i] - call(slope, y, eta, parameter)
        change = -miss_near
        unsettled += pull * reach * change * change
        goal = 0.02 * abs(miss_near)
        miss = change + duals[i] - call(slope, y, eta - reach * change, parameter)
        for _ in range(80):
            # Where the slope is flat, a small miss can be a long way past the answer.
            if abs(miss) <= goal and miss * change <= 0.25 * change * change:
                break
            between = change - miss * (change - near) / (miss - miss_near)
            miss_between = between + duals[i] - call(slope, y, eta - reach * between, parameter)
            if miss_between * miss < 0:
                near, miss_near = change, miss
            else:
                miss_near /= 2
            change, miss = between, miss_between
        gain = pull * change * change * (1 + reach)
        total += gain
        if gain < least:
            continue
        duals[i] += change
        raw[0] -= pull * change * intercept_scale
        if len(column_scales):
            add_weighted(rows, i, -pull * change, column_scales, slopes)
        else:
            _add_looking_ahead(
                rows, i, -pull * change, slopes, order[min(visit + 1, len(order) - 1)]
            )
    return total, unsettled
