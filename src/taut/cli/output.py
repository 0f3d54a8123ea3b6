"""Results go to standard output or a file; notes go to standard error."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from taut.arrays import Floats
from taut.errors import InputError
from taut.files import write_atomically
from taut.model import Model, class_probabilities, predicted_codes
from taut.text import printable

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def note(message: str) -> None:
    print(message, file=sys.stderr)


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def require_writable(output: Path, *inputs: Path) -> None:
    """Refuse before the work what would fail, or destroy an input, after it."""
    name = printable(str(output))
    if output.is_dir():
        raise InputError(f"{name} is a folder. Give -o the name of a file.")
    if not output.parent.is_dir():
        raise InputError(f"{name} cannot be written, as its folder does not exist. Create it.")
    if output.is_file() and any(file.exists() and output.samefile(file) for file in inputs):
        raise InputError(f"{name} is also an input, and would be lost. Give -o another name.")


def write_predictions(model: Model, eta: Floats, output: Path | None) -> None:
    spell = printable if output is None and sys.stdout.isatty() else str
    content = _prediction_table(model, eta, spell).write_csv().encode()
    if output is None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:
        write_atomically(output, content)


def _prediction_table(model: Model, eta: Floats, spell: Callable[[str], str]) -> pl.DataFrame:
    if model.target.classes is None:
        if eta.shape[1] == 1:
            return pl.DataFrame({"prediction": eta[:, 0]})
        return pl.DataFrame({f"prediction_{index}": column for index, column in enumerate(eta.T)})
    labels = [spell(str(label)) for label in model.target.classes.tolist()]
    cells = pl.Series([_never_a_formula(label) for label in labels])
    columns = {"prediction": cells.gather(predicted_codes(eta))}
    if model.has_probabilities:
        for label, chances in zip(labels, class_probabilities(eta).T, strict=True):
            columns[f"p_{label}"] = pl.Series(chances)
    return pl.DataFrame(columns)


def _never_a_formula(label: str) -> str:
    """A leading apostrophe makes a spreadsheet read the cell as text. -1 needs none."""
    if not label.lstrip(" ").startswith(FORMULA_STARTS):
        return label
    try:
        return label if np.isfinite(float(label)) else f"'{label}"
    except ValueError:
        return f"'{label}"
