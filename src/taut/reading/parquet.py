"""A Parquet file as a table, with the types that it was saved with."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from taut.errors import InputError
from taut.reading.joining import NoRowsError
from taut.reading.limits import check_columns
from taut.reading.names import column_names
from taut.reading.places import Rows
from taut.tables.table import Table


def is_parquet(content: bytes) -> bool:
    """The start of a file is enough."""
    return content.startswith(b"PAR1") and (content.endswith(b"PAR1") or b"\0" in content[:1000])


def read_parquet(name: str, content: bytes, expected: tuple[str, ...]) -> Table:
    with refusing_damage(name):
        check_columns(name, len(pl.read_parquet_schema(io.BytesIO(content))))
        return parquet_table(name, pl.read_parquet(io.BytesIO(content)), expected)


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise InputError(
            f"{name} is a damaged or incomplete Parquet file. Copy it again."
        ) from None


def parquet_table(
    name: str, frame: pl.DataFrame, expected: tuple[str, ...], before: int = 0
) -> Table:
    """`before` counts the file's rows above these."""
    # pandas saves an unnamed index under this name.
    frame = frame.drop("__index_level_0__", strict=False)
    if frame.is_empty():
        raise NoRowsError(f"{name} has no rows.", name, frame.columns)
    frame.columns = column_names(name, frame.columns, expected)
    return Table(frame, name, Rows(name, before), is_file=True)
