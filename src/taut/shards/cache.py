"""The block cache: temporary files that have no name, and so cannot outlive their process."""

import mmap
import os
import pickle
import tempfile
import threading
import weakref
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from taut.errors import InputError

_ALIGNMENT = 64
# A mapping holds a file descriptor while any view of it lives, and small shards can be thousands.
_LEAST_MAPPED = 1 << 18


class Shelf:
    """One file, of objects that this process wrote. Large ones are mapped, and never copied."""

    def __init__(self) -> None:
        try:
            self.file = tempfile.TemporaryFile(prefix="taut-", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise cannot_cache(error) from error
        weakref.finalize(self, self.file.close)
        self._lock = threading.Lock()

    def put(self, value: Any) -> Stored:
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, 5, buffer_callback=buffers.append)
        pieces = [memoryview(outline), *(buffer.raw() for buffer in buffers)]
        sizes = [len(piece) for piece in pieces]
        *places, _ = accumulate((_rounded(size, _ALIGNMENT) for size in sizes), initial=0)
        with self._lock:
            start = _rounded(self.file.seek(0, os.SEEK_END), mmap.ALLOCATIONGRANULARITY)
            try:
                for place, piece in zip(places, pieces, strict=True):
                    self.file.seek(start + place)
                    written = 0
                    while written < len(piece):
                        written += self.file.write(piece[written:])
            except OSError as error:
                raise cannot_cache(error) from error
        return Stored(self, start, tuple(zip(places, sizes, strict=True)))

    def view(self, start: int, size: int) -> memoryview:
        """It is writable, as compiled loops prefer, yet cannot change the file."""
        if size >= _LEAST_MAPPED:
            descriptor = self.file.fileno()
            return memoryview(mmap.mmap(descriptor, size, access=mmap.ACCESS_COPY, offset=start))
        with self._lock:
            self.file.seek(start)
            return memoryview(bytearray(self.file.read(size)))


@dataclass(frozen=True)
class Stored:
    """`pieces` are the place after `start`, and the size, of a pickle and then of its arrays."""

    shelf: Shelf
    start: int
    pieces: tuple[tuple[int, int], ...]

    @property
    def nbytes(self) -> int:
        return max(place + size for place, size in self.pieces if size)

    def load(self) -> Any:
        whole = self.shelf.view(self.start, self.nbytes)
        outline, *buffers = (whole[at : at + size] for at, size in self.pieces)
        return pickle.loads(outline, buffers=buffers)

    def read_ahead(self) -> None:
        if hasattr(os, "posix_fadvise"):
            descriptor = self.shelf.file.fileno()
            os.posix_fadvise(descriptor, self.start, self.nbytes, os.POSIX_FADV_WILLNEED)


def _rounded(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def cannot_cache(error: OSError) -> InputError:
    return InputError(
        f"Could not write the block cache in {tempfile.gettempdir()}: {error.strerror or error}. "
        "Free some space there, or set TMPDIR to a folder on a larger disk."
    )
