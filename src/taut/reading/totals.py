"""Rows that sum up the others, and would wreck a fit."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from taut.errors import InputError
from taut.tables import cells
from taut.tables.table import Table
from taut.text import quote

_TOTAL = r"(?i)^ *(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt|totale|totaal):? *$"
_MEAN = r"(?i)^ *(?:average|mean|avg):? *$"
_MOST_COLUMNS = 30


def without_totals(table: Table, notes: list[str]) -> Table:
    """A last row is left out if arithmetic shows it to be a total; a doubtful one is refused."""
    while len(table) > 2 and _ends_in_summary(table):
        notes.append(f"{table.locate(len(table) - 1)}: left out, as it sums up the rows above it.")
        table = replace(table, frame=table.frame[:-1])
    last = table.frame[-1, :_MOST_COLUMNS].row(0)
    for position in (k for k, cell in enumerate(last) if k == 0 or re.match(_TOTAL, cell or "")):
        labels = table.frame.to_series(position)
        rows = labels.str.contains(_TOTAL).arg_true()
        # A word that recurs is a level, unless it is "subtotal".
        if len(rows) and len(table) > 2 and (len(rows) == 1 or "sub" in labels[rows[0]].lower()):
            raise InputError(
                f"{table.locate(rows[0])} looks like a row of totals. Remove it; or, if it is "
                f"data, write something else for {quote(labels[rows[0]])}."
            )
    return table


def _ends_in_summary(table: Table) -> bool:
    last = [cell or "" for cell in table.frame[-1, :_MOST_COLUMNS].row(0)]
    is_total, is_mean = (any(re.match(word, cell) for cell in last) for word in (_TOTAL, _MEAN))
    sums, means = [], []
    for name, cell in zip(table.columns, last, strict=False):
        if not re.search("[1-9]", cell):
            continue
        try:
            values = cells.as_numbers(table, name)
        except InputError:
            continue
        above = values[:-1].drop_nulls().to_numpy()
        if np.count_nonzero(above) < 2:
            continue
        sums.append(_agrees(values, float(above.sum()), 1e-4))
        means.append(_agrees(values, float(above.mean()), 5e-3))
        if not (is_total or is_mean or sums[-1]):
            return False
    if is_total or is_mean:
        # "Average" may be a rating, so it takes more than one column to convict it.
        return any(sums) if is_total else len(means) > 1 and all(means)
    return len(sums) > 1 and len(table) > 5


def _agrees(values: pl.Series, figure: float, tolerance: float) -> bool:
    return bool(abs(values[-1] - figure) <= tolerance * abs(figure))
