"""Documents as a source: one column of text, and the work that has been done on it."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast

import numpy as np

from taut.arrays import Integers
from taut.errors import InputError
from taut.text import quote


class Texts:
    """`documents` must all be strings, with "" for a missing one: `as_texts` sees to that."""

    holds_text = True

    def __init__(self, documents: list[str]) -> None:
        self.documents = documents
        self.shape = (len(documents), 1)
        self._origin: tuple[Texts, slice | Integers] | None = None
        self._done: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.documents)

    def __reduce__(self) -> tuple[Any, ...]:
        return Texts, (self.documents,)

    def __getitem__(self, rows: slice | Integers) -> Texts:
        if isinstance(rows, slice):
            if rows.indices(len(self)) == (0, len(self), 1):
                return self
            some = Texts(self.documents[rows])
        else:
            rows = np.array(rows)
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp)
            some = Texts([self.documents[row] for row in rows.tolist()])
        some._origin = self, rows
        return some

    @staticmethod
    def stacked(pieces: Sequence[Texts]) -> Texts:
        return Texts([document for piece in pieces for document in piece.documents])

    def cached[Work](self, key: Hashable, make: Callable[[list[str]], Work]) -> Work:
        """`make(documents)`, once. Some rows of texts that have it already take `work[rows]`."""
        with self._lock:
            if key not in self._done:
                found = self._find(key)
                self._done[key] = make(self.documents) if found is None else found
            return cast(Work, self._done[key])

    def _find(self, key: Hashable) -> Any:
        if key in self._done or self._origin is None:
            return self._done.get(key)
        whole, rows = self._origin
        work = whole._find(key)
        return None if work is None else work[rows]


def as_texts(X: object) -> Texts | None:
    """The documents in `X`, or None if it is evidently something else."""
    if isinstance(X, Texts):
        return X
    if isinstance(X, str):
        raise InputError(
            f"X must be a list of documents; got the single string {quote(X)}. Pass [text]."
        )
    cells = _cells(X)
    if not cells:
        return None
    kinds = set(map(type, cells))
    if kinds == {str}:
        return Texts(cells)
    if not any(issubclass(kind, str) for kind in kinds):
        # NaN alone is a number, unless its container says that it holds text.
        is_text = kinds != {float} or str(getattr(X, "dtype", "")).lower().startswith("str")
        is_text = is_text and not any(issubclass(kind, np.number) for kind in kinds)
        if not (is_text and all(map(_is_missing, cells))):
            return None
    for position, cell in enumerate(cells):
        if not (isinstance(cell, str) or _is_missing(cell)):
            raise InputError(
                f"X mixes text with other values: position {position:,} holds {quote(cell)}. "
                "Each document must be a string, or None if it is missing."
            )
    return Texts([str.__str__(cell) if isinstance(cell, str) else "" for cell in cells])


def _cells(X: Any) -> list[Any] | None:
    """A new list of the values of anything that is one column and could hold text."""
    if isinstance(X, list | tuple):
        return list(X)
    if isinstance(X, np.ndarray):
        is_column = X.ndim >= 1 and X.shape[1:] in ((), (1,))
        return X.ravel().tolist() if is_column and X.dtype.kind in "OUT" else None
    library = type(X).__module__.partition(".")[0]
    if library == "pandas" and getattr(X, "ndim", 0) == 1:
        return X.tolist() if X.dtype.kind in "OU" else None
    if library == "polars" and hasattr(X, "to_list"):
        kinds = ("String", "Categorical", "Enum", "Null", "Object")
        return X.to_list() if str(X.dtype).startswith(kinds) else None
    if library == "pyarrow" and hasattr(X, "type") and hasattr(X, "to_pylist"):
        return X.to_pylist() if "string" in str(X.type) or str(X.type) == "null" else None
    return None


def _is_missing(cell: object) -> bool:
    if isinstance(cell, float | np.floating):
        return bool(np.isnan(cell))
    return cell is None or type(cell).__name__ == "NAType"
