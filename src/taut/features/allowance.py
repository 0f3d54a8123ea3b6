"""A limit on the sparse features of rows in memory, for a caller that could use shards instead."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from math import inf

_bytes = ContextVar("allowance", default=inf)


class _OverspentError(Exception):
    pass


@contextmanager
def allowance(size: float) -> Iterator[None]:
    """The enclosed work is abandoned, with no error, before it writes out more bytes than this."""
    token = _bytes.set(size)
    try:
        with suppress(_OverspentError):
            yield
    finally:
        _bytes.reset(token)


def spend(size: float) -> None:
    if size > _bytes.get():
        raise _OverspentError
