"""CSV, TSV and their kin as a grid of text cells."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from taut.arrays import Booleans, Integers
from taut.errors import InputError
from taut.reading.content import encoding_of, text_of
from taut.reading.grid import Grid
from taut.reading.limits import check_columns
from taut.reading.options import Options
from taut.reading.records import (
    Quoting,
    escaped,
    find_separator,
    pieces_of,
    quoting_of,
    records_of,
    widths_of,
)
from taut.text import quote


@dataclass(frozen=True)
class Records:
    """Rows that are not yet cut into cells, and the line on which each starts.

    `content` is strict CSV, in which each record runs from one of `edges` to the next, and ends
    with a line feed.
    """

    content: bytes
    edges: Integers
    lines: Integers
    separator: str

    def __getitem__(self, rows: slice) -> Records:
        start, stop, _ = rows.indices(len(self.lines))
        edges = self.edges[start : stop + 1]
        content = self.content[edges[0] : edges[-1]]
        return Records(content, edges - edges[0], self.lines[rows], self.separator)

    @cached_property
    def texts(self) -> pl.Series:
        """Each record, for the questions that its bytes do not settle at a glance."""
        # No text holds a NUL.
        marked = self._bytes.copy()
        marked[self.edges[1:] - 1] = 0
        return pieces_of(str(marked.data, "utf_8"), "\0")

    @property
    def _bytes(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.content, np.uint8)

    @cached_property
    def is_filled(self) -> Booleans:
        # Most records show it by their first byte or their last.
        ends = self._bytes[np.array([self.edges[:-1], self.edges[1:] - 2]).clip(0)]
        is_visible = (ends > ord(" ")) & (ends <= ord("~"))
        if (is_visible & (ends != ord('"')) & (ends != ord(self.separator))).any(axis=0).all():
            return np.ones(len(self.lines), bool)
        return self.texts.str.contains(f'[^\\s"{escaped(self.separator)}]|""""').to_numpy()

    def widths(self) -> Integers:
        if not self.is_filled.all():
            return widths_of(self.texts, self.separator).to_numpy().astype(np.intp)
        separates = self._bytes == ord(self.separator)
        if b'"' in self.content:
            # In strict CSV, a byte is quoted if an odd number of quotes precede it.
            separates &= ~np.logical_xor.accumulate(self._bytes == ord('"'))
        return np.diff(_counts_before(separates, self.edges)) + 1

    def grid(self, name: str, least_width: int = 1) -> Grid:
        widths, separator = self.widths(), self.separator
        width = max(int(widths.max()), least_width)
        widest = f"{name}, line {self.lines[widths.argmax()]}"
        check_columns(widest, width)
        if width * len(widths) > 10_000_000 + 4 * len(self.content):
            raise InputError(
                f"{widest}: {width:,} cells, far more than other lines have. Correct it."
            )
        # A first line of our own sets the width, whatever the file's first line holds.
        names = separator.join(f'"{position}"' for position in range(width))
        content = f"{names}\n".encode() + self.content
        cells = pl.read_csv(content, separator=separator, infer_schema=False)
        return Grid(cells, self.lines, widths, self.is_filled, name, f"{name}, line", separator)


@dataclass(frozen=True)
class Dialect:
    """`skipped` counts the first lines, which hold no records. `width` is that of earlier ones."""

    separator: str
    skipped: int
    quoting: Quoting | None = None
    width: int | None = None

    def body(self, text: str, first_line: int = 1) -> str:
        if (skipped := self.skipped + 1 - first_line) > 0:
            text = text.split("\n", min(skipped, len(text)))[-1] or "\n"
        if self.separator == " ":
            # Runs of spaces line columns up.
            text = re.sub(r'("[^"\n]*")|^ +| +$|( ) +', r"\1\2", text, flags=re.MULTILINE)
        return text

    def records(self, text: str, first_line: int = 1) -> Records:
        text, separator = self.body(text, first_line), self.separator
        quoting = self.quoting or quoting_of(text, separator, self.width)
        first_line = max(first_line, self.skipped + 1)
        if quoting is None or '"' not in text:
            content = text.encode()
            edges = np.append(0, np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1)
            return Records(content, edges, first_line + np.arange(len(edges) - 1), separator)
        texts = records_of(text, separator, quoting)
        sizes = texts.str.len_bytes().to_numpy().astype(np.intp) + 1
        spans = texts.str.count_matches("\n", literal=True).to_numpy().astype(np.intp) + 1
        content, edges = (texts.str.join("\n")[0] + "\n").encode(), np.append(0, sizes.cumsum())
        return Records(content, edges, first_line + spans.cumsum() - spans, separator)


def _counts_before(marks: Booleans, places: Integers) -> Integers:
    """Of the marks. Counting 64 at a time is far quicker than listing them."""
    packed = np.packbits(marks, bitorder="little")
    words = np.append(packed, np.zeros(8 - len(packed) % 8, np.uint8)).view("<u8")
    word, through = places >> 6, np.bitwise_count(words).cumsum(dtype=np.intp)
    later = np.bitwise_count(words[word] >> (places & 63).astype(np.uint64))
    return np.asarray(through[word] - later)


def dialect_of(text: str, options: Options) -> Dialect:
    # Excel's way to name the separator.
    declared = re.match(r'"?sep=([\t -!#-~])"?[,;\t]*\n', text, re.IGNORECASE)
    skipped = max(options.skip_rows or 0, bool(declared))
    separator = options.separator or (declared[1] if declared else None)
    separator = separator or find_separator(Dialect(",", skipped).body(text), options.header)
    return Dialect(separator, skipped)


def read_delimited(name: str, content: bytes, options: Options, notes: list[str]) -> Grid:
    text = text_of(name, content, options.encoding or encoding_of(name, content, notes))
    return grid_of(name, dialect_of(text, options).records(text), options, notes)


def grid_of(name: str, records: Records, options: Options, notes: list[str]) -> Grid:
    grid, separator = records.grid(name), records.separator
    if options.separator is None and separator != "," and grid.cells.width > 1:
        kind = {"\t": "tabs", ";": "semicolons", " ": "spaces"}.get(separator, quote(separator))
        notes.append(f"{name}: cells are separated by {kind}.")
    return grid
