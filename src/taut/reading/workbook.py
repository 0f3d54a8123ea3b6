"""One sheet of an xlsx workbook as a grid of text cells."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from taut.errors import InputError
from taut.reading.grid import Grid
from taut.reading.limits import check_expansion
from taut.reading.names import key_of
from taut.reading.options import Options
from taut.tables import number_text
from taut.text import listing, quote, suggestion

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_MOST_CELLS = 200_000_000
# In the names of rows and cells, such as r="12" and r="AB12".
_COLUMN, _ROW = re.compile(rb' r="([A-Z]{1,9})'), re.compile(rb' r="[A-Z]*+([0-9]{1,12})')
_BLOCK_BYTES = 1 << 22


def read_sheet(
    name: str, content: bytes, options: Options, expected: Sequence[str], notes: list[str]
) -> Grid:
    import fastexcel

    try:
        _check_size(name, content)
        book = fastexcel.read_excel(content)
        sheets = book.sheet_names
        if options.sheet is not None:
            sheet = _named(name, sheets, options.sheet)
        elif len(sheets) == 1:
            sheet = sheets[0]
        else:
            sheet = max(sheets, key=lambda sheet: _promise(book, sheet, expected))
            notes.append(f"{name}: read sheet {quote(sheet)} of {listing(sheets)} (see --sheet).")
        cells = _cells(book, sheet)
        if cells.is_empty():
            raise InputError(f"{name}, sheet {quote(sheet)} is empty.")
        has_commas = options.decimal == "," or (options.decimal is None and _has_commas(cells))
        if has_commas:
            cells = _with_commas(cells, _load(book, sheet, "boolean"))
    except fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError:
        raise InputError(
            f"{name} is a zip file, but not an xlsx workbook that can be read. Unpack it, or save "
            "it again as xlsx or CSV."
        ) from None
    skipped = min(options.skip_rows or 0, cells.height)
    cells = cells[skipped:]
    filled = cells.select(pl.any_horizontal(pl.all().str.contains(r"\S")).fill_null(False))
    return Grid(
        cells,
        lines=skipped + 1 + np.arange(cells.height),
        widths=np.full(cells.height, cells.width),
        is_filled=filled.to_series().to_numpy(),
        name=name,
        place=f"{name}, sheet {quote(sheet)}, row",
        separator=None,
        decimal="," if has_commas else None,
    )


def _load(
    book: ExcelReader, sheet: str, kind: Literal["string", "float", "boolean"]
) -> pl.DataFrame:
    """Every cell as one type, so that none is lost for differing from its neighbours."""
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()


def _promise(book: ExcelReader, sheet: str, expected: Sequence[str]) -> tuple[bool, int, bool]:
    """Greatest for a visible sheet that has the expected names, or at least two columns."""
    top = book.load_sheet(sheet, header_row=None, n_rows=60, dtypes="string")
    keys = {key_of(cell) for column in top.to_polars() for cell in column if cell}
    return top.visible == "visible", len(keys & set(map(key_of, expected))), top.width > 1


def _named(name: str, sheets: list[str], wanted: str) -> str:
    if wanted in sheets:
        return wanted
    if wanted.isdecimal() and 1 <= int(wanted) <= len(sheets):
        return sheets[int(wanted) - 1]
    hint = suggestion(wanted, sheets)
    raise InputError(f"{name} has no sheet {quote(wanted)}. It has {listing(sheets)}.{hint}")


def _cells(book: ExcelReader, sheet: str) -> pl.DataFrame:
    columns = []
    for text, numbers in zip(
        _load(book, sheet, "string"), _load(book, sheet, "float"), strict=True
    ):
        # fastexcel rounds a number to nine decimals when it spells it.
        was_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        exact = numbers.cast(pl.String).zip_with(was_rounded, text)
        # A time of day comes dated at the start of Excel's calendar.
        columns.append(exact.str.strip_prefix("1899-12-31 "))
    return pl.DataFrame(columns)


def _has_commas(cells: pl.DataFrame) -> bool:
    """Whether numbers that were typed as text have decimal commas, and never thousands commas."""
    text = pl.concat(cells.get_columns())
    text = text.filter(text.str.contains("[0-9],[0-9]")).str.strip_chars()
    votes = number_text.evidence(text, number_text.bare(text), one_column=False)
    return votes[","] > 0 and votes["."] == 0


def _with_commas(cells: pl.DataFrame, truths: pl.DataFrame) -> pl.DataFrame:
    """True numbers spelt like the typed ones. Only a true number can be read as a boolean."""
    return cells.with_columns(
        text.str.replace(".", ",", literal=True).zip_with(truth.is_not_null(), text)
        for text, truth in zip(cells, truths, strict=True)
    )


def _check_size(name: str, content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_expansion(name, len(content), sum(part.file_size for part in archive.infolist()))
        for part in archive.namelist():
            if not part.startswith("xl/worksheets/"):
                continue
            letters, rows = _corner(archive.read(part))
            # The whole rectangle is held in memory, however little of it is filled.
            columns = sum((c - 64) * 26**k for k, c in enumerate(reversed(letters)))
            if columns * rows > _MOST_CELLS:
                raise InputError(
                    f"{name} has a sheet that reaches cell {letters.decode()}{rows}, and a sheet "
                    f"may span {_MOST_CELLS:,} cells. Delete what lies outside the table, or save "
                    "it as CSV."
                )


def _corner(sheet: bytes) -> tuple[bytes, int]:
    """The last column and row that are named. The declared size may be absent, or too small."""
    declared = re.search(rb'<dimension ref="\w+:([A-Z]{1,9})([0-9]{1,12})"', sheet[:4096])
    letters, digits = ({declared[1]}, {declared[2]}) if declared else ({b"A"}, {b"0"})
    for start in range(0, len(sheet), _BLOCK_BYTES):
        # Blocks overlap by more than a name.
        stop = start + _BLOCK_BYTES + 32
        letters.update(_COLUMN.findall(sheet, start, stop))
        digits.update(_ROW.findall(sheet, start, stop))
    return max(letters, key=lambda column: (len(column), column)), max(map(int, digits))
