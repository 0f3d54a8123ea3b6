"""A text file cut between its records, into chunks that can be parsed apart."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from taut.reading.content import not_text
from taut.reading.files import File
from taut.reading.limits import LARGEST_CELL
from taut.shards.cache import Shelf, Stored


@dataclass(frozen=True)
class Span:
    """Called, it gives these bytes of the file."""

    file: File
    start: int
    size: int

    def __call__(self) -> bytes:
        return self.file.read(self.start, self.size)

    def first_line(self) -> int:
        """This reads all that comes before, so it is for messages."""
        line, left = 1, self.start
        for content in cut(self.file.blocks(), 1 << 20):
            line += lines_in(content[:left])
            if (left := left - len(content)) <= 0:
                break
        return line


@dataclass(frozen=True)
class Spooled:
    """Bytes that cannot be read from their place in a file. They go along to a cluster."""

    content: Stored | bytes
    line: int

    def __call__(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else bytes(self.content.load())

    def __reduce__(self) -> tuple[Any, ...]:
        return Spooled, (self(), self.line)

    def first_line(self) -> int:
        return self.line


type Chunk = Span | Spooled


def lines_in(content: bytes) -> int:
    feeds = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
    if b"\r" not in content:
        return feeds
    return feeds + content.count(b"\r") - content.count(b"\r\n") - content.count(b"\r\r\n")


def end_of_lines(content: bytes) -> int:
    """Carriage returns at the very end may yet be followed by their line feed."""
    return content.rfind(b"\n") + 1 or content.rstrip(b"\r").rfind(b"\r") + 1


def cut(
    blocks: Iterable[bytes], size: int, end_of: Callable[[bytes], int] = end_of_lines
) -> Iterator[bytes]:
    """The same bytes, about `size` at a time. `end_of` says how many of some may be taken."""
    held, wanted = bytearray(), size
    for block in blocks:
        held += block
        while len(held) > wanted:
            content = bytes(memoryview(held)[:wanted])
            # A quote that stays open for longer than any cell is a stray one.
            end = end_of(content) or (end_of_lines(content) if wanted > 4 * LARGEST_CELL else 0)
            wanted = size if end else 2 * wanted
            if end:
                del held[:end]
                yield content[:end]
    if held:
        yield bytes(held)


def placed(
    file: File, contents: Iterable[bytes], shelf: Callable[[], Shelf] | None
) -> Iterator[tuple[Chunk, int]]:
    """Each with its first line. Without a `shelf`, they are the file's bytes as it stores them."""
    start, line = 0, 1
    for content in contents:
        if shelf is None:
            yield Span(file, start, len(content)), line
        else:
            yield Spooled(shelf().put(np.frombuffer(content, np.uint8)), line), line
        start, line = start + len(content), line + lines_in(content)


def line_chunks(file: File, size: int, shelf: Callable[[], Shelf]) -> list[Chunk]:
    """Of whole lines. A plain file is read only where it is cut."""
    if not file.is_plain or not (b"\n" in (head := file.head()) or b"\r" not in head):
        contents = cut(file.blocks(), size)
        return [chunk for chunk, _ in placed(file, contents, None if file.is_plain else shelf)]
    cuts = [0]
    with file.opened() as stream:
        while cuts[-1] < file.size:
            cuts.append(min(stream.seek(cuts[-1] + size) + len(stream.readline()), file.size))
    return [Span(file, start, stop - start) for start, stop in pairwise(cuts)]


def as_utf8(name: str, blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """For encodings in which a line's end is not the byte that it is in ASCII."""
    line = 1
    try:
        for text in codecs.iterdecode(blocks, encoding):
            line += text.count("\n")
            yield text.encode()
    except UnicodeError as error:
        before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
        raise not_text(name, line + before.count(b"\n"), encoding) from None
