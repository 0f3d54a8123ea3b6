"""Where results may be written: checked before the work, so that no input or result is lost."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from taut.errors import InputError

STANDARD_STREAM = "-"
MODEL_SUFFIX = ".taut"


def require_writable(outputs: dict[str, Path | None], inputs: Sequence[str | Path]) -> None:
    """`outputs` maps each option to the file that it was given, if any."""
    given = [(option, file) for option, file in outputs.items() if file is not None]
    for position, (option, file) in enumerate(given):
        _require_room(option, file)
        if file.is_file() and any(_is_input(file, source) for source in inputs):
            raise InputError(
                f"{file} is also an input, and would be lost. Give {option} another name."
            )
        for other_option, other in given[:position]:
            if os.path.realpath(file) == os.path.realpath(other) or _is_input(file, other):
                raise InputError(
                    f"{other_option} and {option} both name {file}. Give each a file of its own."
                )


def default_model_name(files: Sequence[str], report: Path | None) -> Path:
    """The first data file's name, in the current folder. It is numbered if that is taken."""
    if report is not None and report.suffix.lower() == MODEL_SUFFIX:
        raise InputError(f"{report} is the name of a model. Give --report one that ends in .html.")
    if not os.access(".", os.W_OK):
        raise InputError("The current folder cannot be written to. Name a model file with -o.")
    first = Path(files[0])
    if files[0] == STANDARD_STREAM or not first.is_file():
        return Path(f"model{MODEL_SUFFIX}")
    return Path(Path(first.name.removesuffix(".gz")).stem + MODEL_SUFFIX)


def _require_room(option: str, file: Path) -> None:
    if str(file) == STANDARD_STREAM:
        raise InputError(f"This cannot go to standard output. Give {option} the name of a file.")
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give {option} the name of a file.")
    if file.exists() and not file.is_file():
        return  # A device or a pipe is written to in place.
    folder = Path(os.path.realpath(file)).parent
    if not folder.is_dir():
        raise InputError(f"{file} cannot be written, as its folder does not exist. Create it.")
    if not os.access(folder, os.W_OK) or (file.exists() and not os.access(file, os.W_OK)):
        raise InputError(f"There is no permission to write {file}. Give {option} another name.")


def _is_input(file: Path, source: str | Path) -> bool:
    """By any name or link, or by way of a redirected standard input."""
    with suppress(OSError):
        status = os.fstat(0) if source == STANDARD_STREAM else Path(source).stat()
        return os.path.samestat(file.stat(), status)
    return False
