"""SGD's compiled loops over rows, for several models (lanes) at once.

A row is first loaded into scratch, centred and scaled, with the intercept's one in front. Only
loading knows the storage: `columns` then says where the entries belong, or is None if they are all
there. `table` has a row for each field and a column for each coefficient. For sparse rows it is in
column-major order, so that all that is known of a coefficient shares a cache line.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats, Integers
from taut.compiled import Callback, call, kernel, prefetch, specialised

type Places = NDArray[np.uint32] | None

# The fields that all lanes share: a column's step, and the rows between two that touch it.
RATE, GAP, SHARED = 0, 1, 2


class RowBlock(NamedTuple):
    """The rows `order` of a matrix, with their targets, any offsets, and relative weights.

    Row `i` is `values[edges[i]:edges[i + 1]]`. Entries become `(x - shift) * scale`; an empty
    `scale` means ones. Of sparse columns only the `shifted` have a shift; that list ends in one
    past the last column. If `exclusive`, the slope is taken at the softmax of the outputs.
    """

    values: Floats
    edges: Integers
    order: Integers
    targets: Floats
    offsets: Floats
    parameters: Floats
    weights: Floats
    ones: float
    shift: Floats
    scale: Floats
    shifted: Integers
    exclusive: bool


class RowScratch(NamedTuple):
    """A batch's entries and where each row ends, its rows' slopes, and their sum if it is dense."""

    z: Floats
    ends: Integers
    pulls: Floats
    summed: Floats


class LaneTerms(NamedTuple):
    """Each lane's strengths and step, and where each field starts; zero for one that is absent.

    Output `k` of lane `i` is `i * outputs + k` rows into a field. `limits` is empty, or holds each
    column's penalty factor, lower bound and upper bound.
    """

    active: Integers
    l1: Floats
    l2: Floats
    pace: Floats
    limits: Floats
    lag: int
    owed: int
    anchor: int
    drift: int


@specialised
def _at(columns: Places, at: Any) -> Any:
    if columns is None:
        return at
    return np.uint64(columns[at])


@specialised
def _soft(value: float, threshold: float) -> float:
    return value - min(max(value, -threshold), threshold)


@specialised
def _look_ahead(rows: RowBlock, positions: Places, visit: int) -> None:
    """A shuffled row misses the cache unless it is asked for early."""
    last = len(rows.order) - 1
    prefetch(rows.edges, rows.order[min(visit + 20, last)])
    row = rows.order[min(visit + (2 if positions is None else 10), last)]
    start = rows.edges[row]
    for at in range(start, min(rows.edges[row + 1] + 7, start + 256), 8):
        prefetch(rows.values, at)
        if positions is not None:
            prefetch(positions, at)


@specialised
def _load(
    rows: RowBlock,
    positions: Places,
    visit: int,
    z: Floats,
    columns: Places,
    end: Any,
) -> Any:
    """Append a row to the scratch at `end`, and return where it now ends."""
    _look_ahead(rows, positions, visit)
    row, one = rows.order[visit], np.uint64(1)
    start, stop = np.uint64(rows.edges[row]), np.uint64(rows.edges[row + 1])
    z[end] = rows.ones
    if positions is None or columns is None:
        for j in range(stop - start):
            z[j + one] = (rows.values[start + j] - rows.shift[j]) * rows.scale[j]
        return stop - start + one

    columns[end], at, first = 0, start, end + one
    end = first
    for shifted in rows.shifted:
        while at < stop and positions[at] < shifted:
            z[end], columns[end] = rows.values[at], positions[at] + 1
            at, end = at + one, end + one
        if shifted < len(rows.shift):
            is_stored = at < stop and positions[at] == shifted
            z[end] = (rows.values[at] if is_stored else 0.0) - rows.shift[shifted]
            columns[end] = shifted + 1
            at, end = at + np.uint64(is_stored), end + one
    for entry in range(first, end if len(rows.scale) else first):
        z[entry] *= rows.scale[columns[entry] - one]
    return end


@specialised
def _upcoming(rows: RowBlock, positions: Places, visit: int) -> Places:
    """The columns of a row that is a few visits away."""
    if positions is None:
        return None
    row = rows.order[min(visit + 4, len(rows.order) - 1)]
    return positions[rows.edges[row] : rows.edges[row + 1]]


@specialised
def _next_row(columns: Places, end: Any, last: Any) -> Places:
    """The rest of a batch's columns, which may have left the nearest cache since they were read."""
    if columns is None:
        return None
    return columns[end:last]


