"""A fitted model as one self-contained HTML page. `taut.report.pictures` has its figures."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from taut.errors import InputError
from taut.files import write_atomically

if TYPE_CHECKING:
    from taut.model import Model

__all__ = ["require_plotting", "write_report"]


def require_plotting() -> None:
    """Imports nothing, so that it can be asked before a long fit."""
    missing = [name for name in ("matplotlib", "jinja2") if find_spec(name) is None]
    if missing:
        raise InputError(
            f"Reports and pictures need {' and '.join(missing)}. "
            "Install the extra 'plot': pip install '.[plot]' in taut's folder."
        )


def write_report(model: Model, file: Path) -> None:
    require_plotting()
    from taut.report.page import render

    write_atomically(file, render(model).encode())
