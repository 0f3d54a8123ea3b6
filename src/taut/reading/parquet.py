"""A Parquet file as a table, with the types that it was saved with."""

import io

import polars as pl

from taut.errors import InputError
from taut.reading.limits import check_columns
from taut.reading.names import column_names
from taut.tables.table import Table


def read_parquet(name: str, content: bytes, expected: tuple[str, ...]) -> Table:
    try:
        check_columns(name, len(pl.read_parquet_schema(io.BytesIO(content))))
        frame = pl.read_parquet(io.BytesIO(content))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError(
            f"{name} is a damaged or incomplete Parquet file. Copy it again."
        ) from None
    # pandas saves an unnamed index under this name.
    frame = frame.drop("__index_level_0__", strict=False)
    if frame.is_empty():
        raise InputError(f"{name} has no rows.")
    frame.columns = column_names(name, frame.columns, expected)
    return Table(frame, name, lambda row: f"{name}, row {row + 1}", is_file=True)
