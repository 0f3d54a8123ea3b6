"""Reading libsvm files, whose lines are a label and then `index:value` pairs."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from taut import parallel
from taut.arrays import Floats
from taut.errors import Caveat, InputError
from taut.reading import libsvm_kernel as parser
from taut.reading.chunks import lines_in
from taut.reading.content import content_of, name_of
from taut.reading.libsvm_detection import BYTE_ORDER_MARK
from taut.reading.places import Rows, name_of_all
from taut.tables.table import Table
from taut.text import count, quote

BLOCK_BYTES = 1 << 22

_FIELD = re.compile(rb"[^ \t\r\n#]*")
_NEEDED = {
    parser.BAD_LABEL: "a number as the label",
    parser.BAD_PAIR: "index:value, a whole number and a finite number",
    parser.BIG_INDEX: f"an index of at most {parser.MAX_INDEX:,}",
}


@dataclass(frozen=True)
class Examples:
    """Rows with their indices as written, but sorted. A label is NaN where a line had none."""

    name: str
    labels: Floats
    lengths: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: Floats

    def bounds(self) -> tuple[int, int]:
        """The least and the greatest index. The second is -1 if there are none."""
        least = self.indices.min(initial=parser.MAX_INDEX)
        return int(least), int(self.indices.max(initial=-1))

    def matrix(self, base: int, width: int) -> tuple[csr_array, int]:
        """The `width` columns from the index `base`, and a count of the entries outside them."""
        return within(self.values, self.indices - np.int32(base), starts_of(self.lengths), width)

    def label_table(self) -> Table:
        return label_table(self.labels, self.name, Rows(self.name))


def extent_of(name: str, least: int, greatest: int) -> tuple[int, int]:
    """The index of the first column, which is 1 unless 0 occurs, and the number of columns."""
    if greatest < 0:
        raise InputError(f"{name} has no index:value pairs, so there are no columns.")
    base = min(least, 1)
    return base, greatest - base + 1


def evident_base(name: str, least: int, greatest: int, width: int) -> int:
    """For a model of this `width` that has no base of its own."""
    if least == 0:
        return 0
    if greatest == width:
        return 1
    raise InputError(
        f"The model was fitted on an array, and {name} does not show whether its first column has "
        "the index 0 or 1. Say which with --index-base."
    )


def ignored(name: str, outside: int, base: int, width: int) -> Caveat:
    return Caveat(
        f"{name}: ignored {count(outside, 'value')} with an index outside the model's, which run "
        f"from {base} to {base + width - 1}."
    )


def within(
    values: Floats, columns: NDArray[np.int32], starts: NDArray[Any], width: int
) -> tuple[csr_array, int]:
    """The entries in the first `width` columns, and a count of the others."""
    # As an unsigned number, -1 is too large as well.
    outside = np.flatnonzero(columns.view(np.uint32) >= width)
    if len(outside):
        columns, values = np.delete(columns, outside), np.delete(values, outside)
        starts = starts - np.searchsorted(outside, starts).astype(starts.dtype)
    return csr_array((values, columns, starts), shape=(len(starts) - 1, width)), len(outside)


def label_table(labels: Floats, name: str, locate: Callable[[int], str]) -> Table:
    frame = pl.DataFrame({"label": pl.Series(labels, nan_to_null=True)})
    return Table(frame, name, locate, is_file=True)


def require_rows(name: str, rows: int) -> None:
    if not rows:
        raise InputError(f"{name} has no rows. A libsvm line looks like this: 1 3:0.5 7:2")


@dataclass(frozen=True)
class _Text:
    name: str
    content: bytes
    first_line: Callable[[], int]

    def field(self, position: int) -> bytes:
        found = _FIELD.match(self.content, position)
        return found[0] if found else b""

    def refuse(self, position: int, problem: str) -> NoReturn:
        line = self.first_line() + lines_in(self.content[:position])
        raise InputError(f"{self.name}, line {line}: {problem}")

    def refuse_field(self, position: int, needed: str) -> NoReturn:
        found = quote(self.field(position)[:100].decode(errors="replace"))
        self.refuse(position, f"needed {needed}, found {found}.")


def read_libsvm(files: Sequence[str]) -> Examples:
    """The rows of all the files, in order. "-" is standard input."""
    with parallel.threads(None):
        parts = [examples_in(name_of(file), content_of(file)) for file in files]
    name = name_of_all([part.name for part in parts])
    require_rows(name, sum(len(part.labels) for part in parts))
    if len(parts) == 1:
        return parts[0]
    fields = ("labels", "lengths", "indices", "values")
    return Examples(name, *(np.concatenate([getattr(p, f) for p in parts]) for f in fields))


def examples_in(name: str, content: bytes, first_line: Callable[[], int] = lambda: 1) -> Examples:
    """Blocks are parsed side by side, each into the room that its line ends and colons ask for."""
    text = _Text(name, content, first_line)
    data, blocks = np.frombuffer(text.content, np.uint8), _blocks(text)
    room = parallel.each(lambda block: parser.count_marks(data[block]), blocks)
    row_starts, entry_starts = np.cumsum([(0, 0), *room], axis=0).T
    labels, values = np.empty(row_starts[-1]), np.empty(entry_starts[-1])
    positions, lengths = np.empty((2, len(labels)), np.int64)
    indices = np.empty(len(values), np.int32)
    fives = parser.powers_of_five()

    def parse(k: int) -> tuple[int, NDArray[np.int64]]:
        rows, entries = slice(*row_starts[k : k + 2]), slice(*entry_starts[k : k + 2])
        outcome = np.zeros(5, np.int64)
        by_row = (labels[rows].view(np.uint64), positions[rows], lengths[rows])
        by_entry = (indices[entries], values[entries].view(np.uint64))
        block = blocks[k]
        fault = parser.parse(data[: block.stop], block.start, fives, *by_row, *by_entry, outcome)
        return fault, outcome

    parsed = parallel.each(parse, range(len(blocks)))
    for fault, outcome in parsed:
        if fault != parser.OK:
            text.refuse_field(int(outcome[parser.POSITION]), _NEEDED[fault])
    outcomes = np.array([outcome for _, outcome in parsed]).T
    labels, positions, lengths = (
        _close_up(array, row_starts, outcomes[parser.ROWS])
        for array in (labels, positions, lengths)
    )
    indices, values = (
        _close_up(array, entry_starts, outcomes[parser.ENTRIES]) for array in (indices, values)
    )
    if outcomes[parser.UNSETTLED].any():
        _settle(text, labels)
        _settle(text, values)
    if outcomes[parser.UNSORTED].any():
        indices, values = _sorted(text, positions, lengths, indices, values)
    return Examples(text.name, labels, lengths, indices, values)


def _blocks(text: _Text) -> list[slice]:
    """At least one, each of whole lines."""
    content = text.content
    # Only a file may start with the mark, or what is accepted would depend on where it was cut.
    cuts = [len(BYTE_ORDER_MARK) * (content.startswith(BYTE_ORDER_MARK) and text.first_line() == 1)]
    while (line_end := content.find(b"\n", cuts[-1] + BLOCK_BYTES)) >= 0:
        cuts.append(line_end + 1)
    return [slice(start, stop) for start, stop in pairwise([*cuts, len(content)])]


def _close_up(array: NDArray[Any], starts: NDArray[Any], sizes: NDArray[Any]) -> NDArray[Any]:
    """Move the blocks together, over the room that comments and blank lines did not need."""
    end = 0
    for start, size in zip(starts, sizes, strict=False):
        if start > end:
            array[end : end + size] = array[start : start + size]
        end += size
    return array[:end]


def starts_of(lengths: NDArray[np.int64]) -> NDArray[Any]:
    """In 32 bits if they fit, or SciPy would widen the indices to match."""
    starts = np.concatenate([[0], np.cumsum(lengths)])
    return starts.astype(np.int32) if starts[-1] < 2**31 else starts


def _settle(text: _Text, numbers: Floats) -> None:
    """Convert the few numbers that the kernel left: extreme ones, and long ones near a tie."""
    bits, mark = numbers.view(np.uint64), parser.UNSETTLED_NAN
    for entry in np.flatnonzero(bits & mark == mark):
        position = int(bits[entry] ^ mark)
        numbers[entry] = float(text.field(position))
        if math.isinf(numbers[entry]):
            text.refuse_field(position, "a finite number")


def _sorted(
    text: _Text,
    positions: NDArray[np.int64],
    lengths: NDArray[np.int64],
    indices: NDArray[np.int32],
    values: Floats,
) -> tuple[NDArray[np.int32], Floats]:
    X = csr_array((values, indices, starts_of(lengths)), shape=(len(lengths), parser.MAX_INDEX + 1))
    X.sort_indices()
    repeats = np.flatnonzero(X.indices[1:] == X.indices[:-1]) + 1
    rows = np.searchsorted(X.indptr, repeats, side="right") - 1
    within_row = np.flatnonzero(X.indptr[rows] < repeats)
    if len(within_row):
        row, index = rows[within_row[0]], X.indices[repeats[within_row[0]]]
        text.refuse(int(positions[row]), f"index {index} occurs twice. Keep one of its values.")
    return X.indices.astype(np.int32, copy=False), X.data
