"""Telling a libsvm file from a table, without loading the parser."""

import re
import zlib
from pathlib import Path

from taut.reading.content import content_of

SUFFIXES = (".libsvm", ".svm", ".svmlight")
BYTE_ORDER_MARK = b"\xef\xbb\xbf"

_HEAD_BYTES = 1 << 16
_GZIP_START = b"\x1f\x8b"
_NUMBER = rb"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?"
# A label, and a first pair or nothing. Later faults are for the parser to locate.
_LINE_START = re.compile(rb"%b(?:[ \t]+qid:\d+)?(?:[ \t]+(\d+):%b(?:\s|$)|$)" % (_NUMBER, _NUMBER))


def is_named_libsvm(file: str) -> bool:
    return file.lower().removesuffix(".gz").endswith(SUFFIXES)


def looks_like_libsvm(file: str) -> bool:
    """Whether the first line that is more than a label is a label and pairs."""
    for line in _head(file).removeprefix(BYTE_ORDER_MARK).splitlines():
        if data := line.partition(b"#")[0].strip():
            start = _LINE_START.match(data)
            if start is None:
                return False
            if start[1]:
                # The last field may be cut short.
                return all(b":" in field for field in data.split()[1:-1])
    return False


def _head(file: str) -> bytes:
    if file == "-":
        return content_of(file)[:_HEAD_BYTES]
    if not Path(file).is_file():
        return b""  # What is read from a named pipe is gone.
    with Path(file).open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    if not head.startswith(_GZIP_START):
        return head
    try:
        return zlib.decompressobj(wbits=31).decompress(head, _HEAD_BYTES)
    except zlib.error:
        return b""
