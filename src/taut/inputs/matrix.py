"""X, for fitting and for predicting. An array is checked but neither copied nor converted."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.arrays import Array2D
from taut.errors import InputError
from taut.inputs.numbers import as_real, not_finite, position, require_not_complex
from taut.inputs.sparse import sound_sparse
from taut.text import quote

if TYPE_CHECKING:
    from taut.inputs.frames import Frame

# About 2 MB of float64: small enough to stay in cache between a conversion and its product.
BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class Columns:
    """The columns that a model was fitted on. `names` is None for an array."""

    width: int
    names: tuple[str, ...] | None = None

    def labels(self) -> tuple[str, ...]:
        return self.names or tuple(f"x{index}" for index in range(self.width))


def training_data(X: Any, y: Any) -> tuple[Array2D, Columns, Any]:
    """The matrix, its columns, and y, which is taken out of a table if it is a column's name."""
    frame = _frame(X)
    target = y if isinstance(y, str) else None
    y = resolve_target(X, y)
    if frame is None:
        matrix = _checked(X)
        return matrix, Columns(matrix.shape[1]), y
    names = tuple(name for name in frame.names if name != target)
    _require_cells((len(frame.table), len(names)))
    columns = Columns(len(names), names if frame.is_named else None)
    return _checked(frame.matrix(names)), columns, y


def resolve_target(X: Any, y: Any) -> Any:
    if y is None:
        raise InputError("taut requires y to be passed, but the target y is None.")
    if not isinstance(y, str):
        return y
    frame = _frame(X)
    if frame is None:
        raise InputError(
            f"y is the name {quote(y)}, but X is not a table with named columns. "
            "Pass the target's values."
        )
    return frame.column(y)


def prediction_matrix(X: Any, columns: Columns, model_name: str) -> Array2D:
    """X with the model's columns: by name where both have names, otherwise by position."""
    frame = _frame(X)
    if frame is not None:
        X = frame.matrix(columns.names if columns.names and frame.is_named else frame.names)
    matrix = _checked(X)
    if matrix.shape[1] != columns.width:
        raise InputError(
            f"X has {matrix.shape[1]} features, but {model_name} is expecting {columns.width} "
            "features as input. Pass the columns that it was fitted on, in the same order."
        )
    return matrix


def require_finite_cells(X: Array2D, columns: Columns) -> None:
    """Name the first NaN or infinity. This reads all of X, so call it once one is suspected."""
    found = _first_not_finite(X)
    if found is not None:
        row, column, value = found
        name = f" (column {quote(columns.names[column])})" if columns.names else ""
        raise not_finite(position("X", (row, column)) + name, value) from None


def _first_not_finite(X: Array2D) -> tuple[int, int, float] | None:
    if not isinstance(X, np.ndarray):
        cells = X.tocoo()
        bad = ~np.isfinite(cells.data)
        return min(zip(cells.row[bad], cells.col[bad], cells.data[bad], strict=True), default=None)
    step = max(1, BLOCK_CELLS // X.shape[1])
    for start in range(0, len(X), step):
        finite = np.isfinite(X[start : start + step])
        if not finite.all():
            row, column = divmod(int(finite.argmin()), X.shape[1])
            return start + row, column, X[start + row, column]
    return None


def _is_sparse(X: Any) -> bool:
    # Asking SciPy would cost `taut predict` the import of scipy.sparse.
    return hasattr(type(X), "tocsr")


def _frame(X: Any) -> "Frame | None":
    if isinstance(X, np.ndarray | list | tuple) or _is_sparse(X):
        return None
    from taut.inputs.frames import as_frame

    return as_frame(X)


def _checked(X: Any) -> Array2D:
    if isinstance(X, str) or X is None:
        raise InputError(f"X must be an array or a table of numbers; got {quote(X)}.")
    is_sparse = _is_sparse(X)
    matrix = X if is_sparse else as_real(X, "X")
    if matrix.ndim != 2:
        raise InputError(
            f"X must have two dimensions, rows by columns; got shape {matrix.shape}. Reshape your "
            "data: X.reshape(-1, 1) is one column, and X.reshape(1, -1) is one row."
        )
    require_not_complex(matrix, "X")
    _require_cells(matrix.shape)
    return sound_sparse(matrix) if is_sparse else matrix


def _require_cells(shape: tuple[int, ...]) -> None:
    if shape[0] == 0:
        raise InputError(f"X has no rows (shape={shape}); at least one is needed.")
    if shape[1] == 0:
        raise InputError(
            f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )
