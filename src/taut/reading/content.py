"""A file's bytes, and its text."""

import gzip
import io
import sys
import zlib
from pathlib import Path
from typing import TextIO
from weakref import WeakKeyDictionary

from taut.errors import InputError
from taut.reading.limits import check_expansion
from taut.text import printable, quote

_ALREADY_READ: WeakKeyDictionary[TextIO, bytes] = WeakKeyDictionary()
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "cp1252"}


def name_of(file: str) -> str:
    return "standard input" if file == "-" else printable(file)


def content_of(file: str) -> bytes:
    """Unpacked, if it is gzipped. "-" is standard input, which may be asked for again."""
    try:
        content = _standard_input() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {name_of(file)}: {error.strerror or error}.") from None
    return _gunzipped(name_of(file), content) if content.startswith(b"\x1f\x8b") else content


def _standard_input() -> bytes:
    if sys.stdin not in _ALREADY_READ:
        _ALREADY_READ[sys.stdin] = sys.stdin.buffer.read()
    return _ALREADY_READ[sys.stdin]


def _gunzipped(name: str, packed: bytes) -> bytes:
    unpacked = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
            while unpacked.write(stream.read(1 << 22)):
                check_expansion(name, len(packed), unpacked.tell())
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{name} is a damaged or incomplete gzip file. Copy it again.") from None
    return unpacked.getvalue()


def text_of(name: str, content: bytes, encoding: str | None, notes: list[str]) -> str:
    """With every line ended by one line feed."""
    advice = "If it is text, give its encoding with --encoding."
    if encoding is None:
        from charset_normalizer import from_bytes

        # Tables are far from prose, so none is turned down for looking untidy.
        matches = from_bytes(
            content, cp_isolation=list(_ENCODINGS), threshold=100, preemptive_behaviour=False
        )
        # Any UTF-8 also passes as cp1252, which may score better on a few symbols.
        match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
        if match is None:
            raise InputError(f"{name} is not UTF-8, UTF-16 or cp1252 text. {advice}")
        text = str(match)
        if match.encoding != "utf_8" and (match.bom or not text.isascii()):
            notes.append(f"{name}: read as {_ENCODINGS[match.encoding]} (see --encoding).")
    else:
        try:
            text = content.decode(encoding)
        except LookupError:
            raise InputError(f"--encoding {quote(encoding)} is unknown. Try utf-8.") from None
        except UnicodeError as error:
            line = 1 + content.count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"{name}, line {line}: not {printable(encoding)} text. Try another --encoding."
            ) from None
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = 1 + text.count("\n", 0, text.index("\0"))
        raise InputError(
            f"{name}, line {line}: a NUL character, which a table does not hold. Remove it; or, if "
            "the file is UTF-16 without a byte-order mark, give --encoding utf-16-le."
        )
    # Ctrl-Z ends some DOS exports.
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    return text if text.endswith("\n") else text + "\n"
