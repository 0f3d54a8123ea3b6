"""`checkpoint=`: a log of what each pass summed to.

A fit is decided by those sums. Run again, it takes them from the log, reaches the same point
without reading X, and goes on. A record is found by a digest of the step that made it, so a fit
that takes another turn only finds nothing.

The file is a header, then records of: key, shards done, size, CRC-32, and safetensors bytes.
"""

import hashlib
import os
import pickle
import secrets
import struct
import threading
import time
import zlib
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError
from scipy import sparse

from taut import __version__
from taut.errors import InputError
from taut.inputs.sparse import sound_sparse
from taut.shards.runner import Runner
from taut.shards.steps import Step
from taut.shards.values import Shards
from taut.shards.visits import Sums

_MAGIC = b"taut checkpoint 1\n"
_KEY, _SEED = 32, 7
_SEED_PLACE = len(_MAGIC) + 2 * _KEY
_RECORD = struct.Struct(f"<{_KEY}sQQI")
# Seconds between the records of a long pass, and between waits for the disk.
_INTERVAL = 10.0


class _Digester(pickle.Pickler):
    """Equal values give equal digests, in any process. Nothing is ever unpickled."""

    def __init__(self, checkpoint: Checkpoint | None) -> None:
        super().__init__(self, 5, buffer_callback=lambda buffer: self.write(buffer.raw()))
        self.fast, self.hash, self._checkpoint = True, hashlib.sha256(), checkpoint

    def write(self, data: Any) -> None:
        self.hash.update(data)

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, Shards | Step) and self._checkpoint:
            return self._checkpoint.key(value.step if isinstance(value, Shards) else value)
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            # A pickle would also tell the array's layout, and whether it is read-only.
            cells = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
            return f"{value.dtype.str} {value.shape} {cells}"
        return repr(sorted(value)) if isinstance(value, set | frozenset) else None


def digest(value: Any, checkpoint: Checkpoint | None = None) -> bytes:
    digester = _Digester(checkpoint)
    try:
        digester.dump(value)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"A checkpoint must recognise the fit's settings, and cannot name one ({error}). "
            "Define any function at the top of a module, and give cv as numbers or a list."
        ) from error
    return digester.hash.digest()


def seed_for(file: str | os.PathLike[str]) -> int:
    """For `random_state=None`: the seed of the fit that left this file, or else a new one."""
    try:
        with Path(file).open("rb") as opened:
            stored = opened.read(_SEED_PLACE + _SEED)[_SEED_PLACE:]
    except OSError:
        stored = b""
    return int.from_bytes(stored or secrets.token_bytes(_SEED))


class Checkpoint:
    """`data` and `settings` are digests, which an existing file must have been made with."""

    def __init__(self, file: Path, runner: Runner, data: bytes, settings: bytes, seed: int) -> None:
        # Another version's functions may sum something else under the same names.
        settings = digest((settings, __version__))
        self._path, self._runner = file, runner
        self._keys: WeakKeyDictionary[Step, bytes] = WeakKeyDictionary()
        self._places: dict[bytes, int] = {}
        self._lock, self._due = threading.Lock(), time.monotonic() + _INTERVAL
        try:
            if file.exists() and file.stat().st_size:
                self._require(data, settings)
            self._file = file.open("a+b")
        except OSError as error:
            raise self._unwritable(error) from error
        if self._file.tell():
            self._index()
        else:
            self._append(_MAGIC + data + settings + seed.to_bytes(_SEED))

    def _require(self, data: bytes, settings: bytes) -> None:
        with self._path.open("rb") as file:
            found = [file.read(size) for size in (len(_MAGIC), _KEY, _KEY)]
        if found[0] != _MAGIC:
            raise InputError(f"{self._path} exists, and is not a checkpoint. Name another file.")
        if found[1:] != [data, settings]:
            other = "data, or another memory budget"
            if found[1] == data:
                other = "settings, or another version of taut"
            raise InputError(
                f"The checkpoint {self._path} is from a fit with other {other}. Repeat that fit "
                "to finish it, or delete the file to start again."
            )

    def _index(self) -> None:
        """A record that a kill cut short is dropped, with any after it."""
        file, end = self._file, self._file.tell()
        place = file.seek(_SEED_PLACE + _SEED)
        while len(head := file.read(_RECORD.size)) == _RECORD.size:
            key, done, size, checksum = _RECORD.unpack(head)
            if size > end - place or done > self._runner.count:
                break
            if zlib.crc32(file.read(size), zlib.crc32(head[:-4])) != checksum:
                break
            self._places[key], place = place, file.tell()
        file.truncate(place)

    def key(self, value: Any) -> bytes:
        if not isinstance(value, Step):
            return digest(value, self)
        if value not in self._keys:
            recipe: Any = value.function, value.arguments
            if value.function is None:
                recipe = self._runner.names.get(value) or self._runner.leaves[value]
            self._keys[value] = digest(recipe, self)
        return self._keys[value]

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._due

    def recall(self, key: bytes) -> tuple[int, Sums]:
        """How many shards were done, and their sums."""
        if key not in self._places:
            return 0, None
        with self._lock:
            self._file.seek(self._places[key])
            _, done, size, _ = _RECORD.unpack(self._file.read(_RECORD.size))
            body = self._file.read(size)
        try:
            return done, _sums_of(safetensors.numpy.load(body))
        except (SafetensorError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"The checkpoint {self._path} is damaged. Delete it to start again."
            ) from error

    def record(self, key: bytes, done: int, sums: Sums) -> None:
        body = safetensors.numpy.save(_arrays_of(sums or []))
        head = _RECORD.pack(key, done, len(body), 0)[:-4]
        checksum = struct.pack("<I", zlib.crc32(body, zlib.crc32(head)))
        self._append(head + checksum + body)

    def _append(self, record: bytes) -> None:
        with self._lock:
            try:
                self._file.write(record)
                self._file.flush()
                if self.is_due:
                    os.fsync(self._file.fileno())
                    self._due = time.monotonic() + _INTERVAL
            except OSError as error:
                raise self._unwritable(error) from error

    def close(self, is_finished: bool) -> None:
        self._file.raw.close()
        if is_finished:
            self._path.unlink(missing_ok=True)

    def _unwritable(self, error: OSError) -> InputError:
        return InputError(
            f"Could not write the checkpoint {self._path}: {error.strerror or error}. Name a file "
            "in a folder that exists and has room."
        )


_SPARSE = ("data", "indices", "indptr", "shape")


def _arrays_of(sums: list[Any]) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for place, field in enumerate(sums):
        if sparse.issparse(field):
            csr = sparse.csr_array(field)
            arrays |= {f"{place} {part}": np.asarray(getattr(csr, part)) for part in _SPARSE}
        else:
            arrays[str(place)] = np.asarray(field, order="C")
    return arrays


def _sums_of(arrays: dict[str, Any]) -> Sums:
    sums = []
    for place in range(len({name.split()[0] for name in arrays})):
        if str(place) in arrays:
            sums.append(arrays[str(place)].copy()[()])
        else:
            *parts, shape = (arrays[f"{place} {part}"].copy() for part in _SPARSE)
            sums.append(sound_sparse(sparse.csr_array(tuple(parts), tuple(shape))))
    return sums or None