@specialised
def _ask_for(table: Floats, upcoming: Places, entry: Any, offset: int) -> None:
    """Rare columns miss the cache too. Asking for them one by one keeps memory busy."""
    if upcoming is not None and entry < np.uint64(len(upcoming)):
        prefetch(table, (np.intp(upcoming[entry]) + offset) * len(table))


@specialised
def _dot(
    table: Floats, field: Any, z: Floats, columns: Places, start: Any, end: Any, upcoming: Places
) -> float:
    total = 0.0
    for at in range(start, end):
        _ask_for(table, upcoming, at - start, 1)
        total += z[at] * table[field, _at(columns, at)]
    return total


@specialised
def _add_offsets(rows: RowBlock, visit: int, eta: Floats) -> None:
    for k in range(rows.offsets.shape[1]):
        eta[k] += rows.offsets[visit, k]


@specialised
def _slopes(rows: RowBlock, slope: Callback, visit: int, eta: Floats) -> None:
    """Replace one row's outputs by its loss's gradient in them."""
    if rows.exclusive:
        top, total = -np.inf, 0.0
        for k in range(len(eta)):
            top = max(top, eta[k])
        for k in range(len(eta)):
            eta[k] = math.exp(eta[k] - top)
            total += eta[k]
        for k in range(len(eta)):
            eta[k] /= total
    for k in range(len(eta)):
        eta[k] = call(slope, rows.targets[visit, k], eta[k], rows.parameters[k])


@specialised
def _settle(table: Floats, field: Any, paid: Any, owed: float, size: float) -> None:
    """Write out a lazily held model: every column pays what it owes, and takes on `size`."""
    for j in range(1, table.shape[1]):
        if owed:
            table[field, j] = _soft(table[field, j], owed - table[paid, j])
            table[paid, j] = 0.0
        table[field, j] *= size


@kernel
def textbook_epoch(
    rows: RowBlock,
    positions: Places,
    slope: Callback,
    table: Floats,
    lanes: LaneTerms,
    scratch: RowScratch,
    columns: Places,
    sizes: Floats,
    debts: Floats,
    is_last: bool,
) -> None:
    """`w = soft(w - step * (mean gradient + l2 * w), step * l1)` for each batch.

    A batch costs only its entries. Ridge's shrinking goes into one number for each lane, its
    size: `w = size * table`. Thresholds add up in its debt, which a column pays when next read.
    """
    z, ends, pulls, _ = scratch
    outputs, visits, one = rows.targets.shape[1], len(rows.order), np.uint64(1)
    for first in range(0, visits, len(pulls)):
        count, end = min(len(pulls), visits - first), np.uint64(0)
        for member in range(count):
            start = end if columns is not None else np.uint64(0)
            end = _load(rows, positions, first + member, z, columns, start)
            ends[member], upcoming = end, _upcoming(rows, positions, first + member)
            for lane in lanes.active:
                eta, debt = pulls[member, lane], debts[lane]
                for k in range(outputs):
                    field = np.uint64(SHARED + lane * outputs + k)
                    if lanes.owed:
                        paid = np.uint64(lanes.owed + lane * outputs + k)
                        for at in range(start + one, end):
                            j = _at(columns, at)
                            table[field, j] = _soft(table[field, j], debt - table[paid, j])
                            table[paid, j] = debt
                    slopes = _dot(table, field, z, columns, start + one, end, upcoming)
                    eta[k] = rows.ones * table[field, 0] + sizes[lane] * slopes
                _add_offsets(rows, first + member, eta)
                _slopes(rows, slope, first + member, eta)
                _weigh(scratch, columns, member, lane, rows.weights[first + member], count)

        for lane in lanes.active:
            step = lanes.pace[lane]
            sizes[lane] *= 1 - step * lanes.l2[lane]
            for k in range(outputs if sizes[lane] < 1e-6 else 0):
                unit = lane * outputs + k
                _settle(table, SHARED + unit, lanes.owed + unit, debts[lane], sizes[lane])
            if sizes[lane] < 1e-6:
                sizes[lane], debts[lane] = 1.0, 0.0
            debts[lane] += step * lanes.l1[lane] / sizes[lane]
            for k in range(outputs):
                field = np.uint64(SHARED + lane * outputs + k)
                for member in range(1 if columns is None else count):
                    x, pull, start, end = _term(scratch, columns, member, lane, k, count)
                    pull *= step / count
                    table[field, 0] -= pull * x[start]
                    pull /= sizes[lane]
                    later = _next_row(columns, end, ends[count - 1])
                    for at in range(start + one, end):
                        _ask_for(table, later, at - start, 0)
                        table[field, _at(columns, at)] -= pull * x[at]
    for lane in lanes.active[: len(lanes.active) * is_last]:
        for unit in range(lane * outputs, (lane + 1) * outputs):
            _settle(table, SHARED + unit, lanes.owed + unit, debts[lane], sizes[lane])
        sizes[lane], debts[lane] = 1.0, 0.0


