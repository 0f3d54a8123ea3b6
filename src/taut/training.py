"""The user's X, y and weights, checked and made into what the engine fits."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.arrays import Array2D, Floats
from taut.columns import Columns
from taut.inputs.gaps import Kept, without_gaps
from taut.inputs.matrix import as_tabular, checked_matrix, require_cells, resolve_target
from taut.inputs.numbers import as_weights
from taut.inputs.targets import Outputs, class_outputs, numeric_outputs, target_name
from taut.parameters import Task
from taut.problem import Derived
from taut.settings import Settings
from taut.tables.encoding import Column, Encoding

if TYPE_CHECKING:
    from taut.inputs.frames import Frame
    from taut.tables.table import Table


@dataclass(frozen=True)
class Training:
    X: Array2D
    columns: Columns
    derived: Derived | None
    outputs: Outputs
    weights: Floats | None
    kept: Kept | None


def prepare(task: Task, settings: Settings, X: Any, y: Any, sample_weight: Any) -> Training:
    name, source, kept = target_name(y), as_tabular(X), None
    dropped = y if isinstance(y, str) else None
    y = resolve_target(X, y)
    if source is None:
        X = checked_matrix(X)
        rows = X.shape[0]
    else:
        inputs = [column for column in source.columns if column != dropped]
        require_cells((len(source), len(inputs)))
        source = source.select(inputs)
        y, kept = without_gaps(y, len(source))
        if kept:
            sample_weight = kept.of(sample_weight, "sample_weight")
        rows = len(kept.rows) if kept else len(source)

    weights = as_weights(sample_weight, rows)
    if task == "regression":
        outputs = numeric_outputs(y, rows, name)
    else:
        outputs = class_outputs(y, rows, weights, settings.loss, name)
    if source is None:
        return Training(X, Columns(X.shape[1]), None, outputs, weights, None)
    encoded = _encoded(source.take(kept.rows) if kept else source, weights, settings)
    return Training(*encoded, outputs, weights, kept)


def _encoded(
    source: "Frame | Table", weights: Floats | None, settings: Settings
) -> tuple[Array2D, Columns, Derived | None]:
    from taut.tables.learning import learn
    from taut.tables.matrix import TrainingMatrix
    from taut.tables.table import Table

    width = len(source.columns)
    if not isinstance(source, Table):
        # A frame of finite numbers is used as it is, which spares a copy.
        numbers = source.numbers()
        if numbers is not None:
            shares = np.ones(len(numbers)) if weights is None else weights / weights.max()
            with np.errstate(all="ignore"):
                means = np.einsum("i,ij->j", shares / shares.sum(), numbers).tolist()
            if np.isfinite(means).all():
                plain = (
                    Column(name, "number", mean)
                    for name, mean in zip(source.columns, means, strict=True)
                )
                return (
                    numbers,
                    Columns(width, Encoding(tuple(plain)) if source.is_named else None),
                    None,
                )
        source = source.table()
    encoding, typed = learn(source, weights)
    matrix = TrainingMatrix(
        encoding, typed, weights, reference_levels=settings.alpha == 0 and settings.fit_intercept
    )
    derived = Derived(matrix.is_indicator, matrix.refilled if matrix.has_gaps else None)
    return matrix.X, Columns(width, encoding), derived if matrix.is_indicator.any() else None
