"""What the columns of a file stand for: the target, the weights and the model's inputs."""

import numpy as np
import polars as pl

from taut.arrays import Integers
from taut.cli.csv_file import CsvFile, parse_numbers
from taut.errors import InputError
from taut.model import Model
from taut.parameters import Task
from taut.text import count


def infer_task(data: CsvFile, target: str) -> Task:
    """A target of text or of two values means classification."""
    numbers = parse_numbers(data.text(target))
    if numbers.null_count() * 2 >= len(numbers):
        return "classification"
    # One stray word must not turn a quantity into hundreds of classes.
    advice = "Correct it, or use --task classification if these are labels."
    return "classification" if data.numbers(target, advice).n_unique() == 2 else "regression"


def class_labels(data: CsvFile, target: str) -> pl.Series:
    """Numbers where all labels are, except for codes such as 007, which stay as written."""
    cells = data.text(target)
    numbers = parse_numbers(cells)
    if numbers.has_nulls() or cells.str.contains(r"^0\d").any():
        return cells
    integers = cells.cast(pl.Int64, strict=False)
    return numbers if integers.has_nulls() else integers


def row_weights(data: CsvFile, column: str) -> pl.Series:
    weights = data.numbers(column)
    data.refuse_first(column, weights < 0, "a weight of 0 or more", "Use 0 to leave a row out.")
    return weights


def model_inputs(data: CsvFile, model: Model, target: str | None) -> pl.DataFrame:
    """The model's columns by name or, if it has no names, all but the target in order."""
    columns = model.columns.names or [name for name in data.columns if name != target]
    if len(columns) != model.columns.width:
        raise InputError(
            f"The model was fitted on {count(model.columns.width, 'column')} without names, but "
            f"{data.name} has {len(columns):,}. Give it just those columns, in the same order."
        )
    return data.table(columns, "Correct it or remove the row.")


def class_codes(data: CsvFile, target: str, model: Model) -> Integers:
    """Each row's position among the model's classes, or -1 for a label that is not one."""
    classes = np.asarray(model.target.classes)
    cells, known = data.text(target), classes.tolist()
    if classes.dtype.kind == "b":
        spellings = {"false": 0, "true": 1, "0": 0, "1": 1}
        codes = cells.str.to_lowercase().replace_strict(spellings, default=-1)
        return codes.to_numpy().astype(np.intp)
    is_numeric = classes.dtype.kind in "iuf"
    labels = class_labels(data, target) if is_numeric else cells
    if is_numeric and labels.dtype == pl.String:
        labels = parse_numbers(cells)
    positions = {label: position for position, label in enumerate(known)}
    return np.array([positions.get(label, -1) for label in labels.to_list()], dtype=np.intp)
