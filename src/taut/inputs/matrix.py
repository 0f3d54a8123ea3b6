"""X as it was passed. An array is checked but neither copied nor converted."""

import math
from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.arrays import Array2D, Floats
from taut.errors import InputError
from taut.inputs.finite import require_finite_cells
from taut.inputs.numbers import as_real, require_not_complex
from taut.inputs.sparse import sound_sparse
from taut.shards.values import ShardedRows, mapped
from taut.text import quote

if TYPE_CHECKING:
    from taut.inputs.frames import Frame
    from taut.tables.table import Table

# A model holds numbers for every column, even an empty one. Compiled loops count rows in 32 bits.
MOST_COLUMNS, MOST_SPARSE_ROWS = 2**26, 2**31 - 1


def require_target(y: Any) -> None:
    if y is None:
        raise InputError("taut requires y to be passed, but the target y is None.")


def not_a_table(name: str, column: str) -> InputError:
    return InputError(
        f"{name} is the name {quote(column)}, but X is not a table with named columns. "
        "Pass its values."
    )


def resolve_target(X: Any, y: Any, name: str = "y") -> Any:
    require_target(y)
    if not isinstance(y, str):
        return y
    frame = as_tabular(X)
    if frame is None:
        raise not_a_table(name, y)
    return frame.column(y)


def resolve_offset(X: Any, offset: Any, name: str = "offset") -> Any:
    """Its values, if it names a column."""
    if not isinstance(offset, str):
        return offset
    from taut.tables.cells import as_numbers
    from taut.tables.table import Table

    table = as_tabular(X)
    if table is None:
        raise InputError(
            f"The {name} is the column {quote(offset)}, but X is not a table. Pass its values."
        )
    table = table.select([offset])
    return as_numbers(table if isinstance(table, Table) else table.table(), offset).to_numpy()


def as_tabular(X: Any) -> Frame | Table | None:
    """X as a data frame or a file's table, or None if it is neither."""
    if isinstance(X, np.ndarray | list | tuple) or _is_sparse(X) or hasattr(X, "holds_text"):
        return None
    from taut.tables.table import Table

    if isinstance(X, Table):
        return X
    from taut.inputs.frames import as_frame

    return as_frame(X)


def _is_sparse(X: Any) -> bool:
    # Asking SciPy would cost `taut predict` the import of scipy.sparse.
    return hasattr(type(X), "tocsr")


def checked_matrix(X: Any) -> Array2D:
    if isinstance(X, str) or X is None:
        raise InputError(f"X must be an array or a table of numbers; got {quote(X)}.")
    is_sparse = _is_sparse(X)
    matrix = X if is_sparse else as_real(X, "X")
    if matrix.ndim != 2:
        raise InputError(
            f"X must have two dimensions, rows by columns; got shape {matrix.shape}. Reshape your "
            "data: X.reshape(-1, 1) is one column, and X.reshape(1, -1) is one row."
        )
    require_cells(matrix.shape)
    if is_sparse and matrix.shape[0] > MOST_SPARSE_ROWS:
        raise InputError(
            f"A sparse X may have up to {MOST_SPARSE_ROWS:,} rows; got {matrix.shape[0]:,}. Pass "
            "it as libsvm files or a Dask array."
        )
    matrix = sound_sparse(matrix) if is_sparse else matrix
    require_not_complex(matrix, "X")
    return matrix


def as_source(X: Any, is_embedded: bool) -> Any:
    """An embedding also takes text, and images that are not yet flat."""
    if is_embedded:
        from taut.features.texts import as_texts

        if (texts := as_texts(X)) is not None:
            require_cells(texts.shape)
            return texts
        if not _is_sparse(X) and (X := as_real(X, "X")).ndim > 2:
            X = X.reshape(len(X), math.prod(X.shape[1:]))
    matrix = checked_matrix(X)
    if not is_embedded:
        return matrix
    require_finite_cells(matrix)
    return _as_csr(matrix) if _is_sparse(matrix) else matrix


def as_finite_csr(X: Any) -> Array2D:
    matrix = checked_matrix(X)
    require_finite_cells(matrix)
    return _as_csr(matrix)


def _as_csr(X: Array2D) -> Array2D:
    from scipy.sparse import csr_array

    return csr_array(X)


def mostly_zero(X: Array2D, weights: Floats | None) -> bool:
    """Whether over 95% of the entries are zero, counting each row by its weight."""
    # The margin keeps a share of exactly 5% on one side, however its sum was rounded.
    enough = 0.05 * X.shape[1] * (1 - 1e-9) * (X.shape[0] if weights is None else weights.sum())
    if isinstance(X, ShardedRows):
        counts = (count or 0.0 for count in mapped(_nonzeros, X, weights).each())
    elif not _is_sparse(X):
        blocks = _row_blocks(X)
        counts = (_nonzeros(X[rows], None if weights is None else weights[rows]) for rows in blocks)
    elif X.nnz * (1 if weights is None else weights.max()) < enough:
        return True
    else:
        return bool(_nonzeros(X, weights) < enough)
    # Most dense arrays show that they are within their first rows.
    return all(seen < enough for seen in accumulate(counts))


def _row_blocks(X: Array2D) -> Iterator[slice]:
    each = 2**16 // X.shape[1] + 1
    return (slice(start, start + each) for start in range(0, len(X), each))


def _nonzeros(X: Array2D, weights: Floats | None) -> float:
    if not _is_sparse(X):
        return float(np.count_nonzero(X) if weights is None else np.count_nonzero(X, 1) @ weights)
    if weights is None and getattr(X, "has_canonical_format", False):
        return float(np.count_nonzero(X.data))
    counts = _as_csr(X).copy().count_nonzero(axis=1)
    return float(counts.sum() if weights is None else counts @ weights)


def require_cells(shape: tuple[int, ...]) -> None:
    if shape[0] == 0:
        raise InputError(f"X has no rows (shape={shape}); at least one is needed.")
    if shape[1] == 0:
        raise InputError(
            f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
    if shape[1] > MOST_COLUMNS:
        raise InputError(
            f"X may have up to {MOST_COLUMNS:,} columns; got {shape[1]:,}. Leave out the empty "
            "ones, or hash the columns into fewer."
        )
