"""From what the user passed to the engine: the one `fit`, and the public `path`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from taut import engine
from taut.arrays import Array2D, Floats
from taut.errors import InputError
from taut.folds import group_codes, make_splits
from taut.inputs.matrix import Columns, require_finite_cells, training_data
from taut.inputs.numbers import as_weights
from taut.inputs.targets import Outputs, class_outputs, numeric_outputs, target_name
from taut.model import Model
from taut.parameters import Parameters, Task
from taut.progress import progress_bar
from taut.records import Path
from taut.settings import LossName, PenaltyName, Settings, is_integer, refuse, require_choice


@dataclass(frozen=True)
class _Data:
    X: Array2D
    columns: Columns
    outputs: Outputs
    weights: Floats | None


def fit(
    task: Task,
    parameters: Parameters,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
) -> Model:
    """Check everything, choose alpha unless it is fixed, and fit."""
    settings = parameters.settings(task)
    data = _checked_data(task, settings, X, y, sample_weight)
    rows = data.X.shape[0]
    group_of_row = group_codes(groups, rows)
    splits = None
    if not isinstance(settings.alpha, float):
        seed = parameters.random_state
        splits = make_splits(parameters.cv, data.X, data.outputs, data.weights, group_of_row, seed)
    with progress_bar(parameters.verbose) as progress, _naming_bad_cells(data):
        fitted = engine.fit(data.X, data.outputs.values, data.weights, settings, splits, progress)
    folds = rows if splits == "loo" else len(splits or ())
    return Model(parameters, data.columns, data.outputs.target, rows, folds, fitted)


def path(
    X: Any,
    y: Any,
    *,
    loss: LossName = "squared",
    penalty: PenaltyName = "lasso",
    alphas: Any = 100,
    l1_ratio: float = 0.5,
    sample_weight: Any = None,
    standardize: Literal["auto"] | bool = "auto",
    fit_intercept: bool = True,
    tol: float = 1e-4,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> Path:
    """Fit one model for each alpha, from the largest down.

    `alphas` is the size of a grid derived from the data, or the values themselves, each of which
    is solved. With `loss="logistic"`, y holds class labels, taken in sorted order. The other
    arguments mean what they do for `taut.Regressor`.

    The result has `alphas`, `coefs` (a row for each alpha, and a CSR array under a sparse
    penalty), `intercepts` and `gaps`.
    """
    require_choice("penalty for a path", penalty, ("ridge", "lasso", "elasticnet"))
    is_count = is_integer(alphas)
    if not is_count and (isinstance(alphas, str) or not np.iterable(alphas)):
        refuse("alphas", "a count, such as 100, or a list of numbers, such as [0.1]", alphas)
    settings = Settings(
        loss=loss,
        penalty=penalty,
        alpha=None if is_count else alphas,
        n_alphas=alphas if is_count else Settings.n_alphas,
        l1_ratio=l1_ratio,
        standardize=standardize,
        fit_intercept=fit_intercept,
        tol=tol,
        max_iter=max_iter,
        n_jobs=n_jobs,
    )
    task: Task = "classification" if loss == "logistic" else "regression"
    data = _checked_data(task, settings, X, y, sample_weight)
    with progress_bar(verbose) as progress, _naming_bad_cells(data):
        return engine.path(data.X, data.outputs.values, data.weights, settings, progress)


def _checked_data(task: Task, settings: Settings, X: Any, y: Any, sample_weight: Any) -> _Data:
    name = target_name(y)
    matrix, columns, y = training_data(X, y)
    rows = matrix.shape[0]
    weights = as_weights(sample_weight, rows)
    if task == "regression":
        return _Data(matrix, columns, numeric_outputs(y, rows, name), weights)
    return _Data(matrix, columns, class_outputs(y, rows, weights, settings.loss, name), weights)


@contextmanager
def _naming_bad_cells(data: _Data) -> Iterator[None]:
    """The engine finds NaN and infinity by position; a table's user wants the column's name."""
    try:
        yield
    except InputError:
        if data.columns.names:
            require_finite_cells(data.X, data.columns)
        raise
