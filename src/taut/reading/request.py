"""What a scan asks of the reader of each kind of file."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from taut import progress
from taut.errors import Caveat, DataWarning
from taut.reading.files import File
from taut.reading.options import Options
from taut.shards.opened import DEFAULT_MEMORY
from taut.shards.stamps import checker
from taut.shards.values import Shards


@dataclass(frozen=True)
class Request:
    """`expected` and `keep_empty_rows` are as for `read_table`.

    A libsvm file's `index_base` and `width` are a model's, or None to find them out; a width that
    is found out is at least `least_width`. `on_note` is told of anything unusual that was done.
    `categorical` and `in_python` are as for a `Table`. A shard of fewer bytes of CSV than
    `worthwhile_text` takes longer to set about than to parse.
    """

    files: tuple[str, ...]
    memory: float = DEFAULT_MEMORY
    client: Any = None
    options: Options = Options()  # noqa: RUF009  It is frozen.
    file_format: str | None = None
    expected: tuple[str, ...] = ()
    keep_empty_rows: bool = False
    index_base: int | None = None
    width: int | None = None
    least_width: int = 0
    on_note: Callable[[str], None] | None = None
    categorical: tuple[str, ...] = ()
    in_python: bool = False
    worthwhile_text: float = 1e6

    def tell(self, *notes: str) -> None:
        for note in notes:
            if self.on_note is not None:
                self.on_note(note)
            elif isinstance(note, Caveat):
                warnings.warn(note, DataWarning, stacklevel=2)

    def watched(self) -> tuple[list[File], Callable[[], None]]:
        """The files as they are now, and a call that raises once they are not."""
        files = [File.named(file) for file in self.files]
        return files, checker([file.path for file in files if file.content is None])


def counted(shards: Shards) -> list[Any]:
    """Their values, with the share that has been read on show."""
    values = []
    for value in shards.each():
        values.append(value)
        progress.note(read=len(values) / shards.runner.count)
    return values
