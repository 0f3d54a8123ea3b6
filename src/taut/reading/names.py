"""Column names from a header's cells."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from taut.errors import InputError
from taut.tables.cells import is_pattern
from taut.text import quote


def tidy(cell: str | None) -> str:
    """On one line, with single, ordinary spaces."""
    visible = (cell or "").replace("\u200b", "").replace("\ufeff", "")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def key_of(name: str) -> str:
    """What two spellings of one name have in common."""
    return tidy(name).replace(" ", "").casefold()


def column_names(where: str, header: Sequence[str], expected: Sequence[str]) -> list[str]:
    """An unnamed column is named by its position, and one like an expected name takes that name."""
    known = set(expected)
    names = [c if c in known else tidy(c) or str(k) for k, c in enumerate(header, start=1)]
    absent = {key_of(name): name for name in known.difference(names)}
    if absent:
        keys = [key_of(name) for name in names]
        times = Counter(keys)
        names = [
            absent.get(key, name) if times[key] == 1 and name not in known else name
            for name, key in zip(names, keys, strict=True)
        ]
    if pattern := next(filter(is_pattern, names), None):
        raise InputError(
            f"{where}: a column's name cannot start with ^ and end with $. Rename {quote(pattern)}."
        )
    name, repeats = Counter(names).most_common(1)[0]
    if repeats > 1:
        raise InputError(
            f"{where}: {repeats} columns are named {quote(name)}. Give each a name of its own; if "
            "this is not the header, see --skip-rows and --no-header."
        )
    return names
