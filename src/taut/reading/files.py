"""Files that are read a part at a time, here or on a cluster's workers."""

import glob
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from taut.errors import InputError
from taut.reading.content import GZIP_START, cannot_read, content_of, gunzipped, name_of
from taut.shards.stamps import changed

_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class File:
    """As it was when first seen. A pipe can be read only once, so its `content` is held."""

    name: str
    path: str
    size: int
    seconds: int = 0
    content: bytes | None = field(default=None, repr=False)

    @classmethod
    def named(cls, file: str) -> File:
        if file == "-" or not Path(file).is_file():
            content = content_of(file)
            return cls(name_of(file), file, len(content), content=content)
        status = Path(file).stat()
        return cls(name_of(file), str(Path(file).absolute()), status.st_size, int(status.st_mtime))

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        if self.content is not None:
            yield io.BytesIO(self.content)
            return
        try:
            with Path(self.path).open("rb") as stream:
                status = os.fstat(stream.fileno())
                if (status.st_size, int(status.st_mtime)) != (self.size, self.seconds):
                    raise changed(self.name)
                yield stream
        except FileNotFoundError:
            raise InputError(
                f"Cannot find {name_of(self.path)}, which was there when reading began. Leave it "
                "in place; on a cluster, every worker must see it at that path."
            ) from None
        except OSError as error:
            raise cannot_read(self.name, error) from None

    def read(self, start: int, size: int) -> bytes:
        """The bytes as they are stored."""
        with self.opened() as stream:
            stream.seek(start)
            return stream.read(size)

    @property
    def is_plain(self) -> bool:
        """Whether any part of it can be read from its path."""
        return self.content is None and self.read(0, len(GZIP_START)) != GZIP_START

    def blocks(self, size: int = _BLOCK_BYTES) -> Iterator[bytes]:
        """Unpacked, if it is gzipped."""
        with self.opened() as stream:
            if self.content is None and not self.is_plain:
                yield from gunzipped(self.name, stream, self.size)
            else:
                yield from iter(lambda: stream.read(size), b"")

    def head(self) -> bytes:
        return next(self.blocks(1 << 12), b"")

    def unpacked_size(self, enough: float) -> float:
        """Of a gzipped file, no more than `enough` is unpacked to find out."""
        if self.content is not None or self.is_plain:
            return self.size
        with self.opened() as stream:
            seen = 0
            for block in gunzipped(self.name, stream, self.size):
                if (seen := seen + len(block)) > enough:
                    return seen * self.size / stream.tell()
        return seen


def files_at(place: str) -> list[str]:
    """The file of that name, or else those in the folder or those that match the pattern."""
    path = Path(place).expanduser()
    if path.is_dir():
        # Spark and Hadoop leave marks such as _SUCCESS beside the data.
        found = [str(file) for file in path.iterdir() if not file.name.startswith((".", "_"))]
    elif place == "-" or path.exists():
        return [str(path)]
    else:
        found = glob.glob(str(path), recursive=True)  # noqa: PTH207  The pattern may be absolute.
    if not (files := [file for file in found if Path(file).is_file()]):
        raise InputError(
            f"Needed a file, a folder of files or a pattern such as 'part-*.csv', but found no "
            f"file at {name_of(place)}. Check the name; relative ones start from {Path.cwd()}."
        )
    return sorted(files, key=_natural)


def _natural(name: str) -> tuple[list[int | str], str]:
    """Puts part-2 before part-10."""
    parts = re.split("([0-9]+)", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
