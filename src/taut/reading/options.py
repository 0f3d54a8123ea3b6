"""What the user may say about a file. None leaves it to be found out."""

from dataclasses import dataclass

from taut.errors import InputError
from taut.tables.date_text import Order
from taut.tables.number_text import Mark
from taut.text import quote

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Options:
    """`skip_rows` counts the lines, or a sheet's rows, above the header."""

    separator: str | None = None
    encoding: str | None = None
    header: bool = True
    skip_rows: int | None = None
    sheet: str | None = None
    decimal: Mark | None = None
    date_order: Order | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
                raise InputError(
                    f"--separator must be one ASCII character other than a quote, or the word tab "
                    f"or space, not {quote(self.separator)}."
                )
            object.__setattr__(self, "separator", separator)
        if self.skip_rows is not None and self.skip_rows < 0:
            raise InputError(f"--skip-rows must be 0 or more, not {self.skip_rows}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {quote(self.decimal)}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"--date-order must be dmy or mdy, not {quote(self.date_order)}.")
