"""A fitted model: coefficients, the names that go with them, and prediction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Array2D, Floats, Integers
from taut.errors import InputError
from taut.inputs.matrix import BLOCK_CELLS, Columns, prediction_matrix, require_finite_cells
from taut.inputs.targets import Target
from taut.parameters import Parameters, Task
from taut.records import Fit


@dataclass(frozen=True)
class Model:
    """`rows` counts the training rows, and `folds` the splits that chose alpha (0 for none)."""

    parameters: Parameters
    columns: Columns
    target: Target
    rows: int
    folds: int
    fit: Fit

    def __post_init__(self) -> None:
        # Sparse products would otherwise copy the coefficients for every prediction, and one
        # layout makes a loaded model round exactly as the saved one did.
        object.__setattr__(self, "fit", replace(self.fit, coef=np.asfortranarray(self.fit.coef)))

    @property
    def task(self) -> Task:
        return "regression" if self.target.classes is None else "classification"

    @property
    def has_probabilities(self) -> bool:
        return bool(self.parameters.loss == "logistic")

    def eta(self, X: Any) -> Floats:
        """The linear predictor, rows by outputs."""
        name = "Regressor" if self.task == "regression" else "Classifier"
        matrix = prediction_matrix(X, self.columns, name)
        with np.errstate(invalid="ignore", over="ignore"):
            eta = _product(matrix, self.fit.coef.T)
            eta += self.fit.intercept
        # NaN and infinity survive the product, even with a zero coefficient, so X is only
        # searched when there is something to find.
        finite = np.isfinite(eta)
        if not finite.all():
            require_finite_cells(matrix, self.columns)
            row = finite.all(axis=1).argmin()
            raise InputError(f"The prediction for row {row} of X overflows. Check its units.")
        return eta

    def predictions(self, eta: Floats) -> NDArray[Any]:
        """Numbers shaped as the training y was, or class labels."""
        if self.target.classes is not None:
            return self.target.classes[predicted_codes(eta)]
        return eta[:, 0] if self.target.is_vector else eta


def predicted_codes(eta: Floats) -> Integers:
    """The position of each row's predicted class."""
    codes = eta[:, 0] > 0 if eta.shape[1] == 1 else eta.argmax(axis=1)
    return np.asarray(codes, dtype=np.intp)


def class_probabilities(eta: Floats) -> Floats:
    """Rows by classes."""
    from taut.losses import probabilities

    return probabilities(eta.T).T


def log_probabilities(eta: Floats) -> Floats:
    """Rows by classes, finite even where the probability itself rounds to zero."""
    scores = np.column_stack([np.zeros(len(eta)), eta]) if eta.shape[1] == 1 else eta
    logs: Floats = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    return logs


def _product(X: Array2D, W: Floats) -> Floats:
    """X @ W in float64, converting X a block at a time if it needs converting."""
    rows, width = X.shape
    is_dense = isinstance(X, np.ndarray)
    if X.dtype == np.float64 and (not is_dense or (X.flags.forc and X.flags.aligned)):
        # A COO array of one row drops that dimension from its product.
        return np.asarray(X @ W).reshape(rows, -1)
    eta = np.zeros((rows, W.shape[1]))
    if not is_dense and X.format == "csc":
        # Each block of columns adds to every row, so it must hold enough cells to repay that.
        for block in _blocks(width, X.nnz, max(BLOCK_CELLS, rows)):
            eta += X[:, block].astype(np.float64) @ W[block]
        return eta
    by_rows = X if is_dense else X.tocsr()
    for block in _blocks(rows, by_rows.size, BLOCK_CELLS):
        eta[block] = by_rows[block].astype(np.float64) @ W
    return eta


def _blocks(lines: int, cells: int, cells_per_block: int) -> list[slice]:
    step = max(1, lines * cells_per_block // max(cells, 1))
    return [slice(start, min(start + step, lines)) for start in range(0, lines, step)]
