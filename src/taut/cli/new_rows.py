"""The files of `taut predict` and `taut score`, matched to a model's columns."""

from typing import TYPE_CHECKING

from taut.arrays import Array2D
from taut.cli.messages import note
from taut.cli.sources import Source
from taut.errors import InputError
from taut.model import Model
from taut.tables.table import Table
from taut.text import count

if TYPE_CHECKING:
    from taut.reading.libsvm import Examples


def used_columns(model: Model) -> list[str]:
    encoding = model.columns.encoding
    return [c.name for c in encoding.columns if c.kind != "unused"] if encoding else []


def table_inputs(table: Table, model: Model, target: str | None) -> Table:
    """The model's columns by name or, if it has no names, all but the target in order."""
    if model.columns.encoding:
        return table.select(used_columns(model))
    columns = [name for name in table.columns if name != target]
    if len(columns) != model.columns.width:
        raise InputError(
            f"The model was fitted on {count(model.columns.width, 'column')} without names, but "
            f"{table.name} has {len(columns):,}. Give it just those columns, in the same order."
        )
    return table.select(columns)


def libsvm_inputs(source: Source, model: Model) -> tuple[Array2D, Table]:
    """The rows, with indices counted as they were in training, and their labels."""
    if model.columns.encoding:
        raise InputError(
            "The model was fitted on a table with named columns, which a libsvm file lacks. "
            "Give it a table."
        )
    examples, width = source.examples(), model.columns.width
    base = model.columns.index_base if source.index_base is None else source.index_base
    if base is None:
        base = _evident_base(examples, width)
    X, outside = examples.matrix(base, width)
    if outside:
        note(
            f"ignored {count(outside, 'value')} with an index outside the model's, which run "
            f"from {base} to {base + width - 1}."
        )
    return X, examples.label_table()


def _evident_base(examples: "Examples", width: int) -> int:
    if 0 in examples.indices:
        return 0
    if examples.indices.max(initial=0) == width:
        return 1
    raise InputError(
        f"The model was fitted on an array, and {examples.name} does not show whether its first "
        "column has the index 0 or 1. Say which with --index-base."
    )
