"""The data that a command was given, and what the user said of it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from taut.checks import require_choice
from taut.cli.machine import total_memory
from taut.cli.messages import note
from taut.errors import InputError
from taut.reading import Options, read_table
from taut.reading.libsvm_detection import are_libsvm
from taut.tables.table import Table

if TYPE_CHECKING:
    from taut.scanning import Scan
    from taut.shards.opened import Opened

# Files of fewer bytes fit any machine, and need not wait for the streaming code's import.
_SMALL = 1_000_000


@dataclass(frozen=True)
class Roles:
    """Columns named in options. Each item of a list may hold several names, between commas."""

    target: str | None
    weight: str | None
    offset: str | None
    group: str | None
    dropped: list[str]
    categorical: list[str]
    text: list[str]

    @property
    def special(self) -> list[str]:
        """The columns that are used, but not as inputs."""
        parts = (self.target, self.weight, self.offset, self.group)
        return [name for name in parts if name is not None]


@dataclass(frozen=True)
class Source:
    files: list[str]
    options: Options
    file_format: str | None
    index_base: int | None = None
    memory: str | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "files", [name for file in self.files for name in _matches(file)])
        if self.file_format is not None:
            require_choice("--format", self.file_format, ("table", "libsvm"))
        if self.index_base not in (None, 0, 1):
            raise InputError(f"--index-base must be 0 or 1; got {self.index_base}.")

    @cached_property
    def is_streamed(self) -> bool:
        """On a cluster, or if the files would not fit the budget, or else this machine."""
        if self.cluster is not None:
            return True
        if self.memory is None:
            are_files = all(map(os.path.isfile, self.files))
            if not are_files or sum(map(os.path.getsize, self.files)) < _SMALL:
                return False
        return not self._scan(total_memory() if self.memory is None else self._budget).fits

    @contextmanager
    def scan(self, expected: Sequence[str] = (), **fields: Any) -> Iterator[Scan]:
        """`fields` are those of `Scan`."""
        budget, client = self._budget, None
        with ExitStack() as stack:
            if self.cluster is not None:
                from taut.shards.cluster import connected

                client = stack.enter_context(connected(self.cluster))
            yield self._scan(budget, client=client, expected=tuple(expected), **fields)

    @property
    def _budget(self) -> float:
        from taut.scanning import parse_memory
        from taut.shards.opened import DEFAULT_MEMORY

        if self.memory is None:
            return min(DEFAULT_MEMORY, total_memory() / 2)
        return parse_memory(self.memory)

    def _scan(self, memory: float, **fields: Any) -> Scan:
        from taut.scanning import Scan

        own: dict[str, Any] = {"file_format": self.file_format, "index_base": self.index_base}
        own["on_note"] = note
        return Scan(files=tuple(self.files), memory=memory, options=self.options, **own | fields)

    @contextmanager
    def opened(self, expected: Sequence[str] = (), **fields: Any) -> Iterator[Opened]:
        """The files as shards, with a note if it is their size that calls for that."""
        with self.scan(expected, **fields) as scan:
            if self.cluster is None and self.is_streamed:
                room = f"--memory {self.memory}" if self.memory else "this machine's memory"
                within = f" within {scan.memory / 1e9:.2g} GB (see --memory)" * (not self.memory)
                note(f"the data is too large for {room}, so it is streamed{within}.")
            with scan.opened() as opened:
                opened.rows.runner.edges = opened.edges
                yield opened

    def is_libsvm(self) -> bool:
        return are_libsvm(self.files, self.options, self.file_format)

    def table(self, expected: Sequence[str], keep_empty_rows: bool = False) -> Table:
        table, notes = read_table(self.files, self.options, expected, keep_empty_rows)
        for line in notes:
            note(line)
        return table

    def examples(self, **fields: Any) -> Opened:
        """Libsvm files, whole. `fields` are those of `Request`."""
        # The parser is compiled, and a table should not wait for the compiler's import.
        from taut.reading.libsvm_shards import whole
        from taut.reading.request import Request

        return whole(Request(tuple(self.files), options=self.options, on_note=note, **fields))


def _matches(place: str) -> list[str]:
    """A folder's files, or those of a pattern that the shell did not expand."""
    is_pattern = any(mark in place for mark in "*?[") and not Path(place).exists()
    if not (is_pattern or Path(place).is_dir()):
        return [place]
    from taut.reading.files import files_at

    return files_at(place)


def reading_options(
    separator: str | None,
    encoding: str | None,
    no_header: bool,
    skip_rows: int | None,
    sheet: str | None,
    decimal: str | None,
    date_order: str | None,
) -> Options:
    """`Options` checks the values."""
    return Options(
        separator=separator,
        encoding=encoding,
        header=not no_header,
        skip_rows=skip_rows,
        sheet=sheet,
        decimal=cast(Any, decimal),
        date_order=cast(Any, date_order),
    )
