"""The dual sweep for softmax, which solves for all of a sparse row's classes at once.

A column's coefficients for the classes lie side by side, so an entry meets them in whole registers.
"""

import numpy as np

from taut.arrays import Floats, Integers
from taut.compiled import inlined, kernel, prefetch
from taut.losses import series  # noqa: F401  It compiles the elementary functions.
from taut.losses.elementary import exp, log
from taut.matrices import lanes
from taut.matrices.kernels import Vectors
from taut.matrices.lanes import LANES, LINE
from taut.matrices.sweeps import ask_for


@kernel
def class_sweep(
    rows: Vectors,
    order: Integers,
    terms: Floats,
    column_scales: Floats,
    duals: Floats,
    raw: Floats,
    intercept_scale: float,
    least: float,
    scratch: Floats,
) -> tuple[float, float]:
    """As `dual_sweep`, but a row's target is its class's number, and each class has an offset.

    The rows of `raw` and of `scratch`, six of zeros, are whole multiples of `LANES` long.
    """
    total, unsettled, classes, width = 0.0, 0.0, duals.shape[1], raw.shape[1]
    eta, shares, change, last = scratch[0], scratch[1], scratch[2], len(rows.positions) - 1
    for visit in range(len(order)):
        i, ahead = order[visit], rows.starts[order[min(visit + 1, len(order) - 1)]]
        ask_for(rows, order[min(visit + 2, len(order) - 1)])
        start, stop, pull = rows.starts[i], rows.stops[i], terms[i, 1]
        for k in range(width):
            eta[k] = raw[0, k] + (terms[i, 3 + k] if k < classes else 0.0)
        for k in range(0, width, LANES):
            sums = lanes.zeros(raw, LINE)
            for at in range(start, stop):
                prefetch(raw, (rows.positions[min(ahead + at - start, last)] + 1) * width + k)
                met = lanes.load(raw, LINE, (rows.positions[np.uint64(at)] + 1) * width + k, raw)
                sums = lanes.plus(sums, rows.values[np.uint64(at)], met)
            lanes.add_to(eta, LINE, k, sums)

        reach = pull * (terms[i, 2] + intercept_scale)
        for k in range(classes):
            shares[k] = duals[i, k] + (k == terms[i, 0])
        miss = _solve_row(max(reach, 1e-100), classes, eta, shares, change, scratch[3:])
        gain = 0.0
        for k in range(classes):
            gain += pull * change[k] * change[k] * (1 + reach)
        total, unsettled = total + gain, unsettled + pull * reach * miss
        if gain < least:
            continue

        for k in range(classes):
            duals[i, k] += change[k]
            raw[0, k] -= pull * change[k] * intercept_scale
        for k in range(0, width, LANES):
            changes = lanes.load(change, LINE, k, raw)
            for at in range(np.uint64(start), np.uint64(stop)):
                j, multiple = rows.positions[at], -pull * rows.values[at]
                multiple *= column_scales[j] if len(column_scales) else 1.0
                share = lanes.plus(lanes.zeros(raw, LINE), multiple, changes)
                lanes.add_to(raw, LINE, (j + 1) * width + k, share)
    return total, unsettled


@inlined
def _solve_row(
    reach: float, classes: int, eta: Floats, old: Floats, change: Floats, scratch: Floats
) -> float:
    """Set the `change` in a row's `old` shares.

    The new shares are the softmax of `eta - reach * change`. With `u = reach * share`, that says
    `log(u) + u = level` for each class, where one constant in the levels makes the shares sum to
    one. Returns the squared distance from the old shares to the softmax of `eta`.
    """
    levels, logs, u = scratch[0], scratch[1], scratch[2]
    top, total, miss, ceiling = -np.inf, 0.0, 0.0, log(reach)
    for k in range(classes):
        top = max(top, eta[k])
    for k in range(len(u)):
        u[k] = exp(min(eta[k] - top, 0.0))
    for k in range(classes):
        total += u[k]
    constant = ceiling - top - log(total)
    for k in range(classes):
        miss += (u[k] / total - old[k]) ** 2
    for k in range(len(u)):
        levels[k] = eta[k] + constant + reach * old[k]
        # From above, Newton's method does not overshoot.
        bound = min(reach * max(u[k] / total, old[k]), max(levels[k], 1.0))
        logs[k] = min(log(max(bound, 1e-300)), levels[k])
    for _ in range(60):
        excess, slope, largest = -reach, 0.0, 0.0
        for k in range(len(u)):
            u[k] = exp(logs[k])
        for k in range(classes):
            ease = u[k] / (1 + u[k])
            excess, slope = excess + ease * (1 + levels[k] - logs[k]), slope + ease
        for k in range(classes):
            levels[k] -= excess / slope
            step = (levels[k] - logs[k] - u[k]) / (1 + u[k])
            logs[k], largest = min(logs[k] + step, ceiling), max(largest, abs(step))
            u[k] *= 1 + step
        # These shares already sum to one, and their error is of second order in the step.
        if not largest > 0.1:
            break
    for k in range(classes):
        change[k] = u[k] / reach - old[k]
    return miss
