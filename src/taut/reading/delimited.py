"""CSV, TSV and their kin as a grid of text cells."""

import re

import numpy as np
import polars as pl

from taut.errors import InputError
from taut.reading.content import text_of
from taut.reading.grid import Grid
from taut.reading.limits import check_columns
from taut.reading.options import Options
from taut.reading.records import escaped, find_separator, records_of, widths_of
from taut.text import quote


def read_delimited(name: str, content: bytes, options: Options, notes: list[str]) -> Grid:
    text = text_of(name, content, options.encoding, notes)
    # Excel's way to name the separator.
    declared = re.match(r'"?sep=([\t -!#-~])"?[,;\t]*\n', text, re.IGNORECASE)
    skipped = max(options.skip_rows or 0, bool(declared))
    if skipped:
        text = text.split("\n", min(skipped, len(text)))[-1] or "\n"
    separator = options.separator or (declared[1] if declared else None)
    separator = separator or find_separator(text, options.header)
    if separator == " ":
        # Runs of spaces line columns up.
        text = re.sub(r'("[^"\n]*")|^ +| +$|( ) +', r"\1\2", text, flags=re.MULTILINE)
    records = records_of(text, separator)
    spans = records.str.count_matches("\n", literal=True).to_numpy().astype(np.intp) + 1
    lines = skipped + 1 + spans.cumsum() - spans
    widths = widths_of(records, separator).to_numpy().astype(np.intp)
    width, widest = max(int(widths.max()), 1), f"{name}, line {lines[widths.argmax()]}"
    check_columns(widest, width)
    if width * len(records) > 10_000_000 + 4 * len(text):
        raise InputError(f"{widest}: {width:,} cells, far more than other lines have. Correct it.")
    if options.separator is None and separator != "," and width > 1:
        kind = {"\t": "tabs", ";": "semicolons", " ": "spaces"}.get(separator, quote(separator))
        notes.append(f"{name}: cells are separated by {kind}.")
    # A first line of our own sets the width, whatever the file's first line holds.
    names = separator.join(f'"{position}"' for position in range(width))
    body = records.str.join("\n")[0] if '"' in text else text[:-1]
    cells = pl.read_csv(f"{names}\n{body}\n".encode(), separator=separator, infer_schema=False)
    is_filled = records.str.contains(f'[^\\s"{escaped(separator)}]|""""').to_numpy()
    return Grid(cells, lines, widths, is_filled, name, f"{name}, line", separator)
