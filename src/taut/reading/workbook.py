"""One sheet of an xlsx workbook as a grid of text cells."""

import io
import re
import zipfile
import zlib

import numpy as np
import polars as pl

from taut.errors import InputError
from taut.reading.grid import Grid
from taut.reading.limits import check_expansion
from taut.reading.options import Options
from taut.text import listing, quote, suggestion

_MOST_CELLS = 200_000_000


def read_sheet(name: str, content: bytes, options: Options, notes: list[str]) -> Grid:
    import fastexcel

    try:
        _check_size(name, content)
        book = fastexcel.read_excel(content)
        sheets = book.sheet_names
        for sheet in sheets if options.sheet is None else [_named(name, sheets, options.sheet)]:
            # As text, so that no cell is lost for having another type than its neighbours.
            loaded = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
            if loaded.width and loaded.visible == "visible":
                break
        text = loaded.to_polars()
        numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
        raise InputError(
            f"{name} is a zip file, but not an xlsx workbook that can be read. Unpack it, or save "
            "it again as xlsx or CSV."
        ) from None
    if text.is_empty():
        raise InputError(f"{name}, sheet {quote(sheet)} is empty.")
    if options.sheet is None and len(sheets) > 1:
        notes.append(f"{name}: read sheet {quote(sheet)} of {listing(sheets)} (see --sheet).")
    skipped = min(options.skip_rows or 0, text.height)
    cells = pl.DataFrame(
        [_exact(a, b, options.decimal) for a, b in zip(text, numbers, strict=True)]
    )[skipped:]
    filled = cells.select(pl.any_horizontal(pl.all().str.contains(r"\S")).fill_null(False))
    lines = skipped + 1 + np.arange(cells.height)
    place = f"{name}, sheet {quote(sheet)}, row"
    widths = np.full(cells.height, cells.width)
    return Grid(cells, lines, widths, filled.to_series().to_numpy(), name, place, None)


def _named(name: str, sheets: list[str], wanted: str) -> str:
    if wanted in sheets:
        return wanted
    if wanted.isdecimal() and 1 <= int(wanted) <= len(sheets):
        return sheets[int(wanted) - 1]
    raise InputError(
        f"{name} has no sheet {quote(wanted)}. It has {listing(sheets)}.{suggestion(wanted, sheets)}"
    )


def _exact(text: pl.Series, numbers: pl.Series, decimal: str | None) -> pl.Series:
    """fastexcel rounds a number to nine decimals when it spells it; this restores the rest."""
    text, numbers = text.cast(pl.String), numbers.cast(pl.Float64)
    was_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(was_rounded, text)
    if decimal == ",":
        # The option is about cells typed as text: a true number's point is always a decimal one.
        is_number = (text == numbers.cast(pl.String)) | text.str.contains(r"^-?0\.[0-9]+$")
        text = text.str.replace(".", ",", literal=True).zip_with(is_number.fill_null(False), text)
    # A time of day comes dated at the start of Excel's calendar.
    return text.str.strip_prefix("1899-12-31 ")


def _check_size(name: str, content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_expansion(name, len(content), sum(part.file_size for part in archive.infolist()))
        for part in archive.namelist():
            if not part.startswith("xl/worksheets/"):
                continue
            with archive.open(part) as stream:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)([0-9]+)"', stream.read(4096))
            if corner:
                # The whole rectangle is held in memory, however little of it is filled.
                columns = sum((c - 64) * 26**k for k, c in enumerate(reversed(corner[1])))
                if columns * int(corner[2]) > _MOST_CELLS:
                    raise InputError(
                        f"{name} has a sheet that reaches cell {(corner[1] + corner[2]).decode()}, "
                        f"and a sheet may span {_MOST_CELLS:,} cells. Delete what lies outside the "
                        "table, or save it as CSV."
                    )
