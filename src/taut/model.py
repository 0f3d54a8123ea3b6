"""A fitted model: coefficients, the names that go with them, and prediction."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taut.arrays import Floats, Integers
from taut.columns import Columns
from taut.diagnostics import Diagnostics
from taut.errors import InputError
from taut.inputs.matrix import resolve_offset
from taut.inputs.targets import Target, as_offset
from taut.losses import named, probabilities
from taut.parameters import Parameters, Task
from taut.records import Fit


class RowOverflowError(InputError):
    """It keeps its `row`, so that a shard's caller can say which of all the rows that is."""

    def __init__(self, row: int, place: str | None = None) -> None:
        where = f"row {row} of X" if place is None else place
        super().__init__(f"The prediction for {where} overflows. Check its units.")
        self.row, self.place = row, place

    def __reduce__(self) -> tuple[Any, ...]:
        return RowOverflowError, (self.row, self.place)


@dataclass(frozen=True)
class Model:
    """`rows` counts the training rows, and `folds` the splits that chose alpha (0 for none).

    `left_out` counts a table's rows that had no target.
    """

    parameters: Parameters
    columns: Columns
    target: Target
    rows: int
    folds: int
    fit: Fit
    diagnostics: Diagnostics
    left_out: int = 0

    def __post_init__(self) -> None:
        # Sparse products would otherwise copy the coefficients for every prediction, and one
        # layout makes a loaded model round exactly as the saved one did.
        if (coef := np.asfortranarray(self.fit.coef)) is not self.fit.coef:
            object.__setattr__(self, "fit", replace(self.fit, coef=coef))

    @property
    def task(self) -> Task:
        return "regression" if self.target.classes is None else "classification"

    @property
    def name(self) -> str:
        return "Regressor" if self.task == "regression" else "Classifier"

    @property
    def has_probabilities(self) -> bool:
        return self.parameters.loss == "logistic"

    @property
    def has_log_link(self) -> bool:
        return named(self.parameters.loss).has_log_link

    @property
    def is_subset(self) -> bool:
        """Whether L0 chose the columns, in which case an alpha of 0 does not mean no penalty."""
        return self.parameters.penalty == "l0"

    @cached_property
    def shown(self) -> tuple[Floats, Floats]:
        """The coefficients and intercepts of the terms that `columns` names.

        Those in `fit` predict, and are the same unless a polynomial centred its columns.
        """
        coef, features = self.fit.coef, self.columns.features
        if not (features and features.map.shifts_inputs):
            return coef, self.fit.intercept
        coef, constants = features.map.in_user_units(coef, features.positions())
        return coef, self.fit.intercept + constants

    def eta(self, X: Any, offset: Any = None) -> Floats:
        """The linear predictor, rows by outputs. An offset that was a column is read from X."""
        if offset is None and isinstance(self.target.offset, str):
            offset = self.target.offset
        with np.errstate(invalid="ignore", over="ignore"):
            eta = self.columns.product(X, self.fit.coef, self.name)
            eta += self.fit.intercept
        if offset is not None:
            eta += as_offset(resolve_offset(X, offset), *eta.shape).T
        return _require_finite(eta)

    def predictions(self, eta: Floats) -> NDArray[Any]:
        """Numbers shaped as the training y was, or class labels."""
        if self.target.classes is not None:
            return self.target.classes[predicted_codes(eta)]
        with np.errstate(over="ignore"):
            means = _require_finite(named(self.parameters.loss).mean(eta))
        return means[:, 0] if self.target.is_vector else means

    def decisions(self, eta: Floats) -> Floats:
        return eta[:, 0] if eta.shape[1] == 1 else eta

    def probabilities(self, eta: Floats) -> Floats:
        """Rows by classes."""
        return probabilities(eta.T).T

    def log_probabilities(self, eta: Floats) -> Floats:
        """Rows by classes, finite even where the probability itself rounds to zero."""
        scores = np.column_stack([np.zeros(len(eta)), eta]) if eta.shape[1] == 1 else eta
        logs: Floats = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        return logs


# What a user can ask for: one of the methods above that take the linear predictor.
type Output = Callable[[Model, Floats], NDArray[Any]]


def _require_finite(predictions: Floats) -> Floats:
    finite = np.isfinite(predictions)
    if not finite.all():
        raise RowOverflowError(int(finite.all(axis=1).argmin()))
    return predictions


def predicted_codes(eta: Floats) -> Integers:
    """The position of each row's predicted class."""
    codes = eta[:, 0] > 0 if eta.shape[1] == 1 else eta.argmax(axis=1)
    return np.asarray(codes, dtype=np.intp)
