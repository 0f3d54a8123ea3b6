"""The room that a table's file would take. Asking does not wait for the streaming code's import."""

from taut.reading.files import File
from taut.reading.parquet import is_parquet
from taut.reading.table import ZIP_START

# Cells take about this many times the room of their text, and a workbook's of its file.
TEXT_GROWTH, _WORKBOOK_GROWTH = 4, 10


def size(file: File, enough: float) -> float:
    """About what its cells take in memory."""
    head = file.head()
    if is_parquet(head) and file.is_plain:
        from taut.reading.parquet_parts import parquet_bytes

        return parquet_bytes(file)
    growth = _WORKBOOK_GROWTH if head.startswith(ZIP_START) else TEXT_GROWTH
    return growth * file.unpacked_size(enough / growth)
