"""`taut.scan`: rows that stay in their files."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import NDArray

from taut.arrays import Integers
from taut.checks import flag, is_integer, is_number, refuse, require_choice
from taut.errors import InputError
from taut.keywords import in_keywords
from taut.reading import Options, table_sizes
from taut.reading.files import File, files_at
from taut.reading.libsvm_detection import are_libsvm
from taut.reading.request import Request
from taut.scanned import is_dask
from taut.shards.opened import DEFAULT_MEMORY, SHARD_SHARE, WHOLE_SHARE, Opened, Scanned
from taut.shards.values import Shards

if TYPE_CHECKING:
    from taut.shards.runner import Runner

_SIZE = re.compile(r"([0-9]*\.?[0-9]+(?:e\+?[0-9]+)?) *(?:([kmgt])(i?))?b?")
_LEAST_MEMORY = 1000


@dataclass(frozen=True)
class Scan(Request, Scanned):
    """Files of one kind, whose rows follow one another. Nothing is read until it is used."""

    @property
    def kind(self) -> Literal["table", "libsvm", "npy"]:
        kinds = {_is_npy(file): file for file in self.files}
        if len(kinds) > 1:
            raise InputError(
                f"{kinds[True]} is a .npy file, but {kinds[False]} is not. Give files of one kind."
            )
        if True in kinds:
            return "npy"
        return "libsvm" if are_libsvm(self.files, self.options, self.file_format) else "table"

    @property
    def fits(self) -> bool:
        """Whether it is small enough to be read whole."""
        room = WHOLE_SHARE * self.memory
        size = table_sizes.size if self.kind == "table" else self._reader.size
        # To measure a named pipe would be to empty it.
        for file in (file for file in self.files if file == "-" or Path(file).is_file()):
            if (room := room - size(File.named(file), room)) < 0:
                return False
        return True

    @property
    def _reader(self) -> Any:
        kind = self.kind
        if self.in_python and kind != "table" and (self.categorical or self.options != Options()):
            raise InputError(
                f"Options such as separator and categorical are for tables, but {self.files[0]} is "
                f"read as {kind}. Leave them out."
            )
        # The libsvm parser is compiled, and other files should not wait for the compiler's import.
        return import_module(f"taut.reading.{kind}_shards")

    def opened(self) -> AbstractContextManager[Opened]:
        context: AbstractContextManager[Opened] = self._reader.opened(self)
        return context

    def whole(self) -> Opened | None:
        return self._reader.whole(self) if self.client is None and self.fits else None

    def recut(self, shards: int) -> Scan | None:
        if not all(file != "-" and Path(file).is_file() for file in self.files):
            return None
        nbytes = sum(self._reader.size(File.named(file), 1e6) for file in self.files)
        memory = nbytes / shards / SHARD_SHARE
        # The first reading gave the notes.
        return replace(self, memory=memory, worthwhile_text=0, on_note=lambda _: None)

    def values(self) -> NDArray[Any]:
        return self._reader.values(self) if self.kind == "npy" else super().values()

    def aligned(self, runner: Runner, edges: Integers, name: str) -> Shards:
        if self.kind != "npy":
            return super().aligned(runner, edges, name)
        shards: Shards = self._reader.aligned(self, runner, edges, name)
        return shards


def scan(
    files: Any,
    memory: float | str | None = None,
    client: Any = None,
    *,
    file_format: Literal["table", "libsvm"] | None = None,
    categorical: str | Sequence[str] = (),
    index_base: int | None = None,
    **options: Any,
) -> Scanned:
    """Rows to fit or predict that need not fit in memory: pass the result as X.

    `files` is a path, a pattern, a folder, or a list of those: CSV and its kin or libsvm, gzipped
    or not; Parquet; xlsx; or .npy. It may also be an array, a memmap or a sparse array. `memory`
    is the budget of each process, in bytes or as in "500MB"; the default is 2 GB. With a Dask
    `client`, its workers read the files, and must see them at the same paths.

    What a table's file shows for itself can be overruled with `separator`, `encoding`, `header`,
    `skip_rows`, `sheet`, `decimal` and `date_order`. `categorical` names columns that are
    categories though they look like numbers. `index_base`, 0 or 1, is the first index of a libsvm
    file, which otherwise the model or the file settles.
    """
    budget = parse_memory(memory)
    if client is not None and not hasattr(client, "nthreads"):
        refuse("client", "a distributed.Client", client, " Pass Client(address).")
    if file_format is not None:
        require_choice("file_format", file_format, ("table", "libsvm"))
    if index_base is not None and not (is_integer(index_base) and index_base in (0, 1)):
        refuse("index_base", "0 or 1", index_base)
    declared = tuple(categorical) if _is_many(categorical) else (categorical,)
    if not all(isinstance(name, str) for name in declared):
        refuse("categorical", "a column's name, or a list of them", categorical)
    _check_types(options)
    if hasattr(files, "shape") and not is_dask(files):
        from taut.shards.slices import Sliceable

        if options or file_format or declared or index_base is not None:
            raise InputError("Options such as separator are for files, not arrays. Leave them out.")
        return Sliceable(files, budget, client)
    own: dict[str, Any] = {"index_base": index_base, "categorical": declared, "in_python": True}
    plain = Scan(_found(files), budget, client, file_format=file_format, **own)
    with in_keywords(plain):
        return replace(plain, options=Options(**options))


def _check_types(options: dict[str, Any]) -> None:
    """`Options` checks the values."""
    for name, value in options.items():
        require_choice("An option of scan", name, tuple(field.name for field in fields(Options)))
        if name == "header":
            flag(name, value, "True or False")
        elif name == "skip_rows" and not (value is None or is_integer(value)):
            refuse(name, "a number of lines", value)
        elif name != "skip_rows" and not isinstance(value, str | None):
            refuse(name, "text", value)


def _is_many(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def parse_memory(value: Any) -> float:
    """In bytes. As on a disk's label, 1 GB is 10**9 bytes and 1 GiB is 2**30."""
    if value is None:
        return DEFAULT_MEMORY
    size = float(value) if is_number(value) else math.nan
    if isinstance(value, str) and (found := _SIZE.fullmatch(value.strip().lower())):
        size = float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")
    if not _LEAST_MEMORY <= size < math.inf:
        needed = "a size of 1KB or more, such as '500MB' or '2GB'"
        refuse("memory", needed, value, " A number without a unit counts bytes.")
    return size


def _found(files: Any) -> tuple[str, ...]:
    places = list(files) if isinstance(files, Sequence | Iterator) and _is_many(files) else [files]
    if not places or not all(isinstance(place, str | os.PathLike) for place in places):
        refuse("files", "a path, a pattern, a folder, a list of those, or an array", files)
    return tuple(file for place in places for file in files_at(os.fspath(place)))


def _is_npy(file: str) -> bool:
    return Path(file).is_file() and File.named(file).read(0, 6) == b"\x93NUMPY"
