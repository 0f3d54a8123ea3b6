"""The commands' options, and how faults reach the user.

The work is imported only once a command runs, so that `--help` is instant.
"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from taut import __version__
from taut.errors import InputError
from taut.text import printable, quote

INPUT_FAULT = 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

DataFile = Annotated[Path, Argument(metavar="DATA", help="A CSV file with a header line.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"taut {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fit, tune and use ridge, lasso and elastic-net models."""


@app.command()
def fit(
    data: DataFile,
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="MODEL", help="By default, a new file in this folder."),
    ] = None,
    as_json: AsJson = False,
    task: Annotated[
        str | None,
        Option(
            metavar="regression|classification",
            help="By default, a target of text or of two values means classification.",
        ),
    ] = None,
    loss: Annotated[
        str | None,
        Option(metavar="squared|logistic", help="By default, logistic for classification."),
    ] = None,
    penalty: Annotated[
        str, Option(metavar="ridge|lasso|elasticnet|none", help="The kind of penalty.")
    ] = "ridge",
    alpha: Annotated[
        str,
        Option(metavar="cv|A|A,B", help="Its strength: cross-validated, fixed, or from a list."),
    ] = "cv",
    l1_ratio: Annotated[
        float, Option(metavar="SHARE", help="The lasso's share of an elastic net.")
    ] = 0.5,
    rule: Annotated[
        str, Option(metavar="min|1se", help="The best alpha, or the largest that is near it.")
    ] = "min",
    no_standardize: Annotated[
        bool, Option("--no-standardize", help="Penalise columns in their own units.")
    ] = False,
    drop: Annotated[list[str] | None, Option(metavar="A,B", help="Columns to leave out.")] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="Row weights.")] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows that share a value are held out together.")
    ] = None,
) -> None:
    """Fit a model, save it and print its summary.

    \b
    Examples:
      taut fit houses.csv --target price --penalty lasso -o price.taut
      taut fit visits.csv --target outcome --group patient --drop id
    """
    with _plain_messages():
        from taut.cli import commands

        dropped = [name.strip() for names in drop or () for name in names.split(",")]
        options = {
            "loss": loss,
            "penalty": penalty,
            "alpha": _parse_alpha(alpha),
            "l1_ratio": l1_ratio,
            "rule": rule,
            "standardize": False if no_standardize else "auto",
        }
        roles = commands.Roles(target, weight, group, [name for name in dropped if name])
        commands.fit(data, roles, task, options, output, as_json)


@app.command()
def predict(
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default, standard output.")
    ] = None,
) -> None:
    """Write a CSV line of predictions for each row.

    \b
    Example:
      taut predict price.taut new.csv -o predictions.csv
    """
    with _plain_messages():
        from taut.cli import commands

        commands.predict(model, data, output)


@app.command()
def score(
    model: ModelFile,
    data: DataFile,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="By default, the column that was fitted.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print rmse and r2, or accuracy and log_loss.

    \b
    Example:
      taut score price.taut held-out.csv
    """
    with _plain_messages():
        from taut.cli import commands

        commands.score(model, data, target, as_json)


@app.command()
def show(model: ModelFile, as_json: AsJson = False) -> None:
    """Print the summary of a saved model.

    \b
    Example:
      taut show price.taut --json
    """
    with _plain_messages():
        from taut.cli import commands

        commands.show(model, as_json)


def _parse_alpha(text: str) -> str | float | list[float]:
    if text == "cv":
        return text
    try:
        return [float(part) for part in text.split(",")] if "," in text else float(text)
    except ValueError:
        raise InputError(
            f"--alpha must be cv, a number, or numbers with commas between; got {quote(text)}."
        ) from None


@contextmanager
def _plain_messages() -> Iterator[None]:
    """One line for each warning, and one line and status 2 for a fault in the input."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say("Warning", str(message))
        try:
            yield
        except InputError as error:
            _fail(str(error))
        except BrokenPipeError:
            # The reader has had enough, as `head` does; Typer ends quietly.
            raise
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except MemoryError:
            _fail("There is not enough memory for this. Use fewer rows or columns.")


def _say(kind: str, message: str) -> None:
    print(f"{kind}: {printable(message)}", file=sys.stderr)


def _fail(message: str) -> NoReturn:
    _say("Error", message)
    raise typer.Exit(INPUT_FAULT)
