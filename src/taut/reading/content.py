"""A file's bytes, and its text."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TextIO
from weakref import WeakKeyDictionary

from taut.errors import InputError
from taut.reading.limits import check_expansion
from taut.text import printable, quote

GZIP_START = b"\x1f\x8b"

_ALREADY_READ: WeakKeyDictionary[TextIO, bytes] = WeakKeyDictionary()
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "cp1252"}


def name_of(file: str) -> str:
    return "standard input" if file == "-" else printable(file)


def content_of(file: str) -> bytes:
    """Unpacked, if it is gzipped. "-" is standard input, which may be asked for again."""
    try:
        content = _standard_input() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise cannot_read(name_of(file), error) from None
    if not content.startswith(GZIP_START):
        return content
    unpacked = io.BytesIO()
    unpacked.writelines(gunzipped(name_of(file), io.BytesIO(content), len(content)))
    return unpacked.getvalue()


def cannot_read(name: str, error: OSError) -> InputError:
    return InputError(f"Cannot read {name}: {error.strerror or error}.")


def _standard_input() -> bytes:
    if sys.stdin not in _ALREADY_READ:
        _ALREADY_READ[sys.stdin] = sys.stdin.buffer.read()
    return _ALREADY_READ[sys.stdin]


def gunzipped(name: str, packed: BinaryIO, size: int) -> Iterator[bytes]:
    """A block at a time, from `size` bytes."""
    try:
        with gzip.GzipFile(fileobj=packed) as stream:
            while block := stream.read(1 << 20):
                check_expansion(name, size, stream.tell())
                yield block
    except OSError, EOFError, zlib.error:
        raise InputError(f"{name} is a damaged or incomplete gzip file. Copy it again.") from None


def encoding_of(name: str, content: bytes, notes: list[str]) -> str:
    if content.isascii():
        return "utf_8"
    from charset_normalizer import from_bytes

    # Tables are far from prose, so none is turned down for looking untidy.
    matches = from_bytes(
        content, cp_isolation=list(_ENCODINGS), threshold=100, preemptive_behaviour=False
    )
    # Any UTF-8 also passes as cp1252, which may score better on a few symbols.
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if match is None:
        raise InputError(
            f"{name} is not UTF-8, UTF-16 or cp1252 text. If it is text, give its encoding with "
            "--encoding."
        )
    note_encoding(name, match.encoding, notes)
    return match.encoding


def note_encoding(name: str, encoding: str, notes: list[str]) -> None:
    if encoding != "utf_8":
        notes.append(f"{name}: read as {_ENCODINGS[encoding]} (see --encoding).")


def unknown_encoding(encoding: str) -> InputError:
    return InputError(f"--encoding {quote(encoding)} is unknown. Try utf-8.")


def not_text(name: str, line: int, encoding: str) -> InputError:
    return InputError(
        f"{name}, line {line}: not {printable(encoding)} text. Try another --encoding."
    )


def text_of(name: str, content: bytes, encoding: str, first_line: int = 1) -> str:
    """With every line ended by one line feed."""
    try:
        text = content.decode(encoding)
    except LookupError:
        raise unknown_encoding(encoding) from None
    except UnicodeError as error:
        line = first_line + content.count(b"\n", 0, getattr(error, "start", 0))
        raise not_text(name, line, encoding) from None
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = first_line + text.count("\n", 0, text.index("\0"))
        raise InputError(
            f"{name}, line {line}: a NUL character, which a table does not hold. Remove it; or, if "
            "the file is UTF-16 without a byte-order mark, give --encoding utf-16-le."
        )
    # Ctrl-Z ends some DOS exports.
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    return text if text.endswith("\n") else text + "\n"
