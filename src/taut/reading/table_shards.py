"""Files of tables as shards. Counting does not cut rows into cells, and each pass does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from operator import attrgetter, call, methodcaller

import numpy as np

from taut.reading.delimited_parts import plan_delimited
from taut.reading.files import File
from taut.reading.joining import Agreement, agreement_of, each_with_rows
from taut.reading.parquet import is_parquet
from taut.reading.parquet_parts import plan_parquet
from taut.reading.parts import Part, Plan, plan_in_memory
from taut.reading.places import Parts
from taut.reading.request import Request, counted
from taut.reading.table import ZIP_START, read_table, refuse_other_formats, table_of
from taut.reading.table_sizes import size
from taut.shards.cache import Shelf
from taut.shards.opened import Opened
from taut.shards.runner import runner_for
from taut.shards.slices import shard_bytes
from taut.shards.values import mapped
from taut.tables.table import Table, require_columns


@dataclass(frozen=True)
class _Loader:
    part: Part
    agreement: Agreement

    def __call__(self) -> Table:
        return self.agreement.applied(self.part.table())

    def locate(self, row: int) -> str:
        return self.part.table().locate(row)


def whole(request: Request) -> Opened:
    table, notes = read_table(
        request.files, request.options, request.expected, request.keep_empty_rows
    )
    request.tell(*notes)
    require_columns(request.categorical, table.columns, table.name)
    table, columns = _declared(table, request.categorical, request.in_python), tuple(table.columns)
    return Opened(table, np.array([0, len(table)]), len(columns), columns, locate=table.locate)


@contextmanager
def opened(request: Request) -> Iterator[Opened]:
    files, check = request.watched()
    each = shard_bytes(sum(size(file, 1e6) for file in files), request.memory, request.client)
    notes: list[str] = []
    shelf = cache(Shelf)

    def plan_of(file: File, expected: tuple[str, ...]) -> Plan:
        return _plan(file, each, shelf, request, expected, notes)

    plans = each_with_rows(files, plan_of, attrgetter("top"), request.expected, notes)
    agreement = agreement_of([plan.top for plan in plans])
    require_columns(request.categorical, agreement.columns, agreement.name)
    parts = [part for plan in plans for part in plan.parts]
    with runner_for(len(parts), request.memory, check, request.client) as runner:
        runner.at_once = min(plan.at_once for plan in plans)
        counts = iter(counted(mapped(methodcaller("census"), runner.given(parts, "X"))))
        finished: list[tuple[Part, int]] = []
        for plan in plans:
            own = plan.finished(list(islice(counts, len(plan.parts))), notes)
            finished += own + [(part, 0) for part in plan.parts[len(own) :]]
        request.tell(*notes)
        loaders = [_Loader(part, agreement) for part, _ in finished]
        filled = [
            loader if rows else None for loader, (_, rows) in zip(loaders, finished, strict=True)
        ]
        edges = np.cumsum([0, *(rows for _, rows in finished)])
        locate = Parts(edges[:-1].tolist(), [loader.locate for loader in loaders])
        shards, columns = mapped(call, runner.given(filled, "X")), agreement.columns
        shards = mapped(_declared, shards, request.categorical, request.in_python)
        yield Opened(shards, edges, len(columns), columns, locate=locate)


def _declared(table: Table, categorical: tuple[str, ...], in_python: bool) -> Table:
    return replace(table, categorical=table.categorical.union(categorical), in_python=in_python)


def _plan(
    file: File,
    each: float,
    shelf: Callable[[], Shelf],
    request: Request,
    expected: tuple[str, ...],
    notes: list[str],
) -> Plan:
    head, options = file.head(), request.options
    refuse_other_formats(file.name, head)
    if is_parquet(head) and file.is_plain:
        return plan_parquet(file, each, options, expected, notes)
    how = options, expected, request.keep_empty_rows, notes
    if is_parquet(head) or head.startswith(ZIP_START):
        return plan_in_memory(table_of(file.name, b"".join(file.blocks()), *how), each)
    return plan_delimited(file, each, request.worthwhile_text, request.client is None, shelf, *how)
