"""Reading a comma-separated UTF-8 file whose first line names the columns."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import polars as pl

from taut.errors import InputError
from taut.inputs.frames import require_columns
from taut.text import printable, quote


@dataclass(frozen=True)
class CsvFile:
    """Cells stay text until a column is asked for, so nothing is guessed from a sample.

    `lines` is the line on which each row starts. `skipped` counts the empty rows that were left
    out above the last row.
    """

    name: str
    cells: pl.DataFrame
    lines: pl.Series
    skipped: int

    @property
    def columns(self) -> list[str]:
        return self.cells.columns

    def require(self, columns: Sequence[str]) -> None:
        require_columns(columns, self.columns, self.name)

    def text(self, column: str) -> pl.Series:
        self.require([column])
        cells = self.cells.get_column(column)
        self.refuse_first(column, cells == "", "a value", "Fill it in or remove the row.")
        return cells

    def numbers(self, column: str, advice: str = "Correct it or remove the row.") -> pl.Series:
        self.require([column])
        return self._numbers(self.cells.get_column(column), advice)

    def table(self, columns: Sequence[str], advice: str) -> pl.DataFrame:
        self.require(columns)
        return pl.DataFrame([self._numbers(self.cells.get_column(c), advice) for c in columns])

    def refuse_first(self, column: str, is_bad: pl.Series, needed: str, advice: str) -> None:
        if is_bad.any():
            row = is_bad.arg_true()[0]
            cell = self.cells.get_column(column)[row]
            raise InputError(
                f"{self.name}, line {self.lines[row]}, column {quote(column)}: needed {needed}, "
                f"found {quote(cell) if cell else 'an empty cell'}. {advice}"
            )

    def _numbers(self, cells: pl.Series, advice: str) -> pl.Series:
        numbers = parse_numbers(cells)
        self.refuse_first(cells.name, numbers.is_null(), "a finite number", advice)
        return numbers


def parse_numbers(cells: pl.Series) -> pl.Series:
    """Null wherever a cell is not a finite number."""
    numbers = cells.cast(pl.Float64, strict=False)
    is_finite = numbers.is_finite()
    return numbers if is_finite.all() else numbers.set(~is_finite, None)


def read_csv(file: Path) -> CsvFile:
    """Spaces round a cell are dropped, and so are rows with nothing in them."""
    name = printable(str(file))
    # Given a path, Polars would read it as a glob or a URL.
    content = file.read_bytes()
    body = content.lstrip(b"\r\n")
    try:
        records = pl.read_csv(body, has_header=False, infer_schema=False, raise_if_empty=False)
    except (pl.exceptions.PolarsError, OSError):
        _explain(name, content)
    if records.height == 0:
        raise InputError(f"{name} is empty. It needs a line of column names, then the rows.")
    records = records.fill_null("")
    first_line = 1 + content.count(b"\n", 0, len(content) - len(body))
    # A quoted cell may run over several lines.
    whole_rows = records.select(pl.concat_str(pl.all())).to_series()
    spans = 1 + whole_rows.str.count_matches("\n", literal=True)
    lines = first_line + spans.cum_sum() - spans
    records = records.select(pl.all().str.strip_chars())
    is_row = whole_rows[1:].str.contains(r"\S")
    cells = records[1:].filter(is_row)
    cells.columns = _column_names(name, records.row(0))
    if cells.height == 0:
        raise InputError(f"{name} has no rows below its line of column names.")
    skipped = is_row.arg_true()[-1] + 1 - cells.height
    return CsvFile(name, cells, lines[1:].filter(is_row), skipped)


def _column_names(name: str, header: Sequence[str]) -> list[str]:
    columns = [cell or str(number) for number, cell in enumerate(header, start=1)]
    if len(columns) == 1 and any(separator in columns[0] for separator in ";\t"):
        raise InputError(
            f"{name} must be separated by commas, but its first line has semicolons or tabs "
            "instead. Save it again as comma-separated."
        )
    column, times = Counter(columns).most_common(1)[0]
    if times > 1:
        raise InputError(
            f"{name} has {times} columns named {quote(column)}. The first line must give each "
            "column a name of its own."
        )
    return columns


def _explain(name: str, content: bytes) -> NoReturn:
    """Polars does not say on which line it gave up."""
    try:
        reader = csv.reader(io.StringIO(content.decode().lstrip("\ufeff")), strict=True)
    except UnicodeDecodeError as error:
        line = 1 + content.count(b"\n", 0, error.start)
        raise InputError(f"{name}, line {line}: not UTF-8 text. Save it as a UTF-8 CSV.") from None
    width, line = 0, 1
    problem = f"{name} cannot be read as CSV."
    try:
        for record in reader:
            width = width or len(record)
            if len(record) > width:
                problem = f"{name}, line {line}: {len(record)} cells, but the header has {width}."
                break
            line = reader.line_num + 1
    except csv.Error as error:
        problem = f"{name}, line {line}: {error}."
    raise InputError(
        f"{problem} Put a cell that holds a comma or a quote in quotes, and double its own quotes."
    ) from None
