"""CSV and its kin in parts. A file's top settles its conventions for all of them."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from taut import parallel, progress
from taut.reading.chunks import Chunk, as_utf8, cut, end_of_lines, lines_in, placed
from taut.reading.content import encoding_of, note_encoding, text_of, unknown_encoding
from taut.reading.delimited import Dialect, Records, dialect_of, grid_of
from taut.reading.files import File
from taut.reading.layout import Layout, layout_of, note_empty_rows
from taut.reading.options import Options
from taut.reading.parts import Census, Part, Plan, without_rows
from taut.reading.places import Lines
from taut.reading.records import end_of_records, quoting_of
from taut.reading.table import check_cell_sizes, with_conventions
from taut.reading.table_sizes import TEXT_GROWTH
from taut.reading.totals import has_total_label, may_end_in_summary, tally_of, without_totals
from taut.shards.cache import Shelf
from taut.shards.visits import SHARDS_AT_ONCE
from taut.tables.date_text import Order
from taut.tables.number_text import Mark
from taut.tables.table import Table

# Enough for all that `conventions` looks at.
_TOP_LINES, _TOP_BYTES = 2_100, 1 << 21
_TAIL_ROWS = 64
# What a cell takes in a sparse matrix.
_ENTRY_BYTES = 12
_MOST_MERGED = 3


@dataclass(frozen=True)
class _Chunked(Part):
    name: str
    chunk: Chunk
    first_line: int
    encoding: str
    dialect: Dialect
    layout: Layout
    decimal: Mark | None
    date_order: Order | None

    def records(self) -> Records:
        text = text_of(self.name, self.chunk(), self.encoding, self.first_line)
        return self.dialect.records(text, self.first_line)

    def table(self) -> Table:
        return self.table_of(self.records())

    def table_of(self, records: Records) -> Table:
        grid = records.grid(self.name, self.layout.width)
        self.layout.check(grid)
        table = self.layout.table(grid)
        check_cell_sizes(table)
        return replace(table, decimal=self.decimal, date_order=self.date_order)

    def census(self) -> Census:
        records, layout = self.records(), self.layout
        is_filled, spans = records.is_filled, layout.spans(records.lines)
        # Only the widths of empty rows matter here.
        widths = np.ones(len(spans), np.intp) if is_filled.all() else records.widths()
        rows = int(layout.is_row(records.lines, is_filled, widths).sum())
        has_total = has_total_label(records, spans)
        return Census(rows, int(spans.sum()) - rows, has_total)

    def above(self, line: int) -> _Chunked:
        return replace(self, layout=replace(self.layout, stop=line))


@dataclass(frozen=True)
class _DelimitedPlan(Plan):
    parts: list[_Chunked]

    def finished(self, counts: list[Census], notes: list[str]) -> list[tuple[Part, int]]:
        """Empty lines and totals at the file's end are left out."""
        parts, counts = list(self.parts), list(counts)

        def stop_at(line: int) -> None:
            while parts[-1].first_line >= line:
                del parts[-1], counts[-1]
            parts[-1] = parts[-1].above(line)
            counts[-1] = parts[-1].census()

        tail, lines, is_followed = _tail(parts)
        if is_followed:
            stop_at(lines[-1] + 1)
        note_empty_rows(self.top.name, sum(count.empty for count in counts), notes)
        if any(count.has_total for count in counts) or may_end_in_summary(tail):
            earlier = [part.above(lines[0]) for part in parts if part.first_line < lines[0]]
            at_once = min(parallel.count(), self.at_once)
            tallies = parallel.in_order(lambda part: tally_of(part.table()), earlier, at_once)
            if (kept := len(without_totals(tail, notes, list(tallies)))) < len(tail):
                stop_at(lines[kept])
        return [(part, count.rows) for part, count in zip(parts, counts, strict=True)]


