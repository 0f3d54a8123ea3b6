"""Sizes past which a file is refused, before it has cost much time or memory."""

from taut.errors import InputError

MOST_COLUMNS = 100_000
LARGEST_CELL = 1_000_000
# Tables shrink five to fifty times. A file is refused only if it is past both of these.
MOST_EXPANSION = 200
SAFE_BYTES = 100_000_000


def check_columns(where: str, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{where} has {columns:,} columns, and a table may have {MOST_COLUMNS:,}. "
            "Wider data belongs in a libsvm file or an array."
        )


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(SAFE_BYTES, MOST_EXPANSION * packed):
        raise InputError(
            f"{name} unpacks to over {SAFE_BYTES // 10**6} MB and over {MOST_EXPANSION} times its "
            "size. If that is as it should be, give it as an uncompressed CSV file."
        )
