"""The table within a grid: its header, its rows and its columns."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from taut.arrays import Booleans, Integers
from taut.errors import InputError
from taut.reading.grid import Grid
from taut.reading.header import Top
from taut.reading.names import column_names, tidy
from taut.reading.options import Options
from taut.tables.table import Table
from taut.text import count


def table_in(
    grid: Grid, options: Options, expected: Sequence[str], keep_empty_rows: bool, notes: list[str]
) -> Table:
    if not grid.is_filled.any():
        below = f" below the {options.skip_rows} lines of --skip-rows" * bool(options.skip_rows)
        raise InputError(f"{grid.name} is empty{below}. It needs column names, then the rows.")
    first = _first_row(grid, options, expected, notes)
    header = [cell or "" for cell in grid.cells.row(first)]
    start = first + options.header
    if not options.header and (grid.widths[:first] == grid.widths[first]).all():
        start = 0 if not grid.is_filled[:first].any() else first
    filled = start + np.flatnonzero(grid.is_filled[start:])
    if not len(filled):
        raise InputError(
            f"{grid.name} has no rows below its column names. If it has no names, give --no-header."
        )
    if options.header:
        width = max(k for k, cell in enumerate(header, start=1) if tidy(cell) or k == 1)
    else:
        header, wanted = [""] * len(header), set(expected)
        width = max(k for k in range(1, grid.widths[first] + 1) if k == 1 or str(k) in wanted)
    width = _checked_width(grid, first, filled, width, options.header)

    rows = np.arange(start, filled[-1] + 1)
    is_row = (grid.widths[rows] > 0) | (width == 1) if keep_empty_rows else grid.is_filled[rows]
    if not is_row.all():
        notes.append(f"{grid.name}: left out {count(int((~is_row).sum()), 'empty row')}.")
    frame = grid.cells[start : filled[-1] + 1, :width]
    frame = frame if is_row.all() else frame.filter(is_row)
    frame.columns = column_names(grid.locate(first), header[:width], expected)
    if options.header:
        frame = _without_unnamed(frame, header, expected, grid.name, notes)
    lines, place = grid.lines[rows[is_row]], grid.place
    return Table(frame, grid.name, lambda row: f"{place} {lines[row]}", is_file=True)


def _first_row(grid: Grid, options: Options, expected: Sequence[str], notes: list[str]) -> int:
    if options.skip_rows is not None or not options.header:
        # Without a header, nothing tells a title from a row with gaps.
        return int(grid.is_filled.argmax())
    top = Top(grid)
    row = top.first_row(expected)
    top.require_header(row, expected)
    if row:
        notes.append(
            f"{grid.locate(top.positions[row])} is taken as the header; what is above it is left "
            "out (see --skip-rows)."
        )
    return int(top.positions[row])


def _checked_width(grid: Grid, first: int, filled: Integers, named: int, header: bool) -> int:
    """How many columns the table has, given that no row may have lost or gained a cell."""
    widths, declared, width = grid.widths[filled], int(grid.widths[first]), named
    is_bad = np.zeros(len(filled), bool)
    for position in range(named, grid.cells.width):
        has_value = _has_value(grid.cells.to_series(position))[filled]
        # Past the last name, a few cells have been pushed there; many are a column without a name.
        is_column = not header or grid.separator is None or has_value.mean() > 0.5
        if position >= declared or not is_column:
            is_bad |= has_value
        elif has_value.any():
            width = position + 1
    is_bad |= widths < width
    # Even an empty extra cell may be a last one that was pushed out of its column.
    is_bad |= widths > max(declared, np.median(widths))
    if is_bad.any():
        row = int(filled[is_bad.argmax()])
        advice = "Put a cell that holds the separator in quotes, and check --separator."
        if grid.widths[row] < width:
            advice = "Complete the line, or remove it if it is a total, a note or cut short."
        found, other = count(int(grid.widths[row]), "cell"), grid.lines[first]
        raise InputError(
            f"{grid.locate(row)}: {found}, but line {other} has {width}. {advice} If the table "
            "starts further down, give --skip-rows."
        )
    return width


def _has_value(cells: pl.Series) -> Booleans:
    return cells.str.contains(r"\S").fill_null(False).to_numpy()


def _without_unnamed(
    frame: pl.DataFrame, header: list[str], expected: Sequence[str], name: str, notes: list[str]
) -> pl.DataFrame:
    """Without the unnamed columns that are empty, or that hold the row numbers of pandas or R."""
    unwanted = []
    for position, (column, cell) in enumerate(zip(frame.columns, header, strict=False)):
        if tidy(cell) or column in expected:
            continue
        cells = frame.to_series(position)
        if not _has_value(cells).any():
            unwanted.append(column)
        elif position == 0 and cells.str.contains("^[0-9]+$").all() and cells.is_unique().all():
            unwanted.append(column)
            notes.append(f"{name}: left out the first column, which holds unnamed row numbers.")
    return frame.drop(unwanted) if unwanted else frame
