"""How notes, warnings and faults reach the user: one plain line each, on standard error."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import typer

from taut.errors import InputError
from taut.text import printable

INPUT_FAULT = 2


@contextmanager
def plain_messages() -> Iterator[None]:
    """One line for each warning, and one line and status 2 for a fault in the input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column's name may hold letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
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


def say(line: str) -> None:
    print(printable(line), file=sys.stderr)


def note(message: str) -> None:
    say(f"Note: {message}")


def saved(thing: str, file: Path, is_news: bool = False) -> None:
    """Off a terminal, only a name that the user did not choose is worth a line."""
    if is_news or sys.stderr.isatty():
        say(f"Saved the {thing} to {file}")


def _fail(message: str) -> NoReturn:
    say(f"Error: {message}")
    raise typer.Exit(INPUT_FAULT)
