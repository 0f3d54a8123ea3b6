"""An epoch of the SGD that sets its own steps, and the merging of its halves."""

from typing import Any

import numpy as np

from taut.arrays import Floats, Integers
from taut.compiled import Callback, call, kernel, specialised
from taut.solvers.first_order.row_kernels import (
    GAP,
    RATE,
    SHARED,
    LaneTerms,
    Places,
    RowBlock,
    RowScratch,
    add_offsets,
    ask_for,
    column_at,
    gradient_term,
    load_row,
    next_row,
    row_dot,
    soft,
    to_slopes,
    upcoming_columns,
    weigh,
)


@specialised
def _predict(
    table: Floats,
    field: Any,
    owed: Any,
    z: Floats,
    columns: Places,
    start: Any,
    end: Any,
    upcoming: Places,
) -> tuple[float, float]:
    """A row's output, and how far a unit step would move that."""
    total = length = z.dtype.type(0)
    for at in range(start, end):
        j = column_at(columns, at)
        ask_for(table, upcoming, at - start, 1)
        total += z[at] * (soft(table[field, j], table[owed, j]) if owed else table[field, j])
        length += z[at] * z[at] * table[RATE, j]
    if upcoming is not None:
        for entry in range(end - start, np.uint64(len(upcoming))):
            ask_for(table, upcoming, entry, 1)
    return total, length


@kernel
def adaptive_epoch(
    rows: RowBlock,
    positions: Places,
    slope: Callback,
    table: Floats,
    lanes: LaneTerms,
    scratch: RowScratch,
    columns: Places,
    held: Floats,
    curves: Callback,
    recency: float,
) -> None:
    """Steps with a rate for each column, and a running average that favours recent iterates.

    A column meets the penalty only when a row touches it, `GAP` times as strongly, and implicitly,
    so that no strength is unstable. L1 thresholds add up in `owed` and apply on reading: noise
    grows more slowly than they do, so a column that should be zero stays exactly zero.

    Each row has the weight `recency` in the average, which is held as its `lag` behind the iterate:
    that is small, and so rounds finely.

    With an anchor, a row's slope there is subtracted and their mean, `drift`, added back (SVRG).
    """
    z, ends, pulls, _ = scratch
    outputs, visits = rows.targets.shape[1], len(rows.order)
    for first in range(0, visits, len(pulls)):
        count, end = min(len(pulls), visits - first), np.uint64(0)
        for member in range(count):
            visit = first + member
            start = end if columns is not None else np.uint64(0)
            end = ends[member] = load_row(rows, positions, visit, z, columns, start)
            length, upcoming = 0.0, upcoming_columns(rows, positions, visit)
            for lane in lanes.active:
                eta = pulls[member, lane]
                for k in range(outputs):
                    unit = lane * outputs + k
                    field = np.uint64(SHARED + unit)
                    owed = np.uint64(lanes.owed and lanes.owed + unit)
                    eta[k], length = _predict(table, field, owed, z, columns, start, end, upcoming)
                    if lanes.anchor:
                        anchor = np.uint64(lanes.anchor + unit)
                        held[k] = row_dot(table, anchor, z, columns, start, end, upcoming)
                add_offsets(rows, visit, eta)
                curvature = 0.0
                for k in range(outputs):
                    curvature = max(curvature, call(curves, rows.targets[visit, k], eta[k], 0.0))
                to_slopes(rows, slope, visit, eta)
                if lanes.anchor:
                    add_offsets(rows, visit, held)
                    to_slopes(rows, slope, visit, held)
                    for k in range(outputs):
                        eta[k] -= held[k]
                # A long or heavy row may be fitted by its step, but never overshot.
                weight = rows.weights[visit]
                weight /= max(1.0, weight * curvature * length * lanes.pace[lane])
                weigh(scratch, columns, member, lane, weight, count)

        merged = count if columns is None else 1
        for lane in lanes.active:
            for k in range(outputs):
                for member in range(count // merged):
                    term, unit = (
                        gradient_term(scratch, columns, member, lane, k, count),
                        lane * outputs + k,
                    )
                    later = next_row(columns, term[3], ends[count - 1])
                    # Plain ridge gets a loop of its own, with no tests in it.
                    if lanes.owed or lanes.drift or len(lanes.limits):
                        _move(
                            table, lanes, lane, unit, term, columns, later, merged, recency, lanes
                        )
                    else:
                        _move(table, lanes, lane, unit, term, columns, later, merged, recency, None)


@specialised
def _move(
    table: Floats,
    lanes: LaneTerms,
    lane: int,
    unit: int,
    term: tuple[Floats, float, Any, Any],
    columns: Places,
    later: Places,
    rows: int,
    recency: float,
    extras: LaneTerms | None,
) -> None:
    """Step against a `term`, which is the summed gradient of some `rows`."""
    real, (x, multiple, start, end) = table.dtype.type, term
    field, lag = np.uint64(SHARED + unit), np.uint64(lanes.lag + unit)
    owed, drift = np.uint64(lanes.owed + unit), np.uint64(lanes.drift + unit)
    l1, l2 = real(rows * lanes.l1[lane]), real(rows * lanes.l2[lane])
    pace, pull, fading = real(lanes.pace[lane]), real(multiple), real(rows * recency)
    for at in range(start, end):
        j = column_at(columns, at)
        ask_for(table, later, at - start, 0)
        gap, step, u = table[GAP, j], pace * table[RATE, j], table[field, j]
        share = gap if j else real(0)
        if extras is not None and len(extras.limits):
            share = gap * real(extras.limits[j, 0])
        step /= real(1) + step * share * l2
        gradient, before = pull * real(x[at]), u
        if extras is not None and extras.drift:
            gradient += real(rows) * gap * table[drift, j]
        if extras is not None and extras.owed:
            before = soft(u, table[owed, j])
        after = table[field, j] = u - step * (gradient + share * l2 * before)
        if extras is not None and extras.owed:
            table[owed, j] += step * share * l1
            after = soft(after, table[owed, j])
        if extras is not None and len(extras.limits):
            inside = real(min(max(after, extras.limits[j, 1]), extras.limits[j, 2]))
            if inside != after:
                table[field, j] += inside - after
                after = inside
        table[lag, j] = max(real(1) - gap * fading, real(0)) * (table[lag, j] + (before - after))


@kernel
def merge(
    table: Floats,
    twin: Floats,
    shared: Floats,
    lanes: LaneTerms,
    curvatures: Floats,
    span: Integers,
) -> None:
    """Join, on a `span` of columns, two one-lane tables that began as `shared` and saw other rows.

    A column that settled on either half of the rows takes their mean. One that hardly moved takes
    the sum of their changes. Between, if each half left `exp(-s)` of its error, then two in turn
    would have left `exp(-2 s)`: that is the mean change times about `1 + exp(-s)`. Here the
    lane's pace is summed over a half's rows.
    """
    outputs, steps, l2 = lanes.lag - SHARED, lanes.pace[0], lanes.l2[0]
    for j in range(span[0], span[1]):
        s = steps * table[RATE, j] * (curvatures[j] + l2)
        boost = 1 + max(1 - s / 2, 0.0) ** 2
        for field in range(SHARED, len(table)):
            joined = (table[field, j] + twin[field, j]) / 2
            if not lanes.lag <= field < lanes.lag + outputs:
                joined += (boost - 1) * (joined - shared[field - SHARED, j])
                shared[field - SHARED, j] = joined
            table[field, j] = twin[field, j] = joined