@specialised
def _weigh(
    scratch: RowScratch, columns: Places, member: int, lane: int, weight: float, count: int
) -> None:
    """Weigh a row's slopes. The rows of a dense batch are summed, to move the model only once."""
    z, _, pulls, summed = scratch
    for k in range(pulls.shape[2]):
        pull = pulls[member, lane, k] = weight * pulls[member, lane, k]
        if columns is None and count > 1:
            total = summed[lane * pulls.shape[2] + k]
            for j in range(np.uint64(len(z))):
                total[j] = pull * z[j] + (total[j] if member else 0.0)


@specialised
def _term(
    scratch: RowScratch, columns: Places, member: int, lane: int, k: int, count: int
) -> tuple[Floats, float, Any, Any]:
    """One term of a batch's gradient: a multiple of the entries between two places."""
    z, ends, pulls, summed = scratch
    if columns is None and count > 1:
        return summed[lane * pulls.shape[2] + k], 1.0, np.uint64(0), np.uint64(len(z))
    start = ends[member - 1] if columns is not None and member else 0
    return z, pulls[member, lane, k], np.uint64(start), np.uint64(ends[member])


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
        j = _at(columns, at)
        _ask_for(table, upcoming, at - start, 1)
        total += z[at] * (_soft(table[field, j], table[owed, j]) if owed else table[field, j])
        length += z[at] * z[at] * table[RATE, j]
    if upcoming is not None:
        for entry in range(end - start, np.uint64(len(upcoming))):
            _ask_for(table, upcoming, entry, 1)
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
            end = ends[member] = _load(rows, positions, visit, z, columns, start)
            length, upcoming = 0.0, _upcoming(rows, positions, visit)
            for lane in lanes.active:
                eta = pulls[member, lane]
                for k in range(outputs):
                    unit = lane * outputs + k
                    field = np.uint64(SHARED + unit)
                    owed = np.uint64(lanes.owed and lanes.owed + unit)
                    eta[k], length = _predict(table, field, owed, z, columns, start, end, upcoming)
                    if lanes.anchor:
                        anchor = np.uint64(lanes.anchor + unit)
                        held[k] = _dot(table, anchor, z, columns, start, end, upcoming)
                _add_offsets(rows, visit, eta)
                curvature = 0.0
                for k in range(outputs):
                    curvature = max(curvature, call(curves, rows.targets[visit, k], eta[k], 0.0))
                _slopes(rows, slope, visit, eta)
                if lanes.anchor:
                    _add_offsets(rows, visit, held)
                    _slopes(rows, slope, visit, held)
                    for k in range(outputs):
                        eta[k] -= held[k]
                # A long or heavy row may be fitted by its step, but never overshot.
                weight = rows.weights[visit]
                weight /= max(1.0, weight * curvature * length * lanes.pace[lane])
                _weigh(scratch, columns, member, lane, weight, count)

        merged = count if columns is None else 1
        for lane in lanes.active:
            for k in range(outputs):
                for member in range(count // merged):
                    term, unit = _term(scratch, columns, member, lane, k, count), lane * outputs + k
                    later = _next_row(columns, term[3], ends[count - 1])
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
        j = _at(columns, at)
        _ask_for(table, later, at - start, 0)
        gap, step, u = table[GAP, j], pace * table[RATE, j], table[field, j]
        share = gap if j else real(0)
        if extras is not None and len(extras.limits):
            share = gap * real(extras.limits[j, 0])
        step /= real(1) + step * share * l2
        gradient, before = pull * real(x[at]), u
        if extras is not None and extras.drift:
            gradient += real(rows) * gap * table[drift, j]
        if extras is not None and extras.owed:
            before = _soft(u, table[owed, j])
        after = table[field, j] = u - step * (gradient + share * l2 * before)
        if extras is not None and extras.owed:
            table[owed, j] += step * share * l1
            after = _soft(after, table[owed, j])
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


@kernel
def longest_row(rows: RowBlock, positions: Places, z: Floats, columns: Places) -> float:
    """The largest weighted squared length."""
    longest = 0.0
    for visit in range(len(rows.order)):
        length = 0.0
        for at in range(_load(rows, positions, visit, z, columns, np.uint64(0))):
            length += z[at] * z[at]
        longest = max(longest, rows.weights[visit] * length)
    return longest
