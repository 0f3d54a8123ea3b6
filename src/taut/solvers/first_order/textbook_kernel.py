"""An epoch of SGD with the user's step."""

from typing import Any

import numpy as np

from taut.arrays import Floats
from taut.compiled import Callback, kernel, specialised
from taut.solvers.first_order.row_kernels import (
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
def _settle(table: Floats, field: Any, paid: Any, owed: float, size: float) -> None:
    """Write out a lazily held model: every column pays what it owes, and takes on `size`."""
    for j in range(1, table.shape[1]):
        if owed:
            table[field, j] = soft(table[field, j], owed - table[paid, j])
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
            end = load_row(rows, positions, first + member, z, columns, start)
            ends[member], upcoming = end, upcoming_columns(rows, positions, first + member)
            for lane in lanes.active:
                eta, debt = pulls[member, lane], debts[lane]
                for k in range(outputs):
                    field = np.uint64(SHARED + lane * outputs + k)
                    if lanes.owed:
                        paid = np.uint64(lanes.owed + lane * outputs + k)
                        for at in range(start + one, end):
                            j = column_at(columns, at)
                            table[field, j] = soft(table[field, j], debt - table[paid, j])
                            table[paid, j] = debt
                    slopes = row_dot(table, field, z, columns, start + one, end, upcoming)
                    eta[k] = rows.ones * table[field, 0] + sizes[lane] * slopes
                add_offsets(rows, first + member, eta)
                to_slopes(rows, slope, first + member, eta)
                weigh(scratch, columns, member, lane, rows.weights[first + member], count)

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
                    x, pull, start, end = gradient_term(scratch, columns, member, lane, k, count)
                    pull *= step / count
                    table[field, 0] -= pull * x[start]
                    pull /= sizes[lane]
                    later = next_row(columns, end, ends[count - 1])
                    for at in range(start + one, end):
                        ask_for(table, later, at - start, 0)
                        table[field, column_at(columns, at)] -= pull * x[at]
    for lane in lanes.active[: len(lanes.active) * is_last]:
        for unit in range(lane * outputs, (lane + 1) * outputs):
            _settle(table, SHARED + unit, lanes.owed + unit, debts[lane], sizes[lane])
        sizes[lane], debts[lane] = 1.0, 0.0
