"""Sparse structure checks. Compiled code follows the indices without checking their bounds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Array2D
from taut.errors import InputError


def sound_sparse(X: Array2D, name: str = "X") -> Array2D:
    """X, or a CSR copy of a format that has no index arrays, once every index is in range."""
    if X.format not in ("csr", "csc", "bsr", "coo"):
        X = X.tocsr()
    fault = _coordinate_fault(X) if X.format == "coo" else _compressed_fault(X)
    if fault:
        raise InputError(
            f"{name} is not a valid {X.format.upper()} array of shape {X.shape}: {fault}. "
            "Check the arrays that it was built from."
        )
    return X


def _coordinate_fault(X: Array2D) -> str | None:
    if not X.row.shape == X.col.shape == X.data.shape or X.data.ndim != 1:
        return "row, col and data differ in length"
    return _range_fault(X.row, "row", X.shape[0]) or _range_fault(X.col, "col", X.shape[1])


def _compressed_fault(X: Array2D) -> str | None:
    lines, width = X.shape[::-1] if X.format == "csc" else X.shape
    if X.format == "bsr":
        lines, width = lines // X.blocksize[0], width // X.blocksize[1]
    elif X.data.ndim != 1:
        return "data is not one-dimensional"
    starts, stored = X.indptr, len(X.data)
    if starts.dtype.kind != "i" or starts.shape != (lines + 1,):
        return f"indptr must hold {lines + 1:,} integers"
    if X.indices.shape != (stored,):
        return "indices and data differ in length"
    if starts[0] != 0 or starts[-1] != stored or (starts[1:] < starts[:-1]).any():
        return f"indptr must rise from 0 to {stored:,}, the length of data"
    return _range_fault(X.indices, "indices", width)


def _range_fault(indices: NDArray[Any], name: str, size: int) -> str | None:
    if indices.dtype.kind != "i":
        return f"{name} must hold signed integers, not {indices.dtype}"
    # Read as unsigned, a negative index is a huge one, so one pass checks both ends.
    unsigned = indices.view(indices.dtype.str.replace("i", "u"))
    limit = min(size, np.iinfo(indices.dtype).max + 1)
    if len(indices) == 0 or unsigned.max() < limit:
        return None
    first = int((unsigned >= limit).argmax())
    return f"{name}[{first}] is {indices[first]}, outside 0 to {size - 1}"
