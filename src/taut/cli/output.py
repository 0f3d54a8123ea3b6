"""Results, which go to standard output or a file."""

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taut.applying.batches import Batch, numbers_of
from taut.arrays import Floats
from taut.cli.messages import say
from taut.files import write_atomically
from taut.model import Model, predicted_codes
from taut.predictive import deviations
from taut.summary import description, summary
from taut.summary.facts import notes
from taut.text import printable

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, indent=2, allow_nan=False), flush=True)


def print_model(model: Model, as_json: bool, robust: bool) -> None:
    if not as_json:
        print(summary(model, robust), flush=True)
        return
    print_json(description(model, robust))
    for line in notes(model):
        say(line)


def print_scores(scores: dict[str, float | None], as_json: bool) -> None:
    if as_json:
        print_json(scores)
        return
    for name, value in scores.items():
        print(f"{name:<10}{'undefined' if value is None else format(value, '.6g')}", flush=True)


def spelling_for(output: Path | None) -> Callable[[str], str]:
    """Of class labels, which a terminal must not take for commands."""
    return printable if output is None and sys.stdout.isatty() else str


def prediction_lines(
    batch: Batch, model: Model, with_std: bool, spell: Callable[[str], str]
) -> bytes:
    """The first batch's start with the header."""
    table = _prediction_table(model, model.eta(batch.X, numbers_of(batch.offset)), spell)
    if with_std:
        table = table.hstack(_by_target("std", deviations(model, batch.X)))
    return table.write_csv(include_header=batch.first == 0).encode()


def write_lines(pieces: Iterable[bytes], output: Path | None) -> None:
    """Standard output gets each piece as it comes. A file gets all of them, or none."""
    if output is not None:
        write_atomically(output, pieces)
        return
    for piece in pieces:
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()


def _prediction_table(model: Model, eta: Floats, spell: Callable[[str], str]) -> pl.DataFrame:
    if model.target.classes is None:
        return _by_target("prediction", model.predictions(eta))
    labels = [spell(str(label)) for label in model.target.classes.tolist()]
    cells = pl.Series([_never_a_formula(label) for label in labels])
    columns = {"prediction": cells.gather(predicted_codes(eta))}
    if model.has_probabilities:
        for label, chances in zip(labels, model.probabilities(eta).T, strict=True):
            columns[f"p_{label}"] = pl.Series(chances)
    return pl.DataFrame(columns)


def _by_target(name: str, values: Floats) -> pl.DataFrame:
    columns = values.reshape(len(values), *values.shape[1:] or (1,)).T
    if len(columns) == 1:
        return pl.DataFrame({name: columns[0]})
    return pl.DataFrame({f"{name}_{index}": column for index, column in enumerate(columns)})


def _never_a_formula(label: str) -> str:
    """A leading apostrophe makes a spreadsheet read the cell as text. -1 needs none."""
    if not label.lstrip(" ").startswith(FORMULA_STARTS):
        return label
    try:
        return label if np.isfinite(float(label)) else f"'{label}"
    except ValueError:
        return f"'{label}"
