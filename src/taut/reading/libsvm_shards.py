"""libsvm files as shards, which are parsed once and then mapped from the block cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from operator import call, getitem
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from taut.arrays import Floats
from taut.reading import libsvm
from taut.reading.chunks import Chunk, end_of_lines, line_chunks
from taut.reading.files import File
from taut.reading.libsvm_detection import require_no_options
from taut.reading.places import Parts, Rows, name_of_all
from taut.reading.request import Request, counted
from taut.shards.cache import Shelf
from taut.shards.opened import Opened
from taut.shards.runner import runner_for
from taut.shards.slices import shard_bytes
from taut.shards.values import mapped
from taut.tables.table import Table

# An entry takes twelve bytes, and usually at least half as many as text.
_GROWTH = 2


class _Entries(NamedTuple):
    """A CSR array whose width is not yet known."""

    values: Floats
    columns: NDArray[np.int32]
    starts: NDArray[Any]


@dataclass(frozen=True)
class _Loader:
    """Indices are stored less a guess at their `base`, so that a right one spares a copy."""

    name: str
    chunk: Chunk
    base: int

    def __call__(self) -> tuple[_Entries, Floats, tuple[int, int]] | None:
        examples = libsvm.examples_in(self.name, self.chunk(), self.chunk.first_line)
        if not len(examples.labels):
            return None
        bounds, columns = examples.bounds(), examples.indices
        columns -= self.base
        entries = _Entries(examples.values, columns, libsvm.starts_of(examples.lengths))
        return entries, examples.labels, bounds


def size(file: File, enough: float) -> float:
    """About what its entries take in memory."""
    return _GROWTH * file.unpacked_size(enough / _GROWTH)


def whole(request: Request) -> Opened:
    require_no_options(request.options)
    examples = libsvm.read_libsvm(request.files)
    base, width = _extent(request, examples.name, *examples.bounds())
    X, outside = examples.matrix(base, width)
    if outside:
        request.tell(libsvm.ignored(examples.name, outside, base, width))
    labels = examples.label_table()
    return Opened(X, np.array([0, len(labels)]), width, None, labels, base, labels.locate)


@contextmanager
def opened(request: Request) -> Iterator[Opened]:
    require_no_options(request.options)
    files, check = request.watched()
    name, nbytes = name_of_all([file.name for file in files]), sum(size(f, 1e6) for f in files)
    each = int(shard_bytes(nbytes, request.memory, request.client) / _GROWTH) + 1
    shelf, guess = cache(Shelf), request.index_base
    guess = _likely_base(files[0]) if guess is None else guess
    chunks = [line_chunks(file, each, shelf) for file in files]
    loaders = [
        _Loader(file.name, chunk, guess)
        for file, own in zip(files, chunks, strict=True)
        for chunk in own
    ]
    libsvm.require_rows(name, len(loaders))
    with runner_for(len(loaders), request.memory, check, request.client) as runner:
        parsed = mapped(call, runner.given(loaders, "X"))
        # The shortest entries, such as "1:1 ", take three times the room of their text.
        entries = mapped(getitem, parsed, 0).kept(1.5 * nbytes)
        labels = mapped(getitem, parsed, 1).kept()
        counts = counted(mapped(_census, parsed, entries, labels))
        edges = np.cumsum([0, *(count[0] if count else 0 for count in counts)])
        libsvm.require_rows(name, edges[-1])
        _, lows, highs, sizes = zip(*filter(None, counts), strict=True)
        base, width = _extent(request, name, min(lows), max(highs))
        if base != guess or min(lows) < base or max(highs) >= base + width:
            entries = mapped(_rebased, entries, base - guess, width).kept(1.5 * nbytes)
            outside = sum(sizes) - sum(filter(None, mapped(_size, entries).each()))
            if outside:
                request.tell(libsvm.ignored(name, outside, base, width))
        starts, before = edges[:-1].tolist(), iter(edges.tolist())
        places = []
        for file, own in zip(files, chunks, strict=True):
            firsts = list(islice(before, len(own)))
            places += [Rows(file.name, first - firsts[0]) for first in firsts]
        tables = mapped(_label_table, labels, runner.given(places, "places"))
        X = mapped(_matrix, entries, width)
        yield Opened(X, edges, width, None, tables, base, Parts(starts, places))


def _likely_base(file: File) -> int:
    head = next(file.blocks(), b"")
    return min(libsvm.examples_in(file.name, head[: end_of_lines(head)]).bounds()[0], 1)


def _extent(request: Request, name: str, least: int, greatest: int) -> tuple[int, int]:
    base, width = request.index_base, request.width
    if width is not None:
        return libsvm.evident_base(name, least, greatest, width) if base is None else base, width
    found, width = libsvm.extent_of(name, least, greatest)
    base = found if base is None else base
    return base, max(width + found - base, request.least_width)


def _census(parsed: Any, entries: _Entries, labels: Floats) -> tuple[int, int, int, int]:
    """Taking what is to be kept here makes this pass the only one that parses."""
    least, greatest = parsed[2]
    return len(labels), least, greatest, _size(entries)


def _label_table(labels: Floats, place: Rows) -> Table:
    return libsvm.label_table(labels, place.name, place)


def _size(entries: _Entries) -> int:
    return len(entries.values)


def _rebased(entries: _Entries, shift: int, width: int) -> _Entries:
    X, _ = libsvm.within(entries.values, entries.columns - np.int32(shift), entries.starts, width)
    return _Entries(X.data, X.indices, X.indptr)


def _matrix(entries: _Entries, width: int) -> csr_array:
    X = csr_array(tuple(entries), shape=(len(entries.starts) - 1, width))
    # The parser has sorted each row and refused repeats, so no pass need check that.
    X.has_canonical_format = True
    return X