def _tail(parts: list[_Chunked]) -> tuple[Table, list[int], bool]:
    """The last rows down to a filled one, their lines, and whether empty lines follow them."""
    tables: list[Table] = []
    lines: list[int] = []
    is_followed = False
    for part in reversed(parts):
        records = part.records()
        filled = np.flatnonzero(records.is_filled & part.layout.spans(records.lines))
        stop = len(records.lines) if tables else int(filled.max(initial=-1)) + 1
        is_followed |= stop < len(records.lines)
        if len(filled):
            tables.insert(0, part.table_of(records[filled[-_TAIL_ROWS:][0] : stop]))
            assert isinstance(tables[0].locate, Lines)
            lines[:0] = tables[0].locate.lines.tolist()
        if len(lines) >= _TAIL_ROWS:
            break
    frame, locate = pl.concat(table.frame for table in tables), tables[0].locate
    assert isinstance(locate, Lines)
    tail = replace(tables[0], frame=frame, locate=replace(locate, lines=np.array(lines)))
    return tail, lines, is_followed


def plan_delimited(
    file: File,
    room: float,
    worthwhile: float,
    in_turn: bool,
    shelf: Callable[[], Shelf],
    options: Options,
    expected: tuple[str, ...],
    keep_empty_rows: bool,
    notes: list[str],
) -> Plan:
    """In parts whose cells take about `room` bytes.

    Cells last only until they are numbers. So where that would be less than a `worthwhile` amount
    of text, it is the numbers that get the room. If the parts may be visited `in_turn`, small ones
    are then merged, and as many times fewer are open at once.
    """
    name, wide = file.name, _wide_encoding(file, options.encoding, notes)
    given = "utf_8" if wide else options.encoding

    def blocks() -> Iterator[bytes]:
        return as_utf8(name, file.blocks(), wide) if wide else file.blocks()

    top = _top(blocks(), options, end_of_lines)
    text = text_of(name, top, given or encoding_of(name, top, []))
    dialect = dialect_of(text, options)
    end_of = partial(_end_of_records, separator=dialect.separator)
    encoding = given or "utf_8"
    cell_bytes = len(top) / (text.count(dialect.separator) + text.count("\n"))
    by_numbers = room * min(cell_bytes / _ENTRY_BYTES, 1)
    size = int(max(room / TEXT_GROWTH, min(by_numbers, worthwhile))) + 1
    merged = min(max(round(2 * worthwhile / size), 1), _MOST_MERGED) if in_turn else 1

    def contents() -> Iterator[bytes]:
        nonlocal encoding
        for content in cut(blocks(), merged * size, end_of):
            # What is not UTF-8 may first show itself far down.
            if given is None and encoding == "utf_8":
                encoding = encoding_of(name, content, notes)
            progress.note(read=0.0)
            yield content

    chunks = list(placed(file, contents(), None if file.is_plain and not wide else shelf))
    text = text_of(name, _top(blocks(), options, end_of), encoding)
    grid = grid_of(name, dialect.records(text), options, notes)
    layout = layout_of(grid, options, expected, keep_empty_rows, notes)
    table = with_conventions(layout.table(grid), grid, options, notes)
    # That no cell of the top runs over several lines does not show that none further down does.
    quoting = quoting_of(dialect.body(text), dialect.separator)
    width = int(grid.widths[np.searchsorted(grid.lines, layout.first_line)])
    dialect = replace(dialect, quoting=None if quoting == "flat" else quoting, width=width)
    shared = encoding, dialect, replace(layout, stop=np.inf), table.decimal, table.date_order
    ends = [line for _, line in chunks[1:]] + [np.inf]
    parts = [
        _Chunked(name, chunk, line, *shared)
        for (chunk, line), end in zip(chunks, ends, strict=True)
        if end > layout.start
    ]
    return _DelimitedPlan(without_rows(table), parts, SHARDS_AT_ONCE // merged)


def _wide_encoding(file: File, given: str | None, notes: list[str]) -> str | None:
    """The file's encoding, if its line ends cannot be found without decoding it."""
    if given is not None:
        try:
            return None if "\n".encode(given) == b"\n" else given
        except LookupError:
            raise unknown_encoding(given) from None
    if not file.head().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None
    note_encoding(file.name, "utf_16", notes)
    return "utf_16"


def _top(blocks: Iterable[bytes], options: Options, end_of: Callable[[bytes], int]) -> bytes:
    top, lines = bytearray(), -(options.skip_rows or 0)
    for content in cut(blocks, 1 << 16, end_of):
        top += content
        lines += lines_in(content)
        if lines > _TOP_LINES or (len(top) > _TOP_BYTES and lines > 4):
            break
    return bytes(top)


def _end_of_records(content: bytes, separator: str) -> int:
    return end_of_records(content, separator) if b'"' in content else end_of_lines(content)
