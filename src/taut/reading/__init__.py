"""Files as tables: CSV and its kin, Parquet and xlsx."""

from taut.reading.content import content_of
from taut.reading.options import Options
from taut.reading.table import read_table

__all__ = ["Options", "content_of", "read_table"]
