"""A file's target as quantities or as class labels, with nulls where a row has none."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from taut.errors import InputError
from taut.losses import named
from taut.shards.values import gathered, mapped
from taut.tables.census import Merger, census_of, sampled
from taut.tables.coded import Coded
from taut.tables.levels import codes_of, levels_of
from taut.tables.sharded import AnyTable, ShardedTable, read_column, refuse_any
from taut.text import quote

if TYPE_CHECKING:
    from taut.parameters import Task

_EXACT_INTEGERS = 2**53


def read_target(table: AnyTable, name: str, task: Task | None) -> tuple[Task, Any]:
    """Unless the task is stated, a target of text or of two values means classification."""
    if task == "regression":
        return task, read_column(table, name, "number")
    if task == "classification" or name in table.categorical:
        return "classification", _labels(table, name)
    # This refuses a stray word, which would turn a quantity into hundreds of classes.
    values = read_column(table, name, None)
    some = pl.concat(gathered(_three_values, values))
    if some.dtype == pl.Datetime:
        raise InputError(
            f"The target, {quote(name)}, holds dates. Predict a number of days instead, or give "
            "--task classification if they are labels."
        )
    if some.dtype != pl.Float64:
        return "classification", mapped(_with_gaps_of, _labels(table, name), values)
    if some.n_unique() == 2:
        return "classification", _whole_if_possible(values)
    return "regression", values


def require_in_range(table: AnyTable, name: str, y: Any, loss: str) -> None:
    """The fit checks this too, but knows no file or line."""
    kind = named(loss)
    if kind.is_valid(np.ones(1)) is not None:
        needed = f"a target that is {kind.valid_range}, for {loss} loss"
        is_bad = mapped(_is_out_of_range, y, loss)
        refuse_any(table, is_bad, name, needed, "Correct it or remove the row.")


def label_numbers(table: AnyTable, name: str, text: Any) -> Any:
    """Whole numbers keep all their digits, which as floats long ones would not."""
    numbers = read_column(table, name, "number")
    integers = mapped(_as_integers, text)
    is_whole = all(gathered(_have_as_many_gaps, integers, numbers))
    return integers if is_whole else _whole_if_possible(numbers)


def _labels(table: AnyTable, name: str) -> Any:
    """Numbers where all labels are, except for codes such as 007, which stay as written."""
    if isinstance(table, ShardedTable):
        is_boolean = table.holds(name) == "boolean"
    else:
        is_boolean = table.column(name).dtype == pl.Boolean
    if is_boolean:
        return read_column(table, name, "boolean")
    text = read_column(table, name, "category")
    if all(gathered(_are_numbers, text)):
        return label_numbers(table, name, text)
    merger = Merger(partial(sampled, most=None))
    for census in gathered(census_of, mapped(Coded.of, text)):
        merger.add(census)
    return mapped(_as_levels, text, levels_of(merger.total(), merge_spellings=True)[0])


def _whole_if_possible(numbers: Any) -> Any:
    return mapped(_as_integers, numbers) if all(gathered(_are_whole, numbers)) else numbers


def _three_values(values: pl.Series) -> pl.Series:
    return values.drop_nulls().unique().head(3)


def _with_gaps_of(labels: pl.Series, values: pl.Series) -> pl.Series:
    return labels.set(values.is_null(), None)


def _is_out_of_range(y: pl.Series, loss: str) -> pl.Series:
    return ~pl.Series(named(loss).is_valid(y.to_numpy())) & y.is_not_null()


def _are_numbers(text: pl.Series) -> bool:
    is_number = text.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    return (is_number | text.is_null()).all() and not text.str.contains(r"^0\d").any()


def _are_whole(numbers: pl.Series) -> bool:
    return ((numbers == numbers.floor()) & (numbers.abs() <= _EXACT_INTEGERS)).all()


def _as_integers(values: pl.Series) -> pl.Series:
    return values.cast(pl.Int64, strict=False)


def _have_as_many_gaps(one: pl.Series, other: pl.Series) -> bool:
    return one.null_count() == other.null_count()


def _as_levels(text: pl.Series, levels: tuple[str, ...]) -> pl.Series:
    codes = pl.Series(codes_of(text, levels))
    return pl.Series("cells", levels, pl.String).gather(codes.set(codes < 0, None))
