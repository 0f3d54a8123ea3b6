"""Rows that sum up the others, and would wreck a fit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from taut.arrays import Booleans, Floats
from taut.errors import Caveat, InputError
from taut.reading.delimited import Records
from taut.reading.records import escaped
from taut.tables import cells
from taut.tables.table import Table
from taut.text import quote

_WORD = r" *(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt|totale|totaal):? *"
# Each such word holds one of these, which are found much faster.
_STEMS = "tota|sum|gesamt"
_TOTAL = f"(?i)^{_WORD}$"
_MEAN = r"(?i)^ *(?:average|mean|avg):? *$"
_MOST_COLUMNS = 30


@dataclass(frozen=True)
class Tally:
    """What the checks need of rows that are no longer in memory, for each of the first columns.

    `figures` has its sum, count and count of non-zeros, or NaN if it is not of numbers. `labels`
    has the place and the text of its first two words for a total.
    """

    rows: int
    figures: Floats
    labels: list[list[tuple[str, str]]]


def tally_of(table: Table) -> Tally:
    names = table.columns[:_MOST_COLUMNS]
    figures = np.array([_figures(_numbers(table, name)) for name in names])
    return Tally(len(table), figures, [_labels(table, name) for name in names])


def without_totals(table: Table, notes: list[str], above: Sequence[Tally] = ()) -> Table:
    """A last row is left out if arithmetic shows it to be a total; a doubtful one is refused."""
    earlier = sum(tally.rows for tally in above)
    while len(table) and earlier + len(table) > 2 and _ends_in_summary(table, above):
        place = table.locate(len(table) - 1)
        notes.append(Caveat(f"{place}: left out, as it sums up the rows above it."))
        table = replace(table, frame=table.frame[:-1])
    for position, cell in enumerate(_last(table) if earlier + len(table) > 2 else ()):
        if position == 0 or re.match(_TOTAL, cell):
            found = [label for tally in above for label in tally.labels[position]]
            found += _labels(table, table.columns[position])
            # A word that recurs is a level, unless it is "subtotal".
            if found and (len(found) == 1 or "sub" in found[0][1].lower()):
                raise InputError(
                    f"{found[0][0]} looks like a row of totals. Remove it; or, if it is data, "
                    f"write something else for {quote(found[0][1])}."
                )
    return table


def has_total_label(records: Records, chosen: Booleans) -> bool:
    """Whether a `chosen` record starts with a word for a total, or does so after its row number."""
    if not pl.Series([records.content]).cast(pl.String).str.contains(f"(?i){_STEMS}")[0]:
        return False
    s, texts = escaped(records.separator), records.texts.filter(chosen)
    return bool(texts.str.contains(f'(?i)^(?:"?[0-9]*"?{s})?"?{_WORD}"?(?:{s}|$)').any())


def may_end_in_summary(tail: Table) -> bool:
    """From a file's last rows: whether the very last is labelled as one, or mostly the largest."""
    last = _last(tail)
    if any(re.match(word, cell) for cell in last for word in (_TOTAL, _MEAN)):
        return True
    names = [n for n, cell in zip(tail.columns, last, strict=False) if re.search("[1-9]", cell)]
    is_largest: list[bool] = []
    for name in names:
        if (values := _numbers(tail, name)) is not None:
            sizes = np.nan_to_num(np.abs(values.to_numpy()))
            is_largest.append(bool(sizes[-1] > sizes[:-1].max(initial=0)))
        if is_largest.count(False) > len(names) / 2:
            return False
    return sum(is_largest) >= max(len(is_largest) / 2, 2)


def _last(table: Table) -> list[str]:
    return [cell or "" for row in table.frame[-1:, :_MOST_COLUMNS].rows() for cell in row]


def _labels(table: Table, name: str) -> list[tuple[str, str]]:
    labels = table.column(name)
    return [(table.locate(row), labels[row]) for row in labels.str.contains(_TOTAL).arg_true()[:2]]


def _numbers(table: Table, name: str) -> pl.Series | None:
    try:
        return cells.as_numbers(table, name)
    except InputError:
        return None


def _figures(values: pl.Series | None) -> Floats:
    if values is None:
        return np.full(3, np.nan)
    present = values.drop_nulls().to_numpy()
    return np.array([present.sum(), len(present), np.count_nonzero(present)], np.float64)


def _ends_in_summary(table: Table, above: Sequence[Tally]) -> bool:
    last = _last(table)
    is_total, is_mean = (any(re.match(word, cell) for cell in last) for word in (_TOTAL, _MEAN))
    sums, means = [], []
    for position, (name, cell) in enumerate(zip(table.columns, last, strict=False)):
        if not re.search("[1-9]", cell) or (values := _numbers(table, name)) is None:
            continue
        figures = _figures(values[:-1]) + sum(tally.figures[position] for tally in above)
        total, present, nonzeros = figures.tolist()
        if not nonzeros >= 2:
            continue
        sums.append(_agrees(values, total, 1e-4))
        means.append(_agrees(values, total / present, 5e-3))
        if not (is_total or is_mean or sums[-1]):
            return False
    if is_total or is_mean:
        # "Average" may be a rating, so it takes more than one column to convict it.
        return any(sums) if is_total else len(means) > 1 and all(means)
    return len(sums) > 1 and len(table) + sum(tally.rows for tally in above) > 5


def _agrees(values: pl.Series, figure: float, tolerance: float) -> bool:
    return bool(abs(values[-1] - figure) <= tolerance * abs(figure))
