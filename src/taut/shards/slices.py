"""Arrays, memmaps, tables and lists of text that this process can slice, as shards."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import call
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Integers
from taut.inputs.matrix import as_source, as_tabular
from taut.shards.opened import DEFAULT_MEMORY, SHARD_SHARE, WHOLE_SHARE, Opened, Scanned
from taut.shards.runner import runner_for
from taut.shards.stamps import checker
from taut.shards.values import mapped
from taut.tables.table import Table

_LEAST_ROWS = 16
# A pass makes weights, targets and predictions for each row, however few bytes the row has.
_LEAST_ROW_BYTES = 64
# Larger shards gain nothing. Nor do smaller ones, unless the data is so small that they are few.
_MOST_BYTES, _LEAST_BYTES, _FEW = 32e6, 256e3, 1000


@dataclass(frozen=True)
class Slice:
    """Called, it gives the rows. Sent to a cluster, it takes only those along."""

    source: Any
    rows: slice

    def __call__(self) -> Any:
        if isinstance(self.source, Table):
            return self.source.take(np.arange(self.rows.start, self.rows.stop))
        piece = self.source[self.rows]
        return np.asarray(piece) if isinstance(piece, np.ndarray) else piece

    def __reduce__(self) -> tuple[Any, ...]:
        return Slice, (self(), slice(0, self.rows.stop - self.rows.start))


@dataclass(frozen=True)
class Sliceable(Scanned):
    X: Any
    memory: float = DEFAULT_MEMORY
    client: Any = None

    def _source(self) -> tuple[Any, tuple[int, int], int, tuple[str, ...] | None]:
        """What is sliced, its shape, its bytes, and a table's columns."""
        table = as_tabular(self.X)
        if table is None:
            source = _checked(self.X)
            return source, source.shape, _nbytes(source), None
        source = table if isinstance(table, Table) else table.table()
        return source, source.frame.shape, int(source.frame.estimated_size()), tuple(source.columns)

    def whole(self) -> Opened | None:
        if self.client is not None:
            return None
        source, (rows, width), nbytes, columns = self._source()
        if working_bytes(rows, nbytes) > WHOLE_SHARE * self.memory:
            return None
        holds_text = hasattr(source, "holds_text")
        rows_held = self.X if holds_text else source
        return Opened(rows_held, np.array([0, rows]), width, columns, holds_text=holds_text)

    def recut(self, shards: int) -> Sliceable:
        _, (rows, _), nbytes, _ = self._source()
        return replace(self, memory=working_bytes(rows, nbytes) / shards / SHARD_SHARE)

    def values(self) -> NDArray[Any]:
        return self.X if isinstance(self.X, np.ndarray) else super().values()

    @contextmanager
    def opened(self) -> Iterator[Opened]:
        source, (rows, width), nbytes, columns = self._source()
        edges = even_edges(rows, nbytes, self.memory, self.client)
        slices = [Slice(source, slice(*map(int, edges[i : i + 2]))) for i in range(len(edges) - 1)]
        check = checker(
            [file] if (file := getattr(self.X, "filename", None)) and columns is None else []
        )
        with runner_for(len(slices), self.memory, check, self.client) as runner:
            shards = mapped(call, runner.given(slices, "X"))
            if hasattr(source, "tocsr"):
                from taut.matrices.sparse import canonical

                # Slicing these copies them, which only the first pass need do.
                shards = mapped(canonical, shards).kept(nbytes)
            yield Opened(shards, edges, width, columns, holds_text=hasattr(source, "holds_text"))


def working_bytes(rows: int, nbytes: float) -> float:
    """What rows that are stored in `nbytes` count as, against the memory budget."""
    return max(nbytes, _LEAST_ROW_BYTES * rows)


def shard_bytes(nbytes: float, memory: float, client: Any = None) -> float:
    """A size that suits the budget, and gives each of any workers the same number of shards."""
    workers = 1 if client is None else max(len(client.nthreads()), 1)
    most = max(min(SHARD_SHARE * memory, _MOST_BYTES), min(nbytes / _FEW, _LEAST_BYTES))
    return max(nbytes, 1) / (workers * math.ceil(max(nbytes, 1) / (workers * most)))


def edges_for(rows: int, nbytes: float, each: float) -> Integers:
    """For shards of about `each` bytes."""
    # The margin keeps rounding from adding a shard.
    count = max(min(math.ceil(nbytes / each - 1e-6), rows // _LEAST_ROWS), 1)
    return np.arange(count + 1) * rows // count


def even_edges(rows: int, nbytes: float, memory: float, client: Any = None) -> Integers:
    nbytes = working_bytes(rows, nbytes)
    return edges_for(rows, nbytes, shard_bytes(nbytes, memory, client))


def _checked(X: Any) -> Any:
    if isinstance(X, np.ndarray) and X.ndim > 2:
        X = X.reshape(len(X), -1)
    is_text = not hasattr(X, "tocsr") and getattr(getattr(X, "dtype", None), "kind", "O") in "OUT"
    source = as_source(X, is_embedded=is_text)
    return source.tocsr() if hasattr(source, "tocsr") else source


def _nbytes(source: Any) -> int:
    if hasattr(source, "holds_text"):
        # Its n-grams take several times the room of the text itself.
        return 4 * sum(map(len, source.documents)) + 1
    return int(12 * source.nnz + 1 if hasattr(source, "nnz") else source.nbytes)
