"""How SGD's compiled epochs read rows, for several models (lanes) at once.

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
def column_at(columns: Places, at: Any) -> Any:
    if columns is None:
        return at
    return np.uint64(columns[at])


@specialised
def soft(value: float, threshold: float) -> float:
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
def load_row(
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
def upcoming_columns(rows: RowBlock, positions: Places, visit: int) -> Places:
    """The columns of a row that is a few visits away."""
    if positions is None:
        return None
    row = rows.order[min(visit + 4, len(rows.order) - 1)]
    return positions[rows.edges[row] : rows.edges[row + 1]]


@specialised
def next_row(columns: Places, end: Any, last: Any) -> Places:
    """The rest of a batch's columns, which may have left the nearest cache since they were read."""
    if columns is None:
        return None
    return columns[end:last]


@specialised
def ask_for(table: Floats, upcoming: Places, entry: Any, offset: int) -> None:
    """Rare columns miss the cache too. Asking for them one by one keeps memory busy."""
    if upcoming is not None and entry < np.uint64(len(upcoming)):
        prefetch(table, (np.intp(upcoming[entry]) + offset) * len(table))


@specialised
def row_dot(
    table: Floats, field: Any, z: Floats, columns: Places, start: Any, end: Any, upcoming: Places
) -> float:
    total = 0.0
    for at in range(start, end):
        ask_for(table, upcoming, at - start, 1)
        total += z[at] * table[field, column_at(columns, at)]
    return total


@specialised
def add_offsets(rows: RowBlock, visit: int, eta: Floats) -> None:
    for k in range(rows.offsets.shape[1]):
        eta[k] += rows.offsets[visit, k]


@specialised
def to_slopes(rows: RowBlock, slope: Callback, visit: int, eta: Floats) -> None:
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
def weigh(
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
def gradient_term(
    scratch: RowScratch, columns: Places, member: int, lane: int, k: int, count: int
) -> tuple[Floats, float, Any, Any]:
    """One term of a batch's gradient: a multiple of the entries between two places."""
    z, ends, pulls, summed = scratch
    if columns is None and count > 1:
        return summed[lane * pulls.shape[2] + k], 1.0, np.uint64(0), np.uint64(len(z))
    start = ends[member - 1] if columns is not None and member else 0
    return z, pulls[member, lane, k], np.uint64(start), np.uint64(ends[member])


@kernel
def longest_row(rows: RowBlock, positions: Places, z: Floats, columns: Places) -> float:
    """The largest weighted squared length."""
    longest = 0.0
    for visit in range(len(rows.order)):
        length = 0.0
        for at in range(load_row(rows, positions, visit, z, columns, np.uint64(0))):
            length += z[at] * z[at]
        longest = max(longest, rows.weights[visit] * length)
    return longest
